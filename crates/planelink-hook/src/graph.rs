//! Remembers the kernels of each executable CUDA graph, which the driver cannot be asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use planelink_hook_wire::ATTRIBUTE_BYTES;

use crate::arguments::{layout, packed};
use crate::binding::Binding;
use crate::calls::Role;
use crate::decode::Launch;
use crate::driver::{Discretion, Driver, NOT_SUPPORTED, Words, out};
use crate::recorder::Recorder;
use crate::system::read;

const KERNEL: u32 = 0;
const MEMCPY: u32 = 1;
const MEMSET: u32 = 2;
const EMPTY: u32 = 5;
/// Cooperative, and the size of a cluster.
const ATTRIBUTES: [u32; 2] = [2, 4];

/// A node that can be switched off.
#[derive(Clone)]
pub struct Node {
    pub handle: u64,
    /// `None` for a copy or a fill.
    pub kernel: Option<Arc<KernelNode>>,
}

pub struct KernelNode {
    /// With no pointers to its arguments.
    pub launch: Launch,
    pub arguments: Vec<u8>,
}

/// An executable's nodes, each after all that it depends on; or why it cannot be run a part at a time.
pub type Nodes = Result<Vec<Node>, String>;

struct Graphs {
    /// By handle: the graph that it was made of, and its nodes.
    executables: BTreeMap<u64, (u64, Nodes)>,
    /// Graphs that the program has destroyed. Their nodes name those of an executable, so they stay until that goes.
    kept: BTreeSet<u64>,
}

fn graphs() -> MutexGuard<'static, Graphs> {
    static GRAPHS: Mutex<Graphs> = Mutex::new(Graphs { executables: BTreeMap::new(), kept: BTreeSet::new() });
    GRAPHS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn nodes_of(executable: u64) -> Nodes {
    let known = graphs().executables.get(&executable).map(|(_, nodes)| nodes.clone());
    known.unwrap_or_else(|| Err("only graphs on NVIDIA's driver are entered".into()))
}

impl Graphs {
    fn needs(&self, graph: u64) -> bool {
        self.executables.values().any(|(source, nodes)| *source == graph && nodes.is_ok())
    }
}

/// Makes the program's call, and notes what it did.
///
/// # Safety
/// `words` are the program's arguments to the bound call.
pub unsafe fn watch(binding: &Binding, words: &Words) -> u64 {
    let (driver, [first, second, third, ..]) = (binding.driver, *words);
    let mut graphs = graphs();
    if binding.call.role == Role::DestroyGraph && graphs.needs(first) && graphs.kept.insert(first) {
        return 0;
    }
    // SAFETY: by the caller. After success, the driver has itself used every handle and pointer that is read here.
    unsafe {
        let result = binding.forward(words);
        if result as u32 != 0 {
            return result;
        }
        let _discretion = Discretion::new(driver);
        match (binding.call.role, graphs.executables.get_mut(&first)) {
            (Role::Instantiate, _) if Recorder::get().is_some_and(Recorder::is_open) && !driver.lowest().hip => {
                graphs.executables.insert(read(first), (second, list(driver, second)));
            }
            (Role::UpdateGraph, Some((_, nodes))) => {
                *nodes = nodes.clone().and_then(|old| paired(old, list(driver, second)?))
            }
            (Role::UpdateNode(offset), Some((_, nodes))) => {
                *nodes = nodes.clone().and_then(|old| updated(driver, old, second, third + offset));
            }
            (Role::DestroyNode, _) => {
                let holds = |nodes: &Nodes| nodes.iter().flatten().any(|node| node.handle == first);
                for (_, nodes) in graphs.executables.values_mut().filter(|(_, nodes)| holds(nodes)) {
                    *nodes = Err("a node was removed from it".into());
                }
            }
            (Role::DestroyExecutable, Some(&mut (source, _))) => {
                graphs.executables.remove(&first);
                if !graphs.needs(source) && graphs.kept.remove(&source) {
                    let _ = driver.function(c"cuGraphDestroy", c"").call([source]);
                }
            }
            _ => {}
        }
        result
    }
}

/// # Safety
/// The graph is alive. So too below.
unsafe fn list(driver: Driver, graph: u64) -> Nodes {
    let mut nodes = Vec::new();
    // SAFETY: the nodes are the graph's. The calls write a type, and a `CUDA_KERNEL_NODE_PARAMS_v2`.
    unsafe {
        for handle in in_order(driver, graph)? {
            let (mut kind, mut parameters) = (0_u32, [0_u64; 9]);
            driver.function(c"cuGraphNodeGetType", c"").call([handle, out(&mut kind)])?;
            let kernel = match kind {
                KERNEL => {
                    driver.function(c"cuGraphKernelNodeGetParams_v2", c"").call([handle, out(&mut parameters)])?;
                    Some(kernel_node(driver, out(&mut parameters), attributes(driver, handle))?)
                }
                MEMCPY | MEMSET => None,
                EMPTY => continue,
                // These cannot be switched off, and would run once for each part.
                _ => return Err("it has a node that is not a kernel, a copy or a fill".into()),
            };
            nodes.push(Node { handle, kernel });
        }
    }
    Ok(nodes)
}

