//! Work that is a program of dispatches, launches, fills and copies.

use std::ffi::c_char;

use planelink::{Place, Plane, ScratchRange, Step};

use crate::{
    boundary::{create, prefixed, read, read_each, required, text},
    error::{Failure, Outcome, planelink_result},
    kernels::{launch_of, planelink_launch, planelink_scratch, planelink_work},
    link::{enter, planelink_link},
    plane::planelink_plane,
    shaders::{dispatch_of, planelink_dispatch},
};

/// A `PLANELINK_STEP_`: what a step does.
pub type planelink_step_kind = u32;

/// Runs `launch`.
pub const PLANELINK_STEP_LAUNCH: planelink_step_kind = 1;
/// Repeats the four bytes of `pattern`, the lowest first, over the scratch of `to`.
pub const PLANELINK_STEP_FILL: planelink_step_kind = 2;
/// Sets every used texel of the plane of `to` to `colour`.
pub const PLANELINK_STEP_CLEAR: planelink_step_kind = 3;
/// Copies `from` to `to`. In scratch a plane lies with no padding, from a multiple of 16 bytes.
pub const PLANELINK_STEP_COPY: planelink_step_kind = 4;
/// Writes the frame's value `name` to the scratch of `to`, which has its size and starts at a multiple of 4 bytes.
pub const PLANELINK_STEP_STORE: planelink_step_kind = 5;
/// Runs `dispatch`. A program with one always runs inline.
pub const PLANELINK_STEP_DISPATCH: planelink_step_kind = 6;

/// A plane's used rectangle, or a range of scratch. It never grows.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct planelink_place {
    pub plane: planelink_plane,
    /// In place of `plane`.
    pub scratch: *const planelink_scratch,
    pub offset: u64,
    /// By default all that follows `offset`.
    pub bytes: u64,
}

/// One step of a program.
#[repr(C)]
pub struct planelink_step {
    pub struct_size: usize,
    /// It says which of the fields below count.
    pub kind: planelink_step_kind,
    pub pattern: u32,
    pub launch: *const planelink_launch,
    pub from: planelink_place,
    pub to: planelink_place,
    pub colour: [f32; 4],
    pub name: *const c_char,
    pub dispatch: *const planelink_dispatch,
}
prefixed!(planelink_step);

/// # Safety
/// The contract.
unsafe fn range_of(place: planelink_place) -> Outcome<ScratchRange> {
    // SAFETY: the contract.
    let scratch = &required(unsafe { place.scratch.as_ref() }, "scratch")?.0;
    Ok(match place.bytes {
        0 => scratch.range(place.offset..),
        bytes => scratch.range(place.offset..place.offset.saturating_add(bytes)),
    })
}

/// # Safety
/// The contract.
unsafe fn place_of(place: planelink_place) -> Outcome<Place> {
    match (place.plane, place.scratch.is_null()) {
        // SAFETY: the contract.
        (0, false) => Ok(unsafe { range_of(place) }?.into()),
        (1.., true) => Ok(Plane::from_raw(place.plane).into()),
        _ => Err(Failure::invalid("each end of a copy has either `plane` or `scratch`")),
    }
}

/// # Safety
/// The contract.
unsafe fn step_of(theirs: planelink_step) -> Outcome<Step> {
    // SAFETY: the contract.
    Ok(unsafe {
        match theirs.kind {
            PLANELINK_STEP_LAUNCH => launch_of(read(theirs.launch)?)?.into(),
            PLANELINK_STEP_DISPATCH => dispatch_of(read(theirs.dispatch)?)?.into(),
            PLANELINK_STEP_FILL => Step::fill(range_of(theirs.to)?, theirs.pattern),
            PLANELINK_STEP_CLEAR => Step::clear(Plane::from_raw(theirs.to.plane), theirs.colour),
            PLANELINK_STEP_COPY => Step::copy(place_of(theirs.from)?, place_of(theirs.to)?),
            PLANELINK_STEP_STORE => Step::store(text(theirs.name, "name")?, range_of(theirs.to)?),
            other => return Err(Failure::invalid(format!("{other} is not a planelink_step_kind"))),
        }
    })
}

/// Work that runs `steps` one after another. Its kernels and shaders have the duties of `planelink_link_kernels`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_program(
    link: Option<&planelink_link>,
    steps: *const planelink_step,
    step_count: usize,
    work: *mut *mut planelink_work,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(work, "work", || {
            let steps: Outcome<Vec<_>> = read_each(steps, step_count).map(|one| step_of(one?)).collect();
            Ok(planelink_work(enter(link)?.program(steps?)?))
        })
    }
}
