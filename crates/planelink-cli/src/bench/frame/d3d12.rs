//! Runs the reference frame on Direct3D 12, with a renderer that does what the Vulkan one does.

use std::time::Instant;

use anyhow::Context;
use planelink::d3d12::{self, Headless, State};
use planelink::{Link, Memory, Synchronization};
use planelink_reference::{FORMATS, OUTPUT_TEXEL_BYTES, Reference, Size};
use windows::Win32::Graphics::Direct3D::{Fxc::D3DCompile, ID3DBlob};
use windows::Win32::Graphics::Direct3D12::*;
use windows::core::{Interface, s};

use super::{Call, Case, FRAMES_AHEAD, Samples};
use crate::graphics::direct3d::{
    Application, List, borrowed, created, in_buffer, in_texture, lend, read_back, transition,
};

const SHADER: &str = include_str!("../../../shaders/noise.hlsl");
const SPOT_STRIDE: u32 = D3D12_TEXTURE_DATA_PLACEMENT_ALIGNMENT;
/// Where the textures rest.
const WRITABLE: D3D12_RESOURCE_STATES = D3D12_RESOURCE_STATE_UNORDERED_ACCESS;

pub fn measure(gpu: &Headless, link: &mut Link, reference: &Reference, case: &Case) -> anyhow::Result<Samples> {
    let shared = case.route.memory() == Memory::Image && case.route.sync() != Synchronization::Inline;
    let create = if shared { Headless::shared_texture } else { Headless::texture };
    let texture =
        |index: usize| create(gpu, FORMATS[index], case.size.planes()[index][0], case.size.planes()[index][1]);
    let created = [texture(0)?, texture(1)?, texture(2)?, texture(3)?];
    // SAFETY: the first frame puts the textures into this state, and the last takes them out of it.
    let writable = |index: usize| unsafe { created[index].with_state(State::UNORDERED_ACCESS) };
    let textures = [writable(0)?, writable(1)?, writable(2)?, writable(3)?];
    let mut renderer = Renderer::new(gpu, &textures, case).context("setting up the renderer")?;
    let (work, bindings) = (&reference.work, reference.bind(&textures));

    let mut cpu_us = Vec::with_capacity(case.frames as usize);
    for frame in 0..case.frames {
        renderer.app.wait((frame + 1).saturating_sub(FRAMES_AHEAD).into())?;
        let started = Instant::now();
        let [before, after] = &renderer.lists[(frame % FRAMES_AHEAD) as usize];
        // SAFETY: the frame that last used these lists has ended. Each is closed and then submitted once, in order.
        unsafe {
            renderer.draw(before.open()?, frame);
            let last = if case.call == Call::Record {
                link.record(d3d12::commands(before.raw.as_raw()), work, &bindings)?;
                before
            } else {
                before.raw.Close()?;
                renderer.app.execute(before);
                link.submit(work, &bindings)?;
                after.open()?;
                after
            };
            renderer.consume(&last.raw, frame);
            last.raw.Close()?;
            renderer.app.execute(last);
        }
        renderer.app.mark()?;
        cpu_us.push(started.elapsed().as_secs_f64() * 1e6);
    }
    renderer.app.finish()?;
    link.drain()?;

    // SAFETY: every frame has ended.
    let (ticks, spots, frequency) = unsafe {
        (read_back(&renderer.ticks)?, read_back(&renderer.spots)?, renderer.app.queue.GetTimestampFrequency()?)
    };
    let ticks: Vec<u64> = bytemuck::pod_collect_to_vec(&ticks);
    let microseconds = |tick: u64| tick.wrapping_sub(ticks[0]) as f64 * 1e6 / frequency as f64;
    let stamps_us = ticks.as_chunks::<2>().0.iter().map(|pair| pair.map(microseconds)).collect();
    let spots: Vec<u8> =
        spots.chunks(SPOT_STRIDE as usize).flat_map(|spot| &spot[..OUTPUT_TEXEL_BYTES]).copied().collect();
    Ok(Samples { stamps_us, cpu_us, wrong_frames: case.size.wrong_frames(&spots, &gpu.read(&created[3])?.wait()?) })
}

