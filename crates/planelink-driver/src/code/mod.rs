//! Compiled kernels, checked and read without a driver.

mod amd;
mod cubin;
mod elf;
mod fatbin;
mod msgpack;
mod ptx;

use std::fmt;
use std::sync::Arc;

use crate::{Error, Result};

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
    kernels: Option<Vec<Kernel>>,
}

impl Code {
    /// Recognises and copies an image.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let (kind, kernels) = recognise(bytes).map_err(|why| Error::refused("read a module", why))?;
        let text = kind == CodeKind::Ptx;
        let bytes = if text { ptx::trim(bytes) } else { bytes };
        let length = bytes.len() + usize::from(text);
        let mut words = vec![0u128; length.div_ceil(size_of::<u128>())];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Ok(Self(Arc::new(Image { kind, words, length, kernels })))
    }

    /// Its format.
    pub fn kind(&self) -> CodeKind {
        self.0.kind
    }

    /// The image, aligned as drivers need it. PTX ends with one NUL, which is included.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.0.words)[..self.0.length]
    }

    /// The names of its kernels; `None` if they are unknown, as in a compressed container.
    pub fn entries(&self) -> Option<Vec<String>> {
        Some(self.0.kernels.as_ref()?.iter().map(|kernel| kernel.name.clone()).collect())
    }

    /// The parameters of the kernel `entry`; `None` if they are unknown or there is no such kernel.
    pub fn parameters(&self, entry: &str) -> Option<Vec<Parameter>> {
        self.0.kernels.as_ref()?.iter().find(|kernel| kernel.name == entry)?.parameters.clone()
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Code({:?}, {} bytes)", self.0.kind, self.0.length)
    }
}

fn recognise(bytes: &[u8]) -> Result<(CodeKind, Option<Vec<Kernel>>), &'static str> {
    if bytes.starts_with(elf::MAGIC) {
        let elf = elf::Elf::parse(bytes)?;
        match elf.machine {
            cubin::MACHINE => Ok((CodeKind::Cubin, cubin::kernels(&elf))),
            amd::MACHINE => Ok((CodeKind::AmdCodeObject, amd::kernels(&elf))),
            _ => Err("this ELF file is for a CPU, not a GPU; build the device code alone"),
        }
    } else if bytes.starts_with(fatbin::MAGIC) {
        Ok((CodeKind::Fatbin, fatbin::kernels(bytes)?))
    } else if bytes.starts_with(amd::BUNDLE) {
        Ok((CodeKind::AmdCodeObject, amd::bundle(bytes)?))
    } else if bytes.starts_with(amd::COMPRESSED_BUNDLE) {
        Ok((CodeKind::AmdCodeObject, amd::compressed_bundle(bytes)?))
    } else {
        Ok((CodeKind::Ptx, ptx::kernels(bytes)?))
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
