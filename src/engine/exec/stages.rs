//! Cuts work into stages: at reductions, at what is kept, and wherever chunks lie the wrong way.
//!
//! What one stage computes goes on a shelf, which takes the place of that step in later ones. These choices follow the
//! memory at hand. No value depends on them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::company::{Company, companies};
use super::demand::{Demand, Demands, Extent, still_to_keep};
use super::held::held;
use super::job::{Blocks, Destination, Job, Output, all_windows, most_cells};
use super::sharing::families;
use super::stream::{Fetch, Stream};
use crate::array::index::{Index, cells, narrow, operand_window, shape_of, size_of_window};
use crate::array::{BLOCK_CELLS, Grain, Shelf, Tiling};
use crate::base::context::room_for;
use crate::base::lease::Purpose;
use crate::base::pool;
use crate::lanes::MOST_LANES;
use crate::plan::steps::{Apply, Folding, Reduce, Step};
use crate::plan::{CellSource, Digest, Layout, Plan};

/// A reduction up to this size gets a stage even if nothing else reads its input: its parts then run in parallel.
const SMALL_RESULT_BYTES: usize = 64 << 20;

/// A tile of this size is worth a system call, and stays in the processor's cache while it is copied.
const TILE_CELLS: usize = 1 << 14;

/// With fewer tiles than this, a reduction's result cannot keep a fleet busier than its states would.
const LEAST_SPREAD_TILES: usize = 8;

/// What stages that go to other machines are cut by.
#[derive(Clone, Copy)]
pub struct Afar<'a> {
    pub can_send: &'a dyn Fn(&dyn CellSource) -> bool,
    /// About how many there should be in a stage.
    pub units: usize,
    /// Whether the user has asked for that many, so that even a small job is rechunked to have them.
    pub is_forced: bool,
}

/// `jobs` and all that must be done for them, with each stage before those that need it.
pub fn stages(jobs: Vec<Job>, fetch: Fetch, afar: Option<Afar>) -> Vec<Vec<Job>> {
    let wanted: Vec<(Plan, Vec<Index>)> = all_windows(&jobs).map(|(plan, window)| (plan.clone(), window)).collect();
    let demands = Demands::trace(wanted.iter().map(|(plan, window)| (plan, window.clone())), Extent::Hulls);
    let mut planner = Planner {
        windows: demands.all.iter().map(|demand| (demand.plan.digest(), &demand.window[..])).collect(),
        companies: companies(&jobs, &demands.all),
        has_several: jobs.iter().filter(|job| job.output.plans.iter().any(|plan| plan.loaded().is_none())).count() > 1,
        replaced: HashMap::new(),
        turned: HashMap::new(),
        streams: Vec::new(),
        fetch,
        afar,
        jobs: Vec::new(),
    };
    for demand in demands.all.iter().rev() {
        let staged = planner.stage(demand);
        let staged = planner.sendable(demand, staged);
        planner.replaced.insert(demand.plan.digest(), staged);
    }
    for job in jobs {
        let (plans, level) = planner.replacements(&job.output.plans);
        planner.add(job.with_plans(plans), level);
    }
    by_level(planner.jobs)
}

/// A plan, and the first stage in which it can be computed.
type Staged = (Plan, usize);

struct Planner<'a> {
    /// All that is wanted of each step.
    windows: HashMap<Digest, &'a [Index]>,
    companies: HashMap<Digest, Company>,
    /// Whether more than one of the caller's outputs has to be computed.
    has_several: bool,
    replaced: HashMap<Digest, Staged>,
    /// Inputs that have been rechunked.
    turned: HashMap<Digest, Staged>,
    streams: Vec<Arc<Stream>>,
    fetch: Fetch,
    afar: Option<Afar<'a>>,
    jobs: Vec<(Job, usize)>,
}

