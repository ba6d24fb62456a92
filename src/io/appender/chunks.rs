//! Builds the objects of a write, each a chunk or a shard. Values stream from the sources straight into them.

use std::collections::HashMap;

use super::Request;
use super::arrays::Target;
use super::group::Change;
use super::steps::Origin;
use crate::array::index::{Index, cells, narrow, unravel, whole};
use crate::array::values::for_each_run;
use crate::base::context::room_for;
use crate::base::lease::Purpose;
use crate::base::{Result, Within, bail, budget, error, log, pool};
use crate::cf::Encoded;
use crate::exec::{self, Blocks, Output};
use crate::field::{BLOCK_CELLS, DType, Grain, Plan, Tiling, Values};
use crate::kernel::{Op, Unary};
use crate::raw::Stored;

/// One object to write.
pub struct Object<'a> {
    change: &'a Change,
    pub target: &'a Target,
    pub position: Vec<usize>,
    /// The changes that fall in it.
    steps: &'a [(usize, Origin)],
}

/// The positions of all objects in a grid of `counts`.
pub fn positions(counts: &[usize]) -> impl Iterator<Item = Vec<usize>> + '_ {
    (0..cells(counts)).map(|nth| unravel(nth, counts))
}

fn targets(changes: &[Change]) -> impl Iterator<Item = (&Change, &Target)> {
    changes.iter().flat_map(|change| change.arrays.iter().map(move |target| (change, target)))
}

/// Every object that `changes` touch, in the order of time.
pub fn objects(changes: &[Change]) -> Result<Vec<Object<'_>>> {
    let mut objects = Vec::new();
    for (change, target) in targets(changes) {
        let mut counts = target.array.metadata.counts()?;
        let Some((axis, steps)) = &target.steps else {
            budget::reserve(cells(&counts).saturating_mul(256))?;
            objects.extend(positions(&counts).map(|position| Object { change, target, position, steps: &[] }));
            continue;
        };
        let len = target.array.object_shape[*axis];
        counts[*axis] = 1;
        for steps in steps.chunk_by(|a, b| a.0 / len == b.0 / len) {
            budget::reserve(cells(&counts).saturating_mul(256))?;
            objects.extend(positions(&counts).map(|mut position| {
                position[*axis] = steps[0].0 / len;
                Object { change, target, position, steps }
            }));
        }
    }
    objects.sort_by_key(|object| object.steps.first().map(|(position, _)| *position));
    Ok(objects)
}

/// Whether `later` comes right after `earlier` in the same part.
fn follows(earlier: &Origin, later: &Origin) -> bool {
    *later == Origin { part: earlier.part, at: earlier.at + 1 }
}

/// The new cells of `target`, cut as its objects are. The steps that change lie side by side, whatever their positions.
fn output_for(change: &Change, target: &Target) -> Result<Output> {
    let object_shape = &target.array.object_shape;
    let mut grains: Vec<Grain> = object_shape.iter().copied().map(Grain::Every).collect();
    let plan = match &target.steps {
        None => target.variable.data.clone(),
        Some((axis, steps)) => {
            grains[*axis] = Grain::where_changes(steps.iter().map(|(position, _)| position / object_shape[*axis]));
            let piece = |run: &[(usize, Origin)]| {
                let Origin { part, at } = run[0].1;
                let part = &change.parts[part];
                Ok(target
                    .source(part)?
                    .data
                    .select_along(*axis, Index::Span(at..at + run.len()))?
                    .named(part.name.as_str()))
            };
            join(steps.chunk_by(|a, b| follows(&a.1, &b.1)).map(piece).collect::<Result<_>>()?, *axis)?
        }
    };
    Ok(Output::of(&plan, Blocks::Each(Tiling::new(plan.shape(), grains))).named(format!("variable `{}`", target.name)))
}

/// Integers that lie beside floats become floats, and are refused if that would round them.
fn join(pieces: Vec<Plan>, axis: usize) -> Result<Plan> {
    let has_floats = pieces.iter().any(|piece| piece.dtype().is_float());
    let exact = |piece: Plan| match piece.dtype() {
        DType::Int if has_floats => Plan::elementwise(Op::Unary(Unary::ToExactFloat), &[&piece]),
        _ => Ok(piece),
    };
    Plan::concat(&pieces.into_iter().map(exact).collect::<Result<Vec<_>>>()?, axis)
}

