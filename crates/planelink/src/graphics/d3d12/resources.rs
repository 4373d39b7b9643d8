//! Textures and buffers that can be bound to planes: the application's own, and shared ones.

use std::{
    ffi::c_void,
    fmt,
    sync::{Arc, atomic::AtomicBool},
};

use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use super::{Device, State, com, device::Backend, fence::Queue, formats, state::Held, transfer::Subresource};
use crate::{Error, Format, Resource, Result, resource::Extent};

/// Describes one mip level of one layer of the application's 2D texture, with one sample to a texel.
#[derive(Clone, Copy, Debug)]
pub struct TextureDesc {
    resource: *mut c_void,
    state: State,
    format: Option<Format>,
    mip_level: u32,
    layer: u32,
}

impl TextureDesc {
    /// An `ID3D12Resource`, which is in `state` around each frame.
    pub fn new(resource: *mut c_void, state: State) -> Self {
        Self { resource, state, format: None, mip_level: 0, layer: 0 }
    }

    /// How to read a typeless texture. It is needed where the channels have 16 bits, and for `R32_TYPELESS`, unless the
    /// texture allows a depth-stencil view. Channels of 8 bits are UNORM by default.
    #[must_use]
    pub fn format(mut self, format: impl Into<Option<Format>>) -> Self {
        self.format = format.into();
        self
    }

    /// The mip level to use.
    #[must_use]
    pub fn mip_level(mut self, level: u32) -> Self {
        self.mip_level = level;
        self
    }

    /// The array layer to use.
    #[must_use]
    pub fn layer(mut self, layer: u32) -> Self {
        self.layer = layer;
        self
    }
}

/// Describes one of the application's buffers.
#[derive(Clone, Copy, Debug)]
pub struct BufferDesc {
    resource: *mut c_void,
    state: State,
    pitch: Option<u32>,
}

impl BufferDesc {
    /// An `ID3D12Resource`, which is in `state` around each frame.
    pub fn new(resource: *mut c_void, state: State) -> Self {
        Self { resource, state, pitch: None }
    }

    /// The bytes from one row to the next. By default rows are as wide as the plane.
    #[must_use]
    pub fn pitch(mut self, bytes: impl Into<Option<u32>>) -> Self {
        self.pitch = bytes.into();
        self
    }
}

/// Describes a buffer to create for both sides.
#[derive(Clone, Copy, Debug)]
pub struct SharedBufferDesc {
    bytes: u64,
    pitch: Option<u32>,
}

impl SharedBufferDesc {
    /// A buffer of `bytes` in GPU memory.
    pub fn new(bytes: u64) -> Self {
        Self { bytes, pitch: None }
    }

    /// The bytes from one row to the next. By default rows are as wide as the plane.
    #[must_use]
    pub fn pitch(mut self, bytes: impl Into<Option<u32>>) -> Self {
        self.pitch = bytes.into();
        self
    }
}

/// The Direct3D 12 resource behind a [`Resource`], whichever side works on it.
pub(super) struct Subject {
    pub queue: Arc<Queue>,
    pub raw: ID3D12Resource,
    /// `None` for a buffer.
    pub subresource: Option<Subresource>,
    /// The state that it was wrapped or created with.
    pub state: State,
    /// Whether vkd3d-proton is known to have seen it in a submitted command list.
    pub introduced: AtomicBool,
}

impl Subject {
    pub fn of(resource: &Resource) -> Option<&Self> {
        resource.shared.owner.get()?.downcast_ref()
    }

    pub fn attach(
        to: &Resource,
        queue: &Arc<Queue>,
        raw: &ID3D12Resource,
        subresource: Option<Subresource>,
        state: State,
    ) {
        let subject = Self { queue: queue.clone(), raw: raw.clone(), subresource, state, introduced: false.into() };
        to.shared.owner.get_or_init(|| Box::new(subject));
    }

    pub fn held(&self, state: State) -> Held<'_> {
        Held { resource: &self.raw, subresource: self.subresource.map(|subresource| subresource.index), state }
    }
}

