//! One swapchain of the program's, as its own threads and ours share it.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use ash::{prelude::VkResult, vk};

use super::{
    annotations::Annotations,
    drawn::Drawn,
    screenshot::Screenshot,
    target::{Place, Recipe, Target},
    text::TextBox,
    times::Times,
};
use crate::{
    controls,
    desktop::{ProgramWindow, gamescope},
    layer::{device::Device, objects::Objects, queue::Queue, surface::Surface},
    log::log_once,
    settings::Action,
    sync::lock,
    work::Engine,
};

/// How long the GPU is given to finish with what is ours, before that is leaked.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Swapchain {
    pub drawn: Arc<Drawn>,
    pub(super) handle: vk::SwapchainKHR,
    /// Unlike a handle it is never used again.
    pub(super) number: u64,
    pub(super) device: Arc<Device>,
    pub(super) surface: Arc<Surface>,
    /// The window that an overlay can cover.
    pub(super) window: Option<Arc<ProgramWindow>>,
    pub(super) recipe: Recipe,
    /// The last presents that had an ID, and where they went. Waiting for one must not wait for the state.
    pub(super) presents: Mutex<VecDeque<(u64, Weak<Target>)>>,
    state: Mutex<Option<State>>,
}

/// One of the images that the program draws into.
pub struct Slot {
    pub holder: Holder,
    /// When it was last presented, as a count of presents.
    pub order: u64,
    /// It ends our last commands that read the image.
    pub fence: vk::Fence,
    /// What those commands use, until the fence is known to be signalled.
    pub pending: Option<(Arc<Target>, Option<Annotations>)>,
    /// Carries the order of the presenting queue over to ours.
    pub handed: vk::Semaphore,
}

pub enum Holder {
    Nobody,
    /// A call of the program's is acquiring it, outside the lock.
    Acquiring,
    Program(Place),
}

/// The frame that is on the screen.
pub struct Last {
    pub slot: usize,
    pub queue: Arc<Queue>,
    pub presented_at: Instant,
    pub look: Look,
}

/// All that decides how a frame is shown, besides what was drawn.
#[derive(Clone, Default, PartialEq)]
pub struct Look {
    pub target: vk::SwapchainKHR,
    pub exposures: u32,
    /// Which work it went through, by [`State::works`].
    pub work: Option<u64>,
    pub is_split: bool,
    pub text: Option<Arc<str>>,
    pub saves: u32,
}

/// Its parts are dropped in this order.
pub struct State {
    pub slots: Vec<Slot>,
    pub presents: u64,
    pub last: Option<Last>,
    /// The queue that our commands run on.
    pub queue: Option<Arc<Queue>>,
    pub engine: Option<Engine>,
    /// How many works its engine has given it.
    pub works: u64,
    /// It has a successor, and so gets no more work.
    pub is_retired: bool,
    pub times: Times,
    pub text: Option<Arc<TextBox>>,
    /// How often the user had asked for a frame to be saved, when one last was.
    pub saves: u32,
    /// Those that the GPU has finished, and that are yet to be written.
    pub screenshots: Vec<Screenshot>,
    pub enlarged: Option<Arc<Target>>,
    pub own: Arc<Target>,
    /// For painting at rest: a fence that tells whether the queue is idle, with whether it is pending, and the
    /// semaphore of our own acquire.
    pub probe: (vk::Fence, bool),
    pub acquired: vk::Semaphore,
    _objects: Objects,
}

/// The state of a swapchain that has not been destroyed.
pub struct Locked<'a>(MutexGuard<'a, Option<State>>);

impl std::ops::Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.0.as_ref().expect("it was checked when it was locked")
    }
}

impl std::ops::DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.0.as_mut().expect("it was checked when it was locked")
    }
}

