//! The files that let an editor complete and check a project's YAML and scripts.

use serde_json::{Map, Value, json};

use super::reference::everything;
use crate::base::yaml::Document;
use crate::base::{Result, Source};

const FOLDER: &str = ".schemas";
const DEFINITIONS: &str = "rhain.d.rhai";

/// A kind of YAML file.
struct Kind {
    name: &'static str,
    /// Its JSON Schema, written as YAML.
    schema: &'static str,
    /// The files that are of this kind.
    globs: &'static [&'static str],
}

macro_rules! kind {
    ($name:literal: $($glob:literal),*) => {
        Kind { name: $name, schema: include_str!(concat!("schemas/", $name, ".yaml")), globs: &[$($glob),*] }
    };
}

const KINDS: [Kind; 5] = [
    kind!("pipeline": "pipeline*.yaml"),
    kind!("events": "events*.yaml"),
    kind!("instance": "climate-service*.yaml"),
    kind!("datasets": "plugins/datasets/*.yaml"),
    kind!("processes": "plugins/processes/*.yaml"),
];

impl Kind {
    fn path(&self) -> String {
        format!("{FOLDER}/{}.json", self.name)
    }

    fn has(&self, file: &str) -> bool {
        self.globs.iter().any(|glob| glob::Pattern::new(glob).is_ok_and(|pattern| pattern.matches(file)))
    }
}

/// The comment by which any editor's YAML server finds the schema of a project's `file`, if that has one.
pub fn schema_line(file: &str) -> Option<String> {
    let kind = KINDS.iter().find(|kind| kind.has(file))?;
    Some(format!("# yaml-language-server: $schema={}{}\n", "../".repeat(file.matches('/').count()), kind.path()))
}

/// The files that describe this version of rhain, by their names. They may be written again.
pub fn descriptions() -> Result<Vec<(String, String)>> {
    let mut files = vec![(DEFINITIONS.to_owned(), everything().definitions())];
    for kind in &KINDS {
        let schema = Document::parse_as_written(Source::new(kind.name, kind.schema))?.root().to_json();
        files.push((kind.path(), format!("{schema:#}\n")));
    }
    Ok(files)
}

/// The editors' own settings. One that is there is the user's, and stays.
pub fn settings() -> Vec<(String, String)> {
    let schemas: Map<String, Value> =
        KINDS.iter().map(|kind| (format!("./{}", kind.path()), json!(kind.globs))).collect();
    vec![
        (".vscode/settings.json".to_owned(), format!("{:#}\n", json!({"yaml.schemas": schemas}))),
        ("Rhai.toml".to_owned(), "[source]\ninclude = [\"**/*.rhai\"]\n".to_owned()),
    ]
}
