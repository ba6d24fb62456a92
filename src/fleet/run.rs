//! One run of a pipeline over its events, on any backend, with its results kept for `--resume`.

use std::time::{Duration, Instant, UNIX_EPOCH};

use super::driver::{Driver, Fleet};
use super::lambda::Lambda;
use super::results::{Entry, Results, Status};
use super::settings::{self, Sharing};
use super::slurm::Slurm;
use super::unit::Recipe;
use crate::base::{Result, budget, error, log};
use crate::events::{Event, Pipeline, Report, Row};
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
    pub events: &'a [Event],
    pub backend: Backend,
    /// The folder that keeps results, and what it is written with.
    pub status: Option<(Uri, &'a Reach)>,
    pub resume: bool,
}

/// Which events have their outcomes.
pub struct Ledger<'a> {
    pub pipeline: &'a Pipeline,
    pub events: &'a [Event],
    pub ids: Vec<String>,
    pub run_id: String,
    outcomes: Vec<Option<Result<Row>>>,
    tell: &'a mut dyn FnMut(&Result<Row>),
}

impl Ledger<'_> {
    pub fn open(&self) -> Vec<usize> {
        (0..self.events.len()).filter(|&nth| self.outcomes[nth].is_none()).collect()
    }

    pub fn settle(&mut self, nth: usize, outcome: Result<Row>) {
        (self.tell)(&outcome);
        self.outcomes[nth] = Some(outcome);
    }

    fn resume(&mut self, status: &Status) -> Result<()> {
        let (rows, events) = (status.rows()?, self.events);
        let changed_after = |uri: &&Uri, made: i64| {
            let changed =
                uri.as_path().and_then(|path| path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok());
            changed.is_some_and(|changed| changed.as_micros() as i64 > made)
        };
        for (nth, event) in events.iter().enumerate() {
            let Some((Ok(row), made)) =
                rows.get(&self.ids[nth]).map(|(entry, made)| (entry.outcome(self.pipeline), *made))
            else {
                continue;
            };
            if let Some(uri) = event.uris().find(|uri| changed_after(uri, made)) {
                log::warn(
                    error!("{uri} has changed since rows that are kept were computed from it")
                        .help("run without --resume to compute them again"),
                );
            }
            self.settle(nth, Ok(row));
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
        let computed =
            self.pipeline.compute(&open.iter().map(|&nth| &events[nth]).collect::<Vec<_>>(), |nth, outcome| {
                unsaved.extend(
                    outcome.is_ok().then(|| Entry::new(&self.ids[open[nth]], &events[open[nth]].key, &outcome)),
                );
                self.settle(open[nth], outcome);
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
        let ids =
            if is_sent || self.status.is_some() { recipe.ids(events)? } else { vec![String::new(); events.len()] };
        let needs_status = || error!("this run needs a place for its results").help("add --output or --status");
        let save = || {
            self.status
                .as_ref()
                .ok_or_else(needs_status)
                .and_then(|(uri, reach)| pipeline.save(events, &uri.join("events"), reach))
        };
        let saved = (is_sent && !events.iter().all(Event::is_stored)).then(save).transpose()?;
        let events = saved.as_deref().unwrap_or(events);
        let mut ledger = Ledger { pipeline, events, ids, run_id, outcomes: vec![None; events.len()], tell };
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
            let Event { fault: Some(fault), key, .. } = &events[nth] else { continue };
            ledger.settle(nth, Err(fault.clone().within(format_args!("event `{key}`"))));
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
        Ok(Report::new(
            pipeline.columns(),
            events.iter().zip(ledger.outcomes).filter_map(|(event, outcome)| Some((event.key.clone(), outcome?))),
        ))
    }
}
