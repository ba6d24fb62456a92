//! Each step's values, as a long table.

use super::provenance::metadata;
use super::report::Report;
use crate::array::time::Calendar;
use crate::base::{Result, error};
use crate::events::config::Config;
use crate::events::measure::Detail;
use crate::field::{DType, Scalar, Values};
use crate::io::table::{self, Table, TableFormat};
use crate::io::{Reach, Uri};

impl Report {
    /// Gives the number of rows. The columns are the key, the time, and each attribute that has values by step.
    pub(crate) fn write_series(&self, config: &Config, uri: &Uri, format: TableFormat, reach: &Reach) -> Result<usize> {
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
        let metadata = metadata(config, stepped.iter().map(|&nth| (&self.columns[nth], &self.units[nth].of_steps)))?;
        table::write_described(uri, reach, format, &schema, &metadata, |append| {
            self.each_batch(|table, details| {
                let steps = steps_of(details);
                if steps.is_empty() {
                    return Ok(());
                }
                let names = schema.iter().map(|(name, _)| name.clone());
                append(&Table { columns: names.zip(columns_of(&steps, table, &stepped, calendar)?).collect() })
            })
        })?;
        Ok(rows)
    }
}

/// One step of one event.
struct SeriesRow<'a> {
    /// The event's place in its batch of the table.
    event: usize,
    detail: &'a Detail,
    step: usize,
}

fn steps_of<'a>(details: &[Option<&'a Detail>]) -> Vec<SeriesRow<'a>> {
    let mut rows = Vec::new();
    for (event, detail) in details.iter().enumerate() {
        let Some(detail) = detail else { continue };
        rows.extend((0..detail.times.len()).map(|step| SeriesRow { event, detail, step }));
    }
    rows
}

/// The keys, the times, and the values of each of `attributes`.
fn columns_of(rows: &[SeriesRow], table: &Table, attributes: &[usize], calendar: Calendar) -> Result<Vec<Values>> {
    let (_, event_keys) = &table.columns[0];
    let keys: Vec<Scalar> = rows.iter().map(|row| event_keys.get(row.event)).collect();
    let mut times = Vec::new();
    for SeriesRow { detail, step, .. } in rows {
        times.push(detail.time(detail.times[*step]).in_calendar(calendar)?.micros());
    }
    let shape = [rows.len()];
    let mut columns = vec![Values::from_scalars(&shape, &keys)?, Values::times(&shape, times, calendar)];
    for &attribute in attributes {
        let value = |row: &SeriesRow| row.detail.series[attribute].get(row.step).map_or(f64::NAN, |value| value.0);
        columns.push(Values::vector(rows.iter().map(value).collect()));
    }
    Ok(columns)
}
