//! Turns a text file's bytes into text.

use std::borrow::Cow;

/// The text of a file that a user wrote: UTF-8, or UTF-16 with a byte-order mark. The mark is dropped, and what is not
/// valid becomes U+FFFD.
///
/// ```
/// for file in [&b"hi"[..], b"\xef\xbb\xbfhi", b"\xff\xfeh\0i\0", b"\xfe\xff\0h\0i"] {
///     assert_eq!(planelink_driver::decode_text(file), "hi");
/// }
/// ```
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
