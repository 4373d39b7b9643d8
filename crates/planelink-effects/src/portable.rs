//! A source that is both a shader and a kernel, and the choice between the two.
//!
//! Such a source keeps to what CUDA and GLSL have in common, and kernels/portable.h bridges the rest.

use std::sync::OnceLock;

use planelink::{Argument, Builds, Dispatch, Launch, Link, Plane, Result, Route, Shader, Step};

pub const HEADER: &str = include_str!("../kernels/portable.h");

/// The builds of `kernels/NAME.cu`, with its source and the header that it includes.
macro_rules! builds {
    ($name:literal, $on_cpu:expr) => {
        planelink::include_builds!("../kernels", $name)
            .cpu($on_cpu)
            .source(concat!(include_str!("../kernels/portable.h"), include_str!(concat!("../kernels/", $name, ".cu"))))
    };
}
pub(crate) use builds;

/// One entry of such a source. Its kernel takes its inputs, its output and then the arguments.
pub struct Entry {
    name: &'static str,
    source: &'static str,
    builds: &'static Builds,
    /// It keeps what has been compiled from it.
    shader: OnceLock<Result<Shader>>,
}

/// Kernels run where a back end is forced, or a route that can have them, and where shaders cannot run.
pub fn uses_shaders(link: &Link) -> bool {
    let is_forced = link.has_forced_compute() || link.forced_route().is_some_and(|route| link.allows(route).is_ok());
    link.shader_support().is_ok() && !is_forced
}

pub fn runs_inline(link: &Link) -> bool {
    uses_shaders(link)
        || [Route::IMAGE_INLINE, Route::BUFFER_INLINE].into_iter().any(|route| link.allows(route).is_ok())
}

impl Entry {
    pub const fn new(name: &'static str, source: &'static str, builds: &'static Builds) -> Self {
        Self { name, source, builds, shader: OnceLock::new() }
    }

    /// A step with a thread for each texel of the output, or with none of the first input.
    pub fn step(&self, link: &Link, inputs: &[Plane], output: Option<Plane>, arguments: Vec<Argument>) -> Result<Step> {
        let over = output.unwrap_or(inputs[0]);
        if !uses_shaders(link) {
            let planes = inputs.iter().copied().chain(output).map(Argument::from);
            let launch = Launch::new(&link.module(self.builds)?, self.name).over(over);
            return Ok(planes.chain(arguments).fold(launch, Launch::argument).into());
        }
        let shader = self.shader.get_or_init(|| {
            let (source, entry) = (format!("#version 460\n{}", self.source), format!("SHADER_{}", self.name));
            Shader::glsl_with(self.name, &source, &[("portable.h", HEADER)], &[(&entry, "1")])
        });
        let dispatch = inputs.iter().copied().fold(Dispatch::new(&shader.clone()?).over(over), Dispatch::input);
        Ok(arguments.into_iter().fold(output.into_iter().fold(dispatch, Dispatch::output), Dispatch::argument).into())
    }
}
