//! One run of a pipeline over its events, on any backend, with its results kept for `--resume`.

use std::time::{Duration, Instant};

use super::driver::{Driver, Fleet};
use super::lambda::Lambda;
use super::results::{Entry, Results, Status, new_run_id};
use super::settings::{self, Sharing};
use super::slurm::Slurm;
use super::unit::{self, Brief, Id};
use crate::base::{Result, budget, error, log};
use crate::events::{Event, Events, Outcomes, Pipeline, Report, Row};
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
    run_id: String,
    /// How many names have been given to files of results.
    names: usize,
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

    /// For a file of results.
    pub fn next_name(&mut self) -> String {
        self.names += 1;
        format!("{}-{}", self.run_id, self.names - 1)
    }

    fn keep(&mut self, entries: Vec<Entry>, brief: &Brief, status: Option<&Status>) -> Result<()> {
        let Some(status) = status.filter(|_| !entries.is_empty()) else { return Ok(()) };
        let also = self.pipeline.config.side_inputs.fingerprints(&self.pipeline.config.reach, |_| true)?;
        status.write(&self.next_name(), &Results::of(entries, brief.recipe.clone(), also))
    }

    fn compute_here(&mut self, brief: &Brief, status: Option<&Status>) -> Result<()> {
        let Self { pipeline, events, .. } = *self;
        let stamps = status.map(|_| brief.stamps()).transpose()?;
        let mut unsaved = Vec::new();
        let mut saved = Instant::now();
        let computed = pipeline.compute(events, self.open(), stamps, |nth, outcome| {
            if status.is_some() && outcome.is_ok() {
                unsaved.push(Entry::new(&self.ids[nth].to_string(), &events.key(nth)?, &outcome));
            }
            self.settle(nth, outcome)?;
            if saved.elapsed() < SAVE_EVERY {
                return Ok(());
            }
            saved = Instant::now();
            self.keep(std::mem::take(&mut unsaved), brief, status)
        });
        let kept = budget::to_the_end(|| self.keep(unsaved, brief, status));
        computed.and(kept)
    }
}

impl Run<'_> {
    /// `tell` hears of each outcome as it comes.
    pub fn execute(&self, tell: &mut dyn FnMut(&Result<Row>)) -> Result<Report> {
        let Self { pipeline, events, .. } = *self;
        let is_sent = self.backend != Backend::Local;
        let ids = if is_sent || self.status.is_some() { unit::ids(pipeline, events)? } else { Vec::new() };
        let needs_status = || error!("this run needs a place for its results").help("add --output or --status");
        let masks_folder = self.status.as_ref().map(|(uri, _)| uri.join("events").absolute()).transpose()?;
        let masks_folder = masks_folder.filter(|_| !events.are_stored());
        let brief = Brief::of(pipeline, masks_folder.as_ref())?;
        let save = || {
            let (folder, (_, reach)) = masks_folder.as_ref().zip(self.status.as_ref()).ok_or_else(needs_status)?;
            pipeline.save(events, None, folder, reach)
        };
        let saved = (is_sent && !events.are_stored()).then(save).transpose()?;
        let events = saved.as_ref().unwrap_or(events);
        let outcomes = Outcomes::new(pipeline.config.columns(), self.keep_failed);
        let mut ledger = Ledger { pipeline, events, ids, run_id: new_run_id(), names: 0, outcomes, tell };
        let status = self.status.as_ref().map(|(uri, reach)| Status::open(uri, reach)).transpose()?;
        match (&status, self.resume) {
            (Some(status), true) => ledger.resume(self.events, &brief, status)?,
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
        let status = status.as_ref();
        let run_id = ledger.run_id.clone();
        let mut drive = |sharing: &Sharing, fleet: &mut dyn Fleet| {
            Driver { ledger: &mut ledger, brief: &brief, status, sharing }.run(fleet)
        };
        match self.backend {
            Backend::Local => ledger.compute_here(&brief, status)?,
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
