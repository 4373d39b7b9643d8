//! Frames through each kind of work and each way to call.

use std::{
    ffi::c_void,
    ptr::{null, null_mut},
    sync::atomic::{AtomicU32, Ordering},
};

use planelink::{
    publish::{Consumer, ConsumerOptions},
    vulkan::ash::vk::{self, Handle},
};
use planelink_c::*;
use planelink_test_driver::Parameter;

use crate::{sized, support::*};

const ADD: &str = r#"
#include "planelink_kernel.h"
PL_KERNEL void add(pl_plane from, pl_plane to, pl_u32 fixed, pl_u32 changing, pl_u32* stored) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(to, x, y)) return;
    pl_bits texel = pl_load_bits(from, x, y);
    texel.word[0] += fixed + changing + *stored;
    pl_store_bits(to, x, y, texel);
}"#;

fn added(picture: &[u8], amount: u32) -> Vec<u8> {
    picture.as_chunks().0.iter().flat_map(|word| u32::from_le_bytes(*word).wrapping_add(amount).to_le_bytes()).collect()
}

fn bytes_of(value: &u32) -> *const c_void {
    std::ptr::from_ref(value).cast()
}

/// Work that adds 111, with a value, a variable and scratch memory. The variable holds 10 of that.
fn adder(rig: &Rig) -> (Box<planelink_work>, Box<planelink_variable>) {
    rig.witness.stand_in.add_source(ADD);
    let parameters = [(56, 8), (56, 8), (4, 4), (4, 4), (8, 8)].map(|(size, alignment)| Parameter { size, alignment });
    let code = rig.witness.stand_in.module_with_entry("add", &parameters);
    let module = made(|out| unsafe { planelink_module_create(code.as_ptr().cast(), code.len(), out) });
    let variable = made(|out| unsafe { planelink_variable_create(bytes_of(&10), 4, 0, out) });
    let scratch = made(|out| unsafe { planelink_scratch_create(bytes_of(&100), 4, out) });
    let arguments = [
        sized!(planelink_argument { kind: PLANELINK_ARGUMENT_PLANE, plane: rig.planes[0] }),
        sized!(planelink_argument { kind: PLANELINK_ARGUMENT_PLANE, plane: rig.planes[1] }),
        sized!(planelink_argument { kind: PLANELINK_ARGUMENT_VALUE, value: bytes_of(&1), value_bytes: 4 }),
        sized!(planelink_argument { kind: PLANELINK_ARGUMENT_VARIABLE, variable: &*variable }),
        sized!(planelink_argument { kind: PLANELINK_ARGUMENT_SCRATCH, scratch: &*scratch }),
    ];
    let launch = sized!(planelink_launch {
        module: &*module,
        entry: c"add".as_ptr(),
        arguments: arguments.as_ptr(),
        argument_count: arguments.len(),
        over: rig.planes[1],
    });
    (made(|out| unsafe { planelink_link_kernels(rig.link(), &launch, 1, out) }), variable)
}

fn status(rig: &Rig, frame: planelink_frame_id) -> planelink_status {
    got(|out| unsafe { planelink_link_status(rig.link(), frame, out, null_mut()) })
}

#[test]
fn kernels_take_each_sync_under_the_callers_lock() {
    for route in [PLANELINK_ROUTE_IMAGE_INLINE, PLANELINK_ROUTE_BUFFER_SEMAPHORE, PLANELINK_ROUTE_HOST_WORKER] {
        let rig = Rig::new(route);
        let (work, variable) = adder(&rig);
        for seed in 0..2 {
            rig.draw(seed);
            ok(unsafe { planelink_variable_set(Some(&variable), bytes_of(&seed), 4) });
            let frame = rig.submit(&work);
            ok(planelink_link_wait_ready_to_present(rig.link(), frame));
            let report = rig.wait(frame);
            assert_eq!((frame.number, report.route, report.has_gpu_time), (seed.into(), route, 1));
            assert_eq!(status(&rig, frame), PLANELINK_STATUS_DONE);
            assert_eq!(rig.output(), added(&picture(seed), 101 + seed));
        }
        let [locked, unlocked] = rig.locks.each_ref().map(|count| count.load(Ordering::SeqCst));
        assert!(locked >= 2 && locked == unlocked);
    }
}

