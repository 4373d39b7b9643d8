//! Checks and converts what crosses the boundary: pointers, text, arrays and size-prefixed structs.

use std::{
    ffi::{CStr, c_char},
    mem::MaybeUninit,
    ptr,
};

use crate::error::{Failure, Outcome, call, planelink_result};

/// No struct will grow past this, so a larger size is one that was never set.
const LARGEST_STRUCT: usize = 4096;
const PREFIX: usize = size_of::<usize>();

/// A struct that can grow at its end.
///
/// # Safety
/// It is `repr(C)` with no padding, starts with its size as a `usize`, and is valid with any bytes, zeros too.
pub(crate) unsafe trait Prefixed: Sized {
    const NAME: &str;
    /// Its size in the release that introduced it.
    const FIRST_SIZE: usize;
}

/// Declares a struct size-prefixed. The number is its first size, and stays when fields are added.
macro_rules! prefixed {
    ($name:ident, $first_size:literal) => {
        // SAFETY: it holds only numbers and nullable pointers, and the header is checked with `-Wpadded`.
        unsafe impl $crate::boundary::Prefixed for $name {
            const NAME: &str = stringify!($name);
            const FIRST_SIZE: usize = $first_size;
        }
        const _: () = assert!(size_of::<$name>() >= $first_size && std::mem::offset_of!($name, struct_size) == 0);
    };
}
pub(crate) use prefixed;

pub(crate) fn null(name: &str) -> Failure {
    Failure::invalid(format!("`{name}` is null"))
}

pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Outcome<T> {
    argument.ok_or_else(|| null(name))
}

/// A field that fills what would be padding, and that a later release can give a meaning.
pub(crate) fn reserved(field: u32) -> Outcome {
    if field == 0 { Ok(()) } else { Err(unknown_field("`reserved` is not 0, so the struct")) }
}

fn unknown_field(subject: impl std::fmt::Display) -> Failure {
    Failure::unavailable(format!("{subject} sets a field that planelink {} does not have", env!("CARGO_PKG_VERSION")))
}

/// # Safety
/// `pointer` is null, or its first word can be read.
unsafe fn declared_size<T: Prefixed>(pointer: *const T) -> Outcome<usize> {
    if pointer.is_null() {
        return Err(Failure::invalid(format!("the {} is null", T::NAME)));
    }
    // SAFETY: the caller vouches for the first word.
    let size = unsafe { pointer.cast::<usize>().read_unaligned() };
    if !(T::FIRST_SIZE..=LARGEST_STRUCT).contains(&size) || !size.is_multiple_of(PREFIX) {
        let name = T::NAME;
        return Err(Failure::invalid(format!("a {name} has a struct_size of {size}; set it to sizeof({name})")));
    }
    Ok(size)
}

/// Copies the caller's struct. Fields that an older caller lacks are zero, and those that a newer one adds must be.
///
/// # Safety
/// `pointer` is null, or can be read for the size that it starts with.
pub(crate) unsafe fn read<T: Prefixed>(pointer: *const T) -> Outcome<T> {
    // SAFETY: the caller vouches for the size.
    let bytes = unsafe { std::slice::from_raw_parts(pointer.cast::<u8>(), declared_size(pointer)?) };
    let (known, unknown) = bytes.split_at(bytes.len().min(size_of::<T>()));
    if unknown.iter().any(|byte| *byte != 0) {
        return Err(unknown_field(format_args!("a {}", T::NAME)));
    }
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: `known` is no longer than a `T`, which is valid with any bytes.
    unsafe {
        value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
        Ok(value.assume_init())
    }
}

/// The elements of an array of size-prefixed structs, which lie as far apart as the first is long.
///
/// # Safety
/// `first` is null, or starts `count` elements that outlive the result.
pub(crate) unsafe fn read_each<T: Prefixed>(first: *const T, count: usize) -> impl Iterator<Item = Outcome<T>> {
    // SAFETY: the caller vouches for the elements.
    (0..count).map(move |index| unsafe {
        let stride = declared_size(first)?;
        let element = first.byte_add(index * stride);
        if element.cast::<usize>().read_unaligned() != stride {
            let name = T::NAME;
            return Err(Failure::invalid(format!("element {index} of a {name} array has another struct_size")));
        }
        read(element)
    })
}

/// The caller's struct, checked, for us to fill.
pub(crate) struct Destination<T> {
    pointer: *mut T,
    size: usize,
}

impl<T: Prefixed> Destination<T> {
    /// # Safety
    /// `pointer` is null, or can be written for the size that it starts with, for as long as the result lives.
    pub unsafe fn new(pointer: *mut T) -> Outcome<Self> {
        // SAFETY: the caller vouches for the first word.
        Ok(Self { pointer, size: unsafe { declared_size(pointer) }? })
    }

    /// Writes the fields that the caller has room for, and zeroes those that only a newer caller knows.
    pub fn fill(self, value: T) {
        let (target, known) = (self.pointer.cast::<u8>(), self.size.min(size_of::<T>()));
        // SAFETY: both ranges lie within the caller's size, and the first within `value`.
        unsafe {
            target.add(PREFIX).copy_from_nonoverlapping((&raw const value).cast::<u8>().add(PREFIX), known - PREFIX);
            target.add(known).write_bytes(0, self.size - known);
        }
    }
}

