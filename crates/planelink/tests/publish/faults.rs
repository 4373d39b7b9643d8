//! One end leaves or stalls.

use std::time::Duration;

use planelink::{
    ErrorKind,
    publish::{Consumer, Mode},
};

use crate::rig::{Copier, Gate, PATIENCE, Rig, assert_error, eventually};

/// Long enough for a good frame on a loaded machine.
const SHORT: Duration = Duration::from_secs(3);

pub fn a_consumer_that_leaves_is_replaced(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let (consumer, mut frame, served) = rig.first_frame(&mut renderer, 1);
    assert_error(Consumer::connect(&rig.name, rig.options()), ErrorKind::Busy, "has a consumer already");
    let unserved = [2, 3].map(|seed| renderer.draw(seed).unwrap());
    let copier = Copier::new(&consumer);
    copier.copy(&mut frame);
    frame.release().unwrap();
    drop(consumer);

    assert_eq!(renderer.result(served).unwrap(), renderer.picture(1));
    unserved.into_iter().for_each(|drawn| assert_error(renderer.result(drawn), ErrorKind::Disconnected, "has left"));
    assert_error(renderer.draw(4), ErrorKind::Disconnected, "has left");
    rig.serve_one(&mut renderer);
}

pub fn a_consumer_that_stalls_is_dropped(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, SHORT);
    let (mut consumer, mut frame, drawn) = rig.first_frame(&mut renderer, 1);
    assert_error(renderer.link.wait_ready_to_present(drawn.0), ErrorKind::Timeout, "did not finish a frame");
    assert_error(renderer.result(drawn), ErrorKind::Timeout, "did not finish a frame");

    // It wakes up while the next consumer has a frame, which it cannot spoil.
    let (next, mut next_frame, drawn) = rig.first_frame(&mut renderer, 2);
    let copiers = [&consumer, &next].map(Copier::new);
    copiers[1].copy(&mut next_frame);
    copiers[0].fill(&mut frame, "output", 9);
    assert_error(frame.release(), ErrorKind::Disconnected, "dropped this consumer: the consumer did not finish");
    assert_error(consumer.next_frame(), ErrorKind::Disconnected, "did not finish a frame");
    drop(consumer);
    next_frame.release().unwrap();
    assert_eq!(renderer.result(drawn).unwrap(), renderer.picture(2));
}

pub fn a_stalled_viewer_gives_way(rig: &Rig) {
    let mut renderer = rig.publish(Mode::LatestFrame, SHORT);
    let (_stalled, frame, _) = rig.first_frame(&mut renderer, 1);
    let refusal = eventually(|| {
        std::thread::sleep(SHORT / 16);
        renderer.draw(2).err()
    });
    assert_error::<()>(Err(refusal), ErrorKind::Disconnected, "has not asked for a frame");
    let (_consumer, _frame, _) = rig.first_frame(&mut renderer, 3);
    assert_error(frame.release(), ErrorKind::Disconnected, "another took its place");
}

pub fn closing_the_link_ends_the_frames(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let mut waiting = Consumer::connect(&rig.name, rig.options().interrupt(|| true));
    // An interrupt ends the handshake too, if that is slow.
    if let Ok(consumer) = &mut waiting {
        assert_error(consumer.next_frame(), ErrorKind::Cancelled, "interrupted");
    }
    drop(waiting);
    eventually(|| renderer.link.wait_for_consumer(&renderer.work, Duration::ZERO).err());

    let mut consumer = Consumer::connect(&rig.name, rig.options().timeout(SHORT)).unwrap();
    let copier = Copier::new(&consumer);
    assert_error(consumer.next_frame(), ErrorKind::Timeout, "sent no frame");
    let (mut frame, drawn) = renderer.hand_to(&mut consumer, |renderer| renderer.draw(1).unwrap());
    copier.copy(&mut frame);
    frame.release().unwrap();
    renderer.result(drawn).unwrap();

    // The work outlives its link, but the name does not.
    let _work = renderer.work.clone();
    drop(renderer);
    assert!(consumer.next_frame().unwrap().is_none());
    drop(consumer);
    rig.serve_one(&mut rig.publish(Mode::EveryFrame, PATIENCE));
}

pub fn the_longest_timeout_is_no_fault(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let consumer = Consumer::connect(&rig.name, rig.options().timeout(Duration::MAX)).unwrap();
    let serving = std::thread::spawn(|| Copier::serve(consumer));
    renderer.link.wait_for_consumer(&renderer.work, Duration::MAX).unwrap();
    let drawn = renderer.draw(1).unwrap();
    assert_eq!(renderer.result(drawn).unwrap(), renderer.picture(1));
    drop(renderer);
    assert_eq!(serving.join().unwrap(), [0]);
}

pub fn a_stream_that_stalls_does_not_hold_the_queue(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, SHORT);
    let (mut consumer, mut frame, drawn) = rig.first_frame(&mut renderer, 1);
    let (stand_in, copier) = (rig.stand_in.as_ref().unwrap(), Copier::new(&consumer));
    stand_in.add_kernel("idle", &[], |_| Ok(()));
    let code = planelink::driver::Code::new(&stand_in.module_with_entry("idle", &[])).unwrap();
    let kernel = planelink::driver::Module::load(consumer.context().unwrap(), &code).unwrap().function("idle").unwrap();
    let stall = stand_in.stall(planelink_test_driver::KERNEL);
    // SAFETY: the kernel touches nothing.
    unsafe { copier.stream(&mut frame).unwrap().launch(&kernel, [1; 3], [1; 3], 0, &[], &[]) }.unwrap();
    copier.copy(&mut frame);
    frame.release().unwrap();

    assert_error(renderer.result(drawn), ErrorKind::Timeout, "did not finish a frame");
    assert_error(consumer.next_frame(), ErrorKind::Disconnected, "did not finish a frame");
    drop((stall, consumer));
    rig.serve_one(&mut renderer);
}

pub fn a_stream_is_freed_from_a_hung_renderer(rig: &Rig) {
    let gate = Gate::new(&rig.gpu);
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let mut consumer = Consumer::connect(&rig.name, rig.options().timeout(SHORT)).unwrap();
    let copier = Copier::new(&consumer);
    let (mut frame, drawn) =
        renderer.hand_to(&mut consumer, |renderer| renderer.draw_after(1, &[(gate.1, 1)]).unwrap());
    copier.stream(&mut frame).unwrap().synchronize().unwrap();
    assert_error(frame.release(), ErrorKind::Disconnected, "did not draw a frame's inputs");
    assert_error(renderer.link.wait(drawn.0), ErrorKind::Disconnected, "did not draw a frame's inputs");
    drop(consumer);
    gate.open();
    drawn.1.wait().unwrap();
    rig.serve_one(&mut renderer);
}

pub fn a_stream_is_freed_when_the_renderer_hangs_up(rig: &Rig) {
    let gate = Gate::new(&rig.gpu);
    let mut renderer = rig.publish(Mode::LatestFrame, SHORT);
    let mut consumer = Consumer::connect(&rig.name, rig.options().timeout(None)).unwrap();
    let copier = Copier::new(&consumer);
    let (mut frame, drawn) =
        renderer.hand_to(&mut consumer, |renderer| renderer.draw_after(1, &[(gate.1, 1)]).unwrap());
    let stream = copier.stream(&mut frame).unwrap();
    let _successor = eventually(|| Consumer::connect(&rig.name, rig.options()).ok());
    stream.synchronize().unwrap();
    assert_error(frame.release(), ErrorKind::Disconnected, "another took its place");
    drop(consumer);
    gate.open();
    drawn.1.wait().unwrap();
}
