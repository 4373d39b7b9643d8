//! The functions that this crate calls, which `build.rs` lists.

use std::{
    ffi::{CStr, c_void},
    sync::atomic::{AtomicBool, Ordering},
};

/// The generated code finds C's types by this name.
mod __gl_imports {
    pub use std::os::raw;
}

#[allow(dead_code, nonstandard_style, clippy::all, reason = "it is generated")]
pub mod types {
    include!(concat!(env!("OUT_DIR"), "/types.rs"));
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Functions {
            /// One that the loader did not give has been called, and did nothing.
            missed: AtomicBool,
            $($name: Option<unsafe extern "system" fn($($type),*) -> $result>,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments, clippy::missing_transmute_annotations)]
        impl Functions {
            /// # Safety
            /// `loader` gives null, or OpenGL's function of that name.
            pub unsafe fn load(loader: &mut dyn FnMut(&CStr) -> *const c_void) -> Self {
                let mut find = |name: &str| loader(CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default());
                // SAFETY: the caller vouches for the functions, and null is `None`.
                unsafe {
                    Self {
                        missed: AtomicBool::new(false),
                        $($name: std::mem::transmute(find(concat!("gl", stringify!($name), "\0"))),)*
                    }
                }
            }

            $(pub unsafe fn $name(&self, $($argument: $type),*) -> $result {
                match self.$name {
                    // SAFETY: the caller keeps the function's rules.
                    Some(function) => unsafe { function($($argument),*) },
                    None => self.miss(),
                }
            })*
        }
    };
}

impl Functions {
    fn miss<T: Default>(&self) -> T {
        self.missed.store(true, Ordering::Relaxed);
        T::default()
    }

    pub fn take_missed(&self) -> bool {
        self.missed.swap(false, Ordering::Relaxed)
    }
}

include!(concat!(env!("OUT_DIR"), "/functions.rs"));
