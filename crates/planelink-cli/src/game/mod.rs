//! Sets a Windows game's folder up for `attach --ngx`, undoes that, and checks it.
//!
//! All that we add lies in a folder of our own, since OptiScaler or NVIDIA's library may have the name `nvngx.dll` too.

mod ini;
mod optiscaler;

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use planelink::{GraphicsInfo, vulkan::Headless};

use self::{
    ini::{Ini, Key},
    optiscaler::OptiScaler,
};
use crate::{output, staged};

const OUR_FOLDER: &str = "planelink";
const LIBRARY: &str = "nvngx.dll";
const BRIDGE: &str = "planelink_wine.dll";
/// The settings as they were before the first set-up.
const ORIGINAL: &str = "OptiScaler.ini.original";

/// With these, Proton says that the GPU is a recent one of NVIDIA's. OptiScaler passes no DLSS call on for another.
pub const PROTON_DISGUISE: [(&str, &str); 2] = [("PROTON_FORCE_NVAPI", "1"), ("DXVK_NVAPI_GPU_ARCH", "AD100")];

pub fn is_nvidia(gpu: &GraphicsInfo) -> bool {
    gpu.vendor == 0x10de
}

fn ours(game: &OptiScaler, name: &str) -> PathBuf {
    game.folder.join(OUR_FOLDER).join(name)
}

fn wanted(game: &OptiScaler) -> Result<Vec<(Key, String)>> {
    let is_nvidia = Headless::builder().open().is_ok_and(|gpu| is_nvidia(gpu.device().info()));
    optiscaler::wanted(&game.ini, &ours(game, LIBRARY), is_nvidia)
}

fn has(ini: &Ini, (key, value): &(Key, String)) -> bool {
    ini.get(*key).is_some_and(|found| found.eq_ignore_ascii_case(value.as_bytes()))
}

fn with_all(ini: &Ini, wanted: &[(Key, String)]) -> Ini {
    let mut changed = ini.clone();
    wanted.iter().filter(|entry| !has(ini, entry)).for_each(|(key, value)| changed.set(*key, value.as_bytes()));
    changed
}

fn say(text: impl std::fmt::Display) -> Result<()> {
    output::line(output::escaped(text))
}

fn shown(value: Option<&[u8]>) -> std::borrow::Cow<'_, str> {
    value.map_or("not set".into(), String::from_utf8_lossy)
}

/// Writes the settings, and says which keys have changed.
fn save(game: &OptiScaler, changed: &Ini, wanted: &[(Key, String)]) -> Result<()> {
    if *changed == game.ini {
        return say(format_args!("{} needs no change", game.ini_path.display()));
    }
    staged::write(&game.ini_path, &changed.0)?;
    say(format_args!("changed {}:", game.ini_path.display()))?;
    for (key @ [section, name], _) in wanted.iter().filter(|(key, _)| changed.get(*key) != game.ini.get(*key)) {
        say(format_args!(
            "  [{section}] {name} was {}, and is {}",
            shown(game.ini.get(*key)),
            shown(changed.get(*key))
        ))?;
    }
    Ok(())
}

/// The folder with our Windows libraries, as the Linux archive has it.
fn usual_source() -> Result<PathBuf> {
    let source = std::env::current_exe()?.with_file_name("../share/planelink/windows");
    ensure!(
        source.join(LIBRARY).exists(),
        "this command came with no {LIBRARY}; unpack the Windows archive, and name its folder with --from"
    );
    Ok(source)
}

fn launch_options(name: &str) -> String {
    // Wine takes its own library of that name unless it is told otherwise.
    let overrides = name.strip_suffix(".dll").filter(|stem| !["dxgi", "d3d12", "nvngx"].contains(stem));
    let overrides = overrides.map(|stem| format!("WINEDLLOVERRIDES={stem}=n,b ")).unwrap_or_default();
    format!("In Steam's launch options, write: {overrides}planelink attach --ngx -- %command%")
}

/// What no set-up of ours can mend.
fn obstacles(game: &OptiScaler) -> impl Iterator<Item = String> {
    let absent = "OptiScaler's own library is not there under a name that a game loads, such as dxgi.dll";
    let rival = game.rival().map(|path| format!("OptiScaler will load {} in our place; move it away", path.display()));
    game.poses_as().is_none().then(|| absent.to_owned()).into_iter().chain(rival)
}

