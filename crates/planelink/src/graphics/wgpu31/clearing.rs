//! Keeps wgpu's lazy clearing true.
//!
//! wgpu zeroes memory when it first sees it read, and again after a render pass has discarded it. It sees nothing of
//! the work, which would read garbage and have its results wiped. So wgpu is shown a read of its own beforehand.

use std::sync::Mutex;

use super::{queue::WgpuQueue, wgpu};
use crate::{Result, error::lock};
use wgpu::{BufferUsages, TextureUsages as Usage};

const LARGEST_SCRAP: u64 = 16 << 20;

/// The cheapest use of a texture that makes wgpu clear it, if it is still to be cleared.
pub(super) enum Read {
    /// A dispatch of no threads, with the texture bound.
    Dispatch(wgpu::ComputePipeline, wgpu::BindGroup),
    /// A render pass that loads it and draws nothing.
    Pass(wgpu::TextureView),
    Copy {
        mip_level: u32,
        layer: u32,
    },
    /// It can only be written, so nobody can tell.
    Nothing,
}

/// An empty compute shader for each way to bind a texture.
#[derive(Default)]
pub(super) struct Readers(Mutex<Vec<(wgpu::BindingType, wgpu::ComputePipeline)>>);

impl Readers {
    fn pipeline(&self, queue: &WgpuQueue, ty: wgpu::BindingType) -> Result<wgpu::ComputePipeline> {
        let mut known = lock(&self.0);
        if let Some((_, pipeline)) = known.iter().find(|(known, _)| *known == ty) {
            return Ok(pipeline.clone());
        }
        let (device, label) = (&queue.device, Some("planelink"));
        let pipeline = queue.checked(|| {
            let entry =
                wgpu::BindGroupLayoutEntry { binding: 0, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None };
            let group = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &[entry] });
            let layout = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&group)], ..Default::default() };
            let source = wgpu::ShaderSource::Wgsl("@compute @workgroup_size(1) fn main() {}".into());
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&device.create_pipeline_layout(&layout)),
                module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            })
        })?;
        known.push((ty, pipeline.clone()));
        Ok(pipeline)
    }

    pub fn read_of(&self, queue: &WgpuQueue, texture: &wgpu::Texture, mip_level: u32, layer: u32) -> Result<Read> {
        let (usage, format, view_dimension) = (texture.usage(), texture.format(), wgpu::TextureViewDimension::D2);
        let view = |aspect| {
            texture.create_view(&wgpu::TextureViewDescriptor {
                dimension: Some(view_dimension),
                aspect,
                base_mip_level: mip_level,
                mip_level_count: Some(1),
                base_array_layer: layer,
                array_layer_count: Some(1),
                ..Default::default()
            })
        };
        let ty = if usage.contains(Usage::STORAGE_BINDING) {
            wgpu::BindingType::StorageTexture { access: wgpu::StorageTextureAccess::WriteOnly, format, view_dimension }
        } else if usage.contains(Usage::TEXTURE_BINDING) {
            let sample_type = match format {
                wgpu::TextureFormat::R32Uint => wgpu::TextureSampleType::Uint,
                _ => wgpu::TextureSampleType::Float { filterable: false },
            };
            wgpu::BindingType::Texture { sample_type, view_dimension, multisampled: false }
        } else if usage.contains(Usage::RENDER_ATTACHMENT) {
            return queue.checked(|| Read::Pass(view(wgpu::TextureAspect::All)));
        } else {
            return Ok(if usage.contains(Usage::COPY_SRC) { Read::Copy { mip_level, layer } } else { Read::Nothing });
        };
        let pipeline = self.pipeline(queue, ty)?;
        queue.checked(|| {
            let resource = wgpu::BindingResource::TextureView(&view(plane_aspect(format)));
            let group = queue.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: Some("planelink"),
                layout: &pipeline.get_bind_group_layout(0),
                entries: &[wgpu::BindGroupEntry { binding: 0, resource }],
            });
            Read::Dispatch(pipeline, group)
        })
    }
}

