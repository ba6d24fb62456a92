//! Linear and nearest interpolation along labelled axes.

use std::sync::Arc;

use super::reshape::sizes_along;
use crate::array::{DType, Values};
use crate::base::{Result, Within, bail, error};
use crate::field::model::axis::{is_circular, unwrapped};
use crate::field::model::companions::describes_grid;
use crate::field::model::crs::is_mapping;
use crate::field::model::select::{Method, sorted_order, tolerance};
use crate::field::model::{Field, Labelled, Name, Variable, Variables, align};
use crate::kernel::Unary;
use crate::plan::{Blending, Weights};

/// The weights that take an axis with `labels` to `wanted`. Places outside the axis get none.
/// An axis of longitudes that goes round the globe has no outside.
pub fn weights(labels: &[f64], wanted: &[f64], circular: bool, method: Method) -> Result<Weights> {
    let labels = if circular { unwrapped(labels) } else { labels.to_vec() };
    let mut marks: Vec<(f64, usize)> =
        sorted_order(&Values::vector(labels.clone())).into_iter().map(|at| (labels[at], at)).collect();
    if marks.is_empty()
        || marks.windows(2).any(|pair| pair[0].0 == pair[1].0)
        || labels.iter().any(|label| !label.is_finite())
    {
        bail!("interpolation needs labels that are all present and all different");
    }
    let first = marks[0];
    let last = marks[marks.len() - 1];
    let step = (marks.len() > 1).then(|| (last.0 - first.0) / (marks.len() - 1) as f64);
    if circular && step.is_some_and(|step| (0.5 * step..1.5 * step).contains(&(first.0 + 360.0 - last.0))) {
        marks.push((first.0 + 360.0, first.1));
    }
    // Only what storing a label as float32 may have cost counts as the same place.
    let slack = tolerance(None, first.0.abs().max(last.0.abs())).min(step.map_or(f64::INFINITY, |step| step * 1e-3));
    let terms = |&place: &f64| {
        let place = if circular { first.0 + (place - first.0 + slack).rem_euclid(360.0) - slack } else { place };
        let above = marks.partition_point(|mark| mark.0 < place);
        match (marks.get(above.wrapping_sub(1)), marks.get(above)) {
            (Some(low), Some(high)) => match (place - low.0) / (high.0 - low.0) {
                share if method == Method::Nearest => vec![(if share <= 0.5 { low.1 } else { high.1 }, 1.0)],
                _ if high.0 - place <= slack => vec![(high.1, 1.0)],
                _ if place - low.0 <= slack => vec![(low.1, 1.0)],
                share => vec![(low.1, 1.0 - share), (high.1, share)],
            },
            (Some(end), None) | (None, Some(end)) if (place - end.0).abs() <= slack => vec![(end.1, 1.0)],
            _ => Vec::new(),
        }
    };
    Ok(wanted.iter().map(terms).collect())
}

#[doc(hidden)]
impl Field {
    /// The field with each of `axes` blended to new labels.
    pub fn blended(&self, axes: Vec<(Name, Weights, Variable)>, blending: Blending) -> Result<Field> {
        let mut coords: Variables = (*self.coords).clone();
        coords.retain(|_, coord| !axes.iter().any(|(dim, ..)| coord.has_dim(dim)));
        let mut steps = Vec::new();
        for (dim, weights, labels) in axes {
            steps.push((self.axis_of(&dim)?, weights));
            coords.insert(dim, labels);
        }
        Ok(Field::new(
            self.name.clone(),
            self.variable.with_data(self.data().blend(steps, blending)?),
            &Arc::new(coords),
        ))
    }

    /// The values at the `wanted` labels of `dim`. With `Method::Exact` they are interpolated linearly.
    pub fn interpolate(&self, dim: &Name, wanted: &Values, method: Method) -> Result<Field> {
        let (weights, labels) = self.weights_along(dim, wanted, method)?;
        self.blended(vec![(dim.clone(), weights, labels)], Blending::Strict)
    }

