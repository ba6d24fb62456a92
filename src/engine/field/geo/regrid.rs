//! Moving a field to another grid.

use std::sync::Arc;

use super::axis::Axis;
use super::compass::described;
use super::grid::{Grid, Kind};
use super::remapping;
use crate::base::{Result, Within, bail, listing};
use crate::field::model::companions::{describes_grid, is_measure};
use crate::field::model::crs::{find_mapping, is_mapping};
use crate::field::model::edges::{Line, Span};
use crate::field::model::select::Method;
use crate::field::model::units::conversion;
use crate::field::model::{Field, Labelled, Name, Variable};
use crate::field::verbs::interpolate::weights;
use crate::plan::steps::Sparse;
use crate::plan::{Blending, Weights};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regridding {
    Nearest,
    Bilinear,
    /// The mean by area of what lies under each new cell.
    Conservative,
    /// Each old cell's amount, such as its people, shared out by area.
    Sum,
}

impl Regridding {
    pub const NAMES: [(&str, Self); 5] = [
        ("bilinear", Self::Bilinear),
        ("linear", Self::Bilinear),
        ("nearest", Self::Nearest),
        ("conservative", Self::Conservative),
        ("sum", Self::Sum),
    ];
}

/// The old cells that share ground with each of `wanted`, and what they share.
fn overlaps(from: &Axis, wanted: &[Span]) -> Vec<Vec<(usize, Span)>> {
    let turns: &[f64] = if from.line == Line::Circle { &[-720.0, -360.0, 0.0, 360.0, 720.0] } else { &[0.0] };
    let mut rising: Vec<usize> = (0..from.cells.len()).collect();
    rising.sort_by(|&a, &b| from.cells[a].0.total_cmp(&from.cells[b].0));
    let under = |&(low, high): &(f64, f64)| {
        let mut found = Vec::new();
        for (low, high) in turns.iter().map(|turn| (low + turn, high + turn)) {
            let first = rising.partition_point(|&at| from.cells[at].1 < low);
            let touching = rising[first..].iter().take_while(|&&at| from.cells[at].0 <= high);
            found.extend(touching.map(|&at| (at, (from.cells[at].0.max(low), from.cells[at].1.min(high)))));
        }
        found
    };
    wanted.iter().map(under).collect()
}

/// What each new cell takes from the old ones that lie under it.
fn shares(from: &Axis, to: &Axis, method: Regridding) -> Weights {
    let weigh = |shared: &Vec<(usize, Span)>| {
        // A sliver is the rounding of two edges that are meant to be one.
        let width = |(low, high): Span| high - low;
        let widest = shared.iter().map(|part| width(part.1)).fold(0.0, f64::max);
        let real = shared.iter().filter(|(at, part)| width(*part) > 1e-4 * widest.max(width(from.cells[*at]) * 1e-3));
        let whole = |at: usize| if method == Regridding::Sum { from.size(from.cells[at]) } else { 1.0 };
        real.map(|&(at, part)| (at, from.size(part) / whole(at))).collect()
    };
    overlaps(from, &to.cells).iter().map(weigh).collect()
}

/// For rows and for columns. On a global grid, the places beyond the last row take its values.
pub(super) fn linear_weights(axes: &[Axis; 2], [ys, xs]: [&[f64]; 2]) -> Result<[Weights; 2]> {
    let rows = &axes[0].centres;
    let mut rising = rows.clone();
    rising.sort_by(f64::total_cmp);
    let is_global = axes[0].line == Line::Meridian && axes[1].is_whole_turn() && rows.len() > 1;
    let end = |last: usize, next: usize, pole: f64| match is_global {
        true if (pole - rising[last]).abs() <= 1.01 * (rising[last] - rising[next]).abs() => rising[last],
        _ => pole * f64::INFINITY,
    };
    let (least, most) = (end(0, 1, -90.0), end(rows.len().saturating_sub(1), rows.len().saturating_sub(2), 90.0));
    let ys: Vec<f64> = ys.iter().map(|y| if y.abs() <= 90.001 { y.clamp(least, most) } else { *y }).collect();
    Ok([
        weights(rows, &ys, false, Method::Exact)?,
        weights(&axes[1].centres, xs, axes[1].line == Line::Circle, Method::Exact)?,
    ])
}

