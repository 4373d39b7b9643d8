//! Private copies of the application's resources, for where our commands cannot share a submission with wgpu's.
//!
//! Between two submissions, safe code on another thread can change a resource's state, or destroy it and have its
//! memory reused. So our commands touch only a shadow copy, which nobody else can reach. wgpu copies to it and from it, and
//! every one of those command buffers leaves a texture's shadow copy as a source of copies.

use std::iter::{empty, once};

use wgpu::{BufferUsages, TextureUsages as Usage};

use super::{queue::WgpuQueue, resources::Tracked, wgpu};
use crate::{Access, Error, Rect, Result, plan::PlaneUse};

/// The shadow copy of one mip level of one layer. It starts as a copy, so wgpu never clears it.
pub(super) fn of_texture(queue: &WgpuQueue, original: wgpu::TexelCopyTextureInfo<'_>) -> Result<wgpu::Texture> {
    let texture = original.texture;
    let size = texture.size().mip_level_size(original.mip_level, wgpu::TextureDimension::D2);
    let bindable = texture.usage() & (Usage::TEXTURE_BINDING | Usage::STORAGE_BINDING);
    let desc = wgpu::TextureDescriptor {
        label: Some("planelink"),
        size: wgpu::Extent3d { depth_or_array_layers: 1, ..size },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: texture.format(),
        usage: bindable | Usage::COPY_SRC | Usage::COPY_DST,
        view_formats: &[],
        texture_binding_view_dimension: None,
    };
    let shadow_copy = queue.checked(|| queue.device.create_texture(&desc))?;
    queue.submit([queue.encode(|encoder| fill_texture(encoder, original, &shadow_copy))?])?;
    Ok(shadow_copy)
}

pub(super) fn of_buffer(queue: &WgpuQueue, range: wgpu::BufferSlice<'_>) -> Result<wgpu::Buffer> {
    // It could be mapped during a frame, and wgpu would then refuse the copy back when the frame can no longer fail.
    if range.buffer().usage().intersects(BufferUsages::MAP_READ | BufferUsages::MAP_WRITE) {
        return Err(Error::unavailable("on Direct3D 12 a plane's buffer cannot be mappable"));
    }
    let (label, size, usage) = (Some("planelink"), range.size(), BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    queue.checked(|| {
        queue.device.create_buffer(&wgpu::BufferDescriptor { label, size, usage, mapped_at_creation: false })
    })
}

fn fill_texture(
    encoder: &mut wgpu::CommandEncoder,
    original: wgpu::TexelCopyTextureInfo<'_>,
    shadow_copy: &wgpu::Texture,
) {
    encoder.copy_texture_to_texture(original, shadow_copy.as_image_copy(), shadow_copy.size());
    let rest = wgpu::TextureTransition { texture: shadow_copy, selector: None, state: wgpu::TextureUses::COPY_SRC };
    encoder.transition_resources(empty(), once(rest));
}

/// Brings a plane's shadow copy up to date, unless the frame overwrites all of it.
pub(super) fn copy_in(encoder: &mut wgpu::CommandEncoder, plane: &PlaneUse) {
    match Tracked::of(&plane.resource) {
        Some(Tracked::Texture { part, shadow_copy: Some(shadow_copy), .. }) => {
            let is_copied_out = plane.shape.access == Access::Write && plane.path.movers()[1].is_some();
            if !is_copied_out || plane.rect != Rect::new(0, 0, shadow_copy.width(), shadow_copy.height()) {
                fill_texture(encoder, part.as_image_copy(), shadow_copy);
            }
        }
        Some(Tracked::Buffer { buffer, range, shadow_copy: Some(shadow_copy) }) => {
            encoder.copy_buffer_to_buffer(buffer, range.start, shadow_copy, 0, shadow_copy.size());
        }
        _ => {}
    }
}

pub(super) fn copy_out(encoder: &mut wgpu::CommandEncoder, plane: &PlaneUse) {
    match Tracked::of(&plane.resource) {
        Some(Tracked::Texture { part, shadow_copy: Some(shadow_copy), .. }) => {
            encoder.copy_texture_to_texture(shadow_copy.as_image_copy(), part.as_image_copy(), shadow_copy.size());
        }
        Some(Tracked::Buffer { buffer, range, shadow_copy: Some(shadow_copy) }) => {
            encoder.copy_buffer_to_buffer(shadow_copy, 0, buffer, range.start, shadow_copy.size());
        }
        _ => {}
    }
}
