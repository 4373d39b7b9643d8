//! CUDA's own way to reach a buffer of OpenGL's.

use crate::raw::Object;
use crate::{Context, Result, Stream};

/// An OpenGL buffer that CUDA can map. Its OpenGL context is current for every call, and for the drop.
#[derive(Debug)]
pub struct GlRegistration {
    context: Context,
    raw: Object,
}

impl GlRegistration {
    /// # Safety
    /// The buffer outlives the result with the storage that it has, and OpenGL leaves it alone while it is mapped.
    pub unsafe fn new(context: &Context, buffer: u32) -> Result<Self> {
        // SAFETY: the destination is writable, and the caller vouches for the buffer.
        let raw = context.create(|functions, raw| unsafe { functions.register_gl_buffer(raw, buffer, 0) })?;
        Ok(Self { context: context.clone(), raw })
    }

    /// Holds the stream's later work until OpenGL's commands so far have run. Returns the buffer's address.
    pub fn map(&self, stream: &Stream) -> Result<u64> {
        // SAFETY: both objects are alive, and the destinations are writable.
        self.context.create(|functions, address| unsafe {
            functions.map_resources(1, &mut { self.raw }, stream.raw)?;
            functions.resource_address(address, &mut 0, self.raw)
        })
    }

    /// Holds OpenGL's later commands until the stream's work so far has run.
    pub fn unmap<'a>(all: impl IntoIterator<Item = &'a Self>, stream: &Stream) -> Result<()> {
        let mut all = Vec::from_iter(all.into_iter().map(|registration| registration.raw));
        // SAFETY: the objects are alive, and the list is this long.
        stream
            .context
            .call(|functions| unsafe { functions.unmap_resources(all.len() as u32, all.as_mut_ptr(), stream.raw) })
    }
}

impl Drop for GlRegistration {
    fn drop(&mut self) {
        // SAFETY: the registration is ours.
        self.context.release(|functions| unsafe { functions.unregister_resource(self.raw) });
    }
}
