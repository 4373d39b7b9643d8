//! Allocating and freeing linear memory.

use super::call::{Call, Out, Outcome};
use super::device::MEMORY_SIZE;
use super::errors::{ALREADY_REGISTERED, INVALID_VALUE, OUT_OF_MEMORY};
use super::stream::wait_for_every_stream;
use crate::ledger::Object;
use crate::machine::lock;
use crate::memory::{Allocation, Origin, Span};
use crate::settings::Flavour;

pub(super) struct DeviceMemory(usize);

impl Object for DeviceMemory {
    const KIND: &'static str = "device memory";
}

struct HostMemory;

impl Object for HostMemory {
    const KIND: &'static str = "pinned memory";
}

fn available(call: &Call) -> usize {
    MEMORY_SIZE.saturating_sub(call.machine.all::<DeviceMemory>().iter().map(|memory| memory.0.0).sum())
}

/// New memory holds rubbish, so that nothing passes by counting on zeroes.
pub(super) fn uninitialised(call: &Call, size: usize) -> Outcome<Span> {
    call.require(size > 0, "the size is 0")?;
    let span = (size <= available(call)).then(|| Span::allocate(size)).flatten().ok_or(OUT_OF_MEMORY)?;
    span.write(0, &vec![0xcd; size.min(1 << 20)]).map_err(|_| OUT_OF_MEMORY)?;
    Ok(span)
}

/// Gives a span a device address.
pub(super) fn place(call: &Call, span: Span, origin: Origin, handle: u64) -> u64 {
    let address = call.machine.memory.reserve(span.size() as u64, 512);
    call.machine.memory.insert(Allocation { address, origin, span, handle });
    address
}

fn pin(call: &Call, span: Span, origin: Origin) -> u64 {
    let address = span.host_address() as u64;
    call.machine.memory.insert(Allocation { address, origin, span, handle: call.create(HostMemory) });
    address
}

fn release(call: &Call, address: u64, origins: &[Origin]) -> Outcome {
    let found = call.machine.memory.containing(address);
    let allocation = found.filter(|found| found.address == address && origins.contains(&found.origin));
    let allocation =
        allocation.ok_or_else(|| call.misuse(INVALID_VALUE, format!("{address:#x} is not its to free")))?;
    // Freeing waits for every stream, but nothing says that CUDA does so for an imported buffer.
    if call.flavour != Flavour::Cuda || allocation.origin != Origin::Imported {
        wait_for_every_stream(call);
    }
    call.machine.memory.remove(address);
    if allocation.origin != Origin::Imported || lock(&call.machine.settings).hip < Some((7, 2)) {
        call.machine.remove(allocation.handle);
    }
    Ok(())
}

entry_points!(
    #[export(Context: cuMemAlloc_v2, hipMalloc)]
    fn allocate(call: &Call, out: Out<u64>, size: usize) -> Outcome {
        out.check()?;
        out.set(place(call, uninitialised(call, size)?, Origin::Device, call.create(DeviceMemory(size))))
    }

    #[export(Context: cuMemAllocPitch_v2, hipMemAllocPitch)]
    fn allocate_rows(call: &Call, out: Out<u64>, pitch: Out<usize>, width: usize, height: usize, unit: u32) -> Outcome {
        call.require(matches!(unit, 4 | 8 | 16), "the element size must be 4, 8 or 16")?;
        allocate_any_rows(call, out, pitch, width, height)
    }

    #[export(Context: hipMallocPitch)]
    fn allocate_any_rows(call: &Call, out: Out<u64>, pitch: Out<usize>, width: usize, height: usize) -> Outcome {
        let row = width.checked_next_multiple_of(512).ok_or(OUT_OF_MEMORY)?;
        pitch.set(row)?;
        allocate(call, out, row.saturating_mul(height))
    }

    #[export(Release: cuMemFree_v2, hipFree)]
    fn free(call: &Call, address: u64) -> Outcome {
        if address == 0 { Ok(()) } else { release(call, address, &[Origin::Device, Origin::Imported]) }
    }

    #[export(Context: cuMemHostAlloc, hipHostMalloc, hipHostAlloc)]
    fn allocate_pinned(call: &Call, out: Out<u64>, size: usize, _flags: u32) -> Outcome {
        out.check()?;
        out.set(pin(call, uninitialised(call, size)?, Origin::Pinned))
    }

    #[export(Context: cuMemAllocHost_v2)]
    fn allocate_plain_pinned(call: &Call, out: Out<u64>, size: usize) -> Outcome {
        allocate_pinned(call, out, size, 0)
    }

    #[export(Release: cuMemFreeHost, hipHostFree)]
    fn free_pinned(call: &Call, address: u64) -> Outcome {
        release(call, address, &[Origin::Pinned])
    }

    #[export(Context: cuMemHostRegister_v2, hipHostRegister)]
    fn register(call: &Call, address: u64, size: usize, _flags: u32) -> Outcome {
        call.require(address != 0 && size > 0, "the range is empty")?;
        if call.machine.memory.overlapping(address, size as u64).is_some() {
            return Err(ALREADY_REGISTERED);
        }
        // SAFETY: the caller must keep the range until it unregisters it. The layer reports Vulkan memory that is not.
        pin(call, unsafe { Span::borrowed(address as usize, size) }, Origin::Registered);
        Ok(())
    }

    #[export(Release: cuMemHostUnregister, hipHostUnregister)]
    fn unregister(call: &Call, address: u64) -> Outcome {
        release(call, address, &[Origin::Registered])
    }

    #[export(Context: cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer)]
    fn device_pointer(call: &Call, out: Out<u64>, address: u64, _flags: u32) -> Outcome {
        let origin = call.machine.memory.containing(address).map(|allocation| allocation.origin);
        call.require(matches!(origin, Some(Origin::Pinned | Origin::Registered)), "the memory is not pinned")?;
        out.set(address)
    }

    #[export(Context: cuMemGetInfo_v2, hipMemGetInfo)]
    fn usage(call: &Call, free: Out<usize>, total: Out<usize>) -> Outcome {
        free.set(available(call)).and(total.set(MEMORY_SIZE))
    }
);
