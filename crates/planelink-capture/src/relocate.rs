//! Rewrites the addresses in memory that has moved.

use std::collections::BTreeMap;
use std::ops::Range;

/// Handles below this cannot be told from ordinary numbers.
pub const SMALLEST_ADDRESS: u64 = 1 << 32;

/// Ranges of addresses, and where each has gone.
#[derive(Debug, Default)]
pub struct Relocation {
    /// The size and new start, by old start.
    ranges: BTreeMap<u64, (u64, u64)>,
    moves: bool,
}

impl Relocation {
    /// Ranges that stay must be added too, or one's start would be taken for the end of its neighbour.
    pub fn add(&mut self, from: u64, size: u64, to: u64) {
        self.ranges.insert(from, (size, to));
        self.moves |= from != to;
    }

    pub fn add_handle(&mut self, from: u64, to: u64) {
        if from >= SMALLEST_ADDRESS {
            self.add(from, 0, to);
        }
    }

    pub fn moves(&self) -> bool {
        self.moves
    }

    /// An address just past the end of a range moves with it, as the end of a loop must.
    pub fn translate(&self, address: u64) -> u64 {
        match self.ranges.range(..=address).next_back() {
            Some((from, &(size, to))) if address - from <= size => to.wrapping_add(address - from),
            _ => address,
        }
    }

    /// Translates every aligned word.
    pub fn apply(&self, bytes: &mut [u8]) {
        for word in bytes.as_chunks_mut().0.iter_mut().filter(|_| self.moves) {
            *word = self.translate(u64::from_le_bytes(*word)).to_le_bytes();
        }
    }

    /// Makes `actual` comparable with `expected`: a word that is the translation of its counterpart becomes that.
    pub fn undo(&self, expected: &[u8], actual: &mut [u8]) {
        for (old, new) in expected.as_chunks().0.iter().zip(actual.as_chunks_mut().0).filter(|_| self.moves) {
            if old != new && self.translate(u64::from_le_bytes(*old)) == u64::from_le_bytes(*new) {
                *new = *old;
            }
        }
    }

    pub fn inverse(&self) -> Self {
        Self { ranges: self.ranges.iter().map(|(&from, &(size, to))| (to, (size, from))).collect(), moves: self.moves }
    }
}

/// Sorts ranges, and joins those that touch.
pub fn merge(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.into_iter().collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_wins_over_the_end_of_its_neighbour() {
        let mut relocation = Relocation::default();
        relocation.add(0x1000, 0x100, 0x5000);
        relocation.add(0x1100, 0x100, 0x9000);
        let moved = [0xfff, 0x1000, 0x10ff, 0x1100, 0x1200, 0x1201].map(|address| relocation.translate(address));
        assert_eq!(moved, [0xfff, 0x5000, 0x50ff, 0x9000, 0x9100, 0x1201]);
    }
}