/// # Safety
/// `pointer` is null, or starts `count` values that outlive `'a`.
pub(crate) unsafe fn slice<'a, T>(pointer: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(null(name)),
        _ if count > isize::MAX as usize / size_of::<T>() => {
            Err(Failure::invalid(format!("`{name}` cannot be {count} long")))
        }
        // SAFETY: the caller vouches for the values.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

/// # Safety
/// `pointer` is null, or text that ends in a NUL and outlives `'a`.
pub(crate) unsafe fn c_text<'a>(pointer: *const c_char, name: &str) -> Outcome<&'a CStr> {
    // SAFETY: the caller vouches for the text.
    required((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }), name)
}

/// # Safety
/// As for [`c_text`].
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Outcome<&'a str> {
    // SAFETY: the caller vouches for the text.
    unsafe { c_text(pointer, name) }?.to_str().map_err(|_| Failure::invalid(format!("`{name}` is not UTF-8")))
}

/// As many whole characters as fit before a NUL.
pub(crate) fn to_field<const N: usize>(text: &str) -> [c_char; N] {
    let kept = &text.as_bytes()[..text.floor_char_boundary(N - 1)];
    std::array::from_fn(|index| kept.get(index).map_or(0, |byte| *byte as c_char))
}

/// Runs a call that gives a value. `out` is checked before anything is done, and is zero after a failure.
///
/// # Safety
/// `out` is null or can be written.
pub(crate) unsafe fn give<T: Default>(out: *mut T, name: &str, body: impl FnOnce() -> Outcome<T>) -> planelink_result {
    call(|| {
        let out = required(ptr::NonNull::new(out), name)?;
        // SAFETY: the caller vouches for `out`.
        unsafe {
            out.write(T::default());
            out.write(body()?);
        }
        Ok(())
    })
}

/// Runs a call that makes a handle.
///
/// # Safety
/// `out` is null or can be written.
pub(crate) unsafe fn create<T>(out: *mut *mut T, name: &str, body: impl FnOnce() -> Outcome<T>) -> planelink_result {
    // SAFETY: the caller vouches for `out`.
    unsafe { give(out, name, || Ok(Box::into_raw(Box::new(body()?)))) }
}

/// Runs a call that fills a size-prefixed struct.
///
/// # Safety
/// As for [`Destination::new`].
pub(crate) unsafe fn fill<T: Prefixed>(out: *mut T, body: impl FnOnce() -> Outcome<T>) -> planelink_result {
    call(|| {
        // SAFETY: the caller vouches for `out`.
        unsafe { Destination::new(out) }?.fill(body()?);
        Ok(())
    })
}

pub(crate) fn destroy<T>(handle: Option<Box<T>>) {
    call(|| {
        drop(handle);
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A struct as a later release has it, with one field more than at first.
    #[repr(C)]
    struct Grown {
        struct_size: usize,
        first: u64,
        added: u64,
    }
    prefixed!(Grown, 16);

    fn fields(words: &[u64], count: usize) -> Option<Vec<[u64; 2]>> {
        // SAFETY: each caller's words are as long as they say, or say a size that is refused.
        let elements = unsafe { read_each(words.as_ptr().cast::<Grown>(), count) };
        elements.map(|element| element.ok().map(|grown| [grown.first, grown.added])).collect()
    }

    fn filled<const N: usize>(mut words: [u64; N]) -> [u64; N] {
        // SAFETY: the words are at least as long as they say.
        unsafe { fill(words.as_mut_ptr().cast(), || Ok(Grown { struct_size: 0, first: 1, added: 2 })) };
        words
    }

    #[test]
    fn an_older_callers_missing_fields_are_zero() {
        assert_eq!(fields(&[16, 7, 16, 8], 2), Some(vec![[7, 0], [8, 0]]));
    }

    #[test]
    fn a_newer_callers_extra_fields_must_be_zero() {
        assert_eq!(fields(&[32, 1, 2, 0, 32, 3, 4, 0], 2), Some(vec![[1, 2], [3, 4]]));
        assert_eq!(fields(&[32, 1, 2, 1 << 63], 1), None);
    }

    #[test]
    fn sizes_that_no_release_has_are_refused() {
        for size in [0, 8, 20, 4104, u64::MAX] {
            assert_eq!(fields(&[size, 0, 0], 1), None, "{size}");
        }
        assert_eq!(fields(&[16, 7, 24, 8], 2), None);
    }

    #[test]
    fn filling_stays_within_the_callers_size() {
        assert_eq!(filled([16, 9, 9]), [16, 1, 9]);
        assert_eq!(filled([32, 9, 9, 9, 9]), [32, 1, 2, 0, 9]);
        assert_eq!(filled([8, 9, 9]), [8, 9, 9]);
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(to_field::<3>("aé").map(|byte| byte as u8), *b"a\0\0");
    }
}
