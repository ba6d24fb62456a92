//! What is known, without reading, of the positions at which a plan has only missing cells.
//!
//! The variables of a GRIB file share axes that have the labels of them all. By this each finds its own again.

use super::lazy::Plan;
use super::source::Occupied;
use super::steps::{Arrange, Select, Step};

/// Only steps that pick or turn cells keep it.
pub(super) fn after(step: &Step, input: &Plan, axis: usize) -> Option<Occupied> {
    match step {
        Step::Select(Select { window }) => {
            let Occupied { positions, is_single } = input.occupied(axis)?;
            Some(Occupied { positions: window[axis].iter().map(|at| positions[at]).collect(), is_single })
        }
        Step::Arrange(Arrange { axes, .. }) => input.occupied(axes[axis]?),
        _ => None,
    }
}

impl Plan {
    pub fn occupied(&self, axis: usize) -> Option<Occupied> {
        match (self.noted_gaps(), self.step()) {
            (Some(gaps), _) => gaps[axis].clone(),
            (None, Some(step)) => after(step, self.inputs().first()?, axis),
            (None, None) => self.as_source()?.occupied(axis).map(Occupied::of),
        }
    }

    /// This plan, which has just been made, with what `occupied` knows of each axis.
    pub fn with_gaps(self, occupied: impl Fn(usize) -> Option<Occupied>) -> Self {
        let gaps: Vec<_> = (0..self.shape().len()).map(occupied).collect();
        if gaps.iter().flatten().any(|axis| axis.is_single || axis.positions.contains(&false)) {
            self.note_gaps(gaps);
        }
        self
    }
}
