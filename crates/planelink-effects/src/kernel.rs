//! A user's kernel, which gets the arguments that its parameters ask for.

use std::path::Path;

use planelink::{Argument, Launch, Link, Module, Result, Work};

use crate::{Planes, invalid};

/// The largest file that is read as a kernel.
const MOST_BYTES: u64 = 1 << 30;
/// The sizes of a `pl_plane` and of a `pl_frame`.
const PLANE_BYTES: u32 = 56;
const FRAME_BYTES: u32 = 1296;

#[derive(Clone, Debug)]
pub struct Kernel {
    module: Module,
    entry: String,
    pub source: Option<String>,
}

impl Kernel {
    pub fn read(path: &Path, entry: &str, link: &Link) -> Result<Self> {
        let file = path.metadata().map_err(invalid)?;
        if !file.is_file() {
            return Err(invalid("not a regular file"));
        }
        if file.len() > MOST_BYTES {
            return Err(invalid("a kernel's file has at most 1 GiB"));
        }
        let bytes = std::fs::read(path).map_err(invalid)?;
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let text = || encoding_rs::UTF_8.decode(&bytes).0;
        let source = (extension == "cu" || extension == "hip").then(|| text().into_owned());
        let module = match &source {
            Some(source) => link.compile(&path.to_string_lossy(), source),
            None if encoding_rs::Encoding::for_bom(&bytes).is_some() => Module::new(text().as_bytes()),
            None => Module::new(&bytes),
        };
        Ok(Self { module: module?, entry: entry.to_owned(), source })
    }

    /// # Safety
    /// As for [`Link::kernels`].
    pub unsafe fn work(&self, link: &mut Link, planes: Planes) -> Result<Work> {
        // SAFETY: the caller's promise.
        let sizes = unsafe { self.module.parameter_bytes(&self.entry) }?.unwrap_or_default();
        let further = sizes.iter().filter(|bytes| **bytes == PLANE_BYTES).count().saturating_sub(2);
        let mut launch = Launch::new(&self.module, &self.entry).over(planes.output).argument(planes.colour);
        for (name, plane) in planes.further_inputs().into_iter().take(further) {
            let absent =
                || invalid(format!("it takes a renderer's {name} after the colour, and these frames have none"));
            launch = launch.argument(plane.ok_or_else(absent)?);
        }
        let frame = (sizes.last() == Some(&FRAME_BYTES)).then(Argument::frame);
        // SAFETY: the caller's promise.
        unsafe { link.kernels([frame.into_iter().fold(launch.argument(planes.output), Launch::argument)]) }
    }
}
