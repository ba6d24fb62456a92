//! A dataset template: what a dataset is, where it comes from, and how it is kept current.

use rhai::Map;
use serde::Serialize;
use serde_json::Value;

use super::instance::{Named, bbox_of, crs_named};
use super::period::Period;
use super::porting;
use crate::array::time::{DAY, Time};
use crate::base::yaml::Node;
use crate::base::{Error, ErrorKind, Result, error, log};
use crate::field::Attrs;
use crate::field::geo::Regridding;
use crate::script::convert::{FromScript, IntoScript};
use crate::script::function::choose;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// New periods keep coming.
    Temporal,
    /// A new release replaces all.
    Release,
    Static,
}

/// Where its periods lie, as seen from today.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Past,
    /// A forecast: what is not yet over can still change.
    Future,
    Spanning,
}

/// The period type of normals, which have one step and a dimension of months or days.
pub const CLIMATOLOGY: &str = "climatology";
/// A source of forecasts is asked for this much, and says how far it goes.
const HORIZON: i64 = 366 * DAY;

/// The keys that rhain acts on, or passes on to clients.
#[rustfmt::skip]
pub const KEYS: [&str; 23] = [
    "id", "name", "variable", "period_type", "sync", "ingestion", "transforms", "extents", "source_crs", "units",
    "standard_name", "cell_methods", "short_name", "resolution", "reprojection", "display", "source", "source_url",
    "temporal_direction", "description", "license", "produced_by", "arguments",
];
/// The same for its parts.
pub const INNER_KEYS: [(&str, &[&str]); 5] = [
    ("sync", &["kind", "execution", "availability", "provisional_periods", "expected_lag_days"]),
    ("ingestion", &["plugin", "function", "default_params", "params"]),
    ("extents", &["spatial", "temporal"]),
    ("extents.spatial", &["bbox", "crs"]),
    ("extents.temporal", &["begin", "end", "resolution", "trs"]),
];

pub enum Ingestion {
    Function(Named),
    Plugin(Named),
}

pub struct Template {
    pub id: String,
    pub variable: String,
    pub period: Period,
    pub kind: Kind,
    pub direction: Direction,
    /// Whether a sync adds to the store, or makes it again.
    pub appends: bool,
    /// How many of the last stored periods a sync fetches again.
    pub provisional: usize,
    pub availability: Option<Named>,
    /// How old the source's newest period usually is, in microseconds, where the template says so.
    pub expected_lag: Option<i64>,
    /// `None` if it only describes what a process makes.
    pub ingestion: Option<Ingestion>,
    pub params: Map,
    pub transforms: Vec<(Named, Map)>,
    pub bbox: Option<[f64; 4]>,
    pub first: Option<Time>,
    pub last: Option<Time>,
    pub source_crs: Option<String>,
    /// How values get onto the instance's grid, from a source in another system.
    pub reprojection: Option<Regridding>,
    /// All of it, as it was written.
    pub entry: Value,
}

fn map_at(node: Option<Node>) -> Result<Map> {
    node.map_or(Ok(Map::new()), |node| node.entries().and_then(|_| Map::from_script(&node.value().into_script())))
}

fn transform(node: &Node) -> Result<(Named, Map)> {
    if !node.value().is_mapping() {
        return Ok((Named::of(node)?, Map::new()));
    }
    node.check_keys(&["function", "params"])?;
    Ok((Named::of(&node.require("function")?)?, map_at(node.get("params"))?))
}

/// The other keys are the function's settings, so they are known only for the built-in ones.
fn availability(node: &Node) -> Result<Option<Named>> {
    const FUNCTION: &str = "latest_available_function";
    const SETTINGS: [&str; 7] = [
        FUNCTION,
        "lag_hours",
        "lag_days",
        "latest_year_offset",
        "latest_year",
        "allow_future",
        "complete_month_after_day",
    ];
    const BUILT_IN: [&str; 3] =
        ["lagged_latest_available", "chirps3_daily_latest_available", "worldpop_release_latest_available"];
    node.entries()?;
    let function = node.get(FUNCTION);
    match function.as_ref().map(Node::text).transpose()? {
        None => node.check_keys(&[FUNCTION])?,
        Some(name) if BUILT_IN.iter().any(|own| name.ends_with(own)) => node.check_keys(&SETTINGS)?,
        Some(_) => {}
    }
    function.as_ref().map(Named::of).transpose()
}

fn ingestion(node: &Node) -> Result<Ingestion> {
    match (node.get("plugin"), node.get("function")) {
        (Some(plugin), function) => {
            function.iter().for_each(|node| log::warn(node.error("it is ignored, since there is a `plugin`")));
            Named::of(&plugin).map(Ingestion::Plugin)
        }
        (_, Some(function)) => Named::of(&function).map(Ingestion::Function),
        _ => Err(node.error("expected a `plugin` or a `function`")),
    }
}

