//! Launches a captured kernel with its attributes, and times it.

use std::ffi::c_void;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use planelink_driver::raw::{self, CudaLaunchAttribute, CudaLaunchConfig, Object};
use planelink_driver::{Api, DeviceBuffer, Event, Function};

use super::gpu::Gpu;
use crate::error::refused;
use crate::{Attribute, Launch, Result};

/// Whether it bears on a launch that runs alone. The others order it among its neighbours, or name the old events.
fn matters(attribute: &Attribute) -> bool {
    let tuning = [
        raw::CUDA_ATTRIBUTE_CLUSTER_POLICY,
        raw::CUDA_ATTRIBUTE_PREFERRED_CLUSTER,
        raw::CUDA_ATTRIBUTE_SHARED_CARVEOUT,
    ];
    attribute.is_cooperative() || attribute.id == raw::CUDA_ATTRIBUTE_CLUSTER || tuning.contains(&attribute.id)
}

/// Gives the function the settings that the program gave it. A driver that cannot will say so at the launch.
pub fn configure(gpu: &Gpu, function: &Function, launch: &Launch) {
    let (functions, function) = (gpu.functions(), Object(function.raw()));
    for attribute in launch.function_attributes.iter().filter(|_| gpu.api() == Api::Cuda) {
        let (mut now, wanted) = (0, attribute.value[0] as i32);
        // SAFETY: the function is alive, and the driver checks the rest.
        unsafe {
            if functions.function_attribute(&mut now, attribute.id, function).is_ok() && now != wanted {
                let _ = functions.function_set_attribute(function, attribute.id, wanted);
            }
        }
    }
}

/// Runs the kernel to its end, and gives its time on the GPU.
///
/// # Safety
/// The kernel is sound with these arguments.
pub unsafe fn run(gpu: &Gpu, function: &Function, launch: &Launch, arguments: &[u8]) -> Result<Duration> {
    let event = || Event::new(&gpu.context, true);
    let (ready, start, end) = (event()?, event()?, event()?);
    let scratch = DeviceBuffer::new(&gpu.context, 4096)?;
    let gate = hold(gpu);
    // The first work after a wait pays for waking the GPU.
    // SAFETY: the range is the scratch buffer, and freeing that waits for the stream.
    unsafe { gpu.stream.fill(scratch.address(), 0, scratch.size() as usize) }?;
    gpu.stream.record(&ready)?;
    gpu.stream.record(&start)?;
    // SAFETY: by the caller.
    unsafe { enqueue(gpu, function, launch, arguments) }?;
    let recorded = gpu.stream.record(&end);
    drop(gate);
    gpu.stream.synchronize().and(recorded)?;
    // Two events with nothing between them show what the events themselves cost.
    Ok(end.elapsed_since(&start)?.saturating_sub(start.elapsed_since(&ready)?))
}

/// Holds the stream until the result is dropped, so that the time leaves out the CPU's work on the launch. It lets go
/// by itself too, since a driver may wait for the stream within a launch.
fn hold(gpu: &Gpu) -> Sender<()> {
    extern "system" fn wait(receiver: *mut c_void) {
        // SAFETY: it is the box made below, and the driver calls this once.
        let _ = unsafe { Box::<Receiver<()>>::from_raw(receiver.cast()) }.recv_timeout(Duration::from_millis(50));
    }
    let (sender, receiver) = channel();
    let receiver = Box::into_raw(Box::new(receiver));
    // SAFETY: `wait` takes the box, unless the driver refuses to call it.
    unsafe {
        if gpu.functions().host_function(Object(gpu.stream.raw()), wait, receiver.cast()).is_err() {
            drop(Box::from_raw(receiver));
        }
    }
    sender
}

unsafe fn enqueue(gpu: &Gpu, function: &Function, launch: &Launch, arguments: &[u8]) -> Result<()> {
    let Launch { grid, block, shared_bytes, .. } = *launch;
    let offsets: Vec<_> = launch.parameters.iter().flatten().map(|parameter| parameter.offset).collect();
    let has = |test: fn(&Attribute) -> bool| launch.attributes.iter().filter(|attribute| matters(attribute)).any(test);
    let clustered = has(Attribute::is_clustered);
    let tuned = gpu.api() == Api::Cuda && has(|attribute| !attribute.is_cooperative());
    if clustered && !tuned {
        return Err(refused!("the launch uses thread block clusters, which {} does not have", gpu.api()));
    }
    if !tuned && !has(Attribute::is_cooperative) {
        // SAFETY: by the caller.
        return Ok(unsafe { gpu.stream.launch(function, grid, block, shared_bytes, arguments, &offsets) }?);
    }

    let declared = function.parameters().map(|all| all.iter().map(|at| (at.offset, at.size)).collect::<Vec<_>>());
    let recorded = launch.parameters.as_ref().map(|all| all.iter().map(|at| (at.offset, at.size)).collect());
    if declared.is_some() && recorded.is_some() && declared != recorded {
        return Err(refused!("the kernel's parameters are not those that were captured"));
    }
    let pointer = |(offset, size): (u32, u32)| Some(arguments.get(offset as usize..)?.get(..size as usize)?.as_ptr());
    let pointers: Option<Vec<_>> = declared.or(recorded).and_then(|layout| layout.into_iter().map(pointer).collect());
    let mut pointers =
        pointers.ok_or_else(|| refused!("the kernel's parameters are unknown, or outrun the arguments"))?;
    let (function, stream, pointers) = (Object(function.raw()), Object(gpu.stream.raw()), pointers.as_mut_ptr().cast());
    if !tuned {
        let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
        // SAFETY: by the caller.
        return Ok(unsafe {
            gpu.functions().launch_cooperative(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, pointers)
        }?);
    }
    let pad = |attribute: &Attribute| CudaLaunchAttribute::new(attribute.id, &attribute.value);
    let list: Vec<_> = launch.attributes.iter().filter(|attribute| matters(attribute)).map(pad).collect();
    let config = CudaLaunchConfig {
        grid,
        block,
        shared_bytes,
        stream,
        attributes: list.as_ptr(),
        attribute_count: list.len() as u32,
    };
    // SAFETY: by the caller, and these attributes hold only numbers.
    Ok(unsafe { gpu.functions().launch_with(&config, function, pointers, std::ptr::null_mut()) }?)
}
