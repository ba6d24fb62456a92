//! One attribute of the table, as the config describes it.

use std::sync::Arc;

use rhai::{Dynamic, Map};

use super::built_ins::{REDUCERS, Reducer, SPATIAL_FUNCS, Spatial};
use super::capability::Capability;
use super::collection::Collection;
use super::defaults::AREAS;
use crate::array::time::Calendar;
use crate::base::yaml::Node;
use crate::base::{Result, log, unknown};
use crate::field::DType;
use crate::script::convert::{FromScript, IntoScript};
use crate::script::{Hook, Scripts};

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
    /// Its place among the attributes.
    pub column: usize,
    pub variable: String,
    /// Which of the config's.
    pub collection: usize,
    pub trigger: Option<Capability<FirstTouch>>,
    pub trigger_mask: String,
    pub transform: Option<Capability<MonthlyAnomaly>>,
    pub negate: bool,
    pub mask: Capability<Region>,
    pub spatial: Capability<Spatial>,
    pub reducer: Capability<Reducer>,
    /// For the built-in `quantile`, in space and in time.
    pub q: [f64; 2],
    /// Whether a step may have a value where what it is made from has none.
    pub may_hide_gaps: bool,
    /// Whether a key that it leaves out means something else in zagg.
    pub departs_from_zagg: bool,
    /// What its value at one step is, such as `max of IVT`.
    pub step_title: String,
    /// The config's entry, as hooks see it.
    pub entry: Dynamic,
}

#[rustfmt::skip]
pub const KEYS: [&str; 12] = [
    "variable", "collection", "spatial_func", "temporal_reducer", "mask", "anomaly", "transform", "negate", "trigger",
    "trigger_mask", "params", "footprint",
];
/// Keys that only describe an attribute.
pub const NOTES: [&str; 6] = ["units", "description", "long_name", "comment", "doc", "dtype"];
pub const REGIONS: [(&str, Region); 3] = [("full", Region::Full), ("ais", Region::Ice), ("ocean", Region::Ocean)];
const TRANSFORMS: [(&str, MonthlyAnomaly); 1] = [("monthly_anomaly", MonthlyAnomaly)];
const TRIGGERS: [(&str, FirstTouch); 2] = [("first_intersection", FirstTouch), ("first_landfall", FirstTouch)];

pub fn check_spec_keys(node: &Node) -> Result<()> {
    // Half a name is a near miss too, and a default would take its place.
    for (half, whole) in [
        ("reducer", "temporal_reducer"),
        ("temporal", "temporal_reducer"),
        ("func", "spatial_func"),
        ("spatial", "spatial_func"),
    ] {
        if let Some(node) = node.get(half) {
            return Err(node
                .error(format_args!("there is no key `{half}`"))
                .help(format_args!("did you mean `{whole}`?")));
        }
    }
    node.check_near_misses(&[&KEYS[..], &NOTES].concat())
}

/// Whether `value` is words, and not such as `3600`, `24h`, `ocean` or `t > 0`.
fn is_remark(value: &Node) -> bool {
    let Some(text) = value.value().as_str() else { return false };
    let mut built_ins = (REGIONS.map(|it| it.0).into_iter())
        .chain(TRANSFORMS.map(|it| it.0))
        .chain(TRIGGERS.map(|it| it.0))
        .chain(SPATIAL_FUNCS.map(|it| it.0))
        .chain(REDUCERS.map(|it| it.0));
    let is_quantity = text.trim_end_matches(char::is_alphabetic).trim().parse::<f64>().is_ok();
    let is_condition = [" < ", " > ", "<=", ">=", "=="].iter().any(|sign| text.contains(sign));
    !is_quantity && !is_condition && built_ins.all(|name| name != text)
}

/// For keys that no script is shown. A remark passes, as in zagg, but the table must not be made without a setting.
pub fn refuse_lost_settings(node: &Node, known: &[&str]) -> Result<()> {
    let known = [known, &NOTES].concat();
    let Some((key, value)) =
        node.entries()?.into_iter().find(|(key, it)| !known.contains(&key.as_str()) && !is_remark(it))
    else {
        return node.check_keys(&known);
    };
    Err(value
        .blame(unknown("key", &key, known))
        .help("a function's arguments go in `params`; if it is only a note, make it a comment"))
}

