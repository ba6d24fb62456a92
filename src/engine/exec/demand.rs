//! From some windows of some plans to the windows of every step below them, and back up to their values.
//!
//! Equal steps are one step here, and windows of one step that overlap are joined, so nothing is computed twice.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use crate::array::index::{Index, places_in, shape_of, size_of_window};
use crate::array::{BLOCK_CELLS, Values};
use crate::base::{Result, budget, error};
use crate::kernel::Share;
use crate::plan::steps::{Apply, Need, Quantile, Step};
use crate::plan::{Digest, Plan, StoredChunk};

/// A reduction whose members are more than this, and lie in several chunks, streams them past.
const MOST_HELD_MEMBERS: usize = 4 * BLOCK_CELLS;
/// A window is joined with one of this many that start before it.
const NEIGHBOURS: usize = 8;

/// How far a trace goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// As far as can be computed at once. A quantile may hold this many cells.
    Round { most_cells: usize },
    /// Through reductions, but not through what is kept.
    Pass,
    /// To the sources, through all that is still to be kept.
    Sources,
    /// The same, with one window for each step: on each axis, all that is wanted of it.
    Hulls,
    /// The same, but not through what is kept.
    Stage,
}

/// A window of one step.
pub struct Demand<'a> {
    pub plan: &'a Plan,
    pub window: Vec<Index>,
    /// Whether it is too large for one round, or kept and not yet there. The caller then has to provide it.
    pub is_deferred: bool,
    /// Its needs, among the links.
    needs: std::ops::Range<usize>,
    /// Links that have yet to take from it.
    takers: usize,
    values: Option<Values>,
}

/// What a step, or the caller, wants of a plan.
struct Link<'a> {
    plan: &'a Plan,
    window: Vec<Index>,
    /// None is needed for values in memory, or for an empty window.
    demand: Option<usize>,
}

pub struct Demands<'a> {
    /// A step comes before its inputs.
    pub all: Vec<Demand<'a>>,
    /// The caller's come first.
    links: Vec<Link<'a>>,
    /// Links without a demand yet. The deepest step goes first, since by then all that want it have asked.
    waiting: BinaryHeap<(usize, Digest, Reverse<usize>)>,
}

