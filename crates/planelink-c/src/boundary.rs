//! Checks and converts what crosses the boundary: pointers, text, arrays and size-prefixed structs.

use std::{
    ffi::{CStr, c_char},
    fmt::Display,
    ptr,
};

use crate::error::{Failure, Outcome, call, planelink_result};

/// A struct that starts with its size, by which one from another header is refused.
///
/// # Safety
/// It is `repr(C)` with no padding, starts with its size as a `usize`, and is valid with any bytes, zeros too.
pub(crate) unsafe trait Prefixed: Sized {
    const NAME: &str;
}

/// Declares a struct size-prefixed.
macro_rules! prefixed {
    ($name:ident) => {
        // SAFETY: it holds only numbers and nullable pointers, and the header is checked with `-Wpadded`.
        unsafe impl $crate::boundary::Prefixed for $name {
            const NAME: &str = stringify!($name);
        }
        const _: () = assert!(std::mem::offset_of!($name, struct_size) == 0);
    };
}
pub(crate) use prefixed;

pub(crate) fn null(name: &str) -> Failure {
    Failure::invalid(format!("`{name}` is null"))
}

pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Outcome<T> {
    argument.ok_or_else(|| null(name))
}

/// A field that fills what would be padding.
pub(crate) fn reserved(field: u32) -> Outcome {
    if field == 0 { Ok(()) } else { Err(Failure::invalid("`reserved` is not 0; zero the struct first")) }
}

/// # Safety
/// `pointer` is null, or its first word can be read.
unsafe fn check_size<T: Prefixed>(pointer: *const T, subject: impl Display) -> Outcome {
    let name = T::NAME;
    if pointer.is_null() {
        return Err(Failure::invalid(format!("the {name} is null")));
    }
    // SAFETY: the caller vouches for the first word.
    let size = unsafe { pointer.cast::<usize>().read_unaligned() };
    if size == size_of::<T>() {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "{subject} has a struct_size of {size}, where planelink {} takes {}; set it to sizeof({name}), and rebuild \
         against the current planelink.h",
        env!("CARGO_PKG_VERSION"),
        size_of::<T>(),
    )))
}

/// Copies the caller's struct.
///
/// # Safety
/// `pointer` is null, or can be read for the size that it starts with.
pub(crate) unsafe fn read<T: Prefixed>(pointer: *const T) -> Outcome<T> {
    // SAFETY: the caller vouches for the size, which is that of a `T`, and a `T` is valid with any bytes.
    unsafe { check_size(pointer, format_args!("a {}", T::NAME)).map(|()| pointer.read_unaligned()) }
}

/// Copies each element of an array of size-prefixed structs. After an error it gives no more, since an array from
/// another header may end sooner.
///
/// # Safety
/// `first` is null, or starts `count` elements that outlive the result.
pub(crate) unsafe fn read_each<T: Prefixed>(first: *const T, count: usize) -> impl Iterator<Item = Outcome<T>> {
    (0..count).scan(false, move |failed, index| {
        // SAFETY: the caller vouches for the elements, and those before this one had the size of a `T`.
        let element = (!*failed).then(|| unsafe {
            let element = first.add(index);
            check_size(element, format_args!("element {index} of a {} array", T::NAME))?;
            Ok(element.read_unaligned())
        })?;
        *failed = element.is_err();
        Some(element)
    })
}

/// The caller's struct, checked, for us to fill.
pub(crate) struct Destination<T>(*mut T);

impl<T: Prefixed> Destination<T> {
    /// # Safety
    /// `pointer` is null, or can be written for the size that it starts with, for as long as the result lives.
    pub unsafe fn new(pointer: *mut T) -> Outcome<Self> {
        // SAFETY: the caller vouches for the first word.
        unsafe { check_size(pointer, format_args!("a {}", T::NAME)) }.map(|()| Self(pointer))
    }

    /// Writes every field but the size, which stays.
    pub fn fill(self, value: T) {
        // SAFETY: the caller's struct has the size of a `T`, and starts with that.
        unsafe {
            self.0.write_unaligned(value);
            self.0.cast::<usize>().write_unaligned(size_of::<T>());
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

    #[repr(C)]
    struct Pair {
        struct_size: usize,
        first: u64,
        second: u64,
    }
    prefixed!(Pair);

    fn fields(words: &[u64], count: usize) -> Vec<Option<[u64; 2]>> {
        // SAFETY: each caller's words are as long as they say, or say a size that is refused.
        let elements = unsafe { read_each(words.as_ptr().cast::<Pair>(), count) };
        elements.map(|element| element.ok().map(|pair| [pair.first, pair.second])).collect()
    }

    fn filled<const N: usize>(mut words: [u64; N]) -> [u64; N] {
        // SAFETY: the words are at least as long as they say.
        unsafe { fill(words.as_mut_ptr().cast(), || Ok(Pair { struct_size: 0, first: 1, second: 2 })) };
        words
    }

    #[test]
    fn an_array_is_read_up_to_its_first_element_of_another_size() {
        assert_eq!(fields(&[24, 1, 2, 24, 3, 4], 2), [Some([1, 2]), Some([3, 4])]);
        assert_eq!(fields(&[24, 1, 2, 16, 3], 3), [Some([1, 2]), None]);
        for size in [0, 8, 16, 20, 32, u64::MAX] {
            assert_eq!(fields(&[size, 0, 0, 0], 2), [None], "{size}");
        }
    }

    #[test]
    fn only_a_struct_of_the_right_size_is_filled() {
        assert_eq!(filled([24, 9, 9, 9]), [24, 1, 2, 9]);
        assert_eq!(filled([16, 9, 9]), [16, 9, 9]);
        assert_eq!(filled([32, 9, 9, 9]), [32, 9, 9, 9]);
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(to_field::<3>("aé").map(|byte| byte as u8), *b"a\0\0");
    }
}
