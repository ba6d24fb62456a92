//! The names, such as latest_north.nc, that are used again for the pieces of later steps.
//!
//! As with whole steps, such a name has no number, and goes on where it ended, with new values.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::assembly::Assembly;
use super::makeup::Piece;
use crate::array::index::Index;
use crate::array::time::usual_step;
use crate::base::Result;
use crate::field::{DType, Labelled};
use crate::io::appender::{follows_on, has_number, holds, is_blank};

impl Assembly<'_> {
    /// Whether the first step of `piece` has the values that are stored in its region `at` a position.
    fn repeats(&self, piece: &Piece, at: usize) -> Result<bool> {
        let span = |(dim, [start, end]): (&String, &[usize; 2])| (dim.clone(), Index::Span(*start..*end));
        let mut place = piece.region.iter().map(span).chain([(self.dim.to_owned(), Index::one(at))]);
        let held = place.try_fold(self.stored.clone(), |held, (dim, index)| held.take(&dim, &index))?;
        let mut tells = false;
        for (name, own) in piece.part.dataset.variables.iter() {
            let is_data = own.has_dim(self.dim) && !matches!(own.dtype(), DType::Time(_));
            let Some(held) = held.variables.get(name).filter(|_| is_data) else { continue };
            let own = own.take(self.dim, &Index::one(0))?;
            if !holds(held, &own)? {
                return Ok(false);
            }
            tells = tells || !is_blank(&own)?;
        }
        Ok(tells)
    }

    /// Those among `pieces`. `stored` gives the position of each stored step.
    pub(super) fn rolling<'p>(&self, pieces: &'p [Piece], stored: &HashMap<i64, usize>) -> Result<HashSet<&'p str>> {
        let candidates = Vec::from_iter(pieces.iter().filter(|piece| !piece.is_known && !has_number(&piece.source)));
        let mut earlier: HashMap<&str, BTreeMap<i64, &str>> =
            candidates.iter().map(|piece| (piece.source.as_str(), BTreeMap::new())).collect();
        for (key, entry) in self.ledger.steps.iter().filter(|(key, _)| stored.contains_key(key)) {
            for placed in &entry.pieces {
                earlier.get_mut(placed.source.as_str()).map(|steps| steps.insert(*key, &placed.run));
            }
        }
        let mut axis = Vec::from_iter(stored.keys().copied());
        axis.sort_unstable();
        let step = usual_step(axis.into_iter());
        let mut rolling = HashSet::new();
        for piece in candidates {
            let steps = &earlier[piece.source.as_str()];
            let Some(((first, run), (last, _))) = steps.first_key_value().zip(steps.last_key_value()) else { continue };
            let has_rolled = steps.values().any(|other| other != run);
            let next = piece.keys.keys.iter().filter(|key| !steps.contains_key(key)).min();
            let goes_on = next.is_some_and(|next| follows_on(*last, *next, step));
            if has_rolled || goes_on && !self.repeats(piece, stored[first])? {
                rolling.insert(piece.source.as_str());
            }
        }
        Ok(rolling)
    }
}
