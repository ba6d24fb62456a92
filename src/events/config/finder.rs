//! The config's `events`: how it finds its own.

use std::ops::Range;
use std::sync::Arc;

use super::collection::Collection;
use super::detector::Detector;
use super::search::Search;
use super::track_table::TrackTable;
use super::tracker::Tracker;
use crate::base::yaml::Node;
use crate::base::{Result, listing};
use crate::script::{Hook, Scripts};

/// The config's `events`.
pub enum Finder {
    Detect(Box<Detector>),
    Cyclones(Box<Tracker>),
    Tracks(Box<TrackTable>),
    Labels { uris: Vec<String>, variable: Option<String> },
    Masks(Vec<String>),
}

const WAYS: [&str; 5] = ["detect", "cyclones", "tracks", "labels", "masks"];

impl Finder {
    pub fn parse(node: &Node, collections: &[Collection], scripts: &Arc<Scripts>) -> Result<Option<Self>> {
        node.refuse_unknown_keys(&WAYS)?;
        let texts = |node: &Node| node.items()?.iter().map(Node::text).collect::<Result<Vec<_>>>();
        let mut given = WAYS.into_iter().filter_map(|way| Some((way, node.get(way)?)));
        let Some((way, section)) = given.next() else { return Ok(None) };
        if given.next().is_some() {
            return Err(node.error(format_args!("give only one of {}", listing(WAYS))));
        }
        Ok(Some(match way {
            "detect" => Self::Detect(Detector::parse(&section, collections, scripts)?.into()),
            "cyclones" => Self::Cyclones(Tracker::parse(&section, collections, scripts)?.into()),
            "tracks" => Self::Tracks(TrackTable::parse(&section, collections)?.into()),
            "labels" if section.value().is_mapping() => {
                section.refuse_unknown_keys(&["uris", "variable"])?;
                let variable = section.get("variable").map(|node| node.text()).transpose()?;
                Self::Labels { uris: texts(&section.require("uris")?)?, variable }
            }
            "labels" => Self::Labels { uris: texts(&section)?, variable: None },
            _ => Self::Masks(texts(&section)?),
        }))
    }

    /// Its key in `events`.
    pub fn way(&self) -> &'static str {
        match self {
            Self::Detect(_) => "detect",
            Self::Cyclones(_) => "cyclones",
            Self::Tracks(_) => "tracks",
            Self::Labels { .. } => "labels",
            Self::Masks(_) => "masks",
        }
    }

    /// If it looks at a record.
    pub fn search(&self) -> Option<&Search> {
        match self {
            Self::Detect(detector) => Some(&detector.search),
            Self::Cyclones(tracker) => Some(&tracker.search),
            Self::Tracks(table) => Some(&table.search),
            Self::Labels { .. } | Self::Masks(_) => None,
        }
    }

    pub fn hooks(&self) -> Vec<&Hook> {
        match self {
            Self::Detect(detector) => detector.condition.hook().into_iter().chain(&detector.filter).collect(),
            Self::Cyclones(tracker) => {
                let of_fields = tracker.formulas().into_iter().filter_map(|formula| formula.hook());
                of_fields.chain(&tracker.filter).chain(&tracker.track_filter).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn period(&self) -> Option<Range<i64>> {
        self.search()?.period()
    }

    /// The files and globs that it names itself.
    pub fn places(&self) -> &[String] {
        match self {
            Self::Detect(_) | Self::Cyclones(_) => &[],
            Self::Tracks(table) => &table.uris,
            Self::Labels { uris, .. } | Self::Masks(uris) => uris,
        }
    }
}
