//! OpenGL's images, as resources.

use std::{fmt, sync::Mutex};

use planelink_opengl::{self as gl, Image, Object, Scope};

use super::{Device, formats::texel_of, shadow::Shadow};
use crate::{Error, Format, Rect, Resource, Result, error::lock, vulkan};

/// One part of a framebuffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attachment {
    /// A colour attachment, by its number. The default framebuffer has only 0, which is its read buffer for an input and
    /// its draw buffer for an output.
    Colour(u32),
    /// The depth attachment. Stencil is left alone.
    Depth,
}

/// An OpenGL texture, renderbuffer or attachment that can be bound to a plane.
///
/// Wrap the image again after giving it another size or format. Until then its frames are refused.
#[derive(Clone)]
pub struct Texture(vulkan::Texture);

/// What the face keeps with a resource.
pub(super) struct Wrapped {
    pub image: Image,
    pub shadow: Shadow,
    spare: Mutex<Option<gl::Texture>>,
}

impl Device {
    /// Wraps one mip level of one layer of a texture. A cube map's faces are its layers.
    ///
    /// Three channels become four, with an alpha of 1. Samples are resolved for an input, and all set for an output.
    pub fn wrap_texture(&self, name: u32, mip_level: u32, layer: u32) -> Result<Texture> {
        self.wrap(|scope| scope.texture(name, mip_level, layer))
    }

    /// Wraps a renderbuffer.
    pub fn wrap_renderbuffer(&self, name: u32) -> Result<Texture> {
        self.wrap(|scope| scope.renderbuffer(name))
    }

    /// Wraps the image that is now attached to a framebuffer.
    pub fn wrap_framebuffer(&self, name: u32, attachment: Attachment) -> Result<Texture> {
        if name == 0 {
            return Err(Error::invalid("OpenGL does not tell the size of framebuffer 0; wrap it as the default one"));
        }
        self.wrap(|scope| scope.framebuffer(name, attachment.into(), [0; 2]))
    }

    /// Wraps a part of the default framebuffer, which has this size.
    pub fn wrap_default_framebuffer(&self, attachment: Attachment, width: u32, height: u32) -> Result<Texture> {
        self.wrap(|scope| scope.framebuffer(0, attachment.into(), [width, height]))
    }

    /// Creates a texture that is its own shadow copy, which spares OpenGL a copy in each direction.
    ///
    /// [`Texture::name`] is a `GL_TEXTURE_2D` of one level. It is deleted after the last clone has been dropped.
    pub fn shared_texture(&self, format: Format, width: u32, height: u32) -> Result<Texture> {
        self.0.with(|scope| {
            let (shadow, texture) = Shadow::new(&self.0, scope, texel_of(format)?, [width, height])?;
            Ok(self.join(*shadow.texture.image(), shadow, texture))
        })
    }

    fn wrap(&self, find: impl FnOnce(&Scope<'_>) -> gl::Result<Image>) -> Result<Texture> {
        self.0.with(|scope| {
            let image = find(scope)?;
            let (shadow, texture) = Shadow::new(&self.0, scope, image.texel().padded(), image.size())?;
            Ok(self.join(image, shadow, texture))
        })
    }

    fn join(&self, image: Image, shadow: Shadow, texture: vulkan::Texture) -> Texture {
        let wrapped = Wrapped { image, shadow, spare: Mutex::default() };
        texture.as_ref().shared.tracked.get_or_init(|| Box::new(wrapped));
        Texture(texture)
    }
}

impl Texture {
    /// The name of the texture or the renderbuffer, or 0 for the default framebuffer.
    pub fn name(&self) -> u32 {
        match Wrapped::of(self.as_ref()).map(|wrapped| wrapped.image.object()) {
            Some(Object::Texture { name, .. } | Object::Renderbuffer(name)) => name,
            _ => 0,
        }
    }

    /// The format to declare for its plane.
    pub fn format(&self) -> Format {
        self.0.format()
    }

    /// The width of the mip level in use.
    pub fn width(&self) -> u32 {
        self.0.width()
    }

    /// The height of the mip level in use.
    pub fn height(&self) -> u32 {
        self.0.height()
    }
}

impl Wrapped {
    pub fn of(resource: &Resource) -> Option<&Self> {
        resource.shared.tracked.get()?.downcast_ref()
    }

    /// The image as it is now. OpenGL lets the application delete it, or change its storage, at any time.
    pub fn look_again(&self, scope: &Scope<'_>) -> Result<Image> {
        let now = match self.image.object() {
            Object::Texture { name, level, layer, .. } => scope.texture(name, level, layer),
            Object::Renderbuffer(name) => scope.renderbuffer(name),
            Object::Window { .. } => Ok(self.image),
        }?;
        if (now.texel(), now.size()) != (self.image.texel(), self.image.size()) {
            return Err(Error::invalid("its image has another size or format than when it was wrapped; wrap it again"));
        }
        Ok(now)
    }

    /// Copies a rectangle of `image` to its shadow copy, or back.
    pub fn copy(&self, scope: &Scope<'_>, image: &Image, rect: Rect, inward: bool) -> Result<()> {
        let (shadow, region) = (self.shadow.texture.image(), [rect.x, rect.y, rect.width, rect.height]);
        if image.object() != shadow.object() {
            let (from, to) = if inward { (image, shadow) } else { (shadow, image) };
            scope.copy(from, to, region, &mut lock(&self.spare))?;
        }
        Ok(())
    }
}

impl From<Attachment> for gl::Attachment {
    fn from(attachment: Attachment) -> Self {
        match attachment {
            Attachment::Colour(index) => Self::Colour(index),
            Attachment::Depth => Self::Depth,
        }
    }
}

impl AsRef<Resource> for Texture {
    fn as_ref(&self) -> &Resource {
        self.0.as_ref()
    }
}

impl fmt::Debug for Texture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
