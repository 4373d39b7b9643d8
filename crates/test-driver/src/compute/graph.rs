//! Graphs that are one chain of launches, built node by node or recorded from a stream.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::call::{Call, In, Out, Outcome};
use super::errors::INVALID_VALUE;
use super::launch::{Shape, check_clusters, describe, set_attribute};
use super::stream::stream;
use crate::kernels::Launch;
use crate::kernels::code::Function;
use crate::ledger::Object;
use crate::machine::lock;

const CAPTURE_UNSUPPORTED: i32 = 900;

#[derive(Default)]
struct Graph(Mutex<Vec<u64>>);

impl Object for Graph {
    const KIND: &'static str = "graph";
}

/// The launch, and the list of its arguments that was last lent out.
struct Node(Mutex<(Launch, Vec<usize>)>);

impl Object for Node {
    const KIND: &'static str = "graph node";
}

/// For each node: its handle in the graph, its launch, and whether it is switched on.
struct Executable(Mutex<Vec<(u64, Launch, bool)>>);

impl Object for Executable {
    const KIND: &'static str = "executable graph";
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

/// `CUDA_KERNEL_NODE_PARAMS_v2`: the function, the shape, and the pointers.
#[repr(C)]
struct Parameters(u64, [u32; 8], [usize; 4]);

fn add_node(call: &Call, launch: Launch) -> u64 {
    call.machine.insert(Node(Mutex::new((launch, Vec::new()))), 0, false)
}

fn launches(call: &Call, graph: u64) -> Outcome<Vec<(u64, Launch, bool)>> {
    let nodes = lock(&call.get::<Graph>(graph)?.0).clone();
    nodes.into_iter().map(|node| Ok((node, lock(&call.get::<Node>(node)?.0).0.clone(), true))).collect()
}

/// The node names one of the executable's only while its own graph lives.
fn edit(call: &Call, executable: u64, node: u64, change: impl FnOnce(&mut Launch, &mut bool) -> Outcome) -> Outcome {
    let executable = call.get::<Node>(node).and(call.get::<Executable>(executable))?;
    let mut all = lock(&executable.0);
    let (_, launch, is_on) = all.iter_mut().find(|one| one.0 == node).ok_or(INVALID_VALUE)?;
    change(launch, is_on)
}

/// Fills a list that the caller gives, or counts if there is none.
fn give(items: &[u64], list: usize, count: &Out<usize>) -> Outcome {
    if list != 0 {
        // SAFETY: the caller has asked for the count, and given that much room.
        unsafe { (list as *mut u64).copy_from(items.as_ptr(), items.len()) };
    }
    count.set(items.len())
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
        call.create_into(out, Graph(Mutex::new(launches.into_iter().map(|launch| add_node(call, launch)).collect())))
    }

    #[export(Context: cuGraphLaunch, hipGraphLaunch)]
    fn launch(call: &Call, executable: u64, on: u64) -> Outcome {
        let all = lock(&call.get::<Executable>(executable)?.0).clone();
        stream(call, on)?.enqueue(call, move || all.iter().filter(|one| one.2).try_for_each(|one| one.1.run()));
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
        let mut nodes = lock(&found.0);
        let is_next = count == nodes.len().min(1) && after.get().ok() == nodes.last().copied();
        call.require(is_next, "the stand-in knows only graphs in which each node follows the one before")?;
        out.set(*nodes.push_mut(add_node(call, launch)))
    }

    #[export(Context: cuGraphGetNodes)]
    fn nodes(call: &Call, graph: u64, list: usize, count: Out<usize>) -> Outcome {
        // No order is promised, so this is the one that most needs the edges.
        give(&Vec::from_iter(lock(&call.get::<Graph>(graph)?.0).iter().rev().copied()), list, &count)
    }

    #[export(Context: cuGraphGetEdges_v2)]
    fn edges(call: &Call, graph: u64, from: usize, to: usize, _data: usize, count: Out<usize>) -> Outcome {
        let nodes = lock(&call.get::<Graph>(graph)?.0).clone();
        let later = nodes.get(1..).unwrap_or_default();
        give(&nodes[..later.len()], from, &count).and(give(later, to, &count))
    }

