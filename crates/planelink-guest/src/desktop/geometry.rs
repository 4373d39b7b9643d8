//! Where the large picture goes on the screen, and which of its points matches one of the program's window.

use crate::settings::Scale;

pub type Point = [i32; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub start: Point,
    pub size: [u32; 2],
}

impl Rect {
    pub fn end(self) -> Point {
        [0, 1].map(|axis| self.start[axis] + self.size[axis] as i32)
    }

    pub fn centre(self) -> Point {
        [0, 1].map(|axis| self.start[axis] + self.size[axis] as i32 / 2)
    }

    pub fn contains(self, point: Point) -> bool {
        self.nearest(point) == point
    }

    pub fn nearest(self, point: Point) -> Point {
        [0, 1].map(|axis| point[axis].min(self.end()[axis] - 1).max(self.start[axis]))
    }

    /// The point that lies in `other` as this one does here. It may lie outside both.
    pub fn carry(self, point: Point, other: Self) -> Point {
        [0, 1].map(|axis| {
            let share = (f64::from(point[axis] - self.start[axis]) + 0.5) / f64::from(self.size[axis]);
            other.start[axis] + (share * f64::from(other.size[axis])).floor() as i32
        })
    }
}

/// All in the screen's coordinates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The program's window.
    pub small: Rect,
    pub picture: Rect,
    /// The picture with its black bars, if it has any.
    pub outer: Rect,
    pub monitor: Rect,
}

impl Layout {
    pub fn new(small: Rect, monitor: Rect, scale: Scale) -> Self {
        let size = scale.apply(small.size, monitor.size);
        let centre = if scale == Scale::Fit { monitor.centre() } else { small.centre() };
        let start = [0, 1].map(|axis| {
            let side = size[axis] as i32;
            (centre[axis] - side / 2).min(monitor.end()[axis] - side).max(monitor.start[axis])
        });
        let picture = Rect { start, size };
        Self { small, picture, outer: if scale == Scale::Fit { monitor } else { picture }, monitor }
    }

    /// For each axis, whether the pointer has nowhere to go before the picture's start, and after its end.
    pub fn closed_sides(self) -> [[bool; 2]; 2] {
        [0, 1].map(|axis| {
            [self.outer.start[axis] <= self.monitor.start[axis], self.outer.end()[axis] >= self.monitor.end()[axis]]
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MONITOR: Rect = Rect { start: [1000, 0], size: [800, 600] };

    #[test]
    fn the_picture_lies_around_the_window_and_within_its_monitor() {
        let small = Rect { start: [1010, 300], size: [200, 100] };
        let twice = Layout::new(small, MONITOR, Scale::Times(2.0));
        assert_eq!((twice.picture, twice.outer), (Rect { start: [1000, 250], size: [400, 200] }, twice.picture));
        assert_eq!(twice.closed_sides(), [[true, false], [false, false]]);
        let fitted = Layout::new(small, MONITOR, Scale::Fit);
        assert_eq!((fitted.picture, fitted.outer), (Rect { start: [1000, 100], size: [800, 400] }, MONITOR));
    }

    #[test]
    fn every_point_comes_back_from_the_picture() {
        let Layout { small, picture, .. } =
            Layout::new(Rect { start: [1100, 7], size: [333, 200] }, MONITOR, Scale::Fit);
        for point in (1090..1440).map(|x| [x, x - 1090]) {
            assert_eq!(picture.carry(small.carry(point, picture), small), point);
            assert_eq!(small.contains(point), picture.contains(small.carry(point, picture)));
        }
    }
}
