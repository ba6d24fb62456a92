//! One run that fills a dataset from its source. It keeps the record by which the next knows what to fetch again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::catalog::Stored;
use super::instance::Instance;
use super::materialize::{commit, in_order, set_of};
use super::source::{Failures, Fetched, Order, Source};
use super::takeover::TAKEOVER;
use super::{comparison, grid};
use crate::array::time::{Calendar, Time};
use crate::base::recipe::{Recipe, WaysOn};
use crate::base::workspace::Workspace;
use crate::base::{Error, Result, Within, bail, error, log};
use crate::field::{Dataset, align};
use crate::io::appender::{self, Cube, Mode, Provenance, Run};
use crate::io::storage::{Fingerprints, has_asked_servers};
use crate::io::{self, OpenOptions, Reach, Uri};

/// An ingestion that began this many periods early, or more, began before the source's record does.
const MOST_AWAITED: usize = 32;

const WAY_TO_ACCEPT: &str = "add --accept-changes once";

/// A run's part of the record. A period is its start, in microseconds.
#[derive(Serialize, Deserialize)]
pub struct Fetching {
    source: Recipe,
    /// All periods that still await their final values.
    provisional: BTreeSet<i64>,
    /// The local files that this run read, and for which periods.
    files: Vec<(Fingerprints, Vec<i64>)>,
    /// Whether the source sent requests.
    is_remote: bool,
    /// The earliest period that an ingestion has asked for.
    asked_from: Option<i64>,
    /// The id of the last run before it that changed a value.
    pub last_change: Option<String>,
}

impl Fetching {
    pub fn of(run: &Run) -> Option<Self> {
        Self::deserialize(&run.slice).ok()
    }
}

pub struct Filling<'a> {
    instance: &'a Instance,
    pub source: &'a Source<'a>,
    /// As it was when the run began.
    pub stored: Option<Stored>,
    /// The recipes of now: of what shapes the values, and of what fetches them.
    recipes: [Recipe; 2],
    /// Those of the store. Format 1 has none.
    recorded: Option<[Recipe; 2]>,
    provisional: BTreeSet<i64>,
    files: HashMap<i64, Arc<Fingerprints>>,
    is_remote: bool,
    pub asked_from: Option<i64>,
    /// Whether nothing shows that a store of format 1 is on the scale of now.
    is_unproven: bool,
    is_taken_over: bool,
    /// What the store's record lacks.
    unrecorded: Vec<(Fingerprints, Vec<i64>)>,
    is_news: bool,
    last_change: Option<String>,
    /// The periods that are new or changed so far.
    pub written: usize,
}

impl<'a> Filling<'a> {
    pub fn new(instance: &'a Instance, source: &'a Source<'a>, stored: Option<Stored>) -> Result<Self> {
        let own = instance.own_hierarchy(&source.template.id)?.filter(|_| stored.is_some());
        let runs = own.map_or(Ok(Vec::new()), |own| appender::runs(&own.store))?;
        let mut filling = Self {
            instance,
            source,
            last_change: stored.as_ref().map(Stored::last_change),
            stored,
            recipes: [source.shaping()?, source.fetching()?],
            recorded: None,
            provisional: BTreeSet::new(),
            files: HashMap::new(),
            is_remote: false,
            asked_from: None,
            is_unproven: false,
            is_taken_over: runs.first().is_some_and(|run| run.plugin == TAKEOVER),
            unrecorded: Vec::new(),
            is_news: false,
            written: 0,
        };
        for (shaping, fetching) in runs.iter().filter_map(|run| run.recipe.clone().zip(Fetching::of(run))) {
            filling.recorded = Some([shaping, fetching.source]);
            filling.provisional = fetching.provisional;
            filling.is_remote = fetching.is_remote;
            filling.asked_from = fetching.asked_from;
            fetching
                .files
                .into_iter()
                .for_each(|(files, periods)| filling.set_files(instance.anchored(files), &periods));
        }
        // The templates came with the data, so their recipes are taken for those that made it.
        if filling.recorded.is_none() && filling.is_taken_over {
            (filling.recorded, filling.is_news) = (Some(filling.recipes.clone()), true);
        }
        filling.provisional.extend(filling.horizon(&[]));
        Ok(filling)
    }

