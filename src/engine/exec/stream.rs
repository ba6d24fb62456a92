//! A function that walks once along its series, on inputs that are stored step by step. Nothing is rechunked: the steps
//! go through it in pieces, and each cell carries its variables from one piece to the next.
//!
//! To later steps it is a source. A reader that has to wait for a piece works towards it: it fetches the next inputs, or
//! takes a share of the cells through them. So it waits only for work that another thread has in hand.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::ahead::{ReadAhead, Wanted};
use super::demand::{Demands, Extent};
use super::job::most_cells;
use crate::array::index::{Index, cells, operand_window, places_in, shape_of, size_of_window, whole};
use crate::array::{BLOCK_CELLS, DType, Grain, Shelf, Tiling, Values};
use crate::base::context::room_for;
use crate::base::lease::Purpose;
use crate::base::{Error, Result, budget, memory, pool};
use crate::lanes::{Argument, MOST_LANES, Part, Recurrence, Share};
use crate::plan::steps::Apply;
use crate::plan::{CellSource, Layout, Plan, StoredChunk};

/// About the cells of one input in a piece.
const PIECE_CELLS: usize = 4 * BLOCK_CELLS;
/// Pieces that have been read stay this long, for a reader that looks a few steps back.
const TRAILING_PIECES: usize = 2;
/// Fewer pieces than this save nothing.
const LEAST_PIECES: usize = 4;

pub type Fetch = fn(Vec<(&Plan, Vec<Index>)>) -> Result<Vec<Values>>;

pub struct Stream {
    apply: Apply,
    recurrence: Recurrence,
    /// The step that it stands for.
    plan: Plan,
    fetch: Fetch,
    /// The cells that it is for. The first axis, which is that of the steps, has one position.
    calls: Vec<Index>,
    /// Of steps and cells: the pieces, and the shares.
    tiling: Tiling,
    /// For each part of the result, the steps that will be read, ascending. No others are kept.
    wanted: Mutex<Vec<Index>>,
    run: Mutex<Option<Arc<Run>>>,
}

/// One walk from the first step on.
struct Run {
    board: Mutex<Board>,
    changed: Condvar,
    shelves: Vec<Shelf>,
    ahead: ReadAhead,
    /// After a reader has come back for what was dropped.
    keeps_all: bool,
}

#[derive(Default)]
struct Board {
    /// Those that some share has yet to go through. One that is being fetched is empty.
    inputs: BTreeMap<usize, Option<Arc<Vec<Argument>>>>,
    fetched: usize,
    /// Each with its next piece. One that a thread has in hand is empty.
    shares: Vec<(usize, Option<Share>)>,
    /// For each part: by piece the cells that have been read, and the first piece that has not been dropped.
    read: Vec<(BTreeMap<usize, usize>, usize)>,
    /// The first piece of each read that is under way.
    pinned: Vec<usize>,
    failure: Option<Error>,
}

impl Board {
    /// The pieces that every share has gone through.
    fn done(&self) -> usize {
        self.shares.iter().map(|(next, _)| *next).min().unwrap_or(0)
    }
}

impl Stream {
    /// There is none if the function is no recurrence, or if its pieces or its variables would not fit.
    pub fn new(plan: &Plan, apply: &Apply, window: &[Index], fetch: Fetch) -> Option<Arc<Self>> {
        let inputs: Vec<&Layout> = plan.inputs().iter().map(Plan::layout).collect();
        let recurrence = apply.recurrence()?;
        let joint = Layout::joint(&inputs, DType::F64);
        let calls = apply.calls(window);
        let lanes = size_of_window(&calls);
        let len = joint.shape[0];
        // Each thread has a piece of the inputs in hand, and two more wait.
        let series = inputs.iter().filter(|input| input.shape[0] > 1).count().max(1);
        let room = most_cells() / ((pool::threads() + 2) * series);
        // Results wait in a few pieces too.
        let results = room_for(Purpose::Fetched)
            / (size_of::<f64>() * apply.parts().len() * 4 * (pool::threads() + TRAILING_PIECES));
        let pieces = joint.grain[0].coarsened(len, (PIECE_CELLS.min(room).min(results) / lanes).max(8 * joint.halo[0]));
        let state_bytes = recurrence.state * lanes * size_of::<f64>();
        let is_cut_well = pieces.count(len) >= LEAST_PIECES && pieces.longest(len) * lanes <= 2 * room;
        if !is_cut_well || state_bytes > room_for(Purpose::Work) / 4 {
            return None;
        }
        let share = lanes.div_ceil(2 * pool::threads()).next_multiple_of(MOST_LANES);
        let tiling = Tiling::new(&[len, lanes], vec![pieces, Grain::Every(share)]);
        let wanted = vec![Index::all(0); apply.parts().len()].into();
        Some(Arc::new(Self {
            apply: apply.clone(),
            recurrence,
            plan: plan.clone(),
            fetch,
            calls,
            tiling,
            wanted,
            run: None.into(),
        }))
    }

