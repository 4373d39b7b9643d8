//! Lets a process end though the window thread will never run again: in a fork, or once its X server has gone.
//!
//! An OpenGL driver's exit handlers wait for threads and locks that are then missing or held for good. So the process
//! leaves before those handlers run. Python has finished its own by then.

use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

extern "C" fn leave(status: c_int, _: *mut c_void) {
    // SAFETY: null stands for every stream.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status);
    }
}

/// The newest exit handler runs first.
pub extern "C" fn skip_handlers() {
    // SAFETY: an extension module is never unloaded.
    unsafe { on_exit(leave, std::ptr::null_mut()) };
}

/// To be called once, before the first window is opened.
pub fn guard_children() {
    // SAFETY: as above.
    unsafe { libc::pthread_atfork(None, None, Some(skip_handlers)) };
}
