//! Builds a kernel's source with the system's C++ compiler.
//!
//! The preprocessor runs first. Its output shows the kernels, and names the build in the cache, so that a change to
//! any included file counts.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use planelink_driver::Child;

use super::source;
use crate::{
    Error, ErrorKind, KERNEL_HEADER, Result,
    cache::{self, Cache},
    plan::{Build, CPU_FOLDER},
};

const MOST_BUILDS: usize = 256;
const CPU_HEADER: &str = include_str!("../../../kernels/planelink_cpu.h");
/// Without contraction a kernel computes the same floats on every CPU.
const OPTIONS: &str = "-std=c++17 -O3 -w -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti -fno-strict-aliasing \
                       -ffp-contract=off -fno-math-errno -fno-trapping-math";
/// The headers of CUDA's C++ library that the system's own can stand in for.
const STANDARD_HEADERS: &str =
    "algorithm array cassert cfloat climits cmath complex cstddef cstdint functional limits tuple type_traits utility";

/// The folder of one build, which goes when the build ends.
struct Workshop(PathBuf);

impl Workshop {
    fn within(folder: &Path) -> io::Result<Self> {
        let path = folder.join(cache::unique_name());
        fs::create_dir(&path).map(|()| Self(path))
    }
}

impl Drop for Workshop {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub(crate) fn compile(name: &str, text: &str) -> Result<Build> {
    let (cache, workshop) = Cache::open(CPU_FOLDER, MOST_BUILDS, Workshop::within)?;
    let (workshop, compiler) = (&*workshop.0, Compiler::find()?);
    let cannot_write = |error: io::Error| Error::unavailable(format!("{}: {error}", workshop.display()));
    write_sources(workshop, name, text).map_err(cannot_write)?;

    let mut options: Vec<OsString> = OPTIONS.split_whitespace().chain(cpu_options()).map(OsString::from).collect();
    let mut preprocess = [&options[..], &["-E", "-isystem", "include", "source.cpp"].map(OsString::from)].concat();
    let path = Path::new(name).is_file().then(|| std::path::absolute(name).ok()).flatten();
    preprocess
        .extend(path.as_deref().and_then(Path::parent).into_iter().flat_map(|folder| ["-I".into(), folder.into()]));
    let prepared = source::prepare(&compiler.run(workshop, &preprocess)?);

    let key = (&compiler.version, &options, &prepared.text);
    let place = prepared.has_kernels.then(|| cache.place_of(key, std::env::consts::DLL_EXTENSION));
    // Loading a library that was cut short can end the process.
    if let Some(place) = place.as_deref().filter(|place| cache::read(place).is_none()) {
        fs::write(workshop.join("source.ii"), &prepared.text).map_err(cannot_write)?;
        // With no undefined symbol allowed, a function that was only declared is named now.
        let checked = cfg!(target_os = "linux").then_some("-Wl,-z,defs");
        options.extend(["-shared", "source.ii", "-o", "kernels.lib"].into_iter().chain(checked).map(OsString::from));
        compiler.run(workshop, &options)?;
        fs::read(workshop.join("kernels.lib")).and_then(|built| cache.write(place, &built)).map_err(cannot_write)?;
    }
    Ok(Build::Cpu { library: place, refused: prepared.refused })
}

fn write_sources(workshop: &Path, name: &str, text: &str) -> io::Result<()> {
    let include = workshop.join("include");
    fs::create_dir_all(include.join("cuda/std"))?;
    fs::write(include.join("planelink_kernel.h"), KERNEL_HEADER)?;
    fs::write(include.join("planelink_cpu.h"), CPU_HEADER)?;
    // A source can include these, and a kernel that uses the first is then refused by name.
    fs::write(include.join("cooperative_groups.h"), "")?;
    fs::write(include.join("cuda_runtime.h"), "")?;
    for header in STANDARD_HEADERS.split(' ') {
        let text = format!("#include <{header}>\nnamespace cuda::std {{ using namespace ::std; }}\n");
        fs::write(include.join("cuda/std").join(header), text)?;
    }
    let name = name.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " ");
    let mark = source::KERNEL_MARK;
    let prelude = format!("#define PL_KERNEL {mark}\n#define __global__ {mark}\n#include <planelink_cpu.h>");
    fs::write(workshop.join("source.cpp"), format!("{prelude}\n#line 1 \"{name}\"\n{text}\n"))
}

/// They are named one by one, and so are part of a build's name, in case two machines share a cache.
pub(crate) fn cpu_options() -> Vec<&'static str> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c") {
        return vec!["-mavx2", "-mfma", "-mf16c"];
    }
    Vec::new()
}

struct Compiler {
    /// The program and its first arguments.
    words: Vec<OsString>,
    version: Vec<u8>,
}

impl Compiler {
    fn find() -> Result<Self> {
        let chosen = std::env::var("CXX").ok().filter(|command| !command.trim().is_empty());
        let commands = chosen.as_deref().map_or(vec!["c++", "g++", "clang++"], |command| vec![command]);
        let try_out = |command: &&str| {
            // It runs in another folder. `CXX` can also hold several words, such as `ccache g++`.
            let file = Path::new(command).is_file().then(|| std::path::absolute(command).ok()).flatten();
            let words: Vec<OsString> = match file.filter(|_| command.contains(std::path::is_separator)) {
                Some(file) => vec![file.into()],
                None => command.split_whitespace().map(OsString::from).collect(),
            };
            let answer = Child::new(&words[0], |command| command.args(&words[1..]).arg("--version")).run().ok()?;
            (answer.status == 0).then_some(Self { words, version: answer.output })
        };
        commands.iter().find_map(try_out).ok_or_else(|| {
            Error::unavailable(format!(
                "the CPU back end builds kernels with a C++ compiler, and none of {commands:?} runs; \
                 install g++ or clang, or name one in CXX"
            ))
        })
    }

    /// Returns what it printed. Its first few complaints are the error.
    fn run(&self, folder: &Path, arguments: &[OsString]) -> Result<Vec<u8>> {
        let child = Child::new(&self.words[0], |command| {
            command.args(&self.words[1..]).args(arguments).current_dir(folder).env("LC_ALL", "C")
        });
        let ended = child.run().map_err(|error| Error::unavailable(format!("{:?}: {error}", self.words[0])))?;
        if ended.status == 0 {
            return Ok(ended.output);
        }
        let log = String::from_utf8_lossy(&ended.errors);
        let is_complaint = |line: &&str| line.contains("error") || line.contains("undefined reference");
        let mut complaints: Vec<_> = log.lines().filter(is_complaint).take(3).collect();
        if complaints.is_empty() {
            complaints.extend(log.lines().take(3));
        }
        let text = format!(
            "the source does not build for the CPU back end (exit status {}): {}",
            ended.status,
            complaints.join(" | ")
        );
        Err(Error::new(ErrorKind::Driver, text))
    }
}
