//! Joining along a dimension, and by variable.

use std::sync::Arc;

use crate::array::DType;
use crate::base::{Error, Result, Within, bail, error, listing};
use crate::field::model::axis::{is_circular, turned};
use crate::field::model::crs::{Crs, describes_system, is_mapping};
use crate::field::model::select::tolerance;
use crate::field::model::units::Known;
use crate::field::model::{Cut, Dataset, Field, Gathering, Labelled, Name, Variable, Variables, align};
use crate::plan::Plan;

/// A dataset, and what messages call it, such as its file.
pub type Part = (String, Dataset);

/// Joins `parts` along `dim`, in the order given. Where `dim` is no dimension yet, each part is one step.
/// Variables without it must be scalars or equal in all parts, and all must mean the same. Attributes are those of the first.
pub fn concat(parts: &[Part], dim: &str) -> Result<Dataset> {
    let Some((first_name, first)) = parts.first() else { bail!("there is nothing to join") };
    let stepped =
        |part: &Dataset| if part.sizes().contains_key(dim) { Ok(part.clone()) } else { part.expand_dims(dim, None) };
    let first = stepped(first)?;
    let pair = |name: &str| format!("{name} does not match {first_name}");
    let mut aligned = vec![first.clone()];
    for (name, part) in &parts[1..] {
        aligned
            .push(align::onto_except(&first, part, Some(dim)).and_then(|part| stepped(&part)).within(|| pair(name))?);
    }
    for ((name, _), part) in parts.iter().zip(&aligned) {
        let lacking = |from: &Dataset, of: &Dataset| {
            of.variables.keys().find(|name| !from.variables.contains_key(*name)).cloned()
        };
        if let Some(variable) = lacking(part, &first).or_else(|| lacking(&first, part)) {
            return Err(error!("only one of them has the variable `{variable}`").within(pair(name)));
        }
    }
    let join = |home: fn(&Dataset) -> &Variables, strict: bool| {
        let mut joined = Variables::new();
        for (name, leader) in home(&first) {
            let Some(pieces) = aligned.iter().map(|part| home(part).get(name)).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let blame = |nth: usize, other: usize| {
                format!("{} does not match {}: variable `{name}`", parts[nth].0, parts[other].0)
            };
            let stating = pieces.iter().position(|piece| piece.known().units.is_some()).unwrap_or(0);
            let mut arranged = Vec::new();
            for (nth, piece) in pieces.iter().enumerate() {
                let is_joined = leader.has_dim(dim) || piece.has_dim(dim);
                if is_joined || strict || piece.dims.is_empty() {
                    pieces[stating].check_same_meaning(piece).within(|| blame(nth, stating))?;
                }
                if is_joined {
                    arranged.push(piece_for(leader, piece).within(|| blame(nth, 0))?);
                } else if strict && !may_vary(leader) && !first.agrees(name, leader, piece)? {
                    return Err(error!("it has no `{dim}` dimension, and its values differ").within(blame(nth, 0)));
                }
            }
            let variable = match leader.axis_of(dim) {
                Some(axis) => in_a_row(&arranged, axis).within(|| format!("variable `{name}`"))?,
                None => leader.clone(),
            };
            joined.insert(name.clone(), variable);
        }
        Ok::<_, Error>(joined)
    };
    let mut homes = [join(|part| &part.variables, true)?, join(|part| &part.coords, false)?];
    for (name, leader) in
        homes.iter_mut().flatten().filter(|(name, it)| may_vary(it) && !it.has_dim(name) && !it.has_dim(dim))
    {
        if let Some(spread) = varying(name, leader, &aligned, dim)? {
            *leader = spread;
        }
    }
    let [variables, coords] = homes;
    Dataset::new(variables, coords, first.attrs.clone())
}

/// Whether it may differ from part to part: a scalar, or the times at which a forecast's steps end.
fn may_vary(variable: &Variable) -> bool {
    let is_valid_time =
        variable.text_attr("standard_name") == Some("time") && matches!(variable.dtype(), DType::Time(_));
    variable.dims.is_empty() && !is_mapping(variable) || is_valid_time
}

/// `piece`, arranged to follow `leader`.
fn piece_for(leader: &Variable, piece: &Variable) -> Result<Variable> {
    if piece.dims.len() != leader.dims.len() || !leader.dims.iter().all(|dim| piece.has_dim(dim)) {
        bail!("it lies on ({}) against ({})", listing(&*piece.dims), listing(&*leader.dims));
    }
    leader.dtype().common(piece.dtype())?;
    piece.arranged(leader.dims.clone())
}

