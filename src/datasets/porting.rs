//! What an instance of the Open Climate Service brings along: names of Python plugins, and settings that do nothing here.

use std::path::PathBuf;

use rhai::Map;
use serde::Serialize;
use serde_json::Value;

use super::instance::{self, Instance, files_in};
use super::template::{self, Ingestion, Template};
use crate::base::yaml::Document;
use crate::base::{Error, Result, Source, error, listing};
use crate::script::convert::{FromScript, IntoScript};

const PACKAGE: &str = "open_climate_service.";

#[derive(Serialize)]
pub struct Leftovers {
    pub to_port: Vec<String>,
    pub unused: Vec<String>,
}

/// Has a template that names one of the service's own plugins use ours, unless it gives a param that ours lacks.
pub fn with_built_in_plugin(mut template: Template) -> Result<Template> {
    let Some(Ingestion::Plugin(name)) = &mut template.ingestion else { return Ok(template) };
    let Some(class) = name.text.strip_prefix(PACKAGE).and_then(|path| path.rsplit('.').next()) else {
        return Ok(template);
    };
    let table = Document::parse(Source::new("<stdlib>", include_str!("../../stdlib/plugins.yaml")))?;
    let Some(ours) = table.root().get(class) else { return Ok(template) };
    let mut params = Map::from_script(&ours.require("params")?.value().into_script())?;
    if template.params.keys().any(|key| !params.contains_key(key) && key != "country_code") {
        return Ok(template);
    }
    name.text = ours.require("plugin")?.text()?;
    params.append(&mut template.params);
    template.params = params;
    if let Some(units) = ours.get("units").filter(|_| template.entry["units"].is_null()) {
        template.entry["units"] = units.text()?.into();
    }
    Ok(template)
}

fn unknown_keys<'a>(value: &'a Value, known: &'a [&str]) -> impl Iterator<Item = &'a String> {
    value.as_object().into_iter().flat_map(|keys| keys.keys()).filter(|key| !known.contains(&key.as_str()))
}

/// By path, such as `display.nodata`.
fn unused_keys(entry: &Value) -> Vec<String> {
    let parts = template::INNER_KEYS.into_iter().chain([("display", &["colormap", "range"][..])]);
    let inner = parts.flat_map(|(path, known)| {
        let part = path.split('.').fold(entry, |value, key| &value[key]);
        unknown_keys(part, known).map(move |key| format!("{path}.{key}"))
    });
    // Hours that such a source leaves out count as gaps.
    let resolution = entry["extents"]["temporal"]["resolution"].as_str().filter(|_| entry["period_type"] == "hourly");
    let coarser = resolution.filter(|it| *it != "PT1H").map(|it| format!("extents.temporal.resolution: {it}"));
    unknown_keys(entry, &template::KEYS).cloned().chain(inner).chain(coarser).collect()
}

impl Instance {
    fn module_file(&self, module: &str, suffix: &str) -> Option<PathBuf> {
        let name = format!("{}.{suffix}", module.replace('.', "/"));
        [&self.folder].into_iter().chain(&self.plugins).map(|root| root.join(&name)).find(|file| file.is_file())
    }

    /// The module that a plugin's name means, and the Python class that the name ends in, if it does.
    pub(super) fn plugin_module<'a>(&self, name: &'a str) -> (&'a str, Option<&'a str>) {
        match name.rsplit_once('.') {
            Some((module, last))
                if last.starts_with(char::is_uppercase) && self.module_file(name, "rhai").is_none() =>
            {
                (module, Some(last))
            }
            _ => (name, None),
        }
    }

    /// Why the template cannot fetch yet, if some of its code is still in Python.
    pub(super) fn unported(&self, template: &Template) -> Option<Error> {
        let mut functions =
            Vec::from_iter(template.transforms.iter().map(|(name, _)| name).chain(&template.availability));
        let mut modules = Vec::new();
        match template.ingestion.as_ref()? {
            Ingestion::Plugin(name) => modules.push((name, self.plugin_module(&name.text))),
            Ingestion::Function(name) => functions.push(name),
        }
        modules.extend(functions.into_iter().filter_map(|name| Some((name, (name.text.rsplit_once('.')?.0, None)))));
        let (name, (module, _)) = modules.into_iter().find(|(_, (module, class))| {
            self.module_file(module, "rhai").is_none() && (class.is_some() || self.module_file(module, "py").is_some())
        })?;
        let error = match name.text.starts_with(PACKAGE) {
            true => error!("rhain has no built-in for {} with these params", name.text)
                .help("write a plugin in plugins_dir, and name it in the template"),
            false => error!("{} has no script yet", name.text)
                .help(format_args!("port it to {}.rhai in plugins_dir", module.replace('.', "/"))),
        };
        Some(error.at(name.written.clone()))
    }

    /// What does not work yet, and what is passed over. No script runs.
    pub fn leftovers(&self) -> Result<Leftovers> {
        let within = |name: &str| Vec::from_iter(self.plugins.as_ref().map(|plugins| plugins.join(name)));
        let shown = |path: &PathBuf| path.strip_prefix(&self.folder).unwrap_or(path).display().to_string();
        let mut to_port = Vec::new();
        for template in self.templates.values() {
            let told = |why: Error| format!("dataset {}: {why}; {}", template.id, why.ways_out().join("; "));
            to_port.extend(self.unported(template).map(told));
        }
        for file in files_in(&within("processes"), &["py"])? {
            if !file.with_extension("rhai").is_file() && !file.ends_with("__init__.py") {
                to_port
                    .push(format!("{}: port it to a script, and declare that in a YAML file beside it", shown(&file)));
            }
        }
        for (id, workflow) in &self.workflows {
            let called = workflow.iter().flat_map(|it| it.called_processes());
            let lacking = Vec::from_iter(
                called.filter(|it| self.process(it).is_err() || it == id && !self.processes.contains_key(id)),
            );
            to_port.extend(
                (!lacking.is_empty()).then(|| format!("workflow {id}: there is no process {}", listing(lacking))),
            );
        }
        for file in files_in(&[within("vectors"), within("features")].concat(), &["yaml", "yml"])? {
            to_port.push(format!("{}: keep these boundaries with `rhain districts add`", shown(&file)));
        }
        let mut unused =
            Vec::from_iter(unknown_keys(&self.config, &instance::KEYS).map(|key| format!("`{key}` in the config")));
        if self.read_only && !self.schedules.is_empty() {
            unused.push("`scheduler` in the config, since the instance is read-only".to_owned());
        }
        let mut users = indexmap::IndexMap::<String, Vec<&String>>::new();
        for (id, template) in &self.templates {
            unused_keys(&template.entry).into_iter().for_each(|key| users.entry(key).or_default().push(id));
        }
        unused.extend(users.into_iter().map(|(key, ids)| format!("`{key}` in {}", listing(ids))));
        Ok(Leftovers { to_port, unused })
    }
}
