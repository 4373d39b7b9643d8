//! What can be a plane, and for how long.

use planelink::{
    Format, PlaneDesc, Route,
    wgpu31::wgpu::{self, BufferUsages, TextureFormat, TextureUsages as Usage},
};

use crate::machine::{EVERY_USE, HEIGHT, Kind, Machine, Stir, TEXELS, WIDTH, pattern, stirred, texture_desc};

/// The input and the output are two parts of one texture.
pub fn mip_levels_and_layers_are_kept_apart(machine: &Machine) {
    let size = wgpu::Extent3d { width: WIDTH, height: HEIGHT, depth_or_array_layers: 3 };
    let desc = wgpu::TextureDescriptor { size, mip_level_count: 3, ..texture_desc(TextureFormat::R32Uint, EVERY_USE) };
    let rows = pattern(3);
    let texels: Vec<u32> = rows.chunks(WIDTH as usize).take(3).flat_map(|row| row[..32].to_vec()).collect();
    for (_, Stir { mut link, work, input, output }) in machine.stirs() {
        let texture = machine.gpu.device().create_texture(&desc);
        let part = |mip_level, z| wgpu::TexelCopyTextureInfo {
            mip_level,
            origin: wgpu::Origin3d { x: 0, y: 0, z },
            ..texture.as_image_copy()
        };
        let [source, target] = [2, 1].map(|layer| machine.gpu.wrap_texture_part(&texture, 1, layer).unwrap());
        assert_eq!((source.width(), source.height()), (32, 3));
        machine.write(part(1, 2), &rows);
        link.submit(&work, &[input.bind(&source), output.bind(&target)]).unwrap();
        for (level, layer) in (0..3).flat_map(|level| (0..3).map(move |layer| (level, layer))) {
            let found = machine.read(part(level, layer));
            match (level, layer) {
                (1, 1) => assert_eq!(found, stirred(&texels, 32)),
                (1, 2) => assert_eq!(found, texels),
                _ => assert!(found.iter().all(|texel| *texel == 0), "level {level} of layer {layer}"),
            }
        }
    }
}

fn clear_depth(encoder: &mut wgpu::CommandEncoder, texture: &wgpu::Texture, depth: f32) {
    let attachment = wgpu::RenderPassDepthStencilAttachment {
        view: &texture.create_view(&Default::default()),
        depth_ops: Some(wgpu::Operations { load: wgpu::LoadOp::Clear(depth), store: wgpu::StoreOp::Store }),
        stencil_ops: texture.format().has_stencil_aspect().then(Default::default),
    };
    encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
        depth_stencil_attachment: Some(attachment),
        ..Default::default()
    });
}

pub fn depth_is_read_in_every_format(machine: &Machine) {
    use TextureFormat::{Depth16Unorm, Depth24Plus, Depth24PlusStencil8, Depth32Float, Depth32FloatStencil8};
    let (gpu, device) = (&machine.gpu, machine.gpu.device());
    let target = device.create_texture(&texture_desc(TextureFormat::R32Float, EVERY_USE));
    let wrapped_target = gpu.wrap_texture(&target).unwrap();
    for (_, mut link) in machine.links() {
        for format in [Depth16Unorm, Depth24Plus, Depth24PlusStencil8, Depth32Float, Depth32FloatStencil8] {
            // Wine's Direct3D 12 cannot copy the depth of this one alone, so there it is refused.
            if format == Depth32FloatStencil8 && machine.kind == Kind::D3d12 {
                continue;
            }
            let usage = Usage::RENDER_ATTACHMENT | Usage::TEXTURE_BINDING | Usage::COPY_SRC;
            let source = device.create_texture(&texture_desc(format, usage));
            let wrapped = gpu.wrap_texture(&source).unwrap();
            let input = link.plane(PlaneDesc::input("depth", wrapped.format(), WIDTH, HEIGHT)).unwrap();
            let output = link.plane(PlaneDesc::output("out", Format::R32Float, WIDTH, HEIGHT)).unwrap();
            let work = machine.kernel(&mut link, "copy_values", input, output).unwrap_or_else(|| {
                let work = link.host_callback(&[input, output], move |frame| {
                    let depth = frame.input(input)?;
                    frame.output(output)?.fill(|x, y| depth.load(x as i32, y as i32));
                    Ok(())
                });
                work.unwrap()
            });
            for depth in [0.25, 0.625] {
                let before = machine.commands(|encoder| clear_depth(encoder, &source, depth));
                let bindings = [input.bind(&wrapped), output.bind(&wrapped_target)];
                gpu.submit_between(&mut link, [before], &work, &bindings, []).unwrap();
                let found = machine.read(target.as_image_copy());
                assert!(
                    found.iter().all(|bits| (f32::from_bits(*bits) - depth).abs() < 2e-5),
                    "{format:?}: {:x}",
                    found[0]
                );
            }
        }
    }
}

