//! Compiling kernel source with NVRTC or hipRTC.

mod includes;
mod installation;

use std::ffi::{CString, c_char};
use std::path::Path;

pub use self::includes::included_files;
use self::installation::Installation;
use crate::raw::{Compiler, Object};
use crate::stack::with_large_stack;
use crate::{Api, Code, Error, Result, device};

/// Compiles CUDA or HIP `source` for an `architecture` such as [`DeviceInfo`](crate::DeviceInfo) gives. It needs no
/// GPU. `name` labels the source in messages, and if it is a path, files beside it can be included. Each of `headers`
/// is a name to include and its text.
///
/// `sm_NN` gives a cubin, which loads even where the compiler is newer than the driver. `compute_NN`, a GPU newer than
/// the compiler, and ZLUDA give PTX; for ZLUDA `PL_LINEAR_ONLY` is defined, as it has no surfaces.
///
/// The compiler is the library in `PLANELINK_NVRTC` or `PLANELINK_HIPRTC`, or is found by its default names, also
/// under `CUDA_PATH`, `/usr/local/cuda`, `ROCM_PATH`, `HIP_PATH` and `/opt/rocm`, and last among NVIDIA's packages for
/// the Python on `PATH`. The headers that were installed with it can be included. Its log is in the error.
pub fn compile(api: Api, source: &str, name: &str, headers: &[(&str, &str)], architecture: &str) -> Result<Code> {
    with_large_stack(|| compile_here(api, source, name, headers, architecture))
}

fn compile_here(api: Api, source: &str, name: &str, headers: &[(&str, &str)], architecture: &str) -> Result<Code> {
    let Installation { compiler, includes } = Installation::find(api.vendor())?;
    let (mut options, ptx) = match api {
        Api::Hip => (vec![format!("--offload-arch={architecture}"), "-O3".into()], false),
        Api::Cuda | Api::Zluda => {
            let target = nvidia_target(api, architecture, &architectures(&compiler)?)?;
            (vec![format!("--gpu-architecture={target}")], target.starts_with("compute_"))
        }
    };
    options.push("-std=c++17".into());
    options.extend((api == Api::Zluda).then(|| "-DPL_LINEAR_ONLY".into()));
    let beside_source = Path::new(name).is_file().then(|| std::path::absolute(name).ok()).flatten();
    let includes =
        beside_source.iter().filter_map(|source| source.parent()).chain(includes.iter().map(|folder| &**folder));
    options.extend(includes.map(|folder| format!("-I{}", folder.display())));

    let program = Program::new(&compiler, source, name, headers)?;
    let options = Strings::new(options.iter().map(String::as_str))?;
    // SAFETY: the program is alive, and the options are terminated strings.
    if let Err(error) = unsafe { compiler.compile(program.raw, options.count(), options.pointers.as_ptr()) } {
        let log = program.read(Compiler::log_size, Compiler::log).unwrap_or_default();
        return Err(error.with_log(&device::text(&log)));
    }
    let assembly = || program.read(Compiler::ptx_size, Compiler::ptx);
    if ptx {
        return Code::new(&assembly()?);
    }
    let code = Code::new(&program.read(Compiler::binary_size, Compiler::binary)?)?;
    Ok(if api == Api::Cuda { code.assembled_from(assembly()?) } else { code })
}

fn architectures(compiler: &Compiler) -> Result<Vec<i32>> {
    let mut count = 0;
    // SAFETY: `count` is writable.
    unsafe { compiler.architecture_count(&mut count) }?;
    let mut supported = vec![0; count.max(0) as usize];
    // SAFETY: the list has the length that the compiler gave.
    unsafe { compiler.architectures(supported.as_mut_ptr()) }?;
    Ok(supported)
}

fn nvidia_target(api: Api, architecture: &str, supported: &[i32]) -> Result<String> {
    let number = architecture.split_once('_').filter(|(kind, _)| ["sm", "compute"].contains(kind));
    let number = number.and_then(|(_, rest)| rest.trim_end_matches(char::is_alphabetic).parse::<i32>().ok());
    let wanted = match (api, number) {
        // ZLUDA translates any PTX, and knows the older instructions best.
        (Api::Zluda, _) => 75,
        (_, Some(number)) if supported.contains(&number) => return Ok(architecture.to_owned()),
        (_, Some(number)) => number,
        (_, None) => return Err(Error::refused("compile", format!("`{architecture}` is not of the form sm_90"))),
    };
    match supported.iter().filter(|&&number| number <= wanted).max() {
        Some(number) => Ok(format!("compute_{number}")),
        None => Err(Error::refused("compile", format!("this NVRTC has dropped {architecture}; install an older one"))),
    }
}

/// An array of C strings.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl Strings {
    fn new<'a>(strings: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let owned = strings.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>();
        let owned = owned.map_err(|_| Error::refused("compile", "the source holds a NUL byte, so it is not text"))?;
        Ok(Self { pointers: owned.iter().map(|string| string.as_ptr()).collect(), _owned: owned })
    }

    fn count(&self) -> i32 {
        self.pointers.len() as i32
    }
}

struct Program<'a> {
    compiler: &'a Compiler,
    raw: Object,
}

impl<'a> Program<'a> {
    fn new(compiler: &'a Compiler, source: &str, name: &str, headers: &[(&str, &str)]) -> Result<Self> {
        let main = Strings::new([source, name])?;
        let names = Strings::new(headers.iter().map(|header| header.0))?;
        let texts = Strings::new(headers.iter().map(|header| header.1))?;
        let (mut raw, source, name) = (Object::default(), main.pointers[0], main.pointers[1]);
        // SAFETY: every string is terminated, and both lists have the given length.
        unsafe {
            compiler.create(&mut raw, source, name, texts.count(), texts.pointers.as_ptr(), names.pointers.as_ptr())
        }?;
        Ok(Self { compiler, raw })
    }

    /// Reads one of the program's outputs through its pair of functions.
    fn read(
        &self,
        size: unsafe fn(&Compiler, Object, *mut usize) -> Result<()>,
        content: unsafe fn(&Compiler, Object, *mut c_char) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut length = 0;
        // SAFETY: the program is alive and `length` is writable.
        unsafe { size(self.compiler, self.raw, &mut length) }?;
        // The compilers disagree on whether a log's size counts its terminator.
        let mut bytes = vec![0u8; length + 1];
        // SAFETY: the buffer has at least the size that the compiler gave.
        unsafe { content(self.compiler, self.raw, bytes.as_mut_ptr().cast()) }?;
        bytes.truncate(length);
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is ours.
        let _ = unsafe { self.compiler.destroy(&mut self.raw) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_is_the_nearest_that_the_compiler_has() {
        let target = |api, architecture| nvidia_target(api, architecture, &[70, 75, 80, 90]);
        assert_eq!(target(Api::Cuda, "sm_90a").unwrap(), "sm_90a");
        assert_eq!(target(Api::Cuda, "compute_80").unwrap(), "compute_80");
        assert_eq!(target(Api::Cuda, "sm_120").unwrap(), "compute_90");
        assert_eq!(target(Api::Zluda, "sm_88").unwrap(), "compute_75");
        assert!(target(Api::Cuda, "sm_52").is_err());
        assert!(target(Api::Cuda, "gfx1100").is_err());
    }
}
