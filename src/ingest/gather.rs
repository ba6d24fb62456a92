//! The first pass of an ingest: the plugin's hooks choose the items, and give a lazy dataset for each.

use std::collections::HashSet;
use std::sync::Arc;

use rhai::{Dynamic, Map};

use super::plugin::Ingestor;
use super::rows::{Stage, Staged};
use super::versions::Versions;
use crate::base::{Error, ErrorKind, Result, Within, budget, error, log, pool};
use crate::field::Dataset;
use crate::io::Uri;
use crate::io::appender::Part;
use crate::io::storage::Readings;
use crate::io::table::Table;
use crate::script::convert::{FromScript, IntoScript, table_of};
use crate::script::{Data, Host};

/// One file, or several that belong together.
#[derive(Clone)]
pub struct Item {
    pub files: Vec<Uri>,
    /// As hooks see it.
    value: Dynamic,
}

impl Item {
    pub fn name(&self) -> String {
        self.files.iter().map(Uri::to_string).collect::<Vec<_>>().join(" + ")
    }
}

/// Calls a plugin's hooks, with what this run lets them see.
#[derive(Clone)]
pub struct Caller<'a> {
    pub ingestor: &'a Ingestor,
    pub host: Arc<Host>,
    pub context: Map,
    /// The files that the host found. Each is an input even if it is a link that leads elsewhere.
    pub found: Arc<HashSet<String>>,
    pub skips_bad: bool,
    pub versions: Option<&'a Versions>,
    /// Whether each dataset must be known to come from one item.
    pub reads_singly: bool,
    /// For a Parquet product, where rows wait.
    pub stage: Option<Stage<'a>>,
}

/// What one batch gave.
#[derive(Default)]
pub struct Batch {
    /// Which of the run's items it has.
    pub items: Vec<usize>,
    pub parts: Vec<(String, Part)>,
    pub staged: Vec<Staged>,
    /// The items that could not be read.
    pub bad: Vec<(usize, Error)>,
    /// For some items, what hooks read for them.
    pub readings: Vec<(Vec<usize>, Arc<Readings>)>,
    /// Whether its set-up has started, so that its clean-up is due.
    pub started: bool,
    prepared: Dynamic,
}

impl Batch {
    pub fn of(items: &[usize]) -> Self {
        Self { items: items.to_vec(), ..Self::default() }
    }
}

fn ignore(_: &Dynamic) -> Result<()> {
    Ok(())
}

/// For a store, and for a Parquet product.
type Read = (Vec<(String, Part)>, Vec<Staged>);

/// What a plugin reads from an item.
pub enum Given {
    Dataset(Dataset),
    Rows(Table),
}

/// Nothing, a dataset, several, which the host joins, or rows.
fn given_in(result: &Dynamic) -> Result<Vec<Given>> {
    let mut values = Vec::<Dynamic>::from_script(result)?;
    values.retain(|value| !value.is_unit());
    if values.first().is_some_and(Dynamic::is_map) {
        return Ok(vec![Given::Rows(table_of(
            &values.iter().map(Map::from_script).collect::<Result<Vec<_>>>()?,
            None,
        )?)]);
    }
    let dataset = |value: &Dynamic| match value.is::<Dataset>() || value.is::<crate::field::Field>() {
        true => Data::from_script(value)?.into_dataset().map(Given::Dataset),
        false => {
            Err(crate::script::convert::expected("a dataset, an array of datasets or of rows, or () to skip", value))
        }
    };
    values.iter().map(dataset).collect()
}

