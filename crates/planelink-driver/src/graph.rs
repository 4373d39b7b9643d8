//! A chain of launches that the driver takes in one call.

use crate::raw::{CudaKernelNode, Object};
use crate::{Api, Context, Error, Function, Launch, Result, Stream};

/// A CUDA graph of launches that run one after another. It keeps their kernels alive.
#[derive(Debug)]
pub struct Graph {
    context: Context,
    /// An update names its node in the graph that was instantiated, so that stays.
    raw: Object,
    executable: Option<Object>,
    nodes: Vec<(Object, Function)>,
}

impl Graph {
    /// Makes a graph of `launches`, and copies their arguments. It needs NVIDIA's own driver.
    pub fn new<'a>(context: &Context, launches: impl IntoIterator<Item = Launch<'a>>) -> Result<Self> {
        let functions = context.functions();
        if context.api() != Api::Cuda {
            return Err(Error::refused(functions.graph_create.name(), "graphs are made on CUDA only"));
        }
        let _current = context.enter()?;
        // SAFETY: the destination is writable.
        let raw = context.create(|functions, raw| unsafe { functions.graph_create(raw, 0) })?;
        let mut graph = Self { context: context.clone(), raw, executable: None, nodes: Vec::new() };
        for launch in launches {
            let (mut node, previous) = (Object::default(), graph.nodes.last().map(|(node, _)| *node));
            let after = previous.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
            // SAFETY: the graph and its last node are alive, and the driver copies the description.
            describe(context, &launch, |described| unsafe {
                functions.graph_add_kernel(&mut node, raw, after, previous.iter().len(), described)
            })?;
            let (attributes, count) = launch.attributes();
            for attribute in &attributes[..count as usize] {
                // SAFETY: the node is a kernel's, and the value is a whole union.
                unsafe { functions.graph_node_attribute(node, attribute.id, &attribute.value) }?;
            }
            graph.nodes.push((node, launch.function.clone()));
        }
        // SAFETY: the graph is alive, and the destination is writable.
        graph.executable = Some(context.create(|functions, out| unsafe { functions.graph_instantiate(out, raw, 0) })?);
        Ok(graph)
    }

    /// Gives the launch at `index` another grid and other arguments. Runs that are queued already keep the old ones.
    pub fn update(&mut self, index: usize, launch: &Launch<'_>) -> Result<()> {
        let functions = self.context.functions();
        let node = self.nodes.get(index).filter(|(_, function)| function.raw() == launch.function.raw());
        let Some(((node, _), executable)) = node.zip(self.executable) else {
            let why = format!("launch {index} of the graph is not of kernel `{}`", launch.function.name());
            return Err(Error::refused(functions.graph_update_kernel.name(), why));
        };
        // SAFETY: the node is this graph's, and the driver copies the description.
        describe(&self.context, launch, |described| unsafe {
            functions.graph_update_kernel(executable, *node, described)
        })
    }

    /// Queues a run of every launch.
    ///
    /// # Safety
    /// As for [`Stream::launch`], for each of them. The graph outlives the run.
    pub unsafe fn run(&mut self, stream: &Stream) -> Result<()> {
        self.context.owns(&stream.context, self.context.functions().graph_launch.name())?;
        let executable = self.executable.unwrap_or_default();
        // SAFETY: both objects are alive and of this context, and the caller vouches for the launches.
        self.context.call(|functions| unsafe { functions.graph_launch(executable, stream.raw) })
    }
}

fn describe(context: &Context, launch: &Launch<'_>, call: impl FnOnce(&CudaKernelNode) -> Result<()>) -> Result<()> {
    let Launch { function, grid, block, shared_bytes, .. } = *launch;
    launch.with_arguments(context, |arguments, extra| {
        call(&CudaKernelNode { function: function.0.raw, grid, block, shared_bytes, arguments, extra })
    })
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: both objects are ours.
        self.context.release(|functions| unsafe {
            let executable =
                self.executable.map_or(Ok(()), |executable| functions.graph_destroy_executable(executable));
            functions.graph_destroy(self.raw).and(executable)
        });
    }
}
