//! Giving a grid its system, and making one in another system that covers the same ground.

use std::sync::Arc;

use super::cells::Cells;
use super::compass::described;
use super::grid::Grid;
use super::point::{EARTH_RADIUS, Point};
use super::projection::Projection;
use crate::array::Values;
use crate::base::{Error, Result, bail, budget, error};
use crate::field::model::axis::{Role, turned};
use crate::field::model::crs::{Crs, MAPPING, is_mapping};
use crate::field::model::edges::{Line, Span};
use crate::field::model::{Attrs, Dataset, Labelled, Name, Variable, Variables};

/// The points along each axis that show how far a grid reaches in another plane.
const SAMPLES: usize = 129;
/// A new grid may have this many times the cells of the old, unless its bounds are given.
const MOST_GROWTH: f64 = 100.0;
const MOST_CELLS: f64 = 4e9;
/// An edge that is passed by this share of a step is not passed.
const ROUNDING: f64 = 1e-6;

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
        Cells::Mesh(mesh) => {
            let corners =
                (0..mesh.stand_ins.len()).filter(|cell| mesh.counts(*cell)).flat_map(|cell| mesh.corners(cell));
            return corners.map(Point::degrees).chain(mesh.centres.places.iter().copied()).collect();
        }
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
    format!("{usual:.1e}").parse().map_err(Error::new)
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

/// Latitudes and longitudes all over a box.
fn spread_over([west, south, east, north]: [f64; 4]) -> Vec<[f64; 2]> {
    let width = if east < west { east - west + 360.0 } else { east - west };
    let share = |nth: usize| nth as f64 / (SAMPLES - 1) as f64;
    let place = |nth: usize| [south + (north - south) * share(nth / SAMPLES), west + width * share(nth % SAMPLES)];
    (0..SAMPLES * SAMPLES).map(place).collect()
}

/// The cells along one axis of the new grid.
struct Ruling {
    span: Span,
    step: f64,
}

impl Ruling {
    /// Between whole multiples of `step` that hold all `positions`. Steps that do not fit a whole turn, or from pole to
    /// pole, shrink until they do.
    fn round(positions: impl Iterator<Item = f64>, line: Line, step: f64) -> Self {
        let (low, high) = if line == Line::Circle { span_round(positions) } else { span_of(positions) };
        let low = (low / step + ROUNDING).floor() * step;
        let high = ((high / step - ROUNDING).ceil() * step).max(low + step);
        let span = match line {
            Line::Circle if high - low > 360.0 => (-180.0, 180.0),
            Line::Meridian => (low.max(-90.0), high.min(90.0)),
            _ => (low, high),
        };
        let ruling = Self { span, step };
        if span == (low, high) { ruling } else { Self { step: (span.1 - span.0) / ruling.count(), span } }
    }

    fn count(&self) -> f64 {
        ((self.span.1 - self.span.0) / self.step - ROUNDING).ceil()
    }

    /// `y` runs from north to south.
    fn axis(&self, name: &str, attrs: Attrs) -> Result<(Name, Variable)> {
        let count = self.count() as usize;
        budget::reserve(count * 64)?;
        let (first, step) = if name == "y" { (self.span.1, -self.step) } else { (self.span.0, self.step) };
        // A label such as 0.35 is then the float that a user types.
        let labels: Vec<f64> =
            (0..count).map(|at| ((first + (at as f64 + 0.5) * step) * 1e10).round() / 1e10).collect();
        let lone = [(labels[0] - self.step / 2.0, labels[0] + self.step / 2.0)];
        let axis = Variable::along(&name.into(), Values::vector(labels))?.with_attrs(attrs);
        Ok((name.into(), if count == 1 { axis.with_bounds(name, &lone)? } else { axis }))
    }
}

impl Framing {
    /// The latitudes and longitudes that the new grid must hold.
    fn places(&self, cells: &Cells) -> Result<Vec<[f64; 2]>> {
        let mut places = footprint(cells);
        places.retain(|place| !place[0].is_nan());
        match self.within {
            _ if places.is_empty() => bail!("none of its cells is on the globe"),
            Some(extent) if !meets(&places, extent) => bail!("in its own system, it has no cell inside the extent"),
            extent => Ok(extent.map_or(places, spread_over)),
        }
    }

    /// Along x and y, for `points` in the plane of `crs`.
    fn rulings(&self, points: &[[f64; 2]], steps: [f64; 2], crs: &Crs) -> Result<[Ruling; 2]> {
        if !steps.iter().all(|step| step.is_normal() && *step > 0.0) {
            bail!("a resolution must be above 0");
        }
        let lines =
            if crs.is_geographic() || crs.is_rotated() { [Line::Circle, Line::Meridian] } else { [Line::Straight; 2] };
        let rulings = [0, 1].map(|nth| match self.bounds {
            Some(bounds) => Ruling { span: (bounds[nth], bounds[nth + 2]), step: steps[nth] },
            None => Ruling::round(points.iter().map(|point| point[nth]), lines[nth], steps[nth]),
        });
        if !rulings.iter().all(|ruling| ruling.count() >= 1.0) {
            bail!("the bounds must be [west, south, east, north], each pair rising");
        }
        Ok(rulings)
    }

    /// A dataset that has only the axes `y` and `x`, north up, and its system. Unless `bounds` are given, edges are
    /// whole multiples of the resolution, so that grids made alike line up.
    pub fn grid_for(&self, source: &Grid, crs: &Crs) -> Result<Dataset> {
        let [from, to] = [source.projection()?, Projection::of(crs, None)?];
        let needs_shift = !from.shares_datum(&to);
        let cells = Cells::of(source, if needs_shift { source.shifted_projection()? } else { from })?.filled();
        let places = self.places(&cells)?;
        let [north, east] = places[places.len() / 2];
        let to = if needs_shift { to.shifted(to.to_plane(north, east))? } else { to };
        let points = places.iter().map(|[north, east]| to.to_plane(*north, *east));
        let points: Vec<[f64; 2]> = points.filter(|[x, y]| (x + y).is_finite()).collect();
        if points.is_empty() {
            bail!("it lies where {} shows nothing", crs.label());
        }
        let steps = self.resolution.map_or_else(|| usual_step(&cells, &to, &points).map(|step| [step; 2]), Ok)?;
        let [columns, rows] = self.rulings(&points, steps, crs)?;
        let is_asked = self.bounds.is_some() || self.within.is_some() || self.resolution.is_some();
        let old_cells = (cells.shape()[0] * cells.shape()[1]) as f64;
        if rows.count() * columns.count() > if is_asked { MOST_CELLS } else { MOST_GROWTH * old_cells.max(1e4) } {
            let error = error!("in {} it would take {} by {} cells", crs.label(), rows.count(), columns.count());
            return Err(error.help("give `bounds` or a coarser `resolution`, or select a region first"));
        }
        let axes = [rows.axis("y", axis_attrs(crs, &to, 0))?, columns.axis("x", axis_attrs(crs, &to, 1))?];
        Dataset::new(
            Variables::new(),
            axes.into_iter().chain([(MAPPING.into(), crs.mapping())]).collect(),
            Arc::default(),
        )
    }
}
