//! How a stored tensor lies in its buffer.
//!
//! One axis, usually that of the channels, is cut into words of sixteen bytes: eight halves or four floats. The words
//! lie row by row, so a picture is a plane for each word of channels, and neighbouring threads read neighbouring words.
//! Where neighbouring threads hold one pixel between them, as in NVIDIA's matrices, a plane has a bundle of words for each.

use half::f16;

use crate::{
    expr::{Expr, flatten, product},
    tensor::Definition,
};

/// Addresses that differ by no more words than this share one clamp. So a buffer has twice as many to spare at each end.
pub const SLACK: i64 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    /// With none, it is single floats.
    pub axis: Option<usize>,
    pub is_half: bool,
    /// The words along the axis that lie together, if there are several.
    pub bundle: Option<i64>,
    /// The state whose buffer it lies in.
    pub state: Option<usize>,
}

/// The words of a bundle for this many channels of halves.
pub fn bundle_for(channels: i64) -> i64 {
    match (channels + 7) / 8 {
        1 => 1,
        words if words % 4 == 0 || words % 4 == 3 => 4,
        _ => 2,
    }
}

impl Layout {
    /// Halves are for features. What is narrower is often coordinates, and fills a word as floats anyway.
    pub fn new(tensor: &Definition, axis: Option<usize>, allows_halves: bool) -> Self {
        let size = axis.and_then(|axis| tensor.shape.get(axis)?.fixed()).unwrap_or(1);
        Self { axis: axis.filter(|_| size > 1), is_half: allows_halves && size > 4, ..Self::default() }
    }

    /// Constants are words of floats along their longest axis.
    pub fn of_constant(tensor: &Definition) -> Self {
        Self { axis: (0..tensor.rank()).rev().max_by_key(|axis| tensor.shape[*axis].now()), ..Self::default() }
    }

    /// The numbers in a word.
    pub fn lanes(self) -> i64 {
        self.axis.map_or(1, |_| if self.is_half { 8 } else { 4 })
    }

    /// The shape, counted in words. The last axis counts those of a bundle, if there are bundles.
    pub fn words(self, shape: &[Expr]) -> Vec<Expr> {
        let size = |(axis, size): (usize, &Expr)| {
            if Some(axis) == self.axis {
                size.quotient_up(self.lanes() * self.bundle.unwrap_or(1))
            } else {
                size.clone()
            }
        };
        shape.iter().enumerate().map(size).chain(self.bundle.map(Expr::from)).collect()
    }

    pub fn bytes(self, shape: &[Expr]) -> u64 {
        product(&self.words(shape)).now() as u64 * if self.axis.is_some() { 16 } else { 4 }
    }

    /// The bytes before a stored tensor in its buffer, and as many after it.
    pub fn spare_bytes(self) -> u64 {
        2 * SLACK as u64 * if self.axis.is_some() { 16 } else { 4 }
    }

    pub fn buffer_bytes(self, shape: &[Expr]) -> u64 {
        (self.bytes(shape) + 2 * self.spare_bytes()).next_multiple_of(16)
    }

    /// An element's word, and its lane in that.
    pub fn place(self, shape: &[Expr], index: &[Expr]) -> (Expr, Expr) {
        let (mut index, mut lane) = (index.to_vec(), 0.into());
        if let Some(axis) = self.axis {
            (index[axis], lane) = (index[axis].quotient(self.lanes()), index[axis].remainder(self.lanes()));
            if let Some(bundle) = self.bundle {
                index.push(index[axis].remainder(bundle));
                index[axis] = index[axis].quotient(bundle);
            }
        }
        (flatten(&index, &self.words(shape)), lane)
    }

    /// The bytes of numbers that are given row by row. It has no bundles.
    pub fn packed(self, shape: &[Expr], numbers: &[f64]) -> Vec<u8> {
        let (mut bytes, lanes) = (vec![0; self.bytes(shape).next_multiple_of(16) as usize], self.lanes() as usize);
        let (size, inner) =
            self.axis.map_or((1, 1), |axis| (shape[axis].now() as usize, product(&shape[axis + 1..]).now() as usize));
        for (place, number) in numbers.iter().enumerate() {
            let (outer, along) = (place / inner / size, place / inner % size);
            let at = ((outer * size.div_ceil(lanes) + along / lanes) * inner + place % inner) * lanes + along % lanes;
            match self.is_half {
                true => bytes[2 * at..][..2].copy_from_slice(&f16::from_f32(*number as f32).to_le_bytes()),
                false => bytes[4 * at..][..4].copy_from_slice(&(*number as f32).to_le_bytes()),
            }
        }
        bytes
    }
}