    /// The values at places that have a label along each of several dimensions. All of `places` lie on the same
    /// dimensions, which take the place of those.
    pub fn interpolate_to(&self, places: &[(Name, Field)], method: Method) -> Result<Field> {
        let leader = &places[0].1;
        let count = leader.data().cells();
        let mut terms = vec![vec![(0, 1.0)]; count];
        let mut coords = (*leader.coords).clone();
        for (dim, wanted) in places {
            let wanted = align::onto(leader, wanted)?.variable.broadcast(&leader.sizes())?;
            let (weights, labels) = self.weights_along(dim, &wanted.data.load()?, method)?;
            let len = self.size_of(dim)?;
            for (terms, own) in terms.iter_mut().zip(weights.iter()) {
                let pairs = terms.iter().flat_map(|outer| own.iter().map(move |inner| (outer, inner)));
                *terms = pairs.map(|(outer, inner)| (outer.0 * len + inner.0, outer.1 * inner.1)).collect();
            }
            let is_known = coords.values().any(|coord| coord.data.id() == wanted.data.id());
            if !is_known && !leader.variable.has_dim(dim) {
                let times = labels.data.load()?.reshaped(wanted.shape());
                let wanted = if wanted.dtype() == DType::Text { wanted.with_data(times.into()) } else { wanted };
                coords.insert(dim.clone(), wanted.with_attrs(labels.attrs));
            }
        }
        let dims: Vec<Name> = places.iter().map(|(dim, _)| dim.clone()).collect();
        if let Some(taken) = leader.dims().iter().find(|dim| self.variable.has_dim(dim) && !dims.contains(dim)) {
            bail!("the places lie along `{taken}`, which the data has too");
        }
        let cell = Name::from(" cell");
        let sizes = sizes_along(self, &dims)?;
        let mut corners = None;
        // A few places read only the cells around them.
        if terms.iter().map(Vec::len).sum::<usize>() < sizes.values().product() || leader.dims().len() == 1 {
            corners = Some(terms.iter().flatten().map(|term| term.0).collect());
            terms.iter_mut().flatten().zip(0..).for_each(|(term, nth)| term.0 = nth);
        }
        let in_row = self.variable.stacked(&sizes, &cell, corners)?;
        let axis = in_row.axis_of(&cell).unwrap_or(0);
        let blended = in_row.with_data(in_row.data.blend(vec![(axis, terms.into())], Blending::Strict)?);
        let mut variable = blended.unstacked(&cell, &leader.sizes())?;
        Arc::make_mut(&mut variable.attrs).retain(|name, _| !describes_grid(name));
        coords.retain(|_, coord| !coord.dims.is_empty() || is_mapping(coord));
        let own = self.coords.iter().filter(|(_, it)| !dims.iter().any(|dim| it.has_dim(dim)) && !is_mapping(it));
        coords.extend(own.map(|(name, coord)| (name.clone(), coord.clone())));
        Ok(Field::new(self.name.clone(), variable, &Arc::new(coords)))
    }

    /// Also gives `wanted` as the labels of `dim`.
    fn weights_along(&self, dim: &Name, wanted: &Values, method: Method) -> Result<(Weights, Variable)> {
        self.axis_of(dim)?;
        let labels = self.labels(dim).ok_or_else(|| error!("`{dim}` has no coordinate to interpolate along"))?;
        let wanted = match labels.dtype() {
            DType::Time(calendar) => {
                let micros = wanted.scalars().map(|label| Ok(label.as_time(calendar)?.micros()));
                Values::times(&[wanted.len()], micros.collect::<Result<_>>()?, calendar)
            }
            _ => wanted.clone().reshaped(&[wanted.len()]),
        };
        let have = labels.data.load()?;
        let origin = if matches!(have.dtype(), DType::Time(_)) { have.cells::<i64>().first().copied() } else { None };
        let numbers = |values: &Values| match origin {
            Some(origin) => {
                Ok(Unary::ToFloat.apply(values)?.to_f64()?.iter().map(|time| time - origin as f64).collect())
            }
            None => values.to_f64(),
        };
        let found =
            numbers(&have).and_then(|have| weights(&have, &numbers(&wanted)?, is_circular(dim, labels), method));
        Ok((found.within(|| format!("along `{dim}`"))?, labels.with_data(wanted.into())))
    }
}
