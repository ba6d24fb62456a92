//! Where a grid's points are, as the coordinates that cfgrib gives, with axes and a grid mapping besides.

use std::sync::Arc;

use super::grid::{Ends, Grid, Latitudes, Layout};
use crate::base::{Result, bail, error};
use crate::field::crs::Crs;
use crate::field::geo::{MOST_GAUSSIAN, Projection, Rotation, gaussian_rows, turned};
use crate::field::{Attr, Attrs};
use crate::raw::{RawAttrs, RawVariable, Stored, attrs_of};

const LATITUDE: [&str; 3] = ["latitude", "degrees_north", "latitude"];
const LONGITUDE: [&str; 3] = ["longitude", "degrees_east", "longitude"];

/// Rounded to nine decimals, so that a label such as 0.3 is the float that a user types.
fn evenly([first, last]: Ends, count: usize) -> Vec<f64> {
    let at = |nth: usize| first + (last - first) * nth as f64 / (count - 1).max(1) as f64;
    (0..count).map(|nth| (at(nth) * 1e9).round() / 1e9).collect()
}

fn latitudes_of(latitudes: &Latitudes, count: usize) -> Result<Vec<f64>> {
    let (Latitudes::Even(ends) | Latitudes::Gaussian(ends, _)) = *latitudes;
    if ends.iter().any(|end| end.abs() > 90.001) {
        bail!("its latitudes run from {} to {}", ends[0], ends[1]);
    }
    let Latitudes::Gaussian(_, half) = *latitudes else { return Ok(evenly(ends, count)) };
    if !(1..=MOST_GAUSSIAN).contains(&half) {
        bail!("a Gaussian grid may have from 1 to {MOST_GAUSSIAN} rows between a pole and the equator, not {half}");
    }
    let mut all = Vec::from_iter(gaussian_rows(half)?.into_iter().map(|(latitude, _)| latitude));
    if ends[0] < ends[1] {
        all.reverse();
    }
    let first = (0..all.len()).min_by(|a, b| (all[*a] - ends[0]).abs().total_cmp(&(all[*b] - ends[0]).abs()));
    let rows = all.get(first.unwrap_or(0)..).and_then(|rest| rest.get(..count));
    rows.map(<[f64]>::to_vec).ok_or_else(|| error!("its {count} rows do not fit a Gaussian grid of N{half}"))
}

/// Ends that run the way of the scan. Those of a grid that passes 0 degrees start below it, as in ecCodes.
fn in_a_row([first, last]: Ends, goes_west: bool) -> Ends {
    match (goes_west, first.total_cmp(&last)) {
        (false, std::cmp::Ordering::Greater) if last < 0.0 => [first, last + 360.0],
        (false, std::cmp::Ordering::Greater) => [first - 360.0, last],
        (true, std::cmp::Ordering::Less) => [first, last - 360.0],
        _ => [first, last],
    }
}

fn goes_round([first, last]: Ends, count: usize, precision: f64) -> bool {
    ((last - first).abs() + 360.0 / count as f64 - 360.0).abs() <= 1.5 * precision
}

fn longitudes_of(grid: &Grid, ends: Ends) -> Vec<f64> {
    let count = grid.shape[1];
    let [first, last] = in_a_row(ends, grid.scanning.goes_west());
    // The last longitude of a global grid is often rounded. One that equals the first has gone all the way round.
    let reach = match goes_round([first, last], count, grid.precision) {
        true => 360.0 - 360.0 / count as f64,
        false if first == last && count > 1 => 360.0,
        false => (last - first).abs(),
    };
    evenly([first, if grid.scanning.goes_west() { first - reach } else { first + reach }], count)
}

pub struct Row {
    pub count: usize,
    first: f64,
    step: f64,
}

