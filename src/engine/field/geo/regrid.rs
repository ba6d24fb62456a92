//! Moving a field to another grid.

use std::sync::Arc;

use super::by_axis::{Regridding, weights_by_axis};
use super::compass::described;
use super::grid::{Grid, Kind};
use super::remapping;
use crate::base::{Result, Within, bail, listing};
use crate::field::model::companions::{describes_grid, is_measure};
use crate::field::model::crs::{find_mapping, is_mapping, is_of_system};
use crate::field::model::units::conversion;
use crate::field::model::{FORMER_GRID, Field, Labelled, Name, Variable};
use crate::plan::steps::Sparse;
use crate::plan::{Blending, Weights};

enum Way {
    ByAxis([Weights; 2]),
    ByCell(Arc<Sparse>),
}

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
        let follows = follows_grid(&field.variable);
        let is_wind = match field.variable.known().units {
            Some(units) => conversion(&units, "m s-1").is_ok(),
            // Arithmetic leaves such a wind no attribute, and the wind functions take it to be in m/s.
            None => {
                follows == Some(true) || field.dtype().is_float() && !field.variable.attrs.contains_key("standard_name")
            }
        };
        let former = match follows {
            _ if !is_wind || !self.turns => None,
            // On a grid that is not turned, both are the same.
            Some(true) if !self.was_turned => (self.target.kind != Kind::Rectilinear).then_some("a former grid"),
            Some(true) => Some("a former grid"),
            None if self.was_turned => Some("a former grid, or true north"),
            _ => None,
        };
        let attrs = Arc::make_mut(&mut result.variable.attrs);
        attrs.retain(|name, _| !describes_grid(name) && !is_of_system(name));
        attrs.extend(former.map(|text| (FORMER_GRID.to_owned(), text.into())));
        Ok(result)
    }
}
