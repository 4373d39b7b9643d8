//! As much of 64-bit little-endian ELF as GPU modules need.

use super::{number, range};

pub const MAGIC: &[u8] = b"\x7fELF";

const SYMBOLS: u64 = 2;
const NO_BITS: u64 = 8;
/// Above this, NVIDIA has types that take no room in the file either.
const FIRST_VENDOR_TYPE: u64 = 0x7000_0000;

pub struct Elf<'a> {
    pub machine: u64,
    pub sections: Vec<Section<'a>>,
}

pub struct Section<'a> {
    pub name: &'a [u8],
    pub kind: u64,
    pub data: &'a [u8],
    /// It counts even where the section takes no room in the file.
    pub size: u64,
    link: u64,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub info: u8,
    pub other: u8,
    pub value: u64,
}

fn string(table: &[u8], offset: u64) -> Option<&[u8]> {
    Some(std::ffi::CStr::from_bytes_until_nul(table.get(offset as usize..)?).ok()?.to_bytes())
}

impl<'a> Elf<'a> {
    /// Fails unless every table, segment and section lies within `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, &'static str> {
        if bytes.get(4..6).is_some_and(|class| class != [2, 1]) {
            return Err("this ELF file is not 64-bit little-endian, so it is not a GPU module");
        }
        Self::read(bytes).ok_or("the ELF file is truncated or damaged; rebuild it")
    }

    fn read(bytes: &'a [u8]) -> Option<Self> {
        let field = |offset, width| number(bytes, offset, width);
        let table = |offset, size: u64, count: u64, expected| {
            (count == 0 || size == expected).then_some(())?;
            Some(range(bytes, offset, size * count)?.chunks_exact(expected as usize))
        };
        for segment in table(field(32, 8)?, field(54, 2)?, field(56, 2)?, 56)? {
            range(bytes, number(segment, 8, 8)?, number(segment, 32, 8)?)?;
        }
        let headers: Vec<_> = table(field(40, 8)?, field(58, 2)?, field(60, 2)?, 64)?.collect();
        let data = |header| range(bytes, number(header, 24, 8)?, number(header, 32, 8)?);
        let names = data(headers.get(field(62, 2)? as usize)?)?;
        let sections = headers.iter().map(|&header| {
            let kind = number(header, 4, 4)?;
            let data = match kind {
                NO_BITS => &[],
                _ if kind > FIRST_VENDOR_TYPE => data(header).unwrap_or_default(),
                _ => data(header)?,
            };
            let (size, link) = (number(header, 32, 8)?, number(header, 40, 4)?);
            Some(Section { name: string(names, number(header, 0, 4)?)?, kind, data, size, link })
        });
        Some(Self { machine: field(18, 2)?, sections: sections.collect::<Option<_>>()? })
    }

    pub fn symbols(&self) -> Option<Vec<Symbol<'a>>> {
        let table = self.sections.iter().find(|section| section.kind == SYMBOLS)?;
        let names = self.sections.get(table.link as usize)?.data;
        let symbol = |raw| {
            let (name, value) = (string(names, number(raw, 0, 4)?)?, number(raw, 8, 8)?);
            Some(Symbol { name, info: raw[4], other: raw[5], value })
        };
        table.data.chunks_exact(24).map(symbol).collect()
    }

    /// The names of its variables, without AMD's kernel descriptors and NVIDIA's own bookkeeping.
    pub fn variables(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        const OBJECT: u8 = 1;
        const CUDA_OBJECT: u8 = 13;
        let objects =
            self.symbols().into_iter().flatten().filter(|symbol| matches!(symbol.info & 0xf, OBJECT | CUDA_OBJECT));
        let names = objects.filter_map(|symbol| str::from_utf8(symbol.name).ok());
        names.filter(|name| !name.ends_with(".kd") && !name.starts_with(".nv."))
    }
}
