//! The lazy plan behind a field's values.
//!
//! A plan answers one question: what are the cells of this window? Each step turns that window into
//! windows of its inputs, so a selection reaches the chunks through whatever lies between.

mod ahead;
mod blend;
mod buffer;
mod fused;
mod groups;
mod layout;
mod memo;
mod reduce;
mod run;
mod scan;
mod series;

use std::any::Any;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

pub use ahead::{ReadAhead, Wanted};
pub use blend::{Blending, Weights};
pub use groups::Groups;
pub use reduce::Reduction;
pub use scan::{Halo, Kernel};
pub use series::quantile_of;

use crate::array::index::{Index, cells, shape_of};
use crate::array::{DType, Grain, Values};
use crate::base::{Result, Span, budget, error};

/// One kind of lazy step: a file's variable, an operation, a rearrangement.
pub trait Node: Any + Send + Sync {
    /// The cells of `window`, which is within bounds and not empty, in the plan's type.
    fn read(&self, window: &[Index]) -> Result<Values>;

    /// What `read` would ask of other plans for `window`.
    fn inputs(&self, _window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        Vec::new()
    }

    /// Whether this is a source whose reads wait on a network.
    fn is_remote(&self) -> bool {
        false
    }

    /// Has a remote source start to fetch `windows`.
    fn prefetch(&self, _windows: &[Vec<Index>]) {}

    /// The stored chunks that a source decodes for `window`.
    fn chunks(&self, _window: &[Index]) -> Result<Vec<StoredChunk>> {
        Ok(Vec::new())
    }

    /// A word for summaries, or for a source its URI.
    fn label(&self) -> String;
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StoredChunk {
    pub file: Arc<str>,
    pub variable: Arc<str>,
    pub number: usize,
    /// Not every format tells this without a request.
    pub stored_bytes: Option<u64>,
    pub decoded_bytes: u64,
}

/// What is known of a step's result before any of it is computed.
#[derive(Clone, Debug)]
pub struct Layout {
    pub shape: Vec<usize>,
    pub dtype: DType,
    pub grain: Vec<Grain>,
    /// Cells read for each cell given. Blocks shrink by it.
    pub weight: f64,
}

impl Layout {
    /// A result that costs the same however it is cut.
    pub fn free(shape: &[usize], dtype: DType) -> Self {
        Self { shape: shape.to_vec(), dtype, grain: vec![Grain::FREE; shape.len()], weight: 1.0 }
    }
}

/// An array, in memory or still to be computed. Clones share everything.
#[derive(Clone)]
pub struct Plan(Arc<Step>);

struct Step {
    layout: Layout,
    body: Body,
    /// Steps on the longest path to a source.
    depth: usize,
    /// Points on that path, since the last memo, at which one read can fan out into several.
    forks: usize,
    holds_memo: bool,
    /// Whether a source below it is remote.
    remote: bool,
    origin: Option<Span>,
}

enum Body {
    Loaded(Values),
    Lazy(Box<dyn Node>),
}

/// Work up to this size on values in memory is done at once, which keeps plans short.
const EAGER_CELLS: f64 = (1 << 22) as f64;
/// Reading and dropping a plan recurse, so its depth is bounded.
const DEEPEST: usize = 4000;
/// Each fork can double the work, so after this many a result is kept and not computed again.
const MOST_FORKS: usize = 6;

impl Plan {
    /// A step that reads no other plan, such as a variable in a file.
    pub fn source(layout: Layout, node: impl Node) -> Self {
        let (remote, body) = (node.is_remote(), Body::Lazy(Box::new(node)));
        Self(Arc::new(Step { layout, body, depth: 0, forks: 0, holds_memo: false, remote, origin: Span::running() }))
    }

