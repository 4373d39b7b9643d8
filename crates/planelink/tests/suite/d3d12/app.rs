//! The suite as a Direct3D 12 application. The cases ask for usage and layouts in Vulkan's words, translated here.

use std::{cell::RefCell, mem::ManuallyDrop};

pub use planelink::d3d12::{Headless, HeadlessBuilder, Texture};
use planelink::{
    Commands, Format,
    d3d12::{self, Buffer, State, TextureDesc},
    vulkan::ash::vk::{self, ImageLayout as Layout, ImageUsageFlags as Usage},
};
use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use crate::machine::Machine;

pub const TRANSFERS: Usage = Usage::from_raw(3);

pub const HAS_INTEGER_VIEWS: bool = false;

pub fn exact_texture(gpu: &Headless, format: Format, width: u32, height: u32) -> planelink::Result<Texture> {
    gpu.texture(format, width, height)
}

pub struct App<'a> {
    gpu: &'a Headless,
    pub device: ID3D12Device,
    pub queue: ID3D12CommandQueue,
    /// Released once the queue is idle.
    objects: RefCell<Vec<ID3D12DeviceChild>>,
}

/// A command list that its [`App`] keeps alive.
#[derive(Clone, Copy)]
pub struct List(*mut std::ffi::c_void);

impl From<List> for Commands {
    fn from(list: List) -> Self {
        d3d12::commands(list.0)
    }
}

impl List {
    pub fn raw(self) -> ID3D12GraphicsCommandList {
        object(self.0)
    }
}

pub fn object<T: Interface>(raw: *mut std::ffi::c_void) -> T {
    // SAFETY: the cases pass live objects of the type that they ask for.
    unsafe { T::from_raw_borrowed(&raw) }.unwrap().clone()
}

/// A texture with three mip levels and two layers.
#[derive(Clone, Copy)]
pub struct Image(TextureDesc);

impl Image {
    /// A link reads the usage off the resource.
    pub fn desc(&self, _: Usage) -> Self {
        *self
    }

    /// A frame always returns a texture to the state that it found it in.
    pub fn layouts(self, _: Layout, _: Layout) -> Self {
        self
    }

    pub fn integer_views(self, allowed: bool) -> Self {
        assert!(!allowed, "Direct3D 12 has no views of another texel layout");
        self
    }

    pub fn mip_level(self, level: u32) -> Self {
        Self(self.0.mip_level(level))
    }

    pub fn layer(self, layer: u32) -> Self {
        Self(self.0.layer(layer))
    }
}

pub struct BufferDesc(Buffer, Option<u32>);

impl BufferDesc {
    pub fn pitch(self, bytes: u32) -> Self {
        Self(self.0, Some(bytes))
    }
}

pub fn lend(resource: &ID3D12Resource) -> ManuallyDrop<Option<ID3D12Resource>> {
    // SAFETY: both types are one interface pointer, and the copy is never released.
    unsafe { std::mem::transmute_copy(resource) }
}

/// Records `commands` while each resource is out of the common state and in the one that goes with it.
pub fn in_states(list: List, resources: [(&ID3D12Resource, D3D12_RESOURCE_STATES); 2], commands: impl FnOnce()) {
    let barriers = |entering: bool| {
        resources.map(|(resource, state)| {
            let [before, after] = if entering { [Default::default(), state] } else { [state, Default::default()] };
            let transition = D3D12_RESOURCE_TRANSITION_BARRIER {
                pResource: lend(resource),
                Subresource: D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES,
                StateBefore: before,
                StateAfter: after,
            };
            let transition = D3D12_RESOURCE_BARRIER_0 { Transition: ManuallyDrop::new(transition) };
            D3D12_RESOURCE_BARRIER { Anonymous: transition, ..Default::default() }
        })
    };
    // SAFETY: the list is open, and the resources rest in the common state.
    let change = |entering| unsafe { list.raw().ResourceBarrier(&barriers(entering)) };
    change(true);
    commands();
    change(false);
}

