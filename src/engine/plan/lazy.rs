//! A plan: a step, and the plans that are its inputs.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use sha2::{Digest as _, Sha256};

use super::layout::Layout;
use super::source::{CellSource, Occupied};
use super::steps::Step;
use crate::array::index::{cells, whole};
use crate::array::{DType, Shelf, Values};
use crate::base::{Error, Span};

/// Values in memory are told apart by their cells if they are this few, and otherwise by which copy they are.
const MOST_COMPARED_CELLS: usize = 1 << 10;

/// Equal for equal steps on equal inputs, which the executor therefore computes once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Digest([u8; 16]);

impl Digest {
    fn of(data: &impl Serialize) -> Self {
        let bytes = postcard::to_stdvec(data).expect("a step is plain data");
        Self(std::array::from_fn({
            let hash = Sha256::digest(bytes);
            move |nth| hash[nth]
        }))
    }

    fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(u128::from(NEXT.fetch_add(1, Ordering::Relaxed)).to_le_bytes())
    }
}

/// An array, in memory or still to be computed. Clones share everything.
#[derive(Clone)]
pub struct Plan(Arc<Made>);

struct Made {
    body: Body,
    layout: Layout,
    inputs: Vec<Plan>,
    /// Steps on the longest path to a source, so an input's is always less.
    depth: usize,
    /// Whether a source below it is remote.
    is_remote: bool,
    /// The script call that made it.
    origin: Option<Span>,
    digest: OnceLock<Digest>,
    index: OnceLock<Box<dyn Any + Send + Sync>>,
    gaps: OnceLock<Box<[Option<Occupied>]>>,
}

enum Body {
    Loaded(Values),
    Source(Arc<dyn CellSource>),
    /// Only [`Step::Keep`] has a shelf, which lives as long as the plan does.
    Step(Step, Option<Arc<Shelf>>),
}

impl Plan {
    fn leaf(body: Body, layout: Layout, is_remote: bool, origin: Option<Span>) -> Self {
        Self(Arc::new(Made {
            body,
            layout,
            inputs: Vec::new(),
            depth: 0,
            is_remote,
            origin,
            digest: OnceLock::new(),
            index: OnceLock::new(),
            gaps: OnceLock::new(),
        }))
    }

    pub fn source(layout: Layout, source: Arc<dyn CellSource>) -> Self {
        let is_remote = source.is_remote();
        Self::leaf(Body::Source(source), layout, is_remote, Span::running())
    }

    /// `step` on `inputs`, however small.
    pub(super) fn lazy(step: Step, inputs: Vec<Plan>) -> Self {
        Self::made_at(Span::running(), step, inputs)
    }

    /// The last step again, on other inputs that have the same values.
    pub fn with_inputs(&self, inputs: Vec<Plan>) -> Self {
        self.step().map_or_else(|| self.clone(), |step| Self::made_at(self.0.origin.clone(), step.clone(), inputs))
    }

