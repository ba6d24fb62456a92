//! Events as the connected objects of a condition on a collection's whole record.

use rhai::Map;

use super::labels::labelled_events;
use crate::array::index::Index;
use crate::base::recipe::Recipe;
use crate::base::{Result, Within, bail, budget};
use crate::events::config::{Condition, Config, Detector, reading_recipe};
use crate::events::input::{Archive, Events, Sources, assemble, field_if_single, squeezed};
use crate::field::axis::Role;
use crate::field::objects::{self, Filter, Shape};
use crate::field::select::{Labels, Method};
use crate::field::{Dataset, Field, Labelled, Name, Scalar, align, geo};
use crate::io::{self, OpenOptions, Uri};
use crate::script::convert::{FromScript, IntoScript};
use crate::script::objects::shown;
use crate::script::{Data, Host, Spread};

pub fn granules_to_search(detector: &Detector, sources: &Sources) -> Result<Vec<Uri>> {
    let collection = &sources.config.collections[detector.collection];
    let archive = Archive::new(sources, collection);
    let reduces = collection.spread(|name| detector.words.contains(name)) == Spread::Record;
    if reduces { archive.record() } else { archive.of_period() }
}

pub fn statics_of_condition(detector: &Detector, config: &Config) -> Result<Vec<Uri>> {
    let named = config.defaults.names().filter(|name| detector.words.contains(*name));
    named.filter_map(|name| config.static_uri(name).transpose()).collect()
}

/// Its scripts, and how its variables are read.
pub fn detection_recipe(detector: &Detector, config: &Config) -> Result<Recipe> {
    let mut recipe =
        reading_recipe(config, &config.collections[detector.collection], |name| detector.words.contains(name))?;
    for hook in detector.condition.hook().into_iter().chain(&detector.filter) {
        recipe.extend(hook.essence()?.recipe());
    }
    Ok(recipe)
}

pub fn detect(detector: &Detector, sources: &Sources) -> Result<Events> {
    let config = sources.config;
    let collection = &config.collections[detector.collection];
    let naming = || format!("collection `{}`", collection.name);
    let uris = granules_to_search(detector, sources).within(naming)?;
    let granules = Archive::new(sources, collection).open(&uris).within(naming)?;
    let period = |calendar| detector.period_in(calendar);
    let record =
        assemble::whole(collection, &granules, detector.condition.names(), period, config.policy()).within(naming)?;
    let limits = config.limits_for(granules.len());
    drop(granules);
    let keeps = detector.filter.as_ref().map(|hook| {
        move |shape: &Shape| hook.call(Host::nothing(), vec![shown(shape), detector.params.clone()], bool::from_script)
    });
    let found = budget::spend(limits, || {
        let record = within_period(detector, record)?;
        let mask = thinned(detector, condition(detector, record, config)?)?;
        objects::label(&mask, &detector.rules, keeps.as_ref().map(|keeps| keeps as &Filter))
    })?;
    labelled_events(found, None)
}

fn condition(detector: &Detector, mut record: Dataset, config: &Config) -> Result<Field> {
    match &detector.condition {
        Condition::Expression(expression) => {
            for name in expression.names().iter().filter(|name| config.defaults.has(name)) {
                let Data::Field(field) = static_on(&record, name, config)? else { continue };
                // A variable hides a static of its name.
                if !record.variables.contains_key(name.as_str()) {
                    record = record.with_field(name, &field)?;
                }
            }
            expression.evaluate(&record)
        }
        Condition::Function(hook) => {
            let mut statics = Map::new();
            if hook.arity() >= 2 {
                for name in config.defaults.names() {
                    statics.insert(name.into(), static_on(&record, name, config)?.into_script());
                }
            }
            let arguments = vec![record.into_script(), statics.into(), detector.params.clone()];
            hook.call(Host::nothing(), arguments, Field::from_script)
        }
    }
}

fn within_period(detector: &Detector, record: Dataset) -> Result<Dataset> {
    let [from, to] = detector.period.clone().map(|text| text.map(|text| Scalar::Text(text.into())));
    record.sel(&record.dim_for(Role::Time)?, &Labels::Slice(from, to), Method::Exact)
}

/// The steps at the times of `every`.
fn thinned(detector: &Detector, mut mask: Field) -> Result<Field> {
    let time = mask.dim_for(Role::Time).within(|| "the condition")?;
    if let Some(every) = detector.every {
        let times = mask.coord(&time)?.values()?;
        let kept: Index = (0..times.len()).filter(|&nth| times.cells::<i64>()[nth] % every == 0).collect();
        mask = mask.take(&time, &kept)?;
    }
    if mask.size_of(&time)? == 0 {
        bail!("no step is left by `start`, `end` and `every`, which counts from midnight");
    }
    Ok(mask)
}

/// One of `static_data`, on the record's grid.
fn static_on(record: &Dataset, name: &str, config: &Config) -> Result<Data> {
    let open = || {
        let Some(uri) = config.static_uri(name)? else { return geo::cell_areas(record).map(Data::Field) };
        let time = record.find_dim(Role::Time);
        let file = io::open(&uri, &OpenOptions { reach: config.reach.clone(), ..OpenOptions::default() })?;
        let space: Vec<Name> = record.sizes().into_keys().filter(|dim| Some(dim) != time.as_ref()).collect();
        Ok(match field_if_single(align::cut(record, &file, &space)?, &space) {
            Data::Field(field) => Data::Field(squeezed(field, &space, time.as_deref().unwrap_or("time"))?),
            several => several,
        })
    };
    open().within(|| format!("static `{name}`"))
}
