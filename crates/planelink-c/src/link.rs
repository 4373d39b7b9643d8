//! Links and their settings.

use std::{
    ffi::{c_char, c_void},
    path::PathBuf,
    sync::{Mutex, MutexGuard, TryLockError},
    time::Duration,
};

use planelink::{Link, Options};

use crate::{
    boundary::{create, destroy, fill, give, prefixed, read, required, reserved, to_field},
    device::{CommandsOf, planelink_bool, planelink_device},
    error::{Failure, Outcome, PLANELINK_ERROR_INTERNAL, planelink_result},
    names::{COMPUTES, ROUTES, planelink_compute, planelink_route},
};

/// One graphics device, paired with the compute device that is the same GPU.
pub struct planelink_link {
    link: Mutex<Link>,
    pub(crate) commands_of: CommandsOf,
}

/// Takes the link for one call. It never waits: a callback that did would hold up the very call that it waits for.
pub(crate) fn enter(link: Option<&planelink_link>) -> Outcome<MutexGuard<'_, Link>> {
    required(link, "link")?.link.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => Failure::invalid("the link is in another call, and takes one at a time"),
        TryLockError::Poisoned(_) => Failure::new(PLANELINK_ERROR_INTERNAL, "the link has panicked; destroy it"),
    })
}

/// The settings of a link.
#[repr(C)]
pub struct planelink_options {
    pub struct_size: usize,
    /// The path of the CUDA, HIP or ZLUDA library. By default it is loaded by its usual name.
    pub driver: *const c_char,
    /// The longest that a call blocks, and that a frame's work may take once its inputs are ready. By default 2 s.
    pub timeout_ns: u64,
    /// Insists on a back end.
    pub compute: planelink_compute,
    /// Forces a route for every plane. Where it cannot work, the result is an error with the reason.
    pub route: planelink_route,
    /// How many frames, up to 64, the caller may run ahead before a new one blocks. By default 3.
    pub frames_in_flight: u32,
    /// Makes it an error for a frame to fall back to `host` memory.
    pub forbid_host: planelink_bool,
    /// Measures each frame's GPU time, at the cost of two timestamps.
    pub timing: planelink_bool,
    /// Takes binary semaphores even where timelines can be shared, for a driver whose timelines are faulty.
    pub binary_semaphores: planelink_bool,
    /// Saves a few microseconds a frame by starting recorded commands with no barrier of their own. Whoever then calls
    /// `planelink_link_record` or `planelink_link_record_inputs` must have just recorded a barrier from all earlier
    /// commands to the reads and writes of compute shaders.
    pub omit_leading_barrier: planelink_bool,
    /// Must be 0.
    pub reserved: u32,
}
prefixed!(planelink_options);

/// The compute device.
#[repr(C)]
pub struct planelink_compute_device {
    pub struct_size: usize,
    pub name: [c_char; 256],
    /// What to compile for, such as "sm_90" or "gfx1100".
    pub architecture: [c_char; 60],
    /// Its place in the driver's list, as `cudaSetDevice` takes it.
    pub ordinal: u32,
}
prefixed!(planelink_compute_device);

/// # Safety
/// The contract.
unsafe fn options_of(theirs: planelink_options) -> Outcome<Options> {
    reserved(theirs.reserved)?;
    let mut options = Options::new()
        .leading_barrier(theirs.omit_leading_barrier == 0)
        .compute(COMPUTES.value(theirs.compute)?)
        .route(ROUTES.value(theirs.route)?)
        .allow_host(theirs.forbid_host == 0)
        .timing(theirs.timing != 0)
        .binary_semaphores(theirs.binary_semaphores != 0);
    if theirs.frames_in_flight != 0 {
        options = options.frames_in_flight(theirs.frames_in_flight as usize);
    }
    if theirs.timeout_ns != 0 {
        options = options.timeout(Duration::from_nanos(theirs.timeout_ns));
    }
    if !theirs.driver.is_null() {
        // SAFETY: the contract.
        options = unsafe { options.driver(PathBuf::from(crate::boundary::text(theirs.driver, "driver")?)) };
    }
    Ok(options)
}

