//! A collection's options.

mod assemble;
mod derived;
mod need;
mod resampling;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use assemble::times_of;
use rhai::Map;

use self::derived::Derived;
use self::resampling::Resampling;
use super::find::Location;
use crate::base::yaml::Node;
use crate::base::{Result, unknown};
use crate::field::time::{DAY, Frequency, Time, parse_duration};
use crate::script::Scripts;
use crate::script::convert::{FromScript, IntoScript};

#[derive(Default)]
pub struct Collection {
    pub name: String,
    pub group: Option<String>,
    /// Where its granules are, for events that do not list them.
    pub uris: Vec<Location>,
    /// The config's entry, for a scripted reader.
    pub options: Map,
    coord_round: Option<i32>,
    variables: Option<Vec<String>>,
    time_offset: i64,
    resampling: Option<Resampling>,
    derived: Vec<Derived>,
    /// The stored variables that attributes need, and whether a script may want any other.
    needed: BTreeSet<String>,
    pub needs_all: bool,
}

impl Collection {
    pub fn plain(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn parse(name: &str, node: Option<&Node>, scripts: &Arc<Scripts>) -> Result<Self> {
        let Some(node) = node else { return Ok(Self::plain(name)) };
        node.entries()?;
        node.warn_of_unknown_keys(
            &["coord_round", "variables", "time_offset", "resample", "derived", "group", "uris"],
            false,
        );
        let names = |node: Node| node.items()?.iter().map(Node::text).collect::<Result<Vec<_>>>();
        let mut collection = Self {
            group: node.get("group").map(|node| node.text()).transpose()?,
            uris: node
                .get("uris")
                .map_or(Ok(Vec::new()), |node| node.items()?.iter().map(Location::parse).collect())?,
            options: Map::from_script(&node.value().into_script())?,
            coord_round: node
                .get("coord_round")
                .map(|node| node.count())
                .transpose()?
                .map(|digits| digits.min(20) as i32),
            variables: node.get("variables").map(names).transpose()?,
            time_offset: node.get("time_offset").map_or(Ok(0), |node| node.parsed(parse_duration))?,
            resampling: node.get("resample").map(|node| Resampling::parse(&node)).transpose()?,
            ..Self::plain(name)
        };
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

    /// Notes that `name` is read, unless it is derived. One that `variables` leaves out is a mistake.
    pub fn require(&mut self, name: &str) -> Result<()> {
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

    /// Warns of what is derived otherwise from the whole record than from an event's part of it.
    pub fn warn_of_reductions(&self) {
        self.derived.iter().for_each(Derived::warn_if_reducing);
    }
}
