//! A job under way: which of its items are read, and what they have given.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Value, json};

use super::gather::{Batch, Caller, Item};
use super::job::Job;
use crate::base::{Error, Result, log};
use crate::io::Uri;
use crate::io::appender::{Input, Part, Provenance, Request};

pub struct Work<'a> {
    pub job: &'a Job,
    pub caller: Caller<'a>,
    pub request: Request,
    pub dim: &'a str,
    pub scratch: &'a Path,
    pub provenance: Provenance,
    /// Those that are to be read. The fingerprint of each is in `provenance`.
    items: Vec<Item>,
    unchanged: Vec<(Item, Input)>,
    pub batches: Vec<Batch>,
    pub has_started: bool,
}

impl<'a> Work<'a> {
    pub fn new(
        job: &'a Job,
        caller: Caller<'a>,
        request: Request,
        dim: &'a str,
        scratch: &'a Path,
        mut provenance: Provenance,
        items: Vec<Item>,
    ) -> Result<Self> {
        let input =
            |item: &Item| Ok(Input { source: item.name(), fingerprint: job.fingerprint(item)?, ..Input::default() });
        provenance.run.inputs = job.each(&items, input)?;
        let (unchanged, batches) = Default::default();
        Ok(Self { job, caller, request, dim, scratch, provenance, items, unchanged, batches, has_started: false })
    }

    pub fn inputs(&self) -> &[Input] {
        &self.provenance.run.inputs
    }

    /// Those of all its items, read or not.
    pub fn sources(&self) -> HashSet<&String> {
        self.inputs().iter().chain(self.unchanged.iter().map(|(_, input)| input)).map(|input| &input.source).collect()
    }

    pub fn bad(&self) -> impl Iterator<Item = &(usize, Error)> {
        self.batches.iter().flat_map(|batch| &batch.bad)
    }

    /// Call this before any item is read.
    pub fn set_aside(&mut self, is_unchanged: &[bool]) {
        let pairs = std::mem::take(&mut self.items).into_iter().zip(std::mem::take(&mut self.provenance.run.inputs));
        for ((item, input), is_unchanged) in pairs.zip(is_unchanged) {
            if *is_unchanged {
                self.unchanged.push((item, input));
            } else {
                self.items.push(item);
                self.provenance.run.inputs.push(input);
            }
        }
    }

    /// Reads those of `sources` that were set aside, and tells whether there were any.
    pub fn take_up(&mut self, sources: &HashSet<String>) -> Result<bool> {
        let before = self.items.len();
        for (item, input) in self.unchanged.extract_if(.., |(_, input)| sources.contains(&input.source)) {
            self.items.push(item);
            self.provenance.run.inputs.push(input);
        }
        self.gather().map(|()| self.items.len() > before)
    }

