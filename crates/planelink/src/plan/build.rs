//! What a compiler made of a source, and the copy that is kept for a process which has no compiler.
//!
//! Steam's container hides the system's compilers but not the user's cache. So a source that was compiled outside it
//! loads inside, for as long as neither it nor what it includes has changed.

use std::{
    hash::Hash,
    path::{Path, PathBuf},
    sync::Arc,
};

use planelink_driver::{Code, included_files};

use super::{CpuCode, KERNEL_HEADER, Module, ModuleCode};
use crate::{
    Error, ErrorKind, Result,
    cache::{self, Cache},
};

const MOST_KEPT: usize = 256;

pub(crate) enum Build {
    Gpu(Code),
    /// Each kernel that was left out has the reason beside it.
    Cpu {
        library: Option<PathBuf>,
        refused: Vec<(String, String)>,
    },
}

impl Build {
    /// Calls `compile`, or takes its last result if the compiler is missing. `target` tells what the code is for.
    pub fn or_kept(
        name: &str,
        source: &str,
        target: impl Hash,
        compile: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        let built = compile();
        let Ok((cache, ())) = Cache::open("kernels", MOST_KEPT, |_| Ok(())) else { return built };
        let included =
            Vec::from_iter(included_files(Path::new(name), source).iter().map(|file| std::fs::read(file).ok()));
        let place = cache.place_of((env!("CARGO_PKG_VERSION"), KERNEL_HEADER, target, source, included), "kept");
        match built {
            Ok(build) => {
                // Without the copy only a process with no compiler is worse off.
                let _ = cache.write(&place, &build.to_bytes());
                Ok(build)
            }
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                cache::read(&place).and_then(|bytes| Self::from_bytes(&bytes, &cache.folder)).ok_or(error)
            }
            failed => failed,
        }
    }

    /// Parts, each after its length.
    fn to_bytes(&self) -> Vec<u8> {
        let parts: Vec<&[u8]> = match self {
            Self::Gpu(code) => [b"gpu", code.bytes()].into_iter().chain(code.assembly()).collect(),
            Self::Cpu { library, refused } => {
                let file = library.as_deref().and_then(Path::file_name).unwrap_or_default().as_encoded_bytes();
                let refused = refused.iter().flat_map(|(name, why)| [name.as_bytes(), why.as_bytes()]);
                [b"cpu", file].into_iter().chain(refused).collect()
            }
        };
        parts.iter().flat_map(|part| [&(part.len() as u64).to_le_bytes(), *part].concat()).collect()
    }

    fn from_bytes(mut bytes: &[u8], folder: &Path) -> Option<Self> {
        let mut parts = Vec::new();
        while let Some((length, rest)) = bytes.split_first_chunk() {
            bytes = rest;
            parts.push(bytes.split_off(..u64::from_le_bytes(*length).try_into().ok()?)?);
        }
        let text = |part: &[u8]| String::from_utf8_lossy(part).into_owned();
        match parts[..] {
            [b"gpu", code] => Some(Self::Gpu(Code::new(code).ok()?)),
            [b"gpu", code, ptx] => Some(Self::Gpu(Code::new(code).ok()?.assembled_from(ptx.into()))),
            [b"cpu", file, ref refused @ ..] => {
                let library = (!file.is_empty()).then(|| folder.with_file_name(CPU_FOLDER).join(text(file)));
                let refused = refused.as_chunks().0.iter().map(|[name, why]| (text(name), text(why))).collect();
                // Loading a library that was cut short can end the process.
                library.iter().all(|file| cache::read(file).is_some()).then_some(Self::Cpu { library, refused })
            }
            _ => None,
        }
    }
}

/// The cache's folder for the libraries of the CPU back end.
pub(crate) const CPU_FOLDER: &str = "cpu-kernels";

impl From<Build> for Module {
    fn from(build: Build) -> Self {
        let refusal =
            |(name, why)| (name, Err(Error::unavailable(format!("the CPU back end cannot run it: it {why}"))));
        match build {
            Build::Gpu(code) => Self(Arc::new(ModuleCode::Gpu(code))),
            Build::Cpu { library, refused } => CpuCode::new(refused.into_iter().map(refusal).collect(), library).into(),
        }
    }
}
