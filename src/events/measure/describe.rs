//! The values of attributes that need no variable.

use std::collections::BTreeMap;

use super::prepared::Prepared;
use super::track::Fix;
use crate::array::time::HOUR;
use crate::base::{Result, error};
use crate::events::config::{Description, Fact};
use crate::field::geo::{EARTH_RADIUS_KM, Point};
use crate::field::{Attr, Scalar};
use crate::io::cf::as_f64;

/// Its value at one step, if it has one.
pub fn described_at(description: &Description, fix: &Fix) -> Option<f64> {
    let [least, most] = fix.latitudes;
    match description.fact {
        Fact::PeakArea | Fact::MeanArea => Some(fix.area_km2),
        Fact::Centroid(axis) => Some(fix.centre.degrees()[axis]),
        Fact::LeastLatitude => Some(least),
        Fact::MostLatitude => Some(most),
        Fact::ExtremeLatitude => Some(poleward(least, most)),
        _ => None,
    }
}

/// `track` has the steps that cover any cell, in time order.
pub fn described(description: &Description, event: &Prepared, track: &[Fix]) -> Result<Scalar> {
    let mask = &event.mask;
    let (Some(first), Some(last)) = (track.first(), track.last()) else {
        return Ok(Scalar::MISSING);
    };
    let each = || track.iter().filter_map(|fix| described_at(description, fix));
    let is_placed = || event.places()?.map(drop).ok_or_else(|| error!("the mask has no latitudes and longitudes"));
    Ok(Scalar::Float(match description.fact {
        Fact::Start => return Ok(Scalar::Time(first.time)),
        Fact::End => return Ok(Scalar::Time(last.time)),
        Fact::Duration => {
            let spans = mask.span_of(first.time)?.zip(mask.span_of(last.time)?);
            spans.map_or(f64::NAN, |(first, last)| (last.end - first.start) as f64 / HOUR as f64)
        }
        Fact::PeakArea | Fact::MeanArea if first.area_km2.is_nan() => {
            return Err(error!("the mask's axes do not show how large a cell is").help("give the static `cell_areas`"));
        }
        Fact::PeakArea => each().fold(f64::NAN, f64::max),
        Fact::MeanArea => each().sum::<f64>() / track.len() as f64,
        Fact::Centroid(axis) => {
            let mut sum = Point::default();
            track.iter().for_each(|fix| sum.add(fix.centre, 1.0));
            is_placed().map(|()| sum.degrees()[axis])?
        }
        Fact::TrackLength => {
            let legs = track.windows(2).map(|pair| pair[0].centre.angle_to(pair[1].centre) * EARTH_RADIUS_KM);
            is_placed().map(|()| legs.fold(0.0, |sum, leg| sum + leg))?
        }
        Fact::LeastLatitude => is_placed().map(|()| each().fold(f64::NAN, f64::min))?,
        Fact::MostLatitude => is_placed().map(|()| each().fold(f64::NAN, f64::max))?,
        Fact::ExtremeLatitude => is_placed().map(|()| each().fold(0.0, poleward))?,
        Fact::Landfall => {
            let step = event.first_touch(description.map.as_deref().unwrap_or_default(), description.region)?;
            return Ok(step.map_or(Scalar::MISSING, |step| Scalar::Time(mask.times[step])));
        }
        Fact::Region => return most_touched(description, event, track),
        Fact::Told(name) => {
            return Ok(mask.field.variable.text_attr(name).map_or(Scalar::MISSING, |key| Scalar::Text(key.into())));
        }
    }))
}

/// The label under the most area, summed over the steps. CF's `flag_meanings` give labels their names.
fn most_touched(description: &Description, event: &Prepared, track: &[Fix]) -> Result<Scalar> {
    let regions = event.statics.map(description.map.as_deref().unwrap_or_default())?;
    let weights = &event.weights()?.cells;
    let numbers = match regions.field.variable.attrs.get("flag_values") {
        Some(Attr::List(numbers)) => numbers.iter().map(as_f64).collect(),
        one => Vec::from_iter(one.map(as_f64)),
    };
    let names = regions.field.variable.text_attr("flag_meanings").unwrap_or_default().split_whitespace();
    let names: Vec<(f64, &str)> = numbers.into_iter().zip(names).collect();
    let mut totals = BTreeMap::<i64, f64>::new();
    let name_of = |label: f64| names.iter().find(|(number, _)| *number == label).map(|(_, name)| *name);
    for fix in track {
        for (cell, share) in event.footprint_in(fix.step, description.region)?.iter() {
            let label = regions.cells[cell];
            if label.fract().abs() > 0.0 {
                return Err(error!("a region's label must be a whole number, and one is {label}"));
            }
            if label > 0.0 || name_of(label).is_some() {
                *totals.entry(label as i64).or_default() += (share * weights[cell]).max(0.0);
            }
        }
    }
    // Of two with as much, the lower label wins.
    Ok(match totals.into_iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)) {
        None => Scalar::MISSING,
        Some((label, _)) if names.is_empty() => Scalar::Float(label as f64),
        Some((label, _)) => Scalar::Text(name_of(label as f64).map_or(label.to_string().into(), Into::into)),
    })
}

/// Of two that are as far from the equator, the southern.
fn poleward(a: f64, b: f64) -> f64 {
    if b.abs() > a.abs() || b.abs() == a.abs() && b < a { b } else { a }
}
