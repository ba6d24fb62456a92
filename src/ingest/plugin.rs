//! An ingest plugin: a module with `TIME_DIM` and `read_dataset`, and any of the optional hooks.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::options::{self, Declared, Options};
use crate::base::recipe::Recipe;
use crate::base::{Result, Within, error, files};
use crate::script::{Hook, Plugin, Scripts, Setup};

/// Each hook and its parameters.
pub const HOOKS: [(&str, &[&str]); 15] = [
    ("read_dataset", &["item", "ctx"]),
    ("build_dataset", &["group", "items", "ctx"]),
    ("discover_source_files", &["ctx"]),
    ("filter_item", &["item", "ctx"]),
    ("get_batch_groups", &["items", "ctx"]),
    ("get_zarr_config", &["ctx"]),
    ("get_grid", &["ctx"]),
    ("slice_meta", &["ctx"]),
    ("on_pipeline_start", &["ctx"]),
    ("batch_setup", &["ctx"]),
    ("prepare_batch_data", &["items", "ctx"]),
    ("cleanup_batch_data", &["items", "ctx"]),
    ("batch_teardown", &["ctx"]),
    ("on_batch_success", &["items", "ctx"]),
    ("on_batch_failure", &["items", "error", "ctx"]),
];

pub struct Ingestor {
    pub name: String,
    pub module: Plugin,
    pub product: String,
    pub time_dim: Option<String>,
    /// Its own.
    pub options: Vec<Declared>,
    pub(super) hooks: HashMap<&'static str, Hook>,
    /// Of its source and all that it imports from files.
    pub(super) script_hash: String,
}

/// Fails for a function that nothing calls, and whose name nearly is that of an absent hook.
fn check_spelling(module: &Plugin, hooks: &HashMap<&'static str, Hook>) -> Result<()> {
    let absent = || HOOKS.into_iter().map(|(name, _)| name).filter(|name| !hooks.contains_key(name));
    for function in module.functions().filter(|name| !hooks.contains_key(name) && !name.starts_with("test_")) {
        let is_near = |name: &&str| strsim::damerau_levenshtein(function, name) <= 2;
        let Some(meant) = absent().find(is_near) else { continue };
        let reached = module.essence(&Vec::from_iter(hooks.keys().copied()))?;
        if reached.tokens().all(|token| token != function) {
            let help = format!("did you mean `{meant}`? If not, give it another name, or make it private");
            return Err(error!("`{function}` is no hook, and nothing calls it").help(help));
        }
    }
    Ok(())
}

impl Ingestor {
    /// `name` is a path that ends in `.rhai`, or a dotted name in one of `folders` or the standard library.
    pub fn load(name: &str, folders: &[PathBuf], setup: Setup) -> Result<Self> {
        let (roots, module, name) = match name.strip_suffix(".rhai") {
            Some(stem) => {
                let stem = stem.rsplit('/').next().unwrap_or(stem);
                ([&[files::folder_of(Path::new(name)).to_owned()], folders].concat(), format!("{stem}.rhai"), stem)
            }
            None => (folders.to_vec(), name.to_owned(), name),
        };
        let scripts = Arc::new(Scripts::new(Setup { roots, ..setup })?);
        let module = scripts.plugin(&module)?;
        let hook = |(name, parameters): (&'static str, &[&str])| {
            Ok(module.function(name, parameters)?.map(|hook| (name, hook.patient())))
        };
        let hooks: HashMap<_, _> = HOOKS.into_iter().map(hook).filter_map(Result::transpose).collect::<Result<_>>()?;
        let file = module.source().name().to_owned();
        if !hooks.contains_key("read_dataset") && !hooks.contains_key("build_dataset") {
            return Err(error!("{file} has no `read_dataset`").help("add `fn read_dataset(item, ctx) { open(item) }`"));
        }
        check_spelling(&module, &hooks).within(|| &file)?;
        let entries = module.constant::<Value>("OPTIONS")?.unwrap_or_else(|| serde_json::json!({}));
        let declare =
            |(name, entry): (&String, &Value)| match options::of_host().iter().any(|option| option.name == *name) {
                true => Err(error!("`{name}` is an option of every plugin").help("give yours another name")),
                false => Declared::new(name, entry).within(|| format!("`{name}`")),
            };
        let entries = entries.as_object().ok_or_else(|| error!("expected a map such as #{{scale: 1.0}}"));
        let options = entries
            .and_then(|entries| entries.iter().map(declare).collect())
            .within(|| format!("OPTIONS in {file}"))?;
        let bundle = scripts.bundle();
        let imported = bundle.texts().filter(|text| *text != module.source().text());
        let script_hash = crate::base::digest([module.source().text()].into_iter().chain(imported));
        let product = module.constant("PRODUCT_NAME")?.unwrap_or_else(|| name.to_owned());
        let time_dim = module.constant::<String>("TIME_DIM")?.filter(|dim| !dim.is_empty());
        Ok(Self { name: name.to_owned(), module, product, time_dim, options, hooks, script_hash })
    }

    /// Its code, and the `options` that it may read.
    pub(super) fn recipe(&self, options: &Options) -> Result<Recipe> {
        let mut recipe = options.recipe(&self.options, !self.module.is_built_in());
        recipe.extend(self.module.essence(&self.hook_names())?.recipe());
        if self.module.is_built_in() {
            recipe.add("the plugin", self.module.source().name());
        }
        Ok(recipe)
    }

    /// The dimension to append along: `chosen`, or else the plugin's.
    pub fn dim(&self, chosen: Option<&str>) -> Result<String> {
        chosen.or(self.time_dim.as_deref()).map(str::to_owned).ok_or_else(|| {
            let error = error!("TIME_DIM is not set in {}", self.module.source().name());
            error.help("name the time dimension of what read_dataset returns, as in `const TIME_DIM = \"time\";`")
        })
    }

    /// The host's options, then its own.
    pub fn all_options(&self) -> Vec<Declared> {
        options::of_host().into_iter().chain(self.options.iter().cloned()).collect()
    }

    pub fn hook_names(&self) -> Vec<&'static str> {
        HOOKS.iter().map(|(name, _)| *name).filter(|name| self.hooks.contains_key(name)).collect()
    }
}
