//! NGX's parameter object: a C++ object with no destructor, which maps names to numbers and pointers.

use std::{
    collections::{HashMap, VecDeque},
    ffi::{CStr, c_char, c_void},
    ptr::NonNull,
    sync::Mutex,
};

use super::code::Code;
use crate::sync::lock;

/// A destroyed object stays empty for this many more, so that a game which still uses it gets errors.
const KEPT_EMPTY: usize = 256;

/// Older games use names of two bytes, of which the first is `#`.
const SHORT_NAMES: [(u8, &str); 19] = [
    (0x01, "SuperSampling.Available"),
    (0x10, "Width"),
    (0x11, "Height"),
    (0x12, "OutWidth"),
    (0x13, "OutHeight"),
    (0x14, "Sharpness"),
    (0x1e, "Color"),
    (0x22, "Output"),
    (0x25, "Reset"),
    (0x27, "MotionVectors"),
    (0x2c, "MV.Scale.X"),
    (0x2d, "MV.Scale.Y"),
    (0x30, "SizeInBytes"),
    (0x3d, "Depth"),
    (0x3e, "DLSSOptimalSettingsCallback"),
    (0x3f, "PerfQualityValue"),
    (0x40, "RTXValue"),
    (0x44, "Snippet.OptLevel"),
    (0x45, "Snippet.IsDevBranch"),
];

/// A type's `Set` is the method at its place in this order, and its `Get` is eight further. Itanium's ABI has the
/// overloads as they are declared, and Microsoft's has them in reverse.
const fn place(declared: usize, is_microsoft: bool) -> usize {
    if is_microsoft { 7 - declared } else { declared }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stored {
    Whole(i128),
    Real(f64),
}

/// A type that the object has methods for.
pub trait Kind: Copy {
    /// Its place among the overloads, as they are declared.
    const DECLARED: usize;
    fn store(self) -> Stored;
    fn load(stored: Stored) -> Self;
}

macro_rules! numbers {
    ($($kind:ty: $declared:literal, $variant:ident;)*) => {$(
        impl Kind for $kind {
            const DECLARED: usize = $declared;

            fn store(self) -> Stored {
                Stored::$variant(self.into())
            }

            fn load(stored: Stored) -> Self {
                match stored {
                    Stored::Whole(whole) => whole as Self,
                    Stored::Real(real) => real as Self,
                }
            }
        }
    )*};
}

numbers! {
    u64: 0, Whole;
    f32: 1, Real;
    f64: 2, Real;
    u32: 3, Whole;
    i32: 4, Whole;
}

/// A pointer to a resource of Direct3D 11 (5) or 12 (6), or to anything (7).
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Pointer<const DECLARED: usize = 7>(pub *mut c_void);

impl<const DECLARED: usize> Kind for Pointer<DECLARED> {
    const DECLARED: usize = DECLARED;

    fn store(self) -> Stored {
        Stored::Whole(self.0.expose_provenance() as i128)
    }

    fn load(stored: Stored) -> Self {
        let address = if let Stored::Whole(whole) = stored { whole as usize } else { 0 };
        Self(std::ptr::with_exposed_provenance_mut(address))
    }
}

#[repr(transparent)]
struct Table([*const (); 17]);

// SAFETY: it holds functions.
unsafe impl Sync for Table {}

impl Table {
    const fn new(is_microsoft: bool) -> Self {
        let mut methods = [reset as *const (); 17];
        macro_rules! fill {
            ($($kind:ty),*) => {$(
                methods[place(<$kind>::DECLARED, is_microsoft)] = set::<$kind> as *const ();
                methods[place(<$kind>::DECLARED, is_microsoft) + 8] = get::<$kind> as *const ();
            )*};
        }
        fill!(u64, f32, f64, u32, i32, Pointer<5>, Pointer<6>, Pointer);
        Self(methods)
    }
}

static TABLE: Table = Table::new(cfg!(windows));

#[repr(C)]
struct Object {
    table: &'static Table,
    values: Mutex<HashMap<Box<[u8]>, Stored>>,
}

/// # Safety
/// It is null or a string.
unsafe fn long_name<'a>(name: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?.to_bytes();
    let [b'#', short] = name else { return Some(name) };
    Some(SHORT_NAMES.iter().find(|known| known.0 == *short).map_or(name, |known| known.1.as_bytes()))
}

unsafe extern "C" fn set<T: Kind>(object: &Object, name: *const c_char, value: T) {
    // SAFETY: NGX's contract.
    let Some(name) = (unsafe { long_name(name) }) else { return };
    let mut values = lock(&object.values);
    match values.get_mut(name) {
        Some(stored) => *stored = value.store(),
        None => _ = values.insert(name.into(), value.store()),
    }
}

