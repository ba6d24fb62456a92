//! A template's scripts, compiled: its ingestion function or streaming plugin, its transforms and its availability.

use std::sync::Arc;

use rhai::{Dynamic, Map};

use super::grid::{self, Probed};
use super::instance::Instance;
use super::template::{Ingestion, Template};
use crate::base::{Context, Result, error, log, pool, unknown};
use crate::field::index::Index;
use crate::field::time::Time;
use crate::field::{Attr, Attrs, Dataset, Labelled, Scalar, combine};
use crate::io::{self, OpenOptions, Uri};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::{Data, Hook, Host};

const MOST_FETCHES_AT_ONCE: usize = 64;

struct Streaming {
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
}

/// Takes what has been fetched, named for messages, and commits it.
pub type Commit<'a> = dyn FnMut(Vec<(String, Dataset)>) -> Result<()> + 'a;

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
        })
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

    /// Fetches `periods`, which are in order. `is_again` says that cached copies will not do.
    pub fn fetch(&self, periods: &[Time], is_again: bool, commit: &mut Commit) -> Result<()> {
        let bbox = self.instance.extent_for(self.template)?;
        self.template.source_crs.iter().try_for_each(|crs| grid::check_crs(crs, &self.instance.crs))?;
        let bbox = bbox.to_vec().into_script();
        match &self.fetcher {
            _ if periods.is_empty() => Ok(()),
            Fetcher::Function(function) => self.download(function, periods, bbox, is_again, commit),
            Fetcher::Plugin(plugin) => {
                let streamed = self.stream(plugin, periods, &bbox, commit);
                plugin
                    .close
                    .iter()
                    .for_each(|close| close.call(&self.host, Vec::new(), |_| Ok(())).unwrap_or_else(log::warn));
                streamed
            }
        }
    }

    fn stream(&self, plugin: &Streaming, periods: &[Time], bbox: &Dynamic, commit: &mut Commit) -> Result<()> {
        let probe =
            |hook: &Hook| hook.call(&self.host, vec![bbox.clone(), self.params.clone().into()], Probed::from_script);
        let probed = plugin.probe.as_ref().map(probe).transpose()?.unwrap_or_default();
        grid::check_crs(probed.crs.as_deref().unwrap_or(self.template.crs()), &self.instance.crs)?;
        let fetch = |nth: usize| {
            let (id, start) = (self.id(periods[nth]), Some(periods[nth]));
            let adopt = |result: &Dynamic| {
                Ok(grid::by_period(
                    grid::adopted(self.named(result)?, &probed, &self.instance.crs)?,
                    self.template.period,
                    start,
                )?
                .0)
            };
            let fetched =
                plugin.fetch.call(&self.host, vec![id.clone(), bbox.clone(), self.params.clone().into()], adopt);
            let name = format!("the period {id}");
            fetched
                .and_then(|dataset| self.finish(dataset, start, &probed.attrs)?.0.loaded())
                .within(|| &name)
                .map(|dataset| (name, dataset))
        };
        let (bar, mut pending) = (log::progress(periods.len(), "periods"), Vec::new());
        let streamed = pool::ordered_waiting(periods.len(), plugin.concurrency, fetch, |nth, part| {
            bar.inc(1);
            log::advance(nth + 1, periods.len(), &part.0);
            pending.push(part);
            // Periods wait in memory, so large ones are committed sooner.
            let cells: usize = pending[0].1.variables.values().map(|variable| variable.data.cells()).sum();
            if pending.len() < plugin.batch && pending.len() * cells < crate::base::memory::limit() / 32 {
                Ok(())
            } else {
                commit(std::mem::take(&mut pending))
            }
        });
        // What came before a failure is kept, so that it need not be fetched again.
        let rest = if pending.is_empty() { Ok(()) } else { commit(pending) };
        streamed.and(rest)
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
        let (folder, prefix) =
            (tempfile::TempDir::with_prefix_in(".download-", &self.instance.data_dir)?, &self.template.id);
        let (dirname, [first, last]) =
            (folder.path().display().to_string(), [periods[0], periods[periods.len() - 1]].map(|start| self.id(start)));
        let (name, mut request) = (format!("the periods {first} to {last}"), self.params.clone());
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
        let gather = || {
            function.call(
                &Arc::new(Host { reach: reach.clone(), ..(*self.host).clone() }),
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
            (!kept.is_empty()).then(|| dataset.take("time", &kept)).transpose()
        };
        log::advance(0, periods.len(), &name);
        gather().within(|| &name)?.map_or(Ok(()), |dataset| commit(vec![(name.clone(), dataset)]))?;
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
        let Some(own) = Arc::make_mut(&mut dataset.variables).get_mut(variable.as_str()) else {
            return Err(unknown("variable", variable, dataset.names())
                .help("the template's `variable` must be in what its source gives"));
        };
        let stated = ["units", "standard_name", "cell_methods"]
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), Attr::from(entry[name].as_str()?))));
        Arc::make_mut(&mut own.attrs).extend(stated);
        let identity =
            super::catalog::identity(id, entry["name"].as_str().unwrap_or(id), variable, &period.to_string());
        Ok((grid::finished(&dataset, &self.instance.crs, attrs.clone().into_iter().chain(identity).collect())?, starts))
    }
}
