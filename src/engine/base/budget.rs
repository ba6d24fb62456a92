//! Budgets of time and memory, and cancellation. Scripts and native loops poll [`checkpoint`].

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::context::{Context, memory_limit};
use super::memory::{self, Bytes};
use super::{Error, ErrorKind, Result, error};

const RUN_TIME_FLAG: &str = "--timeout";

/// What a piece of work may spend, and the flags with which the user allows more.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Option<Duration>,
    pub memory: usize,
    pub time_flag: &'static str,
    pub memory_flag: &'static str,
}

impl Limits {
    /// The default for one call of a hook.
    pub fn hook() -> Self {
        Self {
            time: Some(Duration::from_secs(10)),
            memory: memory_limit().min(512 << 20),
            time_flag: "--hook-timeout",
            memory_flag: "--hook-memory",
        }
    }

    /// The same with 30 times the time, for work that waits on files or servers.
    pub fn patient(self) -> Self {
        Self { time: self.time.map(|time| time.saturating_mul(30)), ..self }
    }

    /// The limits of a whole run.
    pub fn run(time: Option<Duration>) -> Self {
        Self { time, memory: memory_limit(), time_flag: RUN_TIME_FLAG, memory_flag: "--memory" }
    }
}

#[derive(Debug)]
struct Budget {
    limits: Limits,
    deadline: Option<Instant>,
    /// While it waits for other machines, and for how long it has.
    is_paused: AtomicBool,
    waited: Mutex<Duration>,
    outer: Option<Arc<Budget>>,
    /// Whether Ctrl-C waits for it.
    shielded: bool,
    /// Once set it stays, so that a script's `try` cannot carry on.
    spent: OnceLock<Error>,
}

impl Budget {
    fn new(limits: Limits, outer: Option<Arc<Self>>) -> Self {
        let deadline = limits.time.and_then(|time| Instant::now().checked_add(time));
        let (is_paused, waited) = Default::default();
        Self { limits, deadline, is_paused, waited, outer, shielded: false, spent: OnceLock::new() }
    }

    fn stop(&self, error: Error) -> Error {
        self.spent.get_or_init(|| error.of_kind(ErrorKind::Stopped)).clone()
    }

    fn check_time(&self) -> Result<()> {
        if let Some(error) = self.spent.get() {
            return Err(error.clone());
        }
        if let (Some(deadline), Some(time)) = (self.deadline, self.limits.time)
            && Instant::now() >= deadline
            && !self.is_paused.load(Ordering::Relaxed)
            && deadline.elapsed() >= *self.waited.lock()
        {
            let help = format!("allow more with {}", self.limits.time_flag);
            return Err(self.stop(error!("stopped at the time limit of {time:?}").help(help)));
        }
        self.outer.as_ref().map_or(Ok(()), |outer| outer.check_time())
    }
}

/// A budget as one thread spends it.
#[derive(Clone, Debug)]
struct Account {
    budget: Arc<Budget>,
    held_at_start: isize,
}

impl Account {
    fn held(&self) -> usize {
        memory::held().wrapping_sub(self.held_at_start).max(0) as usize
    }

    fn check_memory(&self, wanted: usize) -> Result<()> {
        let Limits { memory, memory_flag, .. } = self.budget.limits;
        if self.held().saturating_add(wanted) <= memory {
            return Ok(());
        }
        let error = match wanted {
            0 => error!("stopped at the memory limit of {}", Bytes(memory)),
            _ => error!("{} more would pass the memory limit of {}", Bytes(wanted), Bytes(memory)),
        };
        Err(self.budget.stop(error.help(format_args!("work on less at a time, or allow more with {memory_flag}"))))
    }
}

thread_local! {
    static ACCOUNT: RefCell<Option<Account>> = const { RefCell::new(None) };
}

/// Fails if the user has interrupted or the time is up.
pub fn checkpoint() -> Result<()> {
    let is_shielded = || ACCOUNT.with_borrow(|account| account.as_ref().is_some_and(|account| account.budget.shielded));
    if Context::with(Context::is_interrupted) && !is_shielded() {
        return Err(error!("interrupted").of_kind(ErrorKind::Stopped));
    }
    ACCOUNT.with_borrow(|account| account.as_ref().map_or(Ok(()), |account| account.budget.check_time()))
}

