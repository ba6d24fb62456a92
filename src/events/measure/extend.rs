//! A mask, extended in time or by a distance.

use std::collections::BTreeMap;

use crate::array::time::Time;
use crate::base::{Result, bail};
use crate::events::config::Extension;
use crate::events::input::{Mask, sketch};
use crate::field::geo::Places;
use crate::field::objects::{Frame, Run, widened};
use crate::field::{Dataset, Labelled, Values, Variable, align};

/// `grid` is asked for only if the mask must grow beyond its own axes.
pub fn extended_mask(extension: &Extension, mask: &Mask, grid: impl FnOnce() -> Result<Dataset>) -> Result<Mask> {
    let (mut frame, _) = Frame::of(&mask.field)?;
    let mut on_grid = mask.shape().map(|len| (0..len).collect::<Vec<usize>>());
    if extension.distance_km > 0.0 {
        (frame, on_grid) = mask_on(grid()?, mask)?;
    }
    let places = (extension.distance_km > 0.0).then(|| Places::of(&frame.axes, &frame.space)).transpose()?;
    let mut steps = Vec::new();
    let mut sources = BTreeMap::<i64, (Time, Vec<usize>)>::new();
    for (step, &time) in mask.times.iter().enumerate() {
        let place = |cell: usize| {
            (on_grid[0][cell / mask.shape()[1]] * frame.shape[1] + on_grid[1][cell % mask.shape()[1]]) as u32
        };
        let mut cells: Vec<u32> = mask.footprint(step)?.cells.into_iter().map(place).collect();
        cells.sort_unstable();
        let in_line = cells.chunk_by(|a, b| a + 1 == *b && !(*b as usize).is_multiple_of(frame.shape[1]));
        let runs: Vec<Run> = in_line.map(|cells| [cells[0], cells[cells.len() - 1] + 1]).collect();
        for time in if runs.is_empty() { vec![time] } else { extension.times_around(time, mask.step)? } {
            sources.entry(time.micros()).or_insert((time, Vec::new())).1.push(step);
        }
        steps.push(match &places {
            None => runs,
            Some(Some(places)) => widened(&runs, places, extension.distance_km)?,
            Some(None) => bail!("a distance needs latitudes and longitudes"),
        });
    }
    let (times, sources): (Vec<Time>, Vec<Vec<usize>>) = sources.into_values().unzip();
    let runs = move |nth: usize| Ok(sources[nth].iter().flat_map(|&step| &steps[step]).copied().collect());
    Mask::of(&sketch::dataset(&frame, &times, (*mask.field.variable.attrs).clone(), runs)?, mask.step)
}

/// The axes of `grid` under the mask's names, and where on them the mask's rows and columns are.
fn mask_on(grid: Dataset, mask: &Mask) -> Result<(Frame, [Vec<usize>; 2])> {
    let grid = align::cut(&mask.field, &grid, &[])?;
    let shape = [grid.size_of(&mask.space[0])?, grid.size_of(&mask.space[1])?];
    let mut coords = (*grid.coords).clone();
    coords.retain(|_, coord| !coord.dims.is_empty() && coord.dims.iter().all(|dim| mask.space.contains(dim)));
    let counter = |axis: usize| {
        let positions = Variable::along(&mask.space[axis], Values::vector((0..shape[axis] as i64).collect()))?;
        Ok((format!("position {axis}").into(), positions))
    };
    let counted =
        Dataset::new([counter(0), counter(1)].into_iter().collect::<Result<_>>()?, coords.clone(), grid.attrs)?;
    let cut = align::cut(&mask.field, &counted, &mask.space)?;
    let positions = |axis: usize| {
        Ok::<_, crate::base::Error>(
            cut.variables[axis].data.load()?.cells::<i64>().iter().map(|&at| at as usize).collect(),
        )
    };
    let axes = Dataset::new(Default::default(), coords, counted.attrs.clone())?;
    Ok((Frame { time: mask.time.clone(), space: mask.space.clone(), shape, axes }, [positions(0)?, positions(1)?]))
}