struct Renderer {
    app: Application,
    size: Size,
    frames: u32,
    textures: Vec<ID3D12Resource>,
    /// For each frame in flight, one before the link and one after.
    lists: Vec<[List; 2]>,
    views: ID3D12DescriptorHeap,
    signature: ID3D12RootSignature,
    pipeline: ID3D12PipelineState,
    stamps: ID3D12QueryHeap,
    ticks: ID3D12Resource,
    spots: ID3D12Resource,
}

fn bytes(blob: &ID3DBlob) -> &[u8] {
    // SAFETY: the blob owns this range.
    unsafe { std::slice::from_raw_parts(blob.GetBufferPointer().cast(), blob.GetBufferSize()) }
}

fn create_pipeline(device: &ID3D12Device) -> anyhow::Result<(ID3D12RootSignature, ID3D12PipelineState)> {
    let range =
        D3D12_DESCRIPTOR_RANGE { RangeType: D3D12_DESCRIPTOR_RANGE_TYPE_UAV, NumDescriptors: 3, ..Default::default() };
    let table = D3D12_ROOT_DESCRIPTOR_TABLE { NumDescriptorRanges: 1, pDescriptorRanges: &range };
    let constants = D3D12_ROOT_CONSTANTS { Num32BitValues: 5, ..Default::default() };
    let parameters = [
        (D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE, D3D12_ROOT_PARAMETER_0 { DescriptorTable: table }),
        (D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS, D3D12_ROOT_PARAMETER_0 { Constants: constants }),
    ]
    .map(|(kind, value)| D3D12_ROOT_PARAMETER { ParameterType: kind, Anonymous: value, ..Default::default() });
    let desc = D3D12_ROOT_SIGNATURE_DESC { NumParameters: 2, pParameters: parameters.as_ptr(), ..Default::default() };
    // SAFETY: each description points at what it counts, and matches the shader.
    unsafe {
        let blob = created(|out| D3D12SerializeRootSignature(&desc, D3D_ROOT_SIGNATURE_VERSION_1, out, None))?;
        let signature: ID3D12RootSignature = device.CreateRootSignature(0, bytes(&blob))?;
        let (source, length) = (SHADER.as_ptr().cast(), SHADER.len());
        let code =
            created(|out| D3DCompile(source, length, None, None, None, s!("main"), s!("cs_5_0"), 0, 0, out, None))?;
        let code =
            D3D12_SHADER_BYTECODE { pShaderBytecode: code.GetBufferPointer(), BytecodeLength: code.GetBufferSize() };
        let desc =
            D3D12_COMPUTE_PIPELINE_STATE_DESC { pRootSignature: lend(&signature), CS: code, ..Default::default() };
        let pipeline = device.CreateComputePipelineState(&desc)?;
        Ok((signature, pipeline))
    }
}

impl Renderer {
    fn new(gpu: &Headless, textures: &[d3d12::Texture; 4], case: &Case) -> anyhow::Result<Self> {
        let app = Application::new(gpu)?;
        let (device, kind) = (&app.device, D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV);
        let (signature, pipeline) = create_pipeline(device)?;
        let views = D3D12_DESCRIPTOR_HEAP_DESC {
            Type: kind,
            NumDescriptors: 3,
            Flags: D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE,
            NodeMask: 0,
        };
        let stamps =
            D3D12_QUERY_HEAP_DESC { Type: D3D12_QUERY_HEAP_TYPE_TIMESTAMP, Count: 2 * case.frames, NodeMask: 0 };
        // SAFETY: the textures allow unordered access, and the heap has room for a view of each input.
        unsafe {
            let textures =
                textures.iter().map(|texture| borrowed(texture.raw())).collect::<Result<Vec<ID3D12Resource>, _>>()?;
            let views: ID3D12DescriptorHeap = device.CreateDescriptorHeap(&views)?;
            let mut place = views.GetCPUDescriptorHandleForHeapStart();
            for texture in &textures[..3] {
                device.CreateUnorderedAccessView(texture, None, None, place);
                place.ptr += device.GetDescriptorHandleIncrementSize(kind) as usize;
            }
            Ok(Self {
                lists: (0..FRAMES_AHEAD).map(|_| Ok([app.list()?, app.list()?])).collect::<anyhow::Result<_>>()?,
                stamps: created(|out| device.CreateQueryHeap(&stamps, out))?,
                ticks: app.buffer(D3D12_HEAP_TYPE_READBACK, 16 * u64::from(case.frames))?,
                spots: app.buffer(D3D12_HEAP_TYPE_READBACK, u64::from(SPOT_STRIDE * case.frames))?,
                size: case.size,
                frames: case.frames,
                app,
                textures,
                views,
                signature,
                pipeline,
            })
        }
    }

