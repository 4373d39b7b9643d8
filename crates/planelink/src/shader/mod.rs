//! Compute shaders: their source, what they take, and whether a device can run them.
//!
//! Nothing here calls a driver. A [`Shader`] is compiled to SPIR-V once for each way that its planes can lie in memory,
//! since the link writes `planelink.glsl` to suit them. The SPIR-V is then read for its parameters and its demands,
//! which are held against a device's [`ShaderSupport`]. Drivers check none of that, and some then lose the device.

mod check;
mod compile;
mod header;
mod interface;
mod module;
mod source;
mod support;

use std::{
    fmt,
    sync::{Arc, Mutex},
};

pub(crate) use header::{Header, PlaneForm, PlaneParameters, Reach};
pub(crate) use interface::{Interface, Number, NumberKind, Slot, SlotKind};
pub(crate) use support::DescriptorLimits;
pub use support::{MatrixNumber, MatrixShape, ShaderFeatures, ShaderSupport};

use self::source::Source;
use crate::{Error, Result, error::lock};

/// A Vulkan compute shader, as GLSL or as SPIR-V. [`Dispatch`](crate::Dispatch) makes a step of it.
#[derive(Clone)]
pub struct Shader(Arc<Parts>);

struct Parts {
    name: String,
    code: Code,
}

enum Code {
    /// With what has been compiled from it so far.
    Glsl(Source, Mutex<Vec<(Header, Arc<[u32]>)>>),
    Spirv(Arc<[u32]>),
}

impl Shader {
    /// GLSL, which is compiled when it becomes part of some work.
    ///
    /// It can include `planelink.glsl` and, if `name` is its file's path, what lies beside that. Those files are read
    /// now. Errors give `name` and the line.
    pub fn glsl(name: &str, source: &str) -> Result<Self> {
        Self::glsl_with(name, source, &[], &[])
    }

    /// The same, with more headers by name and text, and with macros by name and value.
    pub fn glsl_with(name: &str, source: &str, headers: &[(&str, &str)], macros: &[(&str, &str)]) -> Result<Self> {
        let source = Source::new(name, source, headers, macros).map_err(|error| in_shader(name, &error))?;
        Ok(Self(Arc::new(Parts { name: name.to_owned(), code: Code::Glsl(source, Mutex::default()) })))
    }

    /// SPIR-V of version 1.5 or earlier, with one compute entry point or one named `main`. Errors give `name`.
    pub fn spirv(name: &str, bytes: &[u8]) -> Result<Self> {
        let words = module::words_of(bytes).map_err(|error| in_shader(name, &error))?;
        Ok(Self(Arc::new(Parts { name: name.to_owned(), code: Code::Spirv(words.into()) })))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn includes_header(&self) -> bool {
        matches!(&self.0.code, Code::Glsl(source, _) if source.includes_header)
    }

    /// Its SPIR-V for planes that lie as `header` says.
    pub(crate) fn compile(&self, header: &Header) -> Result<Arc<[u32]>> {
        let (source, compiled) = match &self.0.code {
            Code::Spirv(words) => return Ok(words.clone()),
            Code::Glsl(source, compiled) => (source, compiled),
        };
        let mut compiled = lock(compiled);
        if let Some((_, words)) = compiled.iter().find(|(known, _)| known == header) {
            return Ok(words.clone());
        }
        let words: Arc<[u32]> = compile::cached(self.name(), source, &header.text())?.into();
        compiled.push((header.clone(), words.clone()));
        Ok(words)
    }

    /// Puts the shader's name in front of an error.
    pub(crate) fn blame(&self, error: &Error) -> Error {
        in_shader(self.name(), error)
    }
}

fn in_shader(name: &str, error: &Error) -> Error {
    error.during(format_args!("shader {name:?}"))
}

/// Reads what a shader takes, and checks that a device can run it with these specialization constants.
pub(crate) fn examine(words: &[u32], constants: &[(u32, u32)], support: &ShaderSupport) -> Result<Interface> {
    let module = module::Module::read(words, constants)?;
    let interface = Interface::of(&module)?;
    check::check(&module, &interface, support).map(|()| interface)
}

impl fmt::Debug for Shader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Shader").field(&self.0.name).finish()
    }
}

#[cfg(test)]
mod tests;
