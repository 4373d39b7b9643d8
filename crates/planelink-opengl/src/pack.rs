//! Turns an image into an array in a buffer, and back, with compute shaders.

use std::collections::HashMap;

use crate::{
    Buffer, Context, Error, Image, Kind, Object, Owned, Region, Result, Scope, Texel, Texture,
    context::{Class, queried},
    names::*,
    scope::State,
};

/// As in the shader.
const THREADS: usize = 256;
const GROUPS_IN_A_ROW: usize = 1024;
const MOST_SCRATCH_TEXTURES: usize = 8;

/// The type of an array's elements. Integers stand for 0 to 1, or for -1 to 1, unless the image holds integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Number {
    U8,
    U16,
    I16,
    U32,
    I32,
    F16,
    Bf16,
    F32,
}

impl Number {
    /// Its size.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
        }
    }

    /// The one that holds a kind's values with no loss.
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Unorm8 | Kind::Srgb8 | Kind::Uint8 => Self::U8,
            Kind::Unorm16 | Kind::Uint16 => Self::U16,
            Kind::Snorm16 => Self::I16,
            Kind::Uint32 => Self::U32,
            Kind::Int32 => Self::I32,
            Kind::Float16 | Kind::Rg11B10 => Self::F16,
            _ => Self::F32,
        }
    }

    /// Whether an array of these can be made of that kind, and be written to it.
    pub fn suits(self, kind: Kind) -> bool {
        if kind.is_integer() { self == Self::of(kind) } else { !matches!(self, Self::U32 | Self::I32) }
    }
}

/// How a rectangle of texels lies in a buffer. It has no gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The type of its elements.
    pub number: Number,
    /// From 1 to 4. When it is written, one channel is grey.
    pub channels: u32,
    /// Each channel lies by itself.
    pub planar: bool,
    /// The top row comes first.
    pub flipped: bool,
}

impl Layout {
    /// The size of a rectangle, or `usize::MAX` if it is larger.
    pub fn bytes(&self, [_, _, width, height]: Region) -> usize {
        [width, height, self.channels]
            .into_iter()
            .fold(self.number.bytes(), |bytes, n| bytes.saturating_mul(n as usize))
    }
}

/// The shaders and the textures that packing needs, kept from call to call.
pub struct Packer {
    /// The one that its shaders and textures are in.
    context: Context,
    /// By the definitions that they were compiled with.
    programs: HashMap<String, Owned>,
    /// The last that was used comes last.
    scratch: Vec<Texture>,
    spare: Option<Texture>,
}

/// A format that every driver lets a shader write, which holds all of a texel, and its name in GLSL.
fn storable(texel: Texel) -> (Texel, &'static str) {
    let (kind, name) = match texel.kind {
        Kind::Float32 if texel.channels == 1 => return (texel, "r32f"),
        Kind::Unorm8 | Kind::Srgb8 => (Kind::Unorm8, "rgba8"),
        Kind::Float16 => (Kind::Float16, "rgba16f"),
        Kind::Uint8 => (Kind::Uint8, "rgba8ui"),
        Kind::Uint16 => (Kind::Uint16, "rgba16ui"),
        Kind::Uint32 => (Kind::Uint32, "rgba32ui"),
        Kind::Int32 => (Kind::Int32, "rgba32i"),
        _ => (Kind::Float32, "rgba32f"),
    };
    (kind.times(4), name)
}

fn name_and_level(image: &Image) -> (u32, u32) {
    if let Object::Texture { name, level, .. } = image.object { (name, level) } else { (0, 0) }
}

impl Packer {
    /// Refuses a context that has no compute shaders.
    pub fn new(scope: &Scope<'_>) -> Result<Self> {
        if !scope.context.has_since([4, 3], [3, 1], "GL_ARB_compute_shader") {
            let version = scope.context.version();
            return Err(Error::Unavailable(format!("it takes compute shaders, which OpenGL {version} lacks")));
        }
        Ok(Self { context: scope.context.clone(), programs: HashMap::new(), scratch: Vec::new(), spare: None })
    }

    /// Queues a copy of a rectangle into the start of a buffer.
    pub fn pack(
        &mut self,
        scope: &Scope<'_>,
        (image, region): (&Image, Region),
        (buffer, layout): (&Buffer, Layout),
    ) -> Result<()> {
        self.context.check_is(scope.context)?;
        image.check_holds(region)?;
        let mut source = *image;
        if !image.is_fetchable || image.texel.kind == Kind::Srgb8 {
            let kind = if image.texel.kind == Kind::Srgb8 { Kind::Unorm8 } else { image.texel.kind };
            source = self.scratch(scope, kind.times(image.texel.channels).padded(), image.size)?;
            scope.copy(image, &source, region, &mut self.spare)?;
        }
        self.run(scope, "#define PACK", (&source, region), (buffer, layout), layout.bytes(region).div_ceil(4))
    }

