//! Launching a kernel on a stream.

use super::call::{Call, In, Outcome};
use super::errors::{INVALID_VALUE, NOT_SUPPORTED};
use super::stream::stream;
use crate::kernels::Launch;
use crate::kernels::code::Function;
use crate::settings::Flavour;

/// `CUlaunchConfig`, up to its attributes.
#[repr(C)]
#[derive(Clone, Copy)]
struct Configuration {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: u64,
}

/// Copies a launch's arguments from whichever of `parameters` and `extra` is given. `end` closes the `extra` list.
///
/// # Safety
/// `parameters` is null or has a pointer for each parameter. `extra` is null or a list of keys and values.
pub(crate) unsafe fn packed_arguments(
    function: &Function,
    parameters: *const *const u8,
    extra: *const usize,
    end: usize,
) -> Result<Vec<u8>, String> {
    let needed = function.argument_bytes();
    let mut packed = vec![0; needed];
    match (parameters.is_null(), extra.is_null()) {
        (false, false) => return Err("arguments are given both ways".into()),
        (true, true) if needed > 0 => return Err("no arguments are given".into()),
        (true, true) => {}
        (false, true) => {
            for (index, range) in function.layout.iter().enumerate() {
                // SAFETY: the caller's duty.
                packed[range.clone()]
                    .copy_from_slice(unsafe { std::slice::from_raw_parts(*parameters.add(index), range.len()) });
            }
        }
        // SAFETY: the caller's duty; key 1 leads to the bytes, and key 2 to their count.
        (true, false) => unsafe {
            let (mut bytes, mut size, mut at) = (0, 0, extra);
            while *at != end {
                match *at {
                    1 => bytes = *at.add(1),
                    2 => size = *(*at.add(1) as *const usize),
                    key => return Err(format!("`extra` holds the key {key}, and must end with {end}")),
                }
                at = at.add(2);
            }
            // Padding after the last parameter is harmless.
            if !(needed..=needed.next_multiple_of(16)).contains(&size) || bytes == 0 && needed > 0 {
                return Err(format!("{} takes {needed} bytes of arguments, not {size}", function.name));
            }
            if needed > 0 {
                packed.copy_from_slice(std::slice::from_raw_parts(bytes as *const u8, needed));
            }
        },
    }
    Ok(packed)
}

fn launch(call: &Call, shape: Configuration, function: u64, parameters: In<*const u8>, extra: In<usize>) -> Outcome {
    if call.flavour == Flavour::Zluda && !call.is_hip() && extra.pointer().is_some() {
        return Err(NOT_SUPPORTED);
    }
    let function = call.get::<Function>(function)?;
    let (parameters, extra) = (parameters.pointer().unwrap_or_default(), extra.pointer().unwrap_or_default());
    // SAFETY: the API puts the same duties on its caller.
    let arguments = unsafe { packed_arguments(&function, parameters, extra, if call.is_hip() { 3 } else { 0 }) };
    let arguments = arguments.map_err(|rule| call.misuse(INVALID_VALUE, rule))?;
    let Configuration { grid, block, shared_bytes, stream: on } = shape;
    let launch = Launch { machine: call.machine, function, grid, block, shared_bytes, arguments };
    if !launch.is_within_limits() {
        return Err(INVALID_VALUE);
    }
    let stream = stream(call, on)?;
    if let Some(launch) = super::graph::offer(on, launch) {
        stream.enqueue(call, move || launch.run());
    }
    Ok(())
}

entry_points!(
    #[export(Context: cuLaunchKernel, cuLaunchKernel_ptsz, hipModuleLaunchKernel)]
    fn launch_kernel(
        call: &Call,
        function: u64,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        on: u64,
        parameters: In<*const u8>,
        extra: In<usize>,
    ) -> Outcome {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        launch(call, Configuration { grid, block, shared_bytes, stream: on }, function, parameters, extra)
    }

    #[export(Context: cuLaunchKernelEx, cuLaunchKernelEx_ptsz)]
    fn launch_configured(
        call: &Call,
        configuration: In<Configuration>,
        function: u64,
        parameters: In<*const u8>,
        extra: In<usize>,
    ) -> Outcome {
        launch(call, configuration.get()?, function, parameters, extra)
    }
);
