//! The table that a run makes, and the events that have no row in it.

use std::sync::Arc;

use crate::base::{Context, Error, Result};
use crate::field::{Dataset, Name, Scalar, Values, Variable};
use crate::io::table::Table;

pub const LEADING_COLUMNS: [&str; 2] = ["event_key", "timesteps_processed"];

/// One event's attributes.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub steps: usize,
    pub values: Vec<Scalar>,
}

/// What a run of a [`Pipeline`](super::Pipeline) gives.
#[derive(Debug)]
pub struct Report {
    attributes: Vec<String>,
    /// In the order of the events.
    rows: Vec<(Scalar, Row)>,
    failures: Vec<Error>,
}

impl Report {
    pub(crate) fn new<'a>(
        attributes: impl Iterator<Item = &'a str>,
        outcomes: impl Iterator<Item = (Scalar, Result<Row>)>,
    ) -> Self {
        let mut report =
            Self { attributes: attributes.map(str::to_owned).collect(), rows: Vec::new(), failures: Vec::new() };
        for (key, outcome) in outcomes {
            match outcome {
                Ok(row) => report.rows.push((key, row)),
                Err(failure) => report.failures.push(failure),
            }
        }
        report
    }

    /// One error for each event that has no row. Each names its event.
    pub fn failures(&self) -> &[Error] {
        &self.failures
    }

    /// The table, with one variable for each column, along `event_key`.
    pub fn to_dataset(&self) -> Result<Dataset> {
        let dim = Name::from(LEADING_COLUMNS[0]);
        let mut columns =
            self.table()?.columns.into_iter().map(|(name, values)| Ok((name.into(), Variable::along(&dim, values)?)));
        let keys = columns.by_ref().take(1).collect::<Result<_>>()?;
        Dataset::new(columns.collect::<Result<_>>()?, keys, Arc::default())
    }

    pub(crate) fn table(&self) -> Result<Table> {
        let numbered = self.rows.iter().all(|(key, _)| matches!(key, Scalar::Int(_)));
        let cell = |column: usize, (key, row): &(Scalar, Row)| match column {
            0 if numbered => key.clone(),
            0 => Scalar::Text(key.to_string().into()),
            1 => Scalar::Int(row.steps as i64),
            _ => row.values[column - 2].clone(),
        };
        let column = |(nth, name): (usize, &str)| {
            let cells: Vec<Scalar> = self.rows.iter().map(|row| cell(nth, row)).collect();
            Ok((name.to_owned(), column_of(cells).within(|| format!("attribute `{name}`"))?))
        };
        let names = LEADING_COLUMNS.into_iter().chain(self.attributes.iter().map(String::as_str));
        Ok(Table { columns: names.enumerate().map(column).collect::<Result<_>>()? })
    }
}

/// A reducer may give text for one event and a number for another. No result is lost to that: all become text.
fn column_of(cells: Vec<Scalar>) -> Result<Values> {
    Values::from_scalars(&[cells.len()], &cells).or_else(|_| {
        let text = |cell: &Scalar| Scalar::Text(if cell.is_missing() { "".into() } else { cell.to_string().into() });
        Values::from_scalars(&[cells.len()], &cells.iter().map(text).collect::<Vec<_>>())
    })
}
