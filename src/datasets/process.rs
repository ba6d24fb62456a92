//! Processes: named script functions that read an instance's datasets, and may derive new ones.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rhai::{Dynamic, Map};
use serde_json::{Value, json};

use super::catalog::{Stored, identity};
use super::derived::Derivation;
use super::graph::{FORMATS, Format};
use super::instance::{Instance, Named};
use super::{grid, materialize, saving};
use crate::array::time::{Calendar, Time};
use crate::base::grants::Access;
use crate::base::recipe::Recipe;
use crate::base::yaml::Node;
use crate::base::{Error, ErrorKind, Result, Within, bail, error, listing, unknown};
use crate::field::{Dataset, Labelled};
use crate::ingest::options::Declared;
use crate::io::appender::{Mode, Provenance};
use crate::io::storage::Readings;
use crate::io::{Reach, Uri};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::function::choose;
use crate::script::{Hook, Host};

/// Arguments that steer a run, and do not change its result.
const STEERING: [&str; 2] = ["overwrite", "publish"];

/// The argument that may name one of the instance's sets of districts.
const DISTRICTS: &str = "geometries";

enum Body {
    Function(Named),
    Workflow(Value),
}

pub struct Process {
    body: Body,
    /// That of its result, where it ends a graph.
    pub(super) format: Option<Format>,
    /// `None` if it takes whatever it is given.
    parameters: Option<Vec<Declared>>,
    pub(super) record: Value,
}

impl Process {
    pub fn parse(node: &Node) -> Result<Self> {
        let known = [
            "id",
            "title",
            "description",
            "version",
            "execution",
            "parameters",
            "jobControlOptions",
            "expose",
            "format",
        ];
        node.check_near_misses(&known)?;
        let entry = Value::from_script(&node.value().into_script())?;
        let declare = |(name, node): &(String, Node)| {
            Declared::new(name, &entry["parameters"][name]).map_err(|error| node.blame(error))
        };
        let parameters = node
            .get("parameters")
            .filter(|node| node.value().is_mapping())
            .map(|node| node.entries()?.iter().map(declare).collect::<Result<Vec<_>>>())
            .transpose()?;
        let record = json!({
            "id": node.require("id")?.text()?,
            "title": node.require("title")?.text()?,
            "description": entry["description"],
            "version": entry["version"],
            "jobControlOptions": entry.get("jobControlOptions").unwrap_or(&json!(["sync-execute"])),
            "expose": node.get("expose").map_or(Ok(true), |node| node.flag())?,
            "format": entry["format"],
            "parameters": parameters,
        });
        let body = Body::Function(Named::of(&node.require("execution")?.require("function")?)?);
        let format = node.get("format").map(|node| node.parsed(|name| choose("format", name, &FORMATS))).transpose()?;
        Ok(Self { body, format, parameters, record })
    }

    pub(super) fn of_workflow(id: &str, workflow: Value, parameters: Vec<Declared>) -> Self {
        let record = json!({
            "id": id,
            "title": workflow["summary"].as_str().unwrap_or(id),
            "description": workflow["description"],
            "jobControlOptions": ["sync-execute", "async-execute"],
            "expose": true,
            "parameters": parameters,
        });
        Self { body: Body::Workflow(workflow), format: None, parameters: Some(parameters), record }
    }

    pub(super) fn workflow(&self) -> Option<&Value> {
        if let Body::Workflow(workflow) = &self.body { Some(workflow) } else { None }
    }

    /// Those that a workflow's nodes name.
    pub(super) fn called_processes(&self) -> impl Iterator<Item = &str> {
        let nodes = self.workflow().and_then(|workflow| workflow["process_graph"].as_object());
        nodes.into_iter().flatten().filter_map(|(_, node)| node["process_id"].as_str())
    }

    /// A workflow has none.
    fn hook(&self, instance: &Instance) -> Result<Option<Hook>> {
        let Body::Function(name) = &self.body else { return Ok(None) };
        instance.hook(name, "processes", &["args", "ctx"]).map(|hook| Some(hook.into_product()))
    }