/// A Direct3D 12 texture that can be bound to a plane. It holds a reference to the resource.
#[derive(Clone)]
pub struct Texture {
    resource: Resource,
    device: Device,
    raw: ID3D12Resource,
    format: Format,
    size: [u32; 2],
}

/// A Direct3D 12 buffer that can be bound to a plane, which gives its bytes a format and a shape.
#[derive(Clone)]
pub struct Buffer {
    resource: Resource,
    raw: ID3D12Resource,
    bytes: u64,
}

const NO_SHARED_RESOURCES: &str = "vkd3d-proton cannot share its resources; wrap an ordinary one";

impl Device {
    /// Wraps one of the application's textures.
    ///
    /// # Safety
    /// The pointer is null or a live COM object. It belongs to this device, and is in the described state wherever a
    /// frame's commands that use it are recorded or submitted, and wherever a [`Headless`](super::Headless) moves it.
    pub unsafe fn wrap_texture(&self, desc: TextureDesc) -> Result<Texture> {
        let TextureDesc { state, mip_level, layer, .. } = desc;
        // SAFETY: passed on to the caller.
        let raw: ID3D12Resource = unsafe { com::adopt(desc.resource, "ID3D12Resource") }?;
        // SAFETY: the call only reads.
        let shape = unsafe { raw.GetDesc() };
        let (levels, layers) = (u32::from(shape.MipLevels), u32::from(shape.DepthOrArraySize));
        if shape.Dimension != D3D12_RESOURCE_DIMENSION_TEXTURE2D || shape.SampleDesc.Count != 1 {
            return Err(Error::invalid("the resource is not a 2D texture with one sample to a texel"));
        }
        if mip_level >= levels || layer >= layers {
            let has = format!("the texture has {levels} mip levels and {layers} layers");
            return Err(Error::invalid(format!("{has}, so no level {mip_level} of layer {layer}")));
        }
        self.check(state, true)?;
        let format = formats::of_texture(&shape, desc.format)?;
        let subresource = Subresource::new(&self.queue.device, &shape, format, mip_level + layer * levels)?;
        let resource = match &self.backend {
            Backend::Native(native) => native.wrap(&raw, extent_of(format, &subresource), state),
            // SAFETY: passed on to the caller.
            Backend::Proton(proton) => unsafe { proton.wrap_texture(&raw, format, [mip_level, layer], state) }?,
        };
        self.texture(resource, raw, subresource, state)
    }

    /// Creates a texture that the work uses in place, with no copy, on the `image` routes of Windows.
    ///
    /// It allows render-target views, and unordered access where the format has that. It is in [`State::COMMON`] from
    /// the start and around each frame.
    pub fn shared_texture(&self, format: Format, width: u32, height: u32) -> Result<Texture> {
        let Backend::Native(native) = &self.backend else { return Err(Error::unavailable(NO_SHARED_RESOURCES)) };
        if format.is_depth() {
            return Err(Error::unavailable(
                "a depth texture cannot be shared; wrap an ordinary one, which gets copied",
            ));
        }
        let desc = formats::texture_desc(&self.queue.device, format, width, height)?;
        let subresource = Subresource::new(&self.queue.device, &desc, format, 0)?;
        let (raw, resource) = native.create_shared(&desc, extent_of(format, &subresource), self.export)?;
        self.texture(resource, raw, subresource, State::COMMON)
    }

    /// Wraps one of the application's buffers.
    ///
    /// # Safety
    /// As for [`wrap_texture`](Self::wrap_texture).
    pub unsafe fn wrap_buffer(&self, desc: BufferDesc) -> Result<Buffer> {
        let BufferDesc { resource, state, pitch } = desc;
        // SAFETY: passed on to the caller.
        let raw: ID3D12Resource = unsafe { com::adopt(resource, "ID3D12Resource") }?;
        // SAFETY: the call only reads.
        let D3D12_RESOURCE_DESC { Dimension: D3D12_RESOURCE_DIMENSION_BUFFER, Width: bytes, .. } =
            (unsafe { raw.GetDesc() })
        else {
            return Err(Error::invalid("the resource is not a buffer"));
        };
        self.check(state, false)?;
        let resource = match &self.backend {
            Backend::Native(native) => native.wrap(&raw, Extent::Linear { bytes, pitch }, state),
            // SAFETY: passed on to the caller.
            Backend::Proton(proton) => unsafe { proton.wrap_buffer(&raw, bytes, pitch) }?,
        };
        Subject::attach(&resource, &self.queue, &raw, None, state);
        Ok(Buffer { resource, raw, bytes })
    }

