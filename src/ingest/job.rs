//! One ingest, from its inputs to its summary.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use rhai::Map;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::discover::{self, Filters};
use super::gather::{Batch, Caller, Item};
use super::options::Options;
use super::plugin::Ingestor;
use crate::base::grants::Grants;
use crate::base::{Context, Error, Result, error, log, pool};
use crate::cube::{Content, Cube, Input, Mode, Outcome, Part, Provenance, Request};
use crate::field::index::whole;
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
    pub input: Option<Uri>,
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
    provenance: Provenance,
    /// Those that are to be read, and the fingerprint of each in `provenance`.
    items: Vec<Item>,
    batches: Vec<Batch>,
}

impl Job {
    /// Gives the summary.
    pub fn run(mut self) -> Result<Value> {
        let (dim, scratch, mut provenance) = (
            self.ingestor.dim(self.options.get("time_dim").as_str())?,
            self.scratch()?,
            Provenance::of(&self.ingestor.name),
        );
        (self.target, self.input) = (self.target.absolute()?, self.input.as_ref().map(Uri::absolute).transpose()?);
        let found = self
            .input
            .as_ref()
            .map(|input| discover::files(input, &self.filters, &self.target, &self.reach))
            .transpose()?
            .unwrap_or_default();
        let layout = self.caller(&found, scratch.path(), &provenance)?.call(
            "get_zarr_config",
            Vec::new(),
            &[],
            &[],
            Value::from_script,
        )?;
        self.options
            .suggest(layout.and_then(|layout| layout.as_object().cloned()).unwrap_or_default())
            .within(|| "get_zarr_config")?;
        let caller = self.caller(&found, scratch.path(), &provenance)?;
        let items = caller.items(&found)?;
        if items.is_empty() && !self.options.is_set("allow_empty_source") {
            let error =
                error!("found no input{}", self.input.as_ref().map_or(String::new(), |input| format!(" in {input}")));
            return Err(error.help(
                "add other names than *.nc, *.nc4, *.h5, *.hdf, *.he5 and *.zip with --input-filters, or use --option \
                 allow_empty_source=true",
            ));
        }
        provenance.run.product = Some(self.product.clone().unwrap_or_else(|| self.ingestor.product.clone()));
        provenance.run.script_hash = Some(self.ingestor.script_hash.clone());
        provenance.run.slice = caller.call("slice_meta", Vec::new(), &[], &[], Value::from_script)?.unwrap_or_default();
        let (mode, dry_run, shows_progress) =
            (self.options.mode(), self.options.is_set("dry_run"), !self.options.is_set("no_progress"));
        let request = Request {
            mode,
            layout: self.options.layout()?,
            dry_run,
            staging: self.staged.then(|| scratch.path().to_owned()),
            shows_progress,
        };
        Work { job: &self, caller, request, dim, provenance, items, batches: Vec::new() }.run()
    }

    fn scratch(&self) -> Result<TempDir> {
        let Some(workspace) = self.options.get("workspace").as_str() else {
            return Ok(TempDir::with_prefix("rhain-")?);
        };
        let made = std::fs::create_dir_all(workspace)
            .and_then(|()| TempDir::with_prefix_in("rhain-", std::path::absolute(workspace)?));
        let mut scratch = made.within(|| format!("the workspace {workspace}"))?;
        scratch.disable_cleanup(!self.options.is_set("cleanup_workspace") && !self.options.is_set("dry_run"));
        Ok(scratch)
    }

    fn caller(&self, found: &[Uri], scratch: &Path, provenance: &Provenance) -> Result<Caller<'_>> {
        let (temp_root, source) = (scratch.display().to_string(), self.input.as_ref().map(Uri::unredacted));
        let grants = source
            .iter()
            .try_fold(self.grants.clone().allow_read(&temp_root)?.allow_write(&temp_root)?, |grants, input| {
                grants.allow_read(input)
            })?;
        let is_one_file = |input: &&Uri| found.iter().any(|file| file.unredacted() == input.unredacted());
        let folder = self
            .input
            .as_ref()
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
            found: found.iter().map(Uri::unredacted).collect(),
            skips_bad: self.options.is_set("skip_bad"),
        })
    }

    /// `work` on each of `items`, on as many threads as suit where the input is.
    fn each<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&I) -> Result<T> + Sync) -> Result<Vec<T>> {
        if self.input.as_ref().is_none_or(|input| input.as_path().is_some()) {
            pool::map(items, work)
        } else {
            pool::map_waiting(items, work)
        }
    }

    /// Changes when any file of the item does. A store has none, and so is always read.
    fn fingerprint(&self, item: &Item) -> Option<String> {
        item.files
            .iter()
            .map(|file| Some(self.reach.stat(file).ok()??.version.0))
            .collect::<Option<Vec<_>>>()
            .map(|versions| versions.join(" "))
    }
}

