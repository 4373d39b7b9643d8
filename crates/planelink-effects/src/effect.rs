//! An effect as a user names it.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use planelink::{Error, Result, publish::Mode};

use crate::{invalid, path_as_text, path_from_text};

const KERNEL_ENDINGS: [&str; 7] = ["cu", "hip", "ptx", "cubin", "fatbin", "hsaco", "co"];
const SHADER_ENDINGS: [&str; 3] = ["glsl", "hook", "cube"];
const SHADER: &str = "shader:";
const MODEL: &str = "model:";
const PUBLISH: &str = "publish:";

/// An effect. As text it is `copy`, `upscale`, `edge-upscale`, `sharpen`, `temporal`, `FILE:ENTRY`, or a file
/// that ends in `.glsl`, `.hook`, `.cube`, `.onnx` or `.plmodel`.
/// `blur.cu` alone is the file's only kernel, or else `blur.cu:blur`.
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
    /// A shader in mpv's format, or a colour table if the name ends in `.cube`. Neighbouring shaders of a chain share one
    /// run through mpv's stages.
    Shader(PathBuf),
    /// An ONNX network or a recording. It gets the planes named `colour`, `depth`, `motion` and `exposure`. If no input is
    /// named `colour`, the first gets the colour.
    Model(PathBuf),
    /// Another process, which connects by this name. Only a [`Runner`](crate::Runner) has a use for it.
    Publish {
        /// The name of the link.
        name: String,
        /// Which frames the process gets.
        mode: Mode,
    },
}

impl FromStr for Effect {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let ends_in =
            |ending: &str| Path::new(text).extension().is_some_and(|found| found.eq_ignore_ascii_case(ending));
        match (&*text.trim().to_ascii_lowercase(), text.rsplit_once(':')) {
            ("copy", _) => Ok(Self::Copy),
            ("upscale", _) => Ok(Self::Upscale),
            ("edge-upscale" | "edge_upscale", _) => Ok(Self::EdgeUpscale),
            ("sharpen", _) => Ok(Self::Sharpen),
            ("temporal", _) => Ok(Self::Temporal),
            _ if ends_in("onnx") || ends_in("plmodel") => Ok(Self::Model(text.into())),
            _ if SHADER_ENDINGS.into_iter().any(ends_in) => Ok(Self::Shader(text.into())),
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
            Self::Shader(path) | Self::Model(path) => path.display().fmt(out),
            Self::Publish { name, .. } => write!(out, "{PUBLISH}{name}"),
        }
    }
}

impl Effect {
    /// Those that need no file.
    pub const BUILT_IN: [Self; 5] = [Self::Copy, Self::Upscale, Self::EdgeUpscale, Self::Sharpen, Self::Temporal];

    /// Reads effects with `;` between them, where `;;` stands for a semicolon in a file's name.
    ///
    /// In a list, `shader:FILE` and `model:FILE` are those whatever their endings, and `publish:NAME` is another process.
    /// A file can be given as a `file://` URL, which can name any path.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let parse = |item: &str| match (item.strip_prefix(MODEL), item.strip_prefix(PUBLISH)) {
            (Some(path), _) => Ok(Self::Model(path.into())),
            _ if let Some(path) = item.strip_prefix(SHADER) => Ok(Self::Shader(path.into())),
            (_, Some(name)) => Ok(Self::Publish { name: name.to_owned(), mode: Mode::EveryFrame }),
            _ => item.parse().map_err(|error| invalid(format!("{item:?}: {error}"))),
        };
        let text = text.replace(";;", "\0");
        let items = text.split(';').map(str::trim).filter(|item| !item.is_empty());
        items
            .map(|item| Ok(parse(&item.replace('\0', ";"))?.with_path(|path| path_from_text(&path.to_string_lossy()))))
            .collect()
    }

    /// The text from which [`parse_list`](Self::parse_list) reads these.
    pub fn to_list(effects: &[Self]) -> String {
        let item = |effect: &Self| match effect {
            Self::Shader(_) => format!("{SHADER}{effect}"),
            Self::Model(_) => format!("{MODEL}{effect}"),
            _ => effect.to_string(),
        };
        Vec::from_iter(
            effects
                .iter()
                .map(|effect| item(&effect.clone().with_path(|path| path_as_text(path).into())).replace(';', ";;")),
        )
        .join("; ")
    }

    /// The short name by which a value is addressed to it: a built-in effect's own, a kernel's entry, or the name of a
    /// shader's or a model's file without its ending.
    pub fn label(&self) -> String {
        match self {
            Self::Kernel { entry, .. } => entry.clone(),
            Self::Shader(path) | Self::Model(path) => {
                path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
            }
            _ => self.to_string(),
        }
    }

    /// The file that it comes from, unless it is built in.
    pub fn path(&self) -> Option<&Path> {
        if let Self::Kernel { path, .. } | Self::Shader(path) | Self::Model(path) = self { Some(path) } else { None }
    }

    /// The same, with its file's path taken from `folder` if that is relative.
    #[must_use]
    pub fn within(self, folder: &Path) -> Self {
        self.with_path(|path| folder.join(path))
    }

    /// The same, with another path for its file.
    #[must_use]
    pub fn with_path(mut self, change: impl FnOnce(&Path) -> PathBuf) -> Self {
        if let Self::Kernel { path, .. } | Self::Shader(path) | Self::Model(path) = &mut self {
            *path = change(path);
        }
        self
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

    #[test]
    fn a_list_survives_its_text() {
        let effects = Effect::parse_list(" Upscale;a;;b.cu ; model:net.bin;;; publish:demo;").unwrap();
        assert_eq!(effects[1..3], ["a;b.cu".parse().unwrap(), Effect::Model("net.bin;".into())]);
        assert_eq!(effects[3].to_string(), "publish:demo");
        assert_eq!(Effect::parse_list(&Effect::to_list(&effects)).unwrap(), effects);
    }

    #[cfg(unix)]
    #[test]
    fn any_path_survives_a_list() {
        use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
        for path in [&b"/caf\xe9/100%41:a"[..], b"/a/b ", b"/a\n;b\t"].map(OsStr::from_bytes) {
            let kernel = Effect::Kernel { path: path.into(), entry: "k".into() };
            let effects = [Effect::Shader(path.into()), kernel, Effect::Model(path.into())];
            assert_eq!(Effect::parse_list(&Effect::to_list(&effects)).unwrap(), effects);
        }
    }
}
