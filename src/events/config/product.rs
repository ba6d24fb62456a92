//! The config's `products`: fields that are made from all events together.

use super::attributes::Column;
use super::collection::Collection;
use super::search::{archived, positive};
use crate::base::yaml::Node;
use crate::base::{Result, unknown};

/// Every file of products has these.
pub const COVERAGE_NAMES: [&str; 3] = ["events", "steps_covered", "frequency"];

/// The most points from a composite's centre to its edge.
const MOST_POINTS_OUT: f64 = 500.0;
const USUAL_POINTS_OUT: f64 = 20.0;

pub enum Kind {
    /// Of the variable's total in each cell, the part that lies under events.
    Share,
    Composite(Window),
}

/// The square round an event's centre that a composite covers.
pub struct Window {
    pub spacing_km: f64,
    /// From the centre to an edge.
    pub points_out: usize,
    /// The attribute whose time picks one step of each event. Without one, every step counts.
    pub at: Option<usize>,
}

pub struct Product {
    pub name: String,
    pub collection: usize,
    pub variable: String,
    pub kind: Kind,
}

impl Window {
    fn parse(node: &Node, columns: &[Column]) -> Result<Self> {
        let radius_km = positive(&node.require("radius_km")?)?;
        let spacing_km = node.get("spacing_km").map_or(Ok(radius_km / USUAL_POINTS_OUT), |node| positive(&node))?;
        let points_out = (radius_km / spacing_km + 1e-9).floor();
        if points_out > MOST_POINTS_OUT {
            let mistake = node.error(format_args!("`radius_km` may be {MOST_POINTS_OUT} times `spacing_km`"));
            return Err(mistake.help("widen the spacing"));
        }
        let column = |name: &str| {
            let found = columns.iter().position(|column| column.name == name);
            found.ok_or_else(|| unknown("attribute", name, columns.iter().map(|column| &column.name)))
        };
        let at = node.get("at").map(|name| name.parsed(column)).transpose()?;
        Ok(Self { spacing_km, points_out: points_out as usize, at })
    }
}

impl Product {
    pub fn parse(name: String, node: &Node, collections: &[Collection], columns: &[Column]) -> Result<Self> {
        if COVERAGE_NAMES.contains(&name.as_str()) {
            return Err(node.error("every file of products has a variable of this name").help("give it another"));
        }
        node.entries()?;
        let (variable, kind) = match (node.get("share"), node.get("composite")) {
            (Some(variable), None) => {
                node.refuse_unknown_keys(&["share", "collection"])?;
                (variable, Kind::Share)
            }
            (None, Some(variable)) => {
                node.refuse_unknown_keys(&["composite", "collection", "radius_km", "spacing_km", "at"])?;
                (variable, Kind::Composite(Window::parse(node, columns)?))
            }
            _ => return Err(node.error("expected either `share` or `composite`, with the name of a variable")),
        };
        Ok(Self {
            name,
            collection: archived(&node.require("collection")?, collections)?,
            variable: variable.text()?,
            kind,
        })
    }
}
