//! Builds compute pipelines from HLSL with the system's compiler, for passes of your own around a link.
//!
//! Unlike the rest of [`d3d12`](super), these take and give the types of version 0.62 of the `windows` crate.

use std::{ffi::c_void, mem::ManuallyDrop};

use windows::{
    Win32::Graphics::{Direct3D::ID3DBlob, Direct3D12::*},
    core::{HRESULT, PCSTR, s},
};

use super::com::{self, Checked};
use crate::{Error, Result};

/// Without it the compiler may assume that no value is NaN or infinite.
const IEEE_STRICTNESS: u32 = 1 << 13;

type Blob = Option<ID3DBlob>;
type Nothing = *const c_void;
type Compile = unsafe extern "system" fn(
    *const u8,
    usize,
    PCSTR,
    Nothing,
    Nothing,
    PCSTR,
    PCSTR,
    u32,
    u32,
    &mut Blob,
    &mut Blob,
) -> HRESULT;
type Serialize =
    unsafe extern "system" fn(&D3D12_ROOT_SIGNATURE_DESC, D3D_ROOT_SIGNATURE_VERSION, &mut Blob, Nothing) -> HRESULT;

/// The compiler is part of Windows and of Wine.
pub(super) fn compiler() -> Result<Compile> {
    // SAFETY: the signature is the header's.
    unsafe { com::system_function("d3dcompiler_47.dll", "D3DCompile") }
}

fn bytes(blob: &ID3DBlob) -> &[u8] {
    // SAFETY: the blob owns this range.
    unsafe { std::slice::from_raw_parts(blob.GetBufferPointer().cast(), blob.GetBufferSize()) }
}

/// Makes a root signature of version 1.0 with these parameters.
///
/// # Safety
/// What the parameters point at is alive.
pub unsafe fn root_signature(
    device: &ID3D12Device,
    parameters: &[D3D12_ROOT_PARAMETER],
) -> Result<ID3D12RootSignature> {
    let desc = D3D12_ROOT_SIGNATURE_DESC {
        NumParameters: parameters.len() as u32,
        pParameters: parameters.as_ptr(),
        ..Default::default()
    };
    // SAFETY: the signature is the header's, and the caller vouches for the parameters.
    unsafe {
        let serialize = com::system_function::<Serialize>("d3d12.dll", "D3D12SerializeRootSignature")?;
        let blob = com::created(|blob| serialize(&desc, D3D_ROOT_SIGNATURE_VERSION_1, blob, std::ptr::null()).ok());
        device
            .CreateRootSignature(0, bytes(&blob.named("D3D12SerializeRootSignature")?))
            .on(device, "CreateRootSignature")
    }
}

/// Compiles the source's `main` for shader model 5.0, with strict floats, and makes a pipeline of it.
///
/// # Safety
/// The source's `main` takes what the signature has.
pub unsafe fn pipeline(
    device: &ID3D12Device,
    signature: &ID3D12RootSignature,
    source: &str,
) -> Result<ID3D12PipelineState> {
    let (compile, none, mut code, mut log) = (compiler()?, std::ptr::null(), None, None);
    let (name, entry, model) = (s!("planelink.hlsl"), s!("main"), s!("cs_5_0"));
    // SAFETY: the source has the given length, and the names end in NUL.
    let outcome = unsafe {
        compile(source.as_ptr(), source.len(), name, none, none, entry, model, IEEE_STRICTNESS, 0, &mut code, &mut log)
    };
    let Some(code) = code.as_ref().filter(|_| outcome.is_ok()).map(bytes) else {
        let log = String::from_utf8_lossy(log.as_ref().map_or(&[], bytes));
        let line = log.lines().find(|line| !line.contains("warning") && !line.contains(": W")).unwrap_or("no log");
        return Err(Error::unavailable(format!("a shader did not compile: {line}")));
    };
    let desc = D3D12_COMPUTE_PIPELINE_STATE_DESC {
        pRootSignature: ManuallyDrop::new(Some(signature.clone())),
        CS: D3D12_SHADER_BYTECODE { pShaderBytecode: code.as_ptr().cast(), BytecodeLength: code.len() },
        ..Default::default()
    };
    // SAFETY: the code has the given length.
    let pipeline = unsafe { device.CreateComputePipelineState(&desc) };
    drop(ManuallyDrop::into_inner(desc.pRootSignature));
    pipeline.on(device, "CreateComputePipelineState")
}
