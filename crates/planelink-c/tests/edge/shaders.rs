//! Shaders and chains of effects.

use std::{ffi::CStr, ptr::null_mut};

use planelink_c::*;

use crate::{sized, support::*};

const ADD: &CStr = cr#"#version 460
#include "planelink.glsl"
layout(local_size_x = 8, local_size_y = 8) in;
layout(constant_id = 3) const uint fixed_part = 0;
layout(push_constant) uniform Values { uint given; };
void main() {
    int x = pl_thread_x(), y = pl_thread_y();
    pl_store_bits(pl_output(0), x, y, pl_load_bits(pl_input(0), x, y) ^ (fixed_part + given));
}"#;

#[test]
fn a_shader_takes_planes_values_and_constants() {
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let shader = made(|out| unsafe { planelink_shader_create_glsl(c"add".as_ptr(), ADD.as_ptr(), out) });
    let given = 0xffff_0000u32;
    let argument =
        sized!(planelink_argument { kind: PLANELINK_ARGUMENT_VALUE, value: (&raw const given).cast(), value_bytes: 4 });
    let constant = planelink_constant { id: 3, bits: 0xffff };
    let mut dispatch = sized!(planelink_dispatch {
        shader: &*shader,
        inputs: &rig.planes[0],
        input_count: 1,
        outputs: &rig.planes[1],
        output_count: 1,
        arguments: &argument,
        argument_count: 1,
        constants: &constant,
        constant_count: 1,
        over: rig.planes[1],
    });
    let program = |dispatch: &planelink_dispatch, out| unsafe {
        planelink_link_program(rig.link(), &sized!(planelink_step { kind: PLANELINK_STEP_DISPATCH, dispatch }), 1, out)
    };
    let work = made(|out| program(&dispatch, out));
    rig.draw(1);
    assert_eq!(rig.wait(rig.submit(&work)).route, PLANELINK_ROUTE_IMAGE_INLINE);
    assert_eq!(rig.output(), Vec::from_iter(picture(1).iter().map(|byte| !byte)));

    dispatch.argument_count = 0;
    fails(program(&dispatch, &mut null_mut()), PLANELINK_ERROR_INVALID, "no argument is left");
    let mut support = sized!(planelink_shader_support {});
    ok(unsafe { planelink_link_shader_support(rig.link(), &mut support) });
    assert!(support.shared_bytes >= 16 << 10 && support.workgroup_threads >= 128);
}

#[test]
fn a_chain_runs_with_its_values() {
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let chain = made(|out| unsafe { planelink_chain_open(c"copy; sharpen".as_ptr(), out) });
    let set = |text: &CStr| unsafe { planelink_link_set_chain_value(rig.link(), Some(&chain), text.as_ptr()) };
    fails(set(c"gain=1"), PLANELINK_ERROR_INVALID, "sharpen takes strength");
    ok(set(c"2.strength=0"));
    let planes = sized!(planelink_chain_planes { colour: rig.planes[0], output: rig.planes[1] });
    let runner = made(|out| unsafe { planelink_link_runner(rig.link(), Some(&chain), &planes, out) });
    rig.draw(2);
    rig.wait(rig.submit(&made(|out| unsafe { planelink_runner_work(Some(&runner), out) })));
    assert_eq!(rig.output(), picture(2));

    ok(set(c"2.strength=1"));
    rig.wait(got(|out| unsafe { planelink_runner_submit(Some(&runner), rig.link(), rig.bindings().as_ptr(), 2, out) }));
    ok(planelink_runner_wait_until_known(Some(&runner), rig.link()));
    assert_ne!(rig.output(), picture(2));
    planelink_runner_destroy(Some(runner), rig.link());
}
