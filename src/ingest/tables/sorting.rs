//! What becomes of each input's rows: whether they are added, take the place of others, or are there already.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use crate::base::{Error, Result, error};
use crate::ingest::past::content_of;
use crate::ingest::rows::Staged;
use crate::ingest::versions::Version;
use crate::ingest::work::Work;
use crate::io::appender::tables::{Planned, Rows, Segment, Tables};
use crate::io::appender::{Mode, OldSteps, contested, expanded, has_number};

pub struct Sorting<'a> {
    /// Every stored file, as it is to be.
    pub files: IndexMap<String, Planned>,
    /// The rows for new files, each with the number of its batch.
    pub fresh: Vec<(usize, &'a Staged, Segment)>,
    /// Those, and the rows that take the place of others.
    pub added: Vec<&'a Staged>,
    pub conflicts: Vec<String>,
    pub passed_over: HashSet<usize>,
    pub rows_removed: u64,
}

/// What two segments share if they may be the same rows.
#[derive(PartialEq, Eq, Hash)]
enum Tie<'a> {
    Step(&'a str, i64),
    Family(String),
    /// Equal rows are a second delivery only if they say when they are from.
    Digest(&'a str),
    Identity(&'a str),
}

struct Entry<'a> {
    group: &'a str,
    segment: &'a Segment,
    version: Option<Version>,
    /// If it is of this run: its number among those, and its input's.
    staged: Option<(usize, usize)>,
    /// The stored entry whose place it has.
    place: Option<usize>,
    is_live: bool,
}

impl<'a> Entry<'a> {
    fn ties(&self) -> Vec<Tie<'a>> {
        let Segment { grid, range, digest, identity, .. } = self.segment;
        match grid {
            Some((steps, grid)) => expanded(steps).map(|step| Tie::Step(grid, step)).collect(),
            None => {
                let family = self.version.as_ref().map(|version| Tie::Family(version.family.clone()));
                [family, range.as_ref().map(|_| Tie::Digest(digest)), identity.as_deref().map(Tie::Identity)]
                    .into_iter()
                    .flatten()
                    .collect()
            }
        }
    }

    fn covers(&self, other: &Self) -> bool {
        let steps =
            |entry: &Self| entry.segment.grid.iter().flat_map(|(steps, _)| expanded(steps)).collect::<HashSet<i64>>();
        steps(self).is_superset(&steps(other))
    }
}

/// Whether `old` rows give way to those that their source has `now`. One such as latest.csv is used again for later times.
fn is_corrected(old: &Segment, now: &[&Segment], choice: OldSteps) -> Result<bool> {
    let ranges = || now.iter().filter_map(|segment| segment.range.as_ref());
    let (first, last) = (ranges().map(|[first, _]| first).min(), ranges().map(|[_, last]| last).max());
    let Some(([start, end], (first, last))) = old.range.as_ref().zip(first.zip(last)) else { return Ok(true) };
    match (end < first || last < start, choice) {
        _ if has_number(&old.source) || choice == OldSteps::Drop => Ok(true),
        (true, _) => Ok(false),
        (false, _) if start < first => Err(error!("{} no longer has its rows from {start} on, and has later ones again", old.source)
            .help("to replace all its rows, add --option drop_old_steps=true; to keep each delivery, give each a name of its own")),
        (false, _) => Ok(true),
    }
}

struct Sorter<'a> {
    work: &'a Work<'a>,
    entries: Vec<Entry<'a>>,
    present: HashSet<&'a String>,
    /// The inputs that disagree with others, and why.
    conflicts: Vec<(Vec<usize>, Error)>,
}

