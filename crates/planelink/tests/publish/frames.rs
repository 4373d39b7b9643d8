//! Frames that go well.

use std::{
    collections::{HashSet, VecDeque},
    thread,
};

use ash::vk;
use planelink::{
    Delivery, ErrorKind, Format, Options, PlaneDesc, Route, Status,
    publish::{Consumer, Mode},
};

use crate::rig::{Copier, Drawn, Gate, PATIENCE, Rig, SIZE, assert_error, eventually};

pub fn every_frame_has_its_own_result(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    assert_error(renderer.draw(0), ErrorKind::Disconnected, "no consumer");
    let consumer = rig.connect();
    assert_eq!((consumer.route(), consumer.mode()), (rig.route, Mode::EveryFrame));
    assert_eq!(consumer.planes().iter().map(|plane| &*plane.name).collect::<Vec<_>>(), ["input", "output"]);
    let serving = thread::spawn(|| Copier::serve(consumer));
    renderer.await_consumer();

    let bindings = [renderer.input.bind(&renderer.textures[0]), renderer.output.bind(&renderer.textures[1])];
    assert_eq!(renderer.link.explain(&renderer.work, &bindings).unwrap().route, rig.route);
    let frames: Vec<_> = (0..40).map(|seed| (seed, renderer.draw(seed).unwrap())).collect();
    for (seed, drawn) in frames {
        assert_eq!(renderer.link.wait(drawn.0).unwrap().route, rig.route);
        assert_eq!(renderer.result(drawn).unwrap(), renderer.picture(seed));
    }
    drop(renderer);
    assert_eq!(serving.join().unwrap(), Vec::from_iter(0..40));
}

pub fn a_plane_that_is_kept_keeps_its_contents(rig: &Rig) {
    for (mode, most_kept) in [(Mode::EveryFrame, 1), (Mode::EveryFrame, 20), (Mode::LatestFrame, 20)] {
        let mut renderer = rig.publish(mode, PATIENCE);
        let mut consumer = rig.connect();
        let (copier, mut kept, mut addresses) = (Copier::new(&consumer), VecDeque::new(), HashSet::new());
        for seed in 0..20 {
            let (mut frame, drawn) = renderer.hand_to(&mut consumer, |renderer| renderer.draw(seed).unwrap());
            for (plane, bytes) in &kept {
                assert_eq!(copier.read(&mut frame, plane), *bytes);
            }
            let input = frame.plane("input").unwrap();
            addresses.insert(input.address());
            kept.push_back((input.clone(), copier.read(&mut frame, &input)));
            kept.drain(..kept.len().saturating_sub(most_kept));
            copier.copy(&mut frame);
            frame.release().unwrap();
            // In latest-frame mode the first frames have no result yet.
            assert!(renderer.result(drawn).is_ok() || mode == Mode::LatestFrame);
        }
        // A loop's own variable keeps each frame until the next, which must not cost a buffer every time.
        assert!(addresses.len() <= most_kept + 3, "{}", addresses.len());
    }
}

pub fn sizes_change_with_frames_in_flight(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let consumer = rig.connect();
    let serving = thread::spawn(|| Copier::serve(consumer));
    renderer.await_consumer();
    let mut frames = Vec::new();
    for (seed, size) in (0..12).zip([[1, 1], [64, 33], [64, 33], [5, 90]].into_iter().cycle()) {
        renderer.resize(size);
        frames.push((renderer.picture(seed), renderer.draw(seed).unwrap()));
    }
    frames.into_iter().for_each(|(picture, drawn)| assert_eq!(renderer.result(drawn).unwrap(), picture));
    drop(renderer);
    assert_eq!(serving.join().unwrap().len(), 12);
}

pub fn the_consumer_chooses_the_layout(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let connect = |options| Consumer::connect(&rig.name, options);
    assert_error(connect(rig.options().planar("depth")), ErrorKind::Invalid, "no plane \"depth\"");
    assert_error(connect(rig.options().convert("input", Format::R8Unorm)), ErrorKind::Unavailable, "it converts to");

    let floats = rig.options().convert("input", Format::Rgba32Float).convert("output", Format::Rgba32Float);
    let mut consumer = connect(floats.all_planar(true)).unwrap();
    let copier = Copier::new(&consumer);
    let (mut frame, drawn) = renderer.hand_to(&mut consumer, |renderer| renderer.draw(9).unwrap());
    let input = frame.plane("input").unwrap();
    let bytes = copier.read(&mut frame, &input);
    for (index, stored) in renderer.picture(9).into_iter().enumerate() {
        let (channel, x, y) = (index % 4, index / 4 % SIZE[0] as usize, index / 4 / SIZE[0] as usize);
        let at = channel * input.channel_stride() as usize + y * input.pitch() as usize + x * 4;
        assert!((f32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) * 255.0 - f32::from(stored)).abs() < 0.01);
    }
    copier.copy(&mut frame);
    frame.release().unwrap();
    assert_eq!(renderer.result(drawn).unwrap(), renderer.picture(9));
}

