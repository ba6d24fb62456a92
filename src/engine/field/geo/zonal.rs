//! Statistics over polygons, with each cell counted by the share of it that is covered.

use std::cell::OnceCell;

use super::census;
use super::grid::{Grid, Kind};
use super::laying::{Laid, Zones, one_cell};
use super::point::EARTH_RADIUS;
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, bail, error};
use crate::field::model::{Field, Labelled, Name, Variable, align};
use crate::field::verbs::compute::binary;
use crate::field::verbs::joint::on_one_grid;
use crate::kernel::accumulate::Stretch;
use crate::kernel::{Binary, Reduction};
use crate::plan::steps::Zones as Stretches;
use crate::plan::{Groups, Layout};

/// What can be asked of a zone. Each is a [`Reduction`], with or without weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zonal {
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
    /// Those of the grid.
    dims: Vec<Name>,
    names: Variable,
    stretches: Stretches,
}

const ZONE: &str = "zone";

impl Cover {
    /// A statistic of `field` in each zone. A cell weighs its share, times any `weights`.
    fn gather(&self, field: &Field, reduction: Reduction, weights: Option<&Field>) -> Result<Field> {
        let unweighted = Field::from(Scalar::Float(1.0));
        let [first, second] = on_one_grid([field, weights.unwrap_or(&unweighted)])?;
        let kept: Vec<Name> = first.dims().iter().filter(|dim| !self.dims.contains(dim)).cloned().collect();
        let order = [&kept[..], &[" row".into()][..2 - self.dims.len()], &self.dims].concat();
        let values = first.variable.arranged(order.clone())?.data;
        let seconds = second.variable.arranged(order)?.data;
        let groups = Groups::zones(
            &Layout::joint(&[values.layout(), seconds.layout()], DType::F64).shape,
            self.stretches.clone(),
        );
        let reduced = match reduction {
            Reduction::Min | Reduction::Max => values.reduce(reduction, groups)?.cast(DType::F64)?,
            _ => values.reduce_with(&seconds, reduction, groups)?,
        };
        let by_zone = reduced.arrange(&(0..=kept.len()).map(Some).collect::<Vec<_>>())?;
        let variable = Variable::new([&kept[..], &[ZONE.into()]].concat(), by_zone)?;
        Field::new(field.name.clone(), variable, &first.coords).assign_coord(ZONE, self.names.clone())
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
pub struct Zoning {
    grid: Grid,
    /// For each zone that the grid does not hold whole, its area on the unit sphere.
    overhangs: Vec<Option<f64>>,
    cover: Cover,
    weighing: Weighing,
    areas: OnceCell<Result<Field>>,
}

impl Weighing {
    fn by_people(people: &Field, own: &Grid, laid: &Laid, plain: &Cover) -> Result<Self> {
        let (zones, edges) = laid.in_plane()?;
        let mut stretches: Vec<Vec<Stretch>> = Vec::new();
        let mut totals = Vec::new();
        for (nth, tally) in census::tallies(people, own, &zones, edges)?.into_iter().enumerate() {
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

impl Zoning {
    /// A mean is by area, or by `weights` such as people per cell.
    pub fn new(grid: Grid, zones: &Zones, weights: Option<Field>) -> Result<Self> {
        if zones.all.is_empty() {
            bail!("zonal statistics need at least one zone");
        }
        let mut laid = Laid::on(&grid, zones)?;
        let names = Values::vector(zones.all.iter().map(|zone| zone.name.clone()).collect());
        let stretches = std::mem::take(&mut laid.stretches).into();
        let cover = Cover { stretches, names: Variable::along(&ZONE.into(), names)?, dims: grid.dims() };
        let is_map =
            |it: &&Field| Grid::find(*it).is_ok_and(|own| own.is_some_and(|own| own.dims().len() == it.dims().len()));
        let weighing = match (weights.as_ref().filter(is_map).map(Grid::of).transpose()?, weights) {
            (_, None) => Weighing::Area,
            (Some(own), Some(people)) if grid.shares_plane(&own)? => Weighing::by_people(&people, &own, &laid, &cover)?,
            (Some(own), _) if own.kind != Kind::Curved || grid.kind != Kind::Curved => {
                let help = "share them out on the data's grid first, with weights.regrid(data, \"sum\")";
                return Err(error!("the weights are in another system than the data").help(help));
            }
            (_, Some(weights)) => Weighing::Field(weights),
        };
        Ok(Self { grid, overhangs: laid.overhangs, cover, weighing, areas: OnceCell::new() })
    }

    /// A zone's coverage is by the cells' edges, as its own area is, whatever areas the file gives.
    fn weights_on(&self, field: &Field, is_coverage: bool) -> Result<Field> {
        match &self.weighing {
            Weighing::Field(weights) => align::onto(field, weights)?.cast(DType::F64),
            _ if is_coverage && self.grid.kind != Kind::Curved => self.grid.between_edges(None).map(Field::from),
            _ if is_coverage => Ok(self.grid.without_measure().areas_with(None)?.variable.into()),
            _ => self.areas.get_or_init(|| Ok(self.grid.areas_with(None)?.variable.into())).clone(),
        }
    }

    /// All that each zone has of the weights, on the grid or off it.
    fn whole(&self, field: &Field) -> Result<Field> {
        let by_zone = |totals: Vec<f64>| Variable::along(&ZONE.into(), Values::vector(totals)).map(Field::from);
        let on_grid = || self.cover.gather(&self.weights_on(field, true)?, Reduction::WeightedSum, None);
        // Inside the grid a zone is measured as its cells are, so that full cover is exactly 1.
        let area = |(own, measured): (&Option<f64>, f64)| measured.max(own.unwrap_or(0.0) * EARTH_RADIUS.powi(2));
        match &self.weighing {
            Weighing::Area => by_zone(self.overhangs.iter().zip(on_grid()?.values()?.to_f64()?).map(area).collect()),
            Weighing::Field(_) => on_grid(),
            Weighing::People(_, totals) => by_zone(totals.clone()),
        }
    }

    /// One value for each zone, along a new last dimension `zone`.
    pub fn of(&self, field: &Field, statistic: Zonal) -> Result<Field> {
        if !field.dtype().is_numeric() {
            bail!("zonal statistics need numbers");
        }
        let plain = |reduction| self.cover.gather(field, reduction, None);
        let weighted = |reduction| match &self.weighing {
            Weighing::People(cover, _) => cover.gather(field, reduction, None),
            _ => self.cover.gather(field, reduction, Some(&self.weights_on(field, statistic == Zonal::Coverage)?)),
        };
        let (result, reduction) = match statistic {
            Zonal::Mean => (weighted(Reduction::WeightedMean)?, Reduction::Mean),
            Zonal::Std => (weighted(Reduction::WeightedStd)?, Reduction::WeightedStd),
            Zonal::Sum if !matches!(self.weighing, Weighing::Area) => {
                return Ok(weighted(Reduction::WeightedSum)?.knowing(field.variable.known().into_former()));
            }
            Zonal::Sum => (plain(Reduction::WeightedSum)?, Reduction::Sum),
            Zonal::Min => (plain(Reduction::Min)?, Reduction::Min),
            Zonal::Max => (plain(Reduction::Max)?, Reduction::Max),
            Zonal::Count => return plain(Reduction::Weight)?.fill_missing(0.0),
            Zonal::Coverage => {
                return binary(Binary::Divide, weighted(Reduction::Weight)?, self.whole(field)?)?.fill_missing(0.0);
            }
        };
        field.after(reduction, &["area".into()], field.lend_meaning(result))
    }

    /// The dimensions that zones take the place of.
    pub fn dims(&self) -> &[Name] {
        &self.cover.dims
    }
}
