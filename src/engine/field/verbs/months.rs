//! Months differ in length, so a unit such as `mm/month` does not convert by one factor.

use std::sync::Arc;

use crate::array::time::{Calendar, DAY, DatePart, Time};
use crate::array::{DType, Values};
use crate::base::Result;
use crate::field::model::axis::{Role, find_coord};
use crate::field::model::units::conversion;
use crate::field::model::{Field, Variable};
use crate::plan::Plan;

const CALENDAR: &str = "calendar";

impl Variable {
    /// For the months of a climatology of such `times`, where their lengths are not the usual ones.
    pub(in crate::field) fn note_calendar_of_months(&mut self, times: DType) {
        if let DType::Time(calendar @ (Calendar::NoLeap | Calendar::AllLeap | Calendar::Day360)) = times {
            Arc::make_mut(&mut self.attrs).insert(CALENDAR.to_owned(), calendar.to_string().as_str().into());
        }
    }
}

impl Field {
    /// For each step, its month over the mean month, to the `power`. `None` unless the steps are months.
    pub(super) fn month_lengths(&self, power: i32) -> Result<Option<Field>> {
        if power == 0 {
            return Ok(None);
        }
        let (mean_days, _) = conversion("month", "day")?;
        let on = |coord: &Variable, days: Vec<f64>| {
            let shares = days.into_iter().map(|days| (days / mean_days).powi(power)).collect();
            let shares = Plan::from(Values::new(coord.shape(), shares)).cast(self.dtype().float())?;
            Ok(Some(Variable::new(coord.dims.clone(), shares)?.into()))
        };
        let Some((_, times)) = find_coord(&self.coords, Role::Time) else {
            let Some(months) = self.coords.get("month").filter(|it| it.dtype() == DType::Int) else { return Ok(None) };
            let calendar = months.text_attr(CALENDAR).map_or(Ok(Calendar::Standard), str::parse)?;
            let days =
                |&month: &i64| (2001..=2004).map(|year| calendar.last_day(year, month) as f64).sum::<f64>() / 4.0;
            return on(months, months.data.load()?.cells().iter().map(days).collect());
        };
        let DType::Time(calendar) = times.dtype() else { return Ok(None) };
        let lengths: Vec<i64> = match times.period_lengths()? {
            Some(lengths) => lengths,
            None => {
                let all = times.uncut().data.load()?;
                all.cells::<i64>().windows(2).map(|pair| pair[1].saturating_sub(pair[0]).saturating_abs()).collect()
            }
        };
        if lengths.into_iter().min().is_some_and(|shortest| !(27 * DAY..=32 * DAY).contains(&shortest)) {
            return Ok(None);
        }
        let days = |&micros: &i64| Time::new(micros, calendar).part(DatePart::DaysInMonth) as f64;
        on(times, times.by_period()?.data.load()?.cells().iter().map(days).collect())
    }
}
