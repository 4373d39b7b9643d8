//! Room on the stack for the drivers' compilers.

use crate::Result;

/// Under Wine the Linux drivers run on the caller's stack. A game's is often 1 MB, and they are built for 8 MB.
pub(crate) fn with_large_stack<T: Send>(call: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    #[cfg(windows)]
    if crate::wine::is_present() {
        return std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(16 << 20).spawn_scoped(scope, call);
            let thread = thread.map_err(|error| crate::Error::refused("start a thread", error.to_string()))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
    }
    call()
}
