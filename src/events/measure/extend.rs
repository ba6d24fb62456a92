//! A mask, extended in time or by a distance.

use std::collections::BTreeMap;

use crate::array::time::Time;
use crate::base::{Result, bail};
use crate::events::config::Extension;
use crate::events::input::{Footprint, Mask, sketch};
use crate::field::crs::is_mapping;
use crate::field::geo::Places;
use crate::field::objects::{Frame, Run, widened};
use crate::field::{Dataset, Labelled, Values, Variable, Variables, align};

/// A grid that a mask lies on.
pub struct Ground {
    pub frame: Frame,
    /// Where on it each of the mask's rows and columns is.
    positions: [Vec<usize>; 2],
}

/// `grid` is asked for only if the mask must grow beyond its own axes.
pub fn extended_mask(extension: &Extension, mask: &Mask, grid: impl FnOnce() -> Result<Dataset>) -> Result<Mask> {
    let widens = extension.distance_km > 0.0;
    let ground = if widens { Ground::of_grid(grid()?, mask)? } else { Ground::of_mask(mask)? };
    let frame = &ground.frame;
    let places = if widens { Places::of(&frame.axes, &frame.space)? } else { None };
    // For each of the mask's steps its runs, and for each new time the steps that reach it.
    let mut steps = Vec::new();
    let mut sources = BTreeMap::<i64, (Time, Vec<usize>)>::new();
    for (step, &time) in mask.times.iter().enumerate() {
        let runs = ground.runs_of(&mask.footprint(step)?);
        let reached = if runs.is_empty() { vec![time] } else { extension.times_around(time, mask.step)? };
        for time in reached {
            let (_, from) = sources.entry(time.micros()).or_insert((time, Vec::new()));
            from.push(step);
        }
        steps.push(match &places {
            Some(places) => widened(&runs, places, extension.distance_km)?,
            None if widens => bail!("a distance needs latitudes and longitudes"),
            None => runs,
        });
    }
    let (times, sources): (Vec<Time>, Vec<Vec<usize>>) = sources.into_values().unzip();
    let runs = move |nth: usize| Ok(sources[nth].iter().flat_map(|&step| &steps[step]).copied().collect());
    let attrs = (*mask.field.variable.attrs).clone();
    Ok(Mask::of(&sketch::dataset(frame, &times, attrs, runs)?, mask.step)?.timed_as(mask))
}

impl Ground {
    fn of_mask(mask: &Mask) -> Result<Self> {
        let (frame, _) = Frame::of(&mask.field)?;
        Ok(Self { frame, positions: mask.shape().map(|len| (0..len).collect()) })
    }

    /// The axes of `grid`, under the mask's names.
    pub fn of_grid(grid: Dataset, mask: &Mask) -> Result<Self> {
        let grid = align::cut(&mask.field, &grid, &[])?;
        let rows = if mask.stored_space().len() == 1 { 1 } else { grid.size_of(&mask.space[0])? };
        let shape = [rows, grid.size_of(&mask.space[1])?];
        let mut coords = (*grid.grid_coords()?).clone();
        let is_on_map =
            |coord: &Variable| !coord.dims.is_empty() && coord.dims.iter().all(|dim| mask.space.contains(dim));
        coords.retain(|_, coord| is_on_map(coord) || is_mapping(coord));
        // Numbering the rows and columns, and cutting those numbers to the mask, shows where it lies.
        let mut numbers = Variables::new();
        for (axis, dim) in mask.space.iter().enumerate() {
            let counted = Values::vector((0..shape[axis] as i64).collect());
            numbers.insert(format!("position {axis}").into(), Variable::along(dim, counted)?);
        }
        let numbered = Dataset::new(numbers, coords.clone(), grid.attrs.clone())?;
        let cut = align::cut(&mask.field, &numbered, &mask.space)?;
        let mut positions = [Vec::new(), Vec::new()];
        for (positions, numbers) in positions.iter_mut().zip(cut.variables.values()) {
            positions.extend(numbers.data.load()?.cells::<i64>().iter().map(|&at| at as usize));
        }
        let axes = Dataset::new(Variables::new(), coords, grid.attrs)?;
        Ok(Self { frame: Frame { time: mask.time.clone(), space: mask.space.clone(), shape, axes }, positions })
    }

    pub fn runs_of(&self, footprint: &Footprint) -> Vec<Run> {
        let [rows, columns] = &self.positions;
        let width = self.frame.shape[1];
        let place = |cell: &usize| (rows[cell / columns.len()] * width + columns[cell % columns.len()]) as u32;
        let mut cells: Vec<u32> = footprint.cells.iter().map(place).collect();
        cells.sort_unstable();
        // A run ends with its row.
        let in_line = cells.chunk_by(|a, b| a + 1 == *b && !(*b as usize).is_multiple_of(width));
        in_line.map(|cells| [cells[0], cells[cells.len() - 1] + 1]).collect()
    }
}
