//! Writes OpenGL's types, numbers and signatures from Khronos's registry.
//!
//! `gl_generator`'s ready-made bindings panic on a function that the loader lacks, so `raw.rs` wraps the signatures.

use std::{env, fs::File, io, io::Write, path::PathBuf};

use gl_generator::{Api, Fallbacks, Profile, Registry, generators};

const EXTENSIONS: [&str; 4] =
    ["GL_EXT_memory_object", "GL_EXT_memory_object_fd", "GL_EXT_semaphore", "GL_EXT_semaphore_fd"];

/// Only these are asked of the application's loader.
const FUNCTIONS: &str = "
    GetError GetIntegerv GetIntegeri_v GetInteger64v GetInteger64i_v GetString GetStringi IsEnabled Enable Disable
    Enablei Disablei PixelStorei LineWidth Flush Finish MemoryBarrier
    GenTextures DeleteTextures IsTexture ActiveTexture BindTexture TexParameteri GetTexParameteriv
    GetTextureParameteriv GetTexLevelParameteriv TexStorage2D TexSubImage2D GetTexImage CopyImageSubData
    BindImageTexture
    GenVertexArrays DeleteVertexArrays IsVertexArray BindVertexArray VertexAttribDivisor GetVertexAttribiv
    GenSamplers DeleteSamplers BindSampler SamplerParameteri
    IsRenderbuffer BindRenderbuffer GetRenderbufferParameteriv
    GenFramebuffers DeleteFramebuffers IsFramebuffer BindFramebuffer CheckFramebufferStatus FramebufferTexture2D
    FramebufferTextureLayer FramebufferRenderbuffer GetFramebufferAttachmentParameteriv ReadBuffer DrawBuffers
    ClearBufferfv BlitFramebuffer ReadPixels
    GenBuffers DeleteBuffers BindBuffer BindBufferBase BindBufferRange BufferData BufferSubData MapBufferRange
    UnmapBuffer
    CreateShader ShaderSource CompileShader GetShaderInfoLog DeleteShader CreateProgram AttachShader LinkProgram
    GetProgramiv DeleteProgram UseProgram Uniform1i Uniform4iv DispatchCompute
    GetUnsignedBytei_vEXT CreateMemoryObjectsEXT DeleteMemoryObjectsEXT MemoryObjectParameterivEXT ImportMemoryFdEXT
    TexStorageMem2DEXT BufferStorageMemEXT GenSemaphoresEXT DeleteSemaphoresEXT ImportSemaphoreFdEXT
    SignalSemaphoreEXT WaitSemaphoreEXT
";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let registry = Registry::new(Api::Gl, (4, 6), Profile::Core, Fallbacks::None, EXTENSIONS);

    generators::gen_types(Api::Gl, &mut File::create(folder.join("types.rs"))?)?;

    let mut names = File::create(folder.join("names.rs"))?;
    registry.enums.iter().try_for_each(|name| generators::gen_enum_item(name, "crate::raw::types::", &mut names))?;

    let mut functions = File::create(folder.join("functions.rs"))?;
    writeln!(functions, "functions! {{")?;
    for name in FUNCTIONS.split_whitespace() {
        let function = registry.cmds.iter().find(|function| function.proto.ident == name);
        let function = function.ok_or_else(|| io::Error::other(format!("OpenGL has no function gl{name}")))?;
        let parameters = generators::gen_parameters(function, true, true).join(", ");
        writeln!(functions, "fn {name}({parameters}) -> {};", function.proto.ty)?;
    }
    writeln!(functions, "}}")
}
