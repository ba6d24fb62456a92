//! The period that each step of time stands for.

use std::sync::Arc;

use super::attrs::Attr;
use super::variable::Variable;
use crate::array::time::NOT_A_TIME;
use crate::array::{DType, Values};
use crate::base::Result;

/// The key, in the encoding of times, that says that values are of instants.
const INSTANTS: &str = "instants";

impl Variable {
    pub fn mark_instants(&mut self) {
        Arc::make_mut(&mut self.encoding).insert(INSTANTS.to_owned(), Attr::Bool(true));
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

    /// Times with each that is stamped at the end of its period moved to the middle. `None` if there is no such one.
    pub fn within_periods(&self) -> Result<Option<Self>> {
        let (Some(periods), DType::Time(calendar)) = (self.periods()?, self.dtype()) else { return Ok(None) };
        let stamps = self.data.load()?;
        let within = |(&stamp, [start, end]): (&i64, [i64; 2])| match stamp == end && start != NOT_A_TIME {
            true => start.midpoint(end),
            false => stamp,
        };
        let moved: Vec<i64> = stamps.cells().iter().zip(periods).map(within).collect();
        Ok((moved != stamps.cells::<i64>())
            .then(|| self.relabelled(Values::times(self.shape(), moved, calendar).into())))
    }

    /// The same, or else the times as they are.
    pub fn by_period(&self) -> Result<Self> {
        Ok(self.within_periods()?.unwrap_or_else(|| self.clone()))
    }
}
