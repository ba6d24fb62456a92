//! A [`Store`] as `zarrs` reads one.

use std::sync::Arc;

use zarrs::storage::byte_range::{ByteRange, ByteRangeIterator};
use zarrs::storage::{MaybeBytes, MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey};

use crate::base::Error;
use crate::storage::Store;

pub struct Adapter(pub Arc<dyn Store>);

fn failure(cause: Error) -> StorageError {
    StorageError::Other(cause.to_string())
}

impl ReadableStorageTraits for Adapter {
    fn get(&self, key: &StoreKey) -> Result<MaybeBytes, StorageError> {
        self.0.get(key.as_str()).map_err(failure)
    }

    fn get_partial_many<'a>(
        &'a self,
        key: &StoreKey,
        ranges: ByteRangeIterator<'a>,
    ) -> Result<MaybeBytesIterator<'a>, StorageError> {
        let mut spans = Vec::new();
        for range in ranges {
            spans.push(match range {
                ByteRange::FromStart(start, Some(length)) => start..start.saturating_add(length),
                open_ended => {
                    let Some(size) = self.size_key(key)? else { return Ok(None) };
                    match open_ended {
                        ByteRange::Suffix(length) => size.saturating_sub(length)..size,
                        ByteRange::FromStart(start, _) => start..size,
                    }
                }
            });
        }
        let found = self.0.get_ranges(key.as_str(), &spans).map_err(failure)?;
        Ok(found.map(|parts| Box::new(parts.into_iter().map(Ok)) as _))
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        Ok(self.0.stat(key.as_str()).map_err(failure)?.map(|stat| stat.size))
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}
