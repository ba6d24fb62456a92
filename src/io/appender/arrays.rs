//! The arrays that a write creates or extends, and how each stores its values.

use std::sync::Arc;

use serde_json::json;

use super::Part;
use super::chunks::positions;
use super::group::check_name;
use super::layout::{Contents, StoreLayout};
use super::schema::members;
use super::steps::Origin;
use crate::array::time::{NOT_A_TIME, SECOND};
use crate::base::{Result, Within, error, log};
use crate::cf::{Coding, TimeUnits};
use crate::field::units::FORMER_UNITS;
use crate::field::{DType, Name, Values, Variable, Variables};
use crate::raw::Stored;
use crate::zarr::{Array, Group, Metadata, Snapshot, Version, key};

/// Times with no more cells than this in a step are looked at, to choose their units.
const MOST_TIMES_A_STEP: usize = 16;

/// Positions along the growing axis, in order, and what each gets.
type Changes = Arc<[(usize, Origin)]>;

/// One array as it will be.
pub struct Target {
    pub name: Name,
    pub path: String,
    pub array: Array,
    pub coding: Coding,
    /// Its dimensions, and the values of one that does not grow.
    pub variable: Variable,
    /// The axis that grows, and each position along it that gets new content.
    pub steps: Option<(usize, Changes)>,
    /// The steps that stay in their chunks unless they change.
    pub kept_steps: usize,
    /// The array as it is stored now.
    stored: Option<Array>,
    /// Whether all of that is encoded again.
    is_recoded: bool,
}

impl Target {
    /// An array that is written whole, in place of any at its path.
    pub fn whole(name: &Name, path: String, array: Array, coding: Coding, variable: Variable) -> Self {
        let (steps, stored) = (None, None);
        Self { name: name.clone(), path, array, coding, variable, steps, kept_steps: 0, stored, is_recoded: false }
    }

    /// The stored array, if its chunks stay unless they change.
    pub fn continued(&self) -> Option<&Array> {
        self.stored.as_ref().filter(|_| !self.is_recoded)
    }

    /// Whether it is encoded again under the keys that it has now.
    pub fn overwrites_all(&self) -> bool {
        self.is_recoded && self.array.metadata.version() == Version::V2
    }

    /// The stored chunks that lie past its end, or that are encoded again.
    pub fn obsolete(&self) -> Result<Vec<Vec<usize>>> {
        let Some(stored) = &self.stored else { return Ok(Vec::new()) };
        let before = stored.metadata.counts()?;
        let after = self.array.metadata.counts()?;
        let is_obsolete =
            |position: &[usize]| self.is_recoded || position.iter().zip(&after).any(|(at, end)| at >= end);
        let last: Vec<usize> = before.iter().map(|count| count.saturating_sub(1)).collect();
        if !is_obsolete(&last) {
            return Ok(Vec::new());
        }
        Ok(positions(&before).filter(|position| is_obsolete(position)).collect())
    }

    pub fn obsolete_keys(&self) -> Result<Vec<String>> {
        Ok(self.obsolete()?.iter().filter_map(|position| Some(self.stored.as_ref()?.key(position))).collect())
    }

    /// Its values in `part`, in its own order of dimensions.
    pub fn source(&self, part: &Part) -> Result<Variable> {
        variable_in(part, &self.name)?.arranged(self.variable.dims.clone())
    }
}

fn variable_in<'a>(part: &'a Part, name: &str) -> Result<&'a Variable> {
    let found = members(&part.dataset).find(|(own, _)| &***own == name);
    found.map(|(_, variable)| variable).ok_or_else(|| error!("{} lacks the variable `{name}`", part.name))
}

pub struct Planner<'a> {
    pub snapshot: &'a Snapshot,
    pub layout: &'a StoreLayout,
    pub path: &'a str,
    pub dim: Option<Name>,
    /// The run's parts, then the store's.
    pub parts: &'a [Part],
    pub changes: Changes,
    pub stored_steps: usize,
    /// How many there will be.
    pub steps: usize,
}

