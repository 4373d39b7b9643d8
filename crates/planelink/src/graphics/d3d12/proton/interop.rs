//! vkd3d-proton's `ID3D12DXVKInteropDevice1`, which shows the Vulkan objects behind Direct3D 12's.

use std::ffi::{CStr, CString, c_char, c_void};

use ash::vk;
use windows::{
    Win32::Graphics::Direct3D12::*,
    core::{GUID, HRESULT, IUnknown, IUnknown_Vtbl, Interface},
};

use crate::{Result, ShaderFeatures, graphics::d3d12::com::Checked};

const INTEROP_DEVICE_1: GUID = GUID::from_u128(0x902d8115_59eb_4406_9518_fe00f991ee65);
/// `ID3D12DeviceExt`, which every vkd3d-proton since 2.5 has.
const DEVICE_EXT: GUID = GUID::from_u128(0x11ea7a1a_0f6a_49bf_b612_3e30f8e201dd);

type Object = *mut c_void;

#[repr(C)]
struct Methods {
    unknown: IUnknown_Vtbl,
    adapter: usize,
    instance_extensions: usize,
    device_extensions: unsafe extern "system" fn(Object, &mut u32, *mut *const c_char) -> HRESULT,
    features: unsafe extern "system" fn(Object, &mut *const vk::PhysicalDeviceFeatures2<'static>) -> HRESULT,
    handles: unsafe extern "system" fn(Object, &mut vk::Instance, &mut vk::PhysicalDevice, &mut vk::Device) -> HRESULT,
    queue: unsafe extern "system" fn(Object, Object, &mut vk::Queue, &mut u32) -> HRESULT,
    layout: unsafe extern "system" fn(Object, Object, D3D12_RESOURCE_STATES, &mut vk::ImageLayout),
    resource_without_format: usize,
    lock_queue: unsafe extern "system" fn(Object, Object) -> HRESULT,
    unlock_queue: unsafe extern "system" fn(Object, Object) -> HRESULT,
    resource: unsafe extern "system" fn(Object, Object, &mut u64, &mut u64, &mut vk::Format) -> HRESULT,
    create_queue: usize,
    create_allocator: usize,
    begin: unsafe extern "system" fn(Object, Object, &mut vk::CommandBuffer) -> HRESULT,
    end: unsafe extern "system" fn(Object, Object) -> HRESULT,
}

fn query(device: &ID3D12Device, id: &GUID) -> Option<IUnknown> {
    let mut object = None::<IUnknown>;
    // SAFETY: every interface starts as `IUnknown`, and a failed query leaves null.
    let _ = unsafe { device.query(id, (&raw mut object).cast()) };
    object
}

/// Whether the device is vkd3d-proton's, of any version.
pub(in crate::graphics::d3d12) fn is_vkd3d_proton(device: &ID3D12Device) -> bool {
    [INTEROP_DEVICE_1, DEVICE_EXT].iter().any(|id| query(device, id).is_some())
}

#[derive(Clone)]
pub(super) struct Interop(IUnknown);

// SAFETY: the interface is a facet of the device, which any thread may use.
unsafe impl Send for Interop {}
// SAFETY: as above.
unsafe impl Sync for Interop {}

/// The Vulkan side of a texture or a buffer.
pub(super) struct Underlying {
    pub handle: u64,
    /// Where a buffer starts in its `VkBuffer`.
    pub offset: u64,
    pub format: vk::Format,
}

impl Interop {
    pub fn of(device: &ID3D12Device) -> Option<Self> {
        query(device, &INTEROP_DEVICE_1).map(Self)
    }

    fn methods(&self) -> &Methods {
        // SAFETY: the object is that interface, whose table this is.
        unsafe { &**self.0.as_raw().cast::<*const Methods>() }
    }

    pub fn handles(&self) -> Result<(vk::Instance, vk::PhysicalDevice, vk::Device)> {
        let (mut instance, mut physical, mut device) = Default::default();
        // SAFETY: the call only fills these in.
        let outcome = unsafe { (self.methods().handles)(self.0.as_raw(), &mut instance, &mut physical, &mut device) };
        outcome.ok().named("GetVulkanHandles").map(|()| (instance, physical, device))
    }

