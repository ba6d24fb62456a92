//! The size, place and shape of objects on the sphere.

use super::frame::Frame;
use super::runs::{Objects, Run, cells_of};
use crate::base::{Result, error};
use crate::field::geo::{EARTH_RADIUS_KM, Places, Point, cell_areas};

pub struct Shape {
    pub cells: usize,
    pub area_km2: f64,
    /// Its extent along its main axis.
    pub length_km: f64,
    /// Its area over its length.
    pub width_km: f64,
    /// Of the main axis at the centroid, in degrees clockwise from north, from 0 up to 180.
    pub orientation: f64,
    /// Latitude and longitude.
    pub centroid: [f64; 2],
}

pub struct Ground {
    places: Places,
    /// In square kilometres.
    areas: Vec<f64>,
}

impl Ground {
    pub fn of(frame: &Frame, places: Option<Places>) -> Result<Self> {
        let places =
            places.ok_or_else(|| error!("areas and shapes need latitudes and longitudes").help("use min_cells"))?;
        let areas = cell_areas(&frame.axes)?.variable.arranged(frame.space.clone())?.data.load()?.to_f64()?;
        Ok(Self { places, areas: areas.into_iter().map(|area| area.max(0.0) / 1e6).collect() })
    }

    /// A run's area, or without `ground` its number of cells.
    pub fn size(ground: Option<&Self>, run: Run) -> f64 {
        ground.map_or((run[1] - run[0]).into(), |ground| ground.areas[cells_of(run)].iter().sum())
    }

    pub fn shapes(&self, objects: &Objects) -> Vec<Shape> {
        let grouped = objects.grouped();
        let starts = [0].into_iter().chain(grouped.ends.iter().copied());
        starts.zip(&grouped.ends).map(|(start, &end)| self.shape(&grouped.runs[cells_of([start, end])])).collect()
    }

    /// Lengths are taken on the map that keeps distances and directions from the centroid.
    fn shape(&self, runs: &[Run]) -> Shape {
        let cells = || runs.iter().flat_map(|run| cells_of(*run));
        let mut sum = Point::default();
        cells().for_each(|cell| sum.add(self.places.point(cell), self.areas[cell]));
        let centroid @ [latitude, longitude] = sum.degrees();
        let [up, north, east] = [[latitude, longitude], [latitude + 90.0, longitude], [0.0, longitude + 90.0]]
            .map(|[y, x]| Point::at(y, x));
        let on_map = |cell: usize| {
            let point = self.places.point(cell);
            let x = point.dot(east);
            let y = point.dot(north);
            let off = (x * x + y * y).sqrt();
            let scale = EARTH_RADIUS_KM * if off > 0.0 { off.atan2(point.dot(up)) / off } else { 0.0 };
            (x * scale, y * scale, self.areas[cell])
        };
        let mapped: Vec<(f64, f64, f64)> = cells().map(on_map).collect();
        let moment = |of: fn(f64, f64) -> f64| mapped.iter().map(|&(x, y, area)| of(x, y) * area).sum::<f64>();
        let area_km2 = moment(|_, _| 1.0);
        let angle = moment(|x, y| 2.0 * x * y).atan2(moment(|x, y| y * y - x * x)) / 2.0;
        let (sine, cosine) = angle.sin_cos();
        let along = || mapped.iter().map(|(x, y, _)| x * sine + y * cosine);
        let between_centres = along().fold(f64::NAN, f64::max) - along().fold(f64::NAN, f64::min);
        let length_km = between_centres + (area_km2 / mapped.len() as f64).sqrt();
        // Rounding keeps an axis that points north at 0, and not just under 180.
        let orientation = ((angle.to_degrees() * 1e6).round() / 1e6 + 180.0) % 180.0;
        Shape { cells: mapped.len(), area_km2, length_km, width_km: area_km2 / length_km, orientation, centroid }
    }
}
