//! The Direct3D 12 side, on Windows and under Proton.

use planelink::d3d12::{
    self, Buffer, BufferDesc, Device, DeviceDesc, Export, SharedBufferDesc, State, Texture, TextureDesc,
};

use crate::{
    boundary::{create, give, prefixed, read, required, reserved},
    device::{planelink_bool, planelink_device, planelink_resource},
    error::{Failure, Outcome, planelink_result},
    format::{format_of, planelink_format},
};

/// cbindgen:ignore
pub struct ID3D12Device;
/// cbindgen:ignore
pub struct ID3D12CommandQueue;
/// cbindgen:ignore
pub struct ID3D12Resource;

/// A `PLANELINK_D3D12_EXPORT_`: a way to share memory on Windows.
pub type planelink_d3d12_export = u32;

/// Each way in turn, unless the environment variable `PLANELINK_D3D12_EXPORT` forces one.
pub const PLANELINK_D3D12_EXPORT_AUTO: planelink_d3d12_export = 0;
/// A shared committed resource.
pub const PLANELINK_D3D12_EXPORT_COMMITTED: planelink_d3d12_export = 1;
/// A shared heap with a placed buffer.
pub const PLANELINK_D3D12_EXPORT_HEAP: planelink_d3d12_export = 2;
/// A shared resource of a private device on the same adapter, opened on the application's.
pub const PLANELINK_D3D12_EXPORT_PRIVATE_DEVICE: planelink_d3d12_export = 3;

/// Describes a device and one of its direct or compute queues.
#[repr(C)]
pub struct planelink_d3d12_device_desc {
    pub struct_size: usize,
    pub device: *mut ID3D12Device,
    pub queue: *mut ID3D12CommandQueue,
    pub export_way: planelink_d3d12_export,
    /// Leaves vkd3d-proton's Vulkan objects alone, for an application whose objects some layer wraps. Only
    /// `host+worker` is left under Proton then.
    pub forbid_vulkan_interop: planelink_bool,
}
prefixed!(planelink_d3d12_device_desc);

/// The state that a resource is in where a frame's commands are recorded or submitted, and is left in.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct planelink_d3d12_state {
    /// A `D3D12_RESOURCE_STATES`, unless `enhanced` is set.
    pub legacy: u32,
    /// The three fields below are the `After` side of the resource's last enhanced barrier.
    pub enhanced: planelink_bool,
    /// A `D3D12_BARRIER_LAYOUT`. A buffer has none, and ignores it.
    pub layout: u32,
    /// A `D3D12_BARRIER_ACCESS`.
    pub access: u32,
    /// A `D3D12_BARRIER_SYNC`.
    pub sync: u32,
}

/// Describes one mip level of one layer of the application's 2D texture.
#[repr(C)]
pub struct planelink_d3d12_texture_desc {
    pub struct_size: usize,
    pub resource: *mut ID3D12Resource,
    pub state: planelink_d3d12_state,
    /// How to read a typeless texture. It is needed where the channels have 16 bits, and for `R32_TYPELESS`, unless the
    /// texture allows a depth-stencil view. Channels of 8 bits are UNORM by default.
    pub format: planelink_format,
    pub mip_level: u32,
    pub layer: u32,
}
prefixed!(planelink_d3d12_texture_desc);

/// Describes a texture to create for both sides.
#[repr(C)]
pub struct planelink_d3d12_shared_texture_desc {
    pub struct_size: usize,
    pub format: planelink_format,
    pub width: u32,
    pub height: u32,
    /// Must be 0.
    pub reserved: u32,
}
prefixed!(planelink_d3d12_shared_texture_desc);

/// Describes one of the application's buffers.
#[repr(C)]
pub struct planelink_d3d12_buffer_desc {
    pub struct_size: usize,
    pub resource: *mut ID3D12Resource,
    pub state: planelink_d3d12_state,
    /// The bytes from one row to the next. By default rows are as wide as the plane.
    pub pitch: u32,
}
prefixed!(planelink_d3d12_buffer_desc);

/// Describes a buffer to create for both sides.
#[repr(C)]
pub struct planelink_d3d12_shared_buffer_desc {
    pub struct_size: usize,
    pub bytes: u64,
    /// The bytes from one row to the next. By default rows are as wide as the plane.
    pub pitch: u32,
    /// Must be 0.
    pub reserved: u32,
}
prefixed!(planelink_d3d12_shared_buffer_desc);

impl From<planelink_d3d12_state> for State {
    fn from(planelink_d3d12_state { legacy, enhanced, layout, access, sync }: planelink_d3d12_state) -> Self {
        match enhanced {
            0 => Self::Legacy(legacy as i32),
            _ => Self::Enhanced { layout: layout as i32, access: access as i32, sync: sync as i32 },
        }
    }
}