pub fn a_planar_plane_is_interleaved_on_request(rig: &Rig) {
    let mut link = rig.link(Options::new().timeout(PATIENCE));
    let plane = link.plane(PlaneDesc::input("input", Format::Rg8Unorm, 2, 1).planar(true)).unwrap();
    let texture = rig.gpu.texture(Format::Rg8Unorm, 2, 1).unwrap();
    rig.gpu.write(&texture, &[1, 2, 3, 4]).unwrap();
    let work = link.publish(&rig.name, &[plane], Mode::EveryFrame).unwrap();
    for (options, planar, first_bytes) in
        [(rig.options(), true, [1, 3]), (rig.options().all_planar(false), false, [1, 2])]
    {
        let mut consumer = Consumer::connect(&rig.name, options).unwrap();
        let copier = Copier::new(&consumer);
        let (mut frame, id) = thread::scope(|scope| {
            let taking = scope.spawn(|| consumer.next_frame().unwrap().unwrap());
            link.wait_for_consumer(&work, PATIENCE).unwrap();
            let id = link.submit(&work, &[plane.bind(&texture)]).unwrap();
            (taking.join().unwrap(), id)
        });
        let input = frame.plane("input").unwrap();
        assert_eq!((input.info().planar, &copier.read(&mut frame, &input)[..2]), (planar, &first_bytes[..]));
        frame.release().unwrap();
        link.wait(id).unwrap();
    }
}

pub fn a_split_frame_is_served(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let consumer = rig.connect();
    let serving = thread::spawn(|| Copier::serve(consumer));
    renderer.await_consumer();
    rig.gpu.write(&renderer.textures[0], &renderer.picture(3)).unwrap();
    let bindings = [renderer.input.bind(&renderer.textures[0]), renderer.output.bind(&renderer.textures[1])];
    let (device, link) = (rig.gpu.raw_device(), &mut renderer.link);
    // SAFETY: each command buffer is recorded and submitted once, in the order that a split frame needs.
    let frame = unsafe {
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(rig.gpu.queue_family());
        let pool = device.create_command_pool(&pool, None).unwrap();
        let halves = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(2);
        let halves = device.allocate_command_buffers(&halves).unwrap();
        halves.iter().for_each(|half| device.begin_command_buffer(*half, &Default::default()).unwrap());
        let submit = |half: usize| {
            device.end_command_buffer(halves[half]).unwrap();
            let batch = [vk::SubmitInfo::default().command_buffers(&halves[half..=half])];
            rig.gpu.with_queue(|queue| device.queue_submit(queue, &batch, vk::Fence::null())).unwrap();
        };
        assert_error(link.record(halves[0], &renderer.work, &bindings), ErrorKind::Unavailable, "only inline work");
        let ticket = link.record_inputs(halves[0], &renderer.work, &bindings, Delivery::Late).unwrap();
        submit(0);
        link.start_work(&ticket).and_then(|()| link.join_work(&ticket)).unwrap();
        link.record_outputs(halves[1], &ticket, &[]).unwrap();
        submit(1);
        link.wait_ready_to_present(ticket.frame()).unwrap();
        link.wait(ticket.frame()).unwrap();
        rig.gpu.with_queue(|queue| device.queue_wait_idle(queue)).unwrap();
        device.destroy_command_pool(pool, None);
        ticket.frame()
    };
    let drawn = Drawn(frame, rig.gpu.read(&renderer.textures[1]).unwrap());
    assert_eq!(renderer.result(drawn).unwrap(), renderer.picture(3));
    drop(renderer);
    assert_eq!(serving.join().unwrap(), [0]);
}

