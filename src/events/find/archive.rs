//! A collection's `uris`, and the granules that hold given times. A name only says where to look: times are the files' own.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::template::Template;
use crate::base::grants::Access;
use crate::base::yaml::Node;
use crate::base::{Context, ErrorKind, Result, bail, budget, error, listing, pool};
use crate::events::collection::{Collection, times_of};
use crate::events::config::Pipeline;
use crate::events::sources::Sources;
use crate::field::Dataset;
use crate::field::combine::{self, Part};
use crate::field::resample::usual_step;
use crate::field::time::{Calendar, Date, NOT_A_TIME, Time};
use crate::io::{self, Uri};

pub enum Location {
    Glob(String),
    Template(Template),
}

impl Location {
    pub fn parse(node: &Node) -> Result<Self> {
        node.parsed(|text| Ok(Template::parse(text)?.map_or(Self::Glob(text.to_owned()), Self::Template)))
    }
}

#[derive(Clone)]
struct Granule {
    uri: Arc<Uri>,
    /// Its first and last time, as they are stored.
    first: i64,
    last: i64,
    step: Option<i64>,
    calendar: Calendar,
}

/// The granules of all globs by their first time, and for each the latest time up to it.
type Listed = (Vec<Granule>, Vec<i64>);

pub struct Archive<'a> {
    pipeline: &'a Pipeline,
    sources: &'a Sources<'a>,
    collection: &'a Collection,
    listed: OnceLock<Result<Listed>>,
    named: Mutex<HashMap<String, Vec<Granule>>>,
}

/// A range of times, in the calendar of the mask that needs them.
type Span = [Time; 2];

impl Granule {
    fn micros(&self, span: Span) -> Result<Range<i64>> {
        let [first, last] = span.map(|time| time.in_calendar(self.calendar).map(Time::micros));
        Ok(first?..last? + 1)
    }

    fn overlaps(&self, span: Span) -> bool {
        self.micros(span).is_ok_and(|span| self.first < span.end && self.last >= span.start)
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
    pub fn new(pipeline: &'a Pipeline, sources: &'a Sources<'a>, collection: &'a Collection) -> Self {
        Self { pipeline, sources, collection, listed: OnceLock::new(), named: Mutex::default() }
    }

    /// A scripted reader is shown its input, so a config cannot have it read what the user has not granted.
    fn expand(&self, text: &str) -> Result<Vec<Uri>> {
        let Pipeline { reach, folder, reader, grants, .. } = self.pipeline;
        let uris = io::expand(&Uri::resolve(text, folder)?, &self.sources.granule_reach(None))?;
        if reader.is_some() {
            let own = folder
                .as_path()
                .map_or(Ok(grants.clone()), |folder| grants.clone().allow_visible(Access::Read, folder))?;
            let granted = reach.granted(own);
            uris.iter().try_for_each(|uri| granted.check(Access::Read, uri)).within(|| "a scripted reader's `uris`")?;
        }
        Ok(uris)
    }

    fn each<T: Send>(&self, uris: &[Uri], work: impl Fn(&Uri) -> Result<T> + Sync) -> Result<Vec<T>> {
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
            let (mut times, calendar) = times_of(&dataset, &time)?;
            times.retain(|time| *time != NOT_A_TIME);
            times.sort_unstable();
            let (Some(&first), Some(&last)) = (times.first(), times.last()) else { bail!("it has no step") };
            Ok(Granule { uri: uri.clone().into(), first, last, step: usual_step(times.iter().copied()), calendar })
        };
        describe().within(|| name)
    }

    fn globs(&self) -> impl Iterator<Item = &String> {
        self.collection.uris.iter().filter_map(|it| if let Location::Glob(text) = it { Some(text) } else { None })
    }

    fn templates(&self) -> impl Iterator<Item = &Template> {
        self.collection.uris.iter().filter_map(|it| if let Location::Template(it) = it { Some(it) } else { None })
    }

    /// Opens every file of the globs, once.
    pub fn list(&self) -> Result<()> {
        self.listed().map(drop)
    }

    fn listed(&self) -> Result<&Listed> {
        let list = || {
            let uris: BTreeSet<Uri> =
                self.globs().map(|text| self.expand(text)).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
            let mut granules = self.each(&Vec::from_iter(uris), |uri| self.granule(uri))?;
            granules.sort_by_key(|granule| granule.first);
            let mut latest: Vec<i64> = granules.iter().map(|granule| granule.last).collect();
            (1..latest.len()).for_each(|nth| latest[nth] = latest[nth].max(latest[nth - 1]));
            Ok((granules, latest))
        };
        self.listed.get_or_init(list).as_ref().map_err(Clone::clone)
    }

    fn name(&self, template: &Template, start: Time) -> Result<String> {
        let is_web = matches!(Uri::resolve(&template.at(start, false)?, &self.pipeline.folder)?, Uri::Http(_));
        template.at(start, !is_web)
    }

