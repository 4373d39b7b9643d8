//! An engine's thread: makes the work, makes it again when its files or its settings change, and tries again after a
//! failure that may pass.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant, SystemTime},
};

use planelink::{ErrorKind, Link, Options, Result};
use planelink_effects::{Chain, Effect, Loaded};

use super::ready::{FrameDesc, ReadyWork};
use crate::{
    notice,
    settings::{self, Settings},
    sync::lock,
    threads,
};

/// How often the files are looked at. They are loaded once they have stayed the same for that long.
const LOOK_EVERY: Duration = Duration::from_millis(150);
/// The pause before another try. It doubles with each failure, so that work which always stalls is seldom felt.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Work that has lasted longer than it takes to time out starts again from the first pause.
const PROVEN_AFTER: Duration = Duration::from_secs(7);

pub type Open = Box<dyn Fn(Options) -> Result<Link> + Send>;

pub enum Order {
    Make(FrameDesc, Open),
    /// The source has resized the work by itself.
    Resize(FrameDesc),
    /// The work has failed, and is to be made again after a pause.
    Retry,
    Drop(Box<ReadyWork>),
    Stop,
}

#[derive(Default)]
pub struct Shared {
    pub made: Mutex<Option<(FrameDesc, ReadyWork)>>,
    /// The source must let go of its work, which holds the name that its successor is to publish.
    pub is_recalled: AtomicBool,
    /// Work that has not ended, and may still be using the device.
    pub stalled: Mutex<Vec<ReadyWork>>,
}

impl Shared {
    pub fn finish(&self, mut ready: ReadyWork) {
        ready.cancel_discarded();
        if ready.link.drain().is_err_and(|error| error.kind() == ErrorKind::Timeout) {
            lock(&self.stalled).push(ready);
        }
    }

    /// Waits a while for stalled work. Returns whether there is none left.
    pub fn finish_stalled(&self) -> bool {
        let stalled = std::mem::take(&mut *lock(&self.stalled));
        stalled.into_iter().for_each(|ready| self.finish(ready));
        lock(&self.stalled).is_empty()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut *lock(&self.stalled)));
    }
}

/// When each file last changed, and its size. `None` while one is missing, as it can be during a save.
type Stamps = Vec<Option<(SystemTime, u64)>>;

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Order,
    Edit,
    Retry,
}

pub struct Builder {
    shared: Arc<Shared>,
    wanted: Option<(FrameDesc, Open)>,
    /// The settings that were last tried.
    settings: Option<&'static Settings>,
    /// The last that loaded, which stays if a later version does not.
    loaded: Option<(&'static Settings, Chain)>,
    files: Vec<PathBuf>,
    /// The files as they were loaded, and as they were last seen.
    seen: [Stamps; 2],
    /// The last failure that was logged.
    last_message: String,
    made_at: Option<Instant>,
    retry_at: Option<Instant>,
    pause: Duration,
}

impl Builder {
    pub fn new(shared: Arc<Shared>) -> Self {
        let (wanted, settings, loaded, files, seen, last_message, made_at, retry_at) = Default::default();
        Self { shared, wanted, settings, loaded, files, seen, last_message, made_at, retry_at, pause: FIRST_PAUSE }
    }

    pub fn run(mut self, orders: Receiver<Order>) {
        loop {
            let first = match orders.recv_timeout(LOOK_EVERY) {
                Err(RecvTimeoutError::Disconnected) => Some(Order::Stop),
                other => other.ok(),
            };
            let Some(_busy) = threads::enter_drivers() else {
                // Dropping work would call the drivers.
                return std::mem::forget((first, orders, self));
            };
            let (mut is_ordered, mut is_stopped) = (false, false);
            for order in first.into_iter().chain(orders.try_iter()) {
                match order {
                    Order::Make(desc, open) => (self.wanted, is_ordered) = (Some((desc, open)), true),
                    Order::Resize(desc) => self.wanted.iter_mut().for_each(|wanted| wanted.0 = desc),
                    Order::Retry => self.retry_later(),
                    Order::Drop(ready) => self.shared.finish(*ready),
                    Order::Stop => is_stopped = true,
                }
            }
            if is_stopped {
                return self.offer(None);
            }
            settings::refresh();
            let is_due = self.retry_at.is_some_and(|time| Instant::now() >= time);
            if is_ordered {
                // One that was never taken may hold the name that is published.
                self.offer(None);
            }
            let is_made = self.has_changed() && self.make(Cause::Edit);
            if !is_made && is_ordered {
                self.make(Cause::Order);
            } else if !is_made && is_due && self.shared.finish_stalled() {
                self.make(Cause::Retry);
            }
        }
    }

