//! Months differ in length, so a unit such as `mm/month` does not convert by one factor.

use crate::array::time::{DAY, DatePart, Time};
use crate::array::{DType, Values};
use crate::base::Result;
use crate::field::model::axis::{Role, find_coord};
use crate::field::model::units::conversion;
use crate::field::model::{Field, Variable};
use crate::plan::Plan;

impl Field {
    /// For each step, its month over the mean month, to the `power`. `None` unless the steps are months.
    pub(super) fn month_lengths(&self, power: i32) -> Result<Option<Field>> {
        let Some((_, times)) = find_coord(&self.coords, Role::Time).filter(|_| power != 0) else { return Ok(None) };
        let DType::Time(calendar) = times.dtype() else { return Ok(None) };
        let lengths: Vec<i64> = match times.periods()? {
            Some(periods) => periods.iter().map(|[start, end]| end.saturating_sub(*start)).collect(),
            None => {
                let all = times.cut.as_deref().map_or(times, |cut| &cut.whole).data.load()?;
                all.cells::<i64>().windows(2).map(|pair| pair[1].saturating_sub(pair[0]).saturating_abs()).collect()
            }
        };
        if lengths.into_iter().min().is_some_and(|shortest| !(27 * DAY..=32 * DAY).contains(&shortest)) {
            return Ok(None);
        }
        let (mean_days, _) = conversion("month", "day")?;
        let share =
            |&micros: &i64| (Time::new(micros, calendar).part(DatePart::DaysInMonth) as f64 / mean_days).powi(power);
        let shares = times.by_period()?.data.load()?.cells().iter().map(share).collect();
        let shares = Plan::from(Values::new(times.shape(), shares)).cast(self.dtype().float())?;
        Ok(Some(Variable::new(times.dims.clone(), shares)?.into()))
    }
}
