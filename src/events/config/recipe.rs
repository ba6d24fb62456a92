//! The parts of a config and its scripts that decide a row.

use serde_json::json;

use super::checked::Config;
use super::collection::Collection;
use super::compat::Compat;
use super::spec::{Conventions, NOTES, Spec};
use crate::base::Result;
use crate::base::recipe::Recipe;
use crate::script::Spread;

/// What decides how the wanted variables of a collection are read.
pub fn reading_recipe(config: &Config, collection: &Collection, is_wanted: impl Fn(&str) -> bool) -> Result<Recipe> {
    let mut recipe = collection.recipe(is_wanted, config.reader.is_some())?;
    recipe.set("compat", &json!((config.compat == Compat::Zagg).then_some("zagg")));
    if let Some(reader) = &config.reader {
        recipe.extend(reader.essence()?.recipe());
    }
    Ok(recipe)
}

/// Where the inputs are is not part of it: they have their fingerprints.
pub fn row_recipe(config: &Config) -> Result<Recipe> {
    let mut recipe = Recipe::default();
    let aggregation = config.document.root().require("aggregation")?;
    recipe.set("aggregation.time_step", &json!(config.time_step));
    recipe.set("aggregation.defaults", &json!(aggregation.get("defaults").map(|node| node.to_json())));
    recipe.set("the section `events`", &json!((config.conventions != Conventions::Zagg).then_some(true)));
    for (name, node) in aggregation.require("variables")?.entries()? {
        let mut entry = node.to_json();
        let hooks = Vec::from_iter(config.attributes.specs().filter(|spec| spec.name == name).flat_map(Spec::hooks));
        // Only a hook can read a note.
        if let Some(keys) = entry.as_object_mut().filter(|_| hooks.is_empty()) {
            keys.retain(|key, _| !NOTES.contains(&key.as_str()));
        }
        recipe.set(format_args!("the attribute `{name}`"), &entry);
        for hook in hooks {
            recipe.extend(hook.essence()?.recipe());
        }
    }
    for collection in config.measured_collections() {
        recipe.extend(reading_recipe(config, collection, |name| collection.is_measured(name))?);
    }
    Ok(recipe)
}

/// Whether a row of format 1 is the row that this config gives now. Totals, reductions and two defaults differ.
pub fn means_the_same_as_in_format_1(config: &Config) -> bool {
    let reduces = |collection: &Collection| collection.spread(|name| collection.is_measured(name)) > Spread::Cell;
    let sees_gaps = config.attributes.specs().any(Spec::is_total) || config.collections.iter().any(reduces);
    (config.compat == Compat::Zagg || !sees_gaps) && config.attributes.specs().all(|spec| !spec.departs_from_zagg)
}
