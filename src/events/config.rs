//! A zagg temporal config, checked, with every name resolved and every script compiled.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::attributes::{Attributes, Column};
use super::collection::Collection;
use super::describe::Description;
use super::find::{Defaults, Finder};
use super::spec::Conventions;
use crate::array::time::parse_duration;
use crate::base::budget::Limits;
use crate::base::grants::Grants;
use crate::base::yaml::{Document, Node};
use crate::base::{Error, Result, error, files, unknown};
use crate::io::storage::{Keys, Provider, Readings, earthdata};
use crate::io::table::TableFormat;
use crate::io::{Reach, Uri};
use crate::script::convert::FromScript;
use crate::script::function::choose;
use crate::script::{Bundle, Hook, Host, Scripts, Setup};

/// Whose numbers to give where zagg's are wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compat {
    /// The right ones.
    #[default]
    None,
    /// zagg's, so that a published table can be reproduced.
    Zagg,
}

/// A config that turns events into rows of attributes.
pub struct Pipeline {
    pub(crate) document: Document,
    /// The scripts that a worker needs.
    pub(crate) shipped: Bundle,
    pub(crate) compat: Compat,
    /// What inputs are read with.
    pub(crate) reach: Reach,
    pub(crate) provider: Option<Arc<Provider>>,
    pub(super) collections: Vec<Collection>,
    pub(super) attributes: Attributes,
    pub(super) finder: Option<Finder>,
    pub(super) defaults: Defaults,
    /// Where the config's paths start.
    pub(crate) folder: Uri,
    /// What is detected in, if it has both ends.
    pub(crate) period: Option<Range<i64>>,
    pub(super) conventions: Conventions,
    /// Its driver has checked what the config may read.
    pub(super) on_worker: bool,
    /// Whether kept rows and saved events are used though what made them has changed.
    pub(crate) accepts_changes: bool,
    /// What a scripted reader has read besides its granules.
    pub(crate) side_inputs: Readings,
    /// The length of a mask's steps, if the config states it.
    pub(super) time_step: Option<i64>,
    /// Whether each row comes with its series, track and footprint.
    pub(crate) keeps_detail: bool,
    pub(super) reader: Option<Hook>,
    /// What the user granted to scripts.
    pub(super) grants: Grants,
    pub(crate) hook_limits: Limits,
}

/// A built-in by its plain name, or a script function by its dotted one.
#[derive(Clone)]
pub enum Capability<B> {
    BuiltIn(B),
    Script(Hook),
}

impl<B: Copy> Capability<B> {
    pub fn named(
        node: &Node,
        scripts: &Arc<Scripts>,
        kind: &str,
        built_in: &[(&str, B)],
        parameters: &[&str],
    ) -> Result<Self> {
        node.parsed(|name| match name.contains('.') {
            true => scripts.hook(name, parameters).map(Self::Script),
            false => choose(kind, name, built_in)
                .map(Self::BuiltIn)
                .map_err(|error| error.help("a script function has a dotted name, such as hooks.p90")),
        })
    }

    pub fn script(&self) -> Option<&Hook> {
        if let Self::Script(hook) = self { Some(hook) } else { None }
    }
}

/// Keeps a mistake for later, so that all of a config's are shown at once.
fn noting<T>(mistakes: &mut Vec<Error>, outcome: Result<T>) -> Option<T> {
    outcome.map_err(|mistake| mistakes.push(mistake)).ok()
}

impl Pipeline {
    /// Gives zagg's numbers where they are wrong, as `--compat zagg` does.
    pub fn compatible_with_zagg(self) -> Self {
        Self { compat: Compat::Zagg, ..self }
    }

    pub(crate) fn read(path: &Path, setup: Setup) -> Result<Self> {
        let folder = files::folder_of(path);
        Self::new(Document::read(path)?, folder.into(), Setup { roots: vec![folder.to_owned()], ..setup })
    }