#[test]
fn a_frame_is_recorded_or_cancelled() {
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let (work, _) = adder(&rig);
    let record = |commands| {
        got(|out| unsafe { planelink_link_record(rig.link(), commands, Some(&work), rig.bindings().as_ptr(), 2, out) })
    };
    rig.draw(1);
    assert_eq!(rig.wait(rig.run(record).frame).route, PLANELINK_ROUTE_IMAGE_INLINE);
    assert_eq!(rig.output(), added(&picture(1), 111));

    let ticket = rig.commands(record, drop);
    assert_eq!(status(&rig, ticket.frame), PLANELINK_STATUS_PENDING);
    ok(unsafe { planelink_link_cancel(rig.link(), ticket) });
    assert_eq!(status(&rig, ticket.frame), PLANELINK_STATUS_FAILED);
    assert_eq!(planelink_last_error_kind(), PLANELINK_ERROR_CANCELLED);
    assert_eq!(got(|out| unsafe { planelink_link_failed_frames(rig.link(), out) }), 1);
    fails(unsafe { planelink_link_submit_work(rig.link(), ticket) }, PLANELINK_ERROR_INVALID, "over");
}

#[test]
fn a_frame_is_split() {
    let rig = Rig::new(PLANELINK_ROUTE_BUFFER_SEMAPHORE);
    let (work, _) = adder(&rig);
    for delivery in [PLANELINK_DELIVERY_SAME_FRAME, PLANELINK_DELIVERY_LATE] {
        rig.draw(delivery);
        let bindings = rig.bindings();
        let ticket = rig.run(|commands| {
            got(|out| unsafe {
                planelink_link_record_inputs(rig.link(), commands, Some(&work), bindings.as_ptr(), 2, delivery, out)
            })
        });
        if delivery == PLANELINK_DELIVERY_LATE {
            ok(unsafe { planelink_link_start_work(rig.link(), ticket) });
            rig.draw(9);
            ok(unsafe { planelink_link_join_work(rig.link(), ticket) });
        } else {
            ok(unsafe { planelink_link_submit_work(rig.link(), ticket) });
        }
        let count = delivery as usize;
        rig.run(|commands| {
            ok(unsafe { planelink_link_record_outputs(rig.link(), commands, ticket, &bindings[1], count) })
        });
        rig.wait(ticket.frame);
        assert_eq!(rig.output(), added(&picture(delivery), 111));
    }
}

#[test]
fn a_submission_carries_the_callers_commands_and_fence() {
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let ((work, _), device) = (adder(&rig), rig.gpu.raw_device());
    rig.draw(3);
    unsafe {
        let fence = device.create_fence(&Default::default(), None).unwrap();
        let event = device.create_event(&Default::default(), None).unwrap();
        let stage = vk::PipelineStageFlags::ALL_COMMANDS;
        let set_event = |commands| device.cmd_set_event(Handle::from_raw(commands as u64), event, stage);
        rig.commands(set_event, |commands| {
            let after = [commands.as_raw() as *mut VkCommandBuffer_T];
            let extras = sized!(planelink_vulkan_submission {
                after: after.as_ptr(),
                after_count: 1,
                fence: fence.as_raw() as _
            });
            got(|out| planelink_vulkan_submit_with(rig.link(), &extras, Some(&work), rig.bindings().as_ptr(), 2, out));
        });
        assert_eq!((device.get_fence_status(fence), device.get_event_status(event)), (Ok(true), Ok(true)));
        device.destroy_fence(fence, None);
        device.destroy_event(event, None);
    }
    assert_eq!(rig.output(), added(&picture(3), 111));
}

