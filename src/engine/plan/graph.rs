//! Plans as a list of steps, which serde can send to another process.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::lazy::{Digest, Plan};
use super::source::Address;
use super::steps::Step;
use crate::array::{DType, Values};
use crate::base::{Result, error};

/// Each step once, after its inputs.
#[derive(Default, Serialize, Deserialize)]
pub struct Graph {
    entries: Vec<Entry>,
    outputs: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
enum Entry {
    Values(Values),
    Source(Address, Vec<usize>, DType),
    /// By its number among the plans that exist only in the sender's process.
    Local(usize, Vec<usize>, DType),
    Step {
        step: Step,
        inputs: Vec<usize>,
    },
}

impl Graph {
    /// Also gives the plans that it cannot hold, which the sender must get across in another way: sources that have no
    /// address, and calls of functions that are not compiled.
    pub fn of(outputs: &[Plan]) -> (Self, Vec<Plan>) {
        Self::cut_at(outputs, |plan| plan.as_source().is_some_and(|source| source.address().is_none()))
    }

    /// The same, where each plan that `is_left` to the sender is given too, in the place of all below it.
    pub fn cut_at(outputs: &[Plan], is_left: impl Fn(&Plan) -> bool) -> (Self, Vec<Plan>) {
        let mut graph = Self::default();
        let mut places = HashMap::new();
        let mut locals = Vec::new();
        graph.outputs = outputs.iter().map(|plan| graph.add(plan, &is_left, &mut places, &mut locals)).collect();
        (graph, locals)
    }

    fn add(
        &mut self,
        plan: &Plan,
        is_left: &dyn Fn(&Plan) -> bool,
        places: &mut HashMap<Digest, usize>,
        locals: &mut Vec<Plan>,
    ) -> usize {
        if let Some(place) = places.get(&plan.digest()) {
            return *place;
        }
        let is_held = !is_left(plan) && !plan.is_interpreted();
        let entry = if let Some(step) = plan.step().filter(|_| is_held) {
            let inputs = plan.inputs().iter().map(|input| self.add(input, is_left, places, locals)).collect();
            Entry::Step { step: step.clone(), inputs }
        } else if let Some(values) = plan.loaded() {
            Entry::Values(values.clone())
        } else if let Some(address) = plan.as_source().filter(|_| is_held).and_then(|source| source.address()) {
            Entry::Source(address, plan.shape().to_vec(), plan.dtype())
        } else {
            locals.push(plan.clone());
            Entry::Local(locals.len() - 1, plan.shape().to_vec(), plan.dtype())
        };
        places.insert(plan.digest(), self.entries.len());
        self.entries.push(entry);
        self.entries.len() - 1
    }

    /// The outputs again, with each source from `open`, and `locals` in the place of the sender's.
    pub fn plans(self, locals: &[Plan], mut open: impl FnMut(&Address) -> Result<Plan>) -> Result<Vec<Plan>> {
        let mut plans: Vec<Plan> = Vec::with_capacity(self.entries.len());
        for entry in self.entries {
            let plan = match entry {
                Entry::Values(values) => values.into(),
                Entry::Source(address, shape, dtype) => fitting(open(&address)?, &shape, dtype)?,
                Entry::Local(nth, shape, dtype) => fitting(pick(locals, &[nth])?.swap_remove(0), &shape, dtype)?,
                Entry::Step { step, inputs } => Plan::lazy(step, pick(&plans, &inputs)?),
            };
            plans.push(plan);
        }
        pick(&plans, &self.outputs)
    }
}

fn fitting(plan: Plan, shape: &[usize], dtype: DType) -> Result<Plan> {
    if plan.shape() == shape && plan.dtype() == dtype {
        return Ok(plan);
    }
    Err(error!("its shape or type has changed since the work was planned").within(plan.label()))
}

fn pick(plans: &[Plan], places: &[usize]) -> Result<Vec<Plan>> {
    let earlier = |place: &usize| plans.get(*place).cloned().ok_or_else(|| error!("the plan has no step {place} yet"));
    places.iter().map(earlier).collect()
}
