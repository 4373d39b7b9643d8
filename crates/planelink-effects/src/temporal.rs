//! A temporal upscaler. Each frame's samples fall on other spots, and a history at full size gathers them.

use planelink::{Argument, Builds, CpuKernels, Format, Link, Result, Scratch, Step, Work};

use crate::{
    Description, Input, Parameter, Planes, Sizing, invalid,
    portable::{self, Entry, builds},
    scope::Scopes,
};

unsafe extern "C" {
    #[link_name = "planelink_effects_0_1_temporal"]
    safe static ON_CPU: CpuKernels;
}

static BUILDS: Builds = builds!("temporal", &ON_CPU);
const SOURCE: &str = include_str!("../kernels/temporal.cu");
static SURVEY: Entry = Entry::new("survey", SOURCE, &BUILDS);
static ACCUMULATE: Entry = Entry::new("accumulate", SOURCE, &BUILDS);
/// Only a kernel, since a shader always knows its formats.
static ACCUMULATE_HALVES: Entry = Entry::new("accumulate_halves", SOURCE, &BUILDS);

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
    set_defaults(link)?;
    let steps = steps(link, planes, &Scopes::default())?;
    // SAFETY: the steps keep to their planes, and to the room that they are told the scratch has.
    unsafe { link.program(steps) }
}

/// Sets those of this module's values that the link does not have yet, to what changes nothing.
pub fn set_defaults(link: &mut Link) -> Result<()> {
    let lacking =
        Vec::from_iter(describe().values.into_iter().filter(|value| link.values().value(&value.name).is_err()));
    lacking.into_iter().try_for_each(|value| link.set_value(&value.name, value.default))
}

pub(crate) fn describe() -> Description {
    let values = vec![
        Parameter::new(JITTER, [0f32; 2], None, "Where each sample lies from its texel's centre"),
        Parameter::new(AGE, 0u32, None, "The frames that the history has seen"),
        Parameter::new(HISTORY_GAIN, 1f32, None, "How much brighter this frame is exposed than the last"),
        Parameter::new(SHARPNESS, 0f32, Some([-1.0, 1.0]), "Blurs or sharpens the output"),
        Parameter::new(ALPHA, 0f32, Some([0.0, 1.0]), "1 enlarges alpha too"),
    ];
    let about = "Gathers a renderer's jittered frames into a larger one.";
    Description {
        inputs: vec![Input::Depth, Input::Motion],
        values,
        ..Description::new(about, Sizing::Any { usual: 2.0 })
    }
}

pub(crate) fn steps(link: &Link, planes: Planes, scopes: &Scopes) -> Result<Vec<Step>> {
    let Planes { colour, output, depth_and_motion: Some((depth, motion)), exposure } = planes else {
        return Err(invalid("it needs a renderer's depth and motion, and there is only colour"));
    };
    let texels = |plane| {
        let [width, height] = link.plane_size(plane)?;
        width.checked_mul(height).filter(|texels| *texels < 1 << 30).ok_or_else(|| invalid("a plane is too large"))
    };
    let room = [texels(colour)?, texels(output)?];
    let surveys = Scratch::zeroed(SURVEY_BYTES * u64::from(room[0] + 1));
    let history = Scratch::zeroed(HISTORY_BYTES * u64::from(room[1]));
    // The source's `Frame` has the values in the order of the description.
    let with_frame = |first: &[Argument]| {
        let word = |number: u32| Argument::bytes(&number.to_ne_bytes(), 4);
        let values = describe().values.into_iter().map(|parameter| scopes.argument(&parameter));
        first.iter().cloned().chain(room.map(word)).chain(values).chain([word(exposure.is_some().into())]).collect()
    };
    let has_halves = link.plane_format(colour)? == Format::Rgba16Float && !portable::uses_shaders(link);
    let accumulate = if has_halves { &ACCUMULATE_HALVES } else { &ACCUMULATE };
    let inputs = [colour, depth, motion, exposure.unwrap_or(colour)];
    Ok(vec![
        SURVEY.step(link, &inputs, None, with_frame(&[(&surveys).into(), output.width(), output.height()]))?,
        accumulate.step(link, &[colour], Some(output), with_frame(&[(&surveys).into(), (&history).into()]))?,
    ])
}
