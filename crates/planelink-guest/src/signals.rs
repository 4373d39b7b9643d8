//! Keeps the program's signals away from us, and ours away from the program.

use std::{marker::PhantomData, mem::MaybeUninit, ptr};

/// A fault that is blocked ends the process, whatever handler it has.
const FAULTS: [i32; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];
/// Those that a write can raise.
const FROM_WRITES: [i32; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

/// While it lives its thread takes no signal. A thread that is started meanwhile never takes one.
pub struct Blocked {
    earlier: libc::sigset_t,
    on_one_thread: PhantomData<*const ()>,
}

fn set_of(fill: impl FnOnce(*mut libc::sigset_t) -> i32) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    fill(set.as_mut_ptr());
    // SAFETY: zeros are a set.
    unsafe { set.assume_init() }
}

impl Blocked {
    pub fn all() -> Self {
        // SAFETY: each call gets sets that it can read and write.
        unsafe {
            let mut all = set_of(|set| libc::sigfillset(set));
            FAULTS.into_iter().for_each(|fault| _ = libc::sigdelset(&mut all, fault));
            let earlier = set_of(|set| libc::pthread_sigmask(libc::SIG_BLOCK, &all, set));
            Self { earlier, on_one_thread: PhantomData }
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: it is the mask that this thread had.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.earlier, ptr::null_mut()) };
    }
}

/// Makes a write that cannot end or stop the process, as one to a closed pipe or a terminal otherwise can.
pub fn quietly<T>(write: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
    let _blocked = Blocked::all();
    // SAFETY: each call gets sets that it can read and write, and the wait has no length.
    unsafe {
        let pending = set_of(|set| libc::sigpending(set));
        write().inspect_err(|_| {
            for signal in FROM_WRITES.into_iter().filter(|signal| libc::sigismember(&pending, *signal) == 0) {
                let raised = set_of(|set| libc::sigaddset(set, signal));
                libc::sigtimedwait(&raised, ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
            }
        })
    }
}
