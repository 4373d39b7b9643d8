//! A context with a small window, made through EGL.

use std::{
    ffi::{CStr, c_void},
    sync::LazyLock,
};

use khronos_egl::{self as egl, DynamicInstance, EGL1_5};

pub const WINDOW: [u32; 2] = [24, 10];
const PLATFORM_DEVICE: u32 = 0x313f;

struct Shared(DynamicInstance<EGL1_5>, egl::Display);

// SAFETY: a display is for every thread.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

/// The first device is a GPU if there is one, and otherwise llvmpipe.
static EGL: LazyLock<Shared> = LazyLock::new(|| {
    // SAFETY: the library is EGL, and the function has this type.
    unsafe {
        let library = DynamicInstance::<EGL1_5>::load_required().expect("run scripts/test, which installs EGL");
        let list: extern "system" fn(i32, *mut *mut c_void, *mut i32) -> u32 =
            std::mem::transmute(library.get_proc_address("eglQueryDevicesEXT").unwrap());
        let (mut device, mut count) = (std::ptr::null_mut(), 0);
        list(1, &mut device, &mut count);
        let display = library.get_platform_display(PLATFORM_DEVICE, device, &[egl::ATTRIB_NONE]).unwrap();
        library.initialize(display).unwrap();
        Shared(library, display)
    }
});

/// Whether the name of the test's module has this word.
pub fn asked_for(word: &str) -> bool {
    std::thread::current().name().unwrap().split("::").next().unwrap().split('_').any(|part| part == word)
}

pub fn function(name: &CStr) -> *const c_void {
    EGL.0.get_proc_address(name.to_str().unwrap()).map_or(std::ptr::null(), |function| function as _)
}

pub struct Context {
    raw: egl::Context,
    surface: egl::Surface,
    pub gl: glow::Context,
    pub is_es: bool,
}

impl Context {
    /// It is made current.
    pub fn new(sharing: Option<&Self>) -> Self {
        let (Shared(egl, display), is_es) = (&*EGL, asked_for("es"));
        let (api, kind) =
            if is_es { (egl::OPENGL_ES_API, egl::OPENGL_ES3_BIT) } else { (egl::OPENGL_API, egl::OPENGL_BIT) };
        egl.bind_api(api).unwrap();
        let wanted = [
            [egl::SURFACE_TYPE, egl::PBUFFER_BIT],
            [egl::RENDERABLE_TYPE, kind],
            [egl::RED_SIZE, 8],
            [egl::ALPHA_SIZE, 8],
            [egl::DEPTH_SIZE, 24],
            [egl::NONE; 2],
        ];
        let config = egl.choose_first_config(*display, wanted.as_flattened()).unwrap().unwrap();
        let version = [egl::CONTEXT_MAJOR_VERSION, 3, egl::CONTEXT_MINOR_VERSION, if is_es { 2 } else { 3 }, egl::NONE];
        let raw = egl.create_context(*display, config, sharing.map(|other| other.raw), &version).unwrap();
        let size = [egl::WIDTH, WINDOW[0] as i32, egl::HEIGHT, WINDOW[1] as i32, egl::NONE];
        let surface = egl.create_pbuffer_surface(*display, config, &size).unwrap();
        egl.make_current(*display, Some(surface), Some(surface), Some(raw)).unwrap();
        // SAFETY: the context is current.
        Self { raw, surface, gl: unsafe { glow::Context::from_loader_function_cstr(function) }, is_es }
    }

    pub fn make_current(&self) {
        EGL.0.make_current(EGL.1, Some(self.surface), Some(self.surface), Some(self.raw)).unwrap();
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        EGL.0.make_current(EGL.1, None, None, None).unwrap();
        EGL.0.destroy_surface(EGL.1, self.surface).and(EGL.0.destroy_context(EGL.1, self.raw)).unwrap();
    }
}
