//! What the two fast forms of a convolution share: the walk through its input's channels, and what follows its sums.

use super::writer::Writer;
use crate::{
    expr::Expr,
    schedule::{Fused, Store, Texels},
    tensor::Convolution,
};

/// Steps through the channels of one part of the input, all of one width.
pub struct Run<'a> {
    part: &'a Store,
    /// The input's channels before the part.
    before: i64,
    pub first: i64,
    pub steps: i64,
    pub width: i64,
    /// A part of few channels takes the taps of a row as further ones, with this many places for each.
    folded: Option<i64>,
}

/// A convolution, with its sizes as numbers.
pub struct Layer<'a> {
    pub fused: &'a Fused,
    pub window: &'a Convolution,
    pub outputs: i64,
}

impl<'a> Layer<'a> {
    pub fn new(fused: &'a Fused) -> Option<Self> {
        Some(Self { fused, window: fused.result.convolution()?, outputs: fused.result.shape[1].now() })
    }

    /// Steps are as wide as `widest` says for a part's channels, where that fits. What is left takes one step, of a multiple of `unit`.
    pub fn runs(&self, widest: impl Fn(i64) -> i64, unit: i64) -> Vec<Run<'a>> {
        let (mut runs, mut before) = (Vec::new(), 0);
        for part in &self.fused.parts {
            let channels = part.tensor.shape[1].now();
            let folded =
                [4, 8].into_iter().find(|places| channels <= *places && *places < unit && self.window.taps[1] > 1);
            let total = folded.map_or(channels, |places| places * self.window.taps[1]);
            let widest = widest(total);
            let (steps, rest) = (total / widest, (total % widest + unit - 1) / unit * unit);
            runs.extend((steps > 0).then_some(Run { part, before, first: 0, steps, width: widest, folded }));
            runs.extend((rest > 0).then_some(Run {
                part,
                before,
                first: steps * widest,
                steps: 1,
                width: rest,
                folded,
            }));
            before += channels;
        }
        runs
    }

    /// The taps along a row that a run walks by itself.
    pub fn columns(&self, run: &Run<'_>) -> i64 {
        if run.folded.is_some() { 1 } else { self.window.taps[1] }
    }

    /// The input at `place` of a run, under a tap of the output at this batch, row and column.
    pub fn input(
        &self,
        writer: &mut Writer<'_>,
        run: &Run<'_>,
        place: &Expr,
        [batch, y, x]: [&Expr; 3],
        [down, across]: [&Expr; 2],
    ) -> Expr {
        let (shape, window) = (&run.part.tensor.shape, self.window);
        let (across, channel) = run
            .folded
            .map_or((across.clone(), place.clone()), |places| (place.quotient(places), place.remainder(places)));
        let along = |axis: usize, output: &Expr, tap: &Expr| {
            output * window.stride[axis] + tap * window.dilation[axis] - &window.padding[axis]
        };
        let (y, x) = (along(0, y, down), along(1, x, &across));
        // What lies beyond the channels has no weight, but it could be NaN.
        let is_inside = across
            .less(window.taps[1])
            .and(channel.less(&shape[1]))
            .and(x.is_within(&shape[3]))
            .and(y.is_within(&shape[2]));
        if is_inside.fixed() == Some(0) {
            return 0.0.into();
        }
        is_inside.select(writer.resolved(&run.part.body, &[batch.clone(), channel, y, x], &[]).float(), 0.0)
    }

    /// The weight by which that input counts for an output channel.
    pub fn weight(&self, run: &Run<'_>, place: i64, [down, across]: [i64; 2], output: Option<i64>) -> f32 {
        let ([rows, columns], inputs) = (self.window.taps, self.window.input.shape[1].now());
        let (across, channel) = run.folded.map_or((across, place), |places| (place / places, place % places));
        let output = output.filter(|output| {
            (0..self.outputs).contains(output) && across < columns && channel < run.part.tensor.shape[1].now()
        });
        output.map_or(0.0, |output| {
            self.window.weights[(((output * inputs + run.before + channel) * rows + down) * columns + across) as usize]
                as f32
        })
    }

    /// Stores all that follows from the sums of neighbouring channels, from `channel` on.
    pub fn store(&self, writer: &mut Writer<'_>, [batch, channel, y, x]: [&Expr; 4], sums: &[Expr]) {
        let shape = &self.fused.result.shape;
        let is_inside = channel.less(self.outputs).and(x.less(&shape[3])).and(y.less(&shape[2]));
        for Store { tensor, body } in &self.fused.stores {
            let index = |lane: i64| [batch.clone(), channel + lane, y.clone(), x.clone()];
            let number = |(lane, sum): (i64, &Expr)| match index(lane)[1].less(self.outputs).fixed() {
                Some(0) => 0.0.into(),
                _ => writer.resolved(body, &index(lane), std::slice::from_ref(sum)).float(),
            };
            let numbers = Vec::from_iter((0..).zip(sums).map(number));
            writer.store(tensor, &index(0), &numbers, &is_inside);
        }
    }

    /// Stores the texel at `place` among those of the pixel at this row and column.
    pub fn store_texel(
        &self,
        writer: &mut Writer<'_>,
        plane: &Texels,
        [y, x]: [&Expr; 2],
        place: &Expr,
        sums: &[Expr],
    ) {
        let is_own = place.is_within(&(plane.scale * plane.scale).into());
        if is_own.fixed() != Some(0) {
            let index = [
                y * plane.scale + place.quotient(plane.scale).remainder(plane.scale),
                x * plane.scale + place.remainder(plane.scale),
            ];
            let texel = writer.resolved(&plane.store.body, &index, sums);
            writer.store_texel(&plane.store.tensor, &index, &texel, &is_own);
        }
    }

    /// The workgroups that cover the result with tiles of this width and height.
    pub fn groups(&self, [across, down]: [i64; 2], layers: i64) -> [i64; 3] {
        let shape = &self.fused.result.shape;
        [shape[3].quotient_up(across).now(), shape[2].quotient_up(down).now(), layers * shape[0].now()]
    }

    /// The thread's batch, and which of `layers` workgroups at one place it is in.
    pub fn depth(&self, writer: &mut Writer<'_>, layers: i64) -> [Expr; 2] {
        let batches = &self.fused.result.shape[0];
        let depth = Expr::counter("int(gl_WorkGroupID.z)", batches.range[1].saturating_mul(layers));
        writer.leave_if(&depth.quotient(layers).less(batches).not());
        [depth.quotient(layers), depth.remainder(layers)]
    }
}

impl Texels {
    /// The convolution's channels that the texel at `place` within a pixel reads.
    pub fn channels_at(&self, place: i64) -> Vec<i64> {
        let index = [place / self.scale, place % self.scale].map(Expr::from);
        self.channels.iter().map(|channel| channel.at(&index, &mut |_, _| None).now()).collect()
    }
}
