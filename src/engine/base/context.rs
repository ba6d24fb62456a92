//! What running work shares: threads, the memory pool, caches and cancellation.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::lease::{Lease, MemoryPool, Purpose};
use super::{Error, Result, error};

/// Scripts recurse on the native stack; the sandbox's depth limits are sized for this.
pub const STACK_BYTES: usize = 64 << 20;

const USUAL_MEMORY: usize = 4 << 30;

/// Threads, memory, caches and cancellation. Work that is done inside [`Context::enter`] uses these and no others.
/// Any other work uses one that the process shares, with a thread for each core and 4 GB. Clones share everything.
#[derive(Clone)]
pub struct Context(Arc<Call>);

/// A command is one call. A program that hosts rhain, as Python does, makes many, which may share their resources.
struct Call {
    resources: Arc<Resources>,
    interrupted: AtomicBool,
    audience: Option<Audience>,
    state: ByType,
}

/// Gets what a call would show on a terminal.
pub struct Audience {
    pub hear: Box<dyn Fn(Message) + Send + Sync>,
    pub sees_pictures: bool,
}

pub enum Message {
    /// A line for stdout.
    Printed(String),
    /// A line for stderr.
    Logged(String),
    Warning(String),
    Png(Vec<u8>),
}

/// One value of each type, which is made when it is first asked for.
#[derive(Default)]
struct ByType(Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>);

impl ByType {
    fn get<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut all = self.0.lock();
        let found = all.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        found.clone().downcast().expect("a value is filed under its own type")
    }
}

struct Resources {
    threads: OnceLock<usize>,
    workers: OnceLock<Result<ThreadPool>>,
    memory: Arc<MemoryPool>,
    caches: ByType,
}

/// For threads that have entered none, such as those of a server.
static FALLBACK: OnceLock<Context> = OnceLock::new();

thread_local! {
    static ENTERED: RefCell<Option<Context>> = const { RefCell::new(None) };
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Context {
    /// `memory` is in bytes. The defaults are a thread for each core, and 4 GB.
    pub fn new(threads: Option<usize>, memory: Option<usize>) -> Self {
        let resources = Resources {
            threads: threads.map_or_else(OnceLock::new, |threads| threads.max(1).into()),
            workers: OnceLock::new(),
            memory: MemoryPool::new(memory.unwrap_or(USUAL_MEMORY)),
            caches: ByType::default(),
        };
        Self::with_resources(resources.into(), None)
    }

    fn with_resources(resources: Arc<Resources>, audience: Option<Audience>) -> Self {
        Self(Arc::new(Call { resources, interrupted: AtomicBool::new(false), audience, state: ByType::default() }))
    }

    /// Does `work` on this thread, with this context's resources.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Context>);
        impl Drop for Restore {
            fn drop(&mut self) {
                ENTERED.set(self.0.take());
            }
        }
        let _outer = Restore(ENTERED.replace(Some(self.clone())));
        work()
    }

    /// Asks all of its work to stop, or with `false` lets new work start. Gives the state before.
    pub fn interrupt(&self, stop: bool) -> bool {
        self.0.interrupted.swap(stop, Ordering::Relaxed)
    }
}

#[doc(hidden)]
impl Context {
    pub fn current() -> Self {
        Self::with(Self::clone)
    }

    /// Lends the current context, for loops in which a clone would cost too much.
    pub fn with<T>(look: impl FnOnce(&Self) -> T) -> T {
        ENTERED.with_borrow(|entered| match entered {
            Some(context) => look(context),
            None => look(FALLBACK.get_or_init(|| Self::new(None, None))),
        })
    }

    /// Makes this the context of threads that have entered none. It has no effect once work has started.
    pub fn install(self) {
        FALLBACK.get_or_init(|| self);
    }

    /// Sets the number of threads, unless one was given or work has started.
    pub fn prefer_threads(&self, threads: usize) {
        self.0.resources.threads.get_or_init(|| threads);
    }

    pub fn threads(&self) -> usize {
        *self.0.resources.threads.get_or_init(cores)
    }

    pub(super) fn workers(&self) -> Result<&ThreadPool> {
        let start = || {
            let builder = ThreadPoolBuilder::new().num_threads(self.threads()).stack_size(STACK_BYTES);
            builder.build().map_err(|cause| error!("cannot start the workers: {cause}"))
        };
        self.0.resources.workers.get_or_init(start).as_ref().map_err(Error::clone)
    }

    pub fn memory(&self) -> &MemoryPool {
        &self.0.resources.memory
    }

    /// A claim on the memory pool, which starts empty.
    pub fn lease(&self, purpose: Purpose) -> Lease {
        Lease::new(self.0.resources.memory.clone(), purpose)
    }

    pub fn is_interrupted(&self) -> bool {
        self.0.interrupted.load(Ordering::Relaxed)
    }

    /// The one `T` of all calls that share these resources.
    pub fn cache<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        self.0.resources.caches.get()
    }

    /// A new call on the same threads, memory and caches. It is interrupted on its own.
    pub fn call(&self, audience: Audience) -> Self {
        Self::with_resources(self.0.resources.clone(), Some(audience))
    }

    /// This call's one `T`.
    pub fn of_call<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        self.0.state.get()
    }

    pub fn audience(&self) -> Option<&Audience> {
        self.0.audience.as_ref()
    }
}

/// The bytes that the current context should stay within: `--memory`. No single thing may be larger.
pub fn memory_limit() -> usize {
    Context::with(|context| context.memory().limit())
}

/// The most bytes that the current context gives to `purpose`.
pub fn room_for(purpose: Purpose) -> usize {
    Context::with(|context| context.memory().room_for(purpose))
}
