//! Attributes that need no variable: when and where an event is, and how large.

use std::collections::BTreeMap;

use super::prepared::Prepared;
use super::spec::{NOTES, REGIONS, Region};
use super::track::Fix;
use crate::array::time::{Calendar, HOUR};
use crate::base::yaml::Node;
use crate::base::{Result, error};
use crate::field::geo::{EARTH_RADIUS_KM, Point};
use crate::field::{Attr, DType, Scalar};
use crate::io::cf::as_f64;
use crate::script::function::choose;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fact {
    Start,
    End,
    Duration,
    PeakArea,
    MeanArea,
    /// Latitude is 0, and longitude 1.
    Centroid(usize),
    TrackLength,
    LeastLatitude,
    MostLatitude,
    ExtremeLatitude,
    Landfall,
    Region,
    /// The key that the mask has under this attribute.
    Relative(&'static str),
}

pub const SPLIT_FROM: &str = "split_from";
pub const MERGED_INTO: &str = "merged_into";

#[rustfmt::skip]
const FACTS: [(&str, Fact); 15] = [
    ("start", Fact::Start), ("end", Fact::End), ("duration_hours", Fact::Duration),
    ("peak_area_km2", Fact::PeakArea), ("mean_area_km2", Fact::MeanArea),
    ("centroid_lat", Fact::Centroid(0)), ("centroid_lon", Fact::Centroid(1)), ("track_length_km", Fact::TrackLength),
    ("min_lat", Fact::LeastLatitude), ("max_lat", Fact::MostLatitude), ("extreme_lat", Fact::ExtremeLatitude),
    ("landfall_time", Fact::Landfall), ("region", Fact::Region),
    (SPLIT_FROM, Fact::Relative(SPLIT_FROM)), (MERGED_INTO, Fact::Relative(MERGED_INTO)),
];

pub struct Description {
    pub name: String,
    pub column: usize,
    fact: Fact,
    pub region: Region,
    /// The land, or the regions.
    map: Option<String>,
}

impl Description {
    pub fn is_one(node: &Node) -> bool {
        node.value().is_string() || node.get("describe").is_some()
    }

    pub fn parse(name: &str, column: usize, node: &Node) -> Result<Self> {
        if node.value().is_mapping() {
            node.check_keys(&[&["describe", "static", "mask", "footprint"][..], &NOTES].concat())?;
        }
        let fact = node.get("describe").as_ref().unwrap_or(node).parsed(|word| {
            // The names carry their units, which people leave off.
            let fuller = FACTS.iter().map(|(name, _)| name).find(|name| name.starts_with(word));
            choose("description", word, &FACTS)
                .map_err(|error| fuller.iter().fold(error, |error, name| error.help(format_args!("try `{name}`"))))
        })?;
        let map = match (fact, node.get("static")) {
            (Fact::Landfall | Fact::Region, Some(named)) => Some(named.text()?),
            (Fact::Landfall, None) => Some("ais_mask".to_owned()),
            (Fact::Region, None) => {
                return Err(node.error("`static` is missing").help("write {describe: region, static: NAME}"));
            }
            (_, Some(named)) => return Err(named.error("only landfall_time and region take a static")),
            (_, None) => None,
        };
        let region =
            node.get("mask").map_or(Ok(Region::Full), |node| node.parsed(|word| choose("mask", word, &REGIONS)))?;
        Ok(Self { name: name.to_owned(), column, fact, region, map })
    }

    pub fn blank(&self) -> DType {
        match self.fact {
            Fact::Start | Fact::End | Fact::Landfall => DType::Time(Calendar::Standard),
            Fact::Relative(_) => DType::Text,
            _ => DType::F64,
        }
    }

    pub fn statics(&self) -> impl Iterator<Item = &str> {
        self.map.as_deref().into_iter().chain((self.region != Region::Full).then_some("ais_mask"))
    }

    /// The static that says where land is.
    pub fn land(&self) -> Option<&str> {
        self.map.as_deref().filter(|_| self.fact == Fact::Landfall)
    }

    /// Its value at one step, if it has one.
    pub fn at(&self, fix: &Fix) -> Option<f64> {
        let [least, most] = fix.latitudes;
        match self.fact {
            Fact::PeakArea | Fact::MeanArea => Some(fix.area_km2),
            Fact::Centroid(axis) => Some(fix.centre.degrees()[axis]),
            Fact::LeastLatitude => Some(least),
            Fact::MostLatitude => Some(most),
            Fact::ExtremeLatitude => Some(poleward(least, most)),
            _ => None,
        }
    }

    /// `track` has the steps that cover any cell, in time order.
    pub fn value(&self, event: &Prepared, track: &[Fix]) -> Result<Scalar> {
        let (Some(first), Some(last), mask) = (track.first(), track.last(), &event.mask) else {
            return Ok(Scalar::MISSING);
        };
        let each = || track.iter().filter_map(|fix| self.at(fix));
        let is_placed = || event.places()?.map(drop).ok_or_else(|| error!("the mask has no latitudes and longitudes"));
        Ok(Scalar::Float(match self.fact {
            Fact::Start => return Ok(Scalar::Time(first.time)),
            Fact::End => return Ok(Scalar::Time(last.time)),
            Fact::Duration => {
                let spans = mask.span_of(first.time)?.zip(mask.span_of(last.time)?);
                spans.map_or(f64::NAN, |(first, last)| (last.end - first.start) as f64 / HOUR as f64)
            }
            Fact::PeakArea | Fact::MeanArea if first.area_km2.is_nan() => {
                return Err(
                    error!("the mask's axes do not show how large a cell is").help("give the static `cell_areas`")
                );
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
                let step = event.first_touch(self.map.as_deref().unwrap_or_default(), self.region)?;
                return Ok(step.map_or(Scalar::MISSING, |step| Scalar::Time(mask.times[step])));
            }
            Fact::Region => return self.most_touched(event, track),
            Fact::Relative(name) => {
                return Ok(mask.field.variable.text_attr(name).map_or(Scalar::MISSING, |key| Scalar::Text(key.into())));
            }
        }))
    }

    /// The label under the most area, summed over the steps. CF's `flag_meanings` give labels their names.
    fn most_touched(&self, event: &Prepared, track: &[Fix]) -> Result<Scalar> {
        let (regions, weights) = (event.statics.map(self.map.as_deref().unwrap_or_default())?, &event.weights()?.cells);
        let numbers = match regions.field.variable.attrs.get("flag_values") {
            Some(Attr::List(numbers)) => numbers.iter().map(as_f64).collect(),
            one => Vec::from_iter(one.map(as_f64)),
        };
        let names = regions.field.variable.text_attr("flag_meanings").unwrap_or_default().split_whitespace();
        let (names, mut totals): (Vec<(f64, &str)>, _) =
            (numbers.into_iter().zip(names).collect(), BTreeMap::<i64, f64>::new());
        let name_of = |label: f64| names.iter().find(|(number, _)| *number == label).map(|(_, name)| *name);
        for fix in track {
            for (cell, share) in event.footprint_in(fix.step, self.region)?.iter() {
                let label = regions.cells[cell];
                if label.fract().abs() > 0.0 {
                    return Err(error!("a region's label must be a whole number, and one is {label}"));
                }
                if label > 0.0 || name_of(label).is_some() {
                    *totals.entry(label as i64).or_default() += (share * weights[cell]).max(0.0);
                }
            }
        }
        Ok(match totals.into_iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)) {
            None => Scalar::MISSING,
            Some((label, _)) if names.is_empty() => Scalar::Float(label as f64),
            Some((label, _)) => Scalar::Text(name_of(label as f64).map_or(label.to_string().into(), Into::into)),
        })
    }
}

/// Of two that are as far from the equator, the southern.
fn poleward(a: f64, b: f64) -> f64 {
    if b.abs() > a.abs() || b.abs() == a.abs() && b < a { b } else { a }
}