/// For rows and for columns, between grids in one plane.
fn weights_by_axis(source: &Grid, target: &Grid, method: Regridding) -> Result<[Weights; 2]> {
    let from = source.axes()?;
    let labels = |nth: usize| target.places()[nth].data.load()?.to_f64();
    let wanted = [labels(0)?, labels(1)?];
    Ok(match method {
        Regridding::Bilinear => {
            let [rows, columns] = from.map(Axis::filled);
            linear_weights(&[rows.unbroken()?, columns.unbroken()?], [&wanted[0], &wanted[1]])?
        }
        Regridding::Nearest => [0, 1].map(|nth| {
            let holders =
                overlaps(&from[nth].clone().filled(), &wanted[nth].iter().map(|&it| (it, it)).collect::<Vec<_>>());
            holders.iter().map(|all| all.first().map(|holder| (holder.0, 1.0)).into_iter().collect()).collect()
        }),
        Regridding::Conservative | Regridding::Sum => {
            let to = target.axes()?.map(Axis::filled);
            [0, 1].map(|nth| shares(&from[nth], &to[nth], method))
        }
    })
}

enum Way {
    ByAxis([Weights; 2]),
    ByCell(Arc<Sparse>),
}

/// The attribute of a wind whose components follow a grid that it has left.
const FORMER_GRID: &str = "components_along";

/// Whether a velocity is a component along its grid's rows or columns. `None` if it does not say.
fn follows_grid(variable: &Variable) -> Option<bool> {
    let words: Vec<&str> = variable.text_attr("standard_name").unwrap_or_default().split('_').collect();
    let says = |some: &[&str]| some.iter().any(|word| words.contains(word));
    match variable.attrs.get("GRIB_uvRelativeToGrid") {
        Some(flag) => Some(flag.to_string() == "1"),
        None if says(&["grid", "x", "y"]) => Some(true),
        None if says(&["eastward", "northward", "speed"]) => Some(false),
        None => variable.attrs.contains_key("stagger").then_some(true),
    }
}

/// The way from one grid to another.
pub struct Regridder {
    /// Those of the old grid.
    dims: Vec<Name>,
    way: Way,
    target: Grid,
    blending: Blending,
    /// Whether the old grid's rows and columns are turned against the new one's.
    turns: bool,
    /// Whether they are turned against true north.
    was_turned: bool,
}

impl Regridder {
    pub fn new(source: &Grid, mut target: Grid, method: Regridding) -> Result<Self> {
        let is_by_area = matches!(method, Regridding::Conservative | Regridding::Sum);
        let is_one_plane = source.shares_plane(&target)?;
        // A projection's cells differ in their area on the ground, and not along each axis alone.
        let way = match is_one_plane && (source.kind != Kind::Projected || !is_by_area) {
            true => Way::ByAxis(weights_by_axis(source, &target, method)?),
            false => Way::ByCell(remapping::weights(source, &target, method)?),
        };
        for (nth, name) in
            target.names.clone().iter().enumerate().filter(|_| target.kind != Kind::Curved).collect::<Vec<_>>()
        {
            let mut labels = target.places()[nth].clone();
            if let Some(axis) = target.axis(nth).within(|| "the target")?.filter(|_| is_by_area) {
                let filled = axis.clone().filled();
                labels = if filled.cells == axis.cells { labels } else { labels.with_edges(name, &filled.cells)? };
            }
            for (key, text) in described(nth).into_iter().filter(|_| target.kind == Kind::Rectilinear) {
                Arc::make_mut(&mut labels.attrs).entry(key).or_insert(text);
            }
            Arc::make_mut(&mut target.coords).insert(name.clone(), labels);
        }
        let was_turned = source.kind != Kind::Rectilinear && source.dims().len() == 2;
        let blending = match method {
            Regridding::Nearest | Regridding::Bilinear => Blending::Strict,
            Regridding::Conservative => Blending::Mean,
            Regridding::Sum => Blending::Sum,
        };
        Ok(Self { dims: source.dims(), way, target, blending, turns: !is_one_plane, was_turned })
    }

