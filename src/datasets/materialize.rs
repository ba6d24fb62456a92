//! Fetching periods into a dataset's store.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::instance::Instance;
use super::source::Source;
use crate::base::{Context, ErrorKind, Result, bail, error};
use crate::cube::{Content, Cube, Mode, Part, Provenance, Request};
use crate::field::Dataset;
use crate::field::time::Time;
use crate::io::{self, OpenOptions, Reach};

/// Writes `parts` in one commit, and gives the number of periods that are new or changed.
pub fn commit(cube: &Cube, mode: Mode, parts: Vec<(String, Dataset)>, provenance: &Provenance) -> Result<usize> {
    let parts = parts.into_iter().map(|(name, dataset)| Part { name, dataset, inputs: Vec::new() }).collect();
    let content = Content { group: String::new(), dim: Some("time".to_owned()), parts };
    Ok(cube
        .write(&Request { mode, ..Request::default() }, &[content], provenance)?
        .iter()
        .map(|outcome| outcome.steps_written)
        .sum())
}

impl Instance {
    /// Takes the dataset's store, so that nothing else writes it.
    pub(super) fn claim(&self, id: &str) -> Result<Cube> {
        std::fs::create_dir_all(&self.data_dir).within(|| self.data_dir.display())?;
        Cube::open(&self.store_of(id)?.into(), &Reach::default(), false)
    }

    /// Puts each of `periods` in its place. Gives how many are new or changed.
    pub(super) fn add(&self, cube: &Cube, source: &Source, periods: &[Time], is_again: bool) -> Result<usize> {
        let mut written = 0;
        source.fetch(periods, is_again, &mut |parts| {
            commit(cube, Mode::Update, parts, &Provenance::of(&source.template.id)).map(|steps| written += steps)
        })?;
        Ok(written)
    }

    /// Fetches into a draft beside the store, which takes it by `mode` only once all of it is there.
    pub(super) fn fetch_anew(&self, cube: &Cube, source: &Source, periods: &[Time], mode: Mode) -> Result<usize> {
        let (id, draft) = (&source.template.id, self.data_dir.join(format!(".{}.draft", source.template.id)));
        let discard =
            || if draft.exists() { std::fs::remove_dir_all(&draft).within(|| draft.display()) } else { Ok(()) };
        let build = || {
            if self.add(&Cube::open(&draft.as_path().into(), &Reach::default(), false)?, source, periods, true)? == 0 {
                bail!("the source gave no data");
            }
            let whole = io::open(&draft.as_path().into(), &OpenOptions::default())?;
            commit(cube, mode, vec![("the new data".to_owned(), whole)], &Provenance::of(id))
        };
        let built = discard().and_then(|()| build());
        discard().and(built)
    }

    /// The first and last period of a range that a user asks of a template. No script runs.
    pub fn asked_range(&self, id: &str, start: &str, end: Option<&str>) -> Result<(Time, Option<Time>)> {
        let template = self.template(id)?;
        let read = || {
            let first = template.period.first_in(start).within(|| "start")?;
            let last = end.map(|end| template.period.last_in(end)).transpose().within(|| "end")?;
            if last.is_some_and(|last| last.micros() < first.micros()) {
                bail!("the end comes before the start");
            }
            self.extent_for(template).map(|_| (first, last))
        };
        read().map_err(|error| error.of_kind(ErrorKind::Usage))
    }

    /// Fetches the periods from `start` to `end` that the store lacks. With `overwrite`, the range replaces the store.
    pub fn ingest(&self, id: &str, start: &str, end: Option<&str>, overwrite: bool) -> Result<Value> {
        let template = self.template(id)?;
        let (source, period) = (Source::of(self, template)?, template.period);
        // On the command line, an extent that does not fit is a failure of the run, not of its usage.
        self.extent_for(template).within(|| format!("dataset `{id}`"))?;
        let (first, given) = self.asked_range(id, start, end)?;
        let work = || {
            let (cube, last) =
                (self.claim(id)?, given.map_or_else(|| source.latest(period.start_of(Time::now())?), Ok)?);
            let offered = source.periods(first, last)?;
            let stored: HashSet<i64> = self
                .stored(id)?
                .filter(|_| !overwrite)
                .iter()
                .flat_map(|stored| &stored.periods)
                .map(|start| start.micros())
                .collect();
            let lacking: Vec<Time> =
                offered.iter().copied().filter(|start| !stored.contains(&start.micros())).collect();
            let written = if overwrite {
                self.fetch_anew(&cube, &source, &lacking, Mode::Overwrite)?
            } else {
                self.add(&cube, &source, &lacking, false)?
            };
            if written == 0 && lacking.len() == offered.len() {
                let error = error!("the source has no data from {} to {}", period.id(first), period.id(last));
                return Err(error.of_kind(ErrorKind::NoData));
            }
            Ok(json!({
                "status": "completed",
                "periods_written": written,
                "periods_kept": offered.len() - lacking.len(),
                "dataset": self.describe(id)?,
            }))
        };
        work().within(|| format!("dataset `{id}`"))
    }
}
