//! Firecube's config file, and its variables for storage.

use std::path::PathBuf;

use clap::Args;
use serde_json::{Map, Value, json};

use super::Global;
use crate::base::yaml::LARGEST_CONFIG;
use crate::base::{Result, Within, bail, closest, error, files, log, unknown};
use crate::io::storage::{Credentials, Server};
use crate::io::{Reach, Uri};

/// Each key of `[storage]`, and the variable that overrides it. The last four change nothing here.
const STORAGE: [(&str, &str); 10] = [
    ("endpoint_url", "FIRECUBE_ENDPOINT_URL"),
    ("region", "FIRECUBE_REGION"),
    ("access_key", "FIRECUBE_ACCESS_KEY"),
    ("secret_key", "FIRECUBE_SECRET_KEY"),
    ("anonymous", "FIRECUBE_S3_ANONYMOUS"),
    ("path_style", "FIRECUBE_PATH_STYLE"),
    ("type", "FIRECUBE_STORAGE_TYPE"),
    ("driver", "FIRECUBE_STORAGE_DRIVER"),
    ("bucket", "FIRECUBE_BUCKET"),
    ("target_path", "FIRECUBE_TARGET_PATH"),
];

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|word| is_true(&word))
}

fn is_true(word: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&word.to_lowercase().as_str())
}

/// With each `${NAME}` replaced by that variable.
fn expanded(text: &str) -> Result<String> {
    let Some((before, (name, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return Ok(text.to_owned());
    };
    let value = std::env::var(name).map_err(|_| error!("it names the variable {name}, which is not set"))?;
    Ok(format!("{before}{value}{}", expanded(after)?))
}

/// A date that is not in quotes becomes text.
fn as_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(as_json).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, as_json(value))).collect(),
        plain => json!(plain),
    }
}

#[derive(Default)]
pub struct Config {
    path: PathBuf,
    /// Whether the command line has named it.
    is_named: bool,
    tables: Value,
}

