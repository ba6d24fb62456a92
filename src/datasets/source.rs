//! A template's scripts, compiled: its ingestion function or streaming plugin, its transforms and its availability.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rhai::{Dynamic, Map};
use serde_json::{Value, json};

use super::grid::{self, Probed};
use super::instance::Instance;
use super::template::{Ingestion, Template};
use super::units;
use crate::base::recipe::Recipe;
use crate::base::workspace::Workspace;
use crate::base::{Context, Error, Result, budget, error, log, pool, unknown};
use crate::field::index::Index;
use crate::field::time::Time;
use crate::field::{Attr, Attrs, Dataset, Labelled, Scalar, combine};
use crate::io::storage::{Fingerprints, Readings};
use crate::io::{self, OpenOptions, Uri};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::{Data, Hook, Host, Plugin};

const MOST_FETCHES_AT_ONCE: usize = 64;

struct Streaming {
    module: Plugin,
    probe: Option<Hook>,
    periods: Hook,
    fetch: Hook,
    close: Option<Hook>,
    concurrency: usize,
    batch: usize,
}

enum Fetcher {
    Function(Hook),
    Plugin(Box<Streaming>),
}

pub struct Source<'a> {
    instance: &'a Instance,
    pub template: &'a Template,
    fetcher: Fetcher,
    transforms: Vec<(Hook, &'a Map)>,
    availability: Option<Hook>,
    host: Arc<Host>,
    params: Map,
    /// The fingerprints of the stores that it has read.
    stores: Readings,
    /// Whether its plugin is to be closed.
    has_fetched: AtomicBool,
}

/// Some periods, as the source gave them.
pub struct Fetched {
    /// For messages.
    pub name: String,
    pub dataset: Dataset,
    pub periods: Vec<Time>,
    /// The local files that were read for them.
    pub files: Fingerprints,
}

pub struct Order<'a> {
    /// In order.
    pub periods: &'a [Time],
    /// Whether cached copies will not do.
    pub is_again: bool,
    /// Whether the other periods are still fetched after this one has failed.
    pub may_fail: &'a (dyn Fn(&Time) -> bool + Sync),
}

/// Those that were passed over, each with its periods.
pub type Failures = Vec<(Vec<Time>, Error)>;

pub type Commit<'a> = dyn FnMut(Vec<Fetched>) -> Result<()> + 'a;

impl Drop for Source<'_> {
    fn drop(&mut self) {
        if let (Fetcher::Plugin(plugin), true) = (&self.fetcher, *self.has_fetched.get_mut()) {
            plugin
                .close
                .iter()
                .for_each(|close| close.call(&self.host, Vec::new(), |_| Ok(())).unwrap_or_else(log::warn));
        }
    }
}

fn streaming(instance: &Instance, name: &str) -> Result<Streaming> {
    let plugin = instance.scripts.plugin(name)?;
    let count = |name: &str, default| plugin.constant::<usize>(name).map(|count| count.unwrap_or(default).max(1));
    Ok(Streaming {
        probe: plugin.function("probe", &["bbox", "params"])?.map(Hook::patient),
        periods: plugin.require("periods", &["start", "end", "params"])?.patient(),
        fetch: plugin.require("fetch_period", &["id", "bbox", "params"])?.patient(),
        close: plugin.function("close", &[])?,
        concurrency: count("MAX_CONCURRENCY", 1)?.min(MOST_FETCHES_AT_ONCE),
        batch: count("COMMIT_BATCH_SIZE", 30)?,
        module: plugin,
    })
}

/// Whether two boxes share any ground, in either convention of longitude.
fn overlap(a: [f64; 4], b: [f64; 4]) -> bool {
    let width = |edges: [f64; 4]| if edges[2] > edges[0] { edges[2] - edges[0] } else { edges[2] - edges[0] + 360.0 };
    a[1] < b[3]
        && b[1] < a[3]
        && ((b[0] - a[0]).rem_euclid(360.0) < width(a) || (a[0] - b[0]).rem_euclid(360.0) < width(b))
}

impl Instance {
    /// The box to fetch, if the template's source has any of it.
    pub(super) fn extent_for(&self, template: &Template) -> Result<[f64; 4]> {
        let bbox = self.bbox.ok_or_else(|| {
            error!("the instance has no extent").help("add `extent: {bbox: [west, south, east, north]}` to its config")
        })?;
        template.bbox.filter(|covered| !overlap(*covered, bbox)).map_or(Ok(bbox), |covered| {
            Err(error!("the source covers {covered:?}, which does not overlap the instance's extent {bbox:?}"))
        })
    }
}

