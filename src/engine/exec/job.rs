//! What the executor is asked for, and the jobs that it makes of that.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::index::{Index, cells, narrow, operand_window, whole};
use crate::array::{BLOCK_CELLS, Grain, Shelf, Tiling};
use crate::base::Error;
use crate::base::context::room_for;
use crate::base::lease::Purpose;
use crate::plan::steps::{Folding, Reduce};
use crate::plan::{Layout, Plan};

/// The most cells that one step of a round should hold. With its neighbours, each takes about 16 bytes.
pub fn most_cells() -> usize {
    (room_for(Purpose::Work) / 16).clamp(BLOCK_CELLS, 1 << 23)
}

/// The most bytes of members that a quantile takes at once. It holds them twice: as read, and as gathered.
pub fn quantile_room() -> usize {
    (room_for(Purpose::Work) / 4).min(128 << 20)
}

/// The blocks in which an output is given. A tiling cuts the output's window, in the window's own positions.
#[derive(Clone, Serialize, Deserialize)]
pub enum Blocks {
    Any,
    /// Any that cut no block of this tiling.
    MadeOf(Tiling),
    /// Each block of this tiling, in any order.
    Each(Tiling),
    /// The same, in C order.
    InOrder(Tiling),
}

/// A window of one plan, or of several with one shape that are wanted side by side.
#[derive(Clone)]
pub struct Output {
    /// What failures and explanations call it, if anything.
    pub name: Option<Arc<str>>,
    pub plans: Vec<Plan>,
    pub window: Vec<Index>,
    pub blocks: Blocks,
    /// For explanations: whether a fleet's workers would store its blocks, and not send them back.
    pub is_stored_by_workers: bool,
}

impl Output {
    /// All of `plan`.
    pub fn of(plan: &Plan, blocks: Blocks) -> Self {
        Self::new(vec![plan.clone()], whole(plan.shape()), blocks)
    }

    pub fn new(plans: Vec<Plan>, window: Vec<Index>, blocks: Blocks) -> Self {
        Self { name: None, plans, window, blocks, is_stored_by_workers: false }
    }

    pub fn named(self, name: impl Into<Arc<str>>) -> Self {
        Self { name: Some(name.into()), ..self }
    }
}

#[derive(Clone)]
pub enum Destination {
    /// The caller's output of this number.
    Caller(usize),
    /// A later stage.
    Shelf(Arc<Shelf>),
}

/// A reduction that takes a job's cells.
pub struct Reducing {
    pub plan: Plan,
    pub folding: Folding,
    /// The result is given in these blocks, each as soon as it is complete.
    pub tiles: Tiling,
}

/// Cells that a pass computes, and where they go.
pub struct Job {
    pub output: Output,
    /// That of the output's window.
    pub layout: Layout,
    pub reducing: Option<Reducing>,
    pub destination: Destination,
}

impl Job {
    pub fn new(output: Output, destination: Destination) -> Self {
        Self { layout: layout_of(&output), output, reducing: None, destination }
    }

    /// Computes `window` of `plan`, whose last step is `reduce`, from members that stream past.
    pub fn reducing(plan: &Plan, reduce: &Reduce, window: &[Index], destination: Destination) -> Self {
        let folding = reduce.folding(window);
        let output = Output::new(plan.inputs().to_vec(), folding.members.clone(), Blocks::Any);
        let reducing = Reducing { plan: plan.clone(), folding, tiles: plan.layout().select(window).tiling() };
        Self { reducing: Some(reducing), ..Self::new(output, destination) }.sized()
    }

    /// Zones are looked up anew in each block, so each should hold several maps.
    fn sized(mut self) -> Self {
        if self.reducing.as_ref().is_some_and(|reducing| reducing.folding.has_zones()) {
            let maps = 8 * cells(&self.shape()[self.shape().len() - 2..]);
            self.layout.block_cells = self.layout.block_cells.max(maps.min(most_cells()));
        }
        self
    }

    /// The same job, on other plans that have the same values.
    pub fn with_plans(mut self, plans: Vec<Plan>) -> Self {
        self.output.plans = plans;
        Self { layout: layout_of(&self.output), ..self }.sized()
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The window of each plan under `block`, which is in the job's own positions.
    pub fn windows_under(&self, block: &[Index]) -> impl Iterator<Item = (&Plan, Vec<Index>)> + use<'_> {
        let window = narrow(&self.output.window, block);
        self.output.plans.iter().map(move |plan| (plan, operand_window(plan.shape(), &window)))
    }

