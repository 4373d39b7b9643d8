//! Launching a kernel.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::Ordering;

use crate::module::Kernel;
use crate::raw::CudaLaunchAttribute;
use crate::{Api, Context, Error, Function, Result, Stream, raw};

/// Shared memory that CUDA gives a block without being asked for more.
const DEFAULT_SHARED: u32 = 48 << 10;
/// The blocks that CUDA gives a cluster without being asked for more.
const DEFAULT_CLUSTER: u32 = 8;
/// Kernels with more arguments than this take a heap allocation to launch.
const INLINE_ARGUMENTS: usize = 256;

/// One launch, for [`Stream::run`] or a [`Graph`](crate::Graph).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Launch<'a> {
    /// The kernel.
    pub function: &'a Function,
    /// The blocks of the grid.
    pub grid: [u32; 3],
    /// The threads of a block.
    pub block: [u32; 3],
    /// The dynamic shared memory of a block.
    pub shared_bytes: u32,
    /// The blocks of a cluster. It needs CUDA.
    pub cluster: Option<[u32; 3]>,
    /// All blocks run at once, so that they can wait for each other.
    pub cooperative: bool,
    /// As for [`Stream::launch`].
    pub packed_arguments: &'a [u8],
    /// As for [`Stream::launch`].
    pub offsets: &'a [u32],
}

impl Stream {
    /// Queues a launch. `packed_arguments` holds the arguments as a C struct would, and is copied before the call
    /// returns.
    ///
    /// `offsets` gives the start of each argument, and is checked against [`Function::parameters`] where those are
    /// known. It may be left empty, except for a kernel with unknown parameters on ZLUDA.
    ///
    /// # Safety
    /// - The arguments are those that the kernel expects, and the kernel is sound with them and with this grid.
    /// - The function and all that the kernel touches stay alive until it has finished.
    pub unsafe fn launch(
        &self,
        function: &Function,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        packed_arguments: &[u8],
        offsets: &[u32],
    ) -> Result<()> {
        let launch = Launch { shared_bytes, offsets, ..Launch::new(function, grid, block, packed_arguments) };
        // SAFETY: the caller's duties are the same.
        unsafe { self.run(&launch) }
    }

    /// Queues a launch that may have clusters, or be cooperative.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn run(&self, launch: &Launch<'_>) -> Result<()> {
        let Launch { grid, block, shared_bytes, .. } = *launch;
        let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
        let (function, functions, stream) = (launch.function.0.raw, self.context.functions(), self.raw);
        // SAFETY: the objects are alive and of this context, and the caller vouches for the arguments.
        launch.with_arguments(&self.context, |arguments, extra| unsafe {
            if launch.cluster.is_some() {
                let (all, attribute_count) = launch.attributes();
                let attributes = all.as_ptr();
                let config = raw::CudaLaunchConfig { grid, block, shared_bytes, stream, attributes, attribute_count };
                functions.launch_with(&config, function, arguments, extra)
            } else if launch.cooperative {
                functions.launch_cooperative(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, arguments)
            } else {
                functions.launch(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, arguments, extra)
            }
        })
    }
}

impl<'a> Launch<'a> {
    /// A plain launch with no dynamic shared memory.
    pub fn new(function: &'a Function, grid: [u32; 3], block: [u32; 3], packed_arguments: &'a [u8]) -> Self {
        let (cluster, cooperative) = (None, false);
        Self { function, grid, block, shared_bytes: 0, cluster, cooperative, packed_arguments, offsets: &[] }
    }

    /// Room for its attributes, and how many it has.
    pub(crate) fn attributes(&self) -> ([CudaLaunchAttribute; 2], u32) {
        let cluster = self.cluster.map(|blocks| CudaLaunchAttribute::new(raw::CUDA_ATTRIBUTE_CLUSTER, &blocks));
        let cooperative = CudaLaunchAttribute::new(raw::CUDA_ATTRIBUTE_COOPERATIVE, &[1]);
        ([cluster.unwrap_or(cooperative), cooperative], u32::from(cluster.is_some()) + u32::from(self.cooperative))
    }

