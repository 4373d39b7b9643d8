//! Compiles GLSL to SPIR-V with glslang, or finds that it has been.

use glslang::{
    Compiler, CompilerOptions, ShaderInput, ShaderMessage, ShaderSource, ShaderStage, SourceLanguage, SpirvVersion,
    Target, VulkanVersion,
    error::GlslangError,
    include::{IncludeHandler, IncludeResult, IncludeType},
};

use super::{
    module::words_of,
    source::{HEADER_NAME, Source, resolve},
};
use crate::{
    Error, Result,
    cache::{self, Cache},
};

/// The compiler recurses over expressions, and a game's threads can have small stacks.
const STACK_BYTES: usize = 256 << 20;
const MOST_MESSAGES: usize = 20;

pub(super) fn cached(name: &str, source: &Source, header: &str) -> Result<Vec<u32>> {
    let cache = Cache::for_shaders();
    let place = cache.as_ref().map(|cache| cache.place_of((env!("CARGO_PKG_VERSION"), source, header), "spv"));
    if let Some(words) = place.as_deref().and_then(cache::read).and_then(|bytes| words_of(&bytes).ok()) {
        return Ok(words);
    }
    let words = std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("planelink-glsl".into()).stack_size(STACK_BYTES);
        let thread = builder.spawn_scoped(scope, || compile(name, source, header));
        let thread = thread.map_err(|error| Error::unavailable(format!("a thread could not be started: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(Error::invalid("the GLSL compiler failed on it")))
    })?;
    if let Some(Err(error)) = cache.zip(place).map(|(cache, place)| cache.write(&place, bytemuck::cast_slice(&words))) {
        log::info!("shader {name:?} is not cached: {error}");
    }
    Ok(words)
}

struct Headers<'a> {
    source: &'a Source,
    header: &'a str,
}

impl IncludeHandler for Headers<'_> {
    fn include(&mut self, _: IncludeType, name: &str, includer: &str, depth: usize) -> Option<IncludeResult> {
        const DEEPEST: usize = 64;
        let name = resolve(includer, name);
        let text = if name == HEADER_NAME { self.header } else { self.source.headers.get(&name)? };
        (depth <= DEEPEST).then(|| IncludeResult { data: text.to_owned(), name })
    }
}

fn compile(name: &str, source: &Source, header: &str) -> Result<Vec<u32>> {
    let compiler = Compiler::acquire().ok_or_else(|| Error::unavailable("the GLSL compiler could not start"))?;
    let options = CompilerOptions {
        source_language: SourceLanguage::GLSL,
        target: Target::Vulkan { version: VulkanVersion::Vulkan1_2, spirv_version: SpirvVersion::SPIRV1_5 },
        version_profile: None,
        messages: ShaderMessage::SPV_RULES | ShaderMessage::VULKAN_RULES | ShaderMessage::SUPPRESS_WARNINGS,
    };
    let (text, mut headers) = (ShaderSource::from(with_includes(&source.text)), Headers { source, header });
    let compiled =
        ShaderInput::new(&text, ShaderStage::Compute, &options, None, Some(&mut headers)).and_then(|input| {
            let mut shader = glslang::Shader::new(compiler, input);
            shader.preamble(&source.preamble);
            shader.parse()?.compile()
        });
    compiled.map_err(|error| Error::invalid(explain(name, &error)))
}

/// Turns `#include` on just after the `#version` line, before which nothing may stand.
fn with_includes(text: &str) -> String {
    let is_version =
        |line: &&str| line.trim_start().strip_prefix('#').is_some_and(|rest| rest.trim_start().starts_with("version"));
    let mut lines = Vec::from_iter(text.lines());
    let after = lines.iter().position(is_version).map_or(0, |index| index + 1);
    let added = format!("#extension GL_GOOGLE_include_directive : enable\n#line {}", after + 1);
    lines.insert(after, &added);
    lines.join("\n") + "\n"
}

/// The compiler's messages, each with the source's name in place of its number.
fn explain(name: &str, error: &GlslangError) -> String {
    let log = match error {
        GlslangError::PreprocessError(log) | GlslangError::ParseError(log) | GlslangError::LinkError(log) => &log.log,
        _ => return "it is not GLSL for Vulkan; start it with #version 460".to_owned(),
    };
    let messages = log.lines().filter_map(|line| line.strip_prefix("ERROR: "));
    let messages =
        messages.filter(|line| !line.contains("compilation terminated") && !line.contains("No code generated"));
    let named = |line: &str| line.strip_prefix("0:").map_or(line.to_owned(), |rest| format!("{name}:{rest}"));
    let messages = Vec::from_iter(messages.take(MOST_MESSAGES).map(|line| named(line.trim())));
    format!("it does not compile:\n{}", if messages.is_empty() { log.trim().to_owned() } else { messages.join("\n") })
}
