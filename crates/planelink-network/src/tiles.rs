//! Cuts a frame that is too large for the memory into tiles that overlap.

/// One tile along one axis, in pixels of the first input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    pub origin: i64,
    pub size: i64,
    /// The part whose result is kept, counted from the origin. The last tile keeps all that is left.
    pub kept: (i64, Option<i64>),
}

/// Each but the last keeps `step`. That and `margin` are multiples of what the tiles must start at.
pub fn cuts(side: i64, step: i64, margin: i64) -> Vec<Cut> {
    let mut cuts = Vec::new();
    for start in (0..side).step_by(step as usize) {
        let (origin, end) = ((start - margin).max(0), (start + step + margin).min(side));
        cuts.push(Cut {
            origin,
            size: end - origin,
            kept: (start - origin, (end < side).then_some(start + step - origin)),
        });
        if end == side {
            break;
        }
    }
    cuts
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_kept_parts_cover_the_side_and_each_has_its_margin() {
        for (side, step, margin) in [(100, 32, 8), (97, 32, 4), (64, 32, 0), (5, 32, 8), (70, 32, 8)] {
            let mut next = 0;
            for cut in super::cuts(side, step, margin) {
                assert!(cut.origin + cut.kept.0 == next && (cut.origin == 0 || cut.kept.0 == margin));
                assert!(cut.kept.1.is_none_or(|end| cut.size - end == margin));
                next = cut.origin + cut.kept.1.unwrap_or(cut.size);
            }
            assert_eq!(next, side);
        }
    }
}
