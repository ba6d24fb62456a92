//! The table of tracks: chains of objects through time.

use std::hint::select_unpredictable;

use super::column::Column;
use crate::base::{Result, error};

/// Tracks are numbered from 1 as they start, and 0 is none. A column that no rule needs costs nothing.
#[derive(Default)]
pub struct Tracks {
    pub count: u32,
    /// How far before it the track is that it has joined, or 0.
    joined: Column,
    /// The positions of its first and last step.
    pub first: Column,
    pub last: Column,
    pub split_from: Column,
    pub merged_into: Column,
    pub labels: Column,
}

impl Tracks {
    /// Fails unless there are numbers for `more`.
    pub fn check_room(&self, more: usize) -> Result<()> {
        let fits = u32::try_from(self.count as usize + more);
        fits.map(drop).map_err(|_| error!("there are over {} objects", u32::MAX))
    }

    pub fn start(&mut self) -> Result<u32> {
        self.check_room(1)?;
        self.count += 1;
        Ok(self.count)
    }

    #[inline(always)]
    fn joined_by(&mut self, track: u32) -> Result<u32> {
        Ok(track - self.joined.get(track)?)
    }

    /// The earliest of the tracks that are joined with this one.
    #[inline(always)]
    pub fn root(&mut self, mut track: u32) -> Result<u32> {
        let mut joined = self.joined_by(track)?;
        loop {
            let beyond = self.joined_by(joined)?;
            if beyond == joined {
                return Ok(joined);
            }
            self.joined.set(track, track - beyond)?;
            (track, joined) = (joined, beyond);
        }
    }

    #[inline(always)]
    pub fn join(&mut self, a: u32, b: u32) -> Result<u32> {
        let a = self.root(a)?;
        let b = self.root(b)?;
        self.joined.set(a.max(b), a.abs_diff(b))?;
        Ok(a.min(b))
    }

    /// Labels the tracks that last `min_steps`, and gives how many those are.
    pub fn label(&mut self, min_steps: usize) -> Result<u32> {
        let mut labels = 0;
        for track in 1..=self.count {
            let joined = self.joined_by(track)?;
            let is_first = joined == track;
            let lasts = min_steps <= 1
                || is_first && (self.last.get(track)? - self.first.get(track)?) as usize + 1 >= min_steps;
            labels += u32::from(is_first && lasts);
            // Its own label is still 0.
            let inherited = self.labels.get(joined)?;
            self.labels.set(track, select_unpredictable(is_first && lasts, labels, inherited))?;
        }
        Ok(labels)
    }
}
