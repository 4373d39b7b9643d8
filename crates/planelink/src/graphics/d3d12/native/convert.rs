//! The compute shader that converts a plane between two buffers.
//!
//! It takes root descriptors only, so the application's descriptor heaps stay bound.

use std::collections::HashMap;

use windows::Win32::Graphics::Direct3D12::*;

use crate::{
    Format, Rect, Result,
    graphics::d3d12::{
        shaders,
        state::{Held, State},
    },
    plane::{Footprint, Shape},
};

const SOURCE: &str = include_str!("convert.hlsl");
const GROUP: [u32; 2] = [64, 4];
const CONSTANTS: u32 = 6;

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
        // SAFETY: the parameters point at nothing.
        let signature = unsafe { shaders::root_signature(device, &parameters) }?;
        Ok(Self { signature, pipelines: HashMap::new() })
    }

    pub fn prepare(&mut self, device: &ID3D12Device, pair @ [from, to]: [Texels; 2]) -> Result<()> {
        if self.pipelines.contains_key(&pair) {
            return Ok(());
        }
        let same = u32::from(from.format == to.format);
        let source =
            format!("{}{}#define SAME_FORMAT {same}\n{SOURCE}", from.definitions("FROM"), to.definitions("TO"));
        // SAFETY: the shader takes the signature's parameters.
        self.pipelines.insert(pair, unsafe { shaders::pipeline(device, &self.signature, &source) }?);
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
