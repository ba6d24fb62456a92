//! A collection's `uris`, and the granules that hold given times. A name only says where to look: times are the files' own.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::sources::Sources;
use super::times::Times;
use crate::array::time::usual_step;
use crate::array::time::{Calendar, Date, NOT_A_TIME, Time};
use crate::base::grants::Access;
use crate::base::{ErrorKind, Result, Within, bail, budget, error, listing, pool};
use crate::events::config::{Collection, Config, DatedName, Location};
use crate::field::Dataset;
use crate::field::combine::{self, Part};
use crate::io::{self, Uri};

#[derive(Clone)]
struct Granule {
    uri: Arc<Uri>,
    /// Its first and last time, as they are stored.
    first: i64,
    last: i64,
    times: Arc<[i64]>,
    step: Option<i64>,
    calendar: Calendar,
}

/// The granules of all globs.
struct Listed {
    /// By their first time.
    granules: Vec<Granule>,
    /// For each, the latest time in it or in any before it. That rises even where granules overlap.
    latest: Vec<i64>,
}

pub struct Archive<'a> {
    config: &'a Config,
    sources: &'a Sources<'a>,
    collection: &'a Collection,
    listed: OnceLock<Result<Listed>>,
    named: Mutex<HashMap<String, Vec<Granule>>>,
}

/// A range of times, in the calendar of the mask that needs them.
type Span = [Time; 2];

pub type Uris = BTreeSet<Arc<Uri>>;

impl Granule {
    fn micros(&self, span: Span) -> Result<Range<i64>> {
        let [first, last] = span.map(|time| time.in_calendar(self.calendar).map(Time::micros));
        Ok(first?..last? + 1)
    }

    fn overlaps(&self, span: Span) -> bool {
        self.micros(span).is_ok_and(|span| self.first < span.end && self.last >= span.start)
    }

    /// Its time that comes next after `time`, going in `direction`.
    fn beyond(&self, time: Time, direction: i64) -> Option<Time> {
        let micros = time.in_calendar(self.calendar).ok()?.micros();
        let nth = match direction {
            1 => self.times.partition_point(|own| *own <= micros),
            _ => self.times.partition_point(|own| *own < micros).checked_sub(1)?,
        };
        self.times.get(nth).map(|own| Time::new(*own, self.calendar))
    }
}

/// Whether a time of `span` is lacking before all of `granules`, and whether one is after them.
fn lacks(granules: &[Granule], span: Span) -> [bool; 2] {
    let reaches = |is_reached: fn(&Granule, i64, Range<i64>) -> bool| {
        granules
            .iter()
            .any(|it| it.step.is_none_or(|step| it.micros(span).is_ok_and(|span| is_reached(it, step, span))))
    };
    [!reaches(|it, step, span| it.first - step < span.start), !reaches(|it, step, span| it.last + step >= span.end)]
}

impl<'a> Archive<'a> {
    pub fn new(sources: &'a Sources<'a>, collection: &'a Collection) -> Self {
        Self { config: sources.config, sources, collection, listed: OnceLock::new(), named: Mutex::default() }
    }

    /// A scripted reader is shown its input, so a config cannot have it read what the user has not granted.
    fn expand(&self, text: &str) -> Result<Vec<Uri>> {
        let Config { reach, folder, reader, grants, on_worker, .. } = self.config;
        let uris = io::expand(&Uri::resolve(text, folder)?, &self.sources.granule_reach(None))?;
        if reader.is_some() && !on_worker {
            let own = match folder.as_path() {
                Some(folder) => grants.clone().allow_visible(Access::Read, folder)?,
                None => grants.clone(),
            };
            let granted = reach.granted(own);
            uris.iter().try_for_each(|uri| granted.check(Access::Read, uri)).within(|| "a scripted reader's `uris`")?;
        }
        Ok(uris)
    }

    pub fn each<T: Send>(&self, uris: &[Uri], work: impl Fn(&Uri) -> Result<T> + Sync) -> Result<Vec<T>> {
        if uris.iter().all(|uri| uri.as_path().is_some()) {
            pool::map(uris, work)
        } else {
            pool::map_waiting(uris, work)
        }
    }

