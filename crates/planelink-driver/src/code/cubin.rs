//! The kernels of a cubin, from its symbols and `.nv.info` sections.

use std::collections::HashMap;

use super::elf::Elf;
use super::{Kernel, Parameter, number, range};

pub const MACHINE: u64 = 190;

const FUNCTION: u8 = 2;
const ENTRY: u8 = 0x10;
/// The only form of record that has a payload.
const SIZED_RECORD: u8 = 4;
const PARAMETER: u8 = 0x17;
/// Used instead when the arguments exceed 4 KiB.
const LARGE_PARAMETER: u8 = 0x45;

pub fn kernels(elf: &Elf<'_>) -> Option<Vec<Kernel>> {
    let infos: HashMap<_, _> = elf
        .sections
        .iter()
        .filter_map(|section| Some((section.name.strip_prefix(b".nv.info.")?, section.data)))
        .collect();
    let entries =
        elf.symbols()?.into_iter().filter(|symbol| symbol.info & 0xf == FUNCTION && symbol.other & ENTRY != 0);
    let kernels = entries.map(|symbol| Kernel {
        name: String::from_utf8_lossy(symbol.name).into_owned(),
        parameters: infos.get(symbol.name).and_then(|info| parameters(info)),
    });
    Some(kernels.collect())
}

fn parameters(mut records: &[u8]) -> Option<Vec<Parameter>> {
    let mut found = Vec::new();
    while let [form, attribute, _, _, ..] = *records {
        let payload = range(records, 4, if form == SIZED_RECORD { number(records, 2, 2)? } else { 0 })?;
        if let PARAMETER | LARGE_PARAMETER = attribute {
            let word = number(payload, 8, 4)? as u32;
            let size = if attribute == PARAMETER { word >> 18 } else { word & 0xffff };
            found.push((number(payload, 4, 2)?, Parameter { offset: number(payload, 6, 2)? as u32, size }));
        }
        records = &records[4 + payload.len()..];
    }
    found.sort_by_key(|&(ordinal, _)| ordinal);
    found.into_iter().zip(0..).map(|((ordinal, parameter), index)| (ordinal == index).then_some(parameter)).collect()
}
