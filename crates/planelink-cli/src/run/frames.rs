//! Sends pictures through a link, several at a time.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use planelink::{Choice, ErrorKind, Format, Link, Options, Plane, PlaneDesc, Report, Route, Work};
use planelink_effects::{Chain, Effect, Frame, LUMA, Planes, Runner};

use super::Args;
use super::conversion::{self, Conversion};
use super::sizing::Sizing;
use super::values::Values;
use crate::graphics::{Graphics, Readback, Texture};
use crate::images::{Picture, Precision, Shape, Tags};
use crate::output;
use crate::video::Yuv;

pub const IN_FLIGHT: usize = 3;
/// The most that a link has.
const MOST_SLOTS: usize = 64;
/// For a result of more than this, each of its copies is freed before the next is made.
const HUGE_BYTES: u64 = 192 << 20;

pub struct Frames {
    textures: Option<Textures>,
    input: Plane,
    output: Plane,
    /// A consumer must be told the first picture's format, and a model is loaded for each size.
    runner: Option<Runner>,
    precision: Precision,
    link: Link,
    chain: Chain,
    exact: bool,
    route: Option<Route>,
    sizing: Sizing,
    values: Values,
    graphics: Graphics,
    has_warned: bool,
    noted: HashSet<String>,
    form: Form,
}

/// How the pictures of one file come, and how their results go.
#[derive(Clone, Copy, Default)]
pub struct Form {
    /// Their bytes are planes of this format, and not RGBA.
    pub yuv: Option<Yuv>,
    /// Their results are too, at this size.
    pub coded: Option<[u32; 2]>,
    /// A pixel's width as a share of its height, unless it is square.
    pub pixel_aspect: Option<f64>,
}

/// The link could not be published, which no later picture would change.
#[derive(Debug)]
pub struct Unpublished(planelink::Error);

impl std::fmt::Display for Unpublished {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "cannot publish: {}", self.0)
    }
}

impl std::error::Error for Unpublished {}

/// The textures for pictures of one shape. Frames can share them, as the queue keeps each one's steps in order.
struct Textures {
    shape: Shape,
    input: Texture,
    output: Texture,
    unpacking: Option<Conversion>,
    packing: Option<Conversion>,
}

/// A frame on its way.
pub struct Flight {
    pub shape: Shape,
    frame: Frame,
    readback: Readback,
    /// How many of the bytes that are read back are the result, if not all.
    bytes: Option<usize>,
    tags: Tags,
}

