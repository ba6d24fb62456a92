//! Workflows: openEO graphs with parameters, which an instance keeps as JSON files and offers as processes.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::instance::{Instance, check_id, files_in};
use super::process::Process;
use crate::base::{Result, Within, bail, files};
use crate::ingest::options::Declared;

/// Ours, and in the Open Climate Service workflows.
const BUILT_IN: [&str; 4] = ["aggregate_to_dhis2_json", "aggregate_to_chap_csv", "climate_normal", "climate_anomaly"];

fn declared(parameter: &Value) -> Result<Declared> {
    let Some(name) = parameter["name"].as_str() else { bail!("a parameter has no name") };
    let kind = match parameter["schema"]["type"].as_str() {
        Some("string") => "string",
        Some("number") => "float",
        Some("integer") => "int",
        Some("boolean") => "bool",
        Some("array") => "list",
        _ => "any",
    };
    let mut entry = json!({"type": kind, "help": parameter["description"].as_str().unwrap_or_default()});
    match parameter.get("default").filter(|default| !default.is_null()) {
        Some(default) => entry["default"] = default.clone(),
        None => entry["required"] = (parameter["optional"] != true && parameter.get("default").is_none()).into(),
    }
    Declared::new(name, &entry)
}

fn parse(id: &str, workflow: Value) -> Result<Process> {
    check_id(id)?;
    if !workflow["process_graph"].is_object() {
        bail!("`process_graph` is missing");
    }
    let parameters = workflow["parameters"].as_array().into_iter().flatten().map(declared).collect::<Result<_>>()?;
    Ok(Process::of_workflow(id, workflow, parameters))
}

/// By id. One with a mistake does not stop the others.
pub fn all_in(folders: &[PathBuf]) -> Result<IndexMap<String, Result<Process>>> {
    let read = |path: PathBuf| {
        let workflow: Result<Value> = files::read_json(&path);
        let stated = workflow.as_ref().ok().and_then(|workflow| workflow["id"].as_str());
        let id = stated.or(path.file_stem().and_then(|stem| stem.to_str())).unwrap_or_default().to_owned();
        let process = workflow.and_then(|workflow| parse(&id, workflow).within(|| path.display()));
        (id, process)
    };
    Ok(files_in(folders, &["json"])?.into_iter().map(read).collect())
}

impl Instance {
    /// The record of each workflow, with its graph. A built-in one is a call of the process of its name.
    pub fn workflow_graphs(&self) -> Vec<(&Value, Value)> {
        let call = |record: &Value| {
            let names = record["parameters"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
            let arguments: Value = names.map(|name| (name, json!({"from_parameter": name}))).collect();
            json!({"run": {"process_id": record["id"], "arguments": arguments, "result": true}})
        };
        let built_in =
            self.describe_processes().filter(|it| it["expose"] == true && BUILT_IN.iter().any(|id| it["id"] == *id));
        let own = self.workflows.iter().filter(|(id, _)| !BUILT_IN.contains(&id.as_str())).flat_map(|(_, it)| it);
        let own = own.filter_map(|it| Some((&it.record, it.workflow()?["process_graph"].clone())));
        built_in.map(|record| (record, call(record))).chain(own).collect()
    }
}
