//! A user's source gets the planes that it asks for, on the CPU back end too.

use planelink::{Compute, Format, Options, PlaneDesc, Result, vulkan::Headless};
use planelink_effects::{Effect, Planes};

const SOURCE: &str = r#"
#include "planelink_kernel.h"
#define RED(plane) pl_load(plane, 0, 0).r
PL_KERNEL void colour(pl_plane in, pl_plane out) { pl_store(out, 0, 0, {RED(in)}); }
PL_KERNEL void depth(pl_plane in, pl_plane depth, pl_plane out) { pl_store(out, 0, 0, {RED(in) + RED(depth)}); }
PL_KERNEL void all(pl_plane in, pl_plane depth, pl_plane motion, pl_plane exposure, pl_plane out, pl_frame frame) {
    pl_store(out, 0, 0, {RED(in) + RED(depth) + 2 * RED(motion) + 3 * RED(exposure) + pl_value(frame, "bias", 0.0f)});
}
"#;

/// The output for a colour of 1, a depth of 10, a motion of 100 and an exposure of 1000.
fn run(entry: &str, has_depth: bool) -> Result<f32> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("own.cu");
    std::fs::write(&path, SOURCE).unwrap();
    let gpu = Headless::builder().open().unwrap();
    let mut link = gpu.device().link(Options::new().compute(Compute::Cpu)).unwrap();
    link.set_value("bias", 0.5f32).unwrap();
    let inputs = [("colour", 1f32), ("depth", 10.0), ("motion", 100.0), ("exposure", 1000.0)].map(|(name, red)| {
        let texture = gpu.texture(Format::R32Float, 1, 1).unwrap();
        gpu.write(&texture, &red.to_ne_bytes()).unwrap();
        (link.plane(PlaneDesc::input(name, Format::R32Float, 1, 1)).unwrap(), texture)
    });
    let output = link.plane(PlaneDesc::output("output", Format::R32Float, 1, 1)).unwrap();
    let result = gpu.texture(Format::R32Float, 1, 1).unwrap();
    let planes = Planes::new(inputs[0].0, output).exposure(inputs[3].0);
    let planes = if has_depth { planes.depth_and_motion(inputs[1].0, inputs[2].0) } else { planes };
    // SAFETY: the header keeps the kernels within their planes.
    let work = unsafe { Effect::Kernel { path, entry: entry.into() }.load(&link)?.work(&mut link, planes) }?;
    let inputs = inputs.iter().map(|(plane, texture)| plane.bind(texture));
    let frame = link.submit(&work, &Vec::from_iter(inputs.chain([output.bind(&result)])))?;
    link.wait(frame)?;
    Ok(f32::from_ne_bytes(gpu.read(&result)?.wait()?.try_into().unwrap()))
}

#[test]
fn a_kernel_takes_as_many_inputs_as_it_has_parameters_for() {
    assert_eq!(["colour", "depth", "all"].map(|entry| run(entry, true).unwrap()), [1.0, 11.0, 3211.5]);
}

#[test]
fn an_input_that_the_frames_lack_is_named_and_no_other_takes_its_place() {
    let error = run("depth", false).unwrap_err().to_string();
    assert!(error.contains("own.cu:depth: it takes a renderer's depth"), "{error}");
}
