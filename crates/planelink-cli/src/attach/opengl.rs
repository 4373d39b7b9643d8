//! Has an OpenGL program draw through Zink, Mesa's OpenGL on Vulkan.

use std::{path::Path, process::Command};

const MESA_FOR_EGL: &str = "/usr/share/glvnd/egl_vendor.d/50_mesa.json";

/// Zink takes a Vulkan driver that runs on the CPU only when it is told to.
pub fn use_zink(command: &mut Command, is_on_cpu: bool) {
    command.env("MESA_LOADER_DRIVER_OVERRIDE", "zink").env("GALLIUM_DRIVER", "zink");
    // With NVIDIA's driver, programs would not reach Mesa at all, and its X server has no DRI3.
    command.env("__GLX_VENDOR_LIBRARY_NAME", "mesa").env("LIBGL_KOPPER_DRI2", "1");
    if Path::new(MESA_FOR_EGL).exists() {
        command.env("__EGL_VENDOR_LIBRARY_FILENAMES", MESA_FOR_EGL);
    }
    if is_on_cpu {
        command.env("LIBGL_ALWAYS_SOFTWARE", "1");
    }
}
