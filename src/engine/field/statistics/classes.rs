//! Bins of values: histograms, and groups by the bin of a key.

use std::sync::Arc;

use super::group::Grouping;
use super::series::{Gives, by_series};
use crate::array::index::Index;
use crate::array::{DType, Values};
use crate::base::{Result, bail, error};
use crate::field::model::{Field, Labelled, Name, Variable, align};
use crate::field::verbs::combine::concat_fields;
use crate::field::verbs::compute::binary;
use crate::kernel::{Binary, Reduction, Routine};

const MOST_BINS: usize = 100_000;
/// Each bin of a key on several dimensions is a reduction of its own.
const MOST_MASKED_BINS: usize = 1000;
/// A histogram counts up to this many cells at once, and adds up those counts.
const MOST_COUNTED_AT_ONCE: usize = 1 << 21;

/// Ascending edges.
#[derive(Clone, Debug)]
pub struct Edges(Vec<f64>);

impl Edges {
    pub fn new(edges: Vec<f64>) -> Result<Self> {
        if !(2..=MOST_BINS + 1).contains(&edges.len()) || !edges.is_sorted_by(|a, b| a < b) {
            bail!("bins need from 2 to {} edges, each above the one before", MOST_BINS + 1);
        }
        Ok(Self(edges))
    }

    /// `count` bins of one width, over `range` or else over the values of `field`.
    pub fn even(count: usize, range: Option<[f64; 2]>, field: &Field) -> Result<Self> {
        let own = || {
            let ends = [Reduction::Min, Reduction::Max].map(|end| field.reduce(end, field.dims()));
            let ends = ends.into_iter().collect::<Result<Vec<_>>>()?;
            let ends = crate::plan::Plan::load_all(&[ends[0].data(), ends[1].data()])?;
            Ok::<_, crate::base::Error>([ends[0].to_f64()?[0], ends[1].to_f64()?[0]])
        };
        let [low, high] = range.map_or_else(own, Ok)?;
        if !(high - low).is_finite() {
            return Err(error!("bins cannot run from {low} to {high}").help("give their edges"));
        }
        let [low, high] = if low == high { [low - 0.5, high + 0.5] } else { [low, high] };
        let inner = (0..count.min(MOST_BINS + 1)).map(|nth| low + nth as f64 * ((high - low) / count as f64));
        Self::new(inner.chain([high]).collect())
    }

    fn count(&self) -> usize {
        self.0.len() - 1
    }

    /// The middle of each bin, with its edges as bounds, in the units of `of`.
    fn labels(&self, dim: &Name, of: &Field) -> Result<Variable> {
        let pairs = || self.0.windows(2);
        let middles = Variable::along(dim, Values::vector(pairs().map(|pair| pair[0].midpoint(pair[1])).collect()))?;
        let mut labels = middles.knowing(of.variable.known());
        let name = format!("{dim}_bnds");
        let bounds = Values::new(&[self.count(), 2], pairs().flatten().copied().collect());
        Arc::make_mut(&mut labels.attrs).insert("bounds".to_owned(), name.as_str().into());
        labels.bounds = Some(Arc::new((name.into(), Variable::new([dim.clone(), "bnds".into()], bounds)?)));
        Ok(labels)
    }

    /// As `field` would hold them, so that a value that was stored as an edge still is one.
    fn beside(&self, field: &Field) -> Vec<f64> {
        self.0.iter().map(|&edge| if field.dtype() == DType::F32 { f64::from(edge as f32) } else { edge }).collect()
    }
}

#[doc(hidden)]
impl Field {
    /// The counts over `dims`, or the sums of `weights`, along a last dimension of bins.
    pub fn histogram(&self, edges: &Edges, dims: &[Name], weights: Option<&Field>, as_density: bool) -> Result<Field> {
        if !self.dtype().is_numeric() {
            bail!("expected numbers, found {} values", self.dtype());
        }
        dims.iter().try_for_each(|dim| self.axis_of(dim).map(drop))?;
        let bin = Name::from(format!("{}_bin", self.name().unwrap_or("value")));
        let mut outer: Vec<Name> = self.dims().iter().filter(|dim| dims.contains(dim)).cloned().collect();
        let mut inner = Vec::new();
        let mut cells = 1usize;
        // The first of several dimensions is mostly the one along which chunks are cut.
        while let Some(dim) = outer.last() {
            cells = cells.saturating_mul(self.size_of(dim)?);
            if !inner.is_empty() && (cells > MOST_COUNTED_AT_ONCE || self.axis_of(dim)? == 0) {
                break;
            }
            inner.extend(outer.pop());
        }
        let spread = weights.map(|weights| weights.broadcast_like(self)).transpose()?;
        let inputs: Vec<&Field> = [self].into_iter().chain(&spread).collect();
        let gives = [(Gives::along(&bin, edges.count()), if weights.is_some() { DType::F64 } else { DType::Int })];
        let [counts] = by_series(Routine::Histogram { edges: edges.beside(self).into() }, &inputs, &inner, gives)?;
        let counts = if outer.is_empty() { counts } else { counts.reduce(Reduction::Sum, &outer)? };
        let others: Vec<Name> = counts.dims().iter().filter(|dim| **dim != bin).cloned().collect();
        let counts = counts.transpose(&others)?.assign_coord(&bin, edges.labels(&bin, self)?)?;
        let name = format!("histogram_{}", self.name().unwrap_or("value"));
        if !as_density {
            return Ok(counts.knowing(weights.map(|it| it.variable.known()).unwrap_or_default()).named(&name));
        }
        let widths = Variable::along(&bin, Values::vector(edges.0.windows(2).map(|pair| pair[1] - pair[0]).collect()))?;
        let shares = binary(Binary::Divide, &counts, counts.reduce(Reduction::Sum, &[bin])?)?;
        let per_unit = crate::field::verbs::units::power(self.variable.known(), -1.0);
        Ok(binary(Binary::Divide, shares, Field::from(widths))?.knowing(per_unit).named(&name))
    }
}

