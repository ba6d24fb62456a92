//! A collection's options.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rhai::Map;

use super::compat::Policy;
use super::derived::{Derived, treats_gaps, words_of};
use super::location::Location;
use super::resampling::Resampling;
use crate::array::time::{DAY, Frequency, Time, parse_duration};
use crate::base::recipe::Recipe;
use crate::base::yaml::Node;
use crate::base::{Result, Span, unknown};
use crate::field::axis::Role;
use crate::field::{Dataset, Labelled, combine};
use crate::kernel::Unary;
use crate::script::convert::{FromScript, IntoScript};
use crate::script::{Hook, Scripts, Spread};

#[derive(Default)]
pub struct Collection {
    pub name: String,
    pub group: Option<String>,
    pub filter: crate::io::grib::Filter,
    /// Where its granules are, for events that do not list them.
    pub uris: Vec<Location>,
    /// The config's entry, for a scripted reader.
    pub options: Map,
    pub coord_round: Option<i32>,
    pub variables: Option<Vec<String>>,
    pub time_offset: i64,
    pub resampling: Option<Resampling>,
    pub derived: Vec<Derived>,
    /// The stored variables that attributes need, and whether a script may want any other.
    pub needed: BTreeSet<String>,
    pub needs_all: bool,
    /// The variables, stored or derived, that attributes name, and where the first does.
    pub measured: BTreeMap<String, Option<Span>>,
}

