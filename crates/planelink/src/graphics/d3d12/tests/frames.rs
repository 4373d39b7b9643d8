//! What is particular to Direct3D 12 in frames that go through host memory.

use windows::Win32::Graphics::Dxgi::Common::*;

use super::*;
use crate::{
    Delivery, ErrorKind, PlaneDesc, Rect, Route,
    d3d12::{BufferDesc, commands, fence::Fence, resources::Subject},
    timeline::Semaphore,
};

fn planes(link: &mut Link, format: Format, width: u32, height: u32) -> [Plane; 2] {
    [PlaneDesc::input("in", format, width, height), PlaneDesc::output("out", format, width, height)]
        .map(|desc| link.plane(desc.exact(true)).unwrap())
}

fn copy_through(gpu: &Headless, source: &Texture, target: &Texture, seed: u32) {
    let (format, width, height) = (source.format(), source.width(), source.height());
    let mut link = on_cpu(gpu.device());
    let [from, to] = planes(&mut link, format, width, height);
    let (work, bytes) = (host_copy(&mut link, [from, to]), noise(format, width, height, seed));
    gpu.write(source, &bytes).unwrap();
    let frame = link.submit(&work, &[from.bind(source), to.bind(target)]).unwrap();
    assert_eq!(link.wait(frame).unwrap().route, Route::HOST_WORKER);
    assert!(contents(gpu, target) == bytes, "{format:?} at {width}x{height} changed on {:?}", gpu.device());
}

#[test]
fn typeless_textures_of_any_width_keep_their_bits() {
    for gpu in devices() {
        for format in formats_of(&gpu) {
            let (_, family) = formats::dxgi(format).unwrap();
            for size in [[1, 1], [67, 5]] {
                let [source, target] = [(); 2].map(|()| create(&gpu, format, size, |desc| desc.Format = family));
                let [source, target] =
                    [&source, &target].map(|raw| wrap(&gpu, raw, |desc| desc.format(format)).unwrap());
                copy_through(&gpu, &source, &target, size[0]);
            }
        }
    }
}

#[test]
fn one_level_of_one_layer_is_used_and_no_other() {
    for gpu in devices() {
        let raw = create(&gpu, Format::Rg16Float, [37, 21], |desc| (desc.MipLevels, desc.DepthOrArraySize) = (3, 2));
        let part = |level, layer| wrap(&gpu, &raw, |desc| desc.mip_level(level).layer(layer)).unwrap();
        let (source, target, bystander) = (part(1, 0), part(1, 1), part(2, 1));
        assert_eq!([source.width(), source.height()], [18, 10]);
        let untouched = noise(Format::Rg16Float, 9, 5, 7);
        gpu.write(&bystander, &untouched).unwrap();
        copy_through(&gpu, &source, &target, 1);
        assert_eq!(contents(&gpu, &bystander), untouched);
    }
}

#[test]
fn a_part_of_a_depth_texture_moves_and_the_rest_stays() {
    for gpu in devices() {
        for format in formats_of(&gpu).filter(|format| format.is_depth() || *format == Format::R32Float) {
            let [source, target] = [(); 2].map(|()| gpu.texture(format, 70, 9).unwrap());
            let (format, mut link) = (source.format(), on_cpu(gpu.device()));
            let [from, to] = planes(&mut link, format, 70, 9);
            let work = host_copy(&mut link, [from, to]);
            let (input, mut expected) = (noise(format, 70, 9, 1), noise(format, 70, 9, 2));
            gpu.write(&source, &input).and(gpu.write(&target, &expected)).unwrap();
            let bindings =
                [from.bind(&source).rect(Rect::new(3, 1, 33, 4)), to.bind(&target).rect(Rect::new(37, 5, 33, 4))];
            link.submit(&work, &bindings).unwrap();

            let texel = format.texel_bytes() as usize;
            for y in 0..4 {
                let row = &input[((1 + y) * 70 + 3) * texel..][..33 * texel];
                expected[((5 + y) * 70 + 37) * texel..][..row.len()].copy_from_slice(row);
            }
            assert!(contents(&gpu, &target) == expected, "{format:?} on {:?}", gpu.device());
        }
    }
}

