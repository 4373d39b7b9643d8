//! Compiled kernels, checked and read without a driver.

mod amd;
mod cubin;
mod demands;
mod elf;
mod fatbin;
mod indirect;
mod machine;
mod names;
mod ptx;
mod survey;
mod unpack;

use std::fmt;
use std::sync::{Arc, OnceLock};

use object::elf::{EM_AMDGPU, EM_CUDA};

pub use self::demands::{Demands, Feature};
pub use self::survey::Survey;
use crate::{Error, Result, decode_text};

/// How many kernels an error names.
const MOST_LISTED: usize = 32;

/// The format of [`Code`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CodeKind {
    /// NVIDIA's portable assembly text.
    Ptx,
    /// Machine code for one NVIDIA architecture.
    Cubin,
    /// A container of PTX and cubins.
    Fatbin,
    /// An AMD code object, or a bundle of them for several GPUs.
    AmdCodeObject,
}

/// Where one of a kernel's arguments lies among the packed arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Bytes from the start.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
}

impl Parameter {
    /// `size` bytes at `offset`.
    pub const fn new(offset: u32, size: u32) -> Self {
        Self { offset, size }
    }
}

#[derive(Debug)]
struct Kernel {
    name: String,
    parameters: Option<Vec<Parameter>>,
    types: Vec<Option<&'static str>>,
}

/// A module's kernels, `None` if they cannot be read; or why the module is refused.
type Listing = Result<Option<Vec<Kernel>>, &'static str>;

/// A module's image. Clones share it.
///
/// Drivers take an image with no length and follow its offsets, so a cut file would make them read past its end.
/// Holding a `Code` shows that its headers and tables lie within it. The instructions are not checked.
#[derive(Clone)]
pub struct Code(Arc<Image>);

struct Image {
    kind: CodeKind,
    words: Vec<u128>,
    length: usize,
    /// Those of a container are read on first use, since unpacking a large one takes long.
    kernels: Kernels,
    /// The PTX behind a cubin that was compiled here.
    ptx: OnceLock<Vec<u8>>,
}

impl Code {
    /// Recognises and copies an image. PTX is text, in any encoding that [`decode_text`] takes.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let binaries = [elf::MAGIC, fatbin::MAGIC, amd::BUNDLE, amd::COMPRESSED_BUNDLE];
        let decoded = (!binaries.iter().any(|magic| bytes.starts_with(magic))).then(|| decode_text(bytes));
        let bytes = decoded.as_deref().map_or(bytes, str::as_bytes);
        let (kind, kernels) = recognise(bytes).map_err(|why| Error::refused("read a module", why))?;
        let text = kind == CodeKind::Ptx;
        let bytes = if text { ptx::trim(bytes) } else { bytes };
        let length = bytes.len() + usize::from(text);
        let mut words = vec![0u128; length.div_ceil(size_of::<u128>())];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Ok(Self(Arc::new(Image { kind, words, length, kernels, ptx: OnceLock::new() })))
    }

    /// The same cubin, with the PTX that it was made from. That tells more of its [demands](Self::demands).
    #[must_use]
    pub fn assembled_from(self, ptx: Vec<u8>) -> Self {
        self.0.ptx.get_or_init(|| ptx);
        self
    }

    /// The PTX that a cubin was made from, if that is known.
    pub fn assembly(&self) -> Option<&[u8]> {
        self.0.ptx.get().map(Vec::as_slice)
    }

    /// Its format.
    pub fn kind(&self) -> CodeKind {
        self.0.kind
    }

    /// The image, aligned as drivers need it. PTX ends with one NUL, which is included.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.0.words)[..self.0.length]
    }

    /// The bundle within a compressed one, or else itself.
    pub(crate) fn uncompressed(&self) -> Self {
        let bundle = self.bytes().starts_with(amd::COMPRESSED_BUNDLE).then(|| amd::unpacked(self.bytes())).flatten();
        bundle.and_then(|bundle| Self::new(&bundle).ok()).unwrap_or_else(|| self.clone())
    }

    /// Fails, with both sides named, if this is AMD code and none of it is for `target`, such as `gfx1033`.
    pub fn check_amd_target(&self, target: &str) -> Result<(), String> {
        let built = if self.kind() == CodeKind::AmdCodeObject { amd::targets(self.bytes()) } else { Vec::new() };
        if built.is_empty() || built.iter().any(|one| amd::runs_on(one, target)) {
            return Ok(());
        }
        let built = built.join(", ");
        Err(format!("this GPU is {target}, and the module has code for {built}; build it with --offload-arch={target}"))
    }

    fn kernels(&self) -> Option<&[Kernel]> {
        let read = || match self.kind() {
            CodeKind::Fatbin => fatbin::kernels(self.bytes()),
            _ => amd::bundle(&amd::unpacked(self.bytes())?).ok()?,
        };
        self.0.kernels.get_or_init(read).as_deref()
    }

    /// The names of its kernels; `None` if they are unknown, as in a container that is compressed in a new way.
    pub fn entries(&self) -> Option<Vec<String>> {
        Some(self.kernels()?.iter().map(|kernel| kernel.name.clone()).collect())
    }

    /// The entry that `name` stands for: itself, or the one kernel that has this name in C++, with or without its
    /// namespaces. If the entries are unknown it is `name`.
    pub fn entry<'a>(&'a self, name: &'a str) -> Result<&'a str> {
        let Some(kernels) = self.kernels() else { return Ok(name) };
        let entries = kernels.iter().map(|kernel| &*kernel.name);
        let why = match names::matching(entries.clone(), name)[..] {
            [entry] => return Ok(entry),
            [] => format!("the module has no such entry; it has {:?}", Vec::from_iter(entries.take(MOST_LISTED))),
            ref all => format!("several kernels have that name; give one of {:?}", &all[..all.len().min(MOST_LISTED)]),
        };
        Err(Error::refused("find a kernel", why))
    }

    /// The parameters of the kernel `entry`; `None` if they are unknown or there is no such kernel.
    pub fn parameters(&self, entry: &str) -> Option<Vec<Parameter>> {
        self.kernels()?.iter().find(|kernel| kernel.name == entry)?.parameters.clone()
    }

    /// The type of each parameter that PTX declares as one number, such as `f32` or `u64`. Machine code tells none.
    pub fn parameter_types(&self, entry: &str) -> &[Option<&'static str>] {
        self.kernels().into_iter().flatten().find(|kernel| kernel.name == entry).map_or(&[], |kernel| &kernel.types)
    }

    /// What the kernel `entry` asks for on a GPU of `architecture`, such as `sm_90`, or on any.
    ///
    /// `None` for AMD code, and where the module does not tell.
    pub fn demands(&self, entry: &str, architecture: Option<&str>) -> Option<Demands> {
        let bytes = self.bytes();
        let mut demands = match self.kind() {
            CodeKind::Ptx => ptx::demands(bytes, entry)?,
            CodeKind::Cubin => cubin::demands(bytes, entry)?,
            CodeKind::Fatbin => {
                fatbin::demands(bytes, entry, architecture.and_then(|name| name.strip_prefix("sm_")?.parse().ok()))?
            }
            CodeKind::AmdCodeObject => return None,
        };
        if let Some(source) = self.0.ptx.get().and_then(|ptx| ptx::demands(ptx, entry)) {
            demands.features.retain(|feature| *feature != Feature::UnknownMachineCode);
            // The cubin has the true offsets.
            let features = source.features.into_iter().filter(|feature| *feature != Feature::UnsureLayout);
            features.for_each(|feature| demands.note(feature));
        }
        if self.parameters(entry).is_none() {
            demands.note(Feature::UnsureLayout);
        }
        Some(demands)
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Code({:?}, {} bytes)", self.0.kind, self.0.length)
    }
}

