//! What the user asked for, by variables or in a profile.
//!
//! Each setting has a key in a profile and a variable that overrides it; the command passes its options as those
//! variables. They are read once, at first use, and hold for the life of the process. A program for which they name no
//! work, or have a mistake, has no settings and is left alone.

mod profile;
mod toggle;

use std::{path::Path, sync::LazyLock};

use planelink::{Compute, Route, publish::Mode};
use planelink_effects::{Chain, Effect, Setting};
pub use profile::profiles_path;
pub use toggle::Toggle;

use crate::log::{guarded, log};

/// The variable that, set to 1, has the Vulkan loader put the layer into a program.
pub const ATTACH: &str = "PLANELINK_ATTACH";
/// The keys of a profile. Each has a [`variable`] too.
const KEYS: [&str; 12] =
    ["chain", "shader", "kernel", "model", "publish", "ngx", "latest", "scale", "set", "compute", "route", "toggle"];
/// How many of those name the work.
const WORK_KEYS: usize = 5;
/// What a game's upscaler gives while there is no work.
pub const PLAINLY_SCALED: &str = "frames are plainly scaled";
/// What becomes of a swapchain's frames while there is no work.
pub const LEFT_UNCHANGED: &str = "frames are left unchanged";
const LARGEST_SCALE: f64 = 16.0;

/// The variable that takes the place of a profile's key.
pub fn variable(key: &str) -> String {
    format!("PLANELINK_{}", key.to_ascii_uppercase())
}

/// The settings of one program.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// What does the work, in order.
    pub effects: Vec<Effect>,
    /// The work serves frames of one size.
    pub has_one_size: bool,
    pub mode: Mode,
    /// How many times smaller than its window the program draws.
    pub scale: f64,
    /// The work answers the program's calls to NGX, and its swapchains are left alone.
    pub ngx: bool,
    /// How many times smaller NGX tells it to draw, whatever its quality mode.
    pub render_scale: Option<f64>,
    pub values: Vec<Setting>,
    pub compute: Option<Compute>,
    pub route: Option<Route>,
    pub toggle: Toggle,
}

/// The settings of this process, or `None` if it is left alone.
pub fn current() -> Option<&'static Settings> {
    static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(|| {
        let result = if cfg!(windows) { PLAINLY_SCALED } else { LEFT_UNCHANGED };
        guarded(Settings::of_this_program)?.inspect_err(|why| log(format_args!("{why}; {result}"))).ok()?
    });
    SETTINGS.as_ref()
}

/// Reads `2`, `1.5` or `2x`.
pub fn parse_scale(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_matches(['x', 'X', '×']).parse().ok();
    number
        .filter(|scale| (1.0..=LARGEST_SCALE).contains(scale))
        .ok_or(format!("expected a number from 1 to {LARGEST_SCALE}"))
}

impl Settings {
    /// Those of this process: its profile, and then the variables. `None` if neither names any work.
    fn of_this_program() -> Result<Option<Self>, String> {
        let mut draft = Draft::default();
        if let Some(path) = profile::profiles_path() {
            let entries =
                profile::read(&path).and_then(|profiles| profile::entries(&profiles, &profile::program_names()));
            let taken = entries.and_then(|entries| draft.take(entries, path.parent().unwrap_or(&path), str::to_owned));
            taken.map_err(|why| format!("{}: {why}", path.display()))?;
        }
        let given = |key: &str| Some((key.to_owned(), std::env::var_os(variable(key))?.to_string_lossy().into_owned()));
        let variables = KEYS.into_iter().filter_map(given).filter(|(_, text)| !text.is_empty()).collect();
        draft.take(variables, &std::env::current_dir().unwrap_or_default(), variable)?;
        // On Windows there is no layer.
        draft.ngx |= cfg!(windows);
        draft.finish()
    }

    pub fn publishes(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Publish { .. }))
    }

    pub fn work_name(&self) -> String {
        Vec::from_iter(self.effects.iter().map(Effect::to_string)).join("; ")
    }

    pub fn without_work(&self) -> &'static str {
        if self.ngx { PLAINLY_SCALED } else { LEFT_UNCHANGED }
    }
}

