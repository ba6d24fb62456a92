//! `events.cyclones`: the extremes of a field, what they must satisfy, and the rules that make tracks of them.

use std::sync::Arc;

use super::collection::Collection;
use super::search::{Formula, Search, length_at, positive};
use crate::base::Result;
use crate::base::yaml::Node;
use crate::field::objects::Length;
use crate::script::{Hook, Scripts};

#[rustfmt::skip]
const KEYS: [&str; 13] = [
    "minimum", "maximum", "diagonal", "merge_km", "contours", "values", "filter", "max_range_km", "max_gap",
    "min_duration", "track_filter", "radius_km", "params",
];

/// What every point has for a hook, besides the config's `values`.
pub const POINT_KEYS: [&str; 4] = ["time", "lat", "lon", "value"];

/// The lows or the highs of a field.
pub struct Extreme {
    pub formula: Formula,
    /// 1 for lows and -1 for highs, so that the field times this always has lows.
    pub sign: f64,
}

/// A closed contour: on every way out from the extreme, the field changes by `change` within the distance.
pub struct Contour {
    pub extreme: Extreme,
    pub change: f64,
    pub within_km: f64,
    /// How far from the point the field's own extreme may lie.
    pub offset_km: f64,
}

/// The least or greatest value of a field near a point.
pub struct Probe {
    pub name: String,
    pub extreme: Extreme,
    pub within_km: f64,
}

pub struct Tracker {
    pub search: Search,
    pub extreme: Extreme,
    pub diagonal: bool,
    pub merge_km: f64,
    pub contours: Vec<Contour>,
    pub probes: Vec<Probe>,
    pub filter: Option<Hook>,
    pub max_range_km: f64,
    pub max_gap: Option<Length>,
    pub min_duration: Option<Length>,
    pub track_filter: Option<Hook>,
    pub radius_km: f64,
}

/// The value of the key for lows or of that for highs, and the sign that goes with it.
fn either<'a>(node: &Node<'a>, [low, high]: [&str; 2]) -> Result<(Node<'a>, f64)> {
    match (node.get(low), node.get(high)) {
        (Some(given), None) => Ok((given, 1.0)),
        (None, Some(given)) => Ok((given, -1.0)),
        _ => Err(node.error(format_args!("expected either `{low}` or `{high}`"))),
    }
}

fn distance_or_zero(node: &Node, key: &str) -> Result<f64> {
    match node.get(key) {
        Some(given) if given.number()? != 0.0 => positive(&given),
        _ => Ok(0.0),
    }
}

impl Extreme {
    fn parse(node: &Node, scripts: &Arc<Scripts>) -> Result<Self> {
        let (field, sign) = either(node, ["minimum", "maximum"])?;
        Ok(Self { formula: Formula::parse(&field, scripts)?, sign })
    }
}

impl Contour {
    fn parse(node: &Node, scripts: &Arc<Scripts>) -> Result<Self> {
        node.refuse_unknown_keys(&["expression", "function", "rise", "fall", "within_km", "offset_km"])?;
        let (change, sign) = either(node, ["rise", "fall"])?;
        Ok(Self {
            extreme: Extreme { formula: Formula::within(node, scripts)?, sign },
            change: positive(&change)?,
            within_km: positive(&node.require("within_km")?)?,
            offset_km: distance_or_zero(node, "offset_km")?,
        })
    }
}

impl Probe {
    fn parse(name: String, node: &Node, scripts: &Arc<Scripts>) -> Result<Self> {
        if POINT_KEYS.contains(&name.as_str()) {
            return Err(node.error("every point has a value of this name").help("give it another"));
        }
        node.refuse_unknown_keys(&["minimum", "maximum", "within_km"])?;
        Ok(Self { name, extreme: Extreme::parse(node, scripts)?, within_km: distance_or_zero(node, "within_km")? })
    }
}

fn formulas_of<'a>(extreme: &'a Extreme, contours: &'a [Contour], probes: &'a [Probe]) -> Vec<&'a Formula> {
    let others = contours.iter().map(|it| &it.extreme).chain(probes.iter().map(|it| &it.extreme));
    [extreme].into_iter().chain(others).map(|extreme| &extreme.formula).collect()
}

impl Tracker {
    pub fn parse(node: &Node, collections: &[Collection], scripts: &Arc<Scripts>) -> Result<Self> {
        Search::check_keys(node, &KEYS)?;
        let extreme = Extreme::parse(node, scripts)?;
        let mut contours = Vec::new();
        for item in node.get("contours").map_or(Ok(Vec::new()), |list| list.items())? {
            contours.push(Contour::parse(&item, scripts)?);
        }
        let mut probes = Vec::new();
        for (name, item) in node.get("values").map_or(Ok(Vec::new()), |values| values.entries())? {
            probes.push(Probe::parse(name, &item, scripts)?);
        }
        let hook = |key: &str, subject: &str| {
            node.get(key).map(|name| name.parsed(|name| scripts.hook(name, &[subject, "params"]))).transpose()
        };
        Ok(Self {
            search: Search::parse(node, collections, &formulas_of(&extreme, &contours, &probes))?,
            extreme,
            diagonal: node.get("diagonal").map_or(Ok(false), |flag| flag.flag())?,
            merge_km: distance_or_zero(node, "merge_km")?,
            contours,
            probes,
            filter: hook("filter", "point")?,
            max_range_km: positive(&node.require("max_range_km")?)?,
            max_gap: length_at(node, "max_gap")?,
            min_duration: length_at(node, "min_duration")?,
            track_filter: hook("track_filter", "points")?,
            radius_km: positive(&node.require("radius_km")?)?,
        })
    }

    /// That of the extreme, those of the contours, and then those of the probes.
    pub fn formulas(&self) -> Vec<&Formula> {
        formulas_of(&self.extreme, &self.contours, &self.probes)
    }
}
