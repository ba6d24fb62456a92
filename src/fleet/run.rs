//! One run of a pipeline over its events, on any backend, with its results kept for `--resume`.

use std::time::{Duration, Instant, UNIX_EPOCH};

use super::driver::{Driver, Fleet};
use super::lambda::Lambda;
use super::results::{Entry, Results, Status};
use super::settings::{self, Sharing};
use super::slurm::Slurm;
use super::unit::{Id, Recipe};
use crate::base::scratch::Spool;
use crate::base::{Error, Result, budget, error, log};
use crate::events::{Event, Events, Outcomes, Pipeline, Report, Row};
use crate::field::time::Time;
use crate::io::{Reach, Uri};

/// A killed local run loses at most this much work.
const SAVE_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Backend {
    /// This machine's cores
    #[default]
    Local,
    /// Job arrays
    Slurm,
    /// Invocations of a function
    Lambda,
}

pub struct Run<'a> {
    pub pipeline: &'a Pipeline,
    pub events: &'a Events,
    pub backend: Backend,
    /// The folder that keeps results, and what it is written with.
    pub status: Option<(Uri, &'a Reach)>,
    pub resume: bool,
    /// Whether an event that fails gets a row with no values.
    pub keep_failed: bool,
}

/// Which events have their outcomes.
pub struct Ledger<'a> {
    pub pipeline: &'a Pipeline,
    pub events: &'a Events,
    /// For each event, if results are sent or kept.
    pub ids: Vec<Id>,
    pub run_id: String,
    outcomes: Outcomes,
    tell: &'a mut dyn FnMut(&Result<Row>),
}

impl Ledger<'_> {
    pub fn open(&self) -> Vec<usize> {
        (0..self.events.len()).filter(|&nth| !self.outcomes.has(nth)).collect()
    }

    pub fn settle(&mut self, nth: usize, outcome: Result<Row>) -> Result<()> {
        (self.tell)(&outcome);
        self.outcomes.put(nth, self.events.key(nth)?, outcome)
    }

    /// For each event that has a stored row, when the latest was made, and its entry as JSON.
    fn stored(&self, status: &Status) -> Result<Spool<(i64, String)>> {
        let (mut by_id, mut stored) = (Vec::from_iter(0..self.ids.len()), Spool::<(i64, String)>::default());
        by_id.sort_unstable_by_key(|&nth| self.ids[nth]);
        status.each_row(|entry, made| {
            let found = Id::parse(&entry.id).and_then(|id| by_id.binary_search_by_key(&id, |&nth| self.ids[nth]).ok());
            match found.map(|found| by_id[found]) {
                Some(nth) if !stored.has(nth) || stored.get(nth)?.0 <= made => {
                    stored.put(nth, &(made, serde_json::to_string(&entry).map_err(Error::new)?))
                }
                _ => Ok(()),
            }
        })?;
        Ok(stored)
    }

    fn resume(&mut self, status: &Status) -> Result<()> {
        let (stored, events) = (self.stored(status)?, self.events);
        let changed_after = |uri: &&Uri, made: i64| {
            let changed =
                uri.as_path().and_then(|path| path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok());
            changed.is_some_and(|changed| changed.as_micros() as i64 > made)
        };
        for nth in (0..events.len()).filter(|&nth| stored.has(nth)) {
            let ((made, entry), event) = (stored.get(nth)?, events.get(nth)?);
            let entry: Entry = serde_json::from_str(&entry).map_err(Error::new)?;
            let Ok(row) = entry.outcome(self.pipeline) else { continue };
            if let Some(uri) = event.uris().find(|uri| changed_after(uri, made)) {
                log::warn(
                    error!("{uri} has changed since rows that are kept were computed from it")
                        .help("run without --resume to compute them again"),
                );
            }
            self.settle(nth, Ok(row))?;
        }
        log::line(format_args!("kept the results of {} of {} events", events.len() - self.open().len(), events.len()));
        Ok(())
    }

    fn compute_here(&mut self, status: Option<&Status>) -> Result<()> {
        let (open, events, run_id) = (self.open(), self.events, self.run_id.clone());
        let (mut unsaved, mut saves, mut saved) = (Vec::new(), 0, Instant::now());
        let mut save = |unsaved: &mut Vec<Entry>| {
            saves += 1;
            let results = Results::of(std::mem::take(unsaved));
            status
                .filter(|_| !results.events.is_empty())
                .map_or(Ok(()), |status| status.write(&format!("{run_id}-{saves}"), &results))
        };
        let computed = self.pipeline.compute(events, open, |nth, outcome| {
            if status.is_some() && outcome.is_ok() {
                unsaved.push(Entry::new(&self.ids[nth].to_string(), &events.key(nth)?, &outcome));
            }
            self.settle(nth, outcome)?;
            if saved.elapsed() < SAVE_EVERY {
                return Ok(());
            }
            saved = Instant::now();
            save(&mut unsaved)
        });
        let kept = budget::to_the_end(|| save(&mut unsaved));
        computed.and(kept)
    }
}

impl Run<'_> {
    /// `tell` hears of each outcome as it comes.
    pub fn execute(&self, tell: &mut dyn FnMut(&Result<Row>)) -> Result<Report> {
        let Self { pipeline, events, .. } = *self;
        let (recipe, run_id) = (Recipe::of(pipeline)?, format!("{}-{}", Time::now().micros(), std::process::id()));
        let is_sent = self.backend != Backend::Local;
        let ids = if is_sent || self.status.is_some() { recipe.ids(events)? } else { Vec::new() };
        let needs_status = || error!("this run needs a place for its results").help("add --output or --status");
        let save = || {
            self.status
                .as_ref()
                .ok_or_else(needs_status)
                .and_then(|(uri, reach)| pipeline.save(events, &uri.join("events"), reach))
        };
        let saved = (is_sent && !events.are_stored()).then(save).transpose()?;
        let events = saved.as_ref().unwrap_or(events);
        let outcomes = Outcomes::new(pipeline.columns(), self.keep_failed);
        let mut ledger = Ledger { pipeline, events, ids, run_id, outcomes, tell };
        let status = self.status.as_ref().map(|(uri, reach)| Status::open(uri, reach)).transpose()?;
        match (&status, self.resume) {
            (Some(status), true) => ledger.resume(status)?,
            // Keys that may only put objects still serve a local run.
            (Some(status), false) if self.backend == Backend::Local => status.clear().unwrap_or_else(log::warn),
            (Some(status), false) => status.clear()?,
            (None, true) => return Err(needs_status()),
            (None, false) => {}
        }
        for nth in ledger.open().into_iter().filter(|_| is_sent) {
            let Event { fault: Some(fault), key, .. } = events.get(nth)? else { continue };
            ledger.settle(nth, Err(fault.within(format_args!("event `{key}`"))))?;
        }
        let (status, run_id) = (status.as_ref(), ledger.run_id.clone());
        let mut drive = |sharing: &Sharing, fleet: &mut dyn Fleet| {
            Driver { ledger: &mut ledger, recipe: &recipe, status, sharing }.run(fleet)
        };
        match self.backend {
            Backend::Local => ledger.compute_here(status)?,
            Backend::Slurm => {
                let settings = settings::Slurm::of(pipeline)?;
                drive(&settings.sharing, &mut Slurm::new(&settings, status.ok_or_else(needs_status)?)?)?;
            }
            Backend::Lambda => {
                let settings = settings::Lambda::of(pipeline)?;
                drive(&settings.sharing, &mut Lambda::new(&settings, status, &run_id)?)?;
            }
        }
        ledger.outcomes.report()
    }
}
