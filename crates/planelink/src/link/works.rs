//! Makes work for a link.

use std::sync::{Arc, Mutex};

use planelink_driver::{Api, DeviceBuffer, Function, Stream};

use super::Link;
use crate::{
    CallbackError, Compute, Error, ErrorKind, HostFrame, KERNEL_HEADER, Launch, Module, Plane, Result, Route, Scratch,
    StreamFrame, Synchronization, View, Work,
    error::lock,
    graphics::Placement,
    route::Needs,
    work::{ArgumentKind, Body, Definition, Entry, Kernel, ScratchMemory, Signature},
};

const MOST_PLANES: usize = 64;
/// More than this needs an attribute that only the CUDA driver can set.
const MOST_INLINE_SHARED_BYTES: u32 = 48 * 1024;
/// The oldest architecture that both NVRTC 13 and every later GPU accept.
const PORTABLE_ARCHITECTURE: &str = "sm_75";

impl Link {
    /// Compiles CUDA or HIP source for the link's GPU with NVRTC or hipRTC. It can include `planelink_kernel.h`.
    pub fn compile(&self, name: &str, source: &str) -> Result<Module> {
        let api = self.compute.kind.api().ok_or_else(|| self.no_gpu())?;
        let architecture = match &self.compute.twin {
            Ok((_, device)) if api != Api::Zluda => &device.architecture,
            _ => PORTABLE_ARCHITECTURE,
        };
        let headers = [("planelink_kernel.h", KERNEL_HEADER)];
        Ok(Module(Arc::new(planelink_driver::compile(api, source, name, &headers, architecture)?)))
    }

    /// Work that runs `launches` one after another. It can take every route.
    ///
    /// Where a module tells its kernels' parameters, the arguments are checked against them.
    ///
    /// # Safety
    /// For every size and rectangle that is bound, each kernel ends, touches only the memory that its arguments give
    /// it, and does not write a plane that is only read. Its block fits the registers that it uses.
    pub unsafe fn kernels(&mut self, launches: impl IntoIterator<Item = Launch>) -> Result<Work> {
        let launches: Vec<Launch> = launches.into_iter().collect();
        if self.compute.kind.api().is_none() {
            return Err(self.no_gpu());
        }
        let mut planes = Vec::new();
        for launch in &launches {
            check_launch(launch).map_err(|error| in_kernel(launch, &error))?;
            planes.extend(launch.grid_plane().map(|plane| (plane, Needs::default())));
            let needs = |argument| Some((ArgumentKind::plane(argument)?, needs_of(argument, self.compute.kind)));
            planes.extend(launch.arguments.iter().filter_map(needs));
        }
        let planes = self.merge(planes)?;

        let mut inline = self.inline_allows(&launches);
        let forced_inline = self.options.route.is_some_and(|route| route.sync() == Synchronization::Inline);
        let entries = match inline.clone().map_err(Error::unavailable).and_then(|()| self.load_inline(&launches)) {
            Ok(entries) => entries,
            Err(error) if forced_inline || self.compute.twin.is_err() || error.kind() == ErrorKind::DeviceLost => {
                return Err(error);
            }
            Err(error) => {
                inline = Err(error.to_string());
                self.load_on_stream(&launches)?
            }
        };

        let mut kernels = Vec::new();
        for (launch, entry) in launches.into_iter().zip(entries) {
            let from_code = launch.module.0.parameters(&launch.entry);
            let from_driver = if let Entry::Stream(function) = &entry { function.parameters() } else { None };
            let signature = Signature::new(&launch, from_driver.or(from_code.as_deref()));
            let signature = signature.map_err(|error| in_kernel(&launch, &error))?;
            scratch_of(&launch).try_for_each(|scratch| self.place(scratch, inline.is_ok()))?;
            kernels.push(Kernel { launch, signature, entry });
        }
        let work = self.work(planes, Body::Kernels(kernels), inline);
        if work.0.is_on_stream() {
            self.keeper.keep(&work.0);
        }
        Ok(work)
    }

