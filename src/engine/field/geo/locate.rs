//! Selecting by true latitude and longitude where those are not a grid's axes.

use super::cells::Cells;
use super::grid::{Grid, Kind};
use super::lattice::Lattice;
use super::memory::remembered;
use super::mesh::Mesh;
use super::neighbours::Nearest;
use super::outline::{Bounds, spot};
use super::point::Point;
use crate::array::Values;
use crate::array::index::Index;
use crate::base::{Result, bail};
use crate::field::model::edges::{Line, Span};
use crate::field::model::select::{Method, tolerance};
use crate::field::model::{Field, Labelled, Name};
use crate::field::verbs::compute::binary;
use crate::field::verbs::interpolate::weights;
use crate::kernel::{Binary, Reduction};

/// A cell's position along each of a grid's dimensions, and its degrees from the place that it was found for.
pub type Found = Option<(Vec<usize>, f64)>;

fn on_lattice(lattice: &Lattice, places: &[[f64; 2]]) -> Result<Vec<Found>> {
    let locate = lattice.locator();
    let (xs, ys): (Vec<f64>, Vec<f64>) = places.iter().map(|place| <(f64, f64)>::from(locate(*place))).unzip();
    let along = |nth: usize, wanted: &[f64]| {
        weights(&lattice.axes[nth].centres, wanted, lattice.axes[nth].line == Line::Circle, Method::Nearest)
    };
    let (in_rows, in_columns) = (along(0, &ys)?, along(1, &xs)?);
    let [rows, columns] = lattice.shape();
    let mut rim = None;
    let of_rim = || {
        let sides = (0..rows).flat_map(|row| [row * columns, (row + 1) * columns - 1]);
        let cells = sides.chain((0..columns).flat_map(|column| [column, (rows - 1) * columns + column]));
        Nearest::among(cells.map(|cell| (cell, lattice.centre([cell / columns, cell % columns]).into())))
    };
    let find = |nth: usize| {
        let place = Point::from(places[nth]);
        let cell = match in_rows[nth].first().zip(in_columns[nth].first()) {
            Some((row, column)) => [row.0, column.0],
            None => {
                rim.get_or_insert_with(of_rim).to(place).next().map(|(cell, _)| [cell / columns, cell % columns])?
            }
        };
        Some((cell.into(), place.angle_to(lattice.centre(cell).into()).to_degrees()))
    };
    Ok((0..places.len()).map(find).collect())
}

/// From the first of `positions` to the last. On an axis that `wraps`, that may be over its seam.
fn unbroken(positions: &Index, len: usize, wraps: bool) -> Index {
    let all = positions.bounds();
    let runs = positions.runs();
    let widest = runs.windows(2).map(|pair| pair[0].end..pair[1].start).max_by_key(ExactSizeIterator::len);
    match widest.filter(|gap| wraps && gap.len() > len - all.len()) {
        Some(gap) => (gap.end..len).chain(0..gap.start).collect(),
        None => Index::Span(all),
    }
}

impl Grid {
    /// For each latitude and longitude that is not missing.
    pub fn nearest_cells(&self, places: &[[f64; 2]]) -> Result<Vec<Found>> {
        if let Some([north, east]) = places.iter().find(|[north, east]| north.abs() > 90.001 || east.abs() > 720.0) {
            bail!("{north}, {east} is not a latitude and a longitude");
        }
        if self.kind != Kind::Curved {
            return on_lattice(&Lattice::of(self, self.shifted_projection()?)?, places);
        }
        let nearest = remembered(&self.fingerprint()?, || Ok(Nearest::of(&Mesh::of_centres(self)?)))?;
        let shape = self.places()[0].shape();
        let find = |place: &[f64; 2]| {
            let (cell, centre) = nearest.to((*place).into()).next()?;
            Some((crate::array::index::unravel(cell, shape), centre.angle_to((*place).into()).to_degrees()))
        };
        Ok(places.iter().map(find).collect())
    }

    /// Rows and columns beyond which no cell of a lattice meets the box.
    fn around(&self, (south, north): Span, (west, east): Span) -> Result<Vec<Index>> {
        let cells = Cells::Lattice(Lattice::of(self, self.shifted_projection()?)?);
        if cells.check_sized().is_err() {
            return Ok(cells.shape().map(Index::all).into());
        }
        let patches = cells.patches()?;
        let near = patches.meeting(Bounds { low: spot([south, west]), high: spot([north, east]) });
        let along =
            |axis: usize| Index::Span(Index::union_of(near.iter().map(|nth| &patches.windows[nth][axis])).bounds());
        Ok([0, 1].map(along).into())
    }

    /// The fewest rows and columns of `data` that hold all centres between two latitudes, and eastward between two
    /// longitudes. Also tells which of their cells are among those, unless all are.
    pub fn cut_to<T: Labelled>(
        &self,
        data: &T,
        (south, north): Span,
        (west, east): Span,
    ) -> Result<(T, Option<Field>)> {
        let slack = tolerance(None, 360.0);
        let width = if east < west { (east - west).rem_euclid(360.0) } else { (east - west).min(360.0) };
        let dims = self.dims();
        let taken = |data: &T, window: &[Index]| {
            dims.iter().zip(window).try_fold(data.clone(), |it, (dim, at)| it.take(dim, at))
        };
        let (data, wraps) = match self.kind {
            Kind::Curved => (data.clone(), Mesh::of_centres(self)?.centres.wraps()),
            _ => (
                taken(data, &self.around((south - slack, north + slack), (west - slack, west + width + slack))?)?,
                false,
            ),
        };
        if dims.iter().any(|dim| data.size_of(dim).is_ok_and(|len| len == 0)) {
            return Ok((data, None));
        }
        let [latitudes, longitudes] = Grid::of(&data)?.true_places()?.map(|it| Field::from(it).without_meaning());
        let eastward = binary(Binary::Modulo, binary(Binary::Subtract, longitudes, west - slack)?, 360.0)?;
        let is_in_band = binary(
            Binary::And,
            binary(Binary::GreaterOrEqual, &latitudes, south - slack)?,
            binary(Binary::LessOrEqual, &latitudes, north + slack)?,
        )?;
        let mut inside = binary(Binary::And, is_in_band, binary(Binary::LessOrEqual, eastward, width + 2.0 * slack)?)?;
        inside = inside.with_data(inside.data().kept());
        let holding = |dim: &Name| {
            let others: Vec<Name> = dims.iter().filter(|other| *other != dim).cloned().collect();
            let flags: Values =
                if others.is_empty() { inside.clone() } else { inside.reduce(Reduction::Any, &others)? }.values()?;
            let positions: Index = (0..flags.len()).filter(|at| flags.cells::<bool>()[*at]).collect();
            Ok(if others.is_empty() { positions } else { unbroken(&positions, flags.len(), wraps && *dim == dims[1]) })
        };
        let window = dims.iter().map(holding).collect::<Result<Vec<Index>>>()?;
        let inside = dims.iter().zip(&window).try_fold(inside, |it, (dim, at)| it.take(dim, at))?;
        let is_whole = inside.data().cells() == 0 || inside.reduce(Reduction::All, &dims)?.values()?.cells::<bool>()[0];
        Ok((taken(&data, &window)?, (!is_whole).then_some(inside)))
    }
}
