//! Questions about an address. Asking about one that is not the driver's breaks no rule.

use super::call::{Call, In, Out, Outcome};
use super::context;
use super::errors::{INVALID_VALUE, NOT_FOUND};
use crate::memory::{Allocation, Origin};
use crate::settings::Flavour;

fn allocation(call: &Call, address: u64) -> Option<Allocation> {
    call.machine.memory.containing(address).filter(|allocation| allocation.origin != Origin::Vulkan)
}

/// The attribute's value, in as many bytes as its type has. CUDA and HIP number them alike.
fn attribute_of(call: &Call, attribute: i32, address: u64) -> Outcome<Vec<u8>> {
    let found = allocation(call, address);
    let on_host = found.as_ref().is_some_and(|found| matches!(found.origin, Origin::Pinned | Origin::Registered));
    let (value, size) = match (attribute, &found) {
        (2 | 8 | 9 | 13, None) => (0, 4),
        (1 | 3 | 4 | 7 | 11 | 12, None) => (0, 8),
        (1, _) => (context::current(), 8),
        (2, _) => (if on_host { 1 } else { 2 }, 4),
        (3, _) => (address, 8),
        (4, _) => (if on_host { address } else { 0 }, 8),
        (7, Some(found)) => (found.handle, 8),
        (8, _) => (0, 4),
        (9, _) => (context::current_device(call) as u64, 4),
        (11, Some(found)) => (found.address, 8),
        (12, Some(found)) => (found.span.size() as u64, 8),
        (13, _) => (1, 4),
        _ => return Err(call.misuse(INVALID_VALUE, format!("the stand-in does not know attribute {attribute}"))),
    };
    Ok(value.to_le_bytes()[..size].to_vec())
}

fn answer(call: &Call, out: usize, attribute: i32, address: u64) -> Outcome {
    call.require(out != 0, "there is nowhere to put the answer")?;
    let bytes = attribute_of(call, attribute, address)?;
    // SAFETY: the caller gives room for the attribute's type.
    unsafe { (out as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
    Ok(())
}

entry_points!(
    #[export(Context: cuMemGetAddressRange_v2, hipMemGetAddressRange)]
    fn address_range(call: &Call, start: Out<u64>, size: Out<usize>, address: u64) -> Outcome {
        let allocation = allocation(call, address).ok_or(NOT_FOUND)?;
        if allocation.origin == Origin::VirtualOnHost {
            return Err(NOT_FOUND);
        }
        // HIP gives the start of shared virtual memory, which an import has none of.
        let is_unknown = call.flavour != Flavour::Cuda && allocation.origin == Origin::Imported;
        start.set_if_wanted(if is_unknown { 0 } else { allocation.address });
        size.set_if_wanted(allocation.span.size());
        Ok(())
    }

    #[export(Initialised: cuPointerGetAttribute, hipPointerGetAttribute)]
    fn one_attribute(call: &Call, out: usize, attribute: i32, address: u64) -> Outcome {
        allocation(call, address).ok_or(INVALID_VALUE)?;
        answer(call, out, attribute, address)
    }

    #[export(Initialised: cuPointerGetAttributes, hipDrvPointerGetAttributes)]
    fn many_attributes(call: &Call, count: u32, attributes: In<i32>, outs: In<usize>, address: u64) -> Outcome {
        (0..count as usize).try_for_each(|index| answer(call, outs.at(index)?, attributes.at(index)?, address))
    }
);
