//! An effect as a user names it, and the work that it becomes.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use planelink::{Error, ErrorKind, Launch, Link, Module, Plane, Result, Work};
use planelink_model::Model;

use crate::{Planes, temporal};

/// The largest file that is read as a kernel.
const MOST_BYTES: u64 = 1 << 30;
/// The size of a `pl_plane`.
const PLANE_BYTES: u32 = 56;

/// An effect. As text it is `copy`, `upscale`, `edge-upscale`, `sharpen`, `temporal`, `FILE:ENTRY` or `FILE.plmodel`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// [`copy`](crate::copy).
    Copy,
    /// [`upscale`](crate::upscale).
    Upscale,
    /// [`edge_upscale`](crate::edge_upscale).
    EdgeUpscale,
    /// [`sharpen`](crate::sharpen).
    Sharpen,
    /// The [`temporal`] upscaler.
    Temporal,
    /// A kernel that takes `(pl_plane in, pl_plane out)` and perhaps a `pl_frame`, with a thread for each output texel.
    /// Between the two it can take the depth, then the motion, and then the exposure.
    Kernel {
        /// A `.cu` or `.hip` source, or anything that [`Module::new`] takes.
        path: PathBuf,
        /// The kernel's name.
        entry: String,
    },
    /// A recorded network. It gets the planes named `colour`, `depth`, `motion` and `exposure`, or the colour if it has
    /// one input.
    Model(PathBuf),
}

impl FromStr for Effect {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (&*text.trim().to_ascii_lowercase(), text.rsplit_once(':')) {
            ("copy", _) => Ok(Self::Copy),
            ("upscale", _) => Ok(Self::Upscale),
            ("edge-upscale" | "edge_upscale", _) => Ok(Self::EdgeUpscale),
            ("sharpen", _) => Ok(Self::Sharpen),
            ("temporal", _) => Ok(Self::Temporal),
            _ if Path::new(text).extension().is_some_and(|ending| ending.eq_ignore_ascii_case("plmodel")) => {
                Ok(Self::Model(text.into()))
            }
            // The colon of C:\blur.cu starts no entry.
            (_, Some((path, entry))) if !path.is_empty() && !entry.is_empty() && !entry.contains(['/', '\\']) => {
                // The entry of blur.cu:filters::blur has a namespace.
                let mut start = path.len();
                while let Some(outer) = text[..start].strip_suffix(':').and_then(|rest| rest.rfind(':')) {
                    start = outer;
                }
                Ok(Self::Kernel { path: text[..start].into(), entry: text[start + 1..].to_owned() })
            }
            _ => Err(invalid("expected copy, upscale, edge-upscale, sharpen or FILE:ENTRY, such as blur.cu:blur")),
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Copy => out.write_str("copy"),
            Self::Upscale => out.write_str("upscale"),
            Self::EdgeUpscale => out.write_str("edge-upscale"),
            Self::Sharpen => out.write_str("sharpen"),
            Self::Temporal => out.write_str("temporal"),
            Self::Kernel { path, entry } => write!(out, "{}:{entry}", path.display()),
            Self::Model(path) => path.display().fmt(out),
        }
    }
}

/// An effect whose file, if it has one, has been read and compiled for a link's back end.
#[derive(Clone, Debug)]
pub struct Loaded(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Plain(fn(&mut Link, Plane, Plane) -> Result<Work>),
    Temporal,
    Kernel { launch: Launch, further_inputs: usize, source: Option<String> },
    Model(Model),
}

impl Effect {
    /// The file that it comes from, unless it is built in.
    pub fn path(&self) -> Option<&Path> {
        if let Self::Kernel { path, .. } | Self::Model(path) = self { Some(path) } else { None }
    }

    /// The same, with its file's path taken from `folder` if that is relative.
    #[must_use]
    pub fn within(mut self, folder: &Path) -> Self {
        if let Self::Kernel { path, .. } | Self::Model(path) = &mut self {
            *path = folder.join(&path);
        }
        self
    }

