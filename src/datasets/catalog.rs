//! What an instance's stores hold. The stores are the only record.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::derived::Derivation;
use super::filling::Fetching;
use super::grid;
use super::instance::{Instance, STORE_FORMATS};
use super::period::Period;
use super::template::CLIMATOLOGY;
use crate::array::time::{Calendar, Time};
use crate::base::grants::Access;
use crate::base::{ErrorKind, Result, budget, error, unknown};
use crate::field::{Attr, Attrs, Dataset, Labelled};
use crate::io::appender::{self, Run};
use crate::io::zarr::Hierarchy;
use crate::io::{self, OpenOptions, Reach};

/// A record lists no more gaps than this.
const MOST_GAPS_SHOWN: usize = 1000;

/// A write that is unfinished for longer than this was killed.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Stored {
    pub dataset: Dataset,
    pub periods: Vec<Time>,
    pub(super) last_run: Option<Run>,
}

/// The root attributes by which a store says what it is.
pub fn identity(id: &str, title: &str, variable: &str, period_type: &str) -> Attrs {
    [("dataset_id", id), ("title", title), ("variable", variable), ("period_type", period_type)]
        .map(|(name, text)| (name.to_owned(), Attr::from(text)))
        .into()
}

impl Stored {
    /// The id of the last run that changed a value.
    pub(super) fn last_change(&self) -> String {
        let Some(run) = &self.last_run else { return String::new() };
        let is_idle = run.groups.values().all(|written| written.steps == 0);
        Fetching::of(run).and_then(|it| it.last_change).filter(|_| is_idle).unwrap_or_else(|| run.id.clone())
    }

    /// Changes whenever its values do.
    pub fn version(&self) -> String {
        format!("{} {}", self.last_change(), self.periods.len())
    }

    pub(super) fn derivation(&self) -> Option<Derivation> {
        serde_json::from_value(self.last_run.as_ref()?.slice.clone()).ok()
    }

    /// The first and last period of each stretch that it lacks.
    pub fn gaps(&self) -> Result<Vec<[Time; 2]>> {
        self.named_period().map_or(Ok(Vec::new()), |period| period.gaps(&self.periods))
    }

    /// How many periods its gaps hold.
    fn missing(&self) -> Result<usize> {
        self.gaps()?.into_iter().map(|[first, last]| Ok(self.period().range(first, last)?.len())).sum()
    }

    pub(super) fn shown_gaps(&self) -> Result<Vec<Value>> {
        let shown = |[start, end]: [Time; 2]| json!({"start": self.period().id(start), "end": self.period().id(end)});
        Ok(self.gaps()?.into_iter().take(MOST_GAPS_SHOWN).map(shown).collect())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.dataset.attrs.get(name)?.as_text()
    }

    pub(super) fn named_period(&self) -> Option<Period> {
        self.text("period_type")?.parse().ok()
    }

    /// Normals go by the first year of their base, and a bin of another length by its first day.
    pub fn period(&self) -> Period {
        let other = if self.text("period_type") == Some(CLIMATOLOGY) { Period::Yearly } else { Period::Daily };
        self.named_period().unwrap_or(other)
    }

    /// The ids of its first and last period.
    pub fn range(&self) -> [Option<String>; 2] {
        [self.periods.first(), self.periods.last()].map(|start| Some(self.period().id(*start?)))
    }

    /// The outer edges of its cells: west, south, east and north.
    pub fn bounds(&self) -> Result<[f64; 4]> {
        grid::bounds(&self.dataset)
    }
}

impl Instance {
    /// Does `read` again if it fails while a writer is changing the dataset's metadata, which takes a moment.
    pub fn between_writes<T>(&self, id: &str, read: impl Fn() -> Result<T>) -> Result<T> {
        let store = Reach::default().store(&self.store_of(id)?.into(), Access::Read)?;
        let last_run = || appender::last_run(&store).ok().flatten().map(|run| run.id);
        let start = Instant::now();
        loop {
            // Claiming a store finishes the write of a job that was killed. While its writer lives, the claim fails.
            if self.is_served.load(Ordering::Relaxed) && appender::is_unfinished(&*store)? {
                drop(self.claim(id));
            }
            let before = last_run();
            let outcome = read();
            let is_unfinished = outcome.is_err() && appender::is_unfinished(&*store)?;
            if outcome.is_ok() || !is_unfinished && last_run() == before {
                return outcome;
            }
            if start.elapsed() > LONGEST_WAIT {
                return outcome.map_err(|failure| failure.of_kind(ErrorKind::Busy));
            }
            budget::sleep(Duration::from_millis(10))?;
        }
    }

    pub(super) fn stored(&self, id: &str) -> Result<Option<Stored>> {
        self.between_writes(id, || self.stored_now(id))
    }

    /// The dataset's own store, if that has data.
    pub(super) fn own_hierarchy(&self, id: &str) -> Result<Option<Hierarchy>> {
        let path = self.store_of(id)?;
        if !path.join("zarr.json").is_file() && !path.join("snapshots").is_dir() {
            return Ok(None);
        }
        io::hierarchy_at(&path.into(), &Reach::default())
    }