    /// Checks the launch and readies its kernel. Then gives `call`, with the context current, the drivers' two forms
    /// of the arguments: a pointer to each, and the `extra` list. One of them is null.
    pub(crate) fn with_arguments(
        &self,
        context: &Context,
        call: impl FnOnce(*mut *mut c_void, *mut *mut c_void) -> Result<()>,
    ) -> Result<()> {
        let Self { function, packed_arguments, offsets, .. } = *self;
        let (kernel, name) = (&*function.0, context.functions().launch.name());
        let refuse = |why| Error::refused(name, format!("kernel `{}` {why}", kernel.name));
        context.owns(kernel.module.context(), name)?;
        check(kernel, self.grid, self.block, packed_arguments.len(), offsets).map_err(refuse)?;
        if self.cluster.is_some() && context.api() != Api::Cuda {
            return Err(refuse(format!("uses thread block clusters, which {} does not have", context.api())));
        }
        let _current = context.enter()?;
        self.raise_limits(context)?;

        let start = packed_arguments.as_ptr().cast_mut().cast::<c_void>();
        let known = function.parameters();
        let count = known.map_or(offsets.len(), <[_]>::len);
        if known.is_none() && count == 0 && !packed_arguments.is_empty() {
            let end = match context.api() {
                _ if self.cooperative => return Err(refuse("needs the offset of each argument to cooperate".into())),
                Api::Cuda => raw::CUDA_LAUNCH_END,
                Api::Hip => raw::HIP_LAUNCH_END,
                Api::Zluda => return Err(refuse("needs the offset of each argument on ZLUDA".into())),
            };
            let (mut size, tag) = (packed_arguments.len(), without_provenance_mut);
            let size = (&raw mut size).cast();
            let mut extra = [tag(raw::LAUNCH_BUFFER_POINTER), start, tag(raw::LAUNCH_BUFFER_SIZE), size, tag(end)];
            return call(null_mut(), extra.as_mut_ptr());
        }

        let (mut inline, mut spilled) = ([null_mut(); INLINE_ARGUMENTS], Vec::new());
        let pointers = inline.get_mut(..count).unwrap_or_else(|| {
            spilled.resize(count, null_mut());
            &mut spilled
        });
        for (index, pointer) in pointers.iter_mut().enumerate() {
            let offset = known.map_or_else(|| offsets[index], |known| known[index].offset);
            *pointer = start.wrapping_byte_add(offset as usize);
        }
        call(pointers.as_mut_ptr(), null_mut())
    }

    /// Raises the kernel's limits straight to the device's, so that no other launch can lower them again. HIP has no
    /// such limits.
    fn raise_limits(&self, context: &Context) -> Result<()> {
        let kernel = &*self.function.0;
        // SAFETY: the function is alive.
        let set =
            |attribute, value| unsafe { context.functions().function_set_attribute(kernel.raw, attribute, value) };
        let large = self.shared_bytes.saturating_add(kernel.static_shared) > DEFAULT_SHARED;
        if large && context.api() == Api::Cuda && !kernel.opted_in.load(Ordering::Acquire) {
            let limit = context.attribute(raw::CUDA_DEVICE_MAX_SHARED_OPT_IN)? - kernel.static_shared as i32;
            set(raw::CUDA_FUNCTION_MAX_DYNAMIC_SHARED, limit)?;
            kernel.opted_in.store(true, Ordering::Release);
        }
        if self.cluster.is_some_and(|blocks| blocks.into_iter().fold(1, u32::saturating_mul) > DEFAULT_CLUSTER) {
            set(raw::CUDA_FUNCTION_LARGE_CLUSTERS, 1)?;
        }
        Ok(())
    }
}

/// Catches what would make the driver read past the arguments, or fail with a bare "invalid value".
fn check(kernel: &Kernel, grid: [u32; 3], block: [u32; 3], bytes: usize, offsets: &[u32]) -> Result<(), String> {
    if grid.contains(&0) || block.contains(&0) {
        return Err(format!("cannot run with grid {grid:?} and block {block:?}; every dimension must be at least 1"));
    }
    if block.into_iter().fold(1, u32::saturating_mul) > kernel.max_threads {
        return Err(format!("takes at most {} threads a block, not {block:?}", kernel.max_threads));
    }
    let Some(known) = &kernel.parameters else {
        return match offsets.iter().find(|&&offset| offset as usize >= bytes) {
            Some(offset) => Err(format!("was given an argument at offset {offset} of only {bytes} bytes")),
            None => Ok(()),
        };
    };
    let expected = || known.iter().map(|parameter| parameter.offset);
    if !offsets.is_empty() && !expected().eq(offsets.iter().copied()) {
        return Err(format!("takes arguments at offsets {:?}, not {offsets:?}", expected().collect::<Vec<_>>()));
    }
    let needed = known.iter().map(|parameter| parameter.offset as usize + parameter.size as usize).max().unwrap_or(0);
    if bytes < needed {
        return Err(format!("takes {needed} bytes of arguments, not {bytes}"));
    }
    Ok(())
}
