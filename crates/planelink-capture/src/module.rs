//! Looks inside modules, compressed ones too: what they run on, and the names of their variables.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use object::LittleEndian;
use object::read::elf::FileHeader;
use planelink_driver::{Api, Code, CodeKind};
use serde::Serialize;

use crate::check::MOST_MODULE_BYTES;
use crate::error::{OnPath, refused};
use crate::{Parameter, Result};

const ELF: &[u8] = b"\x7fELF";
const FATBIN: &[u8] = &0xba55_ed50_u32.to_le_bytes();
const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE: &[u8] = b"CCOB";
const MOST_MEMBERS: usize = 1024;
const MOST_UNPACKED_BYTES: u64 = 512 << 20;

/// What kind of code a module holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ModuleInfo {
    /// The usual ending of such a file: `ptx`, `cubin`, `fatbin` or `co`, or `bin` for what this version does not know.
    pub kind: &'static str,
    /// Without PTX, a module runs only on the kinds of GPU that it has machine code for.
    pub has_ptx: bool,
    /// Those kinds, such as `sm_90`, where the module names them plainly.
    pub machine_code: Vec<String>,
}

impl ModuleInfo {
    pub(crate) fn of(image: &[u8]) -> Self {
        let (kind, has_ptx, mut machine_code): (_, _, Vec<String>) = if image.starts_with(FATBIN) {
            let machine = fatbin(image).filter(|member| !member.is_ptx()).map(|member| member.field::<4>(28));
            ("fatbin", fatbin(image).any(|member| member.is_ptx()), machine.map(|sm| format!("sm_{sm}")).collect())
        } else if image.starts_with(ELF) && number::<2>(image, 18) == Some(190) {
            // The architecture moved up a byte with version 8 of the ABI.
            let sm = number::<1>(image, if image[8] >= 8 { 49 } else { 48 });
            ("cubin", false, sm.map(|sm| format!("sm_{sm}")).into_iter().collect())
        } else if [ELF, BUNDLE, COMPRESSED_BUNDLE].iter().any(|magic| image.starts_with(magic)) {
            let target =
                |(name, _): (&[u8], _)| Some(format!("gfx{:.40}", str::from_utf8(name).ok()?.split_once("gfx")?.1));
            ("co", false, bundle(image).filter_map(target).map(|name| name.escape_debug().collect()).collect())
        } else if image.windows(8).any(|word| word == b".version") {
            ("ptx", true, Vec::new())
        } else {
            ("bin", false, Vec::new())
        };
        machine_code.sort_by_key(|name| (name.len(), name.clone()));
        machine_code.dedup();
        Self { kind, has_ptx, machine_code }
    }
}

/// Reads and checks a module's file.
pub fn read(path: &Path) -> Result<Code> {
    let metadata = std::fs::metadata(path).on("read", path)?;
    if !metadata.is_file() || metadata.len() > MOST_MODULE_BYTES {
        return Err(refused!("{} is not a module: it is not a file of at most 1 GiB", path.display()));
    }
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let advice = if extension == "cu" || extension == "hip" {
        "; compile it first, with nvcc -ptx or hipcc --genco"
    } else {
        ""
    };
    Code::new(&std::fs::read(path).on("read", path)?).map_err(|why| refused!("{}: {why}{advice}", path.display()))
}

/// The API whose drivers load this kind of code.
pub fn api(code: &Code) -> Api {
    if code.kind() == CodeKind::AmdCodeObject { Api::Hip } else { Api::Cuda }
}

/// A kernel's parameters, if the module says.
pub fn parameters(image: &[u8], kernel: &str) -> Option<Vec<Parameter>> {
    let found = members(image).find_map(|member| {
        let is_binary = member.starts_with(ELF) || member.starts_with(BUNDLE);
        let code = if is_binary { &member[..] } else { member.split(|&byte| byte == 0).next()? };
        Code::new(code).ok()?.parameters(kernel)
    })?;
    Some(found.iter().map(|found| Parameter { offset: found.offset, size: found.size }).collect())
}

