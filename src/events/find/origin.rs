//! How a config found its events, so that a later run can tell whether it would find the same.

use serde::{Deserialize, Serialize};

use super::scene::granules_to_search;
use crate::base::recipe::Recipe;
use crate::base::{Result, digest, pool};
use crate::events::config::{Config, Finder, reading_recipe};
use crate::events::input::Sources;
use crate::io::storage::Fingerprints;
use crate::io::{self, Reach, Uri};

/// How a config found its events.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub(super) recipe: Recipe,
    inputs: Fingerprints,
    /// What a scripted reader read besides.
    also: Fingerprints,
}

impl Origin {
    pub(super) fn with_side_inputs(self, also: Fingerprints) -> Self {
        Self { also, ..self }
    }

    pub(super) fn digest(&self) -> String {
        digest([self.recipe.digest().as_str(), &format!("{:?}", self.inputs)])
    }

    /// An input that is new, gone or different.
    pub(super) fn changed_input(&self, earlier: &Self, reach: &Reach) -> Result<Option<String>> {
        let differs = |place: &&String| {
            let now = self.inputs.get(*place).and_then(Option::as_ref);
            now.is_none() || now != earlier.inputs.get(*place).and_then(Option::as_ref)
        };
        let side = reach.changed_since(&earlier.also)?.first().map(|place| (*place).to_owned());
        Ok(self.inputs.keys().chain(earlier.inputs.keys()).find(differs).cloned().or(side))
    }
}

/// Take this before the events are found, so that a change in between shows later.
pub fn origin_of_events(config: &Config) -> Result<Option<Origin>> {
    config.finder.as_ref().map(|finder| origin_by(finder, &Sources::new(config))).transpose()
}

pub fn origin_by(finder: &Finder, sources: &Sources) -> Result<Origin> {
    let config = sources.config;
    let mut recipe = Recipe::default();
    let root = config.document.root();
    let way = finder.way();
    if let Some(section) = finder.search().and_then(|_| root.get("events")?.get(way)) {
        for (key, node) in section.entries()? {
            recipe.set_expression(format_args!("events.{way}.{key}"), &node.to_json());
        }
    }
    // Where inputs are gone, finding the events says so. Here they are only left out.
    let mut inputs: Vec<(Uri, Reach)> = Vec::new();
    let mut add = |uris: Vec<Uri>, reach: &Reach| inputs.extend(uris.into_iter().map(|uri| (uri, reach.clone())));
    for place in config.resolved(finder.places())? {
        add(io::expand(&place, &config.reach).unwrap_or_default(), &config.reach);
    }
    if let Some(search) = finder.search() {
        for collection in search.collections.iter().map(|nth| &config.collections[*nth]) {
            recipe.extend(reading_recipe(config, collection, |name| search.words.contains(name))?);
            add(granules_to_search(search, collection, sources).unwrap_or_default(), &sources.granule_reach(None));
        }
        for name in config.defaults.names().filter(|name| search.words.contains(*name)) {
            add(Vec::from_iter(config.static_uri(name)?), &config.reach);
        }
    }
    for hook in finder.hooks() {
        recipe.extend(hook.essence()?.recipe());
    }
    if let Finder::Labels { variable, .. } = finder {
        recipe.set("events.labels.variable", &variable.clone().into());
    }
    let fingerprint = |(uri, reach): &(Uri, Reach)| Ok((uri.real().to_string(), reach.fingerprint(uri)?));
    let inputs = pool::map_waiting(&inputs, fingerprint)?.into_iter().collect();
    Ok(Origin { recipe, inputs, also: Fingerprints::new() })
}