pub fn a_slow_consumer_gets_the_latest_frame(rig: &Rig) {
    let mut link = rig.link(Options::new().timeout(PATIENCE));
    let descs = [PlaneDesc::output("output", Format::R8Unorm, 1, 1), PlaneDesc::in_out("both", Format::R8Unorm, 1, 1)];
    let planes = descs.map(|desc| link.plane(desc).unwrap());
    let textures = planes.map(|_| rig.gpu.texture(Format::R8Unorm, 1, 1).unwrap());
    let work = link.publish(&rig.name, &planes, Mode::LatestFrame).unwrap();
    // Returns whether the frame was good, and what the two textures then hold.
    let mut draw = |seed: u8| {
        link.wait_for_consumer(&work, PATIENCE).unwrap();
        textures.iter().for_each(|texture| rig.gpu.write(texture, &[seed]).unwrap());
        let frame = link.submit(&work, &[planes[0].bind(&textures[0]), planes[1].bind(&textures[1])]).unwrap();
        (link.wait(frame).is_ok(), textures.each_ref().map(|texture| rig.gpu.read(texture).unwrap().wait().unwrap()[0]))
    };

    let mut consumer = rig.connect();
    let copier = Copier::new(&consumer);
    let mut frame = thread::scope(|scope| {
        let taking = scope.spawn(|| consumer.next_frame().unwrap().unwrap());
        assert_eq!(draw(1), (false, [0, 1]));
        taking.join().unwrap()
    });
    // Every frame ends although the consumer holds the first, whose contents stay as they were.
    (2..=20).for_each(|seed| assert_eq!(draw(seed), (false, [0, seed])));
    let both = frame.plane("both").unwrap();
    assert_eq!(copier.read(&mut frame, &both)[0], 1);
    copier.fill(&mut frame, "output", 101);
    copier.fill(&mut frame, "both", 102);
    frame.release().unwrap();

    let mut frame = consumer.next_frame().unwrap().unwrap();
    let both = frame.plane("both").unwrap();
    assert_eq!((frame.number(), copier.read(&mut frame, &both)[0]), (19, 20));
    copier.fill(&mut frame, "output", 201);
    (21..=30).for_each(|seed| assert_eq!(draw(seed), (true, [101, 102])));
    frame.release().unwrap();
    eventually(|| (draw(31) == (true, [201, 20])).then_some(()));
}

pub fn a_failed_frame_is_cleared_and_reported(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let (mut consumer, mut frame, mut drawn) = rig.first_frame(&mut renderer, 1);
    let copier = Copier::new(&consumer);
    assert_error(consumer.next_frame(), ErrorKind::Invalid, "release a frame");
    for why in ["the model broke", "without releasing", "did not write \"output\""] {
        match why {
            "the model broke" => {
                copier.copy(&mut frame);
                frame.fail(why).unwrap();
            }
            "without releasing" => drop(frame),
            _ => frame.release().unwrap(),
        }
        assert!(drawn.1.wait().unwrap().iter().all(|byte| *byte == 0));
        assert_error(renderer.link.wait(drawn.0), ErrorKind::Callback, why);
        drawn = renderer.draw(2).unwrap();
        frame = consumer.next_frame().unwrap().unwrap();
    }
    copier.copy(&mut frame);
    frame.release().unwrap();
    assert_eq!(renderer.result(drawn).unwrap(), renderer.picture(2));
}

pub fn no_host_waits_for_a_stream(rig: &Rig) {
    let gate = Gate::new(&rig.gpu);
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let mut consumer = rig.connect();
    let copier = Copier::new(&consumer);
    let (mut frame, drawn) =
        renderer.hand_to(&mut consumer, |renderer| renderer.draw_after(5, &[(gate.1, 1)]).unwrap());
    copier.copy(&mut frame);
    let stream = copier.stream(&mut frame).unwrap();
    frame.release().unwrap();
    // The consumer has come and gone, and the inputs are still to be drawn.
    assert!(!stream.is_idle().unwrap());
    assert!(matches!(renderer.link.status(drawn.0).unwrap(), Status::Pending));
    gate.open();
    assert_eq!(renderer.result(drawn).unwrap(), renderer.picture(5));
}

