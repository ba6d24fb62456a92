//! Giving a grid its system, and making one in another system that covers the same ground.

use std::sync::Arc;

use super::cells::Cells;
use super::compass::described;
use super::grid::Grid;
use super::point::{EARTH_RADIUS, Point};
use super::projection::Projection;
use crate::array::Values;
use crate::base::{Result, bail, error};
use crate::field::model::axis::{Role, turned};
use crate::field::model::crs::{Crs, MAPPING, is_mapping};
use crate::field::model::edges::Span;
use crate::field::model::{Attrs, Dataset, Labelled, Name, Variable, Variables};

/// The points along each axis that show how far a grid reaches in another plane.
const SAMPLES: usize = 129;
/// A new grid may have this many times the cells of the old, unless its bounds are given.
const MOST_GROWTH: f64 = 100.0;
const MOST_CELLS: f64 = 4e9;

/// What is asked of the new grid, in the units of its own axes.
#[derive(Default)]
pub struct Framing {
    /// Along x and y.
    pub resolution: Option<[f64; 2]>,
    /// West, south, east and north.
    pub bounds: Option<[f64; 4]>,
    /// The same in degrees: no more than this is covered.
    pub within: Option<[f64; 4]>,
}

/// The latitudes and longitudes of points all over a grid and on its rim, and of the poles that it holds.
fn footprint(cells: &Cells) -> Vec<[f64; 2]> {
    let lattice = match cells {
        Cells::Mesh(mesh) => return mesh.centres.places.clone(),
        Cells::Lattice(lattice) => lattice,
    };
    let [(bottom, top), (left, right)] = lattice.extent();
    let holds = |place: &[f64; 2]| {
        let [x, y] = lattice.locator()(*place);
        bottom < y && y < top && left < x && x < right
    };
    let poles = [[90.0, 0.0], [-90.0, 0.0]].into_iter().filter(holds);
    let round = poles.flat_map(|[north, _]| (-180..180).map(move |east| [north, f64::from(east)]));
    lattice.samples(SAMPLES).map(|[x, y]| lattice.projection.to_rim(x, y)).chain(round).collect()
}

impl Grid {
    /// The latitude of the pole that it lies round, if it keeps to that side of the globe.
    pub fn pole_within(&self) -> Result<Option<f64>> {
        let cells = Cells::of(self, self.projection()?)?;
        cells.check_sized()?;
        let places: Vec<[f64; 2]> = footprint(&cells).into_iter().filter(|place| !place[0].is_nan()).collect();
        let (south, north) = span_of(places.iter().map(|place| place[0]));
        let is_polar = south > 0.0 && north > 80.0 || north < 0.0 && south < -70.0;
        Ok((is_polar && span_round(places.iter().map(|place| place[1])) == (-180.0, 180.0))
            .then(|| 90f64.copysign(north)))
    }
}

fn span_of(numbers: impl Iterator<Item = f64>) -> Span {
    numbers.fold((f64::INFINITY, f64::NEG_INFINITY), |(least, most), it| (least.min(it), most.max(it)))
}

/// The shortest way round that holds them all, or the whole turn.
fn span_round(longitudes: impl Iterator<Item = f64>) -> Span {
    let mut all: Vec<f64> = longitudes.map(turned).collect();
    all.sort_by(f64::total_cmp);
    let seam = (all[all.len() - 1] - 360.0, all[0]);
    let gaps = all.windows(2).map(|pair| (pair[0], pair[1]));
    match gaps.fold(seam, |widest, gap| if gap.1 - gap.0 > widest.1 - widest.0 { gap } else { widest }) {
        (before, after) if after - before < 10.0 => (-180.0, 180.0),
        gap if gap == seam => (all[0], all[all.len() - 1]),
        (before, after) => (after, before + 360.0),
    }
}

/// Whether the box round some places meets one between west, south, east and north.
fn meets(places: &[[f64; 2]], [west, south, east, north]: [f64; 4]) -> bool {
    let (bottom, top) = span_of(places.iter().map(|place| place[0]));
    let (left, right) = span_round(places.iter().map(|place| place[1]));
    let east = if east < west { east + 360.0 } else { east };
    bottom < north && south < top && [-360.0, 0.0, 360.0].iter().any(|turn| left + turn < east && west < right + turn)
}

