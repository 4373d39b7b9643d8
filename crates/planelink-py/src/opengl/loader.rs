//! Finds the thread's current context, whichever library made it.

use std::ffi::{CStr, c_char, c_void};

use libloading::os::unix::{Library, RTLD_LAZY};
use planelink::{Error, ErrorKind, Result};
use planelink_opengl::Context;

/// Each library, its function that gives the current context, and its function that finds others.
const LIBRARIES: [(&str, &CStr, &CStr); 4] = [
    ("libEGL.so.1", c"eglGetCurrentContext", c"eglGetProcAddress"),
    ("libGLX.so.0", c"glXGetCurrentContext", c"glXGetProcAddressARB"),
    ("libGL.so.1", c"glXGetCurrentContext", c"glXGetProcAddressARB"),
    ("libOSMesa.so.8", c"OSMesaGetCurrentContext", c"OSMesaGetProcAddress"),
];

type Find = unsafe extern "C" fn(*const c_char) -> *const c_void;

pub fn current_context() -> Result<Context> {
    // SAFETY: only libraries that are loaded already are opened, and their functions have these types. The one that is
    // taken is never closed.
    unsafe {
        let find = LIBRARIES.iter().find_map(|(name, current, find)| {
            let library = Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD).ok()?;
            let current = *library.get::<unsafe extern "C" fn() -> *const c_void>(current.to_bytes()).ok()?;
            let find = *library.get::<Find>(find.to_bytes()).ok().filter(|_| !current().is_null())?;
            std::mem::forget(library);
            Some(find)
        });
        let none = || {
            Error::new(ErrorKind::Invalid, "no OpenGL context is current on this thread; create your renderer first")
        };
        let find = find.ok_or_else(none)?;
        Ok(Context::current(&mut |name| find(name.as_ptr()))?)
    }
}