impl Planner<'_> {
    fn replacements(&self, plans: &[Plan]) -> (Vec<Plan>, usize) {
        let mut latest = 0;
        let replace = |plan: &Plan| {
            let Some((other, level)) = self.replaced.get(&plan.digest()) else { return plan.clone() };
            latest = latest.max(*level);
            other.clone()
        };
        (plans.iter().map(replace).collect(), latest)
    }

    /// What takes the place of a step whose inputs have been staged already.
    fn stage(&mut self, Demand { plan: original, window, .. }: &Demand) -> Staged {
        let (inputs, level) = self.replacements(original.inputs());
        if let Some(shelf) = original.shelf() {
            let Some(missing) = still_to_keep(original, window) else { return ((*original).clone(), 0) };
            let grains = shelf.tiling().grains().iter().zip(&missing).map(|(grain, index)| grain.select(index));
            let blocks = Blocks::Each(Tiling::new(&shape_of(&missing), grains.collect()));
            let output = Output::new(inputs, missing, blocks);
            return ((*original).clone(), self.add(Job::new(output, Destination::Shelf(shelf.clone())), level) + 1);
        }
        let is_unchanged = inputs.iter().zip(original.inputs()).all(|(new, old)| new.id() == old.id());
        let plan = if is_unchanged { (*original).clone() } else { original.with_inputs(inputs) };
        let company = self.companies.get(&original.digest()).copied();
        let has_stage = |reduce: &Reduce| {
            let has_idle_workers =
                self.afar.is_some_and(|afar| is_best_cut_by_input(&plan, reduce, window, afar.units));
            company.is_some_and(|it| deserves_stage(it, &plan, reduce, window) || has_idle_workers && it.fits_a_stage())
        };
        match plan.step() {
            // With its inputs rechunked, it can take a little of each chunk at a time.
            Some(Step::Reduce(_)) if company.is_some_and(|it| !it.fits_a_chunk()) => {
                self.with_turned_inputs(original, (plan, level))
            }
            Some(Step::Reduce(reduce))
                if has_stage(reduce)
                    && self.afar.is_some_and(|afar| is_best_cut_by_result(&plan, reduce, window, afar.units)) =>
            {
                self.shelve((plan, level), window, BLOCK_CELLS)
            }
            Some(Step::Reduce(reduce)) if has_stage(reduce) => {
                let tiles = plan.layout().select(window).tiling();
                let shelf = Arc::new(Shelf::new(window.clone(), tiles, plan.dtype()));
                let job = Job::reducing(&plan, reduce, window, Destination::Shelf(shelf.clone()));
                (held(&plan, &shelf, BLOCK_CELLS), self.add(job, level) + 1)
            }
            Some(Step::Along(_) | Step::Shift(_) | Step::Blend(_) | Step::Unstack(_)) => {
                self.within_memory(original, (plan, level), window)
            }
            // Its groups lay within chunks, which an earlier rechunking may have turned.
            Some(Step::Reduce(reduce)) if reduce.is_local && takes_series(plan.inputs()[0].layout()) => {
                self.within_memory(original, (plan, level), window)
            }
            Some(Step::Apply(apply)) => match self.streamed(&plan, apply, window) {
                Some(source) => (source, level),
                None => self.within_memory(original, (plan, level), window),
            },
            Some(Step::Quantile(_)) => {
                let staged = self.within_memory(original, (plan, level), window);
                // Quantiles that are joined along a new axis would otherwise each read the input.
                if is_small(size_of_window(window), size_of::<f64>()) {
                    self.shelve(staged, window, BLOCK_CELLS)
                } else {
                    staged
                }
            }
            _ => (plan, level),
        }
    }

    /// What only this machine can compute gets a stage of its own, so that later ones can go to others.
    fn sendable(&mut self, Demand { plan, window, .. }: &Demand, staged: Staged) -> Staged {
        let Some(afar) = self.afar else { return staged };
        let is_bound_here = plan.is_interpreted() || plan.as_source().is_some_and(|source| !(afar.can_send)(source));
        if is_bound_here { self.shelve(staged, window, BLOCK_CELLS) } else { staged }
    }

    /// The most cells that a block of `layout` should hold, for each of the units that the user has asked for to get one.
    fn share_of(&self, layout: &Layout) -> usize {
        let forced = self.afar.filter(|afar| afar.is_forced);
        forced.map_or(usize::MAX, |afar| (layout.held_for(&layout.shape) as usize).div_ceil(afar.units).max(1))
    }

    /// Blocks that suit `window` of `plan`, and the cells that are computed for each.
    fn tiles_for(&self, plan: &Plan, window: &[Index], block_cells: usize) -> (Tiling, usize) {
        let layout = plan.layout().select(window);
        let share = self.share_of(&layout);
        let layout = Layout { block_cells: layout.block_cells.min(share), ..layout };
        (blocks_of(&layout, block_cells.min(share)), block_cells.min(share))
    }

    /// A step that needs long stretches of its inputs gets them rechunked, if they would not fit otherwise.
    fn within_memory(&mut self, original: &Plan, (plan, level): Staged, window: &[Index]) -> Staged {
        let least_held = |layout: Layout| layout.held_for(&layout.least_block());
        let needed = least_held(plan.layout().select(window));
        let room = most_cells().min(self.share_of(&plan.layout().select(window)));
        let Some(step) = plan.step().filter(|_| needed > room as f64) else { return (plan, level) };
        let free: Vec<Layout> = plan.inputs().iter().map(|input| Layout::free(input.shape(), input.dtype())).collect();
        let if_rechunked = least_held(step.layout(&free.iter().collect::<Vec<_>>()).select(window));
        let chunk_of = |(input, key): (&Plan, &Plan)| {
            Some(cells(&input.layout().select(self.windows.get(&key.digest())?).piece()))
        };
        let chunk = plan.inputs().iter().zip(original.inputs()).filter_map(chunk_of).max().unwrap_or(usize::MAX) as f64;
        if needed <= 2.0 * if_rechunked.max(chunk) {
            return (plan, level);
        }
        self.with_turned_inputs(original, (plan, level))
    }

    /// A function that walks once along its series needs no rechunking, on one machine.
    fn streamed(&mut self, plan: &Plan, apply: &Apply, window: &[Index]) -> Option<Plan> {
        if self.afar.is_some() {
            return None;
        }
        let known = self.streams.iter().find(|stream| stream.serves(apply, plan.inputs(), window)).cloned();
        let stream = known.or_else(|| Stream::new(plan, apply, window, self.fetch))?;
        self.streams.push(stream.clone());
        Some(stream.source(plan, apply, window))
    }

    /// `plan`, which stands for `original`, on rechunked inputs.
    fn with_turned_inputs(&mut self, original: &Plan, (plan, level): Staged) -> Staged {
        let mut inputs = plan.inputs().to_vec();
        let mut latest = level;
        for (input, key) in inputs.iter_mut().zip(original.inputs().iter().map(Plan::digest)) {
            let Some(read) = self.windows.get(&key).copied().filter(|_| input.shelf().is_none()) else { continue };
            let (source, ready) = self.turned.get(&key).cloned().unwrap_or_else(|| match plan.step() {
                // Its small tiles would each be a request.
                Some(Step::Apply(apply)) if self.afar.is_none() => {
                    self.turn((input.clone(), level), read, &apply.least_read())
                }
                _ => self.rechunk((input.clone(), level), read),
            });
            self.turned.insert(key, (source.clone(), ready));
            *input = source;
            latest = latest.max(ready);
        }
        (plan.with_inputs(inputs), latest)
    }

    /// Writing and reading in large blocks keeps the runs in the scratch file long.
    fn rechunk(&mut self, (plan, level): Staged, window: &[Index]) -> Staged {
        let workers = self.afar.map_or_else(|| 4 * pool::threads(), |afar| afar.units);
        let block_cells = (size_of_window(window) / workers).min(most_cells() / 2).max(BLOCK_CELLS);
        let (tiles, block_cells) = self.tiles_for(&plan, window, block_cells);
        let shelf = Shelf::new(window.to_vec(), tiles, plan.dtype()).turned(true);
        self.fill(shelf, (plan, level), window, block_cells)
    }

    /// The same, for a function that takes `least` positions of each axis at once. Each tile is then read whole, by a block
    /// that fills one batch.
    fn turn(&mut self, (plan, level): Staged, window: &[Index], least: &[usize]) -> Staged {
        let layout = plan.layout().select(window);
        let least: Vec<usize> =
            least.iter().zip(&layout.shape).map(|(&least, &len)| least.clamp(1, len.max(1))).collect();
        let block_cells = cells(&least).saturating_mul(MOST_LANES).min(most_cells() / 4);
        let read = Tiling::grown(&layout.shape, least.iter().map(|&len| Grain::Every(len)).collect(), block_cells);
        let written = blocks_of(&layout, read.count().saturating_mul(TILE_CELLS).min(most_cells() / 2));
        let finer = |axis: usize| if least[axis] > 1 { &written } else { &read }.grains()[axis].clone();
        let tiles = Tiling::new(&layout.shape, (0..least.len()).map(finer).collect());
        if cells(&layout.shape) / tiles.count().max(1) < TILE_CELLS / 4 {
            return self.rechunk((plan, level), window);
        }
        self.fill(Shelf::new(window.to_vec(), tiles, plan.dtype()), (plan, level), window, block_cells)
    }

    /// Has a stage compute `window`, which ascends on each axis, in blocks that suit the plan.
    fn shelve(&mut self, (plan, level): Staged, window: &[Index], block_cells: usize) -> Staged {
        let (tiles, block_cells) = self.tiles_for(&plan, window, block_cells);
        self.fill(Shelf::new(window.to_vec(), tiles, plan.dtype()), (plan, level), window, block_cells)
    }

    fn fill(&mut self, shelf: Shelf, (plan, level): Staged, window: &[Index], block_cells: usize) -> Staged {
        let shelf = Arc::new(shelf);
        let source = held(&plan, &shelf, block_cells);
        let output = Output::new(vec![plan], window.to_vec(), Blocks::Each(shelf.tiling().clone()));
        self.jobs.push((Job::new(output, Destination::Shelf(shelf)), level));
        (source, level + 1)
    }

    /// Gives the stage that the job is in, which is the next one if it has to be rechunked first.
    fn add(&mut self, mut job: Job, mut level: usize) -> usize {
        // A job that makes few cells of many has to read in its own blocks, to keep up with others in a pass.
        let is_shrunk = job.reducing.is_none() && job.has_heavy_atoms();
        let is_worth_holding = is_small(cells(job.shape()), size_of::<f64>()) || self.has_several && job.is_oversized();
        if job.is_crosswise(self.share_of(&job.layout)) || is_shrunk && is_worth_holding {
            let ascending: Vec<Index> = job.output.window.iter().map(|index| Index::union_of([index])).collect();
            let mut turn = |plan: &Plan| match plan.loaded().is_some() || plan.shelf().is_some() {
                true => plan.clone(),
                false => self.rechunk((plan.clone(), level), &operand_window(plan.shape(), &ascending)).0,
            };
            let plans = job.output.plans.iter().map(&mut turn).collect();
            job = job.with_plans(plans);
            level += 1;
        }
        self.jobs.push((job, level));
        level
    }
}

