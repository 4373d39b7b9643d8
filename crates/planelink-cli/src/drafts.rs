//! Removes this process's half-written files when it is interrupted.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// How the name of each of our drafts starts, and of `planelink-capture`'s.
pub fn prefix() -> String {
    format!(".planelink-{}-", std::process::id())
}

/// Says that a draft is about to be made beside this path. Once the process is interrupted, it never returns.
pub fn beside(path: &Path) {
    let Some(folder) = std::path::absolute(path).ok().and_then(|path| Some(path.parent()?.to_owned())) else { return };
    let mut folders = FOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
    #[cfg(unix)]
    if folders.is_empty() {
        watch_signals();
    }
    if !folders.contains(&folder) {
        folders.push(folder);
    }
}

#[cfg(unix)]
fn watch_signals() {
    // A job in the background, or under nohup, is meant to outlast some.
    let is_heeded = |signal: &i32| {
        // SAFETY: all zeros is a valid `sigaction`, and the call only reads the present one into it.
        unsafe {
            let mut present: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, std::ptr::null(), &mut present) == 0 && present.sa_sigaction == libc::SIG_DFL
        }
    };
    let heeded = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().filter(is_heeded);
    let Ok(mut signals) = signal_hook::iterator::Signals::new(heeded) else { return };
    std::thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        let folders = FOLDERS.lock().unwrap_or_else(PoisonError::into_inner);
        for file in folders.iter().flat_map(std::fs::read_dir).flatten().flatten() {
            if file.file_name().as_encoded_bytes().starts_with(prefix().as_bytes()) {
                let _ = std::fs::remove_file(file.path());
            }
        }
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    });
}
