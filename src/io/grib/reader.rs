//! The few bytes of each message that describe it, in as few requests as will do.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::base::Result;
use crate::storage::{ByteSource, check_within};

/// This holds the sections of most messages, up to their values.
const USUAL_BLOCK: u64 = 1 << 10;
/// A request takes about as long as this many bytes do.
const LARGE_BLOCK: u64 = 512 << 10;
/// Where messages are shorter than this, a remote file is quicker read whole.
const SHORT_MESSAGE: u64 = 16 << 10;

pub struct Reader {
    pub file: Arc<dyn ByteSource>,
    /// By their offsets.
    blocks: Mutex<BTreeMap<u64, Vec<u8>>>,
    block_bytes: u64,
}

impl Reader {
    pub fn new(file: Arc<dyn ByteSource>) -> Self {
        Self { file, blocks: Mutex::default(), block_bytes: USUAL_BLOCK }
    }

    pub fn bytes(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        check_within(self.file.size(), offset, length)?;
        let part =
            |start: u64, block: &[u8]| Some(block.get((offset - start) as usize..)?.get(..length as usize)?.into());
        let held = self.blocks.lock().range(..=offset).next_back().and_then(|(start, block)| part(*start, block));
        if let Some(bytes) = held {
            return Ok(bytes);
        }
        let mut block = vec![0; length.max(self.block_bytes).min(self.file.size() - offset) as usize];
        self.file.read_at(offset, &mut block)?;
        let bytes = block[..length as usize].to_vec();
        self.blocks.lock().insert(offset, block);
        Ok(bytes)
    }

    /// Nothing before `end` is needed again. The message that ends there had this `length`.
    pub fn pass(&mut self, end: u64, length: u64) {
        let blocks = self.blocks.get_mut();
        while blocks.first_key_value().is_some_and(|(start, block)| start + block.len() as u64 <= end) {
            blocks.pop_first();
        }
        self.block_bytes = if self.file.is_remote() && length < SHORT_MESSAGE { LARGE_BLOCK } else { USUAL_BLOCK };
    }
}
