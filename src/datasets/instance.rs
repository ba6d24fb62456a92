//! An instance: `climate-service.yaml`, and the templates and processes that it finds.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::dhis2::Connection;
use super::process::Process;
use super::schedule::Schedule;
use super::template::Template;
use crate::base::grants::{Access, Grants};
use crate::base::yaml::{Document, Node};
use crate::base::{Error, ErrorKind, Result, Source, Within, error, files, unknown};
use crate::io::Uri;
use crate::io::storage::{Fingerprints, Readings};
use crate::script::{Hook, Host, Scripts, Setup};

pub const GEOGRAPHIC: &str = "EPSG:4326";

pub(super) const KEYS: [&str; 13] = [
    "id",
    "name",
    "data_dir",
    "plugins_dir",
    "extent",
    "crs",
    "utc_offset_hours",
    "permissions",
    "read_only",
    "store_format",
    "scheduler",
    "dhis2_connections",
    "allowed_origins",
];
/// Each is also the suffix of its stores. The first is the default.
pub(super) const STORE_FORMATS: [&str; 2] = ["zarr", "icechunk"];

pub struct Instance {
    /// The config's, where its paths and those of its scripts start.
    pub(super) folder: PathBuf,
    pub(super) plugins: Option<PathBuf>,
    /// As it was written.
    pub(super) config: serde_json::Value,
    pub id: String,
    pub name: String,
    pub data_dir: PathBuf,
    /// That of new stores.
    store_format: &'static str,
    /// West, south, east and north.
    pub bbox: Option<[f64; 4]>,
    pub extent_name: Option<String>,
    pub extent_description: Option<String>,
    pub(super) country_code: Option<String>,
    pub crs: String,
    pub(super) utc_offset_hours: f64,
    /// What the user's `permissions` and flags grant to sources and processes.
    pub(super) grants: Grants,
    pub(super) scripts: Arc<Scripts>,
    pub(super) templates: IndexMap<String, Template>,
    /// The templates that have a mistake. Nothing reads or writes their datasets.
    pub(super) faulty: IndexMap<String, Error>,
    pub(super) workflows: IndexMap<String, Result<Process>>,
    pub schedules: Vec<Schedule>,
    pub(super) connections: Vec<Connection>,
    /// The web pages elsewhere that may read what is published.
    pub allowed_origins: Vec<String>,
    pub(super) processes: IndexMap<String, Process>,
    /// openEO's own.
    pub(super) graph_processes: IndexMap<String, Process>,
    /// Whether it works for a client of the server, and not for its own user.
    pub(super) is_served: AtomicBool,
    /// Whether the server's clients may only read.
    pub read_only: bool,
    /// The files that its processes have read.
    pub readings: Readings,
    pub(super) being_remade: Mutex<HashSet<String>>,
}

/// Text with each `${NAME}` or `${NAME:-default}` filled in from the environment.
pub(super) fn expanded(node: &Node) -> Result<String> {
    let text = node.text()?;
    let mut whole = String::new();
    let mut rest = text.as_str();
    while let Some((before, inside, after)) = rest
        .split_once("${")
        .and_then(|(before, open)| open.split_once('}').map(|(inside, after)| (before, inside, after)))
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = std::env::var(name).ok().filter(|value| !value.is_empty()).or(default.map(str::to_owned));
        whole +=
            &format!("{before}{}", value.ok_or_else(|| node.error(format_args!("the variable {name} is not set")))?);
        rest = after;
    }
    Ok(whole + rest)
}

fn number(node: &Node) -> Result<f64> {
    node.number().or_else(|mistake| expanded(node)?.trim().parse().map_err(|_| mistake))
}

pub(super) fn flag(node: &Node) -> Result<bool> {
    node.flag().or_else(|mistake| expanded(node)?.trim().to_lowercase().parse().map_err(|_| mistake))
}

pub(super) fn bbox_of(node: &Node) -> Result<[f64; 4]> {
    match node.items()?.iter().map(number).collect::<Result<Vec<f64>>>()?[..] {
        [west, south, east, north]
            if -90.0 <= south
                && south < north
                && north <= 90.0
                && west.abs() <= 360.0
                && east.abs() <= 360.0
                && west != east =>
        {
            Ok([west, south, east, north])
        }
        _ => Err(node.error("expected [west, south, east, north], in degrees")),
    }
}

