//! The cells within a distance of a point.

use serde::{Deserialize, Serialize};

use crate::field::geo::{EARTH_RADIUS_KM, Places, Point};
use crate::field::objects::Run;

/// A centre at just the distance is within it, whatever the rounding.
const SLACK: f64 = 1e-12;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Disc {
    /// Latitude and longitude.
    pub centre: [f64; 2],
    pub radius_km: f64,
}

/// Two points are within `km` of each other if their dot product is at least this.
pub fn least_dot(km: f64) -> f64 {
    (km / EARTH_RADIUS_KM).min(std::f64::consts::PI).cos() - SLACK
}

/// How far apart in latitude two points within `km` of each other can be.
pub fn reach_in_degrees(km: f64) -> f64 {
    (km / EARTH_RADIUS_KM).to_degrees() + 1e-6
}

impl Disc {
    /// The cells whose centres it holds, in order.
    pub fn runs(&self, places: &Places) -> Vec<Run> {
        let [latitude, longitude] = self.centre;
        let least = least_dot(self.radius_km);
        let reach = reach_in_degrees(self.radius_km);
        let near = places.latitudes.iter().enumerate().filter(|(_, own)| (**own - latitude).abs() <= reach);
        let mut runs = Vec::<Run>::new();
        let mut add = |cell: usize| match runs.last_mut() {
            Some([_, end]) if *end as usize == cell && !cell.is_multiple_of(places.columns) => *end += 1,
            _ => runs.push([cell as u32, cell as u32 + 1]),
        };
        if !places.is_rectilinear {
            let centre = Point::from(self.centre);
            near.map(|(cell, _)| cell).filter(|cell| places.point(*cell).dot(centre) >= least).for_each(add);
            return runs;
        }
        let turns: Vec<f64> = places.longitudes.iter().map(|own| (own - longitude).to_radians().cos()).collect();
        let (sine, cosine) = latitude.to_radians().sin_cos();
        for (row, own) in near {
            let (own_sine, own_cosine) = own.to_radians().sin_cos();
            let least_turn = (least - sine * own_sine) / (cosine * own_cosine).abs();
            let within = turns.iter().enumerate().filter(|(_, turn)| **turn >= least_turn);
            within.for_each(|(column, _)| add(row * places.columns + column));
        }
        runs
    }
}
