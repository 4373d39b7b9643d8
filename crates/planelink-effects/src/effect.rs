//! An effect as a user names it.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use planelink::{Error, Result};

use crate::invalid;

const KERNEL_ENDINGS: [&str; 7] = ["cu", "hip", "ptx", "cubin", "fatbin", "hsaco", "co"];

/// An effect. As text it is `copy`, `upscale`, `edge-upscale`, `sharpen`, `temporal`, `FILE:ENTRY` or `FILE.plmodel`.
/// `blur.cu` alone is `blur.cu:blur`.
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
    /// The [`temporal`](crate::temporal) upscaler.
    Temporal,
    /// A kernel that takes `(pl_plane in, pl_plane out)` and perhaps a `pl_frame`, with a thread for each output texel.
    /// Between the two it can take the depth, then the motion, and then the exposure.
    Kernel {
        /// A `.cu` or `.hip` source, or anything that [`Module::new`](planelink::Module::new) takes.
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
        let ends_in = |ending: &str| Path::new(text).extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
        match (&*text.trim().to_ascii_lowercase(), text.rsplit_once(':')) {
            ("copy", _) => Ok(Self::Copy),
            ("upscale", _) => Ok(Self::Upscale),
            ("edge-upscale" | "edge_upscale", _) => Ok(Self::EdgeUpscale),
            ("sharpen", _) => Ok(Self::Sharpen),
            ("temporal", _) => Ok(Self::Temporal),
            _ if ends_in("plmodel") => Ok(Self::Model(text.into())),
            _ if KERNEL_ENDINGS.into_iter().any(ends_in) => {
                let entry = Path::new(text).file_stem().unwrap_or_default().to_string_lossy().into_owned();
                Ok(Self::Kernel { path: text.into(), entry })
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
            _ => Err(invalid(
                "expected copy, upscale, edge-upscale, sharpen, temporal or FILE:ENTRY, such as blur.cu:blur",
            )),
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

impl Effect {
    /// The file that it comes from, unless it is built in.
    #[doc(hidden)]
    pub fn path(&self) -> Option<&Path> {
        if let Self::Kernel { path, .. } | Self::Model(path) = self { Some(path) } else { None }
    }

    /// The same, with its file's path taken from `folder` if that is relative.
    #[must_use]
    #[doc(hidden)]
    pub fn within(mut self, folder: &Path) -> Self {
        if let Self::Kernel { path, .. } | Self::Model(path) = &mut self {
            *path = folder.join(&path);
        }
        self
    }

    /// Whether its output must have the size of its input.
    #[doc(hidden)]
    pub fn keeps_size(&self) -> bool {
        matches!(self, Self::Copy | Self::Sharpen)
    }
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
        assert_eq!("a:b/blur.CU".parse::<Effect>().unwrap(), "a:b/blur.CU:blur".parse().unwrap());
        for text in [r"C:\k.txt", "k.cu:", ":blur", "blur"] {
            assert!(text.parse::<Effect>().is_err(), "{text}");
        }
    }
}
