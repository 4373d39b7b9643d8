//! Null, wrong sizes and wrong numbers are errors.

use std::{
    ffi::{c_char, c_void},
    ptr::{null, null_mut},
    sync::Mutex,
};

use planelink_c::*;

use crate::{sized, support::*};

#[track_caller]
fn invalid(result: planelink_result, words: &str) {
    fails(result, PLANELINK_ERROR_INVALID, words);
}

/// Calls each function with all its arguments zero, and then with room for its result too.
macro_rules! with_nulls {
    ($($function:ident($($argument:tt)*);)*) => {[$({
        #[allow(unused_unsafe)]
        unsafe {
            invalid($function($(with_nulls!(@zero $argument)),*), "null");
            invalid($function($(with_nulls!(@room $argument)),*), "");
        }
        stringify!($function)
    }),*]};
    (@zero $argument:tt) => { zeroed() };
    (@room out) => { [1024usize; 128].as_mut_ptr().cast() };
    (@room _) => { zeroed() };
}

#[test]
fn every_call_refuses_null() {
    let tried = with_nulls! {
        planelink_callback_error(_);
        planelink_compute_parse(_ out);
        planelink_route_parse(_ out);
        planelink_device_info(_ out);
        planelink_device_link(_ _ out);
        planelink_vulkan_requirements_query(_ _ _ out);
        planelink_vulkan_requirements_extensions(_ out out);
        planelink_vulkan_requirements_enable(_ out out);
        planelink_vulkan_device_create(_ out);
        planelink_vulkan_wrap_texture(_ _ out);
        planelink_vulkan_shared_texture(_ _ out);
        planelink_vulkan_texture_with_layouts(_ _ _ out);
        planelink_vulkan_texture_raw(_ out);
        planelink_vulkan_wrap_buffer(_ _ out);
        planelink_vulkan_shared_buffer(_ _ out);
        planelink_vulkan_buffer_raw(_ out);
        planelink_vulkan_buffer_mapped(_ out);
        planelink_vulkan_submit_with(_ _ _ _ _ out);
        planelink_opengl_device_create(_ out);
        planelink_opengl_wrap_texture(_ _ out);
        planelink_opengl_wrap_renderbuffer(_ _ out);
        planelink_opengl_wrap_framebuffer(_ _ out);
        planelink_opengl_shared_texture(_ _ _ _ out);
        planelink_opengl_texture_describe(_ out);
        planelink_link_compute(_ out);
        planelink_link_compute_device(_ out);
        planelink_link_context(_ out);
        planelink_link_plane(_ _ out);
        planelink_link_resize(_ _ _ _);
        planelink_link_remove(_ _);
        planelink_module_create(_ _ out);
        planelink_link_compile(_ _ _ out);
        planelink_variable_create(_ _ _ out);
        planelink_variable_set(_ _ _);
        planelink_link_kernels(_ _ _ out);
        planelink_link_program(_ _ _ out);
        planelink_model_open(_ out);
        planelink_model_create(_ _ out);
        planelink_model_plane_size(_ _ _ _ _);
        planelink_link_model(_ _ _ _ _ out);
        planelink_link_set_value(_ _ _);
        planelink_stream_frame_value(_ _ out);
        planelink_host_frame_value(_ _ out);
        planelink_link_stream_callback(_ _ out);
        planelink_link_host_callback(_ _ out);
        planelink_stream_frame_id(_ out);
        planelink_stream_frame_stream(_ out);
        planelink_stream_frame_plane(_ _ out);
        planelink_host_frame_id(_ out);
        planelink_host_frame_input(_ _ out);
        planelink_host_frame_output(_ _ out);
        planelink_link_submit(_ _ _ _ out);
        planelink_link_record(_ _ _ _ _ out);
        planelink_link_record_inputs(_ _ _ _ _ _ out);
        planelink_link_submit_work(_ _);
        planelink_link_start_work(_ _);
        planelink_link_join_work(_ _);
        planelink_link_record_outputs(_ _ _ _ _);
        planelink_link_cancel(_ _);
        planelink_link_status(_ _ out _);
        planelink_link_wait(_ _ _);
        planelink_link_wait_ready_to_present(_ _);
        planelink_link_failed_frames(_ out);
        planelink_link_drain(_);
        planelink_link_tidy(_);
        planelink_link_publish(_ _ out);
        planelink_link_wait_for_consumer(_ _ _);
        planelink_link_set_frame_name(_ _);
        planelink_link_explain(_ _ _ _ out);
        planelink_vulkan_requirements_create_device(_ _ _ _ _ out);
        planelink_shader_create_glsl(_ _ out);
        planelink_shader_create_spirv(_ _ _ out);
        planelink_link_shader_support(_ out);
        planelink_chain_open(_ out);
        planelink_chain_usual_size(_ _ _ out);
        planelink_link_set_chain_value(_ _ _);
        planelink_link_runner(_ _ _ out);
        planelink_runner_fit(_ _);
        planelink_runner_work(_ out);
        planelink_runner_submit(_ _ _ _ out);
        planelink_runner_wait_until_known(_ _);
    };
    unsafe {
        invalid(planelink_scratch_create(null(), 4, null_mut()), "`scratch` is null");
        invalid(planelink_format_decode(PLANELINK_FORMAT_R8_UNORM, null(), [0.0; 4].as_mut_ptr()), "`texel` is null");
        invalid(planelink_format_encode(PLANELINK_FORMAT_R8_UNORM, [0.0; 4].as_ptr(), null_mut()), "`texel` is null");
    }
    planelink_link_destroy(None);
    assert_eq!(planelink_choice_text(None), null());

    let by_hand = ["_scratch_create", "_format_decode", "_format_encode", "_set_log", "_last_error_kind"];
    let declarations = include_str!("../../generated/planelink.h").lines();
    for name in declarations.filter_map(|line| Some(line.strip_prefix("planelink_result ")?.split_once('(')?.0)) {
        let elsewhere = name.starts_with("planelink_d3d12") || by_hand.iter().any(|end| name.ends_with(end));
        assert!(tried.contains(&name) || elsewhere, "{name} is not tried with null");
    }
}