    fn transitions(&self, states: [D3D12_RESOURCE_STATES; 2]) -> Vec<D3D12_RESOURCE_BARRIER> {
        self.textures.iter().map(|texture| transition(texture, states)).collect()
    }

    /// Draws the inputs, and stamps the end of that pass.
    ///
    /// # Safety
    /// The list is open, and frames are submitted in order.
    unsafe fn draw(&self, list: &ID3D12GraphicsCommandList, frame: u32) {
        let [small, _, large, _] = self.size.planes();
        let constants = [small[0], small[1], large[0], large[1], frame];
        let all_writes = [D3D12_RESOURCE_BARRIER { Type: D3D12_RESOURCE_BARRIER_TYPE_UAV, ..Default::default() }];
        // SAFETY: passed on to the caller. The frame has its two queries to itself.
        unsafe {
            match frame {
                0 => list.ResourceBarrier(&self.transitions([D3D12_RESOURCE_STATE_COMMON, WRITABLE])),
                _ => list.ResourceBarrier(&all_writes),
            }
            list.SetDescriptorHeaps(&[Some(self.views.clone())]);
            list.SetComputeRootSignature(&self.signature);
            list.SetPipelineState(&self.pipeline);
            list.SetComputeRootDescriptorTable(0, self.views.GetGPUDescriptorHandleForHeapStart());
            list.SetComputeRoot32BitConstants(1, 5, constants.as_ptr().cast(), 0);
            list.Dispatch(large[0].div_ceil(32), large[1].div_ceil(8), 1);
            list.ResourceBarrier(&all_writes);
            list.EndQuery(&self.stamps, D3D12_QUERY_TYPE_TIMESTAMP, 2 * frame);
        }
    }

    /// Stamps the start of the pass that reads the output, and reads the frame's spot.
    ///
    /// # Safety
    /// As for [`Self::draw`].
    unsafe fn consume(&self, list: &ID3D12GraphicsCommandList, frame: u32) {
        let (output, [x, y]) = (&self.textures[3], self.size.spot(frame));
        let spot = D3D12_BOX { left: x, top: y, front: 0, right: x + 1, bottom: y + 1, back: 1 };
        // SAFETY: passed on to the caller. The spot lies within the output, and its place within the buffer.
        unsafe {
            let texel = D3D12_SUBRESOURCE_FOOTPRINT {
                Format: output.GetDesc().Format,
                Width: 1,
                Height: 1,
                Depth: 1,
                RowPitch: SPOT_STRIDE,
            };
            let place = D3D12_PLACED_SUBRESOURCE_FOOTPRINT { Offset: (SPOT_STRIDE * frame).into(), Footprint: texel };
            list.EndQuery(&self.stamps, D3D12_QUERY_TYPE_TIMESTAMP, 2 * frame + 1);
            list.ResourceBarrier(&[transition(output, [WRITABLE, D3D12_RESOURCE_STATE_COPY_SOURCE])]);
            list.CopyTextureRegion(&in_buffer(&self.spots, place), 0, 0, 0, &in_texture(output), Some(&spot));
            list.ResourceBarrier(&[transition(output, [D3D12_RESOURCE_STATE_COPY_SOURCE, WRITABLE])]);
            if frame + 1 == self.frames {
                list.ResolveQueryData(&self.stamps, D3D12_QUERY_TYPE_TIMESTAMP, 0, 2 * self.frames, &self.ticks, 0);
                list.ResourceBarrier(&self.transitions([WRITABLE, D3D12_RESOURCE_STATE_COMMON]));
            }
        }
    }
}
