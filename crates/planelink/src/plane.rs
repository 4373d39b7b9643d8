//! Planes, their bindings and their layout in linear memory.

use crate::{Error, Format, Resource, Result, format::Encoding};

/// Converting runs as one dispatch, and a dispatch has at most 65,535 groups each way.
const LARGEST_CONVERTED_SIDE: u32 = 1_000_000;

/// What the work does with a plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// It only reads the plane.
    Read,
    /// It writes every texel of the used rectangle, and reads none before it has written it.
    Write,
    /// It reads the plane and may change any part of it.
    ReadWrite,
}

impl Access {
    pub(crate) fn reads(self) -> bool {
        self != Self::Write
    }

    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

/// The shape and role of a plane.
#[derive(Clone, Debug)]
pub struct PlaneDesc {
    pub(crate) name: String,
    pub(crate) shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub access: Access,
    /// The format of the bound textures.
    pub stored: Format,
    /// The format that the work sees.
    pub shared: Format,
    pub width: u32,
    pub height: u32,
    pub exact: bool,
    pub planar: bool,
    /// Planar with no padding, in floats that have no sRGB curve taken off. The work writes no alpha.
    pub nchw: bool,
    /// Its contents matter only within one work, so a copy of it is neither filled nor emptied.
    pub temporary: bool,
}

impl PlaneDesc {
    /// A plane for textures of `format`, of which a frame uses up to `width` by `height` texels.
    pub fn new(name: impl Into<String>, access: Access, format: Format, width: u32, height: u32) -> Self {
        let (stored, shared, [exact, planar, nchw, temporary]) = (format, format, [false; 4]);
        let shape = Shape { access, stored, shared, width, height, exact, planar, nchw, temporary };
        Self { name: name.into(), shape }
    }

    /// A plane with [`Access::Read`].
    pub fn input(name: impl Into<String>, format: Format, width: u32, height: u32) -> Self {
        Self::new(name, Access::Read, format, width, height)
    }

    /// A plane with [`Access::Write`].
    pub fn output(name: impl Into<String>, format: Format, width: u32, height: u32) -> Self {
        Self::new(name, Access::Write, format, width, height)
    }

    /// A plane with [`Access::ReadWrite`].
    pub fn in_out(name: impl Into<String>, format: Format, width: u32, height: u32) -> Self {
        Self::new(name, Access::ReadWrite, format, width, height)
    }

    /// A plane for results between the steps of one program, which writes each texel before it reads it.
    ///
    /// Give it a [texture of the link's](crate::Link::texture). What that holds after a frame is unspecified.
    pub fn temporary(name: impl Into<String>, format: Format, width: u32, height: u32) -> Self {
        let mut desc = Self::in_out(name, format, width, height);
        desc.shape.temporary = true;
        desc
    }

    /// Keeps every bit, NaN payloads and denormals too. By default only values are kept.
    #[must_use]
    pub fn exact(mut self, exact: bool) -> Self {
        self.shape.exact = exact;
        self
    }

    /// Shows the plane to the work as `Rgba16Float`, `Rgba32Float` or `R32Float`, converted on the GPU.
    #[must_use]
    pub fn convert(mut self, format: Format) -> Self {
        self.shape.shared = format;
        self
    }

    /// Lays the plane out as channels × height × width instead of height × width × channels.
    #[must_use]
    pub fn planar(mut self, planar: bool) -> Self {
        self.shape.planar = planar;
        self
    }
}

impl Shape {
    /// Whether the work sees other bytes, or bytes in another order, than the texture holds.
    pub fn is_converted(&self) -> bool {
        self.shared != self.stored || self.planar
    }

    /// Whether a shader must see its texels as integers. A normalised number of up to 16 bits survives as a float.
    pub fn needs_bits(&self) -> bool {
        match self.shared.encoding() {
            Encoding::Uint32 => true,
            Encoding::Unorm8 | Encoding::Unorm16 | Encoding::Rgb10A2 => false,
            _ => self.exact,
        }
    }

    pub fn validate(&self, name: &str) -> Result<()> {
        let Self { stored, shared, width, height, .. } = *self;
        let widest = u32::MAX / 32;
        let converts_to = match self.nchw {
            true => matches!(shared.encoding(), Encoding::Float16 | Encoding::Float32) && !shared.is_depth(),
            false => matches!(shared, Format::Rgba16Float | Format::Rgba32Float | Format::R32Float),
        };
        let fault = if width == 0 || height == 0 || width > widest || height > widest {
            format!("{width}x{height} is not a size from 1x1 to {widest}x{widest}")
        } else if shared != stored && !converts_to {
            format!("it converts to Rgba16Float, Rgba32Float or R32Float, not to {shared:?}")
        } else if shared != stored && self.exact {
            "a conversion changes bits, so it cannot be exact".to_owned()
        } else if self.planar && shared.channel_bytes().is_none() {
            format!("the channels of {shared:?} share a word; convert it to make it planar")
        } else if self.is_converted() && width.max(height) > LARGEST_CONVERTED_SIDE {
            format!("a converted or planar plane has sides of at most {LARGEST_CONVERTED_SIDE}")
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("plane \"{name}\": {fault}")))
    }