impl<'a> Demands<'a> {
    pub fn trace(wanted: impl IntoIterator<Item = (&'a Plan, Vec<Index>)>, extent: Extent) -> Self {
        let mut demands = Self { all: Vec::with_capacity(8), links: Vec::with_capacity(8), waiting: BinaryHeap::new() };
        for (plan, window) in wanted {
            demands.ask(plan, window);
        }
        let mut links = Vec::new();
        while let Some((_, digest, Reverse(link))) = demands.waiting.pop() {
            links.push(link);
            if demands.waiting.peek().is_some_and(|next| next.1 == digest) {
                continue;
            }
            let first = demands.all.len();
            demands.join(&mut links, extent);
            links.clear();
            for nth in first..demands.all.len() {
                demands.ask_inputs(nth, extent);
            }
        }
        demands
    }

    fn ask(&mut self, plan: &'a Plan, window: Vec<Index>) {
        if plan.loaded().is_none() && size_of_window(&window) > 0 {
            self.waiting.push((plan.depth(), plan.digest(), Reverse(self.links.len())));
        }
        self.links.push(Link { plan, window, demand: None });
    }

    /// Makes the demands that serve `links`, which all want one step.
    fn join(&mut self, links: &mut [usize], extent: Extent) {
        let plan = self.links[links[0]].plan;
        if matches!(extent, Extent::Hulls | Extent::Stage) {
            let on_axis = |axis: usize| Index::union_of(links.iter().map(|&link| &self.links[link].window[axis]));
            let hull = (0..plan.shape().len()).map(on_axis).collect();
            return self.add(plan, hull);
        }
        let first = self.all.len();
        let corner = |link: &usize| self.links[*link].window.iter().map(|index| index.get(0));
        links.sort_by(|a, b| corner(a).cmp(corner(b)));
        for &link in &*links {
            let window = &self.links[link].window;
            let mut near = (first..self.all.len()).rev().take(NEIGHBOURS);
            let nth = match near.find_map(|nth| Some((nth, joined(&self.all[nth].window, window)?))) {
                Some((nth, both)) => {
                    self.all[nth].window = both;
                    nth
                }
                None => {
                    self.add(plan, window.clone());
                    self.all.len() - 1
                }
            };
            self.all[nth].takers += 1;
            self.links[link].demand = Some(nth);
        }
    }

    fn add(&mut self, plan: &'a Plan, mut window: Vec<Index>) {
        if let Some(Step::Reduce(_)) = plan.step() {
            // A group that is asked for twice would be added up in another order.
            window.iter_mut().for_each(|index| *index = Index::union_of([&*index]));
        }
        self.all.push(Demand { plan, window, is_deferred: false, needs: 0..0, takers: 0, values: None });
    }

    fn ask_inputs(&mut self, nth: usize, extent: Extent) {
        let Demand { plan, window, .. } = &self.all[nth];
        let plan = *plan;
        let Some(step) = plan.step() else { return };
        let needs = match step {
            Step::Keep(_) => still_to_keep(plan, window).map(Need::only).unwrap_or_default(),
            _ => step.needs(window),
        };
        let held = |need: &Need| size_of_window(&need.window) as f64 * plan.inputs()[need.input].layout().weight;
        let is_deferred = match (step, extent, needs.first()) {
            (Step::Keep(_), Extent::Round { .. } | Extent::Pass | Extent::Stage, Some(_)) => true,
            (Step::Reduce(reduce), Extent::Round { .. }, Some(members)) => {
                !reduce.is_local && held(members) > MOST_HELD_MEMBERS as f64
            }
            (Step::Quantile(_), Extent::Round { most_cells }, Some(members)) => held(members) > 2.0 * most_cells as f64,
            _ => false,
        };
        self.all[nth].is_deferred = is_deferred;
        if !is_deferred {
            self.all[nth].needs = self.links.len()..self.links.len() + needs.len();
            for need in needs {
                self.ask(&plan.inputs()[need.input], need.window);
            }
        }
    }

    /// The stored chunks that its sources decode.
    pub fn chunks(&self) -> Result<HashSet<StoredChunk>> {
        budget::checkpoint()?;
        let mut chunks = HashSet::new();
        for demand in &self.all {
            if let Some(source) = demand.plan.as_source() {
                chunks.extend(source.chunks(&demand.window)?);
            }
        }
        Ok(chunks)
    }

    /// The most cells in any one window.
    pub fn largest(&self) -> usize {
        self.all.iter().map(|demand| size_of_window(&demand.window)).max().unwrap_or(0)
    }

    pub fn provide(&mut self, nth: usize, values: Values) {
        self.all[nth].values = Some(values);
    }

    /// The values of the `nth` window that was traced. Each may be taken once.
    pub fn take(&mut self, nth: usize) -> Result<Values> {
        let Link { plan, window, demand } = &self.links[nth];
        let Some(place) = *demand else {
            return plan
                .loaded()
                .map_or_else(|| Values::blank(plan.dtype(), &shape_of(window)), |all| Ok(all.take(window)));
        };
        let computed = self.all[place].values.take().map_or_else(|| self.compute(place), Ok)?;
        let demand = &mut self.all[place];
        let window = &self.links[nth].window;
        let picks = (*window != demand.window).then(|| places_in(&demand.window, window));
        demand.takers -= 1;
        demand.values = (demand.takers > 0).then(|| computed.clone());
        Ok(match picks {
            Some(picks) => computed.take(&picks),
            None => computed,
        })
    }

    fn compute(&mut self, nth: usize) -> Result<Values> {
        let plan = self.all[nth].plan;
        let outcome = self.given_to(nth).and_then(|given| {
            let window = &self.all[nth].window;
            budget::checkpoint()?;
            budget::reserve(size_of_window(window).saturating_mul(plan.dtype().size()))?;
            match (plan.step(), plan.shelf(), plan.as_source()) {
                (_, Some(shelf), _) => shelf.get(window),
                (Some(Step::Quantile(quantile)), ..) => self.with_other_shares(nth, quantile, &given[0]),
                (Some(Step::Apply(apply)), ..) => self.with_other_parts(nth, apply, &given),
                (Some(step), ..) => step.compute(window, given),
                (_, _, Some(source)) => source.read(window),
                _ => Err(error!("internal error: values in memory are computed")),
            }
        });
        outcome.map_err(|error| plan.blame(error))
    }

    /// The deepest input goes first, so that a long chain holds few values at a time.
    fn given_to(&mut self, nth: usize) -> Result<Vec<Values>> {
        let needs = self.all[nth].needs.clone();
        let deepest = needs.clone().rev().max_by_key(|&link| self.links[link].plan.depth());
        let mut first = deepest.map(|link| self.take(link)).transpose()?;
        needs.map(|link| first.take_if(|_| deepest == Some(link)).map_or_else(|| self.take(link), Ok)).collect()
    }

    /// The demands that differ from the quantile `nth` at most in their share, and those shares. It is one of them.
    pub fn quantiles_like(&self, nth: usize) -> (Vec<usize>, Vec<Share>) {
        let ours = &self.all[nth];
        let share_of = |theirs: &Demand| match (ours.plan.step(), theirs.plan.step()) {
            (Some(Step::Quantile(a)), Some(Step::Quantile(b))) => {
                let has_same_input = ours.plan.inputs()[0].digest() == theirs.plan.inputs()[0].digest();
                let is_alike =
                    has_same_input && ours.window == theirs.window && a.dtype == b.dtype && a.groups == b.groups;
                (is_alike && theirs.values.is_none() && theirs.takers > 0).then_some(b.share)
            }
            _ => None,
        };
        self.all.iter().enumerate().filter_map(|(other, theirs)| Some((other, share_of(theirs)?))).unzip()
    }

    fn with_other_shares(&mut self, nth: usize, quantile: &Quantile, members: &Values) -> Result<Values> {
        let (alike, shares) = self.quantiles_like(nth);
        let results = quantile.at_shares(&shares, &self.all[nth].window, members)?;
        for (other, values) in alike.into_iter().zip(results) {
            self.provide(other, values);
        }
        self.all[nth].values.take().ok_or_else(|| error!("internal error: a quantile was left out"))
    }

    /// A function that gives several fields is called once for all of them.
    fn with_other_parts(&mut self, nth: usize, apply: &Apply, given: &[Values]) -> Result<Values> {
        let window = self.all[nth].window.clone();
        let inputs = self.all[nth].plan.inputs();
        let parts = apply.all_parts(&window, given)?;
        for (_, theirs) in self.all.iter_mut().enumerate().filter(|(other, theirs)| *other != nth && theirs.takers > 0)
        {
            if let Some(Step::Apply(other)) = theirs.plan.step()
                && apply.shares_calls(&window, other, &theirs.window)
                && inputs.iter().map(Plan::digest).eq(theirs.plan.inputs().iter().map(Plan::digest))
            {
                theirs.values = Some(other.pick(&theirs.window, &parts));
            }
        }
        Ok(apply.pick(&window, &parts))
    }
}

/// One window for both, unless it would have more cells than the two have.
fn joined(a: &[Index], b: &[Index]) -> Option<Vec<Index>> {
    let on_axis = |(a, b): (&Index, &Index)| if a == b { a.clone() } else { Index::union_of([a, b]) };
    let both: Vec<Index> = a.iter().zip(b).map(on_axis).collect();
    (size_of_window(&both) <= size_of_window(a).saturating_add(size_of_window(b))).then_some(both)
}

/// The whole tiles that a kept plan has to compute before `window` can be read, if there are any.
pub fn still_to_keep(plan: &Plan, window: &[Index]) -> Option<Vec<Index>> {
    let shelf = plan.shelf().filter(|shelf| !shelf.missing(window).is_empty())?;
    // Where each piece repeats a halo, many are computed at a time.
    let input = plan.inputs()[0].layout();
    let widen = |((index, &halo), &len): ((&Index, &usize), &usize)| {
        let batch = (8 * halo).max(1);
        let whole_batches = |run: std::ops::Range<usize>| {
            Index::Span(run.start / batch * batch..len.min(run.end.next_multiple_of(batch)))
        };
        Index::union_of(&index.runs().into_iter().map(whole_batches).collect::<Vec<_>>())
    };
    let wider: Vec<Index> = window.iter().zip(&input.halo).zip(&input.shape).map(widen).collect();
    let tiles: Vec<Vec<Index>> = shelf.missing(&wider).into_iter().map(|nth| shelf.tiling().block(nth)).collect();
    let hull = (0..window.len()).map(|axis| Index::union_of(tiles.iter().map(|tile| &tile[axis])));
    (!tiles.is_empty()).then(|| hull.collect())
}
