//! One pass over the steps of a field, which finds and links its objects, or takes those of another program.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::connectivity::{Connectivity, numbers};
use super::frame::Frame;
use super::labelling::{Labelling, Store};
use super::link::Linker;
use super::rules::{Length, Rules};
use super::runs::Objects;
use super::shape::{Ground, Shape};
use super::tracks::Tracks;
use crate::array::index::Index;
use crate::array::time::format_duration;
use crate::array::time::usual_step;
use crate::array::{BLOCK_CELLS, Grain, Tiling, Values};
use crate::base::packing::unpack;
use crate::base::{Result, bail, error, log};
use crate::exec::{self, Blocks, Errand, Output, Ways};
use crate::field::geo::{Places, seams};
use crate::field::model::Field;

/// Steps that share chunks are read together, up to this many cells.
const MOST_BLOCK_CELLS: usize = 1 << 23;

/// Says whether an object is kept.
pub type Filter<'a> = dyn Fn(&Shape) -> Result<bool> + 'a;

/// Gives `take` what `work` makes of each step's cells, which are in a block at an offset.
fn each_step<T: Send>(
    field: &Field,
    errand: Option<Errand<Vec<T>>>,
    work: impl Fn(&Values, std::ops::Range<usize>) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let shape = field.shape();
    let cells = shape[1] * shape[2];
    if field.data().cells() == 0 {
        return (0..shape[0]).try_for_each(|_| take(work(&Values::blank(field.dtype(), &[0])?, 0..0)?));
    }
    let together = field.data().layout().grain[0].longest(shape[0]);
    let steps = together.max(BLOCK_CELLS / cells).min(MOST_BLOCK_CELLS / cells).max(1);
    let tiling = Tiling::new(shape, [steps, shape[1], shape[2]].map(Grain::Every).into());
    let bar = log::progress(shape[0], "steps");
    let of_block = |_, block: &[Index], given: Vec<Values>| {
        (0..block[0].len()).map(|step| work(&given[0], step * cells..(step + 1) * cells)).collect::<Result<Vec<T>>>()
    };
    let outputs = vec![Output::of(field.data(), Blocks::InOrder(tiling))];
    exec::run_with(Ways { width: None, errand }, outputs, of_block, |_, _, found| {
        bar.inc(found.len() as u64);
        found.into_iter().try_for_each(&mut take)
    })
}

/// Each step's place in an unbroken record, and the usual distance between steps.
fn positions(frame: &Frame, steps: usize, rules: &Rules) -> Result<(Vec<usize>, Option<i64>)> {
    let counted = (0..steps).collect();
    let Some(times) = frame.times()? else { return Ok((counted, None)) };
    let micros = times.cells::<i64>();
    let mut places = vec![0];
    if !micros.is_sorted_by(|a, b| a < b) {
        return Err(error!("the times do not rise throughout").help("put them in order with sortby()"));
    }
    let Some(step) = usual_step(micros.iter().copied()) else { return Ok((counted, None)) };
    for pair in micros.windows(2) {
        let ahead = (pair[1].abs_diff(pair[0]) as f64 / step as f64).round().clamp(1.0, 1e6) as usize;
        places.push(places[places.len() - 1] + ahead);
    }
    if let Some(nth) = places.windows(2).position(|pair| pair[1] - pair[0] > 1) {
        log::warn(error!(
            "steps are missing, first between {} and {}; they count as empty",
            times.get(nth),
            times.get(nth + 1)
        ));
    }
    if let Some(nth) = micros.windows(2).position(|pair| (pair[1] - pair[0]) as f64 <= 0.7 * step as f64) {
        let from = times.get(nth);
        let to = times.get(nth + 1);
        let usual = format_duration(step);
        let uneven = format!("the steps are uneven, first between {from} and {to}");
        if [rules.min_duration, rules.max_gap].iter().any(|length| matches!(length, Some(Length::Micros(_)))) {
            return Err(error!("{uneven}, so a length of time is no number of them")
                .help("resample() to even steps, or give min_duration and max_gap in steps"));
        }
        log::warn(error!("{uneven}; each counts as {usual}"));
    }
    Ok((places, Some(step)))
}

/// Numbers the objects of `mask` from 1, in order of first appearance. A cell that is 0 or missing is outside.
pub fn label(mask: &Field, rules: &Rules, filter: Option<&Filter>) -> Result<Labelling> {
    if !mask.dtype().is_numeric() {
        bail!("expected a boolean field, found {} values", mask.dtype());
    }
    let (frame, mask) = Frame::of(mask)?;
    let (positions, step) = positions(&frame, mask.shape()[0], rules)?;
    let in_steps = |length: Option<Length>, round: fn(f64) -> f64| match (length, step) {
        (None, _) => Ok(0),
        (Some(Length::Steps(steps)), _) => Ok(steps),
        (Some(Length::Micros(micros)), Some(step)) => Ok(round(micros as f64 / step as f64) as usize),
        (Some(Length::Micros(_)), None) => {
            Err(error!("a length of time needs two or more times").help("give it in steps"))
        }
    };
    let min_steps = in_steps(rules.min_duration, f64::ceil)?;
    let max_gap = in_steps(rules.max_gap, f64::floor)?;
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
    let sift = |mut objects: Objects| {
        if rules.min_cells > 1 || rules.min_area_km2 > 0.0 {
            let cells = objects.sizes(|run| Ground::size(None, run));
            let areas = objects.sizes(|run| Ground::size(ground, run));
            objects.retain(|nth| cells[nth] >= rules.min_cells as f64 && areas[nth] >= rules.min_area_km2);
        }
        let shapes = ground.filter(|_| has_filter).map(|ground| ground.shapes(&objects)).unwrap_or_default();
        let grouped = (!has_filter).then(|| objects.grouped());
        (objects, shapes, grouped)
    };
    let find = |values: &Values, cells| Ok(sift(connectivity.objects(values, cells)));
    let received = |_, _: &[Index], report: &[u8]| Ok(unpack::<Vec<Objects>>(report)?.into_iter().map(sift).collect());
    let errand = Errand { orders: &connectivity, received: &received };
    let mut linker = Linker::new(rules, max_gap, ground);
    let mut store = Store::default();
    each_step(&mask, Some(errand), find, |(mut objects, shapes, grouped)| {
        if let Some(filter) = filter {
            let kept = shapes.iter().map(filter).collect::<Result<Vec<bool>>>()?;
            objects.retain(|nth| kept[nth]);
        }
        let grouped = grouped.unwrap_or_else(|| objects.grouped());
        store.push(linker.link(positions[store.steps()], objects)?, &grouped)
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
    let find = |values: &Values, cells: std::ops::Range<usize>| {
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
    each_step(&labels, None, find, |(objects, numbers)| {
        let track = |number: i64| match known.insert_full(number) {
            (_, true) => tracks.start(0),
            (nth, false) => Ok(nth as u32 + 1),
        };
        store.push(&numbers.into_iter().map(track).collect::<Result<Vec<u32>>>()?, &objects.grouped())
    })?;
    Ok((Labelling::new(frame, step, store, tracks, 0)?, known.into_iter().collect()))
}
