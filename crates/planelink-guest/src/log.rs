//! Tells the user what happened, in one line each time.
//!
//! The file is opened for each line, so nothing stays open in the program, and
//! what can happen in every frame is said only once. A panic is logged like any other failure.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Write},
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock},
};

use crate::sync::lock;

static USUAL_FILE: OnceLock<PathBuf> = OnceLock::new();

/// Names the file for a program whose standard error nobody sees. `PLANELINK_LOG` overrides it.
#[cfg(windows)]
pub fn log_into(path: PathBuf) {
    USUAL_FILE.get_or_init(|| path);
}

/// Writes to the file that `PLANELINK_LOG` names, or else to standard error. A failure to write is ignored.
pub fn log(message: impl Display) {
    let message = message.to_string();
    let words = Vec::from_iter(
        message.split(|letter: char| letter.is_control() || letter == ' ').filter(|word| !word.is_empty()),
    );
    let line = format!("planelink: {}\n", words.join(" "));
    let path = std::env::var_os("PLANELINK_LOG").map(PathBuf::from).or_else(|| USUAL_FILE.get().cloned());
    if path.is_none_or(|path| append(&path, &line).is_err()) {
        let _ = to_standard_error(&line);
    }
}

/// It never waits for a reader.
#[cfg(target_os = "linux")]
pub fn append(path: &Path, line: &str) -> io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    let mut file =
        File::options().create(true).append(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    crate::signals::quietly(|| file.write_all(line.as_bytes()))
}

#[cfg(windows)]
pub fn append(path: &Path, line: &str) -> io::Result<()> {
    File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())
}

/// A line is lost rather than have the program wait for a full pipe.
#[cfg(target_os = "linux")]
fn to_standard_error(line: &str) -> io::Result<()> {
    let mut stream = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: both calls only ask about a descriptor, which need not be open.
    let (flags, ready) = unsafe { (libc::fcntl(stream.fd, libc::F_GETFD), libc::poll(&mut stream, 1, 0)) };
    // A program that has closed it gets the number again for a file of its own, which it seldom lets children inherit.
    if flags & libc::FD_CLOEXEC != 0 || ready != 1 {
        return Ok(());
    }
    // A pipe that is ready takes this much at once.
    let start = line[..line.floor_char_boundary(libc::PIPE_BUF - 1)].trim_end();
    crate::signals::quietly(|| io::stderr().write_all(format!("{start}\n").as_bytes()))
}

#[cfg(windows)]
fn to_standard_error(line: &str) -> io::Result<()> {
    io::stderr().write_all(line.as_bytes())
}

/// Logs a message only the first time, for what can happen in every frame or at every resize. Returns whether
/// it did.
pub fn log_once(message: impl Display) -> bool {
    static NOTES: Once = Once::new();
    NOTES.log(message)
}

/// The messages that have been logged.
struct Once(Mutex<Vec<String>>);

impl Once {
    const MOST_REMEMBERED: usize = 128;

    const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    fn log(&self, message: impl Display) -> bool {
        let (message, mut seen) = (message.to_string(), lock(&self.0));
        let is_new = seen.len() < Self::MOST_REMEMBERED && !seen.contains(&message);
        if is_new {
            log(&message);
            seen.push(message);
        }
        is_new
    }
}

/// Keeps a panic from reaching the program, and logs it. The library has its own copy of `std`, and so its own hook.
pub fn guarded<T>(call: impl FnOnce() -> T) -> Option<T> {
    static HOOK: std::sync::Once = std::sync::Once::new();
    static PANICS: Once = Once::new();
    HOOK.call_once(|| {
        std::panic::set_hook(Box::new(|panic| _ = PANICS.log(format_args!("please report this: {panic}"))))
    });
    catch_unwind(AssertUnwindSafe(call)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_does_not_reach_the_caller() {
        assert_eq!(guarded(|| -> u32 { panic!("on purpose") }), None);
        assert_eq!(guarded(|| 7), Some(7));
    }
}
