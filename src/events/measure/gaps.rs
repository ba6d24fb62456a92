//! Whether a total would lack something: a step of the record, or values at a place that has them at other times.

use std::collections::BTreeSet;

use super::prepared::{Opening, Prepared};
use crate::array::index::{Index, whole};
use crate::array::time::Time;
use crate::base::{Error, Result, budget, error};
use crate::events::config::{Spec, skipped_times};
use crate::events::input::{Window, assemble};
use crate::field::Field;

/// A variable that an attribute is made from.
struct Witness {
    /// On the steps of the event's granules, any levels, and the mask's rows and columns.
    field: Field,
    /// For each cell, one of the mask's steps at which it is missing under the footprint.
    missing_at: Vec<Option<u32>>,
}

/// The missing values that one total has passed over.
#[derive(Default)]
pub struct Holes(Option<Vec<Witness>>);

fn bounds(cells: &[usize], width: usize) -> Option<Window> {
    let span =
        |place: &dyn Fn(&usize) -> usize| Some(cells.iter().map(place).min()?..cells.iter().map(place).max()? + 1);
    Some([span(&|cell| cell / width)?, span(&|cell| cell % width)?])
}

/// For each of `cells`, whether any level has a value at the field's step `at`.
fn has_values(field: &Field, at: usize, cells: &[usize]) -> Result<Vec<bool>> {
    let shape = field.shape();
    let width = shape[shape.len() - 1];
    let Some([rows, columns]) = bounds(cells, width) else { return Ok(Vec::new()) };
    let mut window = whole(shape);
    window[0] = Index::one(at);
    window[shape.len() - 2] = Index::Span(rows.clone());
    window[shape.len() - 1] = Index::Span(columns.clone());
    let values = field.data().fetch(&window)?.to_f64()?;
    let has_value = |cell: &usize| {
        let first = (cell / width - rows.start) * columns.len() + cell % width - columns.start;
        values.iter().skip(first).step_by(rows.len() * columns.len()).any(|value| !value.is_nan())
    };
    Ok(cells.iter().map(has_value).collect())
}

fn witnesses(event: &Prepared, spec: &Spec) -> Result<Vec<Witness>> {
    let opening = event.opening(spec)?;
    let fields = assemble::witnesses(
        &event.config.collections[spec.collection],
        &spec.variable,
        &opening.assembly,
        &event.mask,
    )?;
    let varies = |field: &Field| field.variable.has_dim(&event.mask.time) && field.dtype().is_numeric();
    let witness =
        |field: Field| Ok(Witness { field: event.laid_out(&field)?, missing_at: vec![None; event.mask.cells()] });
    fields.into_iter().filter(varies).map(witness).collect()
}

impl Holes {
    /// Notes which of `cells` are missing at the mask's `step`. Unless it `needs_each`, that counts only if all are.
    pub fn note(
        &mut self,
        event: &Prepared,
        spec: &Spec,
        step: usize,
        cells: &[usize],
        needs_each: bool,
    ) -> Result<()> {
        let witnesses = self.0.take().map_or_else(|| witnesses(event, spec), Ok)?;
        let at = event.opening(spec)?.steps.get(step);
        for witness in self.0.insert(witnesses) {
            let is_open = |cell: &usize| !needs_each || witness.missing_at[*cell].is_none();
            let open: Vec<usize> = cells.iter().copied().filter(is_open).collect();
            let has_values = has_values(&witness.field, at, &open)?;
            if needs_each || !has_values.contains(&true) {
                for (cell, _) in open.into_iter().zip(has_values).filter(|(_, has_value)| !has_value) {
                    witness.missing_at[cell].get_or_insert(step as u32);
                }
            }
        }
        Ok(())
    }

    /// What the total lacks, if anything. A cell that is missing at every step that is looked at has no gap.
    pub fn gap(&self, event: &Prepared, spec: &Spec) -> Result<Option<Error>> {
        let opening = event.opening(spec)?;
        if let Some(time) = absent_step(event, spec, opening)? {
            return Ok(Some(error!("the record has no step at {time}")));
        }
        for witness in self.0.iter().flatten() {
            let cells: Vec<usize> =
                (0..event.mask.cells()).filter(|&cell| witness.missing_at[cell].is_some()).collect();
            if cells.is_empty() {
                continue;
            }
            let name = witness.field.name().unwrap_or(&spec.variable);
            let near = steps_to_look_at(&opening.steps, witness.field.shape()[0]);
            let near = near.into_iter().map(|at| (witness.field.clone(), at));
            for (field, at) in near.chain(ends_of_record(event, spec, name)) {
                budget::checkpoint()?;
                let found = has_values(&field, at, &cells)?.iter().position(|has_value| *has_value);
                if let Some(step) = found.and_then(|nth| witness.missing_at[cells[nth]]) {
                    return Ok(Some(error!("`{name}` has a gap at {}", event.mask.times[step as usize])));
                }
            }
        }
        Ok(None)
    }
}

/// The stored variable `name` in the first and last granule of `uris`, each with its first and last step.
fn ends_of_record(event: &Prepared, spec: &Spec, name: &str) -> impl Iterator<Item = (Field, usize)> {
    let collection = &event.config.collections[spec.collection];
    let cut = move |granule| event.laid_out(&assemble::stored_in(collection, &granule, name, &event.mask).ok()?).ok();
    let fields = event.records.ends(spec.collection).filter_map(cut).filter(|field| field.shape()[0] > 0);
    fields.flat_map(|field| [0, field.shape()[0] - 1].map(|at| (field.clone(), at)))
}

/// The event's own, those beside them, and the first and last of the `count` that its granules have.
fn steps_to_look_at(own: &Index, count: usize) -> BTreeSet<usize> {
    let near = own.iter().flat_map(|at| [at.saturating_sub(1), at, at + 1]);
    near.chain([0, count.saturating_sub(1)]).filter(|at| *at < count).collect()
}

/// A step that the mask skips because the record does. Granules that are only listed show nothing of the record.
fn absent_step(event: &Prepared, spec: &Spec, opening: &Opening) -> Result<Option<Time>> {
    let skipped = skipped_times(&event.mask.times, event.mask.step)?;
    if skipped.is_empty() || spec.trigger.is_some() || event.config.collections[spec.collection].uris.is_empty() {
        return Ok(None);
    }
    let times = opening.assembly.times()?;
    Ok(skipped.into_iter().find(|time| times.has(*time) == Some(false)))
}
