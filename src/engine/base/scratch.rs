//! Scratch files, for what would otherwise grow in memory.

use std::fs::File;
use std::marker::PhantomData;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Result, bail, error};

/// A spool that is smaller than this never needs a file.
const HELD_BYTES: usize = 1 << 20;

pub fn scratch_failure(cause: std::io::Error) -> Error {
    error!("cannot use a scratch file in {}: {cause}", std::env::temp_dir().display())
        .help("set TMPDIR to a folder that you can write to, and that has room")
}

/// Numbered records, which come in any order. Memory holds only where each one is.
#[derive(Debug)]
pub struct Spool<T> {
    /// An empty range is a number that has no record.
    places: Vec<Range<u64>>,
    file: Option<File>,
    /// The length of the file, which `latest` continues.
    written: u64,
    latest: Vec<u8>,
    records: PhantomData<fn() -> T>,
}

impl<T> Default for Spool<T> {
    fn default() -> Self {
        Self { places: Vec::new(), file: None, written: 0, latest: Vec::new(), records: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn has(&self, nth: usize) -> bool {
        self.places.get(nth).is_some_and(|place| !place.is_empty())
    }

    /// Takes the place of any earlier record `nth`.
    pub fn put(&mut self, nth: usize, record: &T) -> Result<()> {
        if self.latest.len() >= HELD_BYTES {
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok).map_err(scratch_failure)?;
            self.file.insert(file).write_all_at(&self.latest, self.written).map_err(scratch_failure)?;
            self.written += self.latest.len() as u64;
            self.latest.clear();
        }
        let start = self.written + self.latest.len() as u64;
        postcard::to_io(record, &mut self.latest).map_err(Error::new)?;
        self.places.resize(self.places.len().max(nth + 1), 0..0);
        self.places[nth] = start..self.written + self.latest.len() as u64;
        Ok(())
    }

    pub fn get(&self, nth: usize) -> Result<T> {
        let Some(&Range { start, end }) = self.places.get(nth).filter(|place| !place.is_empty()) else {
            bail!("internal error: a scratch file has no record {nth}");
        };
        let mut bytes = vec![0; (end - start) as usize];
        match &self.file {
            Some(file) if start < self.written => file.read_exact_at(&mut bytes, start).map_err(scratch_failure)?,
            _ => bytes.copy_from_slice(&self.latest[(start - self.written) as usize..(end - self.written) as usize]),
        }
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
        let record = |nth: usize| (format!("{nth:0width$}", width = nth % 2000), [f64::INFINITY, nth as f64]);
        let mut spool = Spool::default();
        spool.put(7, &record(0)).unwrap();
        (0..5000)
            .map(|nth| nth * 7 % 5000)
            .filter(|nth| *nth != 3)
            .for_each(|nth| spool.put(nth, &record(nth)).unwrap());

        assert!(spool.written > 0 && spool.latest.len() < 2 * HELD_BYTES);
        assert!(!spool.has(3) && spool.get(3).is_err() && spool.get(5000).is_err());
        assert!(spool.iter().map(Result::unwrap).eq((0..5000).filter(|nth| *nth != 3).map(record)));
    }
}
