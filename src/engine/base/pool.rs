//! The worker pool, and the one parallel loop. Results arrive in order, so that no result depends
//! on the number of threads.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, mpsc};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::memory::Handover;
use super::{Error, Result, budget, error};

/// Scripts recurse on the native stack; the sandbox's depth limits are sized for this.
pub const STACK_BYTES: usize = 64 << 20;

static THREADS: OnceLock<usize> = OnceLock::new();

/// Sets the number of workers: `--threads`. It has no effect once work has started.
pub fn set_threads(threads: usize) {
    THREADS.get_or_init(|| threads.max(1));
}

pub fn threads() -> usize {
    *THREADS.get_or_init(cores)
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn pool() -> Result<&'static ThreadPool> {
    static POOL: OnceLock<Result<ThreadPool>> = OnceLock::new();
    let build = || ThreadPoolBuilder::new().num_threads(threads()).stack_size(STACK_BYTES).build();
    let started = POOL.get_or_init(|| build().map_err(|cause| error!("cannot start the workers: {cause}")));
    started.as_ref().map_err(Error::clone)
}

/// Does `work` on a thread with the stack that scripts need.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Turns a panic in `work` into an error, so that one bad call does not end the process.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(error!("internal error: {}", text.unwrap_or("a panic")))
    })
}

/// Runs `work(0..count)` on the workers, and gives each result to `take`, in order, on this thread.
///
/// At most `ahead` results per worker are started and not yet taken, which bounds memory. The first
/// error in order ends the loop. Inside a worker the loop is sequential: a worker never waits for
/// another, so it is safe to hold a lock across a call.
pub fn ordered<T: Send>(
    count: usize,
    ahead: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
    mut take: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    let work = |index| budget::checkpoint().and_then(|()| work(index));
    if count < 2 || pool()?.current_thread_index().is_some() {
        return (0..count).try_for_each(|index| take(index, work(index)?));
    }
    let (budget, abandoned) = (budget::Shared::current(), AtomicBool::new(false));
    let (sender, receiver) = mpsc::channel();
    pool()?.in_place_scope_fifo(|scope| {
        let (work, budget, abandoned, sender) = (&work, &budget, &abandoned, &sender);
        let (mut started, mut finished) = (0, BTreeMap::new());
        let outcome = (0..count).try_for_each(|next| {
            let until = count.min(next + ahead * threads());
            for index in std::mem::replace(&mut started, until)..until {
                scope.spawn_fifo(move |_| {
                    if !abandoned.load(Ordering::Relaxed) {
                        // The receiver outlives the scope, so this cannot fail.
                        drop(sender.send((index, Handover::of(|| budget.spend(|| guarded(|| work(index)))))));
                    }
                });
            }
            loop {
                if let Some((result, memory)) = finished.remove(&next) {
                    Handover::accept(memory);
                    return take(next, result?);
                }
                finished.extend(receiver.recv());
            }
        });
        abandoned.store(true, Ordering::Relaxed);
        outcome
    })
}

/// Like [`ordered`], for work that mostly waits on a network: `width` threads of its own each take
/// the next index, and at most `width` results are started and not yet taken.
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
    let (budget, (orders, queue), (sender, results)) = (budget::Shared::current(), mpsc::channel(), mpsc::channel());
    let queue = parking_lot::Mutex::new(queue);
    std::thread::scope(|scope| {
        // Leaving this scope drops the sender of orders, which ends the threads.
        let orders: mpsc::Sender<usize> = orders;
        for index in 0..count.min(width) {
            let serve = || {
                let next = || queue.lock().recv().ok();
                while let Some(index) = next() {
                    drop(sender.send((index, Handover::of(|| budget.spend(|| work(index))))));
                }
            };
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, serve)?;
            orders.send(index).map_err(Error::new)?;
        }
        let mut finished = BTreeMap::new();
        (0..count).try_for_each(|next| {
            while !finished.contains_key(&next) {
                finished.extend(results.recv());
            }
            if let Some((result, memory)) = finished.remove(&next) {
                Handover::accept(memory);
                take(next, result?)?;
            }
            if next + width < count { orders.send(next + width).map_err(Error::new) } else { Ok(()) }
        })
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
