//! Statistics over polygons, with each cell counted by the share of it that is covered.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::areas::EARTH_RADIUS;
use super::coverage::{self, Edges, Polygon, Stretch, TURNS};
use super::{Axis, cell_areas, census};
use crate::array::index::{Index, cells, for_each_offset, narrow, shape_of, strides};
use crate::base::{Result, bail, budget, pool};
use crate::field::axis::Role;
use crate::field::compute::binary;
use crate::field::{DType, Field, Grain, Labelled, Name, Plan, Values, Variable};
use crate::kernel::{Binary, Unary};
use crate::plan::{Layout, Node};

#[derive(Clone, Debug)]
pub struct Zone {
    pub name: Arc<str>,
    pub polygons: Vec<Polygon>,
    /// Longitudes and latitudes. Each stands for the cell that holds it, in a zone that has no polygon.
    pub points: Vec<[f64; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Mean,
    Sum,
    Min,
    Max,
    Std,
    /// Cells with a value, each counted by its covered share.
    Count,
    /// The share of the zone's area, or of its weights, that has values.
    Coverage,
}

#[derive(Clone)]
struct Cover {
    dims: [Name; 2],
    names: Variable,
    stretches: Arc<[Vec<Stretch>]>,
}

const ZONE: &str = "zone";

impl Cover {
    /// The share-weighted sum, or the extreme, of `field` in each zone.
    fn gather(&self, field: &Field, statistic: Statistic) -> Result<Field> {
        let kept: Vec<Name> = field.dims().iter().filter(|dim| !self.dims.contains(dim)).cloned().collect();
        let input = field.variable.arranged([&kept[..], &self.dims].concat())?.data;
        let (rank, zones) = (kept.len(), self.stretches.len());
        let node = Gather { input: input.clone(), stretches: self.stretches.clone(), statistic };
        // All zones are found together, since they share chunks.
        let layout = Layout {
            shape: [&input.shape()[..rank], &[zones]].concat(),
            dtype: DType::F64,
            grain: [&input.layout().grain[..rank], &[Grain::Every(zones)]].concat(),
            weight: input.layout().weight * (cells(&input.shape()[rank..]) as f64 / zones as f64).max(1.0),
        };
        let variable = Variable::new([&kept[..], &[ZONE.into()]].concat(), Plan::derive(layout, &[&input], node)?)?;
        Field::new(field.name.clone(), variable, &field.coords).assign_coord(ZONE, self.names.clone())
    }
}

/// What a mean is weighted by.
enum Weighing {
    Area,
    /// A field on the data's own axes.
    Field(Field),
    /// A map on any grid: each zone's part of it in each cell, and in all.
    People(Cover, Vec<f64>),
}

/// Zones laid on a grid.
pub struct Zoning<'a> {
    zones: &'a [Zone],
    edges: [Edges; 2],
    cover: Cover,
    weighing: Weighing,
}

fn one_cell((row, column): (usize, usize), share: f64) -> Stretch {
    Stretch { row, columns: column..column + 1, share }
}

impl Zone {
    fn stretches(&self, [rows, columns]: &[Edges; 2]) -> Result<Vec<Stretch>> {
        if !self.polygons.is_empty() {
            return coverage::cover(&self.polygons, rows, columns);
        }
        let holder = |[lon, lat]: &[f64; 2]| rows.holder(*lat, &[0.0]).zip(columns.holder(*lon, &TURNS));
        let cells: BTreeSet<(usize, usize)> = self.points.iter().filter_map(holder).collect();
        Ok(cells.into_iter().map(|cell| one_cell(cell, 1.0)).collect())
    }
}

impl Weighing {
    fn by_people(people: &Field, zones: &[Zone], edges: &[Edges; 2], plain: &Cover) -> Result<Self> {
        let mut stretches: Vec<Vec<Stretch>> = Vec::new();
        let mut totals = Vec::new();
        for (nth, tally) in census::tallies(people, zones, edges)?.into_iter().enumerate() {
            let peopled = tally.iter().filter(|(_, count)| **count != 0.0);
            let own = peopled.filter_map(|(cell, count)| Some(one_cell((*cell)?, *count)));
            // A clinic has its cell's value, whoever lives there.
            let own = if zones[nth].polygons.is_empty() { plain.stretches[nth].clone() } else { own.collect() };
            totals.push(own.iter().map(|stretch| stretch.share).sum::<f64>() + tally.get(&None).unwrap_or(&0.0));
            stretches.push(own);
        }
        Ok(Self::People(Cover { stretches: stretches.into(), ..plain.clone() }, totals))
    }
}

impl<'a> Zoning<'a> {
    /// A mean is by area, or by `weights` such as people per cell.
    pub fn new(grid: &impl Labelled, zones: &'a [Zone], weights: Option<Field>) -> Result<Self> {
        if zones.is_empty() {
            bail!("zonal statistics need at least one zone");
        }
        let rows = Axis::of(grid, Role::Latitude)?.unbroken()?;
        let columns = Axis::of(grid, Role::Longitude)?.unbroken()?;
        let edges = [Edges::of(&rows), Edges::of(&columns)];
        let cover = Cover {
            stretches: pool::map(zones, |zone| zone.stretches(&edges))?.into(),
            names: Variable::along(&ZONE.into(), Values::vector(zones.iter().map(|zone| zone.name.clone()).collect()))?,
            dims: [rows.dim, columns.dim],
        };
        let has_axis = |weights: &Field, role| weights.find_dim(role).is_some_and(|dim| weights.labels(&dim).is_some());
        let is_map = |it: &Field| it.dims().len() == 2 && has_axis(it, Role::Latitude) && has_axis(it, Role::Longitude);
        let weighing = match weights {
            None => Weighing::Area,
            Some(people) if is_map(&people) => Weighing::by_people(&people, zones, &edges, &cover)?,
            Some(weights) => Weighing::Field(weights),
        };
        Ok(Self { zones, edges, cover, weighing })
    }

