//! Work that another process does.

use std::{ffi::c_char, time::Duration};

use planelink::publish::Mode;

use crate::{
    boundary::{create, prefixed, read, required, reserved, text},
    error::{Failure, call, planelink_result},
    kernels::planelink_work,
    link::{enter, planelink_link},
    plane::{planelink_plane, planes_of},
};

/// A `PLANELINK_PUBLISH_`: which frames a consumer gets.
pub type planelink_publish_mode = u32;

/// Every frame. The graphics queue waits for the consumer, and each frame has its own outputs.
pub const PLANELINK_PUBLISH_EVERY_FRAME: planelink_publish_mode = 0;
/// The newest frame whenever it asks. The queue never waits, and a frame's outputs are the newest that are finished.
pub const PLANELINK_PUBLISH_LATEST_FRAME: planelink_publish_mode = 1;

/// Describes work that another process of the same user does, such as a Python one.
#[repr(C)]
pub struct planelink_publish_desc {
    pub struct_size: usize,
    /// What the consumer connects to: 1 to 48 letters, digits, dots, dashes and underscores, and no dot first.
    pub name: *const c_char,
    pub planes: *const planelink_plane,
    pub plane_count: usize,
    pub mode: planelink_publish_mode,
    /// Must be 0.
    pub reserved: u32,
}
prefixed!(planelink_publish_desc);

/// Publishes planes under a name, until the work or the link is destroyed.
///
/// Submit or split the work like any other. While no consumer takes frames, that fails as
/// `PLANELINK_ERROR_DISCONNECTED` and submits nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_publish(
    link: Option<&planelink_link>,
    desc: *const planelink_publish_desc,
    work: *mut *mut planelink_work,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(work, "work", || {
            let (mut link, desc) = (enter(link)?, read(desc)?);
            reserved(desc.reserved)?;
            let mode = match desc.mode {
                PLANELINK_PUBLISH_EVERY_FRAME => Mode::EveryFrame,
                PLANELINK_PUBLISH_LATEST_FRAME => Mode::LatestFrame,
                other => return Err(Failure::invalid(format!("{other} is not a planelink_publish_mode"))),
            };
            let planes = planes_of(desc.planes, desc.plane_count)?;
            Ok(planelink_work(link.publish(text(desc.name, "name")?, &planes, mode)?))
        })
    }
}

/// Waits until a consumer takes the frames of published work. If none does in time, the result is
/// `PLANELINK_ERROR_DISCONNECTED`, and its text says why the last one left.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_link_wait_for_consumer(
    link: Option<&planelink_link>,
    work: Option<&planelink_work>,
    timeout_ns: u64,
) -> planelink_result {
    call(|| Ok(enter(link)?.wait_for_consumer(&required(work, "work")?.0, Duration::from_nanos(timeout_ns))?))
}

/// Names the published frames to come, for their consumer. It gets the first 1,024 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_set_frame_name(
    link: Option<&planelink_link>,
    name: *const c_char,
) -> planelink_result {
    call(|| {
        // SAFETY: the contract.
        enter(link)?.set_frame_name(unsafe { text(name, "name") }?);
        Ok(())
    })
}