#[test]
fn conversions_agree_with_the_cpu() {
    for gpu in devices() {
        let mut link = on_cpu(gpu.device());
        for format in formats_of(&gpu) {
            for (shared, planar) in [(Format::Rgba32Float, true), (Format::Rgba16Float, false)] {
                let [source, target] = [(); 2].map(|()| gpu.texture(format, 35, 3).unwrap());
                let format = source.format();
                let [from, to] = [PlaneDesc::input("in", format, 35, 3), PlaneDesc::output("out", format, 35, 3)]
                    .map(|desc| link.plane(desc.convert(shared).planar(planar)).unwrap());
                let work = link.host_callback(&[from, to], move |frame| {
                    let input = frame.input(from)?;
                    frame.output(to)?.fill(|x, y| input.load(x as i32, y as i32));
                    Ok(())
                });
                let bytes = noise(format, 35, 3, 3);
                gpu.write(&source, &bytes).unwrap();
                link.submit(&work.unwrap(), &[from.bind(&source), to.bind(&target)]).unwrap();

                let texels = |bytes: &[u8]| -> Vec<_> {
                    bytes.chunks(format.texel_bytes() as usize).map(|texel| format.decode(texel)).collect()
                };
                for (before, after) in texels(&bytes).into_iter().zip(texels(&contents(&gpu, &target))) {
                    let (mut converted, mut back) = ([0; 16], [0; 16]);
                    shared.encode(before, &mut converted);
                    format.encode(shared.decode(&converted), &mut back);
                    // Vulkan lets a shader round to 16-bit floats either way.
                    let slack = if gpu.device().is_proton() && shared == Format::Rgba16Float { 1e-3 } else { 1e-6 };
                    let close = |(wanted, got): (f32, f32)| {
                        wanted == got || (wanted - got).abs() <= wanted.abs() * slack + 1e-7
                    };
                    assert!(
                        format.decode(&back).into_iter().zip(after).all(close),
                        "{format:?} as {shared:?}: {before:?} became {after:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_buffer_with_a_pitch_keeps_what_lies_between_its_rows() {
    for gpu in devices() {
        for pitch in [40, 256] {
            let (texture, buffer) =
                (gpu.texture(Format::R32Float, 7, 3).unwrap(), gpu.buffer(3 * u64::from(pitch), Some(pitch)).unwrap());
            let mut link = on_cpu(gpu.device());
            let [from, to] = planes(&mut link, Format::R32Float, 7, 3);
            let (work, input, mut expected) =
                (host_copy(&mut link, [from, to]), noise(Format::R32Float, 7, 3, 1), vec![0xee; 3 * pitch as usize]);
            gpu.write(&texture, &input).and(gpu.write(&buffer, &expected)).unwrap();
            link.submit(&work, &[from.bind(&texture), to.bind(&buffer)]).unwrap();
            expected
                .chunks_mut(pitch as usize)
                .zip(input.chunks(28))
                .for_each(|(row, texels)| row[..28].copy_from_slice(texels));
            assert_eq!(gpu.read(&buffer).unwrap().wait().unwrap(), expected);

            let other = gpu.texture(Format::R32Float, 7, 3).unwrap();
            link.submit(&work, &[from.bind(&buffer), to.bind(&other)]).unwrap();
            assert_eq!(contents(&gpu, &other), input);
        }
    }
}

/// Runs split frames in lists that move the textures into `states` and back, as a game's would.
pub(super) fn split_frames_in(gpu: &Headless, common: State, states: [State; 2]) {
    let textures = [(); 2].map(|()| gpu.texture(Format::Rgba16Float, 19, 6).unwrap());
    let mut link = gpu.device().link(options().compute(Compute::Cpu).timing(true)).unwrap();
    let [from, to] = planes(&mut link, Format::Rgba16Float, 19, 6);
    let work = host_copy(&mut link, [from, to]);
    for seed in 0..8 {
        let bytes = noise(Format::Rgba16Float, 19, 6, seed);
        gpu.write(&textures[0], &bytes).unwrap();
        // SAFETY: the lists are open, are submitted in order, and put the textures into the states that are named.
        let ticket = unsafe {
            let change = |list, index: usize, [from, to]: [State; 2]| {
                let list = ID3D12GraphicsCommandList::from_raw_borrowed(&list).unwrap();
                Subject::of(textures[index].as_ref()).unwrap().held(from).change(list, from, to);
            };
            let [source, target] = [0, 1].map(|index| textures[index].with_state(states[index]).unwrap());
            let ticket = gpu.with_commands(|list| {
                (0..2).for_each(|index| change(list, index, [common, states[index]]));
                link.record_inputs(commands(list), &work, &[from.bind(&source), to.bind(&target)], Delivery::SameFrame)
            });
            let ticket = ticket.unwrap().unwrap();
            link.submit_work(&ticket).unwrap();
            gpu.with_commands(|list| {
                link.record_outputs(commands(list), &ticket, &[]).unwrap();
                (0..2).for_each(|index| change(list, index, [states[index], common]));
            })
            .unwrap();
            ticket
        };
        assert!(link.wait(ticket.frame()).unwrap().gpu_time.is_some());
        assert_eq!(contents(gpu, &textures[1]), bytes);
    }
}

#[test]
fn split_frames_start_from_and_return_to_legacy_states() {
    for gpu in devices() {
        split_frames_in(&gpu, State::COMMON, [State::RENDER_TARGET, State::UNORDERED_ACCESS]);
        split_frames_in(
            &gpu,
            State::COMMON,
            [State::Legacy(D3D12_RESOURCE_STATE_GENERIC_READ.0), State::RENDER_TARGET],
        );
    }
}

#[test]
fn what_cannot_be_a_plane_is_refused_with_the_reason() {
    let gpu = Headless::builder().open().unwrap();
    let raw = create(&gpu, Format::Rgba8Unorm, [8, 8], |_| {});
    let refusal = |desc: TextureDesc| {
        // SAFETY: the pointers are null or live, and no frame is run.
        unsafe { gpu.device().wrap_texture(desc) }.unwrap_err().to_string()
    };
    let enhanced = |layout: D3D12_BARRIER_LAYOUT, sync: D3D12_BARRIER_SYNC| State::Enhanced {
        layout: layout.0,
        access: 0,
        sync: sync.0,
    };
    let in_state = |state| refusal(TextureDesc::new(raw.as_raw(), state));
    assert!(in_state(State::InSplitBarrier).contains("unfinished split barrier"));
    assert!(
        in_state(enhanced(D3D12_BARRIER_LAYOUT_COMMON, D3D12_BARRIER_SYNC_SPLIT)).contains("unfinished split barrier")
    );
    let undefined = in_state(enhanced(D3D12_BARRIER_LAYOUT_UNDEFINED, D3D12_BARRIER_SYNC_ALL));
    assert!(undefined.contains(if gpu.device().enhanced_barriers {
        "undefined layout"
    } else {
        "no enhanced barriers"
    }));

    let plain = TextureDesc::new(raw.as_raw(), State::COMMON);
    assert!(refusal(plain.mip_level(1)).contains("no level 1 of layer 0"));
    assert!(refusal(plain.format(Format::R32Float)).contains("cannot be seen as R32Float"));
    for pointer in [std::ptr::null_mut(), gpu.raw_queue()] {
        assert!(refusal(TextureDesc::new(pointer, State::COMMON)).contains("not an ID3D12Resource"));
    }
    assert!(refusal(TextureDesc::new(gpu.buffer(16, None).unwrap().raw(), State::COMMON)).contains("not a 2D texture"));
    let integers = create(&gpu, Format::Rgba8Unorm, [8, 8], |desc| desc.Format = DXGI_FORMAT_R8G8B8A8_SINT);
    assert!(refusal(TextureDesc::new(integers.as_raw(), State::COMMON)).contains("DXGI format 32"));
    // SAFETY: the pointers are live.
    let swapped = unsafe { Device::new(DeviceDesc::new(gpu.raw_queue(), gpu.raw_device())) };
    assert_eq!(swapped.unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_heap_is_not_copied_against_its_direction() {
    let gpu = Headless::builder().open().unwrap();
    let buffer = |kind, state: D3D12_RESOURCE_STATES| {
        let heap = D3D12_HEAP_PROPERTIES { Type: kind, ..Default::default() };
        let desc = D3D12_RESOURCE_DESC { Flags: D3D12_RESOURCE_FLAG_NONE, ..com::buffer_desc(4) };
        let device = &gpu.device().queue.device;
        // SAFETY: the buffer stays in the state that it is made in.
        unsafe {
            let create =
                |out: &mut _| device.CreateCommittedResource(&heap, Default::default(), &desc, state, None, out);
            let raw: ID3D12Resource = com::created(create).unwrap();
            gpu.device().wrap_buffer(BufferDesc::new(raw.as_raw(), State::Legacy(state.0))).unwrap()
        }
    };
    let upload = buffer(D3D12_HEAP_TYPE_UPLOAD, D3D12_RESOURCE_STATE_GENERIC_READ);
    let readback = buffer(D3D12_HEAP_TYPE_READBACK, D3D12_RESOURCE_STATE_COPY_DEST);
    assert_eq!(gpu.write(&upload, &[0; 4]).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(gpu.read(&readback).err().map(|error| error.kind()), Some(ErrorKind::Invalid));
    gpu.write(&readback, &[0; 4]).unwrap();
    assert_eq!(gpu.read(&upload).unwrap().wait().unwrap().len(), 4);
}

/// A shim has to submit the game's list, whatever has become of the work.
#[test]
fn a_split_frame_whose_work_never_started_can_be_submitted_and_then_cancelled() {
    for gpu in devices() {
        let [source, target] = [(); 2].map(|()| gpu.texture(Format::R32Float, 7, 3).unwrap());
        let (mut link, bytes) = (on_cpu(gpu.device()), noise(Format::R32Float, 7, 3, 1));
        let [from, to] = planes(&mut link, Format::R32Float, 7, 3);
        let (work, bindings) = (host_copy(&mut link, [from, to]), [from.bind(&source), to.bind(&target)]);
        for _ in 0..8 {
            // SAFETY: the list is open, and is submitted once, before the ticket is cancelled.
            let ticket = gpu.with_commands(|list| unsafe {
                let ticket = link.record_inputs(commands(list), &work, &bindings, Delivery::SameFrame).unwrap();
                link.record_outputs(commands(list), &ticket, &[]).map(|()| ticket).unwrap()
            });
            link.cancel(ticket.unwrap()).unwrap();
        }
        gpu.write(&source, &bytes).unwrap();
        let frame = link.submit(&work, &bindings).unwrap();
        link.wait(frame).unwrap();
        assert_eq!((contents(&gpu, &target), link.failed_frames()), (bytes, 8));
    }
}

fn references(resource: &ID3D12Resource) -> u32 {
    let unknown: &windows::core::IUnknown = resource.into();
    // SAFETY: the reference that is added is released again.
    unsafe {
        (unknown.vtable().AddRef)(unknown.as_raw());
        (unknown.vtable().Release)(unknown.as_raw())
    }
}

#[test]
fn draining_a_held_queue_times_out_and_keeps_the_resources() {
    let gpu = devices().pop().unwrap();
    let queue = &gpu.device().queue;
    let [source, target] = [(); 2].map(|()| create(&gpu, Format::R8Unorm, [4, 4], |_| {}));
    let run = |hold: bool| {
        let mut link = gpu
            .device()
            .link(Options::new().compute(Compute::Cpu).timeout(Duration::from_millis(if hold { 50 } else { 60_000 })))
            .unwrap();
        let [from, to] = planes(&mut link, Format::R8Unorm, 4, 4);
        let work = host_copy(&mut link, [from, to]);
        let gate = Fence::new(&queue.device, D3D12_FENCE_FLAG_NONE).unwrap();
        gate.wait_on(&queue.raw, hold.into()).unwrap();
        let [source, target] = [&source, &target].map(|raw| wrap(&gpu, raw, |desc| desc).unwrap());
        link.submit(&work, &[from.bind(&source), to.bind(&target)]).unwrap();
        let drained = link.drain().map_err(|error| error.kind());
        drop(link);
        gate.signal(1).unwrap();
        assert!(
            queue.wait(queue.mark().unwrap(), Duration::from_secs(60)).unwrap(),
            "the queue must not be left waiting"
        );
        drained
    };
    assert_eq!((run(false), references(&target)), (Ok(()), 1));
    assert_eq!(run(true), Err(ErrorKind::Timeout));
    assert!(references(&target) > 1);
}

#[test]
fn a_fence_at_the_value_of_removal_reports_a_lost_device() {
    let gpu = Headless::builder().open().unwrap();
    let fence = Fence::new(&gpu.device().queue.device, D3D12_FENCE_FLAG_NONE).unwrap();
    assert!(!fence.wait(1, Duration::from_millis(1)).unwrap());
    fence.signal(u64::MAX).unwrap();
    assert_eq!(fence.wait(1, Duration::from_secs(60)).unwrap_err().kind(), ErrorKind::DeviceLost);
}

#[test]
fn a_shader_is_refused_by_name_except_under_proton() {
    for gpu in devices() {
        let mut link = on_cpu(gpu.device());
        let shader = crate::Shader::glsl("empty", "#version 460\nvoid main() {}").unwrap();
        // SAFETY: it does nothing.
        let made = unsafe { link.program([crate::Dispatch::new(&shader).into()]) };
        match made {
            Ok(work) => assert!(gpu.device().is_proton() && work.is_inline()),
            Err(error) => assert!(!gpu.device().is_proton() && error.to_string().contains("Direct3D 12"), "{error}"),
        }
    }
}
