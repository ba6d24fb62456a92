//! The area of each cell: the file's own, or else from its bounds or corners, or else from the places of its neighbours.

use std::sync::Arc;

use super::centres::{Centres, before_cut};
use super::grid::{Grid, Kind};
use super::lattice::Lattice;
use super::mesh::Mesh;
use super::point::EARTH_RADIUS;
use crate::array::index::Index;
use crate::array::{DType, Values};
use crate::base::{Result, Within};
use crate::field::model::axis::{Role, is_in_degrees, is_projected};
use crate::field::model::companions::{CELL_AREA, is_measure};
use crate::field::model::crs::{Crs, is_mapping};
use crate::field::model::units::conversion;
use crate::field::model::{Attrs, Cut, Field, Labelled, Name, Variable};
use crate::field::verbs::compute::binary;
use crate::kernel::{Binary, Reduction};

const SPHERE: f64 = EARTH_RADIUS * EARTH_RADIUS;

/// The areas that a file gives, in square metres, on `dims`.
fn measured(measure: &Variable, dims: &[Name]) -> Result<Vec<f64>> {
    let (scale, _) = conversion(measure.text_attr("units").unwrap_or("m2"), "m2")?;
    Ok(measure.arranged(dims)?.data.load()?.to_f64()?.into_iter().map(|area| area * scale).collect())
}

fn filled(areas: Vec<f64>, others: impl IntoIterator<Item = f64>) -> Vec<f64> {
    areas.into_iter().zip(others).map(|(area, other)| if area.is_nan() { other } else { area }).collect()
}

impl Grid {
    pub(super) fn measure(&self) -> Option<(&Name, &Variable)> {
        let dims = self.dims();
        let lies_on_it = |it: &Variable| it.dims.len() == dims.len() && dims.iter().all(|dim| it.has_dim(dim));
        self.coords.iter().find(|(_, coord)| is_measure(coord) && lies_on_it(coord))
    }

    pub(super) fn without_measure(&self) -> Self {
        let mut coords = (*self.coords).clone();
        coords.retain(|_, coord| !is_measure(coord));
        Self { coords: coords.into(), kind: self.kind.clone(), names: self.names.clone() }
    }

    /// For a grid with axes. With `lone`, that is the size of an axis's only cell, if nothing shows it.
    pub(super) fn between_edges(&self, lone: Option<f64>) -> Result<Variable> {
        if self.kind == Kind::Projected {
            let lattice = Lattice::of(self, self.projection()?)?;
            lattice.check_sized()?;
            let areas = |lattice: &Lattice, window: [&Index; 2]| {
                lattice.areas(window).into_iter().map(|it| it * SPHERE).collect()
            };
            return Variable::new(self.dims(), lattice.map_of(areas)?);
        }
        let along = |nth: usize, scale: f64| {
            let sizes = match (self.axis(nth)?, lone, self.places()[nth].shape()) {
                (Some(axis), ..) => axis.cells.iter().map(|cell| axis.size(*cell) * scale).collect(),
                (None, Some(size), [1]) => vec![size],
                _ => self.axes().map(|_| Vec::new())?,
            };
            Variable::along(&self.places()[nth].dims[0], Values::vector(sizes)).map(Field::from)
        };
        Ok(binary(Binary::Multiply, along(0, 1.0)?, along(1, SPHERE)?)?.variable)
    }

    fn of_curved(&self, measured: Option<Vec<f64>>) -> Result<Vec<f64>> {
        let places = self.places();
        let mut areas = measured.unwrap_or_else(|| vec![f64::NAN; places[0].data.cells()]);
        let is_complete = !areas.iter().any(|area| area.is_nan());
        let has_corners = places[0].bounds.is_some() || places[0].dims.len() == 1;
        let mesh = if !is_complete && has_corners { Mesh::of(self)? } else { Mesh::of_centres(self)? };
        if !is_complete {
            let by_centres = before_cut(places, Centres::areas)?.filter(|_| mesh.centres.is_map);
            let judged = |cell: usize| {
                let [corners, centres] = [mesh.area(cell), by_centres.as_ref().map_or(f64::NAN, |all| all[cell][0])];
                SPHERE * if corners.is_nan() || corners > 4.0 * centres { centres } else { corners }
            };
            areas = filled(areas, (0..mesh.stand_ins.len()).map(judged));
        }
        if mesh.centres.is_map {
            areas.iter_mut().enumerate().filter(|(cell, _)| !mesh.counts(*cell)).for_each(|(_, area)| *area = 0.0);
        }
        if !areas.iter().any(|area| *area > 0.0) && areas.iter().any(|area| area.is_nan()) {
            Mesh::of_centres(self)?.check_sized()?;
        }
        Ok(areas)
    }

