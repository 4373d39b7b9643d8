//! The functions that this crate calls.

use std::{
    ffi::{CStr, c_char, c_void},
    sync::atomic::{AtomicBool, Ordering},
};

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Functions {
            /// One that the loader did not give has been called, and did nothing.
            missed: AtomicBool,
            $($name: Option<unsafe extern "system" fn($($type),*) $(-> $result)?>,)*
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

            $(pub unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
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

functions! {
    fn GetError() -> u32;
    fn GetIntegerv(what: u32, value: *mut i32);
    fn GetIntegeri_v(what: u32, index: u32, value: *mut i32);
    fn GetInteger64v(what: u32, value: *mut i64);
    fn GetInteger64i_v(what: u32, index: u32, value: *mut i64);
    fn GetString(what: u32) -> *const c_char;
    fn GetStringi(what: u32, index: u32) -> *const c_char;
    fn IsEnabled(what: u32) -> u8;
    fn Enable(what: u32);
    fn Disable(what: u32);
    fn Enablei(what: u32, index: u32);
    fn Disablei(what: u32, index: u32);
    fn PixelStorei(what: u32, value: i32);
    fn LineWidth(width: f32);
    fn Flush();
    fn Finish();
    fn MemoryBarrier(uses: u32);

    fn GenTextures(count: i32, names: *mut u32);
    fn DeleteTextures(count: i32, names: *const u32);
    fn IsTexture(name: u32) -> u8;
    fn ActiveTexture(unit: u32);
    fn BindTexture(target: u32, name: u32);
    fn TexParameteri(target: u32, what: u32, value: i32);
    fn GetTexParameteriv(target: u32, what: u32, value: *mut i32);
    fn GetTextureParameteriv(name: u32, what: u32, value: *mut i32);
    fn GetTexLevelParameteriv(target: u32, level: i32, what: u32, value: *mut i32);
    fn TexStorage2D(target: u32, levels: i32, internal: u32, width: i32, height: i32);
    fn TexSubImage2D(
        target: u32, level: i32, x: i32, y: i32, width: i32, height: i32, format: u32, kind: u32, texels: *const u8
    );
    fn GetTexImage(target: u32, level: i32, format: u32, kind: u32, texels: *mut u8);
    fn CopyImageSubData(
        from: u32, from_target: u32, from_level: i32, from_x: i32, from_y: i32, from_z: i32,
        to: u32, to_target: u32, to_level: i32, to_x: i32, to_y: i32, to_z: i32, width: i32, height: i32, depth: i32
    );
    fn BindImageTexture(unit: u32, name: u32, level: i32, layered: u8, layer: i32, access: u32, format: u32);

    fn GenVertexArrays(count: i32, names: *mut u32);
    fn DeleteVertexArrays(count: i32, names: *const u32);
    fn IsVertexArray(name: u32) -> u8;
    fn BindVertexArray(name: u32);
    fn VertexAttribDivisor(index: u32, divisor: u32);
    fn GetVertexAttribiv(index: u32, what: u32, value: *mut i32);

    fn GenSamplers(count: i32, names: *mut u32);
    fn DeleteSamplers(count: i32, names: *const u32);
    fn BindSampler(unit: u32, name: u32);
    fn SamplerParameteri(name: u32, what: u32, value: i32);

    fn IsRenderbuffer(name: u32) -> u8;
    fn BindRenderbuffer(target: u32, name: u32);
    fn GetRenderbufferParameteriv(target: u32, what: u32, value: *mut i32);

    fn GenFramebuffers(count: i32, names: *mut u32);
    fn DeleteFramebuffers(count: i32, names: *const u32);
    fn IsFramebuffer(name: u32) -> u8;
    fn BindFramebuffer(target: u32, name: u32);
    fn CheckFramebufferStatus(target: u32) -> u32;
    fn FramebufferTexture2D(target: u32, attachment: u32, face: u32, name: u32, level: i32);
    fn FramebufferTextureLayer(target: u32, attachment: u32, name: u32, level: i32, layer: i32);
    fn FramebufferRenderbuffer(target: u32, attachment: u32, kind: u32, name: u32);
    fn GetFramebufferAttachmentParameteriv(target: u32, attachment: u32, what: u32, value: *mut i32);
    fn ReadBuffer(attachment: u32);
    fn DrawBuffers(count: i32, attachments: *const u32);
    fn ClearBufferfv(kind: u32, index: i32, value: *const f32);
    fn BlitFramebuffer(
        from_left: i32, from_bottom: i32, from_right: i32, from_top: i32,
        to_left: i32, to_bottom: i32, to_right: i32, to_top: i32, mask: u32, filter: u32
    );
    fn ReadPixels(x: i32, y: i32, width: i32, height: i32, format: u32, kind: u32, texels: *mut u8);

    fn GenBuffers(count: i32, names: *mut u32);
    fn DeleteBuffers(count: i32, names: *const u32);
    fn BindBuffer(target: u32, name: u32);
    fn BindBufferBase(target: u32, index: u32, name: u32);
    fn BindBufferRange(target: u32, index: u32, name: u32, start: isize, bytes: isize);
    fn BufferData(target: u32, bytes: isize, contents: *const u8, usage: u32);
    fn BufferSubData(target: u32, start: isize, bytes: isize, contents: *const u8);
    fn MapBufferRange(target: u32, start: isize, bytes: isize, access: u32) -> *mut u8;
    fn UnmapBuffer(target: u32) -> u8;

    fn CreateShader(stage: u32) -> u32;
    fn ShaderSource(shader: u32, count: i32, texts: *const *const u8, lengths: *const i32);
    fn CompileShader(shader: u32);
    fn GetShaderInfoLog(shader: u32, room: i32, length: *mut i32, text: *mut u8);
    fn DeleteShader(shader: u32);
    fn CreateProgram() -> u32;
    fn AttachShader(program: u32, shader: u32);
    fn LinkProgram(program: u32);
    fn GetProgramiv(program: u32, what: u32, value: *mut i32);
    fn DeleteProgram(program: u32);
    fn UseProgram(program: u32);
    fn Uniform1i(location: i32, value: i32);
    fn Uniform4iv(location: i32, count: i32, values: *const i32);
    fn DispatchCompute(x: u32, y: u32, z: u32);

    fn GetUnsignedBytei_vEXT(what: u32, index: u32, value: *mut u8);
    fn CreateMemoryObjectsEXT(count: i32, names: *mut u32);
    fn DeleteMemoryObjectsEXT(count: i32, names: *const u32);
    fn MemoryObjectParameterivEXT(name: u32, what: u32, value: *const i32);
    fn ImportMemoryFdEXT(name: u32, bytes: u64, kind: u32, fd: i32);
    fn TexStorageMem2DEXT(target: u32, levels: i32, internal: u32, width: i32, height: i32, memory: u32, start: u64);
    fn BufferStorageMemEXT(target: u32, bytes: isize, memory: u32, start: u64);
    fn GenSemaphoresEXT(count: i32, names: *mut u32);
    fn DeleteSemaphoresEXT(count: i32, names: *const u32);
    fn ImportSemaphoreFdEXT(name: u32, kind: u32, fd: i32);
    fn SignalSemaphoreEXT(
        name: u32, buffer_count: u32, buffers: *const u32, texture_count: u32, textures: *const u32, layouts: *const u32
    );
    fn WaitSemaphoreEXT(
        name: u32, buffer_count: u32, buffers: *const u32, texture_count: u32, textures: *const u32, layouts: *const u32
    );
}
