//! Where each cell of a grid lies, whether its coordinates are one- or two-dimensional.

use crate::base::Result;
use crate::field::model::axis::{Role, find_coord};
use crate::field::model::{Labelled, Name};

/// The mean radius in metres, as CDO takes it.
pub const EARTH_RADIUS: f64 = 6_371_000.0;
pub const EARTH_RADIUS_KM: f64 = EARTH_RADIUS / 1000.0;

/// A direction from the Earth's centre. Sums of these have no seam and no pole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point(pub [f64; 3]);

impl Point {
    pub fn at(latitude: f64, longitude: f64) -> Self {
        Self::of(latitude.to_radians().sin_cos(), longitude.to_radians().sin_cos())
    }

    fn of((north, across): (f64, f64), (y, x): (f64, f64)) -> Self {
        Self([across * x, across * y, north])
    }

    pub fn add(&mut self, other: Self, weight: f64) {
        (0..3).for_each(|axis| self.0[axis] += other.0[axis] * weight);
    }

    pub fn dot(self, other: Self) -> f64 {
        (0..3).map(|axis| self.0[axis] * other.0[axis]).sum()
    }

    /// In radians.
    pub fn angle_to(self, other: Self) -> f64 {
        let [a, b, c] = self.0;
        let [x, y, z] = other.0;
        (b * z - c * y).hypot(c * x - a * z).hypot(a * y - b * x).atan2(self.dot(other))
    }

    /// Latitude, and longitude from -180 to 180. A sum of nothing has neither.
    pub fn degrees(self) -> [f64; 2] {
        let [x, y, z] = self.0;
        if self.0 == [0.0; 3] { [f64::NAN; 2] } else { [z.atan2(x.hypot(y)), y.atan2(x)].map(f64::to_degrees) }
    }
}

/// A longitude, or a difference of two, from -180 up to 180.
pub fn turned(longitude: f64) -> f64 {
    longitude - 360.0 * ((longitude + 180.0) / 360.0).floor()
}

/// Cells are numbered row by row.
pub struct Places {
    pub columns: usize,
    /// One for each row and one for each column, or else one of each for every cell.
    pub latitudes: Vec<f64>,
    pub longitudes: Vec<f64>,
    pub is_rectilinear: bool,
    sines: [Vec<(f64, f64)>; 2],
}

impl Places {
    /// `None` if the grid has no latitudes and longitudes on the rows and columns `space`.
    pub fn of(grid: &impl Labelled, space: &[Name; 2]) -> Result<Option<Self>> {
        let [Some(north), Some(east)] =
            [Role::Latitude, Role::Longitude].map(|role| find_coord(grid.coords(), role).map(|(_, coord)| coord))
        else {
            return Ok(None);
        };
        let is_rectilinear = *north.dims == space[..1] && *east.dims == space[1..];
        let is_curved = [north, east].iter().all(|it| it.dims.len() == 2 && space.iter().all(|dim| it.has_dim(dim)));
        if !is_rectilinear && !is_curved {
            return Ok(None);
        }
        let [latitudes, longitudes] = [north, east].map(|coord| {
            if is_curved { coord.arranged(space.clone())?.data.load()?.to_f64() } else { coord.data.load()?.to_f64() }
        });
        let latitudes = latitudes?;
        let longitudes = longitudes?;
        let sines = [&latitudes, &longitudes].map(|all| all.iter().map(|it| it.to_radians().sin_cos()).collect());
        Ok(Some(Self { columns: grid.size_of(&space[1])?, latitudes, longitudes, is_rectilinear, sines }))
    }

    fn positions(&self, cell: usize) -> (usize, usize) {
        if self.is_rectilinear { (cell / self.columns, cell % self.columns) } else { (cell, cell) }
    }

    /// Latitude and longitude, as the grid has them.
    pub fn at(&self, cell: usize) -> [f64; 2] {
        let (north, east) = self.positions(cell);
        [self.latitudes[north], self.longitudes[east]]
    }

    pub fn point(&self, cell: usize) -> Point {
        let (north, east) = self.positions(cell);
        Point::of(self.sines[0][north], self.sines[1][east])
    }

    /// Whether the last column is next to the first, or repeats it.
    pub fn wraps(&self) -> bool {
        if self.columns < 3 || self.latitudes.is_empty() {
            return false;
        }
        let first = if self.is_rectilinear { 0 } else { self.latitudes.len() / self.columns / 2 * self.columns };
        let last = self.columns - 1;
        let apart = |other: usize| match self.is_rectilinear {
            true => turned(self.longitudes[other] - self.longitudes[0]).abs(),
            false => self.point(first).angle_to(self.point(first + other)),
        };
        apart(last) < 1.5 * apart(1)
    }
}