    fn granule(&self, uri: &Uri) -> Result<Granule> {
        let (name, dataset) = self.sources.granule(self.collection, uri, None)?;
        let describe = || {
            let Some(time) = combine::time_name(&dataset) else { bail!("it has no time axis") };
            let axis = Times::of(&dataset, &time)?;
            let mut times = axis.micros().to_vec();
            times.retain(|time| *time != NOT_A_TIME);
            times.sort_unstable();
            let (Some(&first), Some(&last)) = (times.first(), times.last()) else { bail!("it has no step") };
            let step = usual_step(times.iter().copied());
            Ok(Granule { uri: uri.clone().into(), first, last, times: times.into(), step, calendar: axis.calendar })
        };
        describe().within(|| name)
    }

    fn globs(&self) -> impl Iterator<Item = &String> {
        self.collection.uris.iter().filter_map(|it| if let Location::Glob(text) = it { Some(text) } else { None })
    }

    fn templates(&self) -> impl Iterator<Item = &DatedName> {
        self.collection.uris.iter().filter_map(|it| if let Location::Dated(it) = it { Some(it) } else { None })
    }

    /// Opens every file of the globs, once.
    pub fn list(&self) -> Result<()> {
        self.listed().map(drop)
    }

    fn listed(&self) -> Result<&Listed> {
        let list = || {
            let mut uris = BTreeSet::new();
            for glob in self.globs() {
                uris.extend(self.expand(glob)?);
            }
            let mut granules = self.each(&Vec::from_iter(uris), |uri| self.granule(uri))?;
            granules.sort_by_key(|granule| granule.first);
            let mut latest: Vec<i64> = granules.iter().map(|granule| granule.last).collect();
            (1..latest.len()).for_each(|nth| latest[nth] = latest[nth].max(latest[nth - 1]));
            Ok(Listed { granules, latest })
        };
        self.listed.get_or_init(list).as_ref().map_err(Clone::clone)
    }

    fn name(&self, template: &DatedName, start: Time) -> Result<String> {
        let is_web = matches!(Uri::resolve(&template.at(start, false)?, &self.config.folder)?, Uri::Http(_));
        template.at(start, !is_web)
    }

    /// The granules that are named for the period at `start`.
    fn named(&self, template: &DatedName, start: Time) -> Result<Vec<Granule>> {
        let key = template.at(start, true)?;
        if let Some(known) = self.named.lock().get(&key) {
            return Ok(known.clone());
        }
        budget::checkpoint()?;
        let uris = self.expand(&self.name(template, start)?);
        let granules: Vec<Granule> = match uris.and_then(|uris| uris.iter().map(|uri| self.granule(uri)).collect()) {
            // Whether a period may lack its granule is for the caller to say.
            Err(error) if error.kind() == ErrorKind::Absent => Vec::new(),
            found => found?,
        };
        self.named.lock().insert(key, granules.clone());
        Ok(granules)
    }

    fn by_name(&self, template: &DatedName, span: Span) -> Result<Vec<Granule>> {
        let mut found = Vec::new();
        let mut start = template.start(span[0], 0)?;
        while start.micros() <= span[1].micros() {
            found.extend(self.named(template, start)?.into_iter().filter(|it| it.overlaps(span)));
            start = template.start(start, 1)?;
        }
        // A granule may hold more than its name says, or be named for its end.
        for (side, direction) in [(0, -1), (1, 1)] {
            if lacks(&found, span)[side] {
                found.extend(
                    self.named_beside(template, span[side], direction)?.into_iter().filter(|it| it.overlaps(span)),
                );
            }
        }
        Ok(found)
    }

    /// Those of the nearest period in `direction` that has any, past that of `time`.
    fn named_beside(&self, template: &DatedName, time: Time, direction: i64) -> Result<Vec<Granule>> {
        for periods in 1..=template.farthest {
            let beside = self.named(template, template.start(time, direction * periods)?)?;
            if !beside.is_empty() {
                return Ok(beside);
            }
        }
        Ok(Vec::new())
    }

    fn by_list(&self, span: Span) -> Result<Vec<Granule>> {
        let Listed { granules, latest } = self.listed()?;
        let Some(micros) = granules.first().map(|first| first.micros(span)).transpose()? else { return Ok(Vec::new()) };
        let start = latest.partition_point(|latest| *latest < micros.start);
        let end = granules.partition_point(|it| it.first < micros.end);
        Ok(granules.get(start..end).unwrap_or_default().iter().filter(|it| it.overlaps(span)).cloned().collect())
    }

    fn holding(&self, span: Span) -> Result<Vec<Granule>> {
        let mut found = self.by_list(span)?;
        for template in self.templates() {
            found.extend(self.by_name(template, span)?);
        }
        Ok(found)
    }

