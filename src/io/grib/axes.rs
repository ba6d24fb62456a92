//! The axes that fields lie along: member, time, step and level. Each has the labels of all variables together.

use indexmap::IndexMap;

use super::filter::hours;
use super::kinds::Kind;
use super::messages::Field;
use crate::array::time::SECOND;
use crate::field::Attr;
use crate::raw::{RawAttrs, RawVariable, Stored, attrs_of};

pub struct Axis {
    pub name: String,
    /// One alone is a scalar coordinate, and makes no dimension.
    pub labels: Vec<f64>,
    label_of: fn(&Field) -> Option<f64>,
    falls: bool,
    stored: Stored,
    attrs: RawAttrs,
}

fn texts(pairs: &[(&str, &str)]) -> RawAttrs {
    attrs_of(pairs.iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (*name, Attr::from(*text))))
}

fn time_attrs(standard_name: &str, long_name: &str) -> RawAttrs {
    texts(&[("units", "seconds since 1970-01-01"), ("standard_name", standard_name), ("long_name", long_name)])
}

fn level_attrs(kind: &str) -> RawAttrs {
    let [units, positive, standard_name] = match kind {
        "isobaricInhPa" | "isobaricLayer" => ["hPa", "down", "air_pressure"],
        "isobaricInPa" => ["Pa", "down", "air_pressure"],
        "heightAboveGround" => ["m", "up", "height"],
        "heightAboveSea" => ["m", "up", "altitude"],
        "depthBelowSea" => ["m", "down", "depth"],
        "hybrid" => ["1", "down", "model_level_number"],
        "theta" => ["K", "up", "air_potential_temperature"],
        _ => [""; 3],
    };
    texts(&[
        ("axis", "Z"),
        ("units", units),
        ("positive", positive),
        ("standard_name", standard_name),
        ("long_name", kind),
    ])
}

impl Axis {
    fn new(name: &str, stored: Stored, attrs: RawAttrs, label_of: fn(&Field) -> Option<f64>) -> Self {
        Self { name: name.to_owned(), labels: Vec::new(), label_of, falls: name.starts_with("isobaric"), stored, attrs }
    }

    fn over<'a>(mut self, kinds: impl IntoIterator<Item = &'a Kind<'a>>) -> Self {
        let fields = kinds.into_iter().flat_map(|kind| &kind.members);
        self.labels = fields.filter_map(|(field, _)| (self.label_of)(field)).collect();
        self.labels.sort_by(|a, b| if self.falls { b.total_cmp(a) } else { a.total_cmp(b) });
        self.labels.dedup();
        self
    }

    fn of_levels(kind: &str) -> Self {
        Self::new(kind, Stored::F64, level_attrs(kind), |field| Some(field.product.level))
    }

    pub fn position(&self, field: &Field) -> Option<usize> {
        let label = (self.label_of)(field)?;
        Some(self.labels.partition_point(|other| if self.falls { *other > label } else { *other < label }))
    }

    pub fn dimension(&self) -> Option<(String, usize)> {
        (self.labels.len() > 1).then(|| (self.name.clone(), self.labels.len()))
    }

    fn coordinate(&self) -> RawVariable {
        let labels = self.labels.clone();
        RawVariable::computed(&self.name, self.dimension().as_slice(), self.stored, self.attrs.clone(), move |at| {
            labels[at]
        })
    }
}

pub struct Axes {
    /// Those of members and times.
    shared: Vec<Axis>,
    levels: Vec<Axis>,
    /// For each variable, its place in `levels`.
    level_of: Vec<usize>,
}

impl Axes {
    pub fn of(kinds: &[Kind], by_valid_time: bool) -> Self {
        let member = texts(&[("standard_name", "realization"), ("long_name", "ensemble member"), ("units", "1")]);
        let mut shared = vec![Axis::new("number", Stored::I64, member, |field| field.when.member.map(|it| it as f64))];
        if by_valid_time {
            let attrs = time_attrs("time", "time");
            shared
                .push(Axis::new("valid_time", Stored::I64, attrs, |field| Some((field.when.valid() / SECOND) as f64)));
        } else {
            let attrs = time_attrs("forecast_reference_time", "initial time of forecast");
            shared.push(Axis::new("time", Stored::I64, attrs, |field| Some((field.when.reference / SECOND) as f64)));
            let attrs = texts(&[("standard_name", "forecast_period"), ("units", "hours")]);
            shared.push(Axis::new("step", Stored::F64, attrs, |field| Some(hours(field.when.end))));
        }
        let shared = shared.into_iter().map(|axis| axis.over(kinds)).filter(|axis| !axis.labels.is_empty()).collect();
        let mut axes = Self { shared, levels: Vec::new(), level_of: vec![0; kinds.len()] };
        let mut by_type = IndexMap::<&str, Vec<usize>>::new();
        for (nth, kind) in kinds.iter().enumerate() {
            by_type.entry(&kind.members[0].0.product.level_type).or_default().push(nth);
        }
        by_type.into_iter().for_each(|(level_type, those)| axes.add_levels(level_type, kinds, &those));
        axes
    }

    /// Variables that each have one level, as at 2 m and at 10 m, keep it as a scalar. A second scalar is numbered.
    fn add_levels(&mut self, level_type: &str, kinds: &[Kind], those: &[usize]) {
        let own: Vec<Axis> = those.iter().map(|nth| Axis::of_levels(level_type).over([&kinds[*nth]])).collect();
        let first = self.levels.len();
        if own.iter().any(|axis| axis.labels.len() > 1) {
            self.levels.push(Axis::of_levels(level_type).over(those.iter().map(|nth| &kinds[*nth])));
            return those.iter().for_each(|nth| self.level_of[*nth] = first);
        }
        let mut scalars = IndexMap::new();
        for (nth, axis) in those.iter().zip(own) {
            let entry = scalars.entry(axis.labels[0].to_bits());
            self.level_of[*nth] = first + entry.index();
            let name =
                if entry.index() == 0 { axis.name.clone() } else { format!("{level_type}_{}", entry.index() + 1) };
            entry.or_insert(Axis { name, ..axis });
        }
        self.levels.extend(scalars.into_values());
    }

    /// Those of variable `nth`, of which `field` is one.
    pub fn of_variable(&self, nth: usize, field: &Field) -> Vec<&Axis> {
        let shared = self.shared.iter().filter(|axis| axis.position(field).is_some());
        shared.chain([&self.levels[self.level_of[nth]]]).collect()
    }

    /// The end of each step, where `time` and `step` are the axes.
    pub fn valid_time(&self) -> Option<RawVariable> {
        let [.., times, steps] = &self.shared[..] else { return None };
        let dims: Vec<_> = [times, steps].iter().filter_map(|axis| axis.dimension()).collect();
        let (starts, hours) = (times.labels.clone(), steps.labels.clone());
        let each = move |at: usize| starts[at / hours.len()] + (hours[at % hours.len()] * 3600.0).round();
        (steps.name == "step")
            .then(|| RawVariable::computed("valid_time", &dims, Stored::I64, time_attrs("time", "time"), each))
    }

    pub fn coordinates(&self) -> impl Iterator<Item = RawVariable> {
        self.shared.iter().chain(&self.levels).map(Axis::coordinate).chain(self.valid_time())
    }
}
