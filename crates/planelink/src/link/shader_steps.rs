//! A program's fills and copies as dispatches of the library's own shader, for a program that has shaders.

use std::sync::Mutex;

use crate::{Argument, Dispatch, Error, Plane, Result, ScratchRange, Shader, error::lock, plan::MOST_VALUE_BYTES};

/// No device asks more of the start of a storage block.
const ALIGNMENT: u64 = 256;
/// Of one dispatch. That is within the least that Vulkan allows of a storage block, and of workgroups.
const MOST_BYTES: u64 = 32 << 20;
const WORKGROUP_BYTES: u64 = 256 * 4;

/// One of the steps in `steps.glsl`.
fn step(name: &'static str, texel_bytes: u32) -> Result<Dispatch> {
    static MADE: Mutex<Vec<((&str, u32), Shader)>> = Mutex::new(Vec::new());
    let mut made = lock(&MADE);
    if let Some((_, shader)) = made.iter().find(|(known, _)| *known == (name, texel_bytes)) {
        return Ok(Dispatch::new(shader));
    }
    let macros = [(name, "1"), ("TEXEL_BYTES", &texel_bytes.to_string())];
    let shader = Shader::glsl_with("fills and copies", include_str!("../../shaders/steps.glsl"), &[], &macros)?;
    Ok(Dispatch::new(&made.push_mut(((name, texel_bytes), shader)).1))
}

/// The whole words around `bytes` of a range from `offset` on, and where in those the bytes start.
fn block(range: &ScratchRange, offset: u64, bytes: u64) -> (ScratchRange, u32) {
    let start = range.start + offset;
    let first = start % ALIGNMENT;
    (range.padded(start - first, (start + bytes).next_multiple_of(16)), first as u32)
}

fn over_bytes(bytes: u64, part: impl Fn(u64, u64) -> Result<Dispatch>) -> Result<Vec<Dispatch>> {
    let dispatch = |offset: u64| {
        let count = MOST_BYTES.min(bytes - offset);
        // A range that is not aligned reaches into one more word.
        Ok(part(offset, count)?.groups([(count + 4).div_ceil(WORKGROUP_BYTES) as u32, 1, 1]))
    };
    (0..bytes).step_by(MOST_BYTES as usize).map(dispatch).collect()
}

pub(super) fn fill(to: &ScratchRange, pattern: u32) -> Result<Vec<Dispatch>> {
    over_bytes(to.bytes()?, |offset, count| {
        let (to, first) = block(to, offset, count);
        Ok(step("FILL_BYTES", 0)?.argument(to).value([first, count as u32, pattern]))
    })
}

pub(super) fn copy_bytes(from: &ScratchRange, to: &ScratchRange) -> Result<Vec<Dispatch>> {
    over_bytes(to.bytes()?, |offset, count| {
        let [(from, source), (to, first)] = [from, to].map(|range| block(range, offset, count));
        Ok(step("COPY_BYTES", 0)?.argument(to).argument(from).value([first, count as u32, source]))
    })
}

pub(super) fn store(name: String, to: &ScratchRange) -> Result<Dispatch> {
    let bytes = to.bytes()?;
    let (to, first) = block(to, 0, bytes);
    let mut dispatch = step("STORE_WORDS", 0)?.argument(to).argument(Argument::frame_value(name));
    if let rest @ [_, ..] = &[0; MOST_VALUE_BYTES][bytes as usize..] {
        dispatch = dispatch.argument(Argument::bytes(rest, 4));
    }
    Ok(Dispatch { ignores_types: true, ..dispatch.value([first, bytes as u32 / 4]) })
}

pub(super) fn clear(plane: Plane, texel: [u8; 16]) -> Result<Dispatch> {
    Ok(step("FILL_TEXELS", 0)?.over(plane).output(plane).value(texel))
}

pub(super) fn copy_texels(from: Plane, to: Plane) -> Result<Dispatch> {
    Ok(step("COPY_TEXELS", 0)?.over(to).input(from).output(to))
}

/// Copies a plane to scratch or from it. Also returns how many bytes of the scratch it can reach.
pub(super) fn copy_dense(
    plane: Plane,
    range: &ScratchRange,
    texel_bytes: u32,
    (to_scratch, storage_bytes): (bool, u64),
) -> Result<(Dispatch, u64)> {
    let bytes = range.bytes()?.min(storage_bytes - 2 * ALIGNMENT);
    if bytes < texel_bytes.into() {
        return Err(Error::invalid(format!("no texel fits in {bytes} bytes of scratch")));
    }
    let (range, first) = block(range, 0, bytes);
    let dispatch = match to_scratch {
        true => step("TO_SCRATCH", texel_bytes)?.input(plane),
        false => step("FROM_SCRATCH", texel_bytes)?.output(plane),
    };
    Ok((dispatch.over(plane).argument(range).value(first), bytes))
}
