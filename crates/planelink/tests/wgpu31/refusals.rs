//! Mistakes give errors, where wgpu by itself would panic.

use planelink::{
    ErrorKind, Result, Route,
    wgpu31::{
        Buffer, Device,
        wgpu::{self, BufferUsages, TextureFormat, TextureUsages as Usage},
    },
};

use crate::machine::{EVERY_USE, Machine, Stir, TEXELS, WIDTH, pattern, stirred, texture_desc};

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
}

fn second(machine: &Machine) -> Machine {
    machine.with(Device::open(&machine.adapter, &Default::default()).unwrap())
}

pub fn unfit_resources_are_refused(machine: &Machine) {
    let (gpu, other) = (&machine.gpu, second(machine));
    let wrap = |desc| gpu.wrap_texture(&gpu.device().create_texture(&desc));
    let plain = texture_desc(TextureFormat::Rgba8Unorm, Usage::RENDER_ATTACHMENT | Usage::TEXTURE_BINDING);
    refused(wrap(wgpu::TextureDescriptor { sample_count: 4, ..plain.clone() }), "one sample");
    refused(wrap(wgpu::TextureDescriptor { dimension: wgpu::TextureDimension::D3, ..plain.clone() }), "is 2D");
    refused(wrap(wgpu::TextureDescriptor { usage: Usage::RENDER_ATTACHMENT, ..plain.clone() }), "usage");
    refused(wrap(wgpu::TextureDescriptor { format: TextureFormat::Rgba8Sint, ..plain.clone() }), "Rgba8Sint");
    refused(wrap(wgpu::TextureDescriptor { format: TextureFormat::Stencil8, ..plain }), "Stencil8");
    refused(gpu.wrap_texture_part(&machine.texture(EVERY_USE), 1, 0), "no level 1");
    refused(gpu.wrap_texture_part(&machine.texture(EVERY_USE), 0, 1), "of layer 1");
    for usage in [EVERY_USE, Usage::COPY_SRC, Usage::COPY_DST, Usage::COPY_DST | Usage::RENDER_ATTACHMENT] {
        refused(gpu.wrap_texture(&other.texture(usage)), "Device");
    }

    let buffer = machine.buffer(64, BufferUsages::COPY_SRC);
    refused(gpu.wrap_buffer(buffer.slice(4..), None), "multiple of 16");
    refused(gpu.wrap_buffer(buffer.slice(..6), None), "not 6");
    refused(gpu.wrap_buffer(machine.buffer(64, BufferUsages::STORAGE).slice(..), None), "COPY_SRC");
    refused(other.gpu.wrap_buffer(buffer.slice(..), None), "Device");
    buffer.destroy();
    refused(gpu.wrap_buffer(buffer.slice(..), None), "destroyed");

    let required_limits = wgpu::Limits { max_texture_dimension_2d: u32::MAX, ..Default::default() };
    refused(
        Device::open(&machine.adapter, &wgpu::DeviceDescriptor { required_limits, ..Default::default() }),
        "max_texture_dimension_2d",
    );
}

pub fn a_refused_frame_leaves_the_link_working(machine: &Machine) {
    let (gpu, other) = (&machine.gpu, second(machine));
    let foreign = other.gpu.wrap_texture(&other.texture(EVERY_USE)).unwrap();
    for (_, Stir { mut link, work, input, output }) in machine.stirs() {
        let textures = [(); 3].map(|()| machine.texture(EVERY_USE));
        let [source, target, gone] = textures.each_ref().map(|texture| gpu.wrap_texture(texture).unwrap());
        let bindings = [input.bind(&source), output.bind(&target)];
        let spoilt = [(); 2].map(|()| machine.fetch(textures[2].as_image_copy()).0);
        textures[2].destroy();

        refused(link.submit(&work, &[input.bind(&gone), bindings[1]]), "destroyed");
        refused(link.submit(&work, &[bindings[0], output.bind(&gone)]), "destroyed");
        refused(link.submit(&work, &[bindings[0], output.bind(&foreign)]), "another device");
        refused(
            link.submit(&work, &[bindings[0], output.bind(&gpu.wrap_texture(&textures[0]).unwrap())]),
            "same resource",
        );
        refused(other.gpu.submit_between(&mut link, [], &work, &bindings, []), "another device");
        let [before, after] = spoilt;
        refused(gpu.submit_between(&mut link, [before], &work, &bindings, []), "destroyed");
        refused(gpu.submit_between(&mut link, [], &work, &bindings, [after]), "destroyed");

        machine.write(textures[0].as_image_copy(), &pattern(5));
        let frame = link.submit(&work, &bindings).unwrap();
        assert_eq!(machine.read(textures[1].as_image_copy()), stirred(&pattern(5), WIDTH));
        link.wait(frame).unwrap();
        link.drain().unwrap();
    }
}

