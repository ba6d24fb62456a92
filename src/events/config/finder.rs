//! The config's `events`: how it finds its own.

use std::ops::Range;
use std::sync::Arc;

use super::collection::Collection;
use super::detector::Detector;
use crate::base::yaml::Node;
use crate::base::{Result, listing};
use crate::script::Scripts;

/// The config's `events`.
pub enum Finder {
    Detect(Box<Detector>),
    Labels { uris: Vec<String>, variable: Option<String> },
    Masks(Vec<String>),
}

const WAYS: [&str; 3] = ["detect", "labels", "masks"];

impl Finder {
    pub fn parse(node: &Node, collections: &[Collection], scripts: &Arc<Scripts>) -> Result<Option<Self>> {
        node.check_keys(&WAYS)?;
        let texts = |node: &Node| node.items()?.iter().map(Node::text).collect::<Result<Vec<_>>>();
        Ok(Some(match WAYS.map(|way| node.get(way)) {
            [None, None, None] => return Ok(None),
            [Some(detect), None, None] => Self::Detect(Detector::parse(&detect, collections, scripts)?.into()),
            [None, Some(labels), None] if labels.value().is_mapping() => {
                labels.check_keys(&["uris", "variable"])?;
                let variable = labels.get("variable").map(|node| node.text()).transpose()?;
                Self::Labels { uris: texts(&labels.require("uris")?)?, variable }
            }
            [None, Some(labels), None] => Self::Labels { uris: texts(&labels)?, variable: None },
            [None, None, Some(masks)] => Self::Masks(texts(&masks)?),
            _ => return Err(node.error(format_args!("give only one of {}", listing(WAYS)))),
        }))
    }

    pub fn period(&self) -> Option<Range<i64>> {
        if let Self::Detect(detector) = self { detector.period() } else { None }
    }

    /// The files and globs that it names itself.
    pub fn places(&self) -> &[String] {
        match self {
            Self::Detect(_) => &[],
            Self::Labels { uris, .. } | Self::Masks(uris) => uris,
        }
    }
}
