//! The three ways to hand a frame over: submit, record, and split.

use std::ffi::c_void;

use planelink::{Binding, Commands, Delivery, FrameId, Link, Ticket, Work};

use crate::{
    boundary::{give, null, required},
    error::{Failure, Outcome, call, planelink_result},
    kernels::planelink_work,
    link::{enter, planelink_link},
    plane::{planelink_binding, with_bindings},
};

/// Takes the link for a call about one frame of some work.
///
/// # Safety
/// The contract.
pub(crate) unsafe fn with_frame<T>(
    link: Option<&planelink_link>,
    work: Option<&planelink_work>,
    first: *const planelink_binding,
    count: usize,
    body: impl FnOnce(&mut Link, &Work, &[Binding<'_>]) -> planelink::Result<T>,
) -> Outcome<T> {
    let (mut link, work) = (enter(link)?, &required(work, "work")?.0);
    // SAFETY: the contract.
    unsafe { with_bindings(first, count, |bound| body(&mut link, work, bound)) }
}

/// Names one frame of one link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct planelink_frame_id {
    pub link: u64,
    /// The frame's place in its link's order, from 0.
    pub number: u64,
}

/// A frame recorded into the application's commands, good for one submission. Its slot is free again once the GPU has
/// run those commands, or after `planelink_link_cancel`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct planelink_ticket {
    pub frame: planelink_frame_id,
}

/// A `PLANELINK_DELIVERY_`: when the outputs of a split frame are collected.
pub type planelink_delivery = u32;

/// The application leaves the frame's textures alone between its inputs and its outputs.
pub const PLANELINK_DELIVERY_SAME_FRAME: planelink_delivery = 0;
/// The application goes on using the textures, so every plane is copied.
pub const PLANELINK_DELIVERY_LATE: planelink_delivery = 1;

impl From<FrameId> for planelink_frame_id {
    fn from(frame: FrameId) -> Self {
        let [link, number] = frame.to_raw();
        Self { link, number }
    }
}

impl From<planelink_frame_id> for FrameId {
    fn from(frame: planelink_frame_id) -> Self {
        Self::from_raw([frame.link, frame.number])
    }
}

impl From<Ticket> for planelink_ticket {
    fn from(ticket: Ticket) -> Self {
        Self { frame: ticket.frame().into() }
    }
}

impl planelink_ticket {
    /// # Safety
    /// The contract.
    unsafe fn redeem(self) -> Ticket {
        // SAFETY: the caller has the ticket, and the duties that came with it.
        unsafe { Ticket::from_frame(self.frame.into()) }
    }
}

/// # Safety
/// `commands` is null, or a command buffer or list of the link's graphics API.
unsafe fn commands_for(link: Option<&planelink_link>, commands: *mut c_void) -> Outcome<Commands> {
    if commands.is_null() {
        return Err(null("commands"));
    }
    // SAFETY: the caller vouches for the commands.
    Ok(unsafe { (required(link, "link")?.commands_of)(commands) })
}

/// Runs a frame between two of the application's submissions to the queue, on any route.
///
/// It blocks only if every slot is in flight, and then no longer than the timeout. An error means that the frame did
/// not start. What goes wrong after that shows in its status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_submit(
    link: Option<&planelink_link>,
    work: Option<&planelink_work>,
    bindings: *const planelink_binding,
    binding_count: usize,
    frame: *mut planelink_frame_id,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(frame, "frame", || with_frame(link, work, bindings, binding_count, Link::submit).map(Into::into)) }
}

/// Records a whole frame into the application's commands. It needs an `inline` route, and never touches the queue.
///
/// `commands` is a `VkCommandBuffer` or an `ID3D12GraphicsCommandList *` that is open, outside a render pass. It is
/// submitted at most once, to the link's queue, and not after the ticket is cancelled. Its compute pipeline, bindings
/// and push constants are overwritten.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_record(
    link: Option<&planelink_link>,
    commands: *mut c_void,
    work: Option<&planelink_work>,
    bindings: *const planelink_binding,
    binding_count: usize,
    ticket: *mut planelink_ticket,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        give(ticket, "ticket", || {
            let commands = commands_for(link, commands)?;
            with_frame(link, work, bindings, binding_count, |link, work, bound| link.record(commands, work, bound))
                .map(Into::into)
        })
    }
}

/// Begins a split frame, on any route: records its inputs into `commands`, which is as for `planelink_link_record`.
///
/// Submit that, call `planelink_link_submit_work`, and then submit the commands that hold the outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_record_inputs(
    link: Option<&planelink_link>,
    commands: *mut c_void,
    work: Option<&planelink_work>,
    bindings: *const planelink_binding,
    binding_count: usize,
    delivery: planelink_delivery,
    ticket: *mut planelink_ticket,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        give(ticket, "ticket", || {
            let commands = commands_for(link, commands)?;
            let delivery = match delivery {
                PLANELINK_DELIVERY_SAME_FRAME => Delivery::SameFrame,
                PLANELINK_DELIVERY_LATE => Delivery::Late,
                other => return Err(Failure::invalid(format!("{other} is not a planelink_delivery"))),
            };
            with_frame(link, work, bindings, binding_count, |link, work, bound| {
                link.record_inputs(commands, work, bound, delivery)
            })
            .map(Into::into)
        })
    }
}

/// Starts a split frame's work after all that has been submitted, and makes later submissions wait for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_submit_work(
    link: Option<&planelink_link>,
    ticket: planelink_ticket,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| Ok(enter(link)?.submit_work(&unsafe { ticket.redeem() })?))
}

/// The first half of `planelink_link_submit_work`, for late delivery: the queue goes on meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_start_work(
    link: Option<&planelink_link>,
    ticket: planelink_ticket,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| Ok(enter(link)?.start_work(&unsafe { ticket.redeem() })?))
}

/// The second half of `planelink_link_submit_work`. Call it before submitting the frame's outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_join_work(
    link: Option<&planelink_link>,
    ticket: planelink_ticket,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| Ok(enter(link)?.join_work(&unsafe { ticket.redeem() })?))
}

/// Ends a split frame: records its outputs into `commands`, which is submitted only after the work has been joined.
///
/// `rebind` may be empty. It sends outputs to other textures than those of `planelink_link_record_inputs`, with
/// rectangles of the same size, as a late frame needs where the application rotates them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_record_outputs(
    link: Option<&planelink_link>,
    commands: *mut c_void,
    ticket: planelink_ticket,
    rebind: *const planelink_binding,
    rebind_count: usize,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| unsafe {
        let (commands, mut link) = (commands_for(link, commands)?, enter(link)?);
        with_bindings(rebind, rebind_count, |bound| link.record_outputs(commands, &ticket.redeem(), bound))
    })
}

/// Gives up a recorded frame whose remaining commands will never be submitted, and frees its slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_cancel(
    link: Option<&planelink_link>,
    ticket: planelink_ticket,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| Ok(enter(link)?.cancel(unsafe { ticket.redeem() })?))
}