/// A Gaussian grid lists the points of whole circles, even where it covers only a part of them.
pub fn reduced_rows(lengths: &[usize], ends: Ends, is_gaussian: bool, precision: f64) -> impl Iterator<Item = Row> {
    let [west, east] = in_a_row(ends, false);
    let longest = lengths.iter().copied().max().unwrap_or(0);
    let is_global = east - west + 1.5 * 360.0 / longest as f64 > 360.0 && is_gaussian
        || goes_round([west, east], longest, precision.max(1e-3));
    lengths.iter().map(move |&length| {
        let step = 360.0 / length as f64;
        if is_global || length == 0 {
            return Row { count: length, first: west, step };
        }
        if !is_gaussian {
            return Row { count: length, first: west, step: (east - west) / (length - 1).max(1) as f64 };
        }
        let (first, last) = (((west - precision / 2.0) / step).ceil(), ((east + precision / 2.0) / step).floor());
        Row { count: ((last - first + 1.0) as usize).min(length), first: first * step, step }
    })
}

/// A grid's dimensions and coordinates.
pub struct Places {
    pub axes: Vec<(String, usize)>,
    pub coordinates: Vec<RawVariable>,
    pub mapping: Option<String>,
    /// What follows each name, for a file's second grid and later ones.
    ending: String,
}

fn described([standard_name, units, long_name]: [&str; 3]) -> RawAttrs {
    attrs_of([("standard_name", standard_name.into()), ("units", units.into()), ("long_name", long_name.into())])
}

impl Places {
    fn add_axis(&mut self, name: &str, meaning: [&str; 3], labels: Vec<f64>) {
        let axis = (format!("{name}{}", self.ending), labels.len());
        self.coordinates.push(RawVariable::listed(&axis.0, std::slice::from_ref(&axis), described(meaning), labels));
        self.axes.push(axis);
    }

    /// `place` gives the latitude and longitude of each point, by its number.
    fn add_points(&mut self, place: impl Fn(usize) -> [f64; 2] + Send + Sync + 'static) {
        let place = Arc::new(place);
        for (nth, meaning) in [LATITUDE, LONGITUDE].into_iter().enumerate() {
            let (name, place) = (format!("{}{}", meaning[0], self.ending), place.clone());
            let each = move |point| place(point)[nth];
            self.coordinates.push(RawVariable::computed(&name, &self.axes, Stored::F64, described(meaning), each));
        }
    }

    fn add_mapping(&mut self, attrs: Attrs) {
        let name = format!("spatial_ref{}", self.ending);
        let attrs = attrs.into_iter().map(|(name, value)| (name, value.into())).collect();
        self.coordinates.push(RawVariable::listed(&name, &[], attrs, vec![0.0]));
        self.mapping = Some(name);
    }

    fn add_geographic_mapping(&mut self, grid: &Grid, kind: &str, more: &[(&str, f64)]) {
        let earth = [("semi_major_axis", grid.earth[0]), ("semi_minor_axis", grid.earth[1])];
        let numbers = more.iter().chain(&earth).map(|(name, number)| ((*name).to_owned(), Attr::Float(*number)));
        self.add_mapping([("grid_mapping_name".to_owned(), kind.into())].into_iter().chain(numbers).collect());
    }

    fn add_rotated(&mut self, grid: &Grid, [rows, columns]: [Vec<f64>; 2], south_pole: [f64; 2]) {
        let pole = [-south_pole[0], turned(south_pole[1] - 180.0)];
        let rotation = Rotation::new([pole[0], pole[1], 0.0]);
        self.add_axis("y", ["grid_latitude", "degrees", "rotated latitude"], rows.clone());
        self.add_axis("x", ["grid_longitude", "degrees", "rotated longitude"], columns.clone());
        self.add_points(move |point| rotation.unrotated(rows[point / columns.len()], columns[point % columns.len()]));
        let numbers = [("grid_north_pole_latitude", pole[0]), ("grid_north_pole_longitude", pole[1])];
        self.add_geographic_mapping(grid, "rotated_latitude_longitude", &numbers);
    }

