//! The game's textures, and ours.

use std::{ffi::c_void, ptr::NonNull};

use planelink::{Format, d3d12};
use windows::{
    Win32::Graphics::{Direct3D12::*, Dxgi::Common::*},
    core::Interface,
};

use super::{Queue, adopt};
use crate::{Fault, code::Code};

#[derive(Clone)]
pub struct Image {
    pub size: [u32; 2],
    pub(super) resource: ID3D12Resource,
    /// That of a view.
    pub(super) format: DXGI_FORMAT,
}

/// What games mean by a typeless format, and how a shader reads depth.
fn view_format(stored: DXGI_FORMAT, is_depth: bool) -> DXGI_FORMAT {
    match stored {
        DXGI_FORMAT_R32G32B32A32_TYPELESS => DXGI_FORMAT_R32G32B32A32_FLOAT,
        DXGI_FORMAT_R32G32B32_TYPELESS => DXGI_FORMAT_R32G32B32_FLOAT,
        DXGI_FORMAT_R16G16B16A16_TYPELESS => DXGI_FORMAT_R16G16B16A16_FLOAT,
        DXGI_FORMAT_R32G32_TYPELESS => DXGI_FORMAT_R32G32_FLOAT,
        DXGI_FORMAT_R32G8X24_TYPELESS | DXGI_FORMAT_D32_FLOAT_S8X24_UINT => DXGI_FORMAT_R32_FLOAT_X8X24_TYPELESS,
        DXGI_FORMAT_R10G10B10A2_TYPELESS => DXGI_FORMAT_R10G10B10A2_UNORM,
        DXGI_FORMAT_R8G8B8A8_TYPELESS => DXGI_FORMAT_R8G8B8A8_UNORM,
        DXGI_FORMAT_B8G8R8A8_TYPELESS => DXGI_FORMAT_B8G8R8A8_UNORM,
        DXGI_FORMAT_B8G8R8X8_TYPELESS => DXGI_FORMAT_B8G8R8X8_UNORM,
        DXGI_FORMAT_R16G16_TYPELESS => DXGI_FORMAT_R16G16_FLOAT,
        DXGI_FORMAT_R32_TYPELESS | DXGI_FORMAT_D32_FLOAT => DXGI_FORMAT_R32_FLOAT,
        DXGI_FORMAT_R24G8_TYPELESS | DXGI_FORMAT_D24_UNORM_S8_UINT => DXGI_FORMAT_R24_UNORM_X8_TYPELESS,
        DXGI_FORMAT_R8G8_TYPELESS => DXGI_FORMAT_R8G8_UNORM,
        DXGI_FORMAT_R16_TYPELESS if !is_depth => DXGI_FORMAT_R16_FLOAT,
        DXGI_FORMAT_R16_TYPELESS | DXGI_FORMAT_D16_UNORM => DXGI_FORMAT_R16_UNORM,
        DXGI_FORMAT_R8_TYPELESS => DXGI_FORMAT_R8_UNORM,
        typed => typed,
    }
}

impl Image {
    /// # Safety
    /// It points to an `ID3D12Resource`.
    pub unsafe fn new(pointer: NonNull<c_void>, is_output: bool) -> Result<Self, (Code, &'static str)> {
        // SAFETY: the caller's promise.
        let resource: ID3D12Resource =
            unsafe { adopt(pointer.as_ptr()) }.map_err(|_| (Code::INVALID_PARAMETER, "is null"))?;
        // SAFETY: the call only reads.
        let desc = unsafe { resource.GetDesc() };
        if desc.Dimension != D3D12_RESOURCE_DIMENSION_TEXTURE2D || desc.SampleDesc.Count != 1 {
            return Err((Code::INVALID_PARAMETER, "is not a 2D texture with one sample to a texel"));
        }
        if is_output && !desc.Flags.contains(D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS) {
            return Err((Code::RW_FLAG_MISSING, "does not allow unordered access"));
        }
        if desc.Flags.contains(D3D12_RESOURCE_FLAG_DENY_SHADER_RESOURCE) {
            return Err((Code::UNSUPPORTED_INPUT_FORMAT, "cannot be read by a shader"));
        }
        let format = view_format(desc.Format, desc.Flags.contains(D3D12_RESOURCE_FLAG_ALLOW_DEPTH_STENCIL));
        Ok(Self { size: [desc.Width as u32, desc.Height], resource, format })
    }
}

pub struct OwnImage {
    pub texture: d3d12::Texture,
    pub image: Image,
}

impl OwnImage {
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
