//! Effects in a row: which of them scales, and which takes which value. Nothing here needs a GPU.

use std::{fmt, str::FromStr};

use planelink::{Error, Link, Result};

use crate::{COLOUR_SPACE, Effect, Loaded, Setting, Sizing, TIME, invalid, scope::Scopes, shader};

/// Effects that run in order, each on the output of the one before. As text it is a [list](Effect::parse_list).
///
/// The first effect that can take any size does the scaling. With no such effect, the result of the last one that
/// decides its own size is resampled.
///
/// A value on the link reaches every effect that takes one of its name. One named `2.strength` or `sharpen.strength`
/// reaches only the effect at that place, counted from 1, or those with that [label](Effect::label).
#[derive(Clone, Debug)]
pub struct Chain(Vec<Loaded>, Vec<Sizing>);

/// One effect of a chain, for frames of one size.
pub(crate) struct Stage {
    pub effect: Loaded,
    pub scopes: Scopes,
    /// The shaders after it that share its run through mpv's stages.
    pub joined: Vec<(Loaded, Scopes)>,
    pub input: [u32; 2],
    pub output: [u32; 2],
    /// Its output can differ in size from its input.
    pub scales: bool,
}

impl Chain {
    /// The most effects of one chain.
    pub const MOST_EFFECTS: usize = 32;

    /// [Opens](Effect::open) each effect.
    pub fn open(effects: &[Effect]) -> Result<Self> {
        if !(1..=Self::MOST_EFFECTS).contains(&effects.len()) {
            return Err(invalid(format!("a chain has 1 to {} effects, not {}", Self::MOST_EFFECTS, effects.len())));
        }
        let (effects, mut sizings) = (effects.iter().map(Effect::open).collect::<Result<Vec<_>>>()?, Vec::new());
        // The first of some neighbouring shaders speaks for them all.
        for run in effects.chunk_by(|one, next| one.shader().and(next.shader()).is_some()) {
            let files = Vec::from_iter(run.iter().filter_map(Loaded::shader));
            sizings.push(if run.len() > 1 { shader::sizing(&files) } else { run[0].description().sizing });
            sizings.extend(run[1..].iter().map(|_| Sizing::Same));
        }
        Ok(Self(effects, sizings))
    }

    /// Its effects, in order.
    pub fn effects(&self) -> &[Loaded] {
        &self.0
    }

    /// [Compiles](Loaded::compile) each effect.
    pub fn compile(&self, link: &Link) -> Result<()> {
        self.0.iter().try_for_each(|effect| effect.compile(link))
    }

    fn sizings(&self) -> impl DoubleEndedIterator<Item = Sizing> + ExactSizeIterator + Clone {
        self.1.iter().copied()
    }

    /// Whether its output must have the size of its input.
    pub fn keeps_size(&self) -> bool {
        self.sizings().all(|sizing| sizing == Sizing::Same)
    }

    /// The scale that the effects which decide their own size give together, if it has any.
    pub fn fixed_scale(&self) -> Option<f64> {
        let scales =
            self.sizings().filter_map(|sizing| if let Sizing::Fixed { scale } = sizing { Some(scale) } else { None });
        scales.reduce(|all, scale| all * scale)
    }

    /// Whether its work serves only frames of the size that it was made for.
    pub fn has_one_size(&self) -> bool {
        self.fixed_scale().is_some() || self.0.iter().any(|effect| effect.shader().is_some())
    }

    /// The size of the output when none is asked for.
    pub fn usual_size(&self, input: [u32; 2]) -> Result<[u32; 2]> {
        let scaler = self.scaler();
        self.0.iter().enumerate().try_fold(input, |size, (index, effect)| match self.1[index] {
            Sizing::Any { usual } if scaler == Some(index) => Ok(scaled(size, usual)),
            _ => effect.output_size(size),
        })
    }

    fn scaler(&self) -> Option<usize> {
        let unstated =
            || self.sizings().position(|sizing| sizing == Sizing::Unstated).filter(|_| self.fixed_scale().is_none());
        self.sizings().position(|sizing| matches!(sizing, Sizing::Any { .. })).or_else(unstated)
    }

