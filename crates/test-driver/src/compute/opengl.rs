//! Buffers of OpenGL's, registered with CUDA. Mapping copies one to new device memory, and unmapping copies it back.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;

use super::call::{Call, In, Out, Outcome};
use super::errors::{INVALID_VALUE, OUT_OF_MEMORY};
use super::memory::place;
use super::stream::stream;
use crate::ledger::Object;
use crate::machine::lock;
use crate::memory::{Origin, Span};

const BUFFER_SIZE: u32 = 0x8764;

struct Registration {
    buffer: u32,
    size: usize,
    mapping: Mutex<Option<(u64, Span)>>,
}

impl Object for Registration {
    const KIND: &'static str = "registration";
}

/// # Safety
/// `F` is the function's type.
unsafe fn function<F: Copy>(name: &CStr) -> F {
    // SAFETY: the caller vouches for the type. With libglvnd, EGL's look-up serves a context of GLX's too.
    unsafe {
        let find = libc::dlsym(libc::dlopen(c"libEGL.so.1".as_ptr(), libc::RTLD_NOW), c"eglGetProcAddress".as_ptr());
        let find = std::mem::transmute::<*mut c_void, extern "C" fn(*const c_char) -> *mut c_void>(find);
        std::mem::transmute_copy(&find(name.as_ptr()))
    }
}

/// It is 0 unless the buffer's context is current.
fn size_of_buffer(buffer: u32) -> usize {
    let mut size = 0;
    // SAFETY: it has this type.
    unsafe {
        function::<extern "C" fn(u32, u32, &mut i32)>(c"glGetNamedBufferParameteriv")(buffer, BUFFER_SIZE, &mut size)
    };
    size as usize
}

fn transfer(call: &Call, name: &CStr, registration: &Registration, span: &Span) -> Outcome {
    call.require(
        size_of_buffer(registration.buffer) == registration.size,
        "the buffer is gone, or its context is not current",
    )?;
    // SAFETY: both functions have this type, and the span is as long as the buffer.
    unsafe {
        function::<extern "C" fn(u32, usize, usize, usize)>(name)(
            registration.buffer,
            0,
            registration.size,
            span.host_address(),
        )
    };
    Ok(())
}

entry_points!(
    #[export(Context: cuGraphicsGLRegisterBuffer)]
    fn register(call: &Call, out: Out<u64>, buffer: u32, _flags: u32) -> Outcome {
        let size = size_of_buffer(buffer);
        call.require(size > 0, "it is no buffer of the current context")?;
        call.create_into(out, Registration { buffer, size, mapping: Mutex::default() })
    }

    #[export(Release: cuGraphicsUnregisterResource)]
    fn unregister(call: &Call, handle: u64) -> Outcome {
        let registration = call.destroy::<Registration>(handle)?;
        call.require(lock(&registration.mapping).is_none(), "it is mapped")?;
        call.require(
            size_of_buffer(registration.buffer) == registration.size,
            "the buffer is gone, or its context is not current",
        )
    }

    #[export(Context: cuGraphicsMapResources)]
    fn map(call: &Call, count: u32, handles: In<u64>, _stream: u64) -> Outcome {
        (0..count as usize).try_for_each(|index| {
            let registration = call.get::<Registration>(handles.at(index)?)?;
            let span = Span::allocate(registration.size).ok_or(OUT_OF_MEMORY)?;
            transfer(call, c"glGetNamedBufferSubData", &registration, &span)?;
            let old = lock(&registration.mapping).replace((place(call, span.clone(), Origin::Virtual, 0), span));
            call.require(old.is_none(), "it is mapped already")
        })
    }

    #[export(Context: cuGraphicsResourceGetMappedPointer_v2)]
    fn address(call: &Call, address: Out<u64>, size: Out<usize>, handle: u64) -> Outcome {
        let registration = call.get::<Registration>(handle)?;
        size.set_if_wanted(registration.size);
        address
            .set(lock(&registration.mapping).as_ref().ok_or_else(|| call.misuse(INVALID_VALUE, "it is not mapped"))?.0)
    }

    #[export(Context: cuGraphicsUnmapResources)]
    fn unmap(call: &Call, count: u32, handles: In<u64>, on: u64) -> Outcome {
        stream(call, on)?.enqueue(call, || Ok(())).wait();
        (0..count as usize).try_for_each(|index| {
            let registration = call.get::<Registration>(handles.at(index)?)?;
            let (address, span) =
                lock(&registration.mapping).take().ok_or_else(|| call.misuse(INVALID_VALUE, "it is not mapped"))?;
            transfer(call, c"glNamedBufferSubData", &registration, &span).map(|()| call.machine.memory.remove(address))
        })
    }
);