fn mapped_output(machine: &Machine) -> (wgpu::Buffer, Buffer) {
    let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST | BufferUsages::MAP_READ;
    let buffer = machine.buffer(4 * TEXELS as u64, usage);
    let wrapped = machine.gpu.wrap_buffer(buffer.slice(..), None).unwrap();
    machine.mapped(&buffer);
    (buffer, wrapped)
}

/// wgpu objects to this only once the work has started, unless the frame is one submission.
pub fn a_mapped_output_fails_its_frame(machine: &Machine) {
    let source = machine.gpu.wrap_texture(&machine.texture(EVERY_USE)).unwrap();
    for (_, Stir { mut link, work, input, output }) in
        machine.stirs().filter(|(route, _)| *route != Route::IMAGE_INLINE)
    {
        let (buffer, target) = mapped_output(machine);
        let mut run = || link.submit(&work, &[input.bind(&source), output.bind(&target)]).and_then(|id| link.wait(id));
        refused(run(), "mapped");
        buffer.unmap();
        run().unwrap();
        assert_eq!(machine.mapped(&buffer), stirred(&[0; TEXELS], WIDTH));
        link.drain().unwrap();
    }
}

/// If its first half ran alone, the consumer would be told of the next frame's inputs before they were there.
#[cfg(target_os = "linux")]
pub fn a_published_frame_is_refused_whole(machine: &Machine) {
    use std::time::Duration;

    use planelink::publish::{Consumer, ConsumerOptions, Mode};

    let (gpu, patience) = (&machine.gpu, Duration::from_secs(60));
    let (Stir { mut link, input, output, .. }, name) = (machine.free_stir(), format!("wgpu-{}", std::process::id()));
    let work = link.publish(&name, &[input, output], Mode::LatestFrame).unwrap();
    let consumer = std::thread::spawn(move || {
        let mut consumer = Consumer::connect(&name, ConsumerOptions::new().timeout(patience)).unwrap();
        while consumer.next_frame().unwrap().is_some() {}
    });
    link.wait_for_consumer(&work, patience).unwrap();

    let (texture, (buffer, target)) = (machine.texture(EVERY_USE | Usage::RENDER_ATTACHMENT), mapped_output(machine));
    let source = gpu.wrap_texture(&texture).unwrap();
    let mut submit = || {
        let before = machine.commands(|encoder| crate::machine::fill(encoder, &texture, 5, wgpu::StoreOp::Store));
        gpu.submit_between(&mut link, [before], &work, &[input.bind(&source), output.bind(&target)], [])
    };
    refused(submit(), "mapped");
    assert_eq!(machine.read(texture.as_image_copy()), [0; TEXELS]);
    buffer.unmap();
    submit().unwrap();
    assert_eq!(machine.read(texture.as_image_copy()), [5; TEXELS]);
    drop(link);
    consumer.join().unwrap();
}

pub fn a_destroyed_device_is_reported_as_lost(machine: &Machine) {
    let doomed = second(machine);
    let Stir { mut link, work, input, output } = doomed.free_stir();
    let [source, target] = [(); 2].map(|()| doomed.gpu.wrap_texture(&doomed.texture(EVERY_USE)).unwrap());
    let bindings = [input.bind(&source), output.bind(&target)];
    let frame = link.submit(&work, &bindings).unwrap();
    link.wait(frame).unwrap();
    doomed.gpu.device().destroy();
    assert_eq!(link.submit(&work, &bindings).unwrap_err().kind(), ErrorKind::DeviceLost);
}
