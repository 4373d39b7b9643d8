//! One link's use of a context: OpenGL copies around the frames that the Vulkan side runs.

use std::{sync::Arc, time::Duration};

use ash::vk;
use planelink_driver::SemaphoreKind;
use planelink_opengl::{self as gl, Image, Scope};

use super::{Device, device::Gpu, shadow::descriptor, texture::Wrapped};
use crate::{
    Commands, Error, ErrorKind, Memory, Options, Rect, Resource, Result,
    graphics::{Batch, Encoded, Extras, GraphicsSide, Half, Record, Recording, Steps, Submit},
    plan::PlaneUse,
    timeline::{Marker, Semaphore},
    vulkan::{HandleKind, SharedSemaphore, Submission},
};

/// One image of a frame.
struct Use {
    resource: Resource,
    image: Image,
    rect: Rect,
    is_read: bool,
    is_written: bool,
}

struct Recorder {
    beneath: Box<dyn Record>,
    gpu: Arc<Gpu>,
    allow_host: bool,
}

struct Submitter {
    /// The one that OpenGL signals, and the one that it waits for. Each frame waits for the last, so one pair is enough.
    semaphores: Option<[(SharedSemaphore, gl::Semaphore); 2]>,
    beneath: Box<dyn Submit>,
    gpu: Arc<Gpu>,
    /// The images of the frame whose first half has been submitted, and whose second has not.
    open: Vec<Use>,
    failure: Option<Error>,
    patience: Duration,
}

impl Device {
    /// `options` have been resolved.
    pub(crate) fn side(&self, options: &Options) -> Result<GraphicsSide> {
        let (gpu, allow_host) = (self.0.clone(), options.allow_host);
        gpu.with(|_| Ok(()))?;
        let beneath = gpu.vulkan.device().side(options)?;
        let (open, patience) = (Vec::new(), options.timeout * 2);
        Ok(GraphicsSide {
            info: gpu.info.clone(),
            device: beneath.device,
            recorder: Box::new(Recorder { beneath: beneath.recorder, gpu: gpu.clone(), allow_host }),
            queue: Box::new(Submitter { semaphores: None, beneath: beneath.queue, gpu, open, failure: None, patience }),
        })
    }
}

fn wrapped(resource: &Resource) -> Result<&Wrapped> {
    Wrapped::of(resource).ok_or_else(|| Error::invalid("its resource is not OpenGL's"))
}

impl Recorder {
    fn uses(&self, scope: &Scope<'_>, planes: &[PlaneUse]) -> Result<Vec<Use>> {
        let mut uses: Vec<Use> = Vec::new();
        let planes = || planes.iter().filter(|plane| !plane.resource.facts().is_private);
        for plane in planes() {
            let image = wrapped(&plane.resource)?.look_again(scope);
            let image = image.map_err(|error| error.during(format_args!("plane \"{}\"", plane.name)))?;
            let (access, has_copy) = (plane.shape.access, plane.path.memory() != Memory::Image);
            let is_written = access.writes() && (!has_copy || plane.path.movers()[1].is_some());
            // The link tells resources apart by their wrappers, but one image can be wrapped twice.
            let clashes = |(other, used): (&PlaneUse, &Use)| {
                other.plane != plane.plane
                    && used.image.object() == image.object()
                    && !Arc::ptr_eq(&used.resource.shared, &plane.resource.shared)
                    && (is_written || used.is_written)
            };
            if planes().zip(&uses).any(clashes) {
                let name = &plane.name;
                return Err(Error::invalid(format!(
                    "plane \"{name}\" has the same resource as another; use one in-out plane"
                )));
            }
            uses.push(Use {
                resource: plane.resource.clone(),
                image,
                rect: plane.rect,
                is_read: access.reads(),
                is_written,
            });
        }
        Ok(uses)
    }
}

impl Record for Recorder {
    fn prepare(&mut self, plane: &mut PlaneUse, inline: bool) -> Result<()> {
        if !plane.resource.facts().is_private
            && let (Err(reason), false) = (&wrapped(&plane.resource)?.shadow.sharing, self.allow_host)
        {
            return Err(Error::unavailable(format!("host memory was forbidden, and {reason}")));
        }
        self.beneath.prepare(plane, inline)
    }

    unsafe fn record(&mut self, _: Commands, _: Steps, _: &Recording<'_>, _: Option<&dyn Marker>) -> Result<()> {
        Err(Error::unavailable("OpenGL has no command buffers; use submit"))
    }

    fn encode(&mut self, half: Half, steps: Steps, frame: &Recording<'_>) -> Result<Encoded> {
        let uses = (half == Half::Before).then(|| self.gpu.with(|scope| self.uses(scope, frame.planes))).transpose()?;
        let commands = self.beneath.encode(half, steps, frame)?.commands;
        Ok(Encoded { commands, of_face: uses.map(|uses| Box::new(uses) as _) })
    }

    fn finished(&self, slot: usize, planes: &[PlaneUse]) -> Option<Duration> {
        self.beneath.finished(slot, planes)
    }
}

/// Each shadow copy in shared memory, once: OpenGL's texture, and the commands that take it and give it back.
fn shared(uses: &[Use]) -> (Vec<&gl::Texture>, [Vec<vk::CommandBuffer>; 2]) {
    let (mut textures, [mut taking, mut giving]) = (Vec::new(), [Vec::new(), Vec::new()]);
    for shadow in uses.iter().filter_map(|used| Some(&Wrapped::of(&used.resource)?.shadow)) {
        if let Some(sharing) = shadow.sharing.as_ref().ok().filter(|sharing| !taking.contains(&sharing.commands.take)) {
            textures.push(&shadow.texture);
            taking.push(sharing.commands.take);
            giving.push(sharing.commands.give_back);
        }
    }
    (textures, [taking, giving])
}

