//! Buffers that can be bound to planes: the application's own, and shared ones.

use std::sync::{Arc, OnceLock};

use ash::vk::{self, BufferUsageFlags as Usage};

use super::{
    Device, HandleKind, Revocable,
    device::Gpu,
    memory::{OwnedBuffer, Purpose, not_shared},
};
use crate::{
    Error, Resource, Result, plan,
    resource::{ExportedMemory, Extent, Facts, Object},
};

/// Describes a range of one of the application's buffers.
#[derive(Clone, Copy, Debug)]
pub struct BufferDesc {
    buffer: vk::Buffer,
    offset: u64,
    bytes: u64,
    usage: Usage,
    pitch: Option<u32>,
}

impl BufferDesc {
    /// `bytes` of `buffer`, from `offset`, which is a multiple of 16. `usage` is what it was created with.
    pub fn new(buffer: vk::Buffer, offset: u64, bytes: u64, usage: Usage) -> Self {
        Self { buffer, offset, bytes, usage, pitch: None }
    }

    /// The bytes from one row to the next. By default rows are as wide as the plane.
    #[must_use]
    pub fn pitch(mut self, bytes: u32) -> Self {
        self.pitch = Some(bytes);
        self
    }
}

/// Describes a buffer to create for both sides.
#[derive(Clone, Copy, Debug)]
pub struct SharedBufferDesc {
    bytes: u64,
    usage: Usage,
    pitch: Option<u32>,
    host_visible: bool,
    dedicated: bool,
    handle: HandleKind,
}

impl SharedBufferDesc {
    /// A device-local, dedicated buffer of `bytes`, with transfer and storage usage.
    pub fn new(bytes: u64) -> Self {
        Self {
            bytes,
            usage: Usage::empty(),
            pitch: None,
            host_visible: false,
            dedicated: true,
            handle: HandleKind::Native,
        }
    }

    /// Adds usage, such as that of a vertex buffer.
    #[must_use]
    pub fn usage(mut self, usage: Usage) -> Self {
        self.usage |= usage;
        self
    }

    /// The bytes from one row to the next. By default rows are as wide as the plane.
    #[must_use]
    pub fn pitch(mut self, bytes: u32) -> Self {
        self.pitch = Some(bytes);
        self
    }

    /// Puts it in mapped, coherent host memory instead.
    #[must_use]
    pub fn host_visible(mut self, host_visible: bool) -> Self {
        self.host_visible = host_visible;
        self
    }

    /// Whether its allocation is a dedicated one. A driver can insist on that.
    #[must_use]
    pub fn dedicated(mut self, dedicated: bool) -> Self {
        self.dedicated = dedicated;
        self
    }

    /// The kind of handle that it exports.
    #[must_use]
    pub fn handle(mut self, kind: HandleKind) -> Self {
        self.handle = kind;
        self
    }
}

/// A Vulkan buffer that can be bound to a plane, which gives its bytes a format and a shape.
#[derive(Clone)]
pub struct Buffer {
    resource: Resource,
    range: Arc<Range>,
}

pub(super) struct Range {
    pub gpu: Arc<Gpu>,
    pub raw: vk::Buffer,
    pub offset: u64,
    pub bytes: u64,
    pub revocable: OnceLock<Arc<dyn Revocable>>,
    owned: Option<OwnedBuffer>,
}

impl Range {
    /// Whether the application can read it through [`Buffer::mapped`].
    pub fn is_mapped(&self) -> bool {
        self.owned.as_ref().is_some_and(|owned| owned.allocation.purpose.host_visible)
    }
}

impl Object for Arc<Range> {
    fn export(&self) -> Result<ExportedMemory> {
        self.owned.as_ref().ok_or_else(not_shared)?.export()
    }
}

