//! Merges the states of a reduction's parts in their fixed order, and gives each tile of the result when it is complete.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use indexmap::map::Entry;
use serde::{Deserialize, Serialize};

use super::job::Reducing;
use crate::array::Values;
use crate::array::index::{Index, size_of_window, unravel};
use crate::base::{Result, bail};
use crate::plan::steps::{Folding, States, operands_in};

/// The states of one part of the members.
#[derive(Serialize, Deserialize)]
pub struct Partial {
    part: Vec<Index>,
    states: States,
}

/// The parts that one worker is adding up for one job.
#[derive(Default)]
pub struct Partials(IndexMap<Vec<Index>, States>);

impl Partials {
    /// Adds `given`, the operands' cells in `block`.
    pub fn add(&mut self, folding: &Folding, block: &[Index], given: &[Values]) -> Result<()> {
        for (piece, part) in folding.pieces_of(block) {
            let states = match self.0.entry(part) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(new) => {
                    let empty = folding.states_for(new.key())?;
                    new.insert(empty)
                }
            };
            folding.add(states, &piece, &operands_in(given, block, &piece))?;
        }
        Ok(())
    }

    pub fn finish(self) -> impl Iterator<Item = Partial> {
        self.0.into_iter().map(|(part, states)| Partial { part, states })
    }
}

/// Parts that have come before their turn.
#[derive(Default)]
struct Queue {
    next: usize,
    early: BTreeMap<usize, States>,
}

/// A tile of the result, in the result's own positions.
pub type Finished = (Vec<Index>, Values);

pub struct Totals<'a> {
    reducing: &'a Reducing,
    /// For each axis and each piece of it, how many states come for the positions in it. A tile awaits their product.
    awaited: Vec<Vec<usize>>,
    /// By the window of the kept axes.
    queues: HashMap<Vec<Index>, Queue>,
    /// Each tile that has begun, and how many states it still awaits.
    open: HashMap<usize, (States, usize)>,
}

impl<'a> Totals<'a> {
    pub fn new(reducing: &'a Reducing) -> Self {
        let Reducing { folding, tiles, .. } = reducing;
        let on_axis = |axis: usize| {
            let grain = &tiles.grains()[axis];
            if !folding.is_grouped(axis) {
                return grain.pieces(tiles.shape()[axis]).map(|piece| piece.len()).collect();
            }
            let mut counts = vec![0; tiles.counts()[axis]];
            for part in folding.parts[axis].pieces(folding.members[axis].len()) {
                folding.touched_along(axis, &Index::Span(part)).iter().for_each(|at| counts[grain.piece_at(at)] += 1);
            }
            counts
        };
        let awaited = (0..tiles.shape().len()).map(on_axis).collect();
        Self { reducing, awaited, queues: HashMap::new(), open: HashMap::new() }
    }

    fn awaited_by(&self, tile: usize) -> usize {
        unravel(tile, self.reducing.tiles.counts())
            .into_iter()
            .zip(&self.awaited)
            .map(|(piece, counts)| counts[piece])
            .product()
    }

    /// Takes a part, in any order, and adds to `complete` the tiles that it was the last for.
    pub fn take(&mut self, partial: Partial, complete: &mut Vec<Finished>) -> Result<()> {
        let folding = &self.reducing.folding;
        let (turn, turns) = folding.turn_of(&partial.part);
        let kept = partial.part.into_iter().enumerate().filter(|(axis, _)| !folding.is_grouped(*axis));
        let kept: Vec<Index> = kept.map(|(_, index)| index).collect();
        let mut queue = self.queues.remove(&kept).unwrap_or_default();
        queue.early.insert(turn, partial.states);
        while let Some(states) = queue.early.remove(&queue.next) {
            self.merge(&states, complete)?;
            queue.next += 1;
        }
        if queue.next < turns {
            self.queues.insert(kept, queue);
        }
        Ok(())
    }

    fn merge(&mut self, later: &States, complete: &mut Vec<Finished>) -> Result<()> {
        let Reducing { folding, tiles, .. } = self.reducing;
        for overlap in tiles.overlaps(&later.window) {
            let (mut states, awaited) = match self.open.remove(&overlap.block) {
                Some(open) => open,
                None => (folding.empty(tiles.block(overlap.block))?, self.awaited_by(overlap.block)),
            };
            folding.merge(&mut states, &overlap.inside, later, &overlap.outside);
            match awaited - size_of_window(&overlap.inside) {
                0 => complete.push((states.window.clone(), folding.finish(&states)?)),
                left => drop(self.open.insert(overlap.block, (states, left))),
            }
        }
        Ok(())
    }

    /// The tiles that have no members at all.
    pub fn rest(self) -> Result<impl Iterator<Item = Result<Finished>>> {
        let Reducing { folding, tiles, .. } = self.reducing;
        if !self.open.is_empty() || !self.queues.is_empty() {
            bail!("internal error: a reduction lacks some of its parts");
        }
        let windows = (0..tiles.count()).filter(move |&tile| self.awaited_by(tile) == 0).map(|tile| tiles.block(tile));
        Ok(windows.map(|window| Ok((window.clone(), folding.finish(&folding.empty(window)?)?))))
    }
}
