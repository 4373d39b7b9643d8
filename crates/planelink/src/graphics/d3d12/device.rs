//! The application's device and queue.

use std::{ffi::c_void, fmt, path::Path, sync::Arc};

use planelink_driver::{raw::Library, wine};
use windows::Win32::Graphics::Direct3D12::*;

use super::{
    Export, com,
    fence::Queue,
    native::{
        self, Native,
        sharing::{Sharing, System, Windows},
    },
    proton::{self, Proton},
    state,
};
use crate::{Error, GraphicsInfo, Options, Result, graphics::GraphicsSide};

const EXPORT_VARIABLE: &str = "PLANELINK_D3D12_EXPORT";

/// Describes a device that the application created, and one of its queues.
#[derive(Clone, Copy, Debug)]
pub struct DeviceDesc {
    device: *mut c_void,
    queue: *mut c_void,
    export: Option<Export>,
    vulkan_interop: bool,
    changes_heaps: bool,
}

impl DeviceDesc {
    /// An `ID3D12Device`, and a direct or compute `ID3D12CommandQueue` of it.
    pub fn new(device: *mut c_void, queue: *mut c_void) -> Self {
        Self { device, queue, export: None, vulkan_interop: true, changes_heaps: false }
    }

    /// Forces one way to share memory on Windows. With `None`, the environment variable `PLANELINK_D3D12_EXPORT` can
    /// force one, and otherwise each is tried in turn.
    #[must_use]
    pub fn export(mut self, way: impl Into<Option<Export>>) -> Self {
        self.export = way.into();
        self
    }

    /// Whether to work on vkd3d-proton's Vulkan objects. Turn it off if some layer wraps the application's objects
    /// and they cannot be unwrapped; only `host+worker` is left under Proton then.
    #[must_use]
    pub fn vulkan_interop(mut self, allowed: bool) -> Self {
        self.vulkan_interop = allowed;
        self
    }

    /// Promises that after each recorded frame the list is given other descriptor heaps than it had, before it next
    /// draws or dispatches. Where vkd3d-proton uses `VK_EXT_descriptor_heap`, shaders are refused without this: they
    /// unbind the heaps, and it binds only those that change.
    #[must_use]
    pub fn changes_heaps(mut self, changes: bool) -> Self {
        self.changes_heaps = changes;
        self
    }
}

/// The application's Direct3D 12 device and one of its queues. It holds a reference to both.
#[derive(Clone)]
pub struct Device {
    pub(super) queue: Arc<Queue>,
    pub(super) backend: Backend,
    pub(super) export: Option<Export>,
    pub(super) enhanced_barriers: bool,
}

#[derive(Clone)]
pub(super) enum Backend {
    Native(Arc<Native>),
    Proton(Proton),
}

impl Device {
    /// Takes references to the device and the queue.
    ///
    /// # Safety
    /// - Both pointers are null or live COM objects, and the queue is the device's.
    /// - Under Proton, the queue and all resources and command lists given to this device and its links are
    ///   vkd3d-proton's own objects, and not another layer's wrappers around them.
    pub unsafe fn new(desc: DeviceDesc) -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { Self::with_system(desc, Box::new(Windows)) }
    }

    /// # Safety
    /// As for [`Self::new`].
    pub(super) unsafe fn with_system(desc: DeviceDesc, system: Box<dyn System>) -> Result<Self> {
        // SAFETY: passed on to the caller.
        let (device, queue): (ID3D12Device, ID3D12CommandQueue) =
            unsafe { (com::adopt(desc.device, "ID3D12Device")?, com::adopt(desc.queue, "ID3D12CommandQueue")?) };
        // SAFETY: the call only reads.
        if !matches!(unsafe { queue.GetDesc() }.Type, D3D12_COMMAND_LIST_TYPE_DIRECT | D3D12_COMMAND_LIST_TYPE_COMPUTE)
        {
            return Err(Error::invalid("the queue is not a direct or a compute queue"));
        }
        let export = match (desc.export, std::env::var(EXPORT_VARIABLE)) {
            (None, Ok(way)) if !way.is_empty() => {
                Some(way.parse().map_err(|error: Error| error.during(EXPORT_VARIABLE))?)
            }
            (way, _) => way,
        };
        // Wine's own Direct3D 12 unloads this and then calls it, as its last device goes. A `Library` stays loaded.
        if wine::is_present() {
            Library::loaded(Path::new("winevulkan.dll"));
        }
        let queue = Arc::new(Queue::new(device.clone(), queue)?);
        let native = |system| {
            let (queue, info, sharing) = (queue.clone(), com::describe(&device), Sharing::new(system));
            Backend::Native(Arc::new(Native { queue, info, sharing }))
        };

        // This comes before any attempt to share, since vkd3d-proton can crash in `CreateSharedHandle`.
        let backend = match proton::is_vkd3d_proton(&device) {
            false => native(Ok(system)),
            true if !desc.vulkan_interop => native(Err("vkd3d-proton's Vulkan interop was turned off".to_owned())),
            // SAFETY: passed on to the caller.
            true => unsafe { Proton::new(&queue, desc.changes_heaps) }.map(Backend::Proton).unwrap_or_else(|error| {
                log::warn!("only host memory can be used: {error}");
                native(Err(error.to_string()))
            }),
        };
        Ok(Self { enhanced_barriers: state::has_enhanced_barriers(&device), queue, backend, export })
    }

    /// What the device is.
    pub fn info(&self) -> &GraphicsInfo {
        match &self.backend {
            Backend::Native(native) => &native.info,
            Backend::Proton(proton) => &proton.info,
        }
    }

    /// Whether links work on vkd3d-proton's Vulkan device.
    pub fn is_proton(&self) -> bool {
        matches!(self.backend, Backend::Proton(_))
    }

    /// `options` have been resolved.
    pub(crate) fn side(&self, options: &Options) -> Result<GraphicsSide> {
        match &self.backend {
            Backend::Native(native) => native::side(native, self.export, options),
            Backend::Proton(proton) => proton.side(options),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("name", &self.info().name).field("proton", &self.is_proton()).finish()
    }
}