    fn set_files(&mut self, files: Fingerprints, periods: &[i64]) {
        let files = Arc::new(files);
        self.files.extend(periods.iter().map(|period| (*period, files.clone())));
    }

    pub fn periods(&self) -> &[Time] {
        self.stored.as_ref().map_or(&[], |stored| &stored.periods)
    }

    /// The periods that are provisional once `coming` are stored too.
    pub fn horizon(&self, coming: &[Time]) -> BTreeSet<i64> {
        let count = self.source.template.provisional;
        let lasts = [self.periods(), coming].map(|all| all.iter().rev().take(count).map(|start| start.micros()));
        let newest = BTreeSet::from_iter(lasts.into_iter().flatten()).into_iter().rev().take(count);
        let from = self.source.template.forecast_from().map_or(i64::MAX, Time::micros);
        let forecast = self.periods().iter().chain(coming).map(|start| start.micros()).filter(|start| *start >= from);
        newest.chain(forecast).collect()
    }

    pub fn provisional(&self) -> Vec<Time> {
        self.periods().iter().copied().filter(|start| self.provisional.contains(&start.micros())).collect()
    }

    /// The stored periods whose local files have changed, by what those are now. One that is gone has not changed.
    fn by_changed_files(&self) -> Result<BTreeMap<Fingerprints, Vec<Time>>> {
        let mut current = HashMap::<&String, Option<String>>::new();
        let mut groups = BTreeMap::<Fingerprints, Vec<Time>>::new();
        for start in self.periods() {
            let mut changed = Fingerprints::new();
            for (place, then) in self.files.get(&start.micros()).into_iter().flat_map(|files| files.iter()) {
                if !current.contains_key(place) {
                    current.insert(place, Reach::default().fingerprint(&Uri::parse(place)?)?);
                }
                if current[place].is_some() && current[place] != *then {
                    changed.insert(place.clone(), current[place].clone());
                }
            }
            if !changed.is_empty() {
                groups.entry(changed).or_default().push(*start);
            }
        }
        Ok(groups)
    }

    pub fn outdated(&self) -> Result<Vec<Time>> {
        Ok(in_order(self.by_changed_files()?.values().map(Vec::as_slice)))
    }

    /// A file that a remote source reads for many periods may be a key. A new one must not cost the whole archive.
    pub fn excuse_settings(&mut self) -> Result<()> {
        if !self.is_remote {
            return Ok(());
        }
        for (changed, periods) in self.by_changed_files()? {
            let mut settled = periods.clone();
            settled.retain(|start| !self.provisional.contains(&start.micros()));
            if settled.len() > 2 && comparison::of_samples(self, &settled)? == Some(true) {
                for start in periods {
                    let mut files = Fingerprints::clone(&self.files[&start.micros()]);
                    files.extend(changed.clone());
                    self.note_files(files, &[start]);
                }
            }
        }
        Ok(())
    }

    /// Has the stored values of `periods` stand, whatever becomes of their files.
    pub fn forget_files(&mut self, periods: &[Time]) {
        self.note_files(Fingerprints::new(), periods);
    }

    fn note_files(&mut self, files: Fingerprints, periods: &[Time]) {
        let is_news = |period: &i64| self.files.get(period).map_or(!files.is_empty(), |known| **known != files);
        let periods: Vec<i64> = periods.iter().map(|start| start.micros()).filter(is_news).collect();
        if !periods.is_empty() {
            self.set_files(files.clone(), &periods);
            match self.unrecorded.last_mut().filter(|(last, _)| *last == files) {
                Some((_, earlier)) => earlier.extend(periods),
                None => self.unrecorded.push((files, periods)),
            }
            self.is_news = true;
        }
    }

    /// How the recipes of now differ from those of the store.
    pub fn changes(&self) -> [Vec<&str>; 2] {
        [0, 1].map(|nth| {
            self.recorded.as_ref().map_or(Vec::new(), |earlier| self.recipes[nth].changes_since(&earlier[nth]))
        })
    }