/// `4326`, `epsg:4326` and `OGC:CRS84` are all `EPSG:4326`.
pub(super) fn crs_named(text: &str) -> String {
    match text.trim().to_uppercase().trim_start_matches("EPSG:") {
        "OGC:CRS84" | "CRS84" | "WGS84" => GEOGRAPHIC.to_owned(),
        code if code.parse::<u32>().is_ok() => format!("EPSG:{code}"),
        _ => text.trim().to_owned(),
    }
}

fn store_format(text: &str) -> Result<&'static str> {
    let found = STORE_FORMATS.into_iter().find(|format| format.eq_ignore_ascii_case(text.trim()));
    found.ok_or_else(|| unknown("store format", text, STORE_FORMATS))
}

fn origin(node: &Node) -> Result<String> {
    let text = expanded(node)?;
    match url::Url::parse(&text) {
        _ if text == "*" => Ok(text),
        Ok(url) if url.origin().is_tuple() && url.path() == "/" => Ok(url.origin().ascii_serialization()),
        _ => Err(node.error("expected an origin such as https://maps.example.org, with no path, or \"*\"")),
    }
}

/// An id names a folder and is part of a URL.
pub(super) fn check_id(id: &str) -> Result<()> {
    let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        && !id.starts_with('.')
        && !id.contains("..");
    if is_plain && (1..=200).contains(&id.len()) {
        Ok(())
    } else {
        Err(error!("`{id}` cannot be an id").help("use letters, digits, _ and -"))
    }
}

fn permitted(mut grants: Grants, permissions: &Node, folder: &Path) -> Result<Grants> {
    permissions.check_keys(&["read", "write", "net", "env"])?;
    for (kind, list) in permissions.entries()?.iter().filter(|(_, list)| !list.value().is_null()) {
        for item in if list.value().is_sequence() { list.items()? } else { vec![list.clone()] } {
            let place = || Ok::<_, Error>(Uri::resolve(&expanded(&item)?, folder)?.unredacted());
            grants = match kind.as_str() {
                "read" => grants.allow(Access::Read, &place()?)?,
                "write" => grants.allow(Access::Write, &place()?)?,
                "net" => grants.allow_net(&expanded(&item)?),
                "env" => grants.allow_env(&expanded(&item)?),
                _ => grants,
            };
        }
    }
    Ok(grants)
}

/// The visible files in `folders` that have one of the `suffixes`, in order.
pub(super) fn files_in(folders: &[PathBuf], suffixes: &[&str]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for folder in folders.iter().filter(|folder| folder.is_dir()) {
        for entry in folder.read_dir().within(|| folder.display())? {
            let path = entry?.path();
            let file = Uri::from(path.as_path());
            if suffixes.contains(&file.suffix().as_str()) && !file.name().starts_with('.') {
                paths.push(path);
            }
        }
    }
    paths.sort();
    Ok(paths)
}

/// The built-in entries, then those of the YAML files in `folders`, which override them by id.
fn merged<T>(
    built_in: &str,
    folders: &[PathBuf],
    parse: impl Fn(&Node) -> Result<T>,
) -> Result<IndexMap<String, Result<T>>> {
    let paths = files_in(folders, &["yaml", "yml"])?;
    let mut all = IndexMap::new();
    let mut homes = IndexMap::<String, Option<&PathBuf>>::new();
    for path in [None].into_iter().chain(paths.iter().map(Some)) {
        let document =
            path.map_or_else(|| Document::parse(Source::new("<stdlib>", built_in)), |path| Document::read(path))?;
        let root = document.root();
        for node in if root.value().is_mapping() {
            vec![root]
        } else if root.value().is_null() {
            Vec::new()
        } else {
            root.items()?
        } {
            let id = node.require("id")?.parsed(|id| check_id(id).map(|()| id.to_owned()))?;
            let entry = match homes.insert(id.clone(), path) {
                Some(Some(earlier)) => {
                    Err(node.require("id")?.error(format_args!("`{id}` is also defined in {}", earlier.display())))
                }
                _ => parse(&node),
            };
            all.insert(id, entry);
        }
    }
    Ok(all)
}

fn processes(built_in: &str, folders: &[PathBuf]) -> Result<IndexMap<String, Process>> {
    merged(built_in, folders, Process::parse)?.into_iter().map(|(id, process)| Ok((id, process?))).collect()
}

