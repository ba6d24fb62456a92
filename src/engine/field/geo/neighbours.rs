//! The cells of a mesh that are nearest to a place, and those that lie round it.

use rstar::RTree;
use rstar::primitives::GeomWithData;

use super::mesh::Mesh;
use super::point::Point;

/// A place lies on the mesh if one of so many nearest cells reaches it.
const NEAREST: usize = 6;
/// The nearest centres among which a triangle is looked for, first a few and then more.
const FOR_TRIANGLES: [usize; 2] = [8, 24];
/// A weight below this is rounding.
const LEAST_WEIGHT: f64 = 1e-9;

/// Numbered points on the sphere.
pub struct Nearest(RTree<GeomWithData<[f64; 3], usize>>);

impl Nearest {
    /// Those without a place are left out.
    pub fn among(points: impl Iterator<Item = (usize, Point)>) -> Self {
        let placed = points.filter(|(_, point)| point.length().is_finite());
        Self(RTree::bulk_load(placed.map(|(nth, point)| GeomWithData::new(point.0, nth)).collect()))
    }

    pub fn of(mesh: &Mesh) -> Self {
        let counted = (0..mesh.stand_ins.len()).filter(|cell| mesh.counts(*cell));
        Self::among(counted.map(|cell| (cell, mesh.centres.point(cell))))
    }

    /// The nearest first.
    pub fn to(&self, place: Point) -> impl Iterator<Item = (usize, Point)> {
        let all = place.length().is_finite().then(|| self.0.nearest_neighbor_iter(place.0));
        all.into_iter().flatten().map(|item| (item.data, Point(*item.geom())))
    }
}

type Flat = [f64; 2];

fn cross(a: Flat, b: Flat) -> f64 {
    a[0] * b[1] - a[1] * b[0]
}

/// The weights at the origin of four corners in turn, if they lie round it.
fn within_quadrilateral([a, b, c, d]: [Flat; 4]) -> Option<[f64; 4]> {
    let weights = |s: f64, t: f64| [(1.0 - s) * (1.0 - t), s * (1.0 - t), s * t, (1.0 - s) * t];
    let sum = |weights: [f64; 4]| {
        [0, 1].map(|it| weights[0] * a[it] + weights[1] * b[it] + weights[2] * c[it] + weights[3] * d[it])
    };
    let (mut s, mut t) = (0.5, 0.5);
    for _ in 0..12 {
        let (miss, along, down) = (sum(weights(s, t)), sum([t - 1.0, 1.0 - t, t, -t]), sum([s - 1.0, -s, s, 1.0 - s]));
        let change = [cross(miss, down), cross(along, miss)].map(|it| it / cross(along, down));
        (s, t) = (s - change[0], t - change[1]);
        if change[0].abs() + change[1].abs() < LEAST_WEIGHT {
            let is_inside = [s, t].iter().all(|it| (-1e-7..=1.0 + 1e-7).contains(it));
            return is_inside.then(|| weights(s.clamp(0.0, 1.0), t.clamp(0.0, 1.0)));
        }
    }
    None
}

/// Of the triangles that hold the origin, Delaunay's: that whose corners are nearest, by their weights.
fn within_triangle(corners: &[(usize, Flat)]) -> Option<Vec<(usize, f64)>> {
    if corners.iter().any(|(_, a)| corners.iter().all(|(_, b)| a == b || cross(*a, *b) > 0.0)) {
        return None;
    }
    let mut best = (f64::INFINITY, None);
    for (first, a) in corners.iter().enumerate() {
        for (second, b) in corners.iter().enumerate().skip(first + 1) {
            for c in &corners[second + 1..] {
                let areas = [cross(b.1, c.1), cross(c.1, a.1), cross(a.1, b.1)];
                let weights = areas.map(|area| area / (areas[0] + areas[1] + areas[2]));
                let terms = [(a, weights[0]), (b, weights[1]), (c, weights[2])];
                let spread: f64 = terms.iter().map(|((_, [x, y]), weight)| weight * (x * x + y * y)).sum();
                if weights.iter().all(|weight| *weight >= -LEAST_WEIGHT) && spread < best.0 {
                    best = (spread, Some(terms.map(|(corner, weight)| (corner.0, weight))));
                }
            }
        }
    }
    best.1.map(Vec::from)
}

