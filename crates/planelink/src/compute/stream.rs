//! Runs a program on a CUDA or HIP stream.

use std::sync::Mutex;

use planelink_driver::{self as driver, Api, Context, DeviceBuffer, Function, Graph, Stream};

use crate::{
    Error, Result,
    error::lock,
    plan::{Call, FramePlan, LoadedProgram},
};

/// A shorter program is queued launch by launch, which costs no more than a graph and its updates.
const FEWEST_IN_A_GRAPH: usize = 8;

pub(crate) struct StreamProgram {
    graph: Option<Mutex<KeptGraph>>,
    pub loaded: LoadedProgram<Function>,
}

struct KeptGraph {
    graph: Graph,
    /// The grid and the arguments that each launch has in it.
    launches: Vec<([u32; 3], Vec<u8>)>,
}

fn launch_of<'a>(call: &Call<'a, Function>) -> driver::Launch<'a> {
    let (packed, mut launch) =
        (call.launch, driver::Launch::new(call.kernel, call.grid, call.launch.block, call.arguments));
    (launch.shared_bytes, launch.offsets) = (packed.shared_bytes, &packed.offsets);
    (launch.cluster, launch.cooperative) = (packed.cluster, packed.cooperative);
    launch
}

fn in_kernel(call: &Call<'_, Function>, error: driver::Error) -> Error {
    Error::from(error).during(format_args!("kernel \"{}\"", call.launch.entry))
}

impl StreamProgram {
    pub fn new(context: &Context, loaded: LoadedProgram<Function>) -> Result<Self> {
        let allowed =
            context.driver().api() == Api::Cuda && std::env::var_os("PLANELINK_GRAPHS").is_none_or(|on| on != "0");
        if !allowed || loaded.program.launch_count() < FEWEST_IN_A_GRAPH {
            return Ok(Self { graph: None, loaded });
        }
        let calls = || loaded.calls(&[], loaded.program.template());
        let graph = match Graph::new(context, calls().map(|call| launch_of(&call))) {
            Ok(graph) => {
                let launches = calls().map(|call| (call.grid, call.arguments.to_vec())).collect();
                Some(Mutex::new(KeptGraph { graph, launches }))
            }
            Err(error) if error.is_fatal() => return Err(error.into()),
            Err(error) => {
                log::info!("the program is queued launch by launch: {error}");
                None
            }
        };
        Ok(Self { graph, loaded })
    }

    pub(super) fn enqueue(&self, plan: &FramePlan, stream: &Stream) -> Result<()> {
        let mut calls = self.loaded.calls(&plan.planes, &plan.arguments);
        let Some(kept) = &self.graph else {
            // SAFETY: whoever made the work vouched for its kernels, and the job keeps their arguments alive.
            return calls
                .try_for_each(|call| unsafe { stream.run(&launch_of(&call)) }.map_err(|why| in_kernel(&call, why)));
        };
        let KeptGraph { graph, launches } = &mut *lock(kept);
        for (index, (call, (grid, arguments))) in calls.zip(launches).enumerate() {
            if call.launch.changes() && (call.grid != *grid || call.arguments != *arguments) {
                graph.update(index, &launch_of(&call)).map_err(|why| in_kernel(&call, why))?;
                *grid = call.grid;
                arguments.copy_from_slice(call.arguments);
            }
        }
        // SAFETY: as above, and the job keeps the graph alive too.
        Ok(unsafe { graph.run(stream) }?)
    }
}

/// Device memory of `bytes` that starts with `contents`, or is all zeros.
pub(crate) fn stream_scratch(context: &Context, bytes: u64, contents: Option<&[u8]>) -> Result<DeviceBuffer> {
    let buffer = DeviceBuffer::new(context, bytes)?;
    // SAFETY: the buffer is new, and at least as long as the contents.
    unsafe { initialize(context, buffer.address(), bytes, contents.unwrap_or_default()) }.map(|()| buffer)
}

/// Sets `bytes` of device memory to `contents` and then zeros, and waits for that.
///
/// # Safety
/// The memory is this long, and nothing else is using it.
pub(crate) unsafe fn initialize(context: &Context, address: u64, bytes: u64, contents: &[u8]) -> Result<()> {
    let (stream, rest) = (Stream::new(context)?, bytes as usize - contents.len());
    // SAFETY: the caller's promise, and the contents outlive the synchronisation.
    let queued = unsafe {
        let uploaded =
            if contents.is_empty() { Ok(()) } else { stream.upload(address, contents.as_ptr(), contents.len()) };
        uploaded.and_then(|()| if rest == 0 { Ok(()) } else { stream.fill(address + contents.len() as u64, 0, rest) })
    };
    Ok(queued.and(stream.synchronize())?)
}
