//! Unlike a timeline, a fence takes a lower value than the one that it has. So a stalled stream that goes on undoes the
//! watchdog's release, and the queue must not be left waiting, whatever becomes of the link.

use std::{sync::mpsc, time::Instant};

use super::{
    driver::STALLED,
    sharing::{FORMAT, Rig, SIZE, on_stand_in, stream_copy},
    *,
};
use crate::{Binding, ErrorKind, PlaneDesc, Status, View, d3d12::fence::Fence, timeline::Semaphore};

fn impatient_link(gpu: &Headless, compute: Compute) -> Link {
    gpu.device().link(on_stand_in(compute).timeout(Duration::from_secs(1))).unwrap()
}

fn texture(gpu: &Headless) -> Texture {
    gpu.texture(FORMAT, SIZE[0], SIZE[1]).unwrap()
}

fn until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never comes to that");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Submits two frames and lets the first time out. The queue comes to the second only once the returned gate is open.
fn time_out(gpu: &Headless, link: &mut Link, work: &Work, bindings: &[Binding<'_>]) -> Fence {
    let queue = &gpu.device().queue;
    let [start, gate] = [(); 2].map(|()| Fence::new(&queue.device, D3D12_FENCE_FLAG_NONE).unwrap());
    start.wait_on(&queue.raw, 1).unwrap();
    let first = link.submit(work, bindings).unwrap();
    gate.wait_on(&queue.raw, 1).unwrap();
    link.submit(work, bindings).unwrap();
    start.signal(1).unwrap();
    until(|| !matches!(link.status(first).unwrap(), Status::Pending));
    assert_eq!(link.wait(first).unwrap_err().kind(), ErrorKind::Timeout);
    gate
}

fn assert_queue_goes_on(gpu: &Headless, gate: &Fence) {
    let queue = &gpu.device().queue;
    gate.signal(1).unwrap();
    assert!(queue.wait(queue.mark().unwrap(), Duration::from_secs(30)).unwrap(), "the queue is left waiting");
}

/// The stream gives the first frame's signal late and never the second's, with the link kept or not.
fn stream_goes_on_and_dies(keep: impl FnOnce(Link) -> Option<Link>) {
    let gpu = &Rig::refusing(&[]).gpu;
    let (source, target, mut link) = (texture(gpu), texture(gpu), impatient_link(gpu, Compute::Cuda));
    let ([from, to], work) = stream_copy(&mut link);
    STALLED.set(Some(Vec::new()));
    let gate = time_out(gpu, &mut link, &work, &[from.bind(&source), to.bind(&target)]);
    let _link = keep(link);

    let (done, value) = STALLED.with_borrow_mut(|owed| owed.as_mut().unwrap().remove(0));
    // SAFETY: the call takes only a number.
    unsafe { done.Signal(value) }.unwrap();
    assert_queue_goes_on(gpu, &gate);
    STALLED.set(None);
}

#[test]
fn a_stream_that_sets_the_fence_back_and_dies_does_not_hold_the_queue() {
    stream_goes_on_and_dies(Some);
}

#[test]
fn a_stream_that_does_so_after_the_link_is_dropped_does_not_hold_the_queue() {
    stream_goes_on_and_dies(|_| None);
}

/// HIP's worker never starts the second frame, so the stream's last signal is the first frame's.
#[test]
fn a_link_that_goes_on_at_once_with_new_fences_does_not_hold_the_queue() {
    let gpu = &Rig::refusing(&[]).gpu;
    let (source, mut link) = (texture(gpu), impatient_link(gpu, Compute::Hip));
    let plane = link.plane(PlaneDesc::input("in", FORMAT, SIZE[0], SIZE[1])).unwrap();
    let (stall, stalled) = mpsc::channel::<()>();
    let work = link.stream_callback(&[(plane, View::Pointer)], move |_| {
        let _ = stalled.recv();
        Ok(())
    });
    let (work, bindings) = (work.unwrap(), [plane.bind(&source)]);
    let gate = time_out(gpu, &mut link, &work, &bindings);

    drop(stall);
    until(|| link.submit(&work, &bindings).inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Busy)).is_ok());
    assert_queue_goes_on(gpu, &gate);
}
