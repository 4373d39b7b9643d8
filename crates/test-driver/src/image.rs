//! What a surface or texture handle stands for.

use ash::vk;

use crate::kernels::Fault;
use crate::ledger::Object;
use crate::memory::Span;

/// Rows of texels, as an array or an image view holds them.
#[derive(Clone)]
pub struct Image {
    pub(crate) span: Span,
    pub(crate) pitch: usize,
    /// What a texture fetch makes of a texel. A surface ignores it.
    pub(crate) format: vk::Format,
    /// Texels in a row.
    pub width: u32,
    /// Rows.
    pub height: u32,
    /// Bytes in a texel.
    pub texel_size: usize,
}

impl Image {
    fn offset(&self, x: u32, y: u32, size: usize) -> Result<usize, Fault> {
        if x >= self.width || y >= self.height || size != self.texel_size {
            let Self { width, height, texel_size, .. } = self;
            let shape = format!("{width}x{height} texels of {texel_size} bytes");
            return Err(Fault::illegal(format!("an access of {size} bytes at ({x}, {y}) in an image of {shape}")));
        }
        Ok(y as usize * self.pitch + x as usize * size)
    }

    /// Reads the stored bytes of one texel.
    pub fn read(&self, x: u32, y: u32, texel: &mut [u8]) -> Result<(), Fault> {
        self.span.read(self.offset(x, y, texel.len())?, texel)
    }

    /// Writes the stored bytes of one texel.
    pub fn write(&self, x: u32, y: u32, texel: &[u8]) -> Result<(), Fault> {
        self.span.write(self.offset(x, y, texel.len())?, texel)
    }
}

pub(crate) struct Surface(pub Image);

impl Object for Surface {
    const KIND: &'static str = "surface";
}

pub(crate) struct Texture(pub Image);

impl Object for Texture {
    const KIND: &'static str = "texture";
}
