//! Fetching periods from a source, and giving them their final form.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rhai::{Dynamic, Map};

use super::{Fetcher, Source, Streaming};
use crate::array::index::Index;
use crate::array::time::Time;
use crate::base::context::room_for;
use crate::base::lease::Purpose;
use crate::base::workspace::Workspace;
use crate::base::{Error, Result, Within, budget, error, log, pool, unknown};
use crate::datasets::grid::{self, Probed};
use crate::datasets::template::Template;
use crate::datasets::{GEOGRAPHIC, catalog, system, units};
use crate::field::{Attrs, Dataset, Labelled, combine};
use crate::io::storage::{Fingerprints, Readings};
use crate::io::{self, OpenOptions, Uri};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::{Data, Hook, Host};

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

impl Source<'_> {
    fn files_in(&self, readings: &Readings, counts: impl Fn(&Uri) -> bool) -> Result<Fingerprints> {
        readings
            .fingerprints_with(&self.stores, &self.host.reach, |file| self.instance.is_watched(file) && counts(file))
    }

    /// A period that the source turns out not to have is no failure.
    pub fn fetch(&self, order: &Order, commit: &mut Commit) -> Result<Failures> {
        let bbox = self.instance.extent_for(self.template)?;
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
            let dataset = self.adopted(self.named(result)?, probed)?;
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
            match pending.len() < plugin.batch && cells < room_for(Purpose::Work) / 16 {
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
                Ok((file.name().to_owned(), self.adopted(dataset, &Probed::default()).within(|| file.name())?))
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

    fn adopted(&self, dataset: Dataset, probed: &Probed) -> Result<Dataset> {
        let stated: Vec<&str> = probed.crs.iter().chain(&self.template.source_crs).map(String::as_str).collect();
        system::declared(grid::adopted(dataset, probed)?, &stated, GEOGRAPHIC)
    }

    /// On the instance's own grid, if it is in another system. A store that is there keeps the size of its cells.
    fn reprojected(&self, dataset: Dataset) -> Result<Dataset> {
        if system::is_in(&dataset, &self.instance.crs)? {
            return Ok(dataset);
        }
        let stored = self.instance.stored(&self.template.id).ok().flatten().map(|stored| stored.dataset);
        let bbox = self.instance.extent_for(self.template)?;
        system::reprojected(&dataset, self.template, &self.instance.crs, bbox, stored.as_ref())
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
        if let Some(units) = entry["units"].as_str()
            && let Some(converted) = units::converted(&own, units, *period, &starts)?
        {
            own = converted;
            self.has_converted.store(true, Ordering::Relaxed);
        }
        Arc::make_mut(&mut own.variable.attrs).extend(self.template.stated(&[
            "units",
            "standard_name",
            "cell_methods",
        ]));
        Arc::make_mut(&mut dataset.variables).insert(variable.as_str().into(), own.variable);
        let dataset = self.reprojected(dataset)?;
        let identity = catalog::identity(id, entry["name"].as_str().unwrap_or(id), variable, &period.to_string());
        Ok((grid::finished(&dataset, &self.instance.crs, attrs.clone().into_iter().chain(identity).collect())?, starts))
    }
}
