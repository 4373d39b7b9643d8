//! What `--kernel` names, and the work that it becomes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, bail};
use planelink::{Compute, Launch, Link, Module, Plane, Work};

use super::cpu;
use crate::modules::built_in;

#[derive(Clone, Debug, PartialEq)]
pub enum Kernel {
    Copy,
    Upscale,
    File { path: PathBuf, entry: String },
}

impl FromStr for Kernel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.rsplit_once(':')) {
            ("copy", _) => Ok(Self::Copy),
            ("upscale", _) => Ok(Self::Upscale),
            // The colon of C:\blur.cu starts no entry.
            (_, Some((path, entry))) if !path.is_empty() && !entry.is_empty() && !entry.contains(['/', '\\']) => {
                Ok(Self::File { path: path.into(), entry: entry.to_owned() })
            }
            _ => Err("expected copy, upscale or FILE:ENTRY, such as blur.cu:blur"),
        }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Copy => out.write_str("copy"),
            Self::Upscale => out.write_str("upscale"),
            Self::File { path, entry } => write!(out, "{}:{entry}", path.display()),
        }
    }
}

/// A kernel that is ready for a link's back end.
pub enum Loaded {
    Cpu(fn(planelink::HostPlane, &mut planelink::HostPlaneMut)),
    Gpu(Launch),
}

impl Kernel {
    pub fn load(&self, link: &Link) -> anyhow::Result<Loaded> {
        let (module, entry) = match (self, link.compute()) {
            (Self::Copy, Compute::Cpu) => return Ok(Loaded::Cpu(cpu::copy)),
            (Self::Upscale, Compute::Cpu) => return Ok(Loaded::Cpu(cpu::upscale)),
            (Self::File { path, entry }, _) => (user_module(path, link)?, entry.clone()),
            (_, compute) => (built_in!("builtin", compute)?, self.to_string()),
        };
        Ok(Loaded::Gpu(Launch::new(&module, entry)))
    }
}

fn user_module(path: &Path, link: &Link) -> anyhow::Result<Module> {
    if !path.metadata()?.is_file() {
        bail!("not a regular file");
    }
    let bytes = std::fs::read(path)?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if extension != "cu" && extension != "hip" {
        return Ok(Module::new(bytes)?);
    }
    let source = String::from_utf8(bytes).ok().context("the source is not UTF-8 text")?;
    Ok(link.compile(&path.to_string_lossy(), &source)?)
}

impl Loaded {
    pub fn work(&self, link: &mut Link, input: Plane, output: Plane) -> planelink::Result<Work> {
        match self {
            &Self::Cpu(kernel) => link.host_callback(&[input, output], move |frame| {
                kernel(frame.input(input)?, &mut frame.output(output)?);
                Ok(())
            }),
            // SAFETY: the built-in kernels keep to their planes at every size. Whoever names a kernel of their own
            // vouches for it, as for any program that they run.
            Self::Gpu(launch) => unsafe {
                link.kernels([launch.clone().over(output).argument(input).argument(output)])
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Kernel;

    #[test]
    fn the_entry_follows_the_last_colon() {
        assert_eq!(r"C:\k.cu:blur".parse(), Ok(Kernel::File { path: r"C:\k.cu".into(), entry: "blur".into() }));
        for text in [r"C:\k.cu", "k.cu", "k.cu:", ":blur", "sharpen"] {
            assert!(text.parse::<Kernel>().is_err(), "{text}");
        }
    }
}