    /// Fails if what is fetched now would not be on the scale of what is stored, unless the user `accepts` that.
    pub fn check_recipes(&mut self, accepts: bool) -> Result<()> {
        let [shaping, fetching] = self.changes();
        let is_of_format_1 = self.stored.is_some() && self.recorded.is_none();
        if shaping.is_empty() && fetching.is_empty() && !is_of_format_1 {
            return Ok(());
        }
        let outdated = set_of(&self.outdated()?);
        let mut settled = self.periods().to_vec();
        settled.retain(|start| !outdated.contains(&start.micros()) && !self.provisional.contains(&start.micros()));
        if !accepts && is_of_format_1 {
            match comparison::of_samples(self, &settled)? {
                Some(false) => return Err(self.refusal(&["the source, a transform or `units` now gives other values"])),
                verdict => self.is_unproven = verdict.is_none(),
            }
        } else if !accepts {
            // A server is not asked for its whole record again, and a sample proves too little.
            let may_be_same = shaping.is_empty() && !self.is_remote;
            if !may_be_same || !settled.is_empty() && comparison::of_all(self, &settled)? != Some(true) {
                return Err(self.refusal(&[shaping, fetching].concat()));
            }
        }
        self.is_news |= !self.is_unproven;
        Ok(())
    }

    fn refusal(&self, changes: &[&str]) -> Error {
        let ways = WaysOn { redo: &format!("run `{}`", self.command_to_redo()), accept: WAY_TO_ACCEPT };
        ways.refusal("the stored periods", changes)
    }

    /// The periods before the first stored one that an ingestion asked for in vain, if they are few.
    pub fn awaited(&self) -> Result<Vec<Time>> {
        let (Some(asked), Some(first), true) = (self.asked_from, self.periods().first(), self.source.is_plugin())
        else {
            return Ok(Vec::new());
        };
        let period = self.source.template.period;
        let mut awaited = vec![Time::new(asked, Calendar::Standard)];
        for nth in 0..MOST_AWAITED {
            if awaited[nth].micros() >= first.micros() {
                return Ok(awaited[..nth].to_vec());
            }
            awaited.push(period.next(awaited[nth])?);
        }
        Ok(Vec::new())
    }

    fn command_to_redo(&self) -> String {
        let template = self.source.template;
        let start = self.periods().first().map(|start| template.period.id(*start)).unwrap_or_default();
        format!("rhain datasets ingest {} --start {start} --overwrite", template.id)
    }

    /// A built-in source once left out the cells on the extent's border. A store that is cut so goes on as it is.
    pub(super) fn on_stored_grid(&self, mut dataset: Dataset) -> Result<Dataset> {
        // The Open Climate Service may have stored the rows in the other order.
        if let Some(stored) = self.stored.as_ref().filter(|_| self.is_taken_over) {
            dataset = align::onto_except(&stored.dataset, &dataset, Some("time")).unwrap_or(dataset);
        }
        let Some(stored) = self.stored.as_ref().filter(|_| self.source.is_built_in()) else { return Ok(dataset) };
        let Some(trimmed) = grid::trimmed_to(&dataset, &stored.dataset)? else { return Ok(dataset) };
        let [ours, theirs] = [stored.bounds()?, grid::bounds(&dataset)?];
        if ours.iter().zip(theirs).any(|(a, b)| (a - b).abs() > 1e-4) {
            let warning = error!("the store covers {ours:?}, and the extent's cells are {theirs:?}; it stays as it is");
            log::warn(warning.help(format_args!("to move to those, run `{}`", self.command_to_redo())));
        }
        Ok(trimmed)
    }

    /// Notes what has come, and gives it as the parts of a write.
    fn take(&mut self, batch: Vec<Fetched>, horizon: &BTreeSet<i64>) -> Vec<(String, Dataset)> {
        let mut parts = Vec::new();
        for Fetched { name, dataset, periods, files } in batch {
            for period in periods.iter().map(|start| start.micros()) {
                self.is_news |= if horizon.contains(&period) {
                    self.provisional.insert(period)
                } else {
                    self.provisional.remove(&period)
                };
            }
            self.note_files(files, &periods);
            parts.push((name, dataset));
        }
        parts
    }

