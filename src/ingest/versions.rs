//! Which of two versions of a delivery wins, by a field of their names.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::options::Options;
use super::pattern;
use crate::array::index::Index;
use crate::base::{Result, Within, bail, error, unknown};
use crate::field::{Labelled, Scalar};
use crate::io::appender::{Input, Keys, Part, Past};

pub struct Versions {
    pattern: String,
    field: String,
    /// The words that the field may be, from the oldest on.
    order: Option<Vec<String>>,
}

#[derive(Clone, PartialEq, PartialOrd)]
enum Mark {
    Whole(i64),
    Float(f64),
    Word(String),
}

#[derive(Clone)]
pub struct Version {
    rank: Vec<Mark>,
    /// The name's other fields, but for those that start with `_`.
    pub family: String,
}

impl Version {
    pub fn against(&self, other: &Self) -> Ordering {
        self.rank.partial_cmp(&other.rank).unwrap_or(Ordering::Equal)
    }
}

/// Digits count as numbers, so that 1.10 follows 1.9.
fn marks_in(text: &str) -> Vec<Mark> {
    let letters: Vec<char> = text.to_lowercase().chars().collect();
    let runs = letters.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(String::from_iter);
    let mark = |run: String| {
        run.parse().ok().filter(|_| run.starts_with(|c: char| c.is_ascii_digit())).map_or(Mark::Word(run), Mark::Whole)
    };
    runs.map(mark).collect()
}

impl Versions {
    pub fn of(options: &Options) -> Result<Option<Self>> {
        let [pattern, field] = ["name_pattern", "version_field"].map(|key| options.get(key).as_str());
        let word = |word: &serde_json::Value| word.as_str().map_or_else(|| word.to_string(), str::to_owned);
        let order = options.get("version_order").as_array().map(|words| words.iter().map(word).collect());
        let (pattern, field) = match (pattern, field) {
            (Some(pattern), field) => (pattern.to_owned(), field.unwrap_or("version").to_owned()),
            (None, None) if order.is_none() => return Ok(None),
            _ => bail!(
                "a rule for versions needs the option `name_pattern`, such as rain_{{day:%Y%m%d}}_v{{version:d}}.nc"
            ),
        };
        let fields = pattern::fields(&pattern).within(|| "option `name_pattern`")?;
        if !fields.contains(&field) {
            return Err(unknown("field", &field, &fields)
                .help("name the one that tells versions with --option version_field=NAME"));
        }
        Ok(Some(Self { pattern, field, order }))
    }

    /// That of an item, by the name of its first file.
    pub fn of_source(&self, source: &str) -> Result<Version> {
        let mut fields = pattern::parse_path(&self.pattern, source.split(" + ").next().unwrap_or(source))?;
        let value = fields.shift_remove(&self.field).unwrap_or(Scalar::MISSING);
        let rank = match (&self.order, &value) {
            (Some(order), _) => {
                let place = order.iter().position(|word| word.eq_ignore_ascii_case(&value.to_string()));
                vec![Mark::Whole(place.ok_or_else(|| unknown("version", &value.to_string(), order))? as i64)]
            }
            (_, Scalar::Int(whole)) => vec![Mark::Whole(*whole)],
            (_, Scalar::Float(number)) => vec![Mark::Float(*number)],
            (_, Scalar::Time(time)) => vec![Mark::Whole(time.micros())],
            _ => marks_in(&value.to_string()),
        };
        if rank
            .iter()
            .any(|mark| matches!(mark, Mark::Word(word) if word.chars().filter(|c| c.is_alphabetic()).count() > 1))
        {
            let error = error!("the version `{value}` has a word in it, and the alphabet does not tell which is newer");
            return Err(error.help(r#"list them from the oldest on, as in --option 'version_order=["nrt", "final"]'"#));
        }
        fields.retain(|name, _| !name.starts_with('_'));
        Ok(Version { rank, family: format!("{fields:?}") })
    }

    /// `parts`, without the steps that a newer version has, in the run or in the store. `owners` gave the stored steps.
    pub fn newest(
        &self,
        parts: &[Part],
        dim: &str,
        inputs: &mut [Input],
        owners: &HashMap<i64, &String>,
        past: &mut Past,
    ) -> Result<Vec<Part>> {
        let mut known = Vec::new();
        let mut best = HashMap::<i64, Version>::new();
        for part in parts {
            let (part, version) = (part.along(dim)?, self.of_source(&inputs[part.inputs[0]].source)?);
            let keys = Keys::of(&part, dim)?.map(|keys| keys.keys);
            for key in keys.iter().flatten() {
                if best.get(key).is_none_or(|other| version.against(other).is_gt()) {
                    best.insert(*key, version.clone());
                }
            }
            known.push((part, version, keys));
        }
        let mut newest = Vec::new();
        for (part, version, keys) in known {
            let Some(keys) = keys else {
                newest.push(part);
                continue;
            };
            let mut kept = Vec::new();
            for (at, key) in keys.iter().enumerate() {
                let stored = owners.get(key).and_then(|source| self.of_source(source).ok());
                let against_stored = stored.map(|stored| version.against(&stored));
                if against_stored == Some(Ordering::Less) {
                    continue;
                }
                if version.against(&best[key]).is_lt() {
                    // It is done with only once the newer one is stored.
                    inputs[part.inputs[0]].fingerprint = None;
                    continue;
                }
                if against_stored == Some(Ordering::Greater) {
                    past.standing.remove(key);
                }
                kept.push(at);
            }
            match kept.len() {
                count if count == keys.len() => newest.push(part),
                0 => {}
                _ => newest.push(Part { dataset: part.dataset.take(dim, &Index::from_iter(kept))?, ..part }),
            }
        }
        Ok(newest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_follow_their_numbers_or_the_declared_order() {
        let rule = |order: Option<[&str; 2]>| Versions {
            pattern: "a_{version}.nc".to_owned(),
            field: "version".to_owned(),
            order: order.map(|words| words.map(str::to_owned).into()),
        };
        let is_newer = |rule: &Versions, [old, new]: [&str; 2]| {
            let [old, new] = [old, new].map(|word| rule.of_source(&format!("in/a_{word}.nc")));
            Some(new.ok()?.against(&old.ok()?).is_gt())
        };
        for pair in [["1.9", "1.10"], ["v9", "V10"], ["07A", "07B"], ["2", "2.1"]] {
            assert_eq!(is_newer(&rule(None), pair), Some(true), "{pair:?}");
        }
        assert_eq!(is_newer(&rule(None), ["nrt", "final"]), None);
        assert_eq!(is_newer(&rule(Some(["nrt", "final"])), ["NRT", "final"]), Some(true));
    }
}