    /// The stored time that comes next after `time`, going in `direction`.
    fn next_time(&self, time: Time, direction: i64) -> Result<Option<Time>> {
        let nearest = |granules: &[Granule]| {
            granules.iter().filter_map(|it| it.beyond(time, direction)).min_by_key(|it| direction * it.micros())
        };
        let mut near = self.holding([time, time])?;
        if let Some(next) = nearest(&near) {
            return Ok(Some(next));
        }
        let Listed { granules: listed, latest } = self.listed()?;
        if let Some(micros) = listed.first().map(|first| first.micros([time, time])).transpose()? {
            let nth = match direction {
                1 => Some(listed.partition_point(|it| it.first < micros.end)),
                // Of those that start earlier, the one that ends last.
                _ => (listed.partition_point(|it| it.first < micros.start).checked_sub(1))
                    .map(|nth| latest.partition_point(|own| *own < latest[nth])),
            };
            near.extend(nth.and_then(|nth| listed.get(nth)).cloned());
        }
        for template in self.templates() {
            let mut period = template.start(time, 0)?;
            // A name may be a period behind or ahead of what its granule holds.
            for _ in 0..=template.farthest + 1 {
                let named = self.named(template, period)?;
                if nearest(&named).is_some() {
                    near.extend(named);
                    break;
                }
                period = template.start(period, direction)?;
            }
        }
        Ok(nearest(&near))
    }

    /// Adds the granules of up to `steps` stored times past `time`, but none at or past `end`.
    fn add_stored(&self, mut time: Time, steps: i64, end: Option<Time>, uris: &mut Uris) -> Result<()> {
        let direction = steps.signum();
        for _ in 0..steps.abs() {
            let is_short = |next: &Time| end.is_none_or(|end| direction * (end.micros() - next.micros()) > 0);
            let Some(next) = self.next_time(time, direction)?.filter(is_short) else { break };
            uris.extend(self.holding([next, next])?.into_iter().map(|granule| granule.uri));
            time = next;
        }
        Ok(())
    }

    /// Adds, where they exist, the granules of the steps that derived variables reach into from `times`, which rise.
    pub fn add_neighbours(&self, times: &[Time], uris: &mut Uris) -> Result<()> {
        let reach = self.collection.reach_in_steps();
        let collection = self.collection;
        for (nth, direction) in (0..times.len()).flat_map(|nth| [(nth, -1), (nth, 1)]).filter(|_| reach > 0) {
            // From the next of `times` on, that one's own reach goes farther.
            let end = nth.checked_add_signed(direction as isize).and_then(|next| times.get(next)).copied();
            let Some(frequency) = collection.frequency() else {
                let stored = |time: Time| collection.stored_span(time).map(|[stored, _]| stored);
                self.add_stored(stored(times[nth])?, direction * reach, end.map(stored).transpose()?, uris)?;
                continue;
            };
            for bins in 1..=reach {
                let bin = frequency.after(times[nth], direction * bins)?;
                if end.is_some_and(|end| direction * (end.micros() - bin.micros()) <= 0) {
                    break;
                }
                self.add_any(bin, uris)?;
            }
        }
        Ok(())
    }

    /// Adds the granules of the step at `time`, if the record has it.
    pub fn add_any(&self, time: Time, uris: &mut Uris) -> Result<()> {
        self.add_granules(time, uris).or_else(|it| if it.kind() == ErrorKind::NoData { Ok(()) } else { Err(it) })
    }

    /// Adds the granules that the step at `time` is made from.
    pub fn add_granules(&self, time: Time, uris: &mut Uris) -> Result<()> {
        let span = self.collection.stored_span(time)?;
        let found = self.holding(span)?;
        let Some(side) = lacks(&found, span).iter().position(|is_lacking| *is_lacking) else {
            // Granules of one step show how many make a whole bin only beside their neighbours.
            if span[0] != span[1]
                && !self.config.policy().takes_partial_bins
                && found.iter().all(|it| it.step.is_none())
            {
                self.add_stored(span[0], -1, None, uris)?;
                self.add_stored(span[1], 1, None, uris)?;
            }
            uris.extend(found.into_iter().map(|granule| granule.uri));
            return Ok(());
        };
        let named = |template: &DatedName| {
            Ok(Uri::resolve(&self.name(template, template.start(span[side], 0)?)?, &self.config.folder)?.to_string())
        };
        let places = self.templates().map(named).chain(self.globs().cloned().map(Ok)).collect::<Result<Vec<_>>>()?;
        let stored = match span {
            [first, last] if first == last => format!("the time {first}"),
            [first, last] => format!("the times from {first} up to {}", last.plus(1)?),
        };
        let error =
            error!("the step at {time} needs {stored}, and no granule was found for that in {}", listing(places));
        Err(error.help("add the granule, or check time_offset and resample").of_kind(ErrorKind::NoData))
    }

