//! The one brief message that is on the screen. A swapchain draws it over its frames.

use std::{
    fmt::Display,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use crate::{log::log, sync::lock};

const SHOWN_FOR: Duration = Duration::from_secs(2);
const ERROR_SHOWN_FOR: Duration = Duration::from_secs(6);

static NOTICE: Mutex<Option<(Arc<str>, Instant)>> = Mutex::new(None);

fn post(message: impl Display, time: Duration) {
    *lock(&NOTICE) = Some((format!("planelink: {message}").into(), Instant::now() + time));
}

pub fn show(message: impl Display) {
    post(message, SHOWN_FOR);
}

/// Logs it too.
pub fn alert(message: impl Display) {
    log(&message);
    post(message, ERROR_SHOWN_FOR);
}

/// The same, for what can happen in every frame.
#[cfg(target_os = "linux")]
pub fn alert_once(message: impl Display) {
    if crate::log::log_once(&message) {
        post(message, ERROR_SHOWN_FOR);
    }
}

#[cfg(target_os = "linux")]
pub fn current() -> Option<Arc<str>> {
    lock(&NOTICE).as_ref().filter(|(_, end)| Instant::now() < *end).map(|(text, _)| text.clone())
}