impl Sorter<'_> {
    /// Takes out the stored rows of the inputs that were read, and gives their places to the new ones.
    fn retire(&mut self, read: &HashMap<&String, usize>) {
        let mut new = HashMap::<&String, Vec<usize>>::new();
        for (nth, entry) in self.entries.iter().enumerate().filter(|(_, entry)| entry.staged.is_some()) {
            new.entry(&entry.segment.source).or_default().push(nth);
        }
        for old in 0..self.entries.len() {
            let Entry { segment, group, staged: None, .. } = self.entries[old] else { continue };
            let Some(input) = read.get(&segment.source) else { continue };
            let own = new.get(&segment.source).map_or(&[][..], Vec::as_slice);
            let now = Vec::from_iter(own.iter().map(|nth| self.entries[*nth].segment));
            match is_corrected(segment, &now, self.work.job.options.old_steps()) {
                Ok(is_corrected) => self.entries[old].is_live = !is_corrected,
                Err(refusal) => self.conflicts.push((vec![*input], refusal)),
            }
            let heir = own.iter().find(|nth| self.entries[**nth].group == group && self.entries[**nth].place.is_none());
            if let Some(&heir) = heir.filter(|_| !self.entries[old].is_live) {
                self.entries[heir].place = Some(old);
            }
        }
    }

    /// Takes out the rows of which one of `sources` is a newer version, though that may have no row, or be deleted.
    fn drop_outdated<'s>(&mut self, sources: impl Iterator<Item = &'s String>) {
        let Some(versions) = self.work.caller.versions else { return };
        let mut newest = HashMap::<String, Version>::new();
        for version in sources.filter_map(|source| versions.of_source(source).ok()) {
            if newest.get(&version.family).is_none_or(|other| version.against(other).is_gt()) {
                newest.insert(version.family.clone(), version);
            }
        }
        for entry in self.entries.iter_mut().filter(|entry| entry.segment.grid.is_none()) {
            let is_outdated = |own: &Version| newest.get(&own.family).is_some_and(|other| own.against(other).is_lt());
            entry.is_live &= !entry.version.as_ref().is_some_and(is_outdated);
        }
    }

    /// Whether `new` takes the place of its `rival`. `None` if they disagree, and nothing says which is right.
    fn wins(&self, new: &Entry, rival: &Entry) -> Option<bool> {
        let mode = self.work.request.mode;
        let is_left_over =
            rival.staged.is_none() && (mode == Mode::Force || !self.present.contains(&rival.segment.source));
        match new.version.as_ref().zip(rival.version.as_ref()).map(|(new, rival)| new.against(rival)) {
            Some(order) if order.is_lt() => rival.covers(new).then_some(false),
            _ if mode == Mode::Resume && rival.staged.is_none() => rival.covers(new).then_some(false),
            Some(order) if order.is_gt() => new.covers(rival).then_some(true),
            _ if is_left_over => new.covers(rival).then_some(true),
            _ => (new.segment.digest == rival.segment.digest).then_some(false),
        }
    }

    fn set_against_rivals(&mut self) {
        let mut holders = HashMap::<(&str, Tie), Vec<usize>>::new();
        for nth in 0..self.entries.len() {
            let entry = &self.entries[nth];
            let ties = Vec::from_iter(entry.ties().into_iter().map(|tie| (entry.group, tie)));
            let mut rivals = Vec::from_iter(
                ties.iter().filter_map(|tie| holders.get(tie)).flatten().copied().filter(|_| entry.staged.is_some()),
            );
            // The several tables of one input are no rivals, unless they have the same step.
            rivals.retain(|it| {
                self.entries[*it].is_live
                    && (entry.segment.grid.is_some() || self.entries[*it].segment.source != entry.segment.source)
            });
            rivals.sort_unstable();
            rivals.dedup();
            let verdicts = Vec::from_iter(rivals.iter().map(|rival| self.wins(entry, &self.entries[*rival])));
            if let Some(rival) = verdicts.iter().position(Option::is_none).map(|at| &self.entries[rivals[at]]) {
                let error = error!(
                    "{} and {} have rows for the same times, and differ",
                    entry.segment.source, rival.segment.source
                );
                let inputs = [entry, rival].into_iter().filter_map(|it| Some(it.staged?.1)).collect();
                self.conflicts.push((inputs, contested(error)));
                self.entries[nth].is_live = false;
            } else if verdicts.contains(&Some(false)) {
                self.entries[nth].is_live = false;
            } else {
                for rival in rivals {
                    self.entries[rival].is_live = false;
                    self.entries[nth].place = self.entries[nth].place.or(self.entries[rival].place);
                }
            }
            ties.into_iter().for_each(|tie| holders.entry(tie).or_default().push(nth));
        }
    }
}