/// The key, in a variable's encoding, of the narrower type that its values were given in.
pub const GIVEN_TYPE: &str = "given_type";

/// With what all of `pieces` know of their units and cells.
fn in_a_row(pieces: &[Variable], axis: usize) -> Result<Variable> {
    let first = &pieces[0];
    let data = Plan::concat(&pieces.iter().map(|piece| piece.data.clone()).collect::<Vec<_>>(), axis)?;
    let mut joined = Variable { data, bounds: None, cut: None, ..first.clone() };
    // The first piece's type may be too narrow for the others' values.
    for key in [GIVEN_TYPE].into_iter().chain((joined.dtype() == DType::Int).then_some("dtype")) {
        if pieces.iter().any(|piece| piece.encoding.get(key) != first.encoding.get(key)) {
            Arc::make_mut(&mut joined.encoding).shift_remove(key);
        }
    }
    if let Some(all) = pieces.iter().map(|piece| piece.bounds.as_deref()).collect::<Option<Vec<_>>>() {
        let plans: Vec<Plan> = all.iter().map(|(_, bounds)| bounds.data.clone()).collect();
        let (name, bounds) = all[0];
        let fitted = Plan::concat(&plans, axis).ok().map(|data| Variable { data, ..bounds.clone() });
        joined.bounds = fitted.map(|bounds| Arc::new((name.clone(), bounds)));
    }
    if joined.bounds.is_none() && matches!(first.dtype(), DType::Time(_)) {
        pieces.iter().try_for_each(Variable::check_needs_no_bounds)?;
    }
    if let Some(cuts) = pieces.iter().map(|piece| piece.cut.as_deref()).collect::<Option<Vec<_>>>()
        && let Some(along) = cuts[0].whole.axis_of(&first.dims[axis])
    {
        let lies_alike =
            |cut: &&Cut| (0..cut.picks.len()).all(|nth| nth == along || cut.picks[nth] == cuts[0].picks[nth]);
        if cuts.iter().all(|cut| cut.whole.data.id() == cuts[0].whole.data.id() && lies_alike(cut)) {
            let mut cut = cuts[0].clone();
            cut.picks[along] = cuts.iter().flat_map(|cut| cut.picks[along].iter()).collect();
            joined.cut = Some(Arc::new(cut));
        }
    }
    let doubtful = joined.dtype().is_numeric().then(|| doubtful_units(pieces)).flatten();
    Ok(match doubtful {
        Some(known) => joined.knowing(known),
        None => joined,
    })
}

/// What is remembered of the units of `pieces`, if only some state them, or only some are differences of temperature.
fn doubtful_units(pieces: &[Variable]) -> Option<Known> {
    let first = &pieces[0];
    let others = pieces.iter().filter(|piece| !Arc::ptr_eq(&piece.attrs, &first.attrs));
    let all: Vec<Known> = [first].into_iter().chain(others).map(Variable::known).collect();
    let is_change = all[0].is_change_of_temperature();
    let is_sure = |it: &Known| it.units.is_some() && !it.is_former && it.is_change_of_temperature() == is_change;
    if all.iter().all(is_sure) {
        return None;
    }
    let is_difference = all.iter().all(|it| it.is_difference || it.units.is_none());
    let known = all.into_iter().find(|known| known.units.is_some())?;
    Some(Known { is_difference, ..known.into_former() })
}

/// What differs between the parts comes to lie along `dim`, as in xarray.
fn varying(name: &Name, first: &Variable, parts: &[Dataset], dim: &str) -> Result<Option<Variable>> {
    let mut pieces = Vec::new();
    let mut varies = false;
    for part in parts {
        let Some(own) = part.member(name) else { return Ok(None) };
        let own = piece_for(first, own).within(|| format!("variable `{name}`"))?;
        varies |= !first.same_values(&own)?;
        pieces.push(own.broadcast(&[(dim.into(), part.size_of(dim)?)].into_iter().chain(first.sizes()).collect())?);
    }
    let plans: Vec<Plan> = pieces.iter().map(|piece| piece.data.clone()).collect();
    varies
        .then(|| Ok(Variable::new(pieces[0].dims.clone(), Plan::concat(&plans, 0)?)?.with_attrs(first.attrs.clone())))
        .transpose()
}

