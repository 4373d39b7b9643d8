//! A link with the user's work on it, for frames of one format.

use planelink::{Error, Format, Link, Options, Plane, PlaneDesc, Result, Work};
use planelink_effects::{Loaded, Planes};

use crate::{Job, Settings};

/// More than a swapchain has images, so that the link is never what holds a program back.
const FRAMES_IN_FLIGHT: usize = 8;

/// The frames that a program has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Tells one queue from another.
    pub queue: u64,
    /// Of both planes.
    pub format: Format,
    /// The width and height of the colour, and of the output.
    pub sizes: [[u32; 2]; 2],
}

/// Work that is ready for frames.
#[allow(missing_docs)]
pub struct Runner {
    pub work: Work,
    pub link: Link,
    /// The colour and the output.
    pub planes: [Plane; 2],
    shape: Shape,
    /// A model's work suits one size.
    can_resize: bool,
    sets_time: bool,
}

impl Runner {
    pub(crate) fn options(settings: &Settings) -> Options {
        Options::new().compute(settings.compute).route(settings.route).frames_in_flight(FRAMES_IN_FLIGHT)
    }

    /// `loaded` has the effect from the last time, if its file has not changed since.
    pub(crate) fn new(mut link: Link, shape: Shape, settings: &Settings, loaded: &mut Option<Loaded>) -> Result<Self> {
        let [[width, height], [full_width, full_height]] = shape.sizes;
        let colour = link.plane(PlaneDesc::input("colour", shape.format, width, height))?;
        let output = link.plane(PlaneDesc::output("output", shape.format, full_width, full_height))?;
        link.set_value("time", 0f32)?;
        link.set_value("colour_space", 0f32)?;
        settings.values.iter().try_for_each(|setting| link.set_value(&setting.name, setting.value))?;
        let work = match &settings.job {
            Job::Publish(name) => link.publish(name, &[colour, output], settings.mode)?,
            Job::Effect(effect) => {
                let named = |error: Error| match effect
                    .path()
                    .is_some_and(|path| error.to_string().starts_with(&*path.to_string_lossy()))
                {
                    true => error,
                    false => Error::new(error.kind(), format!("{effect}: {error}")),
                };
                let own = loaded.take().map_or_else(|| effect.load(&link), Ok).map_err(named)?;
                // SAFETY: whoever names a kernel or a model vouches for it, as for any program that they run.
                unsafe { loaded.insert(own).work(&mut link, Planes::new(colour, output)) }.map_err(named)?
            }
        };
        let can_resize = loaded.as_ref().is_none_or(|loaded| loaded.model().is_none());
        let sets_time = settings.values.iter().all(|setting| setting.name != "time");
        Ok(Self { work, link, planes: [colour, output], shape, can_resize, sets_time })
    }

    /// Makes it serve this shape, if that is quick.
    pub(crate) fn adapt(&mut self, shape: Shape) -> bool {
        if self.shape != shape && self.can_resize && (Shape { sizes: shape.sizes, ..self.shape }) == shape {
            let mut sizes = self.planes.into_iter().zip(shape.sizes);
            let is_resized = sizes.all(|(plane, [width, height])| self.link.resize(plane, width, height).is_ok());
            self.shape.sizes = if is_resized { shape.sizes } else { Default::default() };
        }
        self.shape == shape
    }

    /// Sets the values that every frame brings.
    pub fn set_values(&mut self, seconds: f32, colour_space: f32) -> Result<()> {
        if self.sets_time {
            self.link.set_value("time", seconds)?;
        }
        self.link.set_value("colour_space", colour_space)
    }
}
