//! The game on Direct3D 12.

#[path = "d3d12_draw.rs"]
mod draw;

use std::{
    mem::ManuallyDrop,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use windows::{
    Win32::{
        Foundation::HANDLE,
        Graphics::{Direct3D::D3D_FEATURE_LEVEL_11_0, Direct3D12::*, Dxgi::Common::*},
        System::{Diagnostics::ToolHelp::*, Threading::*},
    },
    core::Interface,
};

use self::draw::Painter;
use crate::{
    Convention,
    ngx::{D3d12, VERSION},
    picture::{Format, Mapped, Picture, Size},
};

const STAMPS: u32 = 16;

pub struct Gpu {
    device: ID3D12Device,
    queue: ID3D12CommandQueue,
    /// One that the queue signals, and one that the CPU does.
    fences: [ID3D12Fence; 2],
    signalled: AtomicU64,
    painter: OnceLock<Painter>,
    pub is_warm: AtomicBool,
}

pub struct Texture {
    pub size: Size,
    format: Format,
    raw: ID3D12Resource,
    state: D3D12_RESOURCE_STATES,
}

impl Texture {
    pub fn parameter(&self) -> D3d12 {
        D3d12(self.raw.as_raw())
    }
}

fn lend(resource: &ID3D12Resource) -> ManuallyDrop<Option<ID3D12Resource>> {
    unsafe { std::mem::transmute_copy(resource) }
}

impl Gpu {
    pub fn new(_: &[Convention]) -> Self {
        let mut device = None;
        unsafe {
            D3D12CreateDevice(None, D3D_FEATURE_LEVEL_11_0, &mut device).unwrap();
            let device: ID3D12Device = device.unwrap();
            let fences = [(); 2].map(|()| device.CreateFence(0, D3D12_FENCE_FLAG_NONE).unwrap());
            // Wine's own Direct3D 12 unloads this and then calls it, as its last device goes.
            std::mem::forget(libloading::Library::new("winevulkan.dll"));
            Self {
                queue: device.CreateCommandQueue(&Default::default()).unwrap(),
                fences,
                device,
                signalled: 0.into(),
                painter: OnceLock::new(),
                is_warm: false.into(),
            }
        }
    }

    pub fn raw(&self) -> usize {
        self.device.as_raw() as usize
    }

    /// Each entry point that initialises NGX, with its arguments.
    pub fn initialisers(&self) -> Vec<(&'static str, Vec<usize>)> {
        let rest = [windows::core::w!(".").as_ptr() as usize, self.raw(), VERSION];
        let project = [c"a0f57b54-1daf-4934-90ae-c4035c19df04".as_ptr() as usize, 0, c"1".as_ptr() as usize];
        vec![
            ("Init_Ext", [&[1][..], &rest].concat()),
            ("Init", [&[1][..], &rest].concat()),
            ("Init_ProjectID", [project, rest].concat()),
        ]
    }

    fn resource(
        &self,
        heap: D3D12_HEAP_TYPE,
        desc: D3D12_RESOURCE_DESC,
        state: D3D12_RESOURCE_STATES,
    ) -> ID3D12Resource {
        let desc = D3D12_RESOURCE_DESC {
            DepthOrArraySize: 1,
            MipLevels: 1,
            SampleDesc: DXGI_SAMPLE_DESC { Count: 1, Quality: 0 },
            ..desc
        };
        let (heap, mut made) = (D3D12_HEAP_PROPERTIES { Type: heap, ..Default::default() }, None);
        unsafe { self.device.CreateCommittedResource(&heap, D3D12_HEAP_FLAG_NONE, &desc, state, None, &mut made) }
            .unwrap();
        made.unwrap()
    }

    /// With its mapped address.
    fn buffer(&self, bytes: u64, is_upload: bool) -> (ID3D12Resource, usize) {
        let (dimension, layout) = (D3D12_RESOURCE_DIMENSION_BUFFER, D3D12_TEXTURE_LAYOUT_ROW_MAJOR);
        let desc =
            D3D12_RESOURCE_DESC { Dimension: dimension, Width: bytes, Height: 1, Layout: layout, ..Default::default() };
        let buffer = match is_upload {
            true => self.resource(D3D12_HEAP_TYPE_UPLOAD, desc, D3D12_RESOURCE_STATE_GENERIC_READ),
            false => self.resource(D3D12_HEAP_TYPE_READBACK, desc, D3D12_RESOURCE_STATE_COPY_DEST),
        };
        let mut start = std::ptr::null_mut();
        unsafe { buffer.Map(0, None, Some(&mut start)) }.unwrap();
        (buffer, start as usize)
    }

    fn image(
        &self,
        format: Format,
        size: Size,
        flags: D3D12_RESOURCE_FLAGS,
        state: D3D12_RESOURCE_STATES,
        is_typeless: bool,
    ) -> Texture {
        let names = match format {
            Format::Rgba16 => [DXGI_FORMAT_R16G16B16A16_FLOAT, DXGI_FORMAT_R16G16B16A16_TYPELESS],
            Format::Rgba32 => [DXGI_FORMAT_R32G32B32A32_FLOAT, DXGI_FORMAT_R32G32B32A32_TYPELESS],
            Format::Rg16 => [DXGI_FORMAT_R16G16_FLOAT, DXGI_FORMAT_R16G16_TYPELESS],
            Format::Rg32 => [DXGI_FORMAT_R32G32_FLOAT, DXGI_FORMAT_R32G32_TYPELESS],
            Format::R32 => [DXGI_FORMAT_R32_FLOAT, DXGI_FORMAT_R32_TYPELESS],
            Format::Depth => [DXGI_FORMAT_D32_FLOAT, DXGI_FORMAT_R32_TYPELESS],
        };
        let (dimension, stored_format) = (D3D12_RESOURCE_DIMENSION_TEXTURE2D, names[usize::from(is_typeless)]);
        let desc = D3D12_RESOURCE_DESC {
            Dimension: dimension,
            Width: size[0].into(),
            Height: size[1],
            Format: stored_format,
            Flags: flags,
            ..Default::default()
        };
        Texture { size, format, raw: self.resource(D3D12_HEAP_TYPE_DEFAULT, desc, state), state }
    }

    pub fn texture(&self, format: Format, size: Size, is_output: bool, is_bare: bool) -> Texture {
        let (flags, state) = match (is_output, format) {
            (true, _) => (D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS, D3D12_RESOURCE_STATE_UNORDERED_ACCESS),
            (_, Format::Depth) => {
                (D3D12_RESOURCE_FLAG_ALLOW_DEPTH_STENCIL, D3D12_RESOURCE_STATE_NON_PIXEL_SHADER_RESOURCE)
            }
            _ => (D3D12_RESOURCE_FLAG_NONE, D3D12_RESOURCE_STATE_NON_PIXEL_SHADER_RESOURCE),
        };
        self.image(format, size, flags, state, is_bare)
    }

    pub fn submit(&self, list: &List, signals_late: bool) {
        let value = self.signalled.fetch_add(1, Ordering::Relaxed) + 1;
        unsafe {
            if signals_late {
                self.queue.Wait(&self.fences[1], value).unwrap();
            }
            self.queue.ExecuteCommandLists(&[Some(list.raw.clone().into())]);
            self.fences[1].Signal(value).unwrap();
            self.queue.Signal(&self.fences[0], value).unwrap();
        }
    }

    pub fn wait(&self) {
        unsafe { self.fences[0].SetEventOnCompletion(self.signalled.load(Ordering::Relaxed), HANDLE::default()) }
            .unwrap();
    }
}

pub struct List<'a> {
    gpu: &'a Gpu,
    raw: ID3D12GraphicsCommandList,
    allocator: ID3D12CommandAllocator,
    /// Of timestamps, and of occlusion.
    queries: [ID3D12QueryHeap; 2],
    stamps: (ID3D12Resource, usize),
    buffers: Vec<ID3D12Resource>,
    painted: Vec<Mapped>,
}

