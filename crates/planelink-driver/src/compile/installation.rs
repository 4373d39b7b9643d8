//! Finds NVRTC or hipRTC, and what was installed with it.

use std::path::{Path, PathBuf};

use crate::driver::{path_from, sdk_libraries, sdk_roots};
use crate::raw::{Compiler, Library, Vendor, has_windows_drivers};
use crate::{Child, Result};

/// Where NVIDIA's Python packages put NVRTC and the headers, under `site-packages/nvidia`: for CUDA 13, then for 12.
const PACKAGES: [&str; 5] = ["cu13", "cuda_nvrtc", "cuda_runtime", "cuda_cccl", "cuda_nvcc"];

pub struct Installation {
    pub compiler: Compiler,
    /// The folders of its headers.
    pub includes: Vec<PathBuf>,
}

impl Installation {
    pub fn find(vendor: Vendor) -> Result<Self> {
        let library = load(vendor)?;
        // SAFETY: the table is checked against the headers.
        let compiler = unsafe { Compiler::load(&library, vendor) };
        let mut roots = Vec::new();
        if let Some(folder) = library.file("nvrtcVersion").as_deref().and_then(Path::parent) {
            load_builtins(&compiler, folder);
            roots = roots_above(folder);
        }
        // Its own headers come first, since another toolkit's may be of another version.
        let includes = roots.into_iter().chain(sdk_roots(vendor)).map(|root| root.join("include"));
        // CUDA 13 moved the C++ library into a folder of its own.
        let includes = includes.flat_map(|folder| [folder.join("cccl"), folder]).filter(|folder| folder.is_dir());
        Ok(Self { compiler, includes: includes.collect() })
    }
}

fn load(vendor: Vendor) -> Result<Library> {
    let (product, variable) = match vendor {
        Vendor::Cuda => ("NVRTC", "PLANELINK_NVRTC"),
        Vendor::Hip => ("hipRTC", "PLANELINK_HIPRTC"),
    };
    let names: Vec<String> = match (vendor, has_windows_drivers()) {
        (Vendor::Cuda, false) => [".13", ".12", ".11.2", ""].map(|version| format!("libnvrtc.so{version}")).into(),
        (Vendor::Cuda, true) => [130, 120, 112].map(|version| format!("nvrtc64_{version}_0.dll")).into(),
        (Vendor::Hip, false) => [".7", ".6", ""].map(|version| format!("libhiprtc.so{version}")).into(),
        (Vendor::Hip, true) => hiprtc_dlls().collect(),
    };
    // SAFETY: the library is the vendor's compiler by its name, or by the user's word.
    unsafe {
        if let Some(path) = path_from(variable) {
            return Library::open(&path);
        }
        let found = match Library::find(&names, &sdk_libraries(vendor)) {
            Err(_) if vendor == Vendor::Cuda => Library::find(&names, &python_libraries()),
            found => found,
        };
        let pip = if vendor == Vendor::Cuda { " (pip install nvidia-cuda-nvrtc will do)" } else { "" };
        found.map_err(|error| {
            error.because(format!("{product} was not found; install it{pip}, set {variable}, or give compiled code"))
        })
    }
}

/// Newest first. A zero comes before each number, and a minor version of two digits has been spelt both ways.
fn hiprtc_dlls() -> impl Iterator<Item = String> {
    let versions = (0..10).map(|minor| (6, minor)).chain((0..30).map(|minor| (7, minor))).rev();
    versions.flat_map(|(major, minor)| {
        let short = (minor >= 10).then(|| format!("hiprtc0{major}{minor}.dll"));
        [format!("hiprtc0{major}0{minor}.dll")].into_iter().chain(short)
    })
}

/// Where NVIDIA's packages for the user's Python would have NVRTC. Only Python itself knows where it looks.
fn python_libraries() -> Vec<PathBuf> {
    let ask = |python| {
        let script = "import os, sys; sys.stdout.buffer.write(os.pathsep.join(sys.path).encode())";
        let answer = Child::new(python, |command| command.args(["-c", script])).run().ok()?;
        (answer.status == 0).then(|| String::from_utf8_lossy(&answer.output).into_owned())
    };
    let search_path = ["python3", "python"].into_iter().find_map(ask).unwrap_or_default();
    // The empty entry is the current folder, from which no library is loaded unasked.
    let sites = std::env::split_paths(&search_path).filter(|site| site.is_absolute());
    let packages = sites.flat_map(|site| PACKAGES.map(|package| site.join("nvidia").join(package)));
    packages.flat_map(|package| ["lib", "bin", "bin/x86_64"].map(|folder| package.join(folder))).collect()
}

/// NVRTC opens this by its bare name, and so finds it outside the search path only if it is loaded already.
fn load_builtins(compiler: &Compiler, folder: &Path) {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both are writable, and the library is part of the compiler that has been loaded.
    unsafe {
        if compiler.version(&mut major, &mut minor).is_ok() {
            let name = match has_windows_drivers() {
                true => format!("nvrtc-builtins64_{major}{minor}.dll"),
                false => format!("libnvrtc-builtins.so.{major}.{minor}"),
            };
            // If it is not there, NVRTC may find it elsewhere, and says so if it does not.
            let _ = Library::open(&folder.join(name));
        }
    }
}

/// The installations whose headers go with a compiler in `folder`.
fn roots_above(folder: &Path) -> Vec<PathBuf> {
    let is_root = |root: &&Path| root.join("include/nvrtc.h").is_file();
    let Some(root) = folder.ancestors().skip(1).take(2).find(is_root) else { return Vec::new() };
    match root.parent() {
        Some(packages) if root.ends_with("nvidia/cuda_nvrtc") => {
            PACKAGES[1..].iter().map(|package| packages.join(package)).collect()
        }
        _ => vec![root.to_owned()],
    }
}

#[test]
fn hiprtc_is_found_with_four_digits_or_five() {
    let place = |name| hiprtc_dlls().position(|dll| dll == name).unwrap();
    assert!(place("hiprtc07013.dll") < place("hiprtc0701.dll") && place("hiprtc0701.dll") < place("hiprtc0602.dll"));
}
