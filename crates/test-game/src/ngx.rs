//! A game's side of NGX. It shares no code with the library that it tests.

use std::{
    ffi::{CStr, CString, c_char, c_void},
    path::Path,
    ptr::null_mut,
};

pub const SUCCESS: u32 = 1;
pub const VERSION: usize = 0x15;
const PREFIX: &str = if cfg!(windows) { "NVSDK_NGX_D3D12_" } else { "NVSDK_NGX_VULKAN_" };

pub struct Ngx(libloading::Library);

impl Ngx {
    pub fn load(path: &Path) -> Self {
        Self(unsafe { libloading::Library::new(path) }.unwrap())
    }

    /// Every entry point takes integers and pointers, and ignores any after its own.
    pub fn call(&self, name: &str, arguments: &[usize]) -> u32 {
        type Any = extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize) -> u32;
        let function = unsafe { self.0.get::<Any>(format!("{PREFIX}{name}").as_bytes()) }.unwrap();
        let [a, b, c, d, e, f, g, h, i, j, k] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        function(a, b, c, d, e, f, g, h, i, j, k)
    }

    pub fn must(&self, name: &str, arguments: &[usize]) {
        assert_eq!(self.call(name, arguments), SUCCESS, "{name}");
    }

    pub fn parameters(&self, name: &str) -> Parameters {
        let mut made = 0;
        self.must(name, &[&raw mut made as usize]);
        Parameters(made)
    }
}

/// A type, with the place of its `Set` in Itanium's table and in Microsoft's.
pub trait Kind: Copy {
    const PLACES: [usize; 2];
    const ZERO: Self;
}

#[derive(Clone, Copy)]
#[repr(transparent)]
#[cfg_attr(not(windows), allow(dead_code))]
pub struct D3d12(pub *mut c_void);

macro_rules! kinds {
    ($($kind:ty = $places:expr, $zero:expr;)*) => {$(
        impl Kind for $kind {
            const PLACES: [usize; 2] = $places;
            const ZERO: Self = $zero;
        }
    )*};
}

kinds! {
    u64 = [0, 7], 0;
    f32 = [1, 6], 0.0;
    f64 = [2, 5], 0.0;
    u32 = [3, 4], 0;
    i32 = [4, 3], 0;
    D3d12 = [6, 1], D3d12(null_mut());
    *mut c_void = [7, 0], null_mut();
}

#[derive(Clone, Copy)]
pub struct Parameters(pub usize);

impl Parameters {
    unsafe fn method<F: Copy>(self, place: usize) -> F {
        unsafe { (self.0 as *const *const F).read().add(place).read() }
    }

    pub fn set<T: Kind>(self, name: &str, value: T) {
        let (name, place) = (CString::new(name).unwrap(), T::PLACES[usize::from(cfg!(windows))]);
        (unsafe { self.method::<extern "C" fn(usize, *const c_char, T)>(place) })(self.0, name.as_ptr(), value);
    }

    /// The names end in X and Y.
    pub fn set_pair<T: Kind>(self, stem: &str, [x, y]: [T; 2]) {
        self.set(&format!("{stem}.X"), x);
        self.set(&format!("{stem}.Y"), y);
    }

    pub fn get<T: Kind>(self, name: &CStr) -> Option<T> {
        let (mut value, place) = (T::ZERO, 8 + T::PLACES[usize::from(cfg!(windows))]);
        let method = unsafe { self.method::<extern "C" fn(usize, *const c_char, &mut T) -> u32>(place) };
        (method(self.0, name.as_ptr(), &mut value) == SUCCESS).then_some(value)
    }

    pub fn reset(self) {
        (unsafe { self.method::<extern "C" fn(usize)>(16) })(self.0);
    }

    pub fn optimal_size(self, [width, height]: [u32; 2], mode: i32) -> Option<[u32; 2]> {
        let callback: *mut c_void = self.get(c"DLSSOptimalSettingsCallback").unwrap();
        self.set("Width", width);
        self.set("Height", height);
        self.set("PerfQualityValue", mode);
        let code = unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(usize) -> u32>(callback) }(self.0);
        (code == SUCCESS).then(|| [c"OutWidth", c"OutHeight"].map(|name| self.get(name).unwrap()))
    }
}
