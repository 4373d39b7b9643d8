//! Loads CUDA, HIP 6 or 7, or ZLUDA at run time. Building needs no SDK, and a missing library or symbol is an
//! [`Error`], never a panic.
//!
//! This crate is public. [`raw`] is the drivers' C interface, and [`Code`] reads modules with no driver.
//! The rest are owning handles: each is `Send + Sync`, keeps its [`Context`] alive, frees its object on drop, and
//! leaves the thread's current context as it found it. Launches, waits, signals, copies and events make no heap
//! allocation when they succeed.
//!
//! ```no_run
//! use planelink_driver::{Api, Context, DeviceBuffer, Driver, Stream};
//!
//! let driver = Driver::load(Api::Cuda)?;
//! let context = Context::primary(&driver, 0)?;
//! let (buffer, stream) = (DeviceBuffer::new(&context, 4096)?, Stream::new(&context)?);
//! // SAFETY: the range is the buffer, which outlives the work.
//! unsafe { stream.fill(buffer.address(), 0xff, 4096)? };
//! stream.synchronize()?;
//! # Ok::<(), planelink_driver::Error>(())
//! ```

mod abilities;
mod array;
mod child;
mod code;
mod compile;
mod context;
mod copy;
mod device;
mod driver;
mod error;
mod event;
mod external;
mod graph;
mod launch;
mod memory;
mod module;
pub mod raw;
mod registration;
mod stack;
mod stream;
mod text;
#[cfg(windows)]
pub mod wine;

pub use abilities::Abilities;
pub use array::{Array, ArrayShape, Element, Filter, Surface, Texture};
pub use child::{Child, Ended};
pub use code::{Code, CodeKind, Demands, Feature, Parameter, Survey};
pub use compile::{compile, included_files};
pub use context::{Context, Current};
pub use copy::Place;
pub use device::{DeviceInfo, PciAddress};
pub use driver::{Api, Driver};
pub use error::{Error, Result};
pub use event::Event;
pub use external::{ExternalMemory, ExternalSemaphore, Handle, MappedBuffer, SemaphoreKind};
pub use graph::Graph;
pub use launch::Launch;
pub use memory::{DeviceBuffer, HostRegistration, PinnedBuffer};
pub use module::{Function, Module};
pub use registration::GlRegistration;
pub use stream::Stream;
pub use text::decode_text;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/kernels.md")]
#[doc = include_str!("../../../docs/parts.md")]
#[doc = include_str!("../../../docs/programs.md")]
#[doc = include_str!("../../../docs/shaders.md")]
#[doc = include_str!("../../../docs/vulkan.md")]
struct Manual;