impl Frames {
    pub fn open(args: &Args, chain: Chain, sizing: Sizing) -> anyhow::Result<Self> {
        let graphics = Graphics::open(&args.graphics)?;
        // The link would find the variable by itself, but the textures depend on it too.
        let route = args.route.or_else(|| std::env::var("PLANELINK_ROUTE").ok()?.parse().ok());
        let options = Options::new().compute(args.compute.forced()).route(route);
        // Each effect can be a work of its own, and one more can resample.
        let slots = (IN_FLIGHT * (chain.effects().len() + 1)).min(MOST_SLOTS);
        let mut link =
            graphics.link(options.frames_in_flight(slots).timeout(Duration::from_secs(args.timeout)).timing(true))?;

        let (precision, exact) = (Precision::U8, matches!(chain.effects(), [only] if *only.effect() == Effect::Copy));
        let (input, output) = planes(&mut link, precision, exact)?;
        let values = Values::new(&mut link, &chain, &args.chain.settings, &args.timing)?;
        chain.compile(&link)?;
        // The work is made now where it can be, so that a bad kernel is reported once and not for every image.
        let is_for_any_picture = !chain.publishes() && !chain.has_one_size();
        let runner = is_for_any_picture.then(|| runner_of(&chain, &mut link, input, output)).transpose()?;
        Ok(Self {
            textures: None,
            input,
            output,
            runner,
            precision,
            link,
            chain,
            exact,
            route,
            sizing,
            values,
            graphics,
            has_warned: false,
            noted: HashSet::new(),
            form: Form::default(),
        })
    }

    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// Whether the work has needed no compute back end.
    pub fn has_only_shaders(&self) -> bool {
        self.runner.as_ref().is_some_and(|runner| runner.works().iter().all(Work::has_only_shaders))
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    /// The shape of the result for an input, or why it cannot be run.
    pub fn result_shape(&self) -> impl Fn(Shape) -> anyhow::Result<Shape> + Clone + Send + use<> {
        let (sizing, largest_side) = (self.sizing.clone(), self.link.graphics().largest_side);
        let pixel_aspect = self.form.pixel_aspect.unwrap_or(1.0);
        move |input| sizing.result(input, pixel_aspect, largest_side)
    }

    /// Whether the work keeps every bit.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    /// Whether frames can come as planes of luma and chroma, which takes shaders.
    pub fn can_convert(&self) -> bool {
        conversion::link(&self.graphics).is_ok()
    }

    /// Starts another file, with no state left from the last. No frame may be in flight.
    pub fn begin(&mut self, form: Form) -> anyhow::Result<()> {
        (self.form, self.textures) = (form, None);
        Ok(self.link.set_value(LUMA, form.yuv.map_or([0.0; 2], |yuv| yuv.luma))?)
    }

    pub fn seconds_of(&self, index: usize) -> f64 {
        self.values.seconds_of(index)
    }

    /// Starts a frame for the picture with this file and time, and says which route it takes.
    pub fn start(&mut self, file: &Path, seconds: f64, picture: Picture) -> anyhow::Result<(Flight, Choice)> {
        let shape = self.result_shape()(picture.shape)?;
        let textures = match self.textures.take().filter(|textures| textures.shape == picture.shape) {
            Some(textures) => textures,
            None => self.new_textures(picture.shape, shape)?,
        };
        let textures = self.textures.insert(textures);
        match (&mut textures.unpacking, picture.texels) {
            (Some(unpacking), frame) => unpacking.unpack(&self.graphics, frame, &textures.input)?,
            (None, texels) => self.graphics.write(&textures.input, &texels)?,
        }
        let bindings = [self.input.bind(&textures.input), self.output.bind(&textures.output)];
        let runner = self.runner.as_mut().context("the link has no work")?;
        if let Err(absence) = runner.wait_for_consumers(&self.link, Duration::ZERO) {
            let calls = self.chain.effects().iter().filter_map(|effect| match effect.effect() {
                Effect::Publish { name, .. } => Some(format!("planelink.connect(\"{name}\")")),
                _ => None,
            });
            output::note(format_args!("note: {absence}; waiting for {}", Vec::from_iter(calls).join(" and ")));
            runner.wait_for_consumers(&self.link, Duration::MAX)?;
        }
        self.link.set_frame_name(&file.file_name().unwrap_or_default().to_string_lossy());
        self.values.set_for_picture(&mut self.link, seconds, picture.tags.colour_space())?;
        let choice = runner.explain(&self.link, &bindings)?;
        let frame = runner.submit(&mut self.link, &bindings)?;
        if let Some(packing) = &mut textures.packing {
            let (readback, bytes) = (packing.pack(&self.graphics, &textures.output)?, Some(packing.bytes));
            return Ok((Flight { shape, frame, readback, bytes, tags: picture.tags }, choice));
        }
        let is_whole = shape.bytes() > HUGE_BYTES && frame.wait(&mut self.link).is_ok();
        let readback = match self.textures.take() {
            Some(Textures { input, output, .. }) if is_whole => {
                drop(input);
                [self.input, self.output].into_iter().try_for_each(|plane| self.link.resize(plane, 1, 1))?;
                if runner.fits_quickly() {
                    runner.fit(&mut self.link)?;
                }
                self.link.drain()?;
                let readback = self.graphics.read(&output)?;
                drop(output);
                self.link.drain().map(|()| readback)?
            }
            textures => {
                self.graphics.read(&self.textures.insert(textures.context("the link has no textures")?).output)?
            }
        };
        Ok((Flight { shape, frame, readback, bytes: None, tags: picture.tags }, choice))
    }

    /// There is no result from a consumer that only reads.
    pub fn finish(&mut self, flight: Flight) -> anyhow::Result<Option<(Picture, Report)>> {
        let is_published = self.chain.publishes();
        let report = match flight.frame.wait(&mut self.link) {
            Err(error) if is_published && error.kind() == ErrorKind::Cancelled => {
                // That ending is known at once, and the queue gets here only when the consumer has let go.
                return Ok(flight.readback.wait().map(|_| None)?);
            }
            // A consumer that stalls costs only its own frames, as another can take its place.
            Err(error) if is_published && error.kind() == ErrorKind::Timeout => bail!("{error}"),
            other => other?,
        };
        let mut texels = flight.readback.wait()?;
        texels.truncate(flight.bytes.unwrap_or(usize::MAX));
        if flight.shape.bytes() > HUGE_BYTES {
            self.link.drain()?;
        }
        let looks_wrong = is_published && flight.bytes.is_none() && is_invisible(flight.shape, &texels);
        if looks_wrong && !std::mem::replace(&mut self.has_warned, true) {
            output::note("note: a result has colour but its alpha is all 0; write alpha too, or connect with nchw");
        }
        Ok(Some((Picture { shape: flight.shape, texels, tags: flight.tags }, report)))
    }

    fn new_textures(&mut self, from: Shape, to: Shape) -> anyhow::Result<Textures> {
        if from.precision != self.precision {
            let is_published = self.chain.publishes() && self.runner.is_some();
            ensure!(!is_published, "its precision is not the first image's, and a published plane keeps its format");
            let (input, output) = planes(&mut self.link, from.precision, self.exact)?;
            self.runner.take().map_or(Ok(()), |runner| runner.remove(&mut self.link))?;
            self.precision = from.precision;
            self.link.remove(std::mem::replace(&mut self.input, input))?;
            self.link.remove(std::mem::replace(&mut self.output, output))?;
        }
        self.link.resize(self.input, from.width, from.height)?;
        self.link.resize(self.output, to.width, to.height)?;
        match &mut self.runner {
            Some(runner) => runner.fit(&mut self.link)?,
            None => match runner_of(&self.chain, &mut self.link, self.input, self.output) {
                Err(error) if self.chain.publishes() => return Err(Unpublished(error).into()),
                made => self.runner = Some(made?),
            },
        }
        for note in self.runner.iter().flat_map(|runner| runner.notes()) {
            if self.noted.insert(note.clone()) {
                output::note(format_args!("note: {}", output::escaped(note)));
            }
        }
        let texture = |of: Shape| match self.exact {
            true => self.graphics.exact_texture(format(of.precision), of.width, of.height, self.route),
            false => self.graphics.texture(format(of.precision), of.width, of.height, self.route),
        };
        let Form { yuv, coded, .. } = self.form;
        let conversion = |yuv, of: Shape, coded| {
            Conversion::new(&self.graphics, yuv, (format(of.precision), [of.width, of.height]), coded)
        };
        let unpacking = yuv.map(|yuv| conversion(yuv, from, None)).transpose()?;
        let packing = yuv.filter(|_| coded.is_some()).map(|yuv| conversion(yuv, to, coded)).transpose()?;
        Ok(Textures { shape: from, input: texture(from)?, output: texture(to)?, unpacking, packing })
    }
}

fn is_invisible(shape: Shape, texels: &[u8]) -> bool {
    let bytes = format(shape.precision).texel_bytes() as usize;
    let is_zero = |bytes: &[u8]| bytes.iter().all(|byte| *byte == 0);
    texels.chunks(bytes).all(|texel| is_zero(&texel[bytes / 4 * 3..])) && !is_zero(texels)
}

fn runner_of(chain: &Chain, link: &mut Link, input: Plane, output: Plane) -> planelink::Result<Runner> {
    // SAFETY: whoever names a kernel or a model vouches for it, as for any program that they run.
    unsafe { Runner::new(link, chain, Planes::new(input, output)) }
}

fn planes(link: &mut Link, precision: Precision, exact: bool) -> planelink::Result<(Plane, Plane)> {
    let input = link.plane(PlaneDesc::input("colour", format(precision), 1, 1).exact(exact))?;
    Ok((input, link.plane(PlaneDesc::output("output", format(precision), 1, 1).exact(exact))?))
}

/// Never sRGB, so that a kernel sees the stored values.
fn format(precision: Precision) -> Format {
    match precision {
        Precision::U8 => Format::Rgba8Unorm,
        Precision::U16 => Format::Rgba16Unorm,
        Precision::F16 => Format::Rgba16Float,
        Precision::F32 => Format::Rgba32Float,
    }
}
