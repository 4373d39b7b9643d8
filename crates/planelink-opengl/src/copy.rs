//! Copies between images.

use crate::{Error, Image, Kind, Object, Region, Result, Scope, Texture, names::*, scope::State};

/// An image that is bound through a framebuffer of ours. Left there, it would outlive its deletion.
pub(crate) struct Attached<'a> {
    scope: &'a Scope<'a>,
    target: u32,
    is_window: bool,
    pub point: u32,
}

impl Attached<'_> {
    pub fn check(&self) -> Result<()> {
        // SAFETY: it takes only a number.
        let status = unsafe { self.scope.gl.CheckFramebufferStatus(self.target) };
        if self.scope.check("an attachment").is_err() || status != FRAMEBUFFER_COMPLETE {
            return Err(Error::Unavailable("the OpenGL driver takes no image of this format in a framebuffer".into()));
        }
        Ok(())
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        if !self.is_window {
            // SAFETY: it takes only numbers, and our framebuffer is still bound.
            unsafe { self.scope.gl.FramebufferRenderbuffer(self.target, self.point, RENDERBUFFER, 0) };
        }
    }
}

fn corners([x, y, width, height]: Region) -> [i32; 4] {
    [x, y, x + width, y + height].map(|number| number as i32)
}

impl Scope<'_> {
    /// `target` is that for reading or that for drawing.
    pub(crate) fn attach(&self, target: u32, object: Object, depth: bool) -> Attached<'_> {
        let (gl, is_window) = (self.gl, matches!(object, Object::Window { .. }));
        let (point, colour) = if depth { (DEPTH_ATTACHMENT, 0) } else { (COLOR_ATTACHMENT0, COLOR_ATTACHMENT0) };
        let framebuffer = self.context.0.framebuffers[usize::from(target == DRAW_FRAMEBUFFER)];
        self.set(State::Framebuffer(target), if is_window { 0 } else { framebuffer });
        // SAFETY: the driver checks the numbers, and the framebuffer is ours.
        unsafe {
            match object {
                Object::Window { .. } => return Attached { scope: self, target, is_window, point },
                Object::Renderbuffer(name) => gl.FramebufferRenderbuffer(target, point, RENDERBUFFER, name),
                Object::Texture { name, target: kind, level, layer } => match kind {
                    TEXTURE_2D | TEXTURE_2D_MULTISAMPLE | TEXTURE_RECTANGLE => {
                        gl.FramebufferTexture2D(target, point, kind, name, level as i32);
                    }
                    TEXTURE_CUBE_MAP => {
                        gl.FramebufferTexture2D(target, point, TEXTURE_CUBE_MAP_POSITIVE_X + layer, name, level as i32);
                    }
                    _ => gl.FramebufferTextureLayer(target, point, name, level as i32, layer as i32),
                },
            }
            if target == READ_FRAMEBUFFER { gl.ReadBuffer(colour) } else { gl.DrawBuffers(1, &colour) }
        }
        Attached { scope: self, target, is_window, point }
    }

    /// Copies a rectangle to the same place in another image. Samples are resolved, sRGB stays encoded, and stencil is
    /// left alone. `spare` keeps a texture that some copies need.
    pub fn copy(&self, from: &Image, to: &Image, region: Region, spare: &mut Option<Texture>) -> Result<()> {
        from.check_holds(region).and(to.check_holds(region))?;
        let linear = |image: &Image| match image.texel.kind {
            Kind::Srgb8 => Kind::Unorm8.times(image.texel.channels),
            _ => image.texel,
        };
        if from.is_plain && to.is_plain && linear(from) == linear(to) && self.copy_bits(from, to, region) {
            return Ok(());
        }
        let is_es = self.context.0.is_es;
        if is_es && to.is_multisampled {
            return Err(Error::Unavailable("OpenGL ES cannot copy into a multisampled image".into()));
        }
        // A resolve may not change the format.
        if from.is_multisampled && from.texel != to.texel && (is_es || from.texel.kind != to.texel.kind) {
            let suits = |kept: &Texture| {
                kept.owned.name_in(self.context).is_ok()
                    && (kept.image.texel, kept.image.size) == (from.texel, from.size)
            };
            let kept = spare.take().filter(suits);
            let resolved = spare.insert(kept.map_or_else(|| self.new_texture(from.texel, from.size), Ok)?).image;
            self.copy(from, &resolved, region, &mut None)?;
            return self.copy(&resolved, to, region, &mut None);
        }
        self.blit(from, corners(region), to, corners(region), NEAREST)
    }

    /// Returns whether it could.
    pub(crate) fn copy_bits(&self, from: &Image, to: &Image, [x, y, width, height]: Region) -> bool {
        let place = |image: &Image| match image.object {
            Object::Texture { name, target, level, layer } => Some((name, target, level as i32, layer as i32)),
            Object::Renderbuffer(name) => Some((name, RENDERBUFFER, 0, 0)),
            Object::Window { .. } => None,
        };
        let is_possible =
            (to.is_ours || !to.texel.kind.has_stencil()) && self.context.has_since([4, 3], [3, 2], "GL_ARB_copy_image");
        let Some((a, b)) = place(from).zip(place(to)).filter(|_| is_possible) else { return false };
        let [x, y, width, height] = [x, y, width, height].map(|number| number as i32);
        // SAFETY: the driver checks the numbers.
        unsafe { self.gl.CopyImageSubData(a.0, a.1, a.2, x, y, a.3, b.0, b.1, b.2, x, y, b.3, width, height, 1) };
        self.check("a copy").is_ok()
    }

    fn blit(&self, from: &Image, source: [i32; 4], to: &Image, target: [i32; 4], filter: u32) -> Result<()> {
        let (depth, [from_srgb, to_srgb]) =
            (from.texel.kind.is_depth(), [from, to].map(|image| image.texel.kind == Kind::Srgb8));
        if self.context.has_since([3, 0], [9, 0], "GL_EXT_sRGB_write_control") {
            self.set(State::Enabled(FRAMEBUFFER_SRGB), 0);
        } else if from_srgb != to_srgb {
            return Err(Error::Unavailable("this sRGB image takes GL_EXT_sRGB_write_control to copy".into()));
        }
        [SCISSOR_TEST, RASTERIZER_DISCARD].into_iter().for_each(|test| self.set(State::Enabled(test), 0));
        let ends = [self.attach(READ_FRAMEBUFFER, from.object, depth), self.attach(DRAW_FRAMEBUFFER, to.object, depth)];
        ends.iter().try_for_each(Attached::check)?;
        let ([a, b, c, d], [e, f, g, h]) = (source, target);
        let mask = if depth { DEPTH_BUFFER_BIT } else { COLOR_BUFFER_BIT };
        // SAFETY: the driver checks the numbers.
        unsafe { self.gl.BlitFramebuffer(a, b, c, d, e, f, g, h, mask, filter) };
        self.check("a blit")
    }

    /// Fills a window with black, and fits an image whose top row comes first into it.
    pub fn show(&self, image: Option<&Image>, window_size: [u32; 2]) -> Result<()> {
        let window = self.framebuffer(0, crate::Attachment::Colour(0), window_size)?;
        // SAFETY: the colour has four numbers, and the default framebuffer is bound.
        unsafe { self.gl.ClearBufferfv(COLOR, 0, [0.0, 0.0, 0.0, 1.0].as_ptr()) };
        let Some(image) = image else { return Ok(()) };
        let [along_x, along_y] = [0, 1].map(|axis| f64::from(window_size[axis]) / f64::from(image.size[axis]));
        let scale = along_x.min(along_y);
        let [width, height] = [0, 1].map(|axis| ((f64::from(image.size[axis]) * scale).round() as u32).max(1));
        let [left, bottom, right, top] =
            corners([(window_size[0] - width) / 2, (window_size[1] - height) / 2, width, height]);
        // Enlarged texels stay square, so that each can be seen.
        let filter = if scale < 2.0 { LINEAR } else { NEAREST };
        self.blit(image, corners(image.whole()), &window, [left, top, right, bottom], filter)
    }
}