    /// The layout that the work sees in linear memory.
    pub fn footprint(&self, alignment: u32) -> Footprint {
        let channel_bytes = self.shared.channel_bytes().filter(|_| self.planar);
        let pitch = (self.width * channel_bytes.unwrap_or(self.shared.texel_bytes())).next_multiple_of(alignment);
        let layer = u64::from(pitch) * u64::from(self.height);
        match channel_bytes {
            Some(_) => Footprint { pitch, channel_stride: layer, bytes: layer * u64::from(self.shared.channels()) },
            None => Footprint { pitch, channel_stride: 0, bytes: layer },
        }
    }

    /// The same for a frame that uses `rect`, which a plane with no padding depends on.
    pub fn footprint_for(&self, rect: Rect, alignment: u32) -> Footprint {
        if !self.nchw {
            return self.footprint(alignment);
        }
        let dense = Self { width: rect.width, height: rect.height, ..*self }.footprint(1);
        Footprint { bytes: dense.bytes.next_multiple_of(alignment.into()), ..dense }
    }

    /// The layout of the texture's own bytes in linear memory.
    pub fn stored_footprint(&self, alignment: u32) -> Footprint {
        Self { shared: self.stored, planar: false, ..*self }.footprint(alignment)
    }
}

/// Where a plane's texels lie in a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub pitch: u32,
    /// The distance between channels if planar, and otherwise 0.
    pub channel_stride: u64,
    pub bytes: u64,
}

impl Footprint {
    /// The leading bytes that hold the first `rows` rows of every channel.
    pub fn used_bytes(&self, rows: u32) -> u64 {
        self.bytes.saturating_sub(self.channel_stride) * u64::from(self.channel_stride != 0)
            + u64::from(self.pitch) * u64::from(rows)
    }
}

/// One 2D image that both sides see. [`Link::plane`](crate::Link::plane) makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plane(pub(crate) u64);

impl Plane {
    /// Binds a texture or a buffer to the plane for one frame.
    pub fn bind(self, resource: &(impl AsRef<Resource> + ?Sized)) -> Binding<'_> {
        Binding { plane: self, resource: resource.as_ref(), rect: None }
    }

    /// The plane as a number other than 0, to cross a language boundary.
    pub fn to_raw(self) -> u64 {
        self.0
    }

    /// The reverse of [`to_raw`](Self::to_raw). A link refuses a plane that is not its own.
    pub fn from_raw(raw: u64) -> Self {
        Self(raw)
    }
}

/// A rectangle of texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rect {
    /// The left edge.
    pub x: u32,
    /// The top edge.
    pub y: u32,
    /// The width.
    pub width: u32,
    /// The height.
    pub height: u32,
}

impl Rect {
    /// The rectangle whose top left texel is at `x`, `y`.
    pub const fn new(x: u32, y: u32, width: u32, height: u32) -> Self {
        Self { x, y, width, height }
    }

    pub(crate) fn lies_within(&self, width: u32, height: u32) -> bool {
        let fits =
            |start: u32, length: u32, limit| length > 0 && start.checked_add(length).is_some_and(|end| end <= limit);
        fits(self.x, self.width, width) && fits(self.y, self.height, height)
    }
}

/// A plane with its texture or buffer for one frame.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    pub(crate) plane: Plane,
    pub(crate) resource: &'a Resource,
    pub(crate) rect: Option<Rect>,
}

impl Binding<'_> {
    /// Uses only `rect`, and leaves the rest alone. The default is all of a texture, or the plane's size of a buffer.
    #[must_use]
    pub fn rect(mut self, rect: Rect) -> Self {
        self.rect = Some(rect);
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_footprint_holds_every_texel_once(
            format in prop::sample::select(Format::ALL),
            width in prop_oneof![1..70u32, any::<u32>()],
            height in prop_oneof![1..70u32, any::<u32>()],
            planar: bool,
            alignment in prop::sample::select(&[16u32, 256][..]),
        ) {
            let shape = PlaneDesc::input("p", format, width, height).planar(planar).shape;
            if shape.validate("p").is_ok() {
                let footprint = shape.footprint(alignment);
                let layers = u64::from(if planar { format.channels() } else { 1 });
                let row = u64::from(width) * u64::from(format.texel_bytes()) / layers;
                prop_assert_eq!(footprint.pitch % alignment, 0);
                prop_assert!((row..row + u64::from(alignment)).contains(&footprint.pitch.into()));
                prop_assert_eq!(footprint.bytes, u64::from(footprint.pitch) * u64::from(height) * layers);
                prop_assert_eq!(footprint.used_bytes(height), footprint.bytes);
                prop_assert_eq!(footprint.used_bytes(1), footprint.channel_stride * (layers - 1) + u64::from(footprint.pitch));
            }
        }

        #[test]
        fn a_rectangle_never_wraps_into_range(x: u32, width: u32, limit: u32) {
            let inside = width > 0 && u64::from(x) + u64::from(width) <= u64::from(limit);
            prop_assert_eq!(Rect::new(x, 0, width, 1).lies_within(limit, 1), inside);
        }
    }
}
