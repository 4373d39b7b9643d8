//! Loads the host's libraries from inside Steam's container, which shows them under `/run/host` and has none of them
//! on its search path.

use std::path::{Path, PathBuf};

use super::Library;
use crate::Result;

pub const HOST: &str = "/run/host";

const FOLDERS: [&str; 7] = [
    "opt/rocm/lib",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib64",
    "lib/x86_64-linux-gnu",
    "lib64",
    "usr/lib",
    "usr/local/lib",
];
/// HIP and ZLUDA open these by name, long after they were loaded themselves.
const OPENED_LATER: [&str; 3] = ["libhsa-runtime64.so.1", "libamd_comgr.so.3", "libamd_comgr.so.2"];
/// Far more than the chain of any real library's dependencies.
const DEEPEST: u32 = 16;

/// Loads `path` after all that it needs. The container's own libraries are taken wherever it has them.
///
/// # Safety
/// As for [`Library::open`], for the library and for those of the host that it names.
pub unsafe fn open(host: &Path, path: &Path) -> Result<Library> {
    let mut folders = Vec::from_iter(path.parent().filter(|_| path.is_absolute()).map(PathBuf::from));
    folders.extend(rocm_versions(Path::new("/opt")).chain(rocm_versions(&host.join("opt"))));
    folders.extend(FOLDERS.map(|folder| host.join(folder)));
    // SAFETY: passed on to the caller.
    let library = unsafe { with_dependencies(path, &folders, DEEPEST) }?;
    if library.has("hipInit") {
        // Its own folder comes first, since another installation's are of another version.
        folders.splice(..0, library.path().parent().map(PathBuf::from));
        for name in OPENED_LATER {
            // SAFETY: these are parts of the runtime that has just been loaded. It says so itself if one is missing.
            let _ = unsafe { with_dependencies(Path::new(name), &folders, DEEPEST) };
        }
    }
    Ok(library)
}

/// Newest first. `/opt/rocm` often leads through `/etc`, which the container replaces.
fn rocm_versions(opt: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(opt).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("rocm-")).collect();
    let numbers = |name: &str| Vec::from_iter(name.split(['-', '.']).map(|part| part.parse::<u32>().ok()));
    found.sort_by_key(|entry| numbers(&entry.file_name().to_string_lossy()));
    found.into_iter().rev().map(|entry| entry.path().join("lib"))
}

/// The loader names one missing library at a time, and takes one that is loaded already wherever it came from.
unsafe fn with_dependencies(path: &Path, folders: &[PathBuf], depth: u32) -> Result<Library> {
    let mut supplied = None;
    loop {
        // SAFETY: passed on to the caller.
        let error = match unsafe { Library::open_native(path) } {
            Err(error) if depth > 0 => error,
            outcome => return outcome,
        };
        let text = error.to_string();
        let missing = text.split_once(": cannot open shared").and_then(|(before, _)| before.rsplit(": ").next());
        let Some(missing) = missing.filter(|name| supplied.as_deref() != Some(*name)) else { return Err(error) };
        let is_itself = Path::new(missing) == path;
        let mut files = folders.iter().map(|folder| folder.join(missing));
        let Some(file) = files.find(|file| file.is_file()) else { return Err(error) };
        // SAFETY: passed on to the caller.
        let found = unsafe { with_dependencies(&file, folders, depth - 1) }?;
        if is_itself {
            return Ok(found);
        }
        supplied = Some(missing.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn build(folder: &Path, name: &str, source: &str, needs: &[PathBuf]) -> PathBuf {
        let (file, text) = (folder.join(name), folder.join("source.c"));
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(&text, source).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", &format!("-Wl,--no-as-needed,-soname,{name}"), "-o"]).args([&file, &text]);
        assert!(cc.args(needs).status().unwrap().success());
        file
    }

    #[test]
    fn the_hosts_runtime_is_loaded_after_what_it_needs() {
        let host = tempfile::tempdir().unwrap();
        let (system, rocm) = (host.path().join("usr/lib64"), host.path().join("opt/rocm-7.10.0/lib"));
        let format = build(&system, "libhosts-format.so.12", "", &[]);
        let numa = build(&system, "libhosts-numa.so.1", "", &[]);
        let register = build(&rocm, "libhosts-register.so.0", "", &[format]);
        let runtime = build(&rocm, "libhosts-hip.so.7", "int hipInit() { return 0; }", &[register, numa.clone()]);
        build(&rocm, "libamd_comgr.so.3", "", &[]);
        build(&host.path().join("opt/rocm-7.2.0/lib"), "libhosts-hip.so.7", "", &[]);
        let broken = build(&rocm, "libhosts-broken.so", "", &[build(host.path(), "libhosts-absent.so", "", &[])]);
        // SAFETY: the libraries are those above.
        unsafe {
            assert!(Library::open_native(&runtime).is_err());
            assert_eq!(open(host.path(), Path::new("libhosts-hip.so.7")).unwrap().path(), runtime);
            assert!(open(host.path(), &broken).unwrap_err().to_string().contains("libhosts-absent.so: cannot open"));
        }
        assert!(Library::loaded(Path::new("libamd_comgr.so.3")).is_some());
    }
}
