//! Launching a kernel on a stream.

use std::sync::atomic::Ordering;

use super::call::{Call, In, Outcome};
use super::errors::{INVALID_VALUE, NOT_SUPPORTED};
use super::stream::stream;
use crate::kernels::Launch;
use crate::kernels::code::Function;
use crate::settings::Flavour;

const INVALID_CLUSTER_SIZE: i32 = 912;

/// The first fields of `CUlaunchConfig`, which a graph's kernel node has too.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
}

/// `CUlaunchConfig`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Configuration {
    shape: Shape,
    stream: u64,
    attributes: In<Attribute>,
    attribute_count: u32,
}

/// `CUlaunchAttribute`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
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

pub(super) fn describe(
    call: &Call,
    shape: Shape,
    function: u64,
    parameters: In<*const u8>,
    extra: In<usize>,
) -> Outcome<Launch> {
    if call.flavour == Flavour::Zluda && !call.is_hip() && extra.pointer().is_some() {
        return Err(NOT_SUPPORTED);
    }
    let function = call.get::<Function>(function)?;
    let (parameters, extra) = (parameters.pointer().unwrap_or_default(), extra.pointer().unwrap_or_default());
    // SAFETY: the API puts the same duties on its caller.
    let arguments = unsafe { packed_arguments(&function, parameters, extra, if call.is_hip() { 3 } else { 0 }) };
    let arguments = arguments.map_err(|rule| call.misuse(INVALID_VALUE, rule))?;
    let (Shape { grid, block, shared_bytes }, cluster, cooperative) = (shape, None, false);
    let launch = Launch { machine: call.machine, function, grid, block, shared_bytes, cluster, cooperative, arguments };
    let is_cuda = call.flavour == Flavour::Cuda && !call.is_hip();
    if !launch.is_within_limits() || is_cuda && shared_bytes > launch.function.shared_limit.load(Ordering::SeqCst) {
        return Err(INVALID_VALUE);
    }
    Ok(launch)
}

pub(super) fn set_attribute(launch: &mut Launch, id: u32, value: [u32; 16]) {
    const COOPERATIVE: u32 = 2;
    const CLUSTER: u32 = 4;
    match id {
        COOPERATIVE => launch.cooperative = value[0] != 0,
        CLUSTER => launch.cluster = Some([value[0], value[1], value[2]]),
        _ => {}
    }
}

pub(super) fn check_clusters(launch: &Launch) -> Outcome {
    let needs = launch.function.needs;
    let fits = match launch.cluster.or(needs.cluster) {
        Some(cluster) => {
            needs.cluster.is_none_or(|needed| needed == cluster)
                && launch.grid.iter().zip(cluster).all(|(blocks, side)| blocks.is_multiple_of(side))
        }
        None => !needs.must_have_cluster,
    };
    if fits { Ok(()) } else { Err(INVALID_CLUSTER_SIZE) }
}

fn launch(call: &Call, on: u64, launch: Launch) -> Outcome {
    check_clusters(&launch)?;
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
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], shared_bytes };
        launch(call, on, describe(call, shape, function, parameters, extra)?)
    }

    #[export(Context: cuLaunchCooperativeKernel, hipModuleLaunchCooperativeKernel)]
    fn launch_cooperative(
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
    ) -> Outcome {
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], shared_bytes };
        launch(call, on, Launch { cooperative: true, ..describe(call, shape, function, parameters, In::NULL)? })
    }

    #[export(Context: cuLaunchKernelEx, cuLaunchKernelEx_ptsz)]
    fn launch_configured(
        call: &Call,
        configuration: In<Configuration>,
        function: u64,
        parameters: In<*const u8>,
        extra: In<usize>,
    ) -> Outcome {
        let Configuration { shape, stream, attributes, attribute_count } = configuration.get()?;
        let mut described = describe(call, shape, function, parameters, extra)?;
        for index in 0..attribute_count as usize {
            let attribute = attributes.at(index)?;
            set_attribute(&mut described, attribute.id, attribute.value);
        }
        launch(call, stream, described)
    }
);