impl<'a> Source<'a> {
    pub fn of(instance: &'a Instance, template: &'a Template) -> Result<Self> {
        let fetcher = match &template.ingestion {
            Ingestion::Function(name) => Fetcher::Function(instance.hook(name, "sources", &["request"])?),
            Ingestion::Plugin(name) => {
                Fetcher::Plugin(streaming(instance, &name.text).map_err(|error| error.at(name.written.clone()))?.into())
            }
        };
        let transforms = template
            .transforms
            .iter()
            .map(|(name, params)| Ok((instance.hook(name, "transforms", &["ds", "template", "params"])?, params)));
        let availability = template
            .availability
            .as_ref()
            .map(|name| instance.hook(name, "availability", &["template", "requested_end"]));
        let mut params = template.params.clone();
        instance.country_code.iter().for_each(|code| _ = params.entry("country_code".into()).or_insert(code.into()));
        let host = Arc::new(instance.host("datasets", &template.id)?);
        Ok(Self {
            instance,
            template,
            fetcher,
            transforms: transforms.collect::<Result<_>>()?,
            availability: availability.transpose()?,
            host,
            params,
            stores: Readings::default(),
            has_fetched: AtomicBool::new(false),
        })
    }

    pub fn is_built_in(&self) -> bool {
        matches!(&self.fetcher, Fetcher::Plugin(plugin) if plugin.module.is_built_in())
    }

    /// What is done to all that the source gives.
    pub fn shaping(&self) -> Result<Recipe> {
        let mut recipe = Recipe::default();
        for key in ["variable", "period_type"] {
            recipe.set(format_args!("`{key}`"), &self.template.entry[key]);
        }
        for (nth, (hook, params)) in self.transforms.iter().enumerate() {
            let name = hook.name().rsplit('.').next().unwrap_or_default();
            recipe.set(
                format_args!("the transform {name}"),
                &json!([nth, Value::from_script(&(*params).clone().into())?]),
            );
            recipe.extend(hook.essence()?.recipe());
        }
        Ok(recipe)
    }

    /// What gets the values. Much of it is about getting at them, and can change while they stay the same.
    pub fn fetching(&self) -> Result<Recipe> {
        let mut recipe = match &self.fetcher {
            Fetcher::Function(function) => function.essence()?.recipe(),
            Fetcher::Plugin(plugin) => plugin.module.essence(&["probe", "fetch_period"])?.recipe(),
        };
        if let (Fetcher::Plugin(plugin), true) = (&self.fetcher, self.is_built_in()) {
            recipe.set("the plugin", &plugin.module.source().name().into());
        }
        let is_address = |key: &str| self.is_built_in() && ["url", "base_url"].contains(&key);
        for (key, value) in self.params.iter().filter(|(key, _)| !is_address(key)) {
            recipe.set(format_args!("the param `{key}`"), &Value::from_script(value)?);
        }
        recipe.set("`units`", &self.template.entry["units"]);
        Ok(recipe)
    }

    fn files_in(&self, readings: &Readings, counts: impl Fn(&Uri) -> bool) -> Result<Fingerprints> {
        readings
            .fingerprints_with(&self.stores, &self.host.reach, |file| self.instance.is_watched(file) && counts(file))
    }

    pub fn has_availability(&self) -> bool {
        self.availability.is_some()
    }

    pub fn is_plugin(&self) -> bool {
        matches!(self.fetcher, Fetcher::Plugin(_))
    }

    fn id(&self, start: Time) -> Dynamic {
        self.template.period.id(start).into()
    }

    /// A period from its id, or from a time in it.
    fn period_of(&self, value: &Dynamic) -> Result<Time> {
        self.template.period.last_in(&Scalar::from_script(value)?.to_string())
    }

    /// The last period that the availability function allows, up to `end`.
    pub fn latest(&self, end: Time) -> Result<Time> {
        let ask = |hook: &Hook| {
            hook.call(&self.host, vec![(&self.template.entry).into_script(), self.id(end)], |id| self.period_of(id))
        };
        let limits = self.availability.as_ref().map(ask).transpose()?.into_iter().chain(self.template.last);
        Ok(limits.fold(end, |end, limit| if limit.micros() < end.micros() { limit } else { end }))
    }

    /// The periods from `first` to `last` that the source has, in order.
    pub fn periods(&self, first: Time, last: Time) -> Result<Vec<Time>> {
        let first = self.template.first.filter(|begin| begin.micros() > first.micros()).unwrap_or(first);
        let last = self.template.last.filter(|end| end.micros() < last.micros()).unwrap_or(last);
        let (Fetcher::Plugin(plugin), true) = (&self.fetcher, first.micros() <= last.micros()) else {
            return self.template.period.range(first, last);
        };
        let read = |ids: &Dynamic| {
            Vec::<Dynamic>::from_script(ids)?.iter().map(|id| self.period_of(id)).collect::<Result<Vec<Time>>>()
        };
        let mut periods =
            plugin.periods.call(&self.host, vec![self.id(first), self.id(last), self.params.clone().into()], read)?;
        periods.retain(|start| (first.micros()..=last.micros()).contains(&start.micros()));
        periods.sort_by_key(|start| start.micros());
        periods.dedup();
        Ok(periods)
    }

