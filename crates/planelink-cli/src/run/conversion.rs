//! Turns a video's frames into RGB on the GPU, and results back.
//!
//! It has a link of its own, so that the effects' link counts only pictures, and can have any route forced on it.

use planelink::{Compute, Dispatch, Format, FrameId, Link, Options, Plane, PlaneDesc, Route, Shader, Work};

use super::frames::IN_FLIGHT;
use crate::graphics::{Graphics, Readback, Texture};
use crate::images::{Precision, Shape};
use crate::video::Yuv;

/// Those of a row of the texture that has a frame's bytes. The largest frame then has 8,100 rows.
const ROW_WORDS: u32 = 8192;
pub const ROW_BYTES: usize = 4 * ROW_WORDS as usize;

/// A picture that holds this many bytes, in as few texels as can be.
pub fn holder(bytes: usize) -> Shape {
    Shape { width: ROW_WORDS / 4, height: bytes.div_ceil(ROW_BYTES) as u32, precision: Precision::F32 }
}

/// One way of the conversion, for frames of one size.
pub struct Conversion {
    link: Link,
    work: Work,
    /// That of the bytes, and that of the picture.
    planes: [Plane; 2],
    holder: Texture,
    pub bytes: usize,
}

pub fn link(graphics: &Graphics) -> planelink::Result<Link> {
    let link = graphics.link(
        Options::new()
            .compute(Compute::Cpu)
            .route(Route::IMAGE_INLINE)
            .frames_in_flight(IN_FLIGHT + 1)
            .timeout(std::time::Duration::MAX),
    )?;
    link.shader_support().map(drop).map(|()| link)
}

impl Conversion {
    /// The picture has this format and size. With a `coded` size it is packed into a frame of that, and otherwise unpacked.
    pub fn new(
        graphics: &Graphics,
        yuv: Yuv,
        (format, size): (Format, [u32; 2]),
        coded: Option<[u32; 2]>,
    ) -> planelink::Result<Self> {
        let (mut link, bytes) = (link(graphics)?, yuv.bytes(coded.unwrap_or(size)));
        let (width, height) = (ROW_WORDS, holder(bytes).height);
        let [of_bytes, of_picture] =
            if coded.is_some() { [PlaneDesc::output, PlaneDesc::input] } else { [PlaneDesc::input, PlaneDesc::output] };
        let planes = [
            link.plane(of_bytes("bytes", Format::R32Uint, width, height))?,
            link.plane(of_picture("picture", format, size[0], size[1]))?,
        ];
        let [from, to] = if coded.is_some() { [planes[1], planes[0]] } else { planes };
        let macros = [
            (if coded.is_some() { "PACK" } else { "UNPACK" }, String::new()),
            ("ROW_WORDS", ROW_WORDS.to_string()),
            ("BITS", yuv.bits.to_string()),
            ("HALVED_ACROSS", yuv.is_halved[0].to_string()),
            ("HALVED_DOWN", yuv.is_halved[1].to_string()),
            ("COSITED_ACROSS", yuv.is_cosited[0].to_string()),
            ("COSITED_DOWN", yuv.is_cosited[1].to_string()),
            ("RED_SHARE", yuv.luma[0].to_string()),
            ("BLUE_SHARE", yuv.luma[1].to_string()),
            ("FULL", yuv.is_full.to_string()),
            ("ALPHA", yuv.has_alpha.to_string()),
        ];
        let macros = macros.each_ref().map(|(name, value)| (*name, &**value));
        let shader = Shader::glsl_with("yuv", include_str!("../../shaders/yuv.glsl"), &[], &macros)?;
        let dispatch = Dispatch::new(&shader).over(to).input(from).output(to).value(coded.unwrap_or(size));
        // SAFETY: the header keeps the shader within its planes.
        let work = unsafe { link.program([dispatch.into()]) }?;
        Ok(Self { link, work, planes, holder: graphics.texture(Format::R32Uint, width, height, None)?, bytes })
    }

    fn submit(&mut self, picture: &Texture) -> planelink::Result<FrameId> {
        self.link.submit(&self.work, &[self.planes[0].bind(&self.holder), self.planes[1].bind(picture)])
    }

    pub fn unpack(&mut self, graphics: &Graphics, mut frame: Vec<u8>, picture: &Texture) -> planelink::Result<()> {
        frame.resize(frame.len().next_multiple_of(ROW_BYTES), 0);
        graphics.write(&self.holder, &frame)?;
        self.submit(picture).map(drop)
    }

    /// The frame is the first of the bytes that are read back.
    pub fn pack(&mut self, graphics: &Graphics, picture: &Texture) -> planelink::Result<Readback> {
        self.submit(picture)?;
        graphics.read(&self.holder)
    }
}
