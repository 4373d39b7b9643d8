//! A convolution on cooperative matrices. A matrix is some pixels of a row by some channels.
//!
//! A subgroup has a few rows, and each row of inputs that it fetches serves every tap of a column. Each thread fetches
//! and stores its own elements. The channels may be in any order as long as the weights agree, so they are arranged
//! for a thread's to be neighbours: a word of a tensor, or the four that make one texel of a pixel shuffle.

use half::f16;

use super::{
    access::packed,
    convolution::{Layer, Run},
    tiling::MatrixTiling,
    writer::{Place, Shader, Writer},
};
use crate::{
    Matrices, Precision,
    expr::{Expr, Type},
    layout::bundle_for,
    matrices::{Bits, Fragment},
    schedule::Fused,
};

const HEAD: &str = "\
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#define EACH(i, count) [[unroll]] for (int i = 0; i < count; ++i)
#define PUT(matrix, i, j, bits) { f16vec2 pair = unpackFloat2x16(bits); matrix[i] = pair.x; matrix[j] = pair.y; }
";

struct Kernel<'a> {
    layer: Layer<'a>,
    matrices: &'a Matrices,
    sums: &'a Fragment,
    tiling: MatrixTiling,
    /// The convolution's channel at each place of the matrices' outputs.
    outputs: Vec<Option<i64>>,
}

/// Where a thread is.
struct Thread {
    lane: Expr,
    batch: Expr,
    left: Expr,
    top: Expr,
    /// Which of the subgroups that share its pixels it is in.
    share: Expr,
}

fn bits_of(lane: &Expr, Bits { shift, count }: Bits) -> Expr {
    lane.quotient(1 << shift).remainder(count as i64)
}

/// The matrices that go together for a tensor of this many channels, so that a subgroup takes whole bundles.
fn together(fragment: &Fragment, channels: i64) -> i64 {
    if fragment.share() == 4 { (8 * bundle_for(channels) / fragment.width() as i64).clamp(1, 2) } else { 1 }
}

pub fn write(mut writer: Writer<'_>, fused: &Fused, matrices: &Matrices) -> Shader {
    let kind = usize::from(writer.context.precision != Precision::Half || matrices.sums[0].is_none());
    let (Some(layer), Some(sums)) = (Layer::new(fused), &matrices.sums[kind]) else { return Shader::default() };
    let texels =
        fused.planes.iter().flat_map(|plane| (0..plane.scale * plane.scale).map(|place| plane.channels_at(place)));
    let mut outputs = Vec::from_iter(texels.flat_map(|channels| (0..4).map(move |lane| channels.get(lane).copied())));
    outputs.extend((0..layer.outputs).map(Some).filter(|_| fused.planes.is_empty()));
    let tiling = MatrixTiling::new(writer.context, &layer, outputs.len().div_ceil(sums.width()) as i64);
    let kernel = Kernel { layer, matrices, sums, tiling, outputs };
    let MatrixTiling { rows, blocks, subgroups_down: down, subgroups_deep: deep, layers, .. } = kernel.tiling;
    let (lanes, pixels) = (matrices.probe.lanes as i64, matrices.pixels() as i64);

    let [m, n, k] = matrices.probe.shape;
    let [a, b] = [(m, k, "A"), (k, n, "B")].map(|(rows, columns, role)| {
        format!("coopmat<float16_t, gl_ScopeSubgroup, {rows}, {columns}, gl_MatrixUse{role}>")
    });
    let (inputs, weights, product) =
        if matrices.pixels_are_rows { (a, b, "inputs, weights") } else { (b, a, "weights, inputs") };
    let number = ["float16_t", "float"][kind];
    writer.head = format!(
        "{HEAD}#define INPUTS {inputs}\n#define WEIGHTS {weights}\n\
         #define SUMS coopmat<{number}, gl_ScopeSubgroup, {m}, {n}, gl_MatrixUseAccumulator>\n\
         #define ADD(sums, inputs, weights) sums = coopMatMulAdd({product}, sums)\n"
    );
    let ([batch, depth], subgroup) =
        (kernel.layer.depth(&mut writer, layers), Expr::counter("int(gl_SubgroupID)", down * deep));
    let thread = Thread {
        lane: Expr::counter("int(gl_SubgroupInvocationID)", lanes),
        batch,
        left: Expr::counter("int(gl_WorkGroupID.x)", 1 << 16) * pixels,
        top: (writer.group_row() * down + subgroup.quotient(deep)) * rows,
        share: depth * deep + subgroup.remainder(deep),
    };
    writer.leave_if(&thread.left.less(&fused.result.shape[3]).and(thread.top.less(&fused.result.shape[2])).not());
    writer.line(format!("SUMS sums[{rows}][{blocks}];"));
    writer.line(format!("EACH(row, {rows}) EACH(block, {blocks}) sums[row][block] = SUMS(0.0);"));

    let unit = matrices.inputs.width() as i64;
    let runs = kernel.layer.runs(|channels| unit * together(&matrices.inputs, channels), unit);
    let weights = kernel.packed_weights(&runs);
    let each_share = weights.len() as i64 / kernel.piece().1 / (layers * deep);
    let first = writer.number((fused.result.id, "weights", 0), |all| all.add(weights)) * (16 / kernel.piece().1);
    runs.iter().fold(first + &thread.share * each_share + &thread.lane, |first, run| {
        kernel.multiply(&mut writer, &thread, run, first)
    });
    kernel.store(&mut writer, &thread);
    writer.shader.subgroup_size = Some(lanes as u32);
    writer.finish([lanes * down * deep, 1], kernel.layer.groups([pixels, rows * down], layers))
}

