//! What a collection is put together for.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::array::time::Time;
use crate::events::config::Policy;
use crate::field::Name;

/// The steps that must be right.
pub enum NeededSteps<'a> {
    /// Those of a mask.
    Of(&'a [Time]),
    /// Those that the record has in a period.
    Within(Range<i64>),
}

pub struct Need<'a> {
    pub time: &'a Name,
    pub steps: NeededSteps<'a>,
    /// Whether rhain looked for the granules, and so answers for what they lack. Listed ones are the user's choice.
    pub is_looked_for: bool,
    pub policy: Policy,
    /// The steps at which something has been found wrong, needed or not.
    flaws: BTreeSet<i64>,
}

impl<'a> Need<'a> {
    pub fn new(time: &'a Name, steps: NeededSteps<'a>, is_looked_for: bool, policy: Policy) -> Self {
        Self { time, steps, is_looked_for, policy, flaws: BTreeSet::new() }
    }

    /// Notes that something is wrong at a step, for the events that may come to share the result.
    pub fn note_flaw_at(&mut self, micros: i64) {
        self.flaws.insert(micros);
    }

    /// The same, and tells whether that step is needed now.
    pub fn minds_flaw_at(&mut self, micros: i64) -> bool {
        self.note_flaw_at(micros);
        self.has(micros)
    }

    pub fn into_flaws(self) -> BTreeSet<i64> {
        self.flaws
    }

    pub fn has(&self, micros: i64) -> bool {
        match &self.steps {
            NeededSteps::Of(steps) => steps.iter().any(|step| step.micros() == micros),
            NeededSteps::Within(period) => period.contains(&micros),
        }
    }

    pub fn listed(&self) -> &'a [Time] {
        if let NeededSteps::Of(steps) = self.steps { steps } else { &[] }
    }
}
