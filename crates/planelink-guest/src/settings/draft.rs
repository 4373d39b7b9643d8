//! Gathers keys and their values into settings.

use std::path::{Path, PathBuf};

use planelink::{Compute, Route, publish::Mode};
use planelink_effects::{Chain, Effect, Loaded, Setting, path_from_text};

use super::{Action, KEYS, Scale, Settings, Trigger, WORK_KEYS, profile::Entries};
use crate::paths::within;

#[derive(Default)]
pub struct Draft {
    effects: Vec<Effect>,
    pub ngx: bool,
    is_latest: bool,
    scale: Option<Scale>,
    values: Vec<Setting>,
    compute: Option<Compute>,
    route: Option<Route>,
    triggers: [Option<Trigger>; 4],
    hides_notices: bool,
    save_to: Option<PathBuf>,
}

fn parse_switch(word: &str) -> Result<bool, String> {
    match word {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

impl Draft {
    /// Paths are relative to `folder`. `named` gives a key's name for a message.
    pub fn take(&mut self, entries: &Entries, folder: &Path, named: fn(&str) -> String) -> Result<(), String> {
        if entries.iter().filter(|(key, _)| WORK_KEYS.contains(&&**key)).count() > 1 {
            let [chain, shader, kernel, model, publish] = WORK_KEYS.map(named);
            return Err(format!(
                "give only one of {shader}, {kernel}, {model} and {publish}, or list the effects in order in {chain}"
            ));
        }
        entries.iter().try_for_each(|(key, text)| {
            self.set(key, text.trim(), folder).map_err(|why| format!("{}: {why}", named(key)))
        })
    }

    fn set(&mut self, key: &str, text: &str, folder: &Path) -> Result<(), String> {
        let (word, why) = (text.to_ascii_lowercase(), |error: planelink::Error| error.to_string());
        let placed = |effect: Effect| effect.with_path(|path| within(path, folder));
        match key {
            "chain" | "kernel" => {
                self.effects = Effect::parse_list(text).map_err(why)?.into_iter().map(placed).collect()
            }
            "shader" | "model" => {
                let (kind, text) =
                    (if key == "model" { Effect::Model } else { Effect::Shader }, text.replace(";;", "\0"));
                let paths = text.split(';').map(|path| path.trim().replace('\0', ";")).filter(|path| !path.is_empty());
                self.effects = paths.map(|path| placed(kind(path.into()))).collect();
            }
            "publish" => self.effects = vec![Effect::Publish { name: text.to_owned(), mode: Mode::EveryFrame }],
            "ngx" => self.ngx = parse_switch(&word)?,
            "latest" => self.is_latest = parse_switch(&word)?,
            "scale" => self.scale = Some(text.parse()?),
            "set" => {
                for setting in text.split(';').filter(|part| !part.trim().is_empty()) {
                    let setting: Setting = setting.parse()?;
                    self.values.retain(|earlier| earlier.name != setting.name);
                    self.values.push(setting);
                }
            }
            "compute" => self.compute = (word != "auto").then(|| word.parse().map_err(why)).transpose()?,
            "route" => self.route = Some(word.parse().map_err(why)?),
            "toggle" => self.triggers[Action::Toggle as usize] = Some(text.parse()?),
            "times_key" => self.triggers[Action::Times as usize] = Some(text.parse()?),
            "split_key" => self.triggers[Action::Split as usize] = Some(text.parse()?),
            "save_key" => self.triggers[Action::Save as usize] = Some(text.parse()?),
            "save_to" => self.save_to = Some(within(&path_from_text(text), folder)),
            "notices" => self.hides_notices = !parse_switch(&word)?,
            _ => return Err(format!("there is no such key; there are {}", KEYS.join(", "))),
        }
        Ok(())
    }

    /// Keeps only what does not belong to one piece of work.
    pub fn forget_work(&mut self) {
        let Self { triggers, hides_notices, save_to, .. } = std::mem::take(self);
        *self = Self { triggers, hides_notices, save_to, ..Self::default() };
    }

    /// `None` if it names no work.
    pub fn finish(self) -> Result<Option<Settings>, String> {
        let Self { mut effects, ngx, is_latest, scale, values, compute, route, triggers, hides_notices, save_to } =
            self;
        let mode = if is_latest { Mode::LatestFrame } else { Mode::EveryFrame };
        let enlarges = |scale: &Scale| *scale != Scale::Times(1.0);
        let is_scaled = scale.as_ref().is_some_and(enlarges);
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
        let keeps_size = chain.as_ref().is_some_and(Chain::keeps_size);
        if let Some(chain) = chain.as_ref().filter(|_| is_scaled && keeps_size) {
            return Err(format!("{chain} keeps the size, and so takes no scale; put edge-upscale before it"));
        }
        let scale =
            scale.or(chain.as_ref().and_then(Chain::fixed_scale).filter(|scale| *scale >= 1.0).map(Scale::Times));
        let render_scale = match scale {
            _ if !ngx => None,
            Some(Scale::Fit) => return Err("with NGX the scale is a number, and not fit".into()),
            Some(Scale::Times(times)) => Some(times),
            None => keeps_size.then_some(1.0),
        };
        let is_forced = compute.is_some() || route.is_some();
        Ok(Some(Settings {
            effects,
            has_one_size: chain.as_ref().is_some_and(Chain::has_one_size),
            has_only_shaders: !is_forced
                && chain.is_some_and(|chain| chain.effects().iter().all(Loaded::has_only_shaders)),
            mode,
            scale: scale.filter(|scale| !ngx && enlarges(scale)),
            ngx,
            render_scale,
            values,
            compute,
            route,
            triggers: Action::ALL.map(|action| triggers[action as usize].unwrap_or(action.usual_trigger())),
            shows_notices: !hides_notices,
            save_to,
        }))
    }
}
