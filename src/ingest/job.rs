//! One ingest, from its inputs to its summary.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use rhai::Map;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::discover::{self, Filters};
use super::gather::{Batch, Caller, Item};
use super::options::Options;
use super::past::Record;
use super::plugin::Ingestor;
use crate::base::grants::Grants;
use crate::base::workspace::Workspace;
use crate::base::{Error, Result, Within, error, log, pool};
use crate::io::appender::{Content, Cube, Input, Mode, OldSteps, Outcome, Part, Provenance, Request};
use crate::io::{Reach, Uri};
use crate::script::Host;
use crate::script::convert::{FromScript, IntoScript};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Zarr,
    Parquet,
}

pub struct Job {
    pub ingestor: Ingestor,
    /// A plugin that finds its own items needs none.
    pub inputs: Vec<Uri>,
    pub target: Uri,
    pub product: Option<String>,
    pub format: Format,
    pub staged: bool,
    pub filters: Filters,
    pub options: Options,
    /// What the user granted to the plugin, beyond its inputs and scratch folder.
    pub grants: Grants,
    pub reach: Reach,
}

/// A job under way.
struct Work<'a> {
    job: &'a Job,
    caller: Caller<'a>,
    request: Request,
    dim: String,
    scratch: &'a Path,
    provenance: Provenance,
    /// Those that are to be read, and the fingerprint of each in `provenance`.
    items: Vec<Item>,
    batches: Vec<Batch>,
}

impl Job {
    /// Gives the summary.
    pub fn run(mut self) -> Result<Value> {
        let dim = self.ingestor.dim(self.options.get("time_dim").as_str())?;
        let (scratch, _workspace) = self.scratch()?;
        let mut provenance = Provenance::of(&self.ingestor.name);
        self.target = self.target.absolute()?;
        self.inputs = self.inputs.iter().map(Uri::absolute).collect::<Result<_>>()?;
        let found = discover::files(&self.inputs, &self.filters, &self.target, &self.reach)?;
        let layout = self.caller(&found, &scratch, &provenance)?.call(
            "get_zarr_config",
            Vec::new(),
            &[],
            &[],
            Value::from_script,
        )?;
        self.options
            .suggest(layout.and_then(|layout| layout.as_object().cloned()).unwrap_or_default())
            .within(|| "get_zarr_config")?;
        let caller = self.caller(&found, &scratch, &provenance)?;
        let items = caller.items(&found)?;
        if items.is_empty() && !self.options.is_set("allow_empty_source") {
            let error = match &self.inputs[..] {
                [] => error!("found no input"),
                inputs => error!("found no input in {}", crate::base::listing(inputs.iter().map(Uri::to_string))),
            };
            return Err(error.help(
                "add other names than *.nc, *.nc4, *.h5, *.hdf, *.he5, *.grib and *.zip with --input-filters, or use --option \
                 allow_empty_source=true",
            ));
        }
        provenance.run.product = Some(self.product.clone().unwrap_or_else(|| self.ingestor.product.clone()));
        provenance.run.script_hash = Some(self.ingestor.script_hash.clone());
        let recipe = self.ingestor.recipe(&self.options)?;
        provenance.run.command = Some(recipe.digest());
        provenance.run.recipe = Some(recipe);
        provenance.run.slice = caller.call("slice_meta", Vec::new(), &[], &[], Value::from_script)?.unwrap_or_default();
        let mode = self.options.mode();
        let dry_run = self.options.is_set("dry_run");
        let shows_progress = !self.options.is_set("no_progress");
        let request = Request {
            mode,
            layout: self.options.layout()?,
            dry_run,
            staging: self.staged.then(|| scratch.clone()),
            shows_progress,
        };
        Work { job: &self, caller, request, dim, scratch: &scratch, provenance, items, batches: Vec::new() }.run()
    }

