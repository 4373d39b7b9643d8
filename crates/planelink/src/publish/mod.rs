//! Serves a link's frames from another process, such as a Python one.
//!
//! The renderer makes its work with [`Link::publish`](crate::Link::publish), and submits it like any other. The other
//! process is a [`Consumer`]: it sees each plane in memory that both share, and releases the frame when it has queued
//! its own work.
//!
//! ```no_run
//! use planelink::publish::{Consumer, ConsumerOptions};
//!
//! # fn main() -> planelink::Result<()> {
//! let mut consumer = Consumer::connect("demo", ConsumerOptions::new().host(true))?;
//! while let Some(mut frame) = consumer.next_frame()? {
//!     let output = frame.plane("output")?;
//!     // SAFETY: the plane is in host memory, and ours until the frame is released.
//!     unsafe { (output.address() as *mut u8).write_bytes(0, output.pitch() as usize * output.height() as usize) };
//!     frame.release()?;
//! }
//! # Ok(())
//! # }
//! ```

mod connection;
mod consumer;
mod renderer;
pub mod transport;
mod wire;

pub use consumer::{Consumer, ConsumerOptions, Frame, FramePlane};
pub(crate) use renderer::{Parcel, Publication, Session};
pub(crate) use wire::Offer;

use crate::{Access, Error, ErrorKind, Format, Result, Route, system::spawn};

/// The routes that a published link can take, fastest first.
pub(crate) const ROUTES: [Route; 3] = [Route::BUFFER_SEMAPHORE, Route::BUFFER_WORKER, Route::HOST_WORKER];

/// Which frames a consumer gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Every frame. The graphics queue waits for the consumer, and each frame has its own outputs.
    EveryFrame,
    /// The newest frame whenever it asks. The graphics queue never waits, and a frame's outputs are the newest that
    /// the consumer has finished.
    LatestFrame,
}

/// A published plane, as the consumer sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlaneInfo {
    /// Its name.
    pub name: String,
    /// What the consumer may do with it.
    pub access: Access,
    /// The format of its texels.
    pub format: Format,
    /// Whether it is laid out as channels × height × width.
    pub planar: bool,
    /// Whether it is a tensor, as [`ConsumerOptions::nchw`] describes.
    pub nchw: bool,
    /// The widest that a frame could be at the last one before the consumer connected. The renderer can resize it.
    pub width: u32,
    /// The tallest, likewise.
    pub height: u32,
}

fn disconnected(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Disconnected, message)
}

/// A name is a file name on every system.
fn check_name(name: &str) -> Result<()> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if plain && (1..=48).contains(&name.len()) && !name.starts_with('.') {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{name:?} is not a link's name: use 1 to 48 letters, digits, dots, dashes and underscores, and no dot first"
    )))
}
