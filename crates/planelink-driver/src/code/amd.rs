//! AMD code objects, and clang's bundles of them.

use super::elf::Elf;
use super::msgpack::Value;
use super::{Kernel, Listing, Parameter, merge, number, range};

pub const MACHINE: u64 = 224;
pub const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_BUNDLE: &[u8] = b"CCOB";

const DAMAGED: &str = "the bundle is truncated or damaged; rebuild it";
const NOTES: u64 = 7;
const METADATA: u64 = 32;

pub fn kernels(elf: &Elf<'_>) -> Option<Vec<Kernel>> {
    let notes = elf.sections.iter().filter(|section| section.kind == NOTES);
    let metadata = Value::parse(notes.map(|section| section.data).find_map(metadata)?)?;
    let kernel = |kernel: &Value<'_>| {
        Some(Kernel { name: kernel.get(".name")?.text()?.to_owned(), parameters: parameters(kernel) })
    };
    metadata.get("amdhsa.kernels")?.items()?.iter().map(kernel).collect()
}

fn metadata(mut notes: &[u8]) -> Option<&[u8]> {
    loop {
        let (start, size) = (12 + number(notes, 0, 4)?.next_multiple_of(4), number(notes, 4, 4)?);
        if number(notes, 8, 4)? == METADATA {
            return range(notes, start, size);
        }
        notes = notes.get((start + size.next_multiple_of(4)) as usize..)?;
    }
}

/// The runtime supplies the hidden arguments, which follow the kernel's own.
fn parameters(kernel: &Value<'_>) -> Option<Vec<Parameter>> {
    let arguments = kernel.get(".args").and_then(Value::items).unwrap_or_default();
    let hidden = |argument: &Value<'_>| Some(argument.get(".value_kind")?.text()?.starts_with("hidden_"));
    let parameter = |argument: &Value<'_>| {
        Some(Parameter { offset: argument.get(".offset")?.number()?, size: argument.get(".size")?.number()? })
    };
    arguments.iter().filter(|argument| hidden(argument) != Some(true)).map(parameter).collect()
}

pub fn bundle(bytes: &[u8]) -> Listing {
    let mut members = Vec::new();
    let mut found = false;
    let mut at = BUNDLE.len() as u64 + 8;
    for _ in 0..number(bytes, at - 8, 8).ok_or(DAMAGED)? {
        let field = |index: u64| number(bytes, at + 8 * index, 8).ok_or(DAMAGED);
        let target = range(bytes, at + 24, field(2)?).ok_or(DAMAGED)?;
        let member = range(bytes, field(0)?, field(1)?).ok_or(DAMAGED)?;
        at += 24 + target.len() as u64;
        if target.starts_with(b"hip") {
            found = true;
            // A member may also be bitcode or SPIR-V, which the runtime finishes.
            if member.starts_with(super::elf::MAGIC) {
                members.extend(kernels(&Elf::parse(member)?));
            }
        }
    }
    if found {
        Ok(merge(members))
    } else {
        Err("the bundle holds no code for an AMD GPU; build it with --offload-arch")
    }
}

/// Only the length can be checked, and the first version of the format does not give one.
pub fn compressed_bundle(bytes: &[u8]) -> Listing {
    let width = match number(bytes, 4, 2).ok_or(DAMAGED)? {
        2 => 4,
        3 => 8,
        _ => return Err("this kind of compressed bundle cannot be checked; build it with --no-offload-compress"),
    };
    let header = 16 + 2 * width;
    number(bytes, 8, width).filter(|&length| length > header && length <= bytes.len() as u64).ok_or(DAMAGED)?;
    Ok(None)
}
