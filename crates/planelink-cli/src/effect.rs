//! Describes effects for `planelink inspect`.

use std::path::Path;

use planelink_effects::{Description, Effect, Loaded, Sizing};
use planelink_model::Model;
use serde_json::{Value, json};

use crate::{
    model::Costs,
    output::{self, escaped},
};

/// The effect that an argument names, unless it is some other file.
pub fn named(argument: &Path) -> Option<Effect> {
    if Model::is_model(argument) {
        return Some(Effect::Model(argument.to_owned()));
    }
    let effect: Effect = argument.to_str()?.parse().ok()?;
    (!argument.is_file() || effect.path() == Some(argument)).then_some(effect)
}

pub fn list_built_in(as_json: bool) -> anyhow::Result<()> {
    let effects = Effect::BUILT_IN.iter().map(Effect::open).collect::<Result<Vec<_>, _>>()?;
    if as_json {
        return output::json(&json!({ "effects": Vec::from_iter(effects.iter().map(to_json)) }));
    }
    for effect in &effects {
        output::line(format_args!("{:14}{}", effect.effect().label(), effect.description().about))?;
    }
    output::line("\n`planelink inspect NAME` gives an effect's inputs, values and size.")
}

pub fn inspect(effect: &Effect, as_json: bool, shaders: Option<&Path>) -> anyhow::Result<()> {
    let loaded = effect.open()?;
    let summary = loaded.model().map(Model::summary);
    let costs = loaded.model().and_then(|model| Some(Costs::of(model, model.network()?, shaders))).transpose()?;
    anyhow::ensure!(shaders.is_none() || costs.is_some(), "only an ONNX network has shaders to write");
    if as_json {
        let mut all = summary.map_or(Ok(json!({})), serde_json::to_value)?;
        all["effect"] = to_json(&loaded);
        all["network"] = serde_json::to_value(costs)?;
        return output::json(&all);
    }
    let Description { about, values, takes_any_value, sizing, .. } = loaded.description();
    output::line(format_args!("effect     {}", escaped(effect)))?;
    if !about.is_empty() {
        output::line(format_args!("about      {}", escaped(about)))?;
    }
    output::line(format_args!("inputs     {}", inputs(&loaded).join(", ")))?;
    output::line(format_args!("size       {sizing}"))?;
    values.iter().try_for_each(|value| output::line(format_args!("value      {}", escaped(value))))?;
    if values.is_empty() {
        output::line(if *takes_any_value { "values     not declared, so it takes any" } else { "values     none" })?;
    }
    summary.map_or(Ok(()), |summary| costs.map_or_else(|| crate::model::print(&summary), |costs| costs.print(&summary)))
}

fn inputs(effect: &Loaded) -> Vec<&'static str> {
    ["colour"].into_iter().chain(effect.description().inputs.iter().map(|input| input.name())).collect()
}

fn to_json(effect: &Loaded) -> Value {
    let description = effect.description();
    let (size, scale) = match description.sizing {
        Sizing::Same => ("same", Some(1.0)),
        Sizing::Any { usual } => ("any", Some(usual)),
        Sizing::Fixed { scale } => ("fixed", Some(scale)),
        _ => ("unstated", None),
    };
    let values = description.values.iter().map(|value| {
        let default = Vec::from_iter(value.default.numbers());
        json!({ "name": value.name, "default": default, "range": value.range, "words": value.words, "about": value.about })
    });
    json!({
        "name": effect.effect().to_string(),
        "about": description.about,
        "inputs": inputs(effect),
        "size": size,
        "scale": scale,
        "values": Vec::from_iter(values),
        "takes_any_value": description.takes_any_value,
    })
}
