//! Which cell of a grid each of some points lies in.

use std::sync::Arc;

use super::axis::Axis;
use super::grid::{Grid, Kind};
use super::lattice::Lattice;
use crate::array::Values;
use crate::array::index::Index;
use crate::base::{Result, bail, budget, error};
use crate::field::model::edges::Line;
use crate::field::model::{Name, Variable};
use crate::field::statistics::group::Grouping;

/// Finds the cell of a place along `axis`. A cell holds its lower edge, and the highest also its upper.
fn finder(axis: &Axis) -> impl Fn(f64) -> Option<usize> + '_ {
    let mut order = Vec::from_iter(0..axis.cells.len());
    order.sort_by(|a, b| axis.cells[*a].0.total_cmp(&axis.cells[*b].0));
    move |place| {
        let (lowest, above) = axis.cells[*order.first()?];
        // An edge such as 0.6 is computed from its cells' centres, and may be a last digit too high.
        let slack = (above - lowest) * 1e-9;
        let place = place + slack;
        let is_turned = axis.line == Line::Circle && !(lowest..lowest + 360.0).contains(&place);
        let place = if is_turned { lowest + (place - lowest).rem_euclid(360.0) } else { place };
        let cell = order[order.partition_point(|cell| axis.cells[*cell].0 <= place).checked_sub(1)?];
        (place <= axis.cells[cell].1 + 2.0 * slack).then_some(cell)
    }
}

impl Grid {
    /// The positions of `dim`, which lie at these latitudes and longitudes, by the cells that hold them. One that is
    /// missing or lies outside the grid joins none.
    pub fn grouping_of(&self, dim: &Name, [north, east]: [&[f64]; 2]) -> Result<Grouping> {
        if self.kind == Kind::Curved {
            return Err(
                error!("points are binned onto a grid whose rows and columns are straight").help("regrid() the result")
            );
        }
        let places = || north.iter().zip(east).map(|(north, east)| [*north, *east]);
        if let Some([north, east]) = places().find(|[north, east]| north.abs() > 90.001 || east.abs() > 720.0) {
            bail!("{north}, {east} is not a latitude and a longitude");
        }
        let lattice = Lattice::of(self, self.shifted_projection()?)?;
        lattice.check_sized()?;
        let [rows, columns] = lattice.shape();
        budget::reserve(rows.saturating_mul(columns).saturating_mul(64))?;
        let (locate, [row_of, column_of]) = (lattice.locator(), lattice.axes.each_ref().map(finder));
        let cell_of = |[north, east]: [f64; 2]| {
            let [x, y] = if self.kind == Kind::Rectilinear { [east, north] } else { locate([north, east]) };
            Some(row_of(y)? * columns + column_of(x)?)
        };
        let mut members = vec![Vec::new(); rows * columns];
        for (nth, cell) in places().map(cell_of).enumerate() {
            cell.into_iter().for_each(|cell| members[cell].push(nth));
        }
        let labels = |axis: &Axis| match self.coords.get(&axis.dim) {
            Some(labels) => Ok(labels.clone()),
            None => Variable::along(&axis.dim, Values::vector(axis.centres.clone())),
        };
        let axes = lattice.axes.iter().map(labels).collect::<Result<_>>()?;
        let is_of_map =
            |coord: &Variable| coord.dims.iter().all(|dim| lattice.axes.iter().any(|axis| axis.dim == *dim));
        let mut coords = (*self.coords).clone();
        coords.retain(|_, coord| {
            is_of_map(coord) && (!coord.dims.is_empty() || crate::field::model::crs::is_mapping(coord))
        });
        Grouping::by_cells(dim, members.into_iter().map(Index::from_iter).collect(), axes, Arc::new(coords))
    }
}
