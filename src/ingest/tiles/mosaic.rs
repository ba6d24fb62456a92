//! One variable, put together from pieces. The grid is cut at their edges, so each cell is read only from those that have it.

use std::ops::Range;

use super::region::stretches;
use crate::array::index::Index;
use crate::base::{Error, Result, error};
use crate::exec::side_by_side;
use crate::field::{DType, Plan, Values};
use crate::plan::Reduction;
use crate::plan::steps::Groups;

/// What a cell gets where several pieces have a value for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Overlap {
    /// They must agree.
    Equal,
    Combined(Reduction),
}

impl Overlap {
    pub const NAMES: [(&str, Self); 6] = [
        ("equal", Self::Equal),
        ("first", Self::Combined(Reduction::First)),
        ("last", Self::Combined(Reduction::Last)),
        ("min", Self::Combined(Reduction::Min)),
        ("max", Self::Combined(Reduction::Max)),
        ("mean", Self::Combined(Reduction::Mean)),
    ];

    /// Whether what is stored can stand for the pieces that it was made from.
    pub fn builds_on_stored(self) -> bool {
        matches!(self, Self::Equal | Self::Combined(Reduction::Min | Reduction::Max))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A piece of this run.
    New,
    /// An earlier one, which the store has.
    Kept,
    /// An earlier one that no longer counts.
    Withdrawn,
    /// What the store had before any piece, which every piece covers.
    Ground,
}

pub struct Layer<'a> {
    pub role: Role,
    pub name: &'a str,
    pub spans: Vec<Range<usize>>,
    /// Of a new piece, its own cells. Of the others, all that are stored.
    pub cells: Option<Plan>,
}

impl Layer<'_> {
    fn cells_in(&self, place: &[Range<usize>]) -> Result<Plan> {
        let start = |span: &Range<usize>| if self.role == Role::New { span.start } else { 0 };
        let window =
            place.iter().zip(&self.spans).map(|(at, span)| Index::Span(at.start - start(span)..at.end - start(span)));
        self.cells.as_ref().ok_or_else(|| error!("the store lacks it"))?.select(&Vec::from_iter(window))
    }
}

pub struct Mosaic<'a> {
    pub name: &'a str,
    pub shape: Vec<usize>,
    pub dtype: DType,
    pub overlap: Overlap,
    /// Why it cannot be made.
    pub clash: Option<Error>,
    pub has_empty_cells: bool,
}

fn agree(a: &Plan, b: &Plan) -> Result<bool> {
    side_by_side(&[a, b], |both: &[Values]| {
        Ok(match both[0].dtype().is_numeric() {
            true => both[0].to_f64()?.iter().zip(both[1].to_f64()?).all(|(a, b)| *a == b || a.is_nan() || b.is_nan()),
            false => both[0].scalars().zip(both[1].scalars()).all(|(a, b)| a == b || a.is_missing() || b.is_missing()),
        })
    })
}

/// Cell by cell, over those of `plans` that have a value there.
fn combined(plans: &[Plan], reduction: Reduction) -> Result<Plan> {
    let rank = plans[0].shape().len();
    let with_axis = Vec::from_iter([None].into_iter().chain((0..rank).map(Some)));
    let all = Plan::concat(&plans.iter().map(|plan| plan.arrange(&with_axis)).collect::<Result<Vec<_>>>()?, 0)?;
    all.reduce(reduction, Groups::whole(all.shape(), [0]))?.arrange(&Vec::from_iter((1..=rank).map(Some)))
}

impl Mosaic<'_> {
    pub fn of(&mut self, layers: &[&Layer]) -> Result<Plan> {
        self.cut(layers, &mut Vec::new())
    }

    /// All of `layers` hold the stretches in `place`, which are those of the first axes.
    fn cut(&mut self, layers: &[&Layer], place: &mut Vec<Range<usize>>) -> Result<Plan> {
        let axis = place.len();
        let Some(&len) = self.shape.get(axis) else { return self.cells_at(layers, place) };
        let mut parts = Vec::new();
        for stretch in stretches(len, layers.iter().map(|layer| layer.spans[axis].clone())) {
            let within =
                Vec::from_iter(layers.iter().copied().filter(|layer| layer.spans[axis].contains(&stretch.start)));
            place.push(stretch);
            parts.push(self.cut(&within, place)?);
            place.pop();
        }
        Plan::concat(&parts, axis)
    }

    fn cells_at(&mut self, layers: &[&Layer], place: &[Range<usize>]) -> Result<Plan> {
        let with = |role: Role| layers.iter().copied().filter(move |layer| layer.role == role);
        let (kept, withdrawn) = (with(Role::Kept).next(), with(Role::Withdrawn).next());
        let new = with(Role::New).next().filter(|_| !self.overlap.builds_on_stored());
        if let Some((kept, other)) = kept.zip(withdrawn.or(new)) {
            let error = error!("{} overlaps {}, which is no longer among the inputs", other.name, kept.name);
            self.clash.get_or_insert(error.help("give that input again, or delete the step"));
        }
        let mut filling = Vec::from_iter(with(Role::New).chain(kept));
        filling.extend(with(Role::Ground).filter(|_| withdrawn.is_none()).take(usize::from(filling.is_empty())));
        let plans = filling.iter().map(|layer| layer.cells_in(place)).collect::<Result<Vec<_>>>()?;
        for (nth, plan) in plans.iter().enumerate().filter(|_| self.overlap == Overlap::Equal) {
            for (earlier, other) in plans[..nth].iter().enumerate() {
                if self.clash.is_none() && !agree(other, plan)? {
                    let [a, b] = [earlier, nth].map(|nth| filling[nth].name);
                    let error =
                        error!("{a} and {b} both have values of `{}` for the same cells, and they differ", self.name);
                    self.clash =
                        Some(error.help("if they are swaths, say what a cell gets, as with --option overlap=max"));
                }
            }
        }
        match (&plans[..], self.overlap) {
            ([], _) => {
                self.has_empty_cells = true;
                Plan::missing(self.dtype, &Vec::from_iter(place.iter().map(Range::len)))
            }
            ([_, _, ..], Overlap::Combined(reduction)) if self.dtype.is_float() => combined(&plans, reduction),
            ([_, _, ..], Overlap::Equal) if self.dtype.is_float() => combined(&plans, Reduction::First),
            ([first, ..], _) => Ok(first.clone()),
        }
    }
}