/// The side of a square in the new plane that has the area of a usual old cell, to two digits.
fn usual_step(cells: &Cells, projection: &Projection, points: &[[f64; 2]]) -> Result<f64> {
    cells.check_sized().map_err(|cause| cause.help("give a `resolution`"))?;
    let area = cells.usual_area().ok_or_else(|| error!("none of its cells is on the globe"))?.to_radians();
    let step = projection.steps_in(area.sqrt() * EARTH_RADIUS).min(projection.steps_in(1000.0));
    let scale_at = |&[x, y]: &[f64; 2]| {
        let [here, mut right, mut above] =
            [[x, y], [x + step, y], [x, y + step]].map(|[x, y]| Point::from(projection.to_globe(x, y)));
        right.add(here, -1.0);
        above.add(here, -1.0);
        step * (area / right.cross(above).length()).sqrt()
    };
    let mut steps: Vec<f64> =
        points.iter().step_by(points.len().div_ceil(101)).map(scale_at).filter(|it| it.is_normal()).collect();
    steps.sort_by(f64::total_cmp);
    let usual = steps.get(steps.len() / 2).ok_or_else(|| error!("it lies where the new system shows nothing"))?;
    format!("{usual:.1e}").parse().map_err(crate::base::Error::new)
}

fn axis_attrs(crs: &Crs, projection: &Projection, nth: usize) -> Attrs {
    let (name, units) = match projection.steps_in(1.0) {
        _ if crs.is_geographic() => return described(nth),
        _ if crs.is_rotated() => (["grid_latitude", "grid_longitude"][nth], "degrees".to_owned()),
        steps => (["projection_y_coordinate", "projection_x_coordinate"][nth], Crs::length_units(1.0 / steps)),
    };
    Attrs::from([("standard_name".to_owned(), name.into()), ("units".to_owned(), units.as_str().into())])
}

/// `data` with `crs` as its grid mapping, and with axes that say what they are in that.
pub fn with_system<T: Labelled>(data: &T, crs: &Crs) -> Result<T> {
    let projection = Projection::of(crs, None)?;
    let mut coords = (**data.coords()).clone();
    coords.retain(|_, coord| !is_mapping(coord));
    coords.insert(MAPPING.into(), crs.mapping());
    for (nth, role) in [Role::Y, Role::X].into_iter().enumerate() {
        if let Some(axis) = data.find_dim(role).and_then(|dim| coords.get_mut(&dim)) {
            let attrs = Arc::make_mut(&mut axis.attrs);
            let is_new = |(key, _): &(String, _)| key != "units" || crs.is_geographic() || !attrs.contains_key(key);
            attrs.extend(Vec::from_iter(axis_attrs(crs, &projection, nth).into_iter().filter(is_new)));
        }
    }
    data.rebuild(coords, |variable| {
        let mut variable = variable.clone();
        Arc::make_mut(&mut variable.attrs).shift_remove("grid_mapping");
        Ok(variable)
    })
}

