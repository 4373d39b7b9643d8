//! Tells the user what happened, in one line each time.
//!
//! The log is all that a guest can say. The file is opened for each line, so nothing stays open in the program, and
//! what can happen in every frame is said only once. A panic is logged like any other failure.

use std::{
    fmt::Display,
    fs::File,
    io::Write,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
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
    let file = path.and_then(|path| File::options().create(true).append(true).open(path).ok());
    let _ = match file {
        Some(mut file) => file.write_all(line.as_bytes()),
        None => std::io::stderr().write_all(line.as_bytes()),
    };
}

/// Logs a message only the first time, for what can happen in every frame or at every resize.
pub fn log_once(message: impl Display) {
    static NOTES: Once = Once::new();
    NOTES.log(message);
}

/// The messages that have been logged.
struct Once(Mutex<Vec<String>>);

impl Once {
    const MOST_REMEMBERED: usize = 128;

    const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    fn log(&self, message: impl Display) {
        let (message, mut seen) = (message.to_string(), lock(&self.0));
        if seen.len() < Self::MOST_REMEMBERED && !seen.contains(&message) {
            log(&message);
            seen.push(message);
        }
    }
}

/// Keeps a panic from reaching the program, and logs it. The library has its own copy of `std`, and so its own hook.
pub fn guarded<T>(call: impl FnOnce() -> T) -> Option<T> {
    static HOOK: std::sync::Once = std::sync::Once::new();
    static PANICS: Once = Once::new();
    HOOK.call_once(|| std::panic::set_hook(Box::new(|panic| PANICS.log(format_args!("please report this: {panic}")))));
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
