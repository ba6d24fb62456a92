//! Where a grid's cells truly lie, and how it is turned there.

use super::centres::{Centres, before_cut, degrees};
use super::grid::{Grid, Kind};
use super::lattice::Lattice;
use super::point::Point;
use super::projection::Projection;
use crate::array::{Scalar, Values};
use crate::base::Result;
use crate::field::model::axis::{Role, find_coord, find_places, turned};
use crate::field::model::crs::Crs;
use crate::field::model::{Attrs, Field, Sizes, Variable};

/// The attributes of a latitude for 0, and of a longitude for 1.
pub fn described(nth: usize) -> Attrs {
    let [name, units] = [["latitude", "degrees_north"], ["longitude", "degrees_east"]][nth];
    Attrs::from([("standard_name".to_owned(), name.into()), ("units".to_owned(), units.into())])
}

impl Grid {
    /// Finds the x and y of latitudes and longitudes, on a grid with axes. Places far from it get NaN.
    pub fn locator(&self) -> Result<impl Fn([f64; 2]) -> [f64; 2] + use<>> {
        Ok(Lattice::of(self, self.projection()?)?.locator())
    }

    /// Latitude and longitude, in degrees. Unless the grid is rectilinear, each lies on all of its dimensions.
    pub fn true_places(&self) -> Result<[Variable; 2]> {
        let dims = self.dims();
        let lies_on_it = |it: &Variable| it.dims.len() == dims.len() && dims.iter().all(|dim| it.has_dim(dim));
        let stated = find_places(&self.coords)
            .map(|both| both.map(|(_, coord)| coord))
            .filter(|it| it.iter().all(|it| lies_on_it(it)));
        let place = |nth: usize| {
            let found = match stated {
                _ if self.kind == Kind::Rectilinear => return Ok(self.places()[nth].clone()),
                Some(both) if both[nth].text_attr("units").is_some_and(|units| units.starts_with("rad")) => {
                    let arranged = both[nth].arranged(dims.clone())?;
                    arranged.with_data(Values::new(arranged.shape(), degrees(&arranged, &dims, &arranged)?).into())
                }
                Some(both) => both[nth].with_data(both[nth].data.clone()).arranged(dims.clone())?,
                None => {
                    let lattice = Lattice::of(self, self.shifted_projection()?)?;
                    let place = move |projection: &Projection, [x, y]: [f64; 2]| {
                        let [north, east] = projection.to_globe(x, y);
                        [north, turned(east)][nth]
                    };
                    Variable::new(&dims[..], lattice.map_by_cell(place)?)?
                }
            };
            Ok::<_, crate::base::Error>(found.with_attrs(described(nth)))
        };
        Ok([place(0)?, place(1)?])
    }
}

/// Degrees clockwise from true north, of the way in which y rises.
fn angle_at(projection: &Projection, [x, y]: [f64; 2]) -> f64 {
    let step = projection.steps_in(10.0);
    let [mut way, behind] = [y + step, y - step].map(|y| Point::from(projection.to_globe(x, y)));
    way.add(behind, -1.0);
    way.bearing_at(projection.to_globe(x, y))
}

/// For cells that were picked from a projected or rotated grid, and still have their x and y.
fn angles_of_points(field: &Field, crs: &Crs) -> Result<Option<Variable>> {
    let Some(((_, x), (_, y))) = find_coord(&field.coords, Role::X).zip(find_coord(&field.coords, Role::Y)) else {
        return Ok(None);
    };
    let projection = Projection::of(crs, x.text_attr("units"))?;
    let sizes: Sizes = y.sizes().chain(x.sizes()).collect();
    let [x, y] = [x.broadcast(&sizes)?, y.broadcast(&sizes)?];
    let points = x.data.load()?.to_f64()?.into_iter().zip(y.data.load()?.to_f64()?);
    let angles = Values::new(x.shape(), points.map(|point| angle_at(&projection, point.into())).collect());
    Ok(Some(x.with_data(angles.into())))
}

/// At each cell, the degrees clockwise from true north to the grid's own. `None` if nothing shows that.
pub fn grid_angles(field: &Field) -> Result<Option<Field>> {
    let grid = Grid::find(field)?;
    let crs = Crs::of(&field.coords);
    let none = || Some(Field::from(Scalar::Float(0.0)).variable);
    let by_centres = |places: [&Variable; 2]| {
        let found = before_cut(places, Centres::angles)?.filter(|_| places[0].dims == places[1].dims);
        let angles =
            found.map(|it| Values::new(places[0].shape(), it.into_iter().map(|[angle]| turned(angle)).collect()));
        Ok::<_, crate::base::Error>(angles.map(|angles| places[0].with_data(angles.into())))
    };
    let places =
        grid.as_ref().map(Grid::places).or_else(|| find_places(&field.coords).map(|it| it.map(|(_, coord)| coord)));
    let angles = match (&grid, &crs) {
        (Some(Grid { kind: Kind::Rectilinear, .. }), _) => none(),
        (Some(grid), _) if grid.kind != Kind::Curved => {
            Some(Variable::new(grid.dims(), Lattice::of(grid, grid.projection()?)?.map_by_cell(angle_at)?)?)
        }
        _ => match places
            .filter(|it| it[0].dims.len() <= 2 && it[0].dims == it[1].dims)
            .map(by_centres)
            .transpose()?
            .flatten()
        {
            Some(angles) => Some(angles),
            None if crs.as_ref().is_some_and(Crs::is_geographic) => none(),
            None => crs.map(|crs| angles_of_points(field, &crs)).transpose()?.flatten(),
        },
    };
    let attrs = Attrs::from([("units".to_owned(), "degree".into())]);
    Ok(angles.map(|angles| Field::new(Some("grid_angle".into()), angles.with_attrs(attrs), &field.coords)))
}
