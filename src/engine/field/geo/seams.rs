//! Cells that touch on the ground and not in rows and columns: over a fold, through a halo, or on a grid without rows.

use super::centres::Centres;
use super::grid::{Grid, Kind};
use super::mesh::Mesh;
use super::neighbours::Nearest;
use crate::base::Result;
use crate::field::model::{Labelled, Name};

/// Pairs of cells, which are numbered row by row on the dimensions `space`. With `diagonal`, a corner is touch enough.
pub fn seams(data: &impl Labelled, space: &[Name; 2], diagonal: bool) -> Result<Vec<[u32; 2]>> {
    let lies_on_space =
        |grid: &Grid| grid.places().iter().all(|it| it.dims.len() == 2 && space.iter().all(|dim| it.has_dim(dim)));
    let grid = match Grid::find(data)?.filter(|grid| grid.kind == Kind::Curved) {
        Some(grid) if lies_on_space(&grid) => grid,
        Some(grid) if grid.dims() == space[1..] => return Mesh::of(&grid)?.touching(diagonal),
        _ => return Ok(Vec::new()),
    };
    let [north, east] = grid.places();
    let centres = Centres::of([&north.arranged(space.clone())?, &east.arranged(space.clone())?])?;
    let [rows, columns] = centres.shape();
    if rows < 2 || columns < 2 {
        return Ok(Vec::new());
    }
    let around = |cell: usize| {
        let steps = (-1..=1).flat_map(|down| (-1..=1).map(move |across| [down, across]));
        steps.filter(move |step| diagonal || step.contains(&0)).filter_map(move |[down, across]| {
            let row = (cell / columns).checked_add_signed(down).filter(|row| *row < rows)?;
            Some(row * columns + (cell % columns).checked_add_signed(across).filter(|column| *column < columns)?)
        })
    };
    let stand_ins = centres.stand_ins();
    let mut pairs = Vec::new();
    for twin in (0..stand_ins.len()).filter(|cell| stand_ins[*cell] as usize != *cell) {
        pairs.extend(around(twin).flat_map(|cell| [cell as u32, stand_ins[cell]]).map(|cell| [cell, stand_ins[twin]]));
    }
    // Each of the four sides, with the way from it inward. One that is folded lies a step beyond itself.
    let last = (rows - 1) * columns;
    let sides = [
        (0, 1, columns, columns as isize),
        (last, 1, columns, -(columns as isize)),
        (0, columns, rows, 1),
        (columns - 1, columns, rows, -1),
    ];
    for (first, stride, len, inward) in sides {
        let cell = |nth: usize| first + nth * stride;
        let nearest = Nearest::among((0..len).map(|nth| (nth, centres.point(cell(nth)))));
        for nth in 0..len {
            let [here, inner] = [cell(nth), cell(nth).wrapping_add_signed(inward)].map(|cell| centres.point(cell));
            let mut beyond = here;
            beyond.add(here, 2.0 * here.dot(inner) - 1.0);
            beyond.add(inner, -1.0);
            let is_there =
                |(other, point): &(usize, _)| *other != nth && beyond.angle_to(*point) < 0.5 * here.angle_to(inner);
            if let Some((other, _)) = nearest.to(beyond).next().filter(is_there) {
                let reach = usize::from(diagonal);
                pairs.extend(
                    (other.saturating_sub(reach)..len.min(other + reach + 1))
                        .map(|it| [cell(nth) as u32, cell(it) as u32]),
                );
            }
        }
    }
    pairs.retain(|pair| pair[0] != pair[1]);
    pairs.sort_unstable();
    pairs.dedup();
    Ok(pairs)
}
