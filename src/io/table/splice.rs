//! One Parquet file from the row groups of others. A column is decoded only if its type or codec changes.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use parquet::basic::Compression;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, ColumnWriterImpl};
use parquet::data_type::DataType;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, Type, TypePtr};

use super::Column;
use super::parquet::column_type;
use crate::base::{Error, ErrorKind, Result, bail, budget, error, pool};

const ROWS_AT_ONCE: usize = 1 << 16;

/// Some row groups of a local file, or all.
pub struct Piece {
    pub path: PathBuf,
    pub groups: Option<Range<usize>>,
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    error!("it cannot be read as Parquet: {cause}").of_kind(ErrorKind::Damaged)
}

fn open(path: &Path) -> Result<SerializedFileReader<File>> {
    pool::distrusting(|| SerializedFileReader::new(File::open(path)?).map_err(unreadable))
}

/// Its rows, and its row groups.
pub fn size_of(path: &Path) -> Result<(u64, usize)> {
    let file = open(path)?;
    Ok((file.metadata().file_metadata().num_rows() as u64, file.num_row_groups()))
}

fn copy_cells<A: DataType, B: DataType>(
    mut from: ColumnReaderImpl<A>,
    to: &mut ColumnWriterImpl<B>,
    convert: impl Fn(A::T) -> Result<B::T>,
) -> Result<()> {
    loop {
        budget::checkpoint()?;
        let (mut defined, mut repeated, mut cells) = (Vec::new(), Vec::new(), Vec::new());
        let (rows, ..) =
            from.read_records(ROWS_AT_ONCE, Some(&mut defined), Some(&mut repeated), &mut cells).map_err(unreadable)?;
        if rows == 0 {
            return Ok(());
        }
        let cells = cells.into_iter().map(&convert).collect::<Result<Vec<_>>>()?;
        let [defined, repeated] = [&defined, &repeated].map(|levels| (!levels.is_empty()).then_some(&levels[..]));
        to.write_batch(&cells, defined, repeated).map_err(Error::new)?;
    }
}

fn copy_column(from: ColumnReader, to: &mut ColumnWriter) -> Result<()> {
    use {ColumnReader as R, ColumnWriter as W};
    let exactly = |whole: i64| match whole as f64 as i128 == whole.into() {
        true => Ok(whole as f64),
        false => Err(error!("{whole} has too many digits to lie among floats")),
    };
    fn only_nulls<T>(_: f64) -> Result<T> {
        bail!("internal error: a column of numbers is given another type")
    }
    match (from, to) {
        (R::BoolColumnReader(from), W::BoolColumnWriter(to)) => copy_cells(from, to, Ok),
        (R::Int32ColumnReader(from), W::Int32ColumnWriter(to)) => copy_cells(from, to, Ok),
        (R::Int64ColumnReader(from), W::Int64ColumnWriter(to)) => copy_cells(from, to, Ok),
        (R::Int96ColumnReader(from), W::Int96ColumnWriter(to)) => copy_cells(from, to, Ok),
        (R::FloatColumnReader(from), W::FloatColumnWriter(to)) => copy_cells(from, to, Ok),
        (R::DoubleColumnReader(from), W::DoubleColumnWriter(to)) => copy_cells(from, to, Ok),
        (R::ByteArrayColumnReader(from), W::ByteArrayColumnWriter(to)) => copy_cells(from, to, Ok),
        (R::FixedLenByteArrayColumnReader(from), W::FixedLenByteArrayColumnWriter(to)) => copy_cells(from, to, Ok),
        (R::Int64ColumnReader(from), W::DoubleColumnWriter(to)) => copy_cells(from, to, exactly),
        (R::FloatColumnReader(from), W::DoubleColumnWriter(to)) => copy_cells(from, to, |cell| Ok(cell.into())),
        (R::DoubleColumnReader(from), W::BoolColumnWriter(to)) => copy_cells(from, to, only_nulls),
        (R::DoubleColumnReader(from), W::Int64ColumnWriter(to)) => copy_cells(from, to, only_nulls),
        (R::DoubleColumnReader(from), W::FloatColumnWriter(to)) => copy_cells(from, to, only_nulls),
        (R::DoubleColumnReader(from), W::ByteArrayColumnWriter(to)) => copy_cells(from, to, only_nulls),
        _ => bail!("internal error: a column is given a type that cannot hold it"),
    }
}

pub struct Splicer<W: Write + Send> {
    file: SerializedFileWriter<W>,
    codec: Compression,
    /// Whether every column is decoded, and so checked.
    decodes: bool,
}

