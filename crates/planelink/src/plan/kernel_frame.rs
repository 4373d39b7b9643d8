//! The kernel header's `pl_frame`.

use super::{Value, Values};

pub(super) const SLOTS: usize = 32;
pub(super) const NUMBERS: usize = 256;

/// How one kernel sees a frame's values.
#[derive(Clone, Debug, Default)]
pub(crate) struct FrameValues {
    /// Each ends in a dot.
    pub scopes: Vec<String>,
    pub defaults: Vec<(String, Value)>,
}

impl FrameValues {
    pub fn are_plain(&self) -> bool {
        self.scopes.is_empty() && self.defaults.is_empty()
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct KernelFrame {
    number: u32,
    time: f32,
    reserved: [u32; 2],
    slots: [Slot; SLOTS],
    numbers: [f32; NUMBERS],
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Slot {
    key: u32,
    first: u16,
    /// 0 if the slot is free.
    count: u16,
}

/// FNV-1a, which a kernel's compiler works out for a name in the source.
pub(super) fn key_of(name: &str) -> u32 {
    name.bytes().fold(2_166_136_261, |key, byte| (key ^ u32::from(byte)).wrapping_mul(16_777_619))
}

impl KernelFrame {
    pub fn new(number: u64, values: &Values, seen: &FrameValues) -> Self {
        let FrameValues { scopes, defaults } = seen;
        let mut frame = Self { number: number as u32, ..bytemuck::Zeroable::zeroed() };
        let mut first = 0;
        let scoped = scopes
            .iter()
            .flat_map(|scope| values.iter().filter_map(move |(name, value)| Some((name.strip_prefix(scope)?, value))));
        let plain = values.iter().filter(|(name, _)| !scopes.iter().any(|scope| name.starts_with(scope)));
        for (name, value) in scoped.chain(plain).chain(defaults.iter().map(|(name, value)| (&**name, value))) {
            let key = key_of(name);
            let is_taken = |slot: &Slot| slot.count > 0 && slot.key == key;
            if !seen.are_plain() && (frame.slots.iter().any(is_taken) || first + value.count() > NUMBERS) {
                continue;
            }
            // `Values` has no more than there is room for.
            let mut places = (0..SLOTS).map(|tried| (key as usize % SLOTS + tried) % SLOTS);
            let Some(free) = places.find(|slot| frame.slots[*slot].count == 0) else { break };
            frame.slots[free] = Slot { key, first: first as u16, count: value.count() as u16 };
            frame.numbers[first..].iter_mut().zip(value.floats()).for_each(|(place, number)| *place = number);
            if name == "time" {
                frame.time = frame.numbers[first];
            }
            first += value.count();
        }
        frame
    }
}