unsafe extern "C" fn get<T: Kind>(object: &Object, name: *const c_char, value: *mut T) -> Code {
    // SAFETY: NGX's contract.
    unsafe {
        let Some(name) = long_name(name).filter(|_| !value.is_null()) else { return Code::INVALID_PARAMETER };
        let Some(stored) = lock(&object.values).get(name).copied() else { return Code::UNSUPPORTED_PARAMETER };
        value.write(T::load(stored));
    }
    Code::SUCCESS
}

extern "C" fn reset(object: &Object) {
    lock(&object.values).clear();
}

/// The objects in use, and the destroyed ones, the oldest first. None is ever freed.
static OBJECTS: Mutex<(Vec<&Object>, VecDeque<&Object>)> = Mutex::new((Vec::new(), VecDeque::new()));

/// Any parameter object. A wrapper such as OptiScaler passes its own, so each access goes through the table.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Parameters(NonNull<*const *const ()>);

// SAFETY: only objects of ours, which have a lock, are kept between calls.
unsafe impl Send for Parameters {}

impl Parameters {
    pub fn allocate() -> Self {
        let (live, destroyed) = &mut *lock(&OBJECTS);
        let old = (destroyed.len() > KEPT_EMPTY).then(|| destroyed.pop_front()).flatten();
        let object = old.unwrap_or_else(|| Box::leak(Box::new(Object { table: &TABLE, values: Mutex::default() })));
        reset(object);
        live.push(object);
        Self(NonNull::from(object).cast())
    }

    pub fn destroy(self) -> Result<(), Code> {
        let (live, destroyed) = &mut *lock(&OBJECTS);
        let index = live.iter().position(|object| NonNull::from(*object).cast() == self.0);
        let object = live.swap_remove(index.ok_or(Code::INVALID_PARAMETER)?);
        *lock(&object.values) = HashMap::new();
        destroyed.push_back(object);
        Ok(())
    }

    pub fn set<T: Kind>(self, name: &CStr, value: T) {
        // SAFETY: whoever passed the object vouches for its table.
        unsafe {
            let method = self.0.read().add(place(T::DECLARED, cfg!(windows)));
            method.cast::<unsafe extern "C" fn(Self, *const c_char, T)>().read()(self, name.as_ptr(), value);
        }
    }

    pub fn get<T: Kind>(self, name: &CStr) -> Option<T> {
        let mut value = T::load(Stored::Whole(0));
        // SAFETY: as above.
        let code = unsafe {
            let method = self.0.read().add(place(T::DECLARED, cfg!(windows)) + 8);
            method.cast::<unsafe extern "C" fn(Self, *const c_char, &mut T) -> Code>().read()(
                self,
                name.as_ptr(),
                &mut value,
            )
        };
        (code == Code::SUCCESS).then_some(value)
    }

    /// Another's object may not convert between types.
    pub fn whole(self, name: &CStr) -> Option<u32> {
        self.get(name).or_else(|| self.get::<i32>(name).map(i32::cast_unsigned))
    }

    pub fn resource(self, name: &CStr) -> Option<NonNull<c_void>> {
        let typed = || self.get::<Pointer<6>>(name).and_then(|found| NonNull::new(found.0));
        self.get::<Pointer>(name).and_then(|found| NonNull::new(found.0)).or_else(typed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_converted_to_the_type_that_is_asked_for() {
        let object = Parameters::allocate();
        object.set(c"a", -3i32);
        object.set(c"b", 2.75f32);
        object.set(c"c", u64::MAX - 1);
        assert_eq!(
            (object.get(c"a"), object.get(c"a"), object.get(c"a")),
            (Some(-3f32), Some(-3f64), Some(u32::MAX - 2))
        );
        assert_eq!(
            (object.get(c"b"), object.get(c"b"), object.get(c"c")),
            (Some(2u32), Some(2.75f64), Some(u64::MAX - 1))
        );
        assert_eq!((object.resource(c"b"), object.get::<u32>(c"d")), (None, None));
        object.set(c"d", Pointer::<5>(std::ptr::without_provenance_mut(64)));
        assert_eq!(
            (object.resource(c"d").map(|pointer| pointer.addr().get()), object.get(c"d")),
            (Some(64), Some(64u64))
        );
    }

    #[test]
    fn a_short_name_is_its_long_one() {
        let object = Parameters::allocate();
        object.set(c"#\x10", 5u32);
        object.set(c"Height", 7u32);
        assert_eq!((object.whole(c"Width"), object.whole(c"#\x11"), object.whole(c"#\x7f")), (Some(5), Some(7), None));
    }

    #[test]
    fn a_destroyed_object_is_empty_and_cannot_be_destroyed_again() {
        let object = Parameters::allocate();
        object.set(c"a", 1u32);
        assert_eq!(
            (object.destroy(), object.whole(c"a"), object.destroy()),
            (Ok(()), None, Err(Code::INVALID_PARAMETER))
        );
    }
}
