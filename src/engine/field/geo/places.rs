//! Where each cell of a grid lies, whether its coordinates are one- or two-dimensional.

use super::grid::{Grid, Kind};
use super::point::Point;
use crate::base::Result;
use crate::field::model::axis::{find_places, turned};
use crate::field::model::{Labelled, Name, Variable};

/// Cells are numbered row by row.
pub struct Places {
    pub columns: usize,
    /// One for each row and one for each column, or else one of each for every cell.
    pub latitudes: Vec<f64>,
    pub longitudes: Vec<f64>,
    pub is_rectilinear: bool,
    /// Whether it is one row, whose order says nothing of which cells touch.
    pub is_list: bool,
    sines: [Vec<(f64, f64)>; 2],
}

impl Places {
    /// `None` if the grid has no latitudes and longitudes on the rows and columns `space`.
    pub fn of(grid: &impl Labelled, space: &[Name; 2]) -> Result<Option<Self>> {
        let Some(found) = Grid::find(grid)? else { return Ok(None) };
        let stated = find_places(&found.coords).map(|both| both.map(|(_, coord)| coord));
        let is_map = |it: &&Variable| it.dims.len() == 2 && space.iter().all(|dim| it.has_dim(dim));
        let numbers = |coord: &Variable| coord.data.load()?.to_f64();
        let [rows, columns] = found.places();
        let lies_on_space = *rows.dims == space[..1] && *columns.dims == space[1..];
        let is_map_of_space = found.dims().len() == 2 && found.dims().iter().all(|dim| space.contains(dim));
        let is_list = found.dims() == space[1..] && grid.size_of(&space[0]).unwrap_or(1) == 1;
        let is_rectilinear = found.kind == Kind::Rectilinear && lies_on_space;
        let (latitudes, longitudes): (Vec<f64>, Vec<f64>) =
            match (&found.kind, stated.filter(|it| it.iter().all(is_map))) {
                _ if is_rectilinear => (numbers(rows)?, numbers(columns)?),
                (_, Some([north, east])) => {
                    (numbers(&north.arranged(space.clone())?)?, numbers(&east.arranged(space.clone())?)?)
                }
                (Kind::Rotated(_) | Kind::Projected, _) if is_map_of_space => {
                    let Ok([north, east]) = found.true_places() else { return Ok(None) };
                    (numbers(&north.arranged(space.clone())?)?, numbers(&east.arranged(space.clone())?)?)
                }
                _ if is_list => {
                    found.true_places().and_then(|[north, east]| Ok((numbers(&north)?, numbers(&east)?)))?
                }
                _ => return Ok(None),
            };
        let sines = [&latitudes, &longitudes].map(|all| all.iter().map(|it| it.to_radians().sin_cos()).collect());
        Ok(Some(Self { columns: grid.size_of(&space[1])?, latitudes, longitudes, is_rectilinear, is_list, sines }))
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
        if self.columns < 3 || self.is_list || self.latitudes.is_empty() {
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
