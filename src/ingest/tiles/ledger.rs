//! Which input has filled which region of each step of a group, by the store's record.

use std::collections::HashMap;
use std::sync::Arc;

use crate::io::appender::{Region, Run, Written, expanded};

#[derive(Default)]
pub struct Placed {
    /// Empty for what a step held before it got any piece.
    pub source: String,
    pub region: Region,
    /// The id of the run that put it there.
    pub run: String,
}

#[derive(Default)]
pub struct Entry {
    pub pieces: Vec<Arc<Placed>>,
    /// Whether the step was laid out empty, on a declared axis.
    pub is_slot: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub steps: HashMap<i64, Entry>,
    /// Whether the group was last written in pieces.
    pub is_tiled: bool,
}

impl Ledger {
    pub fn of(runs: &[Run], group: &str) -> Self {
        let mut ledger = Self::default();
        runs.iter().for_each(|run| run.groups.get(group).into_iter().for_each(|written| ledger.add(&run.id, written)));
        ledger
    }

    fn add(&mut self, run: &str, written: &Written) {
        if written.tiles.is_empty() && written.steps > 0 {
            self.is_tiled = false;
            match written.keys.is_empty() {
                true => self.steps.clear(),
                false => expanded(&written.keys).for_each(|step| drop(self.steps.remove(&step))),
            }
        }
        for tile in &written.tiles {
            self.is_tiled = true;
            let placed =
                Arc::new(Placed { source: tile.source.clone(), region: tile.region.clone(), run: run.to_owned() });
            for step in expanded(&tile.steps) {
                let entry = self.steps.entry(step).or_default();
                if tile.source.is_empty() && tile.is_withdrawn {
                    entry.is_slot = true;
                    continue;
                }
                entry.pieces.retain(|own| (&own.source, &own.region) != (&tile.source, &tile.region));
                entry.pieces.extend((!tile.is_withdrawn).then(|| placed.clone()));
            }
        }
        expanded(&written.removed).for_each(|step| drop(self.steps.remove(&step)));
    }
}