pub fn whole_buffers_are_planes(machine: &Machine) {
    let Stir { mut link, work, input, output } = machine.free_stir();
    let size = 4 * TEXELS as u64;
    let [source, target] = [(); 2].map(|()| machine.buffer(size, BufferUsages::COPY_SRC | BufferUsages::COPY_DST));
    let wrapped = [&source, &target].map(|buffer| machine.gpu.wrap_buffer(buffer.slice(..), None).unwrap());
    machine.gpu.queue().write_buffer(&source, 0, bytemuck::cast_slice(&pattern(6)));
    link.submit(&work, &[input.bind(&wrapped[0]), output.bind(&wrapped[1])]).unwrap();
    let fetched = machine.buffer(size, BufferUsages::COPY_DST | BufferUsages::MAP_READ);
    machine
        .gpu
        .queue()
        .submit([machine.commands(|encoder| encoder.copy_buffer_to_buffer(&target, 0, &fetched, 0, size))]);
    assert_eq!(machine.mapped(&fetched), stirred(&pattern(6), WIDTH));
}

/// The input and the output are two ranges of one buffer, and the output's rows have gaps between them.
pub fn ranges_of_a_buffer_are_planes(machine: &Machine) {
    let (start, pitch) = (4 * TEXELS as u64 + 16, WIDTH + 4);
    let size = start + u64::from(4 * pitch * HEIGHT) + 32;
    let mut expected = pattern(4);
    expected.resize(start as usize / 4, 0);
    for row in stirred(&pattern(4), WIDTH).chunks(WIDTH as usize) {
        expected.extend(row.iter().chain(&[0; 4]));
    }
    expected.resize(size as usize / 4, 0);
    for (_, Stir { mut link, work, input, output }) in
        machine.stirs().filter(|(route, _)| *route != Route::IMAGE_INLINE)
    {
        let buffer = machine.buffer(size, BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
        let source = machine.gpu.wrap_buffer(buffer.slice(..4 * TEXELS as u64), None).unwrap();
        let target = machine.gpu.wrap_buffer(buffer.slice(start..size - 32), 4 * pitch).unwrap();
        machine.gpu.queue().write_buffer(&buffer, 0, bytemuck::cast_slice(&pattern(4)));
        let fetched = machine.buffer(size, BufferUsages::COPY_DST | BufferUsages::MAP_READ);
        let after = machine.commands(|encoder| encoder.copy_buffer_to_buffer(&buffer, 0, &fetched, 0, size));
        machine
            .gpu
            .submit_between(&mut link, [], &work, &[input.bind(&source), output.bind(&target)], [after])
            .unwrap();
        assert_eq!(machine.mapped(&fetched), expected);
    }
}

pub fn resources_may_go_while_in_flight(machine: &Machine) {
    for (_, Stir { mut link, work, input, output }) in machine.stirs() {
        let submit = |seed| {
            let [source, target] = [(); 2].map(|()| machine.texture(EVERY_USE));
            machine.write(source.as_image_copy(), &pattern(seed));
            let wrapped = [&source, &target].map(|texture| machine.gpu.wrap_texture(texture).unwrap());
            let (after, fetched) = machine.fetch(target.as_image_copy());
            let bindings = [input.bind(&wrapped[0]), output.bind(&wrapped[1])];
            machine.gpu.submit_between(&mut link, [], &work, &bindings, [after]).unwrap();
            if seed % 2 == 1 {
                source.destroy();
                target.destroy();
            }
            fetched
        };
        let fetched: Vec<_> = (0..6).map(submit).collect();
        drop((work, link));
        for (seed, fetched) in (0..).zip(&fetched) {
            assert_eq!(machine.mapped(fetched), stirred(&pattern(seed), WIDTH));
        }
    }
}

/// A frame is either refused or right, and the driver never sees a handle that has been freed.
pub fn another_thread_may_destroy_a_texture_at_any_moment(machine: &Machine) {
    for (_, Stir { mut link, work, input, output }) in machine.stirs() {
        for round in 0..12 {
            let usage = Usage::TEXTURE_BINDING | Usage::COPY_SRC | Usage::COPY_DST;
            let [source, target] = [usage, EVERY_USE].map(|usage| machine.texture(usage));
            let wrapped = [&source, &target].map(|texture| machine.gpu.wrap_texture(texture).unwrap());
            // Nothing in flight may hold the texture, or wgpu would put off freeing it.
            machine.gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
            let frame = std::thread::scope(|scope| {
                scope.spawn(|| {
                    std::thread::sleep(std::time::Duration::from_micros(round * round * 10));
                    source.destroy();
                });
                link.submit(&work, &[input.bind(&wrapped[0]), output.bind(&wrapped[1])])
            });
            match frame.and_then(|frame| link.wait(frame)) {
                Ok(_) => assert_eq!(machine.read(target.as_image_copy()), stirred(&[0; TEXELS], WIDTH)),
                Err(error) => assert!(error.to_string().contains("destroyed"), "{error}"),
            }
        }
    }
    // The layer is right: a destruction between our last command and wgpu's `finish` leaves the command buffer invalid,
    // and wgpu has no lock that spans the two. It never submits such a one.
    machine.forgive("invalid state (instead of recording state)");
}

/// wgpu runs callbacks as a submission ends, so between any two that a frame takes. The next texture may get the memory.
pub fn a_callback_may_destroy_an_output_within_the_frames_own_submission(machine: &Machine) {
    let gpu = &machine.gpu;
    for (_, Stir { mut link, work, input, output }) in machine.stirs() {
        let [source, target] = [(); 2].map(|()| machine.texture(EVERY_USE));
        let wrapped = [&source, &target].map(|texture| gpu.wrap_texture(texture).unwrap());
        let (device, queue, (sender, heir)) = (gpu.device().clone(), gpu.queue().clone(), std::sync::mpsc::channel());
        gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
        gpu.queue().on_submitted_work_done(move || {
            target.destroy();
            device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
            let heir = device.create_texture(&texture_desc(TextureFormat::R32Uint, EVERY_USE));
            let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(4 * WIDTH), ..Default::default() };
            queue.write_texture(heir.as_image_copy(), bytemuck::cast_slice(&pattern(8)), layout, heir.size());
            queue.submit([]);
            sender.send(heir).unwrap();
        });
        assert!(heir.try_recv().is_err(), "the callback has run too soon");
        let frame = link.submit(&work, &[input.bind(&wrapped[0]), output.bind(&wrapped[1])]);
        if let Err(error) = frame.and_then(|frame| link.wait(frame)) {
            assert!(error.to_string().contains("destroyed"), "{error}");
        }
        link.drain().unwrap();
        assert_eq!(machine.read(heir.recv().unwrap().as_image_copy()), pattern(8));
    }
}
