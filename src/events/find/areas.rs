//! The areas of the cells, where no file gives them.

use super::granules::mask_times;
use crate::base::{Result, error};
use crate::events::config::{AREAS, Collection};
use crate::events::input::{Archive, Event, Events, Input, Sources, even_step};
use crate::field::axis::Role;
use crate::field::objects::Frame;
use crate::field::{Dataset, Labelled, align, geo};

/// A collection's grid is looked for among this many events.
const EVENTS_TRIED: usize = 100;

/// On the grid of the granules, unless the events were found on another. Without any, each mask's axes must serve.
pub fn computed_areas(events: &Events, sources: &Sources) -> Result<Option<Dataset>> {
    let sound = events.iter().filter(|event| event.as_ref().map_or(true, |event| event.fault.is_none()));
    let tried = sound.take(EVENTS_TRIED).collect::<Result<Vec<_>>>()?;
    let collections = sources.config.collections.iter();
    let mut grids: Vec<Dataset> = collections.filter_map(|it| grid_of(it, &tried, sources)).collect();
    let first = events.iter().next().transpose()?;
    if let Some(Event { mask: Input::Traced(trace), .. }) = first {
        // A granule's grid has the cells' bounds, and goes on where a file of labels was cropped.
        grids.retain(|grid| holds_cells_of(grid, trace.frame()));
        if grids.is_empty() {
            grids.push(trace.frame().axes.clone());
        }
    }
    if grids.windows(2).any(|pair| differ_in_spacing(&pair[0], &pair[1])) {
        let error = error!("the collections' cells differ in size");
        return Err(error.help("give the areas of the masks' cells as a file"));
    }
    let areas = grids.iter().map(geo::cell_areas).collect::<Result<Vec<_>>>()?;
    let widest = areas.into_iter().max_by_key(|areas| areas.data().cells());
    widest.map(|areas| areas.loaded()?.to_dataset(AREAS)).transpose()
}

/// From the first event for which the collection has a granule.
fn grid_of(collection: &Collection, events: &[Event], sources: &Sources) -> Option<Dataset> {
    let archive = Archive::new(sources, collection);
    events.iter().find_map(|event| match event.granules_of(&collection.name) {
        Some(_) => sources.grid_of(event, collection).ok()?,
        None if collection.uris.is_empty() => None,
        None => {
            let (times, _) = mask_times(event, sources).ok()?;
            archive.any_granule(*times.first()?).ok()
        }
    })
}

/// In latitude and in longitude, where it is even.
fn spacing(grid: &Dataset) -> [Option<f64>; 2] {
    [Role::Latitude, Role::Longitude].map(|role| {
        let labels = grid.coord(&grid.find_dim(role)?).ok()?;
        even_step(&labels.values().ok()?.to_f64().ok()?)
    })
}

fn differ_in_spacing(one: &Dataset, other: &Dataset) -> bool {
    let mut steps = spacing(one).into_iter().zip(spacing(other));
    steps.any(|steps| matches!(steps, (Some(a), Some(b)) if (a / b - 1.0).abs() > 0.01))
}

/// Whether `grid` has the very cells of `frame`, and not only cells with the same centres.
fn holds_cells_of(grid: &Dataset, frame: &Frame) -> bool {
    let Ok(areas) = geo::cell_areas(grid) else { return false };
    let are_even = spacing(grid).iter().chain(&spacing(&frame.axes)).all(Option::is_some);
    let is_alike = are_even && !differ_in_spacing(grid, &frame.axes);
    let is_as_large = areas.data().cells() == frame.shape[0] * frame.shape[1];
    (is_alike || is_as_large) && align::cut(&frame.axes, &areas, &frame.space).is_ok()
}
