//! A Direct3D 12 device of our own, for tools and tests.

use std::{ffi::c_void, sync::Arc, time::Duration};

use planelink_driver::wine;
use windows::{
    Win32::Graphics::{Direct3D::*, Direct3D12::*, Dxgi::*},
    core::{GUID, HRESULT, Interface},
};

use super::{
    Buffer, BufferDesc, Device, DeviceDesc, Export, State, Texture, TextureDesc,
    com::{self, Checked, HostBuffer},
    fence::Queue,
    formats,
    native::sharing::{System, Windows},
    resources::Subject,
    transfer::{Direction, Rows, copy_rows, copy_texture},
};
use crate::{Error, ErrorKind, Format, GraphicsInfo, Resource, Result};

const READBACK_PATIENCE: Duration = Duration::from_secs(600);

/// Chooses and opens a [`Headless`] device.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeadlessBuilder {
    device: Option<usize>,
    export: Option<Export>,
}

/// Discrete GPUs first, where DXGI can tell.
fn adapters() -> Result<Vec<(IDXGIAdapter1, GraphicsInfo)>> {
    let factory = com::dxgi_factory()?;
    let ranked = factory.cast::<IDXGIFactory6>();
    // SAFETY: the calls only read.
    let adapter = |index| unsafe {
        let fastest =
            |factory: &IDXGIFactory6| factory.EnumAdapterByGpuPreference(index, DXGI_GPU_PREFERENCE_HIGH_PERFORMANCE);
        ranked.as_ref().map_or_else(|_| factory.EnumAdapters1(index), fastest).ok()
    };
    (0..).map_while(adapter).map(|adapter| com::describe_adapter(&adapter).map(|info| (adapter, info))).collect()
}

impl HeadlessBuilder {
    /// Takes the adapter at this place in [`devices`](Self::devices).
    ///
    /// The default is the first whose name contains the environment variable `PLANELINK_DEVICE`, or else the first.
    #[must_use]
    pub fn device(mut self, index: usize) -> Self {
        self.device = Some(index);
        self
    }

    /// See [`DeviceDesc::export`].
    #[must_use]
    pub fn export(mut self, way: impl Into<Option<Export>>) -> Self {
        self.export = way.into();
        self
    }

    /// The adapters, fastest first.
    pub fn devices(self) -> Result<Vec<GraphicsInfo>> {
        // Under Proton only an open device shows the UUID and the PCI address, by which a Linux driver knows the GPU.
        let opened = |index| wine::is_present().then(|| self.device(index).open().ok()).flatten();
        let describe = |(index, (_, info))| opened(index).map_or(info, |gpu: Headless| gpu.device.info().clone());
        Ok(adapters()?.into_iter().enumerate().map(describe).collect())
    }

    /// Opens a device of feature level 11_0 with a direct queue.
    pub fn open(self) -> Result<Headless> {
        self.open_with(Box::new(Windows))
    }

    pub(super) fn open_with(self, system: Box<dyn System>) -> Result<Headless> {
        type Create = unsafe extern "system" fn(*mut c_void, D3D_FEATURE_LEVEL, &GUID, *mut *mut c_void) -> HRESULT;
        let adapters = adapters()?;
        let named = std::env::var("PLANELINK_DEVICE").unwrap_or_default().to_lowercase();
        let index =
            self.device.or_else(|| adapters.iter().position(|(_, info)| info.name.to_lowercase().contains(&named)));
        let Some((adapter, _)) = index.and_then(|index| adapters.get(index)) else {
            let names: Vec<_> = adapters.iter().map(|(_, info)| &info.name).collect();
            return Err(Error::unavailable(format!(
                "the Direct3D 12 adapter that was asked for is not among {names:?}"
            )));
        };
        // SAFETY: the signature is the header's, and the objects are the runtime's own.
        let device = unsafe {
            let create = com::system_function::<Create>("d3d12.dll", "D3D12CreateDevice")?;
            let device: ID3D12Device =
                com::queried(|id, out| create(adapter.as_raw(), D3D_FEATURE_LEVEL_11_0, id, out))
                    .named("D3D12CreateDevice")?;
            let queue: ID3D12CommandQueue =
                device.CreateCommandQueue(&Default::default()).on(&device, "CreateCommandQueue")?;
            Device::with_system(DeviceDesc::new(device.as_raw(), queue.as_raw()).export(self.export), system)?
        };
        Ok(Headless { device })
    }
}

/// A Direct3D 12 device and queue with no window. They live as long as anything made from them.
#[derive(Clone, Debug)]
pub struct Headless {
    pub(super) device: Device,
}

/// A host buffer that holds all of a resource, and how its rows lie there.
struct Contents {
    buffer: HostBuffer,
    pitch: usize,
    row_bytes: usize,
    rows: usize,
}

/// Contents on their way to the host.
#[must_use]
pub struct Readback {
    contents: Arc<Contents>,
    queue: Arc<Queue>,
    mark: u64,
}

impl Readback {
    /// Waits for the queue to get there, and returns the rows with no padding.
    pub fn wait(self) -> Result<Vec<u8>> {
        if !self.queue.wait(self.mark, READBACK_PATIENCE)? {
            return Err(Error::new(
                ErrorKind::Timeout,
                format!("the queue did not get there within {READBACK_PATIENCE:?}"),
            ));
        }
        let Contents { ref buffer, pitch, row_bytes, rows } = *self.contents;
        // SAFETY: the mapping is this long, and the GPU has finished with it.
        let padded = unsafe { std::slice::from_raw_parts(buffer.start(), pitch * rows) };
        Ok(padded.chunks(pitch).map(|row| &row[..row_bytes]).collect::<Vec<_>>().concat())
    }
}

