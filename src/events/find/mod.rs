//! What a config finds by itself: its events, their granules, and their statics.

mod archive;
mod complete;
mod detect;
mod origin;
mod save;
mod template;
mod trace;

use std::ops::Range;
use std::sync::Arc;

pub use archive::{Archive, Location};
pub use complete::Defaults;
pub use save::SAVED_MANIFEST;
pub use trace::{Catalogue, Outline, Trace};

use self::detect::Detector;
use super::collection::Collection;
use super::config::Pipeline;
use super::event::{Event, Input};
use super::list::Events;
use super::sources::Sources;
use crate::base::yaml::Node;
use crate::base::{ErrorKind, Result, Within, error, listing};
use crate::field::objects::adopt;
use crate::field::{Field, Scalar};
use crate::io::{self, OpenOptions, Uri};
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
    fn places(&self) -> &[String] {
        match self {
            Self::Detect(_) => &[],
            Self::Labels { uris, .. } | Self::Masks(uris) => uris,
        }
    }
}

impl Pipeline {
    /// The events of `manifest`, or else the config's own, each with its granules and statics.
    pub(crate) fn events(&self, manifest: Option<&Uri>) -> Result<Events> {
        let sources = Sources::new(self);
        let listed = manifest.map(|uri| self.listed(uri, &sources)).transpose()?.flatten();
        let events = listed.map_or_else(|| self.found(&sources), Ok)?;
        self.complete(events, &sources)
    }

    fn found(&self, sources: &Sources) -> Result<Events> {
        match &self.finder {
            Some(Finder::Detect(detector)) => detector.run(self, sources).within(|| "events.detect"),
            Some(Finder::Labels { uris, variable }) => {
                self.labelled(uris, variable.as_deref()).within(|| "events.labels")
            }
            Some(Finder::Masks(globs)) => self.masked(globs).within(|| "events.masks"),
            None => Err(error!("a pipeline needs its events")
                .of_kind(ErrorKind::Usage)
                .help("add --events FILE, or events.detect, events.labels or events.masks to the config")),
        }
    }

    /// Every file that the config names as an input, and a glob for all that it could.
    pub(crate) fn input_patterns(&self) -> Vec<Uri> {
        let granules = self.collections.iter().flat_map(|collection| &collection.uris).map(Location::glob);
        let texts = granules.chain(self.finder.iter().flat_map(Finder::places).cloned());
        let statics = self.defaults.names().filter_map(|name| self.defaults.uri(name, self).ok()?);
        texts.filter_map(|text| Uri::resolve(&text, &self.folder).ok()).chain(statics).collect()
    }

    /// Whether an attribute reads a collection that has no `uris`.
    pub(super) fn needs_listed_granules(&self) -> bool {
        self.attributes.specs().any(|spec| self.collections[spec.collection].uris.is_empty())
    }

    fn resolved(&self, texts: &[String]) -> Result<Vec<Uri>> {
        texts.iter().map(|text| Uri::resolve(text, &self.folder)).collect()
    }

    fn labelled(&self, uris: &[String], variable: Option<&str>) -> Result<Events> {
        let file =
            io::open_all(&self.resolved(uris)?, &OpenOptions { reach: self.reach.clone(), ..OpenOptions::default() })?;
        let cubes: Vec<Field> =
            file.fields().map(|(_, field)| field).filter(|it| it.dims().len() == 3 && !file.is_auxiliary(it)).collect();
        let labels = match (variable, &cubes[..]) {
            (Some(name), _) => file.field(name)?,
            (None, [only]) => only.clone(),
            _ => {
                return Err(error!("cannot tell which of ({}) holds the labels", listing(file.names()))
                    .help("write {uris: ..., variable: NAME}"));
            }
        };
        let (found, numbers) = adopt(&labels)?;
        trace::events(found, Some(&numbers))
    }

    /// An event's key is its file's name without the suffix.
    fn masked(&self, globs: &[String]) -> Result<Events> {
        let files = self.resolved(globs)?.iter().map(|uri| io::expand(uri, &self.reach)).collect::<Result<Vec<_>>>()?;
        let event = |uri: Uri| {
            let key = uri.name().rsplit_once('.').map_or(uri.name(), |(stem, _)| stem).into();
            Event::of(Scalar::Text(key), Input::Stored(uri.into()))
        };
        Events::of(files.into_iter().flatten().map(event).map(Ok))?.with_distinct_keys()
    }
}