/// Whether each cell needs many others at once. The states of a reduction alone weigh less.
fn takes_series(layout: &Layout) -> bool {
    layout.weight > 16.0 || layout.halo.iter().any(|&halo| halo > 0)
}

/// Blocks that suit `layout`, for which about `block_cells` are computed.
fn blocks_of(layout: &Layout, block_cells: usize) -> Tiling {
    let axes = layout.grain.iter().zip(&layout.shape).zip(layout.least_block());
    let grains = axes.map(|((grain, &len), least)| grain.coarsened(len, least)).collect();
    Tiling::grown(&layout.shape, grains, (block_cells.max(layout.block_cells) as f64 / layout.cost()) as usize)
}

/// Without a stage, each block of the result streams its own members past, and nothing is stored.
fn deserves_stage(company: Company, plan: &Plan, reduce: &Reduce, window: &[Index]) -> bool {
    let groups = reduce.groups();
    let input = plan.inputs()[0].layout();
    let repeats_halo = groups.grouped_axes().any(|axis| input.halo[axis] > groups.longest_along(axis));
    is_small(size_of_window(window), reduce.state_bytes())
        || (repeats_halo || company.is_mixed) && company.fits_a_stage()
}

/// All states would go through the submitting machine. Where they are many, as for each day of the year, it is better that
/// a worker takes a tile of the result and all of its members, if few of those share chunks with other tiles'.
fn is_best_cut_by_result(plan: &Plan, reduce: &Reduce, window: &[Index], units: usize) -> bool {
    let folding = reduce.folding(window);
    let input = plan.inputs()[0].layout();
    let tiles = blocks_of(&plan.layout().select(window), BLOCK_CELLS);
    if !has_many_states(&folding, input) || tiles.count() < units.clamp(2, LEAST_SPREAD_TILES) {
        return false;
    }
    let (of_first, _) = reduce.groups().members(&narrow(window, &tiles.block(0)));
    input.select(&of_first).cost() <= 2.0 * input.select(&folding.members).cost()
}

