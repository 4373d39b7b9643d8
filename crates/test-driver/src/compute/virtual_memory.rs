//! CUDA's virtual memory: reserving addresses, and mapping physical memory there.

use std::sync::Arc;

use super::call::{Call, In, Out, Outcome};
use super::errors::{INVALID_VALUE, OUT_OF_MEMORY};
use crate::ledger::Object;
use crate::memory::{Allocation, Origin, Pages, Span};

const GRANULARITY: u64 = 2 << 20;

struct Reservation {
    handle: std::sync::OnceLock<u64>,
    start: u64,
    end: u64,
}

impl Object for Reservation {
    const KIND: &'static str = "address range";
}

struct Physical(Arc<Pages>, Origin);

impl Object for Physical {
    const KIND: &'static str = "physical memory";
}

struct Mapping;

impl Object for Mapping {
    const KIND: &'static str = "mapping";
}

fn reservation(call: &Call, wanted: impl Fn(&Reservation) -> bool) -> Option<Arc<Reservation>> {
    call.machine.all::<Reservation>().into_iter().map(|found| found.0).find(|found| wanted(found))
}

fn check_granularity(call: &Call, address: u64, size: u64) -> Outcome {
    call.require(size > 0 && (address | size).is_multiple_of(GRANULARITY), "a range must be in units of 2 MiB")
}

entry_points!(
    #[export(Initialised: cuMemGetAllocationGranularity)]
    fn granularity(_call: &Call, out: Out<u64>, _properties: In<u8>, _option: u32) -> Outcome {
        out.set(GRANULARITY)
    }

    #[export(Initialised: cuMemAddressReserve)]
    fn reserve(call: &Call, out: Out<u64>, size: u64, alignment: u64, hint: u64, _flags: u64) -> Outcome {
        check_granularity(call, 0, size)?;
        call.require(alignment == 0 || alignment.is_power_of_two(), "the alignment must be a power of two")?;
        out.check()?;
        let (memory, alignment) = (&call.machine.memory, alignment.max(GRANULARITY));
        let end = hint.checked_add(size).filter(|_| size < 1 << 44).ok_or(OUT_OF_MEMORY)?;
        let is_taken = memory.overlapping(hint, size).is_some()
            || reservation(call, |other| other.start < end && hint < other.end).is_some();
        let honoured = hint != 0 && hint.is_multiple_of(alignment) && !is_taken;
        let start = if honoured { hint } else { memory.reserve(size, alignment) };
        memory.skip_past(start + size);
        let handle = call.machine.insert(Reservation { handle: Default::default(), start, end: start + size }, 0, true);
        call.get::<Reservation>(handle)?.handle.get_or_init(|| handle);
        out.set(start)
    }

    #[export(Leave: cuMemAddressFree)]
    fn free_addresses(call: &Call, start: u64, size: u64) -> Outcome {
        let found = reservation(call, |found| found.start == start && found.end - start == size);
        let found = found.ok_or_else(|| call.misuse(INVALID_VALUE, "that range was not reserved"))?;
        call.require(call.machine.memory.overlapping(start, size).is_none(), "the range is still mapped")?;
        found.handle.get().into_iter().for_each(|handle| call.machine.remove(*handle));
        Ok(())
    }

    #[export(Initialised: cuMemCreate)]
    fn create(call: &Call, out: Out<u64>, size: u64, properties: In<[i32; 4]>, _flags: u64) -> Outcome {
        check_granularity(call, 0, size)?;
        let [kind, _, location, device] = properties.get()?;
        call.require(kind == 1 && (1..=3).contains(&location), "the memory must be pinned, on a device or the host")?;
        let origin = if location == 1 { Origin::Virtual } else { Origin::VirtualOnHost };
        super::device::gpu(call, device)?;
        out.check()?;
        out.set(call.machine.insert(Physical(Pages::new(size as usize).ok_or(OUT_OF_MEMORY)?, origin), 0, true))
    }

    #[export(Leave: cuMemRelease)]
    fn release(call: &Call, handle: u64) -> Outcome {
        call.destroy::<Physical>(handle).map(drop)
    }

    #[export(Initialised: cuMemMap)]
    fn map(call: &Call, address: u64, size: u64, offset: usize, handle: u64, _flags: u64) -> Outcome {
        check_granularity(call, address, size)?;
        let reserved = reservation(call, |found| found.start <= address && address.saturating_add(size) <= found.end);
        let is_free = call.machine.memory.overlapping(address, size).is_none();
        call.require(reserved.is_some() && is_free && offset == 0, "the range must be reserved and unmapped")?;
        let physical = call.get::<Physical>(handle)?;
        let span = Span::within(&physical.0, 0, size as usize).ok_or(INVALID_VALUE)?;
        let handle = call.machine.insert(Mapping, 0, true);
        call.machine.memory.insert(Allocation { address, origin: physical.1, span, handle });
        Ok(())
    }

    #[export(Initialised: cuMemSetAccess)]
    fn set_access(call: &Call, address: u64, size: u64, _access: In<u8>, _count: usize) -> Outcome {
        check_granularity(call, address, size)?;
        let is_mapped = |at| call.machine.memory.containing(at).is_some();
        call.require(is_mapped(address) && is_mapped(address + size - 1), "the range is not mapped")
    }

    #[export(Leave: cuMemUnmap)]
    fn unmap(call: &Call, address: u64, size: u64) -> Outcome {
        call.require(call.machine.memory.containing(address).is_some(), "the range is not mapped")?;
        while let Some(mapped) = call.machine.memory.overlapping(address, size) {
            call.require(
                matches!(mapped.origin, Origin::Virtual | Origin::VirtualOnHost),
                "cuMemMap did not map the range",
            )?;
            call.machine.memory.remove(mapped.address);
            call.machine.remove(mapped.handle);
        }
        Ok(())
    }
);