/// Lengthens `into` to at least `count` cells, each a copy of `fill`.
fn pad<T: Clone>(into: &mut Vec<T>, fill: &[T], count: usize) {
    let start = into.len();
    let end = count * fill.len();
    if start < end {
        into.extend_from_slice(fill);
    }
    while into.len() < end {
        into.extend_from_within(start..into.len().min(start + end - into.len()));
    }
}

/// Copies `from` to `place` in an array of `shape`. The array grows as it is written, so most cells are written once.
fn scatter<T: Clone>(mut from: &[T], into: &mut Vec<T>, fill: &[T], shape: &[usize], place: &[Index]) {
    let size = fill.len();
    for_each_run(shape, place, |run| {
        let (piece, rest) = from.split_at(run.len() * size);
        if run.start * size == into.len() {
            into.extend_from_slice(piece);
        } else {
            pad(into, fill, run.end);
            into[run.start * size..run.end * size].clone_from_slice(piece);
        }
        from = rest;
    });
}

impl Object<'_> {
    pub fn key(&self) -> String {
        self.target.array.key(&self.position)
    }

    /// How many of its steps are stored already.
    fn stored_steps(&self) -> usize {
        let Some((axis, _)) = self.target.steps else { return 0 };
        let len = self.target.array.object_shape[axis];
        self.target.kept_steps.saturating_sub(self.position[axis] * len).min(len)
    }

    /// Whether a reader may look under its key before the write is decided.
    pub fn is_visible(&self) -> bool {
        self.stored_steps() > 0 || self.target.overwrites_all() || self.change.discarded.contains(&self.target.path)
    }

    fn bytes(&self) -> usize {
        cells(&self.target.array.object_shape).saturating_mul(self.target.array.stored().size().max(1))
    }

    /// What is to be stored for it, given its `new` cells. That is nothing in a dry run, or if all are fill.
    fn stored_form(&self, new: Values, request: &Request) -> Result<Option<Vec<u8>>> {
        let Target { array, coding, .. } = self.target;
        let keep_empty = request.layout.write_empty_chunks;
        if let Some(bytes) = coding.unchanged(&new).filter(|_| new.shape() == array.object_shape) {
            return if request.dry_run { Ok(None) } else { array.encode_numbers(bytes, keep_empty) };
        }
        let cells = self.cells(&new)?;
        drop(new);
        if request.dry_run { Ok(None) } else { array.encode(cells, keep_empty) }
    }

    /// All its cells: stored ones as they are, bit for bit, and the `new` ones encoded.
    fn cells(&self, new: &Values) -> Result<Encoded> {
        let array = &self.target.array;
        budget::reserve(self.bytes())?;
        let changed = self.steps.iter().filter(|(position, _)| *position < self.target.kept_steps).count();
        let mut all = match (self.target.continued(), array.stored()) {
            (Some(stored), _) if changed < self.stored_steps() => stored.read_object(&self.position)?,
            (_, Stored::Text) => Encoded::Texts(vec!["".into(); cells(&array.object_shape)]),
            _ => Encoded::Bytes(Vec::with_capacity(self.bytes())),
        };
        self.add_new(new, &mut all)?;
        if let Encoded::Bytes(bytes) = &mut all {
            pad(bytes, array.fill(), cells(&array.object_shape));
        }
        Ok(all)
    }

    fn add_new(&self, new: &Values, all: &mut Encoded) -> Result<()> {
        let mut picks = whole(new.shape());
        let mut place = picks.clone();
        let Some((axis, _)) = self.target.steps else { return self.copy(new, &place, all) };
        let mut done = 0;
        for run in self.steps.chunk_by(|a, b| b.0 == a.0 + 1 && follows(&a.1, &b.1)) {
            let (position, origin) = run[0];
            let first = position % self.target.array.object_shape[axis];
            picks[axis] = Index::Span(done..done + run.len());
            place[axis] = Index::Span(first..first + run.len());
            self.copy(&new.take(&picks), &place, all).within(|| &self.change.parts[origin.part].name)?;
            done += run.len();
        }
        Ok(())
    }

    /// Encodes `values` into `place` of the object, a block at a time, so that no second copy of them is made.
    fn copy(&self, values: &Values, place: &[Index], all: &mut Encoded) -> Result<()> {
        let array = &self.target.array;
        let shape = &array.object_shape;
        for block in Tiling::grown(values.shape(), vec![Grain::FREE; place.len()], BLOCK_CELLS).blocks() {
            let place = narrow(place, &block);
            match (&self.target.coding.encode(&values.take(&block))?, &mut *all) {
                (Encoded::Bytes(from), Encoded::Bytes(into)) => scatter(from, into, array.fill(), shape, &place),
                (Encoded::Texts(from), Encoded::Texts(into)) => scatter(from, into, &["".into()], shape, &place),
                _ => bail!("text and numbers cannot share an array"),
            }
        }
        Ok(())
    }
}

