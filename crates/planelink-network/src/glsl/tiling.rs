//! How much of a convolution one thread or subgroup takes. The rules were fitted on an H200, and held against the
//! registers of AMD's GPUs. A user never waits for tuning.

use super::{convolution::Layer, writer::Context};

/// The subgroups of a workgroup lie above each other, and beside each other in the channels.
pub struct MatrixTiling {
    pub rows: i64,
    /// The matrices of sums that a subgroup has for each row.
    pub blocks: i64,
    pub subgroups_down: i64,
    pub subgroups_deep: i64,
    /// The workgroups that share the channels of one place.
    pub layers: i64,
    pub unrolls_columns: bool,
}

pub struct PlainTiling {
    pub rows: i64,
    /// The channels that a thread has, which are a multiple of 4.
    pub channels: i64,
    pub layers: i64,
    pub threads: [i64; 2],
    pub unrolls_rows: bool,
}

fn divided_up(count: i64, by: i64) -> i64 {
    (count + by - 1) / by
}

/// It has few inputs, which it most likely converts from a plane as it goes.
fn is_first(layer: &Layer<'_>) -> bool {
    layer.window.input.shape[1].now() < 16
}

impl MatrixTiling {
    /// For `all` matrices of sums in each row.
    pub fn new(context: &Context<'_>, layer: &Layer<'_>, all: i64) -> Self {
        if context.is_cpu {
            // Such a driver takes seconds to compile each unrolled product.
            let blocks = all.min(2);
            return Self {
                rows: 1,
                blocks,
                subgroups_down: 2,
                subgroups_deep: 1,
                layers: divided_up(all, blocks),
                unrolls_columns: false,
            };
        }
        let most_blocks = 4;
        let shares = divided_up(all, most_blocks);
        let blocks = divided_up(all, shares);
        let subgroups_deep = [3, 2].into_iter().find(|deep| shares % deep == 0).unwrap_or(1);
        let is_tall = layer.window.taps[0] * layer.window.dilation[0] > 7 || layer.window.stride[0] > 1;
        let rows = if is_tall {
            2
        } else if blocks == 3 {
            3
        } else {
            4
        };
        let unrolls_columns = layer.window.taps[1] <= 3 && blocks == 3 && !is_first(layer);
        let subgroups_down = 2;
        Self { rows, blocks, subgroups_down, subgroups_deep, layers: shares / subgroups_deep, unrolls_columns }
    }
}

impl PlainTiling {
    pub fn new(context: &Context<'_>, layer: &Layer<'_>) -> Self {
        let is_light = is_first(layer) || !layer.fused.planes.is_empty();
        let (most, sums) = if context.is_cpu { (32, 256) } else { (8, if is_light { 48 } else { 64 }) };
        // A texel can read any of its pixel's channels.
        let layers = if layer.fused.planes.is_empty() { divided_up(layer.outputs, most) } else { 1 };
        let unit = if layers > 1 || layer.fused.planes.is_empty() && layer.outputs > 4 { 8 } else { 4 };
        let channels = divided_up(divided_up(layer.outputs, layers), unit) * unit;
        let threads = [32, 2];
        // One that writes texels has all channels, and would fetch too much for a single row.
        let least = if channels <= 36 { 2 } else { 1 };
        let rows = (sums / channels).clamp(least, 8);
        Self {
            rows,
            channels,
            layers: divided_up(layer.outputs, channels),
            threads,
            unrolls_rows: layer.window.taps[0] <= 5,
        }
    }
}
