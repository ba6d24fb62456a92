//! A recurrence for some cells, run over one stretch of steps after another.

use std::ops::Range;
use std::rc::Rc;

use super::argument::Argument;
use super::column;
use super::machine::{Machine, Paused};
use super::mask::{MOST_LANES, Mask};
use super::program::Program;
use super::recurrence::{Recurrence, statements};
use super::results::{Part, Results};
use super::value::{Array, Value};
use crate::array::Values;
use crate::base::{Error, Result, budget};

/// Some steps of every cell.
pub struct Stretch<'a> {
    pub program: &'a Program,
    pub recurrence: &'a Recurrence,
    pub parts: &'a [Part],
    /// The series hold these steps alone.
    pub arguments: &'a [Argument],
    pub steps: Range<usize>,
    /// The steps of the whole series.
    pub len: usize,
    /// Says which cell a lane is, for an error.
    pub blame: &'a dyn Fn(usize, Error) -> Error,
}

/// Some cells, as far as they have come.
pub struct Share {
    lanes: Range<usize>,
    batches: Vec<Paused>,
}

// SAFETY: only the counts of its `Rc`s keep it from being `Send`. Every clone of one is inside it whenever `advance`
// is not running: the machine and its constants are dropped there, and results are copied out.
#[allow(unsafe_code, reason = "atomic counts would slow every operation")]
unsafe impl Send for Share {}

impl Share {
    pub fn new(lanes: Range<usize>) -> Self {
        Self { lanes, batches: Vec::new() }
    }

    /// Goes through `stretch`, which follows the last. It gives those steps of each part that is a series, and at the
    /// end the other parts too.
    pub fn advance(&mut self, stretch: &Stretch) -> Result<Vec<Option<Values>>> {
        let is_last = stretch.steps.end == stretch.len;
        let own = |part: &Part| Part { lens: part.lens.iter().map(|_| stretch.steps.len()).collect(), ..part.clone() };
        let parts: Vec<Part> = stretch.parts.iter().map(own).collect();
        let start =
            |part| (is_last || !Part::is_scalar(part)).then(|| Results::new(part, self.lanes.len())).transpose();
        let mut all: Vec<Option<Results>> = parts.iter().map(start).collect::<Result<_>>()?;
        let mut machine = Machine::new(stretch.program);
        for (nth, first) in self.lanes.clone().step_by(MOST_LANES).enumerate() {
            let batch = first..self.lanes.end.min(first + MOST_LANES);
            let mut go = |on: &Mask| {
                stretch.go(&mut machine, self.batches.get(nth), &batch, on, &mut all, first - self.lanes.start)
            };
            let on = Mask::first(batch.len());
            match go(&on) {
                Ok(paused) if nth < self.batches.len() => self.batches[nth] = paused,
                Ok(paused) => self.batches.push(paused),
                Err(error) => {
                    budget::checkpoint().map_err(|_| error.clone())?;
                    let alone =
                        on.lanes().find_map(|lane| Some((stretch.blame)(first + lane, go(&on.only(lane)).err()?)));
                    return Err(alone.unwrap_or(error));
                }
            }
        }
        drop(machine);
        column::trim();
        Ok(all.into_iter().map(|results| results.map(Results::finish)).collect())
    }
}

impl Stretch<'_> {
    /// Each input as a whole series, of which only the steps at hand may be read.
    fn inputs(&self, batch: &Range<usize>, on: &Mask) -> Result<Vec<Value>> {
        let input = |argument: &Argument| {
            let value = argument.in_batch(batch, on)?;
            let Value::Array(steps) = value else { return Ok(value) };
            let first = self.steps.start;
            let load =
                move |step: usize| steps.load(step - first).unwrap_or_else(|| steps.items()[step - first].clone());
            Ok(Value::Array(Rc::new(Array::of_input(self.len, Rc::new(load), usize::MAX))))
        };
        self.arguments.iter().map(input).collect()
    }

    /// Runs the lanes `on` of a batch from where they `paused`, and adds what they give to `all` from lane `start` on.
    fn go(
        &self,
        machine: &mut Machine,
        paused: Option<&Paused>,
        batch: &Range<usize>,
        on: &Mask,
        all: &mut [Option<Results>],
        start: usize,
    ) -> Result<Paused> {
        let Recurrence { functions, place, series, collected, .. } = self.recurrence;
        let statements = statements(&self.program.functions[functions[functions.len() - 1]].body);
        let inputs = self.inputs(batch, &Mask::first(batch.len()))?;
        match paused {
            Some(paused) => machine.go_on(paused, on),
            None => machine.begin(functions, &statements[..*place], inputs.clone(), on)?,
        }
        series.iter().for_each(|(variable, input)| drop(machine.swap(*variable, inputs[*input].clone())));
        if let Some((step, body, site)) = self.recurrence.turn(&statements) {
            machine.turns(step, body, site, self.steps.clone())?;
        }
        for (results, variable) in all.iter_mut().zip(collected).filter_map(|(it, variable)| it.as_mut().zip(*variable))
        {
            let steps = machine.swap(variable, Vec::new().into());
            results.add_own(&steps, &machine.running(), start)?;
            results.add_own(&Value::Unit, &(*on - machine.running()), start)?;
        }
        if self.steps.end == self.len {
            let result = machine.end(&statements[place + 1..])?;
            for (results, _) in all.iter_mut().zip(collected).filter(|(_, variable)| variable.is_none()) {
                results.iter_mut().try_for_each(|results| results.add(&result, on, start))?;
            }
        }
        series.keys().for_each(|variable| drop(machine.swap(*variable, Value::Unit)));
        Ok(machine.pause())
    }
}
