//! openEO process graphs. Each node runs a process, openEO's or the instance's own, and cubes stay lazy between them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rhai::{Dynamic, Map};
use serde_json::{Value, json};

use super::instance::Instance;
use super::process::{InGraph, Running, Saving, Trail};
use crate::base::{Result, bail, budget, error, files, unknown};
use crate::field::{Dataset, Field, Labelled};
use crate::io::geotiff::write::{Driver, Image};
use crate::io::table::{self, TableFormat};
use crate::io::{Reach, netcdf};
use crate::script::Data;
use crate::script::convert::{FromScript, IntoScript, peek};
use crate::script::function::choose;

const MOST_NODES: usize = 1000;
/// The parameters that a process gives to its callback.
const OF_CALLBACKS: [&str; 4] = ["x", "y", "data", "context"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Netcdf,
    Geotiff,
    Table(TableFormat),
}

/// By the names that `save_result` takes.
pub const FORMATS: [(&str, Format); 7] = [
    ("GTiff", Format::Geotiff),
    ("netCDF", Format::Netcdf),
    ("JSON", Format::Json),
    ("CSV", Format::Table(TableFormat::Csv)),
    ("Parquet", Format::Table(TableFormat::Parquet)),
    ("CHAPCSV", Format::Table(TableFormat::Csv)),
    ("DHIS2JSON", Format::Json),
];

fn is_cube(value: &Dynamic) -> bool {
    value.is::<Field>() || value.is::<Dataset>()
}

/// A result that is a cube as a dataset, which says what still holds of the `input` that it was made from.
fn described(result: &Dynamic, input: Option<&Dataset>) -> Result<Dynamic> {
    if !is_cube(result) {
        return Ok(result.clone());
    }
    let mut cube = Data::from_script(result)?.into_dataset()?;
    let times = input.and_then(|input| input.labels("time").zip(cube.labels("time")));
    let has_same_times = times.map_or(Ok(false), |(before, after)| before.same_values(after))?;
    let attrs = Arc::make_mut(&mut cube.attrs);
    attrs.retain(|name, _| !["spatial:bbox", "spatial:shape"].contains(&name.as_str()));
    for (name, value) in input.iter().flat_map(|input| input.attrs.iter()) {
        if name == "proj:code" || name == "period_type" && has_same_times {
            attrs.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
    Ok(cube.into_script())
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Netcdf => "application/x-netcdf",
            Self::Geotiff => "image/tiff; application=geotiff",
            Self::Table(TableFormat::Csv) => "text/csv; charset=utf-8",
            Self::Table(TableFormat::Parquet) => "application/vnd.apache.parquet",
        }
    }

    pub fn suffix(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Netcdf => "nc",
            Self::Geotiff => "tif",
            Self::Table(TableFormat::Csv) => "csv",
            Self::Table(TableFormat::Parquet) => "parquet",
        }
    }

    fn write(self, result: &Dynamic, path: &Path) -> Result<()> {
        let uri = path.into();
        let reach = Reach::default();
        let cube = || match is_cube(result) {
            true => Data::from_script(result)?.into_dataset(),
            false => bail!("this format holds only data cubes"),
        };
        match self {
            Self::Json => files::write_json(path, &Value::from_script(result)?),
            Self::Netcdf => netcdf::write(&cube()?, &uri, &reach, &netcdf::Settings::default()),
            Self::Geotiff => match &Vec::from_iter(cube()?.fields())[..] {
                [(_, bands)] => Image::of(bands)?.write(&uri, &reach, Driver::Tiled),
                _ => bail!("a GeoTIFF holds one variable"),
            },
            Self::Table(TableFormat::Csv) if result.is_string() => Ok(std::fs::write(path, result.to_string())?),
            Self::Table(format) => {
                let cube = cube()?;
                let axes = cube
                    .coords
                    .iter()
                    .filter(|(name, _)| &***name != crate::field::crs::MAPPING)
                    .map(|(name, it)| (name.clone(), it.clone()));
                table::write_dataset(&cube.with_coords(axes.collect())?, &uri, &reach, format)
            }
        }
    }
}

struct Evaluation<'a> {
    instance: &'a Arc<Instance>,
    nodes: &'a serde_json::Map<String, Value>,
    parameters: serde_json::Map<String, Value>,
    /// The parameters that are cubes.
    cubes: Map,
    /// A node that is under way has no result yet.
    results: HashMap<&'a str, Option<Dynamic>>,
    export: Value,
    trail: Arc<Trail>,
    /// The run of the workflow that this is, and the places that its user typed.
    workflow: Option<(&'a Running, &'a [String])>,
}

