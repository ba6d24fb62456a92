//! The engine, with every limit set, and the scripts that it has compiled.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, RecursiveRwLock};
use rhai::packages::{self, Package};
use rhai::{Dynamic, Engine, GlobalRuntimeState, Module, OptimizationLevel};

use super::compile::shortcut;
use super::data::{Grouped, Slice};
use super::function::Topic;
use super::host::Host;
use super::modules::{Bundle, Loader, Resolver};
use super::{guards, library, operators};
use crate::array::time::Time;
use crate::base::budget::{self, Limits};
use crate::base::context::Context;
use crate::base::grants::Grants;
use crate::base::{Error, Result, memory};
use crate::field::{Dataset, Field};
use crate::lanes::faults::DEEPEST_CALLS;

pub const DEEPEST_EXPRESSION: usize = 128;
/// Rhai's parser compares each new variable with all the earlier ones.
pub const MOST_VARIABLES: usize = 20_000;
/// Reading the clock at every operation would double the cost of a loop.
const OPERATIONS_PER_CHECKPOINT: u32 = 32;
/// Memory is checked sooner if it has grown by more than this.
const UNCHECKED_BYTES: isize = 1 << 16;

pub const CONSTANTS: [(&str, f64); 3] = [("PI", std::f64::consts::PI), ("NAN", f64::NAN), ("INF", f64::INFINITY)];

/// What differs from one engine to another.
#[derive(Clone)]
pub struct Setup {
    /// The folders in which modules are looked up, before the standard library.
    pub roots: Vec<PathBuf>,
    /// What else may be imported.
    pub grants: Grants,
    /// Modules that came with the work, in place of any file.
    pub shipped: Option<Bundle>,
    /// Functions beyond the core library.
    pub topics: &'static [&'static Topic],
    /// The budget of each hook call.
    pub hook_limits: Limits,
}

impl Default for Setup {
    fn default() -> Self {
        Self { roots: Vec::new(), grants: Grants::default(), shipped: None, topics: &[], hook_limits: Limits::hook() }
    }
}

/// An engine, and the modules that it can find.
pub struct Scripts {
    /// A lazy field may hold it too, to call a function that could not be compiled.
    pub(super) engine: Arc<RecursiveRwLock<Engine>>,
    pub(super) loader: Arc<Loader>,
    pub(super) hook_limits: Limits,
}

/// Rhai's packages are named one by one: the rest hold a clock, and comparisons that are not IEEE.
static CORE: LazyLock<Arc<Module>> = LazyLock::new(|| {
    let mut module = Module::new();
    packages::LanguageCorePackage::init(&mut module);
    packages::ArithmeticPackage::init(&mut module);
    packages::BasicStringPackage::init(&mut module);
    packages::BasicIteratorPackage::init(&mut module);
    packages::BasicFnPackage::init(&mut module);
    packages::BasicMathPackage::init(&mut module);
    packages::BasicArrayPackage::init(&mut module);
    packages::BasicMapPackage::init(&mut module);
    packages::MoreStringPackage::init(&mut module);
    packages::BitFieldPackage::init(&mut module);
    module.set_custom_type::<Field>("Field").set_custom_type::<Dataset>("Dataset").set_custom_type::<Time>("Time");
    module.set_custom_type::<Grouped>("Grouped").set_custom_type::<Slice>("Slice").set_custom_type::<Error>("Error");
    library::register(&mut module);
    operators::register(&mut module);
    guards::register(&mut module);
    // Otherwise each call of a hook would search Rhai's packages function by function.
    module.register_lazy_functions().build_index();
    module.into()
});

/// Each list of topics is registered once: Python makes an engine for each call.
fn module_of(topics: &'static [&'static Topic]) -> Arc<Module> {
    type Known = Mutex<HashMap<Vec<&'static str>, Arc<Module>>>;
    let register = || {
        let mut module = Module::new();
        topics.iter().flat_map(|topic| topic.functions).for_each(|function| function.register(&mut module));
        module.into()
    };
    let titles = topics.iter().map(|topic| topic.title).collect();
    Context::with(Context::cache::<Known>).lock().entry(titles).or_insert_with(register).clone()
}

impl Scripts {
    pub fn new(setup: Setup) -> Result<Self> {
        let loader = Arc::new(Loader::new(&setup)?);
        let mut engine = Engine::new_raw();
        engine.register_global_module(CORE.clone()).register_global_module(module_of(setup.topics));
        engine.set_module_resolver(Resolver(loader.clone())).set_default_tag(Dynamic::from(loader.clone()));
        // Fast operators would bypass true division, and the optimizer would run code outside any budget.
        engine.set_fast_operators(false).set_optimization_level(OptimizationLevel::None);
        // The interner is one lock that all threads would share.
        engine.set_fail_on_invalid_map_property(true).set_max_strings_interned(0);
        engine.set_max_call_levels(DEEPEST_CALLS).set_max_expr_depths(DEEPEST_EXPRESSION, DEEPEST_EXPRESSION);
        engine.set_max_variables(100_000).set_max_functions(10_000).set_max_modules(100_000);
        engine.disable_symbol("eval").disable_symbol("curry");
        engine.on_print(|text| Host::current().printer.print(text));
        engine.on_debug(|text, _, _| Host::current().printer.print(text));
        engine.on_progress(|_| supervise().err().map(Dynamic::from));
        #[allow(deprecated, reason = "Rhai marks this callback as volatile, and its version is pinned")]
        engine.on_var(|name, index, context| {
            let is_outer = index == 0 && !context.scope().contains(name);
            Ok(if is_outer { outer_constant(name, context.global_runtime_state()) } else { None })
        });
        #[allow(deprecated, reason = "as above")]
        engine.on_def_var(|running, _, context| Ok(running || context.scope().len() < MOST_VARIABLES));
        shortcut::register(&mut engine);
        let engine = Arc::new(RecursiveRwLock::new(engine));
        loader.serve(&engine);
        Ok(Self { engine, loader, hook_limits: setup.hook_limits })
    }

    /// The source of every module that has been compiled from a file, for a worker to use in their place.
    pub fn bundle(&self) -> Bundle {
        self.loader.bundle()
    }
}

/// Runs at each operation. After a stop it checks every time, so that no `try` can carry on.
#[inline]
fn supervise() -> Result<()> {
    thread_local! {
        /// Rhai's own count starts again in each callback.
        static UNTIL_CHECK: Cell<u32> = const { Cell::new(0) };
        static HELD_AT_CHECK: Cell<isize> = const { Cell::new(0) };
    }
    let has_grown = memory::held().wrapping_sub(HELD_AT_CHECK.get()) > UNCHECKED_BYTES;
    if let Some(left) = UNTIL_CHECK.get().checked_sub(1).filter(|_| !has_grown) {
        UNTIL_CHECK.set(left);
        return Ok(());
    }
    let outcome = budget::reserve(0).and_then(|()| budget::checkpoint());
    UNTIL_CHECK.set(if outcome.is_ok() { OPERATIONS_PER_CHECKPOINT } else { 0 });
    HELD_AT_CHECK.set(memory::held());
    outcome
}

/// Functions see the file's constants and the host's names without a prefix.
pub(super) fn outer_constant(name: &str, global: &GlobalRuntimeState) -> Option<Dynamic> {
    let constants = global.constants.as_ref();
    let of_file = constants.and_then(|constants| rhai::locked_read(constants)?.get(name).cloned());
    let built_in = || CONSTANTS.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into());
    of_file.or_else(|| Host::current().globals.get(name).cloned()).or_else(built_in)
}
