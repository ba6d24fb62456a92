//! The table of tracks: chains of objects through time. It grows with the record, so most of it lies in a scratch file.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::base::{Result, error};
use crate::field::plan::scratch_failure;

const PAGE: usize = 1 << 10;
/// 6 MB.
const PAGES_HELD: usize = 256;

/// A track's fields. Tracks are numbered from 1 as they start, and 0 is none.
#[derive(Clone, Copy)]
pub enum Slot {
    /// An earlier track that it has joined, or itself.
    Joined,
    /// The positions of its first and last step.
    First,
    Last,
    SplitFrom,
    MergedInto,
    Label,
}

type Track = [u32; 6];

#[derive(Default)]
pub struct Tracks {
    pub count: u32,
    pages: Vec<Option<Box<[Track]>>>,
    /// The pages in memory, oldest first.
    held: VecDeque<usize>,
    scratch: Option<File>,
}

impl Tracks {
    #[cold]
    fn bring_in(&mut self, page: usize) -> std::io::Result<Box<[Track]>> {
        let (offset, mut tracks) =
            (|page: usize| (page * PAGE * size_of::<Track>()) as u64, vec![Track::default(); PAGE]);
        if self.held.len() == PAGES_HELD
            && let Some(oldest) = self.held.pop_front()
        {
            let file = self.scratch.take().map_or_else(tempfile::tempfile, Ok)?;
            let leaving = self.pages[oldest].take().unwrap_or_default();
            self.scratch.insert(file).write_all_at(bytemuck::cast_slice(&leaving), offset(oldest))?;
        }
        match &self.scratch {
            Some(file) if page < self.pages.len() => {
                file.read_exact_at(bytemuck::cast_slice_mut(&mut tracks), offset(page))?
            }
            _ => self.pages.resize(self.pages.len().max(page + 1), None),
        }
        self.held.push_back(page);
        Ok(tracks.into())
    }

    pub fn at(&mut self, track: u32, slot: Slot) -> Result<&mut u32> {
        let (page, nth) = (track as usize / PAGE, track as usize % PAGE);
        if self.pages.get(page).is_none_or(Option::is_none) {
            self.pages[page] = Some(self.bring_in(page).map_err(scratch_failure)?);
        }
        Ok(&mut self.pages[page].get_or_insert_default()[nth][slot as usize])
    }

    pub fn start(&mut self, position: u32) -> Result<u32> {
        self.count = self.count.checked_add(1).ok_or_else(|| error!("there are over {} objects", u32::MAX))?;
        for (slot, value) in [(Slot::Joined, self.count), (Slot::First, position), (Slot::Last, position)] {
            *self.at(self.count, slot)? = value;
        }
        Ok(self.count)
    }

    /// The earliest of the tracks that are joined with this one.
    pub fn root(&mut self, mut track: u32) -> Result<u32> {
        loop {
            let joined = *self.at(track, Slot::Joined)?;
            if joined == track {
                return Ok(track);
            }
            let beyond = *self.at(joined, Slot::Joined)?;
            *self.at(track, Slot::Joined)? = beyond;
            track = beyond;
        }
    }

    pub fn join(&mut self, a: u32, b: u32) -> Result<u32> {
        let (a, b) = (self.root(a)?, self.root(b)?);
        *self.at(a.max(b), Slot::Joined)? = a.min(b);
        Ok(a.min(b))
    }

    /// Labels the tracks that last `min_steps`, and gives how many those are.
    pub fn label(&mut self, min_steps: usize) -> Result<u32> {
        let mut labels = 0;
        for track in 1..=self.count {
            let (joined, first, last) =
                (*self.at(track, Slot::Joined)?, *self.at(track, Slot::First)?, *self.at(track, Slot::Last)?);
            *self.at(track, Slot::Label)? = match joined == track {
                false => *self.at(joined, Slot::Label)?,
                true if ((last - first) as usize + 1) < min_steps => 0,
                true => {
                    labels += 1;
                    labels
                }
            };
        }
        Ok(labels)
    }
}
