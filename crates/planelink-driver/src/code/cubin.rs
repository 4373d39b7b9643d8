//! The kernels of a cubin, from its symbols and `.nv.info` sections.

use std::collections::HashMap;

use object::elf::STT_FUNC;

use super::demands::product;
use super::elf::Elf;
use super::{Demands, Feature, Kernel, Parameter, machine, number, range};

const ENTRY: u8 = 0x10;
/// The only form of record that has a payload.
const SIZED_RECORD: u8 = 4;
const PARAMETER: u8 = 0x17;
/// Used instead when the arguments exceed 4 KiB.
const LARGE_PARAMETER: u8 = 0x45;
const MOST_THREADS: u8 = 0x05;
const EXTERNAL_FUNCTIONS: u8 = 0x0f;
const REQUIRED_BLOCK: u8 = 0x10;
const STACK_BYTES: u8 = 0x12;
const REGISTERS: u8 = 0x2f;
const CLUSTER: u8 = 0x3d;
const EXPLICIT_CLUSTER: u8 = 0x3e;

const REGISTERS_OF_A_BLOCK: u32 = 64 << 10;
/// Where this section exists, each kernel's own shared memory starts with the driver's.
const RESERVED_SECTION: &str = ".nv.shared.reserved.0";
const RESERVED_SHARED_BYTES: u64 = 1024;

pub fn kernels(elf: &Elf<'_>) -> Option<Vec<Kernel>> {
    let infos: HashMap<_, _> = elf
        .sections
        .iter()
        .filter_map(|section| Some((section.name.strip_prefix(b".nv.info.")?, section.data)))
        .collect();
    let entries = elf.symbols()?.into_iter().filter(|symbol| symbol.kind == STT_FUNC && symbol.other & ENTRY != 0);
    let kernels = entries.map(|symbol| Kernel {
        types: Vec::new(),
        name: String::from_utf8_lossy(symbol.name).into_owned(),
        parameters: infos.get(symbol.name).and_then(|info| parameters(info)),
    });
    Some(kernels.collect())
}

/// Each record's attribute and payload, or `None` if one is cut short.
fn records(mut rest: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut records = Vec::new();
    while let [form, attribute, _, _, ..] = *rest {
        let payload = range(rest, 4, if form == SIZED_RECORD { number(rest, 2, 2)? } else { 0 })?;
        records.push((attribute, payload));
        rest = &rest[4 + payload.len()..];
    }
    Some(records)
}

fn parameters(info: &[u8]) -> Option<Vec<Parameter>> {
    let mut found = Vec::new();
    for (attribute, payload) in records(info)? {
        if let PARAMETER | LARGE_PARAMETER = attribute {
            let word = number(payload, 8, 4)? as u32;
            let size = if attribute == PARAMETER { word >> 18 } else { word & 0xffff };
            found.push((number(payload, 4, 2)?, Parameter { offset: number(payload, 6, 2)? as u32, size }));
        }
    }
    found.sort_by_key(|&(ordinal, _)| ordinal);
    found.into_iter().zip(0..).map(|((ordinal, parameter), index)| (ordinal == index).then_some(parameter)).collect()
}

/// The NN of `sm_NN`. It moved up a byte with version 8 of the ABI.
pub fn architecture(image: &[u8]) -> Option<u32> {
    image.get(if *image.get(8)? >= 8 { 49 } else { 48 }).map(|&number| number.into())
}

pub fn demands(image: &[u8], entry: &str) -> Option<Demands> {
    let elf = Elf::parse(image).ok()?;
    let section = |name: &str| elf.sections.iter().find(|section| section.name == name.as_bytes());
    let word = |payload, index: u64| number(payload, 4 * index, 4).map(|word| word as u32);
    let sides = |payload| Some([word(payload, 0)?, word(payload, 1)?, word(payload, 2)?]);

    let reserved = section(RESERVED_SECTION).map_or(0, |_| RESERVED_SHARED_BYTES);
    let shared = section(&format!(".nv.shared.{entry}")).map_or(0, |shared| shared.size.saturating_sub(reserved));
    let mut demands = Demands { shared_bytes: shared.try_into().unwrap_or(u32::MAX), ..Demands::default() };
    for (attribute, payload) in records(section(&format!(".nv.info.{entry}"))?.data)? {
        match attribute {
            MOST_THREADS => demands.limit_threads(product(sides(payload)?)),
            REQUIRED_BLOCK => demands.block = Some(sides(payload)?),
            EXTERNAL_FUNCTIONS => demands.note(Feature::DriverCalls),
            CLUSTER => demands.cluster = Some(sides(payload)?),
            _ => {}
        }
        if let CLUSTER | EXPLICIT_CLUSTER = attribute {
            demands.note(Feature::Clusters);
        }
    }

    // The module's own records each start with the symbol that they are about.
    let symbol = elf.symbols()?.iter().position(|symbol| symbol.name == entry.as_bytes())? as u32;
    for (attribute, payload) in records(section(".nv.info")?.data)? {
        match (attribute, word(payload, 1).filter(|_| word(payload, 0) == Some(symbol))) {
            (STACK_BYTES, Some(u32::MAX)) => demands.note(Feature::UnboundedStack),
            (STACK_BYTES, Some(bytes)) => demands.local_bytes = bytes,
            // A thread gets its registers in eights, and a block its threads in warps.
            (REGISTERS, Some(count @ 1..=255)) => {
                demands.limit_threads(REGISTERS_OF_A_BLOCK / count.next_multiple_of(8) / 32 * 32);
            }
            _ => {}
        }
    }
    machine::scan(section(&format!(".text.{entry}"))?.data, architecture(image)?, &mut demands);
    Some(demands)
}
