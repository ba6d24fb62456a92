//! The order of a stage's units, through all of its passes. It is plain data, so that every machine counts them alike.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::job::Job;
use super::pass::{Pass, Round, passes};
use crate::array::index::Index;
use crate::plan::Plan;

/// The stretches into which a pass is cut where it takes turns with others.
const TURNS: usize = 256;

/// Windows of plans.
pub type Windows<'a> = Vec<(&'a Plan, Vec<Index>)>;

/// Units of one pass that are done in a row: the first of them, and its number in the stage.
#[derive(Clone, Serialize, Deserialize)]
struct Turn {
    pass: usize,
    first: usize,
    number: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Schedule {
    pub passes: Vec<Pass>,
    order: Vec<Turn>,
    pub units: usize,
}

impl Schedule {
    pub fn of(jobs: &[Job]) -> Self {
        let passes = passes(jobs);
        // Passes often read the same files, so they take turns. Reductions do not, since each holds its states.
        let takes_turns = passes.len() > 1 && jobs.iter().all(|job| job.reducing.is_none());
        let turns = if takes_turns { TURNS } else { 1 };
        let mut order = Vec::new();
        let mut units = 0;
        for turn in 0..turns {
            for (nth, pass) in passes.iter().enumerate() {
                let [first, end] = [turn, turn + 1].map(|turn| (turn * pass.units()).div_ceil(turns));
                order.extend((first < end).then_some(Turn { pass: nth, first, number: units }));
                units += end - first;
            }
        }
        Self { passes, order, units }
    }

    /// About the most that a worker holds for one unit.
    pub fn unit_bytes(&self) -> usize {
        self.passes.iter().map(|pass| pass.unit_bytes).max().unwrap_or(0)
    }

    /// The pass of a unit, and its number there.
    pub fn pass_of(&self, unit: usize) -> (&Pass, usize) {
        let turn = &self.order[self.order.partition_point(|turn| turn.number <= unit) - 1];
        (&self.passes[turn.pass], turn.first + unit - turn.number)
    }

    pub fn rounds_of(&self, unit: usize) -> Vec<Round> {
        let (pass, own) = self.pass_of(unit);
        pass.rounds_of(own)
    }

    /// For each plan of `jobs`, one window that has all that `units` take of it.
    pub fn windows_in<'a>(&self, jobs: &'a [Job], units: Range<usize>) -> Windows<'a> {
        let mut hulls: Vec<Option<Vec<Index>>> = vec![None; jobs.len()];
        for (job, block) in units.flat_map(|unit| self.rounds_of(unit)).flatten() {
            let joined = |hull: &Vec<Index>| hull.iter().zip(&block).map(|(a, b)| Index::union_of([a, b])).collect();
            hulls[job] = Some(hulls[job].as_ref().map_or_else(|| block.clone(), joined));
        }
        let under = |(job, hull): (&'a Job, Option<Vec<Index>>)| Some(Vec::from_iter(job.windows_under(&hull?)));
        jobs.iter().zip(hulls).filter_map(under).flatten().collect()
    }

    /// Its units in `count` even shares, or fewer if they are not so many.
    pub fn shares(&self, count: usize) -> Vec<Range<usize>> {
        let count = count.min(self.units);
        (0..count).map(|nth| nth * self.units / count..(nth + 1) * self.units / count).collect()
    }
}