fn export_of(code: planelink_d3d12_export) -> Outcome<Option<Export>> {
    match code {
        PLANELINK_D3D12_EXPORT_AUTO => Ok(None),
        PLANELINK_D3D12_EXPORT_COMMITTED => Ok(Some(Export::Committed)),
        PLANELINK_D3D12_EXPORT_HEAP => Ok(Some(Export::Heap)),
        PLANELINK_D3D12_EXPORT_PRIVATE_DEVICE => Ok(Some(Export::PrivateDevice)),
        other => Err(Failure::invalid(format!("{other} is not a planelink_d3d12_export"))),
    }
}

fn unless_zero(value: u32) -> Option<u32> {
    (value != 0).then_some(value)
}

/// Takes references to the device and the queue. Under Proton, the queue and all resources and command lists must be
/// vkd3d-proton's own objects, and not another layer's wrappers around them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_d3d12_device_create(
    desc: *const planelink_d3d12_device_desc,
    device: *mut *mut planelink_device,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(device, "device", || {
            let desc = read(desc)?;
            let described = DeviceDesc::new(desc.device.cast(), desc.queue.cast())
                .export(export_of(desc.export_way)?)
                .vulkan_interop(desc.forbid_vulkan_interop == 0);
            Ok(planelink_device::new(Device::new(described)?, Device::info, Device::link, d3d12::commands))
        })
    }
}

/// Whether links work on vkd3d-proton's Vulkan device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_d3d12_device_is_proton(
    device: Option<&planelink_device>,
    is_proton: *mut planelink_bool,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(is_proton, "is_proton", || Ok(planelink_device::of_api::<Device>(device)?.is_proton().into())) }
}

/// Wraps one of the application's textures, and takes a reference to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_d3d12_wrap_texture(
    device: Option<&planelink_device>,
    desc: *const planelink_d3d12_texture_desc,
    texture: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(texture, "texture", || {
            let (device, desc) = (planelink_device::of_api::<Device>(device)?, read(desc)?);
            let described = TextureDesc::new(desc.resource.cast(), desc.state.into())
                .format(unless_zero(desc.format).map(format_of).transpose()?)
                .mip_level(desc.mip_level)
                .layer(desc.layer);
            Ok(planelink_resource::new(device.wrap_texture(described)?))
        })
    }
}

/// Creates a texture that the work uses in place on the `image` routes of Windows. It is in the common state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_d3d12_shared_texture(
    device: Option<&planelink_device>,
    desc: *const planelink_d3d12_shared_texture_desc,
    texture: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(texture, "texture", || {
            let (device, desc) = (planelink_device::of_api::<Device>(device)?, read(desc)?);
            reserved(desc.reserved)?;
            Ok(planelink_resource::new(device.shared_texture(format_of(desc.format)?, desc.width, desc.height)?))
        })
    }
}

/// Another handle to the same texture and cached views, in another state around a frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_d3d12_texture_with_state(
    texture: Option<&planelink_resource>,
    state: Option<&planelink_d3d12_state>,
    other: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(other, "other", || {
            let texture = planelink_resource::of_kind::<Texture>(texture, "texture")?;
            Ok(planelink_resource::new(texture.with_state((*required(state, "state")?).into())?))
        })
    }
}

/// The format for a texture's plane. Where vkd3d-proton keeps 24-bit depth as 32-bit floats, it is the latter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_d3d12_texture_format(
    texture: Option<&planelink_resource>,
    format: *mut planelink_format,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        give(format, "format", || Ok(planelink_resource::of_kind::<Texture>(texture, "texture")?.format() as u32))
    }
}

/// A texture's `ID3D12Resource`, with no reference added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_d3d12_texture_raw(
    texture: Option<&planelink_resource>,
    raw: *mut *mut ID3D12Resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(raw, "raw", || Ok(planelink_resource::of_kind::<Texture>(texture, "texture")?.raw().cast())) }
}

/// Wraps one of the application's buffers, and takes a reference to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_d3d12_wrap_buffer(
    device: Option<&planelink_device>,
    desc: *const planelink_d3d12_buffer_desc,
    buffer: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(buffer, "buffer", || {
            let (device, desc) = (planelink_device::of_api::<Device>(device)?, read(desc)?);
            let wrapped = device
                .wrap_buffer(BufferDesc::new(desc.resource.cast(), desc.state.into()).pitch(unless_zero(desc.pitch)))?;
            Ok(planelink_resource::new(wrapped))
        })
    }
}

/// Creates a buffer that the work uses in place on the `buffer` routes of Windows. It is in the common state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_d3d12_shared_buffer(
    device: Option<&planelink_device>,
    desc: *const planelink_d3d12_shared_buffer_desc,
    buffer: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(buffer, "buffer", || {
            let (device, desc) = (planelink_device::of_api::<Device>(device)?, read(desc)?);
            reserved(desc.reserved)?;
            let described = SharedBufferDesc::new(desc.bytes).pitch(unless_zero(desc.pitch));
            Ok(planelink_resource::new(device.shared_buffer(described)?))
        })
    }
}

/// A buffer's `ID3D12Resource`, with no reference added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_d3d12_buffer_raw(
    buffer: Option<&planelink_resource>,
    raw: *mut *mut ID3D12Resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(raw, "raw", || Ok(planelink_resource::of_kind::<Buffer>(buffer, "buffer")?.raw().cast())) }
}