fn plane_aspect(format: wgpu::TextureFormat) -> wgpu::TextureAspect {
    if format.has_depth_aspect() { wgpu::TextureAspect::DepthOnly } else { wgpu::TextureAspect::All }
}

fn scrap(device: &wgpu::Device, size: u64) -> wgpu::Buffer {
    let (label, usage) = (Some("planelink"), BufferUsages::COPY_DST);
    device.create_buffer(&wgpu::BufferDescriptor { label, size, usage, mapped_at_creation: false })
}

fn kept<V>() -> wgpu::Operations<V> {
    wgpu::Operations { load: wgpu::LoadOp::Load, store: wgpu::StoreOp::Store }
}

/// Encodes the reads, with all of the dispatches in one pass.
pub(super) fn read_textures<'a>(
    device: &wgpu::Device,
    encoder: &mut wgpu::CommandEncoder,
    reads: impl Iterator<Item = (&'a wgpu::Texture, &'a Read)> + Clone,
) {
    for (texture, read) in reads.clone() {
        match read {
            Read::Pass(view) => load_and_store(encoder, view, texture.format()),
            Read::Copy { mip_level, layer } => copy_to_scrap(device, encoder, texture, *mip_level, *layer),
            Read::Dispatch(..) | Read::Nothing => {}
        }
    }
    let mut dispatches = reads.filter(|(_, read)| matches!(read, Read::Dispatch(..))).peekable();
    if dispatches.peek().is_some() {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (_, read) in dispatches {
            if let Read::Dispatch(pipeline, group) = read {
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, group, &[]);
                pass.dispatch_workgroups(0, 0, 0);
            }
        }
    }
}

fn load_and_store(encoder: &mut wgpu::CommandEncoder, view: &wgpu::TextureView, format: wgpu::TextureFormat) {
    let colour = [Some(wgpu::RenderPassColorAttachment { view, depth_slice: None, resolve_target: None, ops: kept() })];
    let stencil_ops = format.has_stencil_aspect().then(kept);
    let depth = wgpu::RenderPassDepthStencilAttachment { view, depth_ops: Some(kept()), stencil_ops };
    encoder.begin_render_pass(&match format.has_depth_aspect() {
        true => wgpu::RenderPassDescriptor { depth_stencil_attachment: Some(depth), ..Default::default() },
        false => wgpu::RenderPassDescriptor { color_attachments: &colour, ..Default::default() },
    });
}

/// Reading one texel clears them all, but depth can only be copied whole.
fn copy_to_scrap(
    device: &wgpu::Device,
    encoder: &mut wgpu::CommandEncoder,
    texture: &wgpu::Texture,
    mip_level: u32,
    layer: u32,
) {
    let whole = texture.size().mip_level_size(mip_level, wgpu::TextureDimension::D2);
    let (width, height) = if texture.format().has_depth_aspect() { (whole.width, whole.height) } else { (1, 1) };
    let pitch = (width * 4).next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
    let (origin, aspect) = (wgpu::Origin3d { x: 0, y: 0, z: layer }, plane_aspect(texture.format()));
    encoder.copy_texture_to_buffer(
        wgpu::TexelCopyTextureInfo { texture, mip_level, origin, aspect },
        wgpu::TexelCopyBufferInfo {
            buffer: &scrap(device, u64::from(pitch) * u64::from(height)),
            layout: wgpu::TexelCopyBufferLayout { offset: 0, bytes_per_row: Some(pitch), rows_per_image: None },
        },
        wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
    );
}

/// wgpu clears only the bytes that are read, so all of them are.
pub(super) fn read_buffer(device: &wgpu::Device, encoder: &mut wgpu::CommandEncoder, range: wgpu::BufferSlice<'_>) {
    let scrap = scrap(device, range.size().min(LARGEST_SCRAP));
    for done in (0..range.size()).step_by(LARGEST_SCRAP as usize) {
        let bytes = (range.size() - done).min(LARGEST_SCRAP);
        encoder.copy_buffer_to_buffer(range.buffer(), range.offset() + done, &scrap, 0, bytes);
    }
}
