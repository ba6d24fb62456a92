//! The table that a run makes, and the events that have no row in it.

use std::sync::Arc;

use super::attributes::Column;
use super::show::Detail;
use crate::base::{Context, Error, Result};
use crate::field::{Dataset, Name, Scalar, Values, Variable};
use crate::io::table::Table;

pub const LEADING_COLUMNS: [&str; 2] = ["event_key", "timesteps_processed"];

/// One event's attributes.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub steps: usize,
    pub values: Vec<Scalar>,
    pub detail: Option<Box<Detail>>,
}

/// What a run of a [`Pipeline`](super::Pipeline) gives.
#[derive(Debug)]
pub struct Report {
    pub(super) columns: Vec<Column>,
    /// In the order of the events. One that failed has no row.
    outcomes: Vec<(Scalar, Option<Row>)>,
    failures: Vec<Error>,
}

impl Report {
    pub(crate) fn new(columns: &[Column], outcomes: impl Iterator<Item = (Scalar, Result<Row>)>) -> Self {
        let mut failures = Vec::new();
        let outcomes =
            outcomes.map(|(key, outcome)| (key, outcome.map_err(|failure| failures.push(failure)).ok())).collect();
        Self { columns: columns.to_vec(), outcomes, failures }
    }

    /// Gives each event that failed a row with no steps and no values.
    pub(crate) fn keep_failed(&mut self) {
        let empty = Row { steps: 0, values: vec![Scalar::MISSING; self.columns.len()], detail: None };
        self.outcomes.iter_mut().for_each(|(_, row)| _ = row.get_or_insert_with(|| empty.clone()));
    }

    /// One error for each event that failed. Each names its event.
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

    pub(super) fn rows(&self) -> impl Iterator<Item = &Row> {
        self.outcomes.iter().filter_map(|(_, row)| row.as_ref())
    }

    /// Those of the rows: all numbers, or all text.
    pub(super) fn keys(&self) -> Vec<Scalar> {
        let keys = || self.outcomes.iter().filter(|(_, row)| row.is_some()).map(|(key, _)| key);
        let numbered = keys().all(|key| matches!(key, Scalar::Int(_)));
        keys()
            .map(|key| {
                if numbered || matches!(key, Scalar::Text(_)) {
                    key.clone()
                } else {
                    Scalar::Text(key.to_string().into())
                }
            })
            .collect()
    }

    pub(crate) fn table(&self) -> Result<Table> {
        let steps = Values::vector(self.rows().map(|row| row.steps as i64).collect());
        let leading = LEADING_COLUMNS.map(str::to_owned).into_iter().zip([column_of(self.keys())?, steps]).map(Ok);
        let column = |(nth, Column { name, blank }): (usize, &Column)| {
            let cells: Vec<Scalar> = self.rows().map(|row| row.values[nth].clone()).collect();
            let values = if cells.iter().all(Scalar::is_missing) {
                Values::blank(*blank, &[cells.len()])
            } else {
                column_of(cells)
            };
            Ok((name.clone(), values.within(|| format!("attribute `{name}`"))?))
        };
        Ok(Table { columns: leading.chain(self.columns.iter().enumerate().map(column)).collect::<Result<_>>()? })
    }
}

/// A reducer may give text for one event and a number for another. No result is lost to that: all become text.
fn column_of(cells: Vec<Scalar>) -> Result<Values> {
    Values::from_scalars(&[cells.len()], &cells).or_else(|_| {
        let text = |cell: &Scalar| Scalar::Text(if cell.is_missing() { "".into() } else { cell.to_string().into() });
        Values::from_scalars(&[cells.len()], &cells.iter().map(text).collect::<Vec<_>>())
    })
}