/// An attribute's keys, and `aggregation.defaults` for those that it does not have. An empty key switches one off.
pub struct Entry<'a> {
    pub node: &'a Node<'a>,
    pub defaults: Option<&'a Node<'a>>,
    pub conventions: Conventions,
}

/// What the keys that an attribute leaves out mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conventions {
    /// The ice sheet is the mask, and `first_landfall` waits for no landfall.
    Zagg,
    /// In a config with `events`, which zagg cannot run.
    Own { has_ice: bool },
}

impl<'a> Entry<'a> {
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        if self.node.value().get(key).is_some() { self.node.get(key) } else { self.defaults?.get(key) }
    }

    /// Whether `key` is written, if only to switch it off.
    fn has(&self, key: &str) -> bool {
        self.defaults.into_iter().chain([self.node]).any(|node| node.value().get(key).is_some())
    }

    fn usual_mask(&self) -> Result<Region> {
        match self.conventions {
            Conventions::Zagg => Ok(Region::Ice),
            Conventions::Own { has_ice: false } => Ok(Region::Full),
            Conventions::Own { has_ice: true } => Err(self
                .node
                .error("without a `mask`, it could mean the whole event, or only its part on `ais_mask`")
                .help("add `mask: full` or `mask: ais`, here or in aggregation.defaults")),
        }
    }

    fn capability<B: Copy>(
        &self,
        key: &str,
        built_in: &[(&str, B)],
        parameters: &[&str],
        scripts: &Arc<Scripts>,
    ) -> Result<Option<Capability<B>>> {
        self.get(key).map(|node| Capability::named(&node, scripts, key, built_in, parameters)).transpose()
    }

    /// A quantile's, under the first of `keys` that `params` has.
    fn share(&self, keys: &[&str]) -> Result<f64> {
        let params = self.get("params");
        match keys.iter().find_map(|key| params.as_ref()?.get(key)) {
            Some(share) if (0.0..=1.0).contains(&share.number()?) => share.number(),
            _ => Err(self.node.error("`quantile` needs a share from 0 to 1").help("add `params: {q: 0.9}`")),
        }
    }

    /// Its own keys over the defaults. There are always `params`, so that a hook need not ask.
    fn for_hooks(&self) -> Result<Map> {
        let mut entry = Map::new();
        for part in self.defaults.into_iter().chain([self.node]) {
            entry.extend(Map::from_script(&part.value().into_script())?);
        }
        match self.get("params") {
            Some(params) => drop(params.entries()?),
            None => drop(entry.insert("params".into(), Map::new().into())),
        }
        Ok(entry)
    }

    fn step_title(&self) -> Result<String> {
        let is_set = |key| self.get(key).map_or(Ok(false), |node| node.flag());
        let mut subject = self.require("variable")?.text()?;
        match self.get("transform") {
            Some(transform) => subject = format!("{}({subject})", transform.text()?),
            None if is_set("anomaly")? => subject = format!("monthly_anomaly({subject})"),
            None => {}
        }
        let sign = if is_set("negate")? { "-" } else { "" };
        Ok(format!("{} of {sign}{subject}", self.require("spatial_func")?.text()?))
    }

    fn require(&self, key: &str) -> Result<Node<'a>> {
        self.get(key).map_or_else(|| self.node.require(key), Ok)
    }
}

