//! One link's use of a Vulkan device, and the objects that it creates there.

use std::{sync::Arc, time::Duration};

use ash::vk;
use planelink_driver::{Code, SemaphoreKind};

use super::{
    Device, HandleKind, SharedSemaphore, Texture,
    barriers::Barriers,
    buffer::Range,
    image::Image,
    inline,
    memory::{OwnedBuffer, Purpose, as_owned},
    pass::{Descriptor, PassDesc},
    recorder::Recorder,
    semaphore::Event,
    shader_step,
    submission::Submitter,
    texture::Creation,
};
use crate::{
    Format, Options, Resource, Result, ShaderSupport,
    graphics::{Abilities, Create, GraphicsSide, InlineKernel},
    plan::{Buffer, DispatchLayout, Placement},
    timeline::{Marker, Semaphore},
};

impl Device {
    /// `options` have been resolved.
    pub(crate) fn side(&self, options: &Options) -> Result<GraphicsSide> {
        Ok(GraphicsSide {
            info: self.info().clone(),
            device: Box::new(self.clone()),
            recorder: Box::new(Recorder::new(&self.0, options)?),
            queue: Box::new(Submitter::new(&self.0, options.timeout)),
        })
    }
}

impl Create for Device {
    fn abilities(&self) -> &Abilities {
        &self.0.abilities
    }

    fn owns(&self, resource: &Resource) -> bool {
        let image = resource.object::<Arc<Image>>().map(|image| &image.gpu);
        image
            .or_else(|| resource.object::<Arc<Range>>().map(|range| &range.gpu))
            .is_some_and(|gpu| Arc::ptr_eq(gpu, &self.0))
    }

    fn create_buffer(&self, bytes: u64, placement: Placement) -> Result<Box<dyn Buffer>> {
        Ok(Box::new(OwnedBuffer::new(&self.0, bytes, vk::BufferUsageFlags::empty(), Purpose::of(placement))?))
    }

    fn initialize(&self, buffer: &dyn Buffer, contents: Option<&[u8]>) -> Result<()> {
        let (gpu, target, bytes) = (&self.0, *as_owned(buffer)?.raw, as_owned(buffer)?.bytes);
        let source = contents.map(|contents| OwnedBuffer::holding(gpu, contents)).transpose()?;
        // SAFETY: the target is no shorter than the source, and both are retired only after the commands.
        let record = |commands| unsafe {
            if source.as_ref().is_none_or(|source| source.bytes < bytes) {
                gpu.raw.cmd_fill_buffer(commands, target, 0, vk::WHOLE_SIZE, 0);
            }
            if let Some(source) = &source {
                Barriers::default().flush(gpu, commands);
                gpu.raw.cmd_copy_buffer(commands, *source.raw, target, &[vk::BufferCopy::default().size(source.bytes)]);
            }
            Barriers::default().flush(gpu, commands);
        };
        gpu.run_once(record).map(drop)
    }

    fn create_texture(&self, format: Format, size: [u32; 2], exportable: bool) -> Result<Resource> {
        let export = exportable.then_some(HandleKind::Native);
        let creation = Creation { export, is_private: true, ..Creation::for_shaders(&self.0, format, size) };
        Ok(Texture::create(&self.0, creation)?.as_ref().clone())
    }

    fn create_semaphore(&self, kind: SemaphoreKind, exportable: bool) -> Result<Arc<dyn Semaphore>> {
        Ok(Arc::new(SharedSemaphore::new(&self.0, kind, 0, exportable.then_some(HandleKind::Native))?))
    }

    fn create_marker(&self) -> Result<Arc<dyn Marker>> {
        Ok(Arc::new(Event::new(&self.0)?))
    }

    fn load_inline(&self, code: &Code, entries: &[&str]) -> Result<Vec<Box<dyn InlineKernel>>> {
        inline::load(&self.0, code, entries)
    }

    fn shader_support(&self) -> Result<&ShaderSupport, &str> {
        self.0.runs_shaders.map(|()| self.0.shaders.support())
    }

    fn load_shaders(&self, layouts: &[DispatchLayout], slots: usize) -> Result<Vec<Box<dyn InlineKernel>>> {
        shader_step::load(&self.0, layouts, slots)
    }

    unsafe fn run_now(
        &self,
        code: &[u32],
        subgroup_size: Option<u32>,
        contents: &mut [u8],
        timeout: Duration,
    ) -> Result<()> {
        let (gpu, bytes) = (&self.0, contents.len());
        let buffer = OwnedBuffer::new(gpu, bytes as u64, vk::BufferUsageFlags::STORAGE_BUFFER, Purpose::HOST)?;
        // SAFETY: the caller vouches for the shader. All that it uses is retired only after the commands, and the host
        // touches the buffer only before and after those.
        unsafe {
            let pass = gpu.pass(PassDesc::new(code).subgroup_size(subgroup_size))?;
            let mut descriptors = pass.descriptors()?;
            pass.write(&mut descriptors, 0, 0, Descriptor::buffer(*buffer.raw, 0, bytes as u64));
            let descriptors = gpu.retiring(descriptors);
            buffer.mapped().copy_from_nonoverlapping(contents.as_ptr(), bytes);
            let done = gpu.run_once(|commands| {
                pass.record(commands, &descriptors, &[], [1; 3]);
                let mut barriers = Barriers::default();
                barriers.host = true;
                barriers.flush(gpu, commands);
            })?;
            gpu.wait_progress(done, timeout)?;
            buffer.mapped().copy_to_nonoverlapping(contents.as_mut_ptr(), bytes);
        }
        Ok(())
    }
}
