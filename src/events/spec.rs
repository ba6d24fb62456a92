//! One attribute of the table, as the config describes it.

use std::sync::Arc;

use rhai::{Dynamic, Map};

use super::collection::Collection;
use super::config::Capability;
use super::reducer::{REDUCERS, Reducer};
use super::report::LEADING_COLUMNS;
use super::spatial::{SPATIAL_FUNCS, Spatial};
use crate::base::yaml::Node;
use crate::base::{Result, log, unknown};
use crate::script::Scripts;
use crate::script::convert::{FromScript, IntoScript};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Region {
    Full,
    Ice,
    Ocean,
}

#[derive(Clone, Copy)]
pub struct MonthlyAnomaly;

#[derive(Clone, Copy)]
pub struct FirstTouch;

pub struct Spec {
    pub name: String,
    pub variable: String,
    /// Which of the pipeline's.
    pub collection: usize,
    pub trigger: Option<Capability<FirstTouch>>,
    pub trigger_mask: String,
    pub transform: Option<Capability<MonthlyAnomaly>>,
    pub negate: bool,
    pub mask: Capability<Region>,
    pub spatial: Capability<Spatial>,
    pub reducer: Capability<Reducer>,
    /// The config's entry, as hooks see it.
    pub entry: Dynamic,
}

#[rustfmt::skip]
const KEYS: [&str; 11] = [
    "variable", "collection", "spatial_func", "temporal_reducer", "mask", "anomaly", "transform", "negate", "trigger",
    "trigger_mask", "params",
];
/// Keys that only describe an attribute.
const NOTES: [&str; 6] = ["units", "description", "long_name", "comment", "doc", "dtype"];
const REGIONS: [(&str, Region); 3] = [("full", Region::Full), ("ais", Region::Ice), ("ocean", Region::Ocean)];
const TRIGGERS: [(&str, FirstTouch); 2] = [("first_intersection", FirstTouch), ("first_landfall", FirstTouch)];

impl Spec {
    /// Also tells its collection which variable it needs.
    pub fn parse(name: &str, node: &Node, collections: &mut [Collection], scripts: &Arc<Scripts>) -> Result<Self> {
        node.entries()?;
        node.warn_of_unknown_keys(&[&KEYS[..], &NOTES].concat(), true);
        if LEADING_COLUMNS.contains(&name) {
            return Err(node.error("every table has a column of this name").help("give the attribute another"));
        }
        let names = || collections.iter().map(|collection| &collection.name);
        let collection = node
            .require("collection")?
            .parsed(|name| names().position(|own| own == name).ok_or_else(|| unknown("collection", name, names())))?;
        let variable =
            node.require("variable")?.parsed(|name| collections[collection].require(name).map(|()| name.to_owned()))?;
        let flag = |key| node.get(key).map_or(Ok(false), |node| node.flag());
        let on_event = ["event", "statics", "spec"];
        let trigger = node
            .get("trigger")
            .map(|node| Capability::named(&node, scripts, "trigger", &TRIGGERS, &on_event))
            .transpose()?;
        let mask =
            node.get("mask").map(|node| Capability::named(&node, scripts, "mask", &REGIONS, &on_event)).transpose()?;
        let transform = |node| {
            Capability::named(
                &node,
                scripts,
                "transform",
                &[("monthly_anomaly", MonthlyAnomaly)],
                &["field", "statics", "spec"],
            )
        };
        let transform = node.get("transform").map(transform).transpose()?;
        let spatial = Capability::named(
            &node.require("spatial_func")?,
            scripts,
            "spatial_func",
            &SPATIAL_FUNCS,
            &["field", "mask", "areas", "spec"],
        )?;
        let named_reducer = node.require("temporal_reducer")?;
        let reducer = Capability::named(&named_reducer, scripts, "temporal_reducer", &REDUCERS, &["steps", "spec"])?;
        if matches!(reducer, Capability::BuiltIn(Reducer::First)) && trigger.is_none() {
            let warning = named_reducer.error("without a trigger, this is the first stored step, landfall or not");
            log::warn(warning.help("add `trigger: first_landfall`"));
        }
        let mut entry = Map::from_script(&node.value().into_script())?;
        if node.get("params").map(|params| params.entries()).transpose()?.is_none() {
            entry.insert("params".into(), Map::new().into());
        }
        let trigger_mask = node.get("trigger_mask").map_or(Ok("ais_mask".to_owned()), |node| node.text())?;
        Ok(Self {
            name: name.to_owned(),
            variable,
            collection,
            trigger,
            trigger_mask,
            transform: transform.or(flag("anomaly")?.then_some(Capability::BuiltIn(MonthlyAnomaly))),
            negate: flag("negate")?,
            mask: mask.unwrap_or(Capability::BuiltIn(Region::Ice)),
            spatial,
            reducer,
            entry: entry.into(),
        })
    }

    pub fn is_anomaly(&self) -> bool {
        matches!(self.transform, Some(Capability::BuiltIn(MonthlyAnomaly)))
    }

    /// Whether a script sees the field, which then needs every cell of the mask's axes.
    pub fn shows_field(&self) -> bool {
        self.spatial.script().is_some() || self.transform.as_ref().is_some_and(|transform| transform.script().is_some())
    }

    /// The config's entry, if `hook` has as many as `nth` parameters. A map is costly to copy.
    pub fn entry_for(&self, hook: &crate::script::Hook, nth: usize) -> Dynamic {
        if hook.arity() >= nth { self.entry.clone() } else { Dynamic::UNIT }
    }
}
