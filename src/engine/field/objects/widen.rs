//! The cells within a distance of others.

use super::runs::{Run, cells_of};
use crate::base::{Result, budget};
use crate::field::geo::{EARTH_RADIUS_KM, Places, turned};

/// A centre at just the distance is within it, whatever the rounding.
const SLACK: f64 = 1e-12;

/// The cells whose centres are within `km` of the centre of one in `runs`. The result's runs may overlap.
pub fn widened(runs: &[Run], places: &Places, km: f64) -> Result<Vec<Run>> {
    let angle = (km / EARTH_RADIUS_KM).min(std::f64::consts::PI);
    if places.is_rectilinear { Ok(along_rows(runs, places, angle)) } else { cell_by_cell(runs, places, angle) }
}

/// Between two latitudes, the distance allows a certain difference in longitude.
fn along_rows(runs: &[Run], places: &Places, angle: f64) -> Vec<Run> {
    let Places { columns, latitudes, longitudes, .. } = places;
    let mut wider = Vec::new();
    for run in runs {
        let row = run[0] as usize / columns;
        let first = run[0] as usize % columns;
        let len = cells_of(*run).len();
        let (sine, cosine) = latitudes[row].to_radians().sin_cos();
        let is_near = |(_, latitude): &(usize, &f64)| (*latitude - latitudes[row]).abs().to_radians() <= angle + SLACK;
        for (other, latitude) in latitudes.iter().enumerate().filter(is_near) {
            let (other_sine, other_cosine) = latitude.to_radians().sin_cos();
            let least = (angle.cos() - sine * other_sine - SLACK) / (cosine * other_cosine);
            let reach = least.clamp(-1.0, 1.0).acos().to_degrees();
            let count = |from: usize, by: usize| {
                let is_within =
                    |nth: &usize| turned(longitudes[(from + nth * by) % columns] - longitudes[from]).abs() <= reach;
                (1..*columns).take_while(is_within).count()
            };
            let west = count(first, columns - 1);
            let east = count(first + len - 1, 1);
            let start = (first + columns - west) % columns;
            let len = (west + len + east).min(*columns);
            let parts = [[start, (start + len).min(*columns)], [0, (start + len).saturating_sub(*columns)]];
            wider.extend(
                parts
                    .iter()
                    .filter(|part| part[0] < part[1])
                    .map(|part| part.map(|column| (other * columns + column) as u32)),
            );
        }
    }
    wider
}

fn cell_by_cell(runs: &[Run], places: &Places, angle: f64) -> Result<Vec<Run>> {
    let mut sources: Vec<usize> = runs.iter().flat_map(|run| cells_of(*run)).collect();
    sources.sort_by(|a, b| places.latitudes[*a].total_cmp(&places.latitudes[*b]));
    let mut wider = runs.to_vec();
    let reach = angle.to_degrees() + 1e-9;
    let least = angle.cos() - SLACK;
    for (cell, latitude) in places.latitudes.iter().enumerate() {
        if cell % places.columns == 0 {
            budget::checkpoint()?;
        }
        let [from, to] = [-reach, reach].map(|by| sources.partition_point(|it| places.latitudes[*it] < latitude + by));
        if sources[from..to].iter().any(|source| places.point(*source).dot(places.point(cell)) >= least) {
            wider.push([cell as u32, cell as u32 + 1]);
        }
    }
    Ok(wider)
}
