//! A network as an effect.

use planelink::{Link, Result, Step};
use planelink_model::{Model, SETTINGS};

use crate::{Description, Input, Parameter, Planes, Sizing, scope::Scopes};

pub fn describe(model: &Model) -> Result<Description> {
    let summary = model.summary();
    let sizing = Sizing::Fixed { scale: model.scale() };
    let further = summary.inputs.iter().filter(|_| summary.inputs.len() > 1);
    let values = model.values()?.into_iter().map(|(name, default)| Parameter::new(&name, default, None, ""));
    let settings = SETTINGS.iter().filter(|_| model.network().is_some()).map(|setting| Parameter {
        words: setting.words.iter().map(|word| (*word).to_owned()).collect(),
        ..Parameter::new(setting.name, 0f32, setting.range, setting.about)
    });
    Ok(Description {
        inputs: further.filter_map(|plane| Input::named(&plane.name)).collect(),
        values: values.chain(settings).collect(),
        ..Description::new("", sizing)
    })
}

pub fn output_size(model: &Model, input: [u32; 2]) -> Result<[u32; 2]> {
    model.plane_size(&model.summary().outputs[0].name, input)
}

pub fn runs_inline(model: &Model, link: &Link, input: [u32; 2]) -> bool {
    let summary = model.summary();
    let sizes = summary.inputs.iter().chain(&summary.outputs).map(|plane| model.plane_size(&plane.name, input));
    sizes.collect::<Result<Vec<_>>>().is_ok_and(|sizes| model.runs_inline(link, &sizes))
}

/// Also returns the reason if they are faster on a stream.
pub fn steps(model: &Model, link: &mut Link, planes: Planes, scopes: &Scopes) -> Result<(Vec<Step>, Option<String>)> {
    let summary = model.summary();
    let for_colour =
        summary.inputs.iter().find(|input| input.name == "colour").unwrap_or(&summary.inputs[0]).name.as_str();
    let mut named = vec![(&*summary.outputs[0].name, planes.output), (for_colour, planes.colour)];
    named.extend(Input::ALL.into_iter().filter_map(|input| Some((input.name(), planes.get(input)?))));
    model.steps(link, &named, &scopes.0)
}

/// What a user should know of how it treats frames of this size.
pub fn note(model: &Model, input: [u32; 2]) -> Option<String> {
    let [width, height] = model.network()?.only_size().filter(|only| *only != input)?;
    Some(format!("it takes only {width}x{height}, so each frame is scaled to that, and its result back"))
}
