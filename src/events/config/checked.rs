//! A zagg temporal config, checked, with every name resolved and every script compiled.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::attributes::{Attributes, Column, SEARCH_KEYS};
use super::capability::Capability;
use super::collection::Collection;
use super::compat::{Compat, Policy};
use super::defaults::Defaults;
use super::description::{Description, Fact, TRUNCATED};
use super::finder::Finder;
use super::location::Location;
use super::product::Product;
use super::spec::Conventions;
use crate::array::time::parse_duration;
use crate::base::budget::Limits;
use crate::base::grants::Grants;
use crate::base::yaml::{Document, Node};
use crate::base::{Error, ErrorKind, Result, error, files, unknown};
use crate::io::storage::{Keys, Provider, Readings, earthdata};
use crate::io::table::TableFormat;
use crate::io::{Reach, Uri};
use crate::script::convert::FromScript;
use crate::script::function::choose;
use crate::script::{Bundle, Hook, Host, Scripts, Setup};

/// All that a run goes by: what its config says, and what the command line or a worker's unit adds.
pub struct Config {
    pub document: Document,
    /// The scripts that a worker needs.
    pub shipped: Bundle,
    pub compat: Compat,
    /// What inputs are read with.
    pub reach: Reach,
    pub provider: Option<Arc<Provider>>,
    pub collections: Vec<Collection>,
    pub attributes: Attributes,
    pub finder: Option<Finder>,
    pub products: Vec<Product>,
    pub defaults: Defaults,
    /// Where the config's paths start.
    pub folder: Uri,
    /// What is detected in, if it has both ends.
    pub period: Option<Range<i64>>,
    pub conventions: Conventions,
    /// Its driver has checked what the config may read.
    pub on_worker: bool,
    /// Whether kept rows and saved events are used though what made them has changed.
    pub accepts_changes: bool,
    /// What a scripted reader has read besides its granules.
    pub side_inputs: Readings,
    /// The length of a mask's steps, if the config states it.
    pub time_step: Option<i64>,
    /// Whether each row comes with its series, track and footprint.
    pub keeps_detail: bool,
    /// Whether the events are saved, and so may get other attributes later.
    pub saves_events: bool,
    pub reader: Option<Hook>,
    /// What the user granted to scripts.
    pub grants: Grants,
    pub hook_limits: Limits,
}

const SECTIONS: [&str; 9] =
    ["pipeline", "data_source", "aggregation", "output", "output_credentials", "slurm", "lambda", "events", "products"];
const SOURCE_KEYS: [&str; 5] = ["reader", "collections", "credentials_provider", "static_data", "cell_areas"];

/// Keeps a mistake for later, so that all of a config's are shown at once. Until then the default stands in.
fn noting<T: Default>(mistakes: &mut Vec<Error>, outcome: Result<T>) -> T {
    outcome.unwrap_or_else(|mistake| {
        mistakes.push(mistake);
        T::default()
    })
}

impl Config {
    pub fn read(path: &Path, setup: Setup) -> Result<Self> {
        let folder = files::folder_of(path);
        Self::new(Document::read(path)?, folder.into(), Setup { roots: vec![folder.to_owned()], ..setup })
    }

