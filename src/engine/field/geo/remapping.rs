//! The weights between two grids whose axes do not line up.

use std::ops::Range;
use std::sync::Arc;

use super::by_axis::{Regridding, linear_weights};
use super::cells::{Cells, Window};
use super::coverage::Edges;
use super::grid::Grid;
use super::lattice::Lattice;
use super::memory::remembered;
use super::neighbours::Neighbours;
use super::overlap;
use crate::array::index::Index;
use crate::base::{Result, Within, digest_of, error};
use crate::field::model::edges::Line;
use crate::plan::steps::{Sparse, Term};

/// A tile has about the square of this in old cells or in new ones, whichever are more.
const TILE_SIDE: usize = 128;

fn tile_shape(old: &Cells, new: &Cells) -> [usize; 2] {
    let ratio = new.usual_area().zip(old.usual_area()).map_or(1.0, |(new, old)| new / old);
    let side = ((TILE_SIDE as f64 / ratio.sqrt()) as usize).clamp(1, TILE_SIDE);
    if new.shape()[0] == 1 { [1, (4 * side * side).max(64)] } else { [side; 2] }
}

/// For each of some places, the old cells and their weights.
type Sampler<'a> = Box<dyn Fn(&[[f64; 2]], &mut dyn FnMut(usize, [usize; 2], f64)) -> Result<()> + Sync + 'a>;

fn of_lattice(lattice: &Lattice, method: Regridding) -> Result<Sampler<'_>> {
    let locate = lattice.locator();
    if method == Regridding::Nearest {
        lattice.check_sized()?;
        let [rows, columns] = [Edges::of(&lattice.axes[0])?, Edges::of(&lattice.axes[1])?];
        return Ok(Box::new(move |places, add| {
            let holder = |[x, y]: [f64; 2]| Some([rows.holder(y, &[0.0])?, columns.holder(x, columns.turns())?]);
            let holders = places.iter().map(|place| holder(locate(*place))).enumerate();
            holders.for_each(|(nth, cell)| cell.into_iter().for_each(|cell| add(nth, cell, 1.0)));
            Ok(())
        }));
    }
    let [rows, columns] = lattice.axes.clone();
    let mut axes = [rows.unbroken()?, columns.unbroken()?];
    // A map of the world has no ends either.
    let scale = lattice.period().filter(|_| axes[1].line == Line::Straight).map_or(1.0, |period| 360.0 / period);
    if scale != 1.0 {
        axes[1].line = Line::Circle;
        axes[1].centres.iter_mut().for_each(|centre| *centre *= scale);
    }
    Ok(Box::new(move |places, add| {
        let (xs, ys): (Vec<f64>, Vec<f64>) =
            places.iter().map(|place| locate(*place)).map(|[x, y]| (x * scale, y)).unzip();
        let [rows, columns] = linear_weights(&axes, [&ys, &xs])?;
        for (nth, (rows, columns)) in rows.iter().zip(columns.iter()).enumerate() {
            rows.iter().for_each(|row| columns.iter().for_each(|column| add(nth, [row.0, column.0], row.1 * column.1)));
        }
        Ok(())
    }))
}

fn sampler(old: &Cells, method: Regridding) -> Result<Sampler<'_>> {
    let mesh = match old {
        Cells::Lattice(lattice) => return of_lattice(lattice, method),
        Cells::Mesh(mesh) => mesh,
    };
    let neighbours = Neighbours::of(mesh);
    let columns = mesh.centres.columns;
    Ok(Box::new(move |places, add| {
        for (nth, place) in places.iter().enumerate() {
            let terms = match method {
                Regridding::Nearest => Vec::from_iter(neighbours.holder((*place).into()).map(|cell| (cell, 1.0))),
                _ => neighbours.weights(*place),
            };
            terms.into_iter().for_each(|(cell, weight)| add(nth, [cell / columns, cell % columns], weight));
        }
        Ok(())
    }))
}

fn built(source: &Grid, target: &Grid, method: Regridding, fingerprint: String) -> Result<Sparse> {
    let [from, to] = [source.projection()?, target.projection().within(|| "the target")?];
    let [from, to] = match from.shares_datum(&to) {
        true => [from, to],
        false => [source.shifted_projection()?, target.shifted_projection().within(|| "the target")?],
    };
    let old = Cells::of(source, from)?.filled();
    let new = Cells::of(target, to).within(|| "the target")?.filled();
    if old.shape().contains(&0) || old.shape().iter().any(|len| u32::try_from(*len).is_err()) {
        return Err(error!("a grid of {} by {} cells cannot be regridded", old.shape()[0], old.shape()[1]));
    }
    let shapes = [new.shape(), tile_shape(&old, &new)];
    if let Regridding::Conservative | Regridding::Sum = method {
        old.check_sized()?;
        new.check_sized().within(|| "the target")?;
        let patches = old.patches()?;
        let window = |tile: [Range<usize>; 2]| -> Window { tile.map(Index::Span) };
        let is_sum = method == Regridding::Sum;
        return Sparse::build(fingerprint, shapes, |tile| overlap::terms(&old, &patches, &new, &window(tile), is_sum));
    }
    let sample = sampler(&old, method)?;
    Sparse::build(fingerprint, shapes, |[rows, columns]| {
        let places: Vec<[f64; 2]> = rows
            .flat_map(|row| columns.clone().map(move |column| [row, column]))
            .map(|cell| new.centre(cell))
            .collect();
        let mut terms = Vec::new();
        sample(&places, &mut |nth, old, weight| {
            terms.push(Term { new: nth as u32, old: old.map(|it| it as u32), weight })
        })?;
        Ok(terms)
    })
}

/// They are built once for as long as the same grids keep coming.
pub fn weights(source: &Grid, target: &Grid, method: Regridding) -> Result<Arc<Sparse>> {
    let fingerprint = digest_of(&(source.fingerprint()?, target.fingerprint()?, method as u8));
    remembered(&fingerprint, || built(source, target, method, fingerprint.clone()))
}
