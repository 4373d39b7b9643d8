//! A convolution in plain arithmetic. A thread has a column of pixels, and some of their channels.
//!
//! Every thread of a workgroup takes the same weights, which AMD's GPUs then hold in scalar registers. Each input that
//! is fetched serves every tap of its column. In halves, a sum is a pair: one for the even inputs and one for the odd.
//! So no operand is swizzled, which would halve NVIDIA's rate, and each half is rounded half as often.

use half::f16;

use super::{
    access::packed,
    convolution::{Layer, Run},
    tiling::PlainTiling,
    writer::{Place, Shader, Writer},
};
use crate::{
    Precision,
    expr::{Expr, Type},
    schedule::Fused,
};

pub fn write(mut writer: Writer<'_>, fused: &Fused) -> Shader {
    let Some(layer) = Layer::new(fused) else { return Shader::default() };
    let tiling = PlainTiling::new(writer.context, &layer);
    let PlainTiling { rows, channels, layers, threads, .. } = tiling;
    let is_half = writer.context.precision == Precision::Half;
    let together = 1 + i64::from(is_half);
    let runs = layer.runs(|_| 8, together);
    let [batch, share] = layer.depth(&mut writer, layers);
    let x = Expr::counter("int(gl_GlobalInvocationID.x)", 1 << 20);
    let top = (writer.group_row() * threads[1] + Expr::counter("int(gl_LocalInvocationID.y)", threads[1])) * rows;
    writer.leave_if(&x.less(&fused.result.shape[3]).and(top.less(&fused.result.shape[2])).not());

    let number = if is_half { "f16vec2" } else { "float" };
    for row in 0..rows {
        let names = Vec::from_iter((0..channels).map(|channel| format!("s{row}_{channel} = {number}(0)")));
        writer.line(format!("{number} {};", names.join(", ")));
    }
    let weights = packed_weights(&layer, &runs, &tiling, together);
    let words = weights.len() as i64 / 16 / layers;
    let mut first = writer.number((fused.result.id, "weights", 0), |all| all.add(weights)) + &share * words;
    for run in &runs {
        let (taps, columns) = (layer.window.taps[0], layer.columns(run));
        let (rolled, unrolled) = if tiling.unrolls_rows { (1, taps) } else { (taps, 1) };
        let words = unrolled * run.width / together * channels / 4;
        let [step, across, down] = [("step", run.steps), ("across", columns), ("down", rolled)]
            .map(|(name, count)| writer.repeat(name, count));
        let start = &first + ((&step * columns + &across) * rolled + &down) * words;
        for (tap, lane) in
            (0..unrolled).flat_map(|tap| (0..run.width).step_by(together as usize).map(move |lane| (tap, lane)))
        {
            let inputs = Vec::from_iter((0..rows).map(|row| {
                let mut input = |lane: i64| {
                    let place = &step * run.width + run.first + lane;
                    layer.input(&mut writer, run, &place, [&batch, &(&top + row), &x], [&(&down + tap), &across])
                };
                let value = if is_half { packed(&input(lane), &input(lane + 1)) } else { input(lane) };
                let name = writer.text(&value);
                if is_half { format!("unpackFloat2x16({name})") } else { name }
            }));
            for channel in 0..channels {
                let (block, word) = (
                    writer.block(Place::Weights, Type::Word, false),
                    ((tap * run.width + lane) / together * channels + channel) / 4,
                );
                let word = writer.text(&Expr::code(Type::Word, &format!("{block}[$0]"), [&start + word]));
                let weight =
                    format!("{}({word}[{}])", if is_half { "unpackFloat2x16" } else { "uintBitsToFloat" }, channel % 4);
                let sums = inputs
                    .iter()
                    .enumerate()
                    .map(|(row, input)| format!("s{row}_{channel} = fma({input}, w, s{row}_{channel}); "));
                writer.line(format!("{{ {number} w = {weight}; {}}}", String::from_iter(sums)));
            }
        }
        (0..3).for_each(|_| writer.close());
        first = first + run.steps * columns * rolled * words;
    }

    for row in 0..rows {
        let text = if is_half { "float(S.x + S.y)" } else { "S" };
        let (y, sum) =
            (&top + row, |channel: i64| Expr::code(Type::Float, &text.replace('S', &format!("s{row}_{channel}")), []));
        for first in (0..channels).step_by(8) {
            layer.store(
                &mut writer,
                [&batch, &(&share * channels + first), &y, &x],
                &Vec::from_iter((first..channels.min(first + 8)).map(sum)),
            );
        }
        for (plane, place) in
            fused.planes.iter().flat_map(|plane| (0..plane.scale * plane.scale).map(move |place| (plane, place)))
        {
            let sums =
                Vec::from_iter(plane.channels_at(place).into_iter().map(|channel| sum(channel.clamp(0, channels - 1))));
            layer.store_texel(&mut writer, plane, [&y, &x], &place.into(), &sums);
        }
    }
    writer.finish(threads, layer.groups([threads[0], threads[1] * rows], layers))
}

/// In the order in which the loops take them. Halves go two `together`.
fn packed_weights(layer: &Layer<'_>, runs: &[Run<'_>], tiling: &PlainTiling, together: i64) -> Vec<u8> {
    let (mut bytes, taps, channels) = (Vec::new(), layer.window.taps[0], tiling.channels);
    for (share, run) in (0..tiling.layers).flat_map(|share| runs.iter().map(move |run| (share, run))) {
        for turn in 0..run.steps * layer.columns(run) * taps {
            let (step, across, down) =
                (turn / taps / layer.columns(run), turn / taps % layer.columns(run), turn % taps);
            for place in 0..run.width * channels {
                let (lane, output) =
                    (place / together / channels * together + place % together, place / together % channels);
                let weight = layer.weight(
                    run,
                    run.first + step * run.width + lane,
                    [down, across],
                    Some(share * channels + output),
                );
                if together == 2 {
                    bytes.extend(f16::from_f32(weight).to_le_bytes())
                } else {
                    bytes.extend(weight.to_le_bytes())
                }
            }
        }
    }
    bytes
}
