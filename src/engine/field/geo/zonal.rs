//! Statistics over polygons, with each cell counted by the share of it that is covered.

use std::collections::BTreeSet;

use super::coverage::{Edges, TURNS, Zone};
use super::grid::{Grid, Kind};
use super::point::EARTH_RADIUS;
use super::rings;
use super::{census, coverage};
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, Within, bail, pool};
use crate::field::model::axis::Role;
use crate::field::model::{Field, Labelled, Name, Variable, align};
use crate::field::verbs::compute::binary;
use crate::field::verbs::joint::on_one_grid;
use crate::kernel::accumulate::Stretch;
use crate::kernel::{Binary, Reduction};
use crate::plan::steps::Zones;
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
    dims: [Name; 2],
    names: Variable,
    stretches: Zones,
}

const ZONE: &str = "zone";

impl Cover {
    /// A statistic of `field` in each zone. A cell weighs its share, times any `weights`.
    fn gather(&self, field: &Field, reduction: Reduction, weights: Option<&Field>) -> Result<Field> {
        let unweighted = Field::from(Scalar::Float(1.0));
        let [first, second] = on_one_grid([field, weights.unwrap_or(&unweighted)])?;
        let kept: Vec<Name> = first.dims().iter().filter(|dim| !self.dims.contains(dim)).cloned().collect();
        let order = [&kept[..], &self.dims].concat();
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
    /// In the plane of the grid's own axes.
    zones: Vec<Zone>,
    edges: [Edges; 2],
    cover: Cover,
    weighing: Weighing,
}

fn one_cell((row, column): (usize, usize), share: f64) -> Stretch {
    Stretch { row, columns: column..column + 1, share }
}

impl Zone {
    fn laid_on(&self, grid: &Grid) -> Result<Self> {
        let polygons = rings::untangled(&self.polygons, &self.name)?;
        let (polygons, points) = match &grid.kind {
            Kind::Rotated(Some(rotation)) => {
                let points = self.points.iter().map(|[east, north]| rotation.rotated(*north, *east));
                (rings::rotated(&polygons, rotation)?, points.map(|[north, east]| [east, north]).collect())
            }
            Kind::Rotated(None) => return Err(grid.not_rectilinear().within("no grid mapping gives the pole")),
            _ => (polygons, self.points.clone()),
        };
        Ok(Self { name: self.name.clone(), polygons, points })
    }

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

impl Zoning {
    /// A mean is by area, or by `weights` such as people per cell.
    pub fn new(grid: Grid, zones: &[Zone], weights: Option<Field>) -> Result<Self> {
        if zones.is_empty() {
            bail!("zonal statistics need at least one zone");
        }
        let [rows, columns] = grid.axes()?;
        let edges = [Edges::of(&rows)?, Edges::of(&columns)?];
        let zones = pool::map(zones, |zone| zone.laid_on(&grid).within(|| format!("zone `{}`", zone.name)))?;
        let cover = Cover {
            stretches: pool::map(&zones, |zone| zone.stretches(&edges))?.into(),
            names: Variable::along(&ZONE.into(), Values::vector(zones.iter().map(|zone| zone.name.clone()).collect()))?,
            dims: [rows.dim, columns.dim],
        };
        let has_axis = |weights: &Field, role| weights.find_dim(role).is_some_and(|dim| weights.labels(&dim).is_some());
        let is_map = |it: &Field| it.dims().len() == 2 && has_axis(it, Role::Latitude) && has_axis(it, Role::Longitude);
        let weighing = match weights {
            None => Weighing::Area,
            Some(people) if is_map(&people) => {
                grid.true_axes()?;
                Weighing::by_people(&people, &zones, &edges, &cover)?
            }
            Some(weights) => Weighing::Field(weights),
        };
        Ok(Self { grid, zones, edges, cover, weighing })
    }

    /// A zone's coverage is by the cells' edges, as its own area is, whatever areas the file gives.
    fn weights_on(&self, field: &Field, is_coverage: bool) -> Result<Field> {
        match &self.weighing {
            Weighing::Field(weights) => align::onto(field, weights)?.cast(DType::F64),
            _ if is_coverage => self.grid.between_edges(None).map(Field::from),
            _ => Ok(self.grid.areas_with(None)?.variable.into()),
        }
    }

    /// All that each zone has of the weights, on the grid or off it.
    fn whole(&self, field: &Field) -> Result<Field> {
        let by_zone = |totals: Vec<f64>| Variable::along(&ZONE.into(), Values::vector(totals)).map(Field::from);
        let on_grid = || self.cover.gather(&self.weights_on(field, true)?, Reduction::WeightedSum, None);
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
