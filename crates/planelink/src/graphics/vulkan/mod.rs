//! The Vulkan side.
//!
//! Ask [`Requirements`] what to enable, describe the device with a [`DeviceDesc`], and make a [`Device`]. It wraps
//! textures and buffers, creates shared ones, and opens links. Tools with no device of their own use [`Headless`].
//!
//! This module speaks [`ash`] 0.38 for good, and a later `ash` will get a module of its own. With any other bindings,
//! use [`DeviceDesc::from_raw`], and `from_raw` on the handles and flags of the `ash` that is exported here.

mod barriers;
mod buffer;
mod copy;
mod device;
mod error;
mod export;
#[cfg(target_os = "linux")]
mod external_use;
mod features;
mod foreign;
mod formats;
mod headless;
mod image;
mod inline;
mod loss;
mod memory;
mod merge;
mod owned;
mod pass;
mod queue;
mod record;
mod recorder;
mod requirements;
mod reuse;
mod scratch_image;
mod semaphore;
mod shader_device;
mod shader_step;
mod side;
mod stand_in;
mod submission;
mod texture;
mod tool;
mod transfer;

/// The version of `ash` whose types this module speaks.
pub use ash;
pub use buffer::{Buffer, BufferDesc, SharedBufferDesc};
pub use device::{Device, DeviceDesc};
pub use export::HandleKind;
#[cfg(target_os = "linux")]
pub(crate) use external_use::ExternalUse;
pub(crate) use foreign::{ForeignQueue, Revocable};
pub use formats::{format_from_vk, format_to_vk};
pub use headless::{Headless, HeadlessBuilder};
pub use pass::{Descriptor, Descriptors, Pass, PassDesc};
pub use queue::QueueLock;
pub use requirements::Requirements;
pub use semaphore::SharedSemaphore;
pub use shader_device::ShaderDevice;
pub use submission::Submission;
pub(crate) use submission::UnsubmittedEnd;
pub use texture::{Texture, TextureDesc};
pub use transfer::Readback;

use super::{Commands, RawCommands};

impl From<ash::vk::CommandBuffer> for Commands {
    fn from(commands: ash::vk::CommandBuffer) -> Self {
        Self(RawCommands::Vulkan(ash::vk::Handle::as_raw(commands)))
    }
}
