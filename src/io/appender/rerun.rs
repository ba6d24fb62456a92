//! Telling the rerun of a write that has been committed. A kill may come at any time after that.

use std::collections::HashMap;

use super::history::last_run;
use super::schema::{members, stepped};
use super::steps::{Keys, holds};
use super::{Content, Part, Request};
use crate::array::index::Index;
use crate::array::time::{Calendar, SECOND, Time};
use crate::base::{Result, digest};
use crate::exec::{self, Blocks, Output};
use crate::field::{Dataset, Labelled, Name, Variable};
use crate::{Reach, Uri};

/// Changes with anything about `contents` but their values.
pub fn outline(contents: &[Content]) -> String {
    let mut whole = String::new();
    for content in contents {
        for Part { dataset, .. } in &content.parts {
            let variables =
                members(dataset).map(|(name, it)| format!("{name} {:?} {:?} {:?}", it.dims, it.shape(), it.attrs));
            let text = format!("{} {:?} {}", content.group, dataset.attrs, String::from_iter(variables));
            whole = digest([whole.as_str(), &text]);
        }
    }
    whole
}

/// On a fleet: the same for writes that store the same, if that can be told without computing anything.
pub fn identity(contents: &[Content], request: &Request) -> Result<Option<String>> {
    let Some(fleet) = exec::spreader() else { return Ok(None) };
    let variables = contents.iter().flat_map(|content| &content.parts).flat_map(|part| members(&part.dataset));
    let bounds = |variable: &Variable| variable.bounds.as_ref().map(|bounds| bounds.1.data.clone());
    let plans = variables.flat_map(|(_, variable)| [Some(variable.data.clone()), bounds(variable)]).flatten();
    let values = exec::identity_of(&Vec::from_iter(plans.map(|plan| Output::of(&plan, Blocks::Any))), &*fleet)?;
    Ok(values.map(|values| digest([values.as_str(), &outline(contents), &format!("{:?}", request.layout)])))
}

/// Whether the group, which is `stored`, goes on past `content`.
pub fn is_overtaken(content: &Content, stored: &Dataset) -> Result<bool> {
    let Some(dim) = &content.dim else {
        let is_longer = |(dim, len): (Name, usize)| stored.size_of(&dim).is_ok_and(|own| own > len);
        return Ok(content.parts.iter().flat_map(|part| part.dataset.sizes()).any(is_longer));
    };
    let part = Part { name: content.group.clone(), dataset: stored.clone(), inputs: Vec::new() };
    Ok(Keys::of(&part, dim)?.and_then(|keys| keys.keys.into_iter().max()) > content.steps()?.into_iter().max())
}

/// Whether this thread's fleet resumes a command that has since its first try written the store at `uri`.
pub fn was_written_by_earlier_try(uri: &Uri, reach: &Reach) -> Result<bool> {
    let Some(fleet) = exec::spreader().filter(|fleet| fleet.is_resuming()) else { return Ok(false) };
    let is_store = uri.as_path().map_or(uri.is_named_as_store(), |path| path.is_dir());
    let Some(hierarchy) = is_store.then(|| crate::hierarchy_at(uri, reach)).transpose()?.flatten() else {
        return Ok(false);
    };
    let Some(run) = last_run(&hierarchy.store)?.filter(|run| run.spread.as_deref() == Some(fleet.command())) else {
        return Ok(false);
    };
    let started = Time::parse(&run.started, Calendar::Standard).map_or(i64::MAX, Time::micros);
    Ok(fleet.first_try(&uri.unredacted())?.is_none_or(|first| started >= first / SECOND * SECOND))
}

/// Whether the group, which is `stored`, has every value of `content`.
pub fn is_stored(content: &Content, stored: &Dataset) -> Result<bool> {
    let Some(dim) = content.dim.as_deref() else {
        return all(&content.parts, |part| {
            // Later appends have left it at the start.
            let cut = |cut: Dataset, (dim, len): (crate::field::Name, usize)| match cut.size_of(&dim) {
                Ok(size) if size > len => cut.take(&dim, &Index::all(len)),
                _ => Ok(cut),
            };
            has_values(&part.dataset.sizes().into_iter().try_fold(stored.clone(), cut)?, &part.dataset, None)
        });
    };
    let Ok(size) = stored.size_of(dim) else { return Ok(false) };
    let whole = Part { name: content.group.clone(), dataset: stored.clone(), inputs: Vec::new() };
    let places: HashMap<i64, usize> = Keys::of(&whole, dim)?.into_iter().flat_map(|it| it.keys).zip(0..).collect();
    all(&content.parts, |part| {
        let part = stepped(part, dim)?;
        let positions: Option<Index> = match Keys::of(&part, dim)? {
            Some(labelled) => labelled.keys.iter().map(|key| places.get(key).copied()).collect(),
            None => size.checked_sub(part.dataset.size_of(dim)?).map(|start| Index::Span(start..size)),
        };
        positions.map_or(Ok(false), |positions| has_values(&stored.take(dim, &positions)?, &part.dataset, Some(dim)))
    })
}

/// Of all variables, or of those `along` a dimension.
fn has_values(stored: &Dataset, given: &Dataset, along: Option<&str>) -> Result<bool> {
    let compared: Vec<_> = members(given).filter(|(_, it)| along.is_none_or(|dim| it.has_dim(dim))).collect();
    all(&compared, |(name, variable)| stored.member(name).map_or(Ok(false), |stored| holds(stored, variable)))
}

fn all<T>(items: &[T], test: impl Fn(&T) -> Result<bool>) -> Result<bool> {
    items.iter().try_fold(true, |so_far, item| Ok(so_far && test(item)?))
}
