//! References in Parquet. Each array has a row for every chunk, in C order, in files of one length.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use bytes::Bytes;
use lru::LruCache;
use parking_lot::Mutex;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};

use super::kerchunk::Reference;
use super::range_at;
use crate::base::{Result, Within, bail, budget, error, pool};
use crate::storage::Store;
use crate::zarr::{Metadata, json};

/// fsspec writes 10,000, and VirtualiZarr 100,000.
const MOST_ROWS: usize = 10_000_000;
const FILES_KEPT: NonZeroUsize = NonZeroUsize::new(8).unwrap();

type Rows = Arc<[Option<Reference>]>;

pub struct Tables {
    store: Arc<dyn Store>,
    rows: usize,
    /// By array, its chunks along each axis.
    counts: HashMap<String, Vec<usize>>,
    read: Mutex<LruCache<String, Rows>>,
}

fn reference_in(row: &Row, last_path: &mut Arc<str>) -> Result<Option<Reference>> {
    let cell = |name: &str| row.get_column_iter().find(|(own, _)| *own == name).map(|(_, cell)| cell);
    let number = |name| match cell(name) {
        Some(Field::Long(number)) if *number >= 0 => Ok(*number as u64),
        _ => Err(error!("a reference has no `{name}`")),
    };
    Ok(match (cell("raw"), cell("path")) {
        (Some(Field::Bytes(raw)), _) => Some(Reference::Inline(Bytes::copy_from_slice(raw.data()))),
        (_, Some(Field::Str(path))) if !path.is_empty() => {
            if **last_path != **path {
                *last_path = path.as_str().into();
            }
            let range = range_at(number("offset")?, number("size")?)?;
            Some(Reference::Target(last_path.clone(), Some(range).filter(|range| range.end > 0)))
        }
        (_, Some(_)) => None,
        (_, None) => bail!("it has no column `path`"),
    })
}

fn rows_in(bytes: Bytes, most: usize) -> Result<Rows> {
    let unreadable = |cause| error!("it cannot be read as Parquet: {cause}");
    let file = SerializedFileReader::new(bytes).map_err(unreadable)?;
    let unpacked = file.metadata().row_groups().iter().fold(0, |sum, it| it.total_byte_size().saturating_add(sum));
    budget::reserve(unpacked as usize)?;
    let mut last_path = Arc::from("");
    let each = |row: Result<Row, _>| {
        budget::checkpoint().and_then(|()| reference_in(&row.map_err(unreadable)?, &mut last_path))
    };
    file.get_row_iter(None).map_err(unreadable)?.take(most).map(each).collect()
}

impl Tables {
    pub fn new(store: Arc<dyn Store>, rows: usize, documents: &[(&String, String)]) -> Result<Self> {
        if !(1..=MOST_ROWS).contains(&rows) {
            bail!("its record_size must be from 1 to {MOST_ROWS}");
        }
        let arrays = documents.iter().filter_map(|(key, text)| Some((key.strip_suffix("/.zarray")?, text)));
        let counts =
            arrays.map(|(path, text)| Ok((path.to_owned(), Metadata(json::parse(text.as_bytes())?).counts()?)));
        Ok(Self { store, rows, counts: counts.collect::<Result<_>>()?, read: LruCache::new(FILES_KEPT).into() })
    }

    /// The array, and the number of the chunk.
    fn chunk_under<'a>(&self, key: &'a str) -> Option<(&'a str, usize)> {
        let (counts, end) = key.match_indices('/').find_map(|(at, _)| Some((self.counts.get(&key[..at])?, at)))?;
        let position =
            key[end + 1..].split(['.', '/']).map(|at| at.parse::<usize>().ok()).collect::<Option<Vec<_>>>()?;
        let step = |number: usize, (at, count): (&usize, &usize)| number.checked_mul(*count)?.checked_add(*at);
        Some((&key[..end], position.iter().zip(counts).try_fold(0, step)?))
    }

    pub fn find(&self, key: &str) -> Result<Option<Reference>> {
        let Some((array, number)) = self.chunk_under(key) else { return Ok(None) };
        let name = format!("{array}/refs.{}.parq", number / self.rows);
        let load = || {
            let bytes = self.store.get(&name)?.ok_or_else(|| error!("this part of the references is not there"))?;
            pool::distrusting(|| rows_in(bytes, self.rows))
        };
        let rows =
            self.read.lock().try_get_or_insert(name.clone(), load).within(|| self.store.uri().join(&name))?.clone();
        Ok(rows.get(number % self.rows).cloned().flatten())
    }
}
