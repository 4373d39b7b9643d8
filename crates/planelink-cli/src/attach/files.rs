//! Puts the layer, which the command carries within it, where the Vulkan loader finds it.

use std::{
    fs,
    io::Write,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use etcetera::{BaseStrategy, choose_base_strategy};
use planelink_guest::ATTACH;

static LIBRARY: &[u8] = planelink_embed::shared_library!(planelink_guest);
const LIBRARY_NAME: &str = "libplanelink_layer.so";
/// The library again, in a folder that is on the library path only of a program whose DLSS calls it is to answer.
const NGX_NAME: &str = "ngx/libnvidia-ngx.so.1";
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

fn ngx_folder(library: &Path) -> PathBuf {
    library.with_file_name(NGX_NAME).with_file_name("")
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
    let link = library.with_file_name(NGX_NAME);
    let made =
        fs::create_dir_all(ngx_folder(library)).and_then(|()| symlink(Path::new("..").join(LIBRARY_NAME), &link));
    made.or_else(|error| if link.is_symlink() { Ok(()) } else { Err(error) })
        .with_context(|| format!("{} cannot be written", link.display()))?;
    replace(manifest, format!("{description:#}\n").as_bytes())
}

/// Returns folders of the user's cache: one for `XDG_CONFIG_DIRS`, and one for the library path of a game with DLSS.
pub fn unpack() -> Result<[PathBuf; 2]> {
    let builds = match std::env::var_os("PLANELINK_CACHE_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => std::path::absolute(folder)?.join("layer"),
        None => choose_base_strategy()?.cache_dir().join("planelink/layer"),
    };
    let build = builds.join(&blake3::hash(LIBRARY).to_hex()[..16]);
    write(&build.join(LIBRARY_NAME), &build.join(MANIFEST))?;
    let last_used =
        |folder: &Path| SystemTime::now().duration_since(folder.join(MANIFEST).metadata().ok()?.modified().ok()?).ok();
    for other in
        fs::read_dir(builds)?.flatten().filter(|other| last_used(&other.path()).is_some_and(|age| age > KEPT_FOR))
    {
        let _ = fs::remove_dir_all(other.path());
    }
    Ok([build.clone(), ngx_folder(&build.join(LIBRARY_NAME))])
}

/// The library, its other name, and its manifest.
fn installed() -> Result<[PathBuf; 3]> {
    let data = choose_base_strategy()?.data_dir();
    Ok([data.join("planelink").join(LIBRARY_NAME), data.join("planelink").join(NGX_NAME), data.join(MANIFEST)])
}

/// Returns the manifest's path.
pub fn install() -> Result<PathBuf> {
    let [library, _, manifest] = installed()?;
    write(&library, &manifest).map(|()| manifest)
}

/// Returns whether there was anything to remove.
pub fn uninstall() -> Result<bool> {
    let present = Vec::from_iter(installed()?.into_iter().rev().filter(|path| path.symlink_metadata().is_ok()));
    for path in &present {
        fs::remove_file(path).with_context(|| format!("{} cannot be removed", path.display()))?;
    }
    Ok(!present.is_empty())
}
