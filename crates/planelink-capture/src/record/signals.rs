//! Leaves it to the program what a signal means, so that the capture is finished whenever the program ends.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, Ordering};

static PROGRAM: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: c_int, details: *mut libc::siginfo_t, _: *mut c_void) {
    let program = PROGRAM.load(Ordering::SeqCst);
    // SAFETY: the kernel fills in the details, and `kill` may be called in a handler.
    unsafe {
        // A terminal signals its whole process group, so the program has those already.
        if program > 0 && (*details).si_code != libc::SI_KERNEL {
            libc::kill(program, signal);
        }
    }
}

pub fn pass_on_to(program: u32) {
    PROGRAM.store(program as i32, Ordering::SeqCst);
    // SAFETY: all zeros is a valid `sigaction`, and the handler takes what `SA_SIGINFO` gives.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (pass_on as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
        // A limit on the size of files then shows as a failed write.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

/// The program has ended, and its ID may be given to another.
pub fn forget(program: u32) {
    let _ = PROGRAM.compare_exchange(program as i32, 0, Ordering::SeqCst, Ordering::SeqCst);
}