#[test]
fn shared_resources_are_used_in_place_and_the_choice_is_explained() {
    let mut rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let (work, _) = adder(&rig);
    let bytes = (WIDTH * HEIGHT * 4) as usize;
    let desc = sized!(planelink_vulkan_shared_buffer_desc { bytes: bytes as u64, host_visible: 1 });
    rig.resources[0] = made(|out| unsafe { planelink_vulkan_shared_buffer(Some(&rig.device), &desc, out) });
    let mapped = got(|out| unsafe { planelink_vulkan_buffer_mapped(Some(&rig.resources[0]), out) });
    unsafe { mapped.cast::<u8>().copy_from(picture(4).as_ptr(), bytes) };
    rig.wait(rig.submit(&work));
    assert_eq!(rig.output(), added(&picture(4), 111));

    let general = vk::ImageLayout::GENERAL.as_raw() as u32;
    let desc = sized!(planelink_vulkan_shared_texture_desc {
        usage: vk::ImageUsageFlags::STORAGE.as_raw().into(),
        format: PLANELINK_FORMAT_RGBA8_UNORM,
        width: WIDTH,
        height: HEIGHT,
        layout: general,
    });
    let shared = made(|out| unsafe { planelink_vulkan_shared_texture(Some(&rig.device), &desc, out) });
    rig.resources[1] = made(|out| unsafe { planelink_vulkan_texture_with_layouts(Some(&shared), 0, general, out) });
    let image = |texture| got(|out| unsafe { planelink_vulkan_texture_raw(Some(texture), out) });
    assert_eq!(image(&shared), image(&rig.resources[1]));

    let choice =
        made(|out| unsafe { planelink_link_explain(rig.link(), Some(&work), rig.bindings().as_ptr(), 2, out) });
    let choice = Some(&*choice);
    assert_eq!(planelink_choice_route(choice), PLANELINK_ROUTE_BUFFER_INLINE);
    let memories = [c"in", c"out", c"other"].map(|name| unsafe { planelink_choice_memory(choice, name.as_ptr()) });
    assert_eq!(memories, [PLANELINK_MEMORY_BUFFER, PLANELINK_MEMORY_IMAGE, 0]);
    assert!(text(planelink_choice_passed_over(choice, PLANELINK_ROUTE_IMAGE_INLINE)).contains("a buffer is bound"));
    assert_eq!(planelink_choice_passed_over(choice, PLANELINK_ROUTE_HOST_WORKER), null());
    assert!(text(planelink_choice_text(choice)).starts_with("buffer+inline ("));
}

struct Shared<'a> {
    rig: &'a Rig,
    released: AtomicU32,
}

unsafe extern "C" fn release(shared: *mut c_void) {
    unsafe { &*shared.cast::<Shared>() }.released.fetch_add(1, Ordering::SeqCst);
}

/// Copies the input in frame 0, and fails every other.
unsafe extern "C" fn on_host(shared: *mut c_void, frame: *const planelink_host_frame) -> planelink_result {
    unsafe {
        let (planes, frame) = ((*shared.cast::<Shared>()).rig.planes, frame.as_ref());
        if got(|out| planelink_host_frame_id(frame, out)).number > 0 {
            return planelink_callback_error(c"out of coffee".as_ptr());
        }
        let (mut from, mut to) = (sized!(planelink_host_plane {}), sized!(planelink_host_plane {}));
        ok(planelink_host_frame_input(frame, planes[0], &mut from));
        ok(planelink_host_frame_output(frame, planes[1], &mut to));
        assert_eq!((to.width, to.height, to.pitch, to.bytes), (WIDTH, HEIGHT, from.pitch, from.bytes));
        to.data.copy_from(from.data, from.bytes);
        PLANELINK_OK
    }
}

