//! The one parallel loop. Results arrive in order, so that no result depends on the number of threads, and an item
//! starts only when the memory pool has room for it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use parking_lot::Mutex;

use super::context::{Context, STACK_BYTES};
use super::lease::{Lease, Purpose};
use super::memory::Handover;
use super::{Error, Result, budget, error};

/// What an item that computes is taken to need, until one has finished and shown it.
const FIRST_GUESS: usize = 32 << 20;

/// Results that wait for their turn keep the workers busy, but more than one each is not worth more than this.
const MOST_WAITING_BYTES: usize = 16 << 20;

/// The current context's number of workers.
pub fn threads() -> usize {
    Context::with(Context::threads)
}

/// Does `work` on a thread with the stack that scripts need.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let context = Context::current();
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || context.enter(work))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

thread_local! {
    static STAYS_HERE: Cell<bool> = const { Cell::new(false) };
}

/// Does `work` without the workers: for a caller that holds a lock which they may be waiting for.
pub fn on_this_thread<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let before = STAYS_HERE.replace(true);
    let result = guarded(work);
    STAYS_HERE.set(before);
    result
}

/// Turns a panic in `work` into an error, so that one bad call does not end the process.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(error!("internal error: {}", text.unwrap_or("a panic")))
    })
}

/// For another crate's parser, which may panic on damaged bytes. That is then said in an error, and nowhere else.
pub fn distrusting<T>(parse: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static QUIETENED: Once = Once::new();
    QUIETENED.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !IS_EXPECTED.get() {
                usual(panic)
            }
        }));
    });
    let before = IS_EXPECTED.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(parse));
    IS_EXPECTED.set(before);
    outcome.unwrap_or_else(|_| Err(error!("it is damaged, and cannot be parsed").help("restore it from a copy")))
}

/// An item's number, its result, and the memory that it took.
type Finished<T> = (usize, (Result<T>, Handover));

/// Decides how many items may be under way, from what the finished ones have taken.
struct Admission {
    lease: Lease,
    /// What the pool could give if this loop's caller held nothing.
    leasable: usize,
    /// The items that run at once, and those that may be started and not yet taken.
    lanes: usize,
    most: usize,
    /// What an item is taken to need until one has finished, and what it needs at least.
    guess: usize,
    least: usize,
    /// The most that any item has held while it ran, and the most that any has left for its result.
    peak: Option<usize>,
    result: usize,
}

impl Admission {
    fn new(lanes: usize, most: usize, guess: usize) -> Self {
        let context = Context::current();
        let leasable = context.memory().leasable();
        // A guess must not take the caches' share.
        let guess = guess.min(context.memory().room_for(Purpose::Work));
        Self { lease: context.lease(Purpose::Work), leasable, lanes, most, guess, least: 0, peak: None, result: 0 }
    }

    fn learn(&mut self, memory: &Handover) {
        self.peak = self.peak.max(Some(memory.peak));
        self.result = self.result.max(memory.left());
    }

    /// Whether one more may join those that are `under_way`. The first always may.
    fn admits(&mut self, under_way: usize) -> bool {
        let running = self.lanes.min(under_way + 1);
        let waiting = under_way + 1 - running;
        let each = self.peak.unwrap_or(self.guess).max(self.least).min(self.leasable);
        let bytes = running * each + waiting * self.result;
        if under_way == 0 {
            self.lease.resize(bytes);
            return true;
        }
        let is_far_ahead = waiting > self.lanes && (self.peak.is_none() || waiting * self.result > MOST_WAITING_BYTES);
        under_way < self.most
            && !is_far_ahead
            && bytes + budget::held() <= self.leasable
            && self.lease.try_resize(bytes)
    }

    /// Has `start` begin each of `count` items in its turn, and gives `take` the results in order.
    fn drive<T>(
        mut self,
        count: usize,
        mut start: impl FnMut(usize) -> Result<()>,
        results: &mpsc::Receiver<Finished<T>>,
        mut take: impl FnMut(usize, T) -> Result<()>,
    ) -> Result<()> {
        let mut started = 0;
        let mut finished = BTreeMap::new();
        for next in 0..count {
            let (result, memory): (Result<T>, Handover) = loop {
                while started < count && self.admits(started - next) {
                    start(started)?;
                    started += 1;
                }
                if let Some(outcome) = finished.remove(&next) {
                    break outcome;
                }
                let (index, outcome) = results.recv().map_err(Error::new)?;
                self.learn(&outcome.1);
                finished.insert(index, outcome);
            };
            memory.accept();
            take(next, result?)?;
        }
        Ok(())
    }
}

/// Runs `work(0..count)` on the workers, and gives each result to `take`, in order, on this thread.
///
/// At most `ahead` results per worker are started and not yet taken. The first error in order ends the loop. Inside a
/// worker the loop is sequential: a worker never waits for another, so it is safe to hold a lock across a call.
pub fn ordered<T: Send>(
    count: usize,
    ahead: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
    take: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    ordered_sized(count, ahead, None, work, take)
}

