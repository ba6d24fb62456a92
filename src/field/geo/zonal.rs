//! Statistics over polygons, with each cell counted by the share of it that is covered.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::areas::EARTH_RADIUS;
use super::coverage::{self, Edges, Polygon, Stretch};
use super::{Axis, cell_areas};
use crate::base::{Result, bail, budget, pool};
use crate::field::axis::Role;
use crate::field::compute::binary;
use crate::field::index::{Index, cells, for_each_offset, narrow, shape_of, strides};
use crate::field::kernel::{Binary, Unary};
use crate::field::plan::{Layout, Node};
use crate::field::{DType, Field, Grain, Labelled, Name, Plan, Values, Variable};

#[derive(Clone, Debug)]
pub struct Zone {
    pub name: Arc<str>,
    pub polygons: Vec<Polygon>,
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

impl Field {
    /// One value for each zone, along a new last dimension `zone`. A mean is by area, or by `weights`
    /// such as people per cell.
    pub(crate) fn zonal(&self, zones: &[Zone], statistic: Statistic, weights: Option<&Field>) -> Result<Field> {
        if zones.is_empty() || !self.dtype().is_numeric() {
            bail!("zonal statistics need numbers, and at least one zone");
        }
        let (rows, columns) =
            (Axis::of(self, Role::Latitude)?.unbroken()?, Axis::of(self, Role::Longitude)?.unbroken()?);
        let edges = (Edges::of(&rows), Edges::of(&columns));
        let cover = Cover {
            stretches: pool::map(zones, |zone| coverage::cover(&zone.polygons, &edges.0, &edges.1))?.into(),
            names: Variable::along(&ZONE.into(), Values::vector(zones.iter().map(|zone| zone.name.clone()).collect()))?,
            dims: [rows.dim, columns.dim],
        };
        let weights = weights.map(|weights| crate::field::align::onto(self, weights)?.cast(DType::F64)).transpose()?;
        let weight = weights.clone().map_or_else(|| cell_areas(self), Ok)?;
        let total = |field: &Field| cover.gather(&binary(Binary::Multiply, field, &weight)?, Statistic::Sum);
        let present = self.unary(Unary::NotNull)?;
        let mean_of = |field: &Field| binary(Binary::Divide, total(field)?, total(&present)?);
        let result = match (statistic, &weights) {
            (Statistic::Mean, _) => mean_of(self)?,
            (Statistic::Sum, Some(_)) => return total(self),
            (Statistic::Sum, None) | (Statistic::Min | Statistic::Max, _) => cover.gather(self, statistic)?,
            (Statistic::Std, _) => {
                let squares = mean_of(&self.cast(DType::F64)?.unary(Unary::Square)?)?;
                let variance = binary(Binary::Subtract, squares, mean_of(self)?.unary(Unary::Square)?)?;
                variance.clip(Some(0.0.into()), None)?.unary(Unary::Sqrt)?
            }
            (Statistic::Count, _) => return cover.gather(&present, Statistic::Sum)?.fill_missing(0.0),
            (Statistic::Coverage, Some(weights)) => {
                return binary(Binary::Divide, total(&present)?, cover.gather(weights, Statistic::Sum)?)?
                    .fill_missing(0.0);
            }
            (Statistic::Coverage, None) => {
                // Inside the grid a zone is measured as its cells are, so that full cover is exactly 1.
                let on_grid = cover.gather(&weight, Statistic::Sum)?;
                let whole = |(zone, measured): (&Zone, f64)| {
                    let area = coverage::area(&zone.polygons) * EARTH_RADIUS.powi(2);
                    if coverage::lies_within(&zone.polygons, &edges.0, &edges.1) {
                        measured
                    } else {
                        area.max(measured)
                    }
                };
                let areas = Values::vector(zones.iter().zip(on_grid.values()?.to_f64()?).map(whole).collect());
                return binary(Binary::Divide, total(&present)?, on_grid.with_data(areas.into()))?.fill_missing(0.0);
            }
        };
        Ok(self.lend_meaning(result))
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