impl Spec {
    /// Also tells its collection which variable it needs.
    pub fn parse(
        name: &str,
        column: usize,
        node: &Entry,
        collections: &mut [Collection],
        scripts: &Arc<Scripts>,
    ) -> Result<Self> {
        check_spec_keys(node.node)?;
        let collection = node.require("collection")?.parsed(|name| Collection::position(collections, name))?;
        let named_variable = node.require("variable")?;
        let variable = named_variable.text()?;
        named_variable.parsed(|name| collections[collection].measure(name, named_variable.span()))?;
        let flag = |key| node.get(key).map_or(Ok(false), |node| node.flag());
        let on_event = ["event", "statics", "spec"];
        let mut trigger = node.capability("trigger", &TRIGGERS, &on_event, scripts)?;
        let mask = node.capability("mask", &REGIONS, &on_event, scripts)?;
        let transform = node.capability("transform", &TRANSFORMS, &["field", "statics", "spec"], scripts)?;
        let named_spatial = node.require("spatial_func")?;
        let on_field = ["field", "mask", "areas", "spec"];
        let spatial = Capability::named(&named_spatial, scripts, "spatial_func", &SPATIAL_FUNCS, &on_field)?;
        let named_reducer = node.require("temporal_reducer")?;
        let reducer = Capability::named(&named_reducer, scripts, "temporal_reducer", &REDUCERS, &["steps", "spec"])?;
        let lacks_trigger = matches!(reducer, Capability::BuiltIn(Reducer::First)) && !node.has("trigger");
        if lacks_trigger {
            if node.conventions == Conventions::Zagg {
                let warning = named_reducer.error("without a trigger, this is the first stored step, landfall or not");
                log::warn(warning.help("add `trigger: first_landfall`"));
            } else {
                trigger = Some(Capability::BuiltIn(FirstTouch));
            }
        }
        let mut q = [f64::NAN; 2];
        if matches!(spatial, Capability::BuiltIn(Spatial::Quantile)) {
            q[0] = node.share(&["q"])?;
        }
        if matches!(reducer, Capability::BuiltIn(Reducer::Quantile)) {
            q[1] = node.share(&["temporal_q", "q"])?;
        }
        let entry = node.for_hooks()?;
        let trigger_mask = node.get("trigger_mask").map_or(Ok("ais_mask".to_owned()), |node| node.text())?;
        let on_values =
            Vec::from_iter(transform.as_ref().and_then(Capability::script).into_iter().chain(spatial.script()));
        let spec = Self {
            name: name.to_owned(),
            may_hide_gaps: collections[collection].may_hide_gaps(&variable, &on_values)?,
            step_title: node.step_title()?,
            column,
            q,
            departs_from_zagg: node.conventions != Conventions::Zagg && (mask.is_none() || lacks_trigger),
            variable,
            collection,
            trigger,
            trigger_mask,
            transform: transform.or(flag("anomaly")?.then_some(Capability::BuiltIn(MonthlyAnomaly))),
            negate: flag("negate")?,
            mask: mask.map_or_else(|| node.usual_mask().map(Capability::BuiltIn), Ok)?,
            spatial,
            reducer,
            entry: entry.into(),
        };
        if !spec.is_scripted() {
            refuse_lost_settings(node.node, &KEYS)?;
        }
        Ok(spec)
    }

    pub fn blank(&self) -> DType {
        if matches!(self.reducer, Capability::BuiltIn(Reducer::TimeOfMax | Reducer::TimeOfMin)) {
            DType::Time(Calendar::Standard)
        } else {
            DType::F64
        }
    }

    /// The statics that its built-ins read.
    pub fn statics(&self) -> impl Iterator<Item = &str> {
        let needs = [
            (matches!(self.mask, Capability::BuiltIn(Region::Ice | Region::Ocean)), "ais_mask"),
            (matches!(self.trigger, Some(Capability::BuiltIn(_))), &self.trigger_mask),
            (matches!(self.spatial, Capability::BuiltIn(spatial) if spatial.needs_areas()), AREAS),
            (self.is_anomaly(), "climatology"),
        ];
        needs.into_iter().filter_map(|(is_needed, name)| is_needed.then_some(name))
    }

    /// Whether its steps are added up, so that each of them counts.
    pub fn is_total(&self) -> bool {
        matches!(self.reducer, Capability::BuiltIn(Reducer::Sum | Reducer::Integral))
    }

    /// Whether a script may read keys of its own from the entry.
    pub fn is_scripted(&self) -> bool {
        self.hooks().next().is_some()
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Hook> {
        let trigger = self.trigger.as_ref().and_then(Capability::script);
        let transform = self.transform.as_ref().and_then(Capability::script);
        [trigger, transform, self.mask.script(), self.spatial.script(), self.reducer.script()].into_iter().flatten()
    }

    pub fn is_anomaly(&self) -> bool {
        matches!(self.transform, Some(Capability::BuiltIn(MonthlyAnomaly)))
    }

    /// Whether a script sees the field, which then needs every cell of the mask's axes.
    pub fn shows_field(&self) -> bool {
        self.spatial.script().is_some() || self.transform.as_ref().is_some_and(|transform| transform.script().is_some())
    }

    /// The config's entry, if `hook` has as many as `nth` parameters. A map is costly to copy.
    pub fn entry_for(&self, hook: &Hook, nth: usize) -> Dynamic {
        if hook.arity() >= nth { self.entry.clone() } else { Dynamic::UNIT }
    }
}