/// A container's kernels are read when they are first asked for, and may be unreadable.
type Kernels = OnceLock<Option<Vec<Kernel>>>;

fn recognise(bytes: &[u8]) -> Result<(CodeKind, Kernels), &'static str> {
    if bytes.starts_with(elf::MAGIC) {
        let elf = elf::Elf::parse(bytes)?;
        match elf.machine {
            EM_CUDA => Ok((CodeKind::Cubin, cubin::kernels(&elf).into())),
            EM_AMDGPU => Ok((CodeKind::AmdCodeObject, amd::kernels(&elf).into())),
            _ => Err("this ELF file is for a CPU, not a GPU; build the device code alone"),
        }
    } else if bytes.starts_with(fatbin::MAGIC) {
        fatbin::members(bytes).map(|_| (CodeKind::Fatbin, OnceLock::new()))
    } else if bytes.starts_with(amd::BUNDLE) {
        Ok((CodeKind::AmdCodeObject, amd::bundle(bytes)?.into()))
    } else if bytes.starts_with(amd::COMPRESSED_BUNDLE) {
        amd::compressed(bytes).map(|_| (CodeKind::AmdCodeObject, OnceLock::new()))
    } else {
        Ok((CodeKind::Ptx, ptx::kernels(bytes)?.into()))
    }
}

/// The kernels of a container's members, each name once. A layout on which the members differ is unknown.
fn merge(members: Vec<Vec<Kernel>>) -> Option<Vec<Kernel>> {
    let mut members = members.into_iter();
    let mut merged = members.next()?;
    let mut places: std::collections::HashMap<_, _> =
        merged.iter().enumerate().map(|(place, kernel)| (kernel.name.clone(), place)).collect();
    for kernel in members.flatten() {
        let place = *places.entry(kernel.name.clone()).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(first) if first.parameters != kernel.parameters => first.parameters = None,
            Some(_) => {}
            None => merged.push(kernel),
        }
    }
    Some(merged)
}

/// `length` bytes at `offset`, if they are all there.
fn range(bytes: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(length).ok()?)
}

/// The little-endian number of `width` bytes at `offset`.
fn number(bytes: &[u8], offset: u64, width: u64) -> Option<u64> {
    Some(range(bytes, offset, width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}
