//! Makes, replaces and drops work on a thread of its own, so that a program's frames never wait for a compiler.
//!
//! The source sends orders down a channel, and the thread leaves finished work in a slot, which the source looks into
//! at each frame. Dropping work waits for the GPU, so that goes to the thread too. Work that never ends is leaked, and the source is
//! told not to destroy the device under it.

use std::{
    mem::ManuallyDrop,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::Ordering,
        mpsc::{SendError, Sender, channel},
    },
    thread::JoinHandle,
};

use planelink::{Link, Options, Result};

use super::{
    builder::{Builder, Order, Shared},
    ready::{FrameDesc, ReadyWork},
};
use crate::{sync::lock, threads};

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
    pub fn new() -> std::io::Result<Self> {
        let (shared, (orders, received)) = (Arc::new(Shared::default()), channel());
        let builder = Builder::new(shared.clone());
        let thread = threads::spawn("planelink-load", || builder.run(received))?;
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
        if self.shared.is_recalled.swap(false, Ordering::SeqCst) {
            self.ready = None;
        }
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
        if fits && self.ordered != Some(desc) {
            // What is made after an edit or a failure must have the new size too.
            self.ordered = Some(desc);
            let _ = self.orders.send(Order::Resize(desc));
        }
        if !fits && (self.ready.take().is_some() || self.ordered != Some(desc)) {
            self.ordered = Some(desc);
            let _ = self.orders.send(Order::Make(desc, Box::new(open())));
        }
        Some((self.ready.as_ref()?.1.clone(), is_new))
    }

    /// Gives up the work. It is made again after a pause.
    pub fn abandon(&mut self, desc: FrameDesc) {
        (self.ready, self.ordered) = (None, Some(desc));
        let _ = self.orders.send(Order::Retry);
    }

    /// Ends the work and the thread. If it returns false, something may still be using the device.
    pub fn stop(mut self) -> bool {
        self.join();
        lock(&self.shared.stalled).is_empty()
    }

    fn join(&mut self) {
        self.ready = None;
        let _ = self.orders.send(Order::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.join();
    }
}
