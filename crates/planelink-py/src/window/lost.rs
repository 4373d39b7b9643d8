//! Keeps Xlib from ending the process when the windows' server goes away.
//!
//! Xlib calls one handler for the whole process, and exits if that returns. So on the windows' thread ours closes every
//! window's mailbox and never returns. Another library's connection gets the handler that was there before.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    sync::{
        Arc, Mutex, OnceLock, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use planelink::{Error, ErrorKind};

use super::mailbox::Mailbox;
use crate::lock;

type Handler = unsafe extern "C" fn(display: *mut c_void) -> c_int;

static EARLIER: OnceLock<Option<Handler>> = OnceLock::new();
static IS_LOST: AtomicBool = AtomicBool::new(false);
static MAILBOXES: Mutex<Vec<Weak<Mailbox>>> = Mutex::new(Vec::new());
thread_local!(static RUNS_WINDOWS: Cell<bool> = const { Cell::new(false) });

/// To be called once, on the windows' thread.
pub fn guard_this_thread() {
    RUNS_WINDOWS.set(true);
    // SAFETY: the function has this type in Xlib, which then stays loaded.
    unsafe {
        let Ok(xlib) = libloading::Library::new("libX11.so.6").map(std::mem::ManuallyDrop::new) else { return };
        if let Ok(set) = xlib.get::<unsafe extern "C" fn(Handler) -> Option<Handler>>(b"XSetIOErrorHandler") {
            EARLIER.get_or_init(|| set(on_loss));
        }
    }
}

/// Has the mailbox closed if the server goes.
pub fn close_on_loss(mailbox: &Arc<Mailbox>) {
    let mut all = lock(&MAILBOXES);
    all.retain(|other| other.strong_count() > 0);
    all.push(Arc::downgrade(mailbox));
}

/// An error once the server has gone.
pub fn check() -> planelink::Result<()> {
    let lost = || Error::new(ErrorKind::Unavailable, "the connection to the display has been lost");
    if IS_LOST.load(Ordering::SeqCst) { Err(lost()) } else { Ok(()) }
}

/// Closes every window, and leaves the thread asleep for good.
fn give_up() -> ! {
    super::exit::skip_handlers();
    IS_LOST.store(true, Ordering::SeqCst);
    for mailbox in std::mem::take(&mut *lock(&MAILBOXES)).iter().filter_map(Weak::upgrade) {
        mailbox.close(check().err());
    }
    loop {
        std::thread::park();
    }
}

unsafe extern "C" fn on_loss(display: *mut c_void) -> c_int {
    if RUNS_WINDOWS.get() {
        give_up();
    }
    // SAFETY: it is called as Xlib would have called it.
    EARLIER.get().copied().flatten().map_or(0, |earlier| unsafe { earlier(display) })
}
