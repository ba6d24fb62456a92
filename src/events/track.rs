//! Where an event is at each step.

use super::prepared::Prepared;
use super::spec::Region;
use super::statics::AREAS;
use crate::array::time::Time;
use crate::base::{Result, budget, log};
use crate::field::geo::{EARTH_RADIUS_KM, Places, Point, turned};
use crate::field::units;

pub struct Fix {
    pub step: usize,
    pub time: Time,
    pub area_km2: f64,
    /// The sum of the cells' directions, by area.
    pub centre: Point,
    /// The least and the most.
    pub latitudes: [f64; 2],
}

/// What each of the mask's cells weighs.
pub struct Weights {
    pub cells: Vec<f64>,
    /// Whether those are square kilometres, or only in proportion to them.
    are_areas: bool,
}

/// The step of an axis from which labels may have been dropped, if most gaps are that step and the rest multiples.
pub fn even_step(labels: &[f64]) -> Option<f64> {
    let gaps = || labels.windows(2).map(|pair| turned(pair[1] - pair[0]).abs());
    let step = gaps().reduce(f64::min).filter(|step| *step > 0.0)?;
    let is_usual = 2 * gaps().filter(|gap| *gap < 1.5 * step).count() > gaps().count();
    (is_usual && gaps().all(|gap| (gap / step - (gap / step).round()).abs() < 0.05)).then_some(step)
}

fn weights_of(places: Option<&Places>, cells: usize) -> Weights {
    let Some(places) = places else { return Weights { cells: vec![1.0; cells], are_areas: false } };
    let steps = even_step(&places.latitudes).zip(even_step(&places.longitudes)).filter(|_| places.is_rectilinear);
    let (height, width) = steps.unwrap_or((1e-3, 1.0));
    let area = |cell: usize| {
        let [south, north] =
            [-0.5, 0.5].map(|by| (places.at(cell)[0] + by * height).clamp(-90.0, 90.0).to_radians().sin());
        (north - south) * width.to_radians() * EARTH_RADIUS_KM.powi(2)
    };
    Weights {
        cells: if places.is_rectilinear { (0..cells).map(area).collect() } else { vec![1.0; cells] },
        are_areas: steps.is_some(),
    }
}

impl Prepared<'_> {
    pub fn places(&self) -> Result<Option<&Places>> {
        let found = self.places.get_or_init(|| Places::of(&self.mask.field, &self.mask.space));
        found.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// The static `cell_areas`, or else what the mask's own axes show.
    pub fn weights(&self) -> Result<&Weights> {
        let find = || {
            if !self.statics.has(AREAS) {
                return Ok(weights_of(self.places()?, self.mask.cells()));
            }
            let areas = self.statics.map(AREAS)?;
            // In any unit they still weigh a centroid.
            let scale = units::conversion(areas.field.variable.text_attr("units").unwrap_or("m2"), "km2")
                .map_err(|error| log::warn(error.within(format_args!("static `{AREAS}` gives no square kilometres"))));
            let cells = areas.cells.iter().map(|area| area * scale.map_or(1.0, |(scale, _)| scale)).collect();
            Ok(Weights { cells, are_areas: scale.is_ok() })
        };
        self.weights.get_or_init(find).as_ref().map_err(Clone::clone)
    }

    /// The steps that cover any cell of `region`, in time order.
    pub fn track(&self, region: Region) -> Result<Vec<Fix>> {
        let (places, weights, mut track) = (self.places()?, self.weights()?, Vec::new());
        for step in self.mask.in_time_order() {
            budget::checkpoint()?;
            let footprint = self.footprint_in(step, region)?;
            let area_km2 = if weights.are_areas { 0.0 } else { f64::NAN };
            let mut fix =
                Fix { step, time: self.mask.times[step], area_km2, centre: Point::default(), latitudes: [f64::NAN; 2] };
            for (cell, share) in footprint.iter() {
                // A missing area counts for nothing.
                let weight = (share * weights.cells[cell]).max(0.0);
                fix.area_km2 += weight;
                if let Some(places) = places {
                    fix.centre.add(places.point(cell), weight);
                    fix.latitudes =
                        [fix.latitudes[0].min(places.at(cell)[0]), fix.latitudes[1].max(places.at(cell)[0])];
                }
            }
            track.extend((!footprint.cells.is_empty()).then_some(fix));
        }
        Ok(track)
    }
}
