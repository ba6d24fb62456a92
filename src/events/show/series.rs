//! Each step's values, as a long table.

use crate::base::{Result, error};
use crate::events::report::{LEADING_COLUMNS, Report};
use crate::field::time::Calendar;
use crate::field::{DType, Scalar, Values};
use crate::io::table::{self, Table, TableFormat};
use crate::io::{Reach, Uri};

const EVENTS_PER_BATCH: usize = 1024;

impl Report {
    /// Gives the number of rows. The columns are the key, the time, and each attribute that has values by step.
    pub(crate) fn write_series(&self, uri: &Uri, format: TableFormat, reach: &Reach) -> Result<usize> {
        let keys = self.keys();
        let events: Vec<_> =
            keys.iter().zip(self.rows()).filter_map(|(key, row)| Some((key, row.detail.as_deref()?))).collect();
        let stepped: Vec<usize> =
            (0..self.columns.len()).filter(|&nth| events.iter().any(|(_, it)| !it.series[nth].is_empty())).collect();
        if stepped.iter().any(|&nth| self.columns[nth].name == "time") {
            return Err(error!("the series have a column `time` of their own").help("give the attribute another name"));
        }
        let calendar = events.first().map_or(Calendar::Standard, |(_, detail)| detail.time(0).calendar());
        let mut schema = vec![
            (LEADING_COLUMNS[0].to_owned(), keys.first().map_or(DType::Text, Scalar::dtype)),
            ("time".to_owned(), DType::Time(calendar)),
        ];
        schema.extend(stepped.iter().map(|&nth| (self.columns[nth].name.clone(), DType::F64)));
        table::write(uri, reach, format, &schema, |append| {
            for batch in events.chunks(EVENTS_PER_BATCH) {
                let steps = || {
                    batch.iter().flat_map(|&(key, detail)| (0..detail.times.len()).map(move |step| (key, detail, step)))
                };
                let keys: Vec<Scalar> = steps().map(|(key, ..)| key.clone()).collect();
                let times = steps()
                    .map(|(_, it, step)| Ok(it.time(it.times[step]).in_calendar(calendar)?.micros()))
                    .collect::<Result<_>>()?;
                let values = |nth: &usize| {
                    Values::vector(
                        steps()
                            .map(|(_, it, step)| it.series[*nth].get(step).copied().flatten().unwrap_or(f64::NAN))
                            .collect(),
                    )
                };
                let leading =
                    [Values::from_scalars(&[keys.len()], &keys)?, Values::times(&[keys.len()], times, calendar)];
                let columns = schema
                    .iter()
                    .map(|(name, _)| name.clone())
                    .zip(leading.into_iter().chain(stepped.iter().map(values)));
                if !keys.is_empty() {
                    append(&Table { columns: columns.collect() })?;
                }
            }
            Ok(())
        })?;
        Ok(events.iter().map(|(_, detail)| detail.times.len()).sum())
    }
}
