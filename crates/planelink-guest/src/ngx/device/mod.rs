//! A game's device, and how we learn what becomes of its command lists.
//!
//! NGX is handed a list, and is never told when or where that is submitted. On Vulkan the layer tells us, and on
//! Direct3D 12 our hooks do. Either way an evaluation is attached to its list, is given the queue around each
//! submission, and is dropped once the list has been reset and has run. Both APIs have the same items, and one is built.

#[cfg(windows)]
mod d3d12;
#[cfg(target_os = "linux")]
mod vulkan;

#[cfg(windows)]
pub use d3d12::{Device, Piece, open_piece, unhooked};
#[cfg(target_os = "linux")]
pub use vulkan::{Device, Piece, open_piece, unhooked};

/// Whether a list can be cut where it stands.
#[cfg_attr(not(windows), allow(dead_code))]
pub enum Cut {
    /// It can go on in this.
    Yes(Piece),
    /// It began before lists were followed.
    NotYet,
    No(&'static str),
}
