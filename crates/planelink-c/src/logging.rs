//! Passes the library's log on to the caller.

use std::{
    ffi::{c_char, c_void},
    sync::{PoisonError, RwLock},
};

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::{
    callbacks::UserData,
    error::{Failure, call, planelink_result, to_c},
};

/// A `PLANELINK_LOG_`: how much a message matters.
pub type planelink_log_level = u32;

/// A failure that no call could return.
pub const PLANELINK_LOG_ERROR: planelink_log_level = 1;
/// A failed frame, a fallback to a slower route, or memory left allocated.
pub const PLANELINK_LOG_WARN: planelink_log_level = 2;
/// A choice that the link made.
pub const PLANELINK_LOG_INFO: planelink_log_level = 3;
/// Everything else.
pub const PLANELINK_LOG_DEBUG: planelink_log_level = 4;

/// Takes one message, on any thread. It must not call planelink.
pub type planelink_log_callback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, level: planelink_log_level, message: *const c_char)>;

struct Listener {
    callback: unsafe extern "C" fn(*mut c_void, planelink_log_level, *const c_char),
    user_data: UserData,
}

struct Logger(RwLock<Option<Listener>>);

static LOGGER: Logger = Logger(RwLock::new(None));

impl Log for Logger {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &Record<'_>) {
        let level = match record.level() {
            Level::Error => PLANELINK_LOG_ERROR,
            Level::Warn => PLANELINK_LOG_WARN,
            Level::Info => PLANELINK_LOG_INFO,
            Level::Debug | Level::Trace => PLANELINK_LOG_DEBUG,
        };
        if let Some(Listener { callback, user_data }) = &*self.0.read().unwrap_or_else(PoisonError::into_inner) {
            // SAFETY: the caller gave this function for this data, and the text outlives the call.
            unsafe { callback(user_data.get(), level, to_c(record.args()).as_ptr()) };
        }
    }

    fn flush(&self) {}
}

/// Sends messages up to `level` to `callback`, in place of any earlier one, which is not running once this returns.
/// Null turns the log off, as a plug-in must before it is unloaded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_set_log(
    level: planelink_log_level,
    callback: planelink_log_callback,
    user_data: *mut c_void,
) -> planelink_result {
    call(|| {
        let filter = match level {
            _ if callback.is_none() => LevelFilter::Off,
            PLANELINK_LOG_ERROR => LevelFilter::Error,
            PLANELINK_LOG_WARN => LevelFilter::Warn,
            PLANELINK_LOG_INFO => LevelFilter::Info,
            PLANELINK_LOG_DEBUG => LevelFilter::Debug,
            other => return Err(Failure::invalid(format!("{other} is not a planelink_log_level"))),
        };
        let mut listener = LOGGER.0.write().unwrap_or_else(PoisonError::into_inner);
        *listener = callback.map(|callback| Listener { callback, user_data: UserData::new(user_data) });
        // The library has a `log` of its own, so this fails only where an earlier call has done it.
        let _ = log::set_logger(&LOGGER);
        log::set_max_level(filter);
        Ok(())
    })
}
