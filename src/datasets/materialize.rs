//! Fetching periods into a dataset's store.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::instance::Instance;
use super::source::Source;
use crate::base::{Context, Result, bail, error};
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

    /// Fetches the periods from `start` to `end` that the store lacks. With `overwrite`, the range replaces the store.
    pub fn ingest(&self, id: &str, start: &str, end: Option<&str>, overwrite: bool) -> Result<Value> {
        let template = self.template(id)?;
        let (source, period) = (Source::of(self, template)?, template.period);
        let first = period.first_in(start).map_err(|error| error.of_kind(crate::base::ErrorKind::Usage))?;
        let given = end
            .map(|end| period.last_in(end))
            .transpose()
            .map_err(|error| error.of_kind(crate::base::ErrorKind::Usage))?;
        if given.is_some_and(|last| last.micros() < first.micros()) {
            return Err(error!("the end comes before the start").of_kind(crate::base::ErrorKind::Usage));
        }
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
                bail!("the source has no data from {} to {}", period.id(first), period.id(last));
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