impl Config {
    /// The file that is `named`, or else that of `FIRECUBE_CONFIG`, or else the user's. It may hold keys, so an error quotes none of it.
    pub fn read(named: Option<&PathBuf>) -> Result<Self> {
        let usual = || Some(std::env::home_dir()?.join(".config/firecube/config.toml")).filter(|path| path.is_file());
        let of_variable =
            variable("FIRECUBE_CONFIG").and_then(|text| Some(Uri::parse(&text).ok()?.as_path()?.to_owned()));
        let Some(path) = named.cloned().or(of_variable).or_else(usual) else { return Ok(Self::default()) };
        let text = files::read_text(&path, LARGEST_CONFIG)?;
        let line =
            |cause: &toml::de::Error| cause.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        let tables: toml::Table = toml::from_str(&text)
            .map_err(|cause| error!("{}:{}: {}", path.display(), line(&cause), cause.message()))?;
        // A slip in one of these names would lose options, or send requests to another server.
        let metrics = tables.get("metrics").and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::keys);
        let is_slip = |name: &str, known: &str| {
            let typed = name.to_lowercase();
            name != known && (strsim::damerau_levenshtein(&typed, known) <= 2 || known.starts_with(&typed))
        };
        let top = tables.keys().flat_map(|name| ["storage", "plugins", "metrics"].map(|known| ("table", name, known)));
        let names = top.chain(metrics.map(|name| ("key", name, "pushgateway_url")));
        if let Some((kind, name, known)) = names.into_iter().find(|(_, name, known)| is_slip(name, known)) {
            return Err(unknown(kind, name, [known]).within(path.display()));
        }
        let tables = as_json(tables.into());
        Ok(Self { path, is_named: named.is_some(), tables })
    }

    /// The options in a plugin's table.
    pub fn options_of(&self, plugin: &str) -> Result<Map<String, Value>> {
        let plugins = &self.tables["plugins"];
        if self.is_named && !plugins[plugin].is_object() && (plugins.is_object() || !self.tables["storage"].is_object())
        {
            let tables = plugins.as_object().into_iter().flat_map(Map::keys);
            let absent =
                unknown("table", &format!("plugins.{plugin}"), tables.clone().map(|name| format!("plugins.{name}")));
            // A table with a slip in its name may hold `dry_run`.
            if closest(plugin, tables).is_some() {
                return Err(absent.within(self.path.display()));
            }
            log::warn(absent.within(self.path.display()));
        }
        Ok(plugins[plugin].as_object().cloned().unwrap_or_default())
    }

    pub fn gateway(&self) -> Option<String> {
        variable("FIRECUBE_PUSHGATEWAY_URL").or(self.tables["metrics"]["pushgateway_url"].as_str().map(str::to_owned))
    }

    fn storage(&self, (key, name): (&str, &str)) -> Result<Option<String>> {
        let own = match &self.tables["storage"][key] {
            Value::Null => None,
            Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
            other => Some(other.to_string()),
        };
        variable(name).or(own).map(|text| expanded(&text)).transpose().within(|| format!("storage.{key}"))
    }

    /// Who reaches buckets, and where.
    pub fn reach(&self, is_anonymous: bool) -> Result<Reach> {
        let keys = self.tables["storage"].as_object().into_iter().flat_map(Map::keys);
        if let Some(key) = keys.into_iter().find(|key| STORAGE.iter().all(|(known, _)| known != key)) {
            return Err(unknown("key", key, STORAGE.map(|(key, _)| key))
                .within("[storage]")
                .within(self.path.display()));
        }
        let [endpoint, region, id, secret, anonymous, path_style, ..] = STORAGE.map(|names| self.storage(names));
        let credentials = match (is_anonymous || anonymous?.is_some_and(|word| is_true(&word)), id, secret) {
            (true, ..) => Credentials::Unsigned,
            (_, id, secret) => match (id?, secret?) {
                (None, None) => Credentials::Ambient,
                (Some(id), Some(secret)) => {
                    Credentials::from_json(&json!({"accessKeyId": id, "secretAccessKey": secret}))?
                }
                _ => bail!(
                    "storage.access_key and storage.secret_key go together, as do FIRECUBE_ACCESS_KEY and FIRECUBE_SECRET_KEY"
                ),
            },
        };
        let server = Server {
            endpoint: endpoint?,
            region: region?,
            is_virtual_hosted: path_style?.is_some_and(|word| !is_true(&word)),
        };
        Ok(Reach { server: server.into(), credentials, ..Reach::default() })
    }
}

/// The flags of every command that Firecube has too.
#[derive(Args, Default)]
pub struct Storage {
    /// Firecube's TOML file, for its tables [storage], [metrics] and [plugins.NAME] [default: ~/.config/firecube/config.toml]
    #[arg(long, visible_alias = "config", value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// Send unsigned requests, for a public bucket
    #[arg(long)]
    storage_anonymous: bool,
    /// Firecube's flag, which must agree with the target
    #[arg(long, hide = true, value_parser = ["local", "s3"])]
    storage_type: Option<String>,
    /// Firecube's flag, which changes nothing here
    #[arg(long, hide = true, value_parser = ["fsspec", "obstore"])]
    storage_driver: Option<String>,
}

impl Storage {
    pub fn config(&self, global: &Global) -> Result<Config> {
        Config::read(self.config_file.as_ref().or(global.config_file.as_ref()))
    }

    /// The place that `text` names, and how it is reached.
    pub fn locate(&self, text: &str, global: &Global) -> Result<(Uri, Reach)> {
        let uri = Uri::parse(text)?;
        if self.storage_type.as_deref().is_some_and(|kind| (kind == "local") != uri.as_path().is_some()) {
            bail!("--storage-type does not agree with the target {uri}");
        }
        Ok((uri, self.config(global)?.reach(self.storage_anonymous)?))
    }
}
