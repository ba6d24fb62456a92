//! Saved events stand for the config's own, and so are used only while the config would find the same.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Finder;
use super::save::{Note, SAVED_AREAS};
use crate::base::recipe::{Recipe, WaysOn};
use crate::base::{Result, Within, digest, error, log, pool};
use crate::events::config::Pipeline;
use crate::events::event::Input;
use crate::events::list::Events;
use crate::events::manifest;
use crate::events::sources::Sources;
use crate::events::statics::AREAS;
use crate::io::storage::Fingerprints;
use crate::io::{self, Reach, Uri};

const WAYS_ON: WaysOn = WaysOn { redo: "leave out --events, or save them again", accept: "add --accept-changes once" };

/// How a config found its events.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    recipe: Recipe,
    inputs: Fingerprints,
    /// What a scripted reader read besides.
    also: Fingerprints,
}

impl Origin {
    pub(super) fn with_side_inputs(self, also: Fingerprints) -> Self {
        Self { also, ..self }
    }

    fn digest(&self) -> String {
        digest([self.recipe.digest().as_str(), &format!("{:?}", self.inputs)])
    }

    /// An input that is new, gone or different.
    fn changed_input(&self, earlier: &Self, reach: &Reach) -> Result<Option<String>> {
        let differs = |place: &&String| {
            let now = self.inputs.get(*place).and_then(Option::as_ref);
            now.is_none() || now != earlier.inputs.get(*place).and_then(Option::as_ref)
        };
        let side = reach.changed_since(&earlier.also)?.first().map(|place| (*place).to_owned());
        Ok(self.inputs.keys().chain(earlier.inputs.keys()).find(differs).cloned().or(side))
    }
}

impl Pipeline {
    /// Take this before the events are found, so that a change in between shows later.
    pub(crate) fn origin(&self) -> Result<Option<Origin>> {
        self.finder.as_ref().map(|finder| self.origin_by(finder, &Sources::new(self))).transpose()
    }

    fn origin_by(&self, finder: &Finder, sources: &Sources) -> Result<Origin> {
        let mut recipe = Recipe::default();
        let root = self.document.root();
        for (key, node) in
            root.get("events").and_then(|it| it.get("detect")).map_or(Ok(Vec::new()), |it| it.entries())?
        {
            recipe.set_expression(format_args!("events.detect.{key}"), &node.to_json());
        }
        let with = |reach: Reach| move |uri: Uri| (uri, reach.clone());
        let named = self.resolved(finder.places())?.into_iter().map(|uri| io::expand(&uri, &self.reach));
        // Where inputs are gone, finding the events says so.
        let mut inputs: Vec<(Uri, Reach)> = named.flatten().flatten().map(with(self.reach.clone())).collect();
        match finder {
            Finder::Detect(detector) => {
                recipe.extend(detector.recipe(self)?);
                inputs.extend(detector.granules(sources).into_iter().flatten().map(with(sources.granule_reach(None))));
                inputs.extend(detector.statics(self)?.into_iter().map(with(self.reach.clone())));
            }
            Finder::Labels { variable, .. } => recipe.set("events.labels.variable", &variable.clone().into()),
            Finder::Masks(_) => {}
        }
        let fingerprint = |(uri, reach): &(Uri, Reach)| Ok((uri.real().to_string(), reach.fingerprint(uri)?));
        let inputs = pool::map_waiting(&inputs, fingerprint)?.into_iter().collect();
        Ok(Origin { recipe, inputs, also: Fingerprints::new() })
    }

    /// The events of a manifest. `None` if they were saved, and must be found again.
    pub(super) fn listed(&self, uri: &Uri, sources: &Sources) -> Result<Option<Events>> {
        let read = || manifest::read(uri, &self.reach, self.needs_listed_granules());
        let Some(mut note) = Note::beside(uri, &self.reach)? else { return read().map(Some) };
        if note.manifest.is_none() {
            return Err(
                error!("{uri}: saving these events was stopped").help("run the command with --save-events again")
            );
        }
        let Some(earlier) = note.origin.clone() else { return read().map(Some) };
        let is_edited = !note.is_for(uri, &self.reach)?;
        if let Some(finder) = &self.finder {
            let now = self.origin_by(finder, sources)?;
            let input = now.changed_input(&earlier, &self.reach)?;
            let mut changes = now.recipe.changes_since(&earlier.recipe);
            // Finding them again would undo the user's choice among them.
            let can_redo = changes.is_empty() && !is_edited;
            changes.extend(input.as_deref());
            match changes.first().filter(|_| !note.accepted.contains(&now.digest())) {
                None => {}
                Some(_) if self.accepts_changes => {
                    note.accepted.push(now.digest());
                    note.write(&uri.parent(), &self.reach).unwrap_or_else(log::warn);
                }
                Some(input) if can_redo => {
                    log::line(format_args!("{input} has changed since the events were saved, so they are found again"));
                    log::line("to use them as they are, add --accept-changes");
                    return Ok(None);
                }
                Some(_) => return Err(WAYS_ON.refusal("the saved events", &changes)).within(|| uri),
            }
        }
        if is_edited { read() } else { self.as_if_found(read()?, &note) }.map(Some)
    }

    /// Without the granules that the config finds itself, and with its statics, since attributes may have been added.
    fn as_if_found(&self, saved: Events, note: &Note) -> Result<Events> {
        let is_found = |name: &str| self.collections.iter().any(|own| own.name == name && !own.uris.is_empty());
        let mut events = Events::default();
        for event in saved.iter() {
            let mut event = event?;
            event.collections.retain(|(name, _)| !is_found(name));
            events.push(event)?;
        }
        for statics in events.statics_mut().map(Arc::make_mut) {
            statics.retain(|name, _| self.finder.is_none() || **name == *AREAS && note.files.contains(SAVED_AREAS));
            for name in self.defaults.names() {
                statics.extend(self.defaults.uri(name, self)?.map(|uri| (name.into(), Input::Stored(uri.into()))));
            }
        }
        Ok(events)
    }
}
