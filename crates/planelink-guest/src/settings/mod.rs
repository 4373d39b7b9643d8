//! What the user asked for, by variables or in a profile.
//!
//! Each setting has a key in a profile and a variable that overrides it; the command passes its options as those
//! variables. A program for which they name no work at its start, or have a mistake, has no settings and is left alone.

mod draft;
mod live;
mod profile;
mod scale;
mod trigger;

use std::path::{Path, PathBuf};

use draft::Draft;
#[cfg(target_os = "linux")]
pub use live::why_none;
pub use live::{current, refresh};
use planelink::{Compute, Route, publish::Mode};
use planelink_effects::{Effect, Setting};
pub use profile::profiles_path;
use profile::{DEFAULT, Entries, Profiles};
pub use scale::Scale;
pub use trigger::{Action, MODIFIERS, Trigger};

/// The variable that, set to 1, has the Vulkan loader put the installed layer into a program.
pub const ATTACH: &str = "PLANELINK_ATTACH";
/// The keys that name the work.
pub const WORK_KEYS: [&str; 5] = ["chain", "shader", "kernel", "model", "publish"];
/// The keys of a profile. Each has a [`variable`] too.
#[rustfmt::skip]
const KEYS: [&str; 17] = [
    "chain", "shader", "kernel", "model", "publish", "ngx", "latest", "scale", "set", "compute", "route",
    "toggle", "times_key", "split_key", "save_key", "save_to", "notices",
];
/// What a game's upscaler gives while there is no work.
pub const PLAINLY_SCALED: &str = "frames are plainly scaled";
/// What becomes of a swapchain's frames while there is no work.
pub const LEFT_UNCHANGED: &str = "frames are left unchanged";

/// The variable that takes the place of a profile's key.
pub fn variable(key: &str) -> String {
    format!("PLANELINK_{}", key.to_ascii_uppercase())
}

/// Each key whose variable is set in this process, with its value.
fn variables() -> Entries {
    let given = |key: &str| Some((key.to_owned(), std::env::var_os(variable(key))?.to_string_lossy().into_owned()));
    KEYS.into_iter().filter_map(given).filter(|(_, text)| !text.is_empty()).collect()
}

/// The settings of one program.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(windows, allow(dead_code, reason = "some are the layer's"))]
pub struct Settings {
    /// What does the work, in order.
    pub effects: Vec<Effect>,
    /// The work answers the program's calls to NGX, and its swapchains are left alone.
    pub ngx: bool,
    /// The work serves frames of one size.
    pub(crate) has_one_size: bool,
    pub(crate) has_only_shaders: bool,
    pub(crate) mode: Mode,
    /// How large the program's picture is shown, if not at its own size.
    pub(crate) scale: Option<Scale>,
    /// How many times smaller NGX tells it to draw, whatever its quality mode.
    pub(crate) render_scale: Option<f64>,
    pub(crate) values: Vec<Setting>,
    pub(crate) compute: Option<Compute>,
    pub(crate) route: Option<Route>,
    /// For each action.
    pub(crate) triggers: [Trigger; 4],
    pub(crate) shows_notices: bool,
    pub(crate) save_to: Option<PathBuf>,
}

impl Settings {
    /// Those that a program would get if this process started it, with these keys set or taken away. Any of `paths`
    /// may be the program's. `None` if nothing names any work.
    pub fn for_child(paths: &[String], keys: &[(&str, Option<String>)]) -> Result<Option<Self>, String> {
        let mut given = variables();
        given.retain(|(key, _)| keys.iter().all(|(changed, _)| changed != key));
        given.extend(keys.iter().filter_map(|(key, text)| Some(((*key).to_owned(), text.clone()?))));
        let names = Vec::from_iter(paths.iter().map(|path| profile::file_name(path).to_owned()));
        Self::of(&names, &given, &std::env::current_dir().unwrap_or_default())
    }

    fn of(names: &[String], variables: &Entries, folder: &Path) -> Result<Option<Self>, String> {
        let path = profiles_path().unwrap_or_default();
        let profiles = Profiles::read(&path).map_err(|why| format!("{}: {why}", path.display()))?;
        Self::gather((&profiles, &path), names, variables, folder)
    }

    /// The program's profile, and then the variables, whose paths start from `folder`.
    fn gather(
        (profiles, path): (&Profiles, &Path),
        names: &[String],
        variables: &Entries,
        folder: &Path,
    ) -> Result<Option<Self>, String> {
        let (mut draft, in_file) = (Draft::default(), |why: String| format!("{}: {why}", path.display()));
        let found = profiles.find(names);
        let has_profile = found.is_some();
        if let Some(entries) = found.or_else(|| profiles.find(&[DEFAULT])) {
            draft.take(&entries.map_err(in_file)?, path.parent().unwrap_or(path), str::to_owned).map_err(in_file)?;
        }
        if !has_profile && variables.iter().any(|(key, _)| WORK_KEYS.contains(&&**key) || key == "ngx") {
            draft.forget_work();
        }
        draft.take(variables, folder, variable)?;
        // On Windows there is no layer.
        draft.ngx |= cfg!(windows);
        match (draft.finish()?, &profiles.stray) {
            (None, Some(why)) if !has_profile => Err(in_file(why.clone())),
            (settings, _) => Ok(settings),
        }
    }

