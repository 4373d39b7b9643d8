//! Buffers of ours.

use crate::{
    Error, Owned, Result, Scope,
    context::{Class, generated},
    names::*,
    scope::State,
};

/// A buffer of ours.
pub struct Buffer {
    pub(crate) owned: Owned,
    pub(crate) bytes: usize,
}

impl Buffer {
    /// Its name in OpenGL.
    pub fn name(&self) -> u32 {
        self.owned.name
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn check_holds(&self, bytes: usize) -> Result<()> {
        let short = || Error::Invalid(format!("a buffer of {} bytes cannot hold {bytes}", self.bytes));
        (bytes <= self.bytes).then_some(()).ok_or_else(short)
    }
}

impl Scope<'_> {
    /// Makes a buffer, which the host will often read if `for_host`.
    pub fn new_buffer(&self, bytes: usize, for_host: bool) -> Result<Buffer> {
        let usage = if for_host { STREAM_READ } else { DYNAMIC_COPY };
        // SAFETY: it is given no contents.
        self.buffer_with(bytes, || unsafe {
            self.gl.BufferData(PIXEL_PACK_BUFFER, bytes as isize, std::ptr::null(), usage)
        })
    }

    /// `allocate` gives the buffer that is bound for packing pixels its storage.
    pub(crate) fn buffer_with(&self, bytes: usize, allocate: impl FnOnce()) -> Result<Buffer> {
        // SAFETY: there is room for one name.
        let owned = self.context.adopt(Class::Buffer, generated(|name| unsafe { self.gl.GenBuffers(1, name) }));
        self.set(State::Buffer(PIXEL_PACK_BUFFER), owned.name);
        allocate();
        self.check(&format!("a buffer of {bytes} bytes")).map(|()| Buffer { owned, bytes })
    }

    /// Waits for the buffer, and copies its start.
    pub fn read_buffer(&self, buffer: &Buffer, to: &mut [u8]) -> Result<()> {
        buffer.check_holds(to.len())?;
        self.set(State::Buffer(PIXEL_PACK_BUFFER), buffer.owned.name_in(self.context)?);
        // SAFETY: a mapping is as long as was asked.
        unsafe {
            let start = self.gl.MapBufferRange(PIXEL_PACK_BUFFER, 0, to.len() as isize, MAP_READ_BIT);
            if !start.is_null() {
                to.copy_from_slice(std::slice::from_raw_parts(start.cast(), to.len()));
            }
            if start.is_null() || self.gl.UnmapBuffer(PIXEL_PACK_BUFFER) == 0 {
                return self.check("to map a buffer").and(Err(Error::Driver("OpenGL lost a buffer's contents".into())));
            }
        }
        Ok(())
    }

    /// Waits for the context, and fills the start of a buffer from [`Self::new_buffer`].
    pub fn write_buffer(&self, buffer: &Buffer, contents: &[u8]) -> Result<()> {
        // NVIDIA's driver does not wait for a shader that has yet to read the buffer, which would then see these bytes.
        self.finish();
        self.set(State::Buffer(PIXEL_PACK_BUFFER), buffer.owned.name_in(self.context)?);
        // SAFETY: the contents are this long, and the driver checks that they fit.
        unsafe { self.gl.BufferSubData(PIXEL_PACK_BUFFER, 0, contents.len() as isize, contents.as_ptr().cast()) };
        self.check("to fill a buffer")
    }
}
