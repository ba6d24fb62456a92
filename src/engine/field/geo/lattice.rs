//! A grid whose rows and columns are straight in some plane: rectilinear, rotated or projected.

use std::ops::Range;
use std::sync::Arc;

use super::axis::Axis;
use super::grid::Grid;
use super::outline::{Bounds, Corner, Outline, Pen, spot, turn_between};
use super::point::{Point, polygon_area};
use super::projection::Projection;
use crate::array::index::{Index, shape_of};
use crate::array::{DType, Values};
use crate::base::{Error, Result, budget};
use crate::field::model::axis::{is_ordered, turned};
use crate::field::model::edges::{Line, Span};
use crate::plan::{CellSource, Layout, Plan};

/// A map of up to this many cells is computed at once, and a larger one when it is needed.
const MOST_CELLS_AT_ONCE: usize = 1 << 18;
/// The points along each axis that show how far a grid reaches.
const SAMPLES: usize = 9;

/// Over this distance a map's scale is linear, to about one part in a million.
const SMOOTH_METRES: f64 = 20_000.0;

/// A position along an axis, two others round it, and how far it lies from the first to the second.
type Between = (usize, ([usize; 2], f64));

#[derive(Clone)]
pub struct Lattice {
    pub projection: Projection,
    /// Its rows, and its columns.
    pub axes: [Axis; 2],
    /// Why its cells have no width, if so.
    sizeless: Option<Error>,
}

/// The different edges of some cells, and which two of them each cell has.
fn shared_edges(cells: impl Iterator<Item = Span> + Clone) -> (Vec<f64>, Vec<[usize; 2]>) {
    let mut edges: Vec<f64> = cells.clone().flat_map(|(low, high)| [low, high]).collect();
    edges.sort_by(f64::total_cmp);
    edges.dedup();
    let own = cells.map(|(low, high)| [low, high].map(|edge| edges.partition_point(|other| *other < edge))).collect();
    (edges, own)
}

impl Lattice {
    pub fn of(grid: &Grid, projection: Projection) -> Result<Self> {
        let axis = |nth: usize| grid.axis(nth)?.map_or_else(|| grid.axis_of_points(nth), Ok);
        Ok(Self { projection, axes: [axis(0)?, axis(1)?], sizeless: grid.axes().err() })
    }

    pub fn check_sized(&self) -> Result<()> {
        self.sizeless.clone().map_or(Ok(()), Err)
    }

    pub fn shape(&self) -> [usize; 2] {
        [0, 1].map(|nth| self.axes[nth].centres.len())
    }

    /// Latitude and longitude.
    pub fn centre(&self, [row, column]: [usize; 2]) -> [f64; 2] {
        self.projection.to_globe(self.axes[1].centres[column], self.axes[0].centres[row])
    }

    /// The outer edges of some cells along one axis.
    pub fn span(&self, axis: usize, cells: Range<usize>) -> Span {
        let wider = |(least, most): Span, cell: &Span| (least.min(cell.0), most.max(cell.1));
        self.axes[axis].cells[cells].iter().fold((f64::INFINITY, f64::NEG_INFINITY), wider)
    }

    /// Those of all cells, for rows and for columns.
    pub fn extent(&self) -> [Span; 2] {
        [0, 1].map(|axis| self.span(axis, 0..self.shape()[axis]))
    }

    /// Evenly spread over its plane, rim included: x and y.
    pub fn samples(&self, count: usize) -> impl Iterator<Item = [f64; 2]> + use<> {
        let [rows, columns] = self.extent();
        let at = move |(low, high): Span, nth: usize| low + (high - low) * nth as f64 / (count - 1) as f64;
        (0..count * count).map(move |nth| [at(columns, nth % count), at(rows, nth / count)])
    }

    /// Finds x and y for latitudes and longitudes. Far from a grid its projection may be wrong, so those get NaN.
    pub fn locator(&self) -> impl Fn([f64; 2]) -> [f64; 2] + Sync + use<> {
        let on_globe = |[x, y]: [f64; 2]| Point::from(self.projection.to_globe(x, y));
        let samples: Vec<Point> = self.samples(SAMPLES).map(on_globe).collect();
        let middle = samples[samples.len() / 2];
        let angles = || samples.iter().map(|sample| sample.angle_to(middle));
        let reach = 1.2 * angles().fold(0.0, f64::max) + 1e-6;
        let is_bounded = reach < 1.5 && self.axes[1].line == Line::Straight && !angles().any(f64::is_nan);
        let (least, projection) = (reach.cos(), self.projection.clone());
        move |place| match is_bounded && Point::from(place).dot(middle) < least {
            true => [f64::NAN; 2],
            false => projection.to_plane(place[0], place[1]),
        }
    }

