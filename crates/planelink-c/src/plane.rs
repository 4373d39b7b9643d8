//! Planes and their bindings.

use std::ffi::c_char;

use planelink::{Access, Binding, Plane, PlaneDesc, Rect};

use crate::{
    boundary::{give, prefixed, read, read_each, required, reserved, slice, text},
    device::{planelink_bool, planelink_resource},
    error::{Failure, Outcome, call, planelink_result},
    format::{format_of, planelink_format},
    link::{enter, planelink_link},
};

/// As many as one work can have planes.
const MOST_BINDINGS: usize = 64;

/// One 2D image that both sides see. No plane is 0.
pub type planelink_plane = u64;

/// A `PLANELINK_ACCESS_`: what the work does with a plane.
pub type planelink_access = u32;

/// The work only reads the plane.
pub const PLANELINK_ACCESS_READ: planelink_access = 1;
/// The work writes every texel of the used rectangle, and reads none before it has written it.
pub const PLANELINK_ACCESS_WRITE: planelink_access = 2;
/// The work reads the plane and may change any part of it.
pub const PLANELINK_ACCESS_READ_WRITE: planelink_access = 3;

/// The shape and role of a plane.
#[repr(C)]
pub struct planelink_plane_desc {
    pub struct_size: usize,
    pub name: *const c_char,
    pub access: planelink_access,
    /// The format of the bound textures.
    pub format: planelink_format,
    /// The largest width that a frame uses.
    pub width: u32,
    /// The largest height that a frame uses.
    pub height: u32,
    /// Shows the plane to the work as `RGBA16_FLOAT`, `RGBA32_FLOAT` or `R32_FLOAT`, converted on the GPU.
    pub convert: planelink_format,
    /// Keeps every bit, NaN payloads and denormals too. By default only values are kept.
    pub exact: planelink_bool,
    /// Lays the plane out as channels, height, width instead of height, width, channels.
    pub planar: planelink_bool,
    /// Must be 0.
    pub reserved: u32,
}
prefixed!(planelink_plane_desc);

/// A rectangle of texels.
#[repr(C)]
pub struct planelink_rect {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

/// A plane with its texture or buffer for one frame.
#[repr(C)]
pub struct planelink_binding {
    pub struct_size: usize,
    pub plane: planelink_plane,
    pub resource: *const planelink_resource,
    /// The part to use. By default it is all of a texture, or the plane's size of a buffer.
    pub rect: planelink_rect,
}
prefixed!(planelink_binding);

/// # Safety
/// The contract.
pub(crate) unsafe fn planes_of(first: *const planelink_plane, count: usize) -> Outcome<Vec<Plane>> {
    // SAFETY: the contract.
    Ok(unsafe { slice(first, count, "planes") }?.iter().copied().map(Plane::from_raw).collect())
}

/// Lends the caller's bindings, from the stack, so that a frame allocates nothing.
///
/// # Safety
/// The contract.
pub(crate) unsafe fn with_bindings<T>(
    first: *const planelink_binding,
    count: usize,
    body: impl FnOnce(&[Binding<'_>]) -> planelink::Result<T>,
) -> Outcome<T> {
    if count > MOST_BINDINGS {
        return Err(Failure::invalid(format!("a frame has at most {MOST_BINDINGS} bindings, not {count}")));
    }
    let mut all = None;
    // SAFETY: the contract.
    for (index, theirs) in unsafe { read_each(first, count) }.enumerate() {
        let planelink_binding { plane, resource, rect, .. } = theirs?;
        // SAFETY: the contract.
        let whole = Plane::from_raw(plane).bind(&required(unsafe { resource.as_ref() }, "resource")?.resource);
        let rect = Rect::new(rect.x, rect.y, rect.width, rect.height);
        let binding = if rect == Rect::default() { whole } else { whole.rect(rect) };
        match &mut all {
            None => all = Some([binding; MOST_BINDINGS]),
            Some(all) => all[index] = binding,
        }
    }
    Ok(body(all.as_ref().map_or(&[], |all| &all[..count]))?)
}

/// Declares a plane. Memory for it is allocated when a frame first needs a copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_plane(
    link: Option<&planelink_link>,
    desc: *const planelink_plane_desc,
    plane: *mut planelink_plane,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        give(plane, "plane", || {
            let (mut link, desc) = (enter(link)?, read(desc)?);
            let access = match desc.access {
                PLANELINK_ACCESS_READ => Access::Read,
                PLANELINK_ACCESS_WRITE => Access::Write,
                PLANELINK_ACCESS_READ_WRITE => Access::ReadWrite,
                other => return Err(Failure::invalid(format!("{other} is not a planelink_access"))),
            };
            reserved(desc.reserved)?;
            let format = format_of(desc.format)?;
            let described = PlaneDesc::new(text(desc.name, "name")?, access, format, desc.width, desc.height)
                .convert(if desc.convert == 0 { format } else { format_of(desc.convert)? })
                .exact(desc.exact != 0)
                .planar(desc.planar != 0);
            Ok(link.plane(described)?.to_raw())
        })
    }
}

/// Changes the largest size that a frame can use of a plane. Frames in flight keep the memory that they have.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_link_resize(
    link: Option<&planelink_link>,
    plane: planelink_plane,
    width: u32,
    height: u32,
) -> planelink_result {
    call(|| Ok(enter(link)?.resize(Plane::from_raw(plane), width, height)?))
}

/// Removes a plane, and frees its memory once the frames in flight have finished with it.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_link_remove(link: Option<&planelink_link>, plane: planelink_plane) -> planelink_result {
    call(|| Ok(enter(link)?.remove(Plane::from_raw(plane))?))
}
