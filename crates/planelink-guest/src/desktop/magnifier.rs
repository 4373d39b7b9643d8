//! Decides, for one window of the program's, how large its picture is to be and when the overlay is up.
//!
//! It is up while there is work, the window has the focus, and the program has no menu open. A menu is a window of its
//! own, at a place that only suits the true window.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use x11rb::protocol::{Event, xproto::Window};

use super::{
    geometry::Layout,
    overlay::Overlay,
    pointer::Pointer,
    server::{Outcome, Place, Server, unless_refused},
    visibility::Uncovered,
    window::{Plan, ProgramWindow, Wish},
};
use crate::{notice, settings::Scale};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// What there is while the overlay is up.
struct Up {
    layout: Layout,
    pointer: Pointer,
    uncovered: Uncovered,
}

pub struct Magnifier {
    server: Arc<Server>,
    window: Weak<ProgramWindow>,
    up: Option<Up>,
    overlay: Option<Arc<Overlay>>,
    failed_at: Option<Instant>,
    /// Windows of any program that are mapped, and that no window manager looks after.
    unmanaged: Vec<Window>,
    /// The program's child of the root, and whether that may have come above the overlay.
    frame: Window,
    is_covered: bool,
}

impl Magnifier {
    pub fn new(server: &Arc<Server>, window: &Arc<ProgramWindow>) -> Self {
        let (up, overlay, failed_at, unmanaged, frame, is_covered) = Default::default();
        Self {
            server: server.clone(),
            window: Arc::downgrade(window),
            up,
            overlay,
            failed_at,
            unmanaged,
            frame,
            is_covered,
        }
    }

    pub fn is_for(&self, window: &Arc<ProgramWindow>) -> bool {
        self.window.as_ptr() == Arc::as_ptr(window)
    }

    pub fn is_needed(&self) -> bool {
        self.window.strong_count() > 0
    }

    pub fn is_up(&self) -> bool {
        self.up.is_some()
    }

    pub fn take(&mut self, event: &Event) {
        match event {
            Event::MapNotify(mapped) if mapped.override_redirect => self.unmanaged.push(mapped.window),
            Event::UnmapNotify(unmapped) => self.unmanaged.retain(|window| *window != unmapped.window),
            Event::ConfigureNotify(moved) => self.is_covered |= moved.window == self.frame,
            Event::Expose(exposed) => {
                self.overlay
                    .iter()
                    .filter(|overlay| overlay.picture == exposed.window)
                    .for_each(|overlay| overlay.expose());
            }
            _ => {}
        }
    }

    pub fn follow_pointer(&mut self) -> Outcome {
        self.up.as_mut().map_or(Ok(()), |up| up.pointer.follow())
    }

    pub fn update(&mut self) -> Outcome {
        let Some(window) = self.window.upgrade() else { return Ok(()) };
        window.set_hidden(unless_refused(self.server.is_viewable(window.id))? != Some(true));
        let wish = window.wish();
        let decided = wish.map(|wish| unless_refused(self.decide(window.id, wish))).transpose()?.flatten();
        let (plan, is_up) = decided.unwrap_or((Plan::Unscaled, false));
        if !is_up {
            self.lower();
        }
        // An answer to an earlier wish would have work made for the wrong size.
        if window.wish().map(|wish| wish.swapchain) == wish.map(|wish| wish.swapchain) {
            window.decide(plan, self.overlay.clone().filter(|_| is_up));
        }
        Ok(())
    }

    fn lower(&mut self) {
        // The rest goes once the window is in view again.
        if let Some(_up) = self.up.take() {
            self.overlay.iter().for_each(|overlay| overlay.lower());
        }
    }

    /// Also returns whether the overlay is up.
    fn decide(&mut self, window: Window, wish: Wish) -> Outcome<(Plan, bool)> {
        let place = self.server.place(window)?;
        let Some(layout) = self.layout(&place, wish)? else { return Ok((Plan::Unscaled, false)) };
        let (size, plan) = (layout.picture.size, Plan::Enlarged(layout.picture.size));
        if let Some(old) =
            self.overlay.clone().filter(|old| old.is_broken() || (old.swapchain, old.size) != (wish.swapchain, size))
        {
            self.lower();
            (self.overlay, self.failed_at) = (None, old.is_broken().then(Instant::now));
        }
        let has_paused = self.failed_at.is_none_or(|time| time.elapsed() > PAUSE_AFTER_FAILURE);
        // The program learns of a new size only by presenting to its own window.
        let can_be_up = wish.has_work && has_paused && place.is_viewable && place.rect.size == wish.size;
        if !can_be_up || !self.is_in_front(&place)? {
            return Ok((plan, false));
        }
        let overlay = match self.overlay.clone() {
            Some(overlay) => overlay,
            None => self.overlay.insert(Arc::new(Overlay::new(&self.server, wish.swapchain, size)?)).clone(),
        };
        self.frame = place.frame;
        let has_moved = self.up.as_ref().is_none_or(|up| up.layout != layout);
        // A click that gives the focus, or a drag of the title, ends where it began.
        if has_moved && self.server.pointer()?.1 {
            return Ok((plan, false));
        }
        if has_moved {
            let uncovered = Uncovered::new(&self.server, &place)?;
            self.up = Some(Up { layout, pointer: Pointer::new(&self.server, overlay.outer, layout)?, uncovered });
        }
        if let Some(up) = &mut self.up {
            if std::mem::take(&mut self.is_covered) || has_moved {
                overlay.raise(layout, up.uncovered.needs_peephole)?;
            }
            up.pointer.update_shape()?;
        }
        Ok((plan, true))
    }

    /// `None` if the window is shown at its own size.
    fn layout(&self, place: &Place, wish: Wish) -> Outcome<Option<Layout>> {
        if place.is_unmanaged {
            return Ok(None);
        }
        if !self.server.has_xfixes {
            notice::alert_once("the X server lacks XFixes 5, so the window is not enlarged");
            return Ok(None);
        }
        let (small, monitors) = (super::geometry::Rect { size: wish.size, ..place.rect }, self.server.monitors()?);
        let monitor = monitors.iter().find(|monitor| monitor.contains(small.centre())).unwrap_or(&monitors[0]);
        let layout = Layout::new(small, *monitor, wish.scale);
        if layout.picture.size == small.size {
            notice::alert_once(
                "the window already fills the screen, so it is not enlarged; choose a smaller window in the program",
            );
            return Ok(None);
        }
        if matches!(wish.scale, Scale::Times(_)) && wish.scale.apply(small.size, [u32::MAX; 2]) != layout.picture.size {
            crate::log::log_once(format_args!(
                "{} times the window is more than the screen, so it is fitted to that",
                wish.scale
            ));
        }
        Ok(Some(layout))
    }

    fn is_in_front(&self, place: &Place) -> Outcome<bool> {
        for window in &self.unmanaged {
            if unless_refused(self.server.is_popup_of(*window, place.top))? == Some(true) {
                return Ok(false);
            }
        }
        Ok(self.server.focused_frame()?.is_none_or(|frame| frame == place.frame))
    }
}

impl Drop for Magnifier {
    fn drop(&mut self) {
        self.lower();
    }
}