    /// `given` with its declared types and defaults.
    fn arguments(&self, mut given: serde_json::Map<String, Value>) -> Result<Value> {
        let Some(declared) = &self.parameters else { return Ok(given.into()) };
        if let Some(key) = given.keys().find(|key| declared.iter().all(|parameter| parameter.name != **key)) {
            return Err(unknown("argument", key, declared.iter().map(|parameter| &parameter.name)));
        }
        given.retain(|_, value| !value.is_null());
        let missing: Vec<&String> = declared
            .iter()
            .filter(|parameter| parameter.required && !given.contains_key(&parameter.name))
            .map(|parameter| &parameter.name)
            .collect();
        if !missing.is_empty() {
            bail!("missing arguments: {}", listing(missing));
        }
        let value = |Declared { name, kind, default, .. }: &Declared| {
            Ok((
                name.clone(),
                kind.convert(given.get(name).unwrap_or(default).clone()).within(|| format!("argument `{name}`"))?,
            ))
        };
        declared.iter().map(value).collect()
    }
}

/// What a process gets besides, as a node of a graph.
#[derive(Default)]
pub(super) struct InGraph {
    /// The arguments that JSON cannot hold.
    pub cubes: Map,
    /// The options of the district export that the graph ends in, if it does.
    pub export: Value,
    pub trail: Arc<Trail>,
}

/// What the nodes of one graph, and of the workflows that it calls, have in common.
#[derive(Default)]
pub(super) struct Trail {
    /// The version of each dataset that was opened.
    opened: Mutex<BTreeMap<String, String>>,
    /// That of the result.
    pub format: Mutex<Option<Format>>,
    /// Those under way.
    pub workflows: Mutex<Vec<String>>,
}

pub struct Saving {
    pub title: Option<String>,
    pub period_type: Option<String>,
    pub withholds: bool,
}

/// One run of a process, which its `ctx` holds.
pub struct Running {
    pub instance: Arc<Instance>,
    process: String,
    args: Value,
    publish: Option<bool>,
    trail: Arc<Trail>,
    /// Whether its script is one of rhain's own.
    is_built_in: bool,
    readings: Arc<Readings>,
}

impl Running {
    pub fn open(&self, id: &str) -> Result<Dataset> {
        let stored = self.instance.fresh(id, (&self.process, &self.args))?;
        self.trail.opened.lock().entry(id.to_owned()).or_insert_with(|| stored.version());
        let mut dataset = stored.dataset;
        // A template can say these of what is already stored.
        if let Some(template) = self.instance.templates.get(id)
            && let Some(own) = Arc::make_mut(&mut dataset.variables).get_mut(template.variable.as_str())
        {
            Arc::make_mut(&mut own.attrs).extend(template.stated(&["standard_name", "cell_methods"]));
        }
        Ok(dataset)
    }

    /// Whether this process, with these arguments, made `id` from sources that have not changed since.
    pub fn is_current(&self, id: &str) -> Result<bool> {
        let Some(stored) = self.instance.stored(id)? else { return Ok(false) };
        let is_same = stored.derivation().is_some_and(|made| made.process == self.process && made.args == self.args);
        let is_current = is_same && self.instance.all_changes(&stored)?.is_empty();
        self.instance.publishing(id, self.publish.filter(|_| is_current), || Ok(is_current))
    }

    /// A stranger's script must not write to the country's health data.
    pub fn deliver(&self, connection: Option<&str>, values: &[Value], is_dry_run: bool) -> Result<Value> {
        if !self.is_built_in {
            return Err(error!("only the built-in process send_to_dhis2 may use the instance's DHIS2 connections")
                .of_kind(ErrorKind::Denied));
        }
        self.instance.check_writable()?;
        self.instance.connection(connection)?.send(values, is_dry_run)
    }