/// Pairs the device with the compute device that is the same GPU. `options` may be null, for the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_device_link(
    device: Option<&planelink_device>,
    options: *const planelink_options,
    link: *mut *mut planelink_link,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(link, "link", || {
            let device = required(device, "device")?;
            let options = if options.is_null() { Options::new() } else { options_of(read(options)?)? };
            Ok(planelink_link { link: Mutex::new((device.link)(options)?), commands_of: device.commands_of })
        })
    }
}

/// Waits for the link's frames, as `planelink_link_drain` does, and leaks whatever is still in use after that.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_link_destroy(link: Option<Box<planelink_link>>) {
    destroy(link);
}

/// The back end that runs the work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_compute(
    link: Option<&planelink_link>,
    compute: *mut planelink_compute,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(compute, "compute", || Ok(COMPUTES.code(enter(link)?.compute()))) }
}

/// The compute device, or the reason why there is none. The CPU back end and inline kernels need none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_compute_device(
    link: Option<&planelink_link>,
    device: *mut planelink_compute_device,
) -> planelink_result {
    let describe = || {
        let link = enter(link)?;
        let device = link.compute_device()?;
        let (name, architecture) = (to_field(&device.name), to_field(&device.architecture));
        Ok(planelink_compute_device { struct_size: 0, name, architecture, ordinal: device.ordinal })
    };
    // SAFETY: the contract.
    unsafe { fill(device, describe) }
}

/// The compute device's primary `CUcontext`, which lives as long as the link. HIP has none, and gives null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_context(
    link: Option<&planelink_link>,
    context: *mut *mut c_void,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(context, "context", || Ok(enter(link)?.context()?.raw())) }
}

#[cfg(test)]
mod tests {
    use planelink::{Compute, vulkan::Headless};

    use super::*;
    use crate::{PLANELINK_ERROR_INVALID, PLANELINK_OK, error::call, planelink_link_drain};

    fn link() -> Box<planelink_link> {
        let device = Headless::builder().open().unwrap().device().clone();
        let link = device.link(Options::new().compute(Compute::Cpu)).unwrap();
        Box::new(planelink_link { link: Mutex::new(link), commands_of: |_| unreachable!() })
    }

    #[test]
    fn a_link_that_panicked_can_only_be_destroyed() {
        let link = link();
        assert_eq!(call(|| enter(Some(&link)).map(|_inside| panic!("halfway"))), PLANELINK_ERROR_INTERNAL);
        assert_eq!(planelink_link_drain(Some(&link)), PLANELINK_ERROR_INTERNAL);
        planelink_link_destroy(Some(link));
    }

    #[test]
    fn zeroed_options_are_the_defaults_and_each_field_counts() {
        // SAFETY: the struct is valid with zeros, and its one pointer stays null.
        let (zeroed, read) = (|| unsafe { std::mem::zeroed() }, |theirs| unsafe { options_of(theirs) }.unwrap());
        assert_eq!(format!("{:?}", read(zeroed())), format!("{:?}", Options::new()));
        let changes: [fn(&mut planelink_options); 8] = [
            |options| options.timeout_ns = 1,
            |options| options.compute = 1,
            |options| options.route = 1,
            |options| options.frames_in_flight = 1,
            |options| options.forbid_host = 1,
            |options| options.timing = 1,
            |options| options.binary_semaphores = 1,
            |options| options.omit_leading_barrier = 1,
        ];
        let mut seen = std::collections::HashSet::from([format!("{:?}", Options::new())]);
        for change in changes {
            let mut theirs = zeroed();
            change(&mut theirs);
            assert!(seen.insert(format!("{:?}", read(theirs))));
        }
    }

    #[test]
    fn a_call_within_a_call_is_refused() {
        let link = link();
        let outer = enter(Some(&link)).unwrap();
        assert_eq!(planelink_link_drain(Some(&link)), PLANELINK_ERROR_INVALID);
        drop(outer);
        assert_eq!(planelink_link_drain(Some(&link)), PLANELINK_OK);
    }
}
