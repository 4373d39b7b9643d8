//! What the library needs of Windows: its settings, its log, its key, and to stay loaded.

use std::{
    ffi::OsString,
    os::windows::ffi::OsStringExt,
    path::PathBuf,
    sync::{LazyLock, Mutex},
};

use planelink_guest::{Settings, Toggle, guarded, lock, log_into};
use windows::{
    Win32::{
        Foundation::HMODULE,
        System::LibraryLoader::{
            GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleFileNameW,
            GetModuleHandleExW,
        },
        UI::Input::KeyboardAndMouse::GetAsyncKeyState,
    },
    core::{PCWSTR, Result},
};

use crate::note_plain;

pub fn settings() -> Option<&'static Settings> {
    static SETTINGS: LazyLock<Option<Settings>> =
        LazyLock::new(|| guarded(Settings::of_this_program)?.map_err(note_plain).ok()?);
    SETTINGS.as_ref()
}

/// The hooks stay in the game's tables, so their code must too. The log goes beside it.
pub(super) fn stay_loaded() -> Result<()> {
    let (mut module, mut name) = (HMODULE::default(), vec![0; 32_768]);
    // SAFETY: the address is in this module.
    let length = unsafe {
        let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
        GetModuleHandleExW(flags, PCWSTR(stay_loaded as *const u16), &mut module)?;
        GetModuleFileNameW(Some(module), &mut name)
    };
    log_into(PathBuf::from(OsString::from_wide(&name[..length as usize])).with_file_name("planelink.log"));
    Ok(())
}

/// Whether the user has left the work on. Each call looks at the key.
pub fn is_on() -> bool {
    /// Whether the key was down, and whether the work is on.
    static SWITCH: Mutex<(bool, bool)> = Mutex::new((true, true));
    let Some(key) = settings().map(|settings| settings.toggle).and_then(Toggle::virtual_key) else { return true };
    // SAFETY: the call takes only a number.
    let (is_down, (was_down, is_on)) = (unsafe { GetAsyncKeyState(key.into()) } < 0, &mut *lock(&SWITCH));
    *is_on ^= is_down && !*was_down;
    *was_down = is_down;
    *is_on
}
