//! Reads the arrays that a program passes as a count and a pointer, which may be null if the count is 0.

use std::ffi::{CStr, c_char};

/// # Safety
/// Unless `count` is 0, `first` points to that many, which outlive the result.
pub unsafe fn items<'a, T>(first: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count as usize) } }
}

/// # Safety
/// There are `count` names.
pub unsafe fn has_name(names: *const *const c_char, count: u32, wanted: &CStr) -> bool {
    // SAFETY: the caller's promise.
    unsafe { items(names, count).iter().any(|name| CStr::from_ptr(*name) == wanted) }
}