impl Work<'_> {
    fn run(mut self) -> Result<Value> {
        let Job { target, reach, format, ingestor, .. } = self.job;
        let (files, dry_run) = (self.items.len(), self.request.dry_run);
        let cube = (*format == Format::Zarr).then(|| Cube::open(target, reach, dry_run)).transpose()?;
        let input = |item: &Item| {
            Ok(Input { source: item.name(), fingerprint: self.job.fingerprint(item), ..Input::default() })
        };
        self.provenance.run.inputs = self.job.each(&self.items, input)?;
        if let Some(cube) =
            cube.as_ref().filter(|_| self.request.mode == Mode::Update && !self.job.options.is_set("force_reingest"))
        {
            self.skip_unchanged(cube)?;
        }
        self.caller.call("on_pipeline_start", Vec::new(), &[], &[], |_| Ok(()))?;
        let written = self.gather().and_then(|()| match &cube {
            Some(cube) => self.store(cube).map(|groups| (groups, None)),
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
    fn skip_unchanged(&mut self, cube: &Cube) -> Result<()> {
        let (runs, mut fingerprints, mut owners) =
            (cube.runs()?, HashMap::new(), HashMap::<&String, HashMap<i64, &String>>::new());
        for input in runs.iter().flat_map(|run| &run.inputs) {
            fingerprints.insert(&input.source, &input.fingerprint);
            input.steps_by_group().for_each(|(group, steps)| {
                owners.entry(group).or_default().extend(steps.map(|step| (step, &input.source)))
            });
        }
        // The record is believed only while the store still has the steps.
        for (group, steps) in &owners {
            let stored: HashSet<i64> = cube.steps(group, &self.dim)?.into_iter().collect();
            steps
                .iter()
                .filter(|(step, _)| !stored.contains(step))
                .for_each(|(_, source)| _ = fingerprints.remove(source));
        }
        let is_known =
            |input: &Input| input.fingerprint.is_some() && fingerprints.get(&input.source) == Some(&&input.fingerprint);
        let pairs = std::mem::take(&mut self.items).into_iter().zip(std::mem::take(&mut self.provenance.run.inputs));
        let (unchanged, changed): (Vec<_>, Vec<_>) = pairs.partition(|(_, input)| is_known(input));
        (self.items, self.provenance.run.inputs) = changed.into_iter().unzip();
        let unchanged: HashSet<String> = unchanged.into_iter().map(|(_, input)| input.source).collect();
        let standing = |steps: HashMap<i64, &String>| {
            steps
                .into_iter()
                .filter(|(_, source)| unchanged.contains(*source))
                .map(|(step, source)| (step, source.clone()))
                .collect()
        };
        self.provenance.standing = owners.into_iter().map(|(group, steps)| (group.clone(), standing(steps))).collect();
        Ok(())
    }

    fn gather(&mut self) -> Result<()> {
        let size = self.job.options.get("pipeline_batch_size").as_u64().unwrap_or(1) as usize;
        let (numbers, bar): (Vec<usize>, _) = (
            (0..self.items.len()).collect(),
            self.request.shows_progress.then(|| log::progress(self.items.len(), "files opened")),
        );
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

    fn store(&mut self, cube: &Cube) -> Result<IndexMap<String, Outcome>> {
        let written = match self.write(cube) {
            // Damage inside a file shows only when its values are read.
            Err(failure) if self.caller.passes_over(&failure) => {
                if self.drop_unreadable()? {
                    self.write(cube)
                } else {
                    Err(failure)
                }
            }
            written => written,
        };
        self.bad().for_each(|(_, cause)| log::warn(cause.clone().within("passed over")));
        written
    }

    fn write(&mut self, cube: &Cube) -> Result<IndexMap<String, Outcome>> {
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
        if self.request.mode != Mode::Create {
            // A group that gets nothing new is still in the summary, with its range and gaps.
            let idle = self
                .provenance
                .standing
                .keys()
                .filter(|group| contents.iter().all(|content| content.group != **group))
                .cloned()
                .collect::<Vec<_>>();
            contents.extend(idle.into_iter().map(|group| Content {
                group,
                dim: Some(self.dim.clone()),
                parts: Vec::new(),
            }));
        }
        Ok(contents
            .iter()
            .map(|content| content.group.clone())
            .zip(cube.write(&self.request, &contents, &self.provenance)?)
            .collect())
    }

    /// Reads every value, and takes out the items for which that fails. Tells whether there were any.
    fn drop_unreadable(&mut self) -> Result<bool> {
        let read = |plan: &crate::field::Plan| {
            plan.stream(&whole(plan.shape()), &plan.tiling(&whole(plan.shape())), |_, _| Ok(()), |_, ()| Ok(()))
        };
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
