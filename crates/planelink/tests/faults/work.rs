//! Work that fails or stalls.

use std::time::Duration;

use planelink::driver::{Code, Module};
use planelink::{CallbackError, ErrorKind, FrameId, Route, Status, View};
use planelink_test_driver::Flavour;

use crate::rig::{Left, Rig, Setup};
use crate::scene::{SIZE, Scene, code, picture};

pub const SHORT_TIMEOUT: Duration = Duration::from_millis(150);

on_every_machine! {
    a_stream_callback_fails_only_its_own_frame: |setup| !setup.is_inline(),
    a_host_callback_fails_only_its_own_frame: |setup| setup.route == Route::HOST_WORKER,
    a_stall_fails_its_frame_and_releases_the_queue: Setup::can_release,
    a_stall_that_holds_the_queue_is_a_timeout: |setup| !setup.can_release(),
}

/// Frame 1 returns an error and frame 2 panics. The others are told their step.
fn step_unless_faulty(frame: FrameId) -> Result<u32, CallbackError> {
    match frame.number() {
        1 => Err("out of biscuits".into()),
        2 => std::panic::resume_unwind(Box::new("a bad index")),
        number => Ok(2 * number as u32 + 2),
    }
}

fn check_faulty_callback(mut scene: Scene) -> Left {
    let [first, failed, panicked, last] = [(); 4].map(|()| scene.send().unwrap());
    scene.check(first).unwrap();
    for (sent, cause) in [(failed, "out of biscuits"), (panicked, "a bad index")] {
        let error = scene.link.wait(sent.frame).unwrap_err();
        assert!(error.kind() == ErrorKind::Callback && error.to_string().contains(cause), "{error}");
        sent.output.wait().unwrap();
    }
    scene.check(last).unwrap();
    assert_eq!(scene.link.failed_frames(), 2);
    Left::Nothing
}

fn a_stream_callback_fails_only_its_own_frame(rig: &Rig) -> Left {
    let mut scene = Scene::new(rig, rig.options()).unwrap();
    let module = Module::load(&scene.link.context().unwrap(), &Code::new(code(rig)).unwrap()).unwrap();
    let (advance, [input, output]) = (module.function("advance").unwrap(), scene.planes);
    let work = scene.link.stream_callback(&[(input, View::Any), (output, View::Any)], move |frame| {
        let step = step_unless_faulty(frame.id())?.to_ne_bytes();
        let arguments = [frame.plane(input)?.descriptor(), frame.plane(output)?.descriptor(), &step].concat();
        // SAFETY: these are the kernel's arguments.
        Ok(unsafe { frame.stream().launch(&advance, [1, SIZE[1], 1], [SIZE[0], 1, 1], 0, &arguments, &[]) }?)
    });
    scene.work = work.unwrap();
    check_faulty_callback(scene)
}

fn a_host_callback_fails_only_its_own_frame(rig: &Rig) -> Left {
    let mut scene = Scene::new(rig, rig.options()).unwrap();
    let output = scene.planes[1];
    let work = scene.link.host_callback(&scene.planes, move |frame| {
        let answer = picture(SIZE, step_unless_faulty(frame.id())? + 1);
        frame
            .output(output)?
            .for_each_row(|y, row| row.copy_from_slice(&answer[y as usize * row.len()..][..row.len()]));
        Ok(())
    });
    scene.work = work.unwrap();
    check_faulty_callback(scene)
}

fn a_stall_fails_its_frame_and_releases_the_queue(rig: &Rig) -> Left {
    let mut scene = Scene::new(rig, rig.options().timeout(SHORT_TIMEOUT)).unwrap();
    scene.recover();
    let (sent, stall) = scene.send_stalled();
    // The link is not called meanwhile: its watchdog alone must let the queue go on.
    sent.output.wait().unwrap();
    let Status::Failed(error) = scene.link.status(sent.frame).unwrap() else { panic!("the frame has not failed") };
    assert_eq!(error.kind(), ErrorKind::Timeout);
    if let Some(stall) = stall {
        assert_eq!(scene.send().err().map(|error| error.kind()), Some(ErrorKind::Busy));
        assert!(stall.is_holding());
    }
    scene.recover();
    assert!(matches!(scene.link.status(sent.frame).unwrap(), Status::Failed(_)), "a late frame turned good");
    settle(&mut scene)
}

fn a_stall_that_holds_the_queue_is_a_timeout(rig: &Rig) -> Left {
    let mut scene = Scene::new(rig, rig.options().timeout(SHORT_TIMEOUT).frames_in_flight(1)).unwrap();
    scene.recover();
    let (sent, stall) = scene.send_stalled();
    assert_eq!(scene.link.wait(sent.frame).unwrap_err().kind(), ErrorKind::Timeout);
    if let Some(stall) = stall {
        assert_eq!(scene.send().err().map(|error| error.kind()), Some(ErrorKind::Busy));
        assert!(stall.is_holding());
    }
    // The queue has waited, so the frame is late but whole.
    sent.check_output().unwrap();
    scene.recover();
    settle(&mut scene)
}

