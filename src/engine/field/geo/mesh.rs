//! A grid whose cells each have a place of their own: curvilinear, reduced or unstructured.

use super::boxes::Boxes;
use super::centres::{Centres, before_cut, degrees};
use super::grid::Grid;
use super::outline::{Bounds, Corner, Outline, Pen, Spot, midway, spot, turn_between};
use super::point::{Point, polygon_area};
use crate::array::index::Index;
use crate::base::{Result, budget, error, pool};
use crate::field::model::Variable;
use crate::field::model::axis::turned;

/// In degrees: a side of a four-sided cell whose ends have one latitude follows that parallel, up to this length.
const LONGEST_PARALLEL: f64 = 30.0;
/// Models leave junk in the corners of cells that they do not use. It lies this many times as far as any neighbour.
const JUNK_DISTANCE: f64 = 3.0;
/// The cells that show whether a map was thinned.
const SAMPLES: usize = 101;
const CELLS_AT_ONCE: usize = 1 << 14;

enum Shapes {
    Unknown,
    /// So many spots for each cell. NaN pads the cells that have fewer.
    Corners(usize, Vec<Spot>),
    /// Between parallels and meridians.
    Boxes(Vec<[f64; 4]>),
}

pub struct Mesh {
    pub centres: Centres,
    /// For each cell, the one that counts for it.
    pub stand_ins: Vec<u32>,
    shapes: Shapes,
}

/// The square of about the degrees between two places, if a degree of longitude is `narrowing` of one of latitude.
fn square_apart(a: [f64; 2], b: [f64; 2], narrowing: f64) -> f64 {
    let across = if (a[1] - b[1]).abs() > 180.0 { turned(a[1] - b[1]) } else { a[1] - b[1] };
    (a[0] - b[0]).powi(2) + (across * narrowing).powi(2)
}