    /// A granule that shows the grid. A template names one by `time`.
    pub fn any_granule(&self, time: Time) -> Result<Dataset> {
        let mut uris = Uris::new();
        match self.globs().next() {
            Some(glob) => uris.extend(self.expand(glob)?.into_iter().next().map(Arc::new)),
            None => self.add_granules(time, &mut uris)?,
        }
        let uri = uris.first().ok_or_else(|| error!("there is no granule"))?;
        self.collection.rounded(self.sources.granule(self.collection, uri, None)?.1)
    }

    /// The first and last granule of each place that can be listed.
    pub fn ends(&self) -> Vec<Uri> {
        let listed = self.collection.uris.iter().filter_map(|location| self.expand(&location.glob()).ok());
        listed.flat_map(|all| [all.first().cloned(), all.last().cloned()]).flatten().collect()
    }

    /// Every granule. Of a web server, which cannot list them, it is those of the period that is detected in.
    pub fn record(&self) -> Result<Vec<Uri>> {
        self.gather(false)
    }

    /// At least the granules that the steps of the period that is detected in are made from.
    pub fn of_period(&self) -> Result<Vec<Uri>> {
        self.gather(true)
    }

    fn gather(&self, keeps_to_period: bool) -> Result<Vec<Uri>> {
        let mut uris = BTreeSet::new();
        for location in &self.collection.uris {
            let is_web = matches!(Uri::resolve(&location.glob(), &self.config.folder), Ok(Uri::Http(_)));
            match (location, &self.config.period) {
                (Location::Dated(template), Some(period)) if keeps_to_period || is_web => {
                    uris.extend(self.named_for(template, period)?)
                }
                (Location::Dated(_), None) if is_web => {
                    let error = error!("the whole record is needed, and a web server cannot list granules");
                    return Err(error.help("give events.detect a `start` and an `end`, or list the granules in `uris`"));
                }
                _ => uris.extend(self.expand(&location.glob())?),
            }
        }
        if uris.is_empty() {
            bail!("there is no granule from `start` to `end`");
        }
        Ok(Vec::from_iter(uris))
    }

    pub fn open(&self, uris: &[Uri]) -> Result<Vec<Part>> {
        self.each(uris, |uri| self.sources.granule(self.collection, uri, None))
    }

    /// The granules that the steps of `period` are made from, and at most a few more.
    fn named_for(&self, template: &DatedName, period: &Range<i64>) -> Result<Vec<Uri>> {
        let reach = self.collection.reach_in_steps();
        let frequency = self.collection.frequency();
        let end = |micros: i64, side: usize, bins: i64| {
            let time = Time::new(micros, Calendar::Standard);
            let time = frequency.filter(|_| reach > 0).map_or(Ok(time), |frequency| frequency.after(time, bins))?;
            self.collection.stored_span(time).map(|span| span[side])
        };
        let span = [end(period.start, 0, -reach)?, end(period.end - 1, 1, reach)?];
        let mut found = Vec::new();
        // The granules' calendar is not known yet, and these three have every name between them.
        for calendar in [Calendar::AllLeap, Calendar::NoLeap, Calendar::Day360] {
            let first = nearest_in(calendar, span[0])?;
            let last = nearest_in(calendar, span[1])?;
            let mut start = template.start(first, 0)?;
            while start.micros() <= last.micros() {
                found.extend(self.named(template, start)?);
                start = template.start(start, 1)?;
            }
            found.extend(self.named_beside(template, first, -1)?);
            found.extend(self.named_beside(template, last, 1)?);
        }
        let mut uris = Uris::new();
        if let Some(Granule { calendar, .. }) = found.first().filter(|_| frequency.is_none()) {
            self.add_stored(nearest_in(*calendar, span[0])?, -reach, None, &mut uris)?;
            self.add_stored(nearest_in(*calendar, span[1])?, reach, None, &mut uris)?;
        }
        Ok(found.into_iter().map(|granule| granule.uri).chain(uris).map(Arc::unwrap_or_clone).collect())
    }
}

/// The same date in `calendar`, or the last of its month there.
fn nearest_in(calendar: Calendar, time: Time) -> Result<Time> {
    let Date { year, month, day } = time.date();
    Time::on(Date { day: day.min(calendar.last_day(year, month)), year, month }, time.since_midnight(), calendar)
}