impl<'a> Evaluation<'a> {
    /// With the defaults of the graph's parameters as their values.
    fn of(instance: &'a Arc<Instance>, process: &'a Value, trail: Arc<Trail>) -> Result<Self> {
        let Some(nodes) = process["process_graph"].as_object() else { bail!("`process.process_graph` is missing") };
        if nodes.len() > MOST_NODES {
            bail!("the graph has more than {MOST_NODES} nodes");
        }
        let default = |it: &Value| Some((it["name"].as_str()?.to_owned(), it.get("default")?.clone()));
        Ok(Self {
            instance,
            nodes,
            parameters: process["parameters"].as_array().into_iter().flatten().filter_map(default).collect(),
            cubes: Map::new(),
            results: HashMap::new(),
            export: Value::Null,
            trail,
            workflow: None,
        })
    }

    fn result(mut self) -> Result<Dynamic> {
        let nodes = self.nodes;
        let ends: Vec<&String> = nodes.keys().filter(|name| nodes[*name]["result"] == true).collect();
        let [end] = ends[..] else { bail!("one node must have `result: true`, and {} have", ends.len()) };
        let own = self.export_options()?;
        if !own.is_null() {
            self.export = own;
        }
        let result = self.node(end)?;
        if let Some(format) = self.instance.process(nodes[end]["process_id"].as_str().unwrap_or_default())?.format {
            *self.trail.format.lock() = Some(format);
        }
        Ok(result)
    }

    /// What a workflow saves as Zarr becomes a dataset of the instance.
    fn save_dataset(&self, cube: Option<&Dynamic>, options: &Value) -> Result<Dynamic> {
        let (Some((running, _)), Some(cube), Some(id)) = (self.workflow, cube, options["dataset_id"].as_str()) else {
            return Err(error!("only a workflow can save a cube as Zarr, with the option dataset_id")
                .help("for a file, choose netCDF or GTiff"));
        };
        const OPTIONS: [&str; 4] = ["dataset_id", "variable", "period_type", "publish"];
        if let Some(key) =
            options.as_object().into_iter().flatten().map(|it| it.0).find(|it| !OPTIONS.contains(&it.as_str()))
        {
            return Err(unknown("option of Zarr", key, OPTIONS));
        }
        let mut cube = Data::from_script(cube)?.into_dataset()?;
        let own_type = cube.attrs.get("period_type").map(ToString::to_string);
        let period_type = own_type.or(options["period_type"].as_str().map(str::to_owned));
        if let (Some(name), [(_, only)]) = (options["variable"].as_str(), &Vec::from_iter(cube.clone().fields())[..]) {
            cube = only.to_dataset(name)?;
        }
        // `true` must not publish again what the operator has withheld since.
        let withholds = !options["publish"].is_null() && options["publish"] != true;
        running.save(id, cube, Saving { title: None, period_type, withholds })?;
        Ok(json!({"dataset_id": id, "status": "completed"}).into_script())
    }

    fn node(&mut self, name: &str) -> Result<Dynamic> {
        let (name, node) = self.nodes.get_key_value(name).ok_or_else(|| unknown("node", name, self.nodes.keys()))?;
        if let Some(known) = self.results.get(name.as_str()) {
            return known.clone().ok_or_else(|| error!("the node `{name}` depends on itself"));
        }
        self.results.insert(name, None);
        let Some(id) = node["process_id"].as_str() else { bail!("the node `{name}` has no `process_id`") };
        let offered: Vec<&str> = self.instance.exposed_processes().filter_map(|it| it["id"].as_str()).collect();
        if !offered.contains(&id) {
            return Err(unknown("process", id, offered));
        }
        let mut plain = serde_json::Map::new();
        let mut cubes = Map::new();
        for (key, argument) in node["arguments"].as_object().into_iter().flatten() {
            let given = argument["from_parameter"].as_str().and_then(|name| self.cubes.get(name)).cloned();
            match argument["from_node"].as_str().map(|other| self.node(other)).transpose()?.or(given) {
                Some(result) if is_cube(&result) => drop(cubes.insert(key.into(), result)),
                _ => drop(plain.insert(key.clone(), self.resolved(argument)?)),
            }
        }
        if id == "save_result"
            && let Some(name) = plain.get("format").and_then(Value::as_str)
        {
            if name.eq_ignore_ascii_case("zarr") {
                return self.save_dataset(cubes.get("data"), plain.get("options").unwrap_or_default());
            }
            *self.trail.format.lock() = Some(choose("format", name, &FORMATS)?);
        }
        let input = cubes.get("data").into_iter().chain(cubes.values()).find_map(peek::<Dataset>);
        let in_graph = InGraph { cubes, export: self.export.clone(), trail: self.trail.clone() };
        let typed = self.workflow.map_or(&[][..], |(_, typed)| typed);
        let result =
            self.instance.call_process(id, plain, in_graph, typed, |result| described(result, input.as_ref()))?;
        self.results.insert(name, Some(result.clone()));
        Ok(result)
    }

