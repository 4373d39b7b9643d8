//! `pl_plane`, as a host kernel gets it.

use ash::vk::Format as F;

use super::{Fault, Launch};
use crate::image::Image;
use crate::memory::Span;

const LINEAR: u8 = 0;
const SURFACE: u8 = 1;
const TEXTURE: u8 = 2;

/// For each `pl_format` from 1: the view that a texture needs, the bytes of an element, and the elements of a texel.
const FORMATS: [(F, usize, usize); 27] = [
    (F::R8_UNORM, 1, 1),
    (F::R8_SRGB, 1, 1),
    (F::R8G8_UNORM, 1, 2),
    (F::R8G8_SRGB, 1, 2),
    (F::R8G8B8A8_UNORM, 1, 4),
    (F::R8G8B8A8_SRGB, 1, 4),
    (F::B8G8R8A8_UNORM, 1, 4),
    (F::B8G8R8A8_SRGB, 1, 4),
    (F::R16_UNORM, 2, 1),
    (F::R16G16_UNORM, 2, 2),
    (F::R16G16B16A16_UNORM, 2, 4),
    (F::R16_SNORM, 2, 1),
    (F::R16G16_SNORM, 2, 2),
    (F::R16G16B16A16_SNORM, 2, 4),
    (F::R16_SFLOAT, 2, 1),
    (F::R16G16_SFLOAT, 2, 2),
    (F::R16G16B16A16_SFLOAT, 2, 4),
    (F::R32_SFLOAT, 4, 1),
    (F::R32G32_SFLOAT, 4, 2),
    (F::R32G32B32A32_SFLOAT, 4, 4),
    (F::R32_UINT, 4, 1),
    (F::A2B10G10R10_UNORM_PACK32, 4, 1),
    (F::B10G11R11_UFLOAT_PACK32, 4, 1),
    (F::D16_UNORM, 2, 1),
    (F::D24_UNORM_S8_UINT, 4, 1),
    (F::D32_SFLOAT, 4, 1),
    (F::D32_SFLOAT_S8_UINT, 4, 1),
];

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(super) struct Plane {
    address: u64,
    surface: u64,
    texture: u64,
    channel_stride: u64,
    pitch: u32,
    x: u32,
    y: u32,
    width: u32,
    height: u32,
    format: u16,
    abi: u8,
    memory: u8,
}

// SAFETY: the fields are integers, with no padding between them.
unsafe impl bytemuck::Zeroable for Plane {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Plane {}

impl Plane {
    fn require(&self, holds: bool, rule: &str) -> Result<(), Fault> {
        if holds { Ok(()) } else { Err(Fault::illegal(format!("{rule}: {self:?}"))) }
    }

    /// The same texels as a linear plane in host memory, and the range that holds them.
    pub(super) fn on_host(self, launch: &Launch) -> Result<(Self, Span), Fault> {
        let known = usize::from(self.format).checked_sub(1).and_then(|index| FORMATS.get(index));
        self.require(self.abi == 1 && known.is_some() && self.width > 0 && self.height > 0, "it is no plane")?;
        let (view, element, elements) = *known.ok_or_else(Fault::trap)?;
        let (span, pitch) = match self.memory {
            LINEAR => (self.linear(launch, element, elements)?, self.pitch as usize),
            SURFACE => self.rectangle(&launch.surface(self.surface)?, element * elements)?,
            TEXTURE => {
                let image = with_red_first(launch.texture(self.texture)?, view)?;
                // A fetch decodes by the view's format, so that must mean what the plane's does.
                let depth = (F::D24_UNORM_S8_UINT, F::X8_D24_UNORM_PACK32);
                let same = [(F::D16_UNORM, F::R16_UNORM), (F::D32_SFLOAT, F::R32_SFLOAT), depth, (view, view)];
                self.require(same.contains(&(view, image.format)), "the texture is of another format")?;
                let image = if view == F::D32_SFLOAT_S8_UINT { without_stencil(&image)? } else { image };
                self.rectangle(&image, element * elements)?
            }
            _ => return Err(Fault::illegal(format!("a plane's memory is {}", self.memory))),
        };
        let address = span.host_address() as u64;
        Ok((Self { address, pitch: pitch as u32, x: 0, y: 0, memory: LINEAR, ..self }, span))
    }

    fn linear(&self, launch: &Launch, element: usize, elements: usize) -> Result<Span, Fault> {
        let step = if self.channel_stride == 0 { element * elements } else { element };
        let aligned = (self.address | u64::from(self.pitch) | self.channel_stride).is_multiple_of(step as u64);
        self.require(
            aligned && self.pitch as usize >= self.width as usize * step,
            "the rows are misaligned or overlap",
        )?;
        let channel = (self.height as usize - 1) * self.pitch as usize + self.width as usize * step;
        launch.memory(self.address, channel + (elements - 1) * self.channel_stride as usize)
    }

    fn rectangle(&self, image: &Image, texel: usize) -> Result<(Span, usize), Fault> {
        let inside =
            self.x.saturating_add(self.width) <= image.width && self.y.saturating_add(self.height) <= image.height;
        self.require(
            inside && image.texel_size == texel && self.channel_stride == 0,
            "the plane does not fit its image",
        )?;
        let size = (self.height as usize - 1) * image.pitch + self.width as usize * texel;
        Ok((image.span.part(self.y as usize * image.pitch + self.x as usize * texel, size)?, image.pitch))
    }
}

/// Lavapipe keeps 32-bit depth and its stencil together in eight bytes.
fn without_stencil(image: &Image) -> Result<Image, Fault> {
    let pitch = image.width as usize * 4;
    let span = Span::allocate(pitch * image.height as usize).ok_or_else(Fault::trap)?;
    let depth = Image { span, pitch, texel_size: 4, ..image.clone() };
    let mut texel = [0; 8];
    for (x, y) in (0..image.height).flat_map(|y| (0..image.width).map(move |x| (x, y))) {
        image.read(x, y, &mut texel)?;
        depth.write(x, y, &texel[..4])?;
    }
    Ok(depth)
}

/// The texels as a fetch gives them, where the plane has red first and the texture's own view has not.
fn with_red_first(image: Image, wanted: F) -> Result<Image, Fault> {
    let bits = match (image.format, wanted) {
        (F::B8G8R8A8_UNORM, F::R8G8B8A8_UNORM) => 8,
        (F::A2R10G10B10_UNORM_PACK32, F::A2B10G10R10_UNORM_PACK32) => 10,
        _ => return Ok(image),
    };
    let span = Span::allocate(image.span.size()).ok_or_else(|| Fault::illegal("no memory for a texture".into()))?;
    let (copy, mask, mut texel) = (Image { span, format: wanted, ..image.clone() }, (1 << bits) - 1, [0; 4]);
    for (x, y) in (0..image.height).flat_map(|y| (0..image.width).map(move |x| (x, y))) {
        image.read(x, y, &mut texel)?;
        let word = u32::from_le_bytes(texel);
        let difference = (word ^ word >> (2 * bits)) & mask;
        copy.write(x, y, &(word ^ difference ^ difference << (2 * bits)).to_le_bytes())?;
    }
    Ok(copy)
}
