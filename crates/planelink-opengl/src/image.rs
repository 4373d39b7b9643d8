//! Finds out what a texture, a renderbuffer or a framebuffer's attachment holds.

use crate::{
    Error, Kind, Owned, Result, Scope, Texel,
    context::{Class, generated, queried},
    names::*,
    scope::{State, TEXTURE_TARGETS},
};

/// Where an image is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Object {
    /// A cube map's faces are its layers.
    Texture {
        name: u32,
        target: u32,
        level: u32,
        layer: u32,
    },
    Renderbuffer(u32),
    /// The default framebuffer. Its colour is what `glReadBuffer` and `glDrawBuffer` have chosen.
    Window {
        depth: bool,
    },
}

/// One part of a framebuffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    /// By its number.
    Colour(u32),
    /// Stencil is left alone.
    Depth,
}

/// A 2D image, as it was when it was looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub(crate) object: Object,
    pub(crate) texel: Texel,
    pub(crate) size: [u32; 2],
    pub(crate) is_multisampled: bool,
    /// Its bits can be copied: `texel` is its very format, and it is what OpenGL calls complete.
    pub(crate) is_plain: bool,
    /// A shader's `sampler2D` gives its channels as they are.
    pub(crate) is_fetchable: bool,
    pub(crate) is_immutable: bool,
    /// Nobody needs its stencil.
    pub(crate) is_ours: bool,
}

/// A rectangle's lower left corner, and its width and height.
pub type Region = [u32; 4];

impl Image {
    /// One that only a blit can reach.
    fn new(object: Object, texel: Texel, size: [u32; 2], is_multisampled: bool) -> Self {
        Self {
            object,
            texel,
            size,
            is_multisampled,
            is_plain: false,
            is_fetchable: false,
            is_immutable: false,
            is_ours: false,
        }
    }

    /// Where it is.
    pub fn object(&self) -> Object {
        self.object
    }

    /// Its format, or for an unusual one of few bits, 8-bit colour.
    pub fn texel(&self) -> Texel {
        self.texel
    }

    /// Its width and height.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// All of it.
    pub fn whole(&self) -> Region {
        [0, 0, self.size[0], self.size[1]]
    }

    /// Refuses a rectangle that is empty, or not within it.
    pub fn check_holds(&self, [x, y, width, height]: Region) -> Result<()> {
        let within = |start: u32, length: u32, side: u32| length > 0 && start <= side && length <= side - start;
        if within(x, width, self.size[0]) && within(y, height, self.size[1]) {
            return Ok(());
        }
        let [wide, high] = self.size;
        Err(Error::Invalid(format!("{width}x{height} texels at {x}, {y} are not within an image of {wide}x{high}")))
    }
}

/// A 2D texture of ours, with one level.
///
/// Transfers rely on its description, so that cannot be changed:
///
/// ```compile_fail,E0616
/// fn shrink(texture: &mut planelink_opengl::Texture, smaller: planelink_opengl::Image) {
///     texture.image = smaller;
/// }
/// ```
pub struct Texture {
    pub(crate) image: Image,
    pub(crate) owned: Owned,
}

impl Texture {
    /// What it holds.
    pub fn image(&self) -> &Image {
        &self.image
    }
}

