//! Where a grid ends, so that a disc which reaches beyond it is known to be measured only in part.

use std::collections::BTreeSet;

use crate::events::input::{Disc, Patch, least_dot};
use crate::field::geo::{Places, Point};

/// The centres that the next cells would have, all round a grid. A side that joins another, or a pole, has none.
pub struct Rim(Vec<Point>);

/// Each cell of the border, with its neighbour on the inner side.
fn border([rows, columns]: [usize; 2]) -> Vec<[usize; 2]> {
    if rows < 2 || columns < 2 {
        return Vec::new();
    }
    let last_row = (rows - 1) * columns;
    let ends = (0..columns).flat_map(|at| [[at, at + columns], [last_row + at, last_row + at - columns]]);
    let sides = (0..=last_row).step_by(columns).flat_map(|at| [[at, at + 1], [at + columns - 1, at + columns - 2]]);
    ends.chain(sides).collect()
}

impl Rim {
    pub fn of(places: &Places, shape: [usize; 2]) -> Self {
        let border = if places.is_list { Vec::new() } else { border(shape) };
        let outer_cells: BTreeSet<usize> = border.iter().flatten().copied().collect();
        let mut outer: Vec<Point> = outer_cells.into_iter().map(|cell| places.point(cell)).collect();
        let height = |point: &Point| point.0[2];
        outer.sort_by(|a, b| height(a).total_cmp(&height(b)));
        let beyond = |cells: &[usize; 2]| {
            let [edge, inner] = cells.map(|cell| places.point(cell));
            let mut next = Point::default();
            next.add(edge, 2.0 * edge.dot(inner));
            next.add(inner, -1.0);
            let near = edge.angle_to(inner) / 2.0 + 1e-9;
            let level = &outer[outer.partition_point(|it| height(it) < height(&next) - near)..];
            let mut level = level.iter().take_while(|it| height(it) <= height(&next) + near);
            let least = near.cos() - 1e-15;
            (!level.any(|cell| cell.dot(next) >= least)).then_some(next)
        };
        Self(border.iter().filter_map(beyond).collect())
    }

    pub fn cuts_any(&self, patches: &[(usize, Patch)]) -> bool {
        patches.iter().any(|(_, patch)| matches!(patch, Patch::Disc(disc) if self.cuts(disc)))
    }

    fn cuts(&self, disc: &Disc) -> bool {
        let (centre, least) = (Point::from(disc.centre), least_dot(disc.radius_km));
        self.0.iter().any(|point| point.dot(centre) >= least)
    }
}
