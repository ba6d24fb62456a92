//! CSV: floats in the fewest digits that read back the same, and nothing for a missing value.

use std::fmt::Write as _;
use std::io::Write;

use super::{Schema, Table};
use crate::base::{Error, Result};
use crate::field::{Scalar, Values};

pub struct Writer<W: Write>(csv::Writer<W>);

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn push_text(cell: &mut String, text: &str) {
    let starts_like_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if starts_like_formula && !text.parse::<f64>().is_ok_and(f64::is_finite) {
        cell.push('\'');
    }
    cell.push_str(text);
}

fn push_cell(cell: &mut String, values: &Values, row: usize) -> std::fmt::Result {
    match (values.get(row), values) {
        (scalar, _) if scalar.is_missing() => Ok(()),
        (_, Values::F32(_)) => write!(cell, "{:?}", values.cells::<f32>()[row]),
        (Scalar::Text(text), _) => {
            push_text(cell, &text);
            Ok(())
        }
        (scalar, _) => write!(cell, "{scalar}"),
    }
}

impl<W: Write> Writer<W> {
    pub fn new(output: W, schema: &Schema) -> Result<Self> {
        let heading = |(name, _): &(String, _)| {
            let mut cell = String::new();
            push_text(&mut cell, name);
            cell
        };
        let mut writer = csv::Writer::from_writer(output);
        writer.write_record(schema.iter().map(heading)).map_err(Error::new)?;
        Ok(Self(writer))
    }

    pub fn append(&mut self, batch: &Table) -> Result<()> {
        let mut cell = String::new();
        for row in 0..batch.rows() {
            for (_, values) in &batch.columns {
                cell.clear();
                push_cell(&mut cell, values, row).map_err(Error::new)?;
                self.0.write_field(&cell).map_err(Error::new)?;
            }
            self.0.write_record(None::<&[u8]>).map_err(Error::new)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.0.flush()?)
    }
}
