//! Which cells of a grid have their centres in some zones.

use super::laying::Laid;
use super::rings::Polygon;
use super::{Grid, Kind, Zone, Zones};
use crate::base::{Result, budget, error};
use crate::field::{Field, Values, Variable};

/// The zones in the plane of the grid's axes.
pub fn in_plane_of(grid: &Grid, zones: &Zones) -> Result<Vec<Zone>> {
    Ok(Laid::on(grid, zones)?.in_plane()?.0)
}

/// Where the polygon's sides cross the line at `y`, from the west.
fn crossings(polygon: &Polygon, y: f64) -> Vec<f64> {
    let sides = polygon.iter().flat_map(|ring| ring.iter().zip(ring.iter().cycle().skip(1)));
    let crossing = sides.filter(|(from, to)| (from[1] <= y) != (to[1] <= y));
    let mut places: Vec<f64> =
        crossing.map(|(from, to)| from[0] + (y - from[1]) / (to[1] - from[1]) * (to[0] - from[0])).collect();
    places.sort_by(f64::total_cmp);
    places
}

/// True where a cell's centre lies in a polygon, or the cell holds a point.
pub fn centres_within(grid: &Grid, zones: &Zones) -> Result<Field> {
    if grid.kind == Kind::Curved {
        return Err(error!("this needs a grid with straight rows and columns").help("regrid() or reproject() first"));
    }
    let laid = Laid::on(grid, zones)?;
    let (rows, _) = grid.labels_along(0)?;
    let (columns, _) = grid.labels_along(1)?;
    let turns: &[f64] = if grid.kind == Kind::Projected { &[0.0] } else { &[0.0, -360.0, 360.0] };
    budget::reserve(rows.len() * columns.len())?;
    let mut cells = vec![false; rows.len() * columns.len()];
    for (zone, stretches) in laid.in_plane()?.0.iter().zip(&laid.stretches) {
        // A cell whose centre is inside is also among those that the zone touches.
        for row in stretches.chunk_by(|a, b| a.row == b.row) {
            budget::checkpoint()?;
            let nth = row[0].row;
            let crossed: Vec<Vec<f64>> = zone.polygons.iter().map(|polygon| crossings(polygon, rows[nth])).collect();
            let holds = |x: f64| crossed.iter().any(|places| places.partition_point(|place| *place <= x) % 2 == 1);
            for column in row.iter().flat_map(|stretch| stretch.columns.clone()) {
                let is_inside = crossed.is_empty() || turns.iter().any(|turn| holds(columns[column] + turn));
                cells[nth * columns.len() + column] |= is_inside;
            }
        }
    }
    let variable = Variable::new(grid.dims(), Values::new(&[rows.len(), columns.len()], cells))?;
    Ok(Field::new(Some("within".into()), variable, &grid.coords))
}
