//! `filter_by_keys`: picking fields by the keys that ecCodes has for them.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::messages::Field;
use super::names::value_of;
use crate::array::time::{Calendar, HOUR, MINUTE, Time};
use crate::base::{Result, error, listing, unknown};

/// By key, the values of which a field must have one.
pub type Filter = BTreeMap<String, Vec<String>>;

type Reading = fn(&Field) -> Option<String>;

pub fn hours(micros: i64) -> f64 {
    micros as f64 / HOUR as f64
}

fn date(micros: i64) -> Option<String> {
    let date = Time::new(micros, Calendar::Standard).date();
    Some((date.year * 10_000 + date.month * 100 + date.day).to_string())
}

fn clock(micros: i64) -> Option<String> {
    let minutes = Time::new(micros, Calendar::Standard).since_midnight() / MINUTE;
    Some((minutes / 60 * 100 + minutes % 60).to_string())
}

fn step_range(field: &Field) -> Option<String> {
    let [start, end] = [field.when.start, field.when.end].map(hours);
    Some(if start == end { end.to_string() } else { format!("{start}-{end}") })
}

const KEYS: [(&str, Reading); 23] = [
    ("typeOfLevel", |field| Some(field.product.level_type.clone())),
    ("shortName", |field| Some(field.product.parameter.short_name.clone())),
    ("cfVarName", |field| Some(field.product.parameter.variable.clone())),
    ("paramId", |field| Some(field.product.parameter.id.to_string())),
    ("name", |field| field.product.parameter.long_name.map(str::to_owned)),
    ("cfName", |field| field.product.parameter.standard_name.map(str::to_owned)),
    ("level", |field| Some(field.product.level.to_string())),
    ("topLevel", |field| Some(field.product.levels[0].to_string())),
    ("bottomLevel", |field| Some(field.product.levels[1].to_string())),
    ("stepType", |field| Some(field.product.step_type.clone())),
    ("step", |field| Some(hours(field.when.end).to_string())),
    ("endStep", |field| Some(hours(field.when.end).to_string())),
    ("startStep", |field| Some(hours(field.when.start).to_string())),
    ("stepRange", step_range),
    ("dataType", |field| field.product.described.data_type.map(str::to_owned)),
    ("number", |field| field.when.member.map(|member| member.to_string())),
    ("perturbationNumber", |field| field.when.member.map(|member| member.to_string())),
    ("dataDate", |field| date(field.when.reference)),
    ("dataTime", |field| clock(field.when.reference)),
    ("validityDate", |field| date(field.when.valid())),
    ("validityTime", |field| clock(field.when.valid())),
    ("gridType", |field| Some(field.grid.kind.to_owned())),
    ("numberOfPoints", |field| Some(field.grid.points().to_string())),
];

fn is_same(found: &str, wanted: &str) -> bool {
    found == wanted || found.parse::<f64>().is_ok_and(|found| wanted.parse() == Ok(found))
}

pub fn apply(filter: &Filter, fields: &mut Vec<Field>) -> Result<()> {
    let coded = fields.iter().flat_map(|field| &field.product.described.coded).map(|(key, _)| *key);
    let known: IndexSet<&str> = KEYS.iter().map(|(key, _)| *key).chain(coded.filter(|_| !filter.is_empty())).collect();
    for (key, wanted) in filter {
        if !known.contains(key.as_str()) {
            return Err(unknown("GRIB key", key, &known));
        }
        let reading = KEYS.iter().find(|(known, _)| known == key).map(|(_, reading)| reading);
        let value = |field: &Field| match reading {
            Some(reading) => reading(field),
            None => value_of(&field.product.described.coded, key).map(|number| number.to_string()),
        };
        let mut seen = IndexSet::new();
        fields.retain(|field| {
            let Some(found) = value(field) else { return false };
            let is_wanted = wanted.iter().any(|wanted| is_same(&found, wanted));
            seen.insert(found);
            is_wanted
        });
        if fields.is_empty() {
            let error = error!("no field is left with a {key} of {}", listing(wanted));
            return Err(error.help(format_args!("the choices are: {}", listing(&seen))));
        }
    }
    Ok(())
}
