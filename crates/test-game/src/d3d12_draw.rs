//! A draw whose picture shows whether each of the list's bindings is still there.

use std::mem::ManuallyDrop;

use windows::{
    Win32::Foundation::RECT,
    Win32::Graphics::{
        Direct3D::{D3D_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP, Fxc::D3DCompile, ID3DBlob},
        Direct3D12::*,
        Dxgi::Common::*,
    },
    core::{PCSTR, s},
};

use super::{Gpu, Texture};
use crate::picture::{Format, Picture};

const SIDE: u32 = 8;
const SOURCE: &str = "
cbuffer Root : register(b0) { float red; float green; };
cbuffer Table : register(b1) { float blue; };
float4 corner(float2 at : AT) : SV_Position { return float4(at, 0, 1); }
float4 paint() : SV_Target { return float4(red, green, blue, 1); }";
const CORNERS: [[f32; 2]; 4] = [[-1.0, 1.0], [1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]];

pub struct Painter {
    pub target: Texture,
    /// Two alike, so that the list can change from one to the other.
    signatures: [ID3D12RootSignature; 2],
    pipeline: ID3D12PipelineState,
    /// For the target, and for the shader.
    heaps: [ID3D12DescriptorHeap; 2],
    /// The constants, and from 256 bytes on the corners.
    buffer: ID3D12Resource,
}

fn code(blob: &ID3DBlob) -> D3D12_SHADER_BYTECODE {
    unsafe { D3D12_SHADER_BYTECODE { pShaderBytecode: blob.GetBufferPointer(), BytecodeLength: blob.GetBufferSize() } }
}

fn compile(entry: PCSTR, model: PCSTR) -> ID3DBlob {
    let mut made = None;
    unsafe { D3DCompile(SOURCE.as_ptr().cast(), SOURCE.len(), None, None, None, entry, model, 0, 0, &mut made, None) }
        .unwrap();
    made.unwrap()
}

fn signature(device: &ID3D12Device, constants: u32) -> ID3D12RootSignature {
    let range = D3D12_DESCRIPTOR_RANGE {
        RangeType: D3D12_DESCRIPTOR_RANGE_TYPE_CBV,
        NumDescriptors: 1,
        BaseShaderRegister: 1,
        ..Default::default()
    };
    let constants =
        D3D12_ROOT_PARAMETER_0 { Constants: D3D12_ROOT_CONSTANTS { Num32BitValues: constants, ..Default::default() } };
    let table = D3D12_ROOT_PARAMETER_0 {
        DescriptorTable: D3D12_ROOT_DESCRIPTOR_TABLE { NumDescriptorRanges: 1, pDescriptorRanges: &range },
    };
    let parameters =
        [(D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS, constants), (D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE, table)]
            .map(|(kind, parameter)| D3D12_ROOT_PARAMETER {
                ParameterType: kind,
                Anonymous: parameter,
                ..Default::default()
            });
    let flags = D3D12_ROOT_SIGNATURE_FLAG_ALLOW_INPUT_ASSEMBLER_INPUT_LAYOUT;
    let (desc, mut made) = (
        D3D12_ROOT_SIGNATURE_DESC {
            NumParameters: 2,
            pParameters: parameters.as_ptr(),
            Flags: flags,
            ..Default::default()
        },
        None,
    );
    unsafe {
        D3D12SerializeRootSignature(&desc, D3D_ROOT_SIGNATURE_VERSION_1, &mut made, None).unwrap();
        let code = code(made.as_ref().unwrap());
        device
            .CreateRootSignature(0, std::slice::from_raw_parts(code.pShaderBytecode.cast(), code.BytecodeLength))
            .unwrap()
    }
}

