//! A window of the program's, as its swapchain and the desktop's thread tell each other of it.

use std::sync::{Arc, Mutex, Weak};

use super::overlay::Overlay;
use crate::{settings::Scale, sync::lock};

static ALL: Mutex<Vec<Weak<ProgramWindow>>> = Mutex::new(Vec::new());

/// What a swapchain asks for.
#[derive(Clone, Copy, PartialEq)]
pub struct Wish {
    /// Tells it from its predecessors. A window can have only one swapchain, so each needs an overlay of its own.
    pub swapchain: u64,
    pub size: [u32; 2],
    pub scale: Scale,
    /// The work is on, and ready for the size that is planned.
    pub has_work: bool,
}

/// The size that the work is to give.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Plan {
    #[default]
    Undecided,
    Unscaled,
    Enlarged([u32; 2]),
}

#[derive(Default)]
struct State {
    wish: Option<Wish>,
    plan: Plan,
    overlay: Option<Arc<Overlay>>,
    is_hidden: bool,
}

pub struct ProgramWindow {
    pub id: u32,
    state: Mutex<State>,
}

pub(super) fn all() -> Vec<Arc<ProgramWindow>> {
    lock(&ALL).iter().filter_map(Weak::upgrade).collect()
}

impl ProgramWindow {
    pub fn new(id: u32) -> Arc<Self> {
        let (window, mut all) = (Arc::new(Self { id, state: Mutex::default() }), lock(&ALL));
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&window));
        window
    }

    pub fn ask(&self, wish: Option<Wish>) {
        let state = &mut *lock(&self.state);
        let essence = |wish: Option<Wish>| wish.map(|wish| (wish.swapchain, wish.scale));
        if essence(wish) != essence(state.wish) {
            (state.plan, state.overlay) = (Plan::Undecided, None);
        }
        state.wish = wish;
    }

    /// Takes back what this swapchain has asked for.
    pub fn withdraw(&self, swapchain: u64) {
        if self.wish().is_some_and(|wish| wish.swapchain == swapchain) {
            self.ask(None);
        }
    }

    pub fn plan(&self, swapchain: u64) -> Plan {
        let state = lock(&self.state);
        if state.wish.is_some_and(|wish| wish.swapchain == swapchain) { state.plan } else { Plan::Undecided }
    }

    /// The one that is up for this swapchain, in which its frames belong.
    pub fn overlay(&self, swapchain: u64) -> Option<Arc<Overlay>> {
        lock(&self.state).overlay.clone().filter(|overlay| overlay.swapchain == swapchain)
    }

    /// Whether it was unmapped or gone, when it was last looked at.
    pub fn is_hidden(&self) -> bool {
        lock(&self.state).is_hidden
    }

    pub(super) fn wish(&self) -> Option<Wish> {
        lock(&self.state).wish
    }

    pub(super) fn decide(&self, plan: Plan, overlay: Option<Arc<Overlay>>) {
        let state = &mut *lock(&self.state);
        (state.plan, state.overlay) = (plan, overlay);
    }

    pub(super) fn set_hidden(&self, is_hidden: bool) {
        lock(&self.state).is_hidden = is_hidden;
    }
}
