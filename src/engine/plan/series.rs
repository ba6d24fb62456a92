//! Reductions that need a whole series at once. They work tile by tile across space, through
//! scratch when the chunks lie the wrong way, and in several passes when one series is too long.

use super::groups::Targets;
use super::{Groups, Node, Plan};
use crate::array::index::{Index, cells, for_each_offset, narrow, shape_of, strides, unravel, whole};
use crate::array::{DType, Values};
use crate::base::{Result, budget, memory, pool};
use crate::kernel::{Float, Unary};

#[derive(Clone, Copy)]
pub enum Pick {
    Quantile(f64),
    First,
    Last,
}

pub struct Series {
    /// Of float32 or float64.
    input: Plan,
    pick: Pick,
    groups: Groups,
    dtype: DType,
}

/// Series gathered together, so that a strided read uses each cache line that it touches.
const BATCH: usize = 16;

impl Plan {
    /// The cells of whole series that one worker may hold.
    pub fn series_room(&self) -> usize {
        (memory::limit() / 4 / pool::threads()).min(128 << 20) / self.dtype().size()
    }
}

impl Series {
    pub fn plan(mut input: Plan, pick: Pick, groups: Groups, dtype: DType) -> Result<Plan> {
        let layout = groups.layout(&input, dtype);
        let piece: Vec<usize> =
            layout.grain.iter().zip(&layout.shape).map(|(grain, &len)| grain.longest(len)).collect();
        if cells(&piece) > 1 && cells(&piece).saturating_mul(groups.largest()) > input.series_room() {
            input = input.memoized();
        }
        let mut layout = groups.layout(&input, dtype);
        if input.node::<super::memo::Memo>().is_some() {
            // Blocks as large as memory allows keep the reads from scratch long.
            layout.weight *= crate::array::BLOCK_CELLS as f64 / input.series_room().min(1 << 22) as f64;
            layout.weight = layout.weight.max(1.0);
        }
        Plan::derive(layout, &[&input], Series { input: input.clone(), pick, groups, dtype })
    }

    /// The result of each cell of `window`, from the `values` of its members.
    fn pick_all<T: Float>(&self, window: &[Index], values: &Values, targets: &[Targets]) -> Result<Vec<f64>> {
        let (shape, from, cells_in) = (shape_of(window), strides(values.shape()), values.cells::<T>());
        let (least, mut results) = (self.groups.least_in(window), vec![f64::NAN; cells(&shape)]);
        let axes = || (0..shape.len()).map(|axis| self.groups.is_grouped(axis)).zip(&shape);
        let group_counts: Vec<usize> = axes().map(|(grouped, &len)| if grouped { len } else { 1 }).collect();
        let kept: Vec<Index> = axes().map(|(grouped, &len)| Index::all(if grouped { 1 } else { len })).collect();
        let (sources, places) = (offsets(&kept, &from), offsets(&kept, &strides(&shape)));
        let mut members: Vec<Vec<Vec<usize>>> = group_counts.iter().map(|&count| vec![Vec::new(); count]).collect();
        for (axis, members) in members.iter_mut().enumerate() {
            let len = if self.groups.is_grouped(axis) { values.shape()[axis] } else { 1 };
            (0..len).for_each(|nth| members[targets[axis].get(nth)].push(nth));
        }
        let mut batch: Vec<Vec<T>> = vec![Vec::new(); BATCH];
        for group in (0..cells(&group_counts)).map(|nth| unravel(nth, &group_counts)) {
            let series: Vec<Index> =
                group.iter().zip(&members).map(|(&nth, all)| all[nth].iter().copied().collect()).collect();
            let first: usize = group.iter().zip(strides(&shape)).map(|(at, stride)| at * stride).sum();
            for (sources, places) in sources.chunks(BATCH).zip(places.chunks(BATCH)) {
                budget::checkpoint()?;
                batch.iter_mut().for_each(Vec::clear);
                for_each_offset(&series, &from, 0, &mut |offset| {
                    let cells = sources.iter().map(|source| cells_in[source + offset]);
                    cells
                        .zip(&mut batch)
                        .filter(|(cell, _)| !cell.is_missing())
                        .for_each(|(cell, series)| series.push(cell));
                });
                for (series, place) in
                    batch.iter_mut().zip(places).filter(|(series, place)| series.len() >= least(first + **place))
                {
                    results[first + place] = self.pick.from(series);
                }
            }
        }
        Ok(results)
    }