    pub(crate) fn new(document: Document, folder: Uri, setup: Setup) -> Result<Self> {
        let (grants, hook_limits, on_worker) = (setup.grants.clone(), setup.hook_limits, setup.shipped.is_some());
        let (root, scripts, mut mistakes) = (document.root(), Arc::new(Scripts::new(setup)?), Vec::new());
        root.entries()?;
        root.check_near_misses(&[
            "pipeline",
            "data_source",
            "aggregation",
            "output",
            "output_credentials",
            "slurm",
            "lambda",
            "events",
        ])?;
        let compat = noting(&mut mistakes, compat_of(&root)).unwrap_or_default();
        let listed = root.get("aggregation").and_then(|node| node.get("variables")?.entries().ok());
        let reads_nothing = listed.is_some_and(|all| all.iter().all(|(_, node)| Description::is_one(node)));
        let source = if reads_nothing { root.get("data_source") } else { Some(root.require("data_source")?) };
        let of_source = |key: &str| source.as_ref()?.get(key);
        let known = ["reader", "collections", "credentials_provider", "static_data", "cell_areas"];
        source.iter().try_for_each(|source| source.check_near_misses(&known))?;
        let reader = of_source("reader")
            .map(|node| Capability::named(&node, &scripts, "reader", &[("xarray_s3", ())], &["uri", "options"]));
        let reader = noting(&mut mistakes, reader.transpose())
            .flatten()
            .and_then(|reader| Some(reader.script()?.clone().patient()));

        let listed =
            source.as_ref().filter(|_| !reads_nothing).map(|source| source.require("collections")).transpose()?;
        let listed = listed.or_else(|| of_source("collections"));
        let mut collections =
            listed.map_or(Ok(Vec::new()), |listed| collections_of(&listed, &scripts, &mut mistakes))?;

        let aggregation = root.require("aggregation")?;
        let defaults = source.as_ref().map(Defaults::parse).unwrap_or_default();
        let conventions = match root.get("events") {
            Some(_) => Conventions::Own { has_ice: defaults.names().any(|name| name == "ais_mask") },
            None => Conventions::Zagg,
        };
        let attributes = Attributes::parse(&aggregation, conventions, &mut collections, &scripts, &mut mistakes)?;
        let time_step =
            noting(&mut mistakes, aggregation.get("time_step").as_ref().map(time_step_of).transpose()).flatten();
        let finder = root
            .get("events")
            .filter(|_| !on_worker)
            .map_or(Ok(None), |node| Finder::parse(&node, &collections, &scripts));
        let finder = noting(&mut mistakes, finder).flatten();
        // A provider's script may hold keys, and runs only here. So the bundle is made before it is loaded.
        let shipped = scripts.bundle();
        let provider =
            of_source("credentials_provider").filter(|_| !on_worker).map(|node| provider_of(&node, &scripts, &grants));
        let provider = noting(&mut mistakes, provider.transpose()).flatten();
        noting(&mut mistakes, format_of(&root));
        Error::all(mistakes)?;
        Ok(Self {
            document,
            shipped,
            compat,
            reach: Reach::new(Grants::everything()),
            period: finder.as_ref().and_then(Finder::period),
            conventions,
            on_worker,
            accepts_changes: false,
            side_inputs: Readings::default(),
            provider,
            collections,
            attributes,
            finder,
            defaults,
            folder,
            time_step,
            keeps_detail: false,
            reader,
            grants,
            hook_limits,
        })
    }

    /// Where the table goes, and as what: `given`, or else `output.store`.
    pub(crate) fn output(&self, given: Option<Uri>) -> Result<Option<(Uri, TableFormat)>> {
        let (root, overridden) = (self.document.root(), given.is_some());
        let stored =
            || root.get("output")?.get("store").map(|node| node.parsed(|text| Uri::resolve(text, &self.folder)));
        let Some(uri) = given.map(Ok).or_else(stored).transpose()? else { return Ok(None) };
        match (TableFormat::from_suffix(&uri.suffix()), format_of(&root)?) {
            (None, _) => {
                let error = error!("cannot write a table to {uri}").help("its name must end in .csv, .parquet or .pq");
                Err(if overridden { error.of_kind(crate::base::ErrorKind::Usage) } else { error })
            }
            (Some(format), Some(stated)) if format != stated && !overridden => {
                Err(error!("`output.format` disagrees with the name {uri}").help("change one, or leave the format out"))
            }
            (Some(format), _) => Ok(Some((uri, format))),
        }
    }

