//! The areas of cells that each have a place of their own, on the unit sphere.

use std::collections::HashMap;

use super::point::Point;
use crate::array::Values;
use crate::base::Result;
use crate::field::model::auxiliary::placeless;
use crate::field::model::{Cut, Name, Variable};

/// In degrees, on `dims`, and then on any further dimension that it has. Some models count radians.
fn degrees(variable: &Variable, dims: &[Name], units_of: &Variable) -> Result<Vec<f64>> {
    let further = variable.dims.iter().filter(|dim| !dims.contains(dim));
    let numbers = variable.arranged(dims.iter().chain(further).cloned().collect::<Vec<_>>())?.data.load()?.to_f64()?;
    let is_radians = units_of.text_attr("units").is_some_and(|units| units.starts_with("rad"));
    Ok(if is_radians { numbers.into_iter().map(f64::to_degrees).collect() } else { numbers })
}

/// The centres of a grid's cells, row by row.
struct Centres {
    north: Vec<f64>,
    east: Vec<f64>,
    columns: usize,
    is_placeless: Vec<bool>,
}

impl Centres {
    fn of([north, east]: [&Variable; 2]) -> Result<Self> {
        let columns = north.shape()[1].max(1);
        let [north, east] = [degrees(north, &north.dims, north)?, degrees(east, &north.dims, east)?];
        Ok(Self { is_placeless: placeless(&north, &east, columns), north, east, columns })
    }

    /// Not those without a place. Of cells at one place, as in a halo or along a fold, the one farthest from the border.
    fn counted(&self) -> Vec<bool> {
        let rows = self.north.len() / self.columns;
        let inward = |at: usize, len: usize| at.min(len - 1 - at);
        let depth = |cell: usize| (inward(cell % self.columns, self.columns), inward(cell / self.columns, rows));
        // Only float32's digits are sure to survive a turn of 360 degrees.
        let place = |cell: usize| [self.north[cell], self.east[cell].rem_euclid(360.0)].map(|it| (it as f32).to_bits());
        let mut kept = HashMap::new();
        for cell in (0..self.north.len()).filter(|&cell| !self.is_placeless[cell]) {
            let held = kept.entry(place(cell)).or_insert(cell);
            *held = if depth(cell) > depth(*held) { cell } else { *held };
        }
        let mut counted = vec![false; self.north.len()];
        kept.into_values().for_each(|cell| counted[cell] = true);
        counted
    }

    /// From the distances to its neighbours. NaN for a cell that has none along a row or a column.
    fn areas(&self) -> Vec<f64> {
        let points: Vec<Point> =
            self.north.iter().zip(&self.east).map(|(north, east)| Point::at(*north, *east)).collect();
        let step = |cell: usize, beside: [Option<usize>; 2]| {
            let [from, to] = beside.map(|other| other.filter(|&it| !self.is_placeless[it]).unwrap_or(cell));
            let count = f64::from(u8::from(from != cell) + u8::from(to != cell));
            Point([0, 1, 2].map(|axis| (points[to].0[axis] - points[from].0[axis]) / count))
        };
        let area = |cell: usize| {
            let column = cell % self.columns;
            let down =
                step(cell, [cell.checked_sub(self.columns), Some(cell + self.columns).filter(|it| *it < points.len())]);
            let across = step(cell, [(column > 0).then(|| cell - 1), (column + 1 < self.columns).then_some(cell + 1)]);
            match [down, across].map(|step| step.dot(step)) {
                _ if self.is_placeless[cell] => 0.0,
                [square, other] | [other, square]
                    if other.is_nan() && self.columns > 1 && self.columns < points.len() =>
                {
                    square
                }
                _ => down.cross(across).length(),
            }
        };
        (0..points.len()).map(area).collect()
    }
}

/// Of a grid on two dimensions, from its centres as they were before anything was selected. A cell without a place gets 0.
pub fn from_centres(places: [&Variable; 2]) -> Result<Vec<f64>> {
    let is_map = |cut: &&Cut| cut.picks.len() == 2 && places[0].dims.iter().all(|dim| cut.whole.has_dim(dim));
    let [Some(north), Some(east)] = places.map(|coord| coord.cut.as_deref().filter(is_map)) else {
        return Ok(Centres::of(places)?.areas());
    };
    let all = Values::new(north.whole.shape(), Centres::of([&north.whole, &east.whole])?.areas());
    let picked = Variable::new(north.whole.dims.clone(), all.take(&north.picks))?;
    picked.arranged(places[0].dims.clone())?.data.load()?.to_f64()
}

/// Whether each cell of a grid on two dimensions has a place, and is not the twin of another that counts for it.
pub fn counted(places: [&Variable; 2]) -> Result<Vec<bool>> {
    Ok(Centres::of(places)?.counted())
}

/// NaN for a cell whose corners were never filled in. `None` without corners.
pub fn from_corners([north, east]: [&Variable; 2]) -> Result<Option<Vec<f64>>> {
    let (Some((_, norths)), Some((_, easts))) = (north.bounds.as_deref(), east.bounds.as_deref()) else {
        return Ok(None);
    };
    let count = norths.shape()[north.dims.len()];
    if count < 3 || easts.data.cells() != norths.data.cells() {
        return Ok(None);
    }
    let [norths, easts] = [degrees(norths, &north.dims, north)?, degrees(easts, &north.dims, east)?];
    let area = |(norths, easts): (&[f64], &[f64])| {
        let corner = |nth: usize| Point::at(norths[nth], easts[nth]);
        let first = corner(0);
        let triangle = |nth: usize| {
            let [b, c] = [corner(nth), corner(nth + 1)];
            2.0 * first.dot(b.cross(c)).abs().atan2(1.0 + first.dot(b) + b.dot(c) + c.dot(first))
        };
        let area: f64 = (1..count - 1).map(triangle).sum();
        if area > 0.0 && norths.iter().all(|north| north.abs() <= 90.001) { area } else { f64::NAN }
    };
    Ok(Some(norths.chunks(count).zip(easts.chunks(count)).map(area).collect()))
}