    /// A step that reads `inputs`. If they are all in memory and the work is small, it runs now.
    pub fn derive(layout: Layout, inputs: &[&Plan], node: impl Node) -> Result<Self> {
        let plan = Self::over(layout, inputs, node);
        if plan.0.depth > DEEPEST {
            let help = "call load() on a field that a loop keeps building on";
            return Err(error!("a field is more than {DEEPEST} lazy steps deep").help(help));
        }
        if inputs.iter().all(|input| input.loaded().is_some())
            && plan.cells() as f64 * plan.0.layout.weight <= EAGER_CELLS
        {
            return Ok(plan.load()?.into());
        }
        Ok(if plan.0.forks > MOST_FORKS { plan.memoized() } else { plan })
    }

    fn over(layout: Layout, inputs: &[&Plan], node: impl Node) -> Self {
        let kind: &dyn Any = &node;
        let (fused, memo) = (kind.is::<fused::Fused>(), kind.is::<memo::Memo>());
        let forks = |input: &&Plan| input.0.forks + usize::from(!fused && input.node::<fused::Fused>().is_some());
        Self(Arc::new(Step {
            layout,
            depth: 1 + inputs.iter().map(|input| input.0.depth).max().unwrap_or(0),
            forks: if memo { 0 } else { inputs.iter().map(forks).max().unwrap_or(0) },
            holds_memo: memo || inputs.iter().any(|input| input.0.holds_memo),
            remote: inputs.iter().any(|input| input.0.remote),
            origin: Span::running(),
            body: Body::Lazy(Box::new(node)),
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

    /// The values, if they are in memory.
    pub fn loaded(&self) -> Option<&Values> {
        if let Body::Loaded(values) = &self.0.body { Some(values) } else { None }
    }

    /// The last step, if it is of kind `N`.
    pub fn node<N: Node>(&self) -> Option<&N> {
        let Body::Lazy(node) = &self.0.body else { return None };
        (node.as_ref() as &dyn Any).downcast_ref()
    }

    /// Equal for clones of one plan, while any of them lives.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The last step's word for summaries.
    pub fn label(&self) -> String {
        match &self.0.body {
            Body::Loaded(_) => "memory".to_owned(),
            Body::Lazy(node) => node.label(),
        }
    }

    /// What reading `window` asks of other plans.
    pub fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        match &self.0.body {
            Body::Lazy(node) if !window.iter().any(Index::is_empty) => node.inputs(window),
            _ => Vec::new(),
        }
    }

    /// Adds the stored chunks that reading `window` decodes.
    pub fn gather_chunks(&self, window: &[Index], chunks: &mut HashSet<StoredChunk>) -> Result<()> {
        budget::checkpoint()?;
        if let Body::Lazy(node) = &self.0.body
            && !window.iter().any(Index::is_empty)
        {
            chunks.extend(node.chunks(window)?);
        }
        self.inputs(window).iter().try_for_each(|(input, part)| input.gather_chunks(part, chunks))
    }

    /// The cells of one block. For a window of any size, use [`Plan::fetch`].
    pub fn read(&self, window: &[Index]) -> Result<Values> {
        match &self.0.body {
            Body::Loaded(values) => Ok(values.take(window)),
            Body::Lazy(_) if window.iter().any(Index::is_empty) => Values::blank(self.dtype(), &shape_of(window)),
            Body::Lazy(node) => {
                budget::reserve(cells(&shape_of(window)).saturating_mul(self.dtype().size()))?;
                node.read(window).map_err(|error| self.blame(error))
            }
        }
    }

    /// Points a late failure at the script line that made this step.
    fn blame(&self, error: crate::base::Error) -> crate::base::Error {
        if error.span().is_some() { error } else { error.at(self.0.origin.clone()) }
    }
}

impl From<Values> for Plan {
    fn from(values: Values) -> Self {
        let layout = Layout::free(values.shape(), values.dtype());
        Self(Arc::new(Step {
            layout,
            body: Body::Loaded(values),
            depth: 0,
            forks: 0,
            holds_memo: false,
            remote: false,
            origin: None,
        }))
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} from {}", self.dtype(), self.shape(), self.label())
    }
}
