//! The Vulkan layer that gives a program's swapchains to an effect. docs/attach.md says how it behaves.
//! `planelink-ngx` builds on its public items, and links it into a shared library.
//!
//! Every `unsafe extern` function here has the contract of the Vulkan function that it stands in for.
//!
//! This crate is an internal part of `planelink-cli`, and makes no promise of stability.

#![cfg(target_os = "linux")]

mod chain;
mod device;
mod exit;
mod formats;
mod images;
mod instance;
mod lists;
mod loader;
mod present;
mod queue;
mod stage;
mod surface;
mod swapchain;
mod switch;
mod transfer;

use std::sync::LazyLock;

pub use device::Device;
pub use images::{Objects, WHOLE};
pub use lists::{Attachment, Client, Lists};
use planelink_guest::{Once, Settings, guarded, log};
pub use queue::Queue;
pub use switch::is_on;

/// `None` in a program that is left alone.
pub static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(|| {
    guarded(Settings::of_this_program)?.inspect_err(|why| log(format_args!("{why}; frames are left unchanged"))).ok()?
});

static NOTES: Once = Once::new();

fn note_unchanged(why: impl std::fmt::Display) {
    NOTES.log(format_args!("{why}; frames are left unchanged"));
}

/// # Safety
/// Unless `count` is 0, `first` points to that many, which outlive the result.
unsafe fn items<'a, T>(first: *const T, count: u32) -> &'a [T] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count as usize) } }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_does_not_reach_the_caller() {
        assert_eq!(planelink_guest::guarded(|| -> u32 { panic!("on purpose") }), None);
        assert_eq!(planelink_guest::guarded(|| 7), Some(7));
    }
}
