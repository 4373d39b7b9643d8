//! What a game asks for, read from its parameters and checked.
//!
//! All that is above this works on these values and never on the parameters. Each rectangle lies within its texture,
//! and each number is finite.

use std::ffi::CStr;

use planelink::Rect;

use super::{code::Code, gpu::Image, parameters::Parameters};

const LARGEST_SIDE: u32 = 16_384;

/// What is fixed when a feature is created.
#[derive(Clone, Copy, Debug)]
pub struct Creation {
    pub render: [u32; 2],
    pub output: [u32; 2],
    pub is_hdr: bool,
    pub has_small_motion: bool,
    pub has_jittered_motion: bool,
    pub has_inverted_depth: bool,
    pub sharpens: bool,
    pub finds_exposure: bool,
    pub has_alpha: bool,
    has_output_base: bool,
}

impl Creation {
    pub fn read(parameters: Parameters) -> Result<Self, Code> {
        let side = |name: &CStr| {
            let side = parameters.whole(name).filter(|side| (1..=LARGEST_SIDE).contains(side));
            side.ok_or_else(|| {
                Code::INVALID_PARAMETER.because(format_args!("{name:?} is not from 1 to {LARGEST_SIDE}"))
            })
        };
        let flags = parameters.whole(c"DLSS.Feature.Create.Flags").unwrap_or(0);
        Ok(Self {
            render: [side(c"Width")?, side(c"Height")?],
            output: [side(c"OutWidth")?, side(c"OutHeight")?],
            is_hdr: flags & 1 != 0,
            has_small_motion: flags & 2 != 0,
            has_jittered_motion: flags & 4 != 0,
            has_inverted_depth: flags & 8 != 0,
            sharpens: flags & 32 != 0,
            finds_exposure: flags & 64 != 0,
            has_alpha: flags & 128 != 0,
            has_output_base: parameters.whole(c"DLSS.Enable.Output.Subrects").is_some_and(|is_on| is_on != 0),
        })
    }
}

/// The part of one of the game's textures that an evaluation uses.
#[derive(Clone)]
pub struct Part {
    pub image: Image,
    pub rect: Rect,
}

/// One evaluation.
#[derive(Clone)]
pub struct Request {
    pub colour: Part,
    /// Without one, all is equally far.
    pub depth: Option<Part>,
    pub motion: Part,
    pub exposure: Option<Image>,
    pub output: Part,
    /// Where each sample lies from its texel's centre. The game gives how far it moved the scene, which is the opposite.
    pub jitter: [f32; 2],
    pub motion_scale: [f32; 2],
    pub pre_exposure: f32,
    pub exposure_scale: f32,
    pub sharpness: f32,
    pub reset: bool,
}

impl Request {
    /// # Safety
    /// The resources among the parameters stay alive until the evaluation has run, and are in the states that NGX
    /// asks for.
    pub unsafe fn read(parameters: Parameters, creation: &Creation) -> Result<Self, Code> {
        let pair = |names: [&CStr; 2]| names.map(|name| parameters.whole(name).unwrap_or(0));
        let number = |name| parameters.get::<f32>(name).filter(|number| number.is_finite()).unwrap_or(0.0);
        let factor = |name| Some(number(name)).filter(|factor| *factor != 0.0).unwrap_or(1.0);
        let image = |name: &CStr| {
            // SAFETY: the caller's promise.
            let found = parameters.resource(name).map(|found| unsafe { Image::new(found, name == c"Output") });
            found.transpose().map_err(|(code, why)| code.because(format_args!("{name:?} {why}")))
        };
        let part = |name: &CStr, [x, y]: [u32; 2], [width, height]: [u32; 2]| {
            let Some(image) = image(name)? else { return Ok(None) };
            if x.saturating_add(width) > image.size()[0] || y.saturating_add(height) > image.size()[1] {
                return Err(Code::INVALID_PARAMETER.because(format_args!("{name:?} is smaller than its rectangle")));
            }
            Ok(Some(Part { image, rect: Rect::new(x, y, width, height) }))
        };
        let needed = |name: &CStr, base, size| {
            part(name, base, size)?.ok_or_else(|| Code::MISSING_INPUT.because(format_args!("{name:?} is missing")))
        };

        let render = pair([c"DLSS.Render.Subrect.Dimensions.Width", c"DLSS.Render.Subrect.Dimensions.Height"]);
        let render = if render.contains(&0) { creation.render } else { render };
        let output_base = pair([c"DLSS.Output.Subrect.Base.X", c"DLSS.Output.Subrect.Base.Y"]);
        Ok(Self {
            colour: needed(
                c"Color",
                pair([c"DLSS.Input.Color.Subrect.Base.X", c"DLSS.Input.Color.Subrect.Base.Y"]),
                render,
            )?,
            depth: part(
                c"Depth",
                pair([c"DLSS.Input.Depth.Subrect.Base.X", c"DLSS.Input.Depth.Subrect.Base.Y"]),
                render,
            )?,
            motion: needed(
                c"MotionVectors",
                pair([c"DLSS.Input.MV.Subrect.Base.X", c"DLSS.Input.MV.Subrect.Base.Y"]),
                if creation.has_small_motion { render } else { creation.output },
            )?,
            exposure: image(c"ExposureTexture")?,
            output: needed(c"Output", if creation.has_output_base { output_base } else { [0; 2] }, creation.output)?,
            jitter: [c"Jitter.Offset.X", c"Jitter.Offset.Y"].map(|name| -number(name).clamp(-1.0, 1.0)),
            motion_scale: [c"MV.Scale.X", c"MV.Scale.Y"].map(factor),
            pre_exposure: factor(c"DLSS.Pre.Exposure").abs(),
            exposure_scale: factor(c"DLSS.Exposure.Scale").abs(),
            sharpness: if creation.sharpens { number(c"Sharpness").clamp(-1.0, 1.0) } else { 0.0 },
            reset: parameters.whole(c"Reset").is_some_and(|reset| reset != 0),
        })
    }

    pub fn render(&self) -> [u32; 2] {
        [self.colour.rect.width, self.colour.rect.height]
    }
}