#[test]
fn a_host_callback_works_fails_with_its_own_words_and_is_released_once() {
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let shared = Shared { rig: &rig, released: 0.into() };
    let mut desc = sized!(planelink_host_callback_desc {
        planes: [u64::MAX; 2].as_ptr(),
        plane_count: 2,
        callback: Some(on_host),
        user_data: (&raw const shared).cast_mut().cast(),
        release: Some(release),
    });
    let refused = unsafe { planelink_link_host_callback(rig.link(), &desc, &mut null_mut()) };
    fails(refused, PLANELINK_ERROR_INVALID, "another link");
    desc.planes = rig.planes.as_ptr();
    let work = made(|out| unsafe { planelink_link_host_callback(rig.link(), &desc, out) });

    rig.draw(5);
    assert_eq!(rig.wait(rig.submit(&work)).route, PLANELINK_ROUTE_HOST_WORKER);
    assert_eq!(rig.output(), picture(5));
    let frame = rig.submit(&work);
    assert_eq!(shared.released.load(Ordering::SeqCst), 0);
    planelink_work_destroy(Some(work));
    fails(unsafe { planelink_link_wait(rig.link(), frame, null_mut()) }, PLANELINK_ERROR_CALLBACK, "out of coffee");
    ok(planelink_link_drain(rig.link()));
    assert_eq!(shared.released.load(Ordering::SeqCst), 1);
}

unsafe extern "C" fn on_stream(shared: *mut c_void, frame: *const planelink_stream_frame) -> planelink_result {
    unsafe {
        let (rig, frame) = ((*shared.cast::<Shared>()).rig, frame.as_ref());
        fails(planelink_link_drain(rig.link()), PLANELINK_ERROR_INVALID, "one at a time");
        let [from, to] = rig.planes.map(|plane| {
            let mut found = sized!(planelink_device_plane {});
            ok(planelink_stream_frame_plane(frame, plane, &mut found));
            found
        });
        assert_eq!((to.descriptor.cast::<u64>().read(), to.descriptor_bytes), (to.address, 56));
        let stream = got(|out| planelink_stream_frame_stream(frame, out));
        let driver = libloading::Library::new(rig.witness.stand_in.path()).unwrap();
        let copy = driver.get::<extern "C" fn(u64, u64, usize, *mut c_void) -> i32>(b"cuMemcpyDtoDAsync_v2").unwrap();
        copy(to.address, from.address, (from.pitch * from.height) as usize, stream)
    }
}

#[test]
fn a_stream_callback_gets_a_stream_and_pointers_but_not_the_link() {
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let shared = Shared { rig: &rig, released: 0.into() };
    let desc = sized!(planelink_stream_callback_desc {
        planes: rig.planes.as_ptr(),
        plane_count: 2,
        callback: Some(on_stream),
        user_data: (&raw const shared).cast_mut().cast(),
    });
    let work = made(|out| unsafe { planelink_link_stream_callback(rig.link(), &desc, out) });
    rig.draw(6);
    assert_eq!(rig.wait(rig.submit(&work)).route, PLANELINK_ROUTE_BUFFER_SEMAPHORE);
    assert_eq!(rig.output(), picture(6));
}

#[test]
fn the_devices_describe_themselves() {
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let (mut graphics, mut compute) = (sized!(planelink_graphics_info {}), sized!(planelink_compute_device {}));
    unsafe {
        ok(planelink_device_info(Some(&rig.device), &mut graphics));
        ok(planelink_link_compute_device(rig.link(), &mut compute));
        assert_eq!(text(planelink_compute_name(got(|out| planelink_link_compute(rig.link(), out)))), "cuda");
        assert!(!got(|out| planelink_link_context(rig.link(), out)).is_null());
    }
    let info = rig.gpu.device().info();
    assert_eq!((text(graphics.name.as_ptr()), Some(graphics.uuid)), (info.name.clone(), info.uuid));
    assert!(text(compute.architecture.as_ptr()).starts_with("sm_"));
}