/// [`concat`] for fields, which need not share a name.
pub fn concat_fields(fields: &[Field], dim: &str) -> Result<Field> {
    const NAME: &str = "values";
    let part = |(nth, field): (usize, &Field)| Ok((format!("item {nth}"), field.to_dataset(NAME)?));
    let joined = concat(&fields.iter().enumerate().map(part).collect::<Result<Vec<_>>>()?, dim)?;
    Ok(Field { name: fields[0].name.clone(), ..joined.field(NAME)? })
}

/// One dataset with the variables of all `parts`. A variable that several have must be equal in them.
pub fn merge(parts: &[Part]) -> Result<Dataset> {
    let mut merged = Dataset::default();
    for (source, part) in parts {
        let mut add = || {
            let part = align::onto(&merged, part)?;
            let mut gathering = Gathering::of(&merged);
            for (name, field) in part.fields() {
                match merged.variables.get(name) {
                    None => gathering.add(name.clone(), field)?,
                    Some(held) if merged.agrees(name, held, &field.variable)? => {
                        held.check_same_meaning(&field.variable)?
                    }
                    Some(_) => bail!("the variable `{name}` occurs twice, with different values"),
                }
            }
            for (name, coord) in part.coords.iter().filter(|(name, _)| !gathering.variables.contains_key(*name)) {
                gathering.coords.entry(name.clone()).or_insert_with(|| coord.clone());
            }
            merged = gathering.finish(if merged.attrs.is_empty() { &part.attrs } else { &merged.attrs }.clone())?;
            Ok(())
        };
        add().within(|| source)?;
    }
    Ok(merged)
}

#[doc(hidden)]
impl Dataset {
    /// Whether `other` is the same as `held`, which is this dataset's `name`. What describes the grid may be rounded.
    pub fn agrees(&self, name: &str, held: &Variable, other: &Variable) -> Result<bool> {
        if describes_system(&held.attrs) && describes_system(&other.attrs) {
            return Ok(held.attrs == other.attrs || Crs::stated(&held.attrs).is_same(&Crs::stated(&other.attrs)));
        }
        if held.same_values(other)? {
            return Ok(true);
        }
        let owner = self.coords.iter().find(|(_, coord)| coord.bounds_name() == Some(name));
        let is_of_grid = self.coords.contains_key(name) || self.is_auxiliary(&Field::from(held.clone()).named(name));
        let other = other.arranged(held.dims.clone()).ok().filter(|other| other.shape() == held.shape());
        let Some(other) = other.filter(|it| is_of_grid && held.dtype().is_float() && it.dtype().is_float()) else {
            return Ok(false);
        };
        let [ours, theirs] = [held.data.load()?.to_f64()?, other.data.load()?.to_f64()?];
        let is_circular = owner.is_some_and(|(name, coord)| is_circular(name, coord));
        let magnitude = ours.iter().fold(if is_circular { 360.0 } else { 0.0 }, |most, it| it.abs().max(most));
        // An axis that runs the other way has each pair of bounds the other way too.
        let has_pairs = owner.is_some() && held.shape().last() == Some(&2);
        let widths = ours.chunks_exact(2).filter(|_| has_pairs).map(|pair| (pair[1] - pair[0]).abs());
        let slack = tolerance(None, magnitude).max(1e-3 * widths.reduce(f64::min).unwrap_or(0.0));
        let is_near = |a: f64, b: f64| {
            let apart = if is_circular { turned(a - b) } else { a - b };
            a.is_nan() && b.is_nan() || apart.abs() <= slack
        };
        Ok((0..ours.len()).all(|at| is_near(ours[at], theirs[at]) || has_pairs && is_near(ours[at], theirs[at ^ 1])))
    }
}

#[doc(hidden)]
impl Field {
    /// A dataset of this field alone, under `name`.
    pub fn to_dataset(&self, name: &str) -> Result<Dataset> {
        let mut coords = (*self.coords).clone();
        match coords.get(name) {
            // A coordinate taken as a field is still just that coordinate.
            Some(coord) if coord.data.id() == self.data().id() => {
                Dataset::new(Variables::new(), coords, Arc::default())
            }
            Some(_) if self.variable.has_dim(name) => {
                Err(error!("the field has the name of its dimension `{name}`").help("give it another with rename()"))
            }
            _ => {
                coords.shift_remove(name);
                Dataset::new([(name.into(), self.variable.clone())].into(), coords, Arc::default())
            }
        }
    }
}