    #[export(Context: cuGraphNodeGetType)]
    fn node_type(call: &Call, node: u64, out: Out<u32>) -> Outcome {
        call.get::<Node>(node).and(out.set(0))
    }

    #[export(Context: cuGraphKernelNodeGetParams_v2)]
    fn node_parameters(call: &Call, node: u64, out: Out<Parameters>) -> Outcome {
        let node = call.get::<Node>(node)?;
        let (launch, lent) = &mut *lock(&node.0);
        *lent = launch.function.layout.iter().map(|range| launch.arguments[range.start..].as_ptr() as usize).collect();
        let function = call.machine.handle_of::<Function>(&launch.function).ok_or(INVALID_VALUE)?;
        let ([gx, gy, gz], [bx, by, bz]) = (launch.grid, launch.block);
        out.set(Parameters(
            function,
            [gx, gy, gz, bx, by, bz, launch.shared_bytes, 0],
            [lent.as_ptr() as usize, 0, 0, 0],
        ))
    }

    #[export(Context: cuGraphKernelNodeGetAttribute)]
    fn node_attribute(call: &Call, node: u64, id: u32, out: Out<[u32; 3]>) -> Outcome {
        let launch = lock(&call.get::<Node>(node)?.0).0.clone();
        out.set(if id == 4 { launch.cluster.unwrap_or_default() } else { [launch.cooperative.into(), 0, 0] })
    }

    #[export(Context: cuGraphKernelNodeSetAttribute)]
    fn set_node_attribute(call: &Call, node: u64, id: u32, value: In<[u32; 16]>) -> Outcome {
        set_attribute(&mut lock(&call.get::<Node>(node)?.0).0, id, value.get()?);
        Ok(())
    }

    #[export(Context: cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags)]
    fn instantiate(call: &Call, out: Out<u64>, graph: u64, _flags: u64) -> Outcome {
        let all = launches(call, graph)?;
        all.iter().try_for_each(|one| check_clusters(&one.1))?;
        call.create_into(out, Executable(all.into()))
    }

    #[export(Context: cuGraphExecUpdate_v2)]
    fn update(call: &Call, executable: u64, graph: u64, _result: usize) -> Outcome {
        let (executable, new) = (call.get::<Executable>(executable)?, launches(call, graph)?);
        let mut all = lock(&executable.0);
        call.require(all.len() == new.len(), "the graphs differ in shape")?;
        all.iter_mut().zip(new).for_each(|(old, new)| old.1 = new.1);
        Ok(())
    }

    #[export(Context: cuGraphExecKernelNodeSetParams)]
    fn update_kernel(call: &Call, executable: u64, node: u64, new: In<KernelNode>) -> Outcome {
        edit(call, executable, node, |old, _| {
            let new = Launch { cluster: old.cluster, cooperative: old.cooperative, ..new.get()?.launch(call)? };
            check_clusters(&new).map(|()| *old = new)
        })
    }

    #[export(Context: cuGraphNodeGetEnabled)]
    fn is_enabled(call: &Call, executable: u64, node: u64, out: Out<u32>) -> Outcome {
        edit(call, executable, node, |_, is_on| out.set((*is_on).into()))
    }

    #[export(Context: cuGraphNodeSetEnabled)]
    fn set_enabled(call: &Call, executable: u64, node: u64, on: u32) -> Outcome {
        edit(call, executable, node, |_, is_on| {
            *is_on = on != 0;
            Ok(())
        })
    }

    #[export(Release: cuGraphDestroy, hipGraphDestroy)]
    fn destroy(call: &Call, graph: u64) -> Outcome {
        lock(&call.destroy::<Graph>(graph)?.0).iter().for_each(|node| call.machine.remove(*node));
        Ok(())
    }

    #[export(Release: cuGraphExecDestroy, hipGraphExecDestroy)]
    fn destroy_executable(call: &Call, executable: u64) -> Outcome {
        call.destroy::<Executable>(executable).map(drop)
    }
);