impl Kernel<'_> {
    /// What a thread loads of a matrix of weights at once, and the bytes of that.
    fn piece(&self) -> (Type, i64) {
        if self.matrices.weights[0].len().is_multiple_of(8) { (Type::Word, 16) } else { (Type::HalfWord, 8) }
    }

    /// The first of the blocks that go together with this one, and how many those are.
    fn group_of(&self, block: i64) -> (i64, i64) {
        let most = together(self.sums, self.layer.outputs);
        let most = if self.layer.fused.planes.is_empty() && self.tiling.blocks % most == 0 { most } else { 1 };
        (block / most * most, most)
    }

    /// Writes one run's loop. `first` is the thread's first piece of weights, and the result is that of the next run.
    fn multiply(&self, writer: &mut Writer<'_>, thread: &Thread, run: &Run<'_>, first: Expr) -> Expr {
        let (Self { layer, matrices, .. }, MatrixTiling { rows, blocks, unrolls_columns, .. }) = (self, &self.tiling);
        let (fragment, window, (ty, bytes)) = (&matrices.inputs, layer.window, self.piece());
        let (lanes, share, taps) = (matrices.probe.lanes as i64, fragment.share() as i64, window.taps[0]);
        let (count, pieces, columns) =
            (run.width / fragment.width() as i64, 2 * matrices.weights[0].len() as i64 / bytes, layer.columns(run));
        let each_column = count * taps * blocks * pieces * lanes;
        let (step, rolled) =
            (writer.repeat("step", run.steps), writer.repeat("across", if *unrolls_columns { 1 } else { columns }));
        let place = &step * run.width + run.first + bits_of(&thread.lane, fragment.part) * (share * count);
        let x = &thread.left + bits_of(&thread.lane, fragment.pixel);
        for across in (0..if *unrolls_columns { columns } else { 1 }).map(|column| &rolled + column) {
            let start = writer.text(&(&first + (&step * columns + &across) * each_column));
            let [stride, dilation] = [window.stride[0], window.dilation[0]];
            let mut needed = Vec::from_iter(
                (0..*rows).flat_map(|row| (0..taps).map(move |tap| (row * stride + tap * dilation, row, tap))),
            );
            needed.sort_unstable();
            needed.dedup_by_key(|(line, ..)| *line);
            for which in 0..count {
                let mut puts = Vec::new();
                for (line, (_, row, tap)) in needed.iter().enumerate() {
                    for (offset, elements) in fragment.offsets.iter().zip(&fragment.elements) {
                        let (y, x) = (&thread.top + *row, &x + *offset as i64);
                        for (lane, pair) in (which * share..).step_by(2).zip(elements.chunks(2)) {
                            let mut input = |lane: i64| {
                                layer.input(
                                    writer,
                                    run,
                                    &(&place + lane),
                                    [&thread.batch, &y, &x],
                                    [&(*tap).into(), &across],
                                )
                            };
                            let value =
                                if pair.len() == 2 { packed(&input(lane), &input(lane + 1)) } else { input(lane) };
                            puts.push(match (pair, writer.text(&value)) {
                                ([first, second], bits) => format!("PUT(inputs[{line}], {first}, {second}, {bits})"),
                                (_, number) => format!("inputs[{line}][{}] = float16_t({number});", pair[0]),
                            });
                        }
                    }
                }
                let block = writer.block(Place::Weights, ty, false);
                writer.open("");
                writer.line(format!("INPUTS inputs[{}];", needed.len()));
                puts.chunks(4).for_each(|puts| writer.line(puts.join(" ")));
                for tap in 0..taps {
                    writer.open(format!("EACH(block, {blocks})"));
                    writer.line("WEIGHTS weights;");
                    writer.line(format!(
                        "EACH(piece, {pieces}) {{ uvec{words} bits = {block}[{start} + (({before} + block) * {pieces} + piece) * {lanes}]; \
                         EACH(i, {words}) PUT(weights, 2 * (piece * {words} + i), 2 * (piece * {words} + i) + 1, bits[i]) }}",
                        words = bytes / 4,
                        before = (which * taps + tap) * blocks,
                    ));
                    for row in 0..*rows {
                        let line = needed.partition_point(|(line, ..)| *line < row * stride + tap * dilation);
                        writer.line(format!("ADD(sums[{row}][block], inputs[{line}], weights);"));
                    }
                    writer.close();
                }
                writer.close();
            }
        }
        writer.close();
        writer.close();
        first + run.steps * columns * each_column
    }

    fn store(&self, writer: &mut Writer<'_>, thread: &Thread) {
        let (Self { layer, sums: fragment, .. }, MatrixTiling { rows, blocks, .. }) = (self, &self.tiling);
        let (width, share) = (fragment.width() as i64, fragment.share() as i64);
        for (first, count) in (0..*blocks)
            .map(|block| (block, self.group_of(block)))
            .filter(|(block, group)| *block == group.0)
            .map(|(_, group)| group)
        {
            let start =
                (&thread.share * *blocks + first) * width + bits_of(&thread.lane, fragment.part) * (share * count);
            for (row, (offset, elements)) in (0..*rows)
                .flat_map(|row| fragment.offsets.iter().zip(&fragment.elements).map(move |pixel| (row, pixel)))
            {
                let (y, x) = (&thread.top + row, &thread.left + bits_of(&thread.lane, fragment.pixel) + *offset as i64);
                let of_block = |block| {
                    elements
                        .iter()
                        .map(move |at| Expr::code(Type::Float, &format!("float(sums[{row}][{block}][{at}])"), []))
                };
                let sums = Vec::from_iter((first..first + count).flat_map(of_block));
                for (lane, sums) in (0..).step_by(8).zip(sums.chunks(8)) {
                    layer.store(writer, [&thread.batch, &(&start + lane), &y, &x], sums);
                }
                for (four, sums) in (0..).zip(sums.chunks(4)) {
                    layer.fused.planes.iter().fold(start.quotient(4) + four, |place, plane| {
                        layer.store_texel(writer, plane, [&y, &x], &place, sums);
                        place - plane.scale * plane.scale
                    });
                }
            }
        }
    }

    /// In the order in which the loops take them, and within a matrix thread by thread.
    fn packed_weights(&self, runs: &[Run<'_>]) -> Vec<u8> {
        let (Self { layer, matrices, .. }, MatrixTiling { blocks, subgroups_deep, layers, .. }) = (self, &self.tiling);
        let (mut bytes, taps, each_piece) = (Vec::new(), layer.window.taps[0], self.piece().1 as usize / 2);
        let pieces = (0..matrices.weights[0].len()).step_by(each_piece);
        let elements = Vec::from_iter(
            pieces.flat_map(|first| matrices.weights.iter().flat_map(move |lane| &lane[first..first + each_piece])),
        );
        for (share, run) in (0..layers * subgroups_deep).flat_map(|share| runs.iter().map(move |run| (share, run))) {
            let (count, columns) = (run.width / matrices.inputs.width() as i64, layer.columns(run));
            for matrix in 0..run.steps * columns * count * taps * blocks {
                let (block, down, rest) = (matrix % blocks, matrix / blocks % taps, matrix / blocks / taps);
                let (which, across, step) = (rest % count, rest / count % columns, rest / count / columns);
                let (first, group) = self.group_of(block);
                let inputs = Vec::from_iter(
                    (0..matrices.inputs.width()).map(|at| matrices.inputs.place_of(at, which as usize, count as usize)),
                );
                let outputs = Vec::from_iter((0..self.sums.width()).map(|at| {
                    let place = (share * blocks + first) as usize * self.sums.width()
                        + self.sums.place_of(at, (block - first) as usize, group as usize);
                    self.outputs.get(place).copied().flatten()
                }));
                for [output, input] in &elements {
                    let weight = layer.weight(
                        run,
                        run.first + step * run.width + inputs[*input] as i64,
                        [down, across],
                        outputs[*output],
                    );
                    bytes.extend(f16::from_f32(weight).to_le_bytes());
                }
            }
        }
        bytes
    }
}
