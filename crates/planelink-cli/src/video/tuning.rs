//! What spares the system work as frames of megabytes pass through. Each is only a request.

use std::process::Child;

/// Has the allocator keep freed frames, which it would otherwise give back and fault in again for each.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: both take any number, at any time.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
    }
}

/// With the usual 64 KiB, the two ends take turns dozens of times in a frame.
#[cfg(target_os = "linux")]
pub fn widen_pipes(child: &Child) {
    use std::os::fd::AsRawFd;

    for pipe in child.stdin.iter().map(AsRawFd::as_raw_fd).chain(child.stdout.iter().map(AsRawFd::as_raw_fd)) {
        // SAFETY: the descriptor is open, and the call takes a number.
        unsafe { libc::fcntl(pipe, libc::F_SETPIPE_SZ, 1 << 20) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn widen_pipes(_: &Child) {}
