//! openEO process graphs. Each node runs a process, openEO's or the instance's own, and cubes stay lazy between them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rhai::{Dynamic, Map};
use serde_json::Value;

use super::instance::Instance;
use super::process::InGraph;
use crate::base::{Result, bail, budget, error, files, unknown};
use crate::field::{Dataset, Field, Labelled};
use crate::io::table::{self, TableFormat};
use crate::io::{Reach, netcdf};
use crate::script::Data;
use crate::script::convert::{FromScript, IntoScript, peek};
use crate::script::function::choose;

const MOST_NODES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Netcdf,
    Table(TableFormat),
}

/// By the names that `save_result` takes.
pub const FORMATS: [(&str, Format); 6] = [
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
            Self::Table(TableFormat::Csv) => "text/csv; charset=utf-8",
            Self::Table(TableFormat::Parquet) => "application/vnd.apache.parquet",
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
    /// The graph's own, whose defaults are their only values.
    parameters: &'a [Value],
    /// A node that is under way has no result yet.
    results: HashMap<&'a str, Option<Dynamic>>,
    format: Option<Format>,
    export: Value,
}

impl<'a> Evaluation<'a> {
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
            match argument["from_node"].as_str().map(|other| self.node(other)).transpose()? {
                Some(result) if is_cube(&result) => drop(cubes.insert(key.into(), result)),
                _ => drop(plain.insert(key.clone(), self.resolved(argument)?)),
            }
        }
        if id == "save_result"
            && let Some(name) = plain.get("format").and_then(Value::as_str)
        {
            self.format = Some(choose("format", name, &FORMATS)?);
        }
        let input = cubes.values().find_map(peek::<Dataset>);
        let in_graph = InGraph { cubes, export: self.export.clone() };
        let result =
            self.instance.call_process(id, plain, in_graph, &[], |result| described(result, input.as_ref()))?;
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
            let default = self.parameters.iter().find(|given| given["name"] == name).and_then(|it| it.get("default"));
            return default.cloned().ok_or_else(|| error!("the parameter `{name}` has no value"));
        }
        match argument {
            Value::Array(items) => items.iter().map(|item| self.resolved(item)).collect(),
            Value::Object(entries) if !entries.contains_key("process_graph") => {
                entries.iter().map(|(key, item)| Ok((key.clone(), self.resolved(item)?))).collect()
            }
            other => Ok(other.clone()),
        }
    }
}

impl Instance {
    /// Runs `process`, which holds a `process_graph`, and writes its result to `path`.
    pub fn run_graph(self: &Arc<Self>, process: &Value, path: &Path) -> Result<Format> {
        let Some(nodes) = process["process_graph"].as_object() else { bail!("`process.process_graph` is missing") };
        if nodes.len() > MOST_NODES {
            bail!("the graph has more than {MOST_NODES} nodes");
        }
        let ends: Vec<&String> = nodes.keys().filter(|name| nodes[*name]["result"] == true).collect();
        let [end] = ends[..] else { bail!("one node must have `result: true`, and {} have", ends.len()) };
        let parameters = process["parameters"].as_array().map_or(&[][..], Vec::as_slice);
        let mut evaluation = Evaluation {
            instance: self,
            nodes,
            parameters,
            results: HashMap::new(),
            format: None,
            export: Value::Null,
        };
        evaluation.export = evaluation.export_options()?;
        let result = evaluation.node(end)?;
        let format = evaluation.format.unwrap_or(Format::Json);
        format.write(&result, path).map(|()| format)
    }
}