    /// A process may replace only what it made itself.
    pub fn save(&self, id: &str, dataset: Dataset, Saving { title, period_type, withholds }: Saving) -> Result<()> {
        let instance = &self.instance;
        let template = instance.templates.get(id);
        let cube = self.instance.claim(id)?;
        // What a template describes and no process has made came from the Open Climate Service, which keeps it.
        let is_anothers =
            |stored: Stored| stored.derivation().map_or(template.is_none(), |made| made.process != self.process);
        if instance.fetched(id).is_some() || instance.stored(id)?.is_some_and(is_anothers) {
            return Err(error!("the process `{}` did not make `{id}`, and may not replace it", self.process)
                .help("save under another id"));
        }
        let mut dataset = super::system::required(grid::adopted(dataset, &grid::Probed::default())?, &instance.crs)?;
        dataset.size_of("time")?;
        let times = dataset.coord("time")?.values()?;
        let times: Vec<Time> = times.scalars().map(|time| time.as_time(Calendar::Standard)).collect::<Result<_>>()?;
        let mut sources = self.trail.opened.lock().clone();
        let opened = sources.keys().map(|id| instance.require(id)).collect::<Result<Vec<_>>>()?;
        let period_type = period_type.map_or_else(|| saving::period_type_of(&times, &opened), Ok)?;
        if let Ok(period) = period_type.parse() {
            let (by_period, starts) = grid::by_period(dataset, period, None)?;
            dataset = by_period;
            saving::mark_incomplete(&mut dataset, period, &starts, &opened)?;
        }
        if let Some(template) = template {
            dataset = saving::as_described(dataset, template, &period_type, &times)?;
        }
        let title = template.and_then(|it| it.entry["name"].as_str()).map(str::to_owned).or(title);
        let variable = dataset.names().next().ok_or_else(|| error!("there is no variable on y and x to save"))?;
        let attrs = identity(id, title.as_deref().unwrap_or(id), variable, &period_type);
        let dataset = grid::finished(&dataset, &instance.crs, attrs)?;
        let mut provenance = Provenance::of(&self.process);
        sources.remove(id);
        // Whoever published this dataset decided that for the sources that were withheld when it was last made.
        let decided = instance.stored(id)?.and_then(|it| it.derivation()).map(|made| made.withheld).unwrap_or_default();
        let withheld: Vec<String> = sources.keys().filter(|source| instance.is_withheld(source)).cloned().collect();
        let asked = self.publish.or(withholds.then_some(false));
        let publish = asked.or(withheld.iter().any(|source| !decided.contains(source)).then_some(false));
        provenance.run.slice = json!(Derivation {
            process: self.process.clone(),
            args: self.args.clone(),
            sources,
            withheld,
            files: instance.portable(self.readings.fingerprints(&Reach::default(), |file| instance.is_watched(file))?),
            recipe: Some(instance.process_recipe(&self.process)?),
        });
        let parts = vec![("the result".to_owned(), dataset)];
        instance.publishing(id, publish, || materialize::commit(&cube, Mode::Overwrite, parts, &provenance).map(drop))
    }
}

impl Instance {
    pub fn describe_processes(&self) -> impl Iterator<Item = &Value> {
        let is_free = move |id: &String| !self.processes.contains_key(id) && !self.graph_processes.contains_key(id);
        let workflows = self.workflows.iter().filter(move |(id, _)| is_free(id)).flat_map(|(_, workflow)| workflow);
        self.processes.values().chain(workflows).map(|process| &process.record)
    }

    /// Those that the server offers, and then openEO's own.
    pub fn exposed_processes(&self) -> impl Iterator<Item = &Value> {
        let standard = self.graph_processes.iter().filter(|(id, _)| !self.processes.contains_key(*id));
        self.describe_processes().chain(standard.map(|(_, it)| &it.record)).filter(|record| record["expose"] == true)
    }

    pub(super) fn process(&self, id: &str) -> Result<&Process> {
        let found = self.processes.get(id).or(self.graph_processes.get(id)).map(Ok);
        let found = found.or_else(|| Some(self.workflows.get(id)?.as_ref().map_err(Error::clone)));
        let known = self.processes.keys().chain(self.workflows.keys());
        found.unwrap_or_else(|| Err(unknown("process", id, known).of_kind(ErrorKind::Usage)))
    }

    /// `given`, checked and typed. No script runs.
    pub fn process_arguments(&self, id: &str, given: serde_json::Map<String, Value>) -> Result<Value> {
        let usage = |error: Error| error.of_kind(ErrorKind::Usage).within(format_args!("process `{id}`"));
        self.process(id)?.arguments(given).map_err(usage)
    }

