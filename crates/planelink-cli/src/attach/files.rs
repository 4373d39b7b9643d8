//! Puts the layer, which the command carries within it, where the Vulkan loader finds it.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use etcetera::{BaseStrategy, choose_base_strategy};
use planelink_guest::ATTACH;

static LIBRARY: &[u8] = planelink_embed::shared_library!(planelink_layer);
const LIBRARY_NAME: &str = "libplanelink_layer.so";
const MANIFEST: &str = "vulkan/implicit_layer.d/planelink.json";
/// Another build's files are removed once no program has been started with them for this long.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// A program that has the old file loaded keeps it.
fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let folder = path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("{} cannot be written", path.display()))
}

fn write(library: &Path, manifest: &Path) -> Result<()> {
    ensure!(!LIBRARY.is_empty(), "this build of the command has no layer");
    let description = serde_json::json!({
        "file_format_version": "1.1.2",
        "layer": {
            "name": "VK_LAYER_PLANELINK_attach",
            "type": "GLOBAL",
            "description": "Runs a kernel, a model or another process on a program's frames",
            "library_path": library.to_str().context("the layer's path is not UTF-8")?,
            "library_arch": usize::BITS.to_string(),
            "api_version": "1.4.0",
            "implementation_version": "1",
            "enable_environment": {ATTACH: "1"},
            "disable_environment": {"PLANELINK_DETACH": "1"},
        },
    });
    if fs::read(library).ok().as_deref() != Some(LIBRARY) {
        replace(library, LIBRARY)?;
    }
    replace(manifest, format!("{description:#}\n").as_bytes())
}

/// Returns a folder of the user's cache, for `XDG_CONFIG_DIRS`.
pub fn unpack() -> Result<PathBuf> {
    let builds = match std::env::var_os("PLANELINK_CACHE_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => std::path::absolute(folder)?.join("layer"),
        None => choose_base_strategy()?.cache_dir().join("planelink/layer"),
    };
    let own = builds.join(&blake3::hash(LIBRARY).to_hex()[..16]);
    write(&own.join(LIBRARY_NAME), &own.join(MANIFEST))?;
    let last_used =
        |folder: &Path| SystemTime::now().duration_since(folder.join(MANIFEST).metadata().ok()?.modified().ok()?).ok();
    for other in
        fs::read_dir(builds)?.flatten().filter(|other| last_used(&other.path()).is_some_and(|age| age > KEPT_FOR))
    {
        let _ = fs::remove_dir_all(other.path());
    }
    Ok(own)
}

/// The library and its manifest.
fn installed() -> Result<[PathBuf; 2]> {
    let data = choose_base_strategy()?.data_dir();
    Ok([data.join("planelink").join(LIBRARY_NAME), data.join(MANIFEST)])
}

/// Returns the manifest's path.
pub fn install() -> Result<PathBuf> {
    let [library, manifest] = installed()?;
    write(&library, &manifest).map(|()| manifest)
}

/// Returns whether there was anything to remove.
pub fn uninstall() -> Result<bool> {
    let present = Vec::from_iter(installed()?.into_iter().rev().filter(|path| path.exists()));
    for path in &present {
        fs::remove_file(path).with_context(|| format!("{} cannot be removed", path.display()))?;
    }
    Ok(!present.is_empty())
}
