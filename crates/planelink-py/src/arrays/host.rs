//! Converts a picture in host memory, as kernels/convert.cu does on a GPU.

use std::ptr;

use half::{bf16, f16};

use super::{Type, View};

fn integer_of(bits: u64, element: Type) -> i64 {
    match element {
        Type::I8 => (bits as i8).into(),
        Type::I16 => (bits as i16).into(),
        Type::I32 => (bits as i32).into(),
        _ => bits as i64,
    }
}

fn float_of(bits: u64, element: Type) -> f32 {
    match element {
        Type::F16 => f16::from_bits(bits as u16).to_f32(),
        Type::Bf16 => bf16::from_bits(bits as u16).to_f32(),
        Type::F32 => f32::from_bits(bits as u32),
        Type::F64 => f64::from_bits(bits) as f32,
        _ => integer_of(bits, element) as f32,
    }
}

fn clamp_to(value: i64, element: Type) -> u32 {
    let bits = 8 * element.bytes() - usize::from(matches!(element, Type::I16 | Type::I32));
    value.clamp(if bits.is_multiple_of(8) { 0 } else { -1 << bits }, (1 << bits) - 1) as u32
}

fn bits_of(value: f32, element: Type) -> u32 {
    match element {
        Type::F16 => f16::from_f32(value).to_bits().into(),
        Type::F32 => value.to_bits(),
        _ => clamp_to(value.round_ties_even() as i64, element),
    }
}

fn pointer<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

unsafe fn load(address: u64, element: Type) -> u64 {
    // SAFETY: the caller vouches for the element.
    unsafe {
        match element.bytes() {
            1 => pointer::<u8>(address).read().into(),
            2 => pointer::<u16>(address).read_unaligned().into(),
            4 => pointer::<u32>(address).read_unaligned().into(),
            _ => pointer::<u64>(address).read_unaligned(),
        }
    }
}

unsafe fn store(address: u64, element: Type, bits: u32) {
    // SAFETY: the caller vouches for the element.
    unsafe {
        match element.bytes() {
            1 => pointer::<u8>(address).write(bits as u8),
            2 => pointer::<u16>(address).write_unaligned(bits as u16),
            _ => pointer::<u32>(address).write_unaligned(bits),
        }
    }
}

impl View {
    /// Copies it to a picture of the same height and width, whose type textures have.
    ///
    /// # Safety
    /// Both are in host memory that is alive, and they are apart.
    pub unsafe fn convert_on_host(&self, to: &Self) {
        let ([height, width, channels], [from_one, one]) = (to.extents, self.ones(to));
        let (from, target) = (self.element, to.element);
        let convert = |bits: u64| match from {
            _ if from == target => bits as u32,
            _ if from < Type::F16 && target < Type::F16 && from_one == one => clamp_to(integer_of(bits, from), target),
            _ => bits_of(float_of(bits, from) * one / from_one, target),
        };
        let row = |view: &Self, y| Self { address: view.at([y, 0, 0]), extents: [1, width, view.extents[2]], ..*view };
        for (source, target) in (0..height).map(|y| (row(self, y), row(to, y))) {
            if source.lies_as(&target) && source.is_dense() {
                // SAFETY: the caller vouches for both rows.
                unsafe {
                    ptr::copy_nonoverlapping::<u8>(pointer(source.address), pointer(target.address), source.bytes())
                };
                continue;
            }
            for channel in 0..channels {
                let taken = if self.extents[2] == 1 && channel < 3 { 0 } else { channel };
                let lacking =
                    (taken >= self.extents[2]).then(|| bits_of(if channel == 3 { one } else { 0.0 }, to.element));
                for x in 0..width {
                    // SAFETY: the caller vouches for every element.
                    unsafe {
                        let bits = lacking.unwrap_or_else(|| convert(load(source.at([0, x, taken]), from)));
                        store(target.at([0, x, channel]), to.element, bits);
                    }
                }
            }
        }
    }

    /// Converts it to new host memory that lies as `like` does, from its first element. `like` has no negative stride.
    ///
    /// # Safety
    /// It is in host memory that is alive.
    pub unsafe fn to_bytes(self, like: &Self) -> Vec<u8> {
        let mut bytes = vec![0; (like.reach().end - like.address) as usize];
        // SAFETY: the caller vouches for the source, and the target is new and long enough.
        unsafe { self.convert_on_host(&Self { address: bytes.as_mut_ptr().expose_provenance() as u64, ..*like }) };
        bytes
    }
}