impl Framing {
    /// A dataset that has only the axes `y` and `x`, north up, and its system. Unless `bounds` are given, edges are
    /// whole multiples of the resolution, so that grids made alike line up.
    pub fn grid_for(&self, source: &Grid, crs: &Crs) -> Result<Dataset> {
        let [mut from, mut to] = [source.projection()?, Projection::of(crs, None)?];
        let needs_shift = !from.shares_datum(&to);
        if needs_shift {
            from = source.shifted_projection()?;
        }
        let cells = Cells::of(source, from)?.filled();
        let mut places = footprint(&cells);
        places.retain(|place| !place[0].is_nan());
        let Some(&[north, east]) = places.get(places.len() / 2) else { bail!("none of its cells is on the globe") };
        if needs_shift {
            to = to.shifted(to.to_plane(north, east))?;
        }
        let is_in_degrees = crs.is_geographic() || crs.is_rotated();
        let in_plane = |places: &[[f64; 2]]| {
            let points = places.iter().map(|[north, east]| to.to_plane(*north, *east));
            let points: Vec<[f64; 2]> = points.filter(|[x, y]| (x + y).is_finite()).collect();
            Some(points)
                .filter(|it| !it.is_empty())
                .ok_or_else(|| error!("it lies where {} shows nothing", crs.label()))
        };
        let extent = |points: &[[f64; 2]]| {
            let xs = points.iter().map(|point| point[0]);
            [if is_in_degrees { span_round(xs) } else { span_of(xs) }, span_of(points.iter().map(|point| point[1]))]
        };
        if self.within.is_some_and(|extent| !meets(&places, extent)) {
            bail!("in its own system, it has no cell inside the extent");
        }
        let inner = self.within.map(|[west, south, east, north]| {
            let width = if east < west { east - west + 360.0 } else { east - west };
            let share = |nth: usize| nth as f64 / (SAMPLES - 1) as f64;
            let place =
                |nth: usize| [south + (north - south) * share(nth / SAMPLES), west + width * share(nth % SAMPLES)];
            (0..SAMPLES * SAMPLES).map(place).collect::<Vec<_>>()
        });
        let points = in_plane(inner.as_ref().unwrap_or(&places))?;
        let steps = self.resolution.map_or_else(|| usual_step(&cells, &to, &points).map(|step| [step; 2]), Ok)?;
        if !steps.iter().all(|step| step.is_normal() && *step > 0.0) {
            bail!("a resolution must be above 0");
        }
        let margin = if matches!(cells, Cells::Mesh(_)) && inner.is_none() { 0.5 } else { -1e-6 };
        let rounded = |nth: usize| {
            let (low, high) = extent(&points)[nth];
            let (low, high) =
                ((low / steps[nth] - margin).floor() * steps[nth], (high / steps[nth] + margin).ceil() * steps[nth]);
            match nth {
                _ if !is_in_degrees => (low, high),
                0 if high - low > 360.0 => (-180.0, 180.0),
                0 => (low, high),
                _ => (low.max(-90.0), high.min(90.0)),
            }
        };
        let spans = self
            .bounds
            .map_or_else(|| [0, 1].map(rounded), |[west, south, east, north]| [(west, east), (south, north)]);
        let counts = [0, 1].map(|nth| ((spans[nth].1 - spans[nth].0) / steps[nth] - 1e-6).ceil());
        if !counts.iter().all(|count| *count >= 1.0) {
            bail!("the bounds must be [west, south, east, north], each pair rising");
        }
        let is_asked = self.bounds.is_some() || self.within.is_some() || self.resolution.is_some();
        let old_cells = (cells.shape()[0] * cells.shape()[1]) as f64;
        if counts[0] * counts[1] > if is_asked { MOST_CELLS } else { MOST_GROWTH * old_cells.max(1e4) } {
            let error = error!("in {} it would take {} by {} cells", crs.label(), counts[1], counts[0]);
            return Err(error.help("give `bounds` or a coarser `resolution`, or select a region first"));
        }
        // Steps that do not fit a whole turn, or from pole to pole, shrink until they do.
        let fitted = |nth: usize| (spans[nth].1 - spans[nth].0) / counts[nth];
        let steps = [0, 1].map(|nth| {
            if self.bounds.is_none() && (fitted(nth) / steps[nth] - 1.0).abs() > 1e-9 {
                fitted(nth)
            } else {
                steps[nth]
            }
        });
        let axis = |name: &str, nth: usize, first: f64, step: f64| {
            crate::base::budget::reserve(counts[1 - nth] as usize * 64)?;
            let labels =
                (0..counts[1 - nth] as usize).map(|at| ((first + (at as f64 + 0.5) * step) * 1e10).round() / 1e10);
            let labels: Vec<f64> = labels.collect();
            let cells: Vec<Span> = labels.iter().map(|it| (it - step.abs() / 2.0, it + step.abs() / 2.0)).collect();
            let axis = Variable::along(&name.into(), Values::vector(labels))?.with_attrs(axis_attrs(crs, &to, nth));
            Ok::<_, crate::base::Error>((
                Name::from(name),
                if cells.len() == 1 { axis.with_bounds(name, &cells)? } else { axis },
            ))
        };
        let coords = [
            axis("y", 0, spans[1].1, -steps[1])?,
            axis("x", 1, spans[0].0, steps[0])?,
            (MAPPING.into(), crs.mapping()),
        ];
        Dataset::new(Variables::new(), coords.into(), Arc::default())
    }
}