impl Headless {
    /// Starts choosing a device.
    pub fn builder() -> HeadlessBuilder {
        HeadlessBuilder::default()
    }

    /// The device, from which to make links and shared resources.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The `ID3D12Device`, with no reference added.
    pub fn raw_device(&self) -> *mut c_void {
        self.device.queue.device.as_raw()
    }

    /// The `ID3D12CommandQueue`, with no reference added.
    pub fn raw_queue(&self) -> *mut c_void {
        self.device.queue.raw.as_raw()
    }

    /// An ordinary texture in [`State::COMMON`]. It allows depth-stencil views, or else render-target views and
    /// unordered access where the format has them.
    pub fn texture(&self, format: Format, width: u32, height: u32) -> Result<Texture> {
        let device = &self.device.queue.device;
        let raw = com::commit(
            device,
            com::gpu_heap(),
            D3D12_HEAP_FLAG_NONE,
            &formats::texture_desc(device, format, width, height)?,
        )?;
        // SAFETY: the texture is new, and only unsafe code can change its state.
        unsafe { self.device.wrap_texture(TextureDesc::new(raw.as_raw(), State::COMMON).format(format)) }
    }

    /// See [`Device::shared_texture`].
    pub fn shared_texture(&self, format: Format, width: u32, height: u32) -> Result<Texture> {
        self.device.shared_texture(format, width, height)
    }

    /// An ordinary buffer in [`State::COMMON`]. With no `pitch`, rows are as wide as the plane.
    pub fn buffer(&self, bytes: u64, pitch: Option<u32>) -> Result<Buffer> {
        let raw = com::commit(
            &self.device.queue.device,
            com::gpu_heap(),
            D3D12_HEAP_FLAG_NONE,
            &com::checked_buffer_desc(bytes)?,
        )?;
        // SAFETY: as for a texture.
        unsafe { self.device.wrap_buffer(BufferDesc::new(raw.as_raw(), State::COMMON).pitch(pitch)) }
    }

    /// Lends an open `ID3D12GraphicsCommandList` to `record`, and then submits it, without waiting.
    pub fn with_commands<T>(&self, record: impl FnOnce(*mut c_void) -> T) -> Result<T> {
        self.device.queue.collect();
        self.device.queue.run_once(|list| record(list.as_raw()))
    }

    /// Queues an upload of a whole texture, as rows with no padding, or of a whole buffer. It does not wait.
    ///
    /// The resource must be in the state that it was wrapped or created with, and stays so.
    pub fn write(&self, resource: &impl AsRef<Resource>, bytes: &[u8]) -> Result<()> {
        let (subject, contents) = self.contents_of(resource.as_ref())?;
        let wanted = contents.row_bytes * contents.rows;
        if bytes.len() != wanted {
            return Err(Error::invalid(format!("the resource holds {wanted} bytes, not {}", bytes.len())));
        }
        for (index, row) in bytes.chunks(contents.row_bytes).enumerate() {
            // SAFETY: the new mapping holds these rows.
            unsafe {
                contents.buffer.start().add(index * contents.pitch).copy_from_nonoverlapping(row.as_ptr(), row.len())
            };
        }
        self.transfer(subject, Arc::new(contents), Direction::Out)
    }

    /// Queues a download of a whole texture or buffer, which must be in its state as for [`write`](Self::write).
    pub fn read(&self, resource: &impl AsRef<Resource>) -> Result<Readback> {
        let (subject, contents) = self.contents_of(resource.as_ref())?;
        let contents = Arc::new(contents);
        self.transfer(subject, contents.clone(), Direction::In)?;
        Ok(Readback { contents, queue: self.device.queue.clone(), mark: self.device.queue.mark()? })
    }

    fn contents_of<'a>(&self, resource: &'a Resource) -> Result<(&'a Subject, Contents)> {
        let queue = &self.device.queue;
        let subject = Subject::of(resource).filter(|subject| Arc::ptr_eq(&subject.queue, queue));
        let subject = subject.ok_or_else(|| Error::invalid("the resource is another device's"))?;
        let (pitch, row_bytes, rows) = match subject.subresource {
            Some(texture) => {
                (texture.footprint.RowPitch as usize, texture.row_bytes as usize, texture.footprint.Height as usize)
            }
            None => {
                // SAFETY: the call only reads.
                let bytes = unsafe { subject.raw.GetDesc() }.Width as usize;
                (bytes, bytes, 1)
            }
        };
        if u32::try_from(pitch).is_err() {
            return Err(Error::invalid("a buffer of 4 GiB or more cannot be moved at once"));
        }
        queue.collect();
        Ok((
            subject,
            Contents { buffer: HostBuffer::new(&queue.device, (pitch * rows) as u64)?, pitch, row_bytes, rows },
        ))
    }

    fn transfer(&self, subject: &Subject, contents: Arc<Contents>, direction: Direction) -> Result<()> {
        let closed = if direction == Direction::In { D3D12_HEAP_TYPE_READBACK } else { D3D12_HEAP_TYPE_UPLOAD };
        if com::heap_type(&subject.raw) == closed {
            return Err(Error::invalid("the GPU can neither write an upload heap nor read a readback heap"));
        }
        let (theirs, pitch) = (subject.held(subject.state), contents.pitch as u32);
        let ours = Rows::of(&contents.buffer.resource, pitch);
        // SAFETY: the list is open, the host buffer holds all of the resource, and both stay until the list has run.
        self.device.queue.run_once(|list| unsafe {
            match &subject.subresource {
                Some(texture) => copy_texture(list, direction, (theirs, texture), texture.whole(), ours),
                None => copy_rows(list, direction, [Rows { buffer: theirs, ..ours }, ours], pitch, 1),
            }
        })?;
        self.device.queue.retire((contents, subject.raw.clone()));
        Ok(())
    }
}
