//! Memory and semaphores from Vulkan.

use std::os::fd::{IntoRawFd, OwnedFd};

use crate::{
    Buffer, Error, Owned, Result, Scope, Texel, Texture,
    context::{Class, generated},
    names::*,
};

/// A whole allocation that Vulkan has exported.
pub struct Memory {
    /// Its opaque descriptor.
    pub fd: OwnedFd,
    /// Its size.
    pub bytes: u64,
    /// Whether it is a dedicated allocation.
    pub dedicated: bool,
}

/// A binary semaphore of Vulkan's.
pub struct Semaphore(Owned);

impl Scope<'_> {
    /// What is made of the result keeps the memory alive.
    unsafe fn import_memory(&self, memory: Memory) -> Result<Owned> {
        self.context.has("GL_EXT_memory_object_fd").map_err(Error::Unavailable)?;
        // SAFETY: the caller vouches for the memory. OpenGL takes the descriptor over.
        unsafe {
            let name = generated(|name| self.gl.CreateMemoryObjectsEXT(1, name));
            let owned = self.context.adopt(Class::Memory, name);
            self.gl.MemoryObjectParameterivEXT(name, DEDICATED_MEMORY_OBJECT_EXT, &memory.dedicated.into());
            self.gl.ImportMemoryFdEXT(name, memory.bytes, HANDLE_TYPE_OPAQUE_FD_EXT, memory.fd.into_raw_fd());
            self.check("to import memory").map(|()| owned)
        }
    }

    /// Imports an image, with the object for its memory.
    ///
    /// # Safety
    /// The memory is this GPU's, and holds such an image with optimal tiling. Its object outlives the texture.
    pub unsafe fn import_texture(&self, memory: Memory, texel: Texel, size: [u32; 2]) -> Result<(Texture, Owned)> {
        let [width, height] = size.map(|side| side as i32);
        // SAFETY: passed on to the caller.
        unsafe {
            let memory = self.import_memory(memory)?;
            let allocate =
                || self.gl.TexStorageMem2DEXT(TEXTURE_2D, 1, texel.internal(), width, height, memory.name, 0);
            Ok((self.texture_with(texel, size, allocate)?, memory))
        }
    }

    /// Imports the first `bytes` of memory as a buffer, with the object for that memory.
    ///
    /// # Safety
    /// The memory is this GPU's, and has those bytes. Its object outlives the buffer.
    pub unsafe fn import_buffer(&self, memory: Memory, bytes: usize) -> Result<(Buffer, Owned)> {
        // SAFETY: passed on to the caller.
        unsafe {
            let memory = self.import_memory(memory)?;
            let allocate = || self.gl.BufferStorageMemEXT(PIXEL_PACK_BUFFER, bytes as isize, memory.name, 0);
            Ok((self.buffer_with(bytes, allocate)?, memory))
        }
    }

    /// Imports a semaphore.
    ///
    /// # Safety
    /// It is a binary one of this GPU. Each wait on it follows a signal that has been submitted.
    pub unsafe fn import_semaphore(&self, fd: OwnedFd) -> Result<Semaphore> {
        self.context.has("GL_EXT_semaphore_fd").map_err(Error::Unavailable)?;
        // SAFETY: the caller vouches for the semaphore. OpenGL takes the descriptor over.
        unsafe {
            let owned = self.context.adopt(Class::Semaphore, generated(|name| self.gl.GenSemaphoresEXT(1, name)));
            self.gl.ImportSemaphoreFdEXT(owned.name, HANDLE_TYPE_OPAQUE_FD_EXT, fd.into_raw_fd());
            self.check("to import a semaphore").map(|()| Semaphore(owned))
        }
    }

    /// Submits a signal after all commands so far, and gives up these objects. Textures are left in the general layout.
    pub fn signal(&self, semaphore: &Semaphore, buffers: &[&Buffer], textures: &[&Texture]) -> Result<()> {
        let [buffers, textures, layouts] = self.names(buffers, textures)?;
        let semaphore = semaphore.0.name_in(self.context)?;
        let counts = [buffers.len() as u32, textures.len() as u32];
        // SAFETY: the lists are this long.
        unsafe {
            let (buffers, textures, layouts) = (buffers.as_ptr(), textures.as_ptr(), layouts.as_ptr());
            self.gl.SignalSemaphoreEXT(semaphore, counts[0], buffers, counts[1], textures, layouts);
            self.gl.Flush();
        }
        self.check("to signal a semaphore")
    }

    /// Holds later commands until the semaphore is signalled, and takes these objects back.
    pub fn wait(&self, semaphore: &Semaphore, buffers: &[&Buffer], textures: &[&Texture]) -> Result<()> {
        let [buffers, textures, layouts] = self.names(buffers, textures)?;
        let semaphore = semaphore.0.name_in(self.context)?;
        let counts = [buffers.len() as u32, textures.len() as u32];
        // SAFETY: the lists are this long. The flush submits the wait, which the next signal must follow.
        unsafe {
            let (buffers, textures, layouts) = (buffers.as_ptr(), textures.as_ptr(), layouts.as_ptr());
            self.gl.WaitSemaphoreEXT(semaphore, counts[0], buffers, counts[1], textures, layouts);
            self.gl.Flush();
        }
        self.check("to wait on a semaphore")
    }

    fn names(&self, buffers: &[&Buffer], textures: &[&Texture]) -> Result<[Vec<u32>; 3]> {
        Ok([
            buffers.iter().map(|buffer| buffer.owned.name_in(self.context)).collect::<Result<_>>()?,
            textures.iter().map(|texture| texture.owned.name_in(self.context)).collect::<Result<_>>()?,
            vec![LAYOUT_GENERAL_EXT; textures.len()],
        ])
    }
}
