//! The catalogue of events that are tracks of points, with a disc round each point.

use std::sync::Arc;

use super::keys::times_of;
use crate::base::{Result, bail, error};
use crate::events::config::{Config, step_lengths};
use crate::events::input::{Catalogue, Painter};
use crate::field::geo::{Places, Point};
use crate::field::objects::Frame;

/// Two points that are no farther apart, in radians, are one.
pub const SAME_PLACE: f64 = 1e-9;

/// The place that lies `share` of the way along the great circle between two.
pub fn between(from: [f64; 2], to: [f64; 2], share: f64) -> [f64; 2] {
    let angle = Point::from(from).angle_to(to.into());
    let mut place = Point::default();
    place.add(from.into(), ((1.0 - share) * angle).sin());
    place.add(to.into(), (share * angle).sin());
    if angle > SAME_PLACE { place.degrees() } else { from }
}

pub fn places_of(frame: &Frame) -> Result<Places> {
    match Places::of(&frame.axes, &frame.space)? {
        Some(places) if !places.latitudes.is_empty() && places.columns > 0 => Ok(places),
        Some(_) => bail!("the grid has no cell"),
        None => Err(error!("the grid has no latitudes and longitudes").help("a distance in km needs them")),
    }
}

pub fn catalogue_of_discs(config: &Config, frame: Frame, time_step: Option<i64>) -> Result<Arc<Catalogue>> {
    let times = times_of(&frame)?;
    let painter = Painter::Discs(places_of(&frame)?);
    let step_lengths = step_lengths(&times, time_step);
    Ok(Arc::new(Catalogue {
        frame,
        times,
        time_step,
        step_lengths,
        painter,
        marks_truncation: config.marks_truncation(),
    }))
}
