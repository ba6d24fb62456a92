//! Rotated, projected and ocean grids, drawn at the latitudes and longitudes of their cells.

use super::axis::{Axis, Kind};
use super::geometry::{Point, bounds};
use super::surface::Coverage;
use crate::base::Result;
use crate::field::axis::{find_places, turned, turns_toward};
use crate::field::{Field, Labelled, Name, Variable};

/// A grid that leaves no wider gap in longitude goes round the globe.
const WIDEST_GLOBAL_GAP: usize = 20;
/// A cell that is so many times the usual size has a filler among its corners.
const MOST_STRETCH: f64 = 30.0;
/// Cells that cover the map more often than this are in no order.
const MOST_OVERLAP: f64 = 20.0;

/// The centres of the cells, inside a rim that lies half a cell further out.
pub struct Mesh {
    rows: usize,
    columns: usize,
    /// Longitude and latitude, row by row.
    centres: Vec<Point>,
    longest_side: f64,
    extent: [Point; 2],
}

fn beside([east, north]: Point, other: Point) -> Point {
    [east + turns_toward(east, other[0]), north]
}

/// About the degrees of arc between two places that are near each other.
fn distance(a: Point, b: Point) -> f64 {
    (turned(a[0] - b[0]) * a[1].midpoint(b[1]).to_radians().cos()).hypot(a[1] - b[1])
}

impl Mesh {
    /// `None` unless the field has latitudes and longitudes on both dimensions, and they make a grid.
    pub fn of(field: &Field, dims: [&Name; 2]) -> Result<Option<Self>> {
        let Some([(_, north), (_, east)]) = find_places(field.coords()) else { return Ok(None) };
        let [rows, columns] = [field.size_of(dims[0])?, field.size_of(dims[1])?];
        let covers = |coord: &Variable| coord.dims.len() == 2 && dims.iter().all(|dim| coord.has_dim(dim));
        if !covers(north) || !covers(east) || rows < 2 || columns < 2 {
            return Ok(None);
        }
        let load = |coord: &Variable| coord.arranged(dims.map(Name::clone))?.data.load()?.to_f64();
        let place = |(east, north): (f64, f64)| match east.abs() <= 720.0 && north.abs() <= 90.01 {
            true => [east, north],
            false => [f64::NAN; 2],
        };
        let centres = Vec::from_iter(load(east)?.into_iter().zip(load(north)?).map(place));
        let diagonals = centres.iter().zip(&centres[columns + 1..]).map(|(a, b)| distance(*a, *b));
        let mut diagonals = Vec::from_iter(diagonals.filter(|length| *length > 0.0));
        let Some(middle) = diagonals.len().checked_sub(1).map(|last| last / 2) else { return Ok(None) };
        let longest_side = MOST_STRETCH * *diagonals.select_nth_unstable_by(middle, f64::total_cmp).1;
        let mut mesh = Self { rows, columns, centres, longest_side, extent: [[0.0; 2]; 2] };
        mesh.extent = mesh.find_extent();
        let area = |[low, high]: [Point; 2]| (high[0] - low[0]) * (high[1] - low[1]);
        let covered: f64 = mesh.quads().map(|(_, corners)| area(bounds(corners))).sum();
        Ok((covered > 0.0 && covered <= MOST_OVERLAP * area(mesh.extent)).then_some(mesh))
    }

    /// Rows and columns count from the rim.
    fn node(&self, row: usize, column: usize) -> Point {
        let beyond = |edge: Point, inner: Point| [0, 1].map(|nth| 1.5 * edge[nth] - 0.5 * beside(inner, edge)[nth]);
        match (row, column) {
            (0, _) => beyond(self.node(1, column), self.node(2, column)),
            (_, 0) => beyond(self.node(row, 1), self.node(row, 2)),
            _ if row > self.rows => beyond(self.node(row - 1, column), self.node(row - 2, column)),
            _ if column > self.columns => beyond(self.node(row, column - 1), self.node(row, column - 2)),
            _ => self.centres[(row - 1) * self.columns + column - 1],
        }
    }

