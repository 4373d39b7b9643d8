//! The settings of this process, which follow edits of the profiles.

use std::{
    sync::{LazyLock, Mutex, PoisonError, RwLock},
    time::{Duration, Instant, SystemTime},
};

use super::{LEFT_UNCHANGED, PLAINLY_SCALED, Settings, profile, profiles_path, variables};
use crate::{
    log::{guarded, log},
    notice,
    sync::lock,
};

/// How often the file is looked at. It is read once it has stayed the same for that long.
const LOOK_EVERY: Duration = Duration::from_millis(150);

type Stamp = Option<(SystemTime, u64)>;

struct Live {
    /// Each version is leaked, so that a frame can hold one with no count. There is one for each edit.
    settings: RwLock<Option<&'static Settings>>,
    /// The program may change its variables and its folder, so they are taken once.
    variables: profile::Entries,
    folder: std::path::PathBuf,
    #[cfg_attr(windows, allow(dead_code, reason = "only the layer asks"))]
    has_mistake: bool,
    /// The file as it was read, as it was last seen, and when that was.
    seen: Mutex<(Stamp, Stamp, Instant)>,
}

static LIVE: LazyLock<Live> = LazyLock::new(|| {
    let (variables, folder, stamp) = (variables(), std::env::current_dir().unwrap_or_default(), stamp());
    let read = guarded(|| Settings::of(&profile::program_names(), &variables, &folder)).unwrap_or(Ok(None));
    let result = if cfg!(windows) { PLAINLY_SCALED } else { LEFT_UNCHANGED };
    let read = read.inspect_err(|why| log(format_args!("{why}; {result}")));
    let (has_mistake, settings) = (read.is_err(), leak(read.unwrap_or_default()).into());
    Live { settings, variables, folder, has_mistake, seen: (stamp, stamp, Instant::now()).into() }
});

fn leak(settings: Option<Settings>) -> Option<&'static Settings> {
    settings.map(|settings| &*Box::leak(settings.into()))
}

fn stamp() -> Stamp {
    let file = profiles_path()?.metadata().ok()?;
    Some((file.modified().ok()?, file.len()))
}

/// The settings as they are now, or `None` if the program is left alone.
pub fn current() -> Option<&'static Settings> {
    *LIVE.settings.read().unwrap_or_else(PoisonError::into_inner)
}

/// Why there are none, unless the log has said so.
#[cfg(target_os = "linux")]
pub fn why_none() -> Option<String> {
    let (name, path) = (profile::program_names().into_iter().next()?, profiles_path()?);
    (!LIVE.has_mistake)
        .then(|| format!("{} has no profile with work for {name:?}, and none named default", path.display()))
}

/// Reads the profiles again if they have changed. It opens the effects, so it is for our own threads.
pub fn refresh() {
    let seen = &mut *lock(&LIVE.seen);
    if seen.2.elapsed() < LOOK_EVERY {
        return;
    }
    let now = stamp();
    // A file is missing for a moment during a save.
    let has_changed = now != seen.0 && now == seen.1 && now.is_some();
    *seen = (if has_changed { now } else { seen.0 }, now, Instant::now());
    if !has_changed {
        return;
    }
    match (Settings::of(&profile::program_names(), &LIVE.variables, &LIVE.folder), current()) {
        (Err(why), _) => notice::alert(format_args!("{why}; the last version stays")),
        (Ok(Some(new)), Some(old)) if new.ngx != old.ngx => {
            notice::alert("ngx cannot change while the program runs; the last version of the profile stays");
        }
        (Ok(new), old) if new.as_ref() != old => {
            *LIVE.settings.write().unwrap_or_else(PoisonError::into_inner) = leak(new);
        }
        _ => {}
    }
}
