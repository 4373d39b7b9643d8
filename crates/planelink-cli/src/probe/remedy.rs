//! What to do about a route that does not pass.

use planelink::{Compute, Memory, Route, Synchronization};

use super::inventory::Inventory;

const NVIDIA: u32 = 0x10de;
const AMD: u32 = 0x1002;

pub fn for_failure() -> String {
    "set PLANELINK_ROUTE to a route that passes; if the newest driver fails too, file a bug with the output of --report"
        .to_owned()
}

/// Goes from the broadest cause to the narrowest.
pub fn for_absence(route: Route, forced: Option<Compute>, inventory: &Inventory) -> String {
    let Some(graphics) = inventory.chosen_graphics() else {
        return match inventory.graphics.devices.is_empty() {
            true => {
                "install the GPU's graphics driver, or for the CPU back end lavapipe (Debian's mesa-vulkan-drivers)"
            }
            false => "choose another of the graphics devices with --device",
        }
        .to_owned();
    };
    if forced == Some(Compute::Cpu) {
        return "leave out --compute cpu: the CPU back end has only host+worker".to_owned();
    }
    let Some(driver) = inventory.chosen_driver() else {
        let wanted =
            inventory.drivers.iter().filter(|driver| forced.is_none_or(|forced| forced.to_string() == driver.compute));
        let devices: Vec<_> = wanted.flat_map(|driver| &driver.devices).collect();
        if let Some(index) = devices.iter().find_map(|device| device.pairs_with) {
            return format!("render on the graphics device that has a compute device, with --device {index}");
        }
        return match (forced, graphics.vendor) {
            _ if !devices.is_empty() => "install the graphics driver for the GPU that the compute driver lists",
            (Some(Compute::Cuda), _) | (None, NVIDIA) => {
                "install NVIDIA's driver with its CUDA library, or name that in PLANELINK_CUDA_DRIVER"
            }
            (Some(Compute::Hip), _) | (None, AMD) => {
                "install the HIP runtime, 6 or 7, or name its library in PLANELINK_HIP_DRIVER"
            }
            (Some(_), _) => "install ZLUDA, and name its CUDA library in PLANELINK_ZLUDA_DRIVER",
            (None, _) => "use an NVIDIA GPU with its driver, or an AMD GPU with the HIP runtime",
        }
        .to_owned();
    };

    let is_cuda = driver.compute == Compute::Cuda.to_string();
    match (route.memory(), route.sync()) {
        (_, Synchronization::Inline) if is_cuda => "update NVIDIA's driver; until then a link takes the next route",
        (_, Synchronization::Inline) => "none on this GPU; a link takes the next route",
        #[cfg(windows)]
        _ if planelink::driver::wine::is_present() && route != Route::BUFFER_WORKER && route != Route::HOST_WORKER => {
            "none under Wine or Proton; a link takes the next route"
        }
        (Memory::Image, _) | (_, Synchronization::Semaphore) if !is_cuda => {
            "none until this compute driver gains the ability; a link takes the next route"
        }
        _ => "update the graphics and compute drivers; until then a link takes the next route that works",
    }
    .to_owned()
}
