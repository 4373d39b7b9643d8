//! Cases that make Vulkan calls of their own.

use std::time::Duration;

use planelink::{
    Format, Route, Status,
    vulkan::{
        Submission,
        ash::vk::{self, ImageLayout as Layout, ImageUsageFlags as Usage},
    },
};

use crate::{
    app::{App, TRANSFERS},
    calls::Scene,
    data::{assert_same, noise, plain_texels},
    formats::{SIZE, input, output},
    machine::{Job, Machine, host_work},
};

pub fn the_consumer_waits_for_a_withheld_signal(machine: &Machine) {
    for (route, mut link) in machine.links() {
        let scene = Scene::new(machine, route, &mut link);
        let device = scene.app.device;
        let [gate, end] = [(); 2].map(|()| scene.app.semaphore(vk::SemaphoreType::TIMELINE));
        // The first frame makes the allocations, which some drivers hold back while a queue waits.
        let warm_up = scene.split(&mut link, 1);
        link.wait(warm_up.frame()).unwrap();

        let before = [scene.app.record(|commands| scene.draw(commands, 0)).0];
        let after = [scene.app.record(|commands| scene.keep(commands, 0)).0];
        let (waits, signals) = ([(gate, 1)], [(end, 1)]);
        let submission = Submission::new().wait(&waits).before(&before).after(&after).signal(&signals);
        // SAFETY: the commands have ended, and the gate opens below.
        let (frame, held) = unsafe {
            let frame = link.submit_with(submission, &scene.work, &scene.bindings()).unwrap();
            std::thread::sleep(Duration::from_millis(60));
            let held = (link.status(frame).unwrap(), device.get_semaphore_counter_value(end).unwrap());
            device.signal_semaphore(&vk::SemaphoreSignalInfo::default().semaphore(gate).value(1)).unwrap();
            (frame, held)
        };
        assert!(matches!(held, (Status::Pending, 0)), "{route}: {held:?}");
        link.wait(frame).unwrap();
        scene.assert_kept([0, 1]);
    }

    // The other way round: the work withholds its signal, and the renderer's next pass must wait.
    let mut link = machine.link(Route::HOST_WORKER);
    let scene = Scene::new(machine, Route::HOST_WORKER, &mut link);
    let ((release, released), output) = (std::sync::mpsc::channel::<()>(), scene.planes[1]);
    let work = link.host_callback(&[output], move |frame| {
        released.recv()?;
        frame.output(output)?.for_each_row(|_, row| row.fill(7));
        Ok(())
    });
    let end = scene.app.semaphore(vk::SemaphoreType::TIMELINE);
    let (after, signals) = ([scene.app.record(|commands| scene.keep(commands, 0)).0], [(end, 1)]);
    // SAFETY: the commands have ended, and the semaphore is new.
    let reached = unsafe {
        link.submit_with(Submission::new().after(&after).signal(&signals), &work.unwrap(), &scene.bindings()).unwrap();
        std::thread::sleep(Duration::from_millis(60));
        scene.app.device.get_semaphore_counter_value(end).unwrap()
    };
    release.send(()).unwrap();
    assert_eq!(reached, 0);
    assert!(machine.read(&scene.kept[0]).iter().all(|byte| *byte == 7));
}

pub fn writing_depth_leaves_stencil_alone(machine: &Machine) {
    let app = App::new(machine);
    let mut link = machine.link(Route::HOST_WORKER);
    for format in
        machine.formats().into_iter().filter(|format| matches!(format, Format::D24UnormS8 | Format::D32FloatS8))
    {
        let image = app.image(format, SIZE, Usage::DEPTH_STENCIL_ATTACHMENT, Default::default(), Layout::GENERAL);
        let stencil = noise((SIZE[0] * SIZE[1]) as usize, 7);
        let mover = |raw, inward: bool| {
            let layers =
                vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::STENCIL).layer_count(1);
            let extent = vk::Extent3D { width: SIZE[0], height: SIZE[1], depth: 1 };
            let region =
                [vk::BufferImageCopy::default().buffer_offset(48).image_subresource(layers).image_extent(extent)];
            // SAFETY: the buffer holds one byte for each texel.
            let (commands, ()) = app.record(|commands| unsafe {
                match inward {
                    true => app.device.cmd_copy_buffer_to_image(commands, raw, image.raw, Layout::GENERAL, &region),
                    false => app.device.cmd_copy_image_to_buffer(commands, image.raw, Layout::GENERAL, raw, &region),
                }
            });
            app.submit(commands);
        };
        let [first, second] =
            [(); 2].map(|()| app.wrap_buffer(app.buffer(stencil.len() as u64, vk::BufferUsageFlags::empty())));
        machine.gpu.write(&first, &stencil).unwrap();
        mover(first.raw(), true);

        let depth = plain_texels(format, SIZE, 8);
        let (source, target) =
            (machine.texture(Route::HOST_WORKER, format, SIZE, &depth), app.wrap(image.desc(TRANSFERS)));
        let (input, output) = (link.plane(input(format)).unwrap(), link.plane(output(format)).unwrap());
        let work = host_work(&mut link, Job::CopyBits, input, output);
        link.submit(&work, &[input.bind(&source), output.bind(&target)]).unwrap();
        mover(second.raw(), false);
        assert_same(format, &machine.read(&target), &depth, "depth");
        assert_same(Format::R8Unorm, &machine.read(&second), &stencil, "stencil");
    }
}
