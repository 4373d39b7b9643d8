//! The compute shader that converts a plane between two buffers.
//!
//! It takes root descriptors only, so the application's descriptor heaps stay bound.

use std::{collections::HashMap, ffi::c_void, mem::ManuallyDrop};

use windows::{
    Win32::Graphics::{Direct3D::ID3DBlob, Direct3D12::*},
    core::{HRESULT, PCSTR, s},
};

use crate::{
    Error, Format, Rect, Result,
    graphics::d3d12::{
        com::{self, Checked},
        state::{Held, State},
    },
    plane::{Footprint, Shape},
};

const SOURCE: &str = include_str!("convert.hlsl");
const GROUP: [u32; 2] = [64, 4];
const CONSTANTS: u32 = 6;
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

/// How texels lie on one side of a conversion.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Texels {
    format: Format,
    planar: bool,
}

impl Texels {
    /// From the texture's side to the work's if `inward`, and otherwise back.
    pub fn pair(shape: &Shape, inward: bool) -> [Self; 2] {
        let (stored, shared) =
            (Self { format: shape.stored, planar: false }, Self { format: shape.shared, planar: shape.planar });
        if inward { [stored, shared] } else { [shared, stored] }
    }

    fn definitions(self, side: &str) -> String {
        let Self { format, planar } = self;
        let values = [
            ("ENCODING", format.encoding() as u32),
            ("CHANNELS", format.channels()),
            ("BYTES", format.texel_bytes()),
            ("BLUE_FIRST", format.is_blue_first().into()),
            ("PLANAR", planar.into()),
        ];
        values.map(|(name, value)| format!("#define {side}_{name} {value}\n")).concat()
    }
}

pub(super) struct Converter {
    signature: ID3D12RootSignature,
    pipelines: HashMap<[Texels; 2], ID3D12PipelineState>,
}

impl Converter {
    pub fn new(device: &ID3D12Device) -> Result<Self> {
        let constants = D3D12_ROOT_CONSTANTS { Num32BitValues: CONSTANTS, ..Default::default() };
        let parameter =
            |kind, value| D3D12_ROOT_PARAMETER { ParameterType: kind, Anonymous: value, ..Default::default() };
        let parameters = [
            parameter(D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS, D3D12_ROOT_PARAMETER_0 { Constants: constants }),
            parameter(D3D12_ROOT_PARAMETER_TYPE_SRV, Default::default()),
            parameter(D3D12_ROOT_PARAMETER_TYPE_UAV, Default::default()),
        ];
        let desc =
            D3D12_ROOT_SIGNATURE_DESC { NumParameters: 3, pParameters: parameters.as_ptr(), ..Default::default() };
        // SAFETY: the signature is the header's, and the description points at its three parameters.
        let signature = unsafe {
            let serialize = com::system_function::<Serialize>("d3d12.dll", "D3D12SerializeRootSignature")?;
            let blob = com::created(|blob| serialize(&desc, D3D_ROOT_SIGNATURE_VERSION_1, blob, std::ptr::null()).ok());
            device
                .CreateRootSignature(0, bytes(&blob.named("D3D12SerializeRootSignature")?))
                .on(device, "CreateRootSignature")?
        };
        Ok(Self { signature, pipelines: HashMap::new() })
    }

    pub fn prepare(&mut self, device: &ID3D12Device, pair @ [from, to]: [Texels; 2]) -> Result<()> {
        if self.pipelines.contains_key(&pair) {
            return Ok(());
        }
        let same = u32::from(from.format == to.format);
        let source =
            format!("{}{}#define SAME_FORMAT {same}\n{SOURCE}", from.definitions("FROM"), to.definitions("TO"));
        let (compile, none, mut code, mut log) = (compiler()?, std::ptr::null(), None, None);
        let (name, entry, model) = (s!("convert.hlsl"), s!("main"), s!("cs_5_0"));
        // SAFETY: the source has the given length, and the names end in NUL.
        let outcome = unsafe {
            compile(
                source.as_ptr(),
                source.len(),
                name,
                none,
                none,
                entry,
                model,
                IEEE_STRICTNESS,
                0,
                &mut code,
                &mut log,
            )
        };
        let Some(code) = code.as_ref().filter(|_| outcome.is_ok()).map(bytes) else {
            let log = String::from_utf8_lossy(log.as_ref().map_or(&[], bytes));
            return Err(Error::unavailable(format!(
                "the conversion did not compile: {}",
                log.lines().next().unwrap_or("no log")
            )));
        };
        let desc = D3D12_COMPUTE_PIPELINE_STATE_DESC {
            pRootSignature: ManuallyDrop::new(Some(self.signature.clone())),
            CS: D3D12_SHADER_BYTECODE { pShaderBytecode: code.as_ptr().cast(), BytecodeLength: code.len() },
            ..Default::default()
        };
        // SAFETY: the code has the given length.
        let pipeline = unsafe { device.CreateComputePipelineState(&desc) };
        drop(ManuallyDrop::into_inner(desc.pRootSignature));
        self.pipelines.insert(pair, pipeline.on(device, "CreateComputePipelineState")?);
        Ok(())
    }

    /// # Safety
    /// `list` is open. Both buffers are ours, and hold their footprints, which hold `rect`'s size.
    pub unsafe fn record(
        &self,
        list: &ID3D12GraphicsCommandList,
        pair: [Texels; 2],
        [(source, from), (target, to)]: [(&ID3D12Resource, Footprint); 2],
        Rect { width, height, .. }: Rect,
    ) {
        let constants: [u32; CONSTANTS as usize] =
            [width, height, from.pitch, from.channel_stride as u32, to.pitch, to.channel_stride as u32];
        let layers = if pair[1].planar { pair[1].format.channels() } else { 1 };
        let words = (width * pair[1].format.texel_bytes() / layers).div_ceil(4);
        let uses =
            [(Held::buffer(source), State::NON_PIXEL_SHADER_RESOURCE), (Held::buffer(target), State::UNORDERED_ACCESS)];
        // SAFETY: passed on to the caller. The shader stays within the footprints.
        unsafe {
            uses.iter().for_each(|(buffer, state)| buffer.change(list, State::COMMON, *state));
            list.SetComputeRootSignature(&self.signature);
            list.SetPipelineState(&self.pipelines[&pair]);
            list.SetComputeRoot32BitConstants(0, CONSTANTS, constants.as_ptr().cast(), 0);
            list.SetComputeRootShaderResourceView(1, source.GetGPUVirtualAddress());
            list.SetComputeRootUnorderedAccessView(2, target.GetGPUVirtualAddress());
            list.Dispatch(words.div_ceil(GROUP[0]), height.div_ceil(GROUP[1]), layers);
            uses.iter().for_each(|(buffer, state)| buffer.change(list, *state, State::COMMON));
        }
    }
}
