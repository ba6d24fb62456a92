//! Tables, written batch by batch as CSV or Parquet.

mod column;
mod csv;
mod long;
mod parquet;
pub mod splice;

pub use column::{Column, Kind};
pub use long::{columns, write_dataset};

use std::io::{BufWriter, Write};

use super::{Reach, Uri};
use crate::base::{Result, bail};
use crate::field::{DType, Values};

/// Named columns of equal length. A column's cells are taken in C order, whatever its shape.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub columns: Vec<(String, Values)>,
}

/// The name and type of each column.
pub type Schema = [(String, DType)];

/// Keys and texts that describe a table. Only Parquet has a place for them.
pub type Metadata = [(String, String)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFormat {
    Csv,
    Parquet,
}

impl TableFormat {
    /// The format that a suffix such as [`Uri::suffix`] stands for.
    pub fn from_suffix(suffix: &str) -> Option<Self> {
        match suffix {
            "csv" => Some(Self::Csv),
            "parquet" | "pq" => Some(Self::Parquet),
            _ => None,
        }
    }
}

/// Takes the next rows of a table.
pub type Append<'a> = dyn FnMut(&Table) -> Result<()> + 'a;

impl Table {
    pub fn schema(&self) -> Vec<(String, DType)> {
        self.columns.iter().map(|(name, values)| (name.clone(), values.dtype())).collect()
    }

    pub fn to_csv(&self) -> Result<String> {
        let mut text = Vec::new();
        write_to(&mut text, TableFormat::Csv, &self.schema(), |append| append(self))?;
        String::from_utf8(text).map_err(crate::base::Error::new)
    }

    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |(_, values)| values.len())
    }

    /// Writes this table as the whole file.
    pub fn write(&self, uri: &Uri, reach: &Reach, format: TableFormat) -> Result<()> {
        write(uri, reach, format, &self.schema(), |append| append(self))
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        if self.schema() != schema || self.columns.iter().any(|(_, values)| values.len() != self.rows()) {
            bail!("a batch of rows does not have the table's columns");
        }
        Ok(())
    }
}

/// Writes the batches that `produce` appends. The file appears only if all goes well.
pub fn write(
    uri: &Uri,
    reach: &Reach,
    format: TableFormat,
    schema: &Schema,
    produce: impl FnOnce(&mut Append) -> Result<()>,
) -> Result<()> {
    write_described(uri, reach, format, schema, &[], produce)
}

/// The same, with `metadata`.
pub fn write_described(
    uri: &Uri,
    reach: &Reach,
    format: TableFormat,
    schema: &Schema,
    metadata: &Metadata,
    produce: impl FnOnce(&mut Append) -> Result<()>,
) -> Result<()> {
    reach.write_file(uri, |draft| encode(&mut draft.file, format, schema, metadata, produce))
}

/// Like [`write`], to a stream such as stdout.
pub fn write_to(
    output: &mut (dyn Write + Send),
    format: TableFormat,
    schema: &Schema,
    produce: impl FnOnce(&mut Append) -> Result<()>,
) -> Result<()> {
    encode(output, format, schema, &[], produce)
}

fn encode(
    output: &mut (dyn Write + Send),
    format: TableFormat,
    schema: &Schema,
    metadata: &Metadata,
    produce: impl FnOnce(&mut Append) -> Result<()>,
) -> Result<()> {
    let mut output = BufWriter::new(output);
    match format {
        TableFormat::Csv => {
            let mut writer = csv::Writer::new(&mut output, schema)?;
            produce(&mut |batch| batch.check(schema).and_then(|()| writer.append(batch)))?;
            writer.finish()?;
        }
        TableFormat::Parquet => {
            let mut writer = parquet::Writer::new(&mut output, schema, metadata)?;
            produce(&mut |batch| batch.check(schema).and_then(|()| writer.append(batch)))?;
            writer.finish()?;
        }
    }
    Ok(output.flush()?)
}