    /// Has the plugin read the items that it has not read yet.
    pub fn gather(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.has_started, true) {
            self.caller.call("on_pipeline_start", Vec::new(), &[], &[], |_| Ok(()))?;
        }
        let size = self.job.options.get("pipeline_batch_size").as_u64().unwrap_or(1) as usize;
        let numbers = Vec::from_iter(self.batches.iter().map(|batch| batch.items.len()).sum()..self.items.len());
        let bar = self.request.shows_progress.then(|| log::progress(numbers.len(), "files opened"));
        let failure = std::sync::OnceLock::new();
        let of_items = |items: &&[usize]| {
            let mut batch = Batch::of(items);
            if failure.get().is_none() {
                self.caller.gather(&mut batch, &self.items).unwrap_or_else(|error| drop(failure.set(error)));
            }
            bar.iter().for_each(|bar| bar.inc(items.len() as u64));
            Ok(batch)
        };
        // What hooks compute for one file is not worth a fleet.
        let batches = crate::exec::spreading(None, || self.job.each(&Vec::from_iter(numbers.chunks(size)), of_items))?;
        let first = self.batches.len();
        self.batches.extend(batches);
        failure.into_inner().map_or(Ok(()), Err).and_then(|()| self.note_other_inputs(first))
    }

    /// Notes for each item the other files that hooks read for it, such as a table of gains, from the `first` batch on.
    fn note_other_inputs(&mut self, first: usize) -> Result<()> {
        let target = self.job.target.real().to_string();
        let is_in_target = |uri: &Uri| {
            uri.to_string().strip_prefix(&target).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        for (items, readings) in self.batches[first..].iter().flat_map(|batch| &batch.readings) {
            let own: HashSet<Uri> = items.iter().flat_map(|&nth| &self.items[nth].files).map(Uri::real).collect();
            // The target changes with every run, which is no reason to read an item again.
            let is_other = |uri: &Uri| !own.contains(uri) && !uri.is_within(self.scratch) && !is_in_target(uri);
            let others = readings.fingerprints(&self.job.reach, is_other)?;
            items.iter().for_each(|&nth| self.provenance.run.inputs[nth].also.extend(others.clone()));
        }
        Ok(())
    }

    /// What is to be recorded. An input that could not be read is read again by the next run.
    pub fn provenance_so_far(&self) -> Result<Provenance> {
        // With nothing stored, that is likelier a fault of the plugin than of every file.
        if self.bad().count() == self.items.len()
            && !self.items.is_empty()
            && self.request.mode == crate::io::appender::Mode::Create
        {
            return Err(crate::base::error!("no input could be read"));
        }
        let mut provenance = self.provenance.clone();
        self.bad().for_each(|(nth, _)| provenance.run.inputs[*nth].fingerprint = None);
        Ok(provenance)
    }

    /// Runs the closing hooks, and adds to the summary.
    pub fn finish(&self, failure: Option<&Error>, summary: &mut Value) {
        self.bad().for_each(|(_, cause)| log::warn(cause.clone().within("passed over")));
        for batch in self.batches.iter().filter(|batch| batch.started) {
            self.caller.finish(batch, &self.items, failure).unwrap_or_else(log::warn);
        }
        let bad = self.bad().map(|(nth, cause)| json!({"file": self.items[*nth].name(), "error": cause.to_string()}));
        let size_of = |item: &Item| {
            Ok(item.files.iter().filter_map(|file| self.job.reach.stat(file).ok()?).map(|stat| stat.size).sum::<u64>())
        };
        summary["files"] = json!(self.items.len() + self.unchanged.len());
        summary["files_unchanged"] = json!(self.unchanged.len());
        summary["bytes_read"] = json!(self.job.each(&self.items, size_of).map(|sizes| sizes.iter().sum::<u64>()).ok());
        summary["batches"] = json!(self.batches.len());
        summary["bad_files"] = bad.collect();
    }

    /// Reads every value, and takes out the items for which that fails. Tells whether there were any.
    pub fn drop_unreadable(&mut self) -> Result<bool> {
        let read = |plan: &crate::field::Plan| crate::exec::side_by_side(&[plan], |_| Ok(true)).map(drop);
        let probe = |(_, part): &(String, Part)| match part
            .dataset
            .variables
            .values()
            .chain(part.dataset.coords.values())
            .try_for_each(|variable| read(&variable.data))
        {
            Err(failure) if self.caller.passes_over(&failure) => Ok(Some(failure)),
            outcome => outcome.map(|()| None),
        };
        let before = self.bad().count();
        for batch in &mut self.batches {
            for (failure, (_, part)) in self.job.each(&batch.parts, probe)?.into_iter().zip(&batch.parts) {
                let newly: Vec<usize> =
                    part.inputs.iter().copied().filter(|nth| batch.bad.iter().all(|(known, _)| known != nth)).collect();
                batch.bad.extend(
                    failure.into_iter().flat_map(|failure| newly.iter().map(move |&nth| (nth, failure.clone()))),
                );
            }
            batch.parts.retain(|(_, part)| batch.bad.iter().all(|(nth, _)| !part.inputs.contains(nth)));
        }
        Ok(self.bad().count() > before)
    }
}