    /// Whether `window` of `apply` on `inputs` is a part of the same result.
    pub fn serves(&self, apply: &Apply, inputs: &[Plan], window: &[Index]) -> bool {
        let has_same_inputs = self.plan.inputs().iter().map(Plan::digest).eq(inputs.iter().map(Plan::digest));
        has_same_inputs && self.apply.shares_calls(&self.calls, apply, window)
    }

    /// What takes the place of `plan`, of which `window` is wanted.
    pub fn source(self: &Arc<Self>, plan: &Plan, apply: &Apply, window: &[Index]) -> Plan {
        self.wanted.lock()[apply.part()] = window[0].clone();
        let mut layout = Layout::free(plan.shape(), plan.dtype());
        layout.grain = plan.shape().iter().map(|&len| Grain::Every(len)).collect();
        layout.grain[0] = self.pieces_of(&apply.parts()[apply.part()]);
        let label = plan.lineage() + " (streamed)";
        Plan::source(
            layout,
            Arc::new(Streamed { stream: self.clone(), part: apply.part(), label, is_counted: false.into() }),
        )
    }

    fn pieces_of(&self, part: &Part) -> Grain {
        if part.is_scalar() { Grain::FREE } else { self.tiling.grains()[0].clone() }
    }

    fn steps(&self, piece: usize) -> Range<usize> {
        self.tiling.grains()[0].piece(piece, self.tiling.shape()[0])
    }

    fn wanted_among(&self, part: usize, steps: &Range<usize>) -> usize {
        let wanted = &self.wanted.lock()[part];
        wanted.count_below(steps.end) - wanted.count_below(steps.start)
    }

    fn windows(&self, steps: Range<usize>) -> Vec<(&Plan, Vec<Index>)> {
        let mut window = self.calls.clone();
        window[0] = Index::Span(steps);
        self.plan.inputs().iter().map(|input| (input, operand_window(input.shape(), &window))).collect()
    }

    fn start(&self, keeps_all: bool) -> Arc<Run> {
        let [pieces, shares] = [0, 1].map(|axis| self.tiling.counts()[axis]);
        let lanes = self.tiling.shape()[1];
        let share = |nth| (0, Some(Share::new(self.tiling.grains()[1].piece(nth, lanes))));
        let shelf = |part: &Part| {
            let tiling =
                Tiling::new(&[cells(&part.lens), lanes], vec![self.pieces_of(part), self.tiling.grains()[1].clone()]);
            Shelf::new(whole(tiling.shape()), tiling, part.dtype).passing(!keeps_all)
        };
        let read = vec![Default::default(); self.apply.parts().len()];
        Arc::new(Run {
            board: Mutex::new(Board { shares: (0..shares).map(share).collect(), read, ..Board::default() }),
            changed: Condvar::new(),
            shelves: self.apply.parts().iter().map(shelf).collect(),
            ahead: ReadAhead::new(pieces, self.steps(0).len() * lanes * self.plan.inputs().len()),
            keeps_all,
        })
    }

    /// A run that has not dropped the piece `first` of `part`, and now will not.
    fn pinned(&self, part: usize, first: usize) -> Arc<Run> {
        let mut current = self.run.lock();
        loop {
            let run = current.get_or_insert_with(|| self.start(false)).clone();
            let mut board = run.board.lock();
            if first >= board.read[part].1 {
                board.pinned.push(first);
                drop(board);
                return run;
            }
            *current = Some(self.start(true));
        }
    }

    /// Works until `wanted` pieces are done.
    fn drive(&self, run: &Run, wanted: usize) -> Result<()> {
        let mut board = run.board.lock();
        loop {
            budget::checkpoint()?;
            board.failure.clone().map_or(Ok(()), Err)?;
            let done = board.done();
            if done >= wanted {
                return Ok(());
            }
            let is_ready = |piece: &usize| board.inputs.get(piece).is_some_and(Option::is_some);
            let idle = board.shares.iter().enumerate().filter(|(_, (next, share))| share.is_some() && is_ready(next));
            let outcome = match idle.min_by_key(|(_, (next, _))| *next).map(|(nth, _)| nth) {
                Some(nth) => memory::uncounted(|| self.advance(run, &mut board, nth)),
                None if board.fetched < self.tiling.counts()[0].min(done + pool::threads() + 1) => {
                    memory::uncounted(|| self.fetch_next(run, &mut board))
                }
                None => {
                    run.changed.wait_for(&mut board, Duration::from_millis(20));
                    continue;
                }
            };
            board.failure = board.failure.take().or(outcome.err().map(|error| self.plan.blame(error)));
            run.changed.notify_all();
        }
    }

    fn fetch_next(&self, run: &Run, board: &mut MutexGuard<Board>) -> Result<()> {
        let piece = board.fetched;
        board.fetched += 1;
        board.inputs.insert(piece, None);
        let fetch = || {
            let mut wanted = Wanted::default();
            for (input, window) in run.ahead.due_at(piece).flat_map(|later| self.windows(self.steps(later))) {
                wanted.add(input, &window);
            }
            wanted.request();
            let given = pool::on_this_thread(|| (self.fetch)(self.windows(self.steps(piece))))?;
            Ok::<_, Error>(self.apply.call().arguments(&self.calls, self.steps(piece).len(), &given))
        };
        let arguments = MutexGuard::unlocked(board, fetch)?;
        board.inputs.insert(piece, Some(arguments.into()));
        Ok(())
    }

