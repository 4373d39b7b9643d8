//! Copies between a texture or a buffer of the application's and rows in a buffer of ours.

use windows::Win32::Graphics::Direct3D12::*;

use super::{
    com,
    state::{Held, Purpose},
};
use crate::{Error, Format, Rect, Result};

/// One level and layer of a texture. Of a depth-stencil texture it is the depth plane alone.
#[derive(Clone, Copy)]
pub(super) struct Subresource {
    pub index: u32,
    /// How the device lays all of it out in a buffer.
    pub footprint: D3D12_SUBRESOURCE_FOOTPRINT,
    pub row_bytes: u32,
    /// A depth texture can only be copied whole.
    pub whole_only: bool,
}

impl Subresource {
    pub fn new(device: &ID3D12Device, desc: &D3D12_RESOURCE_DESC, format: Format, index: u32) -> Result<Self> {
        let (mut placed, mut row_bytes) = (D3D12_PLACED_SUBRESOURCE_FOOTPRINT::default(), 0);
        // SAFETY: there is room for one subresource's answers.
        unsafe { device.GetCopyableFootprints(desc, index, 1, 0, Some(&mut placed), None, Some(&mut row_bytes), None) };
        let (footprint, texel_bytes) = (placed.Footprint, format.texel_bytes());
        if footprint.Width == 0 || row_bytes != u64::from(footprint.Width) * u64::from(texel_bytes) {
            let row = format!("{row_bytes} bytes for {} texels", footprint.Width);
            return Err(Error::unavailable(format!("this device cannot copy {format:?}: it gives a row {row}")));
        }
        Ok(Self { index, footprint, row_bytes: row_bytes as u32, whole_only: format.is_depth() })
    }

    pub fn whole(&self) -> Rect {
        Rect::new(0, 0, self.footprint.Width, self.footprint.Height)
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.footprint.RowPitch) * u64::from(self.footprint.Height)
    }
}

/// Rows in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub buffer: Held<'a>,
    pub start: u64,
    pub pitch: u32,
}

impl<'a> Rows<'a> {
    /// The rows of a buffer of ours.
    pub fn of(buffer: &'a ID3D12Resource, pitch: u32) -> Self {
        Self { buffer: Held::buffer(buffer), start: 0, pitch }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    /// From the application's resource to our buffer.
    In,
    Out,
}

impl Direction {
    /// The source and then the destination.
    fn order<T>(self, theirs: T, ours: T) -> [T; 2] {
        if self == Self::In { [theirs, ours] } else { [ours, theirs] }
    }
}

/// # Safety
/// `list` is open, and both resources are in their states at this point of it.
unsafe fn bracket(list: &ID3D12GraphicsCommandList, [source, target]: [Held<'_>; 2], copy: impl FnOnce()) {
    // SAFETY: passed on to the caller.
    unsafe {
        source.enter(list, Purpose::CopyFrom);
        target.enter(list, Purpose::CopyTo);
        copy();
        source.leave(list, Purpose::CopyFrom);
        target.leave(list, Purpose::CopyTo);
    }
}

/// Copies `rect` of a texture to or from the start of `rows`.
///
/// # Safety
/// As for [`bracket`]. `rect` lies in the subresource, and is all of it where that is needed. `rows` holds that many
/// rows, at a pitch that is a multiple of 256.
pub(super) unsafe fn copy_texture(
    list: &ID3D12GraphicsCommandList,
    direction: Direction,
    (texture, subresource): (Held<'_>, &Subresource),
    rect: Rect,
    rows: Rows<'_>,
) {
    let footprint = D3D12_SUBRESOURCE_FOOTPRINT {
        Width: rect.width,
        Height: rect.height,
        RowPitch: rows.pitch,
        ..subresource.footprint
    };
    let theirs = D3D12_TEXTURE_COPY_LOCATION {
        pResource: com::lend(texture.resource),
        Type: D3D12_TEXTURE_COPY_TYPE_SUBRESOURCE_INDEX,
        Anonymous: D3D12_TEXTURE_COPY_LOCATION_0 { SubresourceIndex: subresource.index },
    };
    let ours = D3D12_TEXTURE_COPY_LOCATION {
        pResource: com::lend(rows.buffer.resource),
        Type: D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT,
        Anonymous: D3D12_TEXTURE_COPY_LOCATION_0 {
            PlacedFootprint: D3D12_PLACED_SUBRESOURCE_FOOTPRINT { Offset: rows.start, Footprint: footprint },
        },
    };
    let Rect { x, y, width, height } = rect;
    let region = D3D12_BOX { left: x, top: y, front: 0, right: x + width, bottom: y + height, back: 1 };
    let region = (rect != subresource.whole()).then_some(&raw const region);
    // SAFETY: passed on to the caller.
    unsafe {
        bracket(list, direction.order(texture, rows.buffer), || match direction {
            Direction::In => list.CopyTextureRegion(&ours, 0, 0, 0, &theirs, region),
            Direction::Out => list.CopyTextureRegion(&theirs, x, y, 0, &ours, None),
        });
    }
}

/// Copies `count` rows of `row_bytes` between two buffers. Only in `ours` may the space between rows change.
///
/// # Safety
/// As for [`bracket`], and both buffers hold those rows.
pub(super) unsafe fn copy_rows(
    list: &ID3D12GraphicsCommandList,
    direction: Direction,
    [theirs, ours]: [Rows<'_>; 2],
    row_bytes: u32,
    count: u32,
) {
    let [from, to] = direction.order(theirs, ours);
    let at_once = from.pitch == to.pitch && (direction == Direction::In || row_bytes == to.pitch);
    let (copies, bytes) = match at_once {
        true => (1, u64::from(count - 1) * u64::from(to.pitch) + u64::from(row_bytes)),
        false => (count, row_bytes.into()),
    };
    let row = |rows: Rows<'_>, index: u32| rows.start + u64::from(index) * u64::from(rows.pitch);
    // SAFETY: passed on to the caller.
    unsafe {
        bracket(list, [from.buffer, to.buffer], || {
            for index in 0..copies {
                list.CopyBufferRegion(
                    to.buffer.resource,
                    row(to, index),
                    from.buffer.resource,
                    row(from, index),
                    bytes,
                );
            }
        });
    }
}
