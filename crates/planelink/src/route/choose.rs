//! Decides how one plane can travel on one route. Plain data in and out, and no allocation.

use super::{Memory, Route, Synchronization};
use crate::{
    format::Encoding,
    plane::Shape,
    resource::{Extent, Facts, Fidelity},
};

/// Whether something works, or the reason why not.
pub(crate) type Verdict<'a> = Result<(), &'a str>;

/// What the two sides can do together.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine<'a> {
    pub import_images: Verdict<'a>,
    pub import_buffers: Verdict<'a>,
    pub inline_images: Verdict<'a>,
    pub shader_copies: Verdict<'a>,
}

/// The forms in which the work takes a plane. With none set, any form will do.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    pub pointer: bool,
    pub surface: bool,
    pub texture: bool,
    pub array: bool,
    pub shader: ShaderNeeds,
    /// No kernel and no callback takes it.
    pub only_shaders: bool,
}

/// How shaders take a plane: through `planelink.glsl`, or as an image that they declare themselves.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ShaderNeeds {
    pub reads: bool,
    pub writes: bool,
    pub sampled_image: bool,
    pub storage_image: bool,
    /// That storage image has another format than the plane.
    pub other_format: bool,
}

impl Needs {
    pub fn of_shader(shader: ShaderNeeds) -> Self {
        Self { shader, only_shaders: true, ..Self::default() }
    }

    pub fn merge(&mut self, more: Self) {
        self.pointer |= more.pointer;
        self.surface |= more.surface;
        self.texture |= more.texture;
        self.array |= more.array;
        self.shader.reads |= more.shader.reads;
        self.shader.writes |= more.shader.writes;
        self.shader.sampled_image |= more.shader.sampled_image;
        self.shader.storage_image |= more.shader.storage_image;
        self.shader.other_format |= more.shader.other_format;
        self.only_shaders &= more.only_shaders;
    }
}

impl ShaderNeeds {
    fn has_image(self) -> bool {
        self.sampled_image || self.storage_image
    }
}

/// One plane of one frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request<'a> {
    pub shape: Shape,
    pub needs: Needs,
    pub facts: Facts,
    /// The frame uses all of the texture.
    pub is_whole: bool,
    /// The texture changes while the work runs.
    pub late: bool,
    /// Whether importing this resource has worked so far.
    pub import: Verdict<'a>,
    /// Whether sharing a buffer for this plane has worked so far.
    pub staging: Verdict<'a>,
}

/// What moves texels between a resource and a buffer of ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mover {
    Shader,
    Transfer,
    /// A transfer through a second buffer, and a shader that converts or clamps between the two.
    TransferAndConvert,
}

/// How the work reaches a plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Path {
    Surface,
    /// Read only, through the texture unit.
    Texture,
    /// The bound buffer itself.
    Direct,
    Copied {
        memory: Memory,
        inward: Option<Mover>,
        outward: Option<Mover>,
    },
}

impl Path {
    pub fn memory(self) -> Memory {
        match self {
            Self::Surface | Self::Texture => Memory::Image,
            Self::Direct => Memory::Buffer,
            Self::Copied { memory, .. } => memory,
        }
    }

    /// The copy into our buffer and the copy out of it.
    pub fn movers(self) -> [Option<Mover>; 2] {
        match self {
            Self::Copied { inward, outward, .. } => [inward, outward],
            _ => [None, None],
        }
    }
}

/// The reason against a route, and the plane that it concerns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Refusal<'a> {
    pub plane: Option<&'a str>,
    pub reason: &'a str,
}

impl std::fmt::Display for Refusal<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.plane {
            Some(plane) => write!(f, "plane \"{plane}\": {}", self.reason),
            None => f.write_str(self.reason),
        }
    }
}

/// The plane's fastest path on `route`. If `only` is set, the path has the route's own memory and no faster one.
pub(crate) fn path_on<'a>(
    route: Route,
    only: bool,
    plane: &Request<'a>,
    machine: &Machine<'a>,
) -> Result<Path, &'a str> {
    let inline = route.sync() == Synchronization::Inline;
    let mut path = Err("");
    for memory in [Memory::Image, Memory::Buffer, Memory::Host] {
        if !only || memory == route.memory() {
            path = match memory {
                Memory::Image => as_image(plane, inline, machine),
                Memory::Buffer => as_buffer(plane, inline, machine),
                Memory::Host => linear(plane).and_then(|()| copied(plane, memory, machine)),
            };
        }
        if path.is_ok() || memory == route.memory() {
            break;
        }
    }
    path
}

fn require(holds: bool, reason: &str) -> Verdict<'_> {
    if holds { Ok(()) } else { Err(reason) }
}

