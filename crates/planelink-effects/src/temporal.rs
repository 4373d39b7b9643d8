//! A temporal upscaler. Each frame's samples fall on other spots, and a history at full size gathers them.

use planelink::{Argument, Builds, CpuKernels, Format, Launch, Link, Result, Scratch, Work, include_builds};

use crate::{Planes, invalid};

unsafe extern "C" {
    #[link_name = "planelink_effects_0_1_temporal"]
    safe static ON_CPU: CpuKernels;
}

static BUILDS: Builds = include_builds!("../kernels", "temporal").cpu(&ON_CPU);

/// For each input texel and one more, two of the kernels' `Survey`.
const SURVEY_BYTES: u64 = 2 * 32;
/// For each output texel, two of `Rgba16Float`.
const HISTORY_BYTES: u64 = 2 * 8;

/// The value, a `[f32; 2]`, that says where each sample lies from its texel's centre, in input texels.
pub const JITTER: &str = "jitter";
/// The value, a `u32`, that counts the frames which the history has seen. 0 discards the history, as a cut or a
/// change of the output's size must.
pub const AGE: &str = "age";
/// The value, an `f32`, by which this frame's colour is brighter than the last one's through a change of pre-exposure.
pub const HISTORY_GAIN: &str = "history_gain";
/// The value, an `f32` from -1 to 1, that blurs or sharpens the output.
pub const SHARPNESS: &str = "sharpness";
/// The value, an `f32`, that is 1 to have alpha enlarged too, and 0 for an alpha of 1.
pub const ALPHA: &str = "alpha";

/// A jitter for the frame of this age: the R2 sequence, whose every run of points covers a pixel evenly.
pub fn jitter(age: u32) -> [f32; 2] {
    [0.754_877_666_246_692_7, 0.569_840_290_998_053_2].map(|step| (0.5 + step * f64::from(age)).fract() as f32 - 0.5)
}

/// Makes the upscaler's work, and sets those of this module's values that the link does not have yet.
///
/// The inputs have one size, which can change from frame to frame. Colour is light from 0 to 65,504, and NaN counts as 0.
/// Depth is greater where a surface is nearer, and motion leads from a pixel to where it was, as a share of the
/// picture's size. The history has room for the planes' sizes now; a frame that uses more is enlarged without it.
pub fn work(link: &mut Link, planes: Planes) -> Result<Work> {
    let Planes { colour, output, depth_and_motion: Some((depth, motion)), exposure } = planes else {
        return Err(invalid("it needs a renderer's depth and motion, and there is only colour"));
    };
    set_defaults(link)?;
    let texels = |plane| link.plane_size(plane).map(|[width, height]| u64::from(width) * u64::from(height));
    let room = [texels(colour)?, texels(output)?];
    let (surveys, history) = (Scratch::zeroed(SURVEY_BYTES * (room[0] + 1)), Scratch::zeroed(HISTORY_BYTES * room[1]));

    let module = link.module(&BUILDS)?;
    let survey = Launch::new(&module, "survey").over(colour).argument(colour).argument(depth).argument(motion);
    let entry = if link.plane_format(colour)? == Format::Rgba16Float { "accumulate_halves" } else { "accumulate" };
    let accumulate = Launch::new(&module, entry).over(output).argument(colour).argument(output);
    let survey = survey.argument(exposure.unwrap_or(colour)).argument(output).argument(&surveys);
    let launches = [survey, accumulate.argument(&surveys).argument(&history)].map(|launch| {
        let values = [JITTER, AGE, HISTORY_GAIN, SHARPNESS, ALPHA].map(Argument::frame_value);
        values.into_iter().fold(launch.value(room), Launch::argument).value([u32::from(exposure.is_some()), 0])
    });
    // SAFETY: the kernels keep to their planes, and to the room that they are told the scratch has.
    unsafe { link.kernels(launches) }
}

/// Sets those of this module's values that the link does not have yet, to what changes nothing.
#[doc(hidden)]
pub fn set_defaults(link: &mut Link) -> Result<()> {
    link.set_value(JITTER, link.values().get(JITTER).unwrap_or([0f32; 2]))?;
    link.set_value(AGE, link.values().get(AGE).unwrap_or(0u32))?;
    let mut numbers = [(HISTORY_GAIN, 1f32), (SHARPNESS, 0.0), (ALPHA, 0.0)].into_iter();
    numbers.try_for_each(|(name, default)| link.set_value(name, link.values().get(name).unwrap_or(default)))
}
