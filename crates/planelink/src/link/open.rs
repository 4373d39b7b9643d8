//! Each graphics API's way to open a link, and to put the application's own commands around a frame.

use super::{Link, Work};
#[cfg(all(windows, feature = "d3d12"))]
use crate::d3d12;
#[cfg(target_os = "linux")]
use crate::opengl;
#[cfg(feature = "wgpu31")]
use crate::wgpu31::{self, wgpu};
use crate::{Binding, Error, FrameId, Options, Result, graphics::Extras, vulkan};

impl vulkan::Device {
    /// Pairs the device with the compute device that is the same GPU.
    pub fn link(&self, options: Options) -> Result<Link> {
        Link::new(options, |options| self.side(options))
    }
}

impl Link {
    /// [`submit`](Self::submit), with the application's own command buffers, semaphores and fence in the same
    /// submissions. That saves the time that the GPU and the CPU spend on submissions of their own.
    ///
    /// After an error nothing has been submitted. If the queue takes the frame's start but keeps refusing its end, the
    /// frame's [`status`](Self::status) is a failure at once, and each later call that may submit tries the end again,
    /// with the commands `after`, the signals and the fence.
    ///
    /// # Safety
    /// All that `submission` names is valid for `vkQueueSubmit` on the link's queue.
    pub unsafe fn submit_with(
        &mut self,
        submission: vulkan::Submission<'_>,
        work: &Work,
        bindings: &[Binding<'_>],
    ) -> Result<FrameId> {
        let mut extras = Extras::Vulkan(submission);
        if !self.graphics.queue.takes(&extras) {
            return Err(Error::invalid("the link is not a Vulkan one"));
        }
        // SAFETY: the caller vouches for the submission.
        unsafe { self.submit_frame(&mut extras, work, bindings) }
    }
}

#[cfg(all(windows, feature = "d3d12"))]
impl d3d12::Device {
    /// Pairs the device with the compute device that is the same GPU.
    pub fn link(&self, options: Options) -> Result<Link> {
        Link::new(options, |options| self.side(options))
    }
}

#[cfg(target_os = "linux")]
impl opengl::Device {
    /// Pairs the device with the compute device that is the same GPU. Frames go through [`Link::submit`], in order with
    /// the context's other commands.
    pub fn link(&self, options: Options) -> Result<Link> {
        Link::new(options, |options| self.side(options))
    }
}

#[cfg(feature = "wgpu31")]
impl wgpu31::Device {
    /// Pairs the device with the compute device that is the same GPU. Frames go through [`Link::submit`] or
    /// [`Self::submit_between`].
    pub fn link(&self, options: Options) -> Result<Link> {
        Link::new(options, |options| self.side(options))
    }

    /// Submits `before`, a frame, and `after`. On Vulkan's `inline` routes that is one submission, where
    /// [`Link::submit`] between two of the application's makes three.
    ///
    /// After an error `after` has not been submitted. Nor has `before`, unless the error is about `after`.
    pub fn submit_between(
        &self,
        link: &mut Link,
        before: impl IntoIterator<Item = wgpu::CommandBuffer>,
        work: &Work,
        bindings: &[Binding<'_>],
        after: impl IntoIterator<Item = wgpu::CommandBuffer>,
    ) -> Result<FrameId> {
        let mut extras = Extras::Wgpu(self.around(Vec::from_iter(before), Vec::from_iter(after)));
        if !link.graphics.queue.takes(&extras) {
            return Err(Error::invalid("the link belongs to another device"));
        }
        // SAFETY: wgpu checks its own command buffers.
        let frame = unsafe { link.submit_frame(&mut extras, work, bindings) }?;
        if let Extras::Wgpu(around) = extras {
            around.finish()?;
        }
        Ok(frame)
    }
}
