//! The OpenGL side, on Linux.

use std::ffi::{c_char, c_void};

use planelink::{
    opengl::{Attachment, Device, Texture},
    vulkan::ash::vk,
};

use crate::{
    boundary::{create, fill, prefixed, read, reserved},
    device::{planelink_bool, planelink_device, planelink_resource},
    error::{Failure, planelink_result},
    format::{format_of, planelink_format},
};

/// Describes the thread's current context, which has OpenGL 3.3 or OpenGL ES 3.1 at least.
#[repr(C)]
pub struct planelink_opengl_device_desc {
    pub struct_size: usize,
    /// Gives null, or OpenGL's function of that name, as `eglGetProcAddress` does. It is called only during creation.
    pub get_function: Option<unsafe extern "C" fn(name: *const c_char, user_data: *mut c_void) -> *mut c_void>,
    pub user_data: *mut c_void,
}
prefixed!(planelink_opengl_device_desc);

/// Describes one mip level of one layer of a texture. A cube map's faces are its layers.
#[repr(C)]
pub struct planelink_opengl_texture_desc {
    pub struct_size: usize,
    pub name: u32,
    pub mip_level: u32,
    pub layer: u32,
    /// Must be 0.
    pub reserved: u32,
}
prefixed!(planelink_opengl_texture_desc);

/// Describes what is now attached to a framebuffer.
#[repr(C)]
pub struct planelink_opengl_framebuffer_desc {
    pub struct_size: usize,
    /// 0 is the default framebuffer.
    pub name: u32,
    /// The number of a colour attachment, unless `depth` is set.
    pub attachment: u32,
    pub depth: planelink_bool,
    /// The default framebuffer's size, which OpenGL does not tell. Any other's is ignored.
    pub width: u32,
    pub height: u32,
    /// Must be 0.
    pub reserved: u32,
}
prefixed!(planelink_opengl_framebuffer_desc);

/// What to declare for an image's plane.
#[repr(C)]
pub struct planelink_opengl_texture_info {
    pub struct_size: usize,
    /// Of the texture or the renderbuffer, or 0 for the default framebuffer.
    pub name: u32,
    pub format: planelink_format,
    pub width: u32,
    pub height: u32,
}
prefixed!(planelink_opengl_texture_info);

/// Borrows the current context. It must be current for each call that makes a resource or a link, or submits a frame,
/// and each leaves its state as it was. Frames go through `planelink_link_submit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_opengl_device_create(
    desc: *const planelink_opengl_device_desc,
    device: *mut *mut planelink_device,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(device, "device", || {
            let desc = read(desc)?;
            let find = desc.get_function.ok_or_else(|| Failure::invalid("get_function is null"))?;
            let device = Device::new(|name| find(name.as_ptr(), desc.user_data).cast_const())?;
            // The link refuses whatever it is given for commands.
            Ok(planelink_device::new(device, Device::info, Device::link, |_| vk::CommandBuffer::null().into()))
        })
    }
}

/// Wraps a texture. Three channels become four. Samples are resolved for an input, and all set for an output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_opengl_wrap_texture(
    device: Option<&planelink_device>,
    desc: *const planelink_opengl_texture_desc,
    texture: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(texture, "texture", || {
            let (device, desc) = (planelink_device::of_api::<Device>(device)?, read(desc)?);
            reserved(desc.reserved)?;
            Ok(planelink_resource::new(device.wrap_texture(desc.name, desc.mip_level, desc.layer)?))
        })
    }
}

/// Wraps a renderbuffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_opengl_wrap_renderbuffer(
    device: Option<&planelink_device>,
    name: u32,
    texture: *mut *mut planelink_resource,
) -> planelink_result {
    let wrap = || Ok(planelink_resource::new(planelink_device::of_api::<Device>(device)?.wrap_renderbuffer(name)?));
    // SAFETY: the contract.
    unsafe { create(texture, "texture", wrap) }
}

/// Wraps a framebuffer's colour or depth.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_opengl_wrap_framebuffer(
    device: Option<&planelink_device>,
    desc: *const planelink_opengl_framebuffer_desc,
    texture: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(texture, "texture", || {
            let (device, desc) = (planelink_device::of_api::<Device>(device)?, read(desc)?);
            reserved(desc.reserved)?;
            let part = if desc.depth == 0 { Attachment::Colour(desc.attachment) } else { Attachment::Depth };
            Ok(planelink_resource::new(match desc.name {
                0 => device.wrap_default_framebuffer(part, desc.width, desc.height)?,
                name => device.wrap_framebuffer(name, part)?,
            }))
        })
    }
}

/// Creates a `GL_TEXTURE_2D` that frames use with no copy in OpenGL. It is deleted after the resource is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_opengl_shared_texture(
    device: Option<&planelink_device>,
    format: planelink_format,
    width: u32,
    height: u32,
    texture: *mut *mut planelink_resource,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(texture, "texture", || {
            let device = planelink_device::of_api::<Device>(device)?;
            Ok(planelink_resource::new(device.shared_texture(format_of(format)?, width, height)?))
        })
    }
}

/// An image's name, format and size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_opengl_texture_describe(
    texture: Option<&planelink_resource>,
    info: *mut planelink_opengl_texture_info,
) -> planelink_result {
    let describe = || {
        let typed = planelink_resource::of_kind::<Texture>(texture, "texture")?;
        let (name, format, width, height) = (typed.name(), typed.format() as u32, typed.width(), typed.height());
        Ok(planelink_opengl_texture_info { struct_size: 0, name, format, width, height })
    };
    // SAFETY: the contract.
    unsafe { fill(info, describe) }
}