impl Template {
    /// Those of these attributes that it gives its variable.
    pub fn stated(&self, names: &[&str]) -> Attrs {
        names.iter().filter_map(|name| Some(((*name).to_owned(), self.entry[name].as_str()?.into()))).collect()
    }

    pub fn is_climatology(&self) -> bool {
        self.entry["period_type"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(CLIMATOLOGY))
    }

    /// The last period to ask for, where the user names none.
    pub fn default_end(&self) -> Result<Time> {
        match (self.direction, self.last) {
            (Direction::Past, _) => self.period.start_of(Time::now()),
            (_, Some(last)) => Ok(last),
            (_, None) => self.period.start_of(Time::now().plus(HORIZON)?),
        }
    }

    /// The first period that is still only forecast.
    pub fn forecast_from(&self) -> Option<Time> {
        self.period.start_of(Time::now()).ok().filter(|_| self.direction == Direction::Future)
    }

    pub fn lack_of_source(&self) -> Error {
        let maker = self.entry["produced_by"].as_str().map_or("the process".to_owned(), |id| format!("`{id}`"));
        let error = error!("`{}` has no `ingestion`: its template only describes a result", self.id);
        error.help(format_args!("run {maker}, which makes it")).of_kind(ErrorKind::Usage)
    }

    /// The process and the arguments that make it, if it names both.
    pub fn maker(&self) -> Option<(&str, &serde_json::Map<String, Value>)> {
        self.entry["produced_by"].as_str().zip(self.entry["arguments"].as_object()).filter(|_| self.ingestion.is_none())
    }

    pub fn parse(node: &Node) -> Result<Self> {
        let at = |path: &str| path.split('.').try_fold(node.clone(), |node, key| node.get(key));
        node.check_near_misses(&KEYS)?;
        for (path, known) in INNER_KEYS {
            at(path).iter().try_for_each(|node| node.check_keys(known))?;
        }
        if let Some(guard) = ["read_only", "publish", "published"].into_iter().find_map(|key| node.get(key)) {
            let help =
                "`read_only` belongs in the instance's config, and `rhain datasets unpublish` withholds a dataset";
            return Err(guard.error("a template cannot set this").help(help));
        }
        node.require("name")?;
        let period =
            |name: &str| if name.eq_ignore_ascii_case(CLIMATOLOGY) { Ok(Period::Yearly) } else { name.parse() };
        let period = node.require("period_type")?.parsed(period)?;
        let directions = [
            ("past", Direction::Past),
            ("historical", Direction::Past),
            ("future", Direction::Future),
            ("spanning", Direction::Spanning),
        ];
        let kinds = [("temporal", Kind::Temporal), ("release", Kind::Release), ("static", Kind::Static)];
        let appends =
            |node: Node| node.parsed(|word| choose("execution", word, &[("append", true), ("rematerialize", false)]));
        let mut params = map_at(at("ingestion.default_params"))?;
        params.extend(map_at(at("ingestion.params"))?);
        let ingestion = node.get("ingestion").map(|node| ingestion(&node)).transpose()?;
        let template = Self {
            id: node.require("id")?.text()?,
            variable: node.require("variable")?.text()?,
            period,
            kind: match ingestion {
                Some(_) => node.require("sync")?.require("kind")?.parsed(|word| choose("kind", word, &kinds))?,
                None => Kind::Static,
            },
            direction: node
                .get("temporal_direction")
                .map_or(Ok(Direction::Past), |node| node.parsed(|word| choose("direction", word, &directions)))?,
            appends: at("sync.execution").map_or(Ok(false), appends)?,
            provisional: at("sync.provisional_periods").map_or(Ok(0), |node| node.count())?,
            expected_lag: at("sync.expected_lag_days")
                .map(|node| node.count())
                .transpose()?
                .map(|days| days.min(36_500) as i64 * DAY),
            availability: at("sync.availability").map_or(Ok(None), |node| availability(&node))?,
            ingestion,
            params,
            transforms: node
                .get("transforms")
                .map_or(Ok(Vec::new()), |list| list.items()?.iter().map(transform).collect())?,
            bbox: at("extents.spatial.bbox").map(|node| bbox_of(&node)).transpose()?,
            first: at("extents.temporal.begin").map(|node| node.parsed(|text| period.first_in(text))).transpose()?,
            last: at("extents.temporal.end").map(|node| node.parsed(|text| period.last_in(text))).transpose()?,
            source_crs: node.get("source_crs").map(|node| node.text().map(|text| crs_named(&text))).transpose()?,
            reprojection: node
                .get("reprojection")
                .map(|node| node.parsed(|word| choose("method", word, &Regridding::NAMES)))
                .transpose()?,
            entry: Value::from_script(&node.value().into_script())?,
        };
        porting::with_built_in_plugin(template)
    }
}
