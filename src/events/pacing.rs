//! How many remote events are under way at once. They mostly wait, so small ones go many at a time. Large ones would
//! only take more memory, and push each other's chunks out of the cache.

use futures::executor::block_on;
use tokio::sync::Semaphore;

use super::input::Mask;
use crate::base::context::{cores, room_for};
use crate::base::lease::Purpose;
use crate::base::{Result, pool};

/// So many small events are measured at once for each worker.
const TURNS_PER_WORKER: usize = 6;
/// An event counts as one small one for each so many cells in all steps of its mask, up to the most below.
const CELLS_PER_TURN: usize = 1 << 13;
const MOST_TURNS_EACH: usize = 3;
/// Opening takes many round trips and less memory, so this many times as many events are open.
const OPENED_AHEAD: usize = 3;
/// About what one event that is being measured may take, with those that are opened ahead of it.
const BYTES_PER_TURN: usize = 96 << 20;
/// The events whose masks stand for all.
const SAMPLED: usize = 5;

pub struct Pacing {
    turns: usize,
    free: Semaphore,
}

impl Pacing {
    pub fn new() -> Self {
        let workers = pool::threads().min(cores()).clamp(2, 4);
        let turns = (TURNS_PER_WORKER * workers).min(room_for(Purpose::Work) / BYTES_PER_TURN).max(1);
        Self { turns, free: Semaphore::new(turns) }
    }

    fn turns_of(&self, mask: &Mask) -> usize {
        // Under a tight limit on memory, the turns are few already.
        let most = (self.turns / 4).clamp(1, MOST_TURNS_EACH);
        (mask.field.data().cells() / CELLS_PER_TURN).clamp(1, most)
    }

    /// How many of `count` events are open at once. Each has a thread, and what that keeps is most of the cost.
    pub fn most_open(&self, count: usize, mask_of: impl Fn(usize) -> Result<Mask> + Sync) -> Result<usize> {
        let for_small_ones = OPENED_AHEAD * self.turns;
        if count <= for_small_ones {
            return Ok(for_small_ones);
        }
        let sample: [usize; SAMPLED] = std::array::from_fn(|nth| nth * count / SAMPLED);
        // A mask that cannot be read is reported with its event.
        let mut turns = pool::map_waiting(&sample, |nth| Ok(mask_of(*nth).map_or(1, |mask| self.turns_of(&mask))))?;
        turns.sort_unstable();
        Ok(for_small_ones / turns[SAMPLED / 2])
    }

    /// Waits until the event of `mask` may hold values. It counts until the result is dropped.
    pub fn measuring(&self, mask: &Mask) -> impl Sized {
        block_on(self.free.acquire_many(self.turns_of(mask) as u32))
    }
}
