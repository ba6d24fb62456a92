//! The whole grid of a group, and where on it a piece lies.

use indexmap::IndexMap;

use super::declared::Declared;
use crate::array::index::Index;
use crate::base::{Result, Within, bail, digest_of, error};
use crate::field::select::{Method, positions};
use crate::field::{Dataset, Labelled, Name, Plan, Sizes, Values, Variable, align};
use crate::io::appender::{Part, Region};

pub struct Canvas {
    /// By dimension, but for that of the steps.
    pub labels: IndexMap<Name, Variable>,
}

/// All the labels of some pieces, in their direction. Pieces that leave a hole between them do not tell what lies in it.
fn union_of(dim: &str, each: &[&Variable]) -> Result<Values> {
    let mut distinct = IndexMap::new();
    for labels in each {
        let values = labels.data.load()?;
        distinct.entry(digest_of(&values)).or_insert(values);
    }
    let all = Plan::concat(&Vec::from_iter(distinct.values().cloned().map(Plan::from)), 0)?.load()?;
    if distinct.len() == 1 {
        return Ok(all);
    }
    let undeclared =
        |cause: &str| error!("the pieces' labels along `{dim}` {cause}").help("declare them, with --option grid=...");
    let numbers = all.to_f64().map_err(|_| undeclared("have no order"))?;
    let own = distinct.values().map(Values::to_f64).collect::<Result<Vec<_>>>()?;
    let steps = Vec::from_iter(own.iter().flat_map(|labels| labels.windows(2)).map(|pair| pair[1] - pair[0]));
    let [least, most] = [f64::min, f64::max].map(|extreme| steps.iter().map(|step| step.abs()).reduce(extreme));
    let mut order = Vec::from_iter(0..numbers.len());
    order.sort_by(|a, b| numbers[*a].total_cmp(&numbers[*b]));
    order.dedup_by(|b, a| numbers[*b] - numbers[*a] <= least.unwrap_or(0.0) * 1e-3);
    if most.is_some_and(|most| order.windows(2).any(|pair| numbers[pair[1]] - numbers[pair[0]] > 1.5 * most)) {
        return Err(undeclared("leave a hole"));
    }
    if steps.first().is_some_and(|step| *step < 0.0) {
        order.reverse();
    }
    Ok(all.take(&[order.into_iter().collect()]))
}

impl Canvas {
    /// That of the `stored` group, or else the `declared` one, or else what `pieces` span. `model` is like them all.
    pub fn of(
        model: &Dataset,
        dim: &str,
        stored: &Dataset,
        declared: Option<&Declared>,
        pieces: &[Part],
    ) -> Result<Self> {
        declared.map_or(Ok(()), |declared| declared.check_against(model))?;
        let mut labels = IndexMap::new();
        for name in model.sizes().into_keys().filter(|name| **name != *dim) {
            let Some(own) = model.labels(&name) else { continue };
            let stated = declared.map(|declared| declared.labels(&name, own.dtype())).transpose()?.flatten();
            let values = match (stored.labels(&name), stated) {
                (Some(held), Some(stated))
                    if !positions(&name, held, &stated, Method::Exact)
                        .is_ok_and(|found| found.is_all(held.shape()[0])) =>
                {
                    let error =
                        error!("the declared grid is not the store's, which has {}", align::describe(stored, &name));
                    return Err(error.help("a store keeps the grid that it was made with: write to a new one"));
                }
                (Some(held), _) => held.data.load()?,
                (None, Some(stated)) => stated,
                (None, None) => {
                    union_of(&name, &Vec::from_iter(pieces.iter().filter_map(|it| it.dataset.labels(&name))))?
                }
            };
            labels.insert(name, own.with_data(values.into()));
        }
        Ok(Self { labels })
    }

    pub fn sizes(&self) -> Sizes {
        self.labels.iter().map(|(dim, labels)| (dim.clone(), labels.shape()[0])).collect()
    }

    /// Where `piece` lies, and the piece in the grid's direction.
    pub fn place(&self, mut piece: Dataset) -> Result<(Region, Dataset)> {
        let mut region = Region::new();
        for (dim, all) in &self.labels {
            let own = piece.labels(dim).ok_or_else(|| error!("it has no labels along `{dim}`"))?.data.load()?;
            let mut found =
                positions(dim, all, &own, Method::Exact).within(|| format!("it is not on the grid along `{dim}`"))?;
            if found.len() > 1 && found.get(0) > found.get(1) {
                piece = piece.take(dim, &(0..found.len()).rev().collect::<Index>())?;
                found = found.iter().rev().collect();
            }
            let [span] = &found.runs()[..] else {
                bail!("its cells do not lie side by side on the grid along `{dim}`")
            };
            region.extend((span.len() < all.shape()[0]).then(|| (dim.to_string(), [span.start, span.end])));
        }
        Ok((region, piece))
    }
}
