//! What a game is told before it creates a feature.
//!
//! NGX answers through a parameter object: it holds which features there are, and callbacks that the game calls to
//! learn at what size to draw. Only super sampling is offered.

use std::ffi::CStr;

use super::{
    code::Code,
    parameters::{Parameters, Pointer},
};
use crate::settings;

/// The number of the one feature that there is.
pub const SUPER_SAMPLING: u32 = 1;

/// How many times smaller a game draws, for performance, balanced, quality, ultra performance, ultra quality and DLAA.
const SCALES: [f64; 6] = [2.0, 1.7, 1.5, 3.0, 1.3, 1.0];
/// A game that chooses its size for each frame may go down to this, or to its mode's size if that is smaller.
const LARGEST_DYNAMIC_SCALE: f64 = 2.0;

const OTHER_FEATURES: [[&CStr; 2]; 3] = [
    [c"FrameGeneration.Available", c"FrameGeneration.FeatureInitResult"],
    [c"FrameInterpolation.Available", c"FrameInterpolation.FeatureInitResult"],
    [c"SuperSamplingDenoising.Available", c"SuperSamplingDenoising.FeatureInitResult"],
];

pub fn describe(parameters: Parameters) {
    parameters.set(c"SuperSampling.Available", 1);
    parameters.set(c"SuperSampling.FeatureInitResult", Code::SUCCESS.0);
    parameters.set(c"SuperSampling.NeedsUpdatedDriver", 0);
    parameters.set(c"SuperSampling.MinDriverVersionMajor", 0);
    parameters.set(c"SuperSampling.MinDriverVersionMinor", 0);
    parameters.set(c"DLSSOptimalSettingsCallback", Pointer::<7>(optimal_settings as *mut _));
    parameters.set(c"DLSSGetStatsCallback", Pointer::<7>(statistics as *mut _));
    for [available, result] in OTHER_FEATURES {
        parameters.set(available, 0);
        parameters.set(result, Code::FEATURE_NOT_SUPPORTED.0);
    }
}

/// The best, the smallest and the largest length of a side.
fn render_sides(display: u32, mode: u32, forced_scale: Option<f64>) -> Option<[u32; 3]> {
    let mode_scale = *SCALES.get(mode as usize).filter(|_| display > 0)?;
    Some(match forced_scale {
        // A model's output can be cropped, but not stretched.
        Some(scale) => [(f64::from(display) / scale).ceil() as u32; 3],
        None if mode_scale == 1.0 => [display; 3],
        None => [mode_scale, mode_scale.max(LARGEST_DYNAMIC_SCALE), 1.0]
            .map(|scale| ((f64::from(display) / scale).round() as u32).max(1)),
    })
}

extern "C" fn optimal_settings(parameters: Option<Parameters>) -> Code {
    const ANSWERS: [[&CStr; 3]; 2] = [
        [c"OutWidth", c"DLSS.Get.Dynamic.Min.Render.Width", c"DLSS.Get.Dynamic.Max.Render.Width"],
        [c"OutHeight", c"DLSS.Get.Dynamic.Min.Render.Height", c"DLSS.Get.Dynamic.Max.Render.Height"],
    ];
    Code::of(|| {
        let parameters = parameters.ok_or(Code::INVALID_PARAMETER)?;
        let scale = settings::current().and_then(|settings| settings.render_scale);
        let sides = |name| render_sides(parameters.whole(name)?, parameters.whole(c"PerfQualityValue")?, scale);
        let (widths, heights) = sides(c"Width").zip(sides(c"Height")).ok_or(Code::INVALID_PARAMETER)?;
        for (name, side) in ANSWERS.as_flattened().iter().zip([widths, heights].as_flattened()) {
            parameters.set(name, *side);
        }
        parameters.set(c"Sharpness", 0f32);
        Ok(())
    })
}

/// The memory in use is not counted.
extern "C" fn statistics(parameters: Option<Parameters>) -> Code {
    const RELEASE_BUILD: u32 = 40;
    Code::of(|| {
        let parameters = parameters.ok_or(Code::INVALID_PARAMETER)?;
        parameters.set(c"SizeInBytes", 0u64);
        parameters.set(c"Snippet.OptLevel", RELEASE_BUILD);
        parameters.set(c"Snippet.IsDevBranch", 0);
        Ok(())
    })
}

/// The start of `NVSDK_NGX_FeatureDiscoveryInfo`.
#[repr(C)]
pub struct Discovery {
    version: u32,
    pub feature: u32,
}

/// `NVSDK_NGX_FeatureRequirement`.
#[repr(C)]
pub struct Requirement {
    lacks: u32,
    architecture: u32,
    system_version: [u8; 255],
}

impl Requirement {
    pub fn of(feature: u32) -> Self {
        const NOT_IMPLEMENTED: u32 = 16;
        let mut system_version = [0; _];
        system_version[0] = b'0';
        Self { lacks: if feature == SUPER_SAMPLING { 0 } else { NOT_IMPLEMENTED }, architecture: 0, system_version }
    }
}

#[test]
fn each_mode_has_its_sizes() {
    let sides = Vec::from_iter((0..7).map(|mode| render_sides(2560, mode, None)));
    let wanted = [[1280, 1280], [1506, 1280], [1707, 1280], [853, 853], [1969, 1280], [2560, 2560]];
    assert_eq!(sides[..6], wanted.map(|[best, least]| Some([best, least, 2560])));
    assert_eq!((sides[6], render_sides(0, 0, None), render_sides(1, 3, None)), (None, None, Some([1; 3])));
    assert_eq!(render_sides(2560, 0, Some(3.0)), Some([854; 3]));
}
