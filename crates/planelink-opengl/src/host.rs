//! Moves a texture of ours to and from host memory.
//!
//! Rows have no padding. 24-bit depth is in the low bits of a word, and stencil is left out.

use crate::{Error, Kind, Result, Scope, Texture, names::*, scope::State};

impl Scope<'_> {
    /// Makes transfers in one direction take dense rows from host memory. Any other layout would overrun it.
    fn use_dense_rows(&self, buffer: u32, [alignment, swap]: [u32; 2], others: [u32; 3]) -> Result<()> {
        self.set(State::Buffer(buffer), 0);
        self.set(State::PixelStore(alignment), 1);
        let swap = (!self.context.0.is_es).then_some(swap);
        others.into_iter().chain(swap).for_each(|what| self.set(State::PixelStore(what), 0));
        self.check("to lay out a transfer")
    }

    /// The application can delete a texture whose name it was given, and OpenGL then gives that name to another.
    fn bind_unchanged(&self, texture: &Texture) -> Result<()> {
        let name = texture.owned.name_in(self.context)?;
        let now = self.texture(name, 0, 0)?;
        if (now.object, now.size) != (texture.image.object, texture.image.size) {
            return Err(Error::Invalid(format!("texture {name} was deleted, and its name given to another")));
        }
        Ok(())
    }

    /// Waits for the texture, and returns it.
    pub fn download(&self, texture: &Texture) -> Result<Vec<u8>> {
        self.bind_unchanged(texture)?;
        let (image, others) = (&texture.image, [PACK_ROW_LENGTH, PACK_SKIP_ROWS, PACK_SKIP_PIXELS]);
        let (format, of_type, bytes) = image.texel.on_host();
        if self.context.0.is_es && !image.texel.kind.is_integer() && !image.texel.kind.is_depth() {
            // ES reads few formats as they are stored, but integers of any size.
            let integers = match bytes {
                1 => Kind::Uint8.times(1),
                2 => Kind::Uint16.times(1),
                _ => Kind::Uint32.times(bytes as u32 / 4),
            };
            let copy = self.new_texture(integers, image.size)?;
            if !self.copy_bits(image, &copy.image, image.whole()) {
                return Err(Error::Unavailable("reading colour through the CPU takes OpenGL ES 3.2".into()));
            }
            return self.download(&copy);
        }
        let mut texels = vec![0; image.size[0] as usize * image.size[1] as usize * bytes];
        self.use_dense_rows(PIXEL_PACK_BUFFER, [PACK_ALIGNMENT, PACK_SWAP_BYTES], others)?;
        if self.context.0.is_es {
            let attached = self.attach(READ_FRAMEBUFFER, image.object, image.texel.kind.is_depth());
            attached.check()?;
            let ([width, height], gl) = (image.size.map(|side| side as i32), self.gl);
            // SAFETY: there is room for every texel, and the framebuffer is ours.
            unsafe {
                if format == DEPTH_STENCIL {
                    gl.FramebufferTexture2D(READ_FRAMEBUFFER, STENCIL_ATTACHMENT, TEXTURE_2D, texture.owned.name, 0);
                }
                gl.ReadPixels(0, 0, width, height, format, of_type, texels.as_mut_ptr().cast());
                gl.FramebufferRenderbuffer(READ_FRAMEBUFFER, STENCIL_ATTACHMENT, RENDERBUFFER, 0);
            }
        } else {
            // SAFETY: the texture is still bound, and there is room for every texel that it was just seen to have.
            unsafe { self.gl.GetTexImage(TEXTURE_2D, 0, format, of_type, texels.as_mut_ptr().cast()) };
        }
        self.check(&format!("to read {:?} texels", image.texel.kind))?;
        Ok(match image.texel.kind {
            Kind::Depth24 | Kind::Depth24Stencil => words(&texels).flat_map(|word| (word >> 8).to_ne_bytes()).collect(),
            Kind::DepthFloatStencil => words(&texels).step_by(2).flat_map(u32::to_ne_bytes).collect(),
            _ => texels,
        })
    }

    /// Fills the texture.
    pub fn upload(&self, texture: &Texture, texels: &[u8]) -> Result<()> {
        let image = &texture.image;
        let widened: Option<Vec<u8>> = match image.texel.kind {
            // With the top bits repeated below, rounding and cutting give the same depth.
            Kind::Depth24 | Kind::Depth24Stencil => {
                Some(words(texels).flat_map(|word| (word << 8 | word >> 16 & 0xff).to_ne_bytes()).collect())
            }
            Kind::DepthFloatStencil => {
                Some(words(texels).flat_map(|word| [word, 0]).flat_map(u32::to_ne_bytes).collect())
            }
            _ => None,
        };
        let (texels, (format, of_type, bytes)) = (widened.as_deref().unwrap_or(texels), image.texel.on_host());
        if texels.len() != image.size[0] as usize * image.size[1] as usize * bytes {
            return Err(Error::Invalid("the texels do not fill the texture".into()));
        }
        let others = [UNPACK_ROW_LENGTH, UNPACK_SKIP_ROWS, UNPACK_SKIP_PIXELS];
        self.use_dense_rows(PIXEL_UNPACK_BUFFER, [UNPACK_ALIGNMENT, UNPACK_SWAP_BYTES], others)?;
        self.bind_unchanged(texture)?;
        let [width, height] = image.size.map(|side| side as i32);
        // SAFETY: every texel is there.
        unsafe { self.gl.TexSubImage2D(TEXTURE_2D, 0, 0, 0, width, height, format, of_type, texels.as_ptr().cast()) };
        self.check(&format!("to write {:?} texels", image.texel.kind))
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes)
}
