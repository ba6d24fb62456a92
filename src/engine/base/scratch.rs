//! Scratch files, for what would otherwise grow in memory.

use std::fs::File;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::unix::FileExt;
use super::{Error, Result, bail, error};

/// A tape that is shorter than this never needs a file.
const HELD_BYTES: usize = 1 << 20;

pub(super) fn scratch_failure(cause: std::io::Error) -> Error {
    error!("cannot use a scratch file in {}: {cause}", std::env::temp_dir().display())
        .help("set TMPDIR to a folder that you can write to, and that has room")
}

/// A file without a name, which is made at the first write. Many threads may use it at once.
#[derive(Debug, Default)]
pub struct Scratch {
    file: OnceLock<Result<File>>,
    /// Where the next `append` goes.
    end: AtomicU64,
}

impl Scratch {
    fn file(&self) -> Result<&File> {
        self.file.get_or_init(|| tempfile::tempfile().map_err(scratch_failure)).as_ref().map_err(Error::clone)
    }

    /// Gives the offset of `bytes`.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let offset = self.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.write_at(offset, bytes)?;
        Ok(offset)
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file()?.write_all_at(bytes, offset).map_err(scratch_failure)
    }

    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.file()?.read_exact_at(into, offset).map_err(scratch_failure)
    }
}

/// Bytes that are added in small pieces. The latest are in memory, and the rest in a scratch file.
#[derive(Debug, Default)]
pub struct Tape {
    scratch: Scratch,
    /// The length of the file, which `latest` continues.
    written: u64,
    latest: Vec<u8>,
}

impl Tape {
    /// Gives the offset of `piece`.
    pub fn push(&mut self, piece: &[u8]) -> Result<u64> {
        let is_long = piece.len() >= HELD_BYTES / 16 && self.written > 0;
        if is_long || self.latest.len() >= HELD_BYTES {
            self.scratch.write_at(self.written, &self.latest)?;
            self.written += self.latest.len() as u64;
            self.latest.clear();
        }
        let offset = self.written + self.latest.len() as u64;
        if is_long {
            self.scratch.write_at(offset, piece)?;
            self.written += piece.len() as u64;
        } else {
            self.latest.extend_from_slice(piece);
        }
        Ok(offset)
    }

    /// Fills `into` from within one piece.
    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let Some(inside) = offset.checked_sub(self.written) else { return self.scratch.read_at(offset, into) };
        into.copy_from_slice(&self.latest[inside as usize..][..into.len()]);
        Ok(())
    }
}

/// Numbered records, which come in any order. Memory holds only where each one is.
#[derive(Debug)]
pub struct Spool<T> {
    /// An empty range is a number that has no record.
    places: Vec<Range<u64>>,
    tape: Tape,
    records: PhantomData<fn() -> T>,
}

impl<T> Default for Spool<T> {
    fn default() -> Self {
        Self { places: Vec::new(), tape: Tape::default(), records: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn has(&self, nth: usize) -> bool {
        self.places.get(nth).is_some_and(|place| !place.is_empty())
    }

    /// Takes the place of any earlier record `nth`.
    pub fn put(&mut self, nth: usize, record: &T) -> Result<()> {
        let bytes = postcard::to_stdvec(record).map_err(Error::new)?;
        let start = self.tape.push(&bytes)?;
        self.places.resize(self.places.len().max(nth + 1), 0..0);
        self.places[nth] = start..start + bytes.len() as u64;
        Ok(())
    }

    pub fn get(&self, nth: usize) -> Result<T> {
        let Some(&Range { start, end }) = self.places.get(nth).filter(|place| !place.is_empty()) else {
            bail!("internal error: a scratch file has no record {nth}");
        };
        let mut bytes = vec![0; (end - start) as usize];
        self.tape.read_at(start, &mut bytes)?;
        postcard::from_bytes(&bytes).map_err(|cause| error!("internal error: record {nth} of a scratch file: {cause}"))
    }

    /// In the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = Result<T>> {
        (0..self.places.len()).filter(|&nth| self.has(nth)).map(|nth| self.get(nth))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_from_the_file_and_from_memory() {
        let record = |nth: usize| {
            (
                format!("{nth:0width$}", width = if nth.is_multiple_of(99) { 65_535 } else { nth % 2000 }),
                [f64::INFINITY, nth as f64],
            )
        };
        let mut spool = Spool::default();
        spool.put(7, &record(0)).unwrap();
        (0..5000)
            .map(|nth| nth * 7 % 5000)
            .filter(|nth| *nth != 3)
            .for_each(|nth| spool.put(nth, &record(nth)).unwrap());

        assert!(spool.tape.written > 0 && spool.tape.latest.len() < 2 * HELD_BYTES);
        assert!(!spool.has(3) && spool.get(3).is_err() && spool.get(5000).is_err());
        assert!(spool.iter().map(Result::unwrap).eq((0..5000).filter(|nth| *nth != 3).map(record)));
    }
}
