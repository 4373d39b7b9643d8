//! The effects that make each frame from that frame's colour alone.

use planelink::{Builds, CpuKernels, Launch, Link, Plane, Result, Work, include_builds};

unsafe extern "C" {
    #[link_name = "planelink_effects_0_1_builtin"]
    safe static ON_CPU: CpuKernels;
}

static BUILDS: Builds = include_builds!("../kernels/builtin").cpu(&ON_CPU);

/// Copies every bit. The planes have one format and one size.
pub fn copy(link: &mut Link, input: Plane, output: Plane) -> Result<Work> {
    work(link, "copy", input, output)
}

/// Resizes by Catmull-Rom on the stored values, with pixel centres aligned and edges clamped.
pub fn upscale(link: &mut Link, input: Plane, output: Plane) -> Result<Work> {
    work(link, "upscale", input, output)
}

fn work(link: &mut Link, entry: &str, input: Plane, output: Plane) -> Result<Work> {
    let launch = Launch::new(&BUILDS.module(link.compute())?, entry).over(output).argument(input).argument(output);
    // SAFETY: both kernels keep to their planes at every size.
    unsafe { link.kernels([launch]) }
}
