//! A convolution in plain arithmetic. A thread has a column of pixels, and some of their channels.
//!
//! Every thread of a workgroup takes the same weights, which AMD's GPUs then hold in scalar registers. Two channels'
//! sums are one register of halves, and each input that is fetched serves every tap of its column.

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
    let (runs, is_half) = (layer.runs(8, 1), writer.context.precision == Precision::Half);
    let [batch, share] = layer.depth(&mut writer, layers);
    let x = Expr::counter("int(gl_GlobalInvocationID.x)", 1 << 20);
    let top = (writer.group_row() * threads[1] + Expr::counter("int(gl_LocalInvocationID.y)", threads[1])) * rows;
    writer.leave_if(&x.less(&fused.result.shape[3]).and(top.less(&fused.result.shape[2])).not());

    let vector = if is_half { "f16vec4" } else { "vec4" };
    for row in 0..rows {
        let names = Vec::from_iter((0..channels / 4).map(|four| format!("s{row}_{four} = {vector}(0)")));
        writer.line(format!("{vector} {};", names.join(", ")));
    }
    let weights = packed_weights(&layer, &runs, &tiling, is_half);
    let words = weights.len() as i64 / 16 / layers;
    let mut first = writer.number((fused.result.id, "weights", 0), |all| all.add(weights)) + &share * words;
    for run in &runs {
        let (taps, columns) = (layer.window.taps[0], layer.columns(run));
        let (rolled, unrolled) = if tiling.unrolls_rows { (1, taps) } else { (taps, 1) };
        let words = words_of_turn(run, unrolled, channels, is_half);
        let [step, across, down] = [("step", run.steps), ("across", columns), ("down", rolled)]
            .map(|(name, count)| writer.repeat(name, count));
        let start = &first + ((&step * columns + &across) * rolled + &down) * words;
        for (tap, lane) in (0..unrolled).flat_map(|tap| (0..run.width).map(move |lane| (tap, lane))) {
            let inputs = Vec::from_iter((0..rows).map(|row| {
                let mut input = |lane: i64| {
                    let place = &step * run.width + run.first + lane;
                    layer.input(&mut writer, run, &place, [&batch, &(&top + row), &x], [&(&down + tap), &across])
                };
                let value = if is_half { packed(&input(lane & !1), &input(lane | 1)) } else { input(lane) };
                let name = writer.text(&value);
                if is_half {
                    format!("unpackFloat2x16({name}).{}", ["xxxx", "yyyy"][lane as usize % 2])
                } else {
                    format!("vec4({name})")
                }
            }));
            for four in 0..channels / 4 {
                let place = (tap * run.width + lane) * channels / 4 + four;
                let (block, word) =
                    (writer.block(Place::Weights, Type::Word, false), if is_half { place / 2 } else { place });
                let word = writer.text(&Expr::code(Type::Word, &format!("{block}[$0]"), [&start + word]));
                let weight = match is_half {
                    true => format!(
                        "f16vec4(unpackFloat2x16({word}[{}]), unpackFloat2x16({word}[{}]))",
                        place % 2 * 2,
                        place % 2 * 2 + 1
                    ),
                    false => format!("uintBitsToFloat({word})"),
                };
                let sums = inputs
                    .iter()
                    .enumerate()
                    .map(|(row, input)| format!("s{row}_{four} = fma({input}, w, s{row}_{four}); "));
                writer.line(format!("{{ {vector} w = {weight}; {}}}", String::from_iter(sums)));
            }
        }
        (0..3).for_each(|_| writer.close());
        first = first + run.steps * columns * rolled * words;
    }

    for row in 0..rows {
        let (y, sum) = (&top + row, |channel: i64| {
            Expr::code(Type::Float, &format!("float(s{row}_{}[{}])", channel / 4, channel % 4), [])
        });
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

fn words_of_turn(run: &Run<'_>, taps: i64, channels: i64, is_half: bool) -> i64 {
    (taps * run.width * channels * if is_half { 2 } else { 4 } + 15) / 16
}

/// In the order in which the loops take them.
fn packed_weights(layer: &Layer<'_>, runs: &[Run<'_>], tiling: &PlainTiling, is_half: bool) -> Vec<u8> {
    let (mut bytes, taps) = (Vec::new(), layer.window.taps[0]);
    for (share, run) in (0..tiling.layers).flat_map(|share| runs.iter().map(move |run| (share, run))) {
        for turn in 0..run.steps * layer.columns(run) * taps {
            let (step, across, down) =
                (turn / taps / layer.columns(run), turn / taps % layer.columns(run), turn % taps);
            for (lane, output) in (0..run.width).flat_map(|lane| (0..tiling.channels).map(move |output| (lane, output)))
            {
                let weight = layer.weight(
                    run,
                    run.first + step * run.width + lane,
                    [down, across],
                    Some(share * tiling.channels + output),
                );
                if is_half {
                    bytes.extend(f16::from_f32(weight).to_le_bytes())
                } else {
                    bytes.extend(weight.to_le_bytes())
                }
            }
            if !tiling.unrolls_rows || down + 1 == taps {
                bytes.resize(bytes.len().next_multiple_of(16), 0);
            }
        }
    }
    bytes
}