impl Scope<'_> {
    /// Makes a texture.
    pub fn new_texture(&self, texel: Texel, size: [u32; 2]) -> Result<Texture> {
        let [width, height] = size.map(|side| side as i32);
        // SAFETY: the driver checks the numbers.
        self.texture_with(texel, size, || unsafe {
            self.gl.TexStorage2D(TEXTURE_2D, 1, texel.internal(), width, height)
        })
    }

    /// `allocate` gives the bound texture its storage.
    pub(crate) fn texture_with(&self, texel: Texel, size: [u32; 2], allocate: impl FnOnce()) -> Result<Texture> {
        // SAFETY: there is room for one name.
        let name = generated(|name| unsafe { self.gl.GenTextures(1, name) });
        let owned = self.context.adopt(Class::Texture, name);
        self.set(State::Texture(TEXTURE_2D), name);
        for filter in [TEXTURE_MIN_FILTER, TEXTURE_MAG_FILTER] {
            // SAFETY: the texture is ours.
            unsafe { self.gl.TexParameteri(TEXTURE_2D, filter, NEAREST as i32) };
        }
        allocate();
        self.check(&format!("a {:?} texture of {}x{}", texel.kind, size[0], size[1]))?;
        let object = Object::Texture { name, target: TEXTURE_2D, level: 0, layer: 0 };
        let image = Image {
            is_plain: true,
            is_fetchable: true,
            is_immutable: true,
            is_ours: true,
            ..Image::new(object, texel, size, false)
        };
        Ok(Texture { image, owned })
    }

    /// One level of one layer of a texture.
    pub fn texture(&self, name: u32, level: u32, layer: u32) -> Result<Image> {
        let target = self.bind_to_its_target(name)?;
        let is_multisampled = matches!(target, TEXTURE_2D_MULTISAMPLE | TEXTURE_2D_MULTISAMPLE_ARRAY);
        let face = if target == TEXTURE_CUBE_MAP { TEXTURE_CUBE_MAP_POSITIVE_X + layer.min(5) } else { target };
        // SAFETY: each query is of one number.
        let (of_level, of_texture) = unsafe {
            (
                |what| queried(|to| self.gl.GetTexLevelParameteriv(face, level as i32, what, to)) as u32,
                |what| queried(|to| self.gl.GetTexParameteriv(target, what, to)) as u32,
            )
        };
        let size = [TEXTURE_WIDTH, TEXTURE_HEIGHT].map(of_level);
        let layers = if target == TEXTURE_CUBE_MAP { 6 } else { of_level(TEXTURE_DEPTH) };
        if self.check("a level").is_err() || size.contains(&0) || layer >= layers {
            return Err(Error::Invalid(format!("texture {name} has no level {level} of layer {layer}")));
        }
        let object = Object::Texture { name, target, level, layer };
        let (texel, is_exact) = self.texel_of(object, of_level(TEXTURE_INTERNAL_FORMAT))?;
        let mut image = Image::new(object, texel, size, is_multisampled);
        if !is_multisampled {
            let is_base = of_texture(TEXTURE_BASE_LEVEL) == level;
            let filters = [TEXTURE_MIN_FILTER, TEXTURE_MAG_FILTER].map(of_texture);
            image.is_immutable = of_texture(TEXTURE_IMMUTABLE_FORMAT) != 0;
            let has_levels = image.is_immutable || is_base && matches!(filters[0], NEAREST | LINEAR);
            let is_unfiltered = texel.kind.is_integer()
                || self.context.0.is_es && (texel.kind.is_depth() || texel.kind == Kind::Float32);
            let is_nearest = matches!(filters, [NEAREST | NEAREST_MIPMAP_NEAREST, NEAREST]);
            image.is_plain = is_exact && has_levels && (is_nearest || !is_unfiltered);
            let swizzle = [TEXTURE_SWIZZLE_R, TEXTURE_SWIZZLE_G, TEXTURE_SWIZZLE_B, TEXTURE_SWIZZLE_A].map(of_texture);
            let gives_stencil = texel.kind.has_stencil()
                && self.context.has_since([4, 3], [3, 1], "GL_ARB_stencil_texturing")
                && of_texture(DEPTH_STENCIL_TEXTURE_MODE) != DEPTH_COMPONENT;
            image.is_fetchable =
                target == TEXTURE_2D && is_base && swizzle == [RED, GREEN, BLUE, ALPHA] && !gives_stencil;
        }
        Ok(image)
    }

    fn bind_to_its_target(&self, name: u32) -> Result<u32> {
        // SAFETY: any number may be asked about.
        if unsafe { self.gl.IsTexture(name) } == 0 {
            return Err(Error::Invalid(format!("{name} is not the name of a texture in this OpenGL context")));
        }
        let can_ask = self.context.has_since([4, 5], [9, 0], "GL_ARB_direct_state_access");
        // SAFETY: the query is of one number.
        let told =
            can_ask.then(|| queried(|to| unsafe { self.gl.GetTextureParameteriv(name, TEXTURE_TARGET, to) }) as u32);
        let told = told.filter(|_| self.check("a query").is_ok());
        // Where the driver does not tell, only the texture's own target takes it.
        let mut targets =
            TEXTURE_TARGETS.iter().map(|pair| pair.0).filter(|target| told.is_none_or(|told| told == *target));
        let found = targets.find(|target| {
            self.set(State::Texture(*target), name);
            self.check("a binding").is_ok()
        });
        found.ok_or_else(|| Error::Unavailable(format!("texture {name} is not made of 2D images")))
    }

    /// A renderbuffer.
    pub fn renderbuffer(&self, name: u32) -> Result<Image> {
        // SAFETY: any number may be asked about.
        if unsafe { self.gl.IsRenderbuffer(name) } == 0 {
            return Err(Error::Invalid(format!("{name} is not the name of a renderbuffer in this OpenGL context")));
        }
        self.set(State::Renderbuffer, name);
        // SAFETY: each query is of one number.
        let of = |what| queried(|to| unsafe { self.gl.GetRenderbufferParameteriv(RENDERBUFFER, what, to) }) as u32;
        let (object, size) = (Object::Renderbuffer(name), [RENDERBUFFER_WIDTH, RENDERBUFFER_HEIGHT].map(of));
        if size.contains(&0) {
            return Err(Error::Invalid(format!("renderbuffer {name} has no storage")));
        }
        let is_multisampled = of(RENDERBUFFER_SAMPLES) > 0;
        let (texel, is_exact) = self.texel_of(object, of(RENDERBUFFER_INTERNAL_FORMAT))?;
        Ok(Image { is_plain: is_exact && !is_multisampled, ..Image::new(object, texel, size, is_multisampled) })
    }

    /// What is attached to a framebuffer. OpenGL does not tell the size of the default one, 0, which is `window_size`.
    pub fn framebuffer(&self, name: u32, attachment: Attachment, window_size: [u32; 2]) -> Result<Image> {
        // SAFETY: any number may be asked about.
        if name != 0 && unsafe { self.gl.IsFramebuffer(name) } == 0 {
            return Err(Error::Invalid(format!("{name} is not the name of a framebuffer in this OpenGL context")));
        }
        self.set(State::Framebuffer(READ_FRAMEBUFFER), name);
        let (point, words) = match attachment {
            Attachment::Depth => (if name == 0 { DEPTH } else { DEPTH_ATTACHMENT }, "depth".to_owned()),
            Attachment::Colour(0) if name == 0 => (self.colour_of_window(), "colour".to_owned()),
            Attachment::Colour(index) => (COLOR_ATTACHMENT0 + index.min(31), format!("colour attachment {index}")),
        };
        let of = |what| self.of_attachment(point, what) as u32;
        let kind = of(FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE);
        if self.check("an attachment").is_err() || kind == 0 {
            return Err(Error::Invalid(format!("framebuffer {name} has no {words}")));
        }
        match kind {
            RENDERBUFFER => self.renderbuffer(of(FRAMEBUFFER_ATTACHMENT_OBJECT_NAME)),
            TEXTURE => {
                let face = of(FRAMEBUFFER_ATTACHMENT_TEXTURE_CUBE_MAP_FACE).checked_sub(TEXTURE_CUBE_MAP_POSITIVE_X);
                let layer = face.unwrap_or_else(|| of(FRAMEBUFFER_ATTACHMENT_TEXTURE_LAYER));
                self.texture(of(FRAMEBUFFER_ATTACHMENT_OBJECT_NAME), of(FRAMEBUFFER_ATTACHMENT_TEXTURE_LEVEL), layer)
            }
            _ => self.window(point, window_size),
        }
    }

    fn colour_of_window(&self) -> u32 {
        match self.integer(READ_BUFFER) as u32 {
            _ if self.context.0.is_es => BACK,
            FRONT => FRONT_LEFT,
            BACK => BACK_LEFT,
            other => other,
        }
    }

    fn window(&self, point: u32, size: [u32; 2]) -> Result<Image> {
        let depth = point == DEPTH;
        let stencil = depth && self.of_attachment(STENCIL, FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE) != 0;
        let texel = self.attached_texel(point, depth, stencil);
        let texel =
            texel.ok_or_else(|| Error::Unavailable("the default framebuffer's format is not supported".into()))?;
        // On the desktop, sRGB says only that the driver could encode, and drivers differ in that.
        let is_plain = texel.kind == Kind::Srgb8 && !self.context.0.is_es;
        let texel = if is_plain { Kind::Unorm8.times(texel.channels) } else { texel };
        self.set(State::Framebuffer(DRAW_FRAMEBUFFER), 0);
        let (object, is_multisampled) = (Object::Window { depth }, self.integer(SAMPLE_BUFFERS) > 0);
        let image = Image::new(object, texel, size, is_multisampled);
        image.check_holds(image.whole()).map(|()| image)
    }

    fn of_attachment(&self, point: u32, what: u32) -> i32 {
        // SAFETY: the query is of one number.
        queried(|to| unsafe { self.gl.GetFramebufferAttachmentParameteriv(READ_FRAMEBUFFER, point, what, to) })
    }

    /// The texel, and whether `internal` names it. For any other format, a framebuffer says what the driver chose.
    fn texel_of(&self, object: Object, internal: u32) -> Result<(Texel, bool)> {
        if let Some(texel) = Texel::of(internal) {
            return Ok((texel, true));
        }
        let depth = matches!(internal, DEPTH_COMPONENT | DEPTH_STENCIL);
        let attached = self.attach(READ_FRAMEBUFFER, object, depth);
        let texel = self.attached_texel(attached.point, depth, internal == DEPTH_STENCIL);
        let unknown = || Error::Unavailable(format!("the internal format {internal:#06x} is not supported"));
        Ok((texel.filter(|_| attached.check().is_ok()).ok_or_else(unknown)?, false))
    }

    fn attached_texel(&self, point: u32, depth: bool, stencil: bool) -> Option<Texel> {
        let of = |what| self.of_attachment(point, what);
        let of_type = of(FRAMEBUFFER_ATTACHMENT_COMPONENT_TYPE) as u32;
        if depth {
            return Texel::like(true, stencil, of(FRAMEBUFFER_ATTACHMENT_DEPTH_SIZE), of_type, 1);
        }
        let bits = [0, 1, 2, 3].map(|channel| of(FRAMEBUFFER_ATTACHMENT_RED_SIZE + channel));
        let of_type = if of(FRAMEBUFFER_ATTACHMENT_COLOR_ENCODING) as u32 == SRGB { SRGB } else { of_type };
        let widened = if of_type == UNSIGNED_NORMALIZED { bits[0].max(8) } else { bits[0] };
        Texel::like(false, false, widened, of_type, bits.iter().take_while(|bits| **bits > 0).count() as u32)
    }
}
