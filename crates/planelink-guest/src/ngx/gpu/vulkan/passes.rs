//! Records the passes into a command buffer.
//!
//! A game's images can differ with each evaluation, so each recorded pass has a descriptor set to itself.

use std::sync::{Arc, Mutex};

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags};
use planelink::vulkan::{self, Descriptor, Pass, PassDesc};

use super::{Commands, image::Image};
use crate::{
    layer,
    ngx::{
        Fault,
        dispatch::{Dispatch, Shader},
    },
    sync::lock,
};

/// In the order of [`Shader`].
const CODE: [&[u8]; 4] = [
    include_bytes!("../../../../shaders/generated/passes.prepare.spv"),
    include_bytes!("../../../../shaders/generated/passes.plain.spv"),
    include_bytes!("../../../../shaders/generated/passes.show.spv"),
    include_bytes!("../../../../shaders/generated/passes.mark.spv"),
];

pub struct Passes {
    device: ash::Device,
    /// Each with those of its descriptors that no command names.
    passes: Vec<(Mutex<Vec<vulkan::Descriptors>>, Pass)>,
}

/// Those of a recorded pass, which must stay until it has run.
pub struct Descriptors {
    sets: Option<vulkan::Descriptors>,
    pass: usize,
    passes: Arc<Passes>,
}

impl Drop for Descriptors {
    fn drop(&mut self) {
        lock(&self.passes.passes[self.pass].0).extend(self.sets.take());
    }
}

impl Passes {
    /// # Safety
    /// The result is dropped before the device is destroyed.
    pub unsafe fn new(layer: &Arc<layer::Device>) -> Result<Arc<Self>, Fault> {
        let device = layer.shaders()?;
        let pass = |code| -> Result<_, Fault> {
            let code = ash::util::read_spv(&mut std::io::Cursor::new(code))?;
            // SAFETY: the code is our own, and whatever records a pass keeps it.
            Ok((Mutex::default(), unsafe { Pass::new(&device, PassDesc::new(&code)) }?))
        };
        Ok(Arc::new(Self { device: layer.raw.clone(), passes: CODE.into_iter().map(pass).collect::<Result<_, _>>()? }))
    }

    /// It replaces the compute pipeline, descriptor sets and push constants.
    ///
    /// # Safety
    /// The commands are open and outside a render pass, and the images are in their layouts. The result is kept until
    /// the commands have run.
    pub unsafe fn record(
        self: &Arc<Self>,
        commands: Commands,
        pass: &Dispatch<'_, Image>,
    ) -> Result<Descriptors, Fault> {
        let (device, (idle, shader)) = (&self.device, &self.passes[pass.shader as usize]);
        // SAFETY: the caller's promise, and no other command names the set.
        unsafe {
            let mut sets = lock(idle).pop().map_or_else(|| shader.descriptors(), Ok)?;
            for (binding, image) in (0..).zip(pass.read.iter().chain(&pass.written)) {
                if let Some(image) = image {
                    shader.write(&mut sets, 0, binding, Descriptor::image(image.view, image.layout));
                }
            }
            let (before, written, any) =
                (PipelineStageFlags::ALL_COMMANDS, Access::MEMORY_WRITE, Access::SHADER_READ | Access::SHADER_WRITE);
            let memory = [vk::MemoryBarrier::default().src_access_mask(written).dst_access_mask(any)];
            device.cmd_pipeline_barrier(
                commands,
                before,
                PipelineStageFlags::COMPUTE_SHADER,
                Default::default(),
                &memory,
                &[],
                &[],
            );
            shader.record(commands, &sets, bytemuck::bytes_of(&pass.constants), [pass.groups[0], pass.groups[1], 1]);
            if matches!(pass.shader, Shader::Plain | Shader::Show) {
                barrier(device, commands, None);
            }
            Ok(Descriptors { sets: Some(sets), pass: pass.shader as usize, passes: self.clone() })
        }
    }

    /// Nothing is needed after inline work, as each of the game's bindings reaches the driver.
    pub unsafe fn follow_work(&self, _: Commands) -> Result<(), Fault> {
        Ok(())
    }
}

/// Makes all that follows wait for all that came before, and gives a new image the general layout.
///
/// # Safety
/// The commands are open.
pub(super) unsafe fn barrier(device: &ash::Device, commands: Commands, new_image: Option<vk::Image>) {
    let (all, any) = (PipelineStageFlags::ALL_COMMANDS, Access::MEMORY_READ | Access::MEMORY_WRITE);
    let memory = [vk::MemoryBarrier::default().src_access_mask(Access::MEMORY_WRITE).dst_access_mask(any)];
    let change = new_image.map(|image| {
        let change = vk::ImageMemoryBarrier::default().image(image).subresource_range(layer::WHOLE);
        change.new_layout(vk::ImageLayout::GENERAL).dst_access_mask(any)
    });
    // SAFETY: the caller's promise.
    unsafe { device.cmd_pipeline_barrier(commands, all, all, Default::default(), &memory, &[], change.as_slice()) };
}
