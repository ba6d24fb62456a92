//! Builds the objects of a write, each a chunk or a shard. Values stream from the sources straight into them.

use std::num::NonZeroUsize;
use std::ops::Range;

use lru::LruCache;
use parking_lot::Mutex;

use super::Request;
use super::arrays::Target;
use super::group::Change;
use super::steps::Origin;
use crate::array::index::{Index, cells, unravel};
use crate::array::values::for_each_run;
use crate::base::{Result, Within, bail, budget, log, memory, pool};
use crate::cf::Encoded;
use crate::field::{Plan, Values};
use crate::raw::Stored;

/// Sources whose chunks lie across the store's are held in a form that is cheap to read, this many at a time.
const SOURCES_HELD: NonZeroUsize = NonZeroUsize::new(64).unwrap();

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

/// Every object that `changes` touch, in the order of time, so that each source is read while it is at hand.
pub fn objects(changes: &[Change]) -> Result<Vec<Object<'_>>> {
    let mut objects = Vec::new();
    for (change, target) in changes.iter().flat_map(|change| change.arrays.iter().map(move |target| (change, target))) {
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

type Sources = Mutex<LruCache<(String, usize), Plan>>;

/// Lengthens `into` to at least `count` cells, each a copy of `fill`.
fn pad<T: Clone>(into: &mut Vec<T>, fill: &[T], count: usize) {
    let (start, end) = (into.len(), count * fill.len());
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

    /// All its cells: stored ones as they are, bit for bit, and the new ones encoded.
    fn cells(&self, sources: &Sources) -> Result<Encoded> {
        let array = &self.target.array;
        budget::reserve(self.bytes())?;
        let changed = self.steps.iter().filter(|(position, _)| *position < self.target.kept_steps).count();
        let mut all = match (self.target.continued(), array.stored()) {
            (Some(stored), _) if changed < self.stored_steps() => stored.read_object(&self.position)?,
            (_, Stored::Text) => Encoded::Texts(vec!["".into(); cells(&array.object_shape)]),
            _ => Encoded::Bytes(Vec::with_capacity(self.bytes())),
        };
        self.add_new(sources, &mut all)?;
        if let Encoded::Bytes(bytes) = &mut all {
            pad(bytes, array.fill(), cells(&array.object_shape));
        }
        Ok(all)
    }

    fn add_new(&self, sources: &Sources, cells: &mut Encoded) -> Result<()> {
        let Target { array, variable, .. } = self.target;
        let starts = self.position.iter().zip(&array.object_shape).map(|(position, len)| position * len);
        let mut window: Vec<Range<usize>> = starts
            .zip(&array.object_shape)
            .zip(variable.shape())
            .map(|((start, len), end)| start..(start + len).min(*end))
            .collect();
        let mut corner = vec![0; window.len()];
        let Some((axis, _)) = self.target.steps else {
            return self.copy(&variable.data, &window, &corner, cells);
        };
        for run in self.steps.chunk_by(|a, b| b.0 == a.0 + 1 && b.1 == Origin { part: a.1.part, at: a.1.at + 1 }) {
            let (position, Origin { part, at }) = run[0];
            let source = || {
                Ok::<_, crate::base::Error>(
                    self.target.source(&self.change.parts[part])?.data.readable_in(&array.object_shape),
                )
            };
            let plan = sources.lock().try_get_or_insert((self.target.path.clone(), part), source)?.clone();
            (window[axis], corner[axis]) = (at..at + run.len(), position % array.object_shape[axis]);
            self.copy(&plan, &window, &corner, cells).within(|| &self.change.parts[part].name)?;
        }
        Ok(())
    }

    /// Encodes `window` of `plan` into `cells`, from `corner` on.
    fn copy(&self, plan: &Plan, window: &[Range<usize>], corner: &[usize], cells: &mut Encoded) -> Result<()> {
        let (array, window): (_, Vec<Index>) = (&self.target.array, window.iter().cloned().map(Index::Span).collect());
        let shape = &array.object_shape;
        let paste = |block: &[Index], encoded: Encoded| {
            let place: Vec<Index> = block
                .iter()
                .zip(corner)
                .map(|(index, start)| Index::Span(start + index.get(0)..start + index.get(0) + index.len()))
                .collect();
            match (&encoded, &mut *cells) {
                (Encoded::Bytes(from), Encoded::Bytes(into)) => scatter(from, into, array.fill(), shape, &place),
                (Encoded::Texts(from), Encoded::Texts(into)) => scatter(from, into, &["".into()], shape, &place),
                _ => bail!("text and numbers cannot share an array"),
            }
            Ok(())
        };
        let encode = |_: &[Index], values: Values| self.target.coding.encode(&values);
        plan.stream(&window, &plan.tiling(&window), encode, paste).within(|| format!("variable `{}`", self.target.name))
    }
}

/// Builds each of `objects` and gives it to `put`, on a worker: as `None` if it is all fill and need not be stored.
/// A dry run only checks the values. `waits` says that `put` waits on a network.
pub fn build<T: Send>(
    objects: &[Object],
    request: &Request,
    waits: bool,
    put: impl Fn(usize, Option<Vec<u8>>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (sources, bar) = (
        Mutex::new(LruCache::new(SOURCES_HELD)),
        request.shows_progress.then(|| log::progress(objects.len(), "chunks")),
    );
    let one = |nth: usize| {
        let (object, cells) = (&objects[nth], objects[nth].cells(&sources)?);
        put(
            nth,
            if request.dry_run {
                None
            } else {
                object.target.array.encode(cells, request.layout.write_empty_chunks)?
            },
        )
    };
    let mut results = Vec::with_capacity(objects.len());
    let keep = |_, result| {
        bar.iter().for_each(|bar| bar.inc(1));
        results.push(result);
        Ok(())
    };
    // An object in the making is held as cells and as encoded bytes.
    let room = (memory::limit() / (3 * objects.iter().map(Object::bytes).max().unwrap_or(1).max(1))).max(1);
    match waits || room < pool::threads() {
        true => pool::ordered_waiting(objects.len(), room.min(4 * pool::threads().max(2)), one, keep)?,
        false => pool::ordered(objects.len(), 8, one, keep)?,
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_land_in_their_places_in_any_order_with_fill_between() {
        let (mut into, fill, shape) = (Vec::new(), [8, 9], [4, 3]);
        for (from, rows, columns) in [(&[1, 1][..], 0..1, 0..1), (&[3, 3], 2..3, 1..2), (&[2, 2, 4, 4], 0..2, 2..3)] {
            scatter(from, &mut into, &fill, &shape, &[Index::Span(rows), Index::Span(columns)]);
        }
        pad(&mut into, &fill, 12);
        assert_eq!(into, [[1, 1, 8, 9, 2, 2], [8, 9, 8, 9, 4, 4], [8, 9, 3, 3, 8, 9], [8, 9, 8, 9, 8, 9]].concat());
    }
}