    /// A period that the source turns out not to have is no failure.
    pub fn fetch(&self, order: &Order, commit: &mut Commit) -> Result<Failures> {
        let bbox = self.instance.extent_for(self.template)?;
        self.template.source_crs.iter().try_for_each(|crs| grid::check_crs(crs, &self.instance.crs))?;
        let bbox = bbox.to_vec().into_script();
        let function = match &self.fetcher {
            _ if order.periods.is_empty() => return Ok(Vec::new()),
            Fetcher::Plugin(plugin) => return self.stream(plugin, order, &bbox, commit),
            Fetcher::Function(function) => function,
        };
        let (spare, needed): (Vec<Time>, Vec<Time>) = order.periods.iter().partition(|start| (order.may_fail)(start));
        let mut download = |periods: &[Time]| self.download(function, periods, bbox.clone(), order.is_again, commit);
        if !needed.is_empty() {
            download(&needed)?;
        }
        let failure = (!spare.is_empty()).then(|| download(&spare).err()).flatten();
        budget::checkpoint().map(|()| failure.map(|failure| (spare, failure)).into_iter().collect())
    }

    fn fetch_period(&self, hook: &Hook, start: Time, bbox: &Dynamic, probed: &Probed) -> Result<Option<Fetched>> {
        let adopt = |result: &Dynamic| {
            let dataset = grid::adopted(self.named(result)?, probed, &self.instance.crs)?;
            Ok(grid::by_period(dataset, self.template.period, Some(start))?.0)
        };
        let readings = Arc::<Readings>::default();
        let args = vec![self.id(start), bbox.clone(), self.params.clone().into()];
        let given =
            hook.call(&self.host.noting_in(&readings), args, |it| (!it.is_unit()).then(|| adopt(it)).transpose())?;
        let Some(dataset) = given else { return Ok(None) };
        let files = self.files_in(&readings, |_| true)?;
        let dataset = self.finish(dataset, Some(start), &probed.attrs)?.0.loaded()?;
        Ok(Some(Fetched { name: self.name_of(start), dataset, periods: vec![start], files }))
    }

    fn name_of(&self, start: Time) -> String {
        format!("the period {}", self.id(start))
    }

    fn stream(&self, plugin: &Streaming, order: &Order, bbox: &Dynamic, commit: &mut Commit) -> Result<Failures> {
        self.has_fetched.store(true, Ordering::Relaxed);
        let probe =
            |hook: &Hook| hook.call(&self.host, vec![bbox.clone(), self.params.clone().into()], Probed::from_script);
        let probed = plugin.probe.as_ref().map(probe).transpose()?.unwrap_or_default();
        grid::check_crs(probed.crs.as_deref().unwrap_or(self.template.crs()), &self.instance.crs)?;
        let periods = order.periods;
        let fetch = |nth: usize| {
            Ok(self.fetch_period(&plugin.fetch, periods[nth], bbox, &probed).within(|| self.name_of(periods[nth])))
        };
        let bar = log::progress(periods.len(), "periods");
        let mut pending = Vec::<Fetched>::new();
        let mut failures = Vec::new();
        let streamed = pool::ordered_waiting(periods.len(), plugin.concurrency, fetch, |nth, outcome| {
            bar.inc(1);
            log::advance(nth + 1, periods.len(), &self.name_of(periods[nth]));
            match outcome {
                Ok(fetched) => pending.extend(fetched),
                Err(failure) if (order.may_fail)(&periods[nth]) => failures.push((vec![periods[nth]], failure)),
                Err(failure) => return Err(failure),
            }
            // Periods wait in memory, so large ones are committed sooner.
            let variables = pending.first().into_iter().flat_map(|first| first.dataset.variables.values());
            let cells = pending.len() * variables.map(|variable| variable.data.cells()).sum::<usize>();
            match pending.len() < plugin.batch && cells < crate::base::memory::limit() / 32 {
                true => Ok(()),
                false => commit(std::mem::take(&mut pending)),
            }
        });
        // What came before a failure is kept, so that it need not be fetched again.
        let rest = if pending.is_empty() { Ok(()) } else { commit(pending) };
        streamed.and(rest).and_then(|()| budget::checkpoint()).map(|()| failures)
    }

