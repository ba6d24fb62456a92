//! Runs a built-in routine for some lanes, each with its series in a row.

use std::ops::Range;

use super::argument::Argument;
use super::meter::make_room;
use super::results::Part;
use crate::array::Values;
use crate::array::index::cells;
use crate::base::{Error, Result};
use crate::kernel::{Float, Routine, Unary};

/// Lanes that are copied together, so that each line of the cache is used whole.
const TOGETHER: usize = 16;

/// The items of `lanes`, lane after lane. An input that is the same for all has just one.
fn gather(argument: &Argument, lanes: Range<usize>, into: &mut Vec<f64>) -> Result<()> {
    fn copy<T: Float>(all: &[T], stride: usize, lanes: Range<usize>, into: &mut [f64]) {
        let len = all.len() / stride;
        for (item, row) in all.chunks_exact(stride).enumerate() {
            row[lanes.clone()].iter().enumerate().for_each(|(lane, x)| into[lane * len + item] = x.widen());
        }
    }
    let lanes = if argument.lanes() == 1 { 0..1 } else { lanes };
    let count = cells(&argument.shape) * lanes.len();
    make_room::<f64>(count)?;
    into.resize(count, 0.0);
    match &argument.values {
        Values::F32(_) => copy::<f32>(argument.values.cells(), argument.lanes(), lanes, into),
        _ => copy::<f64>(argument.values.cells(), argument.lanes(), lanes, into),
    }
    Ok(())
}

/// The inputs are of floats. Each of `parts` comes item by item, and in each item lane by lane.
pub fn run(
    routine: &Routine,
    arguments: &[Argument],
    lanes: Range<usize>,
    parts: &[Part],
    blame: &dyn Fn(usize, Error) -> Error,
) -> Result<Vec<Values>> {
    let mut call = routine.prepared();
    let lens: Vec<usize> = parts.iter().map(|part| cells(&part.lens)).collect();
    make_room::<f64>(lens.iter().sum::<usize>().saturating_mul(lanes.len()))?;
    let mut all: Vec<Vec<f64>> = lens.iter().map(|len| vec![0.0; len * lanes.len()]).collect();
    let mut inputs = vec![Vec::new(); arguments.len()];
    let mut results = vec![Vec::new(); parts.len()];
    for first in lanes.clone().step_by(TOGETHER) {
        let group = first..lanes.end.min(first + TOGETHER);
        for (argument, input) in arguments.iter().zip(&mut inputs) {
            if argument.lanes() > 1 || first == lanes.start {
                gather(argument, group.clone(), input)?;
            }
        }
        for (own, len) in results.iter_mut().zip(&lens) {
            own.clear();
            own.resize(len * group.len(), f64::NAN);
        }
        for lane in 0..group.len() {
            let series = arguments.iter().zip(&inputs).map(|(argument, input)| {
                let len = cells(&argument.shape);
                &input[lane.min(argument.lanes() - 1) * len..][..len]
            });
            let room = results.iter_mut().zip(&lens).map(|(own, &len)| &mut own[lane * len..][..len]);
            call(&series.collect::<Vec<_>>(), &mut room.collect::<Vec<_>>())
                .map_err(|error| blame(first + lane, error))?;
        }
        for ((all, own), len) in all.iter_mut().zip(&results).zip(&lens) {
            for (item, row) in all.chunks_exact_mut(lanes.len()).enumerate() {
                let row = &mut row[first - lanes.start..][..group.len()];
                row.iter_mut().enumerate().for_each(|(lane, x)| *x = own[lane * len + item]);
            }
        }
    }
    let typed = |(all, part): (Vec<f64>, &Part)| {
        Unary::FromFloat(part.dtype).apply(&Values::new(&[cells(&part.lens), lanes.len()], all))
    };
    all.into_iter().zip(parts).map(typed).collect()
}
