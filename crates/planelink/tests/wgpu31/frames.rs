//! Frames among wgpu's own submissions.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use planelink::{
    Route, Status,
    wgpu31::{
        Device,
        wgpu::{self, TextureUsages as Usage},
    },
};

use crate::machine::{EVERY_USE, Kind, Machine, Stir, TEXELS, WIDTH, fill, pattern, stirred};

/// Runs frames by both calls in turn, and looks at none until all have been submitted.
fn run_frames(machine: &Machine, stir: &mut Stir, [source, target]: [&wgpu::Texture; 2], count: u32) -> Route {
    let (gpu, Stir { link, work, input, output }) = (&machine.gpu, stir);
    let wrapped = [source, target].map(|texture| gpu.wrap_texture(texture).unwrap());
    let bindings = [input.bind(&wrapped[0]), output.bind(&wrapped[1])];
    let submit = |number| {
        let before = machine.commands(|encoder| fill(encoder, source, 7 + number, wgpu::StoreOp::Store));
        let (after, fetched) = machine.fetch(target.as_image_copy());
        if number % 2 == 0 {
            return (gpu.submit_between(link, [before], work, &bindings, [after]).unwrap(), fetched);
        }
        gpu.queue().submit([before]);
        let frame = link.submit(work, &bindings).unwrap();
        gpu.queue().submit([after]);
        (frame, fetched)
    };
    let frames: Vec<_> = (0..count).map(submit).collect();
    for (number, (frame, fetched)) in (0..).zip(&frames) {
        assert_eq!(machine.mapped(fetched), stirred(&[7 + number; TEXELS], WIDTH), "frame {number}");
        link.wait(*frame).unwrap();
    }
    link.wait(frames[0].0).unwrap().route
}

pub fn frames_follow_each_other_with_no_wait(machine: &Machine) {
    let source = machine.texture(Usage::RENDER_ATTACHMENT | Usage::TEXTURE_BINDING | Usage::COPY_SRC);
    let target = machine.texture(EVERY_USE);
    for (route, mut stir) in machine.stirs() {
        assert_eq!(run_frames(machine, &mut stir, [&source, &target], 10), route);
    }
    let fastest = match machine.kind {
        Kind::Cpu | Kind::D3d12 => Route::HOST_WORKER,
        Kind::HipStandIn => Route::BUFFER_WORKER,
        Kind::CudaStandIn | Kind::Nvidia | Kind::Shaders => Route::IMAGE_INLINE,
    };
    assert_eq!(run_frames(machine, &mut machine.free_stir(), [&source, &target], 2), fastest);
}

pub fn a_frame_ends_with_no_further_submission(machine: &Machine) {
    let [source, target] = [(); 2].map(|()| machine.gpu.wrap_texture(&machine.texture(EVERY_USE)).unwrap());
    for (_, Stir { mut link, work, input, output }) in machine.stirs() {
        let frame = link.submit(&work, &[input.bind(&source), output.bind(&target)]).unwrap();
        let started = Instant::now();
        while matches!(link.status(frame).unwrap(), Status::Pending) {
            assert!(started.elapsed() < Duration::from_secs(60), "the frame never ends");
            std::thread::sleep(Duration::from_millis(1));
        }
        assert!(matches!(link.status(frame).unwrap(), Status::Done(_)));
    }
}

struct RaiseOnDrop<'a>(&'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The other thread carries off staged semaphores, and changes both textures' layouts at any moment.
pub fn another_thread_may_use_the_queue_and_the_textures(machine: &Machine) {
    let [source, target] = [Usage::RENDER_ATTACHMENT | EVERY_USE, EVERY_USE].map(|usage| machine.texture(usage));
    let (over, scrap) = (AtomicBool::new(false), machine.texture(Usage::COPY_DST));
    std::thread::scope(|scope| {
        let _stop = RaiseOnDrop(&over);
        scope.spawn(|| {
            while !over.load(Ordering::Relaxed) {
                machine.gpu.queue().submit([&source, &target].map(|texture| {
                    let (from, to) = (texture.as_image_copy(), scrap.as_image_copy());
                    machine.commands(|encoder| encoder.copy_texture_to_texture(from, to, scrap.size()))
                }));
                std::thread::sleep(Duration::from_micros(500));
            }
        });
        for (_, mut stir) in machine.stirs() {
            run_frames(machine, &mut stir, [&source, &target], 20);
        }
    });
}

pub fn a_borrowed_device_works(machine: &Machine) {
    let (device, queue) = pollster::block_on(machine.adapter.request_device(&Default::default())).unwrap();
    assert!(Device::new(&machine.adapter, &device, machine.gpu.queue()).is_err());
    let borrowed = machine.with(Device::new(&machine.adapter, &device, &queue).unwrap());

    let [source, target] = [(); 2].map(|()| borrowed.texture(EVERY_USE));
    borrowed.write(source.as_image_copy(), &pattern(1));
    let Stir { mut link, work, input, output } = borrowed.free_stir();
    let wrapped = [&source, &target].map(|texture| borrowed.gpu.wrap_texture(texture).unwrap());
    let frame = link.submit(&work, &[input.bind(&wrapped[0]), output.bind(&wrapped[1])]).unwrap();
    assert_eq!(borrowed.read(target.as_image_copy()), stirred(&pattern(1), WIDTH));
    let fastest = match machine.kind {
        Kind::Cpu | Kind::D3d12 => Route::HOST_WORKER,
        Kind::Shaders => Route::IMAGE_INLINE,
        _ => Route::BUFFER_WORKER,
    };
    assert_eq!(link.wait(frame).unwrap().route, fastest);
}
