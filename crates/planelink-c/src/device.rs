//! Devices and resources, whatever their graphics API.

use std::{any::Any, ffi::c_char, ffi::c_void};

use planelink::{Commands, GraphicsInfo, Link, Options, Resource};

use crate::{
    boundary::{destroy, fill, prefixed, required, to_field},
    error::{Failure, Outcome, planelink_result},
};

/// False if 0, and otherwise true.
pub type planelink_bool = u32;

/// Turns the pointer that C has for an open command buffer or list into the library's type.
pub(crate) type CommandsOf = unsafe fn(*mut c_void) -> Commands;

/// The application's graphics device and one of its queues, borrowed.
pub struct planelink_device {
    info: GraphicsInfo,
    pub(crate) link: Box<dyn Fn(Options) -> planelink::Result<Link> + Send + Sync>,
    pub(crate) commands_of: CommandsOf,
    typed: Box<dyn Any + Send + Sync>,
}

impl planelink_device {
    /// The functions are all that the edge needs of a graphics API.
    pub(crate) fn new<T: Any + Clone + Send + Sync>(
        typed: T,
        info: fn(&T) -> &GraphicsInfo,
        link: fn(&T, Options) -> planelink::Result<Link>,
        commands_of: CommandsOf,
    ) -> Self {
        let (info, shared) = (info(&typed).clone(), typed.clone());
        Self { info, link: Box::new(move |options| link(&shared, options)), commands_of, typed: Box::new(typed) }
    }

    pub(crate) fn of_api<T: Any>(device: Option<&Self>) -> Outcome<&T> {
        required(device, "device")?
            .typed
            .downcast_ref()
            .ok_or_else(|| Failure::invalid("the device belongs to another graphics API"))
    }
}

/// A texture or a buffer, ready to be bound to planes.
pub struct planelink_resource {
    pub(crate) resource: Resource,
    typed: Box<dyn Any + Send + Sync>,
}

impl planelink_resource {
    pub(crate) fn new(typed: impl AsRef<Resource> + Any + Send + Sync) -> Self {
        Self { resource: typed.as_ref().clone(), typed: Box::new(typed) }
    }

    pub(crate) fn of_kind<'a, T: Any>(resource: Option<&'a Self>, name: &str) -> Outcome<&'a T> {
        let typed = required(resource, name)?.typed.downcast_ref();
        typed.ok_or_else(|| Failure::invalid(format!("the resource is not a {name} of this graphics API")))
    }
}

/// A graphics device, and what tells it from other GPUs. What is not known is zero.
#[repr(C)]
pub struct planelink_graphics_info {
    pub struct_size: usize,
    pub name: [c_char; 256],
    /// The driver's name and version.
    pub driver: [c_char; 256],
    /// The PCI address, such as "0000:3b:00.0".
    pub pci: [c_char; 32],
    pub uuid: [u8; 16],
    pub luid: [u8; 8],
    /// The PCI vendor ID.
    pub vendor: u32,
    /// The longest side of a texture.
    pub largest_side: u32,
}
prefixed!(planelink_graphics_info);

/// What the device is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_device_info(
    device: Option<&planelink_device>,
    info: *mut planelink_graphics_info,
) -> planelink_result {
    let describe = || {
        let info = &required(device, "device")?.info;
        Ok(planelink_graphics_info {
            struct_size: 0,
            name: to_field(&info.name),
            driver: to_field(&info.driver),
            pci: to_field(&info.pci.map(|pci| pci.to_string()).unwrap_or_default()),
            uuid: info.uuid.unwrap_or_default(),
            luid: info.luid.unwrap_or_default(),
            vendor: info.vendor,
            largest_side: info.largest_side,
        })
    };
    // SAFETY: the contract.
    unsafe { fill(info, describe) }
}

/// Lets go of the device. Destroy the application's own only after this and every handle made from it.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_device_destroy(device: Option<Box<planelink_device>>) {
    destroy(device);
}

/// Lets go of a resource and its cached views. Do so before destroying the texture, since drivers reuse handles.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_resource_destroy(resource: Option<Box<planelink_resource>>) {
    destroy(resource);
}
