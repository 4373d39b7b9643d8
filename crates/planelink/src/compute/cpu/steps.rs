//! The kernels of kernels/bytes.cu and kernels/texels.cu, in Rust, so that building the library needs no C++ compiler.
//!
//! Each is given arguments that were laid over its parameters, and that name memory which the launch has to itself.

use std::ops::Range;

use bytemuck::Pod;
use planelink_driver::Parameter;

use crate::{
    Format, Module,
    plan::{CpuCode, CpuKernel, KernelPlane, Threads},
};

const PLANE: u32 = size_of::<KernelPlane>() as u32;

pub(crate) fn step_kernels() -> Module {
    let kernel = |name: &str, sizes: &[u32], run| {
        let place = |end: &mut u32, size: &u32| Some(Parameter::new(std::mem::replace(end, *end + size), *size));
        (name.to_owned(), Ok(CpuKernel { parameters: sizes.iter().scan(0, place).collect(), run }))
    };
    let kernels = vec![
        kernel("fill_bytes", &[8, 8, 4], fill_bytes),
        kernel("copy_bytes", &[8, 8, 8], copy_bytes),
        kernel("store_words", &[8, 128, 4], store_words),
        kernel("fill_texels", &[PLANE, 16], fill_texels),
        kernel("copy_texels", &[PLANE, PLANE], copy_texels),
    ];
    CpuCode::new(kernels, None).into()
}

/// Reads the argument at the cursor, and moves past it.
unsafe fn next<T: Pod>(cursor: &mut *const u8) -> T {
    // SAFETY: see the module.
    unsafe { std::mem::replace(cursor, cursor.add(size_of::<T>())).cast::<T>().read_unaligned() }
}

fn pointer(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// The bytes of a range that some threads have, at 16 each.
fn share(threads: &Threads, bytes: u64) -> Range<u64> {
    bytes.min(u64::from(threads.first[0]) * 16)..bytes.min(u64::from(threads.end[0]) * 16)
}

unsafe extern "C" fn fill_bytes(mut arguments: *const u8, threads: &Threads) {
    // SAFETY: see the module.
    unsafe {
        let (to, bytes, pattern): (u64, _, [u8; 4]) =
            (next(&mut arguments), next(&mut arguments), next(&mut arguments));
        let part = share(threads, bytes);
        let part = std::slice::from_raw_parts_mut(pointer(to + part.start), (part.end - part.start) as usize);
        let (words, rest) = part.as_chunks_mut();
        words.fill(pattern);
        rest.copy_from_slice(&pattern[..rest.len()]);
    }
}

unsafe extern "C" fn copy_bytes(mut arguments: *const u8, threads: &Threads) {
    // SAFETY: see the module.
    unsafe {
        let [from, to, bytes]: [u64; 3] = next(&mut arguments);
        let part = share(threads, bytes);
        pointer(to + part.start).copy_from_nonoverlapping(pointer(from + part.start), (part.end - part.start) as usize);
    }
}

unsafe extern "C" fn store_words(mut arguments: *const u8, threads: &Threads) {
    // SAFETY: see the module.
    unsafe {
        let (to, words, count): (u64, [u32; 32], u32) =
            (next(&mut arguments), next(&mut arguments), next(&mut arguments));
        for (index, word) in
            words.iter().enumerate().take(threads.end[0].min(count) as usize).skip(threads.first[0] as usize)
        {
            pointer(to).cast::<u32>().add(index).write(*word);
        }
    }
}

unsafe extern "C" fn fill_texels(mut arguments: *const u8, threads: &Threads) {
    // SAFETY: see the module.
    unsafe {
        let (to, texel) = (Texels::new(next(&mut arguments)), next(&mut arguments));
        to.places(threads).for_each(|place| to.write(place, &texel));
    }
}

unsafe extern "C" fn copy_texels(mut arguments: *const u8, threads: &Threads) {
    // SAFETY: see the module. The planes have one size.
    unsafe {
        let [from, to] = next::<[KernelPlane; 2]>(&mut arguments).map(Texels::new);
        for place in to.places(threads) {
            let mut texel = from.read(place);
            if from.format != to.format {
                to.format.encode(from.format.decode(&texel), &mut texel);
            }
            to.write(place, &texel);
        }
    }
}

struct Texels {
    plane: KernelPlane,
    format: Format,
    /// The bytes of a texel that lie together: all, or one channel's.
    piece: usize,
}

impl Texels {
    fn new(plane: KernelPlane) -> Self {
        let format =
            Format::ALL.iter().copied().find(|format| *format as u16 == plane.format).unwrap_or(Format::R8Unorm);
        let piece = format.texel_bytes() / if plane.channel_stride == 0 { 1 } else { format.channels() };
        Self { plane, format, piece: piece as usize }
    }

    fn places(&self, threads: &Threads) -> impl Iterator<Item = [u32; 2]> {
        let columns = threads.first[0]..threads.end[0].min(self.plane.width);
        (threads.first[1]..threads.end[1].min(self.plane.height))
            .flat_map(move |y| columns.clone().map(move |x| [x, y]))
    }

    /// Where each piece of a texel is, in memory and within the texel.
    fn pieces(&self, [x, y]: [u32; 2]) -> impl Iterator<Item = (*mut u8, usize)> {
        let first = self.plane.address + u64::from(y) * u64::from(self.plane.pitch) + u64::from(x) * self.piece as u64;
        let offsets = (0..self.format.texel_bytes() as usize).step_by(self.piece);
        (0..).map(move |channel| pointer(first + channel * self.plane.channel_stride)).zip(offsets)
    }

    unsafe fn read(&self, place: [u32; 2]) -> [u8; 16] {
        let mut texel = [0; 16];
        for (piece, offset) in self.pieces(place) {
            // SAFETY: the caller gives a place within the plane.
            unsafe { piece.copy_to_nonoverlapping(texel[offset..].as_mut_ptr(), self.piece) };
        }
        texel
    }

    unsafe fn write(&self, place: [u32; 2], texel: &[u8; 16]) {
        for (piece, offset) in self.pieces(place) {
            // SAFETY: the caller gives a place within the plane.
            unsafe { piece.copy_from_nonoverlapping(texel[offset..].as_ptr(), self.piece) };
        }
    }
}
