//! Vulkan. The layer has turned on what the passes and the work need, and our calls go to the layer below it.

mod image;
mod intermediate;
mod passes;
mod queue;

use ash::vk::{self, Handle};
pub use image::Image;
pub use intermediate::Intermediate;
pub use passes::{Descriptors, Passes};
pub use planelink::vulkan::Texture;
pub use queue::Queue;

pub type Commands = vk::CommandBuffer;

pub fn is_null(commands: Commands) -> bool {
    commands.is_null()
}

pub fn for_link(commands: Commands) -> planelink::Commands {
    commands.into()
}
