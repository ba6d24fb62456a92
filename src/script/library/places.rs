//! Latitudes and longitudes among the labels of a selection, on a grid whose axes are others.

use rhai::{Dynamic, Map};

use super::geo::only_grid;
use super::points::at_positions;
use crate::Data;
use crate::base::{Result, bail, error};
use crate::convert::{FromScript, peek};
use crate::data::Slice;
use crate::field::axis::Role;
use crate::field::geo::{Grid, Kind, Span};
use crate::field::matching::{Choice, Matching, distance_along};
use crate::field::{DType, Field, Labelled, Name, Scalar, Values, Variable, align};

/// In degrees: a cell that is this near is at the place. It is what float32 may lose.
const SAME_PLACE: f64 = 1e-4;

/// What is asked for, each with its key.
pub(super) struct Places {
    north: Option<(Name, Dynamic)>,
    east: Option<(Name, Dynamic)>,
}

fn span(wanted: Option<&(Name, Dynamic)>, whole: Span) -> Result<Span> {
    let Some((name, wanted)) = wanted else { return Ok(whole) };
    let Some(Slice { from, to, step: None }) = peek(wanted) else {
        return Err(error!("`{name}` is no axis of this grid, so it cannot be selected by alone, or with a step")
            .help("give a latitude and a longitude with \"nearest\", or a slice of each"));
    };
    let end = |end: Option<Scalar>, open: f64| {
        end.map_or(Ok(open), |it| it.as_f64().ok_or_else(|| error!("expected degrees, found {it}")))
    };
    Ok((end(from, whole.0)?, end(to, whole.1)?))
}

/// Lists lie along a new dimension, `point`.
fn as_field((name, wanted): &(Name, Dynamic)) -> Result<Field> {
    match (peek::<Field>(wanted), Values::from_script(wanted)?) {
        (_, values) if !values.dtype().is_numeric() => {
            bail!("expected degrees for `{name}`, found {} values", values.dtype())
        }
        (Some(field), _) if field.dims().iter().all(|dim| !dim.starts_with("dim_")) => Ok(field),
        (_, values) => Ok(Variable::new(&[Name::from("point")][..values.shape().len().min(1)], values)?.into()),
    }
}

impl Places {
    /// Takes them out of `wanted`, unless its coordinates along one dimension serve.
    pub(super) fn taken_from(wanted: &mut Map, data: &Data, matching: &Matching) -> Result<Option<Self>> {
        let coords = data.coords();
        let key = |role| wanted.keys().find(|key| Role::of(key, coords.get(key.as_str())) == Some(role)).cloned();
        let keys = [Role::Latitude, Role::Longitude].map(key);
        let rank = |key: &str| coords.get(key).map(|coord| coord.dims.len());
        let is_axis = |key: &str| data.sizes().contains_key(key);
        let are_points = keys.iter().all(|key| key.as_ref().is_some_and(|key| !wanted[key].is::<Slice>()));
        let is_nearest = are_points && matching.choice == Choice::Nearest;
        let is_box = keys.iter().flatten().all(|key| wanted[key].is::<Slice>());
        // The nominal axes of an ocean model go by these names too.
        let has_maps = coords.values().any(|coord| coord.dims.len() > 1);
        let serves = |key: &str| match is_axis(key) {
            true => !(has_maps && (is_nearest || is_box)),
            false => rank(key) == Some(1) && !is_nearest,
        };
        let grid = if keys.iter().flatten().all(|key| serves(key)) { None } else { Grid::find(data)? };
        let Some(grid) = grid else { return Ok(None) };
        if grid.kind == Kind::Rectilinear {
            for (key, axis) in keys.iter().zip(&grid.names).filter_map(|(key, axis)| Some((key.as_ref()?, axis))) {
                if !is_axis(key) && rank(key) != Some(1) && !wanted.contains_key(&**axis) {
                    let labels = wanted.remove(key);
                    wanted.extend(labels.map(|labels| ((&**axis).into(), labels)));
                }
            }
            return Ok(None);
        }
        let [north, east] = keys.map(|key| wanted.remove_entry(&key?).map(|(key, value)| (key.as_str().into(), value)));
        Ok(Some(Self { north, east }))
    }