#[test]
fn a_struct_of_another_size_is_refused_with_what_to_do() {
    #[repr(C)]
    struct Longer<T>(T, u64);

    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let right_size = size_of::<planelink_plane_desc>();
    let declare = |struct_size| {
        let desc = Longer(planelink_plane_desc { struct_size, ..plane_desc() }, 0);
        unsafe { planelink_link_plane(rig.link(), (&raw const desc).cast(), &mut 0) }
    };
    for size in [0, 8, right_size - 8, right_size + 1, right_size + 8, usize::MAX] {
        invalid(declare(size), "set it to sizeof(planelink_plane_desc), and rebuild against the current planelink.h");
    }
    ok(declare(right_size));
    let filled = planelink_plane_desc { reserved: 1, ..plane_desc() };
    invalid(unsafe { planelink_link_plane(rig.link(), &filled, &mut 0) }, "`reserved` is not 0");

    let mut info = Longer(zeroed::<planelink_graphics_info>(), 7);
    invalid(unsafe { planelink_device_info(Some(&rig.device), &mut info.0) }, "struct_size of 0");
    info.0.struct_size = size_of_val(&info);
    invalid(unsafe { planelink_device_info(Some(&rig.device), (&raw mut info).cast()) }, "rebuild against");
    assert_eq!((info.0.largest_side, info.1), (0, 7));
    info.0.struct_size = size_of_val(&info.0);
    ok(unsafe { planelink_device_info(Some(&rig.device), (&raw mut info).cast()) });
    assert_eq!((info.0.struct_size, info.0.largest_side > 0, info.1), (size_of_val(&info.0), true, 7));
}

unsafe extern "C" fn nothing(_: *mut c_void, _: *const planelink_host_frame) -> planelink_result {
    PLANELINK_OK
}

fn idle_work(rig: &Rig) -> Box<planelink_work> {
    let planes = rig.planes.as_ptr();
    let desc = sized!(planelink_host_callback_desc { planes, plane_count: 2, callback: Some(nothing) });
    made(|out| unsafe { planelink_link_host_callback(rig.link(), &desc, out) })
}