impl<W: Write + Send> Splicer<W> {
    fn new(output: W, schema: TypePtr, codec: Compression, notes: Option<Vec<KeyValue>>) -> Result<Self> {
        let properties = WriterProperties::builder().set_compression(codec).set_key_value_metadata(notes).build();
        let file = SerializedFileWriter::new(output, schema, properties.into()).map_err(Error::new)?;
        Ok(Self { file, codec, decodes: false })
    }

    /// For files that all have the columns of the one at `first`. `codec` is zstd, snappy or uncompressed.
    pub fn like(first: &Path, output: W, codec: &str) -> Result<Self> {
        let codecs = [
            ("zstd", Compression::ZSTD(Default::default())),
            ("snappy", Compression::SNAPPY),
            ("uncompressed", Compression::UNCOMPRESSED),
        ];
        let found = codecs.iter().find(|(name, _)| name.eq_ignore_ascii_case(codec.trim()));
        let (_, codec) = found.ok_or_else(|| crate::base::unknown("codec", codec, codecs.map(|(name, _)| name)))?;
        let file = open(first)?;
        let about = file.metadata().file_metadata();
        // pandas notes the length of its index there, which would no longer hold.
        let notes = about.key_value_metadata().map(|all| all.iter().filter(|it| it.key != "pandas").cloned().collect());
        Ok(Self { decodes: true, ..Self::new(output, about.schema_descr().root_schema_ptr(), *codec, notes)? })
    }

    pub fn add(&mut self, Piece { path, groups }: &Piece) -> Result<()> {
        let (file, bytes) = (open(path)?, File::open(path)?);
        let (theirs, ours) =
            (file.metadata().file_metadata().schema_descr(), self.file.schema_descr().columns().to_vec());
        let place_of = |own: &ColumnDescPtr| theirs.columns().iter().position(|other| own.path() == other.path());
        let places =
            ours.iter().map(place_of).collect::<Option<Vec<usize>>>().filter(|all| all.len() == theirs.num_columns());
        let is_alike =
            |places: &Vec<usize>| !self.decodes || ours.iter().zip(places).all(|(own, at)| *own == theirs.column(*at));
        let places = places
            .filter(is_alike)
            .ok_or_else(|| error!("it has other columns than the first file, or other types"))?;
        for nth in groups.clone().unwrap_or(0..file.num_row_groups()) {
            let from = file.get_row_group(nth).map_err(unreadable)?;
            let mut to = self.file.next_row_group().map_err(Error::new)?;
            for (own, &at) in ours.iter().zip(&places) {
                let metadata = from.metadata().column(at).clone();
                if !self.decodes && metadata.column_descr() == &**own && metadata.compression() == self.codec {
                    let (bytes_written, rows_written) =
                        (metadata.compressed_size() as u64, from.metadata().num_rows() as u64);
                    let as_it_is = ColumnCloseResult {
                        bytes_written,
                        rows_written,
                        metadata,
                        bloom_filter: None,
                        column_index: None,
                        offset_index: None,
                    };
                    to.append_column(&bytes, as_it_is).map_err(Error::new)?;
                    continue;
                }
                let mut column =
                    to.next_column().map_err(Error::new)?.ok_or_else(|| error!("internal error: a column too many"))?;
                pool::distrusting(|| copy_column(from.get_column_reader(at).map_err(unreadable)?, column.untyped()))
                    .map_err(|failure| failure.within(format_args!("column `{}`", own.name())))?;
                column.close().map_err(Error::new)?;
            }
            to.close().map_err(Error::new)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.file.into_inner().map_err(Error::new)?.flush()?)
    }
}

/// Writes the rows of `pieces` under these `columns`, which hold them all.
pub fn with_columns(pieces: &[Piece], columns: &[Column], output: File) -> Result<()> {
    let fields = columns.iter().map(|column| column_type(&column.name, column.kind.dtype())).collect::<Result<_>>()?;
    let schema = Type::group_type_builder("schema").with_fields(fields).build().map_err(Error::new)?;
    let mut splicer = Splicer::new(BufWriter::new(output), schema.into(), Compression::SNAPPY, None)?;
    pieces.iter().try_for_each(|piece| splicer.add(piece))?;
    splicer.finish()
}

/// Decodes all of a file.
pub fn check(path: &Path) -> Result<()> {
    Splicer::like(path, std::io::sink(), "uncompressed")?.add(&Piece { path: path.to_owned(), groups: None })
}
