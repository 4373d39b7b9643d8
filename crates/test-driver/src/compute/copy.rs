//! Copies and fills. Each is as asynchronous as the drivers' documentation allows.

use super::array::Array;
use super::call::{Call, In, Outcome};
use super::errors::{INVALID_VALUE, OUT_OF_MEMORY};
use super::stream::stream;
use crate::kernels::Fault;
use crate::memory::{Origin, Span};

/// One end of `CUDA_MEMCPY2D` or `hip_Memcpy2D`.
#[repr(C)]
#[derive(Clone, Copy)]
struct End {
    x_bytes: usize,
    y: usize,
    memory_type: u32,
    host: u64,
    device: u64,
    array: u64,
    pitch: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Copy2d {
    source: End,
    target: End,
    shape: Shape,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Shape {
    width: usize,
    height: usize,
}

impl Shape {
    fn extent(self, pitch: usize) -> usize {
        (self.height - 1).saturating_mul(pitch).saturating_add(self.width)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Host,
    Device,
    Either,
}

struct Rows {
    span: Span,
    pitch: usize,
    on_host: bool,
    pageable: bool,
}

fn rows(call: &Call, address: u64, place: Place, pitch: usize, shape: Shape) -> Outcome<Rows> {
    call.require(pitch >= shape.width && address != 0, "a null pointer, or a pitch below the width")?;
    let size = shape.extent(pitch);
    let known = call.machine.memory.containing(address).filter(|found| found.origin != Origin::Vulkan);
    let Some(allocation) = known else {
        call.require(place != Place::Device, "the device pointer is in no live allocation")?;
        // SAFETY: the caller vouches for host memory during the call, and `copy` is done with it by then.
        let span = unsafe { Span::borrowed(address as usize, size) };
        return Ok(Rows { span, pitch, on_host: true, pageable: true });
    };
    let on_host = matches!(allocation.origin, Origin::Pinned | Origin::Registered);
    call.require(on_host || place != Place::Host, "a device pointer is given as host memory")?;
    let span = call.machine.memory.span(address, size).map_err(|fault| refuse(call, fault))?;
    Ok(Rows { span, pitch, on_host, pageable: false })
}

fn refuse(call: &Call, fault: Fault) -> i32 {
    call.misuse(INVALID_VALUE, fault.violation.unwrap_or_default())
}

fn end_rows(call: &Call, end: End, shape: Shape) -> Outcome<Rows> {
    let (array, unified) = if call.is_hip() { (10, 11) } else { (3, 4) };
    let at = |start: u64| start.wrapping_add((end.y * end.pitch + end.x_bytes) as u64);
    // The pitch of a single row does not matter.
    let pitch = if shape.height == 1 { shape.width } else { end.pitch };
    match end.memory_type {
        1 => rows(call, at(end.host), Place::Host, pitch, shape),
        2 => rows(call, at(end.device), Place::Device, pitch, shape),
        kind if kind == unified => rows(call, at(end.device), Place::Either, pitch, shape),
        kind if kind == array => {
            let image = &call.get::<Array>(end.array)?.image;
            let fits = end.x_bytes + shape.width <= image.width as usize * image.texel_size;
            call.require(fits && end.y + shape.height <= image.height as usize, "the rectangle leaves the array")?;
            let span = image.span.part(end.y * image.pitch + end.x_bytes, shape.extent(image.pitch));
            Ok(Rows {
                span: span.map_err(|fault| refuse(call, fault))?,
                pitch: image.pitch,
                on_host: false,
                pageable: false,
            })
        }
        kind => Err(call.misuse(INVALID_VALUE, format!("{kind} is not one of this API's memory types"))),
    }
}

fn move_rows(target: &Rows, source: &Rows, shape: Shape) -> Result<(), Fault> {
    let mut row = vec![0; shape.width];
    (0..shape.height).try_for_each(|y| {
        source.span.read(y * source.pitch, &mut row)?;
        target.span.write(y * target.pitch, &row)
    })
}

/// `on` is `None` for a call that has no stream. Even that one may return before the data lands on the device.
fn copy(call: &Call, target: Rows, mut source: Rows, shape: Shape, on: Option<u64>) -> Outcome {
    let stream = stream(call, on.unwrap_or(0))?;
    let waits = target.pageable || on.is_none() && (target.on_host || source.on_host && !source.pageable);
    if source.pageable && !waits {
        let span = Span::allocate(shape.extent(shape.width)).ok_or(OUT_OF_MEMORY)?;
        let staged = Rows { span, pitch: shape.width, on_host: true, pageable: false };
        move_rows(&staged, &source, shape).map_err(|fault| refuse(call, fault))?;
        source = staged;
    }
    let marker = stream.enqueue(call, move || move_rows(&target, &source, shape));
    if waits {
        marker.wait();
        return call.sticky_error();
    }
    Ok(())
}

fn linear(call: &Call, to: (u64, Place), from: (u64, Place), size: usize, on: Option<u64>) -> Outcome {
    if size == 0 {
        return Ok(());
    }
    let shape = Shape { width: size, height: 1 };
    copy(call, rows(call, to.0, to.1, size, shape)?, rows(call, from.0, from.1, size, shape)?, shape, on)
}

fn rectangle(call: &Call, Copy2d { source, target, shape }: Copy2d, on: Option<u64>) -> Outcome {
    if shape.width == 0 || shape.height == 0 {
        return Ok(());
    }
    copy(call, end_rows(call, target, shape)?, end_rows(call, source, shape)?, shape, on)
}

fn fill(call: &Call, address: u64, pattern: &[u8], count: usize, on: u64) -> Outcome {
    if count == 0 {
        return Ok(());
    }
    call.require(address.is_multiple_of(pattern.len() as u64), "the pointer is misaligned")?;
    let size = count.saturating_mul(pattern.len());
    let target = rows(call, address, Place::Device, size, Shape { width: size, height: 1 })?;
    let bytes = pattern.repeat(count);
    stream(call, on)?.enqueue(call, move || target.span.write(0, &bytes));
    Ok(())
}

entry_points!(
    #[export(Context: cuMemcpyHtoD_v2, hipMemcpyHtoD)]
    fn upload(call: &Call, to: u64, from: u64, size: usize) -> Outcome {
        linear(call, (to, Place::Device), (from, Place::Host), size, None)
    }

    #[export(Context: cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync)]
    fn upload_on(call: &Call, to: u64, from: u64, size: usize, on: u64) -> Outcome {
        linear(call, (to, Place::Device), (from, Place::Host), size, Some(on))
    }

    #[export(Context: cuMemcpyDtoH_v2, hipMemcpyDtoH)]
    fn download(call: &Call, to: u64, from: u64, size: usize) -> Outcome {
        linear(call, (to, Place::Host), (from, Place::Device), size, None)
    }

    #[export(Context: cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync)]
    fn download_on(call: &Call, to: u64, from: u64, size: usize, on: u64) -> Outcome {
        linear(call, (to, Place::Host), (from, Place::Device), size, Some(on))
    }

    #[export(Context: cuMemcpyDtoD_v2, hipMemcpyDtoD)]
    fn within(call: &Call, to: u64, from: u64, size: usize) -> Outcome {
        within_on(call, to, from, size, 0)
    }

    #[export(Context: cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync)]
    fn within_on(call: &Call, to: u64, from: u64, size: usize, on: u64) -> Outcome {
        linear(call, (to, Place::Device), (from, Place::Device), size, Some(on))
    }

    #[export(Context: cuMemcpy)]
    fn any(call: &Call, to: u64, from: u64, size: usize) -> Outcome {
        linear(call, (to, Place::Either), (from, Place::Either), size, None)
    }

    #[export(Context: cuMemcpyAsync)]
    fn any_on(call: &Call, to: u64, from: u64, size: usize, on: u64) -> Outcome {
        linear(call, (to, Place::Either), (from, Place::Either), size, Some(on))
    }

    #[export(Context: hipMemcpy)]
    fn of_kind(call: &Call, to: u64, from: u64, size: usize, _kind: u32) -> Outcome {
        any(call, to, from, size)
    }

    #[export(Context: hipMemcpyAsync)]
    fn of_kind_on(call: &Call, to: u64, from: u64, size: usize, _kind: u32, on: u64) -> Outcome {
        any_on(call, to, from, size, on)
    }

    #[export(Context: cuMemcpy2D_v2, cuMemcpy2DUnaligned_v2, hipMemcpyParam2D, hipDrvMemcpy2DUnaligned)]
    fn copy_2d(call: &Call, description: In<Copy2d>) -> Outcome {
        rectangle(call, description.get()?, None)
    }

    #[export(Context: cuMemcpy2DAsync_v2, hipMemcpyParam2DAsync)]
    fn copy_2d_on(call: &Call, description: In<Copy2d>, on: u64) -> Outcome {
        rectangle(call, description.get()?, Some(on))
    }

    #[export(Context: cuMemsetD8_v2, hipMemsetD8)]
    fn fill_bytes(call: &Call, address: u64, value: u8, count: usize) -> Outcome {
        fill(call, address, &[value], count, 0)
    }

    #[export(Context: cuMemsetD8Async, hipMemsetD8Async)]
    fn fill_bytes_on(call: &Call, address: u64, value: u8, count: usize, on: u64) -> Outcome {
        fill(call, address, &[value], count, on)
    }

    #[export(Context: cuMemsetD32_v2, hipMemsetD32)]
    fn fill_words(call: &Call, address: u64, value: u32, count: usize) -> Outcome {
        fill(call, address, &value.to_ne_bytes(), count, 0)
    }

    #[export(Context: cuMemsetD32Async, hipMemsetD32Async)]
    fn fill_words_on(call: &Call, address: u64, value: u32, count: usize, on: u64) -> Outcome {
        fill(call, address, &value.to_ne_bytes(), count, on)
    }
);