    /// The width of its plane, if its columns go all the way round the globe.
    pub fn period(&self) -> Option<f64> {
        let [(bottom, top), (left, right)] = self.extent();
        let meets = |y: &f64| {
            let [first, last, next] = [left, right, left + (right - left) / self.shape()[1] as f64]
                .map(|x| Point::from(self.projection.to_globe(x, *y)));
            first.angle_to(last) < 0.05 * first.angle_to(next)
        };
        [0.7 * bottom + 0.3 * top, 0.3 * bottom + 0.7 * top].iter().all(meets).then_some(right - left)
    }

    fn corner(&self, [x, y]: [f64; 2]) -> Corner<Corner<[f64; 2]>> {
        let spot = spot(self.projection.to_rim(x, y));
        (([x, y], spot), spot)
    }

    fn draw<'a>(&self, corners: [Corner<Corner<[f64; 2]>>; 4], pen: &'a mut Pen) -> Option<&'a Outline> {
        pen.draw(&corners, |(from, a), (to, b), most| {
            // Unlike a great circle, it may bend on the equator too.
            let length = turned(b[0] - a[0]).abs().max((b[1] - a[1]).abs().to_degrees());
            (length.max(turn_between(a, b)) > most).then(|| self.corner([0, 1].map(|nth| (from[nth] + to[nth]) / 2.0)))
        })
    }

    /// About those of a few rows and columns, from their rim. `None` if that leaves the globe.
    pub fn bounds_of(&self, [rows, columns]: [Range<usize>; 2]) -> Option<Bounds> {
        let [(bottom, top), (left, right)] = [self.span(0, rows), self.span(1, columns)];
        if self.projection.is_plain() {
            return Some(Bounds { low: spot([bottom, left]), high: spot([top, right]) });
        }
        let corners = [[left, bottom], [right, bottom], [right, top], [left, top]].map(|it| self.corner(it));
        self.draw(corners, &mut Pen::default()).map(|outline| outline.bounds.widened(0.01))
    }

    /// Visits some cells row by row, each with what `find` gives for its corners.
    fn each_cell<T: Copy>(
        &self,
        [rows, columns]: [&Index; 2],
        find: impl Fn([f64; 2]) -> T,
        mut visit: impl FnMut([usize; 2], [T; 4]),
    ) {
        let (ys, of_rows) = shared_edges(rows.iter().map(|row| self.axes[0].cells[row]));
        let (xs, of_columns) = shared_edges(columns.iter().map(|column| self.axes[1].cells[column]));
        let found: Vec<T> = ys.iter().flat_map(|y| xs.iter().map(|x| find([*x, *y]))).collect();
        for (row, [bottom, top]) in rows.iter().zip(of_rows) {
            for (column, &[left, right]) in columns.iter().zip(&of_columns) {
                let corners = [[bottom, left], [bottom, right], [top, right], [top, left]];
                visit([row, column], corners.map(|[y, x]| found[y * xs.len() + x]));
            }
        }
    }

    pub fn outlines(&self, window: [&Index; 2], mut visit: impl FnMut([usize; 2], &Outline)) {
        let mut pen = Pen::default();
        if self.projection.is_plain() {
            let sines = |row: usize| [self.axes[0].cells[row].0, self.axes[0].cells[row].1].map(|y| spot([y, 0.0])[1]);
            for (row, [bottom, top]) in window[0].iter().map(|row| (row, sines(row))).filter(|(_, it)| it[0] < it[1]) {
                let cells = window[1].iter().map(|column| (column, self.axes[1].cells[column]));
                for (column, (left, right)) in cells.filter(|(_, cell)| cell.0 < cell.1) {
                    visit([row, column], pen.draw_box(Bounds { low: [left, bottom], high: [right, top] }));
                }
            }
            return;
        }
        let draw = |cell, corners| self.draw(corners, &mut pen).into_iter().for_each(|outline| visit(cell, outline));
        self.each_cell(window, |corner| self.corner(corner), draw);
    }

    /// The cells from one whose area is worked out to the next, along an axis.
    fn stride(&self, axis: usize) -> usize {
        let centres = &self.axes[axis].centres;
        let widest = centres.windows(2).map(|pair| (pair[1] - pair[0]).abs()).fold(0.0, f64::max);
        if is_ordered(centres) { ((self.projection.steps_in(SMOOTH_METRES) / widest) as usize).clamp(1, 32) } else { 1 }
    }

    /// On the unit sphere. Where a map's scale changes little, it is interpolated between some of the cells.
    pub fn areas(&self, window: [&Index; 2]) -> Vec<f64> {
        // For each position, those before and after it whose areas are worked out, and how far it lies between them.
        let between = [0, 1].map(|axis| {
            let (stride, centres) = (self.stride(axis), &self.axes[axis].centres);
            let place = |at: usize| {
                let ends = [at / stride * stride, at.next_multiple_of(stride).min(centres.len() - 1)];
                let share = (centres[at] - centres[ends[0]]) / (centres[ends[1]] - centres[ends[0]]);
                (ends, if ends[0] == ends[1] { 0.0 } else { share })
            };
            window[axis].iter().map(place).collect::<Vec<_>>()
        });
        let known = between.each_ref().map(|all| Index::distinct(all.iter().flat_map(|(ends, _)| *ends)));
        let size = |axis: usize, at: usize| self.axes[axis].size(self.axes[axis].cells[at]);
        let cells = known[0].iter().flat_map(|row| known[1].iter().map(move |column| size(0, row) * size(1, column)));
        let scales: Vec<f64> =
            self.exact_areas(known.each_ref()).into_iter().zip(cells).map(|(area, size)| area / size).collect();
        let [rows, columns] = [0, 1].map(|axis| {
            let placed = between[axis].iter().map(|(ends, share)| (ends.map(|at| known[axis].count_below(at)), *share));
            window[axis].iter().zip(placed).collect::<Vec<_>>()
        });
        let area = |&(row, ([above, below], down)): &Between, &(column, ([left, right], across)): &Between| {
            let [a, b, c, d] = [[above, left], [above, right], [below, left], [below, right]]
                .map(|[y, x]| scales[y * known[1].len() + x]);
            match [b, c, d].iter().all(|other| (other - a).abs() <= 0.01 * a) {
                true => {
                    (a + (b - a) * across + (c - a + (d - c - b + a) * across) * down) * size(0, row) * size(1, column)
                }
                false => self.exact_areas([&Index::one(row), &Index::one(column)])[0],
            }
        };
        rows.iter().flat_map(|row| columns.iter().map(|column| area(row, column))).collect()
    }

    /// A cell that lies partly off the globe has none.
    fn exact_areas(&self, window: [&Index; 2]) -> Vec<f64> {
        let mut areas = Vec::new();
        let mut pen = Pen::default();
        let find = |[x, y]: [f64; 2]| ([x, y], Point::from(self.projection.to_rim(x, y)));
        self.each_cell(window, find, |_, corners| {
            let points = corners.map(|(_, point)| point);
            // The sides of a small cell are all but great circles.
            let area = match points[0].dot(points[2]) > 1.0 - 1e-5 {
                true => polygon_area(&points),
                false => {
                    self.draw(corners.map(|it| self.corner(it.0)), &mut pen).map_or(0.0, |it| it.area.to_radians())
                }
            };
            areas.push(if area.is_nan() { 0.0 } else { area });
        });
        areas
    }

    /// A map that `compute` gives some rows and columns of.
    pub fn map_of(self, compute: impl Fn(&Self, [&Index; 2]) -> Vec<f64> + Send + Sync + 'static) -> Result<Plan> {
        let layout = Layout::chunked(&self.shape(), DType::F64, &[64, 512]);
        let plan = Plan::source(layout, Arc::new(Computed(self, compute)));
        Ok(if plan.cells() <= MOST_CELLS_AT_ONCE { plan.load()?.into() } else { plan.kept() })
    }

    /// The same, from the x and y of each cell.
    pub fn map_by_cell(self, compute: impl Fn(&Projection, [f64; 2]) -> f64 + Send + Sync + 'static) -> Result<Plan> {
        self.map_of(move |lattice, [rows, columns]| {
            let [ys, xs] = [0, 1].map(|axis| &lattice.axes[axis].centres);
            let cells = rows.iter().flat_map(|row| columns.iter().map(move |column| [xs[column], ys[row]]));
            cells.map(|cell| compute(&lattice.projection, cell)).collect()
        })
    }
}

struct Computed<F>(Lattice, F);

impl<F: Fn(&Lattice, [&Index; 2]) -> Vec<f64> + Send + Sync + 'static> CellSource for Computed<F> {
    fn read(&self, window: &[Index]) -> Result<Values> {
        budget::checkpoint()?;
        Ok(Values::new(&shape_of(window), (self.1)(&self.0, [&window[0], &window[1]])))
    }

    fn label(&self) -> String {
        "projection".to_owned()
    }
}
