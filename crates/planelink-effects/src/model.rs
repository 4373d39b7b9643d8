//! A recorded network as an effect.

use planelink::{Link, Result, Step};
use planelink_model::Model;

use crate::{Description, Input, Parameter, Planes, Sizing, scope::Scopes};

pub fn describe(model: &Model) -> Result<Description> {
    let summary = model.summary();
    let (input, output) = (&summary.programs[0].inputs[0], &summary.programs[0].outputs[0]);
    let sizing = Sizing::Fixed { scale: f64::from(output.width) / f64::from(input.width) };
    let further = summary.inputs.iter().filter(|_| summary.inputs.len() > 1);
    Ok(Description {
        inputs: further.filter_map(|plane| Input::named(&plane.name)).collect(),
        values: model.values()?.into_iter().map(|(name, default)| Parameter::new(&name, default, None, "")).collect(),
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
    let for_colour = if let [input] = &summary.inputs[..] { &*input.name } else { "colour" };
    let mut named = vec![(&*summary.outputs[0].name, planes.output), (for_colour, planes.colour)];
    named.extend(Input::ALL.into_iter().filter_map(|input| Some((input.name(), planes.get(input)?))));
    model.steps(link, &named, &scopes.0)
}