    pub fn device_extensions(&self) -> Result<Vec<CString>> {
        let (list, mut count) = (self.methods().device_extensions, 0);
        // SAFETY: the first call counts, and the second fills that many names, which the device owns.
        unsafe {
            list(self.0.as_raw(), &mut count, std::ptr::null_mut()).ok().named("GetDeviceExtensions")?;
            let mut names = vec![c"".as_ptr(); count as usize];
            list(self.0.as_raw(), &mut count, names.as_mut_ptr()).ok().named("GetDeviceExtensions")?;
            Ok(names.into_iter().map(|name| CStr::from_ptr(name).to_owned()).collect())
        }
    }

    pub fn features(&self) -> Result<ShaderFeatures> {
        let mut features = std::ptr::null();
        // SAFETY: the call points at the device's own list of what it has enabled.
        unsafe {
            (self.methods().features)(self.0.as_raw(), &mut features).ok().named("GetDeviceFeatures")?;
            Ok(ShaderFeatures::enabled_by(&vk::DeviceCreateInfo { p_next: features.cast(), ..Default::default() }))
        }
    }

    /// The queue and its family.
    ///
    /// # Safety
    /// Here and below, the arguments are vkd3d-proton's own objects, of this device.
    pub unsafe fn queue(&self, queue: &ID3D12CommandQueue) -> Result<(vk::Queue, u32)> {
        let (mut raw, mut family) = Default::default();
        // SAFETY: passed on to the caller.
        let outcome = unsafe { (self.methods().queue)(self.0.as_raw(), queue.as_raw(), &mut raw, &mut family) };
        outcome.ok().named("GetVulkanQueueInfo").map(|()| (raw, family))
    }

    /// Runs `submit` after all that was given to the queue has reached Vulkan, and with nothing else on it.
    pub unsafe fn with_queue(&self, queue: &ID3D12CommandQueue, submit: &mut dyn FnMut()) {
        // SAFETY: passed on to the caller. Neither call can fail.
        unsafe {
            let _ = (self.methods().lock_queue)(self.0.as_raw(), queue.as_raw());
            submit();
            let _ = (self.methods().unlock_queue)(self.0.as_raw(), queue.as_raw());
        }
    }

    pub unsafe fn resource(&self, resource: &ID3D12Resource) -> Result<Underlying> {
        let (mut handle, mut offset, mut format) = Default::default();
        // SAFETY: passed on to the caller.
        let outcome = unsafe {
            (self.methods().resource)(self.0.as_raw(), resource.as_raw(), &mut handle, &mut offset, &mut format)
        };
        outcome.ok().named("GetVulkanResourceInfo1").map(|()| Underlying { handle, offset, format })
    }

    pub unsafe fn layout(&self, texture: &ID3D12Resource, state: D3D12_RESOURCE_STATES) -> vk::ImageLayout {
        let mut layout = vk::ImageLayout::UNDEFINED;
        // SAFETY: passed on to the caller.
        unsafe { (self.methods().layout)(self.0.as_raw(), texture.as_raw(), state, &mut layout) };
        layout
    }

    /// Lends the open list's command buffer to `record`. vkd3d-proton binds the list's own state again afterwards.
    pub unsafe fn with_commands(
        &self,
        list: &ID3D12GraphicsCommandList,
        record: impl FnOnce(vk::CommandBuffer) -> Result<()>,
    ) -> Result<()> {
        let mut commands = vk::CommandBuffer::null();
        // SAFETY: passed on to the caller.
        unsafe {
            (self.methods().begin)(self.0.as_raw(), list.as_raw(), &mut commands)
                .ok()
                .named("BeginVkCommandBufferInterop")?;
            let recorded = record(commands);
            let _ = (self.methods().end)(self.0.as_raw(), list.as_raw());
            recorded
        }
    }
}
