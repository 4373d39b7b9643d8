//! Checks the interface itself, and the codes that wrong calls get.

use std::{ffi::c_void, ptr::null_mut};

use crate::{
    api::{Gpu, List},
    ngx::{Ngx, SUCCESS, VERSION},
    view::View,
};

const NOT_SUPPORTED: u32 = 0xbad0_0001;
const NOT_FOUND: u32 = 0xbad0_0004;
const INVALID: u32 = 0xbad0_0005;
const NOT_INITIALISED: u32 = 0xbad0_0007;
const NOT_WRITABLE: u32 = 0xbad0_0009;
const MISSING: u32 = 0xbad0_000a;

pub fn before_initialising(ngx: &Ngx, gpu: &Gpu) {
    let mut out = [0usize; 40];
    let out = out.as_mut_ptr() as usize;
    for name in [
        "Shutdown",
        "Shutdown1",
        "AllocateParameters",
        "GetParameters",
        "CreateFeature",
        "EvaluateFeature",
        "ReleaseFeature",
    ] {
        assert_eq!(ngx.call(name, &[out]), NOT_INITIALISED, "{name}");
    }
    for (feature, lacks) in [(1, 0), (11, 16), (13, 16)] {
        let discovery = [VERSION as u32, feature];
        let (handles, asked) = (if cfg!(windows) { &[0][..] } else { &[0, 0] }, discovery.as_ptr() as usize);
        ngx.must("GetFeatureRequirements", &[handles, &[asked, out]].concat());
        assert_eq!(unsafe { (out as *const u32).read() }, lacks);
        if cfg!(not(windows)) {
            for (kind, handles) in [("Instance", &[][..]), ("Device", handles)] {
                for list in [out + 8, 0] {
                    unsafe { (out as *mut u32).write(7) };
                    ngx.must(
                        &format!("GetFeature{kind}ExtensionRequirements"),
                        &[handles, &[asked, out, list]].concat(),
                    );
                    assert_eq!(unsafe { (out as *const u32).read() }, 0);
                }
            }
        }
    }
    for (name, arguments) in gpu.initialisers() {
        assert_eq!(ngx.call(name, &[]), INVALID, "{name}");
        ngx.must(name, &arguments);
        ngx.must(name, &arguments);
        ngx.must("Shutdown", &[]);
    }
}

pub fn check(ngx: &Ngx, view: &mut View, list: &mut List, render: [u32; 2]) {
    for name in ["GetParameters", "GetCapabilityParameters"] {
        let block = ngx.parameters(name);
        assert_eq!(
            [c"SuperSampling.Available", c"#\x01", c"FrameGeneration.Available"].map(|name| block.get(name)),
            [1, 1, 0].map(Some)
        );
        let widths = [0, 1, 2, 3, 4, 5, 6].map(|mode| block.optimal_size([3840, 2160], mode).map_or(0, |size| size[0]));
        assert_eq!(widths, [1920, 2259, 2560, 1280, 2954, 3840, 0]);
        (0..1000).for_each(|index| block.set(&format!("Name {index}"), -1.5 * f64::from(index)));
        assert_eq!(
            (block.get(c"Name 4"), block.get(c"Name 999"), block.get::<u32>(c"Name")),
            (Some(-6i32), Some(-1498.5f32), None)
        );
        block.reset();
        assert_eq!(block.get::<i32>(c"Name 4"), None);
    }
    let (mut out, empty) = (7usize, ngx.parameters("AllocateParameters"));
    let (out, commands, parameters) = (&raw mut out as usize, list.raw(), view.parameters);
    ngx.must("GetScratchBufferSize", &[1, empty.0, out]);
    ngx.must("DestroyParameters", &[empty.0]);
    let stale = view.handle;
    view.create(list);
    view.draw(list, 0, render, true);
    for (name, arguments, code) in [
        ("DestroyParameters", vec![empty.0], INVALID),
        ("DestroyParameters", vec![0], INVALID),
        ("AllocateParameters", vec![0], INVALID),
        ("CreateFeature", vec![commands, 11, parameters.0, out], NOT_SUPPORTED),
        ("CreateFeature", vec![commands, 1, empty.0, out], INVALID),
        ("CreateFeature", vec![0, 1, parameters.0, out], INVALID),
        ("CreateFeature", vec![commands, 1, 0, out], INVALID),
        ("CreateFeature", vec![commands, 1, parameters.0, 0], INVALID),
        ("ReleaseFeature", vec![0], INVALID),
        ("ReleaseFeature", vec![stale], NOT_FOUND),
        ("EvaluateFeature", vec![commands, stale, parameters.0], NOT_FOUND),
        ("EvaluateFeature", vec![commands, 0, parameters.0], INVALID),
        ("EvaluateFeature", vec![0, view.handle, parameters.0], INVALID),
        ("EvaluateFeature", vec![commands, view.handle, 0], INVALID),
        ("EvaluateFeature", vec![commands, view.handle, empty.0], MISSING),
        ("EvaluateFeature_C", vec![commands, view.handle, parameters.0], SUCCESS),
    ] {
        assert_eq!(ngx.call(name, &arguments), code, "{name} with {arguments:?}");
    }
    parameters.set("Output", view.textures[0].parameter());
    assert_eq!(view.evaluate(list), NOT_WRITABLE);
    parameters.set("Output", null_mut::<c_void>());
    assert_eq!(view.evaluate(list), MISSING);
    parameters.set("DLSS.Input.Color.Subrect.Base.X", u32::MAX);
    assert_eq!(view.evaluate(list), INVALID);
}
