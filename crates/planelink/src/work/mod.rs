//! The work that a link does on a frame: a chain of kernel launches, or a callback.

mod arguments;
mod host;
mod launch;
mod stream;

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

pub(crate) use arguments::{KernelPlane, Signature};
pub use host::{HostFrame, HostPlane, HostPlaneMut};
pub use launch::{Argument, Launch, Module, Scratch, Variable};
pub(crate) use launch::{ArgumentKind, ScratchMemory};
pub use stream::{DevicePlane, StreamFrame, View};

use crate::{CallbackError, Error, ErrorKind, Plane, Result, graphics::InlineKernel, route::Needs};

/// The text of `planelink_kernel.h`, with which one kernel source reads and writes planes on every route.
pub const KERNEL_HEADER: &str = include_str!("../../kernels/planelink_kernel.h");

/// What a link runs on a frame. Frames in flight keep it alive.
#[derive(Clone)]
pub struct Work(pub(crate) Arc<Definition>);

impl fmt::Debug for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Work").field("planes", &self.0.planes.len()).finish_non_exhaustive()
    }
}

pub(crate) struct Definition {
    pub link: u64,
    /// The planes that a frame must bind, in the order of a plan's.
    pub planes: Vec<(Plane, Needs)>,
    pub body: Body,
    /// Why the work does not run inline, unless it does.
    pub inline: Result<(), String>,
}

impl Definition {
    pub fn is_on_stream(&self) -> bool {
        self.inline.is_err() && !matches!(self.body, Body::Host(_) | Body::Published(_))
    }
}

type StreamCallback = dyn FnMut(&StreamFrame<'_>) -> Result<(), CallbackError> + Send;
type HostCallback = dyn FnMut(&HostFrame<'_>) -> Result<(), CallbackError> + Send;

pub(crate) enum Body {
    Kernels(Vec<Kernel>),
    Stream(Mutex<Box<StreamCallback>>),
    Host(Mutex<Box<HostCallback>>),
    Published(Arc<crate::publish::Publication>),
}

impl Body {
    pub fn kernels(&self) -> &[Kernel] {
        match self {
            Self::Kernels(kernels) => kernels,
            _ => &[],
        }
    }
}

/// One launch, checked and loaded.
pub(crate) struct Kernel {
    pub launch: Launch,
    pub signature: Signature,
    pub entry: Entry,
}

pub(crate) enum Entry {
    Inline(Box<dyn InlineKernel>),
    Stream(planelink_driver::Function),
}

/// Runs a user's callback, and turns its error or its panic into ours.
pub(crate) fn guarded(callback: impl FnOnce() -> Result<(), CallbackError>) -> Result<()> {
    // Printing and dropping the error run the user's code too.
    let fault = match catch_unwind(AssertUnwindSafe(|| callback().map_err(|error| error.to_string()))) {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => format!("the callback failed: {error}"),
        Err(panic) => {
            let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
            format!("the callback panicked: {}", text.unwrap_or("with no message"))
        }
    };
    Err(Error::new(ErrorKind::Callback, fault))
}