/// Every name that may be a variable's. The driver says which are.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only the recorder asks"))]
pub fn variable_names(image: &[u8]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for member in members(image) {
        if member.starts_with(ELF) {
            names.extend(elf_variables(&member).into_iter().flatten());
        } else if member.starts_with(BUNDLE) {
            names.extend(bundle(&member).filter_map(|(_, code)| elf_variables(code)).flatten());
        } else {
            names.extend(ptx_variables(&String::from_utf8_lossy(&member)));
        }
    }
    names.retain(|name| !name.is_empty() && !name.contains(char::is_control));
    names
}

fn elf_variables(code: &[u8]) -> Option<Vec<String>> {
    const CUDA_OBJECT: u8 = 13;
    let header = object::elf::FileHeader64::<LittleEndian>::parse(code).ok()?;
    let table = header.sections(LittleEndian, code).ok()?.symbols(LittleEndian, code, object::elf::SHT_SYMTAB).ok()?;
    let variables = table.iter().filter(|symbol| matches!(symbol.st_type(), object::elf::STT_OBJECT | CUDA_OBJECT));
    let names = variables.filter_map(|symbol| str::from_utf8(table.symbol_name(LittleEndian, symbol).ok()?).ok());
    // AMD's kernel descriptors, and NVIDIA's own bookkeeping.
    Some(names.filter(|name| !name.ends_with(".kd") && !name.starts_with(".nv.")).map(String::from).collect())
}

fn ptx_variables(text: &str) -> Vec<String> {
    let in_name = |letter: char| letter.is_ascii_alphanumeric() || "_$%".contains(letter);
    let mut names = Vec::new();
    for statement in text.split(';').filter(|statement| statement.contains(".global") || statement.contains(".const")) {
        let code = statement.lines().flat_map(|line| line.split("//").next());
        let mut words = code.flat_map(str::split_whitespace).take_while(|word| !matches!(*word, ".param" | "="));
        if words.any(|word| matches!(word, ".global" | ".const")) {
            let declared = words.filter(|word| word.starts_with(|first: char| in_name(first) && !first.is_numeric()));
            names.extend(declared.filter_map(|word| word.split(|letter| !in_name(letter)).next().map(String::from)));
        }
    }
    names
}

fn number<const BYTES: usize>(bytes: &[u8], offset: u64) -> Option<u64> {
    Some(part(bytes, offset, BYTES as u64)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

/// The module itself, or each thing that it wraps, unpacked.
fn members(image: &[u8]) -> Box<dyn Iterator<Item = Cow<'_, [u8]>> + '_> {
    if image.starts_with(FATBIN) {
        Box::new(fatbin(image).filter_map(|member| member.unpack()))
    } else if image.starts_with(COMPRESSED_BUNDLE) {
        Box::new(unpack_bundle(image).map(Cow::Owned).into_iter())
    } else {
        Box::new(std::iter::once(image.into()))
    }
}

fn unpack_bundle(image: &[u8]) -> Option<Vec<u8>> {
    let (size, start) = match number::<2>(image, 4)? {
        2 => (number::<4>(image, 12)?, 24),
        _ => (number::<8>(image, 16)?, 32),
    };
    zstd::bulk::decompress(image.get(start..)?, size.min(MOST_UNPACKED_BYTES) as usize).ok()
}

struct Member<'a> {
    header: &'a [u8],
    payload: &'a [u8],
}

impl<'a> Member<'a> {
    fn field<const BYTES: usize>(&self, offset: u64) -> u64 {
        number::<BYTES>(self.header, offset).unwrap_or(0)
    }

    fn is_ptx(&self) -> bool {
        self.field::<2>(0) == 1
    }

    fn unpack(&self) -> Option<Cow<'a, [u8]>> {
        const LZ4: u64 = 0x2000;
        const ZSTD: u64 = 0x8000;
        let (packed, size) = (part(self.payload, 0, self.field::<4>(16)), self.field::<8>(56).min(MOST_UNPACKED_BYTES));
        match self.field::<8>(40) & 0xf000 {
            0 => Some(self.payload.into()),
            LZ4 => lz4_flex::decompress(packed?, size as usize).ok().map(Cow::Owned),
            ZSTD => zstd::bulk::decompress(packed?, size as usize).ok().map(Cow::Owned),
            _ => None,
        }
    }
}

