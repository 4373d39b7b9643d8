//! Private copies of the library on disk, and the manifests by which the Vulkan loader finds them.

use std::ffi::{CStr, CString};
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::machine::{SETTINGS_FILE, own_path};
use crate::settings::Flavour;

pub(super) const LAYER_PATH_VARIABLE: &str = "VK_ADD_LAYER_PATH";
const BUILT_LIBRARY: &str = "libplanelink_test_driver.so";

/// Setting a variable is sound only while there is one thread, so it is done before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn announce_manifests() {
        if own_path().file_name().is_some_and(|name| name.to_string_lossy().contains(".so")) {
            return;
        }
        let inherited = std::env::var_os(LAYER_PATH_VARIABLE).unwrap_or_default();
        let folders = std::env::split_paths(&inherited).filter(|folder| folder.is_dir()).chain([manifest_folder()]);
        if let Ok(folders) = std::env::join_paths(folders) {
            // SAFETY: this is the program itself, not a library loaded later, and it has no other thread yet.
            unsafe { std::env::set_var(LAYER_PATH_VARIABLE, folders) };
        }
    }
    announce_manifests
};

fn manifest_folder() -> PathBuf {
    std::env::temp_dir().join(format!("planelink-test-driver-{}", std::process::id()))
}

/// Manifests stay until the process ends, as the loader complains of one that goes while it looks.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    extern "C" fn remove_folder() {
        let _ = fs::remove_dir_all(manifest_folder());
    }
    remove_folder();
    fs::create_dir(manifest_folder()).expect("a temporary folder");
    // SAFETY: the handler is a plain function of the program.
    unsafe { libc::atexit(remove_folder) };
    manifest_folder()
});

/// Cargo leaves the library in `deps`, which holds the test binaries and lies beside programs and examples.
static LIBRARY: LazyLock<(Vec<u8>, PathBuf)> = LazyLock::new(|| {
    let program = std::env::current_exe().expect("the test's own path");
    let beside = program.ancestors().skip(1).take(2).map(|folder| folder.join("deps"));
    // Cargo also names it here, which is the only clue for a doctest.
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut folders = beside.chain(std::env::split_paths(&search_path).filter(|folder| folder.ends_with("deps")));
    let found = folders.find_map(|folder| Some((fs::read(folder.join(BUILT_LIBRARY)).ok()?, folder)));
    found.unwrap_or_else(|| panic!("{BUILT_LIBRARY} is not near {}: run this through cargo", program.display()))
});

pub(super) struct Copy {
    pub library: PathBuf,
    pub layer: CString,
}

impl Copy {
    pub(super) fn new(flavour: Flavour, missing: &[&str]) -> Self {
        static COPIES: AtomicU32 = AtomicU32::new(0);
        let name = format!("{}_{}_{}", flavour.name(), std::process::id(), COPIES.fetch_add(1, Ordering::Relaxed));
        let folder = FOLDER.join(&name);
        let library = folder.join(flavour.file_name());
        let layer = format!("VK_LAYER_PLANELINK_test_{name}");
        let (mut bytes, cache) = LIBRARY.clone();
        let settings = format!("flavour={};cache={}", flavour.name(), cache.display());
        hide_symbols(&mut bytes, |symbol| !flavour.exports(symbol) || missing.contains(&symbol));
        let manifest = format!(
            r#"{{"file_format_version": "1.1.2", "layer": {{"name": "{layer}", "type": "GLOBAL",
            "library_path": {library:?}, "api_version": "1.4.0", "implementation_version": "1",
            "description": "Makes lavapipe the graphics side of a stand-in compute driver"}}}}"#
        );
        fs::create_dir(&folder)
            .and_then(|()| fs::write(&library, bytes))
            .and_then(|()| fs::write(folder.join(SETTINGS_FILE), settings))
            .and_then(|()| fs::write(folder.join("manifest"), manifest))
            .and_then(|()| fs::rename(folder.join("manifest"), folder.with_extension("json")))
            .unwrap_or_else(|error| panic!("cannot write to {}: {error}", folder.display()));
        Self { library, layer: CString::new(layer).expect("a layer's name holds no NUL") }
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        let _ = self.library.parent().map(fs::remove_dir_all);
    }
}

/// Makes exported symbols of a 64-bit ELF file local, so that `dlsym` does not find them.
fn hide_symbols(elf: &mut [u8], hidden: impl Fn(&str) -> bool) {
    const DYNAMIC_SYMBOLS: usize = 11;
    fn number(elf: &[u8], at: usize, size: usize) -> usize {
        elf[at..at + size].iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte))
    }
    let section = |index: usize| number(elf, 40, 8) + index * 64;
    let mut sections = (0..number(elf, 60, 2)).map(section);
    let table = sections.find(|&at| number(elf, at + 4, 4) == DYNAMIC_SYMBOLS).expect("a table of dynamic symbols");
    let names = number(elf, section(number(elf, table + 40, 4)) + 24, 8);
    let (start, size) = (number(elf, table + 24, 8), number(elf, table + 32, 8));
    for symbol in (start..start + size).step_by(24) {
        let name = CStr::from_bytes_until_nul(&elf[names + number(elf, symbol, 4)..]).expect("a symbol's name");
        let is_defined = number(elf, symbol + 6, 2) != 0;
        if is_defined && hidden(&name.to_string_lossy()) {
            elf[symbol + 4] &= 0x0f;
        }
    }
}

/// The shell of a gfx1100 code object: a header, and a string table that holds the entry's name.
pub(super) fn code_object_with_entry(name: &str) -> Vec<u8> {
    let mut names = format!("\0{name}\0").into_bytes();
    names.resize(names.len().next_multiple_of(8), 0);
    let sections = 64 + names.len();
    let mut elf = [&[0; 64][..], &names, &[0; 128]].concat();
    elf[..9].copy_from_slice(b"\x7fELF\x02\x01\x01\x40\x03");
    let header = [(16, 3), (18, 224), (20, 1), (40, sections), (48, 0x41), (52, 64), (58, 64), (60, 2), (62, 1)];
    let string_table = [(sections + 68, 3), (sections + 88, 64), (sections + 96, names.len())];
    for (at, value) in header.into_iter().chain(string_table) {
        elf[at..at + 2].copy_from_slice(&(value as u16).to_le_bytes());
    }
    elf
}
