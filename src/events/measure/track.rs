//! Where an event is at each step.

use super::prepared::Prepared;
use crate::array::time::Time;
use crate::base::{Result, budget};
use crate::events::config::Region;
use crate::field::geo::Point;

pub struct Fix {
    pub step: usize,
    pub time: Time,
    pub area_km2: f64,
    /// The sum of the cells' directions, by area. On a track of points, it has the point's direction.
    pub centre: Point,
    /// The least and the most.
    pub latitudes: [f64; 2],
}

/// The steps that cover any cell of `region`, in time order.
pub fn track_of(event: &Prepared, region: Region) -> Result<Vec<Fix>> {
    let places = event.places()?;
    let weights = event.weights()?;
    let centres = event.mask.centres().filter(|_| region == Region::Full);
    let mut track = Vec::new();
    for step in event.mask.in_time_order() {
        budget::checkpoint()?;
        let footprint = event.footprint_in(step, region)?;
        if footprint.cells.is_empty() {
            continue;
        }
        let area_km2 = if weights.are_areas { 0.0 } else { f64::NAN };
        let mut fix =
            Fix { step, time: event.mask.times[step], area_km2, centre: Point::default(), latitudes: [f64::NAN; 2] };
        for (cell, share) in footprint.iter() {
            // A missing area counts for nothing.
            let weight = (share * weights.cells[cell]).max(0.0);
            fix.area_km2 += weight;
            if let Some(places) = places {
                fix.centre.add(places.point(cell), weight);
                let [latitude, _] = places.at(cell);
                let [least, most] = fix.latitudes;
                fix.latitudes = [least.min(latitude), most.max(latitude)];
            }
        }
        if let Some(centres) = &centres {
            let weight = fix.centre.length();
            fix.centre = Point(Point::from(centres[step]).0.map(|part| part * weight));
        }
        track.push(fix);
    }
    Ok(track)
}