fn has_many_states(folding: &Folding, input: &Layout) -> bool {
    folding.bytes_of_all_parts() > size_of_window(&folding.members) / 8 * input.dtype.size()
}

/// A large result of few tiles, as of twelve months, would keep only that many workers busy.
fn is_best_cut_by_input(plan: &Plan, reduce: &Reduce, window: &[Index], units: usize) -> bool {
    blocks_of(&plan.layout().select(window), BLOCK_CELLS).count() < units
        && !has_many_states(&reduce.folding(window), plan.inputs()[0].layout())
}

fn is_small(cells: usize, cell_bytes: usize) -> bool {
    cells.saturating_mul(cell_bytes) <= SMALL_RESULT_BYTES.min(room_for(Purpose::Work) / 4)
}

/// The caller's jobs wait for the last stage that reads their sources anyway.
fn by_level(jobs: Vec<(Job, usize)>) -> Vec<Vec<Job>> {
    let families = families(&jobs.iter().map(|(job, _)| &job.output.plans[..]).collect::<Vec<_>>(), |_| false);
    let mut last = vec![0; jobs.len()];
    for ((_, level), family) in jobs.iter().zip(&families) {
        last[*family] = last[*family].max(*level);
    }
    let mut stages = BTreeMap::<usize, Vec<Job>>::new();
    for ((job, level), family) in jobs.into_iter().zip(families) {
        let can_wait = matches!(job.destination, Destination::Caller(_));
        stages.entry(if can_wait { last[family] } else { level }).or_default().push(job);
    }
    stages.into_values().collect()
}
