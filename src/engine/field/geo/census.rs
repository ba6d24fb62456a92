//! How many of each zone's people live in each cell of a grid. Zones are cut on the people's own grid.

use std::collections::BTreeMap;

use super::axis::Axis;
use super::coverage;
use super::coverage::Edges;
use super::coverage::Zone;
use super::grid::Grid;
use crate::array::Values;
use crate::array::index::Index;
use crate::base::{Result, pool};
use crate::exec;
use crate::exec::{Blocks, Output};
use crate::field::model::Field;
use crate::kernel::accumulate::Stretch;

/// A piece of one axis that lies in one cell of the people's grid, and in at most one of the data's.
struct Sliver {
    home: usize,
    /// Its share of that cell.
    share: f64,
    cell: Option<usize>,
}

struct Slivers {
    edges: Edges,
    all: Vec<Sliver>,
    /// Whether `home` rises or falls along them.
    rises: bool,
}

impl Slivers {
    fn of(people: &Axis, data: &Edges) -> Result<Self> {
        let turns = data.turns();
        let size = |span| people.size(span);
        let own = Edges::of(people)?;
        let edges = own.refined(data, turns);
        let sliver = |(low, high): (f64, f64)| {
            let middle = (low + high) / 2.0;
            let home = own.holder(middle, &[0.0]).unwrap_or(0);
            Sliver { home, share: size((low, high)) / size(people.cells[home]), cell: data.holder(middle, turns) }
        };
        let all: Vec<Sliver> = edges.cells().map(sliver).collect();
        Ok(Self { rises: all.is_sorted_by_key(|sliver| sliver.home), edges, all })
    }

    /// Those that lie in the people's cells `homes`, which follow each other.
    fn within(&self, homes: &Index) -> std::ops::Range<usize> {
        let [first, last] = [homes.get(0), homes.get(homes.len() - 1)];
        let start = self.all.partition_point(|it| if self.rises { it.home < first } else { it.home > last });
        start..self.all.partition_point(|it| if self.rises { it.home <= last } else { it.home >= first })
    }
}

/// One zone's people, by the data's row and column. Those under `None` live off its grid.
pub type Tally = BTreeMap<Option<(usize, usize)>, f64>;

/// `people` is one map on a `grid` in the data's plane. A cell of it that is missing has nobody.
pub fn tallies(people: &Field, grid: &Grid, zones: &[Zone], data: &[Edges; 2]) -> Result<Vec<Tally>> {
    let [down, across] = grid.axes()?;
    let [down, across] = [down.unbroken()?, across.unbroken()?];
    let rows = Slivers::of(&down, &data[0])?;
    let columns = Slivers::of(&across, &data[1])?;
    let covers = pool::map(zones, |zone| coverage::cover(&zone.polygons, &rows.edges, &columns.edges))?;
    let count = |_, block: &[Index], given: Vec<Values>| {
        let values = given[0].to_f64()?;
        let [near_rows, near_columns] = [rows.within(&block[0]), columns.within(&block[1])];
        let tally = |cover: &Vec<Stretch>| {
            let mut tally = Tally::new();
            let near = cover[cover.partition_point(|stretch| stretch.row < near_rows.start)..].iter();
            for stretch in near.take_while(|stretch| stretch.row < near_rows.end) {
                let row = &rows.all[stretch.row];
                let line = &values[(row.home - block[0].get(0)) * block[1].len()..];
                let span = stretch.columns.start.max(near_columns.start)..stretch.columns.end.min(near_columns.end);
                let first = block[1].get(0);
                for same in columns.all.get(span).unwrap_or_default().chunk_by(|a, b| a.cell == b.cell) {
                    let each = same.iter().map(|column| line[column.home - first] * column.share);
                    let sum: f64 = each.filter(|count| !count.is_nan()).sum();
                    *tally.entry(row.cell.zip(same[0].cell)).or_default() += sum * row.share * stretch.share;
                }
            }
            tally
        };
        Ok(covers.iter().map(tally).collect::<Vec<Tally>>())
    };
    let plan = people.variable.arranged([down.dim, across.dim])?.data;
    let mut tallies = vec![Tally::new(); zones.len()];
    let add = |_, _: &[Index], parts: Vec<Tally>| {
        for (tally, part) in tallies.iter_mut().zip(parts) {
            part.into_iter().for_each(|(cell, count)| *tally.entry(cell).or_default() += count);
        }
        Ok(())
    };
    // The last bits of the sums follow the blocks and their order.
    exec::run(vec![Output::of(&plan, Blocks::InOrder(plan.layout().tiling()))], count, add)?;
    Ok(tallies)
}
