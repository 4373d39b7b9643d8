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
    /// Of the colour, and of the output.
    pub formats: [Format; 2],
    /// Each effect is timed.
    pub is_timed: bool,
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
    pub settings: &'static Settings,
}

impl ReadyWork {
    pub(super) fn options(settings: &Settings, frames: FrameDesc) -> Options {
        const MOST_FRAMES: usize = 64;
        // Each work of a chain takes a frame of the link's. Unless they are inline, only one picture is ever in several.
        let (works, pictures) = (settings.effects.len(), if frames.is_timed { 4 } else { 1 });
        let options = Options::new().compute(settings.compute).route(settings.route).timing(frames.is_timed);
        let options = options.prefer_inline(settings.ngx);
        options.frames_in_flight((FRAMES_IN_FLIGHT + (works - 1) * pictures).min(MOST_FRAMES))
    }

    pub(super) fn new(mut link: Link, frames: FrameDesc, settings: &'static Settings, chain: &Chain) -> Result<Self> {
        let (runner, planes) = make_runner(&mut link, frames, settings, chain)?;
        runner.notes().iter().for_each(|note| _ = log_once(note));
        Ok(Self { runner, link, planes, discarded: Vec::new(), settings })
    }

    /// Whether all of it runs among the queue's own commands, and so cannot fail unseen.
    #[cfg(target_os = "linux")]
    pub fn is_inline(&self) -> bool {
        self.runner.works().iter().all(Work::is_inline)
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

    /// Says in the log by which names a consumer can connect.
    pub fn announce_names(&self) {
        for effect in &self.settings.effects {
            if let Effect::Publish { name, .. } = effect {
                log_once(format_args!("frames are published for planelink.connect({name:?})"));
            }
        }
    }

    /// Says in the log where the frames go.
    pub fn announce_route(&self, route: Route) {
        let chain = self.runner.chain();
        match &self.settings.effects[..] {
            [Effect::Publish { .. }] => self.announce_names(),
            _ if self.runner.works().iter().all(Work::has_only_shaders) => {
                log_once(format_args!("{chain} runs as shaders by {route}"));
            }
            _ => _ = log_once(format_args!("{chain} runs on {} by {route}", self.link.compute())),
        }
    }
}

fn make_runner(link: &mut Link, frames: FrameDesc, settings: &Settings, chain: &Chain) -> Result<(Runner, Vec<Plane>)> {
    let planes =
        describe_planes(frames, settings).into_iter().map(|desc| link.plane(desc)).collect::<Result<Vec<_>>>()?;
    link.set_value(TIME, 0f32)?;
    link.set_value(COLOUR_SPACE, 0f32)?;
    let mut offered = Planes::new(planes[0], planes[1]);
    if let [_, _, depth, motion, exposure] = planes[..] {
        offered = offered.depth_and_motion(depth, motion).exposure(exposure);
        link.set_value("reset", 0u32)?;
        temporal::set_defaults(link)?;
    }
    chain.set_values(link, &settings.values)?;
    let make = if frames.is_timed { Runner::apart } else { Runner::new };
    // SAFETY: whoever names a kernel or a model vouches for it, as for any program that they run.
    Ok((unsafe { make(link, chain, offered) }?, planes))
}

/// Reads and compiles the work as a program would, to find its mistakes and to fill the caches. It runs no frame.
///
/// `open` gives a link. If that fails with `None`, only the files are read.
pub fn try_out(settings: &Settings, open: impl FnOnce(Options) -> Option<Result<Link>>) -> Result<()> {
    const SIZE: [u32; 2] = [256, 256];
    let chain = Chain::open(&settings.effects)?;
    settings.values.iter().try_for_each(|setting| chain.check(setting).map(drop))?;
    for effect in chain.effects().iter().filter(|_| !settings.ngx) {
        if let Some(input) = effect.description().inputs.first() {
            let why = format!("{}: it takes a game's {}, which only --ngx gives", effect.effect(), input.name());
            return Err(planelink::Error::new(planelink::ErrorKind::Invalid, why));
        }
    }
    let output = if chain.keeps_size() { SIZE } else { SIZE.map(|side| side * 2) };
    let formats = [if settings.ngx { INPUT_FORMATS[0] } else { Format::Rgba8Unorm }; 2];
    let frames = FrameDesc { queue: 0, formats, is_timed: false, input: SIZE, output };
    let Some(mut link) = open(ReadyWork::options(settings, frames)).transpose()? else { return Ok(()) };
    chain.compile(&link)?;
    // A network's shaders serve one size, and a consumer must not find a link that is about to go.
    if chain.publishes() || chain.effects().iter().any(|effect| effect.model().is_some()) {
        return Ok(());
    }
    make_runner(&mut link, frames, settings, &chain).map(drop)
}

fn describe_planes(
    FrameDesc { formats: [colour, format], input: [width, height], output: full, .. }: FrameDesc,
    settings: &Settings,
) -> Vec<PlaneDesc> {
    let output = PlaneDesc::output("output", format, full[0], full[1]);
    if !settings.ngx {
        return vec![PlaneDesc::input("colour", colour, width, height), output];
    }
    let [_, depth, motion, exposure] = INPUT_FORMATS;
    vec![
        PlaneDesc::input("colour", colour, width, height),
        // Any other effect writes any format in place.
        if let Some(Effect::Publish { .. }) = settings.effects.last() { output.convert(colour) } else { output },
        PlaneDesc::input("depth", depth, width, height),
        PlaneDesc::input("motion", motion, width, height),
        PlaneDesc::input("exposure", exposure, 1, 1),
    ]
}