    /// Queues a copy from the start of a buffer into a rectangle. Where the array has no alpha, the image keeps its own
    /// or gets 1.
    pub fn unpack(
        &mut self,
        scope: &Scope<'_>,
        (buffer, layout): (&Buffer, Layout),
        (image, region): (&Image, Region),
        keep_alpha: bool,
    ) -> Result<()> {
        self.context.check_is(scope.context)?;
        image.check_holds(region)?;
        if image.texel.kind.is_depth() {
            return Err(Error::Unavailable("an array can be written to colour, but not to depth".into()));
        }
        let keep_alpha = keep_alpha && layout.channels < 4 && image.texel.channels == 4;
        let (texel, format) = storable(image.texel);
        let is_bindable = image.is_plain && image.is_fetchable && (image.is_immutable || !scope.context.0.is_es);
        let target = if is_bindable && texel == image.texel { *image } else { self.scratch(scope, texel, image.size)? };
        if keep_alpha && target != *image {
            scope.copy(image, &target, region, &mut self.spare)?;
        }
        let (name, level) = name_and_level(&target);
        scope.bind_image(name, level, texel.internal());
        let definitions = format!("#define FORMAT {format}\n#define KEEP_ALPHA {}", u8::from(keep_alpha));
        self.run(scope, &definitions, (&target, region), (buffer, layout), region[2] as usize * region[3] as usize)?;
        if target == *image { Ok(()) } else { scope.copy(&target, image, region, &mut self.spare) }
    }

    fn scratch(&mut self, scope: &Scope<'_>, texel: Texel, size: [u32; 2]) -> Result<Image> {
        let kept = self.scratch.iter().position(|kept| (kept.image.texel, kept.image.size) == (texel, size));
        let texture = kept.map_or_else(|| scope.new_texture(texel, size), |index| Ok(self.scratch.remove(index)))?;
        self.scratch.drain(..self.scratch.len().saturating_sub(MOST_SCRATCH_TEXTURES - 1));
        Ok(self.scratch.push_mut(texture).image)
    }

    fn run(
        &mut self,
        scope: &Scope<'_>,
        definitions: &str,
        (image, region): (&Image, Region),
        (buffer, layout): (&Buffer, Layout),
        threads: usize,
    ) -> Result<()> {
        let (gl, kind, Layout { number, channels, planar, flipped }) = (scope.gl, image.texel.kind, layout);
        if !number.suits(kind) || !(1..=4).contains(&channels) {
            return Err(Error::Invalid(format!("{channels} channels of {number:?} do not suit an image of {kind:?}")));
        }
        let (bound, mut most) = (layout.bytes(region).next_multiple_of(4), 0);
        let storage = buffer.owned.name_in(scope.context)?;
        buffer.check_holds(bound)?;
        // SAFETY: the query is of one number.
        unsafe { gl.GetInteger64v(MAX_SHADER_STORAGE_BLOCK_SIZE, &mut most) };
        if bound as i64 > most.min(i32::MAX.into()) {
            return Err(Error::Unavailable(format!("this OpenGL driver takes a picture of up to {most} bytes")));
        }

        let texels = if kind.is_integer() { 1 + u8::from(kind == Kind::Int32) } else { 0 };
        let (number, bytes) = (number as u8, number.bytes());
        let definitions = format!(
            "{definitions}\n#define TEXELS {texels}\n#define NUMBER {number}\n#define BYTES {bytes}\n\
             #define CHANNELS {channels}\n#define PLANAR {planar}\n#define FLIPPED {flipped}\n"
        );
        if !self.programs.contains_key(&definitions) {
            self.programs.insert(definitions.clone(), compile(scope, &definitions)?);
        }
        scope.set(State::Program, self.programs[&definitions].name);
        scope.set(State::Texture(TEXTURE_2D), name_and_level(image).0);
        scope.set(State::Sampler, scope.context.0.sampler);
        scope.bind_storage(storage, bound);
        // A binding that failed would leave the application's own in its place.
        scope.check("to bind a compute shader's objects")?;
        let groups = threads.div_ceil(THREADS);
        // SAFETY: a rectangle has four numbers, and the shader stays within the rectangle and the bound range.
        unsafe {
            gl.Uniform4iv(0, 1, region.map(|number| number as i32).as_ptr());
            gl.Uniform1i(1, threads as i32);
            // The application's own shaders may have written the image.
            gl.MemoryBarrier(TEXTURE_FETCH_BARRIER_BIT | SHADER_IMAGE_ACCESS_BARRIER_BIT);
            gl.DispatchCompute(groups.min(GROUPS_IN_A_ROW) as u32, groups.div_ceil(GROUPS_IN_A_ROW) as u32, 1);
            gl.MemoryBarrier(ALL_BARRIER_BITS);
        }
        scope.check("a compute shader")
    }
}

fn compile(scope: &Scope<'_>, definitions: &str) -> Result<Owned> {
    let (gl, version) = (scope.gl, if scope.context.0.is_es { "310 es" } else { "430" });
    let source = format!("#version {version}\n{definitions}{}", include_str!("../shaders/pack.glsl"));
    let (mut log, mut length) = ([0u8; 1024], 0);
    // SAFETY: the source and the log are as long as is said.
    unsafe {
        let (program, shader) =
            (scope.context.adopt(Class::Program, gl.CreateProgram()), gl.CreateShader(COMPUTE_SHADER));
        gl.ShaderSource(shader, 1, &source.as_ptr().cast(), &(source.len() as i32));
        gl.CompileShader(shader);
        gl.GetShaderInfoLog(shader, log.len() as i32, &mut length, log.as_mut_ptr().cast());
        gl.AttachShader(program.name, shader);
        gl.LinkProgram(program.name);
        gl.DeleteShader(shader);
        if queried(|to| gl.GetProgramiv(program.name, LINK_STATUS, to)) != 0 {
            return Ok(program);
        }
    }
    let log = String::from_utf8_lossy(log.get(..length as usize).unwrap_or_default());
    Err(Error::Driver(format!("OpenGL cannot compile planelink's shader: {log}")))
}