    fn by_axis(&self, field: &Field, weights: &[Weights; 2]) -> Result<Field> {
        let mut renamed = field.clone();
        let mut axes = Vec::new();
        for ((dim, weights), labels) in self.dims.iter().zip(weights).zip(self.target.places()) {
            renamed = renamed.rename_axis(dim, &labels.dims[0])?;
            axes.push((labels.dims[0].clone(), weights.clone(), labels.clone()));
        }
        renamed.blended(axes, self.blending)
    }

    /// The new dimensions take the place of the first of the old.
    fn by_cell(&self, field: &Field, weights: &Arc<Sparse>) -> Result<Field> {
        let new = self.target.dims();
        let others: Vec<Name> = field.dims().iter().filter(|dim| !self.dims.contains(dim)).cloned().collect();
        if let Some(taken) = others.iter().find(|dim| new.contains(dim)) {
            bail!("the target lies along `{taken}`, which the data has beside its grid ({})", listing(&self.dims));
        }
        let as_map = |dims: &[Name]| [&others[..], &[" row".into()][..2 - dims.len()], dims].concat();
        let place =
            self.dims.iter().map(|dim| field.axis_of(dim)).collect::<Result<Vec<_>>>()?.into_iter().min().unwrap_or(0);
        let remapped = field.variable.arranged(as_map(&self.dims))?.data.remap(weights.clone(), self.blending)?;
        let variable =
            Variable::new(as_map(&new), remapped)?.arranged([&others[..place], &new, &others[place..]].concat())?;
        let mut coords = (*field.coords).clone();
        coords.retain(|_, coord| !self.dims.iter().any(|dim| coord.has_dim(dim)));
        Ok(Field::new(field.name.clone(), variable.with_attrs(field.variable.attrs.clone()), &Arc::new(coords)))
    }

    /// `field` lies on the source's grid. It gets the target's dimensions, and the coordinates that lie on those.
    pub fn apply(&self, field: &Field) -> Result<Field> {
        let mut result = match &self.way {
            Way::ByAxis(weights) => self.by_axis(field, weights)?,
            Way::ByCell(weights) => self.by_cell(field, weights)?,
        };
        let loses_mapping = self.turns || find_mapping(&self.target.coords).is_some();
        let dims = self.target.dims();
        let is_of_grid = |(name, coord): &(&Name, &Variable)| match &*coord.dims {
            [] => is_mapping(coord),
            own => {
                let is_whole = own.len() == dims.len() || is_measure(coord) || self.target.names.contains(name);
                is_whole && own.iter().all(|dim| dims.contains(dim))
            }
        };
        let coords = Arc::make_mut(&mut result.coords);
        coords.retain(|_, coord| !(loses_mapping && is_mapping(coord)));
        coords.extend(self.target.coords.iter().filter(is_of_grid).map(|(name, coord)| (name.clone(), coord.clone())));
        let is_speed = field.variable.known().units.is_some_and(|units| conversion(&units, "m s-1").is_ok());
        let former = match follows_grid(&field.variable).filter(|_| is_speed) {
            _ if !is_speed || !self.turns => None,
            // On a grid that is not turned, both are the same.
            Some(true) if !self.was_turned => (self.target.kind != Kind::Rectilinear).then_some("a former grid"),
            Some(true) => Some("a former grid"),
            None if self.was_turned => Some("a former grid, or true north"),
            _ => None,
        };
        let attrs = Arc::make_mut(&mut result.variable.attrs);
        attrs.retain(|name, _| !describes_grid(name));
        attrs.extend(former.map(|text| (FORMER_GRID.to_owned(), text.into())));
        Ok(result)
    }
}
