//! Parquet: typed columns, with null for a missing value.

use std::io::Write;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::{Metadata, Schema, Table};
use crate::array::time::{Calendar, NOT_A_TIME};
use crate::base::{Error, Result, bail};
use crate::field::{DType, Values};

/// Batches are held until they have this many cells, and then written as one row group.
const GROUP_CELLS: usize = 1 << 21;

pub struct Writer<W: Write + Send> {
    file: SerializedFileWriter<W>,
    held: Vec<Table>,
    held_cells: usize,
}

/// A timestamp is Gregorian, so times of other calendars are written as text.
pub fn is_timestamp(calendar: Calendar) -> bool {
    matches!(calendar, Calendar::Standard | Calendar::ProlepticGregorian)
}

pub fn column_type(name: &str, dtype: DType) -> Result<Arc<Type>> {
    let of = |physical| Type::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
    let column = match dtype {
        DType::Bool => of(Physical::BOOLEAN),
        DType::Int => of(Physical::INT64),
        DType::F32 => of(Physical::FLOAT),
        DType::F64 => of(Physical::DOUBLE),
        DType::Time(calendar) if is_timestamp(calendar) => {
            of(Physical::INT64).with_logical_type(Some(LogicalType::timestamp(false, TimeUnit::MICROS)))
        }
        DType::Time(_) | DType::Text => of(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)),
    };
    Ok(Arc::new(column.build().map_err(Error::new)?))
}

fn write_cells<D: DataType>(column: &mut ColumnWriterImpl<D>, cells: impl Iterator<Item = Option<D::T>>) -> Result<()> {
    let mut present = Vec::new();
    let mut levels = Vec::new();
    for cell in cells {
        levels.push(i16::from(cell.is_some()));
        present.extend(cell);
    }
    column.write_batch(&present, Some(&levels), None).map_err(Error::new)?;
    Ok(())
}

fn write_values(column: &mut ColumnWriter, values: &Values) -> Result<()> {
    match column {
        ColumnWriter::BoolColumnWriter(column) => write_cells(column, values.cells::<bool>().iter().copied().map(Some)),
        ColumnWriter::Int64ColumnWriter(column) => {
            let is_present = |cell: &i64| *cell != NOT_A_TIME || values.dtype() == DType::Int;
            write_cells(column, values.cells::<i64>().iter().map(|&cell| Some(cell).filter(is_present)))
        }
        ColumnWriter::FloatColumnWriter(column) => {
            write_cells(column, values.cells::<f32>().iter().map(|&cell| (!cell.is_nan()).then_some(cell)))
        }
        ColumnWriter::DoubleColumnWriter(column) => {
            write_cells(column, values.cells::<f64>().iter().map(|&cell| (!cell.is_nan()).then_some(cell)))
        }
        ColumnWriter::ByteArrayColumnWriter(column) => write_cells(
            column,
            values.scalars().map(|cell| {
                // Missing text is empty.
                let text = if cell.is_missing() { String::new() } else { cell.to_string() };
                (!text.is_empty()).then(|| ByteArray::from(text.into_bytes()))
            }),
        ),
        _ => bail!("Parquet has no column for {} values", values.dtype()),
    }
}

impl<W: Write + Send> Writer<W> {
    pub fn new(output: W, schema: &Schema, metadata: &Metadata) -> Result<Self> {
        let columns = schema.iter().map(|(name, dtype)| column_type(name, *dtype)).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("schema").with_fields(columns).build().map_err(Error::new)?;
        let entries = Vec::from_iter(metadata.iter().map(|(key, text)| KeyValue::new(key.clone(), text.clone())));
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(Some(entries).filter(|entries| !entries.is_empty()))
            .build();
        Ok(Self {
            file: SerializedFileWriter::new(output, schema.into(), properties.into()).map_err(Error::new)?,
            held: Vec::new(),
            held_cells: 0,
        })
    }

    pub fn append(&mut self, batch: &Table) -> Result<()> {
        self.held_cells += batch.rows() * batch.columns.len();
        self.held.push(batch.clone());
        if self.held_cells >= GROUP_CELLS { self.write_group() } else { Ok(()) }
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group().map_err(Error::new)?;
        let mut nth = 0;
        while let Some(mut column) = group.next_column().map_err(Error::new)? {
            self.held.iter().try_for_each(|batch| write_values(column.untyped(), &batch.columns[nth].1))?;
            column.close().map_err(Error::new)?;
            nth += 1;
        }
        group.close().map_err(Error::new)?;
        (self.held, self.held_cells) = (Vec::new(), 0);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        if self.held_cells > 0 {
            self.write_group()?;
        }
        self.file.close().map_err(Error::new)?;
        Ok(())
    }
}
