//! The period that each step of time stands for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::attrs::Attr;
use super::variable::{Name, Variable};
use crate::array::index::Index;
use crate::array::time::{NOT_A_TIME, SECOND};
use crate::array::{DType, Values};
use crate::base::{Result, error};
use crate::kernel::{Op, Unary};
use crate::plan::Plan;

/// The key, in the encoding of times, that says that values are of instants.
const INSTANTS: &str = "instants";

/// The key that says that bounds are those of bins, which a label only names.
const BINS: &str = "bins";

/// The key that says that labels are of windows, which a value may stand for in whole or in part.
const WINDOWS: &str = "windows";

impl Variable {
    /// These times, which lie along one dimension, as the labels of bins with these `periods`.
    pub fn with_periods(&self, periods: &[[i64; 2]]) -> Result<Self> {
        let DType::Time(calendar) = self.dtype() else { return Ok(self.clone()) };
        let name = format!("{}_bnds", self.dims[0]);
        let pairs = Values::times(&[periods.len(), 2], periods.as_flattened().to_vec(), calendar);
        let mut times = self.clone();
        Arc::make_mut(&mut times.attrs).insert("bounds".to_owned(), name.as_str().into());
        Arc::make_mut(&mut times.encoding).insert(BINS.to_owned(), Attr::Bool(true));
        times.bounds = Some(Arc::new((name.into(), Self::new([self.dims[0].clone(), "bnds".into()], pairs)?)));
        Ok(times)
    }

    pub fn mark_instants(&mut self) {
        Arc::make_mut(&mut self.encoding).insert(INSTANTS.to_owned(), Attr::Bool(true));
    }

    pub fn mark_windows(&mut self) {
        Arc::make_mut(&mut self.encoding).insert(WINDOWS.to_owned(), Attr::Bool(true));
    }

    /// Whether these times have lost the length of their steps, since some are repeated or they label windows.
    pub fn hides_step_lengths(&self) -> Result<bool> {
        let stamps = self.data.load()?;
        let mut seen = HashSet::new();
        let is_repeated = |stamp: &i64| *stamp != NOT_A_TIME && !seen.insert(*stamp);
        let has_repeats =
            || !stamps.cells::<i64>().is_sorted_by(|a, b| a < b) && stamps.cells().iter().any(is_repeated);
        Ok(self.encoding.contains_key(WINDOWS) || has_repeats())
    }

    /// Of times with bounds, the start and the end of each step.
    pub fn periods(&self) -> Result<Option<Vec<[i64; 2]>>> {
        let is_time = matches!(self.dtype(), DType::Time(_))
            && self.attrs.contains_key("bounds")
            && !self.encoding.contains_key(INSTANTS);
        let are_pairs = |bounds: &&Self| bounds.dtype() == self.dtype() && bounds.shape().last() == Some(&2);
        let Some(bounds) = self.bounds.as_deref().map(|(_, bounds)| bounds).filter(|_| is_time).filter(are_pairs)
        else {
            return Ok(None);
        };
        let pairs = bounds.data.load()?;
        Ok(Some(pairs.cells::<i64>().as_chunks::<2>().0.iter().map(|&[a, b]| [a.min(b), a.max(b)]).collect()))
    }

    pub fn period_lengths(&self) -> Result<Option<Vec<i64>>> {
        Ok(self.periods()?.map(|periods| periods.iter().map(|[start, end]| end.saturating_sub(*start)).collect()))
    }

    /// The bounds of these times once they are `micros` later. A stamp that only moves within its period leaves that
    /// where it is, and any other shift, as to local time, takes it along.
    pub fn bounds_when_later(&self, micros: i64) -> Result<Option<Arc<(Name, Self)>>> {
        let (Some((name, bounds)), [dim], false) = (self.bounds.as_deref(), &*self.dims, self.data.cells() == 0) else {
            return Ok(None);
        };
        let first = self.take(dim, &Index::one(0))?;
        let Some([start, end]) = first.periods()?.map(|periods| periods[0]) else { return Ok(None) };
        if (start..end).contains(&first.data.load()?.cells::<i64>()[0].saturating_add(micros))
            && (micros < 0 || self.encoding.contains_key(BINS))
        {
            return Ok(self.bounds.clone());
        }
        let later = Plan::elementwise(Op::Unary(Unary::Later(micros)), &[&bounds.data])?;
        Ok(Some(Arc::new((name.clone(), bounds.with_data(later)))))
    }

