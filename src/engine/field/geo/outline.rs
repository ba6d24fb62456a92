//! Figures in the plane of longitude and the sine of latitude, where areas are those on the sphere, and what two share.

use crate::field::model::axis::{turned, turns_toward};

/// A longitude in degrees, and the sine of a latitude.
pub type Spot = [f64; 2];

/// In degrees: a side that turns by more is drawn in pieces. It then strays by about a thousandth of its length.
const MOST_TURN: f64 = 0.3;

pub fn spot([latitude, longitude]: [f64; 2]) -> Spot {
    [longitude, latitude.clamp(-90.0, 90.0).to_radians().sin()]
}

/// Halfway along the great circle.
pub fn midway(a: Spot, b: Spot) -> Spot {
    let half = turned(b[0] - a[0]) / 2.0;
    let (sine, cosine) = half.to_radians().sin_cos();
    let [first, second] = [a[1], b[1]].map(|sine| ((1.0 - sine) * (1.0 + sine)).sqrt());
    let [x, y, z] = [(first + second) * cosine, (second - first) * sine, a[1] + b[1]];
    [a[0] + half + y.atan2(x).to_degrees(), z / (x * x + y * y + z * z).sqrt()]
}

#[derive(Clone, Copy)]
pub struct Bounds {
    pub low: Spot,
    pub high: Spot,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { low: [f64::INFINITY; 2], high: [f64::NEG_INFINITY; 2] }
    }
}

impl Bounds {
    pub fn of(spots: &[Spot]) -> Self {
        spots.iter().fold(Self::default(), |all, spot| all.joined(Self { low: *spot, high: *spot }))
    }

    pub fn is_empty(self) -> bool {
        self.low[0] > self.high[0]
    }

    pub fn moved(self, by: f64) -> Self {
        Self { low: [self.low[0] + by, self.low[1]], high: [self.high[0] + by, self.high[1]] }
    }

    fn joined(self, other: Self) -> Self {
        Self {
            low: [0, 1].map(|it| self.low[it].min(other.low[it])),
            high: [0, 1].map(|it| self.high[it].max(other.high[it])),
        }
    }

    /// With `other`, at the turn that is nearest.
    pub fn with(self, other: Self) -> Self {
        let middle = |it: Self| (it.low[0] + it.high[0]) / 2.0;
        let is_far = !self.is_empty() && !other.is_empty() && (middle(self) - middle(other)).abs() > 180.0;
        self.joined(if is_far { other.moved(turns_toward(middle(other), middle(self))) } else { other })
    }

    /// On each side, by a share of its size.
    pub fn widened(self, share: f64) -> Self {
        let margin = [0, 1].map(|it| (self.high[it] - self.low[it]) * share);
        Self { low: [0, 1].map(|it| self.low[it] - margin[it]), high: [0, 1].map(|it| self.high[it] + margin[it]) }
    }

    fn holds(self, other: Self) -> bool {
        (0..2).all(|it| self.low[it] <= other.low[it] && other.high[it] <= self.high[it])
    }
}

/// One that is not upright.
#[derive(Clone, Copy)]
pub struct Side {
    pub west: f64,
    pub east: f64,
    /// At its western end.
    height: f64,
    slope: f64,
    /// 1 if the figure lies below it, and -1 if above.
    sign: f64,
}

impl Side {
    /// Its part in what two closed figures share, if `other` is moved east by `turn`. Below two sides lies their mean
    /// less half of their distance, and round a closed figure the means cancel.
    #[inline(always)]
    pub fn shared(&self, other: &Self, turn: f64) -> f64 {
        let other_west = other.west + turn;
        let west = self.west.max(other_west);
        let width = self.east.min(other.east + turn) - west;
        if width <= 0.0 {
            return 0.0;
        }
        let first = (self.height - other.height) + self.slope * (west - self.west) - other.slope * (west - other_west);
        let last = first + (self.slope - other.slope) * width;
        let ends = first.abs() + last.abs();
        let apart = if first * last < 0.0 { (first * first + last * last) / ends } else { ends };
        -0.25 * self.sign * other.sign * width * apart
    }
}

#[derive(Clone, Default)]
pub struct Outline {
    pub sides: Vec<Side>,
    pub bounds: Bounds,
    /// In the plane's own measure.
    pub area: f64,
    is_box: bool,
}