    fn download(
        &self,
        function: &Hook,
        periods: &[Time],
        bbox: Dynamic,
        is_again: bool,
        commit: &mut Commit,
    ) -> Result<()> {
        grid::check_crs(self.template.crs(), &self.instance.crs)?;
        let folder = Workspace::inside(&self.instance.data_dir).within(|| self.instance.data_dir.display())?;
        let dirname = folder.path().display().to_string();
        let prefix = &self.template.id;
        let [first, last] = [periods[0], periods[periods.len() - 1]].map(|start| self.id(start));
        let name = format!("the periods {first} to {last}");
        let mut request = self.params.clone();
        let own = [
            ("start", first),
            ("end", last),
            ("dirname", (&dirname).into()),
            ("prefix", prefix.into()),
            ("overwrite", is_again.into()),
            ("bbox", bbox),
            ("params", self.params.clone().into()),
        ];
        request.extend(own.map(|(key, value)| (key.into(), value)));
        request.entry("country_code".into()).or_default();
        let reach =
            self.host.reach.granted((*self.host.reach.grants).clone().allow_read(&dirname)?.allow_write(&dirname)?);
        let readings = Arc::<Readings>::default();
        let gather = || {
            function.call(
                &Arc::new(Host { reach: reach.noting_in(&readings), ..(*self.host).clone() }),
                vec![request.into()],
                |_| Ok(()),
            )?;
            let mut files: Vec<Uri> =
                folder.path().read_dir()?.map(|entry| Ok(entry?.path().into())).collect::<Result<_>>()?;
            files.retain(|file| {
                file.name().starts_with(prefix.as_str()) && ["nc", "nc4"].contains(&file.suffix().as_str())
            });
            if files.is_empty() {
                let help = "where there is data, it must write `${request.dirname}/${request.prefix}*.nc`";
                log::warn(error!("{} wrote no file for {name}", function.name()).help(help));
                return Ok(None);
            }
            files.sort_by_cached_key(Uri::to_string);
            let open = |file: &Uri| {
                let dataset = io::open(file, &OpenOptions { reach: reach.clone(), ..OpenOptions::default() })?;
                Ok((
                    file.name().to_owned(),
                    grid::adopted(dataset, &Probed::default(), &self.instance.crs).within(|| file.name())?,
                ))
            };
            let joined = combine::archive(pool::map(&files, open)?)?;
            let (dataset, starts) = self.finish(combine::in_time_order(&joined, "time")?, None, &Attrs::new())?;
            let wanted = |start: &Time| periods.binary_search_by_key(&start.micros(), |period| period.micros()).is_ok();
            let kept: Index = (0..starts.len()).filter(|&nth| wanted(&starts[nth])).collect();
            if kept.is_empty() {
                return Ok::<_, Error>(None);
            }
            Ok(Some(Fetched {
                name: name.clone(),
                dataset: dataset.take("time", &kept)?,
                periods: kept.iter().map(|nth| starts[nth]).collect(),
                files: self.files_in(&readings, |file| !file.is_within(folder.path()))?,
            }))
        };
        log::advance(0, periods.len(), &name);
        gather().within(|| &name)?.map_or(Ok(()), |fetched| commit(vec![fetched]))?;
        log::advance(periods.len(), periods.len(), &name);
        Ok(())
    }

    /// A script's result. A lone field is the template's variable.
    fn named(&self, result: &Dynamic) -> Result<Dataset> {
        match Data::from_script(result)? {
            Data::Field(field) => field.to_dataset(&self.template.variable),
            Data::Dataset(dataset) => Ok(dataset),
        }
    }

    /// Runs the transforms, which reach nothing, and gives the dataset its final form.
    fn finish(&self, dataset: Dataset, only: Option<Time>, attrs: &Attrs) -> Result<(Dataset, Vec<Time>)> {
        let Template { id, variable, period, entry, .. } = self.template;
        let transform = |dataset: Dataset, (hook, params): &(Hook, &Map)| {
            hook.call(
                Host::nothing(),
                vec![dataset.into_script(), entry.into_script(), (*params).clone().into()],
                |result| self.named(result),
            )
        };
        let (mut dataset, starts) =
            grid::by_period(self.transforms.iter().try_fold(dataset, transform)?, *period, only)?;
        if !dataset.variables.contains_key(variable.as_str()) {
            return Err(unknown("variable", variable, dataset.names())
                .help("the template's `variable` must be in what its source gives"));
        }
        let mut own = dataset.field(variable)?;
        if let Some(units) = entry["units"].as_str() {
            own = units::converted(&own, units, *period, &starts)?;
        }
        let stated = ["units", "standard_name", "cell_methods"]
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), Attr::from(entry[name].as_str()?))));
        Arc::make_mut(&mut own.variable.attrs).extend(stated);
        Arc::make_mut(&mut dataset.variables).insert(variable.as_str().into(), own.variable);
        let identity =
            super::catalog::identity(id, entry["name"].as_str().unwrap_or(id), variable, &period.to_string());
        Ok((grid::finished(&dataset, &self.instance.crs, attrs.clone().into_iter().chain(identity).collect())?, starts))
    }
}