#[test]
fn a_published_link_is_served_by_a_consumer() {
    let rig = Rig::new(PLANELINK_ROUTE_HOST_WORKER);
    let name = format!("c-edge-{}", std::process::id());
    let c_name = std::ffi::CString::new(&*name).unwrap();
    let desc = sized!(planelink_publish_desc { name: c_name.as_ptr(), planes: rig.planes.as_ptr(), plane_count: 2 });
    let work = made(|out| unsafe { planelink_link_publish(rig.link(), &desc, out) });
    let alone = unsafe { planelink_link_submit(rig.link(), Some(&work), rig.bindings().as_ptr(), 2, &mut zeroed()) };
    assert_eq!(alone, PLANELINK_ERROR_DISCONNECTED);

    let consumer = std::thread::spawn(move || {
        let mut consumer = Consumer::connect(&name, ConsumerOptions::new().host(true)).unwrap();
        while let Some(mut frame) = consumer.next_frame().unwrap() {
            assert_eq!(frame.name(), "seventh");
            let (from, to) = (frame.plane("in").unwrap().address(), frame.plane("out").unwrap());
            unsafe { (to.address() as *mut u8).copy_from(from as _, (to.pitch() * to.height()) as usize) };
            frame.release().unwrap();
        }
    });
    ok(planelink_link_wait_for_consumer(rig.link(), Some(&work), 60 << 30));
    ok(unsafe { planelink_link_set_frame_name(rig.link(), c"seventh".as_ptr()) });
    rig.draw(7);
    rig.wait(rig.submit(&work));
    assert_eq!(rig.output(), picture(7));
    drop((work, rig));
    consumer.join().unwrap();
}

fn set_value(rig: &Rig, name: &std::ffi::CStr, [rows, columns]: [u32; 2], numbers: &[u32]) -> planelink_result {
    let value = sized!(planelink_value {
        scalar: PLANELINK_SCALAR_U32,
        rows: rows,
        columns: columns,
        numbers: numbers.as_ptr().cast()
    });
    unsafe { planelink_link_set_value(rig.link(), name.as_ptr(), &value) }
}

#[test]
fn a_program_fills_copies_and_launches_with_a_frames_values() {
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    rig.witness.stand_in.add_source(ADD);
    let parameters = [(56, 8), (56, 8), (4, 4), (4, 4), (8, 8)].map(|(size, alignment)| Parameter { size, alignment });
    let code = rig.witness.stand_in.module_with_entry("add", &parameters);
    let module = made(|out| unsafe { planelink_module_create(code.as_ptr().cast(), code.len(), out) });
    let scratch = made(|out| unsafe { planelink_scratch_create(null(), 16, out) });
    ok(set_value(&rig, c"step", [0, 0], &[0]));
    let step = sized!(planelink_argument { kind: PLANELINK_ARGUMENT_FRAME_VALUE, name: c"step".as_ptr() });
    let arguments = [
        sized!(planelink_argument { kind: PLANELINK_ARGUMENT_PLANE, plane: rig.planes[0] }),
        sized!(planelink_argument { kind: PLANELINK_ARGUMENT_PLANE, plane: rig.planes[1] }),
        sized!(planelink_argument { kind: PLANELINK_ARGUMENT_VALUE, value: bytes_of(&1), value_bytes: 4 }),
        step,
        sized!(planelink_argument { kind: PLANELINK_ARGUMENT_SCRATCH, scratch: &*scratch, scratch_offset: 12 }),
    ];
    let launch = sized!(planelink_launch {
        module: &*module,
        entry: c"add".as_ptr(),
        arguments: arguments.as_ptr(),
        argument_count: arguments.len(),
        over: rig.planes[1],
    });
    let word = |offset| planelink_place { plane: 0, scratch: &*scratch, offset, bytes: 4 };
    let steps = [
        sized!(planelink_step { kind: PLANELINK_STEP_FILL, pattern: 500, to: word(4) }),
        sized!(planelink_step { kind: PLANELINK_STEP_COPY, from: word(4), to: word(12) }),
        sized!(planelink_step { kind: PLANELINK_STEP_LAUNCH, launch: &launch }),
    ];
    let work = made(|out| unsafe { planelink_link_program(rig.link(), steps.as_ptr(), steps.len(), out) });
    for seed in 0..2 {
        rig.draw(seed);
        ok(set_value(&rig, c"step", [0, 0], &[seed]));
        rig.wait(rig.submit(&work));
        assert_eq!(rig.output(), added(&picture(seed), 501 + seed));
    }
}

