//! Work that takes each lane's array as a whole: statistics, and sorting.

use multiversion::multiversion;

use super::column::{self, Column, Operand};
use super::faults::{mismatch, unsortable};
use super::mask::{GROUP, Mask};
use super::meter::{make_room, tick};
use super::reach::Reach;
use super::value::{Array, Kind, Value};
use crate::array::{DType, Scalar};
use crate::base::{Result, bail};
use crate::kernel::accumulate::{LEAST_INTERLEAVED, add_each};
use crate::kernel::fold::{Fold, Total, result_of, with_fold};
use crate::kernel::number::{float_key, sort_key};
use crate::kernel::quantile::number_of;
use crate::kernel::{Reduction, Share};

/// Beyond this many items from an end, a quantile is found sooner lane by lane.
const MOST_PICKED: usize = 24;

fn is_of_floats(items: &[Value], on: &Mask) -> bool {
    items.iter().all(|item| item.within(on).kind() == Kind::Float)
}

/// The first lane of each group that has one of the lanes `on`, and those lanes.
fn groups(on: &Mask) -> impl Iterator<Item = (usize, Mask)> {
    let group = |first: usize| (first, (Mask::first(first + GROUP) - Mask::first(first)) & *on);
    (0..on.width).step_by(GROUP).map(group).filter(|(_, own)| !own.is_empty())
}

/// Copies the floats of a group of lanes out, which uses each line of the cache once.
fn take_group(array: &Array, first: usize, own: &Mask, on: &Mask, all: &mut [Vec<f64>; GROUP]) -> Result<()> {
    let items = array.used(own);
    make_room::<f64>(items.len() * own.count())?;
    if own.count() == 1 {
        let lane = own.leader();
        all[lane - first].clear();
        all[lane - first].extend(items.iter().filter_map(|item| Some(item.within(on).floats()?.at(lane))));
        return Ok(());
    }
    all.iter_mut().for_each(|series| series.resize(items.len(), 0.0));
    let mut rows = all.each_mut().map(|series| &mut series[..items.len()]);
    for (nth, item) in items.iter().enumerate() {
        match item.within(on) {
            Value::Floats(column) => {
                rows.iter_mut().zip(&column.lanes()[first..first + GROUP]).for_each(|(row, x)| row[nth] = *x);
            }
            Value::Float(x) => rows.iter_mut().for_each(|row| row[nth] = *x),
            _ => {}
        }
    }
    own.lanes().for_each(|lane| all[lane - first].truncate(array.len_at(lane)));
    Ok(())
}

/// `setting` is a quantile's share, or a spread's `ddof`.
pub fn reduce(reduction: Reduction, value: &Value, setting: &Value, on: &Mask) -> Result<Value> {
    let in_lane = |lane: usize| {
        let setting = setting.lane(lane);
        let number =
            || setting.scalar().and_then(|it| it.as_f64()).ok_or_else(|| mismatch("a number", setting.kind().name()));
        Ok::<_, crate::base::Error>(match reduction {
            Reduction::Quantile(own) => Reduction::Quantile(Share { share: number()?, ..own }),
            Reduction::Std { .. } => Reduction::Std { ddof: number()? },
            Reduction::Variance { .. } => Reduction::Variance { ddof: number()? },
            _ => reduction,
        })
    };
    let mut all: [Vec<f64>; GROUP] = Default::default();
    let array = match value.within(on) {
        Value::Array(array) if is_of_floats(array.used(on), on) => array,
        _ => return Value::by_lane(on, |lane| of_anything(in_lane(lane)?, value, lane, &mut all[0])),
    };
    let is_short = array.same_len(on).is_some_and(|len| len < LEAST_INTERLEAVED);
    let is_folded = !matches!(reduction, Reduction::Quantile(_)) && reduction.dtype(DType::F64) == DType::F64;
    if is_short && is_folded && setting.is_plain() && on.count() > 1 {
        return side_by_side(in_lane(0)?, array.used(on), on);
    }
    if let Some(len) = array.same_len(on).filter(|_| setting.is_plain() && on.count() >= GROUP) {
        let items = &array.items()[..len];
        match in_lane(0)? {
            Reduction::Count => return Ok(Value::Ints(Column::map(on.width, &counts(items, on)?, |n| n as i64))),
            Reduction::Quantile(share) if let Some(found) = near_an_end(share, items, on)? => return Ok(found),
            _ => {}
        }
    }
    let mut groups = groups(on);
    Value::by_lane(on, |lane| {
        let first = lane / GROUP * GROUP;
        if (*on - Mask::first(first)).leader() == lane
            && let Some((_, own)) = groups.next()
        {
            take_group(array, first, &own, on, &mut all)?;
        }
        Ok(in_lane(lane)?.of_numbers(&mut all[lane - first], DType::F64)?.into())
    })
}

