//! `events.tracks`: tables of tracks that another program or an agency has made.

use super::collection::Collection;
use super::search::{Search, length_at, positive};
use crate::array::time::{DAY, Format};
use crate::base::Result;
use crate::base::yaml::Node;
use crate::field::objects::Length;

const KEYS: [&str; 6] = ["uris", "radius_km", "columns", "time_format", "select", "max_gap"];

/// What a table must have a column for.
pub const COLUMN_ROLES: [&str; 4] = ["key", "time", "lat", "lon"];

pub struct TrackTable {
    pub search: Search,
    pub uris: Vec<String>,
    pub radius_km: f64,
    /// The heading of each of [`COLUMN_ROLES`], where the config names it.
    pub columns: [Option<String>; 4],
    pub time_format: Option<Format>,
    /// Headings, and the texts of which a row must have one there.
    pub select: Vec<(String, Vec<String>)>,
    /// The longest time between two points over which positions are interpolated.
    pub max_gap: Length,
}

impl TrackTable {
    pub fn parse(node: &Node, collections: &[Collection]) -> Result<Self> {
        Search::check_keys(node, &KEYS)?;
        let texts = |node: &Node| node.items()?.iter().map(Node::text).collect::<Result<Vec<_>>>();
        let mut columns = [const { None }; 4];
        if let Some(named) = node.get("columns") {
            named.refuse_unknown_keys(&COLUMN_ROLES)?;
            for (column, role) in columns.iter_mut().zip(COLUMN_ROLES) {
                *column = named.get(role).map(|heading| heading.text()).transpose()?;
            }
        }
        let mut select = Vec::new();
        for (heading, wanted) in node.get("select").map_or(Ok(Vec::new()), |select| select.entries())? {
            select.push((heading, texts(&wanted)?));
        }
        Ok(Self {
            search: Search::parse(node, collections, &[])?,
            uris: texts(&node.require("uris")?)?,
            radius_km: positive(&node.require("radius_km")?)?,
            columns,
            time_format: node.get("time_format").map(|format| format.parsed(str::parse)).transpose()?,
            select,
            max_gap: length_at(node, "max_gap")?.unwrap_or(Length::Micros(DAY)),
        })
    }
}