impl<'a> Sorting<'a> {
    pub fn of(work: &'a Work, tables: &Tables) -> Result<Self> {
        let staged =
            work.batches.iter().enumerate().flat_map(|(nth, batch)| batch.staged.iter().map(move |it| (nth, it)));
        let described = |(batch, staged): (usize, &'a Staged)| {
            let input = &work.inputs()[staged.input];
            let identity =
                input.fingerprint.as_ref().filter(|_| !input.source.contains("://")).map(|it| content_of(it).join(" "));
            (
                batch,
                staged,
                Segment {
                    source: input.source.clone(),
                    run: work.provenance.run.id.clone(),
                    identity,
                    ..staged.segment.clone()
                },
            )
        };
        let new = Vec::from_iter(staged.map(described));
        let mut files: IndexMap<String, Planned> =
            tables.holdings.files.keys().map(|name| (name.clone(), tables.planned(name))).collect();
        let stored = || {
            tables
                .holdings
                .files
                .values()
                .flat_map(|file| file.segments.iter().map(move |segment| (&file.group, segment)))
        };
        let version_of = |segment: &Segment| work.caller.versions?.of_source(&segment.source).ok();
        let mut passed_over: HashSet<usize> = work.bad().map(|(nth, _)| *nth).collect();
        let mut conflicts = Vec::new();
        let entries = loop {
            let old = stored().enumerate().map(|(nth, (group, segment))| (group, segment, None, Some(nth)));
            let given = new.iter().enumerate().filter(|(_, (_, staged, _))| !passed_over.contains(&staged.input));
            let given =
                given.map(|(nth, (_, staged, segment))| (&staged.group, segment, Some((nth, staged.input)), None));
            let entries = old.chain(given).map(|(group, segment, staged, place)| Entry {
                group,
                segment,
                version: version_of(segment),
                staged,
                place,
                is_live: true,
            });
            let mut sorter =
                Sorter { work, entries: entries.collect(), present: work.sources(), conflicts: Vec::new() };
            let read =
                work.inputs().iter().map(|input| &input.source).zip(0..).filter(|(_, nth)| !passed_over.contains(nth));
            let read: HashMap<&String, usize> = read.collect();
            sorter.retire(&read);
            sorter.set_against_rivals();
            if work.request.mode == Mode::Update {
                let recorded = tables.runs.iter().flat_map(|run| &run.inputs).map(|input| &input.source);
                let heeded = recorded.filter(|_| !work.job.options.is_set("force_reingest"));
                sorter.drop_outdated(heeded.chain(read.into_keys()));
            }
            match sorter.conflicts.first() {
                None => break sorter.entries,
                Some((_, refusal)) if !work.caller.skips_bad => return Err(refusal.clone()),
                Some(_) => {}
            }
            for (inputs, refusal) in sorter.conflicts {
                passed_over.extend(inputs);
                conflicts.push(refusal.to_string());
            }
        };

        let mut heirs = HashMap::new();
        let (mut fresh, mut added) = (Vec::new(), Vec::new());
        for entry in entries.iter().filter(|entry| entry.is_live) {
            let Some((number, _)) = entry.staged else { continue };
            let (batch, staged, _) = new[number];
            added.push(staged);
            match entry.place.filter(|place| !heirs.contains_key(place)) {
                Some(place) => drop(heirs.insert(place, (entry.segment, staged))),
                None => fresh.push((batch, staged, entry.segment.clone())),
            }
        }
        let (mut nth, mut rows_removed) = (0, 0);
        for file in files.values_mut() {
            file.segments.retain_mut(|(segment, rows)| {
                nth += 1;
                let Some((heir, staged)) = heirs.get(&(nth - 1)) else {
                    rows_removed += if entries[nth - 1].is_live { 0 } else { segment.rows };
                    return entries[nth - 1].is_live;
                };
                let is_same = heir.digest == segment.digest;
                rows_removed += if is_same { 0 } else { segment.rows };
                let run = if is_same { &segment.run } else { &heir.run }.clone();
                (*segment, *rows) = (Segment { run, ..(*heir).clone() }, Rows::New(staged.path.clone()));
                true
            });
        }
        Ok(Self { files, fresh, added, conflicts, passed_over, rows_removed })
    }
}