pub struct Neighbours<'a> {
    mesh: &'a Mesh,
    nearest: Nearest,
    wraps: bool,
}

impl<'a> Neighbours<'a> {
    pub fn of(mesh: &'a Mesh) -> Self {
        Self { mesh, nearest: Nearest::of(mesh), wraps: mesh.centres.wraps() }
    }

    /// The nearest cell, unless the place is off the mesh.
    pub fn holder(&self, place: Point) -> Option<usize> {
        let mut near = self.nearest.to(place).take(NEAREST).peekable();
        let nearest = near.peek()?.0;
        near.any(|(cell, centre)| centre.angle_to(place) <= 1.001 * self.mesh.reach(cell)).then_some(nearest)
    }

    /// The four cells from this one down and to the right, in turn, if there are such.
    fn quadrilateral(&self, row: usize, column: usize) -> Option<[usize; 4]> {
        let [rows, columns] = self.mesh.centres.shape();
        let [left, right] = match [column, column.wrapping_add(1)] {
            both if self.wraps => both.map(|it| it.wrapping_add(columns) % columns),
            both => Some(both).filter(|both| both.iter().all(|it| *it < columns))?,
        };
        let corners = (row < rows - 1).then(|| [[row, left], [row, right], [row + 1, right], [row + 1, left]])?;
        Some(corners.map(|[row, column]| self.mesh.stand_ins[row * columns + column] as usize))
    }

    /// Bilinear among four cells of a map. Linear among three across a fold, and on a mesh without rows.
    pub fn weights(&self, place: [f64; 2]) -> Vec<(usize, f64)> {
        let [up, north, east] = Point::frame_at(place);
        let Some(holder) = self.holder(up) else { return Vec::new() };
        let centres = &self.mesh.centres;
        let flat = |point: Point| [east, north].map(|way| point.dot(way) / point.dot(up).max(1e-3));
        let in_quadrilateral = |(cell, _): (usize, Point)| {
            let [row, column] = [cell / centres.columns, cell % centres.columns];
            [[0, 0], [0, 1], [1, 0], [1, 1]].into_iter().find_map(|[above, before]| {
                let cells = self.quadrilateral(row.wrapping_sub(above), column.wrapping_sub(before))?;
                let weights = within_quadrilateral(cells.map(|cell| flat(centres.point(cell))))?;
                Some(cells.into_iter().zip(weights).collect::<Vec<_>>())
            })
        };
        let in_triangle = |count: usize| {
            let near = self.nearest.to(up).take(count).filter(|(_, point)| point.dot(up) > 0.1);
            within_triangle(&near.map(|(cell, point)| (cell, flat(point))).collect::<Vec<_>>())
        };
        let nearest = centres.point(holder);
        let is_by_pole = (90.0 - place[0].abs()).to_radians() < self.mesh.reach(holder).min(0.1) * 2.0;
        let alone = || vec![(holder, 1.0)];
        let found = (nearest.angle_to(up) < 1e-10).then(alone);
        let found = found
            .or_else(|| self.nearest.to(up).take(if centres.is_map { NEAREST } else { 0 }).find_map(in_quadrilateral));
        let found = found
            .or_else(|| FOR_TRIANGLES.into_iter().find_map(in_triangle))
            .or_else(|| (is_by_pole || self.wraps).then(alone));
        let mut terms = found.unwrap_or_default();
        terms.retain(|(_, weight)| *weight > LEAST_WEIGHT);
        let total: f64 = terms.iter().map(|(_, weight)| weight).sum();
        terms.into_iter().map(|(cell, weight)| (cell, weight / total)).collect()
    }
}