impl Painter {
    pub fn new(gpu: &Gpu) -> Self {
        let (device, state) = (&gpu.device, D3D12_RESOURCE_STATE_RENDER_TARGET);
        let target = gpu.image(Format::Rgba16, [SIDE; 2], D3D12_RESOURCE_FLAG_ALLOW_RENDER_TARGET, state, false);
        let signatures = [8, 4].map(|constants| signature(device, constants));
        let (vertex, pixel) = (compile(s!("corner"), s!("vs_5_0")), compile(s!("paint"), s!("ps_5_0")));
        let element =
            D3D12_INPUT_ELEMENT_DESC { SemanticName: s!("AT"), Format: DXGI_FORMAT_R32G32_FLOAT, ..Default::default() };
        let mut desc = D3D12_GRAPHICS_PIPELINE_STATE_DESC {
            pRootSignature: ManuallyDrop::new(Some(signatures[1].clone())),
            VS: code(&vertex),
            PS: code(&pixel),
            SampleMask: u32::MAX,
            RasterizerState: D3D12_RASTERIZER_DESC {
                FillMode: D3D12_FILL_MODE_SOLID,
                CullMode: D3D12_CULL_MODE_NONE,
                ..Default::default()
            },
            InputLayout: D3D12_INPUT_LAYOUT_DESC { pInputElementDescs: &element, NumElements: 1 },
            PrimitiveTopologyType: D3D12_PRIMITIVE_TOPOLOGY_TYPE_TRIANGLE,
            NumRenderTargets: 1,
            SampleDesc: DXGI_SAMPLE_DESC { Count: 1, Quality: 0 },
            ..Default::default()
        };
        desc.RTVFormats[0] = DXGI_FORMAT_R16G16B16A16_FLOAT;
        desc.BlendState.RenderTarget[0] = D3D12_RENDER_TARGET_BLEND_DESC {
            BlendEnable: true.into(),
            SrcBlend: D3D12_BLEND_BLEND_FACTOR,
            DestBlend: D3D12_BLEND_ZERO,
            BlendOp: D3D12_BLEND_OP_ADD,
            SrcBlendAlpha: D3D12_BLEND_ONE,
            DestBlendAlpha: D3D12_BLEND_ZERO,
            BlendOpAlpha: D3D12_BLEND_OP_ADD,
            RenderTargetWriteMask: 15,
            ..Default::default()
        };
        let kinds = [
            (D3D12_DESCRIPTOR_HEAP_TYPE_RTV, D3D12_DESCRIPTOR_HEAP_FLAG_NONE),
            (D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV, D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE),
        ];
        let (buffer, start) = gpu.buffer(512, true);
        unsafe {
            (start as *mut f32).write(0.75);
            ((start + 256) as *mut [[f32; 2]; 4]).write(CORNERS);
            let heaps: [ID3D12DescriptorHeap; 2] = kinds.map(|(kind, flags)| {
                device
                    .CreateDescriptorHeap(&D3D12_DESCRIPTOR_HEAP_DESC {
                        Type: kind,
                        NumDescriptors: 1,
                        Flags: flags,
                        NodeMask: 0,
                    })
                    .unwrap()
            });
            device.CreateRenderTargetView(&target.raw, None, heaps[0].GetCPUDescriptorHandleForHeapStart());
            let view =
                D3D12_CONSTANT_BUFFER_VIEW_DESC { BufferLocation: buffer.GetGPUVirtualAddress(), SizeInBytes: 256 };
            device.CreateConstantBufferView(Some(&view), heaps[1].GetCPUDescriptorHandleForHeapStart());
            Self { target, signatures, pipeline: device.CreateGraphicsPipelineState(&desc).unwrap(), heaps, buffer }
        }
    }

    /// Some calls are overridden, and some are made again with no effect.
    pub fn bind(&self, list: &ID3D12GraphicsCommandList) {
        unsafe {
            let (target, heaps) = (self.heaps[0].GetCPUDescriptorHandleForHeapStart(), [Some(self.heaps[1].clone())]);
            list.ClearRenderTargetView(target, &[0.0; 4], None);
            list.SetDescriptorHeaps(&heaps);
            list.SetGraphicsRootSignature(&self.signatures[0]);
            list.SetGraphicsRoot32BitConstants(0, 8, [9f32; 8].as_ptr().cast(), 0);
            list.SetGraphicsRootSignature(&self.signatures[1]);
            list.SetGraphicsRoot32BitConstant(0, 9f32.to_bits(), 0);
            list.SetGraphicsRoot32BitConstants(0, 2, [0.25f32, 9.0].as_ptr().cast(), 0);
            list.SetGraphicsRoot32BitConstants(0, 1, [0.5f32].as_ptr().cast(), 1);
            list.SetGraphicsRootDescriptorTable(1, self.heaps[1].GetGPUDescriptorHandleForHeapStart());
            list.SetDescriptorHeaps(&heaps);
            list.SetGraphicsRootSignature(&self.signatures[1]);
            list.SetPipelineState(&self.pipeline);
            list.IASetPrimitiveTopology(D3D_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP);
            let corners = D3D12_VERTEX_BUFFER_VIEW {
                BufferLocation: self.buffer.GetGPUVirtualAddress() + 256,
                SizeInBytes: 32,
                StrideInBytes: 8,
            };
            list.IASetVertexBuffers(0, Some(&[corners]));
            list.RSSetViewports(&[D3D12_VIEWPORT {
                Width: 6.0,
                Height: SIDE as f32,
                MaxDepth: 1.0,
                ..Default::default()
            }]);
            list.RSSetScissorRects(&[RECT { left: 0, top: 2, right: SIDE as i32, bottom: SIDE as i32 }]);
            list.OMSetBlendFactor(Some(&[0.5; 4]));
            list.OMSetRenderTargets(1, Some(&target), false, None);
        }
    }

    pub fn draw(&self, list: &ID3D12GraphicsCommandList) {
        unsafe { list.DrawInstanced(4, 1, 0, 0) };
    }

    pub fn check(painted: &Picture) {
        let wanted = Picture::new([SIDE; 2], |x, y| if x < 6 && y >= 2 { [0.125, 0.25, 0.375, 1.0] } else { [0.0; 4] });
        assert_eq!(painted.texels, wanted.texels);
    }
}
