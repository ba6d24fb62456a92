//! The typed options of a run: the host's, and those that a plugin declares.

use std::ops::Range;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::tiles::Overlap;
use super::versions::Versions;
use crate::base::recipe::Recipe;
use crate::base::{Result, Within, bail, error, unknown};
use crate::io::appender::{Mode, OldSteps, StoreLayout, Window};
use crate::script::function::choose;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Bool,
    Int,
    Float,
    String,
    List,
    Map,
    /// Whatever is given.
    Any,
}

#[derive(Clone, Debug, Serialize)]
pub struct Declared {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub default: Value,
    pub required: bool,
    pub help: String,
}

/// The options of every plugin.
#[rustfmt::skip]
pub fn of_host() -> Vec<Declared> {
    let no = || json!(false);
    let none = || Value::Null;
    let all = [
        ("resume_existing", Kind::Bool, no(), "Keep stored steps, and append later ones"),
        ("force_reingest", Kind::Bool, no(), "Replace stored steps, and append later ones"),
        ("update", Kind::Bool, no(), "Skip unchanged inputs, replace the steps of changed ones, and put late steps in place"),
        ("accept_changes", Kind::Bool, no(), "Keep stored steps, though the plugin, its options or their inputs have changed"),
        ("drop_old_steps", Kind::Bool, no(), "With update, remove the steps that a changed input no longer has"),
        ("skip_bad", Kind::Bool, no(), "Pass over inputs that cannot be read, and steps that two inputs disagree on"),
        ("repair", Kind::Bool, no(), "Update, and also write again what is damaged in the target"),
        ("keep", Kind::String, none(), "Keep only the newest steps: a number of them, or a length of time such as 30D"),
        ("name_pattern", Kind::String, none(), "The fields of each file's name, such as rain_{day:%Y%m%d}_v{version:d}.nc"),
        ("version_field", Kind::String, none(), "The field by which the highest version wins; the default is `version`"),
        ("version_order", Kind::List, none(), "The words that this field may be, from the oldest on"),
        ("grid", Kind::Any, none(), "The grid on which pieces lie: a file, or a map of each dimension's labels"),
        ("overlap", Kind::String, none(), "What a cell gets where pieces overlap: equal, first, last, min, max or mean"),
        ("slot_start", Kind::Int, none(), "The first position on the declared axis of steps that this run fills"),
        ("slot_end", Kind::Int, none(), "The position at which its slots end"),
        ("slot_group", Kind::String, none(), "The one group that it fills"),
        ("dry_run", Kind::Bool, no(), "Read and check everything, and write nothing"),
        ("allow_empty_source", Kind::Bool, no(), "Succeed when there is no input"),
        ("time_dim", Kind::String, none(), "The dimension to append along, in place of the plugin's TIME_DIM"),
        ("pipeline_batch_size", Kind::Int, json!(10), "Items in each batch"),
        ("pipeline_workers", Kind::Int, json!(1), "Accepted; --threads sets the threads"),
        ("extract_workers", Kind::Int, json!(4), "Accepted; --threads sets the threads"),
        ("upload_workers", Kind::Int, json!(4), "Accepted; --threads sets the threads"),
        ("workspace", Kind::String, none(), "The folder for scratch files, in place of a temporary one"),
        ("cleanup_workspace", Kind::Bool, no(), "Remove this run's files from the workspace"),
        ("no_progress", Kind::Bool, no(), "Show no progress bar"),
        ("zarr_chunk_shape", Kind::Map, none(), "The chunks of new arrays, by dimension; others stay whole"),
        ("zarr_sharding", Kind::Bool, no(), "Put the chunks of new arrays in shards"),
        ("zarr_shard_shape", Kind::Map, none(), "Those shards, by dimension, in multiples of the chunk"),
        ("zarr_compression", Kind::Bool, json!(true), "Compress new arrays"),
        ("zarr_codecs", Kind::List, none(), "Zarr v3 codec objects, in place of shuffled Blosc zstd"),
        ("zarr_consolidate", Kind::Bool, none(), "Consolidate the metadata; a new store is by default, and stays so"),
        ("zarr_write_empty_chunks", Kind::Bool, no(), "Store chunks that are all fill"),
    ];
    all.map(|(name, kind, default, help)| Declared { name: name.to_owned(), kind, default, required: false, help: help.to_owned() }).into()
}