impl Collection {
    pub fn plain(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn parse(name: &str, node: Option<&Node>, scripts: &Arc<Scripts>) -> Result<Self> {
        let Some(node) = node else { return Ok(Self::plain(name)) };
        node.entries()?;
        node.check_near_misses(&[
            "coord_round",
            "variables",
            "time_offset",
            "resample",
            "derived",
            "group",
            "uris",
            "filter_by_keys",
        ])?;
        let mut collection = Self::plain(name);
        if let Some(group) = node.get("group") {
            collection.group = Some(group.text()?);
        }
        for (key, wanted) in node.get("filter_by_keys").map_or(Ok(Vec::new()), |node| node.entries())? {
            let values = if wanted.value().is_sequence() { wanted.items()? } else { vec![wanted] };
            collection.filter.insert(key, values.iter().map(Node::text).collect::<Result<_>>()?);
        }
        if let Some(uris) = node.get("uris") {
            collection.uris = uris.items()?.iter().map(Location::parse).collect::<Result<_>>()?;
        }
        collection.options = Map::from_script(&node.value().into_script())?;
        if let Some(digits) = node.get("coord_round") {
            collection.coord_round = Some(digits.count()?.min(20) as i32);
        }
        if let Some(names) = node.get("variables") {
            collection.variables = Some(names.items()?.iter().map(Node::text).collect::<Result<_>>()?);
        }
        if let Some(offset) = node.get("time_offset") {
            collection.time_offset = offset.parsed(parse_duration)?;
        }
        if let Some(resample) = node.get("resample") {
            collection.resampling = Some(Resampling::parse(&resample)?);
        }
        for (name, node) in node.get("derived").map_or(Ok(Vec::new()), |node| node.entries())? {
            let derived = Derived::parse(name, &node, scripts)?;
            derived.names().iter().try_for_each(|name| collection.require(name)).map_err(|error| node.blame(error))?;
            collection.needs_all |= derived.is_function();
            collection.derived.push(derived);
        }
        Ok(collection)
    }

    pub fn position(all: &[Self], name: &str) -> Result<usize> {
        all.iter()
            .position(|own| own.name == name)
            .ok_or_else(|| unknown("collection", name, all.iter().map(|own| &own.name)))
    }

    /// That of its bins, if it is resampled.
    pub fn frequency(&self) -> Option<Frequency> {
        self.resampling.as_ref().map(|resampling| resampling.frequency)
    }

    /// The first and last stored time that the step at `time` is made from.
    pub fn stored_span(&self, time: Time) -> Result<[Time; 2]> {
        let [first, last] = match self.frequency() {
            None => [time, time],
            Some(frequency) if frequency.ends_periods() => [frequency.after(time, -1)?.plus(DAY)?, time.plus(DAY - 1)?],
            Some(frequency) => [time, frequency.after(time, 1)?.plus(-1)?],
        };
        Ok([first.plus(-self.time_offset)?, last.plus(-self.time_offset)?])
    }

    /// Notes that an attribute names the variable.
    pub fn measure(&mut self, name: &str, written: Option<Span>) -> Result<()> {
        self.measured.entry(name.to_owned()).or_insert(written);
        self.require(name)
    }

    /// Has it give every variable, whether an attribute names it or not.
    pub fn measure_all(&mut self) {
        self.needs_all = true;
        self.measured.extend(self.derived.iter().map(|derived| (derived.name.clone(), None)));
    }

    pub fn is_measured(&self, name: &str) -> bool {
        self.measured.contains_key(name)
    }

    /// Notes that `name` is read, unless it is derived. One that `variables` leaves out is a mistake.
    fn require(&mut self, name: &str) -> Result<()> {
        let derived = || self.derived.iter().map(|derived| &derived.name);
        match &self.variables {
            _ if derived().any(|own| own == name) => {}
            Some(listed) if !listed.iter().any(|own| own == name) => {
                return Err(unknown("variable", name, listed.iter().chain(derived())));
            }
            _ => drop(self.needed.insert(name.to_owned())),
        }
        Ok(())
    }

    pub fn is_scripted(&self) -> bool {
        !self.derived.is_empty()
    }

    /// How many steps before and after its own a derived value may be made from.
    pub fn reach_in_steps(&self) -> i64 {
        self.derived.iter().map(Derived::reach_in_steps).sum()
    }

    /// The derived variables that are wanted, and those that they are made from.
    pub fn lineage(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<&Derived> {
        let mut used = Vec::<&Derived>::new();
        for derived in self.derived.iter().rev() {
            if is_wanted(&derived.name) || used.iter().any(|later| later.may_read(&derived.name)) {
                used.push(derived);
            }
        }
        used
    }

    /// How much of the record the wanted variables take in. Without `uris` there is none, beyond an event's own part.
    pub fn spread(&self, is_wanted: impl Fn(&str) -> bool) -> Spread {
        let used = self.lineage(is_wanted).into_iter().filter(|_| !self.uris.is_empty());
        used.map(|derived| derived.spread).max().unwrap_or_default()
    }

    /// Whether its attributes need every granule.
    pub fn needs_record(&self, policy: Policy) -> bool {
        !policy.keeps_to_own_granules && self.spread(|name| self.is_measured(name)) == Spread::Record
    }

    pub fn is_needed(&self, name: &str) -> bool {
        self.needs_all || self.needed.contains(name)
    }

    /// Whether `variable`, or what `hooks` make of it, may have a value over a gap without their author's asking for that.
    pub fn may_hide_gaps(&self, variable: &str, hooks: &[&Hook]) -> Result<bool> {
        let used = self.lineage(|name| name == variable);
        let words = words_of(&serde_json::Value::Null, hooks.iter().copied())?;
        let is_treated = treats_gaps(|word| words.contains(word) || used.iter().any(|derived| derived.mentions(word)));
        Ok(!is_treated && (!hooks.is_empty() || used.iter().any(|derived| derived.may_hide_gaps())))
    }

    /// For `resample`, each step is stamped within its period. A `time_offset` says where the steps belong instead.
    pub fn stamped(&self, granule: Dataset, policy: Policy) -> Result<Dataset> {
        let time = combine::time_name(&granule);
        let granule = time.iter().try_fold(granule, |granule, time| granule.labelled_by_time(time))?;
        let time = time.filter(|_| self.resampling.is_some() && self.time_offset == 0);
        let Some((name, stamps)) = time.and_then(|time| granule.coords.get_key_value(&time)) else {
            return Ok(granule);
        };
        let Some(moved) = granule.bounded(stamps)?.within_periods()? else { return Ok(granule) };
        let mut kept = stamps.clone();
        kept.mark_instants();
        granule.assign_coord(name, if policy.bins_follow_stamps { kept } else { moved })
    }

    pub fn rounded(&self, mut granule: Dataset) -> Result<Dataset> {
        let axes = [Role::Latitude, Role::Longitude].map(|role| granule.find_dim(role).zip(self.coord_round));
        for (dim, digits) in axes.into_iter().flatten() {
            if let Some(labels) = granule.labels(&dim).cloned() {
                let rounded = granule.coord(&dim)?.unary(Unary::Round(digits))?;
                granule = granule.assign_coord(&dim, labels.relabelled(rounded.data().clone()))?;
            }
        }
        Ok(granule)
    }

    /// What decides the values of the wanted variables. A scripted reader may heed any option.
    pub fn recipe(&self, is_wanted: impl Fn(&str) -> bool, has_reader: bool) -> Result<Recipe> {
        let mut recipe = Recipe::default();
        let counts = |key: &str| match key {
            "coord_round" | "time_offset" | "resample" | "group" | "filter_by_keys" => true,
            "derived" | "uris" => false,
            _ => has_reader,
        };
        for (key, value) in self.options.iter().filter(|(key, _)| counts(key)) {
            recipe.set(format_args!("{}.{key}", self.name), &FromScript::from_script(value)?);
        }
        self.lineage(is_wanted).iter().try_for_each(|derived| derived.add_to_recipe(&self.name, &mut recipe))?;
        Ok(recipe)
    }
}