impl Planner<'_> {
    fn growing_axis(&self, variable: &Variable) -> Option<usize> {
        variable.axis_of(self.dim.as_ref()?)
    }

    fn given(&self) -> &[Part] {
        &self.parts[..self.parts.len() - 1]
    }

    /// The labels of the steps, and their bounds.
    fn is_axis(&self, name: &str, variables: &Variables) -> bool {
        self.dim.as_ref().is_some_and(|dim| {
            **dim == *name || variables.get(dim).and_then(|labels| labels.text_attr("bounds")) == Some(name)
        })
    }

    /// The values that `parts` have for `name`, if they are times and few.
    fn times(&self, name: &str, variable: &Variable, parts: &[Part]) -> Result<Option<Vec<Values>>> {
        let axis = self.growing_axis(variable);
        let per_step: usize =
            variable.shape().iter().enumerate().filter(|(nth, _)| Some(*nth) != axis).map(|(_, len)| len).product();
        match (variable.dtype(), axis) {
            (DType::Time(_), None) => Ok(Some(vec![variable.data.load_superset()?])),
            (DType::Time(_), _) if per_step <= MOST_TIMES_A_STEP => {
                parts.iter().map(|part| variable_in(part, name)?.data.load_superset()).collect::<Result<_>>().map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Whole seconds hold any later step that people are likely to bring. A time shares its units with its bounds.
    fn time_coding(&self, name: &str, variables: &Variables, parts: &[Part]) -> Result<Option<Coding>> {
        let DType::Time(calendar) = variables[name].dtype() else { return Ok(None) };
        let mut in_seconds = true;
        for member in family(name, variables) {
            let whole =
                |times: &Values| times.cells::<i64>().iter().all(|&time| time == NOT_A_TIME || time % SECOND == 0);
            in_seconds &= self.times(member, &variables[member], parts)?.is_some_and(|all| all.iter().all(whole));
        }
        Ok(Some(Coding::of_times(TimeUnits::since_1970(if in_seconds { SECOND } else { 1 }, calendar), Stored::I64)))
    }

    /// Decoded values, in a type that holds every part's. Integers keep their width if all parts agree on it.
    fn new_coding(&self, name: &str, variables: &Variables) -> Result<Coding> {
        if let Some(coding) = self.time_coding(name, variables, self.given())? {
            return Ok(coding);
        }
        let variable = &variables[name];
        let all: Vec<&Variable> = match self.growing_axis(variable) {
            Some(_) => self.given().iter().map(|part| variable_in(part, name)).collect::<Result<_>>()?,
            None => vec![variable],
        };
        let dtype = all.iter().try_fold(variable.dtype(), |dtype, other| dtype.common(other.dtype()))?;
        let width = |variable: &Variable| {
            Coding::as_read(variable).map(|coding| coding.stored).filter(|stored| stored.is_integer())
        };
        Ok(
            match width(variable)
                .filter(|&stored| dtype == DType::Int && all.iter().all(|other| width(other) == Some(stored)))
            {
                Some(stored) => Coding::bare(stored),
                None if dtype == variable.dtype() => Coding::for_new_file(name, variables)?,
                None => Coding::holding(dtype),
            },
        )
    }

    fn target(&self, name: &Name, variable: &Variable, mut metadata: Metadata, coding: Coding) -> Result<Target> {
        let path = key(self.path, name);
        let axis = self.growing_axis(variable);
        axis.into_iter().for_each(|axis| metadata.0["shape"][axis] = self.steps.into());
        let array = Array::new(self.snapshot.hierarchy.store.clone(), &path, metadata)?;
        let steps = axis.map(|axis| (axis, self.changes.clone()));
        let whole = Target::whole(name, path, array, coding, variable.clone());
        Ok(Target { steps, kept_steps: self.stored_steps.min(self.steps), ..whole })
    }

    pub fn created(&self, variables: &Variables) -> Result<Vec<Target>> {
        let create = |name: &Name, variable: &Variable| {
            check_name(name)?;
            if self.snapshot.hierarchy.node(&key(self.path, name))?.is_some_and(|node| !node.is_array()) {
                return Err(error!("the store has a group of that name"));
            }
            let purpose = Contents {
                growing_axis: self.growing_axis(variable),
                is_axis: self.is_axis(name, variables) || *variable.dims == [name.clone()],
            };
            let coding = self.layout.encodings.coding(name, variables, self.new_coding(name, variables)?)?;
            let layout = self.layout.of_variable(name, variable)?;
            self.target(
                name,
                variable,
                layout.metadata(self.snapshot.hierarchy.version, variable, &coding, purpose)?,
                coding,
            )
        };
        variables
            .iter()
            .map(|(name, variable)| create(name, variable).within(|| format!("variable `{name}`")))
            .collect()
    }

    /// Each array follows its own encoding, unless that cannot hold a time.
    pub fn extended(&self, group: &Group, variables: &Variables) -> Result<Vec<Target>> {
        let coding_of =
            |name: &str| Coding::as_read(&variables[name]).ok_or_else(|| error!("cannot tell how `{name}` is stored"));
        let holds_all = |name: &str| {
            let coding = coding_of(name)?;
            let times = self.times(name, &variables[name], self.given())?;
            Ok(times.into_iter().flatten().all(|times| coding.encode(&times).is_ok()))
        };
        let extend = |name: &Name, variable: &Variable| {
            let mut metadata = group.arrays[&**name].clone();
            let coding = coding_of(name)?;
            let asked = self.layout.encodings.coding(name, variables, coding.clone())?;
            let scaling = |coding: &Coding| coding.packing.map(|packing| (packing.scale, packing.offset));
            if (asked.stored, scaling(&asked), asked.time) != (coding.stored, scaling(&coding), coding.time) {
                let help =
                    "an array keeps the encoding that it was made with: leave this one out, or write a new store";
                return Err(error!("the encoding differs from that of the stored array").help(help));
            }
            let stored = self.snapshot.array(&key(self.path, name), &metadata)?;
            let fits = family(name, variables).into_iter().map(holds_all).collect::<Result<Vec<bool>>>()?;
            if let Some(finer) =
                fits.contains(&false).then(|| self.time_coding(name, variables, self.parts)).transpose()?.flatten()
            {
                return self.encoded_again(name, variable, stored, finer);
            }
            if let Some(units) = variable.text_attr(FORMER_UNITS) {
                metadata.0["attributes"][FORMER_UNITS] = units.into();
                if let Some(mark) = variable.text_attr("units_metadata") {
                    metadata.0["attributes"]["units_metadata"] = mark.into();
                }
            }
            let is_double = |part: &Part| variable_in(part, name).is_ok_and(|given| given.dtype() == DType::F64);
            let is_asked_for = self.layout.encodings.setting(name, "dtype").is_some();
            if coding.stored == Stored::F32 && !is_asked_for && self.given().iter().any(is_double) {
                log::warn(error!("`{name}` is stored as float32, so float64 values are rounded"));
            }
            Ok(Target { stored: Some(stored), ..self.target(name, variable, metadata, coding)? })
        };
        let growing = variables.iter().filter(|(_, variable)| self.growing_axis(variable).is_some());
        growing.map(|(name, variable)| extend(name, variable).within(|| format!("variable `{name}`"))).collect()
    }

    /// The new chunks take the other separator in their keys, so that the old stay valid until the metadata changes.
    fn encoded_again(&self, name: &Name, variable: &Variable, old: Array, coding: Coding) -> Result<Target> {
        let purpose = Contents { growing_axis: self.growing_axis(variable), is_axis: true };
        let mut metadata =
            StoreLayout::default().metadata(self.snapshot.hierarchy.version, variable, &coding, purpose)?;
        if metadata.version() == Version::V3
            && !self.snapshot.hierarchy.store.keeps_versions()
            && old.key(&vec![0; variable.dims.len()]).starts_with(&format!("{}/c/", key(self.path, name)))
        {
            metadata.0["chunk_key_encoding"]["configuration"] = json!({"separator": "."});
        }
        let mut all: Vec<(usize, Origin)> =
            (0..self.steps).map(|at| (at, Origin { part: self.parts.len() - 1, at })).collect();
        self.changes.iter().for_each(|&(position, origin)| all[position].1 = origin);
        let steps = purpose.growing_axis.map(|axis| (axis, all.into()));
        Ok(Target {
            steps,
            kept_steps: 0,
            stored: Some(old),
            is_recoded: true,
            ..self.target(name, variable, metadata, coding)?
        })
    }
}

/// A time with its bounds, or bounds with their time. Bounds may take their units from it.
fn family<'a>(name: &'a str, variables: &'a Variables) -> Vec<&'a str> {
    let parent = variables
        .iter()
        .find(|(_, variable)| variable.text_attr("bounds") == Some(name))
        .map_or(name, |(parent, _)| parent);
    let is_time = |name: &&str| variables.get(*name).is_some_and(|variable| matches!(variable.dtype(), DType::Time(_)));
    [Some(parent), variables[parent].text_attr("bounds")].into_iter().flatten().filter(is_time).collect()
}
