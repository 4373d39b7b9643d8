//! Memory, and the buffers that we create in it.

use std::{any::Any, sync::Arc};

use ash::vk::{self, MemoryPropertyFlags as Property};

use super::{HandleKind, device::Gpu, error::Call, export::Exports, owned::Owned};
use crate::{
    Error, Result,
    plan::{self, Placement},
    resource::{ExportedMemory, Object},
};

/// What an allocation is for.
#[derive(Clone, Copy)]
pub(super) struct Purpose {
    pub host_visible: bool,
    /// It is host-visible, but the host only writes it and the GPU must read it quickly.
    pub is_upload: bool,
    pub export: Option<HandleKind>,
    pub dedicated: bool,
}

impl Purpose {
    pub const GPU: Self = Self { host_visible: false, is_upload: false, export: None, dedicated: true };
    pub const HOST: Self = Self { host_visible: true, dedicated: false, ..Self::GPU };
    pub const UPLOAD: Self = Self { is_upload: true, ..Self::HOST };

    /// GPU memory is always dedicated. On NVIDIA, buffers that are not make some inline frames a tenth slower.
    pub fn of(placement: Placement) -> Self {
        match placement {
            Placement::Private => Self::GPU,
            Placement::Shared => Self { export: Some(HandleKind::Native), ..Self::GPU },
            Placement::Host => Self::HOST,
        }
    }
}

pub(super) struct Allocation {
    pub memory: Owned<vk::DeviceMemory>,
    pub bytes: u64,
    pub purpose: Purpose,
    exports: Exports,
}

impl Allocation {
    /// Memory for one image or buffer, which `owner` names.
    pub fn new(
        gpu: &Arc<Gpu>,
        needs: vk::MemoryRequirements,
        mut owner: vk::MemoryDedicatedAllocateInfo<'_>,
        purpose: Purpose,
    ) -> Result<Self> {
        gpu.check_size(needs.size)?;
        let kind = memory_type(&gpu.memory_types, needs.memory_type_bits, purpose).ok_or_else(|| {
            let wanted = if purpose.host_visible { "coherent host" } else { "device-local" };
            Error::unavailable(format!("the Vulkan driver offers no {wanted} memory for this"))
        })?;
        let mut info = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(kind);
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let mut export = vk::ExportMemoryAllocateInfo::default();
        if gpu.buffer_device_address && owner.buffer != vk::Buffer::null() {
            info = info.push_next(&mut flags);
        }
        if purpose.dedicated {
            info = info.push_next(&mut owner);
        }
        if let Some(handle) = purpose.export {
            export.handle_types = handle.of_memory();
            info = info.push_next(&mut export);
        }
        // SAFETY: the size and type are those that the owner asked for.
        let memory = gpu.own(unsafe { gpu.raw.allocate_memory(&info, None) }.of("vkAllocateMemory")?);
        Ok(Self { memory, bytes: needs.size, purpose, exports: Exports::default() })
    }

    pub fn export(&self) -> Result<ExportedMemory> {
        let kind = self.purpose.export.ok_or_else(not_shared)?;
        // SAFETY: it was allocated exportable as this kind.
        let handle = self.exports.next(|| unsafe { self.memory.gpu.exporter.memory(*self.memory, kind) })?;
        Ok(ExportedMemory { handle, bytes: self.bytes, dedicated: self.purpose.dedicated })
    }
}

pub(super) fn not_shared() -> Error {
    Error::invalid("the resource was not created shared")
}

impl Gpu {
    fn check_size(&self, bytes: u64) -> Result<()> {
        if (1..=self.largest_allocation).contains(&bytes) {
            return Ok(());
        }
        Err(Error::unavailable(format!(
            "the device allocates 1 to {} bytes at once, not {bytes}",
            self.largest_allocation
        )))
    }

    /// # Safety
    /// The buffer has memory and device-address usage.
    pub unsafe fn address_of(&self, buffer: vk::Buffer) -> u64 {
        // SAFETY: the caller vouches for the buffer.
        unsafe { self.raw.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer)) }
    }
}

/// GPU memory must be device-local, or sharing it would hide a trip across the bus.
fn memory_type(types: &[Property], allowed: u32, purpose: Purpose) -> Option<u32> {
    let mapped = Property::HOST_VISIBLE | Property::HOST_COHERENT;
    let (required, wanted, unwanted) = match purpose.host_visible {
        true if purpose.is_upload => (mapped, Property::DEVICE_LOCAL, Property::HOST_CACHED),
        true => (mapped, Property::HOST_CACHED, Property::DEVICE_LOCAL),
        false => (Property::DEVICE_LOCAL, Property::empty(), Property::HOST_VISIBLE),
    };
    let special = Property::PROTECTED | Property::LAZILY_ALLOCATED | Property::DEVICE_COHERENT_AMD;
    let usable = |(index, flags): &(u32, &Property)| {
        allowed >> index & 1 == 1 && flags.contains(required) && !flags.intersects(special)
    };
    let best =
        (0..).zip(types).filter(usable).min_by_key(|(_, flags)| (!flags.contains(wanted), flags.intersects(unwanted)));
    best.map(|(index, _)| index)
}

