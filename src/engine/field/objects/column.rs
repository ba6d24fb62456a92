//! A number for each track. There may be more than memory holds, so most lie in a scratch file.

use crate::base::Result;
use crate::base::scratch::Scratch;

/// Small, since one long-lived track keeps its whole page in use.
const PAGE: usize = 1 << 11;
/// 2 MB.
const PAGES_HELD: usize = 256;
const UNWRITTEN: u16 = u16::MAX;
const IN_FILE: u16 = u16::MAX - 1;

struct Page {
    numbers: [u32; PAGE],
    nth: usize,
    is_changed: bool,
    /// Since the hand last passed.
    is_used: bool,
}

/// Every number starts as 0.
#[derive(Default)]
pub struct Column {
    held: Vec<Page>,
    /// Where in `held` each page is.
    places: Vec<u16>,
    /// Goes round `held`, to find a page that has not been used for one round.
    hand: usize,
    scratch: Scratch,
}

fn offset_of(page: usize) -> u64 {
    (page * size_of::<[u32; PAGE]>()) as u64
}

impl Column {
    #[cold]
    fn bring_in(&mut self, nth: usize) -> Result<usize> {
        self.places.resize(self.places.len().max(nth + 1), UNWRITTEN);
        let mut page = Page { numbers: [0; PAGE], nth, is_changed: self.places[nth] == UNWRITTEN, is_used: true };
        if self.places[nth] == IN_FILE {
            self.scratch.read_at(offset_of(nth), bytemuck::cast_slice_mut(&mut page.numbers))?;
        }
        if self.held.len() < PAGES_HELD {
            self.places[nth] = self.held.len() as u16;
            self.held.push(page);
            return Ok(self.held.len() - 1);
        }
        while std::mem::take(&mut self.held[self.hand].is_used) {
            self.hand = (self.hand + 1) % PAGES_HELD;
        }
        let old = &mut self.held[self.hand];
        if old.is_changed {
            self.scratch.write_at(offset_of(old.nth), bytemuck::cast_slice(&old.numbers))?;
        }
        self.places[old.nth] = IN_FILE;
        self.places[nth] = self.hand as u16;
        *old = page;
        Ok(self.hand)
    }

    #[inline(always)]
    fn page(&mut self, track: u32) -> Result<&mut Page> {
        let nth = track as usize / PAGE;
        let place = match self.places.get(nth) {
            Some(&place) if usize::from(place) < self.held.len() => place.into(),
            _ => self.bring_in(nth)?,
        };
        let page = &mut self.held[place];
        page.is_used = true;
        Ok(page)
    }

    #[inline(always)]
    pub fn get(&mut self, track: u32) -> Result<u32> {
        Ok(self.page(track)?.numbers[track as usize % PAGE])
    }

    #[inline(always)]
    pub fn set(&mut self, track: u32, number: u32) -> Result<()> {
        let page = self.page(track)?;
        page.numbers[track as usize % PAGE] = number;
        page.is_changed = true;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_back_from_the_file_and_the_rest_are_zero() {
        let tracks = || (0..(3 * PAGES_HELD * PAGE) as u32).step_by(777);
        let mut column = Column::default();
        tracks().rev().for_each(|track| column.set(track, track + 1).unwrap());
        tracks().step_by(2).for_each(|track| column.set(track, track + 2).unwrap());

        for (nth, track) in tracks().enumerate() {
            assert_eq!(column.get(track).unwrap(), track + 2 - nth as u32 % 2);
            assert_eq!(column.get(track + 1).unwrap(), 0);
        }
    }
}
