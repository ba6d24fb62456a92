//! One pass over the steps of a field, which finds and links its objects, or takes those of another program.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::connectivity::{Connectivity, numbers};
use super::frame::Frame;
use super::labelling::{Labelling, Store};
use super::link::Linker;
use super::marks::Marks;
use super::rules::{Length, Rules};
use super::runs::Objects;
use super::shape::{Ground, Shape};
use super::tracks::Tracks;
use super::walk::{Maps, each_step, positions};
use crate::array::Values;
use crate::array::index::Index;
use crate::array::time::usual_step;
use crate::base::packing::unpack;
use crate::base::{Result, bail, error};
use crate::exec::Errand;
use crate::field::geo::{Places, seams};
use crate::field::model::Field;

/// Says whether an object is kept.
pub type Filter<'a> = dyn Fn(&Shape) -> Result<bool> + 'a;

/// Numbers the objects of `mask` from 1, in order of first appearance. A cell that is 0 or missing is outside.
pub fn label(mask: &Field, rules: &Rules, filter: Option<&Filter>) -> Result<Labelling> {
    if !mask.dtype().is_numeric() {
        bail!("expected a boolean field, found {} values", mask.dtype());
    }
    let (frame, mask) = Frame::of(mask)?;
    let (positions, step) = positions(&frame, mask.shape()[0], [rules.min_duration, rules.max_gap])?;
    let min_steps = Length::in_steps(rules.min_duration, step, f64::ceil)?;
    let max_gap = Length::in_steps(rules.max_gap, step, f64::floor)?;
    let places = Places::of(&frame.axes, &frame.space)?;
    let wraps = rules.wrap.unwrap_or_else(|| places.as_ref().is_some_and(Places::wraps));
    let is_list = places.as_ref().is_some_and(|places| places.is_list);
    let has_seams = is_list || rules.wrap != Some(false);
    let seams = if has_seams { seams(&frame.axes, &frame.space, rules.diagonal)? } else { Vec::new() };
    let connectivity = Connectivity { shape: frame.shape, is_list, diagonal: rules.diagonal, wraps, seams };
    let ground = match places {
        places if rules.min_area_km2 > 0.0 || filter.is_some() => Some(Ground::of(&frame, places)?),
        // Without areas, overlaps are counted in cells.
        places if rules.min_overlap > 0.0 || rules.follows_largest => Ground::of(&frame, places).ok(),
        _ => None,
    };
    let ground = ground.as_ref();
    let has_filter = filter.is_some();
    let prepare = |objects: &Objects| (objects.grouped(), Marks::of_runs(&objects.runs));
    let sift = |mut objects: Objects| {
        if rules.min_cells > 1 || rules.min_area_km2 > 0.0 {
            let cells = objects.sizes(|run| Ground::size(None, run));
            let areas = objects.sizes(|run| Ground::size(ground, run));
            objects.retain(|nth| cells[nth] >= rules.min_cells as f64 && areas[nth] >= rules.min_area_km2);
        }
        let shapes = ground.filter(|_| has_filter).map(|ground| ground.shapes(&objects)).unwrap_or_default();
        let prepared = (!has_filter).then(|| prepare(&objects));
        (objects, shapes, prepared)
    };
    let find = |maps: Maps| Ok(sift(connectivity.objects(&maps.blocks[0], maps.cells)));
    let received = |_, _: &[Index], report: &[u8]| Ok(unpack::<Vec<Objects>>(report)?.into_iter().map(sift).collect());
    let errand = Errand { orders: &connectivity, received: &received };
    let mut linker = Linker::new(rules, max_gap, min_steps, ground);
    let mut store = Store::default();
    each_step(&[mask], Some(errand), find, |(mut objects, shapes, prepared)| {
        if let Some(filter) = filter {
            let kept = shapes.iter().map(filter).collect::<Result<Vec<bool>>>()?;
            objects.retain(|nth| kept[nth]);
        }
        let (grouped, marks) = prepared.unwrap_or_else(|| prepare(&objects));
        store.push(linker.link(positions[store.steps()], objects, marks)?, &grouped)
    })?;
    Labelling::new(frame, step, store, linker.tracks, min_steps)
}

/// The step of a record that `times` are some of, as when a tracker writes only those with an object.
fn step_of_some(times: &BTreeSet<i64>) -> Option<i64> {
    let gaps = || times.iter().zip(times.iter().skip(1)).map(|(a, b)| b.saturating_sub(*a));
    let shortest = gaps().min().filter(|shortest| gaps().all(|gap| gap % shortest == 0));
    shortest.or_else(|| usual_step(times.iter().copied()))
}

/// The objects that another program has numbered, and its number for each label. A cell that is not above 0 is outside.
pub fn adopt(labels: &Field) -> Result<(Labelling, Vec<i64>)> {
    if !labels.dtype().is_numeric() {
        bail!("expected whole numbers, found {} values", labels.dtype());
    }
    let (frame, labels) = Frame::of(labels)?;
    let step =
        frame.times()?.and_then(|times| step_of_some(&BTreeSet::from_iter(times.cells::<i64>().iter().copied())));
    let find = |Maps { blocks, cells, .. }: Maps| {
        let values = &blocks[0];
        let whole = |value: f64| match value {
            _ if value.is_nan() || value <= 0.0 => Ok(0),
            _ if value.fract() == 0.0 => Ok(value as i64),
            _ => Err(error!("a label must be a whole number, and one is {value}")),
        };
        Ok(match values {
            Values::Int(_) => Objects::numbered(&values.cells::<i64>()[cells], frame.shape[1]),
            _ => Objects::numbered(&numbers(values, cells).map(whole).collect::<Result<Vec<_>>>()?, frame.shape[1]),
        })
    };
    let mut known = IndexSet::new();
    let mut tracks = Tracks::default();
    let mut store = Store::default();
    each_step(&[labels], None, find, |(objects, numbers)| {
        let track = |number: i64| match known.insert_full(number) {
            (_, true) => tracks.start(),
            (nth, false) => Ok(nth as u32 + 1),
        };
        store.push(&numbers.into_iter().map(track).collect::<Result<Vec<u32>>>()?, &objects.grouped())
    })?;
    Ok((Labelling::new(frame, step, store, tracks, 0)?, known.into_iter().collect()))
}
