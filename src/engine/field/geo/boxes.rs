//! An index of bounds that go round the globe.

use std::ops::ControlFlow;

use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use super::outline::{Bounds, Spot};

pub struct Boxes(RTree<GeomWithData<Rectangle<Spot>, usize>>);

impl Boxes {
    /// They are numbered from 0. Empty ones are never met.
    pub fn new(all: impl IntoIterator<Item = Bounds>) -> Self {
        let numbered = all.into_iter().zip(0..).filter(|(bounds, _)| !bounds.is_empty());
        let item =
            |(bounds, nth): (Bounds, usize)| GeomWithData::new(Rectangle::from_corners(bounds.low, bounds.high), nth);
        Self(RTree::bulk_load(numbered.map(item).collect()))
    }

    /// Visits each that meets `bounds`, with the whole turns by which `bounds` has to move east for that.
    pub fn visit(&self, bounds: Bounds, mut visit: impl FnMut(usize, f64)) {
        if self.0.size() == 0 || bounds.is_empty() {
            return;
        }
        let all = self.0.root().envelope();
        let first = ((all.lower()[0] - bounds.high[0]) / 360.0).ceil() as i32;
        let last = ((all.upper()[0] - bounds.low[0]) / 360.0).floor() as i32;
        for turn in (first..=last).map(|turns| f64::from(turns) * 360.0) {
            let Bounds { low, high } = bounds.moved(turn);
            let _ = self.0.locate_in_envelope_intersecting_int(AABB::from_corners(low, high), |item| {
                visit(item.data, turn);
                ControlFlow::<()>::Continue(())
            });
        }
    }

    pub fn meets(&self, bounds: Bounds) -> bool {
        let mut meets = false;
        self.visit(bounds, |_, _| meets = true);
        meets
    }
}