    fn commit(&mut self, cube: &Cube, mode: Mode, parts: Vec<(String, Dataset)>) -> Result<()> {
        // Format 1 relabelled a source's values with the template's units.
        if self.is_unproven && self.source.has_converted.load(Ordering::Relaxed) {
            return Err(self.refusal(&["the template's `units` now convert the source's values"]));
        }
        let portable = |(files, periods)| (self.instance.portable(files), periods);
        let mut provenance = Provenance::of(&self.source.template.id);
        provenance.is_news = std::mem::take(&mut self.is_news);
        provenance.run.recipe = Some(self.recipes[0].clone());
        provenance.run.slice = json!(Fetching {
            source: self.recipes[1].clone(),
            provisional: self.provisional.clone(),
            files: std::mem::take(&mut self.unrecorded).into_iter().map(portable).collect::<Vec<_>>(),
            asked_from: self.asked_from,
            is_remote: self.is_remote || has_asked_servers(),
            last_change: self.last_change.clone(),
        });
        let fitted =
            |(name, dataset)| Ok((name, if mode == Mode::Update { self.on_stored_grid(dataset)? } else { dataset }));
        let written = commit(cube, mode, parts.into_iter().map(fitted).collect::<Result<_>>()?, &provenance)?;
        if written > 0 {
            self.last_change = Some(provenance.run.id);
        }
        self.written += written;
        Ok(())
    }

    /// Records what no write has, such as a change that was accepted.
    pub fn finish(&mut self, cube: &Cube) -> Result<()> {
        if self.is_news && self.stored.is_some() { self.commit(cube, Mode::Update, Vec::new()) } else { Ok(()) }
    }

    /// Puts each period in its place.
    pub fn add(&mut self, cube: &Cube, order: &Order) -> Result<Failures> {
        let horizon = self.horizon(order.periods);
        self.source.fetch(order, &mut |batch| {
            let parts = self.take(batch, &horizon);
            self.commit(cube, Mode::Update, parts)
        })
    }

    /// Fetches into a draft beside the store, which takes it by `mode` only once all of it is there. It must not lose
    /// the periods that are to be `kept`, or mix them with another scale, unless the user `accepts` that.
    pub fn fetch_anew(
        &mut self,
        cube: &Cube,
        periods: &[Time],
        mode: Mode,
        kept: &[Time],
        accepts: bool,
    ) -> Result<()> {
        let folder = Workspace::inside(&self.instance.data_dir).within(|| self.instance.data_dir.display())?;
        let place = Uri::from(folder.path().join("draft.zarr"));
        let mut lacking = set_of(kept);
        if mode == Mode::Overwrite {
            self.stored = None;
            self.provisional.clear();
        }
        let horizon = self.horizon(periods);
        let draft = Cube::open(&place, &Reach::default(), false)?;
        let mut count = 0;
        self.source.fetch(&Order { periods, is_again: true, may_fail: &|_| false }, &mut |batch| {
            batch.iter().flat_map(|fetched| &fetched.periods).for_each(|start| _ = lacking.remove(&start.micros()));
            count += commit(&draft, Mode::Update, self.take(batch, &horizon), &Provenance::of("draft"))?;
            Ok(())
        })?;
        if count == 0 {
            bail!("the source gave no data");
        }
        if mode == Mode::Update && !lacking.is_empty() {
            self.check_recipes(accepts)?;
        } else if !lacking.is_empty() && !accepts {
            let lost = Vec::from_iter(kept.iter().copied().filter(|start| lacking.contains(&start.micros())));
            let error = error!(
                "the source no longer has {}, which the store holds",
                self.source.template.period.listing(&lost)
            );
            return Err(error.help(format_args!("to lose them all the same, {WAY_TO_ACCEPT}")));
        }
        self.is_news |= self.changes().iter().any(|changes| !changes.is_empty());
        self.commit(cube, mode, vec![("the new data".to_owned(), io::open(&place, &OpenOptions::default())?)])
    }
}
