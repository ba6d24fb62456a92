//! The buffer of a chunk that is done with, for the next one that this thread decodes. A new one would be zeroed first.

use std::cell::Cell;

use crate::raw::Chunk;

/// A larger one is not worth its memory.
const LARGEST: usize = 256 << 10;

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// `len` bytes that may hold anything.
pub fn buffer(len: usize) -> Vec<u8> {
    let mut spare = SPARE.take();
    if spare.capacity() != len {
        return vec![0; len];
    }
    spare.resize(len, 0);
    spare
}

pub fn recycle(chunk: Chunk) {
    if let Chunk::Plain(bytes) | Chunk::Shuffled(bytes) = chunk
        && bytes.capacity() <= LARGEST
    {
        SPARE.set(bytes);
    }
}
