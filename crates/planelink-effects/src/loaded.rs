//! The work that an effect becomes. Every source of frames gets its work here.

use planelink::{Error, Link, Plane, Result, Work};
use planelink_model::Model;

use crate::{Effect, Planes, kernel::Kernel, temporal};

/// An effect whose file, if it has one, has been read and compiled for a link's back end.
#[derive(Clone, Debug)]
pub struct Loaded {
    effect: Effect,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    Plain(fn(&mut Link, Plane, Plane) -> Result<Work>),
    Temporal,
    Kernel(Kernel),
    Model(Model),
}

impl Effect {
    /// Reads and compiles what the effect needs. That is slow, so it is apart from [`Loaded::work`].
    ///
    /// The errors of both start with the effect's name.
    pub fn load(&self, link: &Link) -> Result<Loaded> {
        let kind = match self {
            Self::Copy => Kind::Plain(crate::copy),
            Self::Upscale => Kind::Plain(crate::upscale),
            Self::EdgeUpscale => Kind::Plain(crate::edge_upscale),
            Self::Sharpen => Kind::Plain(crate::sharpen),
            Self::Temporal => Kind::Temporal,
            Self::Kernel { path, entry } => {
                Kind::Kernel(Kernel::read(path, entry, link).map_err(|error| self.name_in(&error))?)
            }
            Self::Model(path) => {
                let model = Model::open(path)?;
                model.runs_on(link).map_err(|error| self.name_in(&error))?;
                Kind::Model(model)
            }
        };
        Ok(Loaded { effect: self.clone(), kind })
    }

    fn name_in(&self, error: &Error) -> Error {
        Error::new(error.kind(), format!("{self}: {error}"))
    }
}

impl Loaded {
    /// The text of a kernel that was compiled from source.
    #[doc(hidden)]
    pub fn source(&self) -> Option<&str> {
        if let Kind::Kernel(kernel) = &self.kind { kernel.source.as_deref() } else { None }
    }

    /// The model, if it is one. Its work suits the planes' sizes when it is made, and is made again for others.
    pub fn model(&self) -> Option<&Model> {
        if let Kind::Model(model) = &self.kind { Some(model) } else { None }
    }

    /// Makes the effect's work on these planes.
    ///
    /// # Safety
    /// A kernel or a model from a file is sound, as for [`Link::kernels`]. The built-in effects are.
    pub unsafe fn work(&self, link: &mut Link, planes: Planes) -> Result<Work> {
        let work = match &self.kind {
            Kind::Plain(work) => work(link, planes.colour, planes.output),
            Kind::Temporal => temporal::work(link, planes),
            // SAFETY: the caller's promise.
            Kind::Kernel(kernel) => unsafe { kernel.work(link, planes) },
            Kind::Model(model) => {
                let summary = model.summary();
                let for_colour = if let [input] = &summary.inputs[..] { &*input.name } else { "colour" };
                let mut named = vec![(&*summary.outputs[0].name, planes.output), (for_colour, planes.colour)];
                named.extend(planes.further_inputs().into_iter().filter_map(|(name, plane)| Some((name, plane?))));
                // SAFETY: the caller's promise.
                unsafe { model.work(link, &named) }
            }
        };
        work.map_err(|error| self.effect.name_in(&error))
    }
}
