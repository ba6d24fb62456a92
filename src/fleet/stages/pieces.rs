//! What some blocks in a row have left for the submitter. A piece is put last, so it also says that they are done.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::ops::Range;

use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};
use serde::{Deserialize, Serialize};

use crate::base::packing::{Packed, pack, unpack};
use crate::base::{Error, ErrorKind, Result, error, pool};
use crate::io::storage::Store;

const READ_AT_ONCE: usize = 4;

#[derive(Default, Serialize, Deserialize)]
pub struct Piece {
    pub blocks: Vec<Packed>,
    pub warnings: Vec<String>,
}

/// Where a piece is. Each unit's are in a folder of their own, so that those of a lost one are quick to find.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    first: usize,
    end: usize,
    unit: usize,
}

impl Place {
    /// `unit` is the first block of its unit.
    pub fn new(unit: usize, blocks: &Range<usize>) -> Self {
        Self { first: blocks.start, end: blocks.end, unit }
    }

    fn key(self, stage: &str) -> String {
        format!("{stage}/pieces/{}/{}-{}", self.unit, self.first, self.end)
    }

    fn parse(key: &str) -> Option<Self> {
        let mut parts = key.rsplit('/');
        let (first, end) = parts.next()?.split_once('-')?;
        Some(Self { first: first.parse().ok()?, end: end.parse().ok()?, unit: parts.next()?.parse().ok()? })
    }
}

impl Piece {
    pub fn put(&self, store: &dyn Store, stage: &str, place: Place) -> Result<()> {
        let mut frame = FrameEncoder::with_frame_info(FrameInfo::new().content_checksum(true), Vec::new());
        frame.write_all(&pack(self)?)?;
        store.put(&place.key(stage), frame.finish().map_err(Error::new)?.into())
    }

    fn get(store: &dyn Store, stage: &str, place: Place) -> Result<Self> {
        let key = place.key(stage);
        let stored = store.get(&key)?.unwrap_or_default();
        let mut bytes = Vec::new();
        let piece =
            FrameDecoder::new(&stored[..]).read_to_end(&mut bytes).ok().and_then(|_| unpack::<Self>(&bytes).ok());
        piece.filter(|piece| piece.blocks.len() == place.end - place.first).ok_or_else(|| {
            let error = error!("{} is lost or damaged", store.uri().join(&key));
            error.help("run the command again, without --resume").of_kind(ErrorKind::Damaged)
        })
    }
}

/// The pieces of a stage that are known and not yet taken. They may overlap, since a block may be done twice.
pub struct Pieces<'a> {
    store: &'a dyn Store,
    stage: &'a str,
    known: BTreeSet<Place>,
    /// The blocks before this have been taken.
    next: usize,
}

impl<'a> Pieces<'a> {
    pub fn new(store: &'a dyn Store, stage: &'a str) -> Self {
        Self { store, stage, known: BTreeSet::new(), next: 0 }
    }

    pub fn note(&mut self, places: impl Iterator<Item = Place>) {
        self.known.extend(places);
    }

    /// Looks for those of the unit that starts at this block, or for all.
    pub fn find(&mut self, unit: Option<usize>) -> Result<()> {
        let folder = unit.map(|unit| format!("/{unit}")).unwrap_or_default();
        let keys = self.store.list(&format!("{}/pieces{folder}", self.stage))?;
        self.note(keys.iter().filter_map(|key| Place::parse(key)));
        Ok(())
    }

    pub fn has_any(&self) -> bool {
        self.next > 0 || !self.known.is_empty()
    }

    pub fn taken(&self) -> usize {
        self.next
    }

    /// The stretches of `wanted` that no piece has. Both ascend.
    pub fn missing(&self, wanted: &[Range<usize>]) -> Vec<Range<usize>> {
        let mut missing = Vec::new();
        let mut places = self.known.iter().peekable();
        let mut done = self.next;
        for blocks in wanted {
            done = done.max(blocks.start);
            while let Some(place) = places.next_if(|place| place.first < blocks.end) {
                missing.extend((done < place.first).then_some(done..place.first));
                done = done.max(place.end);
            }
            missing.extend((done < blocks.end).then_some(done..blocks.end));
        }
        missing
    }

    /// Gives `take` each piece whose turn has come, without the blocks that it has had.
    pub fn take_due(&mut self, mut take: impl FnMut(Piece) -> Result<()>) -> Result<()> {
        let mut due = Vec::new();
        while self.known.first().is_some_and(|place| place.first <= self.next) {
            let Some(place) = self.known.pop_first().filter(|place| place.end > self.next) else { continue };
            due.push((place, self.next - place.first));
            self.next = place.end;
        }
        let (store, stage) = (self.store, self.stage);
        pool::ordered_waiting(
            due.len(),
            READ_AT_ONCE,
            |nth| Piece::get(store, stage, due[nth].0),
            |nth, mut piece| {
                piece.blocks.drain(..due[nth].1);
                take(piece)
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::base::grants::Access;
    use crate::io::Reach;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_block_is_taken_once_and_in_order_whatever_was_done_twice(done in prop::collection::vec((0..24usize, 1..9usize), 0..8)) {
            let folder = tempfile::tempdir().unwrap();
            let store = Reach::default().store(&folder.path().into(), Access::Write).unwrap();
            let put = |blocks: Range<usize>| {
                let piece = Piece { blocks: blocks.clone().map(|nth| vec![nth as u8].into()).collect(), warnings: Vec::new() };
                piece.put(&*store, "stage", Place::new(blocks.start, &blocks)).unwrap();
            };
            let done = Vec::from_iter(done.iter().map(|(first, count)| *first..24.min(first + count)));
            done.iter().cloned().for_each(put);
            let mut pieces = Pieces::new(&*store, "stage");
            let mut taken = Vec::new();
            let mut take = |piece: Piece| {
                taken.extend(piece.blocks.iter().map(|block| block.0[0]));
                Ok(())
            };
            pieces.find(None).unwrap();
            pieces.take_due(&mut take).unwrap();

            let missing = pieces.missing(&[0..7, 7..8, 8..24]);
            let undone = (0..24).filter(|nth| !done.iter().any(|blocks| blocks.contains(nth)));
            prop_assert!(missing.iter().cloned().flatten().eq(undone));
            for blocks in missing.into_iter().rev() {
                put(blocks.clone());
                pieces.find(Some(blocks.start)).unwrap();
                pieces.take_due(&mut take).unwrap();
            }
            prop_assert_eq!(taken, Vec::from_iter(0..24));
        }
    }
}
