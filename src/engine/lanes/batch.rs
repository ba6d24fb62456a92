//! A function over many cells, a batch of lanes at a time.
//!
//! A batch that fails is done again in halves. So one that needs much memory gets fewer lanes, and an error comes from
//! the first cell that has one, run alone.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::argument::Argument;
use super::column;
use super::infer;
use super::machine::Machine;
use super::mask::{GROUP, MOST_LANES, Mask};
use super::meter::tick;
use super::native;
use super::program::{Constant, Program};
use super::results::{Outline, Part, Results, check_keys, is_missing, outlines};
use super::types::{Signature, Type};
use super::value::Value;
use crate::array::Values;
use crate::array::index::{Index, cells};
use crate::base::budget::{self, Limits};
use crate::base::context::room_for;
use crate::base::lease::Purpose;
use crate::base::{Error, Result, Span, bail, error, log, pool};
use crate::kernel::Routine;

/// The most that a batch of several lanes may hold.
const MOST_BATCH_BYTES: usize = 64 << 20;
/// Fewer cells than this are not worth waking the workers for, unless they fill several batches.
const LEAST_SHARED_CELLS: usize = 1 << 14;

/// A function that could not be compiled.
pub trait Interpret: Send + Sync {
    fn call(&self, arguments: &[Constant]) -> Result<Constant>;
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Kernel {
    Compiled(#[serde(with = "super::program::packed")] Arc<Program>),
    /// One of rhain's own.
    Native(Routine),
    /// It stays in this process, and its number tells it from any other.
    Interpreted(u64, #[serde(skip)] Option<Arc<dyn Interpret>>),
}

impl Kernel {
    pub fn interpreted(function: impl Interpret + 'static) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::Interpreted(NEXT.fetch_add(1, Ordering::Relaxed), Some(Arc::new(function)))
    }

    /// The captured values that are laid out anew for each block.
    pub fn captured(&self) -> usize {
        let Self::Compiled(program) = self else { return 0 };
        program.captured()
    }
}

impl Program {
    /// What it gives for arguments of these types and shapes. An error tells what cannot be compiled.
    pub fn outlines(&self, arguments: &[Signature]) -> Result<Vec<Outline>> {
        let result = infer::result_of(self, Type::of_arguments(arguments))?;
        if result == Type::unit() {
            let warning = error!("the function gives (), so every cell is missing").at(Span::running());
            log::warn(warning.help("end it with its result"));
        }
        outlines(&result)
    }

    /// The value of a program that takes no arguments, and the turns that its loops took.
    pub fn value(&self) -> Result<(Constant, usize)> {
        if infer::result_of(self, Vec::new())?.all().iter().any(|(part, _)| part.other.is_some()) {
            bail!("a value that is not made of numbers");
        }
        let mut machine = Machine::new(self);
        let value = machine.run(Vec::new(), &Mask::first(1))?;
        Ok((value.to_constant()?, machine.turns))
    }
}

/// A kernel, with the inputs of some cells.
pub struct Work<'a> {
    pub kernel: &'a Kernel,
    pub arguments: Vec<Argument>,
    pub lanes: usize,
    /// With fewer values than this in its first argument, a lane is missing, and the function is not called.
    pub least: usize,
    /// Says which cell a lane is, for an error.
    pub blame: &'a (dyn Fn(usize, Error) -> Error + Sync),
}

/// Takes the result of some lanes of a batch, and the batch's first lane. It tells whether to go on.
type Take<'a> = dyn FnMut(&Value, &Mask, usize) -> Result<bool> + 'a;

impl Work<'_> {
    /// The cells of each of `parts`: item by item, and in each item lane by lane.
    pub fn results(&self, parts: &[Part]) -> Result<Vec<Values>> {
        let present = self.present();
        let is_small = self.lanes <= MOST_LANES && self.cells() < LEAST_SHARED_CELLS;
        if is_small || self.lanes == 1 || pool::threads() == 1 || pool::stays_here()? {
            return self.results_in(0..self.lanes, parts, &present);
        }
        let one_each = self.lanes.div_ceil(pool::threads());
        let share = one_each.min(one_each.div_ceil(4).next_multiple_of(MOST_LANES));
        let span = |nth: usize| nth * share..self.lanes.min((nth + 1) * share);
        let blank = |part: &Part| Values::blank(part.dtype, &[cells(&part.lens), self.lanes]);
        let mut all: Vec<Values> = parts.iter().map(blank).collect::<Result<_>>()?;
        let paste = |nth: usize, own: Vec<Values>| {
            for (all, own) in all.iter_mut().zip(own) {
                all.put(&[Index::all(own.shape()[0]), Index::Span(span(nth))], &own);
            }
            Ok(())
        };
        pool::ordered(self.lanes.div_ceil(share), 2, |nth| self.results_in(span(nth), parts, &present), paste)?;
        Ok(all)
    }

    /// What the first lane that is not missing gives, if there is one.
    pub fn outlines(&self) -> Result<Option<Vec<Outline>>> {
        let mut found = None;
        self.run(0..self.lanes, 1, &self.present(), &mut |result, on, _| {
            if !is_missing(result, on) {
                found = Some(outlines(&Type::of_value(result))?);
            }
            Ok(found.is_none())
        })?;
        Ok(found)
    }

    fn cells(&self) -> usize {
        self.arguments.iter().map(|argument| argument.values.len()).sum()
    }

    fn present(&self) -> Vec<usize> {
        if self.least > 0 { self.arguments[0].present() } else { Vec::new() }
    }

    fn results_in(&self, lanes: Range<usize>, parts: &[Part], present: &[usize]) -> Result<Vec<Values>> {
        if let Kernel::Native(routine) = self.kernel {
            return native::run(routine, &self.arguments, lanes, parts, self.blame);
        }
        let mut all: Vec<Results> = parts.iter().map(|part| Results::new(part, lanes.len())).collect::<Result<_>>()?;
        let is_compiled = matches!(self.kernel, Kernel::Compiled(_));
        self.run(lanes.clone(), if is_compiled { MOST_LANES } else { 1 }, present, &mut |result, on, start| {
            if !is_compiled {
                check_keys(result, parts)?;
            }
            all.iter_mut().try_for_each(|results| results.add(result, on, start - lanes.start))?;
            Ok(true)
        })?;
        Ok(all.into_iter().map(Results::finish).collect())
    }

    fn run(&self, lanes: Range<usize>, width: usize, present: &[usize], take: &mut Take) -> Result<()> {
        let outcome = match self.kernel {
            Kernel::Compiled(program) => {
                let mut machine = Machine::new(program);
                let shared = |it: &Argument| (it.lanes() == 1).then(|| it.value(&(0..1), &Mask::first(1))).transpose();
                let shared: Vec<Option<Value>> = self.arguments.iter().map(shared).collect::<Result<_>>()?;
                self.in_batches(lanes, width, present, take, |batch, on| {
                    let given = self.arguments.iter().zip(&shared);
                    let given = given.map(|(own, shared)| shared.clone().map_or_else(|| own.value(batch, on), Ok));
                    machine.run(given.collect::<Result<_>>()?, on)
                })
            }
            Kernel::Native(_) => Err(error!("internal error: a routine is run in lanes")),
            Kernel::Interpreted(_, function) => {
                let function = function.as_ref().ok_or_else(|| error!("the function is in another process"))?;
                self.in_batches(lanes, 1, present, take, |batch, _| {
                    let given = self.arguments.iter().map(|argument| argument.constant(batch.start));
                    Ok(Value::from(&function.call(&given.collect::<Result<Vec<_>>>()?)?))
                })
            }
        };
        column::release();
        outcome
    }

    fn in_batches(
        &self,
        lanes: Range<usize>,
        width: usize,
        present: &[usize],
        take: &mut Take,
        mut call: impl FnMut(&Range<usize>, &Mask) -> Result<Value>,
    ) -> Result<()> {
        let room = MOST_BATCH_BYTES.min(room_for(Purpose::Work) / (2 * pool::threads())).min(budget::room() / 2);
        // A lane holds its inputs, and most likely as much again.
        let lane_bytes = 2 * size_of::<f64>() * self.cells() / self.lanes;
        let mut width = fitting(width.min(room / lane_bytes.max(1)));
        let mut start = lanes.start;
        while start < lanes.end {
            let batch = start..lanes.end.min(start + width);
            let mut on = Mask::first(batch.len());
            if !present.is_empty() {
                on = on.filter(|lane| present[(start + lane).min(present.len() - 1)] >= self.least);
            }
            let mut work = || if on.is_empty() { Ok(true) } else { take(&call(&batch, &on)?, &on, start) };
            let outcome = match batch.len() {
                1 => tick(1).and_then(|()| work()),
                _ => budget::spend(
                    Limits { memory: room.saturating_sub(column::spare_bytes()), ..Limits::run(None) },
                    work,
                ),
            };
            match outcome {
                Ok(true) => start = batch.end,
                Ok(false) => break,
                Err(error) if batch.len() == 1 => return Err((self.blame)(start, error)),
                Err(error) => {
                    budget::checkpoint().map_err(|_| error)?;
                    column::release();
                    width = fitting(batch.len() / 2);
                }
            }
        }
        Ok(())
    }
}

/// Columns come in whole groups, and a lone lane needs none.
fn fitting(lanes: usize) -> usize {
    if lanes < GROUP { 1 } else { 1 << lanes.ilog2() }
}