    /// The pieces of `axis` that no round may cut.
    pub fn atoms(&self, axis: usize) -> &Grain {
        match (&self.reducing, &self.output.blocks) {
            (Some(reducing), _) if reducing.folding.open_axis() != Some(axis) => &reducing.folding.parts[axis],
            (None, Blocks::MadeOf(tiling) | Blocks::Each(tiling) | Blocks::InOrder(tiling)) => &tiling.grains()[axis],
            _ => &Grain::FREE,
        }
    }

    /// The pieces of `axis` that one worker must do from start to end.
    pub fn parts(&self, axis: usize) -> &Grain {
        self.reducing.as_ref().map_or_else(|| self.atoms(axis), |reducing| &reducing.folding.parts[axis])
    }

    /// Names the output in a failure, and points at the line of the reduction.
    pub fn blame(&self, error: Error) -> Error {
        let error = self.output.name.iter().fold(error, Error::within);
        self.reducing.iter().fold(error, |error, reducing| reducing.plan.blame(error))
    }

    pub fn is_in_order(&self) -> bool {
        matches!(self.output.blocks, Blocks::InOrder(_))
    }

    fn atom(&self) -> Vec<usize> {
        self.shape().iter().enumerate().map(|(axis, &len)| self.atoms(axis).longest(len)).collect()
    }

    /// Makes a round of these `lengths` keep the order of its blocks: past the first axis on which it has several,
    /// it takes all.
    pub fn straighten(&self, lengths: &mut [usize]) {
        let atom = self.atom();
        if let Some(axis) = (0..atom.len()).position(|axis| lengths[axis] > atom[axis]).filter(|_| self.is_in_order()) {
            lengths[axis + 1..].copy_from_slice(&self.shape()[axis + 1..]);
        }
    }

    /// The smallest round that suits both its plans and its destination.
    pub fn least_round(&self) -> Vec<usize> {
        let mut least: Vec<usize> =
            self.layout.least_block().into_iter().zip(self.atom()).map(|(a, b)| a.max(b)).collect();
        self.straighten(&mut least);
        least
    }

    fn is_much_more_than_a_block(&self, round: &[usize], share: usize) -> bool {
        let block = self.layout.held_for(&self.layout.least_block());
        self.layout.held_for(round) > (2.0 * block).max(most_cells().min(share) as f64)
    }

    /// Whether the blocks that it needs lie so across those of its plans that it must be rechunked. A round should hold
    /// no more than `share` cells, even where memory has room.
    pub fn is_crosswise(&self, share: usize) -> bool {
        let least = self.least_round();
        self.is_much_more_than_a_block(&least, share) && cells(&least) / 2 > cells(&self.atom())
    }

    /// Whether each block that it needs is made from far more cells, which lie in many blocks of its plans.
    pub fn has_heavy_atoms(&self) -> bool {
        let cost_of = |block: &[usize]| cells(block) as f64 * self.layout.cost();
        let block = cost_of(&self.layout.least_block()).max(self.layout.block_cells as f64);
        self.layout.is_shrunk() && cost_of(&self.atom()) > 4.0 * block
    }

    /// Whether one of the blocks that it needs is too large for a round, and so is put together from several.
    pub fn is_oversized(&self) -> bool {
        self.is_much_more_than_a_block(&self.atom(), usize::MAX)
    }
}

/// A job for each of the caller's outputs.
pub fn jobs_of(outputs: Vec<Output>) -> Vec<Job> {
    outputs.into_iter().enumerate().map(|(nth, output)| Job::new(output, Destination::Caller(nth))).collect()
}

/// All that `jobs` take of their plans.
pub fn all_windows(jobs: &[Job]) -> impl Iterator<Item = (&Plan, Vec<Index>)> {
    jobs.iter().flat_map(|job| job.windows_under(&whole(job.shape())))
}

fn layout_of(output: &Output) -> Layout {
    let layouts: Vec<&Layout> = output.plans.iter().map(Plan::layout).collect();
    Layout::joint(&layouts, layouts[0].dtype).select(&output.window)
}