impl Caller<'_> {
    /// Calls the hook `name`, if the plugin has it, with `args` and then `ctx`, which also holds `more`.
    pub fn call<T>(
        &self,
        name: &str,
        mut args: Vec<Dynamic>,
        more: &[(&str, Dynamic)],
        about: &[&Item],
        read: impl FnOnce(&Dynamic) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(hook) = self.ingestor.hooks.get(name) else { return Ok(None) };
        let mut context = self.context.clone();
        context.extend(more.iter().map(|(key, value)| ((*key).into(), value.clone())));
        args.push(context.into());
        let mut links = about
            .iter()
            .flat_map(|item| &item.files)
            .filter(|file| file.as_path().is_some_and(|path| path.is_symlink()))
            .map(Uri::unredacted);
        let grants = links.try_fold((*self.host.reach.grants).clone(), |grants, link| {
            if self.found.contains(&link) { grants.allow_read(&link) } else { Ok(grants) }
        })?;
        hook.call(&Arc::new(Host { reach: self.host.reach.granted(grants), ..(*self.host).clone() }), args, read)
            .map(Some)
    }

    /// The run's items: the files that the host found, or what the plugin makes of those, less what it filters out.
    pub fn items(&self, found: &[Uri]) -> Result<Vec<Item>> {
        let single = |file: &Uri| Item { files: vec![file.clone()], value: file.unredacted().into() };
        let chosen = |value: Dynamic| {
            let files = Vec::<String>::from_script(&value)?
                .iter()
                .map(|text| self.host.locate(text)?.absolute())
                .collect::<Result<Vec<Uri>>>()?;
            for file in
                files.iter().filter(|file| !self.found.contains(&file.unredacted()) && !file.is_named_as_store())
            {
                if self.host.reach.stat(file)?.is_none() {
                    return Err(
                        error!("{file} is missing").within(crate::base::listing(files.iter().map(Uri::to_string)))
                    );
                }
            }
            Ok(Item { files, value })
        };
        let discovered = [("discovered", found.iter().map(Uri::unredacted).collect::<Vec<_>>().into_script())];
        let own = self.call("discover_source_files", Vec::new(), &discovered, &[], |items| {
            Vec::<Dynamic>::from_script(items)?.into_iter().map(chosen).collect()
        })?;
        let items: Vec<Item> = own.unwrap_or_else(|| found.iter().map(single).collect());
        if !self.ingestor.hooks.contains_key("filter_item") {
            return Ok(items);
        }
        let kept = pool::map(&items, |item| {
            self.call("filter_item", vec![item.value.clone()], &[], &[item], bool::from_script).within(|| item.name())
        })?;
        Ok(items.into_iter().zip(kept).filter(|(_, kept)| *kept != Some(false)).map(|(item, _)| item).collect())
    }

    fn call_on<T>(
        &self,
        name: &str,
        before: Option<&str>,
        items: &[&Item],
        more: &[(&str, Dynamic)],
        read: impl FnOnce(&Dynamic) -> Result<T>,
    ) -> Result<Option<T>> {
        let values = items.iter().map(|item| item.value.clone()).collect::<Vec<_>>().into_script();
        self.call(name, before.map(IntoScript::into_script).into_iter().chain([values]).collect(), more, items, read)
    }

    /// The same, with what its hooks read noted in `batch` as read for `items`.
    fn noting(&self, batch: &mut Batch, items: Vec<usize>) -> Self {
        let readings = Arc::default();
        let host = self.host.noting_in(&readings);
        batch.readings.push((items, readings));
        Self { host, ..self.clone() }
    }

    pub fn gather(&self, batch: &mut Batch, all: &[Item]) -> Result<()> {
        let items: Vec<&Item> = batch.items.iter().map(|&nth| &all[nth]).collect();
        let for_all = self.noting(batch, batch.items.clone());
        batch.started = true;
        self.call("batch_setup", Vec::new(), &[], &items, ignore)?;
        batch.prepared =
            for_all.call_on("prepare_batch_data", None, &items, &[], Dynamic::from_script)?.unwrap_or_default();
        let groups = self
            .call_on("get_batch_groups", None, &items, &[], Vec::<String>::from_script)?
            .unwrap_or_else(|| vec!["default".to_owned()]);
        let builds_whole = self.ingestor.hooks.contains_key("build_dataset") && !self.reads_singly;
        let mut units: Vec<Vec<usize>> =
            batch.items.chunks(if builds_whole { items.len() } else { 1 }).rev().map(<[usize]>::to_vec).collect();
        while let Some(unit) = units.pop() {
            let caller = self.noting(batch, unit.clone());
            let parts = groups
                .iter()
                .map(|group| caller.read(group.trim_matches('/'), &unit, all, &batch.prepared))
                .collect::<Result<Vec<_>>>();
            match (parts, &unit[..]) {
                (Ok(read), _) => read.into_iter().for_each(|(parts, staged)| {
                    batch.parts.extend(parts);
                    batch.staged.extend(staged);
                }),
                (Err(failure), _) if !self.passes_over(&failure) => return Err(failure),
                (Err(failure), &[only]) => batch.bad.push((only, failure)),
                // One bad file must not cost its whole batch.
                (Err(_), _) => units.extend(unit.iter().rev().map(|&nth| vec![nth])),
            }
        }
        Ok(())
    }

    /// A refusal or a spent budget says nothing about a file.
    pub fn passes_over(&self, failure: &Error) -> bool {
        self.skips_bad && matches!(failure.kind(), ErrorKind::Failed | ErrorKind::Absent | ErrorKind::Damaged)
    }

    fn read(&self, group: &str, unit: &[usize], all: &[Item], prepared: &Dynamic) -> Result<Read> {
        let items: Vec<&Item> = unit.iter().map(|&nth| &all[nth]).collect();
        let more = [("group", group.into()), ("prepared", prepared.clone())];
        let name = crate::base::listing(items.iter().map(|item| item.name()));
        log::detail(format_args!("reading {name}"));
        self.versions.map(|versions| versions.of_source(&items[0].name())).transpose()?;
        let given = match self.call_on("build_dataset", Some(group), &items, &more, given_in).within(|| &name)? {
            Some(built) => built,
            None => self
                .call("read_dataset", vec![items[0].value.clone()], &more, &items, given_in)
                .within(|| &name)?
                .unwrap_or_default(),
        };
        if let Some(stage) = &self.stage {
            let staged = given.into_iter().map(|given| stage.hold(group, unit[0], given).within(|| &name));
            return Ok((Vec::new(), staged.filter_map(Result::transpose).collect::<Result<_>>()?));
        }
        let is_several = given.len() > 1;
        let part = |given: Given| {
            let Given::Dataset(dataset) = given else {
                let error = error!("the plugin gives rows, and a Zarr store takes datasets").of_kind(ErrorKind::Usage);
                return Err(error.help("add --output-format parquet, or put them on a grid with groupby_cells()"));
            };
            let file = dataset
                .variables
                .values()
                .find_map(|variable| variable.encoding.get("source")?.as_text()?.rsplit('/').next());
            let name = file.filter(|_| is_several).map_or(name.clone(), |file| format!("{name} ({file})"));
            Ok((group.to_owned(), Part { name, dataset, inputs: unit.to_vec() }))
        };
        Ok((given.into_iter().map(part).collect::<Result<_>>()?, Vec::new()))
    }

    /// Runs a batch's closing hooks, once the run has been committed or has failed. They cannot undo either.
    pub fn finish(&self, batch: &Batch, all: &[Item], failure: Option<&Error>) -> Result<()> {
        budget::checkpoint()?;
        let items: Vec<&Item> = batch.items.iter().map(|&nth| &all[nth]).collect();
        let more = [("prepared", batch.prepared.clone())];
        let values = items.iter().map(|item| item.value.clone()).collect::<Vec<_>>().into_script();
        let told = match failure {
            None => self.call("on_batch_success", vec![values], &more, &items, ignore),
            Some(failure) => {
                self.call("on_batch_failure", vec![values, failure.to_string().into()], &more, &items, ignore)
            }
        };
        let cleaned = self.call_on("cleanup_batch_data", None, &items, &more, ignore);
        let torn_down = self.call("batch_teardown", Vec::new(), &more, &items, ignore);
        told.and(cleaned).and(torn_down).map(drop)
    }
}
