//! Telling the rerun of a write that has been committed. A kill may come at any time after that.

use std::collections::HashMap;

use super::schema::{members, stepped};
use super::steps::{Keys, holds};
use super::{Content, Part, Request};
use crate::array::index::Index;
use crate::base::{Result, digest};
use crate::exec::{self, Blocks, Output};
use crate::field::{Dataset, Labelled, Variable};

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