impl<'a> List<'a> {
    pub fn new(gpu: &'a Gpu) -> Self {
        unsafe {
            let allocator = gpu.device.CreateCommandAllocator(D3D12_COMMAND_LIST_TYPE_DIRECT).unwrap();
            let raw = gpu.device.CreateCommandList(0, D3D12_COMMAND_LIST_TYPE_DIRECT, &allocator, None).unwrap();
            let queries = [D3D12_QUERY_HEAP_TYPE_TIMESTAMP, D3D12_QUERY_HEAP_TYPE_OCCLUSION].map(|kind| {
                let mut made = None;
                gpu.device
                    .CreateQueryHeap(&D3D12_QUERY_HEAP_DESC { Type: kind, Count: STAMPS, NodeMask: 0 }, &mut made)
                    .unwrap();
                made.unwrap()
            });
            Self {
                gpu,
                raw,
                allocator,
                queries,
                stamps: gpu.buffer(8 * u64::from(STAMPS), false),
                buffers: Vec::new(),
                painted: Vec::new(),
            }
        }
    }

    pub fn reset(mut self) -> Self {
        unsafe { self.allocator.Reset().and_then(|()| self.raw.Reset(&self.allocator, None)) }.unwrap();
        self.buffers.clear();
        self.painted.clear();
        self
    }

    pub fn raw(&self) -> usize {
        self.raw.as_raw() as usize
    }

    pub fn close(&self) {
        unsafe { self.raw.Close() }.unwrap();
    }

    fn change(&self, texture: &Texture, before: D3D12_RESOURCE_STATES, after: D3D12_RESOURCE_STATES) {
        let change = D3D12_RESOURCE_TRANSITION_BARRIER {
            pResource: lend(&texture.raw),
            Subresource: 0,
            StateBefore: before,
            StateAfter: after,
        };
        let change = D3D12_RESOURCE_BARRIER_0 { Transition: ManuallyDrop::new(change) };
        unsafe { self.raw.ResourceBarrier(&[D3D12_RESOURCE_BARRIER { Anonymous: change, ..Default::default() }]) };
    }

