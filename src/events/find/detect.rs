//! `events.detect`: events as the connected objects of a condition on a collection's whole record.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use rhai::{Dynamic, Map};

use super::archive::Archive;
use super::trace;
use crate::array::index::Index;
use crate::array::time::{Calendar, DAY, Time, parse_duration};
use crate::base::budget;
use crate::base::recipe::Recipe;
use crate::base::yaml::Node;
use crate::base::{Result, Within, bail, unknown};
use crate::events::collection::{Collection, words_of};
use crate::events::config::Pipeline;
use crate::events::list::Events;
use crate::events::sources::Sources;
use crate::events::statics;
use crate::field::axis::Role;
use crate::field::objects::{self, Filter, Rules, Shape};
use crate::field::select::{Labels, Method};
use crate::field::{Dataset, Field, Labelled, Name, Scalar, align, geo};
use crate::io::{self, OpenOptions, Uri};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::function::Options;
use crate::script::numpy::Expression;
use crate::script::objects::{RULES, rules_of, shown};
use crate::script::{Data, Hook, Host, Scripts, Spread};

const KEYS: [&str; 7] = ["collection", "expression", "function", "params", "start", "end", "every"];

enum Condition {
    Expression(Expression),
    Function(Hook),
}

pub struct Detector {
    collection: usize,
    condition: Condition,
    params: Dynamic,
    /// The first and last time, as they were written.
    period: [Option<String>; 2],
    every: Option<i64>,
    rules: Rules,
    filter: Option<Hook>,
    /// Those of the condition, among which are the variables and statics that it reads.
    words: HashSet<String>,
}

impl Condition {
    fn hook(&self) -> Option<&Hook> {
        if let Self::Function(hook) = self { Some(hook) } else { None }
    }
}

impl Detector {
    pub fn parse(node: &Node, collections: &[Collection], scripts: &Arc<Scripts>) -> Result<Self> {
        let mut options = Map::new();
        for (key, value) in node.entries()? {
            match key.as_str() {
                // One that was ignored would change the catalogue in silence.
                key if !KEYS.contains(&key) && !RULES.contains(&key) => {
                    return Err(value.blame(unknown("key", key, [&KEYS[..], &RULES].concat())));
                }
                _ if value.value().is_null() => {}
                "diagonal" | "wrap" => drop(options.insert(key.into(), value.flag()?.into())),
                "min_area_km2" => drop(options.insert(key.into(), value.number()?.into())),
                _ => drop(options.insert(key.into(), value.value().into_script())),
            }
        }
        options.retain(|key, _| RULES.contains(&key.as_str()));
        let rules =
            Options::new(options, &RULES).and_then(|options| rules_of(&options)).map_err(|error| node.blame(error))?;
        let named = node.require("collection")?;
        let collection = named.parsed(|name| Collection::position(collections, name))?;
        if collections[collection].uris.is_empty() {
            return Err(named
                .error("the collection has no `uris`")
                .help("give it a glob, or a template such as slv.{time:%Y%m%d}.nc"));
        }
        let hook = |node: Node, parameters: &[&str]| node.parsed(|name| scripts.hook(name, parameters));
        let condition = match (node.get("expression"), node.get("function")) {
            (Some(text), None) => Condition::Expression(text.parsed(|text| Expression::compile(scripts, text))?),
            (None, Some(name)) => Condition::Function(hook(name, &["ds", "statics", "params"])?.patient()),
            _ => return Err(node.error("expected either an `expression` or a `function`")),
        };
        let params =
            node.get("params").map(|params| params.entries().map(|_| params.value().into_script())).transpose()?;
        let every = |node: Node| match node.parsed(parse_duration)? {
            micros @ 1.. if DAY % micros == 0 => Ok(micros),
            _ => Err(node.error("expected a length of time that divides a day, such as 3h")),
        };
        let text = |key| node.get(key).map(|node| node.text()).transpose();
        let detector = Self {
            collection,
            words: words_of(&node.to_json(), condition.hook())?,
            condition,
            params: params.unwrap_or(Map::new().into()),
            period: [text("start")?, text("end")?],
            every: node.get("every").map(every).transpose()?,
            rules,
            filter: node.get("filter").map(|name| hook(name, &["object", "params"])).transpose()?,
        };
        if [Calendar::AllLeap, Calendar::Day360]
            .into_iter()
            .any(|it| detector.period_in(it).is_ok_and(|it| it.is_empty()))
        {
            return Err(node.require("start")?.error("it lies after `end`"));
        }
        Ok(detector)
    }

    fn period_in(&self, calendar: Calendar) -> Result<Range<i64>> {
        let [from, to] = self
            .period
            .each_ref()
            .map(|text| text.as_ref().map_or(Ok(i64::MIN..i64::MAX), |text| Time::parse_period(text, calendar)));
        Ok(from?.start..to?.end)
    }

    /// If it has both ends.
    pub fn period(&self) -> Option<Range<i64>> {
        self.period_in(Calendar::Standard).ok().filter(|_| self.period.iter().all(Option::is_some))
    }