/// For each lane, the items that are not missing.
fn counts(items: &[Value], on: &Mask) -> Result<Vec<f64>> {
    tick(items.len())?;
    let mut counts = vec![Total::EMPTY; on.width];
    for floats in items.iter().filter_map(|item| item.within(on).floats()) {
        with_lanes(floats, on, |values| add_each::<Total, f64>(&mut counts, values, &[]));
    }
    Ok(counts.into_iter().map(Total::count).collect())
}

fn with_lanes(floats: Operand<f64>, on: &Mask, take: impl FnOnce(&[f64])) {
    match floats {
        Operand::Each(values) => take(values),
        same => take(Column::of(on.width, same).lanes()),
    }
}

/// A quantile that lies among the few greatest or least items. Those are picked for all lanes together, which is several
/// times quicker than sorting each lane's.
fn near_an_end(share: Share, items: &[Value], on: &Mask) -> Result<Option<Value>> {
    Reduction::Quantile(share).check()?;
    let is_low = share.share < 0.5;
    let kept = (share.share.min(1.0 - share.share) * items.len() as f64) as usize + 3;
    if kept > MOST_PICKED {
        return Ok(None);
    }
    // These keys are greatest at the end that is wanted, and least for a missing item.
    let flip = if is_low { i64::MAX as u64 } else { 1 << 63 };
    let mut best = vec![i64::MIN; kept * on.width];
    let mut keys = vec![0; on.width];
    for floats in items.iter().filter_map(|item| item.within(on).floats()) {
        tick(kept)?;
        let key = |x: f64| if x.is_nan() { i64::MIN } else { (float_key(x, false) ^ flip).cast_signed() };
        with_lanes(floats, on, |values| column::map(&mut keys, values, key));
        insert(&mut best, &mut keys);
    }
    let counts = counts(items, on)?;
    let of_lane = |lane: usize| {
        let count = counts[lane] as usize;
        let ranked = |rank: usize| {
            let from_end = if is_low { rank } else { count - 1 - rank };
            number_of(best[from_end * on.width + lane].cast_unsigned() ^ flip)
        };
        if count == 0 { f64::NAN } else { share.among(count, ranked) }
    };
    Ok(Some(Value::Floats(Column::new(on.width, |results| on.lanes().for_each(|lane| results[lane] = of_lane(lane))))))
}

/// `best` has rows of keys that descend in each lane. The least of those and of `keys` is lost.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw+fma", "x86_64+avx2+fma"))]
fn insert(best: &mut [i64], keys: &mut [i64]) {
    for row in best.chunks_exact_mut(keys.len()) {
        for (held, key) in row.iter_mut().zip(keys.iter_mut()) {
            (*held, *key) = ((*held).max(*key), (*held).min(*key));
        }
    }
}

/// Adds up all lanes together, in the order that each would have alone.
fn side_by_side(reduction: Reduction, items: &[Value], on: &Mask) -> Result<Value> {
    tick(items.len())?;
    with_fold!(reduction, F => {
        let mut states = vec![F::EMPTY; on.width];
        for floats in items.iter().filter_map(|item| item.within(on).floats()) {
            with_lanes(floats, on, |values| add_each::<F, f64>(&mut states, values, &[]));
        }
        Ok(Value::Floats(Column::map(on.width, &states, |state| result_of::<F>(state, reduction, 1.0))))
    })
}

/// The numbers of nested arrays, gathered as a field's cells would be.
struct Flattened<'a> {
    lane: usize,
    numbers: &'a mut Vec<f64>,
    shape: Vec<usize>,
    dtype: DType,
}