impl Submitter {
    fn semaphore(&self, scope: &Scope<'_>) -> Result<(SharedSemaphore, gl::Semaphore)> {
        let semaphore = self.gpu.vulkan.device().shared_semaphore(SemaphoreKind::Binary, 0, HandleKind::Native)?;
        // SAFETY: it is a binary one of this GPU, and `submit_within` submits each signal before its wait.
        let imported = unsafe { scope.import_semaphore(descriptor(semaphore.export()?)?) }?;
        Ok((semaphore, imported))
    }

    /// Copies the inputs, and hands the shadow copies to Vulkan.
    fn begin(&mut self, scope: &Scope<'_>, uses: &[Use]) -> Result<()> {
        if self.semaphores.is_none() && self.gpu.shares_semaphores.is_ok() {
            self.semaphores = Some([self.semaphore(scope)?, self.semaphore(scope)?]);
        }
        for used in uses {
            let wrapped = wrapped(&used.resource)?;
            if used.is_read {
                wrapped.copy(scope, &used.image, used.rect, true)?;
            }
            // All of a texture that is its own shadow copy comes back, so what the frame leaves alone must go too.
            if used.is_read || used.image.object() == wrapped.shadow.texture.image().object() {
                wrapped.shadow.send(&self.gpu, scope, &used.resource)?;
            }
        }
        match &self.semaphores {
            Some([(_, ready), _]) => scope.signal(ready, &[], &shared(uses).0)?,
            None => scope.finish(),
        }
        Ok(())
    }

    /// Takes the shadow copies back, and copies the outputs.
    fn end(&self, scope: &Scope<'_>, uses: &[Use], progress: u64) -> Result<()> {
        match &self.semaphores {
            Some([_, (_, done)]) => scope.wait(done, &[], &shared(uses).0)?,
            None if self.beneath.progress().wait(progress, self.patience)? => {}
            None => {
                return Err(Error::new(
                    ErrorKind::Timeout,
                    format!("the frame did not end within {:?}", self.patience),
                ));
            }
        }
        for used in uses.iter().filter(|used| used.is_written) {
            let wrapped = wrapped(&used.resource)?;
            wrapped.shadow.fetch(&self.gpu, scope, &used.resource)?;
            wrapped.copy(scope, &used.image, used.rect, false)?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Submit::submit`].
    unsafe fn submit_within(&mut self, scope: &Scope<'_>, batches: &mut [Batch<'_>]) -> Result<u64> {
        let ends = batches.iter().any(|batch| batch.last);
        let new = batches.first_mut().and_then(|batch| batch.encoded.of_face.take()?.downcast::<Vec<Use>>().ok());
        if let Some(uses) = &new {
            if !self.open.is_empty() {
                return Err(Error::new(ErrorKind::Busy, "the queue has yet to take the end of the last frame"));
            }
            self.begin(scope, uses)?;
        }
        let [taking, giving] = shared(new.as_deref().unwrap_or(&self.open)).1;
        let raw = |index: usize| Vec::from_iter(self.semaphores.iter().map(|pair| (pair[index].0.raw(), 0)));
        let (waits, signals) = (raw(0), raw(1));
        let submission = Submission::new().wait(&waits).before(&taking).after(&giving).signal(&signals);
        // SAFETY: the frame's plan keeps the commands alive, and OpenGL has submitted the signal that is waited for.
        let submitted = unsafe { self.beneath.submit(batches, &mut Extras::Vulkan(submission)) };
        match (&submitted, new) {
            (Ok(_), Some(uses)) => self.open = *uses,
            // Nothing will wait for OpenGL's signal, and a second one must not follow it.
            (Err(_), Some(_)) => self.semaphores = None,
            // The frame has failed, and its end may be retried when the application has moved on.
            (Err(_), None) => self.open.iter_mut().for_each(|used| used.is_written = false),
            (Ok(_), None) => {}
        }
        let progress = submitted?;
        if ends {
            let uses = std::mem::take(&mut self.open);
            self.failure = self.end(scope, &uses, progress).err();
        }
        Ok(progress)
    }
}

impl Submit for Submitter {
    unsafe fn submit(&mut self, batches: &mut [Batch<'_>], _: &mut Extras<'_>) -> Result<u64> {
        let mut submitted = None;
        let checked = self.gpu.clone().context.with(|scope| {
            // SAFETY: passed on to the caller.
            submitted = Some(unsafe { self.submit_within(scope, batches) });
            Ok(())
        });
        // Once the queue has the frame, an error must not say that it has not.
        match submitted {
            Some(submitted) => {
                self.failure = self.failure.take().or(checked.err().map(Error::from));
                submitted
            }
            None => Ok(checked.map(|()| 0)?),
        }
    }

    fn take_failure(&mut self) -> Option<Error> {
        self.failure.take()
    }

    fn notes(&self, planes: &[PlaneUse]) -> Vec<String> {
        let on_host = |plane: &PlaneUse| {
            let reason = Wrapped::of(&plane.resource)?.shadow.sharing.as_ref().err()?;
            Some(format!("plane \"{}\" goes to and from OpenGL through the CPU: {reason}", plane.name))
        };
        let waits = self.gpu.shares_semaphores.as_ref().err();
        planes
            .iter()
            .filter_map(on_host)
            .chain(waits.map(|reason| format!("submit waits for the frame: {reason}")))
            .collect()
    }

    /// OpenGL's semaphores are binary, and Vulkan lets none depend on a signal that is yet to come.
    fn can_wait_before_signal(&self) -> bool {
        false
    }

    fn progress(&self) -> &dyn Semaphore {
        self.beneath.progress()
    }

    fn collect(&self, all: bool) {
        self.beneath.collect(all);
    }
}