    /// If the graph saves a district export, its options, with the `period` that the graph gathers by. Else null.
    fn export_options(&mut self) -> Result<Value> {
        let nodes = self.nodes;
        let arguments_of = |id: &'static str| {
            nodes.values().filter(move |node| node["process_id"] == id).map(|node| &node["arguments"])
        };
        let saving = match Vec::from_iter(arguments_of("save_result"))[..] {
            [] => return Ok(Value::Null),
            [only] => only,
            _ => bail!("a graph can save only one result"),
        };
        let format = self.resolved(&saving["format"])?.as_str().unwrap_or_default().to_uppercase();
        if !["CHAPCSV", "DHIS2JSON"].contains(&format.as_str()) {
            return Ok(Value::Null);
        }
        let mut options = self.resolved(&saving["options"])?.as_object().cloned().unwrap_or_default();
        if let Some(gathering) = arguments_of("aggregate_temporal_period").next() {
            options.insert("period".to_owned(), self.resolved(&gathering["period"])?);
        }
        Ok(options.into())
    }

    /// An argument with the values of the nodes and parameters that it names. A nested graph is left to its process.
    fn resolved(&mut self, argument: &Value) -> Result<Value> {
        budget::checkpoint()?;
        if let Some(node) = argument["from_node"].as_str() {
            return Value::from_script(&self.node(node)?);
        }
        if let Some(name) = argument["from_parameter"].as_str() {
            return self.parameters.get(name).cloned().ok_or_else(|| error!("the parameter `{name}` has no value"));
        }
        match argument {
            Value::Array(items) => items.iter().map(|item| self.resolved(item)).collect(),
            Value::Object(entries) if !entries.contains_key("process_graph") => {
                entries.iter().map(|(key, item)| Ok((key.clone(), self.resolved(item)?))).collect()
            }
            other => Ok(self.in_callback(other)),
        }
    }

    /// A part of a callback, with the values of the graph's own parameters.
    fn in_callback(&self, part: &Value) -> Value {
        let name = part["from_parameter"].as_str().filter(|name| !OF_CALLBACKS.contains(name));
        match (name.and_then(|name| self.parameters.get(name)), part) {
            (Some(value), _) => value.clone(),
            (_, Value::Array(items)) => items.iter().map(|item| self.in_callback(item)).collect(),
            (_, Value::Object(entries)) => entries.iter().map(|(key, item)| (key, self.in_callback(item))).collect(),
            (_, other) => other.clone(),
        }
    }
}

impl Instance {
    /// Runs `process`, which holds a `process_graph`, and writes its result to `path`.
    pub fn run_graph(self: &Arc<Self>, process: &Value, path: &Path) -> Result<Format> {
        let trail = Arc::<Trail>::default();
        let result = Evaluation::of(self, process, trail.clone())?.result()?;
        let format = trail.format.lock().unwrap_or(Format::Json);
        format.write(&result, path).map(|()| format)
    }

    pub(super) fn run_workflow(
        self: &Arc<Self>,
        id: &str,
        workflow: &Value,
        args: &Value,
        InGraph { cubes, export, trail }: InGraph,
        running: &Running,
        typed: &[String],
    ) -> Result<Dynamic> {
        if trail.workflows.lock().iter().any(|outer| outer == id) {
            return Err(error!("it calls itself")
                .help(format_args!("if it means a process `{id}`, that is still to be ported")));
        }
        let mut evaluation = Evaluation {
            cubes,
            export,
            workflow: Some((running, typed)),
            ..Evaluation::of(self, workflow, trail.clone())?
        };
        evaluation.parameters.extend(args.as_object().cloned().unwrap_or_default());
        trail.workflows.lock().push(id.to_owned());
        let result = evaluation.result();
        trail.workflows.lock().pop();
        result
    }
}
