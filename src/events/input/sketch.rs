//! A mask that is given as runs of cells on a grid, and the field that it makes.

use std::sync::Arc;

use crate::array::index::{Index, shape_of};
use crate::array::time::{Calendar, Time};
use crate::base::Result;
use crate::field::geo::Places;
use crate::field::objects::{Frame, Run};
use crate::field::{Attrs, DType, Dataset, Labelled, Plan, Values, Variable};
use crate::plan::{CellSource, Layout};

/// Gives the runs of a step.
type RunsAt = Box<dyn Fn(usize) -> Result<Vec<Run>> + Send + Sync>;

struct Sketch {
    steps: RunsAt,
    /// Of the whole grid.
    columns: usize,
    /// For each of the grid's rows and columns, how many before it are kept.
    places: [Vec<usize>; 2],
    shape: [usize; 2],
}

/// A gradient at the edge of a footprint needs the cell beyond it.
fn with_border(kept: &[bool], wraps: bool) -> Vec<bool> {
    let last = kept.len().saturating_sub(1);
    let is_near = |at: usize| kept[at.saturating_sub(1)..=last.min(at + 1)].contains(&true);
    let is_across = |at: usize| wraps && (at == 0 && kept[last] || at == last && kept[0]);
    (0..kept.len()).map(|at| is_near(at) || is_across(at)).collect()
}

/// For each position, how many before it are kept.
fn kept_before(kept: &[bool]) -> Vec<usize> {
    let mut counts = Vec::with_capacity(kept.len());
    let mut count = 0;
    for &is_kept in kept {
        counts.push(count);
        count += usize::from(is_kept);
    }
    counts
}

/// The mask whose step `nth` has the runs `steps(nth)`. Its axes have only the labels in and next to those.
pub fn dataset(
    frame: &Frame,
    times: &[Time],
    attrs: Attrs,
    steps: impl Fn(usize) -> Result<Vec<Run>> + Send + Sync + 'static,
) -> Result<Dataset> {
    let columns = frame.shape[1];
    // An axis without labels is matched by position, and so stays whole.
    let mut kept = [0, 1].map(|axis| vec![frame.axes.labels(&frame.space[axis]).is_none(); frame.shape[axis]]);
    for step in 0..times.len() {
        for [start, end] in steps(step)? {
            kept[0][start as usize / columns] = true;
            kept[1][start as usize % columns..][..(end - start) as usize].fill(true);
        }
    }
    let is_at_edge = kept[1].first() == Some(&true) || kept[1].last() == Some(&true);
    let wraps = is_at_edge && Places::of(&frame.axes, &frame.space)?.is_some_and(|places| places.wraps());
    let kept = [with_border(&kept[0], false), with_border(&kept[1], wraps)];
    let mut coords = (*frame.axes.coords).clone();
    coords.shift_remove(&frame.time);
    let mut axes = frame.axes.with_coords(coords)?;
    let mut shape = frame.shape;
    for (axis, dim) in frame.space.iter().enumerate().filter(|(_, dim)| frame.axes.labels(dim).is_some()) {
        let index: Index = (0..shape[axis]).filter(|&at| kept[axis][at]).collect();
        axes = axes.take(dim, &index)?;
        shape[axis] = index.len();
    }
    let sketch =
        Sketch { steps: Box::new(steps), columns, places: kept.each_ref().map(|kept| kept_before(kept)), shape };
    let plan = Plan::source(
        Layout::chunked(&[times.len(), shape[0], shape[1]], DType::Bool, &[1, shape[0], shape[1]]),
        Arc::new(sketch),
    );
    let calendar = times.first().map_or(Calendar::Standard, |time| time.calendar());
    let labels = Values::times(&[times.len()], times.iter().map(|time| time.micros()).collect(), calendar);
    let dims = [frame.time.clone(), frame.space[0].clone(), frame.space[1].clone()];
    let mut coords = (*axes.coords).clone();
    coords.insert(frame.time.clone(), Variable::along(&frame.time, labels)?);
    Dataset::new([("mask".into(), Variable::new(dims, plan)?.with_attrs(attrs))].into(), coords, Arc::default())
}

impl CellSource for Sketch {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let [rows, columns] = self.shape;
        let steps = window[0].len();
        let mut cells = vec![false; steps * rows * columns];
        for (step, map) in window[0].iter().zip(cells.chunks_mut(rows * columns)) {
            for [start, end] in (self.steps)(step)? {
                let row = start as usize / self.columns;
                let column = start as usize % self.columns;
                map[self.places[0][row] * columns + self.places[1][column]..][..(end - start) as usize].fill(true);
            }
        }
        let whole = Values::new(&[steps, rows, columns], cells);
        let is_whole = shape_of(window) == whole.shape() && window[1].is_all(rows) && window[2].is_all(columns);
        Ok(if is_whole { whole } else { whole.take(&[Index::all(steps), window[1].clone(), window[2].clone()]) })
    }

    fn label(&self) -> String {
        "mask".to_owned()
    }
}