    /// The keys that the table is written with, if the config has any.
    pub(crate) fn output_credentials(&self) -> Result<Option<Keys>> {
        let root = self.document.root();
        let Some(node) = root.get("output_credentials").or_else(|| root.get("output")?.get("credentials")) else {
            return Ok(None);
        };
        let keys = serde_json::to_value(node.value()).map_err(Error::new).and_then(|value| Keys::from_json(&value));
        keys.map(Some).map_err(|error| error.within("output_credentials"))
    }

    pub(crate) fn columns(&self) -> &[Column] {
        &self.attributes.columns
    }

    /// For a script's lazy field over a whole record: a hook's time for each granule, and the run's memory.
    pub(super) fn limits_for(&self, granules: usize) -> Limits {
        let time = self.hook_limits.patient().time.map(|time| time.saturating_mul(granules as u32));
        Limits { time, time_flag: self.hook_limits.time_flag, ..Limits::run(None) }
    }

    pub(crate) fn like_zagg(&self) -> bool {
        self.compat == Compat::Zagg
    }
}

fn collections_of(listed: &Node, scripts: &Arc<Scripts>, mistakes: &mut Vec<Error>) -> Result<Vec<Collection>> {
    if !listed.value().is_mapping() {
        return listed.items()?.iter().map(|node| Ok(Collection::plain(&node.text()?))).collect();
    }
    let parsed = |(name, node): &(String, Node)| {
        let options = Some(node).filter(|node| !node.value().is_null());
        noting(mistakes, Collection::parse(name, options, scripts)).unwrap_or_else(|| Collection::plain(name))
    };
    Ok(listed.entries()?.iter().map(parsed).collect())
}

fn time_step_of(node: &Node) -> Result<i64> {
    match node.parsed(parse_duration)? {
        micros @ 1.. if !node.value().is_number() => Ok(micros),
        _ => Err(node.error("expected a length of time, such as 3h")),
    }
}

fn compat_of(root: &Node) -> Result<Compat> {
    let Some(pipeline) = root.get("pipeline") else { return Ok(Compat::None) };
    pipeline.check_near_misses(&["type", "compat", "slurm", "lambda"])?;
    if let Some(kind) = pipeline.get("type") {
        kind.parsed(|word| choose("pipeline type", word, &[("temporal", ()), ("event", ())]))?;
    }
    let words = [("zagg", Compat::Zagg), ("none", Compat::None)];
    pipeline.get("compat").map_or(Ok(Compat::None), |node| node.parsed(|word| choose("compat", word, &words)))
}

fn format_of(root: &Node) -> Result<Option<TableFormat>> {
    let formats = [("csv", Some(TableFormat::Csv)), ("parquet", Some(TableFormat::Parquet)), ("tabular", None)];
    root.get("output").iter().try_for_each(|node| node.check_near_misses(&["store", "format", "credentials"]))?;
    let stated = root.get("output").and_then(|output| output.get("format"));
    stated.map_or(Ok(None), |node| node.parsed(|word| choose("format", word, &formats)))
}

fn provider_of(node: &Node, scripts: &Arc<Scripts>, grants: &Grants) -> Result<Arc<Provider>> {
    node.parsed(|name| {
        if !name.contains('.') {
            return earthdata::provider(name)
                .ok_or_else(|| unknown("credentials provider", name, earthdata::PROVIDERS.map(|(name, _)| name)));
        }
        let (hook, host) =
            (scripts.hook(name, &[])?.patient(), Arc::new(Host { clock: true, ..Host::confined(grants.clone()) }));
        Ok(Provider::new(move || hook.call(&host, Vec::new(), |keys| Keys::from_json(&FromScript::from_script(keys)?))))
    })
}
