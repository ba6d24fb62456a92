//! Each step's values, as a long table.

use super::report::Report;
use crate::array::time::Calendar;
use crate::base::{Result, error};
use crate::field::{DType, Scalar, Values};
use crate::io::table::{self, Table, TableFormat};
use crate::io::{Reach, Uri};

impl Report {
    /// Gives the number of rows. The columns are the key, the time, and each attribute that has values by step.
    pub(crate) fn write_series(&self, uri: &Uri, format: TableFormat, reach: &Reach) -> Result<usize> {
        let mut has_steps = vec![false; self.columns.len()];
        let mut calendar = None;
        let mut rows = 0;
        for detail in self.details() {
            let detail = detail?;
            has_steps.iter_mut().zip(&detail.series).for_each(|(has_steps, own)| *has_steps |= !own.is_empty());
            calendar.get_or_insert(detail.time(0).calendar());
            rows += detail.times.len();
        }
        let stepped: Vec<usize> = (0..self.columns.len()).filter(|&nth| has_steps[nth]).collect();
        if stepped.iter().any(|&nth| self.columns[nth].name == "time") {
            return Err(error!("the series have a column `time` of their own").help("give the attribute another name"));
        }
        let calendar = calendar.unwrap_or(Calendar::Standard);
        let mut schema = vec![self.schema()?.remove(0), ("time".to_owned(), DType::Time(calendar))];
        schema.extend(stepped.iter().map(|&nth| (self.columns[nth].name.clone(), DType::F64)));
        table::write(uri, reach, format, &schema, |append| {
            self.each_batch(|table, details| {
                let steps = || {
                    let events = details.iter().enumerate().filter_map(|(row, detail)| Some((row, (*detail)?)));
                    events.flat_map(|(row, detail)| (0..detail.times.len()).map(move |step| (row, detail, step)))
                };
                let keys: Vec<Scalar> = steps().map(|(row, ..)| table.columns[0].1.get(row)).collect();
                let times = steps()
                    .map(|(_, it, step)| Ok(it.time(it.times[step]).in_calendar(calendar)?.micros()))
                    .collect::<Result<_>>()?;
                let values = |nth: &usize| {
                    Values::vector(
                        steps()
                            .map(|(_, it, step)| it.series[*nth].get(step).map_or(f64::NAN, |value| value.0))
                            .collect(),
                    )
                };
                let leading =
                    [Values::from_scalars(&[keys.len()], &keys)?, Values::times(&[keys.len()], times, calendar)];
                let columns = schema
                    .iter()
                    .map(|(name, _)| name.clone())
                    .zip(leading.into_iter().chain(stepped.iter().map(values)));
                if keys.is_empty() { Ok(()) } else { append(&Table { columns: columns.collect() }) }
            })
        })?;
        Ok(rows)
    }
}
