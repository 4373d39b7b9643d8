//! Borrows a context, and finds its GPU in Vulkan.
//!
//! With NVIDIA's driver the Vulkan device is never destroyed, and serves every later `Device`, since destroying it
//! terminates the EGL display.

use std::{
    collections::HashMap,
    ffi::{CStr, c_void},
    fmt,
    sync::{Arc, Mutex},
};

use planelink_opengl::{Context, Texel};

use crate::{
    GraphicsInfo, Result,
    graphics::Create,
    vulkan::{Headless, HeadlessBuilder},
};

/// An OpenGL context, borrowed.
///
/// The context must be current for every call that makes a texture or a link, or submits a frame. Each call leaves its
/// state as it was, a pending error included.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Gpu>);

pub(super) struct Gpu {
    pub context: Context,
    pub vulkan: Headless,
    pub info: GraphicsInfo,
    /// Whether OpenGL can take Vulkan's memory.
    pub shares_memory: Result<(), String>,
    pub shares_semaphores: Result<(), String>,
    /// For each format that has been tried, whether both APIs find the same texels in one image.
    pub agreement: Mutex<HashMap<Texel, Result<(), String>>>,
}

impl Device {
    /// Borrows the thread's current context, which has OpenGL 3.3 or OpenGL ES 3.1 at least.
    ///
    /// # Safety
    /// `loader` gives null, or OpenGL's function of that name, as `eglGetProcAddress` and `glXGetProcAddress` do. The
    /// functions stay loaded until this and all that is made from it have been dropped.
    pub unsafe fn new(loader: impl FnMut(&CStr) -> *const c_void) -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { Self::with_vulkan(loader, Headless::builder()) }
    }

    /// The same, with a Vulkan device from this builder, such as one under validation.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    pub unsafe fn with_vulkan(
        mut loader: impl FnMut(&CStr) -> *const c_void,
        builder: HeadlessBuilder,
    ) -> Result<Self> {
        // SAFETY: passed on to the caller.
        let context = unsafe { Context::current(&mut loader) }?;
        let vulkan = builder.open_beside_opengl(context.uuid()).map_err(|error| error.during("a link for OpenGL"))?;
        let (mut info, abilities) = (vulkan.device().info().clone(), vulkan.device().abilities());
        let same_gpu = match context.uuid() {
            Some(uuid) if info.uuid == Some(uuid) => Ok(()),
            Some(_) => Err(format!("no Vulkan device is the same GPU as {}", context.renderer())),
            None => Err("the OpenGL driver does not tell its GPU".to_owned()),
        };
        let shares_memory = (context.has("GL_EXT_memory_object_fd").and(same_gpu))
            .and(abilities.export_memory.get().copied().map_err(Into::into));
        let shares_semaphores = context.has("GL_EXT_semaphore_fd").and(abilities.export_binary_semaphores.clone());
        info.largest_side = info.largest_side.min(context.with(|scope| Ok(scope.largest_side()))?);
        let shares_semaphores = shares_memory.clone().and(shares_semaphores);
        Ok(Self(Arc::new(Gpu { context, vulkan, info, shares_memory, shares_semaphores, agreement: Mutex::default() })))
    }

    /// The GPU on which frames run.
    pub fn info(&self) -> &GraphicsInfo {
        &self.0.info
    }
}

impl Gpu {
    /// Runs `calls` if the context is current.
    pub fn with<T>(&self, calls: impl FnOnce(&planelink_opengl::Scope<'_>) -> Result<T>) -> Result<T> {
        self.context.with(|scope| Ok(calls(scope)))?
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.0.context.renderer()).finish()
    }
}
