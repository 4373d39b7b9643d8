//! Our own DLL, as Windows has loaded it.

use std::{ffi::OsString, os::windows::ffi::OsStringExt, path::PathBuf};

use windows::{
    Win32::{
        Foundation::HMODULE,
        System::LibraryLoader::{
            GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleFileNameW,
            GetModuleHandleExW,
        },
    },
    core::{PCWSTR, Result},
};

use crate::log::log_into;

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