    /// The run's own folder, and what removes it unless it is to be kept.
    fn scratch(&self) -> Result<(PathBuf, Option<Workspace>)> {
        let passing = |workspace: Workspace| (workspace.path().to_owned(), Some(workspace));
        let Some(parent) = self.options.get("workspace").as_str() else { return Workspace::new().map(passing) };
        let is_kept = !self.options.is_set("cleanup_workspace") && !self.options.is_set("dry_run");
        let made = std::fs::create_dir_all(parent).and_then(|()| match is_kept {
            true => Ok((TempDir::with_prefix_in("rhain-", std::path::absolute(parent)?)?.keep(), None)),
            false => Workspace::inside(Path::new(parent)).map(passing),
        });
        made.within(|| format!("the workspace {parent}"))
    }

    fn caller(&self, found: &[Uri], scratch: &Path, provenance: &Provenance) -> Result<Caller<'_>> {
        let temp_root = scratch.display().to_string();
        let source = self.inputs.first().map(Uri::unredacted);
        let own = self.grants.clone().allow_read(&temp_root)?.allow_write(&temp_root)?;
        let grants = self.inputs.iter().try_fold(own, |grants, input| grants.allow_read(&input.unredacted()))?;
        let is_one_file = |input: &&Uri| found.iter().any(|file| file.unredacted() == input.unredacted());
        let folder = self
            .inputs
            .first()
            .map_or(Path::new(".").into(), |input| Some(input).filter(is_one_file).map_or(input.clone(), Uri::parent));
        let context = json!({
            "source": source,
            "target": self.target.to_string(),
            "output_format": self.format,
            "options": self.options.all(),
            "run_id": provenance.run.id,
            "temp_root": temp_root,
            "force_reingest": self.options.is_set("force_reingest"),
            "dry_run": self.options.is_set("dry_run"),
        });
        Ok(Caller {
            ingestor: &self.ingestor,
            host: Arc::new(Host { reach: self.reach.granted(grants), folder, ..Host::nothing().as_ref().clone() }),
            context: Map::from_script(&context.into_script())?,
            found: Arc::new(found.iter().map(Uri::unredacted).collect()),
            skips_bad: self.options.is_set("skip_bad"),
        })
    }

    /// `work` on each of `items`, on as many threads as suit where the input is.
    fn each<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&I) -> Result<T> + Sync) -> Result<Vec<T>> {
        if self.inputs.iter().all(|input| input.as_path().is_some()) {
            pool::map(items, work)
        } else {
            pool::map_waiting(items, work)
        }
    }

    /// Changes when any file of the item does. A store has none, and so is always read.
    fn fingerprint(&self, item: &Item) -> Result<Option<String>> {
        let of_file = |file: &Uri| if file.is_named_as_store() { Ok(None) } else { self.reach.fingerprint(file) };
        Ok(item.files.iter().map(of_file).collect::<Result<Option<Vec<_>>>>()?.map(|each| each.join(" ")))
    }
}