    pub(crate) fn stages(&self, input: [u32; 2], output: [u32; 2]) -> Result<Vec<Stage>> {
        let (scaler, mut stages, mut size) = (self.scaler(), Vec::new(), input);
        let last_fixed = self.sizings().rposition(|sizing| matches!(sizing, Sizing::Fixed { .. }));
        if input != output && scaler.or(last_fixed).is_none() {
            let sizes = format!("{}x{} to {}x{}", input[0], input[1], output[0], output[1]);
            return Err(invalid(format!("{self} keeps the size, so it cannot go from {sizes}; put upscale before it")));
        }
        for (index, effect) in self.0.iter().enumerate() {
            let follows_shader = index > 0 && self.0[index - 1].shader().and(effect.shader()).is_some();
            if let Some(Stage { joined, .. }) = stages.last_mut().filter(|_| follows_shader) {
                joined.push((effect.clone(), self.scopes(index)));
                continue;
            }
            let rest = || Self(Vec::new(), self.1[index + 1..].to_vec());
            let later = || rest().fixed_scale().map_or(output, |scale| scaled(output, 1.0 / scale));
            let made = if scaler == Some(index) { later() } else { effect.output_size(size)? };
            let scales = scaler == Some(index) || matches!(effect.description().sizing, Sizing::Fixed { .. });
            stages.push(Stage {
                effect: effect.clone(),
                scopes: self.scopes(index),
                joined: Vec::new(),
                input: size,
                output: made,
                scales,
            });
            size = made;
            if last_fixed == Some(index) && scaler.is_none_or(|scaler| scaler < index) && size != output {
                let (effect, scopes) = (Effect::Upscale.open()?, Scopes::default());
                stages.push(Stage {
                    effect,
                    scopes,
                    joined: Vec::new(),
                    input: std::mem::replace(&mut size, output),
                    output,
                    scales: true,
                });
            }
        }
        Ok(stages)
    }

    fn scopes(&self, index: usize) -> Scopes {
        Scopes(vec![(index + 1).to_string(), self.0[index].effect().label()])
    }

    /// The setting as the link should have it, with the name and the type that its effects know it by.
    ///
    /// It is an error if no effect takes it, or if it is outside an effect's range.
    pub fn check(&self, setting: &Setting) -> Result<Setting> {
        let (scope, name, addressed) = self.address(&setting.name);
        let mut checked = Setting { name: format!("{scope}{name}"), ..setting.clone() };
        let mut is_taken = [TIME, COLOUR_SPACE].contains(&name);
        for effect in &addressed {
            let description = effect.description();
            if let Some(parameter) = description.value(name) {
                checked.value = parameter.take(setting).map_err(|error| effect.effect().name_in(&error))?;
            }
            // Another process gets every value under its whole name.
            let is_reached = scope.is_empty() || !matches!(effect.effect(), Effect::Publish { .. });
            is_taken |= description.value(name).is_some() || description.takes_any_value && is_reached;
        }
        if is_taken {
            let is_declared = addressed.iter().any(|effect| effect.description().value(name).is_some());
            return if is_declared { Ok(checked) } else { setting.numbers().map(|_| checked) };
        }
        let offers = self.0.iter().filter(|effect| !effect.description().values.is_empty()).map(|effect| {
            let names = Vec::from_iter(effect.description().values.iter().map(|value| &*value.name));
            format!("{} takes {}", effect.effect().label(), names.join(", "))
        });
        let offers = Some(Vec::from_iter(offers).join("; ")).filter(|offers| !offers.is_empty());
        let offers = offers.unwrap_or_else(|| format!("{self} declares no values"));
        Err(invalid(format!("no effect takes the value {:?}; {offers}", setting.name)))
    }

    /// [Checks](Self::check) each setting, and gives it to the link. Of two with one name, the later counts.
    pub fn set_values(&self, link: &mut Link, settings: &[Setting]) -> Result<()> {
        let settings = settings.iter().map(|setting| self.check(setting)).collect::<Result<Vec<_>>>()?;
        let is_last =
            |(index, setting): &(usize, &Setting)| settings[index + 1..].iter().all(|later| later.name != setting.name);
        settings
            .iter()
            .enumerate()
            .filter(is_last)
            .try_for_each(|(_, setting)| link.set_value(&setting.name, setting.value))
    }

