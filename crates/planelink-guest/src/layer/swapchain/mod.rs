//! A program's swapchains, and the work between its drawing and its present.
//!
//! The program draws into images of ours (`drawn`), which nothing else writes, so one that redraws only what has changed
//! finds what it left. A real swapchain is a `target`: the one on the program's own window, whose handle the program
//! holds, or one on the large window of a scaled program. `acquire` pairs a drawn image with an image of the current
//! target, so the program is paced where it expects to be. At a `present`, `paint` has the work read the one and write
//! the other. The last frame is held back, and so `rest` can paint it again for a program that has stopped presenting.

mod acquire;
mod annotations;
mod create;
mod drawn;
mod formats;
mod intent;
mod paint;
mod painter;
mod present;
mod rest;
mod screenshot;
mod shared;
mod table;
mod target;
mod text;
mod times;
mod transfer;

pub use create::Request;
pub use present::present;
pub use rest::start_repainting;
pub use table::Swapchains;
