//! The table's columns, and the footprints that they are taken under.

use std::sync::Arc;

use super::collection::Collection;
use super::description::Description;
use super::extension::Extension;
use super::spec::{Conventions, Entry, KEYS, Spec, check_spec_keys, refuse_lost_settings};
use crate::base::yaml::Node;
use crate::base::{Error, Result};
use crate::field::DType;
use crate::script::Scripts;

/// Those of `events.detect` that are easily put in another section.
pub const SEARCH_KEYS: [&str; 4] = ["min_duration", "max_gap", "min_cells", "min_area_km2"];

pub const LEADING_COLUMNS: [&str; 2] = ["event_key", "timesteps_processed"];

/// The attributes that share a footprint.
#[derive(Default)]
pub struct Group {
    pub extension: Extension,
    pub specs: Vec<Spec>,
    pub descriptions: Vec<Description>,
}

impl Group {
    pub fn reads(&self, collection: usize) -> bool {
        self.specs.iter().any(|spec| spec.collection == collection)
    }

    /// Those of its attributes.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let of_specs = self.specs.iter().map(|spec| &spec.name);
        of_specs.chain(self.descriptions.iter().map(|description| &description.name))
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    /// What it holds if no event has a value.
    pub blank: DType,
    /// As the config states them.
    pub units: Option<String>,
}

pub struct Attributes {
    /// In the order of the config.
    pub columns: Vec<Column>,
    /// The first is the event's own footprint.
    pub groups: Vec<Group>,
}

impl Attributes {
    /// Tells each collection which variables it must have.
    pub fn parse(
        aggregation: &Node,
        conventions: Conventions,
        collections: &mut [Collection],
        scripts: &Arc<Scripts>,
        mistakes: &mut Vec<Error>,
    ) -> Result<Self> {
        mistakes.extend(aggregation.check_near_misses(&["variables", "defaults", "time_step"]).err());
        mistakes.extend(aggregation.refuse_misplaced(&KEYS, "an attribute, or aggregation.defaults").err());
        mistakes.extend(aggregation.refuse_misplaced(&SEARCH_KEYS, "events.detect").err());
        let variables = aggregation.require("variables")?;
        let defaults = aggregation.get("defaults");
        defaults.iter().try_for_each(check_spec_keys)?;
        let mut all = Self { columns: Vec::new(), groups: vec![Group::default()] };
        if variables.entries()?.is_empty() {
            mistakes.push(variables.error("there is no attribute to compute"));
        }
        for (name, node) in variables.entries()? {
            let defaults = defaults.as_ref().filter(|_| !Description::is_one(&node));
            mistakes.extend(all.add(name, &Entry { node: &node, defaults, conventions }, collections, scripts).err());
        }
        if mistakes.is_empty() && !all.specs().any(Spec::is_scripted) {
            mistakes.extend(defaults.iter().try_for_each(|node| refuse_lost_settings(node, &KEYS)).err());
        }
        Ok(all)
    }

    fn add(
        &mut self,
        name: String,
        entry: &Entry,
        collections: &mut [Collection],
        scripts: &Arc<Scripts>,
    ) -> Result<()> {
        let node = entry.node;
        if LEADING_COLUMNS.contains(&name.as_str()) {
            return Err(node.error("every table has a column of this name").help("give the attribute another"));
        }
        if node.value().is_null() {
            let help = "write {} for one that has only the defaults, or a name such as duration_hours";
            return Err(node.error("the attribute is empty").help(help));
        }
        let column = self.columns.len();
        let extension = entry.get("footprint").map_or(Ok(Extension::default()), |node| Extension::parse(&node))?;
        let blank = if Description::is_one(node) {
            let description = Description::parse(&name, column, node)?;
            self.group(extension, None).descriptions.push_mut(description).blank()
        } else {
            let spec = Spec::parse(&name, column, entry, collections, scripts)?;
            self.group(extension, Some(spec.collection)).specs.push_mut(spec).blank()
        };
        let units = entry.get("units").and_then(|units| units.text().ok());
        self.columns.push(Column { name, blank, units });
        Ok(())
    }

    /// Beyond the event's own footprint each collection has a group, so that one whose record ends costs no other.
    fn group(&mut self, extension: Extension, collection: Option<usize>) -> &mut Group {
        let fits = |group: &Group| {
            group.extension == extension
                && (extension == Extension::default() || group.specs.first().map(|spec| spec.collection) == collection)
        };
        match self.groups.iter().position(fits) {
            Some(nth) => &mut self.groups[nth],
            None => self.groups.push_mut(Group { extension, ..Group::default() }),
        }
    }

    pub fn reads(&self, collection: usize) -> bool {
        self.groups.iter().any(|group| group.reads(collection))
    }

    pub fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.groups.iter().flat_map(|group| &group.specs)
    }

    pub fn descriptions(&self) -> impl Iterator<Item = &Description> {
        self.groups.iter().flat_map(|group| &group.descriptions)
    }

    /// The statics that built-ins read.
    pub fn statics(&self) -> impl Iterator<Item = &str> {
        self.specs().flat_map(Spec::statics).chain(self.descriptions().flat_map(Description::statics))
    }
}