    fn cut(&self, data: Data) -> Result<Data> {
        let grid = only_grid(&data)?;
        let (first, second) = span(self.north.as_ref(), (-90.0, 90.0))?;
        let (cut, inside) =
            grid.cut_to(&data, (first.min(second), first.max(second)), span(self.east.as_ref(), (-180.0, 180.0))?)?;
        let Some(inside) = inside.map(|inside| Field::from(inside.variable)) else { return Ok(cut) };
        let masked = |field: &Field, own: &[Name]| match own.len() == grid.dims().len() {
            true => field.keep_where(&inside, f64::NAN),
            false => Ok(field.clone()),
        };
        cut.on_its_grid()?.along(&grid.dims(), masked)
    }

    fn nearest(data: Data, wanted: [&(Name, Dynamic); 2], matching: &Matching) -> Result<Data> {
        let grid = only_grid(&data)?;
        let [north, east] = [as_field(wanted[0])?, as_field(wanted[1])?];
        let [north, east] = [north.broadcast_like(&east)?, east.broadcast_like(&north)?];
        let east = align::onto(&north, &east)?.transpose(north.dims())?;
        let places: Vec<[f64; 2]> =
            north.values()?.to_f64()?.into_iter().zip(east.values()?.to_f64()?).map(<[f64; 2]>::from).collect();
        let found = grid.nearest_cells(&places)?;
        let (farthest, help) = match (matching.choice, &matching.tolerance) {
            (Choice::Nearest, Some(degrees)) => (distance_along(DType::F64, degrees)?, "give a larger `tolerance`"),
            (Choice::Nearest, None) => (f64::INFINITY, ""),
            _ => (SAME_PLACE, "add the method \"nearest\""),
        };
        let missed = places
            .iter()
            .zip(&found)
            .find_map(|(place, found)| Some((place, found.as_ref().filter(|it| it.1 > farthest)?.1)));
        if let Some(([north, east], degrees)) = missed {
            return Err(
                error!("there is no cell at {north}, {east}; the nearest is {degrees:.4} degrees away").help(help)
            );
        }
        let along = |(nth, dim): (usize, Name)| {
            let positions = found.iter().map(|it| it.as_ref().map_or(f64::NAN, |(cell, _)| cell[nth] as f64)).collect();
            (dim, north.with_data(Values::new(north.shape(), positions).into()).without_meaning())
        };
        let positions: Vec<(Name, Field)> = grid.dims().into_iter().enumerate().map(along).collect();
        // The result says where its cells are.
        let mut data = data.on_its_grid()?;
        let mut names = wanted.map(|(name, _)| name.clone());
        match crate::field::axis::find_places(data.coords()) {
            Some(own) => names = own.map(|(name, _)| name.clone()),
            None => {
                data = names
                    .iter()
                    .zip(grid.true_places()?)
                    .try_fold(data, |data, (name, it)| data.assign_coord(name, it))?
            }
        }
        if north.dims().is_empty() {
            let Some((cell, _)) = &found[0] else {
                bail!("the place is missing, or the grid has no cell with a place")
            };
            return grid.dims().iter().zip(cell).try_fold(data, |data, (dim, at)| data.at(dim, *at));
        }
        let mut picked = at_positions(data, &positions)?;
        for (name, places) in names.iter().zip([north, east]) {
            if let Some(cells) = picked.coords().get(name).filter(|cells| cells.dims == places.variable.dims) {
                picked = picked.assign_coord(name, cells.clone().picked_for(&places.variable))?;
            }
        }
        Ok(picked)
    }

    pub(super) fn select(&self, data: Data, matching: &Matching) -> Result<Data> {
        match self.north.as_ref().zip(self.east.as_ref()) {
            Some((north, east)) if !north.1.is::<Slice>() && !east.1.is::<Slice>() => {
                Self::nearest(data, [north, east], matching)
            }
            _ => self.cut(data),
        }
    }
}
