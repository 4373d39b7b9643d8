//! The built-in kernels for the CPU back end. `upscale` does the arithmetic of kernels/builtin.cu, in the same order.

use half::f16;
use planelink::{Format, HostPlane, HostPlaneMut};

use crate::images::Sample;

pub fn copy(input: HostPlane, output: &mut HostPlaneMut) {
    output.for_each_row(|y, row| row.copy_from_slice(input.row(y)));
}

/// The planes have one of the four formats that images are given.
pub fn upscale(input: HostPlane, output: &mut HostPlaneMut) {
    match input.format() {
        Format::Rgba8Unorm => resample::<u8>(input, output),
        Format::Rgba16Unorm => resample::<u16>(input, output),
        Format::Rgba16Float => resample::<f16>(input, output),
        _ => resample::<f32>(input, output),
    }
}

/// The four input texels around an output texel's centre along one axis, each with its weight.
type Taps = [(u32, f32); 4];

fn catmull_rom(index: u32, input_size: u32, output_size: u32) -> Taps {
    // The centre is at (index + 1/2) * input / output - 1/2. It is split in integers, where nothing is rounded.
    let parts = 2 * u64::from(output_size);
    let centre = (2 * u64::from(index) + 1) * u64::from(input_size) + u64::from(output_size);
    let t = (centre % parts) as f32 / parts as f32;
    let weights = [
        ((-0.5 * t + 1.0) * t - 0.5) * t,
        (1.5 * t - 2.5) * t * t + 1.0,
        ((-1.5 * t + 2.0) * t + 0.5) * t,
        (0.5 * t - 0.5) * t * t,
    ];
    let whole = (centre / parts) as u32;
    std::array::from_fn(|tap| ((whole + tap as u32).saturating_sub(2).min(input_size - 1), weights[tap]))
}

fn weighted_sum(taps: &Taps, texel: impl Fn(u32) -> [f32; 4]) -> [f32; 4] {
    let mut sum = [0.0; 4];
    for &(at, weight) in taps {
        let texel = texel(at);
        sum = std::array::from_fn(|channel| sum[channel] + texel[channel] * weight);
    }
    sum
}

fn resample<S: Sample>(input: HostPlane, output: &mut HostPlaneMut) {
    let (width, height) = (output.as_plane().width(), output.as_plane().height());
    let across: Vec<Taps> = (0..width).map(|x| catmull_rom(x, input.width(), width)).collect();
    output.for_each_row(|y, row| {
        let down = catmull_rom(y, input.height(), height);
        // Each input texel is used several times, so it is decoded once.
        let first = down[0].0;
        let rows: Vec<Vec<[f32; 4]>> = (first..=down[3].0).map(|y| decode::<S>(input.row(y))).collect();
        for (texel, across) in row.chunks_exact_mut(size_of::<[S; 4]>()).zip(&across) {
            let value = weighted_sum(&down, |y| weighted_sum(across, |x| rows[(y - first) as usize][x as usize]));
            texel.copy_from_slice(bytemuck::cast_slice(&value.map(S::nearest)));
        }
    });
}

fn decode<S: Sample>(row: &[u8]) -> Vec<[f32; 4]> {
    let texels = row.chunks_exact(size_of::<[S; 4]>());
    texels.map(|texel| std::array::from_fn(|channel| S::read(&texel[channel * size_of::<S>()..]).value())).collect()
}
