//! One picture within an array.

use std::ops::Range;

use super::Type;

/// It does not keep its memory alive.
#[derive(Clone, Copy, PartialEq)]
pub struct View {
    pub address: u64,
    pub element: Type,
    /// The height, the width and the channels.
    pub extents: [usize; 3],
    /// In bytes.
    pub strides: [isize; 3],
    /// Its integers are counts or identities, and do not stand for 0 to 1.
    pub counts: bool,
}

impl View {
    /// One with no gaps.
    pub fn dense(address: u64, element: Type, extents: [usize; 3], planar: bool) -> Self {
        let [height, width, channels] = extents;
        let steps = if planar { [width, 1, height * width] } else { [width * channels, channels, 1] };
        Self { address, element, extents, strides: steps.map(|step| (step * element.bytes()) as isize), counts: false }
    }

    /// The size of its elements.
    pub fn bytes(&self) -> usize {
        self.extents.iter().product::<usize>() * self.element.bytes()
    }

    pub fn is_planar(&self) -> bool {
        self.extents[2] > 1 && self.strides[2].abs() > self.strides[1].abs()
    }

    pub fn at(&self, place: [usize; 3]) -> u64 {
        let offset: isize = (0..3).map(|axis| place[axis] as isize * self.strides[axis]).sum();
        self.address.wrapping_add_signed(offset as i64)
    }

    /// With its rows in the other order.
    pub fn flipped(&self) -> Self {
        let [row, column, channel] = self.strides;
        Self { address: self.at([self.extents[0] - 1, 0, 0]), strides: [-row, column, channel], ..*self }
    }

    /// The addresses that it spans.
    pub fn reach(&self) -> Range<u64> {
        let corner = |sign: isize| {
            self.at([0, 1, 2].map(|axis| if self.strides[axis] * sign > 0 { self.extents[axis] - 1 } else { 0 }))
        };
        corner(-1)..corner(1) + self.element.bytes() as u64
    }

    /// Whether the two differ only in their addresses.
    pub fn lies_as(&self, other: &Self) -> bool {
        let is_same = |axis: usize| self.extents[axis] == 1 || self.strides[axis] == other.strides[axis];
        (self.element, self.extents) == (other.element, other.extents) && (0..3).all(is_same)
    }

    pub fn is_dense(&self) -> bool {
        self.lies_as(&Self::dense(0, self.element, self.extents, self.is_planar()))
    }

    /// What stands for 1 in the two, when this one is converted to the other.
    pub(super) fn ones(&self, to: &Self) -> [f32; 2] {
        match (self.element.one(), to.element.one()) {
            (Some(from), Some(one)) if !to.counts => [from, one],
            (_, one) => [one.filter(|_| !to.counts).unwrap_or(1.0); 2],
        }
    }
}
