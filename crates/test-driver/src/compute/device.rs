//! Versions, and what each device says of itself.

use std::ffi::c_char;

use super::call::{Call, Out, Outcome};
use super::errors::{INVALID_DEVICE, INVALID_VALUE, NO_DEVICE, NOT_SUPPORTED};
use crate::machine::lock;
use crate::settings::{Flavour, Gpu, Settings};

pub(super) const MEMORY_SIZE: usize = 8 << 30;

pub(super) fn gpu(call: &Call, ordinal: i32) -> Outcome<Gpu> {
    lock(&call.machine.settings).gpus.get(ordinal as usize).copied().ok_or(INVALID_DEVICE)
}

fn name_of(call: &Call, gpu: Gpu) -> String {
    let vendor = if call.flavour == Flavour::Cuda { "NVIDIA" } else { "AMD" };
    let suffix = if call.flavour == Flavour::Zluda && !call.is_hip() { " [ZLUDA]" } else { "" };
    format!("Stand-in {vendor} {gpu:?}{suffix}")
}

/// HIP's UUID, which ZLUDA passes on, never equals Vulkan's.
fn uuid_of(call: &Call, gpu: Gpu) -> [u8; 16] {
    match (call.flavour, gpu) {
        (Flavour::Cuda, Gpu::Paired) => lock(&call.machine.settings).paired_uuid,
        (_, Gpu::Paired) => *b"7a31c09e55d2b846",
        (_, Gpu::Other) => *b"e04b6f1d92a7c358",
    }
}

/// CUDA's number for each attribute, HIP's, and its value.
fn attributes(call: &Call, gpu: Gpu) -> [(i32, i32, u32); 23] {
    let [domain, bus, device] = gpu.pci_address();
    let [major, minor] = if call.is_hip() { [11, 0] } else { [8, 6] };
    [
        (1, 56, 1024),            // threads in a block
        (2, 26, 1024),            // block x
        (3, 27, 1024),            // block y
        (4, 28, 64),              // block z
        (5, 29, i32::MAX as u32), // grid x
        (6, 30, 65535),           // grid y
        (7, 31, 65535),           // grid z
        (8, 74, 48 << 10),        // shared memory of a block
        (10, 87, 32),             // warp size
        (13, 5, 1_500_000),       // clock in kHz
        (14, 81, 512),            // texture alignment
        (16, 63, 4),              // multiprocessors
        (18, 16, 0),              // integrated
        (19, 3, 1),               // can map host memory
        (33, 67, bus),
        (34, 68, device),
        (40, 2, 2),  // copy engines
        (41, 85, 1), // unified addressing
        (50, 69, domain),
        (51, 82, 32), // texture pitch alignment
        (75, 23, major),
        (76, 61, minor),
        (97, 75, crate::kernels::MOST_SHARED), // shared memory of a block, on request
    ]
}

entry_points!(
    #[export(Early: cuDriverGetVersion, hipDriverGetVersion, hipRuntimeGetVersion)]
    fn version(call: &Call, out: Out<i32>) -> Outcome {
        let Settings { zluda, hip, .. } = *lock(&call.machine.settings);
        out.set(match call.flavour {
            Flavour::Zluda if !call.is_hip() => super::zluda::cuda_version(zluda),
            _ if !call.is_hip() => 13000,
            _ if let Some((major, minor)) = hip => major * 10_000_000 + minor * 100_000,
            Flavour::Hip5 => 50_731_921,
            Flavour::Hip7 => 70_125_424,
            _ => 60_342_134,
        })
    }

    #[export(Initialised: cuDeviceGetCount, hipGetDeviceCount)]
    fn count(call: &Call, out: Out<i32>) -> Outcome {
        let count = lock(&call.machine.settings).gpus.len();
        out.set(count as i32)?;
        if count == 0 { Err(NO_DEVICE) } else { Ok(()) }
    }

    #[export(Initialised: cuDeviceGet, hipDeviceGet)]
    fn get(call: &Call, out: Out<i32>, ordinal: i32) -> Outcome {
        gpu(call, ordinal).and_then(|_| out.set(ordinal))
    }

    #[export(Initialised: cuDeviceGetName, hipDeviceGetName)]
    fn name(call: &Call, out: Out<c_char>, room: i32, device: i32) -> Outcome {
        out.set_text(room, &name_of(call, gpu(call, device)?))
    }

    #[export(Initialised: cuDeviceGetUuid, cuDeviceGetUuid_v2, hipDeviceGetUuid)]
    fn uuid(call: &Call, out: Out<[u8; 16]>, device: i32) -> Outcome {
        out.set(uuid_of(call, gpu(call, device)?))
    }

    #[export(Infallible: cuDeviceGetLuid)]
    fn luid(call: &Call, out: Out<[u8; 8]>, mask: Out<u32>, device: i32) -> Outcome {
        gpu(call, device)?;
        // On Linux there is none. NVIDIA says so; ZLUDA passes on HIP's zeroes.
        if call.flavour == Flavour::Cuda { Err(NOT_SUPPORTED) } else { out.set([0; 8]).and(mask.set(0)) }
    }

    #[export(Initialised: cuDeviceGetPCIBusId, hipDeviceGetPCIBusId)]
    fn pci_address(call: &Call, out: Out<c_char>, room: i32, device: i32) -> Outcome {
        let [domain, bus, device] = gpu(call, device)?.pci_address();
        let text = format!("{domain:04x}:{bus:02x}:{device:02x}.0");
        out.set_text(room, &if call.flavour == Flavour::Cuda { text.to_uppercase() } else { text })
    }

    #[export(Initialised: cuDeviceGetAttribute, hipDeviceGetAttribute)]
    fn attribute(call: &Call, out: Out<i32>, attribute: i32, device: i32) -> Outcome {
        // Virtual memory and timeline semaphores.
        const NOT_IN_ZLUDA: [i32; 2] = [102, 114];
        const HIP_IMAGE_SUPPORT: i32 = 10014;
        let rows = attributes(call, gpu(call, device)?);
        match rows.iter().find(|row| attribute == if call.is_hip() { row.1 } else { row.0 }) {
            Some(row) => out.set(row.2 as i32),
            None if call.is_hip() && attribute == HIP_IMAGE_SUPPORT => out.set(1),
            None if !call.is_hip() && NOT_IN_ZLUDA.contains(&attribute) => {
                out.set((call.flavour == Flavour::Cuda).into())
            }
            None => Err(call.misuse(INVALID_VALUE, format!("the stand-in does not know attribute {attribute}"))),
        }
    }

    #[export(Initialised: cuDeviceTotalMem_v2, hipDeviceTotalMem)]
    fn total_memory(call: &Call, out: Out<usize>, device: i32) -> Outcome {
        gpu(call, device).and_then(|_| out.set(MEMORY_SIZE))
    }

    #[export(Initialised: hipGetDevicePropertiesR0600)]
    fn properties(call: &Call, out: Out<[u8; 1472]>, device: i32) -> Outcome {
        let gpu = gpu(call, device)?;
        let [domain, bus, slot] = gpu.pci_address();
        let mut bytes = [0; 1472];
        let mut put = |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
        put(0, name_of(call, gpu).as_bytes());
        put(256, &uuid_of(call, gpu));
        put(288, &MEMORY_SIZE.to_ne_bytes());
        // Warp size, major version, multiprocessors, then the PCI address.
        for (offset, value) in [(308, 32), (360, 11), (388, 4), (584, bus), (588, slot), (592, domain)] {
            put(offset, &value.to_ne_bytes());
        }
        put(1160, lock(&call.machine.settings).amd_target.as_bytes());
        out.set(bytes)
    }
);
