//! Graphs that are one chain of launches, built node by node or recorded from a stream. A recorded one is its own
//! executable form here.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::call::{Call, In, Out, Outcome};
use super::errors::INVALID_VALUE;
use super::launch::{Shape, check_clusters, describe, set_attribute};
use super::stream::stream;
use crate::kernels::Launch;
use crate::ledger::Object;
use crate::machine::lock;

const CAPTURE_UNSUPPORTED: i32 = 900;

#[derive(Default)]
struct Graph {
    launches: Mutex<Vec<Launch>>,
    nodes: Mutex<Vec<u64>>,
}

struct Node {
    graph: u64,
    index: usize,
}

impl Object for Node {
    const KIND: &'static str = "graph node";
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
#[derive(Clone, Copy)]
struct KernelNode {
    function: u64,
    shape: Shape,
    parameters: In<*const u8>,
    extra: In<usize>,
}

impl KernelNode {
    fn launch(self, call: &Call) -> Outcome<Launch> {
        describe(call, self.shape, self.function, self.parameters, self.extra)
    }
}

impl Object for Graph {
    const KIND: &'static str = "graph";
}

/// By stream.
static RECORDING: Mutex<BTreeMap<u64, Vec<Launch>>> = Mutex::new(BTreeMap::new());

pub(super) fn is_recording(stream: u64) -> bool {
    lock(&RECORDING).contains_key(&stream)
}

/// Gives the launch back unless its stream is recording.
pub(super) fn offer(stream: u64, launch: Launch) -> Option<Launch> {
    match lock(&RECORDING).get_mut(&stream) {
        Some(launches) => launches.push(launch),
        None => return Some(launch),
    }
    None
}

/// Waiting for a stream that records, or for every stream, spoils the graph.
pub(super) fn allow_wait(call: &Call, stream: Option<u64>) -> Outcome {
    let spoils = stream.map_or_else(|| !lock(&RECORDING).is_empty(), is_recording);
    if spoils { Err(call.misuse(CAPTURE_UNSUPPORTED, "a graph is being recorded")) } else { Ok(()) }
}

entry_points!(
    #[export(Context: cuStreamBeginCapture_v2, hipStreamBeginCapture)]
    fn begin(call: &Call, on: u64, _mode: u32) -> Outcome {
        stream(call, on)?;
        call.require(lock(&RECORDING).insert(on, Vec::new()).is_none(), "the stream is recording already")
    }

    #[export(Context: cuStreamEndCapture, hipStreamEndCapture)]
    fn end(call: &Call, on: u64, out: Out<u64>) -> Outcome {
        let launches = lock(&RECORDING).remove(&on).ok_or(INVALID_VALUE)?;
        call.create_into(out, Graph { launches: launches.into(), ..Graph::default() })
    }

    #[export(Context: cuGraphLaunch, hipGraphLaunch)]
    fn launch(call: &Call, graph: u64, on: u64) -> Outcome {
        let launches = lock(&call.get::<Graph>(graph)?.launches).clone();
        stream(call, on)?.enqueue(call, move || launches.iter().try_for_each(Launch::run));
        Ok(())
    }

    #[export(Context: cuGraphCreate)]
    fn create(call: &Call, out: Out<u64>, _flags: u32) -> Outcome {
        call.create_into(out, Graph::default())
    }

    #[export(Context: cuGraphAddKernelNode)]
    fn add_kernel(
        call: &Call,
        out: Out<u64>,
        graph: u64,
        after: In<u64>,
        count: usize,
        node: In<KernelNode>,
    ) -> Outcome {
        let (found, launch) = (call.get::<Graph>(graph)?, node.get()?.launch(call)?);
        let mut nodes = lock(&found.nodes);
        let is_next = count == nodes.len().min(1) && after.get().ok() == nodes.last().copied();
        call.require(is_next, "the stand-in knows only graphs in which each node follows the one before")?;
        let handle = call.machine.insert(Node { graph, index: nodes.len() }, 0, false);
        nodes.push(handle);
        lock(&found.launches).push(launch);
        out.set(handle)
    }

    #[export(Context: cuGraphKernelNodeSetAttribute)]
    fn set_node_attribute(call: &Call, node: u64, id: u32, value: In<[u32; 16]>) -> Outcome {
        let node = call.get::<Node>(node)?;
        set_attribute(&mut lock(&call.get::<Graph>(node.graph)?.launches)[node.index], id, value.get()?);
        Ok(())
    }

    #[export(Context: cuGraphInstantiateWithFlags)]
    fn instantiate(call: &Call, out: Out<u64>, graph: u64, _flags: u64) -> Outcome {
        let launches = lock(&call.get::<Graph>(graph)?.launches).clone();
        launches.iter().try_for_each(check_clusters)?;
        call.create_into(out, Graph { launches: launches.into(), ..Graph::default() })
    }

    #[export(Context: cuGraphExecKernelNodeSetParams)]
    fn update_kernel(call: &Call, executable: u64, node: u64, new: In<KernelNode>) -> Outcome {
        let (found, index) = (call.get::<Graph>(executable)?, call.get::<Node>(node)?.index);
        let mut launches = lock(&found.launches);
        let old = launches.get_mut(index).ok_or(INVALID_VALUE)?;
        let new = Launch { cluster: old.cluster, cooperative: old.cooperative, ..new.get()?.launch(call)? };
        check_clusters(&new).map(|()| *old = new)
    }

    #[export(Release: cuGraphDestroy, cuGraphExecDestroy)]
    fn destroy(call: &Call, graph: u64) -> Outcome {
        lock(&call.destroy::<Graph>(graph)?.nodes).iter().for_each(|node| call.machine.remove(*node));
        Ok(())
    }
);