    /// The first, the middle and the last step, which stand for all since bounds may have a chunk for each step.
    fn some_steps(&self) -> Result<Self> {
        match (&*self.dims, self.shape()) {
            ([dim], &[len]) if len > 3 => self.take(dim, &[0, len / 2, len - 1].into_iter().collect()),
            _ => Ok(self.clone()),
        }
    }

    /// Whether steps in the same position here and in `other` stand for periods that have no time in common.
    pub fn misses_periods_of(&self, other: &Self) -> Result<bool> {
        let Some((ours, theirs)) = self.bounds.as_deref().zip(other.bounds.as_deref()) else { return Ok(false) };
        if self.dtype() != other.dtype() || ours.1.data.digest() == theirs.1.data.digest() {
            return Ok(false);
        }
        let Some((ours, theirs)) = self.some_steps()?.periods()?.zip(other.some_steps()?.periods()?) else {
            return Ok(false);
        };
        let has_length = |[start, end]: [i64; 2]| start != NOT_A_TIME && start < end;
        let are_apart =
            |(a, b): ([i64; 2], [i64; 2])| has_length(a) && has_length(b) && a[0].max(b[0]) >= a[1].min(b[1]);
        Ok(ours.into_iter().zip(theirs).any(are_apart))
    }

    /// For each step, the position in `other` of the only one with the same period. `None` unless all have one.
    pub fn periods_among(&self, other: &Self) -> Result<Option<Index>> {
        let Some((ours, theirs)) = self.periods()?.zip(other.periods()?) else { return Ok(None) };
        let positions: HashMap<[i64; 2], usize> = theirs.iter().copied().zip(0..).collect();
        if self.dtype() != other.dtype() || positions.len() < theirs.len() {
            return Ok(None);
        }
        Ok(ours.iter().map(|period| positions.get(period).copied()).collect())
    }

    fn has_end_stamps(&self) -> Result<bool> {
        let some = self.some_steps()?;
        let Some(periods) = some.periods()? else { return Ok(false) };
        Ok(some
            .data
            .load()?
            .cells::<i64>()
            .iter()
            .zip(periods)
            .any(|(stamp, [start, end])| start < end && *stamp == end))
    }

    /// For times that are about to be joined to some that have no bounds.
    pub fn check_needs_no_bounds(&self) -> Result<()> {
        if self.has_end_stamps()? {
            let error = error!("some steps are stamped at the end of their time bounds, and others have no bounds");
            return Err(error.help("give all of them times within their periods, with assign_coords()"));
        }
        Ok(())
    }

    /// Times with each that is stamped at the end of its period moved to the middle. `None` if there is no such one.
    pub fn within_periods(&self) -> Result<Option<Self>> {
        let DType::Time(calendar) = self.dtype() else { return Ok(None) };
        if self.bounds.is_none() || !self.has_end_stamps()? {
            return Ok(None);
        }
        let within = |(&stamp, [start, end]): (&i64, [i64; 2])| match start {
            _ if stamp != end || start == NOT_A_TIME => stamp,
            // A model's first record has no length, and ends what came before.
            _ if start == end => end.saturating_sub(SECOND),
            _ => start.midpoint(end),
        };
        let moved = self.data.load()?.cells().iter().zip(self.periods()?.unwrap_or_default()).map(within).collect();
        Ok(Some(self.relabelled(Values::times(self.shape(), moved, calendar).into())))
    }

    /// The same, or else the times as they are.
    pub fn by_period(&self) -> Result<Self> {
        Ok(self.within_periods()?.unwrap_or_else(|| self.clone()))
    }
}