/// Some files list four corners row by row, and not in turn.
fn untwist(corners: &mut [Spot]) {
    let [a, b, c, d] = &*corners else { return };
    let [b, c, d] = [b, c, d].map(|it| [turned(it[0] - a[0]), it[1] - a[1]]);
    let turn = |a: Spot, b: Spot, c: Spot| (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
    let cross = |a, b, c, d| turn(a, b, c) * turn(a, b, d) < 0.0 && turn(c, d, a) * turn(c, d, b) < 0.0;
    match [b, c, d].iter().all(|it| it[0].abs() < 20.0) {
        true if cross(b, c, d, [0.0; 2]) => corners.swap(2, 3),
        true if cross([0.0; 2], b, c, d) => corners.swap(1, 2),
        _ => {}
    }
}

impl Centres {
    /// Adds the spots of the corners that a file gives a cell, or NaN if they are junk.
    fn add_corners(&self, cell: usize, norths: &[f64], easts: &[f64], spots: &mut Vec<Spot>) {
        let centre = self.places[cell];
        let narrowing = centre[0].to_radians().cos();
        let column = cell % self.columns;
        let beside = [
            cell.wrapping_sub(self.columns),
            cell + self.columns,
            cell - column.min(1),
            cell + usize::from(column + 1 < self.columns),
        ];
        let spacing =
            beside.iter().filter_map(|other| self.places.get(*other)).map(|it| square_apart(centre, *it, narrowing));
        let spacing =
            Some(spacing.fold(0.0, f64::max)).filter(|it| *it > 0.0 && self.is_map && !self.shape().contains(&1));
        let given =
            || norths.iter().zip(easts).map(|(north, east)| [*north, *east]).filter(|it| !(it[0] + it[1]).is_nan());
        let is_near = |corner: [f64; 2]| {
            let is_on_earth = corner[0].abs() <= 90.001 && corner[1].abs() <= 720.0;
            is_on_earth
                && spacing.is_none_or(|it| square_apart(centre, corner, narrowing) <= JUNK_DISTANCE.powi(2) * it)
        };
        let differs = |all: &[f64]| all.iter().any(|it| *it != all[0]);
        let first = spots.len();
        if given().count() > 2 && differs(easts) && (differs(norths) || centre[0].abs() > 80.0) && given().all(is_near)
        {
            spots.extend(given().map(spot));
            untwist(&mut spots[first..]);
        }
        spots.resize(first + norths.len(), [f64::NAN; 2]);
    }

    fn given_corners(&self, [north, east]: [&Variable; 2]) -> Result<Option<(usize, Vec<Spot>)>> {
        let Some(((_, norths), (_, easts))) = north.bounds.as_deref().zip(east.bounds.as_deref()) else {
            return Ok(None);
        };
        let count = norths.shape()[north.dims.len()];
        if count < 3 || easts.data.cells() != norths.data.cells() {
            return Ok(None);
        }
        budget::reserve(norths.data.cells().saturating_mul(40))?;
        let [norths, easts] = [degrees(norths, &north.dims, north)?, degrees(easts, &north.dims, east)?];
        let cells = self.places.len();
        let part = |nth: usize| {
            let mut spots = Vec::with_capacity(CELLS_AT_ONCE * count);
            for cell in nth * CELLS_AT_ONCE..cells.min((nth + 1) * CELLS_AT_ONCE) {
                self.add_corners(cell, &norths[cell * count..][..count], &easts[cell * count..][..count], &mut spots);
            }
            Ok(spots)
        };
        let mut spots = Vec::with_capacity(norths.len());
        pool::ordered(cells.div_ceil(CELLS_AT_ONCE), 2, part, |_, part| {
            spots.extend(part);
            Ok(())
        })?;
        Ok(Some((count, spots)))
    }
}

impl Shapes {
    /// The file's corners where they are sound, or else what the centres show.
    fn of(centres: &Centres, places: [&Variable; 2]) -> Result<Self> {
        let shown = || before_cut(places, Centres::corners);
        let Some((count, mut spots)) = centres.given_corners(places)? else {
            return Ok(match shown()? {
                Some(corners) => Self::Corners(4, bytemuck::cast_vec(corners)),
                None => before_cut(places, Centres::boxes_in_rows)?.map_or(Self::Unknown, Self::Boxes),
            });
        };
        let lacks = |cell: usize, own: &[Spot]| own[0][0].is_nan() && centres.has_place(cell);
        if count >= 4 && spots.chunks(count).enumerate().any(|(cell, own)| lacks(cell, own)) {
            for (cell, (own, shown)) in spots.chunks_mut(count).zip(shown()?.unwrap_or_default()).enumerate() {
                if lacks(cell, own) {
                    own[..4].copy_from_slice(bytemuck::cast_slice(&shown));
                }
            }
        }
        Ok(if spots.iter().all(|spot| spot[0].is_nan()) { Self::Unknown } else { Self::Corners(count, spots) })
    }
}

impl Mesh {
    /// Knows only where its cells are.
    pub fn of_centres(grid: &Grid) -> Result<Self> {
        let places @ [north, east] = grid.places();
        if north.dims.len() != east.dims.len() || north.dims.len() > 2 || grid.dims().len() != north.dims.len() {
            return Err(error!(
                "`{}` and `{}` must lie on the same one or two dimensions",
                grid.names[0], grid.names[1]
            ));
        }
        budget::reserve(north.data.cells().saturating_mul(64))?;
        let centres = Centres::of(places)?;
        Ok(Self { stand_ins: centres.stand_ins(), centres, shapes: Shapes::Unknown })
    }

    pub fn of(grid: &Grid) -> Result<Self> {
        let mesh = Self::of_centres(grid)?;
        Ok(Self { shapes: Shapes::of(&mesh.centres, grid.places())?, ..mesh })
    }

    /// A map that was thinned stands for the whole stretch, with cells that are as much larger than their corners say.
    pub fn filled(self) -> Self {
        let cells = self.stand_ins.len();
        let some = (0..SAMPLES)
            .map(|nth| (nth * 7919 + cells / 2) % cells.max(1))
            .filter(|_| self.centres.is_map && cells > 0);
        let mut shares: Vec<f64> =
            some.map(|cell| self.area(cell) / self.centres.spacing_area(cell)).filter(|it| it.is_normal()).collect();
        shares.sort_by(f64::total_cmp);
        match shares.get(shares.len() / 2).filter(|share| **share < 0.6).and_then(|_| self.centres.corners()) {
            Some(corners) => Self { shapes: Shapes::Corners(4, bytemuck::cast_vec(corners)), ..self },
            None => self,
        }
    }

    pub fn check_sized(&self) -> Result<()> {
        match self.shapes {
            Shapes::Unknown => {
                Err(error!("single places, or one row or column of them, do not show how large a cell is")
                    .help("give the latitudes and longitudes their corners, as `bounds`"))
            }
            _ => Ok(()),
        }
    }

    /// Whether it has a place, and is not the twin of another that counts for it.
    pub fn counts(&self, cell: usize) -> bool {
        self.stand_ins[cell] as usize == cell && self.centres.has_place(cell)
    }

    pub fn corners(&self, cell: usize) -> Vec<Point> {
        let point =
            |[east, sine]: Spot| Point::of((sine, ((1.0 - sine) * (1.0 + sine)).sqrt()), east.to_radians().sin_cos());
        match &self.shapes {
            Shapes::Unknown => Vec::new(),
            Shapes::Corners(count, spots) => {
                spots[cell * count..][..*count].iter().copied().filter(|it| !it[0].is_nan()).map(point).collect()
            }
            Shapes::Boxes(boxes) => {
                let [west, south, east, north] = boxes[cell];
                [[west, south], [east, south], [east, north], [west, north]].map(point).into()
            }
        }
    }

    /// In radians, from its centre to its farthest corner. Infinite if cells have no known size.
    pub fn reach(&self, cell: usize) -> f64 {
        if let Shapes::Unknown = self.shapes {
            return f64::INFINITY;
        }
        let centre = self.centres.point(cell);
        self.corners(cell).into_iter().map(|corner| corner.angle_to(centre)).fold(0.0, f64::max)
    }

    /// On the unit sphere, by its corners. NaN without any.
    pub fn area(&self, cell: usize) -> f64 {
        match &self.shapes {
            Shapes::Boxes(boxes) => (boxes[cell][2] - boxes[cell][0]).to_radians() * (boxes[cell][3] - boxes[cell][1]),
            _ => Some(polygon_area(&self.corners(cell))).filter(|area| *area > 0.0).unwrap_or(f64::NAN),
        }
    }

    /// The pairs of cells that share a side, or with `diagonal` at least a corner.
    pub fn touching(&self, diagonal: bool) -> Result<Vec<[u32; 2]>> {
        self.check_sized()?;
        let mut pairs = Vec::new();
        if let Shapes::Boxes(boxes) = &self.shapes {
            let bounds = |[west, south, east, north]: &[f64; 4]| Bounds { low: [*west, *south], high: [*east, *north] };
            let index = Boxes::new(boxes.iter().map(bounds));
            for (cell, own) in boxes.iter().map(bounds).enumerate() {
                index.visit(own.widened(1e-2), |other, turn| {
                    let [own, theirs] = [own.moved(turn).widened(-1e-2), bounds(&boxes[other])];
                    let is_abreast =
                        (0..2).any(|axis| own.low[axis] < theirs.high[axis] && theirs.low[axis] < own.high[axis]);
                    pairs.extend((other > cell && (diagonal || is_abreast)).then_some([cell as u32, other as u32]));
                });
            }
            return Ok(pairs);
        }
        // To within a few metres, as float32 keeps them.
        let key = |corner: Point| corner.0.map(|part| (part * 1e6).round() as i32);
        let of_cell = |cell: usize| self.corners(cell).into_iter().map(move |corner| (key(corner), cell as u32));
        let mut corners: Vec<([i32; 3], u32)> = (0..self.stand_ins.len()).flat_map(of_cell).collect();
        corners.sort_unstable();
        corners.dedup();
        for around in corners.chunk_by(|a, b| a.0 == b.0) {
            budget::reserve(around.len().saturating_pow(2))?;
            pairs.extend(
                (0..around.len()).flat_map(|nth| around[..nth].iter().map(move |other| [other.1, around[nth].1])),
            );
        }
        pairs.sort_unstable();
        Ok(pairs.chunk_by(|a, b| a == b).filter(|same| diagonal || same.len() > 1).map(|same| same[0]).collect())
    }

    pub fn outlines(
        &self,
        [rows, columns]: [&Index; 2],
        with_twins: bool,
        mut visit: impl FnMut([usize; 2], &Outline),
    ) {
        let mut pen = Pen::default();
        let mut corners: Vec<Corner<Spot>> = Vec::new();
        for place @ [row, column] in rows.iter().flat_map(|row| columns.iter().map(move |column| [row, column])) {
            let cell = row * self.centres.columns + column;
            let outline = match &self.shapes {
                _ if !self.centres.has_place(cell) || !with_twins && !self.counts(cell) => None,
                Shapes::Unknown => None,
                Shapes::Boxes(boxes) => {
                    let [low, high]: [Spot; 2] = bytemuck::cast(boxes[cell]);
                    Some(pen.draw_box(Bounds { low, high }))
                }
                Shapes::Corners(count, spots) => {
                    corners.clear();
                    corners.extend(
                        spots[cell * count..][..*count].iter().filter(|it| !it[0].is_nan()).map(|it| (*it, *it)),
                    );
                    pen.draw(&corners, |a, b, most| {
                        let is_parallel =
                            || *count == 4 && a[1] == b[1] && turned(a[0] - b[0]).abs() <= LONGEST_PARALLEL;
                        (turn_between(a, b) > most && !is_parallel()).then(|| midway(a, b)).map(|it| (it, it))
                    })
                }
            };
            outline.into_iter().for_each(|outline| visit(place, outline));
        }
    }
}
