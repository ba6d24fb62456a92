//! Fetching periods into a dataset's store.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::filling::Filling;
use super::instance::Instance;
use super::source::{Order, Source};
use crate::array::time::Time;
use crate::base::{ErrorKind, Result, Within, bail, error, log};
use crate::field::Dataset;
use crate::io::Reach;
use crate::io::appender::{Content, Cube, Mode, Part, Provenance, Request};

/// What an ingestion does with what is stored.
#[derive(Clone, Copy, Default)]
pub struct Ingesting {
    pub overwrites: bool,
    /// Whether it adds to periods that another recipe made, or overwrites those that the source no longer has.
    pub accepts_changes: bool,
}

/// Each once, in order.
pub fn in_order<'a>(lists: impl IntoIterator<Item = &'a [Time]>) -> Vec<Time> {
    let mut all: Vec<Time> = lists.into_iter().flatten().copied().collect();
    all.sort_by_key(|start| start.micros());
    all.dedup();
    all
}

pub fn set_of(periods: &[Time]) -> HashSet<i64> {
    periods.iter().map(|start| start.micros()).collect()
}

/// Writes `parts` in one commit, and gives the number of periods that are new or changed.
pub fn commit(cube: &Cube, mode: Mode, parts: Vec<(String, Dataset)>, provenance: &Provenance) -> Result<usize> {
    let parts: Vec<Part> =
        parts.into_iter().map(|(name, dataset)| Part { name, dataset, inputs: Vec::new() }).collect();
    let content = (!parts.is_empty()).then(|| Content { group: String::new(), dim: Some("time".to_owned()), parts });
    Ok(cube
        .write(&Request { mode, ..Request::default() }, content.as_slice(), provenance)?
        .iter()
        .map(|outcome| outcome.steps_written)
        .sum())
}

impl Instance {
    /// Takes the dataset's store, so that nothing else writes it.
    pub(super) fn claim(&self, id: &str) -> Result<Cube> {
        self.check_writable()?;
        std::fs::create_dir_all(&self.data_dir).within(|| self.data_dir.display())?;
        let cube = Cube::open(&self.store_of(id)?.into(), &Reach::default(), false)?;
        self.take_over(id, &cube).map(|()| cube)
    }

    /// The first and last period of a range that a user asks of a template. No script runs.
    pub fn asked_range(&self, id: &str, start: Option<&str>, end: Option<&str>) -> Result<(Time, Option<Time>)> {
        let template = self.template(id)?;
        if template.ingestion.is_none() {
            return Err(template.lack_of_source());
        }
        let read = || {
            let first = match (start, template.forecast_from()) {
                (Some(start), _) => template.period.first_in(start).within(|| "start")?,
                (None, Some(today)) => today,
                (None, None) => {
                    return Err(error!("a start is needed").help("give the first period, as in --start 2024-01"));
                }
            };
            let last = end.map(|end| template.period.last_in(end)).transpose().within(|| "end")?;
            if last.is_some_and(|last| last.micros() < first.micros()) {
                bail!("the end comes before the start");
            }
            self.extent_for(template).map(|_| (first, last))
        };
        read().map_err(|error| error.of_kind(ErrorKind::Usage))
    }

    /// Whether a dataset's template says which process makes it, and how.
    pub fn has_maker(&self, id: &str) -> bool {
        self.templates.get(id).is_some_and(|template| template.maker().is_some())
    }

    /// Fetches the periods from `start` to `end` that the store lacks, or whose files have changed. A dataset that a
    /// process makes is made.
    pub fn ingest(self: &Arc<Self>, id: &str, start: Option<&str>, end: Option<&str>, how: Ingesting) -> Result<Value> {
        self.recording(id, "ingestion", || match self.template(id)?.maker() {
            Some(_) if start.or(end).is_some() => {
                Err(error!("`{id}` takes no start or end: its template's `arguments` say how it is made")
                    .of_kind(ErrorKind::Usage))
            }
            Some((process, arguments)) => {
                let output = ("output_dataset_id".to_owned(), id.into());
                self.run_process(process, arguments.clone().into_iter().chain([output]).collect(), &[])?;
                let written = self.require(id)?.periods.len();
                Ok(json!({"status": "completed", "periods_written": written, "dataset": self.describe(id)?}))
            }
            None => self.fetch_range(id, start, end, how),
        })
    }