unsafe fn in_order(driver: Driver, graph: u64) -> Result<Vec<u64>, String> {
    let get_nodes = driver.function(c"cuGraphGetNodes", c"");
    // The first version refuses edges that carry data, and the second came with those.
    let get_edges = |from, to, data, count: &mut usize| {
        // SAFETY: each list is null or has room for `count`.
        unsafe {
            match driver.function(c"cuGraphGetEdges_v2", c"").call([graph, from, to, data, out(count)]) {
                Err(failure) if failure.code == NOT_SUPPORTED => {
                    driver.function(c"cuGraphGetEdges", c"").call([graph, from, to, out(count)])
                }
                outcome => outcome,
            }
        }
    };
    let (mut count, mut edges) = (0_usize, 0);
    // SAFETY: the first call counts.
    unsafe { get_nodes.call([graph, 0, out(&mut count)]) }?;
    get_edges(0, 0, 0, &mut edges)?;
    let [mut nodes, mut from, mut to, mut data] = [count, edges, edges, edges].map(|length| vec![0_u64; length]);
    if count > 0 {
        // SAFETY: the list has room for `count`.
        unsafe { get_nodes.call([graph, out(&mut nodes[..]), out(&mut count)]) }?;
    }
    if edges > 0 {
        get_edges(out(&mut from[..]), out(&mut to[..]), out(&mut data[..]), &mut edges)?;
    }

    let place: BTreeMap<u64, usize> = nodes.iter().copied().zip(0..).collect();
    let (mut awaited, mut followers) = (vec![0; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (from, to) in from.iter().zip(&to).filter_map(|(from, to)| place.get(from).zip(place.get(to))) {
        awaited[*to] += 1;
        followers[*from].push(*to);
    }
    let (mut ready, mut order) = (BTreeSet::from_iter((0..nodes.len()).filter(|&at| awaited[at] == 0)), Vec::new());
    while let Some(at) = ready.pop_first() {
        order.push(nodes[at]);
        for &next in &followers[at] {
            awaited[next] -= 1;
            ready.extend((awaited[next] == 0).then_some(next));
        }
    }
    Ok(order)
}

unsafe fn attributes(driver: Driver, node: u64) -> Vec<u8> {
    let get = driver.function(c"cuGraphKernelNodeGetAttribute", c"");
    let attribute = |id: u32| {
        let mut words = [0_u32; ATTRIBUTE_BYTES / 4];
        // SAFETY: it writes one value.
        unsafe { get.call([node, id.into(), out(&mut words[2..])]) }.ok()?;
        words[0] = id;
        (words[2] != 0).then_some(words)
    };
    ATTRIBUTES.into_iter().filter_map(attribute).flatten().flat_map(u32::to_le_bytes).collect()
}

/// Reads a `CUDA_KERNEL_NODE_PARAMS`. Only its later versions can have no function, and they then have a kernel.
unsafe fn kernel_node(driver: Driver, at: u64, attributes: Vec<u8>) -> Result<Arc<KernelNode>, String> {
    // SAFETY: by the caller. The other call writes one handle.
    unsafe {
        let mut function: u64 = read(at);
        if function == 0 {
            driver.function(c"cuKernelGetFunction", c"").call([out(&mut function), read(at + 56)])?;
        }
        let launch = Launch {
            function,
            grid: read(at + 8),
            block: read(at + 20),
            shared: read(at + 32),
            attributes,
            ..Launch::default()
        };
        let given = Launch { parameters: read(at + 40), extra: read(at + 48), ..Launch::default() };
        Ok(Arc::new(KernelNode { launch, arguments: packed(&given, &layout(driver, function)?)? }))
    }
}

unsafe fn updated(driver: Driver, mut nodes: Vec<Node>, handle: u64, parameters: u64) -> Nodes {
    if let Some(kernel) = nodes.iter_mut().find(|node| node.handle == handle).and_then(|node| node.kernel.as_mut()) {
        // SAFETY: by the caller.
        *kernel = unsafe { kernel_node(driver, parameters, kernel.launch.attributes.clone()) }?;
    }
    Ok(nodes)
}

/// The old nodes with the new ones' parameters. The driver takes only a graph that was built in the same order.
fn paired(old: Vec<Node>, new: Vec<Node>) -> Nodes {
    let kinds = |nodes: &[Node]| Vec::from_iter(nodes.iter().map(|node| node.kernel.is_some()));
    if kinds(&old) != kinds(&new) {
        return Err("it was updated from a graph whose nodes come in another order".into());
    }
    Ok(old.into_iter().zip(new).map(|(old, new)| Node { handle: old.handle, ..new }).collect())
}
