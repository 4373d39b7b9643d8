//! A user's kernel, from its source or its compiled module.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use planelink::{Argument, Launch, Link, Module, Result, Step, driver::decode_text};

use crate::{Description, Input, Planes, declarations, invalid, scope::Scopes};

/// The largest file that is read as a kernel.
const MOST_BYTES: u64 = 1 << 30;
/// The sizes of a `pl_plane` and of a `pl_frame`.
const PLANE_BYTES: u32 = 56;
const FRAME_BYTES: u32 = 1296;

#[derive(Clone, Debug)]
pub struct Kernel {
    path: PathBuf,
    entry: String,
    pub source: Option<Arc<str>>,
    /// Clones share it, so that a source is compiled once.
    module: Arc<OnceLock<Module>>,
    declares_inputs: bool,
}

impl Kernel {
    pub fn open(path: &Path, entry: &str) -> Result<(Self, Description)> {
        let file = path.metadata().map_err(invalid)?;
        if !file.is_file() {
            return Err(invalid("not a regular file"));
        }
        if file.len() > MOST_BYTES {
            return Err(invalid("a kernel's file has at most 1 GiB"));
        }
        let bytes = std::fs::read(path).map_err(invalid)?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let source: Option<Arc<str>> = (extension == "cu" || extension == "hip").then(|| decode_text(&bytes).into());
        let (module, (description, declares_inputs)) = match &source {
            Some(source) => (OnceLock::new(), declarations::read(source)?),
            None => (Module::new(&bytes)?.into(), (declarations::undeclared(), false)),
        };
        let (path, entry, module) = (path.to_owned(), entry.to_owned(), Arc::new(module));
        Ok((Self { path, entry, source, module, declares_inputs }, description))
    }

    pub fn compile(&self, link: &Link) -> Result<&Module> {
        if let Some(module) = self.module.get() {
            return Ok(module);
        }
        let module = link.compile(&self.path.to_string_lossy(), self.source.as_deref().unwrap_or_default())?;
        Ok(self.module.get_or_init(|| module))
    }

    /// An entry that is only the file's name stands for the file's one kernel.
    ///
    /// # Safety
    /// As for [`Module::parameter_bytes`].
    unsafe fn entry_in(&self, module: &Module) -> Result<String> {
        let is_unnamed = self.path.file_stem().is_some_and(|stem| stem.to_string_lossy() == self.entry);
        // SAFETY: the caller's promise.
        let entries = if is_unnamed { unsafe { module.entries() }?.unwrap_or_default() } else { Vec::new() };
        Ok(if let [only] = &entries[..] { only } else { &self.entry }.clone())
    }

    /// # Safety
    /// As for [`Module::parameter_bytes`].
    pub unsafe fn runs_inline(&self, link: &Link) -> bool {
        // SAFETY: the caller's promise.
        let launch = self.compile(link).and_then(|module| Ok(Launch::new(module, &unsafe { self.entry_in(module) }?)));
        launch.is_ok_and(|launch| link.allows_inline(&launch).is_ok())
    }

    /// A kernel that does not name its inputs takes as many as it has parameters for.
    ///
    /// # Safety
    /// As for [`Module::parameter_bytes`].
    pub unsafe fn step(&self, link: &Link, description: &Description, planes: Planes, scopes: &Scopes) -> Result<Step> {
        let module = self.compile(link)?;
        // SAFETY: the caller's promise.
        let entry = unsafe { self.entry_in(module) }?;
        // SAFETY: as above.
        let sizes = unsafe { module.parameter_bytes(&entry) }?.unwrap_or_default();
        let further = sizes.iter().filter(|bytes| **bytes == PLANE_BYTES).count().saturating_sub(2);
        let inputs =
            if self.declares_inputs { &description.inputs[..] } else { &Input::ALL[..further.min(Input::ALL.len())] };
        let mut launch = Launch::new(module, &entry).over(planes.output).argument(planes.colour);
        for input in inputs {
            launch = launch.argument(planes.require(*input)?);
        }
        let defaults = Vec::from_iter(description.values.iter().map(|value| (value.name.clone(), value.default)));
        let frame = (sizes.last() == Some(&FRAME_BYTES)).then(|| Argument::frame_in(&scopes.0, &defaults));
        Ok(frame.into_iter().fold(launch.argument(planes.output), Launch::argument).into())
    }
}