impl Kind {
    fn of(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => return None,
            Value::Bool(_) => Self::Bool,
            Value::Number(number) => {
                if number.is_f64() {
                    Self::Float
                } else {
                    Self::Int
                }
            }
            Value::String(_) => Self::String,
            Value::Array(_) => Self::List,
            Value::Object(_) => Self::Map,
        })
    }

    /// `value` as this kind. Text is what a command line gives for any kind.
    pub fn convert(self, value: Value) -> Result<Value> {
        let flags = [
            ("true", true),
            ("yes", true),
            ("on", true),
            ("1", true),
            ("false", false),
            ("no", false),
            ("off", false),
            ("0", false),
        ];
        let value = match (&value, self) {
            (Value::String(_), Self::String) | (_, Self::Any) => return Ok(value),
            (Value::Number(number), Self::String) => number.to_string().into(),
            (Value::String(text), Self::Bool) => choose("", text.trim(), &flags).map_or(value, Value::Bool),
            (Value::String(text), Self::Float) => {
                text.trim().parse::<f64>().ok().filter(|number| number.is_finite()).map_or(value, Value::from)
            }
            (Value::String(text), _) => serde_json::from_str(text).unwrap_or(value),
            _ => value,
        };
        let wanted = match (Self::of(&value), self) {
            (Some(Self::Int), Self::Float) => return Ok(json!(value.as_f64())),
            (found, _) if found.is_none_or(|found| found == self) => return Ok(value),
            (_, Self::Bool) => "true or false",
            (_, Self::Int) => "a whole number",
            (_, Self::Float) => "a number",
            (_, Self::String | Self::Any) => "text",
            (_, Self::List) => r#"a JSON list such as ["a", "b"]"#,
            (_, Self::Map) => r#"a JSON map such as {"time": 24}"#,
        };
        bail!("expected {wanted}, found {value}")
    }
}

impl Declared {
    /// From an entry of a plugin's `OPTIONS`: a default value, or a map of `type`, `default`, `required` and `help`.
    pub fn new(name: &str, entry: &Value) -> Result<Self> {
        const KEYS: [&str; 4] = ["type", "default", "required", "help"];
        let described = entry.as_object().filter(|fields| KEYS.iter().any(|key| fields.contains_key(*key)));
        if let Some(key) = described.and_then(|fields| fields.keys().find(|key| !KEYS.contains(&key.as_str()))) {
            return Err(unknown("key", key, KEYS));
        }
        let (entry, default) = if described.is_some() { (entry, &entry["default"]) } else { (&Value::Null, entry) };
        #[rustfmt::skip]
        let kinds = [
            ("bool", Kind::Bool), ("int", Kind::Int), ("float", Kind::Float), ("string", Kind::String), ("str", Kind::String),
            ("list", Kind::List), ("array", Kind::List), ("map", Kind::Map), ("dict", Kind::Map), ("any", Kind::Any),
        ];
        let kind = entry["type"]
            .as_str()
            .map(|word| choose("type", word, &kinds))
            .transpose()?
            .or(Kind::of(default))
            .unwrap_or(Kind::String);
        let required = entry["required"] == true;
        let help = entry["help"].as_str().unwrap_or_default().to_owned();
        Ok(Self { name: name.to_owned(), kind, default: kind.convert(default.clone())?, required, help })
    }
}

pub struct Options {
    declared: Vec<Declared>,
    given: Map<String, Value>,
}

impl Options {
    /// Later ones of `given` override earlier ones. A key that starts with `x_` needs no declaration.
    pub fn new(declared: Vec<Declared>, given: impl IntoIterator<Item = (String, Value)>) -> Result<Self> {
        let mut options = Self { declared, given: Map::new() };
        for (key, value) in given {
            let value = options.typed(&key, value)?;
            options.given.insert(key, value);
        }
        if let Some(absent) =
            options.declared.iter().find(|option| option.required && options.get(&option.name).is_null())
        {
            return Err(error!("the plugin needs the option `{}`", absent.name)
                .help(format_args!("add --option {}=VALUE", absent.name)));
        }
        if options.get("pipeline_batch_size").as_u64().is_none_or(|size| size == 0) {
            bail!("the option `pipeline_batch_size` must be at least 1");
        }
        options.layout()?;
        options.window()?;
        options.overlap()?;
        options.slots()?;
        Versions::of(&options).map(|_| options)
    }

    pub fn window(&self) -> Result<Option<Window>> {
        let mut window: Option<Window> =
            self.get("keep").as_str().map(str::parse).transpose().within(|| "option `keep`")?;
        window.iter_mut().for_each(|window| window.may_leap = self.is_set("drop_old_steps"));
        Ok(window)
    }

