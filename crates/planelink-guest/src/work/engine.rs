//! Makes, replaces and drops work on a thread of its own, so that a program's frames never wait for a compiler.
//!
//! The source sends orders down a channel, and the thread leaves finished work in a slot, which the source looks into
//! at each frame. Between orders the thread watches the work's files, and makes the work again when one changes.
//! Dropping work waits for the GPU, so that goes to the thread too. Work that never ends is leaked, and the source is
//! told not to destroy the device under it.

use std::{
    mem::ManuallyDrop,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, RecvTimeoutError, SendError, Sender, channel},
    },
    thread::JoinHandle,
    time::{Duration, Instant, SystemTime},
};

use planelink::{Link, Options, Result};
use planelink_effects::{Chain, Effect};

use super::ready::{FrameDesc, ReadyWork};
use crate::{
    log::{guarded, log},
    settings::Settings,
    sync::lock,
};

/// How often the file is looked at. It is loaded once it has stayed the same for that long.
const LOOK_EVERY: Duration = Duration::from_millis(150);
/// A name that another window has may come free.
const PUBLISH_EVERY: Duration = Duration::from_secs(1);

type Open = Box<dyn Fn(Options) -> Result<Link> + Send>;

enum Order {
    Make(FrameDesc, Open),
    Drop(Box<ReadyWork>),
    Stop,
}

#[derive(Default)]
struct Shared {
    made: Mutex<Option<(FrameDesc, ReadyWork)>>,
    /// Held while the thread is in a driver or a compiler.
    busy: Mutex<()>,
    is_ending: AtomicBool,
    /// Work that never ended may still be using the device.
    has_leaked: AtomicBool,
}

static ALL: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

impl Shared {
    fn finish(&self, mut ready: ReadyWork) {
        ready.cancel_discarded();
        if ready.link.drain().is_err_and(|error| error.kind() == planelink::ErrorKind::Timeout) {
            self.has_leaked.store(true, Ordering::SeqCst);
            std::mem::forget(ready);
        }
    }
}

/// Work that an engine has made. Once nothing holds it, the engine's thread ends it, if that is still there.
pub struct Lease {
    ready: ManuallyDrop<Mutex<ReadyWork>>,
    shared: Arc<Shared>,
    orders: Sender<Order>,
}

impl Lease {
    /// The work, for one thread at a time.
    pub fn lock(&self) -> MutexGuard<'_, ReadyWork> {
        lock(&self.ready)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // SAFETY: this is the field's last use.
        let ready = unsafe { ManuallyDrop::take(&mut self.ready) }.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Err(SendError(Order::Drop(ready))) = self.orders.send(Order::Drop(Box::new(ready))) {
            self.shared.finish(*ready);
        }
    }
}

/// The work of one window, or of one upscaler.
pub struct Engine {
    ready: Option<(FrameDesc, Arc<Lease>)>,
    ordered: Option<FrameDesc>,
    shared: Arc<Shared>,
    orders: Sender<Order>,
    thread: Option<JoinHandle<()>>,
}

impl Engine {
    /// Starts its thread.
    pub fn new(settings: &'static Settings) -> std::io::Result<Self> {
        let (shared, (orders, received)) = (Arc::new(Shared::default()), channel());
        let mut all = lock(&ALL);
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&shared));
        let mut builder = Builder {
            settings,
            shared: shared.clone(),
            wanted: None,
            loaded: None,
            last_message: String::new(),
            failed_at: None,
        };
        let thread = std::thread::Builder::new().name("planelink-load".into()).spawn(move || {
            guarded(|| builder.run(&received));
        })?;
        Ok(Self { ready: None, ordered: None, shared, orders, thread: Some(thread) })
    }

    /// Whether it has work, for whatever frames.
    pub fn is_ready(&self) -> bool {
        self.ready.is_some() || lock(&self.shared.made).is_some()
    }

    /// The work for such frames, and whether it is new. If there is none yet, it is ordered. `open` gives a way to open
    /// a link on their queue.
    pub fn ready<F>(&mut self, desc: FrameDesc, open: impl FnOnce() -> F) -> Option<(Arc<Lease>, bool)>
    where
        F: Fn(Options) -> Result<Link> + Send + 'static,
    {
        let made = lock(&self.shared.made).take();
        let is_new = made.is_some();
        if let Some((made_for, ready)) = made {
            let (ready, shared, orders) =
                (ManuallyDrop::new(Mutex::new(ready)), self.shared.clone(), self.orders.clone());
            self.ready = Some((made_for, Arc::new(Lease { ready, shared, orders })));
        }
        let fits = self.ready.as_mut().is_some_and(|(made_for, lease)| {
            let differs_in_size = || FrameDesc { input: desc.input, output: desc.output, ..*made_for } == desc;
            let fits = *made_for == desc || differs_in_size() && lease.lock().resize(desc);
            *made_for = desc;
            fits
        });
        if !fits && (self.ready.take().is_some() || self.ordered != Some(desc)) {
            self.ordered = Some(desc);
            let _ = self.orders.send(Order::Make(desc, Box::new(open())));
        }
        Some((self.ready.as_ref()?.1.clone(), is_new))
    }

    /// Gives up the work. There is none until its file changes.
    pub fn abandon(&mut self, desc: FrameDesc) {
        (self.ready, self.ordered) = (None, Some(desc));
    }

    /// Ends the work and the thread. If it returns false, something may still be using the device.
    pub fn stop(mut self) -> bool {
        self.join();
        !self.shared.has_leaked.load(Ordering::SeqCst)
    }

    fn join(&mut self) {
        self.ready = None;
        let _ = self.orders.send(Order::Stop);
        self.thread.take().map(JoinHandle::join);
    }

    /// Has every engine's thread leave the drivers and compilers for good, as the process is about to unload them.
    #[cfg(target_os = "linux")]
    pub fn before_exit() {
        const EXIT_PATIENCE: Duration = Duration::from_secs(10);
        let (all, started) = (Vec::from_iter(lock(&ALL).iter().filter_map(Weak::upgrade)), Instant::now());
        all.iter().for_each(|shared| shared.is_ending.store(true, Ordering::SeqCst));
        let is_busy = |shared: &Arc<Shared>| matches!(shared.busy.try_lock(), Err(std::sync::TryLockError::WouldBlock));
        while all.iter().any(is_busy) && started.elapsed() < EXIT_PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.join();
    }
}