impl Work<'_> {
    fn run(mut self) -> Result<Value> {
        let Job { target, reach, format, ingestor, .. } = self.job;
        let files = self.items.len();
        let dry_run = self.request.dry_run;
        let cube = (*format == Format::Zarr).then(|| Cube::open(target, reach, dry_run)).transpose()?;
        let input = |item: &Item| {
            Ok(Input { source: item.name(), fingerprint: self.job.fingerprint(item)?, ..Input::default() })
        };
        self.provenance.run.inputs = self.job.each(&self.items, input)?;
        let recipe = self.provenance.run.recipe.clone().unwrap_or_default();
        let accepts = self.job.options.is_set("accept_changes");
        let holds_more = cube.as_ref().filter(|_| self.request.mode != Mode::Create);
        let record = holds_more.map(|cube| Record::of(cube, &self.dim, &recipe, ingestor, accepts)).transpose()?;
        if let Some(record) = record.as_ref().filter(|_| self.request.mode == Mode::Update) {
            self.skip_unchanged(record)?;
        }
        self.caller.call("on_pipeline_start", Vec::new(), &[], &[], |_| Ok(()))?;
        // What hooks compute for one file is not worth a fleet.
        let written = crate::exec::spreading(None, || self.gather()).and_then(|()| match &cube {
            Some(cube) => self.store(cube, record.as_ref()).map(|groups| (groups, None)),
            None => super::parquet::write(&self.batches, &self.dim, target, reach, dry_run)
                .map(|tables| (IndexMap::new(), Some(tables))),
        });
        for batch in self.batches.iter().filter(|batch| batch.started) {
            self.caller.finish(batch, &self.items, written.as_ref().err()).unwrap_or_else(log::warn);
        }
        let (groups, tables) = written?;
        let total = |count: fn(&Outcome) -> usize| groups.values().map(count).sum::<usize>();
        let bad: Vec<Value> = self
            .bad()
            .map(|(nth, cause)| json!({"file": self.items[*nth].name(), "error": cause.to_string()}))
            .collect();
        let mut summary = json!({
            "plugin": ingestor.name,
            "product": self.provenance.run.product,
            "stored_at": target.to_string(),
            "run_id": self.provenance.run.id,
            "dry_run": dry_run,
            "files": files,
            "files_unchanged": files - self.items.len(),
            "bad_files": bad,
            "steps_written": total(|group| group.steps_written),
            "steps_skipped": total(|group| group.steps_skipped),
            "groups": groups,
        });
        tables.into_iter().for_each(|tables| summary["tables"] = json!(tables));
        Ok(summary)
    }

    fn bad(&self) -> impl Iterator<Item = &(usize, Error)> {
        self.batches.iter().flat_map(|batch| &batch.bad)
    }

    /// Leaves out the items whose fingerprints the store has, and notes which steps those stand for.
    fn skip_unchanged(&mut self, record: &Record) -> Result<()> {
        let rereads = self.job.options.is_set("force_reingest");
        let update = record.update(&self.provenance.run.inputs, rereads, &self.job.reach)?;
        let pairs = std::mem::take(&mut self.items).into_iter().zip(std::mem::take(&mut self.provenance.run.inputs));
        let changed = pairs.zip(update.is_unchanged).filter(|(_, is_unchanged)| !is_unchanged);
        (self.items, self.provenance.run.inputs) = changed.map(|(pair, _)| pair).unzip();
        self.provenance.past = update.past;
        let choices = [("drop_old_steps", OldSteps::Drop), ("accept_changes", OldSteps::Keep)];
        let choice = choices.into_iter().find(|(key, _)| self.job.options.is_set(key)).map(|(_, choice)| choice);
        self.provenance.past.values_mut().for_each(|past| past.old_steps = choice.unwrap_or_default());
        Ok(())
    }

    /// Notes for each item the other files that hooks read for it, such as a table of gains.
    fn note_other_inputs(&mut self) -> Result<()> {
        for (items, readings) in self.batches.iter().flat_map(|batch| &batch.readings) {
            let own: HashSet<Uri> = items.iter().flat_map(|&nth| &self.items[nth].files).map(Uri::real).collect();
            let is_other = |uri: &Uri| !own.contains(uri) && !uri.is_within(self.scratch);
            let others = readings.fingerprints(&self.job.reach, is_other)?;
            items.iter().for_each(|&nth| self.provenance.run.inputs[nth].also.extend(others.clone()));
        }
        Ok(())
    }

    fn gather(&mut self) -> Result<()> {
        let size = self.job.options.get("pipeline_batch_size").as_u64().unwrap_or(1) as usize;
        let numbers: Vec<usize> = (0..self.items.len()).collect();
        let bar = self.request.shows_progress.then(|| log::progress(self.items.len(), "files opened"));
        let failure = std::sync::OnceLock::new();
        self.batches = self.job.each(&numbers.chunks(size).collect::<Vec<_>>(), |items| {
            let mut batch = Batch::of(items);
            if failure.get().is_none() {
                self.caller.gather(&mut batch, &self.items).unwrap_or_else(|error| drop(failure.set(error)));
            }
            bar.iter().for_each(|bar| bar.inc(items.len() as u64));
            Ok(batch)
        })?;
        failure.into_inner().map_or(Ok(()), Err)
    }

    fn store(&mut self, cube: &Cube, record: Option<&Record>) -> Result<IndexMap<String, Outcome>> {
        self.note_other_inputs()?;
        let written = match self.write(cube, record) {
            // Damage inside a file shows only when its values are read.
            Err(failure) if self.caller.passes_over(&failure) => {
                if self.drop_unreadable()? {
                    self.write(cube, record)
                } else {
                    Err(failure)
                }
            }
            written => written,
        };
        self.bad().for_each(|(_, cause)| log::warn(cause.clone().within("passed over")));
        written
    }

    fn write(&mut self, cube: &Cube, record: Option<&Record>) -> Result<IndexMap<String, Outcome>> {
        let bad: Vec<usize> = self.bad().map(|(nth, _)| *nth).collect();
        // With nothing stored, that is likelier a fault of the plugin than of every file.
        if !bad.is_empty() && bad.len() == self.items.len() && self.request.mode == Mode::Create {
            return Err(error!("no input could be read"));
        }
        bad.into_iter().for_each(|nth| self.provenance.run.inputs[nth].fingerprint = None);
        let mut groups = IndexMap::<&String, Vec<Part>>::new();
        self.batches
            .iter()
            .flat_map(|batch| &batch.parts)
            .for_each(|(group, part)| groups.entry(group).or_default().push(part.clone()));
        let mut contents: Vec<Content> = groups
            .into_iter()
            .map(|(group, parts)| Content { group: group.clone(), dim: Some(self.dim.clone()), parts })
            .collect();
        // A group that gets nothing new is still in the summary, with its range and gaps.
        let mut idle = Vec::from_iter(self.provenance.past.keys().cloned());
        idle.retain(|group| contents.iter().all(|content| content.group != *group));
        idle.sort();
        contents.extend(idle.into_iter().map(|group| Content {
            group,
            dim: Some(self.dim.clone()),
            parts: Vec::new(),
        }));
        if let Some(record) = record {
            let redone = self.job.options.is_set("force_reingest").then_some(&self.provenance.run.inputs[..]);
            for (group, is_redone) in record.check(&contents, redone)? {
                self.provenance.is_news = true;
                self.provenance.past.entry(group).or_default().is_redone = is_redone;
            }
        }
        Ok(contents
            .iter()
            .map(|content| content.group.clone())
            .zip(cube.write(&self.request, &contents, &self.provenance)?)
            .collect())
    }

    /// Reads every value, and takes out the items for which that fails. Tells whether there were any.
    fn drop_unreadable(&mut self) -> Result<bool> {
        let read = |plan: &crate::field::Plan| crate::exec::side_by_side(&[plan], |_| Ok(true)).map(drop);
        let probe = |(_, part): &(String, Part)| match part
            .dataset
            .variables
            .values()
            .chain(part.dataset.coords.values())
            .try_for_each(|variable| read(&variable.data))
        {
            Err(failure) if self.caller.passes_over(&failure) => Ok(Some(failure)),
            outcome => outcome.map(|()| None),
        };
        let before = self.bad().count();
        for batch in &mut self.batches {
            for (failure, (_, part)) in self.job.each(&batch.parts, probe)?.into_iter().zip(&batch.parts) {
                let newly: Vec<usize> =
                    part.inputs.iter().copied().filter(|nth| batch.bad.iter().all(|(known, _)| known != nth)).collect();
                batch.bad.extend(
                    failure.into_iter().flat_map(|failure| newly.iter().map(move |&nth| (nth, failure.clone()))),
                );
            }
            batch.parts.retain(|(_, part)| batch.bad.iter().all(|(nth, _)| !part.inputs.contains(nth)));
        }
        Ok(self.bad().count() > before)
    }
}
