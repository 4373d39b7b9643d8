//! One upscaled view: its textures and its feature. It shows the showcase's frames, in the conventions asked for.

use crate::{
    Args, Convention as Is,
    api::{Gpu, List, Texture},
    ngx::{Ngx, Parameters},
    picture::{Format, Mapped, Picture, Size},
};

/// Where the colour, the depth, the motion and the output lie in their textures, with sub-rectangles.
const BASES: [Size; 4] = [[3, 5], [7, 1], [2, 9], [11, 4]];
const MARGIN: u32 = 13;
const OUTSIDE: [f32; 4] = [0.75; 4];
const BRIGHT: f32 = 40.0;

pub struct View<'a> {
    args: &'a Args,
    ngx: &'a Ngx,
    pub parameters: Parameters,
    pub handle: usize,
    /// Colour, depth, motion, output and exposure.
    pub textures: [Texture; 5],
    bases: [Size; 4],
}

/// Where a sample lies from its texel's centre, as the showcase has it.
fn sample_offset(number: u32) -> [f32; 2] {
    [0.754_877_666_246_692_7, 0.569_840_290_998_053_2].map(|step| (0.5 + step * f64::from(number)).fract() as f32 - 0.5)
}

impl<'a> View<'a> {
    pub fn new(args: &'a Args, ngx: &'a Ngx, gpu: &Gpu) -> Self {
        let (largest, has_bases) = (*args.render.iter().max().unwrap(), args.has(Is::Subrects));
        let [colour, motion] =
            if args.has(Is::Wide) { [Format::Rgba32, Format::Rg32] } else { [Format::Rgba16, Format::Rg16] };
        let kinds = [
            (colour, largest),
            (if args.has(Is::Bare) && cfg!(not(windows)) { Format::R32 } else { Format::Depth }, largest),
            (motion, if args.has(Is::LargeMotion) { args.output } else { largest }),
            (colour, args.output),
            (Format::R32, [1, 1]),
        ];
        let textures = std::array::from_fn(|index| {
            let size = kinds[index].1.map(|side| side + if has_bases && index < 4 { MARGIN } else { 0 });
            gpu.texture(kinds[index].0, size, index == 3, args.has(Is::Bare))
        });
        let bases = if has_bases { BASES } else { [[0; 2]; 4] };
        Self { args, ngx, parameters: ngx.parameters("AllocateParameters"), handle: 0, textures, bases }
    }

    /// Releases the feature that it has, and creates one.
    pub fn create(&mut self, list: &List) {
        let (args, parameters) = (self.args, self.parameters);
        if self.handle != 0 {
            self.ngx.must("ReleaseFeature", &[self.handle]);
        }
        let flags = [
            (1, args.has(Is::Exposure) || args.has(Is::AutoExposure)),
            (2, !args.has(Is::LargeMotion)),
            (4, args.has(Is::JitteredMotion)),
            (8, !args.has(Is::ForwardDepth)),
            (32, args.sharpness.is_some()),
            (64, args.has(Is::AutoExposure)),
            (128, args.has(Is::Alpha)),
        ];
        for (name, side) in
            ["Width", "Height", "OutWidth", "OutHeight"].into_iter().zip([args.render[0], args.output].as_flattened())
        {
            parameters.set(name, *side);
        }
        parameters.set("DLSS.Feature.Create.Flags", flags.iter().filter(|flag| flag.1).map(|flag| flag.0).sum::<i32>());
        parameters.set("DLSS.Enable.Output.Subrects", i32::from(args.has(Is::Subrects)));
        self.ngx.must("CreateFeature", &[list.raw(), 1, parameters.0, &raw mut self.handle as usize]);
    }

    fn pre_exposure(&self, number: u32) -> f32 {
        if self.args.has(Is::Exposure) { [1.0, 0.5, 2.0][number as usize % 3] } else { 1.0 }
    }

    fn gain(&self, number: u32) -> f32 {
        self.pre_exposure(number)
            * if self.args.has(Is::Exposure) || self.args.has(Is::AutoExposure) { BRIGHT } else { 1.0 }
    }