impl Outline {
    fn clear(&mut self) {
        self.sides.clear();
        (self.bounds, self.area, self.is_box) = (Bounds::default(), 0.0, false);
    }

    /// Adds a ring that is wound either way. A `sign` of -1 takes it away, as a hole.
    pub fn add_ring(&mut self, spots: &[Spot], sign: f64) {
        let first = self.sides.len();
        let mut area = 0.0;
        let Some(&(mut before)) = spots.last() else { return };
        for &spot in spots {
            let width = before[0] - spot[0];
            if width != 0.0 {
                let [west, east] = if width > 0.0 { [spot, before] } else { [before, spot] };
                let slope = (before[1] - spot[1]) / width;
                self.sides.push(Side { west: west[0], east: east[0], height: west[1], slope, sign: width.signum() });
                area += width * ((before[1] + spot[1]) / 2.0 - spots[0][1]);
            }
            before = spot;
        }
        self.sides[first..].iter_mut().for_each(|side| side.sign *= sign * area.signum());
        self.area += sign * area.abs();
        self.bounds = self.bounds.joined(Bounds::of(spots));
    }

    /// What it shares with `other`, if that is moved east by `turn`.
    pub fn shared(&self, other: &Self, turn: f64) -> f64 {
        let theirs = other.bounds.moved(turn);
        if self.is_box && self.bounds.holds(theirs) {
            return other.area;
        }
        if other.is_box && theirs.holds(self.bounds) {
            return self.area;
        }
        self.sides.iter().map(|side| other.sides.iter().map(|theirs| side.shared(theirs, turn)).sum::<f64>()).sum()
    }
}

/// Draws one cell after another.
#[derive(Default)]
pub struct Pen {
    spots: Vec<Spot>,
    outline: Outline,
}

/// A corner in the terms of its own grid, and its spot.
pub type Corner<P> = (P, Spot);

impl Pen {
    /// Between two meridians and two parallels.
    pub fn draw_box(&mut self, Bounds { low, high }: Bounds) -> &Outline {
        self.outline.clear();
        self.outline.add_ring(&[low, [high[0], low[1]], high, [low[0], high[1]]], 1.0);
        self.outline.is_box = true;
        &self.outline
    }

    fn go_to(&mut self, [east, north]: Spot) {
        let last = self.spots.last().map_or(east, |last| last[0]);
        self.spots.push([if (east - last).abs() > 180.0 { east + turns_toward(east, last) } else { east }, north]);
    }

    fn draw_side<P: Copy>(&mut self, ends: [Corner<P>; 2], most: f64, halve: &impl Fn(P, P, f64) -> Option<Corner<P>>) {
        let [(from, _), (to, end)] = ends;
        match (most < 180.0).then(|| halve(from, to, most)).flatten() {
            Some(middle) => {
                self.draw_side([ends[0], middle], 2.0 * most, halve);
                self.draw_side([middle, ends[1]], 2.0 * most, halve);
            }
            None => self.go_to(end),
        }
    }

    /// `halve` gives the middle of a side that turns by more than so many degrees. A cell that holds a pole is closed over
    /// it. `None` if a part has no place.
    pub fn draw<P: Copy>(
        &mut self,
        corners: &[Corner<P>],
        halve: impl Fn(P, P, f64) -> Option<Corner<P>>,
    ) -> Option<&Outline> {
        let mut before = *corners.last()?;
        self.spots.clear();
        self.go_to(before.1);
        for &corner in corners {
            self.draw_side([before, corner], MOST_TURN, &halve);
            before = corner;
        }
        let [start, end] = [self.spots[0], self.spots[self.spots.len() - 1]];
        if (end[0] - start[0]).abs() > 180.0 {
            self.spots.extend([end, start].map(|spot| [spot[0], start[1].signum()]));
        }
        self.outline.clear();
        self.outline.add_ring(&self.spots, 1.0);
        (self.outline.area > 0.0).then_some(&self.outline)
    }
}

/// About the degrees by which a great circle turns in this plane, between two spots.
pub fn turn_between(a: Spot, b: Spot) -> f64 {
    let apart = (b[0] - a[0]).abs();
    (if apart > 180.0 { turned(apart).abs() } else { apart }) * a[1].abs().max(b[1].abs())
}
