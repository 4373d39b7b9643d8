//! An effect that has been read, and the steps that it becomes.

use std::{path::PathBuf, sync::Arc};

use planelink::{Error, Link, Result, Step, Work, driver::included_files};
use planelink_model::Model;

use crate::{
    Description, Effect, Planes, Sizing,
    built_in::{self, Filter},
    invalid,
    kernel::Kernel,
    model, portable,
    scope::Scopes,
    shader,
    table::Table,
    temporal,
};

/// An effect whose file, if it has one, has been read.
#[derive(Clone)]
pub struct Loaded {
    effect: Effect,
    description: Description,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Filter(&'static Filter),
    Temporal,
    Kernel(Kernel),
    Shader(Arc<planelink_mpv::File>),
    Table(Arc<Table>),
    Model(Model),
    Consumer,
}

/// What one or more effects do on their planes.
#[derive(Default)]
pub(crate) struct Steps {
    pub steps: Vec<Step>,
    /// Why they are faster on a stream, though they could run inline.
    pub why_stream: Option<String>,
}

impl Effect {
    /// Reads the effect's file and its description, which needs no GPU. Errors start with the effect's name.
    pub fn open(&self) -> Result<Loaded> {
        let filter = |filter: &'static Filter| (Kind::Filter(filter), (filter.describe)());
        let (kind, description) = match self {
            Self::Copy => filter(&built_in::COPY),
            Self::Upscale => filter(&built_in::UPSCALE),
            Self::EdgeUpscale => filter(&built_in::EDGE_UPSCALE),
            Self::Sharpen => filter(&built_in::SHARPEN),
            Self::Temporal => (Kind::Temporal, temporal::describe()),
            Self::Kernel { path, entry } => {
                let (kernel, description) = Kernel::open(path, entry).map_err(|error| self.name_in(&error))?;
                (Kind::Kernel(kernel), description)
            }
            Self::Shader(path) if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("cube")) => {
                let (table, description) = Table::open(path).map_err(|error| self.name_in(&error))?;
                (Kind::Table(table.into()), description)
            }
            Self::Shader(path) => {
                let (file, description) = shader::open(path).map_err(|error| self.name_in(&error))?;
                (Kind::Shader(file), description)
            }
            Self::Model(path) => {
                let model = Model::open(path)?;
                (Kind::Model(model.clone()), model::describe(&model)?)
            }
            Self::Publish { .. } => {
                let about = "Hands each frame to another process.";
                (Kind::Consumer, Description { takes_any_value: true, ..Description::new(about, Sizing::Unstated) })
            }
        };
        Ok(Loaded { effect: self.clone(), description, kind })
    }

    /// [Opens](Self::open) the effect, and [compiles](Loaded::compile) it for the link.
    pub fn load(&self, link: &Link) -> Result<Loaded> {
        let loaded = self.open()?;
        loaded.compile(link).map(|()| loaded)
    }

    pub(crate) fn name_in(&self, error: &Error) -> Error {
        Error::new(error.kind(), format!("{self}: {error}"))
    }
}

impl Loaded {
    /// What it was opened from.
    pub fn effect(&self) -> &Effect {
        &self.effect
    }

    /// What it takes, and what it gives.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The model, if it is one. Its work suits the planes' sizes when it is made, and is made again for others.
    pub fn model(&self) -> Option<&Model> {
        if let Kind::Model(model) = &self.kind { Some(model) } else { None }
    }

    /// The files that it was read from: its own, those that a source includes, and those with a network's weights.
    pub fn files(&self) -> Vec<PathBuf> {
        let Some(path) = self.effect.path() else { return Vec::new() };
        let further = match &self.kind {
            Kind::Kernel(Kernel { source: Some(source), .. }) => included_files(path, source),
            Kind::Model(model) => model.network().map_or(Vec::new(), |network| network.weight_files().to_vec()),
            _ => Vec::new(),
        };
        [vec![path.to_owned()], further].concat()
    }

    /// Whether it is made of shaders alone, unless a back end or a route is forced.
    pub fn has_only_shaders(&self) -> bool {
        match &self.kind {
            Kind::Kernel(_) | Kind::Consumer => false,
            Kind::Model(model) => model.network().is_some(),
            _ => true,
        }
    }

    pub(crate) fn shader(&self) -> Option<&planelink_mpv::File> {
        if let Kind::Shader(file) = &self.kind { Some(file) } else { None }
    }

