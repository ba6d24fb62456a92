//! What made a table: the config and the versions. It travels with the table, so it holds no secret.

use serde_json::{Map, Value, json};

use crate::base::{Result, digest};
use crate::events::config::{Column, Config, row_recipe};
use crate::io::Uri;

/// The sections that decide the results. Others may hold keys.
const SECTIONS: [&str; 4] = ["data_source", "events", "aggregation", "products"];
/// An option for a scripted reader or a hook may hold a secret. Its name then has one of these.
const SECRET_WORDS: [&str; 8] = ["secret", "token", "passw", "credential", "apikey", "accesskey", "auth", "signature"];

fn without_secrets(value: Value) -> Value {
    let entry = |(key, value): (String, Value)| {
        let name = key.to_lowercase().replace(['_', '-'], "");
        let is_secret = SECRET_WORDS.iter().any(|word| name.contains(word));
        (key, if is_secret { "(left out)".into() } else { without_secrets(value) })
    };
    match value {
        Value::Object(entries) => entries.into_iter().map(entry).collect(),
        Value::Array(items) => items.into_iter().map(without_secrets).collect(),
        // An address is shown without its password and its query.
        Value::String(text) if text.contains("://") && text.contains(['@', '?']) => {
            Uri::parse(&text).map_or("(left out)".to_owned(), |uri| uri.to_string()).into()
        }
        other => other,
    }
}

pub fn provenance(config: &Config) -> Result<Value> {
    let root = config.document.root();
    let section = |name: &str| Some((name.to_owned(), without_secrets(root.get(name)?.to_json())));
    let mut scripts: Vec<&str> = config.shipped.texts().collect();
    scripts.sort_unstable();
    Ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "build": env!("RHAIN_SOURCE"),
        "compat": config.compat,
        "recipe": row_recipe(config)?.digest(),
        "scripts": (!scripts.is_empty()).then(|| digest(scripts)),
        "config": SECTIONS.into_iter().filter_map(section).collect::<Map<_, _>>(),
    }))
}

/// Parquet's metadata for these columns. pandas shows the last entry as `attrs`.
pub fn metadata<'a>(
    config: &Config,
    columns: impl Iterator<Item = (&'a Column, &'a Option<String>)>,
) -> Result<Vec<(String, String)>> {
    let units: Map<_, _> =
        columns.filter_map(|(column, units)| Some((column.name.clone(), units.clone()?.into()))).collect();
    let entries = [("units", json!(units)), ("rhain", provenance(config)?), ("PANDAS_ATTRS", json!({"units": units}))];
    Ok(entries.map(|(key, value)| (key.to_owned(), value.to_string())).into())
}
