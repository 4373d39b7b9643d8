//! What a capture says of its modules.

use std::path::Path;

use planelink_driver::{Api, Code, CodeKind, Context, Survey, decode_text};
use serde::Serialize;

use crate::check::MOST_MODULE_BYTES;
use crate::error::{OnPath, refused};
use crate::{Parameter, Result};

/// The oldest that NVRTC 13 accepts.
const ZLUDA_ARCHITECTURE: &str = "sm_75";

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
        let Survey { kind, has_ptx, machine_code, .. } = Survey::of(image);
        let kind = match kind {
            Some(CodeKind::Ptx) => "ptx",
            Some(CodeKind::Cubin) => "cubin",
            Some(CodeKind::Fatbin) => "fatbin",
            Some(CodeKind::AmdCodeObject) => "co",
            _ => "bin",
        };
        Self { kind, has_ptx, machine_code }
    }
}

/// Whether a module's file is CUDA or HIP source.
pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("cu") || ending.eq_ignore_ascii_case("hip"))
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    let metadata = std::fs::metadata(path).on("read", path)?;
    if !metadata.is_file() || metadata.len() > MOST_MODULE_BYTES {
        return Err(refused!("{} is not a module: it is not a file of at most 1 GiB", path.display()));
    }
    std::fs::read(path).on("read", path)
}

/// Reads and checks a module's file.
pub fn read(path: &Path) -> Result<Code> {
    let (bytes, advice) =
        (contents(path)?, if is_source(path) { "; compile it first, with nvcc -ptx or hipcc --genco" } else { "" });
    Code::new(&bytes).map_err(|why| refused!("{}: {why}{advice}", path.display()))
}

/// Compiles a source file for a context's GPU.
pub fn compile(path: &Path, headers: &[(String, String)], context: &Context) -> Result<Code> {
    let (api, headers) =
        (context.driver().api(), Vec::from_iter(headers.iter().map(|(name, text)| (&**name, &**text))));
    let architecture = if api == Api::Zluda { ZLUDA_ARCHITECTURE } else { &context.device().architecture };
    Ok(planelink_driver::compile(api, &decode_text(&contents(path)?), &path.to_string_lossy(), &headers, architecture)?)
}

/// The API whose drivers load this kind of code.
pub fn api(code: &Code) -> Api {
    if code.kind() == CodeKind::AmdCodeObject { Api::Hip } else { Api::Cuda }
}

/// A kernel's parameters, if the module says.
pub fn parameters(code: &Code, kernel: &str) -> Option<Vec<Parameter>> {
    Some(code.parameters(kernel)?.iter().map(|found| Parameter { offset: found.offset, size: found.size }).collect())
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
        [
            &0xba55_ed50_u32.to_le_bytes()[..],
            &[1, 0, 16, 0],
            &(64 + size).to_le_bytes(),
            header.map(u64::to_le_bytes).as_flattened(),
            payload,
        ]
        .concat()
    }

    #[test]
    fn variables_and_parameters_are_found_however_the_code_is_packed() {
        let text = PTX.as_bytes();
        let (lz4, zstd) = (lz4_flex::compress(text), zstd::bulk::compress(text, 1).unwrap());
        for image in [text.to_vec(), fatbin_of(1, 0, text), fatbin_of(1, 0x2000, &lz4), fatbin_of(1, 0x8000, &zstd)] {
            assert_eq!(Vec::from_iter(Survey::variables(&image)), ["a", "b", "counter", "table"]);
            let expected = [Parameter { offset: 0, size: 4 }, Parameter { offset: 8, size: 8 }];
            assert_eq!(parameters(&Code::new(&image).unwrap(), "k").unwrap(), expected);
            assert!(ModuleInfo::of(&image).has_ptx);
        }
    }

    #[test]
    fn a_fatbin_of_machine_code_names_its_gpu() {
        let info = ModuleInfo::of(&fatbin_of(2, 0, b"code"));
        assert_eq!((info.has_ptx, info.machine_code), (false, vec!["sm_90".into()]));
    }

    #[test]
    fn no_changed_or_missing_byte_causes_a_panic() {
        let whole = fatbin_of(1, 0x8000, &zstd::bulk::compress(PTX.as_bytes(), 1).unwrap());
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 0xff;
            for image in [&whole[..at], &changed] {
                let _ = (
                    ModuleInfo::of(image),
                    Survey::variables(image),
                    Code::new(image).map(|code| parameters(&code, "k")),
                );
            }
        }
    }
}