    pub fn new(document: Document, folder: Uri, setup: Setup) -> Result<Self> {
        let grants = setup.grants.clone();
        let hook_limits = setup.hook_limits;
        let on_worker = setup.shipped.is_some();
        let root = document.root();
        let scripts = Arc::new(Scripts::new(setup)?);
        let mut mistakes = Vec::new();
        root.entries()?;
        root.check_near_misses(&SECTIONS)?;
        root.refuse_misplaced(&["time_step"], "aggregation")?;
        root.refuse_misplaced(&SEARCH_KEYS, "events.detect")?;
        let compat = noting(&mut mistakes, compat_of(&root));

        let needs_data = !only_describes(&root);
        let source = if needs_data { Some(root.require("data_source")?) } else { root.get("data_source") };
        if let Some(source) = &source {
            source.check_near_misses(&SOURCE_KEYS)?;
        }
        let of_source = |key: &str| source.as_ref()?.get(key);
        let reader = noting(&mut mistakes, reader_of(of_source("reader"), &scripts));
        let listed = match &source {
            Some(source) if needs_data => Some(source.require("collections")?),
            _ => of_source("collections"),
        };
        let sound_so_far = mistakes.len();
        let mut collections = match listed {
            Some(listed) => collections_of(&listed, &scripts, &mut mistakes)?,
            None => Vec::new(),
        };
        // What stands in for a faulty collection has no `uris`, and that must not be blamed too.
        let has_all_collections = mistakes.len() == sound_so_far;
        for (_, node) in of_source("collections")
            .iter()
            .filter(|_| reader.is_none())
            .flat_map(|all| all.entries().unwrap_or_default())
        {
            mistakes.extend(node.refuse_misplaced(&["freq", "how", "scale"], "resample").err());
        }

        let aggregation = root.require("aggregation")?;
        let defaults = source.as_ref().map(Defaults::parse).unwrap_or_default();
        let conventions = match root.get("events") {
            Some(_) => Conventions::Own { has_ice: defaults.has("ais_mask") },
            None => Conventions::Zagg,
        };
        let attributes = Attributes::parse(&aggregation, conventions, &mut collections, &scripts, &mut mistakes)?;
        let time_step = noting(&mut mistakes, time_step_of(&aggregation));

        // A worker is sent its events and its keys.
        let finder = match root.get("events") {
            Some(node) if !on_worker && has_all_collections => {
                noting(&mut mistakes, Finder::parse(&node, &collections, &scripts))
            }
            _ => None,
        };
        let mut products = Vec::new();
        for (name, node) in root.get("products").map_or(Ok(Vec::new()), |node| node.entries())? {
            let product = Product::parse(name, &node, &collections, &attributes.columns);
            products.extend(noting(&mut mistakes, product.map(Some)));
        }
        // A provider's script may hold keys, and runs only here. So the bundle is made before it is loaded.
        let shipped = scripts.bundle();
        let provider = match of_source("credentials_provider") {
            Some(node) if !on_worker => noting(&mut mistakes, provider_of(&node, &scripts, &grants).map(Some)),
            _ => None,
        };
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
            products,
            defaults,
            folder,
            time_step,
            keeps_detail: false,
            saves_events: false,
            reader,
            grants,
            hook_limits,
        })
    }

    /// Where the table goes, and as what: `given`, or else `output.store`.
    pub fn output(&self, given: Option<Uri>) -> Result<Option<(Uri, TableFormat)>> {
        let root = self.document.root();
        let overridden = given.is_some();
        let stored = root.get("output").and_then(|output| output.get("store"));
        let uri = match (given, stored) {
            (Some(uri), _) => uri,
            (None, Some(node)) => node.parsed(|text| Uri::resolve(text, &self.folder))?,
            (None, None) => return Ok(None),
        };
        match (TableFormat::from_suffix(&uri.suffix()), format_of(&root)?) {
            (None, _) => {
                let error = error!("cannot write a table to {uri}").help("its name must end in .csv, .parquet or .pq");
                Err(if overridden { error.of_kind(ErrorKind::Usage) } else { error })
            }
            (Some(format), Some(stated)) if format != stated && !overridden => {
                Err(error!("`output.format` disagrees with the name {uri}").help("change one, or leave the format out"))
            }
            (Some(format), _) => Ok(Some((uri, format))),
        }
    }

    /// The keys that the table is written with, if the config has any.
    pub fn output_credentials(&self) -> Result<Option<Keys>> {
        let root = self.document.root();
        let Some(node) = root.get("output_credentials").or_else(|| root.get("output")?.get("credentials")) else {
            return Ok(None);
        };
        let keys = serde_json::to_value(node.value()).map_err(Error::new).and_then(|value| Keys::from_json(&value));
        keys.map(Some).map_err(|error| error.within("output_credentials"))
    }

    pub fn columns(&self) -> &[Column] {
        &self.attributes.columns
    }

    /// Whether an attribute tells which events the record cuts short.
    pub fn marks_truncation(&self) -> bool {
        self.attributes.descriptions().any(|description| description.fact == Fact::Told(TRUNCATED))
    }

    /// For a script's lazy field over a whole record: a hook's time for each granule, and the run's memory.
    pub fn limits_for(&self, granules: usize) -> Limits {
        let time = self.hook_limits.patient().time.map(|time| time.saturating_mul(granules as u32));
        Limits { time, time_flag: self.hook_limits.time_flag, ..Limits::run(None) }
    }

    pub fn measured_collections(&self) -> impl Iterator<Item = &Collection> {
        (0..self.collections.len()).filter(|&nth| self.attributes.reads(nth)).map(|nth| &self.collections[nth])
    }

    /// Whether an attribute reads a collection that has no `uris`.
    pub fn needs_listed_granules(&self) -> bool {
        self.attributes.specs().any(|spec| self.collections[spec.collection].uris.is_empty())
    }

    pub fn resolved(&self, texts: &[String]) -> Result<Vec<Uri>> {
        texts.iter().map(|text| Uri::resolve(text, &self.folder)).collect()
    }

    /// Every file that the config names as an input, and a glob for all that it could.
    pub fn input_patterns(&self) -> Vec<Uri> {
        let granules = self.collections.iter().flat_map(|collection| &collection.uris).map(Location::glob);
        let texts = granules.chain(self.finder.iter().flat_map(Finder::places).cloned());
        let statics = self.defaults.names().filter_map(|name| self.static_uri(name).ok()?);
        texts.filter_map(|text| Uri::resolve(&text, &self.folder).ok()).chain(statics).collect()
    }

    /// Where the static `name` of `static_data` is, unless it is computed.
    pub fn static_uri(&self, name: &str) -> Result<Option<Uri>> {
        self.defaults.path(name).map(|text| Uri::resolve(text, &self.folder)).transpose()
    }

    pub fn policy(&self) -> Policy {
        self.compat.policy()
    }
}

