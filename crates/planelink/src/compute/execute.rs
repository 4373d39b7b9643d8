//! Runs a frame's work once its inputs are ready, or are sure to be before the stream gets to it.

use planelink_driver::{ExternalSemaphore, Stream};

use super::StagingKind;
use crate::{
    Access, Error, HostFrame, Result, StreamFrame,
    error::lock,
    link::{FramePlan, PlaneUse},
    work::{Body, Entry, guarded},
};

/// Queues the work on a stream. If that fails, the outputs are cleared, so that they show no other frame.
pub(crate) fn enqueue(plan: &FramePlan, stream: &Stream) -> Result<()> {
    let result = match &plan.work.body {
        Body::Stream(callback) => guarded(|| lock(callback)(&StreamFrame { plan, stream })),
        _ => plan.launches().try_for_each(|(kernel, grid, packed)| {
            let (Entry::Stream(function), launch) = (&kernel.entry, &kernel.launch) else { return Ok(()) };
            // SAFETY: whoever made the work vouched for its kernels, and the plan keeps their arguments alive.
            unsafe {
                stream.launch(function, grid, launch.block, launch.shared_bytes, packed, &kernel.signature.parameters)
            }
            .map_err(|error| Error::from(error).during(format_args!("kernel \"{}\"", launch.entry)))
        }),
    };
    if result.is_err() {
        clear_shared_outputs(plan, stream);
    }
    result
}

/// The timelines that the stream waits on and signals, and the frame's value.
type Bracket<'a> = Option<(&'a [ExternalSemaphore; 2], u64)>;

/// Does the work on this thread, and returns once nothing touches the planes any more.
pub(crate) fn run_to_end(plan: &FramePlan, stream: Option<&Stream>, bracket: Bracket<'_>) -> Result<()> {
    let result = plan.check_inputs_arrived().and_then(|()| match (&plan.work.body, stream) {
        (Body::Host(callback), _) => {
            // SAFETY: the worker has waited for the inputs, and the GPU leaves the buffers alone until it signals.
            let frame = unsafe { HostFrame::new(plan) };
            guarded(|| lock(callback)(&frame)).and_then(|()| frame.check_outputs_taken())
        }
        (_, Some(stream)) => run_on_stream(plan, stream, bracket),
        (_, None) => Err(Error::unavailable("the link has no stream for this work")),
    });
    if result.is_err() {
        if let Some(stream) = stream {
            clear_shared_outputs(plan, stream);
            let _ = stream.synchronize();
        }
        for (start, length) in pure_outputs(plan).filter_map(|plane| plane.mapped().ok()) {
            // SAFETY: as for the callback, which has returned.
            unsafe { start.write_bytes(0, length) };
        }
    }
    result
}

fn run_on_stream(plan: &FramePlan, stream: &Stream, bracket: Bracket<'_>) -> Result<()> {
    let _current = stream.context().enter()?;
    if let Some(([ready, _], value)) = bracket {
        stream.wait(ready, value)?;
    }
    let through_host = || plan.planes.iter().filter_map(|plane| Some((plane, plane.mapped_if_any()?)));
    for (plane, (start, length)) in through_host().filter(|(plane, _)| plane.shape.access.reads()) {
        // SAFETY: both copies of the plane are this long, and the plan keeps them until the stream is synchronised.
        unsafe { stream.upload(plane.view.address, start, length) }?;
    }
    enqueue(plan, stream)?;
    for (plane, (start, length)) in through_host().filter(|(plane, _)| plane.shape.access.writes()) {
        // SAFETY: as above.
        unsafe { stream.download(start, plane.view.address, length) }?;
    }
    if let Some(([_, done], value)) = bracket {
        stream.signal(done, value)?;
    }
    Ok(stream.synchronize()?)
}

fn pure_outputs(plan: &FramePlan) -> impl Iterator<Item = &PlaneUse> {
    plan.planes.iter().filter(|plane| plane.shape.access == Access::Write)
}

fn clear_shared_outputs(plan: &FramePlan, stream: &Stream) {
    let copies = pure_outputs(plan).filter_map(|plane| plane.staging.as_deref());
    for staging in copies.filter(|staging| staging.kind == StagingKind::Shared) {
        // SAFETY: the range is the imported buffer, which the plan keeps alive. The frame has already failed.
        let _ = unsafe { stream.fill(staging.address(), 0, staging.footprint.bytes as usize) };
    }
}
