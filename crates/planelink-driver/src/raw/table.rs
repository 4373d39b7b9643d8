//! The macro that makes function tables.

use super::{Library, SUCCESS, Status};
use crate::{Error, Result};

/// Which of a function's two names to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// The first name: CUDA and ZLUDA.
    Cuda,
    /// The second name.
    Hip,
}

/// A function as a table declares it, so that a test can compare it with the vendors' headers.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    /// CUDA's symbol; empty if the function is HIP's alone.
    pub cuda: &'static str,
    /// HIP's symbol; empty if the function is CUDA's alone.
    pub hip: &'static str,
    /// Each argument's Rust type as written, and its size. Every function returns a [`Status`].
    pub arguments: &'static [(&'static str, usize)],
}

/// One function of a table, which the library may lack.
#[derive(Clone, Copy, Debug)]
pub struct Entry<F> {
    name: &'static str,
    function: Option<F>,
}

impl<F: Copy> Entry<F> {
    /// Looks up the name for `vendor`.
    ///
    /// # Safety
    /// `F` is a function pointer of the symbol's true type.
    pub unsafe fn load(library: &Library, vendor: Vendor, cuda: &'static str, hip: &'static str) -> Self {
        let (name, other) = if vendor == Vendor::Cuda { (cuda, hip) } else { (hip, cuda) };
        if name.is_empty() {
            return Self { name: other, function: None };
        }
        // SAFETY: the caller vouches for the type.
        Self { name, function: unsafe { library.symbol(name) } }
    }

    /// The symbol's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The function, or an error that names it. Its presence does not show that it works: ZLUDA exports stubs.
    #[inline]
    pub fn get(&self) -> Result<F> {
        self.function.ok_or_else(|| Error::missing(self.name))
    }

    /// Turns what the function returned into a `Result`.
    #[inline]
    pub fn check(&self, status: Status) -> Result<()> {
        if status == SUCCESS { Ok(()) } else { Err(Error::from_status(self.name, status)) }
    }
}

/// Declares a table of driver functions that return a status.
///
/// Each function has CUDA's symbol and then HIP's, either of which may be empty. The table gets a field and an
/// `unsafe` method returning [`Result`](crate::Result) for each, `load`, and `SIGNATURES`.
///
/// ```no_run
/// use planelink_driver::{Api, Driver, function_table};
///
/// function_table! {
///     /// Memory statistics.
///     pub struct Statistics {
///         fn total_memory(bytes: *mut usize, device: i32) = "cuDeviceTotalMem_v2", "hipDeviceTotalMem";
///     }
/// }
///
/// let driver = Driver::load(Api::Cuda)?;
/// let mut bytes = 0;
/// // SAFETY: the declaration matches both headers, and `bytes` is writable.
/// unsafe { Statistics::load(driver.library(), driver.vendor()).total_memory(&mut bytes, 0)? };
/// # Ok::<(), planelink_driver::Error>(())
/// ```
#[macro_export]
macro_rules! function_table {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $table:ident {
            $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) = $cuda:literal, $hip:literal;)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        #[allow(clippy::type_complexity)]
        $visibility struct $table {
            $(
                #[doc = concat!("CUDA: ", $cuda, ". HIP: ", $hip, ".")]
                pub $name: $crate::raw::Entry<unsafe extern "system" fn($($type),*) -> $crate::raw::Status>,
            )*
        }

        #[allow(dead_code, clippy::too_many_arguments)]
        impl $table {
            /// Every function as declared.
            pub const SIGNATURES: &'static [$crate::raw::Signature] = &[$($crate::raw::Signature {
                cuda: $cuda,
                hip: $hip,
                arguments: &[$((stringify!($type), ::core::mem::size_of::<$type>())),*],
            }),*];

            /// Looks up every function. One that is missing is an error when it is called.
            ///
            /// # Safety
            /// The library's functions of these names have the declared signatures.
            pub unsafe fn load(library: &$crate::raw::Library, vendor: $crate::raw::Vendor) -> Self {
                // SAFETY: the caller vouches for the signatures.
                unsafe { Self { $($name: $crate::raw::Entry::load(library, vendor, $cuda, $hip),)* } }
            }

            $(
                #[doc = concat!("CUDA: ", $cuda, ". HIP: ", $hip, ".")]
                ///
                /// # Safety
                /// As the driver documents for that function.
                #[inline]
                pub unsafe fn $name(&self, $($argument: $type),*) -> $crate::Result<()> {
                    let function = self.$name.get()?;
                    // SAFETY: the caller keeps the function's rules, and libraries are never unloaded.
                    self.$name.check(unsafe { function($($argument),*) })
                }
            )*
        }
    };
}
