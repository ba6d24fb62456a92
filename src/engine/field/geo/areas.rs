//! The area of each cell.

use std::sync::Arc;

use super::axis::{Axis, band};
use super::places::{EARTH_RADIUS, Point};
use crate::array::Values;
use crate::base::{Result, bail};
use crate::field::model::axis::{Role, find_coord};
use crate::field::model::{Attrs, Field, Labelled, Variable};
use crate::field::verbs::compute::binary;
use crate::kernel::Binary;
use crate::kernel::sweep::slope;

/// How far a place on the unit sphere moves with one step along a row or a column, at position
/// `at` of `len`. `place` gives latitude and longitude in degrees.
pub fn displacement(place: impl Fn(usize) -> (f64, f64), at: usize, len: usize) -> [f64; 3] {
    let point = |at| {
        let (latitude, longitude): (f64, f64) = place(at);
        Point::at(latitude, longitude).0
    };
    [0, 1, 2].map(|axis| slope(|at| point(at)[axis], |_| 1.0, at, len))
}

fn from_places(latitude: &Variable, longitude: &Variable) -> Result<Variable> {
    let north = latitude.data.load()?.to_f64()?;
    let east = longitude.arranged(latitude.dims.clone())?.data.load()?.to_f64()?;
    let &[rows @ (2..), columns @ (2..)] = latitude.shape() else {
        bail!("one row or column does not show how large a cell is")
    };
    let place = |row: usize, column: usize| (north[row * columns + column], east[row * columns + column]);
    let area = |cell: usize| {
        let row = cell / columns;
        let column = cell % columns;
        let a = displacement(|row| place(row, column), row, rows);
        let b = displacement(|column| place(row, column), column, columns);
        let normal = [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
        normal.iter().map(|part| part * part).sum::<f64>().sqrt() * EARTH_RADIUS.powi(2)
    };
    Variable::new(latitude.dims.clone(), Values::new(latitude.shape(), (0..north.len()).map(area).collect()))
}

/// Square metres, from the latitude and longitude axes, or from two-dimensional coordinates.
pub fn cell_areas(grid: &impl Labelled) -> Result<Field> {
    let places = [Role::Latitude, Role::Longitude].map(|role| find_coord(grid.coords(), role).map(|(_, coord)| coord));
    let variable = match places {
        [Some(latitude), Some(longitude)] if latitude.dims.len() == 2 && longitude.dims.len() == 2 => {
            from_places(latitude, longitude)?
        }
        _ => {
            let along = |role, size: fn((f64, f64)) -> f64| {
                let axis = Axis::of(grid, role)?;
                Variable::along(&axis.dim, Values::vector(axis.cells.into_iter().map(size).collect())).map(Field::from)
            };
            let widths = along(Role::Longitude, |(west, east)| (east - west).to_radians() * EARTH_RADIUS.powi(2))?;
            binary(Binary::Multiply, along(Role::Latitude, band)?, widths)?.variable
        }
    };
    let attrs = Attrs::from([("units".to_owned(), "m2".into()), ("standard_name".to_owned(), "cell_area".into())]);
    let mut coords = (**grid.coords()).clone();
    coords.retain(|_, coord| !coord.dims.is_empty());
    Ok(Field::new(Some("cell_areas".into()), variable.with_attrs(attrs), &Arc::new(coords)))
}
