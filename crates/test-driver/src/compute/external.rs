//! Memory and semaphores from Vulkan, with each vendor's rules.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::array::{Array, MipmappedArray, Shape};
use super::call::{Call, In, Out, Outcome};
use super::errors::{INVALID_VALUE, NOT_SUPPORTED, OUT_OF_MEMORY, UNKNOWN};
use super::{context, device, memory, stream};
use crate::layer::{Export, ExportedMemory, SharedSemaphore};
use crate::ledger::{FileId, Object};
use crate::machine::{Machine, lock};
use crate::memory::{Origin, Pages, Span};
use crate::settings::Gpu;

const OPAQUE_FD: u32 = 1;
const TIMELINE_FD: u32 = 9;
const DEDICATED: u32 = 1;

#[repr(C, align(8))]
#[derive(Clone, Copy)]
struct Handle {
    fd: RawFd,
    _rest: [u32; 3],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct MemoryHandle {
    kind: u32,
    handle: Handle,
    size: usize,
    flags: u32,
    reserved: [u32; 16],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct BufferRange {
    offset: usize,
    size: usize,
    flags_and_reserved: [u32; 17],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct CudaLevels {
    offset: usize,
    shape: Shape,
    levels: u32,
    reserved: [u32; 16],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct HipLevels {
    offset: usize,
    bits: [u32; 4],
    kind: u32,
    extent: [usize; 3],
    flags: u32,
    levels: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct SemaphoreHandle {
    kind: u32,
    handle: Handle,
    flags_and_reserved: [u32; 17],
}

/// The parameters of a wait or a signal.
#[repr(C)]
#[derive(Clone, Copy)]
struct SemaphoreValue {
    value: u64,
    unused: [u32; 33],
}

/// A descriptor that CUDA has taken over. It stays open until the import goes, to catch a caller who closes it.
struct TakenFd(&'static Machine, RawFd, FileId);

impl Drop for TakenFd {
    fn drop(&mut self) {
        if FileId::of(self.1) == Some(self.2) {
            // SAFETY: the import made the descriptor ours, and it is still the same file.
            unsafe { libc::close(self.1) };
        } else {
            self.0.violation(format!("fd {} was closed by the caller, though CUDA owns it after an import", self.1));
        }
    }
}

struct ImportedMemory {
    pages: Arc<Pages>,
    start: usize,
    size: usize,
    export: Option<Arc<ExportedMemory>>,
    _fd: Option<TakenFd>,
}

impl Object for ImportedMemory {
    const KIND: &'static str = "imported memory";
}

impl ImportedMemory {
    fn range(&self, call: &Call, offset: usize, size: usize) -> Outcome<Span> {
        call.require(size > 0 && offset.saturating_add(size) <= self.size, "the range leaves the imported memory")?;
        Span::within(&self.pages, self.start + offset, size).ok_or(INVALID_VALUE)
    }
}

struct MappedBuffer;

impl Object for MappedBuffer {
    const KIND: &'static str = "mapped buffer";
}

struct ImportedSemaphore {
    shared: Arc<SharedSemaphore>,
    outstanding: AtomicUsize,
    fd: Mutex<Option<TakenFd>>,
}

impl Object for ImportedSemaphore {
    const KIND: &'static str = "imported semaphore";
}

/// Checks what every import needs, and starts to watch that the descriptor gets closed.
fn open_import(call: &Call, fd: RawFd) -> Outcome<(FileId, Option<Export>)> {
    let file = FileId::of(fd).ok_or_else(|| call.misuse(INVALID_VALUE, format!("fd {fd} is not open")))?;
    lock(&call.machine.ledger).watch_descriptor(fd);
    if device::gpu(call, context::current_device(call))? != Gpu::Paired {
        return Err(call.misuse(UNKNOWN, "the current device is not the GPU that exported this"));
    }
    Ok((file, lock(&call.machine.exports).get(&file).cloned()))
}

/// Maps one of lavapipe's opaque files, which start with their size and the offset of their data.
/// Any other file that can be mapped is all data, so a test needs no Vulkan to make one.
fn map_file(fd: RawFd) -> Option<(Arc<Pages>, usize)> {
    // SAFETY: the descriptor is open, and the wrapper never closes it.
    let file = std::mem::ManuallyDrop::new(unsafe { <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(fd) });
    let size = file.metadata().ok()?.len() as usize;
    let pages = Pages::of_file(fd, size)?;
    let mut header = [0usize; 2];
    let has_header = Span::within(&pages, 0, size)?.read(0, bytemuck::cast_slice_mut(&mut header)).is_ok();
    Some((pages, if has_header && header[0] == size && header[1] < size { header[1] } else { 0 }))
}

fn map_levels(call: &Call, out: Out<u64>, memory: u64, offset: usize, shape: Shape, levels: u32) -> Outcome {
    let memory = call.get::<ImportedMemory>(memory)?;
    let texel_size = shape.texel(call)?.0;
    let layouts = match &memory.export {
        Some(export) => {
            let images = lock(&export.images);
            let image = images.get(&offset).ok_or_else(|| call.misuse(INVALID_VALUE, "no image is bound there"))?;
            let agrees = (image.width as usize, image.height as usize, image.texel_size, image.levels.len())
                == (shape.width, shape.height, texel_size, levels as usize);
            call.require(agrees, "the size, texel size or level count is not the Vulkan image's")?;
            image.levels.iter().map(|level| (level.offset as usize, level.row_pitch as usize)).collect()
        }
        None => {
            call.require(levels == 1, "without the layer the stand-in maps only one level")?;
            // How lavapipe lays out rows.
            vec![(0, (shape.width.next_multiple_of(4) * texel_size).next_multiple_of(64))]
        }
    };
    let level = |(index, (start, pitch)): (usize, (usize, usize))| {
        let shape = Shape { width: (shape.width >> index).max(1), height: (shape.height >> index).max(1), ..shape };
        Array::over(call, shape, memory.range(call, offset + start, pitch * shape.height)?, pitch, true)
    };
    let arrays = layouts.into_iter().enumerate().map(level).collect::<Outcome<Vec<_>>>()?;
    let handles = arrays.into_iter().map(|array| call.machine.insert(array, context::owner(call), false));
    call.create_into(out, MipmappedArray(handles.collect()))
}

fn queue_semaphores(call: &Call, handles: In<u64>, values: In<SemaphoreValue>, count: u32, on: u64) -> Outcome {
    let is_signal = call.name.contains("Signal");
    let stream = stream::stream(call, on)?;
    for index in 0..count as usize {
        let (semaphore, given) = (call.get::<ImportedSemaphore>(handles.at(index)?)?, values.at(index)?);
        call.require(given.unused == [0; 33], "unused parameters must be 0")?;
        let shared = &semaphore.shared;
        let value = if is_signal { shared.submit_signal(given.value) } else { shared.submit_wait(given.value) };
        let value = value.map_err(|rule| call.misuse(INVALID_VALUE, rule))?;
        let (machine, outstanding) = (call.machine, Outstanding::new(semaphore));
        stream.enqueue(call, move || {
            let shared = &outstanding.0.shared;
            if is_signal {
                // The caller may destroy the semaphore as soon as it sees this signal.
                let shared = shared.clone();
                drop(outstanding);
                shared.signal(value)
            } else {
                shared.wait(value, || machine.sticky_error.load(Ordering::SeqCst) != 0)
            }
        });
    }
    Ok(())
}

/// A wait or signal that is still queued.
struct Outstanding(Arc<ImportedSemaphore>);

impl Outstanding {
    fn new(semaphore: Arc<ImportedSemaphore>) -> Self {
        semaphore.outstanding.fetch_add(1, Ordering::SeqCst);
        Self(semaphore)
    }
}

impl Drop for Outstanding {
    fn drop(&mut self) {
        self.0.outstanding.fetch_sub(1, Ordering::SeqCst);
    }
}

entry_points!(
    #[export(Context: cuImportExternalMemory, hipImportExternalMemory)]
    fn import_memory(call: &Call, out: Out<u64>, description: In<MemoryHandle>) -> Outcome {
        let MemoryHandle { kind, handle: Handle { fd, .. }, size, flags, reserved } = description.get()?;
        out.check()?;
        call.require(kind == OPAQUE_FD, "on Linux the handle must be an opaque fd")?;
        call.require(flags <= DEDICATED && reserved == [0; 16], "unknown flags, or reserved words that are not 0")?;
        let refusal = if call.is_hip() { OUT_OF_MEMORY } else { UNKNOWN };
        let (file, export) = open_import(call, fd)?;
        let export = match export {
            Some(Export::Semaphore(_)) => return Err(call.misuse(refusal, "the fd is a semaphore's")),
            Some(Export::Memory(export)) => {
                call.require(export.dedicated == (flags == DEDICATED), "the dedicated flag is not as in Vulkan")?;
                call.require(export.size == size, "the size is not that of the Vulkan allocation")?;
                Some(export)
            }
            None => None,
        };
        let (pages, start) =
            map_file(fd).filter(|(pages, start)| size > 0 && size <= pages.size - start).ok_or(refusal)?;
        let taken = (!call.is_hip()).then(|| TakenFd(call.machine, fd, file));
        call.create_into(out, ImportedMemory { pages, start, size, export, _fd: taken })
    }

    #[export(Context: cuExternalMemoryGetMappedBuffer, hipExternalMemoryGetMappedBuffer)]
    fn map_buffer(call: &Call, out: Out<u64>, memory: u64, range: In<BufferRange>) -> Outcome {
        let BufferRange { offset, size, flags_and_reserved } = range.get()?;
        call.require(flags_and_reserved == [0; 17], "the flags and reserved words must be 0")?;
        let span = call.get::<ImportedMemory>(memory)?.range(call, offset, size)?;
        out.check()?;
        out.set(memory::place(call, span, Origin::Imported, call.create(MappedBuffer)))
    }

    #[export(Context: cuExternalMemoryGetMappedMipmappedArray)]
    fn map_cuda_image(call: &Call, out: Out<u64>, memory: u64, description: In<CudaLevels>) -> Outcome {
        let CudaLevels { offset, shape, levels, reserved } = description.get()?;
        call.require(reserved == [0; 16], "the reserved words must be 0")?;
        map_levels(call, out, memory, offset, shape, levels)
    }

    #[export(Context: hipExternalMemoryGetMappedMipmappedArray)]
    fn map_hip_image(call: &Call, out: Out<u64>, memory: u64, description: In<HipLevels>) -> Outcome {
        let HipLevels { offset, bits, kind, extent: [width, height, depth], flags, levels } = description.get()?;
        let channels = bits.iter().take_while(|&&count| count == bits[0]).count();
        call.require(bits[channels..].iter().all(|&count| count == 0), "the channels must be of one size")?;
        let format = match (kind, bits[0]) {
            (0, 8 | 16 | 32) => 5 + bits[0].ilog2(),
            (1, 8 | 16 | 32) => bits[0].ilog2() - 2,
            (2, 16 | 32) => bits[0],
            _ => return Err(call.misuse(INVALID_VALUE, "no such channel format")),
        };
        map_levels(
            call,
            out,
            memory,
            offset,
            Shape { width, height, depth, format, channels: channels as u32, flags },
            levels,
        )
    }

    #[export(Release: cuDestroyExternalMemory, hipDestroyExternalMemory)]
    fn destroy_memory(call: &Call, memory: u64) -> Outcome {
        call.destroy::<ImportedMemory>(memory).map(drop)
    }

    #[export(Context: cuImportExternalSemaphore)]
    fn import_semaphore(call: &Call, out: Out<u64>, description: In<SemaphoreHandle>) -> Outcome {
        let SemaphoreHandle { kind, handle: Handle { fd, .. }, flags_and_reserved } = description.get()?;
        out.check()?;
        call.require(flags_and_reserved == [0; 17], "the flags and reserved words must be 0")?;
        let (file, Some(Export::Semaphore(shared))) = open_import(call, fd)? else { return Err(UNKNOWN) };
        let expected = if shared.is_binary() { OPAQUE_FD } else { TIMELINE_FD };
        call.require(kind == expected, "the handle type does not match the kind of semaphore")?;
        let fd = Mutex::new(Some(TakenFd(call.machine, fd, file)));
        call.create_into(out, ImportedSemaphore { shared, outstanding: AtomicUsize::new(0), fd })
    }

    #[export(Context: hipImportExternalSemaphore)]
    fn import_hip_semaphore(call: &Call, _out: Out<u64>, _description: In<SemaphoreHandle>) -> Outcome {
        call.misuse(NOT_SUPPORTED, "HIP on Linux imports no semaphore, and aborts when asked");
        std::process::abort()
    }

    #[export(
        Context: cuWaitExternalSemaphoresAsync,
        cuSignalExternalSemaphoresAsync,
        hipWaitExternalSemaphoresAsync,
        hipSignalExternalSemaphoresAsync
    )]
    fn wait_or_signal(call: &Call, handles: In<u64>, values: In<SemaphoreValue>, count: u32, on: u64) -> Outcome {
        queue_semaphores(call, handles, values, count, on)
    }

    #[export(Release: cuDestroyExternalSemaphore, hipDestroyExternalSemaphore)]
    fn destroy_semaphore(call: &Call, semaphore: u64) -> Outcome {
        let semaphore = call.destroy::<ImportedSemaphore>(semaphore)?;
        lock(&semaphore.fd).take();
        let is_idle = semaphore.outstanding.load(Ordering::SeqCst) == 0 || call.sticky_error().is_err();
        call.require(is_idle, "a wait or signal on the semaphore is still queued")
    }
);