    /// Whether its output must have the size of its input.
    pub fn keeps_size(&self) -> bool {
        matches!(self, Self::Copy | Self::Sharpen)
    }

    /// Reads and compiles what the effect needs. That is slow, so it is apart from [`Loaded::work`].
    pub fn load(&self, link: &Link) -> Result<Loaded> {
        Ok(Loaded(match self {
            Self::Copy => Kind::Plain(crate::copy),
            Self::Upscale => Kind::Plain(crate::upscale),
            Self::EdgeUpscale => Kind::Plain(crate::edge_upscale),
            Self::Sharpen => Kind::Plain(crate::sharpen),
            Self::Temporal => Kind::Temporal,
            Self::Model(path) => Kind::Model(Model::open(path)?),
            Self::Kernel { path, entry } => {
                let (module, source) = read_module(path, link)?;
                let sizes = module.parameter_sizes(entry).unwrap_or_default();
                let further_inputs = sizes.iter().filter(|size| **size == PLANE_BYTES).count().saturating_sub(2);
                Kind::Kernel { launch: Launch::new(&module, entry), further_inputs, source }
            }
        }))
    }
}

impl Loaded {
    /// The text of a kernel that was compiled from source.
    pub fn source(&self) -> Option<&str> {
        if let Kind::Kernel { source, .. } = &self.0 { source.as_deref() } else { None }
    }

    /// The model, if it is one. Its work suits the planes' sizes when it is made, and is made again for others.
    pub fn model(&self) -> Option<&Model> {
        if let Kind::Model(model) = &self.0 { Some(model) } else { None }
    }

    /// Makes the effect's work on these planes.
    ///
    /// # Safety
    /// A kernel or a model from a file is sound, as for [`Link::kernels`]. The built-in effects are.
    pub unsafe fn work(&self, link: &mut Link, planes: Planes) -> Result<Work> {
        let Planes { colour, output, .. } = planes;
        match &self.0 {
            Kind::Plain(work) => work(link, colour, output),
            Kind::Temporal => temporal::work(link, planes),
            Kind::Model(model) => {
                let summary = model.summary();
                let for_colour = if let [input] = &summary.inputs[..] { &*input.name } else { "colour" };
                let named = [(&*summary.outputs[0].name, output), (for_colour, colour)];
                let mut named = named.to_vec();
                planes.further_inputs().for_each(|input| named.push(input));
                // SAFETY: the caller's promise.
                unsafe { model.work(link, &named) }
            }
            Kind::Kernel { launch, further_inputs, .. } => {
                let inputs = [colour].into_iter().chain(planes.further_inputs().take(*further_inputs).map(|own| own.1));
                let launch = inputs.fold(launch.clone().over(output), Launch::argument);
                // SAFETY: the caller's promise.
                unsafe { link.kernels([launch.argument(output).frame_if_taken()]) }
            }
        }
    }
}

fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorKind::Invalid, why.to_string())
}

fn read_module(path: &Path, link: &Link) -> Result<(Module, Option<String>)> {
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
    if extension != "cu" && extension != "hip" {
        let is_marked = encoding_rs::Encoding::for_bom(&bytes).is_some();
        return Ok((if is_marked { Module::new(text().as_bytes()) } else { Module::new(&bytes) }?, None));
    }
    let source = text().into_owned();
    Ok((link.compile(&path.to_string_lossy(), &source)?, Some(source)))
}

#[cfg(test)]
mod tests {
    use super::Effect;

    #[test]
    fn the_entry_follows_the_last_single_colon() {
        for (path, entry) in [(r"C:\k.cu", "blur"), ("a:b/k.cu", "outer::inner::blur")] {
            let effect = format!("{path}:{entry}").parse::<Effect>().unwrap();
            assert_eq!(effect, Effect::Kernel { path: path.into(), entry: entry.into() });
        }
        for text in [r"C:\k.cu", "k.cu", "k.cu:", ":blur", "blur"] {
            assert!(text.parse::<Effect>().is_err(), "{text}");
        }
    }
}