    fn weights_on(&self, field: &Field) -> Result<Field> {
        match &self.weighing {
            Weighing::Field(weights) => crate::field::align::onto(field, weights)?.cast(DType::F64),
            _ => cell_areas(field),
        }
    }

    /// All that each zone has of the weights, on the grid or off it.
    fn whole(&self, field: &Field) -> Result<Field> {
        let by_zone = |totals: Vec<f64>| Variable::along(&ZONE.into(), Values::vector(totals)).map(Field::from);
        let on_grid = || self.cover.gather(&self.weights_on(field)?, Statistic::Sum);
        // Inside the grid a zone is measured as its cells are, so that full cover is exactly 1.
        let area = |(zone, measured): (&Zone, f64)| match coverage::lies_within(
            &zone.polygons,
            &self.edges[0],
            &self.edges[1],
        ) {
            true => measured,
            false => measured.max(coverage::area(&zone.polygons) * EARTH_RADIUS.powi(2)),
        };
        match &self.weighing {
            Weighing::Area => by_zone(self.zones.iter().zip(on_grid()?.values()?.to_f64()?).map(area).collect()),
            Weighing::Field(_) => on_grid(),
            Weighing::People(_, totals) => by_zone(totals.clone()),
        }
    }

    /// One value for each zone, along a new last dimension `zone`.
    pub fn of(&self, field: &Field, statistic: Statistic) -> Result<Field> {
        if !field.dtype().is_numeric() {
            bail!("zonal statistics need numbers");
        }
        let total = |values: &Field| match &self.weighing {
            Weighing::People(cover, _) => cover.gather(values, Statistic::Sum),
            _ => self.cover.gather(&binary(Binary::Multiply, values, self.weights_on(field)?)?, Statistic::Sum),
        };
        let present = field.unary(Unary::NotNull)?;
        let mean_of = |values: &Field| binary(Binary::Divide, total(values)?, total(&present)?);
        let result = match statistic {
            Statistic::Mean => mean_of(field)?,
            Statistic::Sum if !matches!(self.weighing, Weighing::Area) => return total(field),
            Statistic::Sum | Statistic::Min | Statistic::Max => self.cover.gather(field, statistic)?,
            Statistic::Std => {
                let squares = mean_of(&field.cast(DType::F64)?.unary(Unary::Square)?)?;
                let variance = binary(Binary::Subtract, squares, mean_of(field)?.unary(Unary::Square)?)?;
                variance.clip(Some(0.0.into()), None)?.unary(Unary::Sqrt)?
            }
            Statistic::Count => return self.cover.gather(&present, Statistic::Sum)?.fill_missing(0.0),
            Statistic::Coverage => {
                return binary(Binary::Divide, total(&present)?, self.whole(field)?)?.fill_missing(0.0);
            }
        };
        Ok(field.lend_meaning(result))
    }
}

struct Gather {
    /// With latitude and longitude last.
    input: Plan,
    stretches: Arc<[Vec<Stretch>]>,
    statistic: Statistic,
}

impl Gather {
    /// The rows and columns that the zones of `window` touch.
    fn source(&self, window: &[Index]) -> Vec<Index> {
        let (kept, zones) = window.split_at(window.len() - 1);
        let stretches = zones[0].iter().flat_map(|zone| &self.stretches[zone]);
        let mut used = vec![false; self.input.shape()[window.len()]];
        stretches.clone().for_each(|stretch| used[stretch.columns.clone()].fill(true));
        let rows: BTreeSet<usize> = stretches.map(|stretch| stretch.row).collect();
        [kept, &[rows.into_iter().collect(), (0..used.len()).filter(|&column| used[column]).collect()]].concat()
    }
}

impl Node for Gather {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let (source, shape, rank) = (self.source(window), shape_of(window), window.len() - 1);
        let (tiling, mut results) = (self.input.tiling(&source), vec![f64::NAN; cells(&shape)]);
        for block in (0..tiling.count()).map(|nth| tiling.block(nth)) {
            budget::checkpoint()?;
            let part = narrow(&source, &block);
            let (values, mut firsts) = (self.input.read(&part)?.to_f64()?, Vec::new());
            let [rows, columns] = [rank, rank + 1].map(|axis| part[axis].iter().collect::<Vec<_>>());
            for_each_offset(&block[..rank], &strides(&shape), 0, &mut |first| firsts.push(first));
            for (nth, zone) in window[rank].iter().enumerate() {
                let all = &self.stretches[zone];
                let near = all[all.partition_point(|stretch| stretch.row < rows[0])..].iter();
                for stretch in near.take_while(|stretch| stretch.row <= rows[rows.len() - 1]) {
                    let row = rows.partition_point(|&row| row < stretch.row) * columns.len();
                    let [from, to] =
                        [stretch.columns.start, stretch.columns.end].map(|end| columns.partition_point(|&at| at < end));
                    for (map, first) in values.chunks_exact(rows.len() * columns.len()).zip(&firsts) {
                        let result = &mut results[first + nth];
                        for &value in map[row + from..row + to].iter().filter(|value| !value.is_nan()) {
                            *result = match self.statistic {
                                Statistic::Min => value.min(*result),
                                Statistic::Max => value.max(*result),
                                _ => value * stretch.share + if result.is_nan() { 0.0 } else { *result },
                            };
                        }
                    }
                }
            }
        }
        Ok(Values::new(&shape, results))
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        vec![(self.input.clone(), self.source(window))]
    }

    fn label(&self) -> String {
        "zonal".to_owned()
    }
}
