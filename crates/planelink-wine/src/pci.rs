//! Which compute device is the GPU of a Windows program's Vulkan device.

use std::ffi::c_void;

use planelink_driver::{Api, DeviceInfo, PciAddress};

use crate::{memory, objects};

const STRUCTURE_TYPE_PROPERTIES_2: u32 = 1_000_059_001;
const STRUCTURE_TYPE_PCI_BUS_INFO: u32 = 1_000_212_000;

/// A Vulkan struct that is part of a chain.
#[repr(C)]
struct Chained<T> {
    structure_type: u32,
    next: *mut c_void,
    body: T,
}

/// `None` if this Wine's objects or the driver do not tell, and an error if the handle is no device that we know.
///
/// # Safety
/// If the handle is a device at all, it stays alive.
pub unsafe fn address(device: u64) -> Result<Option<PciAddress>, String> {
    objects::host_device(device)?;
    // SAFETY: the physical device is that of a live device.
    Ok(objects::host_physical_device(device).and_then(|physical| unsafe { address_of(physical) }))
}

unsafe fn address_of(physical: u64) -> Option<PciAddress> {
    let mut bus =
        Chained { structure_type: STRUCTURE_TYPE_PCI_BUS_INFO, next: std::ptr::null_mut(), body: [u32::MAX; 4] };
    // More room than `VkPhysicalDeviceProperties` takes.
    let mut all =
        Chained { structure_type: STRUCTURE_TYPE_PROPERTIES_2, next: (&raw mut bus).cast(), body: [0u64; 128] };
    // SAFETY: the handle is the loader's, and a driver skips a struct that it does not know.
    unsafe {
        let loader = memory::loader().ok()?;
        loader.get::<unsafe extern "C" fn(u64, *mut c_void)>(b"vkGetPhysicalDeviceProperties2\0").ok()?(
            physical,
            (&raw mut all).cast(),
        );
    }
    let [domain, bus, device, function] = bus.body;
    (bus != u32::MAX).then_some(PciAddress { domain, bus, device, function })
}

/// The devices to try an import on. NVIDIA's driver refuses another GPU's memory, but AMD's can accept it.
pub fn candidates(api: Api, mut all: Vec<DeviceInfo>, pci: Option<PciAddress>) -> Result<Vec<DeviceInfo>, String> {
    match pci {
        Some(pci) => {
            all.retain(|gpu| gpu.pci == Some(pci));
            if all.is_empty() { Err(format!("no {api} device is the game's GPU, at {pci}")) } else { Ok(all) }
        }
        None if api == Api::Cuda || all.len() == 1 => Ok(all),
        None => Err("the game's GPU cannot be told among several; leave only that in HIP_VISIBLE_DEVICES".into()),
    }
}