    fn made_at(origin: Option<Span>, step: Step, inputs: Vec<Plan>) -> Self {
        let layout = step.layout(&inputs.iter().map(Plan::layout).collect::<Vec<_>>());
        let new_shelf = || Arc::new(Shelf::new(whole(&layout.shape), inputs[0].layout().tiling(), layout.dtype));
        let shelf = matches!(step, Step::Keep(_)).then(new_shelf);
        let below: Vec<Digest> = inputs.iter().map(Plan::digest).collect();
        let digest = match &step {
            // Its weights may be larger than memory.
            Step::Remap(remap) => Digest::of(&("remap", &remap.weights.fingerprint, remap.blending, below)),
            step => Digest::of(&(step, below)),
        };
        Self(Arc::new(Made {
            body: Body::Step(step, shelf),
            layout,
            depth: 1 + inputs.iter().map(Plan::depth).max().unwrap_or(0),
            is_remote: inputs.iter().any(Plan::is_remote),
            origin,
            digest: digest.into(),
            index: OnceLock::new(),
            gaps: OnceLock::new(),
            inputs,
        }))
    }

    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.layout.shape
    }

    pub fn dtype(&self) -> DType {
        self.0.layout.dtype
    }

    pub fn cells(&self) -> usize {
        cells(self.shape())
    }

    pub fn inputs(&self) -> &[Plan] {
        &self.0.inputs
    }

    pub fn depth(&self) -> usize {
        self.0.depth
    }

    pub fn is_remote(&self) -> bool {
        self.0.is_remote
    }

    /// The values, if they are in memory.
    pub fn loaded(&self) -> Option<&Values> {
        if let Body::Loaded(values) = &self.0.body { Some(values) } else { None }
    }

    pub fn as_source(&self) -> Option<&dyn CellSource> {
        if let Body::Source(source) = &self.0.body { Some(&**source) } else { None }
    }

    pub fn step(&self) -> Option<&Step> {
        if let Body::Step(step, _) = &self.0.body { Some(step) } else { None }
    }

    /// Whether its last step calls a function that only this process has.
    pub fn is_interpreted(&self) -> bool {
        matches!(self.step(), Some(Step::Apply(apply)) if apply.is_interpreted())
    }

    /// Where the cells of a [`Step::Keep`] are kept.
    pub fn shelf(&self) -> Option<&Arc<Shelf>> {
        if let Body::Step(_, shelf) = &self.0.body { shelf.as_ref() } else { None }
    }

    /// Equal for clones of one plan, while any of them lives.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn digest(&self) -> Digest {
        *self.0.digest.get_or_init(|| {
            let address = self.as_source().and_then(CellSource::address);
            match (self.loaded(), address) {
                (Some(values), _) if values.len() <= MOST_COMPARED_CELLS => Digest::of(&("values", values)),
                (_, Some(address)) if address.fingerprint.is_some() => Digest::of(&("source", address, self.dtype())),
                _ => Digest::unique(),
            }
        })
    }

    pub(super) fn noted_gaps(&self) -> Option<&[Option<Occupied>]> {
        self.0.gaps.get().map(|gaps| &**gaps)
    }

    pub(super) fn note_gaps(&self, gaps: Vec<Option<Occupied>>) {
        self.0.gaps.get_or_init(|| gaps.into());
    }

    /// What has been worked out to search these values, as for labels. It lives as long as the plan, and has one type.
    pub fn index<T: Any + Default + Send + Sync>(&self) -> &T {
        self.0.index.get_or_init(|| Box::new(T::default())).downcast_ref().expect("an index has one type")
    }

    /// The last step's word for summaries.
    pub fn label(&self) -> String {
        match &self.0.body {
            Body::Loaded(_) => "memory".to_owned(),
            Body::Source(source) => source.label(),
            Body::Step(step, _) => step.label(),
        }
    }

    /// The steps from the first source to this one, in a line.
    pub fn lineage(&self) -> String {
        let lazy_input =
            |plan: &&Plan| -> Option<usize> { plan.inputs().iter().position(|input| input.loaded().is_none()) };
        let chain = std::iter::successors(Some(self), |plan| lazy_input(plan).map(|nth| &plan.inputs()[nth]));
        let mut labels: Vec<String> = chain.map(Plan::label).filter(|label| !label.is_empty()).collect();
        labels.dedup();
        labels.reverse();
        if labels.len() > 8 {
            labels.splice(4..labels.len() - 3, ["...".to_owned()]);
        }
        labels.join(" > ")
    }

    /// Points a late failure at the script line that made this step.
    pub fn blame(&self, error: Error) -> Error {
        let error = match self.step() {
            Some(Step::Named(named)) => error.within(&named.0),
            _ => error,
        };
        if error.span().is_some() { error } else { error.at(self.0.origin.clone()) }
    }
}

impl From<Values> for Plan {
    fn from(values: Values) -> Self {
        let layout = Layout::free(values.shape(), values.dtype());
        Self::leaf(Body::Loaded(values), layout, false, None)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} from {}", self.dtype(), self.shape(), self.label())
    }
}
