//! Converts a picture on a GPU.

use std::sync::Mutex;

use planelink::{
    Builds, Compute, Error, ErrorKind, Result,
    driver::{Code, Context, DeviceBuffer, Function, Module, Stream},
};

use super::View;
use crate::lock;

static BUILDS: Builds = planelink::include_builds!("../../kernels", "convert");
const BLOCK: [u32; 3] = [64, 4, 1];
/// Where each parameter of the kernel starts.
const OFFSETS: [u32; 6] = [0, 8, 16, 56, 96, 100];

/// It is loaded once for each GPU, and stays.
fn kernel(context: &Context) -> Result<Function> {
    static LOADED: Mutex<Vec<(Context, Function)>> = Mutex::new(Vec::new());
    let (api, mut loaded) = (context.driver().api(), lock(&LOADED));
    if let Some((_, function)) = loaded.iter().find(|known| known.0.is(context)) {
        return Ok(function.clone());
    }
    let code = Compute::ALL.iter().find(|compute| compute.api() == Some(api)).and_then(|compute| BUILDS.code(*compute));
    let module = Module::load(context, &Code::new(code.unwrap_or_default())?)?;
    Ok(loaded.push_mut((context.clone(), module.function("convert_picture")?)).1.clone())
}

impl View {
    /// Queues a copy to a picture of the same height and width, whose type textures have.
    ///
    /// # Safety
    /// Both are on the stream's GPU, are apart, and stay alive until the copy has run.
    pub unsafe fn convert_on(&self, stream: &Stream, to: &Self) -> Result<()> {
        if self.lies_as(to) && self.is_dense() {
            // SAFETY: passed on to the caller.
            return Ok(unsafe { stream.copy(to.address, self.address, self.bytes()) }?);
        }
        // A GPU faults on such an element.
        if !self.address.is_multiple_of(self.element.bytes() as u64) {
            return Err(Error::new(ErrorKind::Invalid, "the array's elements are not aligned; copy it first"));
        }
        let mut arguments = [self.address, to.address].map(u64::to_ne_bytes).concat();
        for (side, one) in [self, to].into_iter().zip(self.ones(to)) {
            arguments.extend(side.strides.map(|stride| (stride as i64).to_ne_bytes()).as_flattened());
            let words = [side.element as u32, side.extents[2] as u32, one.to_bits(), side.element.bytes() as u32];
            arguments.extend(words.map(u32::to_ne_bytes).as_flattened());
        }
        let [width, height] = [to.extents[1] as u32, to.extents[0] as u32];
        arguments.extend([width, height].map(u32::to_ne_bytes).as_flattened());
        let grid = [width.div_ceil(BLOCK[0]), height.div_ceil(BLOCK[1]), 1];
        // SAFETY: the arguments are the kernel's, which stays within the two pictures.
        Ok(unsafe { stream.launch(&kernel(stream.context())?, grid, BLOCK, 0, &arguments, &OFFSETS) }?)
    }

    /// Converts it to new host memory that lies as `like` does, which is dense, and waits for that.
    ///
    /// # Safety
    /// It is on the stream's GPU, and alive.
    pub unsafe fn download(&self, stream: &Stream, like: &Self) -> Result<Vec<u8>> {
        let (dense, mut bytes) = (DeviceBuffer::new(stream.context(), like.bytes() as u64)?, vec![0; like.bytes()]);
        // SAFETY: the caller vouches for the source, and both targets outlive the wait.
        let queued = unsafe {
            self.convert_on(stream, &Self { address: dense.address(), ..*like })
                .and_then(|()| Ok(stream.download(bytes.as_mut_ptr(), dense.address(), bytes.len())?))
        };
        stream.synchronize()?;
        queued.map(|()| bytes)
    }
}
