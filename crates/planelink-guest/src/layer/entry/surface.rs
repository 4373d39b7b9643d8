//! Learns which window each of a program's surfaces is for.

use ash::vk;

use crate::layer::{instance::INSTANCES, surface::System};

macro_rules! creating {
    ($($name:ident($kind:ident) = $system:ident.$next:ident, $describe:expr;)*) => {$(
        pub unsafe extern "system" fn $name(
            handle: vk::Instance,
            info: *const vk::$kind<'_>,
            allocator: *const vk::AllocationCallbacks<'_>,
            made: *mut vk::SurfaceKHR,
        ) -> vk::Result {
            let describe: fn(&vk::$kind<'_>) -> (System, Option<u32>) = $describe;
            // SAFETY: Vulkan's contract.
            unsafe {
                let Some(instance) = INSTANCES.get(handle) else { return vk::Result::ERROR_UNKNOWN };
                let code = (instance.creators.$system.$next)(handle, info, allocator, made);
                if code == vk::Result::SUCCESS {
                    let (system, window) = describe(&*info);
                    instance.surfaces.add(*made, system, window);
                }
                code
            }
        }
    )*};
}

creating! {
    create_xcb(XcbSurfaceCreateInfoKHR) = xcb.create_xcb_surface_khr,
        |info| (System::Xcb(info.connection.expose_provenance()), Some(info.window));
    create_xlib(XlibSurfaceCreateInfoKHR) = xlib.create_xlib_surface_khr,
        |info| (System::Xlib(info.dpy.expose_provenance()), Some(info.window as u32));
    create_wayland(WaylandSurfaceCreateInfoKHR) = wayland.create_wayland_surface_khr, |_| (System::Wayland, None);
}

pub unsafe extern "system" fn destroy(
    handle: vk::Instance,
    surface: vk::SurfaceKHR,
    allocator: *const vk::AllocationCallbacks<'_>,
) {
    // SAFETY: Vulkan's contract.
    unsafe {
        let Some(instance) = INSTANCES.get(handle) else { return };
        instance.surfaces.forget(surface);
        (instance.surface.destroy_surface_khr)(handle, surface, allocator);
    }
}