    pub fn granules(&self, sources: &Sources) -> Result<Vec<Uri>> {
        let collection = &sources.pipeline.collections[self.collection];
        let archive = Archive::new(sources, collection);
        let reduces = collection.spread(|name| self.words.contains(name)) == Spread::Record;
        if reduces { archive.record() } else { archive.of_period() }
    }

    pub fn statics(&self, pipeline: &Pipeline) -> Result<Vec<Uri>> {
        let named = pipeline.defaults.names().filter(|name| self.words.contains(*name));
        named.filter_map(|name| pipeline.defaults.uri(name, pipeline).transpose()).collect()
    }

    /// Its scripts, and how its variables are read.
    pub fn recipe(&self, pipeline: &Pipeline) -> Result<Recipe> {
        let mut recipe =
            pipeline.reading_recipe(&pipeline.collections[self.collection], |name| self.words.contains(name))?;
        for hook in self.condition.hook().into_iter().chain(&self.filter) {
            recipe.extend(hook.essence()?.recipe());
        }
        Ok(recipe)
    }

    pub fn run(&self, pipeline: &Pipeline, sources: &Sources) -> Result<Events> {
        let collection = &pipeline.collections[self.collection];
        let open = || {
            let granules = Archive::new(sources, collection).open(&self.granules(sources)?)?;
            let names =
                if let Condition::Expression(expression) = &self.condition { Some(expression.names()) } else { None };
            let record =
                collection.record(&granules, names, |calendar| self.period_in(calendar), pipeline.like_zagg())?;
            Ok::<_, crate::base::Error>((record, granules.len()))
        };
        let (record, granules) = open().within(|| format!("collection `{}`", collection.name))?;
        let keeps = self.filter.as_ref().map(|hook| {
            move |shape: &Shape| hook.call(Host::nothing(), vec![shown(shape), self.params.clone()], bool::from_script)
        });
        let found = budget::spend(pipeline.limits_for(granules), || {
            let mask = self.selected(self.condition(self.within_period(record)?, pipeline)?)?;
            objects::label(&mask, &self.rules, keeps.as_ref().map(|keeps| keeps as &Filter))
        })?;
        trace::events(found, None)
    }

    fn condition(&self, mut record: Dataset, pipeline: &Pipeline) -> Result<Field> {
        match &self.condition {
            Condition::Expression(expression) => {
                for name in expression.names().iter().filter(|name| pipeline.defaults.names().any(|own| own == *name)) {
                    if let (false, Data::Field(field)) =
                        (record.variables.contains_key(name.as_str()), static_on(&record, name, pipeline)?)
                    {
                        record = record.with_field(name, &field)?;
                    }
                }
                expression.evaluate(&record)
            }
            Condition::Function(hook) => {
                let each = |name: &str| Ok((name.into(), static_on(&record, name, pipeline)?.into_script()));
                let statics =
                    pipeline.defaults.names().filter(|_| hook.arity() >= 2).map(each).collect::<Result<Map>>()?;
                hook.call(
                    Host::nothing(),
                    vec![record.into_script(), statics.into(), self.params.clone()],
                    Field::from_script,
                )
            }
        }
    }

    fn within_period(&self, record: Dataset) -> Result<Dataset> {
        let [from, to] = self.period.clone().map(|text| text.map(|text| Scalar::Text(text.into())));
        record.sel(&record.dim_for(Role::Time)?, &Labels::Slice(from, to), Method::Exact)
    }

    /// The steps at the times of `every`.
    fn selected(&self, mut mask: Field) -> Result<Field> {
        let time = mask.dim_for(Role::Time).within(|| "the condition")?;
        if let Some(every) = self.every {
            let times = mask.coord(&time)?.values()?;
            mask = mask.take(
                &time,
                &(0..times.len()).filter(|&nth| times.cells::<i64>()[nth] % every == 0).collect::<Index>(),
            )?;
        }
        if mask.size_of(&time)? == 0 {
            bail!("no step is left by `start`, `end` and `every`, which counts from midnight");
        }
        Ok(mask)
    }
}

/// One of `static_data`, on the record's grid.
fn static_on(record: &Dataset, name: &str, pipeline: &Pipeline) -> Result<Data> {
    let open = || {
        let Some(uri) = pipeline.defaults.uri(name, pipeline)? else { return geo::cell_areas(record).map(Data::Field) };
        let (time, file) = (
            record.find_dim(Role::Time),
            io::open(&uri, &OpenOptions { reach: pipeline.reach.clone(), ..OpenOptions::default() })?,
        );
        let space: Vec<Name> = record.sizes().into_keys().filter(|dim| Some(dim) != time.as_ref()).collect();
        Ok(match statics::field_if_single(align::cut(record, &file, &space)?, &space) {
            Data::Field(field) => Data::Field(statics::squeezed(field, &space, time.as_deref().unwrap_or("time"))?),
            several => several,
        })
    };
    open().within(|| format!("static `{name}`"))
}