    /// The row and column of each four nodes that can be drawn, and those nodes in turn round their figure.
    fn quads(&self) -> impl Iterator<Item = ([usize; 2], [Point; 4])> {
        let starts = (0..=self.rows).flat_map(|row| (0..=self.columns).map(move |column| [row, column]));
        starts.filter_map(|[row, column]| {
            let corners = [[0, 0], [0, 1], [1, 1], [1, 0]].map(|[down, right]| self.node(row + down, column + right));
            let corners = corners.map(|corner| beside(corner, corners[0]));
            let is_whole = corners.iter().all(|corner| distance(*corner, corners[0]) <= self.longest_side);
            is_whole.then_some(([row, column], corners))
        })
    }

    fn find_extent(&self) -> [Point; 2] {
        let mut is_used = [false; 360];
        for [east, _] in self.centres.iter().filter(|centre| !centre[0].is_nan()) {
            is_used[east.rem_euclid(360.0) as usize % 360] = true;
        }
        let gap_from = |start: usize| (start..start + 360).take_while(|degree| !is_used[degree % 360]).count();
        let (gap, start) = (0..360).map(|start| (gap_from(start), start)).max().unwrap_or_default();
        let middle = turned(start as f64 + gap as f64 / 2.0 + 180.0);
        let corners = self.quads().flat_map(|(_, corners)| corners);
        let [[west, south], [east, north]] = bounds(corners.map(|corner| beside(corner, [middle, 0.0])));
        let [west, east] = match gap {
            gap if gap > WIDEST_GLOBAL_GAP => [west, east],
            _ if self.centres.iter().any(|centre| centre[0] > 181.0) => [0.0, 360.0],
            _ => [-180.0, 180.0],
        };
        [[west, south.max(-90.0)], [east, north.min(90.0)]]
    }

    pub fn axes(&self) -> [Axis; 2] {
        let [low, high] = self.extent;
        [(0, Kind::Longitude, "longitude"), (1, Kind::Latitude, "latitude")]
            .map(|(nth, kind, title)| Axis { title: title.to_owned(), ..Axis::new(kind, [low[nth], high[nth]]) })
    }

    pub fn coverage(&self, x: &Axis, y: &Axis, [width, height]: [usize; 2]) -> Coverage {
        let mut coverage = vec![None; width * height];
        for ([row, column], corners) in self.quads() {
            let nearest = turns_toward(corners[0][0], x.low.midpoint(x.high));
            for turn in [nearest - 360.0, nearest, nearest + 360.0] {
                let on_page =
                    |[east, north]: Point| [x.across(east + turn) * width as f64, y.down(north) * height as f64];
                let [first, right, far, below] = corners.map(on_page);
                let mut show = |pixel: usize, down: f64, across: f64| {
                    let row = (row + usize::from(down > 0.5)).clamp(1, self.rows) - 1;
                    let column = (column + usize::from(across > 0.5)).clamp(1, self.columns) - 1;
                    coverage[pixel] = Some((row * self.columns + column) as u32);
                };
                fill([first, right, below], [width, height], |pixel, across, down| show(pixel, down, across));
                fill([far, below, right], [width, height], |pixel, back, up| show(pixel, 1.0 - up, 1.0 - back));
            }
        }
        coverage
    }
}

/// Visits the pixels of a triangle, with how far each lies from its first corner toward the second and the third.
fn fill(corners: [Point; 3], [width, height]: [usize; 2], mut visit: impl FnMut(usize, f64, f64)) {
    let from_first = |point: Point| [point[0] - corners[0][0], point[1] - corners[0][1]];
    let cross = |a: Point, b: Point| a[0] * b[1] - a[1] * b[0];
    let [second, third] = [corners[1], corners[2]].map(from_first);
    let [low, high] = bounds(corners);
    for row in low[1] as usize..(high[1].ceil() as usize).min(height) {
        for column in low[0] as usize..(high[0].ceil() as usize).min(width) {
            let here = from_first([column as f64 + 0.5, row as f64 + 0.5]);
            let [a, b] = [cross(here, third), cross(second, here)].map(|part| part / cross(second, third));
            if a >= -1e-9 && b >= -1e-9 && a + b <= 1.0 + 1e-9 {
                visit(row * width + column, a, b);
            }
        }
    }
}
