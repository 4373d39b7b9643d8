//! Wins back the addresses that the captured program had, so that no pointer has to change.

use std::ops::Range;

use planelink_driver::raw::{self, AccessDesc, AllocationProperties};

use super::gpu::{Cleanup, Gpu};
use crate::relocate::merge;
use crate::{Launch, Result, Storage};

/// An address is only a hint, which drivers follow for large, aligned spans. These sizes are tried in turn.
const GRAINS: [u64; 3] = [32 << 20, 128 << 20, 1 << 30];
const LARGEST_PAGE: u64 = 2 << 20;
const MOST_RANGES: usize = 4096;
const MOST_SPAN_BYTES: u64 = 1 << 40;

fn widen(range: &Range<u64>, grain: u64) -> Range<u64> {
    range.start / grain * grain..range.end.next_multiple_of(grain)
}

fn pinned_on(gpu: &Gpu) -> AllocationProperties {
    let (location_kind, location) = (raw::LOCATION_DEVICE, gpu.context.device().ordinal as i32);
    AllocationProperties { kind: raw::ALLOCATION_PINNED, location_kind, location, ..Default::default() }
}

fn allocations(launch: &Launch) -> impl Iterator<Item = Range<u64>> {
    launch.buffers.iter().filter_map(|buffer| match buffer.storage {
        Storage::Device { address } | Storage::Host { address } => Some(address..address + buffer.size.max(1)),
        _ => None,
    })
}

/// The addresses that some launches need.
#[derive(Default)]
pub struct Wanted(Vec<Range<u64>>);

impl Wanted {
    pub fn add(&mut self, launch: &Launch) {
        self.0 = merge(self.0.drain(..).chain(allocations(launch).map(|range| widen(&range, LARGEST_PAGE))));
        self.0.retain(|range| range.end - range.start <= MOST_SPAN_BYTES);
        self.0.truncate(MOST_RANGES);
    }
}

/// The addresses that were won back.
pub struct Space<'a> {
    gpu: &'a Gpu,
    reserved: Vec<Range<u64>>,
    page: u64,
    _cleanup: Cleanup<'a>,
}

impl<'a> Space<'a> {
    /// Takes what it can. A driver with no virtual memory gives nothing.
    pub fn reserve(gpu: &'a Gpu, mut wanted: Wanted) -> Self {
        let (mut reserved, mut cleanup, mut page) = (Vec::<Range<u64>>::new(), Cleanup::default(), 0);
        // SAFETY: it reads the properties and writes one size.
        let asked = !wanted.0.is_empty() && unsafe { gpu.functions().page_size(&mut page, &pinned_on(gpu), 0) }.is_ok();
        let usable = asked && LARGEST_PAGE.is_multiple_of(page as u64);
        for grain in GRAINS.into_iter().filter(|_| usable) {
            for span in merge(wanted.0.iter().map(|range| widen(range, grain))) {
                let (mut got, size) = (0, (span.end - span.start) as usize);
                // SAFETY: it writes one address.
                if unsafe { gpu.functions().reserve(&mut got, size, 0, span.start, 0) }.is_err() {
                    continue;
                }
                // SAFETY: the range is ours, and nothing is mapped in it when this runs.
                let release = move || unsafe { gpu.functions().unreserve(got, size) };
                if got == span.start {
                    wanted.0.retain(|range| !span.contains(&range.start));
                    reserved.push(span);
                    cleanup.later(release);
                } else {
                    let _ = release();
                }
            }
        }
        Self { gpu, reserved, page: page as u64, _cleanup: cleanup }
    }

    pub fn covers(&self, range: &Range<u64>) -> bool {
        self.reserved.iter().any(|span| span.start <= range.start && range.end <= span.end)
    }

    /// Puts memory behind every allocation of a launch that this covers.
    pub fn map(&self, launch: &Launch, cleanup: &mut Cleanup<'a>) -> Result<()> {
        let (functions, properties) = (self.gpu.functions(), pinned_on(self.gpu));
        let AllocationProperties { location_kind, location, .. } = properties;
        let access = AccessDesc { location_kind, location, flags: raw::ACCESS_READ_WRITE };
        for span in &self.reserved {
            let inside = allocations(launch).filter(|range| span.start <= range.start && range.end <= span.end);
            for range in merge(inside.map(|range| widen(&range, self.page))) {
                let (mut memory, start, size) = (0, range.start, (range.end - range.start) as usize);
                // SAFETY: the range is whole pages of our reservation, and each step is undone once, in reverse.
                unsafe {
                    functions.pages_create(&mut memory, size, &properties, 0)?;
                    cleanup.later(move || functions.pages_release(memory));
                    functions.map(start, size, 0, memory, 0)?;
                    cleanup.later(move || functions.unmap(start, size));
                    functions.set_access(start, size, &access, 1)?;
                }
            }
        }
        Ok(())
    }
}
