//! Records the passes into a command list.
//!
//! They are compiled from HLSL as the device is opened. A game's textures can differ with each evaluation, so each
//! recorded pass has a table of descriptors to itself.

use std::{
    mem::ManuallyDrop,
    sync::{Arc, Mutex},
};

use planelink::d3d12;
use windows::Win32::Graphics::{Direct3D12::*, Dxgi::Common::DXGI_FORMAT_R32_FLOAT};

use super::{Commands, adopt, image::Image};
use crate::{
    ngx::{
        Fault,
        dispatch::{Constants, Dispatch, Shader},
    },
    sync::lock,
};

const SOURCE: &str =
    concat!(include_str!("../../../../shaders/passes.hlsl"), include_str!("../../../../shaders/passes.h"));
const MAIN: &str = "[numthreads(16, 16, 1)] void main(uint3 thread : SV_DispatchThreadID) { run(int2(thread.xy)); }";
/// In the order of [`Shader`].
const NAMES: [&str; 4] = ["PREPARE", "PLAIN", "SHOW", "MARK"];
const WORDS: u32 = size_of::<Constants>() as u32 / 4;
const KIND: D3D12_DESCRIPTOR_HEAP_TYPE = D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV;
const TABLE_LENGTH: u32 = 8;
/// A heap can cost much, however small it is.
const TABLES_IN_A_HEAP: u32 = 256;

pub struct Passes {
    device: ID3D12Device,
    signature: ID3D12RootSignature,
    pipelines: Vec<ID3D12PipelineState>,
    /// The tables that no command names, each as a heap and the bytes from its start.
    idle: Mutex<Vec<(ID3D12DescriptorHeap, u32)>>,
    descriptor_bytes: u32,
    /// No pass uses it.
    spare_heap: ID3D12DescriptorHeap,
}

/// Those of a recorded pass, which must stay until it has run.
pub struct Descriptors {
    heap: ID3D12DescriptorHeap,
    offset: u32,
    owner: Arc<Passes>,
}

impl Drop for Descriptors {
    fn drop(&mut self) {
        lock(&self.owner.idle).push((self.heap.clone(), self.offset));
    }
}

fn heap(device: &ID3D12Device, count: u32) -> windows::core::Result<ID3D12DescriptorHeap> {
    let flags = D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE;
    let desc = D3D12_DESCRIPTOR_HEAP_DESC { Type: KIND, NumDescriptors: count, Flags: flags, NodeMask: 0 };
    // SAFETY: the call takes only numbers.
    unsafe { device.CreateDescriptorHeap(&desc) }
}

impl Passes {
    pub fn new(device: &ID3D12Device) -> Result<Arc<Self>, Fault> {
        let range = |kind, offset| D3D12_DESCRIPTOR_RANGE {
            RangeType: kind,
            NumDescriptors: 4,
            OffsetInDescriptorsFromTableStart: offset,
            ..Default::default()
        };
        let ranges = [range(D3D12_DESCRIPTOR_RANGE_TYPE_SRV, 0), range(D3D12_DESCRIPTOR_RANGE_TYPE_UAV, 4)];
        let table = D3D12_ROOT_DESCRIPTOR_TABLE { NumDescriptorRanges: 2, pDescriptorRanges: ranges.as_ptr() };
        let constants = D3D12_ROOT_CONSTANTS { Num32BitValues: WORDS, ..Default::default() };
        let parameter =
            |kind, value| D3D12_ROOT_PARAMETER { ParameterType: kind, Anonymous: value, ..Default::default() };
        let parameters = [
            parameter(D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS, D3D12_ROOT_PARAMETER_0 { Constants: constants }),
            parameter(D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE, D3D12_ROOT_PARAMETER_0 { DescriptorTable: table }),
        ];
        // SAFETY: the parameters point at their ranges, and are those that the shaders take.
        unsafe {
            let signature = d3d12::shaders::root_signature(device, &parameters)?;
            let build = |name| d3d12::shaders::pipeline(device, &signature, &format!("#define {name}\n{SOURCE}{MAIN}"));
            let pipelines = NAMES.into_iter().map(build).collect::<Result<_, _>>()?;
            let descriptor_bytes = device.GetDescriptorHandleIncrementSize(KIND);
            Ok(Arc::new(Self {
                device: device.clone(),
                signature,
                pipelines,
                idle: Mutex::default(),
                descriptor_bytes,
                spare_heap: heap(device, 1)?,
            }))
        }
    }

