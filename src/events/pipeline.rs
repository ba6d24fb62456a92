//! The way in: each thing that can be done with a config.

use std::collections::HashSet;
use std::path::Path;

use super::config::{Compat, Config, means_the_same_as_in_format_1, row_recipe};
use super::find::{Origin, complete, find_events, origin_of_events, save_events};
use super::input::{Event, Events, Sources, Stamps};
use super::measure::Row;
use super::output::{Outcomes, Report, write_page};
use super::products::write_products;
use super::run;
use crate::base::Result;
use crate::base::recipe::Recipe;
use crate::base::yaml::Document;
use crate::io::{Reach, Uri};
use crate::plan::StoredChunk;
use crate::script::Setup;

/// A config that turns events into rows of attributes.
pub struct Pipeline {
    pub(crate) config: Config,
}

impl Pipeline {
    /// Gives zagg's numbers where they are wrong, as `--compat zagg` does.
    pub fn compatible_with_zagg(mut self) -> Self {
        self.config.compat = Compat::Zagg;
        self
    }

    /// Computes the attributes of `events`. One that fails costs only its own row.
    pub fn run(&self, events: &[Event]) -> Result<Report> {
        let events = self.given(events.iter().cloned().map(Ok))?;
        self.report(&events).inspect(|_| crate::io::cf::report_hidden())
    }

    pub(crate) fn read(path: &Path, setup: Setup) -> Result<Self> {
        Ok(Self { config: Config::read(path, setup)? })
    }

    pub(crate) fn new(document: Document, folder: Uri, setup: Setup) -> Result<Self> {
        Ok(Self { config: Config::new(document, folder, setup)? })
    }

    /// The parts of the config and its scripts that decide a row.
    pub(crate) fn recipe(&self) -> Result<Recipe> {
        row_recipe(&self.config)
    }

    pub(crate) fn means_the_same_as_in_format_1(&self) -> bool {
        means_the_same_as_in_format_1(&self.config)
    }

    /// The events of `manifest`, or else the config's own, each with its granules and statics.
    pub(crate) fn events(&self, manifest: Option<&Uri>) -> Result<Events> {
        find_events(&self.config, manifest)
    }

    /// A caller's own events, each with its granules and statics.
    pub(crate) fn given(&self, events: impl Iterator<Item = Result<Event>>) -> Result<Events> {
        let events = Events::of(events)?.with_distinct_keys()?;
        complete(events, &Sources::new(&self.config))
    }

    /// Take this before the events are found, so that a change in between shows later.
    pub(crate) fn origin(&self) -> Result<Option<Origin>> {
        origin_of_events(&self.config)
    }

    /// Writes the events to `folder`, and gives them as they are stored.
    pub(crate) fn save(&self, events: &Events, origin: Option<Origin>, folder: &Uri, reach: &Reach) -> Result<Events> {
        save_events(&self.config, events, origin, folder, reach)
    }

    pub(super) fn report(&self, events: &Events) -> Result<Report> {
        let mut outcomes = Outcomes::new(self.config.columns(), false);
        self.compute(events, events.all_places(), None, |nth, outcome| outcomes.put(nth, events.key(nth)?, outcome))?;
        outcomes.report()
    }

    /// Computes the events at `places`, and gives `take` the place and the outcome of each, as they finish.
    pub(crate) fn compute(
        &self,
        events: &Events,
        places: Vec<usize>,
        stamps: Option<Stamps>,
        take: impl FnMut(usize, Result<Row>) -> Result<()>,
    ) -> Result<()> {
        run::compute(&Sources::stamping(&self.config, stamps), events, places, take)
    }

    /// Opens and checks all that each event needs, and reads no collection's values. The outcome is its number of steps.
    pub(crate) fn rehearse(&self, events: &Events, take: impl FnMut(usize, Result<usize>) -> Result<()>) -> Result<()> {
        let sources = Sources::new(&self.config);
        run::each(&sources, events, events.all_places(), |_, event| Ok(event.steps()), take)
    }

    /// The same, with the chunks that measuring would decode.
    pub(crate) fn explain(
        &self,
        events: &Events,
        take: impl FnMut(usize, Result<(usize, HashSet<StoredChunk>)>) -> Result<()>,
    ) -> Result<()> {
        let sources = Sources::new(&self.config);
        run::each(&sources, events, events.all_places(), |_, event| Ok((event.steps(), event.chunks()?)), take)
    }

    pub(crate) fn write_products(&self, report: &Report, events: &Events, uri: &Uri, reach: &Reach) -> Result<()> {
        write_products(&self.config, report, events, uri, reach)
    }

    pub(crate) fn write_page(
        &self,
        report: &Report,
        events: &Events,
        title: &str,
        uri: &Uri,
        reach: &Reach,
    ) -> Result<()> {
        write_page(&self.config, report, events, title, uri, reach)
    }
}