fn parse_switch(word: &str) -> Result<bool, String> {
    match word {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

/// Takes each file's path from `folder`, or after `~/` from the home.
fn within(mut effects: Vec<Effect>, folder: &Path) -> Vec<Effect> {
    for effect in &mut effects {
        if let Effect::Kernel { path, .. } | Effect::Shader(path) | Effect::Model(path) = effect {
            let in_home = path.strip_prefix("~").ok().zip(etcetera::home_dir().ok());
            *path = in_home.map_or_else(|| folder.join(&path), |(rest, home)| home.join(rest));
        }
    }
    effects
}

#[derive(Default)]
struct Draft {
    effects: Vec<Effect>,
    ngx: bool,
    is_latest: bool,
    scale: Option<f64>,
    values: Vec<Setting>,
    compute: Option<Compute>,
    route: Option<Route>,
    toggle: Toggle,
}

impl Draft {
    /// Paths are relative to `folder`. `named` gives a key's name for a message.
    fn take(&mut self, entries: Vec<(String, String)>, folder: &Path, named: fn(&str) -> String) -> Result<(), String> {
        if entries.iter().filter(|(key, _)| KEYS[..WORK_KEYS].contains(&&**key)).count() > 1 {
            return Err(format!(
                "give only one of {}, {}, {} and {}, or list the effects in order in {}",
                named("shader"),
                named("kernel"),
                named("model"),
                named("publish"),
                named("chain")
            ));
        }
        entries.iter().try_for_each(|(key, text)| {
            self.set(key, text.trim(), folder).map_err(|why| format!("{}: {why}", named(key)))
        })
    }

    fn set(&mut self, key: &str, text: &str, folder: &Path) -> Result<(), String> {
        let (word, why) = (text.to_ascii_lowercase(), |error: planelink::Error| error.to_string());
        match key {
            "chain" | "kernel" => self.effects = within(Effect::parse_list(text).map_err(why)?, folder),
            "shader" | "model" => {
                let (kind, text) =
                    (if key == "model" { Effect::Model } else { Effect::Shader }, text.replace(";;", "\0"));
                let paths = text.split(';').map(|path| path.trim().replace('\0', ";")).filter(|path| !path.is_empty());
                self.effects = within(paths.map(|path| kind(path.into())).collect(), folder);
            }
            "publish" => self.effects = vec![Effect::Publish { name: text.to_owned(), mode: Mode::EveryFrame }],
            "ngx" => self.ngx = parse_switch(&word)?,
            "latest" => self.is_latest = parse_switch(&word)?,
            "scale" => self.scale = Some(parse_scale(text)?),
            "set" => {
                for setting in text.split(';').filter(|part| !part.trim().is_empty()) {
                    let setting: Setting = setting.parse()?;
                    self.values.retain(|earlier| earlier.name != setting.name);
                    self.values.push(setting);
                }
            }
            "compute" => self.compute = (word != "auto").then(|| word.parse().map_err(why)).transpose()?,
            "route" => self.route = Some(word.parse().map_err(why)?),
            "toggle" => self.toggle = text.parse()?,
            _ => return Err(format!("there is no such key; there are {}", KEYS.join(", "))),
        }
        Ok(())
    }

    fn finish(self) -> Result<Option<Settings>, String> {
        let Self { mut effects, ngx, is_latest, scale, values, compute, route, toggle } = self;
        let mode = if is_latest { Mode::LatestFrame } else { Mode::EveryFrame };
        let is_scaled = scale.is_some_and(|scale| scale > 1.0);
        let usual = if ngx { Some(Effect::Temporal) } else { is_scaled.then_some(Effect::EdgeUpscale) };
        effects.extend(usual.filter(|_| effects.is_empty()));
        if effects.is_empty() {
            return Ok(None);
        }
        for effect in &mut effects {
            if let Effect::Publish { mode: given, .. } = effect {
                *given = mode;
            }
        }
        // A file that cannot be read now is reported when the work is made, and may be mended by then.
        let chain = Chain::open(&effects).ok();
        if let Some(chain) = chain.as_ref().filter(|chain| is_scaled && chain.keeps_size()) {
            return Err(format!("{chain} takes no scale"));
        }
        let fixed_scale = chain.as_ref().and_then(Chain::fixed_scale);
        let scale = scale.or(fixed_scale.filter(|scale| *scale >= 1.0));
        let has_one_size = chain.as_ref().is_some_and(Chain::has_one_size);
        let keeps_size = chain.is_some_and(|chain| chain.keeps_size());
        let (scale, render_scale) =
            if ngx { (1.0, scale.or(keeps_size.then_some(1.0))) } else { (scale.unwrap_or(1.0), None) };
        Ok(Some(Settings { effects, has_one_size, mode, scale, ngx, render_scale, values, compute, route, toggle }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file: &[u8], program: &str) -> Result<Option<Settings>, String> {
        let mut draft = Draft::default();
        draft.take(
            profile::entries(&profile::parse(file)?, &[program.into()])?,
            Path::new("/config"),
            str::to_owned,
        )?;
        draft.finish()
    }

    #[test]
    fn a_profile_is_read_as_people_save_it() {
        let plain = "[\"game.exe\"]\nkernel = 'é.cu:crt'\nscale = 2\ntoggle = 'F9'\nset = { a = 1, b = [1, 0.5] }\n";
        let wanted = read(plain.as_bytes(), "game.exe").unwrap().unwrap();
        assert_eq!(wanted.effects, [Effect::Kernel { path: Path::new("/config").join("é.cu"), entry: "crt".into() }]);
        assert_eq!(
            (wanted.scale, wanted.toggle, wanted.values[1].value),
            (2.0, Toggle::Key(0xffc6), [1f32, 0.5].into())
        );
        let marked = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
        let loose = "[Game.EXE]\nKernel = 'é.cu:crt'\nscale = '2x'\ntoggle = 'f9'\nset = ['a=1', 'b=1,.5']";
        for file in [marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), marked.into_bytes(), loose.into()] {
            assert_eq!(read(&file, "game.exe"), Ok(Some(wanted.clone())));
        }
        assert_eq!(read(loose.as_bytes(), "game"), Ok(None));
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