    pub(crate) fn publishes(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Publish { .. }))
    }

    pub(crate) fn work_name(&self) -> String {
        Vec::from_iter(self.effects.iter().map(Effect::to_string)).join("; ")
    }

    pub(crate) fn without_work(&self) -> &'static str {
        if self.ngx { PLAINLY_SCALED } else { LEFT_UNCHANGED }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn read(file: &[u8], program: &str) -> Result<Option<Settings>, String> {
        let profiles = (&Profiles::parse(file), Path::new("/config/profiles.toml"));
        Settings::gather(profiles, &[program.into()], &Vec::new(), Path::new("/"))
    }

    #[test]
    fn a_profile_is_read_as_people_save_it() {
        let plain = "[\"game.exe\"]\nkernel = 'é.cu:crt'\nscale = 2\ntoggle = 'F9'\nset = { a = 1, b = [1, 0.5] }\n";
        let wanted = read(plain.as_bytes(), "game.exe").unwrap().unwrap();
        assert_eq!(wanted.effects, [Effect::Kernel { path: Path::new("/config").join("é.cu"), entry: "crt".into() }]);
        assert_eq!(
            (wanted.scale, wanted.triggers[0], wanted.values[1].value),
            (Some(Scale::Times(2.0)), Trigger::Key { symbol: 0xffc6, modifiers: 0 }, [1f32, 0.5].into())
        );
        let marked = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
        let loose = "[Game.EXE]\nKernel = 'é.cu:crt'\nscale = '2x'\ntoggle = 'f9'\nset = ['a=1', 'b=1,.5']";
        for file in [marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), marked.into_bytes(), loose.into()] {
            assert_eq!(read(&file, "game.exe"), Ok(Some(wanted.clone())));
        }
        assert_eq!(read(loose.as_bytes(), "games"), Ok(None));
    }

    #[test]
    fn a_name_matches_in_any_case_and_script_with_or_without_exe() {
        for (profile, program) in [
            ("game", "GAME.exe"),
            ("Game.exe", "game"),
            ("'ИГРА'", "игра.exe"),
            ("'ΘΕΟΣ'", "θεος"),
            ("'Poke\u{301}mon'", "POKÉMON"),
            ("hl2.x86_64", "HL2.x86_64"),
            ("default", "anything"),
        ] {
            let settings = read(format!("[{profile}]\nkernel = 'copy'").as_bytes(), program);
            assert_eq!(settings.unwrap().expect(profile).effects, [Effect::Copy]);
        }
    }

    #[test]
    fn the_default_profile_gives_way_to_a_programs_own_and_to_variables() {
        let file = b"[default]\nkernel = 'sharpen'\nset = 'strength=1'\nsplit-key = 'F2'\n[a]\nkernel = 'copy'\n[b]";
        assert_eq!((read(file, "a").unwrap().unwrap().effects, read(file, "b")), (vec![Effect::Copy], Ok(None)));
        let (profiles, variables) = (Profiles::parse(file), vec![("chain".into(), "copy".into())]);
        let given = Settings::gather((&profiles, Path::new("")), &[], &variables, Path::new("")).unwrap().unwrap();
        assert_eq!((given.values, given.triggers[Action::Split as usize]), (vec![], "F2".parse().unwrap()));
    }

    #[test]
    fn a_mistake_costs_only_its_own_profile() {
        let file = b"oops\n[a]\nkernel = copy\n[b]\nkernel = 'sharpen'\n[b.set]\nstrength = 1\n[c d\n[e]\nscale = 0";
        assert_eq!(read(file, "b").unwrap().unwrap().values.len(), 1);
        for (program, words) in [("a", "line 3"), ("c d", "line 8"), ("e", "from 1 to 16"), ("other", "line 1")] {
            assert!(read(file, program).unwrap_err().contains(words), "{program}");
        }
    }

    #[test]
    fn a_profile_lists_a_chain_in_order() {
        let file =
            "[a]\nchain = ['sharpen', 'm.plmodel', 'publish:demo']\nlatest = true\nset = { sharpen.strength = 1 }";
        let settings = read(file.as_bytes(), "a").unwrap().unwrap();
        let publish = Effect::Publish { name: "demo".into(), mode: Mode::LatestFrame };
        assert_eq!(settings.effects, [Effect::Sharpen, Effect::Model(Path::new("/config").join("m.plmodel")), publish]);
        assert_eq!(settings.values, ["sharpen.strength=1".parse().unwrap()]);
        let kernels = read(b"[a]\nkernel = ['upscale', 'sharpen']", "a").unwrap().unwrap();
        assert_eq!(kernels.effects, [Effect::Upscale, Effect::Sharpen]);
    }

    #[test]
    fn a_mistake_is_named() {
        for (file, words) in [
            ("[a]\nkernal = 'copy'", "kernal: there is no such key"),
            ("[a]\nkernel = copy", "line 2"),
            ("kernel = 'copy'", "in brackets"),
            ("[a]\nkernel = 'copy'\nmodel = 'm'", "only one of"),
            ("[a]\nscale = 0.5", "from 1 to 16"),
            ("[a]\nscale = 2\nkernel = 'sharpen'", "takes no scale"),
            ("[a]\ntoggle = 'F0'", "F1 to F24"),
        ] {
            let error = read(file.as_bytes(), "a").unwrap_err();
            assert!(error.contains(words), "{file}: {error}");
        }
    }
}
