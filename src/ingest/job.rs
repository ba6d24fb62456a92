//! One ingest, from its inputs to its summary.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhai::{Dynamic, Map};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::discover::{self, Filters};
use super::gather::{Caller, Item};
use super::options::Options;
use super::plugin::Ingestor;
use super::rows::Stage;
use super::tiles::Declared;
use super::versions::Versions;
use super::work::Work;
use super::{store, tables};
use crate::base::grants::Grants;
use crate::base::workspace::Workspace;
use crate::base::{Result, Within, error, pool};
use crate::io::appender::{Provenance, Request};
use crate::io::{Reach, Uri};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::{Data, Host};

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
    pub product: String,
    pub format: Format,
    pub staged: bool,
    pub filters: Filters,
    pub options: Options,
    /// What the user granted to the plugin, beyond its inputs and scratch folder.
    pub grants: Grants,
    pub reach: Reach,
}

impl Job {
    /// Adds to `summary` as it goes, so that a failure leaves what was known by then.
    pub fn run(mut self, summary: &mut Value) -> Result<()> {
        let dim = self.ingestor.dim(self.options.get("time_dim").as_str())?;
        let (scratch, _workspace) = self.scratch()?;
        let mut provenance = Provenance::of(&self.ingestor.name);
        self.target = self.target.absolute()?;
        self.inputs = self.inputs.iter().map(Uri::absolute).collect::<Result<_>>()?;
        provenance.run.product = Some(self.product.clone());
        summary["stored_at"] = json!(self.target.to_string());
        summary["output_format"] = json!(self.format);
        summary["write_mode"] = json!(if self.staged { "staged" } else { "direct" });
        summary["run_id"] = json!(provenance.run.id);
        summary["dry_run"] = json!(self.options.is_set("dry_run"));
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
        let versions = Versions::of(&self.options)?;
        let mut caller = Caller { versions: versions.as_ref(), ..self.caller(&found, &scratch, &provenance)? };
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
            prebuilt: None,
        };
        let grid = self.grid(&caller, &dim)?;
        caller.stage = (self.format == Format::Parquet).then(|| Stage { folder: &scratch, dim: &dim });
        caller.reads_singly =
            versions.is_some() || grid.is_some() || self.options.overlap()?.is_some() || caller.stage.is_some();
        let mut work = Work::new(&self, caller, request, &dim, &scratch, provenance, items)?;
        let written = match self.format {
            Format::Zarr => store::write(&mut work, grid.as_ref(), summary),
            Format::Parquet => tables::write(&mut work, summary),
        };
        work.finish(written.as_ref().err(), summary);
        written
    }

    /// That of the option, or else of the plugin.
    fn grid(&self, caller: &Caller, dim: &str) -> Result<Option<Declared>> {
        if let Some(given) = Declared::of_option(self.options.get("grid"), dim, &self.reach)? {
            return Ok(Some(given));
        }
        let read = |value: &Dynamic| match value.is_map().then(|| Value::from_script(value)).transpose()? {
            _ if value.is_unit() => Ok(None),
            Some(Value::Object(axes)) => Ok(Some(Declared::Axes(axes))),
            _ => Ok(Some(Declared::Like(Data::from_script(value)?.into_dataset()?))),
        };
        Ok(caller.call("get_grid", Vec::new(), &[], &[], read).within(|| "get_grid")?.flatten())
    }

    /// The run's own folder, and what removes it unless it is to be kept.
    fn scratch(&self) -> Result<(PathBuf, Option<Workspace>)> {
        let passing = |workspace: Workspace| (workspace.path().to_owned(), Some(workspace));
        let Some(parent) = self.options.get("workspace").as_str() else { return Workspace::new().map(passing) };
        let parent = Uri::parse(parent)?;
        let parent = parent.as_path().ok_or_else(|| error!("the workspace {parent} is not a local folder"))?;
        let is_kept = !self.options.is_set("cleanup_workspace") && !self.options.is_set("dry_run");
        let made = std::fs::create_dir_all(parent).and_then(|()| match is_kept {
            true => Ok((TempDir::with_prefix_in("rhain-", std::path::absolute(parent)?)?.keep(), None)),
            false => Workspace::inside(parent).map(passing),
        });
        made.within(|| format!("the workspace {}", parent.display()))
    }

    fn caller(&self, found: &[Uri], scratch: &Path, provenance: &Provenance) -> Result<Caller<'_>> {
        let temp_root = scratch.display().to_string();
        let source = self.inputs.first().map(Uri::unredacted);
        let own = self.grants.clone().allow_read(&temp_root)?.allow_write(&temp_root)?;
        let own = own.allow_read(&self.target.unredacted())?;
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
            versions: None,
            reads_singly: false,
            stage: None,
        })
    }

    /// `work` on each of `items`, on as many threads as suit where the input is.
    pub(super) fn each<I: Sync, T: Send>(&self, items: &[I], work: impl Fn(&I) -> Result<T> + Sync) -> Result<Vec<T>> {
        if self.inputs.iter().all(|input| input.as_path().is_some()) {
            pool::map(items, work)
        } else {
            pool::map_waiting(items, work)
        }
    }

    /// Changes when any file of the item does. A store has none, and so is always read.
    pub(super) fn fingerprint(&self, item: &Item) -> Result<Option<String>> {
        let of_file = |file: &Uri| if file.is_named_as_store() { Ok(None) } else { self.reach.fingerprint(file) };
        Ok(item.files.iter().map(of_file).collect::<Result<Option<Vec<_>>>>()?.map(|each| each.join(" ")))
    }
}
