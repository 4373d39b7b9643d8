//! Runs a frame's work once its inputs are ready, or are sure to be before the stream gets to it.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

use planelink_driver::{ExternalSemaphore, Stream};

use super::{HostFrame, StreamFrame, StreamProgram, cpu::CpuProgram};
use crate::{
    Access, CallbackError, Error, ErrorKind, Result,
    error::lock,
    plan::{FramePlan, PlaneUse, Program, StagingKind},
};

type StreamCallback = dyn FnMut(&StreamFrame<'_>) -> Result<(), CallbackError> + Send;
type HostCallback = dyn FnMut(&HostFrame<'_>) -> Result<(), CallbackError> + Send;

/// Work that the compute side runs.
pub(crate) enum Task {
    StreamProgram(StreamProgram),
    CpuProgram(CpuProgram),
    StreamCallback(Mutex<Box<StreamCallback>>),
    HostCallback(Mutex<Box<HostCallback>>),
}

impl Task {
    pub fn is_on_stream(&self) -> bool {
        matches!(self, Self::StreamProgram(_) | Self::StreamCallback(_))
    }

    pub fn program(&self) -> Option<&Program> {
        match self {
            Self::StreamProgram(stream) => Some(&stream.loaded.program),
            Self::CpuProgram(cpu) => Some(&cpu.loaded.program),
            Self::StreamCallback(_) | Self::HostCallback(_) => None,
        }
    }
}

/// One frame's work. Whoever holds it keeps alive all that the work touches.
pub(crate) struct Job {
    pub plan: Arc<FramePlan>,
    pub task: Arc<Task>,
}

/// The timelines that the stream waits on and signals, and the frame's value.
type Bracket<'a> = Option<(&'a [ExternalSemaphore; 2], u64)>;

impl Job {
    /// Queues the work on a stream. If that fails, the outputs are cleared, so that they show no other frame.
    pub fn enqueue(&self, stream: &Stream) -> Result<()> {
        let plan = &*self.plan;
        let result = match &*self.task {
            Task::StreamCallback(callback) => guarded(|| lock(callback)(&StreamFrame { plan, stream })),
            Task::StreamProgram(program) => program.enqueue(plan, stream),
            Task::CpuProgram(_) | Task::HostCallback(_) => Err(Error::invalid("the work does not run on a stream")),
        };
        if result.is_err() {
            clear_shared_outputs(plan, stream);
        }
        result
    }

    /// Does the work on this thread, and returns once nothing touches the planes any more.
    pub fn run_to_end(&self, stream: Option<&Stream>, bracket: Bracket<'_>) -> Result<()> {
        let (plan, stream) = (&*self.plan, stream.filter(|_| self.task.is_on_stream()));
        let result = plan.check_inputs_arrived().and_then(|()| match (&*self.task, stream) {
            (Task::HostCallback(callback), _) => {
                // SAFETY: the worker has waited for the inputs, and the GPU leaves the buffers alone until it signals.
                let frame = unsafe { HostFrame::new(plan) };
                guarded(|| lock(callback)(&frame)).and_then(|()| frame.check_outputs_taken())
            }
            // SAFETY: as above.
            (Task::CpuProgram(program), _) => unsafe { program.run(plan) },
            (_, Some(stream)) => self.run_on_stream(stream, bracket),
            (_, None) => Err(Error::unavailable("the link has no stream for this work")),
        });
        if result.is_err() {
            if let Some(stream) = stream {
                clear_shared_outputs(plan, stream);
                let _ = stream.synchronize();
            }
            for (start, length) in pure_outputs(plan).filter_map(|plane| plane.mapped().ok()) {
                // SAFETY: as for the work, which has returned.
                unsafe { start.write_bytes(0, length) };
            }
        }
        result
    }

    fn run_on_stream(&self, stream: &Stream, bracket: Bracket<'_>) -> Result<()> {
        let _current = stream.context().enter()?;
        if let Some(([ready, _], value)) = bracket {
            stream.wait(ready, value)?;
        }
        let through_host = || self.plan.planes.iter().filter_map(|plane| Some((plane, plane.mapped_if_any()?)));
        for (plane, (start, length)) in through_host().filter(|(plane, _)| plane.shape.access.reads()) {
            // SAFETY: both copies of the plane are this long, and the plan keeps them until the stream is synchronised.
            unsafe { stream.upload(plane.view.address, start, length) }?;
        }
        self.enqueue(stream)?;
        for (plane, (start, length)) in through_host().filter(|(plane, _)| plane.shape.access.writes()) {
            // SAFETY: as above.
            unsafe { stream.download(start, plane.view.address, length) }?;
        }
        if let Some(([_, done], value)) = bracket {
            stream.signal(done, value)?;
        }
        Ok(stream.synchronize()?)
    }
}

/// Runs a user's callback, and turns its error or its panic into ours.
fn guarded(callback: impl FnOnce() -> Result<(), CallbackError>) -> Result<()> {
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

fn pure_outputs(plan: &FramePlan) -> impl Iterator<Item = &PlaneUse> {
    plan.planes.iter().filter(|plane| plane.shape.access == Access::Write)
}

fn clear_shared_outputs(plan: &FramePlan, stream: &Stream) {
    let copies = pure_outputs(plan).filter_map(|plane| plane.staging.as_deref());
    for staging in copies.filter(|staging| staging.kind == StagingKind::Shared) {
        // SAFETY: the range is the imported buffer, which the plan keeps alive. The frame has already failed.
        let _ = unsafe { stream.fill(staging.address, 0, staging.footprint.bytes as usize) };
    }
}