    /// Whether another process is among its effects.
    pub fn publishes(&self) -> bool {
        self.0.iter().any(|effect| matches!(effect.effect(), Effect::Publish { .. }))
    }

    /// Whether some effect is likely to read the value. A kernel that takes any must at least have the name in its
    /// source.
    pub fn may_read(&self, name: &str) -> bool {
        let (_, name, addressed) = self.address(name);
        let reads = |effect: &&Loaded| effect.description().value(name).is_some() || effect.may_read(name);
        [TIME, COLOUR_SPACE].contains(&name) || addressed.iter().any(reads)
    }

    /// Splits a name into its scope with the dot, if it starts with one, and the rest. Also gives the effects meant.
    fn address<'a>(&self, name: &'a str) -> (String, &'a str, Vec<&Loaded>) {
        let scoped = (0..self.0.len()).flat_map(|index| self.scopes(index).0).find_map(|scope| {
            let (start, rest) = name.split_at_checked(scope.len())?;
            let is_same = start.replace('_', "-").eq_ignore_ascii_case(&scope.replace('_', "-"));
            Some((scope, rest.strip_prefix('.').filter(|_| is_same)?))
        });
        let Some((scope, rest)) = scoped else { return (String::new(), name, self.0.iter().collect()) };
        let addressed = self.0.iter().enumerate().filter(|(index, _)| self.scopes(*index).0.contains(&scope));
        (format!("{scope}."), rest, addressed.map(|(_, effect)| effect).collect())
    }
}

fn scaled(size: [u32; 2], scale: f64) -> [u32; 2] {
    size.map(|side| ((f64::from(side) * scale).round() as u32).max(1))
}

impl FromStr for Chain {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::open(&Effect::parse_list(text)?)
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&Vec::from_iter(self.0.iter().map(|effect| effect.effect().to_string())).join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(chain: &str, setting: &str) -> Result<Setting, String> {
        chain.parse::<Chain>().unwrap().check(&setting.parse().unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_setting_gets_the_name_and_the_type_that_its_effect_knows() {
        for (given, name) in
            [("strength=1", "strength"), ("Sharpen.strength=1", "sharpen.strength"), ("2.strength=1", "2.strength")]
        {
            assert_eq!(
                checked("upscale; sharpen", given).unwrap(),
                Setting { name: name.into(), value: 1f32.into(), word: None }
            );
        }
        assert_eq!(checked("temporal", "age=3").unwrap().value, 3u32.into());
        assert!(checked("copy", "time=3").is_ok() && checked("copy; publish:a", "any.thing=3").is_ok());
    }

    #[test]
    fn a_setting_that_will_not_do_is_refused_with_what_would() {
        for (chain, given, words) in [
            ("upscale; sharpen", "strenght=1", "no effect takes the value \"strenght\"; sharpen takes strength"),
            ("upscale; sharpen", "1.strength=1", "sharpen takes strength"),
            ("upscale; sharpen", "3.strength=1", "sharpen takes strength"),
            ("upscale", "strength=1", "upscale declares no values"),
            ("sharpen", "strength=1.5", "sharpen: strength goes from 0 to 1, not to 1.5"),
            ("sharpen", "strength=1,1", "takes one number, not 2"),
            ("sharpen", "strength=high", "takes numbers, and not \"high\""),
            ("publish:a", "gain=high", "takes numbers"),
            ("temporal", "age=-1", "takes whole numbers"),
        ] {
            let error = checked(chain, given).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn the_first_effect_that_says_it_can_does_the_scaling() {
        let widths = |chain: &str| {
            let stages = chain.parse::<Chain>().unwrap().stages([10, 10], [30, 30]);
            stages.map(|stages| Vec::from_iter(stages.iter().map(|stage| stage.output[0])))
        };
        assert_eq!(widths("sharpen; edge-upscale; upscale").unwrap(), [10, 30, 30]);
        assert_eq!(widths("publish:a; upscale").unwrap(), [10, 30]);
        assert_eq!(widths("copy; publish:a; sharpen").unwrap(), [10, 30, 30]);
        assert!(widths("copy; sharpen").unwrap_err().to_string().contains("keeps the size"));
        assert_eq!("sharpen; upscale; upscale".parse::<Chain>().unwrap().usual_size([3, 4]).unwrap(), [6, 8]);
    }
}
