//! The Vulkan layer, which gives a program's swapchains to the work. docs/attach.md says how it behaves.
//!
//! State and entry points are kept apart. The state is a tree in which a part knows only what it was made from: an
//! `instance`, then a `device`, then that device's `queue`s, `swapchain`s and command buffers (`lists`). `state` gathers
//! the parts of one device. Only `entry`, which has the functions that the loader calls, finds state by a handle, and
//! nothing uses `entry`.
//!
//! A device has one role for its life. Either its presents go to the work, or its command buffers are followed for
//! NGX, or the layer only passes its calls on.

mod arrays;
mod device;
mod entry;
mod exit;
mod instance;
mod lists;
mod loader;
mod objects;
mod pnext;
mod queue;
mod state;
mod surface;
mod swapchain;
mod timelines;

pub use device::Device;
pub use lists::{Attachment, Client};
pub use objects::{Objects, WHOLE};
pub use queue::Queue;
pub use state::DeviceState;

use crate::{notice, settings::LEFT_UNCHANGED};

fn note_unchanged(why: impl std::fmt::Display) {
    notice::alert_once(format_args!("{why}; {LEFT_UNCHANGED}"));
}