    fn stored_now(&self, id: &str) -> Result<Option<Stored>> {
        let own = self.own_hierarchy(id)?;
        // First, so that values are never older than the version that they go by.
        let last_run = own.as_ref().map(|own| appender::last_run(&own.store)).transpose()?.flatten();
        let opened = own.map(|own| io::open(own.store.uri(), &OpenOptions::default()));
        let Some(dataset) = opened.map_or_else(|| self.inherited(id), |opened| opened.map(Some))? else {
            return Ok(None);
        };
        let dataset = dataset.quantities()?;
        let periods = dataset
            .coord("time")?
            .values()?
            .scalars()
            .map(|time| time.as_time(Calendar::Standard))
            .collect::<Result<_>>()?;
        Ok(Some(Stored { dataset, periods, last_run }))
    }

    pub fn require(&self, id: &str) -> Result<Stored> {
        let absent = match self.stored(id)? {
            Some(stored) => return Ok(stored),
            None if self.templates.contains_key(id) => {
                let start = if self.has_maker(id) { "" } else { " --start PERIOD" };
                let way_out = match self.fetched(id).is_some() || self.has_maker(id) {
                    true => format!("run `rhain datasets ingest {id}{start}`"),
                    false => "run the process that makes it".to_owned(),
                };
                error!("`{id}` has no data yet").help(way_out)
            }
            None => unknown("dataset", id, self.ids()?),
        };
        Err(absent.of_kind(ErrorKind::Absent))
    }

    /// Those of the templates, then those of the other stores.
    pub fn ids(&self) -> Result<Vec<String>> {
        let folders = Reach::default().store(&self.data_dir.as_path().into(), Access::Read)?.children("")?.folders;
        let stored = folders
            .iter()
            .filter_map(|name| {
                name.rsplit_once('.').filter(|(_, suffix)| STORE_FORMATS.contains(suffix)).map(|(id, _)| id)
            })
            .filter(|id| !self.templates.contains_key(*id) && self.store_of(id).is_ok());
        Ok(self.templates.keys().chain(self.faulty.keys()).cloned().chain(stored.map(str::to_owned)).collect())
    }

    /// Fails if a store that was written has lost its root, and so looks like none at all.
    fn check_not_lost(&self, id: &str) -> Result<()> {
        let path = self.store_of(id)?;
        let store = Reach::default().store(&path.as_path().into(), Access::Read)?;
        let was_written = path.is_dir() && appender::last_run(&store)?.is_some() && !appender::is_unfinished(&*store)?;
        match was_written && self.own_hierarchy(id)?.is_none() {
            true => Err(error!("the store of `{id}` has lost its zarr.json")
                .help("restore it from a backup, or remove the dataset and fetch it again")
                .of_kind(ErrorKind::Damaged)),
            false => Ok(()),
        }
    }

    /// How a dataset gets its data: `source`, `unported`, `maker` or `process`.
    pub fn origin_of(&self, id: &str) -> &'static str {
        match self.fetched(id) {
            Some(template) if self.unported(template).is_some() => "unported",
            Some(_) => "source",
            None if self.has_maker(id) => "maker",
            None => "process",
        }
    }

    /// A dataset's record. One that has only a template has no extent.
    pub fn describe(&self, id: &str) -> Result<Value> {
        let template = self.templates.get(id);
        self.check_not_lost(id)?;
        let stored = if template.is_some() { self.stored(id)? } else { Some(self.require(id)?) };
        let entry = self.template_entry(id);
        let made = stored.as_ref().and_then(Stored::derivation);
        let told = |attribute: &str, key: &str| {
            stored.as_ref().and_then(|stored| stored.text(attribute)).or(entry[key].as_str())
        };
        let variable = told("variable", "variable");
        let of_variable = |name: &str| stored.as_ref()?.dataset.variables.get(variable?)?.text_attr(name);
        // A template can say these of what is already stored.
        let meaning = |name: &str| entry[name].as_str().or(of_variable(name));
        let extent = |stored: &Stored| {
            let [xmin, ymin, xmax, ymax] = stored.bounds()?;
            let [start, end] = stored.range();
            Ok::<_, crate::base::Error>(json!({
                "spatial": {"xmin": xmin, "ymin": ymin, "xmax": xmax, "ymax": ymax},
                "temporal": {"start": start, "end": end},
            }))
        };
        Ok(json!({
            "dataset_id": id,
            "source_dataset_id": made.as_ref().and_then(|made| made.sources.keys().next()).map_or(id, String::as_str),
            "dataset_name": told("title", "name"),
            "short_name": entry["short_name"],
            "variable": variable,
            "period_type": told("period_type", "period_type"),
            "units": of_variable("units").or(entry["units"].as_str()),
            "standard_name": meaning("standard_name"),
            "cell_methods": meaning("cell_methods"),
            "resolution": entry["resolution"],
            "source": entry["source"],
            "source_url": entry["source_url"],
            "extent": stored.as_ref().map(extent).transpose()?,
            "periods": stored.as_ref().map_or(0, |stored| stored.periods.len()),
            "gaps": stored.as_ref().map_or(Ok(Vec::new()), Stored::shown_gaps)?,
            "missing_periods": stored.as_ref().map_or(Ok(0), Stored::missing)?,
            "last_updated": stored.as_ref().and_then(|stored| Some(&stored.last_run.as_ref()?.started)),
            "store": self.store_with_data(id).map(|path| path.display().to_string()),
            "published": stored.is_some() && !self.is_withheld(id),
            "derived_by": made.map(|made| made.process),
            "stale": stored.as_ref().map_or(Ok(false), |stored| self.changed_inputs(stored).map(|changed| !changed.is_empty()))?,
        }))
    }
}
