//! Places on the sphere, as directions.

use crate::kernel::sweep::slope;

/// The mean radius in metres, as CDO takes it.
pub const EARTH_RADIUS: f64 = 6_371_000.0;
pub const EARTH_RADIUS_KM: f64 = EARTH_RADIUS / 1000.0;

/// A direction from the Earth's centre. Sums of these have no seam and no pole.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point(pub [f64; 3]);

impl From<[f64; 2]> for Point {
    fn from([latitude, longitude]: [f64; 2]) -> Self {
        Self::at(latitude, longitude)
    }
}

impl Point {
    /// Up, north and east at a latitude and a longitude.
    pub fn frame_at([latitude, longitude]: [f64; 2]) -> [Self; 3] {
        let ((sine, cosine), turn) = (latitude.to_radians().sin_cos(), longitude.to_radians().sin_cos());
        [Self::of((sine, cosine), turn), Self::of((cosine, -sine), turn), Self([-turn.0, turn.1, 0.0])]
    }

    /// Of this way along the ground at a place, in degrees clockwise from north.
    pub fn bearing_at(self, place: [f64; 2]) -> f64 {
        let [_, north, east] = Self::frame_at(place);
        self.dot(east).atan2(self.dot(north)).to_degrees()
    }

    pub fn at(latitude: f64, longitude: f64) -> Self {
        Self::of(latitude.to_radians().sin_cos(), longitude.to_radians().sin_cos())
    }

    pub(super) fn of((north, across): (f64, f64), (y, x): (f64, f64)) -> Self {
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
        self.cross(other).length().atan2(self.dot(other))
    }

    pub fn cross(self, other: Self) -> Self {
        let [a, b, c] = self.0;
        let [x, y, z] = other.0;
        Self([b * z - c * y, c * x - a * z, a * y - b * x])
    }

    pub fn length(self) -> f64 {
        self.dot(self).sqrt()
    }

    /// Latitude, and longitude from -180 to 180. A sum of nothing has neither.
    pub fn degrees(self) -> [f64; 2] {
        let [x, y, z] = self.0;
        if self.0 == [0.0; 3] { [f64::NAN; 2] } else { [z.atan2(x.hypot(y)), y.atan2(x)].map(f64::to_degrees) }
    }
}

/// On the unit sphere, between great circles from each corner to the next.
pub fn polygon_area(corners: &[Point]) -> f64 {
    let Some((&first, rest)) = corners.split_first() else { return 0.0 };
    let triangle = |pair: &[Point]| {
        let [b, c] = [pair[0], pair[1]];
        // Differences keep the digits of a cell that is a metre wide.
        let [mut to_b, mut to_c] = [b, c];
        to_b.add(first, -1.0);
        to_c.add(first, -1.0);
        2.0 * first.dot(to_b.cross(to_c)).atan2(1.0 + first.dot(b) + b.dot(c) + c.dot(first))
    };
    rest.windows(2).map(triangle).sum::<f64>().abs()
}

/// How far a place on the unit sphere moves with one step along a row or a column, at position
/// `at` of `len`. `place` gives latitude and longitude in degrees.
pub fn displacement(place: impl Fn(usize) -> (f64, f64), at: usize, len: usize) -> [f64; 3] {
    let point = |at| {
        let (latitude, longitude): (f64, f64) = place(at);
        Point::at(latitude, longitude).0
    };
    [0, 1, 2].map(|axis| slope(|at| point(at)[axis], |_| 1.0, at, len))
}
