//! The horizontal gradient on a mask's axes, per km.

use crate::base::{Result, error};
use crate::events::config::Policy;
use crate::events::input::{Footprint, Mask};
use crate::field::axis::{Role, find_coord};
use crate::field::geo::{Places, Point, displacement};
use crate::field::{Attrs, Dataset, Labelled, Variables};
use crate::kernel::sweep::slope_between;

/// In km. It is zagg's, and not `EARTH_RADIUS_KM`, with or without `--compat`: tables hold gradients by this one.
const RADIUS: f64 = 6378.0;

/// The neighbours of a position along an axis, each with how far away it is.
#[derive(Clone, Copy, Default)]
struct Beside {
    behind: Option<(usize, f64)>,
    ahead: Option<(usize, f64)>,
}

enum Metric {
    /// For each row, the length of a radian of longitude on the unit sphere.
    Parallels(Vec<f64>),
    /// Rows and columns are not parallels and meridians.
    Curved(Places),
}

pub struct Gradient {
    rows: Vec<Beside>,
    columns: Vec<Beside>,
    metric: Metric,
}

/// Links each of `order` to the next, and with `closed` the last to the first.
fn chain(order: &[usize], closed: bool, distance: impl Fn(usize, usize) -> f64) -> Vec<Beside> {
    let mut links = vec![Beside::default(); order.len()];
    for (&from, &to) in
        order.iter().zip(order.iter().cycle().skip(1)).take(order.len().saturating_sub(usize::from(!closed)))
    {
        links[from].ahead = Some((to, distance(from, to)));
        links[to].behind = Some((from, distance(from, to)));
    }
    links
}

fn ascending(labels: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..labels.len()).collect();
    order.sort_by(|&a, &b| labels[a].total_cmp(&labels[b]));
    order
}

/// Longitudes lie on a circle, which is open at its widest gap, unless all are alike.
fn around(longitudes: &[f64]) -> Vec<Beside> {
    let eastward = |from: usize, to: usize| (longitudes[to] - longitudes[from]).rem_euclid(360.0).to_radians();
    let mut order = ascending(longitudes);
    let gaps: Vec<f64> = (0..order.len()).map(|nth| eastward(order[nth], order[(nth + 1) % order.len()])).collect();
    let widest = (0..gaps.len()).max_by(|&a, &b| gaps[a].total_cmp(&gaps[b])).unwrap_or(0);
    let closed = gaps.len() > 2 && gaps.iter().all(|gap| gap * 1.5 > gaps[widest]);
    order.rotate_left((widest + 1).min(gaps.len()));
    chain(&order, closed, eastward)
}

impl Beside {
    fn slope(self, here: f64, value: impl Fn(usize) -> f64) -> f64 {
        match (self.behind, self.ahead) {
            (Some((before, behind)), Some((after, ahead))) => {
                slope_between([value(before), here, value(after)], behind, ahead)
            }
            (Some((before, behind)), None) => (here - value(before)) / behind,
            (None, Some((after, ahead))) => (value(after) - here) / ahead,
            (None, None) => f64::NAN,
        }
    }

    fn neighbours(self) -> impl Iterator<Item = usize> {
        self.behind.into_iter().chain(self.ahead).map(|(position, _)| position)
    }
}

fn places_of(mask: &Mask) -> Result<Places> {
    if let Some(places) = Places::of(&mask.field, &mask.space)? {
        return Ok(places);
    }
    // As on a sinusoidal grid, where only the longitudes are two-dimensional.
    let mut maps = Variables::new();
    for role in [Role::Latitude, Role::Longitude] {
        if let Some((name, coord)) = find_coord(mask.field.coords(), role) {
            maps.insert(name.clone(), mask.fit_map(&coord.clone().into())?.variable);
        }
    }
    let grid = Dataset::new(Variables::new(), maps, Attrs::new())?;
    Places::of(&grid, &mask.space)?.ok_or_else(|| error!("a gradient needs the mask's latitudes and longitudes"))
}

impl Gradient {
    pub fn new(mask: &Mask, policy: Policy) -> Result<Self> {
        let places = places_of(mask)?;
        if places.is_list {
            return Err(error!("a gradient needs a grid with rows and columns").help("regrid() the data first"));
        }
        let stored = |len: usize| (0..len).collect::<Vec<_>>();
        if !places.is_rectilinear {
            let [rows, columns] = mask.shape().map(|len| chain(&stored(len), false, |_, _| 1.0));
            return Ok(Self { rows, columns, metric: Metric::Curved(places) });
        }
        let Places { latitudes, longitudes, .. } = &places;
        let line = |labels: &[f64], order: Vec<usize>| {
            chain(&order, false, |from, to| (labels[to] - labels[from]).to_radians())
        };
        let parallel = |latitude: &f64| {
            let (sine, cosine) = latitude.to_radians().sin_cos();
            let length = if policy.gradient_divides_by_sine { sine } else { cosine };
            // Where that is 0 there is no gradient, rather than an endless one.
            if length.abs() < 1e-9 { f64::NAN } else { length }
        };
        let metric = Metric::Parallels(latitudes.iter().map(parallel).collect());
        if policy.gradient_keeps_stored_order {
            let [rows, columns] = [latitudes, longitudes].map(|labels| line(labels, stored(labels.len())));
            return Ok(Self { rows, columns, metric });
        }
        Ok(Self { rows: line(latitudes, ascending(latitudes)), columns: around(longitudes), metric })
    }

    /// The cells around a footprint whose values it needs.
    pub fn halo(&self, footprint: &Footprint) -> Vec<usize> {
        let width = self.columns.len();
        let beside = |&cell: &usize| {
            let row = cell / width;
            let column = cell % width;
            self.rows[row]
                .neighbours()
                .map(move |row| row * width + column)
                .chain(self.columns[column].neighbours().map(move |column| row * width + column))
        };
        footprint.cells.iter().flat_map(beside).collect()
    }

    pub fn steepest(&self, map: &[f64], footprint: &Footprint) -> f64 {
        footprint.iter().map(|(cell, mask)| mask * self.at(map, cell) / RADIUS).fold(f64::NAN, f64::max)
    }

    fn at(&self, map: &[f64], cell: usize) -> f64 {
        let width = self.columns.len();
        let row = cell / width;
        let column = cell % width;
        let down = self.rows[row].slope(map[cell], |row| map[row * width + column]);
        let across = self.columns[column].slope(map[cell], |column| map[row * width + column]);
        match &self.metric {
            Metric::Parallels(lengths) => (down * down + (across / lengths[row]).powi(2)).sqrt(),
            Metric::Curved(places) => {
                let place = |cell: usize| places.at(cell).into();
                // One step down and one across need not be at right angles.
                let a = Point(displacement(|row| place(row * width + column), row, self.rows.len()));
                let b = Point(displacement(|column| place(row * width + column), column, width));
                let aa = a.dot(a);
                let ab = a.dot(b);
                let bb = b.dot(b);
                ((bb * down * down - 2.0 * ab * down * across + aa * across * across) / (aa * bb - ab * ab)).sqrt()
            }
        }
    }
}
