//! What the executor needs of a fleet, and how a thread gets one.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::job::Output;
use super::shipment::Shipment;
use crate::array::Depot;
use crate::array::index::Index;
use crate::base::packing::Packed;
use crate::base::{Result, digest_of};
use crate::plan::{CellSource, Graph, Plan};

/// A stage that is ready to go out.
pub struct Dispatch<'a> {
    pub shipment: Shipment,
    /// In the order in which the shipment counts them.
    pub sources: Vec<Plan>,
    /// What workers do with the caller's blocks, if they do not just send them back.
    pub errand: Option<&'a dyn Any>,
    /// The stage's blocks, shared out as units.
    pub units: Vec<Range<usize>>,
    /// Computes one block here. That tells whether a worker's failure is the plan's, and if so at which line.
    pub replay: &'a dyn Fn(usize) -> Result<()>,
}

/// Other machines, on which the large stages of a run are computed.
pub trait Spreader {
    /// The number of units that the user has asked for. Small stages then go out too.
    fn forced_units(&self) -> Option<usize>;

    /// The most units that run at once.
    fn concurrency(&self) -> usize;

    fn can_send(&self, source: &dyn CellSource) -> bool;

    /// What tells a source's present values from any others, if anything does.
    fn state_of(&self, source: &dyn CellSource) -> Result<Option<String>>;

    /// Whether results that an earlier run has left are used.
    fn is_resuming(&self) -> bool;

    /// The same for each try of one command.
    fn command(&self) -> &str;

    /// When the try that is resumed began, in microseconds since 1970. It may have had this `store` as its target.
    fn first_try(&self, store: &str) -> Result<Option<i64>>;

    /// After a failure: whether there are results that a later run could use.
    fn is_worth_resuming(&self) -> bool;

    fn depot(&self, errand: Option<&dyn Any>) -> Result<Arc<dyn Depot>>;

    /// Gives `take` what each block has left, once and in order. Tells the depot's folder for the stage's tiles.
    fn run(&self, dispatch: Dispatch, take: &mut dyn FnMut(Vec<Packed>) -> Result<()>) -> Result<String>;
}

/// Work that a caller would rather have done beside the cells, so that they need not travel.
pub struct Errand<'a, T> {
    /// Plain data, which the spreader knows by its type.
    pub orders: &'a dyn Any,
    /// From what a worker says of one block, what the caller's own `work` would have made of it.
    pub received: &'a Received<'a, T>,
}

pub type Received<'a, T> = dyn Fn(usize, &[Index], &[u8]) -> Result<T> + Sync + 'a;

thread_local! {
    static SPREADER: RefCell<Option<Rc<dyn Spreader>>> = const { RefCell::new(None) };
}

/// Does `work`. What it asks of the executor on this thread goes to `spreader`, if there is one.
pub fn spreading<T>(spreader: Option<Rc<dyn Spreader>>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Rc<dyn Spreader>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SPREADER.set(self.0.take());
        }
    }
    let _outer = Restore(SPREADER.replace(spreader));
    work()
}

/// That of this thread.
pub fn spreader() -> Option<Rc<dyn Spreader>> {
    SPREADER.with_borrow(Clone::clone)
}

/// The same in any process for outputs that have the same values, if that can be told without computing them.
pub fn identity_of(outputs: &[Output], spreader: &dyn Spreader) -> Result<Option<String>> {
    let plans: Vec<Plan> = outputs.iter().flat_map(|output| output.plans.clone()).collect();
    let (graph, leaves) = Graph::cut_at(&plans, |plan| plan.as_source().is_some());
    let state = |leaf: &Plan| leaf.as_source().map_or(Ok(None), |source| spreader.state_of(source));
    let states = leaves.iter().map(state).collect::<Result<Option<Vec<String>>>>()?;
    let windows: Vec<_> = outputs.iter().map(|output| &output.window).collect();
    Ok(states.map(|states| digest_of(&(graph, states, windows))))
}