    /// Compiles a kernel's source for the link's back end, and checks that the link can run a model. That is slow, so
    /// it is apart from [`work`](Self::work). The effect and its clones then serve links with that back end.
    pub fn compile(&self, link: &Link) -> Result<()> {
        let compiled = match &self.kind {
            Kind::Kernel(kernel) => kernel.compile(link).map(drop),
            Kind::Shader(_) | Kind::Table(_) => link.shader_support().map(drop),
            Kind::Model(model) => model.runs_on(link),
            _ => Ok(()),
        };
        compiled.map_err(|error| self.effect.name_in(&error))
    }

    /// Makes the effect's work on these planes.
    ///
    /// # Safety
    /// A shader, a kernel or a model from a file is sound, as for [`Link::kernels`]. The built-in effects are.
    pub unsafe fn work(&self, link: &mut Link, planes: Planes) -> Result<Work> {
        if let Kind::Temporal = self.kind {
            temporal::set_defaults(link)?;
        }
        // SAFETY: the caller's promise.
        unsafe { self.steps(link, planes, &Scopes::default())?.work(link).map_err(|error| self.effect.name_in(&error)) }
    }

    /// # Safety
    /// As for [`work`](Self::work).
    pub(crate) unsafe fn steps(&self, link: &mut Link, planes: Planes, scopes: &Scopes) -> Result<Steps> {
        let plain = |steps| Steps { steps, why_stream: None };
        let steps = match &self.kind {
            Kind::Filter(filter) => {
                filter.step(link, [planes.colour, planes.output], scopes).map(|step| plain(vec![step]))
            }
            Kind::Temporal => temporal::steps(link, planes, scopes).map(plain),
            Kind::Kernel(kernel) => {
                // SAFETY: the caller's promise.
                unsafe { kernel.step(link, &self.description, planes, scopes) }.map(|step| plain(vec![step]))
            }
            Kind::Shader(file) => shader::steps(link, &[(file, scopes)], planes).map(|(steps, _)| plain(steps)),
            Kind::Table(table) => table.step(planes).map(|step| plain(vec![step])),
            Kind::Model(model) => {
                (self.description.inputs.iter().try_for_each(|input| planes.require(*input).map(drop)))
                    .and_then(|()| model::steps(model, link, planes, scopes))
                    .map(|(steps, why_stream)| Steps { steps, why_stream })
            }
            Kind::Consumer => Err(invalid("another process has no steps; put it in a chain")),
        };
        steps.map_err(|error| self.effect.name_in(&error))
    }

    pub(crate) fn note(&self, input: [u32; 2]) -> Option<String> {
        Some(format!("{}: {}", self.effect, model::note(self.model()?, input)?))
    }

    /// The size that it gives an input of this size, unless another is asked of it.
    pub(crate) fn output_size(&self, input: [u32; 2]) -> Result<[u32; 2]> {
        if let Kind::Model(model) = &self.kind { model::output_size(model, input) } else { Ok(input) }
    }

    /// # Safety
    /// As for [`work`](Self::work).
    pub(crate) unsafe fn runs_inline(&self, link: &Link, input: [u32; 2]) -> bool {
        match &self.kind {
            Kind::Filter(_) | Kind::Temporal => portable::runs_inline(link),
            // SAFETY: the caller's promise.
            Kind::Kernel(kernel) => unsafe { kernel.runs_inline(link) },
            Kind::Model(model) => model::runs_inline(model, link, input),
            Kind::Shader(_) | Kind::Table(_) => true,
            Kind::Consumer => false,
        }
    }

    /// Whether its steps have memory for the planes' sizes, and so must be made again for others.
    pub(crate) fn has_sized_memory(&self) -> bool {
        matches!(self.kind, Kind::Temporal | Kind::Shader(_) | Kind::Model(_))
    }

    /// Whether it may read a value that it does not declare. A source must at least have the name in it.
    pub(crate) fn may_read(&self, name: &str) -> bool {
        match &self.kind {
            Kind::Kernel(Kernel { source: Some(source), .. }) => source.contains(&format!("\"{name}\"")),
            _ => self.description.takes_any_value,
        }
    }
}

impl Steps {
    /// # Safety
    /// As for [`Link::program`].
    pub unsafe fn work(self, link: &mut Link) -> Result<Work> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.why_stream {
                Some(reason) => link.program_on_stream(self.steps, &reason),
                None => link.program(self.steps),
            }
        }
    }
}

impl std::fmt::Debug for Loaded {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("Loaded").field(&self.effect).finish()
    }
}