fn fatbin(image: &[u8]) -> impl Iterator<Item = Member<'_>> {
    let mut rest = number::<2>(image, 6).and_then(|start| part(image, start, number::<8>(image, 8)?));
    let next = move || {
        let bytes = rest?;
        let header = part(bytes, 0, number::<4>(bytes, 4)?)?;
        let payload = part(bytes, header.len() as u64, number::<8>(header, 8)?)?;
        rest = bytes.get(header.len() + payload.len()..);
        Some(Member { header, payload })
    };
    std::iter::from_fn(next).take(MOST_MEMBERS)
}

/// The target and the code of each entry.
fn bundle(image: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let count = number::<8>(image, 24).filter(|_| image.starts_with(BUNDLE)).unwrap_or(0);
    (0..count).take(MOST_MEMBERS).scan(32, |at, _| {
        let name = part(image, *at + 24, number::<8>(image, *at + 16)?)?;
        let code = part(image, number::<8>(image, *at)?, number::<8>(image, *at + 8)?)?;
        *at += 24 + name.len() as u64;
        Some((name, code))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PTX: &str = ".version 7.0\n.target sm_52\n// .global .u32 remark;\n\
        .visible .global .align 4 .u32 counter = 7;\n.const .align 4 .b8 table[4] = {1, 2, 3, 4};\n\
        .global .attribute(.managed) .u64 a, b;\n\
        .visible .entry k(.param .u32 n, .param .u64 .ptr .global .align 1 p)\n{\nld.global.u32 %r1, [counter];\nret;\n}\n";

    fn fatbin_of(kind: u8, flags: u64, payload: &[u8]) -> Vec<u8> {
        let mut header = [0_u64; 8];
        let size = payload.len() as u64;
        (header[0], header[1], header[2], header[3]) = (u64::from(kind) | 64 << 32, size, size, 90 << 32);
        (header[5], header[7]) = (flags, PTX.len() as u64);
        [FATBIN, &[1, 0, 16, 0], &(64 + size).to_le_bytes(), header.map(u64::to_le_bytes).as_flattened(), payload]
            .concat()
    }

    #[test]
    fn variables_and_parameters_are_found_however_the_code_is_packed() {
        let text = PTX.as_bytes();
        let (lz4, zstd) = (lz4_flex::compress(text), zstd::bulk::compress(text, 1).unwrap());
        for image in [text.to_vec(), fatbin_of(1, 0, text), fatbin_of(1, 0x2000, &lz4), fatbin_of(1, 0x8000, &zstd)] {
            assert_eq!(Vec::from_iter(variable_names(&image)), ["a", "b", "counter", "table"]);
            let expected = [Parameter { offset: 0, size: 4 }, Parameter { offset: 8, size: 8 }];
            assert_eq!(parameters(&image, "k").unwrap(), expected);
            assert!(ModuleInfo::of(&image).has_ptx);
        }
    }

    #[test]
    fn a_fatbin_of_machine_code_names_its_gpu() {
        let info = ModuleInfo::of(&fatbin_of(2, 0, ELF));
        assert_eq!((info.has_ptx, info.machine_code), (false, vec!["sm_90".into()]));
    }

    #[test]
    fn no_changed_or_missing_byte_causes_a_panic() {
        let whole = fatbin_of(1, 0x8000, &zstd::bulk::compress(PTX.as_bytes(), 1).unwrap());
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 0xff;
            for image in [&whole[..at], &changed] {
                let _ = (ModuleInfo::of(image), variable_names(image), parameters(image, "k"));
            }
        }
    }
}
