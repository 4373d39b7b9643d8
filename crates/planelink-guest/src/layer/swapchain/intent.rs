//! How a swapchain's frame is to be shown now: through which work, and with what over it.

use std::{sync::Arc, time::Duration};

use ash::vk::{self, Handle};

use super::{
    formats,
    shared::{Look, State, Swapchain},
    table::Swapchains,
    target::Target,
    transfer::CopyMethod,
};
use crate::{
    controls,
    desktop::{Plan, Wish},
    layer::{note_unchanged, queue::Queue, surface::System},
    notice,
    settings::{self, Action, Settings},
    work::{FrameDesc, Lease},
};

pub struct Work {
    pub lease: Arc<Lease>,
    pub desc: FrameDesc,
}

pub struct Intent {
    pub work: Option<Work>,
    pub look: Look,
}

fn sides(size: vk::Extent2D) -> [u32; 2] {
    [size.width, size.height]
}

impl Intent {
    /// For a frame on this target. It also orders the work, and tells the desktop whether there is any.
    pub fn of(
        swapchains: &Swapchains,
        swapchain: &Swapchain,
        state: &mut State,
        queue: &Queue,
        target: &Target,
    ) -> Self {
        let settings = settings::current().filter(|_| !state.is_retired);
        let work = settings
            .filter(|_| controls::is_on())
            .and_then(|settings| find_work(swapchains, swapchain, state, queue, settings));
        match (&swapchain.window, settings.and_then(|settings| settings.scale)) {
            (Some(window), Some(scale)) => {
                let (size, has_work) = (sides(swapchain.drawn.size), work.is_some());
                window.ask(Some(Wish { swapchain: swapchain.number, size, scale, has_work }));
            }
            (Some(window), None) => window.withdraw(swapchain.number),
            (None, Some(_)) if swapchain.surface.window.is_none() && state.own.size == swapchain.drawn.size => {
                let advice = if swapchain.surface.system == System::Wayland {
                    "; unset WAYLAND_DISPLAY to run it on Xwayland"
                } else {
                    ""
                };
                notice::alert_once(format_args!("only a window of X11 can be enlarged{advice}"));
            }
            _ => {}
        }
        // The work is for the large window, and the program's own shows its frames as they are.
        let work = work.filter(|work| work.desc.output == sides(target.size));
        let times =
            work.as_ref().filter(|work| work.desc.is_timed).and_then(|work| state.times.text(&mut work.lease.lock()));
        controls::announce();
        let text = match (times, notice::current().filter(|_| settings.is_some_and(|settings| settings.shows_notices)))
        {
            (Some(times), Some(notice)) => Some(format!("{times}\n{notice}").into()),
            (times, notice) => times.or(notice),
        };
        let look = Look {
            target: target.handle,
            exposures: target.overlay.as_ref().map_or(0, |(overlay, _)| overlay.exposures()),
            work: work.as_ref().map(|_| state.works),
            is_split: work.is_some() && controls::is_switched(Action::Split),
            text,
            saves: controls::presses(Action::Save),
        };
        Self { work, look }
    }
}

fn find_work(
    swapchains: &Swapchains,
    swapchain: &Swapchain,
    state: &mut State,
    queue: &Queue,
    settings: &Settings,
) -> Option<Work> {
    let (drawn, window) = (&swapchain.drawn, swapchain.window.as_ref().filter(|_| settings.scale.is_some()));
    let output = match window.map_or(Plan::Unscaled, |window| window.plan(swapchain.number)) {
        Plan::Undecided => return None,
        Plan::Unscaled => sides(state.own.size),
        Plan::Enlarged(size) => size,
    };
    let colour = formats::of_planes(drawn.format)?;
    let in_place =
        formats::of_shaders(drawn.format).filter(|_| settings.has_only_shaders && drawn.method == CopyMethod::Shader);
    // Work that is made again would cost a consumer its connection, and its time is not the GPU's alone.
    let is_timed = controls::is_switched(Action::Times) && !settings.publishes();
    let formats = [colour, in_place.unwrap_or(colour)];
    let desc = FrameDesc { queue: queue.raw.as_raw(), formats, is_timed, input: sides(drawn.size), output };
    let gpu = queue.gpu().inspect_err(|why| note_unchanged(why)).ok()?;
    let open = || {
        let gpu = gpu.clone();
        move |options| gpu.link(options)
    };
    swapchains.find_engine(state);
    let (lease, is_new) = state.engine.as_mut()?.ready(desc, open)?;
    if is_new {
        (state.works, state.times) = (state.works + 1, Default::default());
    }
    let ready = lease.lock();
    if is_new {
        ready.announce_names();
    }
    let is_served = ready.runner.wait_for_consumers(&ready.link, Duration::ZERO).is_ok();
    drop(ready);
    is_served.then_some(Work { lease, desc })
}
