//! What every function does before and after its own work.

use std::ffi::{CStr, c_char};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::context;
use super::errors::{INVALID_CONTEXT, INVALID_HANDLE, INVALID_VALUE, NOT_INITIALISED, NOT_SUPPORTED, OUT_OF_MEMORY};
use crate::faults::Injected;
use crate::ledger::Object;
use crate::machine::{MACHINE, Machine, lock};
use crate::settings::Flavour;

/// Exports each function under the given names, and defines `find`, which looks a name up.
///
/// `find` gives an unexported copy, which a preloaded library cannot interpose.
macro_rules! entry_points {
    ($(
        #[export($kind:ident: $($name:ident),+ $(,)?)]
        fn $body:ident($call:ident: &Call $(, $arg:ident: $type:ty)* $(,)?) -> Outcome $block:block
    )*) => {
        entry_points!(@all $($kind $body [$($name)+] $call ($($arg: $type),*) $block)*);
    };
    (@all $($kind:ident $body:ident [$($name:ident)+] $call:ident $args:tt $block:block)*) => {
        $(
            entry_points!(@body $body $call $args $block);
            $(entry_points!(@function #[unsafe(no_mangle)] $name $kind $body $name $args);)+
        )*
        pub(super) fn find(name: &str) -> Option<*const std::ffi::c_void> {
            $($(if name == stringify!($name) {
                entry_points!(@function hidden $kind $body $name $args);
                return Some(hidden as *const _);
            })+)*
            None
        }
    };
    (@body $body:ident $call:ident ($($arg:ident: $type:ty),*) $block:block) => {
        #[allow(clippy::too_many_arguments)]
        fn $body($call: &Call, $($arg: $type),*) -> Outcome $block
    };
    (@function $(#[$meta:meta])* $symbol:ident $kind:ident $body:ident $name:ident ($($arg:ident: $type:ty),*)) => {
        $(#[$meta])*
        unsafe extern "C" fn $symbol($($arg: $type),*) -> i32 {
            use $crate::compute::call::{Kind, run};
            run(stringify!($name), Kind::$kind, |call| self::$body(call, $($arg),*))
        }
    };
}

/// A driver's error code.
pub(super) type Outcome<T = ()> = Result<T, i32>;

/// What a function needs, and how it fails.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Works at any time, and is never the nth call to fail.
    Infallible,
    /// Works at any time.
    Early,
    /// Needs `cuInit`.
    Initialised,
    /// Needs a current context that no kernel has spoiled.
    Context,
    /// Needs a current context, and releases its object even when it reports an error.
    Release,
    /// Takes effect even when it reports an error.
    Leave,
}

pub(super) struct Call {
    pub name: &'static str,
    pub machine: &'static Machine,
    pub flavour: Flavour,
}

pub(super) fn run(name: &'static str, kind: Kind, body: impl FnOnce(&Call) -> Outcome) -> i32 {
    let call = Call { name, machine: &MACHINE, flavour: MACHINE.flavour() };
    call.run(kind, body).err().unwrap_or(0)
}

impl Call {
    fn run(&self, kind: Kind, body: impl FnOnce(&Call) -> Outcome) -> Outcome {
        let injected = self.machine.enter(self.name, kind != Kind::Infallible).map(|how| match how {
            Injected::Usual => OUT_OF_MEMORY,
            Injected::Code(code) => code,
        });
        self.check_preconditions(kind)?;
        let spoiled = matches!(kind, Kind::Context | Kind::Release).then(|| self.sticky_error().err()).flatten();
        let Some(code) = injected.or(spoiled) else { return body(self) };
        if matches!(kind, Kind::Release | Kind::Leave) {
            body(self)?;
        }
        Err(code)
    }

    fn check_preconditions(&self, kind: Kind) -> Outcome {
        if self.flavour == Flavour::Hip5 && !matches!(kind, Kind::Infallible | Kind::Early) {
            return Err(self.misuse(NOT_SUPPORTED, "HIP 5 has another ABI, and must be refused"));
        }
        if self.is_hip() {
            return Ok(());
        }
        if self.flavour == Flavour::Zluda && !super::zluda::implements(lock(&self.machine.settings).zluda, self.name) {
            return Err(NOT_SUPPORTED);
        }
        if !matches!(kind, Kind::Infallible | Kind::Early) && !context::is_initialised() {
            return Err(self.misuse(NOT_INITIALISED, "called before cuInit"));
        }
        if matches!(kind, Kind::Context | Kind::Release)
            && self.machine.find::<context::Context>(context::current()).is_none()
        {
            return Err(self.misuse(INVALID_CONTEXT, "no live context is current"));
        }
        Ok(())
    }

    /// Whether this is one of HIP's functions. ZLUDA has both kinds.
    pub fn is_hip(&self) -> bool {
        self.name.starts_with("hip")
    }

    pub fn sticky_error(&self) -> Outcome {
        match self.machine.sticky_error.load(Ordering::SeqCst) {
            0 => Ok(()),
            code => Err(code),
        }
    }

    /// Records a broken rule, and gives back `code` to return.
    pub fn misuse(&self, code: i32, what: impl std::fmt::Display) -> i32 {
        self.machine.violation(format!("{}: {what}", self.name));
        code
    }

    pub fn require(&self, holds: bool, rule: &str) -> Outcome {
        if holds { Ok(()) } else { Err(self.misuse(INVALID_VALUE, rule)) }
    }

    pub fn create<T: Object>(&self, object: T) -> u64 {
        self.machine.insert(object, context::owner(self), true)
    }

    /// Creates an object and gives the caller its handle.
    pub fn create_into<T: Object>(&self, out: Out<u64>, object: T) -> Outcome {
        out.check()?;
        out.set(self.create(object))
    }

    pub fn get<T: Object>(&self, handle: u64) -> Outcome<Arc<T>> {
        match self.machine.find::<T>(handle) {
            Some((object, owner)) if owner == 0 || owner == context::owner(self) => Ok(object),
            Some(_) => Err(self.misuse(INVALID_HANDLE, format!("the {} is another context's or device's", T::KIND))),
            None => Err(self.misuse(INVALID_HANDLE, format!("{handle:#x} is no live {}", T::KIND))),
        }
    }

    pub fn destroy<T: Object>(&self, handle: u64) -> Outcome<Arc<T>> {
        self.get(handle).inspect(|_| self.machine.remove(handle))
    }
}

/// A caller's pointer to write through. Only the C caller can make one, and so vouches for it.
#[repr(transparent)]
pub(super) struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn check(&self) -> Outcome {
        if self.0.is_null() { Err(INVALID_VALUE) } else { Ok(()) }
    }

    pub fn set(&self, value: T) -> Outcome {
        self.check().map(|()| self.set_if_wanted(value))
    }

    pub fn set_if_wanted(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the API makes the caller give room for a `T`.
            unsafe { self.0.write_unaligned(value) };
        }
    }
}

impl Out<c_char> {
    /// Writes as much of `text` as fits in `room` bytes, and a NUL.
    pub fn set_text(&self, room: i32, text: &str) -> Outcome {
        self.check()?;
        let length = text.len().min(usize::try_from(room - 1).map_err(|_| INVALID_VALUE)?);
        // SAFETY: the caller has said that there are `room` bytes.
        unsafe {
            self.0.copy_from(text.as_ptr().cast(), length);
            self.0.add(length).write(0);
        }
        Ok(())
    }
}

/// A caller's pointer to read through. Only the C caller can make one, and so vouches for it.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(super) struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub const NULL: Self = Self(std::ptr::null());

    pub fn pointer(self) -> Option<*const T> {
        (!self.0.is_null()).then_some(self.0)
    }

    pub fn get(self) -> Outcome<T> {
        self.at(0)
    }

    /// `index` must be within the count that the caller gave.
    pub fn at(self, index: usize) -> Outcome<T> {
        // SAFETY: the API makes the caller give that many values.
        self.pointer().map(|start| unsafe { start.add(index).read_unaligned() }).ok_or(INVALID_VALUE)
    }
}

impl In<c_char> {
    pub fn text(self) -> Outcome<String> {
        // SAFETY: the API makes the caller give a string that ends in NUL.
        self.pointer().map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()).ok_or(INVALID_VALUE)
    }
}