    /// The granules that are named for the period at `start`.
    fn named(&self, template: &Template, start: Time) -> Result<Vec<Granule>> {
        let key = template.at(start, true)?;
        if let Some(known) = self.named.lock().get(&key) {
            return Ok(known.clone());
        }
        budget::checkpoint()?;
        let found = self
            .expand(&self.name(template, start)?)
            .and_then(|uris| uris.iter().map(|uri| self.granule(uri)).collect());
        let granules: Vec<Granule> =
            found.or_else(|error| if error.kind() == ErrorKind::Absent { Ok(Vec::new()) } else { Err(error) })?;
        self.named.lock().insert(key, granules.clone());
        Ok(granules)
    }

    fn by_name(&self, template: &Template, span: Span) -> Result<Vec<Granule>> {
        let (mut found, mut start) = (Vec::new(), template.start(span[0], 0)?);
        while start.micros() <= span[1].micros() {
            found.extend(self.named(template, start)?.into_iter().filter(|it| it.overlaps(span)));
            start = template.start(start, 1)?;
        }
        // A granule may hold more than its name says, or be named for its end.
        for (side, direction) in [(0, -1), (1, 1)] {
            let farthest = if lacks(&found, span)[side] { template.farthest() } else { 0 };
            for periods in 1..=farthest {
                let beside = self.named(template, template.start(span[side], direction * periods)?)?;
                if !beside.is_empty() {
                    found.extend(beside.into_iter().filter(|it| it.overlaps(span)));
                    break;
                }
            }
        }
        Ok(found)
    }

    fn by_list(&self, span: Span) -> Result<Vec<Granule>> {
        let (granules, latest) = self.listed()?;
        let Some(micros) = granules.first().map(|first| first.micros(span)).transpose()? else { return Ok(Vec::new()) };
        let near = latest.partition_point(|latest| *latest < micros.start)
            ..granules.partition_point(|it| it.first < micros.end);
        Ok(granules.get(near).unwrap_or_default().iter().filter(|it| it.overlaps(span)).cloned().collect())
    }

    /// Adds the granules that the step at `time` is made from.
    pub fn add_granules(&self, time: Time, uris: &mut BTreeSet<Arc<Uri>>) -> Result<()> {
        let span = self.collection.stored_span(time)?;
        let mut found = self.by_list(span)?;
        for template in self.templates() {
            found.extend(self.by_name(template, span)?);
        }
        let Some(side) = lacks(&found, span).iter().position(|is_lacking| *is_lacking) else {
            uris.extend(found.into_iter().map(|granule| granule.uri));
            return Ok(());
        };
        let named = |template: &Template| {
            Ok(Uri::resolve(&self.name(template, template.start(span[side], 0)?)?, &self.pipeline.folder)?.to_string())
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

    /// A granule of the step at `time`, to show the grid.
    pub fn any_granule(&self, time: Time) -> Result<Dataset> {
        let mut uris = BTreeSet::new();
        self.add_granules(time, &mut uris)?;
        let uri = uris.first().ok_or_else(|| error!("there is no granule"))?;
        self.collection.rounded(self.sources.granule(self.collection, uri, None)?.1)
    }

    /// Every granule, or with `period` at least those that its steps are made from.
    pub fn whole(&self, period: Option<Range<i64>>) -> Result<Vec<Part>> {
        let mut uris = BTreeSet::new();
        for location in &self.collection.uris {
            match (location, &period) {
                (Location::Glob(text), _) => uris.extend(self.expand(text)?),
                (Location::Template(template), Some(period)) => {
                    let [first, last] = [period.start, period.end - 1]
                        .map(|it| self.collection.stored_span(Time::new(it, Calendar::Standard)));
                    let (first, last) = (first?[0], last?[1]);
                    uris.extend(self.named_around(template, [first, last])?);
                }
                (Location::Template(template), None)
                    if template.glob().starts_with("http") && template.glob().contains("://") =>
                {
                    return Err(
                        error!("a web server cannot list granules").help("give events.detect a `start` and an `end`")
                    );
                }
                (Location::Template(template), None) => uris.extend(self.expand(&template.glob())?),
            }
        }
        if uris.is_empty() {
            bail!("there is no granule from `start` to `end`");
        }
        self.each(&Vec::from_iter(uris), |uri| self.sources.granule(self.collection, uri, None))
    }

    /// The granules that are named for `span` or the period on either side. Their calendar is not known yet.
    fn named_around(&self, template: &Template, span: Span) -> Result<Vec<Uri>> {
        let mut uris = Vec::new();
        for calendar in [Calendar::AllLeap, Calendar::Day360] {
            let [first, last] = span.map(|time| {
                let Date { year, month, day } = time.date();
                Time::on(
                    Date { day: day.min(calendar.last_day(year, month)), year, month },
                    time.since_midnight(),
                    calendar,
                )
            });
            let (mut start, last) = (template.start(first?, -1)?, template.start(last?, 1)?);
            while start.micros() <= last.micros() {
                uris.extend(self.named(template, start)?.into_iter().map(|granule| (*granule.uri).clone()));
                start = template.start(start, 1)?;
            }
        }
        Ok(uris)
    }
}
