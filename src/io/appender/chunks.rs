//! Builds the objects of a write, each a chunk or a shard. Values stream from the sources straight into them.

use std::collections::{BTreeMap, HashMap};

use super::Request;
use super::arrays::Target;
use super::commission::{ArrayTerms, Built, Commission, Row, Terms, Way};
use super::encoder::{Encoder, object_bytes};
use super::group::Change;
use super::steps::Origin;
use crate::Reach;
use crate::array::index::{Index, cells, unravel, whole};
use crate::base::packing::{Packed, unpack};
use crate::base::{Result, Within, budget, digest_of, error, log};
use crate::cf::Encoded;
use crate::exec::{self, Blocks, Errand, Output, Ways};
use crate::field::{DType, Grain, Plan, Tiling, Values};
use crate::kernel::{Op, Unary};
use crate::storage::Store;
use crate::zarr::{Array, json};

/// One object to write.
#[derive(Clone)]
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

/// The new cells of a batch, cut as its objects are. The steps that change lie side by side, whatever their positions.
fn output_for(Batch { change, target, steps, .. }: &Batch) -> Result<Output> {
    let object_shape = &target.array.object_shape;
    let mut grains: Vec<Grain> = object_shape.iter().copied().map(Grain::Every).collect();
    let plan = match &target.steps {
        None => target.variable.data.clone(),
        Some((axis, _)) => {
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
    let output = Output::of(&plan, Blocks::Each(Tiling::new(plan.shape(), grains)));
    Ok(Output { is_stored_by_workers: true, ..output }.named(format!("variable `{}`", target.name)))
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

    /// The stored array, if the object keeps some of its cells.
    fn kept_from(&self) -> Option<&Array> {
        let changed = self.steps.iter().filter(|(position, _)| *position < self.target.kept_steps).count();
        self.target.continued().filter(|_| changed < self.stored_steps())
    }

    /// Whether its new cells are all that it has, from its first on.
    fn is_all_new(&self) -> bool {
        let Some((axis, _)) = self.target.steps else { return true };
        let first = self.position[axis] * self.target.array.object_shape[axis];
        self.kept_from().is_none() && self.steps.iter().zip(first..).all(|((position, _), next)| *position == next)
    }

    /// Equal for objects with the same bytes, if it holds only given steps. All objects of those steps have one or none.
    pub fn identity(&self) -> Result<Option<String>> {
        let is_stored = |(_, origin): &(usize, Origin)| origin.part == self.change.parts.len() - 1;
        if self.steps.is_empty() || !self.is_all_new() || self.steps.iter().any(is_stored) {
            return Ok(None);
        }
        let cells_of = |run: &[(usize, Origin)]| {
            Ok((self.target.source(&self.change.parts[run[0].1.part])?.data.digest(), run[0].1.at, run.len()))
        };
        let runs = self.steps.chunk_by(|a, b| follows(&a.1, &b.1)).map(cells_of).collect::<Result<Vec<_>>>()?;
        Ok(Some(digest_of(&(&self.target.path, self.target.array.metadata.without_shape(), &self.position, runs))))
    }

    /// Stored cells stay as they are, bit for bit, and the `new` ones are encoded.
    fn stored_form(&self, new: Values, request: &Request) -> Result<Option<Vec<u8>>> {
        let Target { array, coding, .. } = self.target;
        let encoder =
            Encoder { array, coding, keeps_empty: request.layout.write_empty_chunks, is_dry: request.dry_run };
        encoder.stored_form(new, |new| {
            let stored = self.kept_from().map(|stored| stored.read_object(&self.position)).transpose()?;
            let mut all = stored.unwrap_or_else(|| encoder.blank());
            self.add_new(&encoder, new, &mut all).map(|()| all)
        })
    }

    fn add_new(&self, encoder: &Encoder, new: &Values, all: &mut Encoded) -> Result<()> {
        let mut picks = whole(new.shape());
        let mut place = picks.clone();
        let Some((axis, _)) = self.target.steps else { return encoder.copy(new, &place, all) };
        let mut done = 0;
        for run in self.steps.chunk_by(|a, b| b.0 == a.0 + 1 && follows(&a.1, &b.1)) {
            let (position, origin) = run[0];
            let first = position % self.target.array.object_shape[axis];
            picks[axis] = Index::Span(done..done + run.len());
            place[axis] = Index::Span(first..first + run.len());
            encoder.copy(&new.take(&picks), &place, all).within(|| &self.change.parts[origin.part].name)?;
            done += run.len();
        }
        Ok(())
    }
}

/// The objects of one array, by their positions.
struct Batch<'a> {
    change: &'a Change,
    target: &'a Target,
    numbers: HashMap<&'a [usize], usize>,
    /// The changes that fall in them.
    steps: Vec<(usize, Origin)>,
}

impl Batch<'_> {
    /// The object whose new cells are `block` of the array's output.
    fn object_at(&self, block: &[Index]) -> Result<usize> {
        let mut corner: Vec<usize> = block.iter().map(|index| index.get(0)).collect();
        if let Some((axis, _)) = &self.target.steps {
            corner[*axis] = self.steps[corner[*axis]].0;
        }
        let position: Vec<usize> =
            corner.iter().zip(&self.target.array.object_shape).map(|(at, len)| at / len).collect();
        self.numbers.get(&position[..]).copied().ok_or_else(|| error!("internal error: no object at {position:?}"))
    }

    /// What a fleet's workers need, to build its `objects`.
    fn terms(&self, objects: &[Object]) -> ArrayTerms {
        let Target { path, array, coding, steps, .. } = self.target;
        let axis = steps.as_ref().map(|(axis, _)| *axis);
        let mut rows = BTreeMap::new();
        for object in self.numbers.values().map(|&nth| &objects[nth]) {
            let first_step = self.steps.partition_point(|step| step.0 < object.steps[0].0);
            let position = axis.map_or(0, |axis| object.position[axis]);
            let row = || object.is_all_new().then(|| Row { position, is_visible: object.is_visible() });
            rows.entry(first_step).or_insert_with(row);
        }
        ArrayTerms { path: path.clone(), document: json::print(&array.metadata.0), coding: coding.clone(), axis, rows }
    }
}