    /// Creates a buffer that the work uses in place, with no copy, on the `buffer` routes of Windows.
    ///
    /// It allows unordered access, and is in [`State::COMMON`] around each frame.
    pub fn shared_buffer(&self, desc: SharedBufferDesc) -> Result<Buffer> {
        let SharedBufferDesc { bytes, pitch } = desc;
        let Backend::Native(native) = &self.backend else { return Err(Error::unavailable(NO_SHARED_RESOURCES)) };
        let (raw, resource) =
            native.create_shared(&com::checked_buffer_desc(bytes)?, Extent::Linear { bytes, pitch }, self.export)?;
        Subject::attach(&resource, &self.queue, &raw, None, State::COMMON);
        Ok(Buffer { resource, raw, bytes })
    }

    fn check(&self, state: State, is_texture: bool) -> Result<()> {
        state.check(is_texture, self.enhanced_barriers)?;
        // Under vkd3d-proton the barriers are Vulkan's, and any queue can make them.
        // SAFETY: the call only reads.
        if self.is_proton() { Ok(()) } else { state.check_queue(is_texture, unsafe { self.queue.raw.GetDesc() }.Type) }
    }

    fn texture(
        &self,
        resource: Resource,
        raw: ID3D12Resource,
        subresource: Subresource,
        state: State,
    ) -> Result<Texture> {
        let Extent::Image { format, width, height } = resource.facts().extent else {
            return Err(Error::invalid("the resource is not a texture"));
        };
        Subject::attach(&resource, &self.queue, &raw, Some(subresource), state);
        Ok(Texture { resource, device: self.clone(), raw, format, size: [width, height] })
    }
}

fn extent_of(format: Format, subresource: &Subresource) -> Extent {
    Extent::Image { format, width: subresource.footprint.Width, height: subresource.footprint.Height }
}

impl Texture {
    /// The same texture, and the same cached views, in another state around a frame.
    ///
    /// # Safety
    /// The state is true for every frame that the result is bound in.
    pub unsafe fn with_state(&self, state: State) -> Result<Self> {
        self.device.check(state, true)?;
        let states = match &self.device.backend {
            Backend::Native(_) => state.pack(),
            // SAFETY: whoever wrapped the texture vouched that it is vkd3d-proton's.
            Backend::Proton(proton) => [unsafe { proton.layout(&self.raw, state) }.as_raw() as u64; 2],
        };
        Ok(Self { resource: Resource { shared: self.resource.shared.clone(), states }, ..self.clone() })
    }

    /// The `ID3D12Resource`, with no reference added.
    pub fn raw(&self) -> *mut c_void {
        self.raw.as_raw()
    }

    /// The format for its plane. Where vkd3d-proton keeps 24-bit depth as 32-bit floats, it is the latter.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The width of the mip level in use.
    pub fn width(&self) -> u32 {
        self.size[0]
    }

    /// The height of the mip level in use.
    pub fn height(&self) -> u32 {
        self.size[1]
    }
}

impl Buffer {
    /// The `ID3D12Resource`, with no reference added.
    pub fn raw(&self) -> *mut c_void {
        self.raw.as_raw()
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// A new handle to a shared buffer's memory, with what importing it takes.
    pub fn export(&self) -> Result<crate::ExportedMemory> {
        self.resource.shared.object.export()
    }
}

impl AsRef<Resource> for Texture {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}

impl AsRef<Resource> for Buffer {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}

impl fmt::Debug for Texture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Texture").field("format", &self.format).field("size", &self.size).finish()
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("raw", &self.raw()).field("bytes", &self.bytes).finish()
    }
}
