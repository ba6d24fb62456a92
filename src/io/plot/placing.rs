//! Maps that cannot be drawn as they are stored: those without rows, those round a pole, and those that name no places.

use super::Style;
use crate::base::Result;
use crate::field::axis::find_places;
use crate::field::crs::Crs;
use crate::field::geo::{Framing, Grid, Kind, Regridder, Regridding};
use crate::field::{Field, Labelled};

/// The cells along the longer side of what is drawn in place of another grid.
const FINE_SIDE: f64 = 1000.0;

/// The field on a fine grid in the system `crs`, each cell with the value that lies there.
fn redrawn(field: &Field, grid: &Grid, crs: &str) -> Result<Field> {
    let crs = Crs::required(crs)?;
    let coarse = Framing::default().grid_for(grid, &crs)?;
    let span = |dim: &str| {
        let labels = coarse.coord(dim)?.values()?.to_f64()?;
        Ok::<_, crate::base::Error>((labels[0] - labels[labels.len() - 1]).abs())
    };
    let step = Some(span("x")?.max(span("y")?) / FINE_SIDE).filter(|step| *step > 0.0);
    let fine = Framing { resolution: step.map(|step| [step; 2]), ..Framing::default() }.grid_for(grid, &crs)?;
    Regridder::new(grid, Grid::of(&fine)?, Regridding::Nearest)?.apply(field)
}

/// `field`, or what shows it in its true shape if it is one map for each panel.
pub fn as_map(field: &Field, style: &Style) -> Result<Field> {
    let is_free = style.x.is_none() && style.y.is_none() && style.hue.is_none();
    let facets = [&style.row, &style.col].into_iter().flatten().count();
    let is_drawn =
        |grid: &Grid| is_free && grid.kind != Kind::Rectilinear && grid.dims().len() + facets == field.dims().len();
    let Some(grid) = Grid::find(field)?.filter(is_drawn) else { return Ok(field.clone()) };
    // What cannot be placed is drawn along its own axes.
    let Ok(pole) = grid.pole_within() else { return Ok(field.clone()) };
    let has_places = find_places(field.coords()).is_some();
    match (&grid.kind, pole) {
        (Kind::Projected, Some(_)) => {
            let mut coords = (**field.coords()).clone();
            coords.retain(|_, coord| coord.dims.len() < 2);
            field.with_coords(coords)
        }
        (_, Some(pole)) => redrawn(field, &grid, if pole > 0.0 { "EPSG:3995" } else { "EPSG:3031" }),
        (Kind::Curved, _) if grid.dims().len() == 1 => redrawn(field, &grid, "EPSG:4326"),
        (Kind::Rotated(_), _) if !has_places => {
            let [north, east] = grid.true_places()?;
            field.assign_coord(" latitude", north)?.assign_coord(" longitude", east)
        }
        _ => Ok(field.clone()),
    }
}