impl<'a> App<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        let gpu = &machine.gpu;
        Self { gpu, device: object(gpu.raw_device()), queue: object(gpu.raw_queue()), objects: RefCell::default() }
    }

    fn keep<T: Interface>(&self, object: T) -> T {
        self.objects.borrow_mut().push(object.cast().unwrap());
        object
    }

    /// The device's own description of a texture that allows all that the format has.
    fn widest(&self, format: Format) -> D3D12_RESOURCE_DESC {
        // SAFETY: the call only reads.
        unsafe { object::<ID3D12Resource>(self.gpu.texture(format, 1, 1).unwrap().raw()).GetDesc() }
    }

    pub fn supports(&self, format: Format, feature: vk::FormatFeatureFlags) -> bool {
        assert_eq!(feature, vk::FormatFeatureFlags::STORAGE_IMAGE);
        self.widest(format).Flags.contains(D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS)
    }

    pub fn image(
        &self,
        format: Format,
        [width, height]: [u32; 2],
        usage: Usage,
        _: vk::ImageCreateFlags,
        layout: Layout,
    ) -> Image {
        let (flags, general) = match usage.contains(Usage::STORAGE) {
            _ if format.is_depth() && usage == TRANSFERS => (
                D3D12_RESOURCE_FLAG_ALLOW_DEPTH_STENCIL | D3D12_RESOURCE_FLAG_DENY_SHADER_RESOURCE,
                D3D12_RESOURCE_STATE_DEPTH_WRITE,
            ),
            _ if format.is_depth() => (D3D12_RESOURCE_FLAG_ALLOW_DEPTH_STENCIL, D3D12_RESOURCE_STATE_DEPTH_WRITE),
            true => (D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS, D3D12_RESOURCE_STATE_UNORDERED_ACCESS),
            false => (D3D12_RESOURCE_FLAG_NONE, D3D12_RESOURCE_STATE_COMMON),
        };
        let state = match layout {
            Layout::SHADER_READ_ONLY_OPTIMAL => D3D12_RESOURCE_STATE_ALL_SHADER_RESOURCE,
            Layout::TRANSFER_SRC_OPTIMAL => D3D12_RESOURCE_STATE_COPY_SOURCE,
            Layout::TRANSFER_DST_OPTIMAL => D3D12_RESOURCE_STATE_COPY_DEST,
            _ => general,
        };
        let desc = D3D12_RESOURCE_DESC {
            Width: width.into(),
            Height: height,
            MipLevels: 3,
            DepthOrArraySize: 2,
            Flags: flags,
            ..self.widest(format)
        };
        let (heap, mut raw) =
            (D3D12_HEAP_PROPERTIES { Type: D3D12_HEAP_TYPE_DEFAULT, ..Default::default() }, None::<ID3D12Resource>);
        // SAFETY: the runtime checks the description.
        unsafe { self.device.CreateCommittedResource(&heap, D3D12_HEAP_FLAG_NONE, &desc, state, None, &mut raw) }
            .unwrap();
        Image(TextureDesc::new(self.keep(raw.unwrap()).as_raw(), State::Legacy(state.0)))
    }

    pub fn wrap(&self, image: Image) -> Texture {
        // SAFETY: the texture is this application's, and stays in the state that it was created in.
        unsafe { self.gpu.device().wrap_texture(image.0) }.unwrap()
    }

    pub fn buffer(&self, bytes: u64, _: vk::BufferUsageFlags) -> BufferDesc {
        BufferDesc(self.gpu.buffer(bytes, None).unwrap(), None)
    }

    pub fn wrap_buffer(&self, BufferDesc(buffer, pitch): BufferDesc) -> Buffer {
        // SAFETY: a buffer is in this state between submissions.
        unsafe { self.gpu.device().wrap_buffer(d3d12::BufferDesc::new(buffer.raw(), State::COMMON).pitch(pitch)) }
            .unwrap()
    }

    /// `None` under Wine, where no buffer can be shared.
    pub fn shared_buffer(&self, bytes: u64) -> Option<Buffer> {
        (!planelink::driver::wine::is_present())
            .then(|| self.gpu.device().shared_buffer(d3d12::SharedBufferDesc::new(bytes)).unwrap())
    }

    pub fn fence(&self) -> ID3D12Fence {
        // SAFETY: the call takes only numbers.
        self.keep(unsafe { self.device.CreateFence(0, D3D12_FENCE_FLAG_NONE) }.unwrap())
    }

    /// Records a new command list, and closes it.
    pub fn record<T>(&self, record: impl FnOnce(List) -> T) -> (List, T) {
        let kind = D3D12_COMMAND_LIST_TYPE_DIRECT;
        // SAFETY: the list has the allocator to itself.
        unsafe {
            let allocator: ID3D12CommandAllocator = self.keep(self.device.CreateCommandAllocator(kind).unwrap());
            let list: ID3D12GraphicsCommandList =
                self.keep(self.device.CreateCommandList(0, kind, &allocator, None).unwrap());
            let result = record(List(list.as_raw()));
            list.Close().unwrap();
            (List(list.as_raw()), result)
        }
    }

    pub fn submit(&self, list: List) {
        // SAFETY: the list came from `record`.
        unsafe { self.queue.ExecuteCommandLists(&[Some(list.raw().into())]) };
    }

    /// Every command of this application has its own transitions, which leave nothing to wait for.
    pub fn barrier(&self, _: List, _: &[()]) {}

    /// Copies one texture in the common state to another, as a renderer's pass would write or read it.
    pub fn copy(&self, list: List, from: &Texture, to: &Texture) {
        let [from, to] = [from, to].map(|texture| self.keep(object::<ID3D12Resource>(texture.raw())));
        let states = [(&from, D3D12_RESOURCE_STATE_COPY_SOURCE), (&to, D3D12_RESOURCE_STATE_COPY_DEST)];
        // SAFETY: the list is open, and the textures are alike.
        in_states(list, states, || unsafe { list.raw().CopyResource(&to, &from) });
    }
}

impl Drop for App<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return std::mem::forget(self.objects.take());
        }
        self.gpu.read(&self.gpu.buffer(4, None).unwrap()).unwrap().wait().unwrap();
    }
}