    fn copy(&mut self, texture: &Texture, is_upload: bool) -> Mapped {
        let (mut rows, mut bytes) = (D3D12_PLACED_SUBRESOURCE_FOOTPRINT::default(), 0);
        unsafe {
            self.gpu.device.GetCopyableFootprints(
                &texture.raw.GetDesc(),
                0,
                1,
                0,
                Some(&mut rows),
                None,
                None,
                Some(&mut bytes),
            );
            let (buffer, start) = self.gpu.buffer(bytes, is_upload);
            let (kind, place) =
                (D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT, D3D12_TEXTURE_COPY_LOCATION_0 { PlacedFootprint: rows });
            let linear = D3D12_TEXTURE_COPY_LOCATION { pResource: lend(&buffer), Type: kind, Anonymous: place };
            let image = D3D12_TEXTURE_COPY_LOCATION { pResource: lend(&texture.raw), ..Default::default() };
            let (state, to, from) = match is_upload {
                true => (D3D12_RESOURCE_STATE_COPY_DEST, image, linear),
                false => (D3D12_RESOURCE_STATE_COPY_SOURCE, linear, image),
            };
            self.change(texture, texture.state, state);
            self.raw.CopyTextureRegion(&to, 0, 0, 0, &from, None);
            self.change(texture, state, texture.state);
            self.buffers.push(buffer);
            Mapped { start, pitch: rows.Footprint.RowPitch as usize, size: texture.size, format: texture.format }
        }
    }

    pub fn upload(&mut self, texture: &Texture, picture: &Picture) {
        self.copy(texture, true).write(picture);
    }

    pub fn download(&mut self, texture: &Texture) -> Mapped {
        self.copy(texture, false)
    }

    pub fn around(&mut self, conventions: &[Convention], evaluate: impl FnOnce(&Self)) {
        let has = |convention| conventions.contains(&convention);
        let painter = has(Convention::KeptBindings).then(|| self.gpu.painter.get_or_init(|| Painter::new(self.gpu)));
        unsafe {
            painter.inspect(|painter| painter.bind(&self.raw));
            if has(Convention::Query) {
                self.raw.BeginQuery(&self.queries[1], D3D12_QUERY_TYPE_OCCLUSION, 0);
            }
            if has(Convention::Predication) {
                let (flag, start) = self.gpu.buffer(8, true);
                (start as *mut u64).write(1);
                self.raw.SetPredication(&*self.buffers.push_mut(flag), 0, D3D12_PREDICATION_OP_EQUAL_ZERO);
            }
            evaluate(self);
            if has(Convention::Predication) {
                self.raw.SetPredication(None, 0, D3D12_PREDICATION_OP_EQUAL_ZERO);
            }
            if has(Convention::Query) {
                self.raw.EndQuery(&self.queries[1], D3D12_QUERY_TYPE_OCCLUSION, 0);
            }
        }
        // Only a list that began after the work was ready has its bindings restored.
        if let Some(painter) = painter.filter(|_| self.gpu.is_warm.load(Ordering::Relaxed)) {
            painter.draw(&self.raw);
            let painted = self.download(&painter.target);
            self.painted.push(painted);
        }
    }

    /// Looks at what was drawn after the evaluations.
    pub fn check(&self) {
        assert_eq!(self.painted.is_empty(), self.gpu.painter.get().is_none());
        self.painted.iter().for_each(|painted| Painter::check(&painted.read()));
    }

    pub fn stamp(&self, index: u32) {
        unsafe {
            self.raw.EndQuery(&self.queries[0], D3D12_QUERY_TYPE_TIMESTAMP, index);
            if index + 1 == STAMPS {
                self.raw.ResolveQueryData(&self.queries[0], D3D12_QUERY_TYPE_TIMESTAMP, 0, STAMPS, &self.stamps.0, 0);
            }
        }
    }

    pub fn stamps_us(&self, count: usize) -> Vec<f64> {
        let (ticks, rate) = unsafe {
            (
                std::slice::from_raw_parts(self.stamps.1 as *const u64, count),
                self.gpu.queue.GetTimestampFrequency().unwrap(),
            )
        };
        ticks.iter().map(|tick| (tick - ticks[0]) as f64 * 1e6 / rate as f64).collect()
    }
}

pub fn thread_names() -> Vec<String> {
    let (mut names, mut entry) =
        (Vec::new(), THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() });
    unsafe {
        let snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0).unwrap();
        Thread32First(snapshot, &mut entry).unwrap();
        loop {
            let thread = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, false, entry.th32ThreadID).ok();
            let ours = thread.filter(|_| entry.th32OwnerProcessID == std::process::id());
            names.extend(ours.and_then(|ours| GetThreadDescription(ours).ok()?.to_string().ok()));
            if Thread32Next(snapshot, &mut entry).is_err() {
                return names;
            }
        }
    }
}
