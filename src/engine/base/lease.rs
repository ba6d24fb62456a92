//! The one memory pool. Work in flight and every cache lease their bytes from it.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// Blocks, events and objects that workers have in hand, and results that wait for their turn.
    Work,
    /// Results that are read again later. What is refused goes to a scratch file.
    Kept,
    /// Decoded chunks.
    Chunks,
    /// What was fetched from a network, or computed by a stream, before it is read.
    Fetched,
}

impl Purpose {
    /// The most that it may take, so that none starves the others.
    fn share_of(self, limit: usize) -> usize {
        match self {
            Self::Work => limit / 2,
            Self::Kept => limit / 16,
            Self::Chunks | Self::Fetched => limit / 4,
        }
    }
}

#[derive(Debug)]
pub struct MemoryPool {
    limit: usize,
    /// By purpose.
    leased: Mutex<[usize; 4]>,
}

impl MemoryPool {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, leased: Mutex::default() })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The last quarter of the limit is left for the program itself, and for what the allocator keeps.
    pub fn leasable(&self) -> usize {
        self.limit / 4 * 3
    }

    pub fn room_for(&self, purpose: Purpose) -> usize {
        purpose.share_of(self.limit)
    }
}

/// Bytes of the pool, which go back when this is dropped.
#[derive(Debug)]
pub struct Lease {
    pool: Arc<MemoryPool>,
    purpose: Purpose,
    bytes: usize,
}

impl Lease {
    pub(super) fn new(pool: Arc<MemoryPool>, purpose: Purpose) -> Self {
        Self { pool, purpose, bytes: 0 }
    }

    /// Holds `bytes` from now on, if the pool has room. Shrinking always succeeds.
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        let mut leased = self.pool.leased.lock();
        let more = bytes.saturating_sub(self.bytes);
        let fits_share = leased[self.purpose as usize].saturating_add(more) <= self.pool.room_for(self.purpose);
        let fits_pool = leased.iter().sum::<usize>().saturating_add(more) <= self.pool.leasable();
        let is_granted = more == 0 || fits_share && fits_pool;
        if is_granted {
            leased[self.purpose as usize] = leased[self.purpose as usize] - self.bytes + bytes;
            self.bytes = bytes;
        }
        is_granted
    }

    /// Holds `bytes` even past the limit: for the one piece of work without which nothing would go on.
    pub fn resize(&mut self, bytes: usize) {
        let mut leased = self.pool.leased.lock();
        leased[self.purpose as usize] = leased[self.purpose as usize] - self.bytes + bytes;
        self.bytes = bytes;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_purposes_draw_on_one_pool() {
        let pool = MemoryPool::new(160);
        let lease = |purpose| Lease::new(pool.clone(), purpose);
        let mut work = lease(Purpose::Work);
        let mut chunks = lease(Purpose::Chunks);
        let mut kept = lease(Purpose::Kept);

        assert!(!work.try_resize(81) && work.try_resize(80));
        assert!(chunks.try_resize(40));
        assert!(!kept.try_resize(1));
        drop(chunks);
        assert!(kept.try_resize(10) && !lease(Purpose::Kept).try_resize(1));
    }
}
