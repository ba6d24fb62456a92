//! The table of tracks: chains of objects through time. It grows with the record, so most of it lies in a scratch file.

use crate::base::scratch::Scratch;
use crate::base::{Result, error};

/// Small, since one long-lived track keeps its whole page in use.
const PAGE: usize = 1 << 8;
/// 9 MB.
const PAGES_HELD: usize = 1500;
const ABSENT: u16 = u16::MAX;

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

struct Page {
    number: usize,
    tracks: [Track; PAGE],
    is_changed: bool,
    /// Since the hand last passed.
    is_used: bool,
}

#[derive(Default)]
pub struct Tracks {
    pub count: u32,
    held: Vec<Page>,
    /// Where in `held` each page is.
    places: Vec<u16>,
    /// Goes round `held`, to find a page that has not been used for one round.
    hand: usize,
    scratch: Scratch,
}

impl Tracks {
    #[cold]
    fn bring_in(&mut self, number: usize) -> Result<u16> {
        let offset = |number: usize| (number * size_of::<[Track; PAGE]>()) as u64;
        let new =
            Page { number, tracks: [Track::default(); PAGE], is_changed: number >= self.places.len(), is_used: true };
        self.places.resize(self.places.len().max(number + 1), ABSENT);
        if self.held.len() < PAGES_HELD {
            self.held.push(new);
            self.places[number] = self.held.len() as u16 - 1;
            return Ok(self.places[number]);
        }
        while std::mem::take(&mut self.held[self.hand].is_used) {
            self.hand = (self.hand + 1) % PAGES_HELD;
        }
        let page = &mut self.held[self.hand];
        if page.is_changed {
            self.scratch.write_at(offset(page.number), bytemuck::cast_slice(&page.tracks))?;
        }
        self.places[page.number] = ABSENT;
        *page = new;
        if !page.is_changed {
            self.scratch.read_at(offset(number), bytemuck::cast_slice_mut(&mut page.tracks))?;
        }
        self.places[number] = self.hand as u16;
        Ok(self.places[number])
    }

    #[inline]
    fn page(&mut self, track: u32) -> Result<&mut Page> {
        let place = match self.places.get(track as usize / PAGE) {
            None | Some(&ABSENT) => self.bring_in(track as usize / PAGE)?,
            Some(place) => *place,
        };
        let page = &mut self.held[usize::from(place)];
        page.is_used = true;
        Ok(page)
    }

    #[inline]
    pub fn get(&mut self, track: u32, slot: Slot) -> Result<u32> {
        Ok(self.page(track)?.tracks[track as usize % PAGE][slot as usize])
    }

    #[inline]
    pub fn set(&mut self, track: u32, slot: Slot, value: u32) -> Result<()> {
        let page = self.page(track)?;
        page.tracks[track as usize % PAGE][slot as usize] = value;
        page.is_changed = true;
        Ok(())
    }

    pub fn start(&mut self, position: u32) -> Result<u32> {
        self.count = self.count.checked_add(1).ok_or_else(|| error!("there are over {} objects", u32::MAX))?;
        for (slot, value) in [(Slot::Joined, self.count), (Slot::First, position), (Slot::Last, position)] {
            self.set(self.count, slot, value)?;
        }
        Ok(self.count)
    }

    /// The earliest of the tracks that are joined with this one.
    #[inline]
    pub fn root(&mut self, mut track: u32) -> Result<u32> {
        let mut joined = self.get(track, Slot::Joined)?;
        loop {
            let beyond = self.get(joined, Slot::Joined)?;
            if beyond == joined {
                return Ok(joined);
            }
            self.set(track, Slot::Joined, beyond)?;
            (track, joined) = (joined, beyond);
        }
    }

    #[inline]
    pub fn join(&mut self, a: u32, b: u32) -> Result<u32> {
        let a = self.root(a)?;
        let b = self.root(b)?;
        self.set(a.max(b), Slot::Joined, a.min(b))?;
        Ok(a.min(b))
    }

    /// Labels the tracks that last `min_steps`, and gives how many those are.
    pub fn label(&mut self, min_steps: usize) -> Result<u32> {
        let mut labels = 0;
        for track in 1..=self.count {
            let label = match self.get(track, Slot::Joined)? {
                joined if joined != track => self.get(joined, Slot::Label)?,
                _ if ((self.get(track, Slot::Last)? - self.get(track, Slot::First)?) as usize + 1) < min_steps => 0,
                _ => {
                    labels += 1;
                    labels
                }
            };
            self.set(track, Slot::Label, label)?;
        }
        Ok(labels)
    }
}