#[test]
fn a_callback_reads_a_value_with_its_shape() {
    unsafe extern "C" fn read(sum: *mut c_void, frame: *const planelink_host_frame) -> planelink_result {
        let mut found = sized!(planelink_value { scalar: 0 });
        unsafe {
            let result = planelink_host_frame_value(frame.as_ref(), c"camera".as_ptr(), &mut found);
            if result == PLANELINK_OK && (found.scalar, found.rows, found.columns) == (PLANELINK_SCALAR_U32, 2, 3) {
                (*sum.cast::<AtomicU32>()).store(*found.numbers.cast::<u32>().add(5), Ordering::SeqCst);
            }
            result
        }
    }
    let (rig, last) = (Rig::new(PLANELINK_ROUTE_AUTO), AtomicU32::new(0));
    ok(set_value(&rig, c"camera", [2, 3], &[1, 2, 3, 4, 5, 6]));
    for shape in [[0, 6], [2, 0], [u32::MAX; 2]] {
        fails(set_value(&rig, c"camera", shape, &[0; 6]), PLANELINK_ERROR_INVALID, "not");
    }
    let desc = sized!(planelink_host_callback_desc {
        planes: rig.planes.as_ptr(),
        plane_count: 1,
        callback: Some(read),
        user_data: (&raw const last).cast_mut().cast(),
    });
    let work = made(|out| unsafe { planelink_link_host_callback(rig.link(), &desc, out) });
    rig.wait(got(|out| unsafe { planelink_link_submit(rig.link(), Some(&work), rig.bindings().as_ptr(), 1, out) }));
    assert_eq!(last.load(Ordering::SeqCst), 6);
}

#[test]
fn a_model_of_either_kind_becomes_work() {
    use planelink_test_kernels::{models, networks};
    let description = models::enlarger(&[[WIDTH, HEIGHT]], Some(1)).to_string();
    let file =
        ::planelink_model::Model::from_parts(description.as_bytes(), models::data()).unwrap().to_bytes().unwrap();
    [file, networks::enlarger(2)].iter().for_each(|file| enlarges(file));
}

fn enlarges(file: &[u8]) {
    use planelink_test_kernels::models;
    let rig = Rig::new(PLANELINK_ROUTE_AUTO);
    let model = made(|out| unsafe { planelink_model_create(file.as_ptr().cast(), file.len(), out) });
    let mut size = [0; 2];
    ok(unsafe {
        planelink_model_plane_size(Some(&model), c"output".as_ptr(), WIDTH / 2, HEIGHT / 2, size.as_mut_ptr())
    });
    assert_eq!(size, [WIDTH / 2 * 2, HEIGHT / 2 * 2]);

    ok(planelink_link_resize(rig.link(), rig.planes[1], 2 * WIDTH, 2 * HEIGHT));
    let names = [c"colour".as_ptr(), c"output".as_ptr()];
    let work = made(|out| unsafe {
        planelink_link_model(rig.link(), Some(&model), names.as_ptr(), rig.planes.as_ptr(), 2, out)
    });
    rig.draw(1);
    assert_eq!(rig.wait(rig.submit(&work)).route, PLANELINK_ROUTE_IMAGE_INLINE);
    let (first, output) = (picture(1), rig.output());
    assert!((0..3).all(|at| (f32::from(output[at]) - f32::from(first[at]) * models::WEIGHTS[0]).abs() <= 0.51));
}