    pub(super) fn overlap(&self) -> Result<Option<Overlap>> {
        self.get("overlap").as_str().map(|word| choose("overlap", word, &Overlap::NAMES)).transpose()
    }

    pub fn slots(&self) -> Result<Option<Range<usize>>> {
        match ["slot_start", "slot_end"].map(|key| self.get(key)) {
            [Value::Null, Value::Null] => Ok(None),
            [start, end] => match start.as_u64().zip(end.as_u64()).filter(|(start, end)| start <= end) {
                Some((start, end)) => Ok(Some(start as usize..end as usize)),
                None => bail!("slots need a start of 0 or more, and an end that is not before it"),
            },
        }
    }

    /// What becomes of the steps that a changed input no longer has.
    pub fn old_steps(&self) -> OldSteps {
        let choices = [("drop_old_steps", OldSteps::Drop), ("accept_changes", OldSteps::Keep)];
        choices.into_iter().find(|(key, _)| self.is_set(key)).map(|(_, choice)| choice).unwrap_or_default()
    }

    fn typed(&self, key: &str, value: Value) -> Result<Value> {
        match self.declared.iter().find(|option| option.name == key) {
            Some(option) => option.kind.convert(value).within(|| format!("option `{key}`")),
            None if key.starts_with("x_") => {
                Ok(value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value))
            }
            None => Err(unknown("option", key, self.declared.iter().map(|option| &option.name))
                .help("--show-options lists them")),
        }
    }

    /// Takes the layout that a plugin chose, where the user chose none. Its keys may leave off `zarr_`.
    pub fn suggest(&mut self, layout: Map<String, Value>) -> Result<()> {
        for (key, value) in layout {
            let key = format!("zarr_{}", key.trim_start_matches("zarr_"));
            let value = self.typed(&key, value)?;
            self.given.entry(key).or_insert(value);
        }
        Ok(())
    }

    pub fn get(&self, key: &str) -> &Value {
        self.given
            .get(key)
            .or_else(|| Some(&self.declared.iter().find(|option| option.name == key)?.default))
            .unwrap_or(&Value::Null)
    }

    pub fn is_set(&self, key: &str) -> bool {
        *self.get(key) == true
    }

    pub fn all(&self) -> Value {
        self.declared
            .iter()
            .map(|option| (option.name.clone(), option.default.clone()))
            .chain(self.given.clone())
            .collect()
    }

    /// The options that decide a plugin's values: its `own`, and with `extras` those that start with `x_`.
    pub fn recipe(&self, own: &[Declared], extras: bool) -> Recipe {
        let extras = self.given.keys().filter(|key| extras && key.starts_with("x_"));
        let mut recipe = Recipe::default();
        let overlap = self.given.keys().filter(|key| *key == "overlap");
        for key in own.iter().map(|option| &option.name).chain(extras).chain(overlap) {
            recipe.set(format_args!("the option `{key}`"), self.get(key));
        }
        recipe
    }

    /// With `update`, `force_reingest` only has every input opened again.
    pub fn mode(&self) -> Mode {
        let usual = if self.get("slot_start").is_null() { Mode::Create } else { Mode::Update };
        let modes = [
            ("update", Mode::Update),
            ("repair", Mode::Update),
            ("force_reingest", Mode::Force),
            ("resume_existing", Mode::Resume),
        ];
        modes.into_iter().find(|(key, _)| self.is_set(key)).map_or(usual, |(_, mode)| mode)
    }

    pub fn layout(&self) -> Result<StoreLayout> {
        let lengths = |key: &str| {
            let parsed = serde_json::from_value::<Option<IndexMap<String, usize>>>(self.get(key).clone()).ok();
            parsed
                .filter(|shape| shape.iter().flatten().all(|(_, len)| *len > 0))
                .ok_or_else(|| error!("the option `{key}` must give each dimension a length of 1 or more"))
        };
        let codecs = match (self.get("zarr_codecs").as_array(), self.is_set("zarr_compression")) {
            (Some(_), false) => bail!("the options `zarr_codecs` and `zarr_compression=false` contradict each other"),
            (codecs, compressed) => codecs.cloned().or((!compressed).then(Vec::new)),
        };
        Ok(StoreLayout {
            chunks: lengths("zarr_chunk_shape")?.unwrap_or_default(),
            shards: lengths("zarr_shard_shape")?.or(self.is_set("zarr_sharding").then(IndexMap::new)),
            codecs,
            consolidate: self.get("zarr_consolidate").as_bool(),
            write_empty_chunks: self.is_set("zarr_write_empty_chunks"),
            ..StoreLayout::default()
        })
    }
}