/// The same, for items that are known to need `bytes_each`, even if the first ones take less.
pub fn ordered_sized<T: Send>(
    count: usize,
    ahead: usize,
    bytes_each: Option<usize>,
    work: impl Fn(usize) -> Result<T> + Sync,
    mut take: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    let work = |index| budget::checkpoint().and_then(|()| work(index));
    if count < 2 || stays_here()? {
        return (0..count).try_for_each(|index| take(index, work(index)?));
    }
    let context = Context::current();
    let budget = budget::Shared::current();
    let abandoned = AtomicBool::new(false);
    let (sender, results) = mpsc::channel();
    let run = |index| {
        if !abandoned.load(Ordering::Relaxed) {
            // The receiver outlives the scope, so this cannot fail.
            drop(sender.send((index, Handover::of(|| budget.spend(|| guarded(|| work(index)))))));
        }
    };
    context.workers()?.in_place_scope_fifo(|scope| {
        let run = &run;
        let start = |index| {
            scope.spawn_fifo(move |_| run(index));
            Ok(())
        };
        let mut admission = Admission::new(context.threads(), ahead * context.threads(), FIRST_GUESS);
        admission.least = bytes_each.unwrap_or(0);
        let outcome = admission.drive(count, start, &results, take);
        abandoned.store(true, Ordering::Relaxed);
        outcome
    })
}

/// Whether a loop that starts now is done by this thread alone.
pub fn stays_here() -> Result<bool> {
    let is_own_worker = |context: &Context| context.workers().map(|own| own.current_thread_index().is_some());
    Ok(STAYS_HERE.get() || rayon::current_thread_index().is_some() && Context::with(is_own_worker)?)
}

/// Like [`ordered`], for work that mostly waits on a network: up to `width` threads of its own each take the next
/// index, and at most `width` results are started and not yet taken.
pub fn ordered_waiting<T: Send>(
    count: usize,
    width: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
    mut take: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    let work = |index| budget::checkpoint().and_then(|()| guarded(|| work(index)));
    if count < 2 || width < 2 {
        return (0..count).try_for_each(|index| take(index, work(index)?));
    }
    let budget = budget::Shared::current();
    let (orders, queue) = mpsc::channel();
    let queue = Mutex::new(queue);
    let (sender, results) = mpsc::channel();
    let serve = || {
        let next = || queue.lock().recv().ok();
        while let Some(index) = next() {
            drop(sender.send((index, Handover::of(|| budget.spend(|| work(index))))));
        }
    };
    std::thread::scope(|scope| {
        // Leaving this scope drops the sender of orders, which ends the threads.
        let orders: mpsc::Sender<usize> = orders;
        let start = |index| {
            if index < width {
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, serve)?;
            }
            orders.send(index).map_err(Error::new)
        };
        // Waiting for a first result would cost a round trip, so callers with large items choose a small width.
        Admission::new(width, width, 0).drive(count, start, &results, take)
    })
}

/// Like [`map`], for work that mostly waits on a network.
pub fn map_waiting<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> Result<T> + Sync) -> Result<Vec<T>> {
    let mut results = Vec::with_capacity(items.len());
    let keep = |_, result| {
        results.push(result);
        Ok(())
    };
    ordered_waiting(items.len(), 32, |index| work(&items[index]), keep)?;
    Ok(results)
}

/// `work` on each of `items`, in parallel, with the results in order.
pub fn map<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> Result<T> + Sync) -> Result<Vec<T>> {
    let mut results = Vec::with_capacity(items.len());
    let keep = |_, result| {
        results.push(result);
        Ok(())
    };
    ordered(items.len(), 64, |index| work(&items[index]), keep)?;
    Ok(results)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    /// The most items of 8 MB that 16 threads have in hand at once.
    fn widest_under(memory: usize) -> usize {
        let running = AtomicUsize::new(0);
        let work = |_: &usize| {
            let at_once = running.fetch_add(1, Ordering::SeqCst) + 1;
            let held = std::hint::black_box(vec![0u8; 8 << 20]);
            std::thread::sleep(std::time::Duration::from_millis(20));
            drop(held);
            running.fetch_sub(1, Ordering::SeqCst);
            Ok(at_once)
        };
        let widths = Context::new(Some(16), Some(memory)).enter(|| map(&[0; 32], work));
        widths.unwrap().into_iter().max().unwrap()
    }

    #[test]
    fn no_more_items_start_than_memory_allows() {
        assert!(widest_under(64 << 20) <= 4);
        assert!(widest_under(4 << 30) > 4);
    }

    #[test]
    fn an_interruption_stops_only_its_own_context() {
        let stopped = Context::new(Some(2), None);
        stopped.interrupt(true);
        let double = || map(&[1, 2, 3], |number| Ok(2 * number));

        assert_eq!(stopped.enter(double).unwrap_err().to_string(), "interrupted");
        assert_eq!(Context::new(Some(2), None).enter(double).unwrap(), [2, 4, 6]);
    }
}
