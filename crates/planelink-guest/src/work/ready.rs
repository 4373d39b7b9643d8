//! A link with the user's work on it, for frames of one description.
//!
//! New work comes with a new link, so that loading shares nothing with the thread that presents.

use planelink::{Format, Link, Options, Plane, PlaneDesc, Result, Route, Ticket, Value, Work};
use planelink_effects::{COLOUR_SPACE, Chain, Effect, Planes, Runner, TIME, temporal};

use crate::{log::log_once, settings::Settings};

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
pub struct ReadyWork {
    pub runner: Runner,
    pub link: Link,
    /// The colour and the output, and for an upscaler the depth, the motion and the exposure.
    pub planes: Vec<Plane>,
    /// Recorded frames that will never be submitted.
    pub discarded: Vec<Ticket>,
    settings: &'static Settings,
}

impl ReadyWork {
    pub(super) fn options(settings: &Settings) -> Options {
        // Each work of a chain takes a frame of the link's, though only one picture is ever in several.
        let frames = FRAMES_IN_FLIGHT + settings.effects.len() - 1;
        Options::new().compute(settings.compute).route(settings.route).frames_in_flight(frames)
    }

    /// `loaded` has the chain from the last time, if none of its files has changed since.
    pub(super) fn new(
        mut link: Link,
        frames: FrameDesc,
        settings: &'static Settings,
        loaded: &mut Option<Chain>,
    ) -> Result<Self> {
        let planes =
            describe_planes(frames, settings).into_iter().map(|desc| link.plane(desc)).collect::<Result<Vec<_>>>()?;
        link.set_value(TIME, 0f32)?;
        link.set_value(COLOUR_SPACE, 0f32)?;
        let mut offered = Planes::new(planes[0], planes[1]);
        if let [_, _, depth, motion, exposure] = planes[..] {
            offered = offered.depth_and_motion(depth, motion).exposure(exposure);
            link.set_value("reset", 0u32)?;
            temporal::set_defaults(&mut link)?;
        }
        let chain = loaded.take().map_or_else(|| Chain::open(&settings.effects), Ok)?;
        let chain = loaded.insert(chain);
        chain.set_values(&mut link, &settings.values)?;
        // SAFETY: whoever names a kernel or a model vouches for it, as for any program that they run.
        let runner = unsafe { Runner::new(&mut link, chain, offered) }?;
        runner.notes().iter().cloned().for_each(log_once);
        Ok(Self { runner, link, planes, discarded: Vec::new(), settings })
    }

    /// Gives its planes other sizes, if that is quick.
    pub(super) fn resize(&mut self, FrameDesc { input, output, .. }: FrameDesc) -> bool {
        let mut sizes = self.planes.iter().zip([input, output, input, input]);
        self.runner.fits_quickly()
            && !self.settings.ngx
            && sizes.all(|(plane, [width, height])| self.link.resize(*plane, width, height).is_ok())
            && self.runner.fit(&mut self.link).is_ok()
    }

    /// Sets a value for the next frame, unless the user has set it.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        if self.settings.values.iter().any(|setting| setting.name == name) {
            Ok(())
        } else {
            self.link.set_value(name, value)
        }
    }

    /// Frees the slots of the discarded frames. It may submit to the queue.
    pub fn cancel_discarded(&mut self) {
        // The link tries again by itself to take back the planes of a frame whose work had started.
        self.discarded.drain(..).for_each(|ticket| drop(self.link.cancel(ticket)));
    }

    /// A line for the log, which says where the frames go.
    pub fn describe(&self, route: Route) -> String {
        let chain = self.runner.chain();
        match &self.settings.effects[..] {
            [Effect::Publish { name, .. }] => format!("frames are published for planelink.connect({name:?})"),
            _ if self.runner.works().iter().all(Work::has_only_shaders) => {
                format!("{chain} runs as shaders by {route}")
            }
            _ => format!("{chain} runs on {} by {route}", self.link.compute()),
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
        // Any other effect writes any format in place.
        if let Some(Effect::Publish { .. }) = settings.effects.last() { output.convert(colour) } else { output },
        PlaneDesc::input("depth", depth, width, height),
        PlaneDesc::input("motion", motion, width, height),
        PlaneDesc::input("exposure", exposure, 1, 1),
    ]
}