    /// What decides a process's result, besides its arguments and what it reads.
    pub(super) fn process_recipe(&self, id: &str) -> Result<Recipe> {
        let process = self.process(id)?;
        let mut recipe =
            process.hook(self)?.map_or(Ok(Recipe::default()), |hook| hook.essence().map(|it| it.recipe()))?;
        if let Some(workflow) = process.workflow() {
            recipe.set("the workflow", &workflow["process_graph"]);
            for called in process.called_processes().filter(|called| self.processes.contains_key(*called)) {
                recipe.extend(self.process_recipe(called)?);
            }
        }
        recipe.set("utc_offset_hours", &json!(self.utc_offset_hours));
        Ok(recipe)
    }

    /// Compiles the process's script, and runs its top level.
    pub fn load_process(&self, id: &str) -> Result<()> {
        self.process(id)?.hook(self).map(drop)
    }

    /// `typed` are texts from the command line: the process may read the places that they name.
    pub fn run_process(
        self: &Arc<Self>,
        id: &str,
        given: serde_json::Map<String, Value>,
        typed: &[String],
    ) -> Result<Value> {
        self.call_process(id, given, InGraph::default(), typed, Value::from_script)
    }

    pub(super) fn call_process<T>(
        self: &Arc<Self>,
        id: &str,
        mut given: serde_json::Map<String, Value>,
        InGraph { cubes, export, trail }: InGraph,
        typed: &[String],
        read: impl FnOnce(&Dynamic) -> Result<T>,
    ) -> Result<T> {
        // No two cubes are taken to be the same, so nothing that was made from one counts as current.
        given.extend(cubes.keys().map(|key| (key.to_string(), json!(format!("data cube {}", uuid::Uuid::new_v4())))));
        let process = self.process(id)?;
        let hook = process.hook(self)?;
        let mut args = self.process_arguments(id, given)?;
        let host = self.host("processes", id)?;
        let is_file = |text: &&String| {
            Uri::parse(text).is_ok_and(|uri| uri.as_path().is_none_or(|path| path.exists())) && !text.is_empty()
        };
        let typed: Vec<String> = typed.iter().filter(is_file).cloned().collect();
        let mut grants =
            typed.iter().fold((*host.reach.grants).clone(), |grants, place| grants.allow_typed(Access::Read, place));
        let mut kept = args.clone();
        kept.as_object_mut().into_iter().for_each(|kept| kept.retain(|key, _| !STEERING.contains(&key.as_str())));
        let set = args[DISTRICTS]
            .as_str()
            .filter(|name| hook.is_some() && !typed.iter().any(|it| it == name && Path::new(it).is_file()));
        if let Some(file) = set.and_then(|name| self.districts_file(name).ok()) {
            let place = file.display().to_string();
            grants = grants.allow_read(&place)?;
            args[DISTRICTS] = place.into();
        }
        let facts = json!({
            "process": id,
            "bbox": self.bbox,
            "country_code": self.country_code,
            "crs": self.crs,
            "utc_offset_hours": self.utc_offset_hours,
            "export_options": export,
        });
        let readings = Arc::<Readings>::default();
        let running = Arc::new(Running {
            instance: self.clone(),
            process: id.to_owned(),
            args: kept,
            publish: args["publish"].as_bool(),
            trail: trail.clone(),
            is_built_in: hook.as_ref().is_some_and(Hook::is_built_in),
            readings: readings.clone(),
        });
        let Some(hook) = hook else {
            let in_graph = InGraph { cubes, export, trail };
            let result =
                self.run_workflow(id, process.workflow().unwrap_or_default(), &args, in_graph, &running, &typed);
            return result.and_then(|result| read(&result)).within(|| format!("workflow `{id}`"));
        };
        let mut context = Map::from_script(&facts.into_script())?;
        context.insert("run".into(), Dynamic::from(running));
        let host = Arc::new(Host { reach: host.reach.granted(grants).noting_in(&readings), typed, ..host });
        let mut args = Map::from_script(&args.into_script())?;
        args.extend(cubes);
        let result = hook.call(&host, vec![args.into(), context.into()], read);
        self.readings.add(&readings);
        result.within(|| format!("process `{id}`"))
    }
}
