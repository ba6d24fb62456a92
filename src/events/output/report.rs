//! The table that a run makes, and the events that have no row in it. Rows wait in a scratch file.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::column_units::SeenUnits;
use super::provenance::metadata;
use crate::base::scratch::Spool;
use crate::base::{Error, Result, Within};
use crate::events::config::{Column, Config, LEADING_COLUMNS};
use crate::events::input::Cell;
use crate::events::measure::{Detail, Row, Units};
use crate::field::{Attr, Attrs, DType, Dataset, Name, Scalar, Values, Variable};
use crate::io::table::{self, Append, Table, TableFormat};
use crate::io::{Reach, Uri};

const ROWS_PER_BATCH: usize = 1024;

#[derive(Debug, Serialize, Deserialize)]
struct Line {
    /// The key, the steps, and the attributes.
    cells: Vec<Cell>,
    detail: Option<Box<Detail>>,
}

/// The rows and failures of a run so far, by their events' places.
pub struct Outcomes {
    columns: Vec<Column>,
    /// Whether an event that fails gets a row with no steps and no values.
    keeps_failed: bool,
    lines: Spool<Line>,
    units: SeenUnits,
    failures: BTreeMap<usize, Error>,
}

/// What a run of a [`Pipeline`](crate::Pipeline) gives.
#[derive(Debug)]
pub struct Report {
    pub(super) columns: Vec<Column>,
    pub(super) units: Vec<Units>,
    lines: Spool<Line>,
    rows: usize,
    /// For each column, one cell of each kind that it has. They give every batch of rows the types of the whole table.
    kinds: Vec<Vec<Scalar>>,
    failures: Vec<Error>,
}

impl Outcomes {
    pub fn new(columns: &[Column], keeps_failed: bool) -> Self {
        let units = SeenUnits::new(columns.len());
        Self { columns: columns.to_vec(), keeps_failed, units, lines: Spool::default(), failures: BTreeMap::new() }
    }

    pub fn has(&self, nth: usize) -> bool {
        self.lines.has(nth) || self.failures.contains_key(&nth)
    }

    pub fn put(&mut self, nth: usize, key: Scalar, outcome: Result<Row>) -> Result<()> {
        let row = match outcome {
            Ok(row) => row,
            Err(failure) => {
                self.failures.insert(nth, failure);
                if !self.keeps_failed {
                    return Ok(());
                }
                let values = vec![Scalar::MISSING; self.columns.len()];
                Row { steps: 0, values, units: Vec::new(), detail: None, inputs: None }
            }
        };
        self.units.add(&row.units);
        let cells = [key, Scalar::Int(row.steps as i64)].iter().chain(&row.values).map(Cell::of).collect();
        self.lines.put(nth, &Line { cells, detail: row.detail })
    }

    pub fn report(self) -> Result<Report> {
        let Self { columns, lines, units, failures, .. } = self;
        let mut rows = 0;
        let mut kinds = vec![Vec::new(); LEADING_COLUMNS.len() + columns.len()];
        let kind = |cell: &Scalar| (cell.dtype(), cell.is_missing());
        for line in lines.iter() {
            rows += 1;
            for (cell, known) in line?.cells.iter().zip(&mut kinds) {
                let cell = cell.value()?;
                if !known.iter().any(|it| kind(it) == kind(&cell)) {
                    known.push(cell);
                }
            }
        }
        Ok(Report {
            units: units.settled(&columns),
            columns,
            lines,
            rows,
            kinds,
            failures: failures.into_values().collect(),
        })
    }
}

impl Report {
    /// One error for each event that failed. Each names its event.
    pub fn failures(&self) -> &[Error] {
        &self.failures
    }

