//! What a collection is put together for.

use std::ops::Range;

use crate::array::time::Time;
use crate::events::config::Policy;
use crate::field::Name;

/// The steps that must be right.
pub enum Steps<'a> {
    /// Those of a mask.
    Of(&'a [Time]),
    /// Those that the record has in a period.
    Within(Range<i64>),
}

pub struct Need<'a> {
    pub time: &'a Name,
    pub steps: Steps<'a>,
    /// Whether rhain looked for the granules, and so answers for what they lack. Listed ones are the user's choice.
    pub is_looked_for: bool,
    pub policy: Policy,
}

impl Need<'_> {
    pub fn has(&self, micros: i64) -> bool {
        match &self.steps {
            Steps::Of(steps) => steps.iter().any(|step| step.micros() == micros),
            Steps::Within(period) => period.contains(&micros),
        }
    }

    pub fn listed(&self) -> &[Time] {
        if let Steps::Of(steps) = self.steps { steps } else { &[] }
    }
}