impl Instance {
    /// Reads the config, its templates and its processes. Scripts are compiled when something needs them.
    pub fn load(path: &Path, setup: Setup) -> Result<Arc<Self>> {
        let document = Document::read(path)?;
        let folder = std::path::absolute(files::folder_of(path))?;
        let root = document.root();
        root.check_keys(&KEYS)?;
        let plugins = root.get("plugins_dir").map(|node| match folder.join(expanded(&node)?) {
            path if path.is_dir() => Ok(path),
            path => Err(node.error(format_args!("{} is not a folder", path.display()))),
        });
        let plugins = plugins.transpose()?;
        let extent = root.get("extent");
        extent.iter().try_for_each(|node| node.check_near_misses(&["bbox", "name", "description", "country_code"]))?;
        let of_extent = |key: &str| extent.as_ref()?.get(key);
        let offset = |node: Node| {
            number(&node).and_then(|hours| {
                if (-12.0..=14.0).contains(&hours) { Ok(hours) } else { Err(node.error("expected -12 to 14")) }
            })
        };
        let grants = root
            .get("permissions")
            .map_or(Ok(setup.grants.clone()), |node| permitted(setup.grants.clone(), &node, &folder))?;
        let within = |name: &str| Vec::from_iter(plugins.as_ref().map(|plugins| plugins.join(name)));
        let mut templates = IndexMap::new();
        let mut faulty = IndexMap::new();
        let homes = [within("datasets"), within("rasters")].concat();
        for (id, template) in merged(include_str!("../../stdlib/datasets.yaml"), &homes, Template::parse)? {
            match template {
                Ok(template) => drop(templates.insert(id, template)),
                Err(mistake) => drop(faulty.insert(id, mistake)),
            }
        }
        let list = |key: &str| root.get(key).map_or(Ok(Vec::new()), |node| node.items());
        let text = |node: Option<Node>| node.map(|node| expanded(&node)).transpose();
        Ok(Arc::new(Self {
            id: text(root.get("id"))?.unwrap_or("rhain".to_owned()),
            name: text(root.get("name"))?.unwrap_or("Climate service".to_owned()),
            extent_name: text(of_extent("name"))?,
            extent_description: text(of_extent("description"))?,
            data_dir: root.require("data_dir").and_then(|node| {
                match Uri::resolve(&expanded(&node)?, folder.as_path())? {
                    Uri::Local(path) => Ok(path),
                    _ => Err(node.error("expected a local folder")),
                }
            })?,
            store_format: root.get("store_format").map_or(Ok(STORE_FORMATS[0]), |node| node.parsed(store_format))?,
            bbox: of_extent("bbox").map(|node| bbox_of(&node)).transpose()?,
            country_code: text(of_extent("country_code"))?,
            crs: root
                .get("crs")
                .map_or(Ok(GEOGRAPHIC.to_owned()), |node| expanded(&node).map(|text| crs_named(&text)))?,
            utc_offset_hours: root.get("utc_offset_hours").map_or(Ok(0.0), offset)?,
            grants,
            is_served: AtomicBool::new(false),
            read_only: root.get("read_only").map_or(Ok(false), |node| flag(&node))?,
            readings: Readings::default(),
            being_remade: Mutex::default(),
            templates,
            faulty,
            processes: processes(include_str!("../../stdlib/processes.yaml"), &within("processes"))?,
            graph_processes: processes(include_str!("../../stdlib/openeo.yaml"), &[])?,
            workflows: super::workflow::all_in(&within("workflows"))?,
            schedules: root.get("scheduler").map_or(Ok(Vec::new()), |node| Schedule::all(&node))?,
            connections: list("dhis2_connections")?.iter().map(Connection::parse).collect::<Result<_>>()?,
            allowed_origins: list("allowed_origins")?.iter().map(origin).collect::<Result<_>>()?,
            config: root.to_json(),
            scripts: Arc::new(Scripts::new(Setup {
                roots: [folder.clone()].into_iter().chain(plugins.clone()).collect(),
                ..setup
            })?),
            folder,
            plugins,
        }))
    }

    /// Resolves every name in every template and process, except what is still to be ported.
    pub fn check(&self) -> Result<()> {
        let ported = self.templates.values().filter(|it| it.ingestion.is_some() && self.unported(it).is_none());
        let outcomes = ported
            .map(|template| super::source::Source::of(self, template).map(drop))
            .chain(self.processes.keys().map(|id| self.load_process(id)))
            .chain(self.schedules.iter().map(|schedule| schedule.check(self)));
        let workflows = self.workflows.values().filter_map(|workflow| workflow.as_ref().err());
        Error::all(self.faulty.values().chain(workflows).cloned().chain(outcomes.filter_map(Result::err)).collect())
    }