    /// Takes the share `nth` through its next piece.
    fn advance(&self, run: &Run, board: &mut MutexGuard<Board>, nth: usize) -> Result<()> {
        let piece = board.shares[nth].0;
        let (Some(arguments), Some(mut share)) = (board.inputs[&piece].clone(), board.shares[nth].1.take()) else {
            return Ok(());
        };
        let advance = || {
            let tile = self.tiling.block(piece * self.tiling.counts()[1] + nth);
            let results =
                self.apply.advance(&mut share, &self.recurrence, &self.calls, self.steps(piece), &arguments)?;
            for (part, values) in results.into_iter().enumerate() {
                let steps = if self.apply.parts()[part].is_scalar() { 0..1 } else { self.steps(piece) };
                if let Some(values) = values.filter(|_| self.wanted_among(part, &steps) > 0) {
                    run.shelves[part].put(&[Index::Span(steps), tile[1].clone()], values)?;
                }
            }
            Ok(())
        };
        MutexGuard::unlocked(board, || pool::guarded(advance))?;
        board.shares[nth] = (piece + 1, Some(share));
        let done = board.done();
        board.inputs.retain(|piece, _| *piece >= done);
        Ok(())
    }

    /// Ends a read of `steps`, in `lanes` cells, and drops the pieces that nobody needs any more.
    fn unpin(&self, run: &Run, streamed: &Streamed, steps: &Index, lanes: usize) {
        let pieces = &self.tiling.grains()[0];
        let mut board = run.board.lock();
        let Board { pinned, read, .. } = &mut *board;
        let own = pinned.iter().position(|piece| *piece == streamed.first_piece(steps));
        own.map(|nth| pinned.swap_remove(nth));
        let (counts, kept_from) = &mut read[streamed.part];
        steps.iter().for_each(|step| *counts.entry(pieces.piece_at(step)).or_default() += lanes);
        let latest = counts.last_key_value().map_or(0, |(piece, _)| *piece).saturating_sub(TRAILING_PIECES);
        let limit = if run.keeps_all { 0 } else { pinned.iter().copied().fold(latest, usize::min) };
        while *kept_from < limit {
            let own = self.steps(*kept_from);
            let wanted = self.wanted_among(streamed.part, &own) * self.tiling.shape()[1];
            if counts.get(kept_from).copied().unwrap_or(0) < wanted {
                break;
            }
            counts.remove(kept_from);
            let tiles = [Index::Span(own), Index::all(self.tiling.shape()[1])];
            memory::uncounted(|| run.shelves[streamed.part].forget(&tiles));
            *kept_from += 1;
        }
    }
}

/// One part of a stream's result.
struct Streamed {
    stream: Arc<Stream>,
    part: usize,
    label: String,
    /// Whether the steps before the first have been counted among the chunks that are read.
    is_counted: AtomicBool,
}

impl Streamed {
    fn is_scalar(&self) -> bool {
        self.stream.apply.parts()[self.part].is_scalar()
    }

    fn first_piece(&self, steps: &Index) -> usize {
        self.stream.tiling.grains()[0].piece_at(steps.iter().min().unwrap_or(0))
    }

    /// How many steps the function must have gone through for `steps`.
    fn reach(&self, steps: &Index) -> usize {
        if self.is_scalar() { self.stream.tiling.shape()[0] } else { steps.iter().max().map_or(0, |last| last + 1) }
    }
}

impl CellSource for Streamed {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let stream = &self.stream;
        let steps = &window[0];
        let run = stream.pinned(self.part, self.first_piece(steps));
        let pieces = stream.tiling.grains()[0].piece_at(self.reach(steps) - 1) + 1;
        pool::ordered(pool::threads(), 1, |_| stream.drive(&run, pieces), |_, ()| Ok(()))?;
        let mut picks = places_in(&stream.calls[1..], &window[1..]);
        let lanes = stream.tiling.shape()[1];
        let all = run.shelves[self.part].get(&[steps.clone(), Index::all(lanes)]);
        stream.unpin(&run, self, steps, size_of_window(&picks));
        let mut shape = shape_of(&stream.calls);
        shape[0] = steps.len();
        picks.insert(0, Index::all(steps.len()));
        Ok(all?.reshaped(&shape).take(&picks))
    }

    fn label(&self) -> String {
        self.label.clone()
    }

    fn family(&self) -> Option<usize> {
        Some(Arc::as_ptr(&self.stream).addr())
    }

    fn chunks(&self, window: &[Index]) -> Result<Vec<StoredChunk>> {
        let is_first = !self.is_counted.swap(true, Ordering::Relaxed);
        let start = if is_first {
            0
        } else if self.is_scalar() {
            self.reach(&window[0])
        } else {
            window[0].get(0)
        };
        let demands = Demands::trace(self.stream.windows(start..self.reach(&window[0])), Extent::Sources);
        Ok(demands.chunks()?.into_iter().collect())
    }
}