impl Device {
    /// Wraps a range of one of the application's buffers.
    ///
    /// # Safety
    /// The description is true. The buffer belongs to this device's queue family, and outlives the result, its clones
    /// and the frames that use it.
    pub unsafe fn wrap_buffer(&self, desc: BufferDesc) -> Result<Buffer> {
        if desc.buffer == vk::Buffer::null() || desc.bytes == 0 || !desc.offset.is_multiple_of(16) {
            return Err(Error::invalid("a wrapped buffer is not null or empty, and its offset is a multiple of 16"));
        }
        let addressable = self.0.buffer_device_address && desc.usage.contains(Usage::SHADER_DEVICE_ADDRESS);
        let facts = Facts {
            // SAFETY: the caller vouches for the buffer and its usage.
            address: if addressable { desc.offset + unsafe { self.0.address_of(desc.buffer) } } else { 0 },
            storage_block: desc.usage.contains(Usage::STORAGE_BUFFER),
            transfer_read: desc.usage.contains(Usage::TRANSFER_SRC),
            transfer_write: desc.usage.contains(Usage::TRANSFER_DST),
            ..Facts::new(Extent::Linear { bytes: desc.bytes, pitch: desc.pitch })
        };
        let range = Range {
            gpu: self.0.clone(),
            raw: desc.buffer,
            offset: desc.offset,
            bytes: desc.bytes,
            revocable: OnceLock::new(),
            owned: None,
        };
        Ok(Buffer::new(range, facts))
    }

    /// Creates a buffer that the work uses in place, with no copy, on the `buffer` routes.
    pub fn shared_buffer(&self, desc: SharedBufferDesc) -> Result<Buffer> {
        let ordinary = Usage::from_raw(0x1ff) | Usage::SHADER_DEVICE_ADDRESS;
        let allowed = if self.0.buffer_device_address { ordinary } else { ordinary & !Usage::SHADER_DEVICE_ADDRESS };
        if !allowed.contains(desc.usage) {
            return Err(Error::invalid(format!("a shared buffer cannot have the usage {:?}", desc.usage & !allowed)));
        }
        let purpose = Purpose {
            host_visible: desc.host_visible,
            export: Some(desc.handle),
            dedicated: desc.dedicated,
            ..Purpose::GPU
        };
        let owned = OwnedBuffer::new(&self.0, desc.bytes, desc.usage, purpose)?;
        let facts = Facts {
            address: owned.address,
            storage_block: true,
            exportable: true,
            transfer_read: true,
            transfer_write: true,
            ..Facts::new(Extent::Linear { bytes: desc.bytes, pitch: desc.pitch })
        };
        Ok(Buffer::new(
            Range {
                gpu: self.0.clone(),
                raw: *owned.raw,
                offset: 0,
                bytes: desc.bytes,
                revocable: OnceLock::new(),
                owned: Some(owned),
            },
            facts,
        ))
    }
}

impl Buffer {
    fn new(range: Range, facts: Facts) -> Self {
        let range = Arc::new(range);
        Self { resource: Resource::new(range.clone(), facts, [0; 2]), range }
    }

    #[cfg(feature = "wgpu31")]
    pub(crate) fn set_revocable(&self, object: Arc<dyn Revocable>) {
        self.range.revocable.get_or_init(|| object);
    }

    /// The `VkBuffer`.
    pub fn raw(&self) -> vk::Buffer {
        self.range.raw
    }

    /// The size of the range.
    pub fn bytes(&self) -> u64 {
        self.range.bytes
    }

    /// The mapping of a host-visible shared buffer, and otherwise null.
    pub fn mapped(&self) -> *mut u8 {
        self.range.owned.as_ref().map_or(std::ptr::null_mut(), plan::Buffer::mapped)
    }

    /// A new handle to a shared buffer's memory, with what importing it takes.
    pub fn export(&self) -> Result<ExportedMemory> {
        self.range.export()
    }
}

impl AsRef<Resource> for Buffer {
    fn as_ref(&self) -> &Resource {
        &self.resource
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Buffer").field("raw", &self.raw()).field("bytes", &self.bytes()).finish()
    }
}
