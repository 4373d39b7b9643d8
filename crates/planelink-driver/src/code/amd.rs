//! AMD code objects, and clang's bundles of them.

use super::elf::Elf;
use super::msgpack::Value;
use super::{Kernel, Listing, Parameter, merge, number, range, unpack};

pub const MACHINE: u64 = 224;
pub const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_BUNDLE: &[u8] = b"CCOB";

const DAMAGED: &str = "the bundle is truncated or damaged; rebuild it";
const MOST_MEMBERS: u64 = 1024;
const NOTES: u64 = 7;
const METADATA: u64 = 32;

fn described<'a>(elf: &Elf<'a>) -> Option<Value<'a>> {
    let notes = elf.sections.iter().filter(|section| section.kind == NOTES);
    Value::parse(notes.map(|section| section.data).find_map(metadata)?)
}

pub fn kernels(elf: &Elf<'_>) -> Option<Vec<Kernel>> {
    let metadata = described(elf)?;
    let kernel = |kernel: &Value<'_>| {
        Some(Kernel {
            name: kernel.get(".name")?.text()?.to_owned(),
            parameters: parameters(kernel),
            types: Vec::new(),
        })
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

/// A target, and the code for it.
type Member<'a> = (&'a [u8], &'a [u8]);

pub fn members(bytes: &[u8]) -> Result<Vec<Member<'_>>, &'static str> {
    let mut members = Vec::new();
    let mut at = BUNDLE.len() as u64 + 8;
    for _ in 0..number(bytes, at - 8, 8).filter(|&count| count <= MOST_MEMBERS).ok_or(DAMAGED)? {
        let field = |index: u64| number(bytes, at + 8 * index, 8).ok_or(DAMAGED);
        let target = range(bytes, at + 24, field(2)?).ok_or(DAMAGED)?;
        members.push((target, range(bytes, field(0)?, field(1)?).ok_or(DAMAGED)?));
        at += 24 + target.len() as u64;
    }
    Ok(members)
}

pub fn bundle(bytes: &[u8]) -> Listing {
    let mut members = members(bytes)?;
    members.retain(|(target, _)| target.starts_with(b"hip"));
    if members.is_empty() {
        return Err("the bundle holds no code for an AMD GPU; build it with --offload-arch");
    }
    // A member may also be bitcode or SPIR-V, which the runtime finishes.
    let objects = members.iter().filter(|(_, code)| code.starts_with(super::elf::MAGIC));
    let objects = objects.map(|(_, code)| Elf::parse(code)).collect::<Result<Vec<_>, _>>()?;
    Ok(merge(objects.iter().filter_map(kernels).collect()))
}

/// A compressed bundle's data, and its size once unpacked. The first version of the format gives no length to check.
pub fn compressed(bytes: &[u8]) -> Result<(&[u8], u64), &'static str> {
    let width = match number(bytes, 4, 2).ok_or(DAMAGED)? {
        2 => 4,
        3 => 8,
        _ => return Err("this kind of compressed bundle cannot be checked; build it with --no-offload-compress"),
    };
    let header = 16 + 2 * width;
    let length = number(bytes, 8, width).filter(|&length| length > header).ok_or(DAMAGED)?;
    range(bytes, header, length - header).zip(number(bytes, 8 + width, width)).ok_or(DAMAGED)
}

/// The bundle within a compressed one.
pub fn unpacked(bytes: &[u8]) -> Option<Vec<u8>> {
    let (packed, size) = compressed(bytes).ok()?;
    unpack::zstd(packed, size).filter(|bundle| bundle.starts_with(BUNDLE))
}

/// What an image has code for, such as `gfx1100`. A lone object tells only where it has metadata.
pub fn targets(image: &[u8]) -> Vec<String> {
    let processor = |id: &[u8]| {
        let name = str::from_utf8(id).ok()?.split_once("--")?.1.split(':').next()?;
        Some(format!("{name:.40}").escape_debug().to_string()).filter(|name| !name.is_empty())
    };
    if image.starts_with(COMPRESSED_BUNDLE) {
        unpacked(image).map_or(Vec::new(), |bundle| targets(&bundle))
    } else if image.starts_with(BUNDLE) {
        let members = members(image).into_iter().flatten().filter(|(id, _)| id.starts_with(b"hip"));
        members.filter_map(|(id, _)| processor(id)).collect()
    } else {
        let of_object = |elf: Elf<'_>| processor(described(&elf)?.get("amdhsa.target")?.text()?.as_bytes());
        Elf::parse(image).ok().and_then(of_object).into_iter().collect()
    }
}

/// Whether code built for `built` runs on the GPU `target`. The runtime finishes SPIR-V for any.
pub fn runs_on(built: &str, target: &str) -> bool {
    match built.strip_suffix("-generic") {
        // These names cover less than they seem to.
        Some("gfx9") => target.len() == 6 && target.starts_with("gfx90"),
        Some(family @ ("gfx11" | "gfx12")) => {
            let series: &[char] = if family == "gfx11" { &['0', '5'] } else { &['0'] };
            target.strip_prefix(family).is_some_and(|rest| rest.starts_with(series))
        }
        Some(family) => target.starts_with(&family.replace('-', "")),
        None => built == target || built == "amdgcnspirv",
    }
}

#[cfg(test)]
mod tests {
    use super::runs_on;

    #[test]
    fn generic_code_runs_on_its_family_alone() {
        assert!(runs_on("gfx11-generic", "gfx1153") && runs_on("gfx10-3-generic", "gfx1033"));
        assert!(!runs_on("gfx11-generic", "gfx1170") && !runs_on("gfx10-3-generic", "gfx1010"));
        assert!(!runs_on("gfx1030", "gfx1033"));
    }
}
