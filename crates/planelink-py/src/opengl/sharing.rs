//! Buffers that pass between OpenGL and a stream.

use planelink::{
    Error, ErrorKind, GraphicsInfo, Result,
    driver::{Api, Context, Driver, ExternalMemory, GlRegistration, Handle, MappedBuffer, Stream},
    vulkan::{self, Headless, SharedBufferDesc},
};
use planelink_opengl::{self as gl, Buffer, Scope};

/// Giving buffers back makes the GPU switch between the two contexts, so up to this much waits to go together.
const MOST_BYTES: usize = 64 << 20;
const MOST_BUFFERS: usize = 64;
/// Mesa asks for some memory beyond the end of a buffer.
const SLACK: u64 = 256;

pub struct Sharing {
    blocks: Vec<Block>,
    /// Without one, CUDA registers OpenGL's own buffers.
    vulkan: Option<Headless>,
    pub compute: Context,
}

/// Its parts are dropped in this order.
struct Block {
    reach: Reach,
    buffer: Buffer,
    /// A stream has it, and OpenGL must leave it alone.
    is_lent: bool,
}

enum Reach {
    Registered(GlRegistration),
    Imported { mapped: MappedBuffer, _in_opengl: gl::Owned, _in_vulkan: vulkan::Buffer },
}

fn unavailable(text: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, text.into())
}

fn context_for(api: Api, graphics: &GraphicsInfo) -> Result<Context> {
    let driver = Driver::load(api)?;
    Ok(Context::primary(&driver, planelink::pair(graphics, &driver.devices()?)?.ordinal)?)
}

impl Sharing {
    /// Both sides wait on the GPU.
    pub fn by_registration(context: &gl::Context, scope: &Scope<'_>) -> Result<Self> {
        let mut graphics = GraphicsInfo::default();
        (graphics.name, graphics.uuid) = (context.renderer().to_owned(), context.uuid());
        Self { blocks: Vec::new(), vulkan: None, compute: context_for(Api::Cuda, &graphics)? }.tried(scope)
    }

    /// The CPU waits for each side, since HIP imports no semaphore.
    pub fn by_vulkan(context: &gl::Context, scope: &Scope<'_>) -> Result<Self> {
        context.has("GL_EXT_memory_object_fd").map_err(unavailable)?;
        // Opening Vulkan takes time, which a machine with no compute driver is spared.
        Driver::load(Api::Hip).or_else(|hip| Driver::load(Api::Cuda).map_err(|_| hip))?;
        let vulkan = Headless::builder().open_beside_opengl(context.uuid())?;
        let graphics = vulkan.device().info();
        if graphics.uuid != context.uuid() {
            return Err(unavailable(format!("no Vulkan device is the same GPU as {}", context.renderer())));
        }
        let compute =
            context_for(Api::Hip, graphics).or_else(|hip| context_for(Api::Cuda, graphics).map_err(|_| hip))?;
        Self { blocks: Vec::new(), vulkan: Some(vulkan), compute }.tried(scope)
    }

    fn tried(self, scope: &Scope<'_>) -> Result<Self> {
        self.allocate(scope, 4).map(|_| self)
    }

    fn allocate(&self, scope: &Scope<'_>, bytes: usize) -> Result<Block> {
        let Some(vulkan) = &self.vulkan else {
            let buffer = scope.new_buffer(bytes, false)?;
            // SAFETY: the block drops the registration first, and `is_lent` keeps the two sides apart.
            let reach = Reach::Registered(unsafe { GlRegistration::new(&self.compute, buffer.name()) }?);
            return Ok(Block { reach, buffer, is_lent: false });
        };
        let shared = vulkan.device().shared_buffer(SharedBufferDesc::new(bytes as u64 + SLACK))?;
        let (for_compute, for_opengl) = (shared.export()?, shared.export()?);
        let Handle::Fd(fd) = for_opengl.handle else { return Err(unavailable("OpenGL imports only descriptors")) };
        let (size, dedicated) = (for_compute.bytes, for_compute.dedicated);
        // SAFETY: all three APIs have the same GPU, and the memory is as Vulkan describes it.
        let (memory, (buffer, _in_opengl)) = unsafe {
            let memory = ExternalMemory::import(&self.compute, for_compute.handle, size, dedicated)?;
            (memory, scope.import_buffer(gl::Memory { fd, bytes: size, dedicated }, bytes)?)
        };
        let reach = Reach::Imported { mapped: memory.map_buffer(0, bytes as u64)?, _in_opengl, _in_vulkan: shared };
        Ok(Block { reach, buffer, is_lent: false })
    }

    /// Has `prepare` use a buffer in OpenGL, and then lends that to the stream. Returns its number and its address.
    ///
    /// `last_user` is ordered after all work on the buffers that are lent already.
    pub fn lend(
        &mut self,
        scope: &Scope<'_>,
        bytes: usize,
        [stream, last_user]: [&Stream; 2],
        prepare: impl FnOnce(&Buffer) -> Result<()>,
    ) -> Result<(usize, u64)> {
        let find = |blocks: &[Block]| {
            let fitting =
                blocks.iter().enumerate().filter(|(_, block)| !block.is_lent && block.buffer.bytes() >= bytes);
            fitting.min_by_key(|(_, block)| block.buffer.bytes()).map(|(index, _)| index)
        };
        let held = self.blocks.iter().map(|block| block.buffer.bytes()).sum::<usize>();
        if find(&self.blocks).is_none() && (held >= MOST_BYTES || self.blocks.len() >= MOST_BUFFERS) {
            self.take_back(last_user)?;
            if find(&self.blocks).is_none() {
                scope.finish();
                self.blocks.clear();
            }
        }
        let index = match find(&self.blocks) {
            Some(index) => index,
            None => {
                self.blocks.push(self.allocate(scope, bytes.next_multiple_of(4))?);
                self.blocks.len() - 1
            }
        };
        let block = &mut self.blocks[index];
        prepare(&block.buffer)?;
        let address = match &block.reach {
            Reach::Registered(registration) => registration.map(stream)?,
            Reach::Imported { mapped, .. } => {
                scope.finish();
                mapped.address()
            }
        };
        block.is_lent = true;
        Ok((index, address))
    }

    /// Gives every buffer back to OpenGL, after the stream's work so far.
    pub fn take_back(&mut self, stream: &Stream) -> Result<()> {
        let lent = || self.blocks.iter().filter(|block| block.is_lent);
        let registered = lent().filter_map(|block| {
            if let Reach::Registered(registration) = &block.reach { Some(registration) } else { None }
        });
        match (lent().next(), &self.vulkan) {
            (None, _) => {}
            (_, None) => GlRegistration::unmap(registered, stream)?,
            (_, Some(_)) => stream.synchronize()?,
        }
        self.blocks.iter_mut().for_each(|block| block.is_lent = false);
        Ok(())
    }

    pub fn buffer(&self, index: usize) -> &Buffer {
        &self.blocks[index].buffer
    }
}