/// Groups by the bin in which a key lies.
#[derive(Clone, Debug)]
pub struct Classes {
    key: Field,
    edges: Vec<f64>,
    /// Whether a bin holds its upper edge, and not its lower.
    is_right_closed: bool,
    /// Whether the outermost edge that belongs to no bin does, after all.
    is_closed_at_ends: bool,
    labels: Variable,
}

impl Classes {
    pub fn new(
        grid: &impl Labelled,
        key: &Field,
        edges: &Edges,
        closed: [bool; 2],
        names: Option<Values>,
    ) -> Result<Self> {
        let key = align::onto(grid, key)?;
        if !key.dtype().is_numeric() || key.dims().is_empty() {
            bail!("bins need a key of numbers along some dimensions");
        }
        key.dims().iter().try_for_each(|dim| grid.size_of(dim).map(drop))?;
        let dim = Name::from(format!("{}_bins", key.name().unwrap_or("group")));
        let labels = match names {
            Some(names) if names.shape() == [edges.count()] => Variable::along(&dim, names)?,
            Some(names) => bail!("{} bins cannot have {} labels", edges.count(), names.len()),
            None => edges.labels(&dim, &key)?,
        };
        let [is_right_closed, is_closed_at_ends] = closed;
        Ok(Self { edges: edges.beside(&key), key, is_right_closed, is_closed_at_ends, labels })
    }

    pub fn dims(&self) -> &[Name] {
        self.key.dims()
    }

    /// Whether each cell of the key is in the bin `nth`.
    fn holds(&self, nth: usize) -> Result<Field> {
        let has_low = !self.is_right_closed || self.is_closed_at_ends && nth == 0;
        let has_high = self.is_right_closed || self.is_closed_at_ends && nth + 2 == self.edges.len();
        let above = binary(if has_low { Binary::GreaterOrEqual } else { Binary::Greater }, &self.key, self.edges[nth])?;
        let below = binary(if has_high { Binary::LessOrEqual } else { Binary::Less }, &self.key, self.edges[nth + 1])?;
        binary(Binary::And, above, below)
    }

    /// The same as plain groups, if the key lies along one dimension.
    pub fn as_grouping(&self) -> Result<Option<Grouping>> {
        let [dim] = self.dims() else { return Ok(None) };
        let mut members = vec![Vec::new(); self.edges.len() - 1];
        let last = members.len() - 1;
        for (at, x) in self.key.values()?.to_f64()?.into_iter().enumerate() {
            let above = self.edges.partition_point(|&edge| edge < x || edge == x && !self.is_right_closed);
            let is_at_end = self.is_closed_at_ends && (x == self.edges[0] || x == self.edges[last + 1]);
            let nth = if is_at_end { above.saturating_sub(1).min(last) } else { above.wrapping_sub(1) };
            members.get_mut(nth).into_iter().for_each(|own| own.push(at));
        }
        Ok(Some(Grouping::new(dim, self.labels.clone(), members.into_iter().map(Index::from_iter).collect())))
    }

    /// The key is never held whole: each bin masks the field as it streams past.
    pub fn reduce(&self, field: &Field, reduction: Reduction) -> Result<Field> {
        let count = self.edges.len() - 1;
        if count > MOST_MASKED_BINS {
            bail!("a key on several dimensions takes at most {MOST_MASKED_BINS} bins, not {count}");
        }
        let of_bin = |nth: usize| field.keep_where(self.holds(nth)?, f64::NAN)?.reduce(reduction, self.dims());
        let bin = &self.labels.dims[0];
        let joined = concat_fields(&(0..count).map(of_bin).collect::<Result<Vec<_>>>()?, bin)?;
        let before: Vec<Name> = field.dims().iter().take_while(|dim| !self.dims().contains(dim)).cloned().collect();
        joined.assign_coord(bin, self.labels.clone())?.transpose(&before)
    }
}