fn collections_of(listed: &Node, scripts: &Arc<Scripts>, mistakes: &mut Vec<Error>) -> Result<Vec<Collection>> {
    if !listed.value().is_mapping() {
        return listed.items()?.iter().map(|node| Ok(Collection::plain(&node.text()?))).collect();
    }
    let parsed = |(name, node): &(String, Node)| {
        let options = Some(node).filter(|node| !node.value().is_null());
        // A plain one keeps its name known, so that no attribute is blamed for it.
        let parsed = noting(mistakes, Collection::parse(name, options, scripts).map(Some));
        parsed.unwrap_or_else(|| Collection::plain(name))
    };
    Ok(listed.entries()?.iter().map(parsed).collect())
}

/// Whether no attribute needs a variable.
fn only_describes(root: &Node) -> bool {
    let attributes = root.get("aggregation").and_then(|node| node.get("variables")?.entries().ok());
    attributes.is_some_and(|all| all.iter().all(|(_, node)| Description::is_one(node)))
}

/// `None` for the built-in reader.
fn reader_of(named: Option<Node>, scripts: &Arc<Scripts>) -> Result<Option<Hook>> {
    let Some(named) = named else { return Ok(None) };
    let reader = Capability::named(&named, scripts, "reader", &[("xarray_s3", ())], &["uri", "options"])?;
    Ok(reader.script().map(|hook| hook.clone().patient()))
}

fn time_step_of(aggregation: &Node) -> Result<Option<i64>> {
    let Some(node) = aggregation.get("time_step") else { return Ok(None) };
    match node.parsed(parse_duration)? {
        micros @ 1.. if !node.value().is_number() => Ok(Some(micros)),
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
        let hook = scripts.hook(name, &[])?.patient();
        let host = Arc::new(Host { clock: true, ..Host::confined(grants.clone()) });
        Ok(Provider::new(move || hook.call(&host, Vec::new(), |keys| Keys::from_json(&FromScript::from_script(keys)?))))
    })
}
