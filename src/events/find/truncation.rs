//! Which events the record cuts short: by its first or last step, by steps that it lacks, or by values that it lacks.

use crate::array::index::Index;
use crate::base::{Result, budget, error, log};
use crate::events::config::{Config, TRUNCATED};
use crate::events::input::{Catalogue, Disc, Outline, Patch};
use crate::field::objects::{Frame, Run, cells_of, in_one_row};
use crate::field::{Field, Labelled, align};

/// Where a record cannot show that an event is absent.
#[derive(Default)]
pub struct Edges {
    pub marks_truncation: bool,
    /// Whether a step that the time axis skips is unknown, and not known to be empty.
    minds_skips: bool,
    /// The steps for which an event may vanish and still go on.
    max_gap: usize,
    /// What events were found in, on time, any levels, rows and columns.
    inputs: Vec<Field>,
    /// Fields of which one missing value, within this many km of a point, can hide the next point.
    fragile: (Vec<Field>, f64),
    truncated: usize,
}

/// Whether the record lacks the steps that would lie between `step` and the next.
pub fn skips_after(catalogue: &Catalogue, step: usize) -> bool {
    let distance = catalogue.times[step + 1].micros() - catalogue.times[step].micros();
    catalogue.time_step.is_some_and(|usual| distance >= usual + usual / 2)
}

/// `None` if `input` is not on the frame's cells and steps, as when the condition is on a coarser grid.
fn laid_on(frame: &Frame, input: &Field) -> Option<Field> {
    let axes = [frame.time.clone(), frame.space[0].clone(), frame.space[1].clone()];
    let cut = in_one_row(&align::cut(&frame.axes, input, &axes).ok()?).ok()?;
    let mut dims = vec![frame.time.clone()];
    dims.extend(cut.dims().iter().filter(|dim| !axes.contains(dim)).cloned());
    dims.extend(frame.space.clone());
    let is_whole = cut.dims().len() == dims.len() && cut.dtype().is_numeric();
    cut.transpose(&dims).ok().filter(|laid| is_whole && laid.shape().ends_with(&frame.shape))
}

/// Whether `input` has a value in any of `runs` at `step`.
fn has_value(input: &Field, step: usize, runs: &[Run]) -> Result<bool> {
    let shape = input.shape();
    let columns = shape[shape.len() - 1];
    // The first run nearly always settles it.
    for run in runs {
        budget::checkpoint()?;
        let cells = cells_of(*run);
        let first = cells.start % columns;
        let mut window = vec![Index::one(step)];
        window.extend(shape[1..shape.len() - 2].iter().map(|levels| Index::all(*levels)));
        window.extend([Index::one(cells.start / columns), Index::Span(first..first + cells.len())]);
        if input.data().fetch(&window)?.to_f64()?.iter().any(|value| !value.is_nan()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether `map`, on time, rows and columns, lacks a value in any of `runs` at `step`. They are in order.
fn lacks_a_value(map: &Field, step: usize, runs: &[Run]) -> Result<bool> {
    let (Some(first), Some(last)) = (runs.first(), runs.last()) else { return Ok(false) };
    let columns = map.shape()[2];
    let rows = cells_of(*first).start / columns..cells_of(*last).start / columns + 1;
    let values = map.data().fetch(&[Index::one(step), Index::Span(rows.clone()), Index::all(columns)])?.to_f64()?;
    Ok(runs.iter().flat_map(|run| cells_of(*run)).any(|cell| values[cell - rows.start * columns].is_nan()))
}

impl Edges {
    /// Only the record's ends: a file of labels may leave out the steps that have none.
    pub fn ends_only(config: &Config) -> Self {
        Self { marks_truncation: config.marks_truncation(), ..Self::default() }
    }

    /// Looking for missing values reads `inputs` again, so that is done only if a row can show the answer.
    pub fn of_record(config: &Config, frame: &Frame, inputs: Vec<Field>, max_gap: usize) -> Self {
        let is_shown = config.marks_truncation() || config.saves_events;
        let inputs = inputs.iter().filter(|_| is_shown).filter_map(|input| laid_on(frame, input)).collect();
        Self { minds_skips: true, max_gap, inputs, ..Self::ends_only(config) }
    }

    /// For tracks of points, which need every value of `fields` within `reach_km`.
    pub fn needing(self, fields: &[Field], reach_km: f64) -> Self {
        let fields = if self.inputs.is_empty() { Vec::new() } else { fields.to_vec() };
        Self { fragile: (fields, reach_km), ..self }
    }

    /// Sets `truncated` of `outline`.
    pub fn mark(&mut self, catalogue: &Catalogue, outline: &mut Outline) -> Result<()> {
        let (Some(first), Some(last)) = (outline.steps().next(), outline.steps().next_back()) else { return Ok(()) };
        let unseen = [self.hides_beyond(catalogue, first, -1)?, self.hides_beyond(catalogue, last, 1)?];
        outline.truncated = unseen;
        self.count(outline);
        Ok(())
    }

    pub fn count(&mut self, outline: &Outline) {
        self.truncated += usize::from(outline.is_cut());
    }

    /// Whether the event whose outermost step has these `patches` could go on unseen, in `direction`.
    fn hides_beyond(&self, catalogue: &Catalogue, patches: &[(usize, Patch)], direction: isize) -> Result<bool> {
        let own = patches[0].0;
        let runs = if self.inputs.is_empty() { Vec::new() } else { catalogue.runs(patches)? };
        let (fragile, radius_km) = (&self.fragile.0, self.fragile.1);
        let surroundings = match patches[0].1 {
            Patch::Disc(disc) if !fragile.is_empty() => {
                catalogue.runs(&[(own, Patch::Disc(Disc { radius_km, ..disc }))])?
            }
            _ => Vec::new(),
        };
        let mut step = own;
        for _ in 0..=self.max_gap {
            let Some(next) = step.checked_add_signed(direction).filter(|next| *next < catalogue.times.len()) else {
                return Ok(true);
            };
            if self.minds_skips && skips_after(catalogue, step.min(next)) {
                return Ok(true);
            }
            for input in &self.inputs {
                if !has_value(input, next, &runs)? && has_value(input, own, &runs)? {
                    return Ok(true);
                }
            }
            for map in fragile {
                if lacks_a_value(map, next, &surroundings)? {
                    return Ok(true);
                }
            }
            step = next;
        }
        Ok(false)
    }

    /// Warns of those that it has marked, unless the table tells of them.
    pub fn warn(&self, events: usize) {
        if self.truncated > 0 && !self.marks_truncation {
            let warning = error!(
                "{} of {events} events may be cut short by the record's first or last step, a gap, or the grid's edge",
                self.truncated
            );
            log::warn(warning.help(format_args!("to see which, add the attribute `{TRUNCATED}: {TRUNCATED}`")));
        }
    }
}
