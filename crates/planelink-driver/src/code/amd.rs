//! AMD code objects, and clang's bundles of them.

use rmpv::ValueRef;

use super::elf::Elf;
use super::{Kernel, Listing, Parameter, merge, number, range, unpack};

pub const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_BUNDLE: &[u8] = b"CCOB";

const DAMAGED: &str = "the bundle is truncated or damaged; rebuild it";
const MOST_MEMBERS: u64 = 1024;
/// The type of the note that describes the kernels, in MessagePack.
const METADATA: u32 = 32;
/// The metadata nests five deep, and `rmpv` counts each level twice. This keeps a damaged file from overflowing the stack.
const MOST_DEPTH: usize = 32;

fn described<'a>(elf: &Elf<'a>) -> Option<ValueRef<'a>> {
    rmpv::decode::read_value_ref_with_max_depth(&mut elf.note(METADATA)?, MOST_DEPTH).ok()
}

fn field<'v, 'a>(map: &'v ValueRef<'a>, key: &str) -> Option<&'v ValueRef<'a>> {
    let ValueRef::Map(fields) = map else { return None };
    fields.iter().find(|(name, _)| text(name) == Some(key)).map(|(_, value)| value)
}

fn text<'a>(value: &ValueRef<'a>) -> Option<&'a str> {
    if let ValueRef::String(text) = value { text.into_str() } else { None }
}

pub fn kernels(elf: &Elf<'_>) -> Option<Vec<Kernel>> {
    let metadata = described(elf)?;
    let kernel = |kernel: &ValueRef<'_>| {
        let name = text(field(kernel, ".name")?)?.to_owned();
        Some(Kernel { name, parameters: parameters(kernel), types: Vec::new() })
    };
    field(&metadata, "amdhsa.kernels")?.as_array()?.iter().map(kernel).collect()
}

/// The runtime supplies the hidden arguments, which follow the kernel's own.
fn parameters(kernel: &ValueRef<'_>) -> Option<Vec<Parameter>> {
    let arguments = field(kernel, ".args").and_then(ValueRef::as_array).into_iter().flatten();
    let hidden = |argument: &ValueRef<'_>| Some(text(field(argument, ".value_kind")?)?.starts_with("hidden_"));
    let parameter = |argument: &ValueRef<'_>| {
        let word = |key| field(argument, key)?.as_u64()?.try_into().ok();
        Some(Parameter { offset: word(".offset")?, size: word(".size")? })
    };
    arguments.filter(|argument| hidden(argument) != Some(true)).map(parameter).collect()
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
        let of_object = |elf: Elf<'_>| processor(text(field(&described(&elf)?, "amdhsa.target")?)?.as_bytes());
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