fn batches<'a>(objects: &'a [Object]) -> Vec<Batch<'a>> {
    let mut batches = indexmap::IndexMap::new();
    for (nth, Object { change, target, position, steps }) in objects.iter().enumerate() {
        let new = || Batch { change, target, numbers: HashMap::new(), steps: Vec::new() };
        let batch = batches.entry(&target.path).or_insert_with(new);
        batch.numbers.insert(position, nth);
        if batch.steps.last() != steps.last() {
            batch.steps.extend_from_slice(steps);
        }
    }
    batches.into_values().collect()
}

/// What building `objects` asks of the executor.
pub fn outputs(objects: &[Object]) -> Result<Vec<Output>> {
    batches(objects).iter().map(output_for).collect()
}

/// What a fleet's workers need, to build `objects`.
pub fn terms(objects: &[Object], request: &Request) -> Terms {
    let arrays = batches(objects).iter().map(|batch| batch.terms(objects)).collect();
    Terms { keeps_empty: request.layout.write_empty_chunks, arrays }
}

/// The store of a write, and what a fleet's workers do with the objects that they build for it.
pub struct Destination<'a> {
    pub store: &'a dyn Store,
    pub reach: &'a Reach,
    pub way: Way,
}

/// Builds each of `objects`, and tells `put` of it on a worker. A dry run only checks the values.
pub fn build<T: Send>(
    objects: &[Object],
    request: &Request,
    Destination { store, reach, way }: Destination,
    put: impl Fn(usize, Built) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let batches = batches(objects);
    let bar = request.shows_progress.then(|| log::progress(objects.len(), "chunks"));
    let one = |output: usize, block: &[Index], mut given: Vec<Values>| {
        let nth = batches[output].object_at(block)?;
        let bytes = objects[nth].stored_form(given.swap_remove(0), request)?;
        Ok((nth, put(nth, Built::Here(bytes.map(Packed::from)))?))
    };
    let received = |output: usize, block: &[Index], report: &[u8]| {
        let nth = batches[output].object_at(block)?;
        Ok((nth, put(nth, unpack(report)?)?))
    };
    let mut results: Vec<Option<T>> = objects.iter().map(|_| None).collect();
    let keep = |_, _: &[Index], (nth, result): (usize, T)| {
        bar.iter().for_each(|bar| bar.inc(1));
        results[nth] = Some(result);
        Ok(())
    };
    let largest = objects.iter().map(|object| object_bytes(&object.target.array)).max().unwrap_or(0);
    let width = way.width(store, largest);
    let commission = exec::spreader().map(|_| Commission {
        target: store.uri().clone(),
        reach: reach.clone(),
        way,
        terms: terms(objects, request),
    });
    let errand = commission.as_ref().map(|orders| Errand { orders, received: &received });
    exec::run_with(Ways { width, errand }, outputs(objects)?, one, keep)?;
    results.into_iter().collect::<Option<_>>().ok_or_else(|| error!("internal error: an object was not built"))
}