fn conclude(game: &OptiScaler, problems: Vec<String>) -> Result<ExitCode> {
    problems.iter().try_for_each(|problem| say(format_args!("problem: {problem}")))?;
    let Some(name) = game.poses_as().filter(|_| problems.is_empty()) else { return Ok(ExitCode::FAILURE) };
    say(format_args!("{} is set up.", game.folder.display()))?;
    say(launch_options(name)).map(|()| ExitCode::SUCCESS)
}

pub fn set_up(folder: &Path, source: Option<PathBuf>) -> Result<ExitCode> {
    let (game, source) = (OptiScaler::find(folder)?, source.map_or_else(usual_source, Ok)?);
    let source = source.parent().filter(|_| source.is_file()).unwrap_or(&source);
    let read =
        |name| fs::read(source.join(name)).with_context(|| format!("cannot read {}", source.join(name).display()));
    let (files, wanted) = ([(LIBRARY, read(LIBRARY)?), (BRIDGE, read(BRIDGE)?)], wanted(&game)?);
    let our_folder = game.folder.join(OUR_FOLDER);
    fs::create_dir_all(&our_folder).with_context(|| format!("cannot make {}", our_folder.display()))?;
    if !ours(&game, ORIGINAL).exists() {
        staged::write(&ours(&game, ORIGINAL), &game.ini.0)?;
    }
    for (name, contents) in files {
        staged::write(&ours(&game, name), &contents)?;
        say(format_args!("wrote {}", ours(&game, name).display()))?;
    }
    save(&game, &with_all(&game.ini, &wanted), &wanted)?;
    conclude(&game, obstacles(&game).collect())
}

/// A key that the player has changed since keeps its value.
pub fn undo(folder: &Path) -> Result<ExitCode> {
    let game = OptiScaler::find(folder)?;
    let original = fs::read(ours(&game, ORIGINAL)).map(Ini);
    let original = original.with_context(|| format!("{} has not been set up", game.folder.display()))?;
    // The folder may have moved since, and the GPU may be another.
    let mut wanted = optiscaler::wanted(&game.ini, &ours(&game, LIBRARY), false)?;
    let is_ours = |path: &&str| path.ends_with(&format!("\\{OUR_FOLDER}\\{LIBRARY}"));
    for (key, value) in &mut wanted {
        game.ini
            .get(*key)
            .and_then(|bytes| str::from_utf8(bytes).ok())
            .filter(is_ours)
            .inspect(|path| *value = path.to_string());
    }
    wanted.retain(|entry| has(&game.ini, entry));
    let mut restored = game.ini.clone();
    for (key, _) in &wanted {
        match original.get(*key) {
            Some(value) => restored.set(*key, value),
            None => restored.remove(*key),
        }
    }
    let is_untouched = with_all(&original, &wanted) == game.ini;
    save(&game, if is_untouched { &original } else { &restored }, &wanted)?;
    for path in [LIBRARY, BRIDGE, ORIGINAL].map(|name| ours(&game, name)).iter().filter(|path| path.exists()) {
        fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
        say(format_args!("removed {}", path.display()))?;
    }
    // It stays if it has a log, or anything of the player's.
    let _ = fs::remove_dir(game.folder.join(OUR_FOLDER));
    Ok(ExitCode::SUCCESS)
}

pub fn check(folder: &Path) -> Result<ExitCode> {
    let game = OptiScaler::find(folder)?;
    let absent = [LIBRARY, BRIDGE].map(|name| ours(&game, name)).into_iter().filter(|path| !path.is_file());
    let mut problems = Vec::from_iter(absent.map(|path| format!("{} is missing", path.display())));
    for (key @ [section, name], value) in wanted(&game)?.into_iter().filter(|entry| !has(&game.ini, entry)) {
        problems.push(format!("[{section}] {name} is {}, and should be {value}", shown(game.ini.get(key))));
    }
    if !problems.is_empty() {
        problems.push("the game is not set up; run planelink attach --ngx --set-up with its folder".into());
    }
    problems.extend(obstacles(&game));
    conclude(&game, problems)
}
