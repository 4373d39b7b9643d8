//! The upscalers for the CPU back end. kernels/temporal.cu explains the temporal one's steps and constants.

use half::f16;
use planelink::{HostPlane, HostPlaneMut};
use rayon::prelude::*;

use crate::{
    gpu::Size,
    picture::{Picture, Rgba, mix},
    upscaler::Frame,
};

const WEIGHT_AT_REST: f32 = 8.0;
const WEIGHT_IN_MOTION: f32 = 1.5;
const WEIGHT_OF_GUESS: f32 = 0.004;
const SAME_SURFACE: f32 = 0.05;
const PULL: f32 = 0.25;
const DISTRUST: f32 = 20.0;
const REACH: f32 = 1.7;

struct Survey {
    low: Rgba,
    high: Rgba,
    motion: [f32; 2],
    nearness: f32,
}

/// What one frame leaves for the next.
pub struct History {
    picture: Picture,
    surveys: Vec<Survey>,
}

impl History {
    pub fn new(size: Size) -> Self {
        Self { picture: Picture::black(size), surveys: Vec::new() }
    }
}

fn size_of(plane: HostPlane<'_>) -> Size {
    Size { width: plane.width(), height: plane.height() }
}

fn decode(plane: HostPlane<'_>) -> Picture {
    Picture::from_halves(size_of(plane), plane.bytes(), plane.pitch(), plane.format().channels() as usize)
}

fn store(output: &mut HostPlaneMut<'_>, texel: impl Fn(i32, i32) -> Rgba + Sync) {
    output.for_each_row(|y, row| {
        for (x, bytes) in (0..).zip(row.chunks_exact_mut(8)) {
            let [red, green, blue, _] = texel(x, y as i32);
            bytes.copy_from_slice(bytemuck::bytes_of(&[red, green, blue, 1.0].map(f16::from_f32)));
        }
    });
}

/// What `planelink run --kernel upscale` does.
pub fn spatial(colour: HostPlane<'_>, output: &mut HostPlaneMut<'_>) {
    let (colour, size) = (decode(colour), size_of(output.as_plane()));
    let place = |at: i32, from: u32, to: u32| (at as f32 + 0.5) * from as f32 / to as f32 - 0.5;
    store(output, |x, y| {
        colour.cubic(place(x, colour.size.width, size.width), place(y, colour.size.height, size.height))
    });
}

pub fn temporal(
    [colour, depth, motion]: [HostPlane<'_>; 3],
    output: &mut HostPlaneMut<'_>,
    history: &mut History,
    frame: Frame,
) {
    let (colour, motion) = (decode(colour), decode(motion));
    let across = colour.size.width as i32;
    let survey = |index| survey(&colour, depth, &motion, index % across, index / across);
    let surveys: Vec<Survey> = (0..colour.texels.len() as i32).into_par_iter().map(survey).collect();
    let picture = Picture::from_fn(history.picture.size, |x, y| accumulate(&colour, &surveys, history, frame, x, y));
    store(output, |x, y| picture.at(x, y));
    *history = History { picture, surveys };
}

fn survey(colour: &Picture, depth: HostPlane<'_>, motion: &Picture, x: i32, y: i32) -> Survey {
    let (mut low, mut high) = (colour.at(x, y), colour.at(x, y));
    let (mut nearest, mut moved) = (-1.0, [0.0; 4]);
    for j in y - 1..=y + 1 {
        let (depths, _) = depth.row(j.max(0) as u32).as_chunks();
        for i in x - 1..=x + 1 {
            let texel = colour.at(i, j);
            low = std::array::from_fn(|channel| low[channel].min(texel[channel]));
            high = std::array::from_fn(|channel| high[channel].max(texel[channel]));
            let nearness = f32::from_le_bytes(depths[i.clamp(0, depths.len() as i32 - 1) as usize]);
            if nearness > nearest {
                (nearest, moved) = (nearness, motion.at(i, j));
            }
        }
    }
    Survey { low, high, motion: [moved[0], moved[1]], nearness: nearest }
}

fn bilinear(picture: &Picture, x: f32, y: f32) -> Rgba {
    let (left, top) = (x.floor() as i32, y.floor() as i32);
    let row = |row| mix(picture.at(left, row), picture.at(left + 1, row), x - x.floor());
    mix(row(top), row(top + 1), y - y.floor())
}

fn accumulate(colour: &Picture, surveys: &[Survey], history: &History, frame: Frame, x: i32, y: i32) -> Rgba {
    let (width, height) = (history.picture.size.width as f32, history.picture.size.height as f32);
    let (columns, rows) = (colour.size.width as f32, colour.size.height as f32);
    let (scale_x, scale_y) = (width / columns, height / rows);
    let (at_x, at_y) = ((x as f32 + 0.5) / scale_x - frame.jitter[0], (y as f32 + 0.5) / scale_y - frame.jitter[1]);
    let nearest_texel = |x: f32, y: f32| (x.clamp(0.0, columns - 1.0) as i32, y.clamp(0.0, rows - 1.0) as i32);
    let index = |(i, j): (i32, i32)| (j * colour.size.width as i32 + i) as usize;
    let (i, j) = nearest_texel(at_x, at_y);
    let around = &surveys[index((i, j))];

    let mut past = [0.0; 4];
    let (step_x, step_y) = (around.motion[0] * width, around.motion[1] * height);
    let (was_x, was_y) = (x as f32 + step_x, y as f32 + step_y);
    if frame.count > 0 && was_x > -1.0 && was_x < width && was_y > -1.0 && was_y < height {
        let found = history.picture.cubic(was_x, was_y);
        past = std::array::from_fn(|channel| found[channel].max(around.low[channel]).min(around.high[channel]));
        let nearness = history.surveys[index(nearest_texel((was_x + 0.5) / scale_x, (was_y + 0.5) / scale_y))].nearness;
        if (nearness - around.nearness).abs() < SAME_SURFACE * nearness.max(around.nearness) {
            past = mix(found, past, PULL);
        }
        let contradiction: f32 = (0..3).map(|channel| (found[channel] - past[channel]).abs()).sum();
        let haste = (4.0 * (step_x.abs() + step_y.abs())).min(1.0);
        let limit = WEIGHT_AT_REST + (WEIGHT_IN_MOTION - WEIGHT_AT_REST) * haste;
        past[3] = found[3].clamp(0.0, limit) / (1.0 + DISTRUST * contradiction);
    }

    let (off_x, off_y) = ((i as f32 + 0.5 - at_x) * scale_x, (j as f32 + 0.5 - at_y) * scale_y);
    let weight = (1.0 - (off_x * off_x + off_y * off_y) / (REACH * REACH)).max(0.0).powi(4);
    let fresh = mix(bilinear(colour, at_x - 0.5, at_y - 0.5), colour.at(i, j), weight / (weight + WEIGHT_OF_GUESS));
    let total = past[3] + weight + WEIGHT_OF_GUESS;
    let [red, green, blue, _] = mix(fresh, past, past[3] / total);
    [red, green, blue, total]
}
