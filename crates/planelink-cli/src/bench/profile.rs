//! `planelink bench model --profile`: the time of each of a network's dispatches, against what the device can do.

use std::process::ExitCode;

use anyhow::Context;
use planelink::{Dispatch, MatrixNumber, Scratch, Shader, ShaderFeatures};
use planelink_model::{Compiled, Model};
use planelink_reference::ModelFrames;
use serde::Serialize;

use crate::{
    output,
    report::{Report, Row, figure},
};

const THREADS: u32 = 256;

#[derive(Serialize)]
struct Profile {
    device: String,
    precision: &'static str,
    matrices: bool,
    /// The most that the device was seen to do in a microsecond.
    most_multiplications: f64,
    most_bytes: f64,
    dispatches: Vec<Timed>,
}

#[derive(Serialize)]
struct Timed {
    operators: String,
    time_us: f64,
    arithmetic_share: f64,
    bandwidth_share: f64,
}

pub fn run(frames: &mut ModelFrames, model: &Model, count: u32, as_json: bool) -> anyhow::Result<ExitCode> {
    let compiled = frames.compile(model).context("only an ONNX network has a profile")??;
    let [most_multiplications, most_bytes] = ceilings(frames, &compiled)?;
    let (device, precision, matrices) =
        (frames.link.graphics().name.clone(), compiled.precision, compiled.has_matrices);
    let mut profile = Profile { device, precision, matrices, most_multiplications, most_bytes, dispatches: Vec::new() };
    let (described, steps, mut before) = (compiled.dispatches.clone(), compiled.into_steps(), 0.0);
    for (place, dispatch) in described.into_iter().enumerate() {
        // A dispatch is timed after those before it, so that it finds the caches as it would in a frame.
        // SAFETY: a network's steps are sound.
        let so_far = unsafe { frames.time(&steps[..=place], count) }?.as_secs_f64() * 1e6;
        let time_us = (so_far - std::mem::replace(&mut before, so_far)).max(0.1);
        profile.dispatches.push(Timed {
            operators: dispatch.operators,
            time_us,
            arithmetic_share: dispatch.multiplications / time_us / most_multiplications,
            bandwidth_share: dispatch.bytes / time_us / most_bytes,
        });
    }
    if as_json { output::json(&profile) } else { output::line(profile.report(before)) }.map(|()| ExitCode::SUCCESS)
}

/// The multiplications of the network's kind that the device makes in a microsecond, and the bytes that it moves.
fn ceilings(frames: &mut ModelFrames, compiled: &Compiled) -> anyhow::Result<[f64; 2]> {
    let support = frames.link.shader_support()?.clone();
    let (groups, turns) = if support.is_cpu { (64, 8) } else { (8192, 256) };
    let copied_groups = (support.storage_bytes / 32 / u64::from(THREADS)).min(u64::from(groups) * 7) as u32;
    let scratch = Scratch::zeroed(32 * u64::from(THREADS * copied_groups.max(groups)));
    let mut time = |macros: &[(&str, u32)], groups: u32| {
        let macros = Vec::from_iter(macros.iter().map(|(name, value)| (*name, value.to_string())));
        let macros = Vec::from_iter(macros.iter().map(|(name, value)| (*name, &**value)));
        let shader = Shader::glsl_with("ceilings", include_str!("../../shaders/ceilings.glsl"), &[], &macros)?;
        // SAFETY: the scratch has two words for each thread.
        let time =
            unsafe { frames.time(&[Dispatch::new(&shader).groups([groups, 1, 1]).argument(&scratch).into()], 9) }?;
        anyhow::Ok(f64::from(groups * THREADS) / (time.as_secs_f64() * 1e6))
    };
    let shapes = support.matrices.iter().filter(|shape| [shape.factors, shape.sums] == [MatrixNumber::Float(16); 2]);
    let multiplications = match shapes.max_by_key(|shape| shape.m * shape.n * shape.k).filter(|_| compiled.has_matrices)
    {
        Some(shape) => {
            let macros = [("MATRICES", 1), ("TURNS", turns / 4), ("M", shape.m), ("N", shape.n), ("K", shape.k)];
            time(&macros, groups)? * f64::from(2 * turns * shape.m * shape.n * shape.k / support.subgroup_size)
        }
        None => {
            let has_halves = compiled.precision == "half" && support.features.contains(ShaderFeatures::FLOAT16);
            time(&[(if has_halves { "HALVES" } else { "FLOATS" }, 1), ("TURNS", turns / 4)], groups)?
                * f64::from(32 * turns)
        }
    };
    Ok([multiplications, time(&[("COPY", 1)], copied_groups)? * 32.0])
}

impl Profile {
    fn report(&self, total: f64) -> Report {
        let Self { device, precision, most_multiplications, most_bytes, .. } = self;
        let way = if self.matrices { "on matrices" } else { "in plain arithmetic" };
        let ceilings = format!(
            "{} T multiplications and {} TB a second",
            figure(most_multiplications / 1e6),
            figure(most_bytes / 1e6)
        );
        let mut report =
            Report::new("GPU time of each dispatch", "µs", &["operators", "µs", "arithmetic", "bandwidth"])
                .subtitle(format!("{} µs in all, {precision}, {way}; {device} does {ceilings}", figure(total)));
        for Timed { operators, time_us, arithmetic_share, bandwidth_share } in &self.dispatches {
            let shares = [arithmetic_share, bandwidth_share].map(|share| format!("{:.0}%", 100.0 * share));
            let label = if operators.len() > 60 {
                format!("{}...", &operators[..operators.floor_char_boundary(57)])
            } else {
                operators.clone()
            };
            report.push(Row::measured(label, *time_us, [figure(*time_us)].into_iter().chain(shares)));
        }
        report
    }
}