#[test]
fn wrong_arguments_are_named_and_leave_the_link_working() {
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let (link, device, work) = (rig.link(), Some(&*rig.device), idle_work(&rig));
    let declare = |desc| unsafe { planelink_link_plane(link, &desc, &mut 0) };
    invalid(declare(planelink_plane_desc { name: null(), ..plane_desc() }), "`name` is null");
    invalid(declare(planelink_plane_desc { name: c"\xff".as_ptr(), ..plane_desc() }), "not UTF-8");
    invalid(declare(planelink_plane_desc { access: 0, ..plane_desc() }), "not a planelink_access");
    invalid(declare(planelink_plane_desc { format: 1 << 16 | 5, ..plane_desc() }), "not a planelink_format");
    invalid(planelink_link_resize(link, 0, 1, 1), "another link");

    let submit = |bindings, count| unsafe { planelink_link_submit(link, Some(&work), bindings, count, &mut zeroed()) };
    let mut bindings = rig.bindings();
    invalid(submit(null(), 2), "planelink_binding is null");
    invalid(submit(bindings.as_ptr(), 65), "at most 64");
    bindings[1].rect.x = 1;
    invalid(submit(bindings.as_ptr(), 2), "is empty");
    bindings[1].resource = null();
    invalid(submit(bindings.as_ptr(), 2), "`resource` is null");
    bindings[1].struct_size = 0;
    invalid(submit(bindings.as_ptr(), 2), "element 1");

    unsafe {
        let mut handle = std::ptr::dangling_mut();
        invalid(planelink_device_link(device, &sized!(planelink_options { route: 99 }), &mut handle), "99");
        assert!(handle.is_null());
        invalid(planelink_vulkan_device_create(&sized!(planelink_vulkan_device_desc {}), &mut null_mut()), "null");
        invalid(planelink_vulkan_buffer_raw(Some(&rig.resources[0]), &mut null_mut()), "not a buffer");
        invalid(planelink_link_wait(link, zeroed(), null_mut()), "another link");
        invalid(planelink_link_kernels(link, &sized!(planelink_launch {}), 1, &mut null_mut()), "`module` is null");
        invalid(planelink_variable_create([0u8; 4].as_ptr().cast(), 4, 3, &mut null_mut()), "power of two");
        invalid(planelink_route_parse(c"fast".as_ptr(), &mut 0), "image+inline");
    }
    assert_eq!(rig.submit(&work).number, 0);
}

#[test]
fn an_error_keeps_the_drivers_call_and_code_on_its_own_thread() {
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    rig.witness.stand_in.fail_with("vkAllocateMemory", -2);
    let desc = sized!(planelink_vulkan_shared_buffer_desc { bytes: 64 });
    let result = unsafe { planelink_vulkan_shared_buffer(Some(&rig.device), &desc, &mut null_mut()) };
    rig.witness.stand_in.heal();
    fails(result, PLANELINK_ERROR_DRIVER, "free GPU memory");
    assert_eq!((text(planelink_last_error_call()), planelink_last_error_code()), ("vkAllocateMemory".into(), -2));
    let elsewhere = std::thread::spawn(|| (planelink_last_error_kind(), text(planelink_last_error())));
    assert_eq!(elsewhere.join().unwrap(), (PLANELINK_OK, String::new()));
}

#[test]
fn the_log_tells_of_a_failed_frame_while_it_is_on() {
    static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());
    unsafe extern "C" fn keep(_: *mut c_void, _: planelink_log_level, message: *const c_char) {
        WARNINGS.lock().unwrap().push(text(message));
    }
    unsafe extern "C" fn fail(_: *mut c_void, _: *const planelink_host_frame) -> planelink_result {
        42
    }

    ok(unsafe { planelink_set_log(PLANELINK_LOG_WARN, Some(keep), null_mut()) });
    invalid(unsafe { planelink_set_log(9, Some(keep), null_mut()) }, "not a planelink_log_level");
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let desc = sized!(planelink_host_callback_desc { callback: Some(fail) });
    let work = made(|out| unsafe { planelink_link_host_callback(rig.link(), &desc, out) });
    let is_told = || {
        rig.submit(&work);
        ok(planelink_link_drain(rig.link()));
        std::mem::take(&mut *WARNINGS.lock().unwrap()).iter().any(|warning| warning.ends_with("it returned 42"))
    };
    assert!(is_told());
    ok(unsafe { planelink_set_log(0, None, null_mut()) });
    assert!(!is_told());
    ok(unsafe { planelink_set_log(PLANELINK_LOG_WARN, Some(keep), null_mut()) });
    assert!(is_told());
}
