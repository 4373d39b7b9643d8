//! Launching a kernel.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::Ordering;

use crate::module::Kernel;
use crate::{Api, Error, Function, Result, Stream, raw};

/// Shared memory that CUDA gives a block without being asked for more.
const DEFAULT_SHARED: u32 = 48 << 10;
/// Kernels with more arguments than this take a heap allocation to launch.
const INLINE_ARGUMENTS: usize = 256;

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
        let (kernel, functions) = (&*function.0, self.context.functions());
        let refuse = |why| Error::refused(functions.launch.name(), format!("kernel `{}` {why}", kernel.name));
        self.context.owns(kernel.module.context(), functions.launch.name())?;
        check(kernel, grid, block, packed_arguments.len(), offsets).map_err(refuse)?;
        let _current = self.context.enter()?;
        self.allow_shared(kernel, shared_bytes)?;

        let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
        // SAFETY: the objects are alive and of this context, and the caller vouches for the arguments.
        let launch = |arguments, extra| unsafe {
            functions.launch(kernel.raw, gx, gy, gz, bx, by, bz, shared_bytes, self.raw, arguments, extra)
        };
        let start = packed_arguments.as_ptr().cast_mut().cast::<c_void>();
        let known = function.parameters();
        let count = known.map_or(offsets.len(), <[_]>::len);
        if known.is_none() && count == 0 && !packed_arguments.is_empty() {
            let end = match self.context.api() {
                Api::Cuda => raw::CUDA_LAUNCH_END,
                Api::Hip => raw::HIP_LAUNCH_END,
                Api::Zluda => return Err(refuse("needs the offset of each argument on ZLUDA".into())),
            };
            let (mut size, tag) = (packed_arguments.len(), without_provenance_mut);
            let size = (&raw mut size).cast();
            let mut extra = [tag(raw::LAUNCH_BUFFER_POINTER), start, tag(raw::LAUNCH_BUFFER_SIZE), size, tag(end)];
            return launch(null_mut(), extra.as_mut_ptr());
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
        launch(pointers.as_mut_ptr(), null_mut())
    }

    /// Raises the kernel's limit straight to the device's, so that no other launch can lower it again. HIP has no such
    /// limit.
    fn allow_shared(&self, kernel: &Kernel, shared_bytes: u32) -> Result<()> {
        let large = shared_bytes.saturating_add(kernel.static_shared) > DEFAULT_SHARED;
        if large && self.context.api() == Api::Cuda && !kernel.opted_in.load(Ordering::Acquire) {
            let limit = self.context.attribute(raw::CUDA_DEVICE_MAX_SHARED_OPT_IN)? - kernel.static_shared as i32;
            let functions = self.context.functions();
            // SAFETY: the function is alive.
            unsafe { functions.function_set_attribute(kernel.raw, raw::CUDA_FUNCTION_MAX_DYNAMIC_SHARED, limit) }?;
            kernel.opted_in.store(true, Ordering::Release);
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
