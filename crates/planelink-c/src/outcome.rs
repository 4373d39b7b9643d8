//! How frames ended.

use planelink::{Report, Status};

use crate::{
    boundary::{Destination, give, prefixed},
    calls::planelink_frame_id,
    device::planelink_bool,
    error::{Failure, Outcome, call, planelink_result},
    link::{enter, planelink_link},
    names::{ROUTES, planelink_route},
};

/// A `PLANELINK_STATUS_`: how a frame stands.
pub type planelink_status = u32;

/// The frame has not finished.
pub const PLANELINK_STATUS_PENDING: planelink_status = 0;
/// The frame's outputs are right.
pub const PLANELINK_STATUS_DONE: planelink_status = 1;
/// The frame failed or was cancelled, and its outputs must not be shown.
pub const PLANELINK_STATUS_FAILED: planelink_status = 2;

/// What is known of a frame that finished well.
#[repr(C)]
pub struct planelink_report {
    pub struct_size: usize,
    /// The route that it took.
    pub route: planelink_route,
    /// Whether the time below was measured, as the option `timing` asks.
    pub has_gpu_time: planelink_bool,
    /// The GPU time from its first command to its last.
    pub gpu_time_ns: u64,
}
prefixed!(planelink_report);

/// Checks where the report goes, if anywhere, and returns what puts it there.
///
/// # Safety
/// The contract.
unsafe fn reporter(out: *mut planelink_report) -> Outcome<impl FnOnce(Report)> {
    // SAFETY: the contract.
    let destination = (!out.is_null()).then(|| unsafe { Destination::new(out) }).transpose()?;
    Ok(|report: Report| {
        let Some(destination) = destination else { return };
        destination.fill(planelink_report {
            struct_size: 0,
            route: ROUTES.code(report.route),
            has_gpu_time: report.gpu_time.is_some().into(),
            gpu_time_ns: report.gpu_time.unwrap_or_default().as_nanos() as u64,
        });
    })
}

/// How one of the link's last 1,024 frames stands, without waiting.
///
/// If it is done, `report` is filled unless it is null. If it failed, the call succeeds and the last error says why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_status(
    link: Option<&planelink_link>,
    frame: planelink_frame_id,
    status: *mut planelink_status,
    report: *mut planelink_report,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        give(status, "status", || {
            let deliver = reporter(report)?;
            Ok(match enter(link)?.status(frame.into())? {
                Status::Done(report) => {
                    deliver(report);
                    PLANELINK_STATUS_DONE
                }
                Status::Failed(error) => {
                    Failure::from(error).keep();
                    PLANELINK_STATUS_FAILED
                }
                _ => PLANELINK_STATUS_PENDING,
            })
        })
    }
}

/// Waits, up to twice the timeout, until a frame has ended, and returns its failure. `report` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_wait(
    link: Option<&planelink_link>,
    frame: planelink_frame_id,
    report: *mut planelink_report,
) -> planelink_result {
    call(|| {
        // SAFETY: the contract.
        let deliver = unsafe { reporter(report) }?;
        deliver(enter(link)?.wait(frame.into())?);
        Ok(())
    })
}

/// Waits until a present may follow this frame, and returns its failure if that is known by then. On the `worker`
/// routes it waits for the work, and on the others it returns at once.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_link_wait_ready_to_present(
    link: Option<&planelink_link>,
    frame: planelink_frame_id,
) -> planelink_result {
    call(|| Ok(enter(link)?.wait_ready_to_present(frame.into())?))
}

/// How many frames have ended as failed or cancelled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_failed_frames(
    link: Option<&planelink_link>,
    count: *mut u64,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(count, "count", || Ok(enter(link)?.failed_frames())) }
}

/// Waits, up to twice the timeout, until no frame is in flight and no work is running, and frees what has been
/// destroyed. After an error, something may still be using the graphics device, so that must not be destroyed.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_link_drain(link: Option<&planelink_link>) -> planelink_result {
    call(|| Ok(enter(link)?.drain()?))
}

/// Frees what has been destroyed and is no longer in use, without waiting. It may submit to the queue. Submitting a
/// frame does this too; a caller that only uses `planelink_link_record` calls it now and then.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_link_tidy(link: Option<&planelink_link>) -> planelink_result {
    call(|| enter(link).map(|mut link| link.tidy()))
}