pub fn host_memory_is_there_for_the_asking(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let mut consumer = Consumer::connect(&rig.name, rig.options().host(true)).unwrap();
    assert_eq!((consumer.route(), consumer.context().is_none()), (Route::HOST_WORKER, true));
    let (mut frame, drawn) = renderer.hand_to(&mut consumer, |renderer| renderer.draw(4).unwrap());
    Copier::new(&consumer).copy(&mut frame);
    frame.release().unwrap();
    assert_eq!(renderer.result(drawn).unwrap(), renderer.picture(4));
    drop((consumer, renderer));

    let mut link = rig.link(Options::new().allow_host(false));
    let _work = link.publish(&rig.name, &[], Mode::EveryFrame).unwrap();
    assert_error(Consumer::connect(&rig.name, rig.options().host(true)), ErrorKind::Unavailable, "host memory");
    let inline = rig.link(Options::new().route(Route::IMAGE_INLINE)).publish("inline", &[], Mode::EveryFrame);
    assert_error(inline, ErrorKind::Unavailable, "cannot be inline");
}

/// Depth is written through a private buffer, which a resize replaces though the consumer's buffers stay.
pub fn a_depth_output_survives_a_resize_that_is_undone(rig: &Rig) {
    let mut link = rig.link(Options::new().timeout(PATIENCE));
    let plane = link.plane(PlaneDesc::output("depth", Format::D32Float, SIZE[0], SIZE[1])).unwrap();
    let texture = rig.gpu.texture(Format::D32Float, SIZE[0], SIZE[1]).unwrap();
    let work = link.publish(&rig.name, &[plane], Mode::EveryFrame).unwrap();
    let mut consumer = rig.connect();
    let serving = thread::spawn(move || {
        let copier = Copier::new(&consumer);
        while let Some(mut frame) = consumer.next_frame().unwrap() {
            let byte = 0x20 + frame.number() as u8;
            copier.fill(&mut frame, "depth", byte);
            frame.release().unwrap();
        }
    });
    link.wait_for_consumer(&work, PATIENCE).unwrap();
    for number in 0..24 {
        if number == 12 {
            link.resize(plane, 40, 40).and(link.resize(plane, SIZE[0], SIZE[1])).unwrap();
        }
        let frame = link.submit(&work, &[plane.bind(&texture)]).unwrap();
        link.wait(frame).unwrap();
        assert!(rig.gpu.read(&texture).unwrap().wait().unwrap().iter().all(|byte| *byte == 0x20 + number));
    }
    drop((link, work));
    serving.join().unwrap();
}

pub fn each_frame_brings_its_own_values(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let mut consumer = rig.connect();
    let serving = thread::spawn(move || {
        let mut seen = Vec::new();
        while let Some(frame) = consumer.next_frame().unwrap() {
            seen.push((frame.values().get::<[f32; 2]>("jitter").unwrap(), frame.values().get::<i64>("late").ok()));
            frame.release().unwrap();
        }
        seen
    });
    renderer.await_consumer();
    let wanted: Vec<_> =
        (0..12u8).map(|number| ([number.into(), -0.5], (number > 5).then_some(i64::MIN + 1))).collect();
    for (jitter, late) in &wanted {
        renderer.link.set_value("jitter", *jitter).unwrap();
        late.iter().for_each(|late| renderer.link.set_value("late", *late).unwrap());
        renderer.draw(0).unwrap();
    }
    renderer.link.drain().unwrap();
    drop(renderer);
    assert_eq!(serving.join().unwrap(), wanted);
}

pub fn a_per_thread_stream_is_waited_for_on_any_thread(rig: &Rig) {
    let mut renderer = rig.publish(Mode::EveryFrame, PATIENCE);
    let (consumer, mut frame, drawn) = rig.first_frame(&mut renderer, 5);
    let [from, to] = ["input", "output"].map(|name| frame.plane(name).unwrap());
    let (per_thread, bytes) = (|| std::ptr::without_provenance_mut(2), (from.pitch() * from.height()) as usize);
    // SAFETY: the planes have the same layout, and the frame is held.
    let work = || unsafe {
        frame.use_stream(per_thread()).unwrap();
        let Some(context) = consumer.context() else {
            return (to.address() as *mut u8).copy_from(from.address() as *const u8, bytes);
        };
        let stream = planelink::driver::Stream::borrowed(context, per_thread());
        // The copy comes long after a release that does not wait for it.
        (0..500).for_each(|_| stream.fill(to.address(), 0, bytes).unwrap());
        stream.copy(to.address(), from.address(), bytes).unwrap();
    };
    thread::scope(|scope| scope.spawn(work).join().unwrap());
    frame.release().unwrap();
    assert_eq!(renderer.result(drawn).unwrap(), renderer.picture(5));
}
