//! NVIDIA's container of PTX and cubins.

use std::borrow::Cow;

use super::{Demands, Kernel, cubin, elf, merge, number, ptx, range, unpack};

pub const MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();

const DAMAGED: &str = "the fatbin is truncated or damaged; rebuild it";
const MOST_MEMBERS: usize = 1024;
const PTX: u64 = 1;
const CUBIN: u64 = 2;
/// One flag for each compression method.
const COMPRESSED: u64 = 0xf000;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

pub struct Member<'a> {
    header: &'a [u8],
    payload: &'a [u8],
}

impl<'a> Member<'a> {
    fn field(&self, offset: u64, width: u64) -> u64 {
        number(self.header, offset, width).unwrap_or(0)
    }

    pub fn is_ptx(&self) -> bool {
        self.field(0, 2) == PTX
    }

    fn is_cubin(&self) -> bool {
        self.field(0, 2) == CUBIN
    }

    /// The NN of `sm_NN` or `compute_NN`.
    pub fn architecture(&self) -> u32 {
        self.field(28, 4) as u32
    }

    fn compression(&self) -> u64 {
        self.field(40, 8) & COMPRESSED
    }

    /// Its code, unless that is damaged or compressed in a way that this version does not know.
    pub fn unpack(&self) -> Option<Cow<'a, [u8]>> {
        let (packed, size) = (range(self.payload, 0, self.field(16, 4))?, self.field(56, 8));
        match self.compression() {
            0 => Some(self.payload.into()),
            LZ4 => unpack::lz4(packed, size).map(Cow::Owned),
            ZSTD => unpack::zstd(packed, size).map(Cow::Owned),
            _ => None,
        }
    }

    fn kernels(&self) -> Option<Vec<Kernel>> {
        let code = self.unpack()?;
        if self.is_ptx() { ptx::kernels(ptx::text(&code)).ok()? } else { cubin::kernels(&elf::Elf::parse(&code).ok()?) }
    }

    fn demands(&self, entry: &str) -> Option<Demands> {
        let code = self.unpack()?;
        if self.is_ptx() { ptx::demands(ptx::text(&code), entry) } else { cubin::demands(&code, entry) }
    }
}

/// Fails unless every member lies within `bytes`, and so does all of each plain cubin.
pub fn members(bytes: &[u8]) -> Result<Vec<Member<'_>>, &'static str> {
    let mut rest = body(bytes).ok_or(DAMAGED)?;
    let mut members = Vec::new();
    while !rest.is_empty() {
        let member = take_member(&mut rest).filter(|_| members.len() < MOST_MEMBERS).ok_or(DAMAGED)?;
        if member.is_cubin() && member.compression() == 0 && member.payload.starts_with(elf::MAGIC) {
            elf::Elf::parse(member.payload)?;
        }
        members.push(member);
    }
    Ok(members)
}

pub fn kernels(bytes: &[u8]) -> Option<Vec<Kernel>> {
    let members = members(bytes).ok()?;
    merge(members.iter().filter(|member| member.is_ptx() || member.is_cubin()).filter_map(Member::kernels).collect())
}

/// Covers each member that the driver could load on a GPU of this architecture, or on any.
pub fn demands(bytes: &[u8], entry: &str, gpu: Option<u32>) -> Option<Demands> {
    let mut members = members(bytes).ok()?;
    members.retain(|member| member.is_ptx() || member.is_cubin());
    if let Some(gpu) = gpu {
        members.retain(|member| member.architecture() <= gpu);
        members.retain(|member| member.is_ptx() || member.architecture() / 10 == gpu / 10);
    }
    members.iter().map(|member| member.demands(entry)).reduce(|one, other| Some(one?.or(other?)))?
}

fn body(bytes: &[u8]) -> Option<&[u8]> {
    let header = number(bytes, 6, 2).filter(|&size| size >= 16)?;
    range(bytes, header, number(bytes, 8, 8)?).filter(|body| !body.is_empty())
}

fn take_member<'a>(rest: &mut &'a [u8]) -> Option<Member<'a>> {
    let header = range(rest, 0, number(rest, 4, 4)?).filter(|header| header.len() >= 48)?;
    let payload = range(rest, header.len() as u64, number(header, 8, 8)?)?;
    *rest = &rest[header.len() + payload.len()..];
    (number(header, 16, 4)? <= payload.len() as u64).then_some(Member { header, payload })
}
