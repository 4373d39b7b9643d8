//! vkd3d-proton, with an NVIDIA GPU or its stand-in beneath, and the bridge.

use super::*;
use crate::{
    Launch, Module, PlaneDesc, Route,
    d3d12::{SharedBufferDesc, commands},
};

const KERNELS: &[u8] = planelink_test_kernels::BUILT_IN.ptx;

fn open() -> Headless {
    let gpu = Headless::builder().open().unwrap();
    let why = || gpu.device().shared_buffer(SharedBufferDesc::new(16)).err();
    assert!(gpu.device().is_proton(), "is PLANELINK_VKD3D_PROTON a folder with its two DLLs? {:?}", why());
    gpu
}

fn kernel_copy(link: &mut Link, format: Format) -> ([Plane; 2], Work) {
    let [from, to] = [PlaneDesc::input("in", format, 45, 7), PlaneDesc::output("out", format, 45, 7)]
        .map(|desc| link.plane(desc).unwrap());
    let launch = Launch::new(&Module::new(KERNELS).unwrap(), "copy").over(to).argument(from).argument(to);
    // SAFETY: the kernel copies between two planes of one size.
    ([from, to], unsafe { link.kernels([launch]) }.unwrap())
}

#[test]
#[ignore = "needs vkd3d-proton"]
fn kernels_are_recorded_into_the_open_list() {
    let gpu = open();
    let mut link = gpu.device().link(options()).unwrap();
    let ([from, to], work) = kernel_copy(&mut link, Format::Rgba16Float);
    // The target is new each time, so that vkd3d-proton has yet to give it a layout.
    for seed in 0..7 {
        let source = wrap(
            &gpu,
            &create(&gpu, Format::Rgba16Float, [45, 7], |desc| desc.Flags = D3D12_RESOURCE_FLAG_NONE),
            |desc| desc,
        )
        .unwrap();
        let (target, bytes) =
            (gpu.texture(Format::Rgba16Float, 45, 7).unwrap(), noise(Format::Rgba16Float, 45, 7, seed));
        gpu.write(&source, &bytes).unwrap();
        // SAFETY: the list is open, and is submitted once.
        let ticket = gpu.with_commands(|list| unsafe {
            link.record(commands(list), &work, &[from.bind(&source), to.bind(&target)])
        });
        assert_eq!(link.wait(ticket.unwrap().unwrap().frame()).unwrap().route, Route::IMAGE_INLINE);
        assert!(contents(&gpu, &target) == bytes);
    }
}

#[test]
#[ignore = "needs vkd3d-proton"]
fn every_route_that_proton_has_carries_changing_frames() {
    let gpu = open();
    for route in [Route::IMAGE_INLINE, Route::BUFFER_INLINE, Route::BUFFER_WORKER, Route::HOST_WORKER] {
        let mut link = gpu.device().link(options().route(route)).unwrap();
        let ([from, to], work) = kernel_copy(&mut link, Format::R32Float);
        let typeless =
            || create(&gpu, Format::R32Float, [45, 7], |desc| desc.Format = formats::dxgi(Format::R32Float).unwrap().1);
        let [source, target] =
            [typeless(), typeless()].map(|raw| wrap(&gpu, &raw, |desc| desc.format(Format::R32Float)).unwrap());
        let frames = (0..7).map(|seed| {
            let bytes = noise(Format::R32Float, 45, 7, seed);
            gpu.write(&source, &bytes).unwrap();
            link.submit(&work, &[from.bind(&source), to.bind(&target)]).unwrap();
            (bytes, gpu.read(&target).unwrap())
        });
        for (sent, received) in frames.collect::<Vec<_>>() {
            assert!(received.wait().unwrap() == sent, "a frame changed on {route}");
        }
        link.drain().unwrap();
        assert_eq!(link.failed_frames(), 0);
    }
}

#[test]
#[ignore = "needs vkd3d-proton"]
fn a_stream_gets_its_planes_through_the_bridge() {
    let gpu = open();
    let mut link = gpu.device().link(options()).unwrap();
    let (([from, to], work), bytes) = (super::sharing::stream_copy(&mut link), noise(Format::Rgba16Float, 45, 7, 1));
    let [source, target] = [(); 2].map(|()| gpu.texture(Format::Rgba16Float, 45, 7).unwrap());
    gpu.write(&source, &bytes).unwrap();
    let frame = link.submit(&work, &[from.bind(&source), to.bind(&target)]).unwrap();
    assert_eq!(link.wait(frame).unwrap().route, Route::BUFFER_WORKER);
    assert!(contents(&gpu, &target) == bytes);
}

#[test]
#[ignore = "needs vkd3d-proton"]
fn split_frames_start_from_and_return_to_enhanced_layouts() {
    let state = |layout: D3D12_BARRIER_LAYOUT, access: D3D12_BARRIER_ACCESS| State::Enhanced {
        layout: layout.0,
        access: access.0,
        sync: 1,
    };
    let common = state(D3D12_BARRIER_LAYOUT_COMMON, D3D12_BARRIER_ACCESS_COMMON);
    let drawn = state(D3D12_BARRIER_LAYOUT_RENDER_TARGET, D3D12_BARRIER_ACCESS_RENDER_TARGET);
    let read = state(D3D12_BARRIER_LAYOUT_DIRECT_QUEUE_SHADER_RESOURCE, D3D12_BARRIER_ACCESS_SHADER_RESOURCE);
    let written = state(D3D12_BARRIER_LAYOUT_DIRECT_QUEUE_UNORDERED_ACCESS, D3D12_BARRIER_ACCESS_UNORDERED_ACCESS);
    open();
    for gpu in devices() {
        frames::split_frames_in(&gpu, common, [drawn, written]);
        frames::split_frames_in(&gpu, common, [read, drawn]);
    }
}

#[test]
#[ignore = "needs vkd3d-proton"]
fn the_largest_side_is_direct3ds_and_not_vulkans() {
    let gpu = open();
    assert_eq!([gpu.device().info().largest_side, on_cpu(gpu.device()).graphics().largest_side], [16384; 2]);
}

#[test]
#[ignore = "needs vkd3d-proton"]
fn nothing_is_shared_by_handle() {
    open();
    for gpu in devices() {
        for error in [
            gpu.device().shared_buffer(SharedBufferDesc::new(16)).err(),
            gpu.shared_texture(Format::R8Unorm, 4, 4).err(),
        ] {
            assert!(error.unwrap().to_string().contains("vkd3d-proton"));
        }
    }
}
