//! NVIDIA's container of PTX and cubins.

use super::{Listing, cubin, elf, merge, number, ptx, range};

pub const MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();

const DAMAGED: &str = "the fatbin is truncated or damaged; rebuild it";
const PTX: u64 = 1;
const CUBIN: u64 = 2;
/// One flag for each compression method.
const COMPRESSED: u64 = 0xf000;

pub fn kernels(bytes: &[u8]) -> Listing {
    let mut rest = body(bytes).ok_or(DAMAGED)?;
    let mut members = Vec::new();
    while !rest.is_empty() {
        let (kind, flags, payload) = take_member(&mut rest).ok_or(DAMAGED)?;
        members.extend(match kind {
            _ if flags & COMPRESSED != 0 => None,
            PTX => ptx::kernels(payload.split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default(),
            CUBIN if payload.starts_with(elf::MAGIC) => cubin::kernels(&elf::Elf::parse(payload)?),
            _ => None,
        });
    }
    Ok(merge(members))
}

fn body(bytes: &[u8]) -> Option<&[u8]> {
    let header = number(bytes, 6, 2).filter(|&size| size >= 16)?;
    range(bytes, header, number(bytes, 8, 8)?).filter(|body| !body.is_empty())
}

/// The next member's kind, flags and payload.
fn take_member<'a>(rest: &mut &'a [u8]) -> Option<(u64, u64, &'a [u8])> {
    let header = range(rest, 0, number(rest, 4, 4)?)?;
    let payload = range(rest, header.len() as u64, number(header, 8, 8)?)?;
    let compressed_size = number(header, 16, 4)?;
    *rest = &rest[header.len() + payload.len()..];
    (compressed_size <= payload.len() as u64).then_some((number(header, 0, 2)?, number(header, 40, 8)?, payload))
}
