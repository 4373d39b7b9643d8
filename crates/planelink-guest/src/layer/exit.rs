//! Stops our threads before a program that destroyed nothing has its drivers and compilers unloaded.
//!
//! A thread that is inside one of those as its exit handlers run would crash the program on its way out.

use std::sync::OnceLock;

use crate::{log::guarded, threads};

/// A process that was forked from this one has none of the threads.
static PROCESS: OnceLock<u32> = OnceLock::new();

extern "C" fn stop() {
    if PROCESS.get() == Some(&std::process::id()) {
        guarded(threads::before_exit);
    }
}

struct StopOnDrop;

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        stop();
    }
}

pub fn watch() {
    PROCESS.get_or_init(|| {
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(stop) };
        std::process::id()
    });
    // Libraries that load later have their handlers run before ours, but a thread's own destructors run before any.
    thread_local!(static FIRST: StopOnDrop = const { StopOnDrop });
    // SAFETY: the call has no arguments, and cannot fail.
    if unsafe { libc::syscall(libc::SYS_gettid) } == libc::c_long::from(std::process::id() as libc::pid_t) {
        let _ = FIRST.try_with(|_| ());
    }
}