struct Builder {
    settings: &'static Settings,
    shared: Arc<Shared>,
    wanted: Option<(FrameDesc, Open)>,
    /// The last that loaded, which stays if a later version of its file does not.
    loaded: Option<Chain>,
    /// The last failure that was logged, and when there last was one.
    last_message: String,
    failed_at: Option<Instant>,
}

impl Builder {
    fn run(&mut self, orders: &Receiver<Order>) {
        let shared = self.shared.clone();
        let mut seen = [self.stamp(), self.stamp()];
        loop {
            let first = match orders.recv_timeout(LOOK_EVERY) {
                Err(RecvTimeoutError::Disconnected) => Some(Order::Stop),
                other => other.ok(),
            };
            let _busy = lock(&shared.busy);
            if shared.is_ending.load(Ordering::SeqCst) {
                // Dropping work would call the drivers.
                return std::mem::forget((
                    first,
                    Vec::from_iter(orders.try_iter()),
                    self.wanted.take(),
                    self.loaded.take(),
                ));
            }
            let (mut is_ordered, mut is_stopped) = (false, false);
            for order in first.into_iter().chain(orders.try_iter()) {
                match order {
                    Order::Make(desc, open) => (self.wanted, is_ordered) = (Some((desc, open)), true),
                    Order::Drop(ready) => shared.finish(*ready),
                    Order::Stop => is_stopped = true,
                }
            }
            if is_stopped {
                return self.offer(None);
            }
            let ([taken, last], now) = (seen, self.stamp());
            let has_changed = now != taken && now == last && now.is_some();
            seen = [if has_changed { now.clone() } else { taken }, now];
            let is_due = self.failed_at.is_some_and(|time| time.elapsed() > PUBLISH_EVERY);
            if has_changed || is_ordered || is_due && self.settings.publishes() {
                self.make(has_changed, is_ordered);
            }
        }
    }

    /// `None` while a file is missing, as it can be during a save.
    fn stamp(&self) -> Option<Vec<(SystemTime, u64)>> {
        let files = self.settings.effects.iter().filter_map(Effect::path).map(|path| path.metadata().ok());
        files.map(|file| Some((file.as_ref()?.modified().ok()?, file?.len()))).collect()
    }

    fn make(&mut self, has_changed: bool, is_ordered: bool) {
        if is_ordered {
            // One that was never taken may hold the name that is published.
            self.offer(None);
        }
        let Some((desc, open)) = &self.wanted else { return };
        let mut loaded = self.loaded.clone().filter(|_| !has_changed);
        let made = open(ReadyWork::options(self.settings))
            .and_then(|link| ReadyWork::new(link, *desc, self.settings, &mut loaded));
        self.failed_at = made.is_err().then(Instant::now);
        match made {
            Ok(ready) => {
                (self.loaded, self.last_message) = (loaded, String::new());
                self.offer(Some((*desc, ready)));
            }
            Err(error) => {
                let keeps_old = has_changed && self.loaded.is_some();
                let line = format!(
                    "{error}; {}",
                    if keeps_old { "the last version stays" } else { self.settings.without_work() }
                );
                // A message that differs only in its numbers would come at every step of a resize.
                let kind = line.replace(|letter: char| letter.is_ascii_digit(), "");
                if std::mem::replace(&mut self.last_message, kind) != self.last_message || has_changed {
                    log(line);
                }
                if keeps_old && is_ordered {
                    self.make(false, true);
                }
            }
        }
    }

    fn offer(&self, ready: Option<(FrameDesc, ReadyWork)>) {
        let old = std::mem::replace(&mut *lock(&self.shared.made), ready);
        old.into_iter().for_each(|(_, ready)| self.shared.finish(ready));
    }
}
