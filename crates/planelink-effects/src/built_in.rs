//! The effects that make each frame from that frame's colour alone.

use planelink::{Argument, Builds, CpuKernels, Launch, Link, Plane, Result, Work, include_builds};

unsafe extern "C" {
    #[link_name = "planelink_effects_0_1_builtin"]
    safe static ON_CPU: CpuKernels;
    #[link_name = "planelink_effects_0_1_filters"]
    safe static FILTERS_ON_CPU: CpuKernels;
}

static BUILDS: Builds = include_builds!("../kernels", "builtin").cpu(&ON_CPU);
static FILTERS: Builds = include_builds!("../kernels", "filters").cpu(&FILTERS_ON_CPU);

/// Copies every bit. The planes have one format and one size.
pub fn copy(link: &mut Link, input: Plane, output: Plane) -> Result<Work> {
    work(link, &BUILDS, "copy", input, output)
}

/// Resizes by Catmull-Rom on the stored values, with pixel centres aligned and edges clamped.
///
/// It weights an integer format's colour by its alpha, keeps a float within the range of its nearest inputs, and widens
/// the filter to shrink.
pub fn upscale(link: &mut Link, input: Plane, output: Plane) -> Result<Work> {
    work(link, &BUILDS, "upscale", input, output)
}

/// Enlarges the stored values with smoother edges than [`upscale`] gives, and with no ringing.
pub fn edge_upscale(link: &mut Link, input: Plane, output: Plane) -> Result<Work> {
    work(link, &FILTERS, "edge_upscale", input, output)
}

/// Sharpens most where contrast is low. The value `strength` goes from 0 to 1, and is 0.5 if the link lacks it.
/// The planes have one size.
pub fn sharpen(link: &mut Link, input: Plane, output: Plane) -> Result<Work> {
    work(link, &FILTERS, "sharpen", input, output)
}

fn work(link: &mut Link, builds: &Builds, entry: &str, input: Plane, output: Plane) -> Result<Work> {
    let launch = Launch::new(&link.module(builds)?, entry).over(output).argument(input).argument(output);
    let launch = if entry == "sharpen" { launch.argument(Argument::frame()) } else { launch };
    // SAFETY: these kernels keep to their planes at every size.
    unsafe { link.kernels([launch]) }
}
