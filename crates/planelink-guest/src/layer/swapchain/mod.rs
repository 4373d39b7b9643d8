//! A program's swapchains, and the work between its drawing and its present.
//!
//! `create` makes a swapchain with the usage that we need, and enters it in the device's `table`. At each `present`
//! the work reads the image that was drawn and fills the one that is shown, and the present then waits for a semaphore
//! of ours in place of the program's. What that takes on one queue is made once, in `resources`.
//!
//! The program draws into the real swapchain, so switching off costs nothing. Only a scaled program gets images of ours.

mod create;
mod formats;
mod images;
mod present;
mod resources;
mod table;
mod transfer;

pub use create::Request;
pub use present::present;
pub use table::Swapchains;