impl Flattened<'_> {
    fn add(&mut self, value: &Value, depth: usize) -> Result<()> {
        const RAGGED: &str = "the nested arrays differ in length";
        let value = value.holding(self.lane);
        if let Value::Array(array) = value {
            let len = array.len_at(self.lane);
            make_room::<f64>(len.max(1))?;
            if depth == self.shape.len() && self.numbers.is_empty() {
                self.shape.push(len);
            }
            if self.shape.get(depth) != Some(&len) {
                bail!("{RAGGED}");
            }
            return array.items()[..len].iter().try_for_each(|item| self.add(item, depth + 1));
        }
        let (number, dtype) = match value.lane(self.lane) {
            _ if depth != self.shape.len() => bail!("{RAGGED}"),
            Value::Float(number) => (number, DType::F64),
            Value::Int(number) => (number as f64, DType::Int),
            Value::Flag(flag) => (flag.into(), DType::Bool),
            Value::Unit if depth > 0 => (f64::NAN, DType::F64),
            other => return Err(mismatch("a number", other.kind().name())),
        };
        self.numbers.push(number);
        self.dtype = self.dtype.common(dtype)?;
        Ok(())
    }
}

fn of_anything(reduction: Reduction, value: &Value, lane: usize, numbers: &mut Vec<f64>) -> Result<Value> {
    numbers.clear();
    let mut flat = Flattened { lane, numbers, shape: Vec::new(), dtype: DType::Bool };
    flat.add(value, 0)?;
    let dtype = if flat.numbers.is_empty() { DType::F64 } else { flat.dtype };
    Ok(reduction.of_numbers(numbers, dtype)?.into())
}

pub fn sort(array: &mut Array, reach: Reach, descending: bool) -> Result<()> {
    let on = reach.on;
    let longest = array.used(on).len();
    if on.count() == 1 || !is_of_floats(&array.items()[..longest], on) {
        return on.lanes().try_for_each(|lane| sort_lane(array, reach, lane, descending));
    }
    for item in &mut array.items_mut()[..longest] {
        tick(1)?;
        if let (true, Some(floats)) = (reach.is_all, item.within(on).floats()) {
            *item = Value::Floats(Column::of(on.width, floats));
        }
    }
    let mut all: [Vec<f64>; GROUP] = Default::default();
    for (first, own) in groups(on) {
        take_group(array, first, &own, on, &mut all)?;
        for lane in own.lanes() {
            sort_floats(&mut all[lane - first], descending);
        }
        for (nth, item) in array.items_mut()[..longest].iter_mut().enumerate() {
            let sorted = own.lanes().filter_map(|lane| Some((lane, *all[lane - first].get(nth)?)));
            if let Value::Floats(column) = item {
                let lanes = column.lanes_mut();
                sorted.for_each(|(lane, x)| lanes[lane] = x);
            } else {
                sorted.into_iter().try_for_each(|(lane, x)| item.put_lane(on, lane, &Value::Float(x)))?;
            }
        }
    }
    Ok(())
}

/// Integers sort twice as fast as floats do.
fn sort_floats(series: &mut [f64], descending: bool) {
    let keys: &mut [u64] = bytemuck::cast_slice_mut(series);
    keys.iter_mut().for_each(|key| *key = float_key(f64::from_bits(*key), descending));
    keys.sort_unstable();
    keys.iter_mut().for_each(|key| *key = number_of(if descending { !*key } else { *key }).to_bits());
}

fn sort_lane(array: &mut Array, reach: Reach, lane: usize, descending: bool) -> Result<()> {
    let len = array.len_at(lane);
    if len < 2 {
        return Ok(());
    }
    make_room::<Scalar>(2 * len)?;
    let items = &mut array.items_mut()[..len];
    let mut own: Vec<Value> = items.iter().map(|item| item.lane(lane)).collect();
    let is_number = |item: &Value| matches!(item, Value::Int(_) | Value::Float(_));
    let is_alike = own.iter().all(|item| item.kind() == own[0].kind());
    let has_order = own.iter().all(is_number) || is_alike && own[0].is_plain();
    if !has_order {
        return Err(unsortable());
    }
    own.sort_by_cached_key(|item| item.scalar().map(|item| sort_key(&item, is_alike, descending)));
    if reach.is_all && reach.on.count() == 1 {
        items.clone_from_slice(&own);
        return Ok(());
    }
    items.iter_mut().zip(&own).try_for_each(|(item, new)| item.put_lane(reach.on, lane, new))
}
