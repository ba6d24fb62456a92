//! A [`Store`] as `zarrs` reads one.

use std::sync::Arc;

use zarrs::storage::byte_range::{ByteRange, ByteRangeIterator};
use zarrs::storage::{MaybeBytes, MaybeBytesIterator, ReadableStorageTraits, StorageError, StoreKey};

use crate::base::Error;
use crate::storage::Store;

/// The array at `path` is its root, since `zarrs` refuses some names that zarr-python writes, such as `__values`.
pub struct Adapter {
    pub store: Arc<dyn Store>,
    pub path: String,
}

fn failure(cause: Error) -> StorageError {
    StorageError::Other(cause.to_string())
}

impl ReadableStorageTraits for Adapter {
    fn get(&self, key: &StoreKey) -> Result<MaybeBytes, StorageError> {
        self.store.get(&super::key(&self.path, key.as_str())).map_err(failure)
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
        let found = self.store.get_ranges(&super::key(&self.path, key.as_str()), &spans).map_err(failure)?;
        Ok(found.map(|parts| Box::new(parts.into_iter().map(Ok)) as _))
    }

    fn size_key(&self, key: &StoreKey) -> Result<Option<u64>, StorageError> {
        Ok(self.store.stat(&super::key(&self.path, key.as_str())).map_err(failure)?.map(|stat| stat.size))
    }

    fn supports_get_partial(&self) -> bool {
        true
    }
}