    /// Records the drawing of the inputs, and sets the parameters.
    pub fn draw(&self, list: &mut List, number: u32, render: Size, reset: bool) {
        let (args, parameters, gain) = (self.args, self.parameters, self.gain(number));
        let open = |size: Size, ending, format| {
            Picture::open(&args.footage.join(format!("{}x{}/{number:04}.{ending}", size[0], size[1])), size, format)
        };
        let mut colour =
            open(render, "colour.f16", Format::Rgba16).map(|[r, g, b, _]| [r * gain, g * gain, b * gain, 0.25]);
        let mut depth = open(render, "depth.f32", Format::R32);
        if args.has(Is::ForwardDepth) {
            depth = depth.map(|[near, ..]| [1.0 - near; 4]);
        }
        let motion_size = if args.has(Is::LargeMotion) { args.output } else { render };
        let scale = if args.has(Is::MotionScale) {
            [-0.5 * motion_size[0] as f32, 0.5 * motion_size[1] as f32]
        } else {
            [1.0; 2]
        };
        // The game moves the scene by its jitter, and so the samples by the opposite.
        let [jitter, last] =
            [number, number.saturating_sub(1)].map(|number| sample_offset(number).map(|offset| -offset));
        let shift = |axis: usize| {
            if args.has(Is::JitteredMotion) { (last[axis] - jitter[axis]) / render[axis] as f32 } else { 0.0 }
        };
        let mut motion = open(motion_size, "motion.f16", Format::Rg16).map(|share| {
            let [x, y] = [0, 1].map(|axis| (share[axis] + shift(axis)) * motion_size[axis] as f32 / scale[axis]);
            [x, y, 0.0, 0.0]
        });
        if args.has(Is::BadNumbers) && number == 1 {
            for (index, bad) in (0..colour.texels.len())
                .step_by(397)
                .zip([f32::NAN, f32::INFINITY, f32::NEG_INFINITY].into_iter().cycle())
            {
                (colour.texels[index], depth.texels[index + 1], motion.texels[index + 2]) =
                    ([bad; 4], [bad; 4], [bad; 4]);
            }
        }

        let pictures = [colour, depth, motion];
        for ((texture, picture), [left, top]) in self.textures.iter().zip(&pictures).zip(self.bases) {
            let inside = |x: u32, y: u32| {
                x.checked_sub(left)
                    .zip(y.checked_sub(top))
                    .filter(|(x, y)| *x < picture.size[0] && *y < picture.size[1])
            };
            list.upload(
                texture,
                &Picture::new(texture.size, |x, y| inside(x, y).map_or(OUTSIDE, |(x, y)| picture.at(x, y))),
            );
        }
        list.upload(&self.textures[3], &Picture::new(self.textures[3].size, |_, _| OUTSIDE));
        list.upload(&self.textures[4], &Picture::new([1, 1], |_, _| [2.0 / BRIGHT; 4]));

        let names = ["Color", "Depth", "MotionVectors", "Output", "ExposureTexture"];
        for (name, texture) in names.into_iter().zip(&self.textures).take(if args.has(Is::Exposure) { 5 } else { 4 }) {
            parameters.set(name, texture.parameter());
        }
        for (name, base) in ["Input.Color", "Input.Depth", "Input.MV", "Output"].into_iter().zip(self.bases) {
            parameters.set_pair(&format!("DLSS.{name}.Subrect.Base"), base);
        }
        parameters.set_pair("Jitter.Offset", jitter);
        parameters.set_pair("MV.Scale", scale.map(f64::from));
        parameters.set("Reset", i32::from(reset));
        parameters.set("Sharpness", args.sharpness.unwrap_or(1.0));
        parameters.set("DLSS.Pre.Exposure", self.pre_exposure(number));
        parameters.set("DLSS.Exposure.Scale", 0.5f32);
        if args.render.len() > 1 || args.has(Is::Subrects) {
            parameters.set("DLSS.Render.Subrect.Dimensions.Width", render[0]);
            parameters.set("DLSS.Render.Subrect.Dimensions.Height", u64::from(render[1]));
        }
    }

    pub fn evaluate(&self, list: &List) -> u32 {
        self.ngx.call("EvaluateFeature", &[list.raw(), self.handle, self.parameters.0])
    }

    /// The output as the showcase would have it, if it is that of the frame with this number.
    pub fn shown(&self, output: &Mapped, number: u32) -> Picture {
        let (whole, [left, top], [width, height], gain) =
            (output.read(), self.bases[3], self.args.output, self.gain(number));
        let is_outside = |x: &u32, y: u32| !(left..left + width).contains(x) || !(top..top + height).contains(&y);
        for y in 0..whole.size[1] {
            assert!(
                (0..whole.size[0]).filter(|x| is_outside(x, y)).all(|x| whole.at(x, y) == OUTSIDE),
                "the output's margin is written"
            );
        }
        Picture::new(self.args.output, |x, y| whole.at(left + x, top + y))
            .map(|[r, g, b, a]| [r / gain, g / gain, b / gain, a])
    }
}
