//! The passes of one frame, and the textures between them.

use std::borrow::Cow;

/// One of a renderer's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plane {
    /// The picture.
    Colour,
    /// Bound as `DEPTH`.
    Depth,
    /// Bound as `MOTION`.
    Motion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Plane(Plane),
    /// The result of the node at this place.
    Node(usize),
}

/// Where the picture lies in a texture, in texels. Offsets add up here, and whatever resamples it makes them good.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rect {
    pub start: [f32; 2],
    pub extent: [f32; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Texture {
    pub source: Source,
    pub size: [u32; 2],
    pub rect: Rect,
    /// Its alpha is the frame's, which a game may leave as anything. Passes see 1.
    pub hides_alpha: bool,
}

pub struct Bound {
    /// Its names in the pass.
    pub names: Vec<String>,
    pub texture: Texture,
    /// What is added to its position, in texels.
    pub shift: [f32; 2],
}

pub struct Node<'a> {
    /// The file's place, and the line at which the body starts. Our own have none.
    pub origin: Option<(usize, usize)>,
    pub body: Cow<'a, str>,
    pub textures: Vec<Bound>,
    /// Their places among the file's.
    pub resources: Vec<usize>,
    pub compute: Option<[[u32; 2]; 2]>,
    pub size: [u32; 2],
    pub channels: u32,
    /// What it sees as `tex_offset` and `input_size`.
    pub reference: Rect,
}

#[derive(Default)]
pub struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
}

impl Rect {
    pub fn whole(size: [u32; 2]) -> Self {
        Self { start: [0.0; 2], extent: size.map(|side| side as f32) }
    }
}

impl Texture {
    pub fn whole(source: Source, size: [u32; 2]) -> Self {
        Self { source, size, rect: Rect::whole(size), hides_alpha: false }
    }

    /// Whether its rectangle is just its texels along this axis, of which there are `side`.
    fn fits(&self, axis: usize, side: u32) -> bool {
        let is_near = |one: f32, other: f32| (one - other).abs() < 4e-3;
        self.size[axis] == side && is_near(self.rect.start[axis], 0.0) && is_near(self.rect.extent[axis], side as f32)
    }
}

impl Bound {
    pub fn new(name: &str, texture: Texture) -> Self {
        Self { names: vec![name.to_owned()], texture, shift: [0.0; 2] }
    }
}

impl<'a> Graph<'a> {
    pub fn add(&mut self, node: Node<'a>) -> Texture {
        let size = self.nodes.push_mut(node).size;
        Texture::whole(Source::Node(self.nodes.len() - 1), size)
    }

    /// A pass of our own, whose texel is the expression. It has the size and the rectangle of `like`.
    pub fn built_in_pass(
        &mut self,
        like: Texture,
        channels: u32,
        textures: &[(&str, Texture)],
        texel: &str,
    ) -> Texture {
        let made = self.add(Node {
            origin: None,
            body: format!("{}vec4 hook() {{ return {texel}; }}", include_str!("glsl/conversions.glsl")).into(),
            textures: textures.iter().map(|(name, texture)| Bound::new(name, *texture)).collect(),
            resources: Vec::new(),
            compute: None,
            size: like.size,
            channels,
            reference: like.rect,
        });
        Texture { rect: like.rect, ..made }
    }

    /// A pass that changes each texel of `from` by itself. The expression has that as `TEXEL`.
    pub fn map(&mut self, from: Texture, channels: u32, texel: &str) -> Texture {
        self.built_in_pass(from, channels, &[("FROM", from)], &texel.replace("TEXEL", "FROM_texOff(0)"))
    }

    /// Resamples the rectangle of `from` to `size`, but leaves the last axis to the pass that uses it. That binds the
    /// texture as `FROM`, and has the expression for its texel.
    pub fn resampling(&mut self, mut from: Texture, size: [u32; 2], channels: u32) -> (Texture, String) {
        let along = |from: Texture, axis: usize| {
            let function = if from.rect.extent[axis] > size[axis] as f32 + 0.5 { "shrunk" } else { "enlarged" };
            format!("{function}(FROM_raw, FROM_size, FROM_rect, {axis})")
        };
        match [0, 1].map(|axis| from.fits(axis, size[axis])) {
            [true, true] => return (from, "FROM_texOff(0)".to_owned()),
            [false, true] => return (from, along(from, 0)),
            [true, false] => {}
            [false, false] => {
                let Rect { start, extent } = from.rect;
                let rect = Rect { start: [0.0, start[1]], extent: [size[0] as f32, extent[1]] };
                let like = Texture { size: [size[0], from.size[1]], rect, ..from };
                from = self.built_in_pass(like, channels, &[("FROM", from)], &along(from, 0));
            }
        }
        (from, along(from, 1))
    }

    /// The rectangle of `from` as all of a texture of this size.
    pub fn resampled(&mut self, from: Texture, size: [u32; 2], channels: u32) -> Texture {
        if from.fits(0, size[0]) && from.fits(1, size[1]) {
            return from;
        }
        let (from, texel) = self.resampling(from, size, channels);
        self.built_in_pass(Texture::whole(from.source, size), channels, &[("FROM", from)], &format!("opaque({texel})"))
    }
}
