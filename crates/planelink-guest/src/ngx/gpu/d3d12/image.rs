//! A texture that a pass reads or writes, with the format that a view of it must have.

use std::{ffi::c_void, ptr::NonNull};

use windows::Win32::Graphics::{Direct3D12::*, Dxgi::Common::*};

use super::adopt;
use crate::ngx::code::Code;

#[derive(Clone)]
pub struct Image {
    pub(super) size: [u32; 2],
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

    pub fn size(&self) -> [u32; 2] {
        self.size
    }
}
