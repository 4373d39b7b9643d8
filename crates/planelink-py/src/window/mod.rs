//! Windows that show arrays. One thread runs them all, with an OpenGL context for each.

mod class;
mod exit;
mod lost;
mod mailbox;
mod pane;
mod thread;

pub use class::Window;