fn as_image<'a>(plane: &Request<'a>, inline: bool, machine: &Machine<'a>) -> Result<Path, &'a str> {
    let Request { shape, needs, facts, .. } = plane;
    require(matches!(facts.extent, Extent::Image { .. }), "a buffer is bound to it")?;
    require(!needs.pointer, "the work takes it as a pointer")?;
    require(!shape.is_converted(), "a converted or planar plane needs a copy")?;
    require(!plane.late, "late delivery needs a copy")?;
    if !inline {
        machine.import_images?;
        require(facts.exportable, "the texture was not created exportable; create it as a shared texture")?;
        plane.import?;
        let plain = !shape.stored.is_blue_first()
            && !matches!(shape.stored.encoding(), Encoding::Srgb8 | Encoding::Rgb10A2 | Encoding::Rg11B10);
        require(plain || !needs.texture, "a texture object over an imported image cannot decode this format")?;
        return Ok(Path::Surface);
    }
    let for_shaders = in_place_for_shaders(plane)?;
    if needs.only_shaders {
        return Ok(for_shaders);
    }
    machine.inline_images?;
    require(facts.sampled || !needs.texture, "the work takes it as a texture, which needs sampled usage")?;
    if facts.surface {
        return Ok(Path::Surface);
    }
    require(!shape.access.writes(), "writing it in place needs storage usage")?;
    require(!needs.surface, "the work takes it as a surface, which needs storage usage")?;
    require(facts.sampled, "reading it in place needs sampled or storage usage")?;
    let keeps_bits = shape.stored.encoding() == Encoding::Uint32;
    require(keeps_bits || !shape.exact, "the texture unit keeps values, not bits; an exact plane needs storage usage")?;
    Ok(Path::Texture)
}

fn in_place_for_shaders<'a>(plane: &Request<'a>) -> Result<Path, &'a str> {
    let (Request { shape, is_whole, .. }, needs, views) = (plane, plane.needs.shader, plane.facts.views);
    let (needs_bits, integer) = (shape.needs_bits(), usize::from(shape.stored.encoding() == Encoding::Uint32));
    require(
        !needs.reads || views.for_reading(false, true).is_some(),
        "reading it in place needs sampled or storage usage",
    )?;
    require(!needs.writes || views.for_writing(false).is_some(), "writing it in place needs storage usage")?;
    require(
        (!needs.reads || views.for_reading(needs_bits, true).is_some())
            && (!needs.writes || views.for_writing(needs_bits).is_some()),
        "a shader keeps values, not bits; an exact plane needs integer views",
    )?;
    require(
        *is_whole || !needs.has_image(),
        "a shader's own image is all of a texture, and the frame uses only a part",
    )?;
    require(!needs.sampled_image || views.sampled[integer], "a shader samples it, which needs sampled usage")?;
    require(
        !needs.storage_image || views.stored[integer],
        "a shader has it as a storage image, which needs storage usage",
    )?;
    require(!needs.other_format, "a shader has it as a storage image of another format")?;
    let is_sampled = !shape.access.writes() && !needs.storage_image && views.for_reading(needs_bits, false).is_some();
    Ok(if is_sampled { Path::Texture } else { Path::Surface })
}

fn linear<'a>(plane: &Request<'a>) -> Verdict<'a> {
    let Needs { surface, texture, array, .. } = plane.needs;
    require(
        !(surface || texture || array),
        "the work takes it as a surface, texture or array, which needs image memory",
    )
}

fn as_buffer<'a>(plane: &Request<'a>, inline: bool, machine: &Machine<'a>) -> Result<Path, &'a str> {
    linear(plane)?;
    if !inline {
        machine.import_buffers?;
    }
    let Request { needs, facts, shape, .. } = plane;
    if needs.shader.has_image() {
        machine.shader_copies?;
    }
    let by_address = needs.only_shaders && !needs.pointer || facts.address != 0;
    // A shader reads and writes whole words, and a smaller texel's word can reach past the buffer's end.
    let by_block =
        !(needs.shader.reads || needs.shader.writes) || facts.storage_block && shape.stored.texel_bytes() >= 4;
    let reachable = match inline {
        true => by_address && by_block && !needs.shader.has_image(),
        false => facts.exportable && plane.import.is_ok(),
    };
    if matches!(plane.facts.extent, Extent::Linear { .. }) && reachable && !plane.shape.is_converted() && !plane.late {
        return Ok(Path::Direct);
    }
    if !inline {
        plane.staging?;
    }
    copied(plane, Memory::Buffer, machine)
}

fn copied<'a>(plane: &Request<'a>, memory: Memory, machine: &Machine<'a>) -> Result<Path, &'a str> {
    let Request { shape, facts, .. } = plane;
    if shape.temporary {
        return Ok(Path::Copied { memory, inward: None, outward: None });
    }
    let mover = |fidelity: Fidelity, transfer: bool, usage: &'a str| {
        let faithful = fidelity >= if shape.exact { Fidelity::Bits } else { Fidelity::Values };
        let shader = faithful && machine.shader_copies.is_ok();
        // Within GPU memory a shader is ten times faster than a transfer. Across the bus the transfer is faster.
        if shader && (memory == Memory::Buffer || shape.is_converted() || !transfer) {
            Ok(Mover::Shader)
        } else if transfer && shape.is_converted() {
            machine.shader_copies.map(|()| Mover::TransferAndConvert)
        } else if transfer {
            Ok(Mover::Transfer)
        } else if faithful {
            machine.shader_copies.map(|()| Mover::Shader)
        } else if fidelity == Fidelity::Values {
            Err("an exact copy needs transfer usage or an integer view")
        } else {
            Err(usage)
        }
    };
    let inward =
        || mover(facts.shader_read, facts.transfer_read, "copying it needs sampled, storage or transfer-source usage");
    let outward = || match mover(
        facts.shader_write,
        facts.transfer_write,
        "writing it needs storage or transfer-destination usage",
    )? {
        Mover::Transfer if facts.unit_range => machine.shader_copies.map(|()| Mover::TransferAndConvert),
        other => Ok(other),
    };
    Ok(Path::Copied {
        memory,
        inward: shape.access.reads().then(inward).transpose()?,
        outward: shape.access.writes().then(outward).transpose()?,
    })
}

#[cfg(test)]
#[path = "choose_tests.rs"]
mod tests;