/// A buffer of ours with memory of its own.
pub(super) struct OwnedBuffer {
    pub raw: Owned<vk::Buffer>,
    pub allocation: Allocation,
    pub bytes: u64,
    pub address: u64,
    /// The address of the mapping, or 0.
    mapped: usize,
}

impl OwnedBuffer {
    pub fn new(gpu: &Arc<Gpu>, bytes: u64, mut usage: vk::BufferUsageFlags, mut purpose: Purpose) -> Result<Self> {
        gpu.check_size(bytes)?;
        usage |= vk::BufferUsageFlags::TRANSFER_SRC
            | vk::BufferUsageFlags::TRANSFER_DST
            | vk::BufferUsageFlags::STORAGE_BUFFER;
        if gpu.buffer_device_address {
            usage |= vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        }
        let mut info = vk::BufferCreateInfo::default().size(bytes).usage(usage);
        let mut external = vk::ExternalMemoryBufferCreateInfo::default();
        if let Some(handle) = purpose.export {
            gpu.abilities.export_memory.get().map_err(Error::unavailable)?;
            let features = gpu.exporter.buffer_features(usage, handle);
            if !features.contains(vk::ExternalMemoryFeatureFlags::EXPORTABLE) {
                return Err(Error::unavailable("the Vulkan driver does not export such buffers"));
            }
            purpose.dedicated |= features.contains(vk::ExternalMemoryFeatureFlags::DEDICATED_ONLY);
            external.handle_types = handle.of_memory();
            info = info.push_next(&mut external);
        }
        // SAFETY: the buffer is new, is bound once to memory that meets its needs, and is mapped only if host-visible.
        unsafe {
            let raw = gpu.own(gpu.raw.create_buffer(&info, None).of("vkCreateBuffer")?);
            let owner = vk::MemoryDedicatedAllocateInfo::default().buffer(*raw);
            let allocation = Allocation::new(gpu, gpu.raw.get_buffer_memory_requirements(*raw), owner, purpose)?;
            let mut buffer = Self { raw, allocation, bytes, address: 0, mapped: 0 };
            let memory = *buffer.allocation.memory;
            gpu.raw.bind_buffer_memory(*buffer.raw, memory, 0).of("vkBindBufferMemory")?;
            if gpu.buffer_device_address {
                buffer.address = gpu.address_of(*buffer.raw);
            }
            if purpose.host_visible {
                let start =
                    gpu.raw.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty()).of("vkMapMemory")?;
                start.cast::<u8>().write_bytes(0, bytes as usize);
                buffer.mapped = start.expose_provenance();
            }
            Ok(buffer)
        }
    }

    pub fn on_host(gpu: &Arc<Gpu>, bytes: u64) -> Result<Self> {
        Self::new(gpu, bytes, vk::BufferUsageFlags::empty(), Purpose::HOST)
    }

    /// A host buffer of `bytes` that starts with `contents`, to upload from.
    pub fn holding(gpu: &Arc<Gpu>, contents: &[u8]) -> Result<Self> {
        let buffer = Self::on_host(gpu, contents.len() as u64)?;
        // SAFETY: the new mapping is exactly this long.
        unsafe { plan::Buffer::mapped(&buffer).copy_from_nonoverlapping(contents.as_ptr(), contents.len()) };
        Ok(buffer)
    }
}

pub(super) fn as_owned(buffer: &dyn plan::Buffer) -> Result<&OwnedBuffer> {
    (buffer as &dyn Any).downcast_ref().ok_or_else(|| Error::invalid("a buffer belongs to another graphics API"))
}

impl Object for OwnedBuffer {
    fn export(&self) -> Result<ExportedMemory> {
        self.allocation.export()
    }
}

impl plan::Buffer for OwnedBuffer {
    fn address(&self) -> u64 {
        self.address
    }

    fn mapped(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.mapped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpu_memory_is_dedicated_whether_or_not_it_is_shared() {
        let [private, shared] = [Placement::Private, Placement::Shared].map(Purpose::of);
        assert!(private.dedicated && private.export.is_none() && !private.host_visible);
        assert!(shared.dedicated && shared.export.is_some() && !shared.host_visible);
    }

    #[test]
    fn gpu_memory_is_device_local_or_refused() {
        let host = Property::HOST_VISIBLE | Property::HOST_COHERENT;
        let types = [
            Property::empty(),
            host,
            host | Property::DEVICE_LOCAL,
            Property::DEVICE_LOCAL,
            host | Property::HOST_CACHED,
        ];
        assert_eq!(memory_type(&types, !0, Purpose::GPU), Some(3));
        assert_eq!(memory_type(&types, 0b00111, Purpose::GPU), Some(2));
        assert_eq!(memory_type(&types, 0b10011, Purpose::GPU), None);
        assert_eq!(memory_type(&types, !0, Purpose::HOST), Some(4));
        assert_eq!(memory_type(&types, !0, Purpose::UPLOAD), Some(2));
    }
}