    fn retry_later(&mut self) {
        let is_proven = self.made_at.take().is_some_and(|time| time.elapsed() > PROVEN_AFTER);
        // A name that another window has may come free at any time.
        if is_proven || self.settings.is_some_and(Settings::publishes) {
            self.pause = FIRST_PAUSE;
        }
        self.retry_at = Some(Instant::now() + self.pause);
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }

    fn stamps(&self) -> Stamps {
        let stamp = |path: &PathBuf| path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok();
        self.files.iter().map(stamp).collect()
    }

    fn has_changed(&mut self) -> bool {
        let now = self.stamps();
        let is_settled = now == std::mem::replace(&mut self.seen[1], now.clone());
        let has_new_file = now.iter().zip(&self.seen[0]).any(|(now, loaded)| now.is_some() && now != loaded);
        let has_new_settings = self.settings.zip(settings::current()).is_some_and(|(old, new)| !std::ptr::eq(old, new));
        is_settled && has_new_file || has_new_settings
    }

    /// The files are stamped before they are read, so that no edit in between is missed.
    fn load(&mut self, settings: &'static Settings) -> Result<Chain> {
        let is_same = self.settings.replace(settings).is_some_and(|old| old.effects == settings.effects);
        if !is_same {
            self.files = settings.effects.iter().filter_map(Effect::path).map(Into::into).collect();
        }
        let mut stamps = self.stamps();
        let chain = Chain::open(&settings.effects);
        for file in chain.iter().flat_map(Chain::effects).flat_map(Loaded::files) {
            if !self.files.contains(&file) {
                self.files.push(file);
                stamps.extend(self.stamps().pop());
            }
        }
        self.seen = [stamps.clone(), stamps];
        chain
    }

    /// Returns whether it has offered work.
    fn make(&mut self, cause: Cause) -> bool {
        let Some(current) = settings::current().filter(|_| self.wanted.is_some()) else { return false };
        let kept = self.loaded.clone().filter(|_| cause != Cause::Edit);
        let (settings, chain) =
            kept.map_or_else(|| (current, self.load(current)), |(settings, chain)| (settings, Ok(chain)));
        let Some((desc, open)) = &self.wanted else { return false };
        let (desc, mut may_pass) = (*desc, false);
        let made = chain.and_then(|chain| {
            let link = open(ReadyWork::options(settings, desc)).inspect_err(|_| may_pass = true)?;
            chain.compile(&link)?;
            if cause == Cause::Edit && settings.publishes() && self.loaded.is_some() {
                self.loaded = Some((settings, chain));
                return Ok(None);
            }
            let ready = ReadyWork::new(link, desc, settings, &chain);
            may_pass = settings.publishes() || ready.as_ref().is_err_and(|error| error.kind() != ErrorKind::Invalid);
            Ok(Some((ready?, chain)))
        });
        match made {
            Ok(Some((ready, chain))) => {
                if cause != Cause::Order || self.loaded.is_none() {
                    let names = ready.runner.labels().join(" + ");
                    notice::show(format_args!("{names} {}", if cause == Cause::Edit { "reloaded" } else { "on" }));
                }
                (self.loaded, self.last_message) = (Some((settings, chain)), String::new());
                (self.made_at, self.retry_at) = (Some(Instant::now()), None);
                self.offer(Some((desc, ready)));
                return true;
            }
            Ok(None) => {
                self.offer(None);
                self.shared.is_recalled.store(true, Ordering::SeqCst);
                self.retry_at = Some(Instant::now() + FIRST_PAUSE);
            }
            Err(error) => {
                let keeps_old = cause == Cause::Edit && self.loaded.is_some();
                let line =
                    format!("{error}; {}", if keeps_old { "the last version stays" } else { settings.without_work() });
                // A message that differs only in its numbers would come at every step of a resize.
                let kind = line.replace(|letter: char| letter.is_ascii_digit(), "");
                if std::mem::replace(&mut self.last_message, kind) != self.last_message || cause == Cause::Edit {
                    notice::alert(line);
                }
                match (keeps_old, may_pass) {
                    (true, _) => {}
                    (false, true) => self.retry_later(),
                    (false, false) => self.retry_at = None,
                }
            }
        }
        false
    }

    fn offer(&self, ready: Option<(FrameDesc, ReadyWork)>) {
        let old = std::mem::replace(&mut *lock(&self.shared.made), ready);
        old.into_iter().for_each(|(_, ready)| self.shared.finish(ready));
    }
}