    fn table(self: &Arc<Self>) -> Result<Descriptors, Fault> {
        let mut idle = lock(&self.idle);
        if idle.is_empty() {
            let heap = heap(&self.device, TABLE_LENGTH * TABLES_IN_A_HEAP)?;
            idle.extend(
                (0..TABLES_IN_A_HEAP).map(|table| (heap.clone(), table * TABLE_LENGTH * self.descriptor_bytes)),
            );
        }
        let (heap, offset) = idle.swap_remove(0);
        Ok(Descriptors { heap, offset, owner: self.clone() })
    }

    /// # Safety
    /// The images allow their views.
    unsafe fn descriptors(self: &Arc<Self>, pass: &Dispatch<'_, Image>) -> Result<Descriptors, Fault> {
        let (device, table) = (&self.device, self.table()?);
        // SAFETY: the caller's promise, and no command names the table. A binding with no image gets a null view.
        unsafe {
            let first = table.heap.GetCPUDescriptorHandleForHeapStart().ptr + table.offset as usize;
            let mut places =
                (first..).step_by(self.descriptor_bytes as usize).map(|ptr| D3D12_CPU_DESCRIPTOR_HANDLE { ptr });
            let format = |image: Option<&Image>| image.map_or(DXGI_FORMAT_R32_FLOAT, |image| image.format);
            for (image, place) in pass.read.into_iter().zip(&mut places) {
                let view = D3D12_SHADER_RESOURCE_VIEW_DESC {
                    Format: format(image),
                    ViewDimension: D3D12_SRV_DIMENSION_TEXTURE2D,
                    Shader4ComponentMapping: D3D12_DEFAULT_SHADER_4_COMPONENT_MAPPING,
                    Anonymous: D3D12_SHADER_RESOURCE_VIEW_DESC_0 {
                        Texture2D: D3D12_TEX2D_SRV { MipLevels: 1, ..Default::default() },
                    },
                };
                device.CreateShaderResourceView(image.map(|image| &image.resource), Some(&view), place);
            }
            for (image, place) in pass.written.into_iter().zip(places) {
                let view = D3D12_UNORDERED_ACCESS_VIEW_DESC {
                    Format: format(image),
                    ViewDimension: D3D12_UAV_DIMENSION_TEXTURE2D,
                    ..Default::default()
                };
                device.CreateUnorderedAccessView(image.map(|image| &image.resource), None, Some(&view), place);
            }
            Ok(table)
        }
    }

    /// It replaces the descriptor heaps, the pipeline state and the compute root signature.
    ///
    /// # Safety
    /// The list is open, and the images are in their states. The result is kept until the list has run.
    pub unsafe fn record(
        self: &Arc<Self>,
        commands: Commands,
        pass: &Dispatch<'_, Image>,
    ) -> Result<Descriptors, Fault> {
        let all_writes = [D3D12_RESOURCE_BARRIER {
            Type: D3D12_RESOURCE_BARRIER_TYPE_UAV,
            Flags: D3D12_RESOURCE_BARRIER_FLAG_NONE,
            Anonymous: D3D12_RESOURCE_BARRIER_0 { UAV: ManuallyDrop::default() },
        }];
        // SAFETY: the caller's promise.
        unsafe {
            let (list, descriptors) = (adopt::<ID3D12GraphicsCommandList>(commands)?, self.descriptors(pass)?);
            list.ResourceBarrier(&all_writes);
            list.SetDescriptorHeaps(&[Some(descriptors.heap.clone())]);
            list.SetComputeRootSignature(&self.signature);
            list.SetPipelineState(&self.pipelines[pass.shader as usize]);
            list.SetComputeRoot32BitConstants(0, WORDS, (&raw const pass.constants).cast(), 0);
            let ptr = descriptors.heap.GetGPUDescriptorHandleForHeapStart().ptr + u64::from(descriptors.offset);
            list.SetComputeRootDescriptorTable(1, D3D12_GPU_DESCRIPTOR_HANDLE { ptr });
            list.Dispatch(pass.groups[0], pass.groups[1], 1);
            if matches!(pass.shader, Shader::Plain | Shader::Show) {
                list.ResourceBarrier(&all_writes);
            }
            Ok(descriptors)
        }
    }

    /// Inline shaders unbind the heaps behind vkd3d-proton's back, and it binds only heaps that have changed. After
    /// this, whichever are set next have changed.
    ///
    /// # Safety
    /// The list is open.
    pub unsafe fn follow_work(&self, commands: Commands) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { adopt::<ID3D12GraphicsCommandList>(commands)?.SetDescriptorHeaps(&[Some(self.spare_heap.clone())]) };
        Ok(())
    }
}