/// Waits for the frames in flight, for longer than a short timeout would.
pub fn settle(scene: &mut Scene) -> Left {
    let mut attempts = (0..200).map(|_| scene.link.drain());
    assert!(attempts.any(|drained| drained.is_ok()), "the frames in flight did not end");
    Left::Nothing
}

#[test]
fn a_driver_call_that_hangs_on_the_worker_releases_the_queue() {
    for (flavour, call) in [(Flavour::Hip6, "hipModuleLaunchKernel"), (Flavour::Cuda, "cuStreamSynchronize")] {
        let rig = Rig::on(flavour, Route::BUFFER_WORKER);
        let mut scene = Scene::new(&rig, rig.options().timeout(SHORT_TIMEOUT)).unwrap();
        scene.recover();
        let stall = rig.stand_in().stall(call);
        let sent = scene.send().unwrap();
        sent.output.wait().unwrap();
        assert_eq!(scene.link.wait(sent.frame).unwrap_err().kind(), ErrorKind::Timeout);
        assert!(stall.is_holding());
        drop(stall);
        scene.recover();
        settle(&mut scene);
        drop(scene);
        rig.finish();
    }
}

#[test]
fn no_inline_frame_starts_beside_a_stream_kernel_that_timed_out() {
    let rig = Rig::on(Flavour::Cuda, Route::IMAGE_SEMAPHORE);
    let mut scene = Scene::new(&rig, rig.options().route(None).timeout(SHORT_TIMEOUT)).unwrap();
    scene.recover();
    let module = Module::load(&scene.link.context().unwrap(), &Code::new(code(&rig)).unwrap()).unwrap();
    let (advance, [input, output]) = (module.function("advance").unwrap(), scene.planes);
    let on_stream = scene.link.stream_callback(&[(input, View::Any), (output, View::Any)], move |frame| {
        let arguments = [frame.plane(input)?.descriptor(), frame.plane(output)?.descriptor(), &[0; 4]].concat();
        // SAFETY: these are the kernel's arguments.
        Ok(unsafe { frame.stream().launch(&advance, [1, SIZE[1], 1], [SIZE[0], 1, 1], 0, &arguments, &[]) }?)
    });
    let inline = std::mem::replace(&mut scene.work, on_stream.unwrap());
    let (sent, stall) = scene.send_stalled();
    sent.output.wait().unwrap();
    assert_eq!(scene.link.wait(sent.frame).unwrap_err().kind(), ErrorKind::Timeout);

    // The stalled kernel has the shared output, and will write it whenever it goes on.
    scene.work = inline;
    assert_eq!(scene.send().err().map(|error| error.kind()), Some(ErrorKind::Busy));
    drop(stall);
    scene.recover();
    settle(&mut scene);
    drop((scene, module));
    rig.finish();
}

#[test]
fn an_error_from_a_submission_means_that_none_of_it_reached_the_queue() {
    for route in [Route::BUFFER_SEMAPHORE, Route::BUFFER_WORKER] {
        // The validation layer takes a submission that failed to be pending.
        let rig = Rig::open(&crate::rig::stand_in(Flavour::Cuda), Setup::of(route), false).unwrap();
        let (mut scene, recorder) = (Scene::new(&rig, rig.options()).unwrap(), crate::rig::Recorder::new(&rig.gpu));
        let (textures, device, mut started) = (scene.textures.clone(), rig.gpu.raw_device(), Vec::new());
        for skipped in 0.. {
            let step = scene.draw(&textures).unwrap();
            // SAFETY: the event and the fence are new, and are destroyed once the queue is idle.
            unsafe {
                let (before, event) = ([recorder.begin()], device.create_event(&Default::default(), None).unwrap());
                device.cmd_set_event(before[0], event, ash::vk::PipelineStageFlags::ALL_COMMANDS);
                device.end_command_buffer(before[0]).unwrap();
                let fence = device.create_fence(&Default::default(), None).unwrap();
                let extras = planelink::vulkan::Submission::new().before(&before).fence(fence);
                rig.stand_in().fail_once("vkQueueSubmit", skipped);
                let frame = scene.link.submit_with(extras, &scene.work, &textures.bind(scene.planes));
                let has_failed = rig.stand_in().heal().is_some();
                recorder.wait_idle();
                let reached = [device.get_event_status(event).unwrap(), device.get_fence_status(fence).unwrap()];
                assert_eq!(reached, [frame.is_ok(); 2], "{route}, submission {skipped}: {frame:?}");
                started.push(frame.is_ok());
                if let Ok(frame) = frame {
                    let sent = scene.sent(frame, &textures, step).unwrap();
                    scene.check(sent).unwrap();
                }
                device.destroy_event(event, None);
                device.destroy_fence(fence, None);
                if !has_failed {
                    break;
                }
            }
        }
        assert!(started.contains(&false), "{route}: {started:?}");
        drop((scene, textures, recorder));
        rig.finish();
    }
}