    pub(super) fn areas_with(&self, lone: Option<f64>) -> Result<Field> {
        let dims = self.dims();
        let given = self.measure().map(|(name, it)| measured(it, &dims).within(|| format!("the cell areas `{name}`")));
        let shape: Vec<usize> = if self.kind == Kind::Curved {
            self.places()[0].shape().to_vec()
        } else {
            self.places().iter().map(|axis| axis.shape()[0]).collect()
        };
        let on_grid = |areas: Vec<f64>| Variable::new(&dims[..], Values::new(&shape, areas));
        let variable = match given.transpose()? {
            given if self.kind == Kind::Curved => on_grid(self.of_curved(given)?)?,
            Some(given) if !given.iter().any(|area| area.is_nan()) => on_grid(given)?,
            Some(given) => on_grid(filled(given, self.between_edges(lone)?.data.load()?.to_f64()?))?,
            None => self.between_edges(lone)?,
        };
        let attrs = Attrs::from([("units".to_owned(), "m2".into()), ("standard_name".to_owned(), CELL_AREA.into())]);
        let mut coords = (*self.coords).clone();
        coords.retain(|_, coord| !coord.dims.is_empty() && !is_measure(coord) || is_mapping(coord));
        Ok(Field::new(Some("cell_areas".into()), variable.with_attrs(attrs), &Arc::new(coords)))
    }

    /// Whether `other` has the very same coordinates, and so the same areas.
    fn is(&self, other: &Self) -> bool {
        let digests = |grid: &Self| {
            let parts = grid.places().into_iter().chain(grid.measure().map(|(_, measure)| measure));
            parts.map(|part| (part.dims.clone(), part.data.digest())).collect::<Vec<_>>()
        };
        digests(self) == digests(other) && Crs::of(&self.coords) == Crs::of(&other.coords)
    }
}

/// Square metres.
pub fn cell_areas(data: &impl Labelled) -> Result<Field> {
    Grid::of(data)?.areas_with(None)
}

/// Takes means by area, and works out the areas of each grid once.
#[derive(Default)]
pub struct AreaMeans(Vec<(Grid, Field)>);

impl AreaMeans {
    /// Over `dims`, or else over the whole map. A profile along latitude is weighted by its bands.
    pub fn of(&mut self, field: &Field, dims: Option<&[Name]>) -> Result<Field> {
        let grid = match (Grid::find(field)?, field.find_dim(Role::Latitude)) {
            (Some(grid), _) => grid,
            (None, Some(_)) => {
                let lone = Name::from(" longitude");
                let attrs = Attrs::from([("standard_name".to_owned(), "longitude".into())]);
                let labels = Variable::along(&lone, Values::vector(vec![0.0]))?.with_attrs(attrs);
                let mut profile = field.clone();
                Arc::make_mut(&mut profile.coords).retain(|name, it| Role::of(name, Some(it)) != Some(Role::Longitude));
                return self.of(&profile.expand_dims(&lone, None)?.assign_coord(&lone, labels)?, None);
            }
            (None, None) => Grid::of(field)?,
        };
        let known = self.0.iter().position(|(known, _)| known.is(&grid));
        let nth = known.unwrap_or(self.0.len());
        if known.is_none() {
            let areas = grid.areas_with(Some(1.0))?.cast(DType::F64)?;
            self.0.push((grid, Field::from(areas.variable)));
        }
        let (grid, areas) = &self.0[nth];
        let mut mean = field.weighted(areas, Reduction::Mean, dims.unwrap_or(&grid.dims()))?;
        if dims.is_none() {
            mean.variable.attrs = field.variable.attrs.clone();
            mean = field.after(Reduction::Mean, &["area".into()], mean)?;
        }
        Ok(mean)
    }
}

/// For joining cells along `dims`. A block over a gap has the area of its members, and not that between its edges.
pub fn with_areas_if_thinned(field: &Field, dims: &[Name]) -> Field {
    let has_gaps = |cut: &Cut| cut.picks.iter().any(|pick| pick.len() < pick.bounds().len());
    let is_thinned = |(name, coord): (&Name, &Variable)| {
        dims.iter().any(|dim| coord.has_dim(dim))
            && coord.cut.as_deref().is_some_and(has_gaps)
            && (is_in_degrees(name, coord) || is_projected(name, coord))
    };
    let mut measured = field.clone();
    if field.coords.iter().any(is_thinned) && !field.coords.values().any(is_measure) {
        let areas = cell_areas(field).ok().map(|areas| (CELL_AREA.into(), areas.variable));
        Arc::make_mut(&mut measured.coords).extend(areas);
    }
    measured
}
