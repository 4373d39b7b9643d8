//! OptiScaler in a game's folder, and what it must be told before it passes DLSS calls on to us.
//!
//! The facts are from the source of its version 0.7.7, but for the keys of 0.9, which are from that version's users.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::ini::{Ini, Key};

const INI: &str = "OptiScaler.ini";
/// Unreal keeps its program in `NAME/Binaries/Win64`.
const DEEPEST: usize = 5;
/// What it can pose as.
const NAMES: [&str; 9] = [
    "dxgi.dll",
    "winmm.dll",
    "version.dll",
    "dbghelp.dll",
    "d3d12.dll",
    "wininet.dll",
    "winhttp.dll",
    "OptiScaler.asi",
    "nvngx.dll",
];
/// It takes this in place of any library that its settings name.
const RIVAL: &str = "dlss-enabler-ngx.dll";

/// Where it looks for NGX, before version 0.9 and from then on.
const LIBRARY: [Key; 2] = [["DLSS", "LibraryPath"], ["Libraries", "NvngxPath"]];
const ALWAYS: [(Key, &str); 5] = [
    (["Upscalers", "Dx12Upscaler"], "dlss"),
    (["DLSS", "Enabled"], "true"),
    (["Inputs", "EnableDlssInputs"], "true"),
    (["Hooks", "HookOriginalNvngxOnly"], "true"),
    (["NvApi", "OverrideNvapiDll"], "false"),
];
/// A game offers DLSS only on what seems to be NVIDIA's GPU.
const DISGUISE: (Key, &str) = (["Spoofing", "Dxgi"], "true");
/// Each version has one of these.
const NO_FRAME_GENERATION: [(Key, &str); 2] = [(["FrameGen", "FGType"], "nofg"), (["FrameGen", "Enabled"], "false")];

pub struct OptiScaler {
    /// That of the game's program.
    pub folder: PathBuf,
    pub ini_path: PathBuf,
    pub ini: Ini,
}

fn named(folder: &Path, name: &str, depth: usize) -> impl Iterator<Item = PathBuf> {
    let all = walkdir::WalkDir::new(folder).max_depth(depth).sort_by_file_name().into_iter().flatten();
    all.filter(move |entry| entry.file_name().eq_ignore_ascii_case(name)).map(walkdir::DirEntry::into_path)
}

impl OptiScaler {
    /// In the folder, or else below it. The game's program stands for its folder.
    pub fn find(given: &Path) -> Result<Self> {
        let game = fs::canonicalize(given).with_context(|| format!("cannot open {}", given.display()))?;
        let game = game.parent().filter(|_| game.is_file()).unwrap_or(&game);
        let found = named(game, INI, 1).next().map_or_else(|| named(game, INI, DEEPEST).collect(), |top| vec![top]);
        let ini_path = match &found[..] {
            [] => bail!("{} has no {INI}; install OptiScaler beside the game's program first", game.display()),
            [only] => only.clone(),
            [one, other, ..] => bail!("there are {} and {}; give the folder of one", one.display(), other.display()),
        };
        let ini = Ini(fs::read(&ini_path).with_context(|| format!("cannot read {}", ini_path.display()))?);
        ensure!(
            !ini.0.contains(&0),
            "{} is UTF-16, which OptiScaler cannot read; save it as UTF-8",
            ini_path.display()
        );
        Ok(Self { folder: ini_path.with_file_name(""), ini_path, ini })
    }

    /// The name under which the game loads it.
    pub fn poses_as(&self) -> Option<&'static str> {
        let is_it = |path| fs::read(path).is_ok_and(|bytes| bytes.windows(10).any(|part| part == b"OptiScaler"));
        NAMES.into_iter().find(|name| named(&self.folder, name, 1).any(is_it))
    }

    pub fn rival(&self) -> Option<PathBuf> {
        named(&self.folder, RIVAL, 1).next()
    }
}

/// The keys that have it load `library`, with their values.
pub fn wanted(ini: &Ini, library: &Path, is_nvidia: bool) -> Result<Vec<(Key, String)>> {
    let path = library.to_str().filter(|path| !path.contains(|letter: char| letter.is_control() || letter == '\\'));
    let path = path.with_context(|| format!("Windows cannot name {}", library.display()))?;
    let present = NO_FRAME_GENERATION.into_iter().filter(|(key, _)| ini.get(*key).is_some());
    let plain = ALWAYS.into_iter().chain((!is_nvidia).then_some(DISGUISE)).chain(present);
    // Wine has all of Linux as this drive.
    let paths = LIBRARY.map(|key| (key, format!("Z:{}", path.replace('/', "\\"))));
    Ok(plain.map(|(key, value)| (key, value.to_owned())).chain(paths).collect())
}