    /// The table, with one variable for each column, along `event_key`.
    pub fn to_dataset(&self) -> Result<Dataset> {
        let dim = Name::from(LEADING_COLUMNS[0]);
        let variable = |(name, values): (String, Values)| {
            let nth = self.columns.iter().position(|column| column.name == name);
            let units = nth.and_then(|nth| self.units[nth].of_value.clone());
            let attrs = Attrs::from_iter(units.map(|units| ("units".to_owned(), Attr::Text(units))));
            Ok((name.into(), Variable::along(&dim, values)?.with_attrs(attrs)))
        };
        let mut columns = self.table()?.columns.into_iter().map(variable);
        let keys = columns.by_ref().take(1).collect::<Result<_>>()?;
        Dataset::new(columns.collect::<Result<_>>()?, keys, Arc::default())
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn schema(&self) -> Result<Vec<(String, DType)>> {
        Ok(self.table_of(&[])?.schema())
    }

    /// All rows at once.
    pub(crate) fn table(&self) -> Result<Table> {
        self.table_of(&self.lines.iter().collect::<Result<Vec<_>>>()?)
    }

    pub(crate) fn append_rows(&self, append: &mut Append) -> Result<()> {
        self.each_batch(|table, _| append(table))
    }

    pub(crate) fn write_table(&self, config: &Config, uri: &Uri, format: TableFormat, reach: &Reach) -> Result<()> {
        let metadata = metadata(config, self.columns.iter().zip(self.units.iter().map(|units| &units.of_value)))?;
        table::write_described(uri, reach, format, &self.schema()?, &metadata, |append| self.append_rows(append))
    }

    /// The attribute `column` of the event at the place `nth`, if that has a row.
    pub(crate) fn value(&self, nth: usize, column: usize) -> Result<Option<Scalar>> {
        self.lines.has(nth).then(|| self.lines.get(nth)?.cells[LEADING_COLUMNS.len() + column].value()).transpose()
    }

    /// Gives `take` the next rows, and what else is kept of each.
    pub(super) fn each_batch(&self, mut take: impl FnMut(&Table, &[Option<&Detail>]) -> Result<()>) -> Result<()> {
        let mut lines = self.lines.iter().peekable();
        while lines.peek().is_some() {
            let batch = lines.by_ref().take(ROWS_PER_BATCH).collect::<Result<Vec<_>>>()?;
            take(&self.table_of(&batch)?, &Vec::from_iter(batch.iter().map(|line| line.detail.as_deref())))?;
        }
        Ok(())
    }

    pub(super) fn details(&self) -> impl Iterator<Item = Result<Box<Detail>>> {
        self.lines.iter().filter_map(|line| line.map(|line| line.detail).transpose())
    }

    fn table_of(&self, lines: &[Line]) -> Result<Table> {
        let leading = LEADING_COLUMNS.into_iter().zip([DType::Text, DType::Int]);
        let headings = leading.chain(self.columns.iter().map(|column| (column.name.as_str(), column.blank)));
        let column = |(nth, (name, blank)): (usize, (&str, DType))| {
            let kinds = &self.kinds[nth];
            if kinds.iter().all(Scalar::is_missing) {
                return Ok((name.to_owned(), Values::blank(blank, &[lines.len()])?));
            }
            let cells = kinds.iter().cloned().map(Ok).chain(lines.iter().map(|line| line.cells[nth].value()));
            let values = column_of(cells.collect::<Result<_>>()?).within(|| format!("attribute `{name}`"))?;
            Ok((name.to_owned(), values.take(&[(kinds.len()..values.len()).collect()])))
        };
        Ok(Table { columns: headings.enumerate().map(column).collect::<Result<_>>()? })
    }
}

/// One event may have text, as its key or from a reducer, and another a number. Nothing is lost to that: all become text.
fn column_of(cells: Vec<Scalar>) -> Result<Values> {
    Values::from_scalars(&[cells.len()], &cells).or_else(|_| {
        let text = |cell: &Scalar| Scalar::Text(if cell.is_missing() { "".into() } else { cell.to_string().into() });
        Values::from_scalars(&[cells.len()], &cells.iter().map(text).collect::<Vec<_>>())
    })
}
