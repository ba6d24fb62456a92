//! One run of a pipeline over its events, on any backend, with its results kept for `--resume`.

use super::ledger::Ledger;
use super::lots::{self, Sharing};
use super::unit::{self, Brief};
use crate::base::{Result, error, log};
use crate::events::{Event, Events, Outcomes, Pipeline, Report, Row};
use crate::field::Scalar;
use crate::fleet::Mailbox;
use crate::io::{Reach, Uri};

pub struct Run<'a> {
    pub pipeline: &'a Pipeline,
    pub events: &'a Events,
    /// Without this, all is computed here.
    pub sharing: Option<Sharing<'a>>,
    /// The folder that keeps results, and what it is written with.
    pub status: Option<(Uri, &'a Reach)>,
    pub resume: bool,
    /// Whether an event that fails gets a row with no values.
    pub keep_failed: bool,
    /// Whether the events are only some of all, so that the results that are kept of the others must stay.
    pub is_trial: bool,
}

impl Run<'_> {
    /// `tell` hears of each outcome as it comes, and may stop the run.
    pub fn execute(&self, tell: &mut dyn FnMut(&Scalar, &Result<Row>) -> Result<()>) -> Result<Report> {
        let Self { pipeline, events, .. } = *self;
        let is_sent = self.sharing.is_some();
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
        let mut ledger = Ledger { pipeline, events, ids, outcomes, tell };
        let status = self.status.as_ref().map(|(uri, reach)| Mailbox::open(uri, reach)).transpose()?;
        match (&status, self.resume) {
            (Some(status), true) => ledger.resume(self.events, &brief, status)?,
            (Some(_), false) if self.is_trial => {}
            // Keys that may only put objects still serve a local run.
            (Some(status), false) if !is_sent => status.clear().unwrap_or_else(log::warn),
            (Some(status), false) => status.clear()?,
            (None, true) => return Err(needs_status()),
            (None, false) => {}
        }
        for nth in ledger.open().into_iter().filter(|_| is_sent) {
            let Event { fault: Some(fault), key, .. } = events.get(nth)? else { continue };
            ledger.settle(nth, Err(fault.within(format_args!("event `{key}`"))))?;
        }
        match &self.sharing {
            None => ledger.compute_here(&brief, status.as_ref())?,
            Some(sharing) => lots::send(&mut ledger, &brief, sharing, status.as_ref())?,
        }
        ledger.outcomes.report()
    }
}
