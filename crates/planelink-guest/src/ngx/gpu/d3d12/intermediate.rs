//! A texture of ours between a pass and the work, which rests in the state that the pass needs.

use planelink::{Format, d3d12};
use windows::{
    Win32::Graphics::{Direct3D12::*, Dxgi::Common::*},
    core::Interface,
};

use super::{image::Image, queue::Queue};
use crate::ngx::Fault;

pub struct Intermediate {
    pub texture: d3d12::Texture,
    pub image: Image,
}

impl Intermediate {
    /// The work writes a result, and a pass reads it. With the others it is the reverse.
    pub fn new(queue: &Queue, format: Format, size: [u32; 2], is_result: bool) -> Result<Self, Fault> {
        let format = DXGI_FORMAT(d3d12::format_to_dxgi(format).ok_or("Direct3D 12 lacks the output's format")?);
        let desc = D3D12_RESOURCE_DESC {
            Dimension: D3D12_RESOURCE_DIMENSION_TEXTURE2D,
            Width: size[0].into(),
            Height: size[1],
            DepthOrArraySize: 1,
            MipLevels: 1,
            Format: format,
            SampleDesc: DXGI_SAMPLE_DESC { Count: 1, Quality: 0 },
            Flags: D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS,
            ..Default::default()
        };
        let state = if is_result {
            D3D12_RESOURCE_STATE_NON_PIXEL_SHADER_RESOURCE
        } else {
            D3D12_RESOURCE_STATE_UNORDERED_ACCESS
        };
        let (heap, mut made) = (D3D12_HEAP_PROPERTIES { Type: D3D12_HEAP_TYPE_DEFAULT, ..Default::default() }, None);
        // SAFETY: the texture stays in the state that it is made in.
        unsafe {
            queue.device.CreateCommittedResource(&heap, D3D12_HEAP_FLAG_NONE, &desc, state, None, &mut made)?;
            let resource: ID3D12Resource = made.ok_or("no texture was created")?;
            let texture =
                queue.gpu.wrap_texture(d3d12::TextureDesc::new(resource.as_raw(), d3d12::State::Legacy(state.0)))?;
            Ok(Self { texture, image: Image { size, resource, format } })
        }
    }
}
