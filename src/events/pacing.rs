//! How many remote events are under way at once. They mostly wait, so small ones go many at a time. Large ones would
//! only take more memory, and push each other's chunks out of the cache.

use std::sync::atomic::{AtomicU32, Ordering};

use futures::executor::block_on;
use tokio::sync::Semaphore;

use super::measure::Opened;
use crate::base::context::{cores, room_for};
use crate::base::lease::Purpose;
use crate::base::pool;

/// So many small events are measured at once for each worker.
const TURNS_PER_WORKER: usize = 6;
/// An event counts as one small one for each so many cells in all steps of its mask, up to the most below.
const CELLS_PER_TURN: usize = 1 << 13;
const MOST_TURNS_EACH: usize = 3;
/// Opening takes many round trips and less memory, so this many times as many events are open.
const OPENED_AHEAD: usize = 3;
/// About what one event that is being measured may take, with those that are opened ahead of it.
const BYTES_PER_TURN: usize = 96 << 20;

pub struct Pacing {
    turns: usize,
    measuring: Semaphore,
    open: Semaphore,
    /// The turns of the event that was opened last. The next is taken to be like it.
    latest: AtomicU32,
}

impl Pacing {
    pub fn new() -> Self {
        let workers = pool::threads().min(cores()).clamp(2, 4);
        let turns = (TURNS_PER_WORKER * workers).min(room_for(Purpose::Work) / BYTES_PER_TURN).max(1);
        let latest = AtomicU32::new(Self::most_each(turns));
        Self { turns, measuring: Semaphore::new(turns), open: Semaphore::new(OPENED_AHEAD * turns), latest }
    }

    /// Under a tight limit on memory, the turns are few already.
    fn most_each(turns: usize) -> u32 {
        (turns / 4).clamp(1, MOST_TURNS_EACH) as u32
    }

    fn turns_of(&self, event: &Opened) -> u32 {
        let cells = event.groups[0].mask.field.data().cells();
        (cells / CELLS_PER_TURN).clamp(1, Self::most_each(self.turns) as usize) as u32
    }

    pub fn most_open(&self) -> usize {
        OPENED_AHEAD * self.turns
    }

    /// Waits until one more event may be opened. It counts until the result is dropped.
    pub fn opening(&self) -> impl Sized {
        block_on(self.open.acquire_many(self.latest.load(Ordering::Relaxed)))
    }

    pub fn note(&self, event: &Opened) {
        self.latest.store(self.turns_of(event), Ordering::Relaxed);
    }

    /// Waits until `event` may hold values. It counts until the result is dropped.
    pub fn measuring(&self, event: &Opened) -> impl Sized {
        block_on(self.measuring.acquire_many(self.turns_of(event)))
    }
}
