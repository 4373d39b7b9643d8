//! `file://` URLs, by which a list of effects names a path that plain text would lose.

use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

const SCHEME: &str = "file://";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The path itself, or a `file://` URL if it is not UTF-8 or has space at an end.
pub fn path_as_text(path: &Path) -> String {
    match path.to_str() {
        Some(text) if text.trim() == text => text.into(),
        _ => format!("{SCHEME}{}", percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED)),
    }
}

/// The reverse of [`path_as_text`].
pub fn path_from_text(text: &str) -> PathBuf {
    let Some(rest) = text.strip_prefix(SCHEME) else { return text.into() };
    #[cfg(unix)]
    return <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(percent_decode_str(rest).collect())
        .into();
    #[cfg(not(unix))]
    percent_decode_str(rest).decode_utf8_lossy().into_owned().into()
}
