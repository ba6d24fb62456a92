//! Plans as a list of steps, which serde can send to another process.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::lazy::{Digest, Plan};
use super::source::Address;
use super::steps::Step;
use crate::array::Values;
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
    Source(Address),
    Step { step: Step, inputs: Vec<usize> },
}

impl Graph {
    pub fn of(outputs: &[Plan]) -> Result<Self> {
        let mut graph = Self::default();
        let mut places = HashMap::new();
        for plan in outputs {
            let place = graph.add(plan, &mut places)?;
            graph.outputs.push(place);
        }
        Ok(graph)
    }

    fn add(&mut self, plan: &Plan, places: &mut HashMap<Digest, usize>) -> Result<usize> {
        if let Some(place) = places.get(&plan.digest()) {
            return Ok(*place);
        }
        if matches!(plan.step(), Some(Step::Apply(apply)) if apply.is_interpreted()) {
            let error = error!("a function that is not compiled runs only in this process");
            return Err(plan.blame(error.help("its warning tells what keeps it from being compiled")));
        }
        let entry = if let Some(step) = plan.step() {
            let inputs = plan.inputs().iter().map(|input| self.add(input, places)).collect::<Result<_>>()?;
            Entry::Step { step: step.clone(), inputs }
        } else if let Some(values) = plan.loaded() {
            Entry::Values(values.clone())
        } else {
            let address = plan.as_source().and_then(|source| source.address());
            let refusal = || error!("`{}` exists only in this process", plan.label()).help("write it to a file first");
            Entry::Source(address.ok_or_else(refusal)?)
        };
        places.insert(plan.digest(), self.entries.len());
        self.entries.push(entry);
        Ok(self.entries.len() - 1)
    }

    /// The outputs again, with each source from `open`.
    pub fn plans(self, mut open: impl FnMut(&Address) -> Result<Plan>) -> Result<Vec<Plan>> {
        let mut plans: Vec<Plan> = Vec::with_capacity(self.entries.len());
        for entry in self.entries {
            let plan = match entry {
                Entry::Values(values) => values.into(),
                Entry::Source(address) => open(&address)?,
                Entry::Step { step, inputs } => Plan::lazy(step, pick(&plans, &inputs)?),
            };
            plans.push(plan);
        }
        pick(&plans, &self.outputs)
    }
}

fn pick(plans: &[Plan], places: &[usize]) -> Result<Vec<Plan>> {
    let earlier = |place: &usize| plans.get(*place).cloned().ok_or_else(|| error!("the plan has no step {place} yet"));
    places.iter().map(earlier).collect()
}
