//! A link with the user's work on it, for frames of one description.
//!
//! New work comes with a new link, so that loading shares nothing with the thread that presents.

use planelink::{Format, FrameId, Link, Options, Plane, PlaneDesc, Result, Route, Ticket, Value, Work, publish::Mode};
use planelink_effects::{Loaded, Planes, temporal};

use crate::settings::{Job, Settings};

/// More than a swapchain has images or a game records ahead, so that the link is never what holds a program back.
pub const FRAMES_IN_FLIGHT: usize = 16;
/// Those of an upscaler's colour, depth, motion and exposure.
pub const INPUT_FORMATS: [Format; 4] = [Format::Rgba16Float, Format::R32Float, Format::Rg16Float, Format::R32Float];

/// The frames that a program has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameDesc {
    /// Tells one queue from another.
    pub queue: u64,
    /// Of the output, and on a swapchain of the colour too.
    pub format: Format,
    /// The width and height of the colour.
    pub input: [u32; 2],
    pub output: [u32; 2],
}

/// Work that is ready for frames.
pub struct Runner {
    pub work: Work,
    pub link: Link,
    /// The colour and the output, and for an upscaler the depth, the motion and the exposure.
    pub planes: Vec<Plane>,
    /// Recorded frames that will never be submitted.
    pub discarded: Vec<Ticket>,
    settings: &'static Settings,
    can_resize: bool,
}

impl Runner {
    pub(super) fn options(settings: &Settings) -> Options {
        Options::new().compute(settings.compute).route(settings.route).frames_in_flight(FRAMES_IN_FLIGHT)
    }

    /// `loaded` has the effect from the last time, if its file has not changed since.
    pub(super) fn new(
        mut link: Link,
        frames: FrameDesc,
        settings: &'static Settings,
        loaded: &mut Option<Loaded>,
    ) -> Result<Self> {
        let planes =
            describe_planes(frames, settings).into_iter().map(|desc| link.plane(desc)).collect::<Result<Vec<_>>>()?;
        link.set_value("time", 0f32)?;
        link.set_value("colour_space", 0f32)?;
        let mut offered = Planes::new(planes[0], planes[1]);
        if let [_, _, depth, motion, exposure] = planes[..] {
            offered = offered.depth_and_motion(depth, motion).exposure(exposure);
            link.set_value("reset", 0u32)?;
            temporal::set_defaults(&mut link)?;
        }
        settings.values.iter().try_for_each(|setting| link.set_value(&setting.name, setting.value))?;
        let work = match &settings.job {
            Job::Publish(name) => link.publish(name, &planes, settings.mode)?,
            Job::Effect(effect) => {
                let effect = loaded.take().map_or_else(|| effect.load(&link), Ok)?;
                // SAFETY: whoever names a kernel or a model vouches for it, as for any program that they run.
                unsafe { loaded.insert(effect).work(&mut link, offered) }?
            }
        };
        // A model's work, and an upscaler's history, suit one size.
        let can_resize = loaded.as_ref().is_none_or(|loaded| loaded.model().is_none() && !settings.ngx);
        Ok(Self { work, link, planes, discarded: Vec::new(), settings, can_resize })
    }

    /// Gives its planes other sizes, if that is quick.
    pub(super) fn resize(&mut self, FrameDesc { input, output, .. }: FrameDesc) -> bool {
        let mut sizes = self.planes.iter().zip([input, output, input, input]);
        self.can_resize && sizes.all(|(plane, [width, height])| self.link.resize(*plane, width, height).is_ok())
    }

    /// Sets a value for the next frame, unless the user has set it.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        if self.settings.values.iter().any(|setting| setting.name == name) {
            Ok(())
        } else {
            self.link.set_value(name, value)
        }
    }

    /// Waits until it is known whether a submitted frame's output is good.
    pub fn wait(&mut self, frame: FrameId) -> Result<()> {
        match (&self.settings.job, self.settings.mode) {
            (Job::Publish(_), Mode::LatestFrame) => self.link.wait_ready_to_present(frame),
            _ => self.link.wait(frame).map(drop),
        }
    }

    /// Frees the slots of the discarded frames. It may submit to the queue.
    pub fn cancel_discarded(&mut self) {
        // The link tries again by itself to take back the planes of a frame whose work had started.
        self.discarded.drain(..).for_each(|ticket| drop(self.link.cancel(ticket)));
    }

    /// A line for the log, which says where the frames go.
    pub fn describe(&self, route: Route) -> String {
        match &self.settings.job {
            Job::Effect(effect) => format!("{effect} runs on {} by {route}", self.link.compute()),
            Job::Publish(name) => format!("frames are published for planelink.connect({name:?})"),
        }
    }
}

fn describe_planes(
    FrameDesc { format, input: [width, height], output: full, .. }: FrameDesc,
    settings: &Settings,
) -> Vec<PlaneDesc> {
    let output = PlaneDesc::output("output", format, full[0], full[1]);
    if !settings.ngx {
        return vec![PlaneDesc::input("colour", format, width, height), output];
    }
    let [colour, depth, motion, exposure] = INPUT_FORMATS;
    vec![
        PlaneDesc::input("colour", colour, width, height),
        // A kernel or a model writes any format in place.
        if let Job::Publish(_) = settings.job { output.convert(colour) } else { output },
        PlaneDesc::input("depth", depth, width, height),
        PlaneDesc::input("motion", motion, width, height),
        PlaneDesc::input("exposure", exposure, 1, 1),
    ]
}
