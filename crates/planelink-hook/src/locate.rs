//! Finds the allocations that hold some addresses.

use std::ops::Range;

use crate::driver::{Driver, NOT_SUPPORTED, out};
use crate::registry;

const MEMORY_TYPE: u64 = 2;
const RANGE_START: u64 = 11;
const RANGE_SIZE: u64 = 12;
const HOST: u64 = 1;

/// The base, size and "is host memory" of each allocation that holds one of `addresses`, which rise.
pub fn allocations(driver: Driver, addresses: &[u64]) -> Result<Vec<u64>, String> {
    let (mut found, mut covered) = (Vec::new(), 0);
    for &address in addresses {
        if address < covered {
            continue;
        }
        let Some(mut whole) = range(driver, address)? else { continue };
        // With virtual memory, one array can span many mappings of a reserved range.
        let start = attribute(driver, RANGE_START, address);
        let reserved = start..start + if driver.hip { 0 } else { attribute(driver, RANGE_SIZE, address) };
        let mapping = |at| reserved.contains(&at).then(|| range(driver, at).ok())??;
        while let Some(next) = mapping(whole.end) {
            whole.end = next.end;
        }
        while let Some(previous) = mapping(whole.start.wrapping_sub(1)) {
            whole.start = previous.start;
        }
        let on_host = !driver.hip && attribute(driver, MEMORY_TYPE, address) == HOST;
        found.extend([whole.start, whole.end - whole.start, on_host.into()]);
        covered = whole.end;
    }
    Ok(found)
}

fn range(driver: Driver, address: u64) -> Result<Option<Range<u64>>, String> {
    let (get, mut base, mut size) = (driver.function(c"cuMemGetAddressRange_v2", c"hipMemGetAddressRange"), 0, 0);
    // SAFETY: it writes two words, and accepts any address.
    match unsafe { get.call([out(&mut base), out(&mut size), address]) } {
        Err(failure) if failure.code == NOT_SUPPORTED => return Err(failure.into()),
        // HIP gives no base for imported memory.
        Ok(()) if base == 0 => base = attribute(driver, RANGE_START, address),
        _ => {}
    }
    // CUDA does not tell of virtual memory that is located on the host.
    let mapped = || registry::get().mappings.range(..=address).next_back().map(|(start, end)| *start..*end);
    let holds = |range: &Range<u64>| range.contains(&address);
    Ok(Some(base..base + size).filter(holds).or_else(mapped).filter(holds))
}

fn attribute(driver: Driver, id: u64, address: u64) -> u64 {
    let (get, mut value) = (driver.function(c"cuPointerGetAttribute", c"hipPointerGetAttribute"), 0_u64);
    // SAFETY: these attributes take at most a word.
    unsafe { get.call([out(&mut value), id, address]) }.map_or(0, |()| value)
}