    fn fetch_range(&self, id: &str, start: Option<&str>, end: Option<&str>, how: Ingesting) -> Result<Value> {
        let template = self.template(id)?;
        let source = Source::of(self, template)?;
        // On the command line, an extent that does not fit is a failure of the run, not of its usage.
        self.extent_for(template).within(|| format!("dataset `{id}`"))?;
        let (first, given) = self.asked_range(id, start, end)?;
        let work = || {
            let cube = self.claim(id)?;
            let last = given.map_or_else(|| source.latest(template.default_end()?), Ok)?;
            self.fill_range(&cube, &source, [first, last], how)
        };
        work().within(|| format!("dataset `{id}`"))
    }

    fn fill_range(&self, cube: &Cube, source: &Source, [first, last]: [Time; 2], how: Ingesting) -> Result<Value> {
        let id = &source.template.id;
        let period = source.template.period;
        let offered = source.periods(first, last)?;
        let mut filling = Filling::new(self, source, self.stored(id)?)?;
        let mut kept = HashSet::new();
        if how.overwrites {
            let is_asked = |start: &Time| (first.micros()..=last.micros()).contains(&start.micros());
            let held: Vec<Time> = filling.periods().iter().copied().filter(is_asked).collect();
            filling.asked_from = Some(first.micros());
            filling.fetch_anew(cube, &offered, Mode::Overwrite, &held, how.accepts_changes)?;
        } else {
            filling.asked_from = filling.asked_from.into_iter().chain([first.micros()]).min();
            filling.check_recipes(how.accepts_changes)?;
            filling.excuse_settings()?;
            let mut outdated = filling.outdated()?;
            // There may be a newer forecast.
            outdated.extend(source.template.forecast_from().map(|_| filling.provisional()).unwrap_or_default());
            kept = &(&set_of(filling.periods()) & &set_of(&offered)) - &set_of(&outdated);
            let lacking: Vec<Time> = offered.iter().copied().filter(|start| !kept.contains(&start.micros())).collect();
            // Those that later ones now follow have their final values.
            let horizon = filling.horizon(&lacking);
            let mut settling = filling.provisional();
            settling.retain(|start| !lacking.is_empty() && !horizon.contains(&start.micros()));
            let spare = &set_of(&settling) - &set_of(&lacking);
            let order = Order {
                periods: &in_order([&lacking[..], &settling]),
                is_again: !settling.is_empty() || !outdated.is_empty(),
                may_fail: &|start| spare.contains(&start.micros()),
            };
            filling.add(cube, &order)?.into_iter().for_each(|(_, failure)| log::warn(failure));
            filling.finish(cube)?;
        }
        let held = self.stored(id)?.map(|stored| set_of(&stored.periods)).unwrap_or_default();
        if !offered.iter().any(|start| held.contains(&start.micros())) {
            let error = error!("the source has no data from {} to {}", period.id(first), period.id(last));
            return Err(error.of_kind(ErrorKind::NoData));
        }
        let newest = offered.last().copied().unwrap_or(last);
        let mut absent =
            period.range(source.template.first.filter(|it| it.micros() > first.micros()).unwrap_or(first), newest)?;
        absent.retain(|start| !held.contains(&start.micros()));
        if !absent.is_empty() {
            log::warn(error!("dataset `{id}`: the source lacks {}", period.listing(&absent)));
        }
        Ok(json!({
            "status": "completed",
            "periods_written": filling.written,
            "periods_kept": kept.len(),
            "dataset": self.describe(id)?,
        }))
    }
}