    /// Work that queues whatever it likes on a CUDA or HIP stream: a library, a network, a graph.
    ///
    /// On the `semaphore` routes the callback runs within the call that submits the frame, and otherwise on the
    /// link's worker thread. An error or a panic fails that frame alone.
    pub fn stream_callback(
        &mut self,
        planes: &[(Plane, View)],
        callback: impl FnMut(&StreamFrame<'_>) -> Result<(), CallbackError> + Send + 'static,
    ) -> Result<Work> {
        self.compute.context()?;
        let planes = self.merge(planes.iter().map(|(plane, view)| (*plane, Needs::from(*view))).collect())?;
        Ok(self.work(planes, Body::Stream(Mutex::new(Box::new(callback))), Err("a callback cannot be inline".into())))
    }

    /// Work in Rust on the mapped planes, by `host+worker`. Every back end can run it.
    ///
    /// The callback runs on the link's worker thread. An error or a panic fails that frame alone, and so does
    /// returning without having taken a plane that is only written.
    pub fn host_callback(
        &mut self,
        planes: &[Plane],
        callback: impl FnMut(&HostFrame<'_>) -> Result<(), CallbackError> + Send + 'static,
    ) -> Result<Work> {
        let planes = self.merge(planes.iter().map(|plane| (*plane, Needs::default())).collect())?;
        Ok(self.work(planes, Body::Host(Mutex::new(Box::new(callback))), Err("a callback cannot be inline".into())))
    }

    pub(super) fn work(&self, planes: Vec<(Plane, Needs)>, body: Body, inline: Result<(), String>) -> Work {
        Work(Arc::new(Definition { link: self.number, planes, body, inline }))
    }

    fn no_gpu(&self) -> Error {
        let reason = self.compute.twin.as_ref().err().map_or("", String::as_str);
        Error::unavailable(format!("kernels need a GPU, but the link has the CPU back end: {reason}"))
    }

    /// Lists each plane once, with all that is asked of it.
    pub(super) fn merge(&self, uses: Vec<(Plane, Needs)>) -> Result<Vec<(Plane, Needs)>> {
        let mut planes: Vec<(Plane, Needs)> = Vec::new();
        for (plane, more) in uses {
            self.plane_index(plane)?;
            match planes.iter_mut().find(|(known, _)| *known == plane) {
                Some((_, needs)) => {
                    needs.pointer |= more.pointer;
                    needs.surface |= more.surface;
                    needs.texture |= more.texture;
                    needs.array |= more.array;
                }
                None => planes.push((plane, more)),
            }
        }
        if planes.len() > MOST_PLANES {
            return Err(Error::invalid(format!("work can have at most {MOST_PLANES} planes")));
        }
        Ok(planes)
    }

    fn inline_allows(&self, launches: &[Launch]) -> Result<(), String> {
        if let Some(route) = self.options.route.filter(|route| route.sync() != Synchronization::Inline) {
            return Err(format!("{route} was forced"));
        }
        self.link_allows(Route::IMAGE_INLINE)?;
        if launches.iter().any(|launch| launch.shared_bytes > MOST_INLINE_SHARED_BYTES) {
            return Err("an inline kernel has at most 48 KiB of dynamic shared memory".into());
        }
        let on_stream = |scratch: &Scratch| matches!(scratch.0.placed.get(), Some((_, ScratchMemory::Stream(_))));
        if launches.iter().flat_map(scratch_of).any(on_stream) {
            return Err("it shares scratch memory with work that runs on a stream".into());
        }
        Ok(())
    }

    fn load_inline(&self, launches: &[Launch]) -> Result<Vec<Entry>> {
        load_by_module(launches, |module, names| {
            Ok(self.graphics.load_inline(&module.0, names)?.into_iter().map(Entry::Inline).collect())
        })
    }

    fn load_on_stream(&mut self, launches: &[Launch]) -> Result<Vec<Entry>> {
        let context = self.compute.context()?;
        load_by_module(launches, |module, names| {
            let loaded = planelink_driver::Module::load(context, &module.0)?;
            let functions = names.iter().map(|name| loaded.function(name)).collect::<Result<Vec<Function>, _>>()?;
            Ok(functions.into_iter().map(Entry::Stream).collect())
        })
    }

    /// Gives scratch its memory, on the side that runs its kernels.
    fn place(&mut self, scratch: &Scratch, inline: bool) -> Result<()> {
        let mut contents = lock(&scratch.0.contents);
        match scratch.0.placed.get() {
            Some((link, _)) if *link != self.number => return Err(Error::invalid("scratch belongs to another link")),
            Some((_, memory)) if matches!(memory, ScratchMemory::Inline(_)) == inline => return Ok(()),
            Some(_) => return Err(Error::unavailable("inline work and work on a stream cannot share scratch memory")),
            None => {}
        }
        let bytes = scratch.0.bytes.checked_next_multiple_of(16).filter(|bytes| (1..1 << 48).contains(bytes));
        let bytes = bytes.ok_or_else(|| Error::invalid(format!("scratch cannot have {} bytes", scratch.0.bytes)))?;
        let memory = if inline {
            let buffer = self.graphics.create_buffer(bytes, Placement::Private)?;
            self.graphics.initialize(&*buffer, contents.as_deref())?;
            ScratchMemory::Inline(buffer)
        } else {
            let context = self.compute.context()?;
            let (buffer, stream) = (DeviceBuffer::new(context, bytes)?, Stream::new(context)?);
            // SAFETY: the buffer is at least as long as the contents, and both outlive the synchronisation.
            let queued = unsafe {
                match contents.as_deref() {
                    Some(contents) => stream.upload(buffer.address(), contents.as_ptr(), contents.len()),
                    None => stream.fill(buffer.address(), 0, bytes as usize),
                }
            };
            queued.and(stream.synchronize())?;
            self.keeper.keep(&scratch.0);
            ScratchMemory::Stream(buffer)
        };
        scratch.0.placed.get_or_init(|| (self.number, memory));
        *contents = None;
        Ok(())
    }
}

/// Loads each distinct module once, and returns an entry for each launch.
fn load_by_module(launches: &[Launch], load: impl Fn(&Module, &[&str]) -> Result<Vec<Entry>>) -> Result<Vec<Entry>> {
    let mut entries: Vec<(usize, Entry)> = Vec::new();
    for (first, launch) in launches.iter().enumerate() {
        if entries.iter().all(|(index, _)| *index != first) {
            let same = launches.iter().enumerate().filter(|(_, other)| Arc::ptr_eq(&other.module.0, &launch.module.0));
            let (indices, names): (Vec<usize>, Vec<&str>) = same.map(|(index, other)| (index, &*other.entry)).unzip();
            let loaded =
                load(&launch.module, &names).map_err(|error| error.during(format_args!("loading {names:?}")))?;
            entries.extend(indices.into_iter().zip(loaded));
        }
    }
    entries.sort_by_key(|(index, _)| *index);
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}

fn check_launch(launch: &Launch) -> Result<()> {
    launch.check_block()?;
    match launch.module.0.entries() {
        Some(entries) if !entries.contains(&launch.entry) => {
            Err(Error::invalid(format!("the module has no such entry; it has {entries:?}")))
        }
        _ => Ok(()),
    }
}

fn in_kernel(launch: &Launch, error: &Error) -> Error {
    error.during(format_args!("kernel \"{}\"", launch.entry))
}

fn needs_of(argument: &ArgumentKind, compute: Compute) -> Needs {
    // The kernel header reaches surfaces only on NVIDIA, even where HIP can import an image.
    let linear_header = matches!(argument, ArgumentKind::Described(_)) && compute != Compute::Cuda;
    Needs {
        pointer: linear_header || matches!(argument, ArgumentKind::Pointer(_)),
        surface: matches!(argument, ArgumentKind::Surface(_)),
        texture: matches!(argument, ArgumentKind::Texture(..)),
        array: false,
    }
}

fn scratch_of(launch: &Launch) -> impl Iterator<Item = &Scratch> {
    launch.arguments.iter().filter_map(|argument| match argument {
        ArgumentKind::Scratch(scratch) => Some(scratch),
        _ => None,
    })
}