/// The objects of one array, by their positions.
struct Batch<'a> {
    change: &'a Change,
    target: &'a Target,
    numbers: HashMap<&'a [usize], usize>,
}

impl Batch<'_> {
    /// The object whose new cells are `block` of the array's output.
    fn object_at(&self, block: &[Index]) -> Result<usize> {
        let mut corner: Vec<usize> = block.iter().map(|index| index.get(0)).collect();
        if let Some((axis, steps)) = &self.target.steps {
            corner[*axis] = steps[corner[*axis]].0;
        }
        let position: Vec<usize> =
            corner.iter().zip(&self.target.array.object_shape).map(|(at, len)| at / len).collect();
        self.numbers.get(&position[..]).copied().ok_or_else(|| error!("internal error: no object at {position:?}"))
    }
}

fn batches<'a>(objects: &'a [Object]) -> Vec<Batch<'a>> {
    let mut batches = indexmap::IndexMap::new();
    for (nth, Object { change, target, position, .. }) in objects.iter().enumerate() {
        let batch = batches.entry(&target.path).or_insert_with(|| Batch { change, target, numbers: HashMap::new() });
        batch.numbers.insert(position, nth);
    }
    batches.into_values().collect()
}

/// What building `objects` asks of the executor.
pub fn outputs(objects: &[Object]) -> Result<Vec<Output>> {
    batches(objects).iter().map(|batch| output_for(batch.change, batch.target)).collect()
}

/// Builds each of `objects` and gives it to `put`, on a worker: as `None` if it is all fill and need not be stored.
/// A dry run only checks the values. `waits` says that `put` waits on a network.
pub fn build<T: Send>(
    objects: &[Object],
    request: &Request,
    waits: bool,
    put: impl Fn(usize, Option<Vec<u8>>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let batches = batches(objects);
    let bar = request.shows_progress.then(|| log::progress(objects.len(), "chunks"));
    let one = |output: usize, block: &[Index], mut given: Vec<Values>| {
        let nth = batches[output].object_at(block)?;
        let bytes = objects[nth].stored_form(given.swap_remove(0), request)?;
        Ok((nth, put(nth, bytes)?))
    };
    let mut results: Vec<Option<T>> = objects.iter().map(|_| None).collect();
    let keep = |_, _: &[Index], (nth, result): (usize, T)| {
        bar.iter().for_each(|bar| bar.inc(1));
        results[nth] = Some(result);
        Ok(())
    };
    // An object in the making is held as values, as cells and as encoded bytes.
    let largest = objects.iter().map(Object::bytes).max().unwrap_or(0);
    let width = (room_for(Purpose::Work) / (3 * largest).max(1)).clamp(1, 4 * pool::threads().max(2));
    exec::run_waiting(waits.then_some(width), outputs(objects)?, one, keep)?;
    results.into_iter().collect::<Option<_>>().ok_or_else(|| error!("internal error: an object was not built"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_land_in_their_places_in_any_order_with_fill_between() {
        let mut into = Vec::new();
        let fill = [8, 9];
        let shape = [4, 3];
        for (from, rows, columns) in [(&[1, 1][..], 0..1, 0..1), (&[3, 3], 2..3, 1..2), (&[2, 2, 4, 4], 0..2, 2..3)] {
            scatter(from, &mut into, &fill, &shape, &[Index::Span(rows), Index::Span(columns)]);
        }
        pad(&mut into, &fill, 12);
        assert_eq!(into, [[1, 1, 8, 9, 2, 2], [8, 9, 8, 9, 4, 4], [8, 9, 3, 3, 8, 9], [8, 9, 8, 9, 8, 9]].concat());
    }
}
