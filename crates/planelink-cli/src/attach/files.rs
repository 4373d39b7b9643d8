//! Puts the layer, which the command carries within it, where the Vulkan loader finds it.

use std::{
    fs,
    io::Write,
    os::unix::fs::{DirBuilderExt, MetadataExt, symlink},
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
/// The variable that turns on one build's layer, by that build's name.
pub const BUILD: &str = "PLANELINK_LAYER";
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

/// Writes the library at `name` and its manifest, within `folder`. With a build's name, it is that build's layer and not
/// the installed one, so that the loader never takes one for the other.
fn write(folder: &Path, name: &Path, build: Option<&str>) -> Result<()> {
    let (library, manifest) = (&folder.join(name), &folder.join(MANIFEST));
    let (layer, variable, value) = build.map_or(("attach", ATTACH, "1"), |build| (build, BUILD, build));
    ensure!(!LIBRARY.is_empty(), "this build of the command has no layer");
    let description = serde_json::json!({
        "file_format_version": "1.1.2",
        "layer": {
            "name": format!("VK_LAYER_PLANELINK_{layer}"),
            "type": "GLOBAL",
            "description": "Runs shaders, networks and kernels on a program's frames",
            "library_path": library.to_str().map_or_else(|| Path::new("../..").join(name), PathBuf::from),
            "library_arch": usize::BITS.to_string(),
            "api_version": "1.4.0",
            "implementation_version": "1",
            "enable_environment": {variable: value},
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

/// This build's layer, where a program can load it.
pub struct Unpacked {
    pub build: String,
    /// For `XDG_CONFIG_DIRS`, and for the library path of a game with DLSS.
    pub folders: [PathBuf; 2],
}

/// Into the user's cache, or else a temporary folder.
pub fn unpack() -> Result<Unpacked> {
    let chosen = std::env::var_os("PLANELINK_CACHE_DIR").filter(|folder| !folder.is_empty());
    let cache = match chosen {
        Some(folder) => std::path::absolute(folder).map_err(Into::into),
        None => choose_base_strategy().map(|homes| homes.cache_dir().join("planelink")).map_err(Into::into),
    };
    cache
        .and_then(|cache| unpack_in(&cache))
        .or_else(|first| private_folder().and_then(|folder| unpack_in(&folder)).or(Err(first)))
}

/// Its files are run as code, so nobody else may write there.
fn private_folder() -> Result<PathBuf> {
    // SAFETY: the call has no arguments, and cannot fail.
    let user = unsafe { libc::geteuid() };
    let folder = std::path::absolute(std::env::temp_dir())?.join(format!("planelink-{user}"));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let found = folder.symlink_metadata()?;
    ensure!(found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0, "{} is not private", folder.display());
    Ok(folder)
}

fn unpack_in(cache: &Path) -> Result<Unpacked> {
    // A list of folders has no way to quote these.
    let is_listable = !cache.as_os_str().as_encoded_bytes().iter().any(|byte| b":;$".contains(byte));
    ensure!(is_listable, "{} has a colon, a semicolon or a dollar sign", cache.display());
    let (builds, name) = (cache.join("layer"), blake3::hash(LIBRARY).to_hex()[..16].to_owned());
    let build = builds.join(&name);
    write(&build, LIBRARY_NAME.as_ref(), Some(&name))?;
    let last_used =
        |folder: &Path| SystemTime::now().duration_since(folder.join(MANIFEST).metadata().ok()?.modified().ok()?).ok();
    for other in
        fs::read_dir(builds)?.flatten().filter(|other| last_used(&other.path()).is_some_and(|age| age > KEPT_FOR))
    {
        let _ = fs::remove_dir_all(other.path());
    }
    Ok(Unpacked { build: name, folders: [build.clone(), ngx_folder(&build.join(LIBRARY_NAME))] })
}

/// The library, its other name, and its manifest.
fn installed() -> Result<[PathBuf; 3]> {
    let data = choose_base_strategy()?.data_dir();
    Ok([data.join("planelink").join(LIBRARY_NAME), data.join("planelink").join(NGX_NAME), data.join(MANIFEST)])
}

/// Returns the manifest's path.
pub fn install() -> Result<PathBuf> {
    let data = choose_base_strategy()?.data_dir();
    write(&data, &Path::new("planelink").join(LIBRARY_NAME), None).map(|()| data.join(MANIFEST))
}

/// Returns whether there was anything to remove.
pub fn uninstall() -> Result<bool> {
    let present = Vec::from_iter(installed()?.into_iter().rev().filter(|path| path.symlink_metadata().is_ok()));
    for path in &present {
        fs::remove_file(path).with_context(|| format!("{} cannot be removed", path.display()))?;
    }
    Ok(!present.is_empty())
}
