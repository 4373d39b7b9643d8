//! Reads just enough of a module to know whom it is for, and which entries it has.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::AtomicU32;

use super::needs::{DEFAULT_SHARED, Needs};
use super::{Parameter, pack};
use crate::ledger::Object;
use crate::machine::Machine;

pub(crate) const AMD_ARCHITECTURE: &str = "gfx1100";
const AMD_ARCHITECTURE_FLAG: u8 = 0x41;
const ELF_MAGIC: &[u8] = b"\x7fELF";
const FATBIN_MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();
const FATBIN_WRAPPER_MAGIC: &[u8] = &0x4662_43b1_u32.to_le_bytes();
const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Ptx,
    Cubin,
    Fatbin,
    /// A code object or a bundle of them.
    Amd,
    Unknown,
}

pub(crate) struct Code(pub Vec<u8>);

pub(crate) struct Function {
    pub name: String,
    pub layout: Vec<Range<usize>>,
    /// The module or library that it came from.
    pub module: u64,
    pub needs: Needs,
    /// The most dynamic shared memory that CUDA gives it on a stream.
    pub shared_limit: AtomicU32,
}

impl Object for Function {
    const KIND: &'static str = "function";
}

impl Function {
    pub(crate) fn argument_bytes(&self) -> usize {
        self.layout.last().map_or(0, |last| last.end)
    }
}

impl Code {
    /// Copies an image that comes with no length, trusting its headers as the drivers do.
    ///
    /// # Safety
    /// `image` is a whole binary module, or ends with a NUL.
    pub(crate) unsafe fn at(image: *const u8) -> Self {
        // SAFETY: no magic holds a NUL, so a comparison stops within the image; the headers then describe it.
        unsafe {
            let starts_with = |magic: &[u8]| magic.iter().enumerate().all(|(at, byte)| *image.add(at) == *byte);
            let wide = |at: usize| image.add(at).cast::<u64>().read_unaligned() as usize;
            let short = |at: usize| usize::from(image.add(at).cast::<u16>().read_unaligned());
            let size = if starts_with(FATBIN_WRAPPER_MAGIC) {
                return Self::at(wide(8) as *const u8);
            } else if starts_with(ELF_MAGIC) {
                (wide(40) + short(58) * short(60)).max(wide(32) + short(54) * short(56)).max(64)
            } else if starts_with(FATBIN_MAGIC) {
                short(6) + wide(8)
            } else if starts_with(BUNDLE_MAGIC) {
                let entry = |(at, end): (usize, usize), _| (at + 24 + wide(at + 16), end.max(wide(at) + wide(at + 8)));
                (0..wide(24)).fold((32, 32), entry).1
            } else {
                CStr::from_ptr(image.cast()).count_bytes()
            };
            Self(std::slice::from_raw_parts(image, size).to_vec())
        }
    }

    fn contains(&self, bytes: &[u8]) -> bool {
        self.0.windows(bytes.len()).any(|window| window == bytes)
    }

    pub(crate) fn format(&self) -> Format {
        if self.0.starts_with(ELF_MAGIC) && self.0.len() >= 64 {
            match self.0[18] {
                190 => Format::Cubin,
                224 => Format::Amd,
                _ => Format::Unknown,
            }
        } else if self.0.starts_with(FATBIN_MAGIC) {
            Format::Fatbin
        } else if self.0.starts_with(BUNDLE_MAGIC) {
            Format::Amd
        } else if self.is_plausible_ptx() {
            Format::Ptx
        } else {
            Format::Unknown
        }
    }

    /// Whether AMD code is for this GPU. Of lone objects only gfx1100's are known.
    pub(crate) fn runs_on(&self, target: &str) -> bool {
        if !self.0.starts_with(BUNDLE_MAGIC) {
            return self.0[48] == AMD_ARCHITECTURE_FLAG && target == AMD_ARCHITECTURE;
        }
        let is_gfx11 = target.starts_with("gfx110") || target.starts_with("gfx115");
        self.contains(format!("--{target}").as_bytes()) || is_gfx11 && self.contains(b"--gfx11-generic")
    }

    fn is_plausible_ptx(&self) -> bool {
        let text = self.text();
        let balanced = text.matches('{').count() == text.matches('}').count();
        text.trim_start().starts_with(".version") && text.contains(".target") && balanced
    }

    /// The code as text, without line comments.
    fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.0);
        text.lines().map(|line| line.split("//").next().unwrap_or(line)).collect::<Vec<_>>().join("\n")
    }

    /// The parameters come from PTX where there is some, and otherwise from the host version.
    pub(crate) fn function(&self, machine: &Machine, name: &str, module: u64) -> Option<Function> {
        // Building it now keeps the compiler's time out of the first frame.
        let host_version = super::host_version(machine, name);
        let registered = || host_version.map(|kernel| kernel.parameters);
        let parameters = match self.format() {
            Format::Ptx => ptx_parameters(&self.text(), name)?,
            // It may be compressed, and then only the registry can say.
            Format::Fatbin => ptx_parameters(&self.text(), name).or_else(registered)?,
            _ if self.contains(format!("{name}\0").as_bytes()) || self.contains(format!("\0{name}.kd").as_bytes()) => {
                registered().unwrap_or_default()
            }
            _ => return None,
        };
        let needs = ptx_entry(&self.text(), name).map(Needs::of).unwrap_or_default();
        let shared_limit = DEFAULT_SHARED.saturating_sub(needs.static_shared).into();
        Some(Function { name: name.to_owned(), layout: pack(&parameters), module, needs, shared_limit })
    }
}

/// What follows an entry's name, up to the next entry.
fn ptx_entry<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split(".entry").skip(1).find_map(|entry| {
        let rest = entry.trim_start().strip_prefix(name)?;
        rest.starts_with(|next: char| next.is_whitespace() || "({".contains(next)).then_some(rest.trim_start())
    })
}

fn ptx_parameters(text: &str, name: &str) -> Option<Vec<Parameter>> {
    let Some(list) = ptx_entry(text, name)?.strip_prefix('(') else { return Some(Vec::new()) };
    list.split_once(')')?.0.split(',').filter(|item| !item.trim().is_empty()).map(ptx_parameter).collect()
}

/// Reads `.param .align 8 .b8 name[48]` or `.param .u64 .ptr .align 1 name`.
pub(super) fn ptx_parameter(declaration: &str) -> Option<Parameter> {
    let words: Vec<&str> = declaration.split_whitespace().collect();
    let bits = |word: &str| word.strip_prefix('.')?.strip_prefix(['b', 'u', 's', 'f'])?.parse::<usize>().ok();
    let (type_at, element) = words.iter().enumerate().find_map(|(at, word)| Some((at, bits(word)? / 8)))?;
    let alignment = match words[..type_at] {
        [.., ".align", bytes] => bytes.parse().ok()?,
        _ => element,
    };
    let count = match declaration.split_once('[') {
        Some((_, rest)) => rest.split_once(']')?.0.trim().parse().ok()?,
        None => 1usize,
    };
    Some(Parameter { size: element * count, alignment })
}