    /// A window too large for memory is halved, down to single cells, which are found in passes.
    fn results(&self, window: &[Index]) -> Result<Values> {
        let ((members, targets), shape) = (self.groups.members(window), shape_of(window));
        if cells(&shape_of(&members)) <= self.input.series_room() {
            let results = match self.input.fetch(&members)? {
                values @ Values::F32(_) => self.pick_all::<f32>(window, &values, &targets)?,
                values => self.pick_all::<f64>(window, &values, &targets)?,
            };
            return Ok(Values::new(&shape, results));
        }
        let Some(axis) = shape.iter().position(|&len| len > 1) else {
            let result = self.pick.in_passes(&self.input.select(&members)?, self.groups.least_in(window)(0))?;
            return Ok(Values::new(&shape, vec![result]));
        };
        let (mut results, mut half) = (Values::blank(DType::F64, &shape)?, whole(&shape));
        for span in [0..shape[axis] / 2, shape[axis] / 2..shape[axis]] {
            half[axis] = Index::Span(span);
            results.put(&half, &self.results(&narrow(window, &half))?);
        }
        Ok(results)
    }
}

fn offsets(window: &[Index], strides: &[usize]) -> Vec<usize> {
    let mut offsets = Vec::new();
    for_each_offset(window, strides, 0, &mut |offset| offsets.push(offset));
    offsets
}

impl Node for Series {
    fn read(&self, window: &[Index]) -> Result<Values> {
        Unary::FromFloat(self.dtype).apply(&self.results(window)?)
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        vec![(self.input.clone(), self.groups.members(window).0)]
    }

    fn label(&self) -> String {
        "reduce".to_owned()
    }
}

impl Pick {
    /// The result for a series that is not empty and has no missing value.
    fn from<T: Float>(self, series: &mut [T]) -> f64 {
        match self {
            Self::First => series[0].widen(),
            Self::Last => series[series.len() - 1].widen(),
            Self::Quantile(q) => quantile_of(series, q),
        }
    }

    /// The result for all of `input`, in memory that does not depend on its size.
    fn in_passes(self, input: &Plan, least: usize) -> Result<f64> {
        let (mut count, mut ends) = (0, None);
        each_block(
            input,
            |block| (block.len(), block.first().copied().zip(block.last().copied())),
            |(len, found)| {
                count += len;
                if let Some((first, last)) = found {
                    ends = Some((ends.map_or(first, |(first, _)| first), last));
                }
            },
        )?;
        let Some((first, last)) = ends.filter(|_| count >= least) else { return Ok(f64::NAN) };
        match self {
            Self::First => Ok(first),
            Self::Last => Ok(last),
            Self::Quantile(q) => {
                let place = q * (count - 1) as f64;
                let [low, high] = ranked(input, [place as usize, place.ceil() as usize])?;
                Ok(between(low, high, place.fract()))
            }
        }
    }
}

/// Reorders `series`, which is not empty and has no missing value.
pub fn quantile_of<T: Float>(series: &mut [T], q: f64) -> f64 {
    let place = q * (series.len() - 1) as f64;
    let (_, low, above) = series.select_nth_unstable_by(place as usize, T::order);
    let low = low.widen();
    between(low, above.iter().copied().min_by(T::order).map_or(low, T::widen), place.fract())
}

fn between(low: f64, high: f64, share: f64) -> f64 {
    if share == 0.0 || low == high { low } else { low + (high - low) * share }
}

/// Streams the present values of `input`.
fn each_block<T: Send>(input: &Plan, work: impl Fn(&[f64]) -> T + Sync, mut take: impl FnMut(T)) -> Result<()> {
    let window = whole(input.shape());
    let present = |_: &[Index], values: Values| {
        let mut numbers = values.to_f64()?;
        numbers.retain(|number| !number.is_nan());
        Ok(work(&numbers))
    };
    input.stream(&window, &input.tiling(&window), present, |_, result| {
        take(result);
        Ok(())
    })
}

/// The values at two ranks, by radix selection: each pass fixes 16 more bits of a key that sorts
/// as the numbers do.
fn ranked(input: &Plan, mut ranks: [usize; 2]) -> Result<[f64; 2]> {
    const SIGN: u64 = 1 << 63;
    let key = |number: f64| if number.is_sign_negative() { !number.to_bits() } else { number.to_bits() | SIGN };
    let mut prefixes = [0u64; 2];
    for shift in [48, 32, 16, 0] {
        let mut counts = [vec![0usize; 1 << 16], vec![0usize; 1 << 16]];
        let digits = |block: &[f64]| {
            prefixes.map(|prefix| {
                let keys = block.iter().map(|&number| key(number) >> shift);
                keys.filter(|key| key >> 16 == prefix).map(|key| key as u16).collect::<Vec<u16>>()
            })
        };
        each_block(input, digits, |found| {
            counts
                .iter_mut()
                .zip(found)
                .for_each(|(counts, digits)| digits.iter().for_each(|&digit| counts[usize::from(digit)] += 1));
        })?;
        for ((counts, rank), prefix) in counts.iter().zip(&mut ranks).zip(&mut prefixes) {
            let passed = counts.iter().take_while(|&&count| rank.checked_sub(count).map(|left| *rank = left).is_some());
            *prefix = *prefix << 16 | passed.count() as u64;
        }
    }
    Ok(prefixes.map(|key| f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })))
}
