//! One walk over the steps of some fields, map by map.

use std::ops::Range;

use super::connectivity::numbers;
use super::frame::Frame;
use super::rules::Length;
use crate::array::index::{Index, whole};
use crate::array::time::{format_duration, is_short_step, is_whole_steps, usual_step};
use crate::array::{BLOCK_CELLS, Grain, Tiling, Values};
use crate::base::{Result, error, log};
use crate::exec::{self, Blocks, Errand, Output, Ways};
use crate::field::model::Field;

/// Steps that share chunks are read together, up to this many cells.
const MOST_BLOCK_CELLS: usize = 1 << 23;

/// One step of each field.
pub struct Maps<'a> {
    pub step: usize,
    /// For each field some steps, among which this one lies at `cells`.
    pub(super) blocks: &'a [Values],
    pub(super) cells: Range<usize>,
}

impl Maps<'_> {
    /// The cells of the field `nth`, row by row.
    pub fn of(&self, nth: usize) -> Vec<f64> {
        match &self.blocks[nth] {
            block @ Values::F32(_) => block.cells::<f32>()[self.cells.clone()].iter().map(|&it| it.into()).collect(),
            block @ Values::F64(_) => block.cells::<f64>()[self.cells.clone()].to_vec(),
            block => numbers(block, self.cells.clone()).collect(),
        }
    }
}

/// Gives `take` what `work` makes of each step, in order. All `fields` lie on the same time, rows and columns.
pub fn each_step<T: Send>(
    fields: &[Field],
    errand: Option<Errand<Vec<T>>>,
    work: impl Fn(Maps) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let shape = fields[0].shape();
    let cells = shape[1] * shape[2];
    if fields[0].data().cells() == 0 {
        let blocks = fields.iter().map(|field| Values::blank(field.dtype(), &[0])).collect::<Result<Vec<_>>>()?;
        return (0..shape[0]).try_for_each(|step| take(work(Maps { step, blocks: &blocks, cells: 0..0 })?));
    }
    let together = fields[0].data().layout().grain[0].longest(shape[0]);
    let steps = together.max(BLOCK_CELLS / cells).min(MOST_BLOCK_CELLS / cells / fields.len()).max(1);
    let tiling = Tiling::new(shape, [steps, shape[1], shape[2]].map(Grain::Every).into());
    let bar = log::progress(shape[0], "steps");
    let of_block = |_, block: &[Index], blocks: Vec<Values>| {
        let maps = |(nth, step): (usize, usize)| Maps { step, blocks: &blocks, cells: nth * cells..(nth + 1) * cells };
        block[0].iter().enumerate().map(maps).map(&work).collect::<Result<Vec<T>>>()
    };
    let plans = fields.iter().map(|field| field.data().clone()).collect();
    let outputs = vec![Output::new(plans, whole(shape), Blocks::InOrder(tiling))];
    exec::run_with(Ways { width: None, errand }, outputs, of_block, |_, _, found| {
        bar.inc(found.len() as u64);
        found.into_iter().try_for_each(&mut take)
    })
}

/// Fails where `times` go on with longer steps than are `usual`, which would pass for gaps. If steps are to stand for
/// lengths of time, it also fails at a short one.
fn check_even(times: &Values, usual: i64, counts_time: bool) -> Result<()> {
    let distances: Vec<u64> = times.cells::<i64>().windows(2).map(|pair| pair[1].abs_diff(pair[0])).collect();
    let uneven = |nth: usize, way_out: &str| {
        let (from, to, usual) = (times.get(nth), times.get(nth + 1), format_duration(usual));
        Err(error!("the steps are uneven: most are {usual}, but {to} follows {from}").help(way_out))
    };
    let is_other_step = |distance: u64| distance as f64 >= 1.5 * usual as f64 && !is_whole_steps(distance, usual);
    if let Some(nth) = distances.windows(2).position(|two| two[0] == two[1] && is_other_step(two[0])) {
        return uneven(nth, "resample() to even steps, or take each period on its own");
    }
    match distances.iter().position(|distance| counts_time && is_short_step(*distance, usual)) {
        Some(nth) => uneven(nth, "resample() to even steps, or give min_duration and max_gap in steps"),
        None => Ok(()),
    }
}

/// Each step's place in an unbroken record, and the usual distance between steps, in which `lengths` will be counted.
pub fn positions(frame: &Frame, steps: usize, lengths: [Option<Length>; 2]) -> Result<(Vec<usize>, Option<i64>)> {
    let counted = (0..steps).collect();
    let Some(times) = frame.times()? else { return Ok((counted, None)) };
    let micros = times.cells::<i64>();
    let mut places = vec![0];
    if !micros.is_sorted_by(|a, b| a < b) {
        return Err(error!("the times do not rise throughout").help("put them in order with sortby()"));
    }
    let Some(step) = usual_step(micros.iter().copied()) else { return Ok((counted, None)) };
    check_even(&times, step, lengths.iter().any(|length| matches!(length, Some(Length::Micros(_)))))?;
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
    Ok((places, Some(step)))
}