    fn add_projected(&mut self, grid: &Grid, projection: &str, first: [f64; 2], steps: [f64; 2]) -> Result<()> {
        let definition = format!("{projection} +a={} +b={} +units=m", grid.earth[0], grid.earth[1]);
        let found = Crs::required(&definition).and_then(|crs| Ok((Projection::of(&crs, None)?, crs)));
        let (projection, crs) = found.map_err(|_| error!("its projection is not valid: {definition}"))?;
        let [left, top] = projection.to_plane(first[0], turned(first[1]));
        if !left.is_finite() || !top.is_finite() || steps.contains(&0.0) {
            bail!("its first point or its steps do not fit its projection");
        }
        let labels = |start: f64, step: f64, rises: bool, count: usize| -> Vec<f64> {
            (0..count).map(|nth| start + nth as f64 * if rises { step } else { -step }).collect()
        };
        let rows = labels(top, steps[1], grid.scanning.goes_north(), grid.shape[0]);
        let columns = labels(left, steps[0], !grid.scanning.goes_west(), grid.shape[1]);
        self.add_axis("y", ["projection_y_coordinate", "m", "y"], rows.clone());
        self.add_axis("x", ["projection_x_coordinate", "m", "x"], columns.clone());
        self.add_points(move |point| {
            let [latitude, longitude] =
                projection.to_globe(columns[point % columns.len()], rows[point / columns.len()]);
            [latitude, longitude.rem_euclid(360.0)]
        });
        self.add_mapping(crs.0);
        Ok(())
    }

    fn add_reduced(&mut self, grid: &Grid, latitudes: &Latitudes, ends: Ends, lengths: &[usize]) -> Result<()> {
        let is_gaussian = matches!(latitudes, Latitudes::Gaussian(..));
        let rows =
            reduced_rows(lengths, ends, is_gaussian, grid.precision).zip(latitudes_of(latitudes, lengths.len())?);
        let with_start = |end: &mut usize, (row, latitude): (Row, f64)| {
            *end += row.count;
            Some((*end - row.count, row, latitude))
        };
        let rows: Vec<(usize, Row, f64)> = rows.filter(|(row, _)| row.count > 0).scan(0, with_start).collect();
        self.add_points(move |point| {
            let (start, row, latitude) = &rows[rows.partition_point(|(start, ..)| *start <= point) - 1];
            [*latitude, row.first + (point - start) as f64 * row.step]
        });
        self.add_geographic_mapping(grid, "latitude_longitude", &[]);
        Ok(())
    }

    /// `nth` counts the grids of a file, from 0.
    pub fn of(grid: &Grid, nth: usize) -> Result<Self> {
        let ending = if nth == 0 { String::new() } else { format!("_{}", nth + 1) };
        let mut places = Self { axes: Vec::new(), coordinates: Vec::new(), mapping: None, ending };
        if let [points] = grid.shape[..] {
            places.axes.push((format!("values{}", places.ending), points));
        }
        match &grid.layout {
            Layout::Regular { latitudes, longitudes, south_pole } => {
                let (rows, columns) = (latitudes_of(latitudes, grid.shape[0])?, longitudes_of(grid, *longitudes));
                if let Some(south_pole) = south_pole {
                    places.add_rotated(grid, [rows, columns], *south_pole);
                } else {
                    places.add_axis("latitude", LATITUDE, rows);
                    places.add_axis("longitude", LONGITUDE, columns);
                    places.add_geographic_mapping(grid, "latitude_longitude", &[]);
                }
            }
            Layout::Reduced { latitudes, longitudes, rows } => {
                places.add_reduced(grid, latitudes, *longitudes, rows)?
            }
            Layout::Projected { projection, first, steps } => places.add_projected(grid, projection, *first, *steps)?,
            Layout::Unplaced => {}
        }
        Ok(places)
    }
}