/// The bytes that this thread holds under its budget.
pub(super) fn held() -> usize {
    ACCOUNT.with_borrow(|account| account.as_ref().map_or(0, Account::held))
}

/// The bytes that this thread may still take.
pub fn room() -> usize {
    let left = |account: &Account| account.budget.limits.memory.saturating_sub(account.held());
    ACCOUNT.with_borrow(|account| account.as_ref().map_or_else(memory_limit, left))
}

/// Fails if this thread is over its memory budget, or would be with `bytes` more.
/// Call it before an allocation whose size the user controls.
pub fn reserve(bytes: usize) -> Result<()> {
    ACCOUNT.with_borrow(|account| match account {
        Some(account) => account.budget.spent.get().cloned().map_or_else(|| account.check_memory(bytes), Err),
        None => open(Limits::run(None)).check_memory(bytes),
    })
}

/// Does `work` under `limits`, and under the time limit of whatever called it.
pub fn spend<T>(limits: Limits, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let account = open(limits);
    let budget = account.budget.clone();
    let result = with_account(Some(account), work)?;
    budget.spent.get().cloned().map_or(Ok(result), Err)
}

/// Ends the work of the current budget, for a failure in a place that cannot return one.
pub fn stop(error: Error) {
    ACCOUNT.with_borrow(|account| drop(account.as_ref().map(|account| account.budget.stop(error))));
}

/// Waits, and can be stopped while it does.
pub fn sleep(length: Duration) -> Result<()> {
    let start = Instant::now();
    while let Some(left) = length.checked_sub(start.elapsed()) {
        checkpoint()?;
        std::thread::sleep(left.min(Duration::from_millis(20)));
    }
    Ok(())
}

/// Does `work` whatever has run out or been interrupted: for a commit, or for tidying after a failure.
pub fn to_the_end<T>(work: impl FnOnce() -> T) -> T {
    let limits = Limits { memory: usize::MAX, ..Limits::run(None) };
    let budget = Arc::new(Budget { shielded: true, ..Budget::new(limits, None) });
    with_account(Some(Account { budget, held_at_start: memory::held() }), work)
}

/// Does `work`, which waits for other machines. That counts against the time of the whole run, and not against a hook's.
pub fn waiting_for_others<T>(work: impl FnOnce() -> T) -> T {
    let all = std::iter::successors(current(), |budget| budget.outer.clone());
    let paused: Vec<Arc<Budget>> = all.filter(|budget| budget.limits.time_flag != RUN_TIME_FLAG).collect();
    let start = Instant::now();
    paused.iter().for_each(|budget| budget.is_paused.store(true, Ordering::Relaxed));
    let result = work();
    for budget in paused {
        *budget.waited.lock() += start.elapsed();
        budget.is_paused.store(false, Ordering::Relaxed);
    }
    result
}

/// The shortest of the time limits that this thread works under.
pub fn time_limit() -> Option<Duration> {
    std::iter::successors(current(), |budget| budget.outer.clone()).filter_map(|budget| budget.limits.time).min()
}

fn open(limits: Limits) -> Account {
    Account { budget: Arc::new(Budget::new(limits, current())), held_at_start: memory::held() }
}

fn with_account<T>(account: Option<Account>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Account>);
    impl Drop for Restore {
        fn drop(&mut self) {
            ACCOUNT.set(self.0.take());
        }
    }
    let _outer = Restore(ACCOUNT.replace(account));
    work()
}

fn current() -> Option<Arc<Budget>> {
    ACCOUNT.with_borrow(|account| account.as_ref().map(|account| account.budget.clone()))
}

/// The current budget and context, to be carried to another thread.
#[derive(Clone)]
pub struct Shared {
    budget: Option<Arc<Budget>>,
    context: Context,
}

impl Shared {
    pub fn current() -> Self {
        Self { budget: current(), context: Context::current() }
    }

    pub fn spend<T>(&self, work: impl FnOnce() -> T) -> T {
        let account = self.budget.clone().map(|budget| Account { budget, held_at_start: memory::held() });
        self.context.enter(|| with_account(account, work))
    }
}