impl Swapchain {
    /// # Safety
    /// All are parts of one swapchain of this device, and there are as many drawn images as the target has.
    pub(super) unsafe fn new(
        device: &Arc<Device>,
        surface: Arc<Surface>,
        drawn: Drawn,
        own: Target,
        recipe: Recipe,
    ) -> VkResult<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let mut objects = Objects::new(device);
        let slot = |_| {
            Ok(Slot {
                holder: Holder::Nobody,
                order: 0,
                fence: objects.fence()?,
                pending: None,
                handed: objects.semaphore()?,
            })
        };
        let (handle, slots) = (own.handle, drawn.images.iter().map(slot).collect::<VkResult<_>>()?);
        let state = State {
            slots,
            presents: 0,
            last: None,
            queue: None,
            engine: None,
            works: 0,
            is_retired: false,
            times: Times::default(),
            text: None,
            saves: controls::presses(Action::Save),
            screenshots: Vec::new(),
            enlarged: None,
            own: own.into(),
            probe: (objects.fence()?, false),
            acquired: objects.semaphore()?,
            _objects: objects,
        };
        Ok(Self {
            drawn: drawn.into(),
            handle,
            number: COUNT.fetch_add(1, Ordering::Relaxed),
            device: device.clone(),
            window: surface.window.clone().filter(|_| !gamescope::is_present()),
            surface,
            recipe,
            presents: Mutex::default(),
            state: Some(state).into(),
        })
    }

    /// For the program's calls. It fails if another of its threads has destroyed the swapchain.
    pub(super) fn lock(&self) -> VkResult<Locked<'_>> {
        Some(lock(&self.state)).filter(|state| state.is_some()).map(Locked).ok_or(vk::Result::ERROR_OUT_OF_DATE_KHR)
    }

    /// For our own thread. `None` if it is in use, or gone.
    pub(super) fn try_lock(&self) -> Option<Locked<'_>> {
        let state = match self.state.try_lock() {
            Err(std::sync::TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            other => other.ok()?,
        };
        state.is_some().then(|| Locked(state))
    }

    /// Where frames belong now.
    pub(super) fn target(&self, state: &mut State) -> Arc<Target> {
        let overlay = self.window.as_ref().and_then(|window| window.overlay(self.number));
        let Some(overlay) = overlay.filter(|overlay| !overlay.is_broken()) else { return state.own.clone() };
        let is_on_it =
            |target: &Arc<Target>| target.overlay.as_ref().is_some_and(|(known, _)| Arc::ptr_eq(known, &overlay));
        if !state.enlarged.as_ref().is_some_and(is_on_it) {
            // SAFETY: a surface outlives its swapchain, and that its state.
            let made = unsafe { state.own.on_overlay(&self.recipe, &self.surface, overlay.clone()) };
            let refused = |code: &vk::Result| {
                log_once(format_args!("the large window can have no swapchain: {code:?}"));
                overlay.set_broken();
            };
            state.enlarged = made.inspect_err(refused).ok().map(Arc::new);
        }
        state.enlarged.as_ref().unwrap_or(&state.own).clone()
    }

    /// An error is `TIMEOUT`, or the loss of the device.
    pub(super) fn wait(&self, fence: vk::Fence, patience: Duration) -> VkResult<()> {
        // SAFETY: it is one of this swapchain's, and has been submitted.
        unsafe { self.device.raw.wait_for_fences(&[fence], true, nanoseconds(patience)) }
    }

    /// Waits for the commands that read a slot's image, and lets go of what they used.
    pub(super) fn settle(&self, state: &mut State, slot: usize, patience: Duration) -> VkResult<()> {
        if state.slots[slot].pending.is_some() {
            self.wait(state.slots[slot].fence, patience)?;
            // SAFETY: the fence is signalled.
            unsafe { self.device.raw.reset_fences(&[state.slots[slot].fence]) }?;
            let annotations = state.slots[slot].pending.take().and_then(|(_, annotations)| annotations);
            // SAFETY: their commands have run.
            state.screenshots.extend(annotations.and_then(|annotations| unsafe { annotations.into_screenshot() }));
        }
        Ok(())
    }

    /// Returns whether the GPU has finished with all that is ours, or is lost.
    pub(super) fn wait_for_all(&self, state: &State) -> bool {
        let pending = state.slots.iter().filter(|slot| slot.pending.is_some()).map(|slot| slot.fence);
        pending
            .chain(state.probe.1.then_some(state.probe.0))
            .all(|fence| self.wait(fence, PATIENCE) != Err(vk::Result::TIMEOUT))
    }

    /// Destroys all that is ours, and with it the real swapchain.
    pub(super) fn destroy(self: &Arc<Self>) {
        let Some(mut state) = lock(&self.state).take() else { return };
        if self.wait_for_all(&state) {
            (0..state.slots.len()).for_each(|slot| _ = self.settle(&mut state, slot, Duration::ZERO));
            state.screenshots.drain(..).for_each(Screenshot::save);
        } else {
            std::mem::forget((state, self.clone()));
        }
    }
}

/// The longest has no limit, for Vulkan too.
pub fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