    /// The template of a dataset that is fetched from a source.
    pub(super) fn fetched(&self, id: &str) -> Option<&Template> {
        self.templates.get(id).filter(|template| template.ingestion.is_some())
    }

    /// Fails with the mistakes that were found in reading them.
    pub fn check_templates(&self) -> Result<()> {
        Error::all(self.faulty.values().cloned().collect())
    }

    fn check_sound(&self, id: &str) -> Result<()> {
        self.faulty.get(id).map_or(Ok(()), |mistake| Err(mistake.clone()))
    }

    pub(super) fn template(&self, id: &str) -> Result<&Template> {
        self.check_sound(id)?;
        self.templates
            .get(id)
            .ok_or_else(|| unknown("dataset template", id, self.templates.keys()).of_kind(ErrorKind::Absent))
    }

    /// Each template as it was written.
    pub fn template_entries(&self) -> impl Iterator<Item = &serde_json::Value> {
        self.templates.values().map(|template| &template.entry)
    }

    pub fn template_entry(&self, id: &str) -> &serde_json::Value {
        self.templates.get(id).map_or(&serde_json::Value::Null, |template| &template.entry)
    }

    /// Whether the config asks for logins in the Open Climate Service's way, which rhain does not have.
    pub fn expects_logins(&self) -> bool {
        let mut keys = self.config.as_object().into_iter().flatten();
        keys.any(|(key, value)| key.starts_with("auth") && !key.starts_with("author") && !value.is_null())
    }

    /// A store that exists keeps its format.
    pub fn store_of(&self, id: &str) -> Result<PathBuf> {
        let path = |format: &str| self.data_dir.join(format!("{id}.{format}"));
        check_id(id)?;
        self.check_sound(id)?;
        Ok(STORE_FORMATS.map(path).into_iter().find(|path| path.is_dir()).unwrap_or_else(|| path(self.store_format)))
    }

    /// A script function by its dotted name. A plain name, or the path that the Open Climate Service gives it, is
    /// in the standard module `home`.
    pub(super) fn hook(&self, name: &Named, home: &str, parameters: &[&str]) -> Result<Hook> {
        let is_built_in = !name.text.contains('.') || name.text.starts_with("open_climate_service.");
        let dotted = if is_built_in {
            format!("stdlib.{home}.{}", name.text.rsplit('.').next().unwrap_or_default())
        } else {
            name.text.clone()
        };
        self.scripts.hook(&dotted, parameters).map(Hook::patient).map_err(|error| error.at(name.written.clone()))
    }

    /// Whether a file that a script has read can change behind its back. Its cache is its own, and a server is not asked.
    pub(super) fn is_watched(&self, file: &Uri) -> bool {
        file.as_path().is_some() && !file.is_within(&self.data_dir.join(".cache"))
    }

    /// With the places in its folder made relative, so that they hold after it has moved.
    pub(super) fn portable(&self, files: Fingerprints) -> Fingerprints {
        let home = format!("{}/", Uri::from(self.folder.clone()).real());
        files.into_iter().map(|(place, it)| (place.strip_prefix(&home).unwrap_or(&place).to_owned(), it)).collect()
    }

    /// Undoes [`Instance::portable`].
    pub(super) fn anchored(&self, files: Fingerprints) -> Fingerprints {
        let home = Uri::from(self.folder.clone()).real().to_string();
        files.into_iter().map(|(place, it)| (Path::new(&home).join(place).display().to_string(), it)).collect()
    }

    /// What a source or process sees: the user's grants, the clock, and a cache folder of its own.
    pub(super) fn host(&self, kind: &str, id: &str) -> Result<Host> {
        let cache = self.data_dir.join(".cache").join(kind).join(id).display().to_string();
        let grants = self
            .grants
            .clone()
            .allow_read(&cache)
            .and_then(|grants| grants.allow_write(&cache))
            .within(|| "data_dir")?;
        Ok(Host {
            folder: self.folder.as_path().into(),
            cache_dir: Some(cache),
            cache: Some(Arc::default()),
            clock: true,
            ..Host::confined(grants)
        })
    }
}

/// The name of a script, and where a template or process has it.
pub(super) struct Named {
    pub text: String,
    pub written: Option<crate::base::Span>,
}

impl Named {
    pub fn of(node: &Node) -> Result<Self> {
        Ok(Self { text: node.text()?, written: node.span() })
    }
}
