//! For Rust programs: pipelines, and the script engine, to which they can add functions of their own.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rhai::{Dynamic, Engine};

use crate::base::budget::Limits;
use crate::base::grants::Grants;
use crate::base::{Result, error, pool};
use crate::events::Pipeline;
use crate::io::outputs::Outputs;
use crate::script::{Host, Printer, Session, Setup};
use crate::topics::TOPICS;

impl Pipeline {
    /// Reads and checks a config, and the scripts beside it that it names. No data is read.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), Setup { topics: &TOPICS, ..Setup::default() })
    }
}

/// A sandboxed engine with rhain's library. Variables, functions and imports last from one run to the next.
///
/// Memory is limited only in a program whose global allocator is [`MeteredAllocator`](crate::MeteredAllocator).
pub struct Runtime(Session);

impl Runtime {
    /// Scripts reach only `grants`, and each run is stopped after `timeout`.
    pub fn new(grants: Grants, timeout: Option<Duration>) -> Result<Self> {
        let setup =
            Setup { roots: vec![PathBuf::from(".")], grants: grants.clone(), topics: &TOPICS, ..Setup::default() };
        let host = Host { printer: Printer::Stdout, ..Host::confined(grants.clone()) };
        Session::new(setup, host.with_outputs(Outputs::new(grants, None)), Limits::run(timeout)).map(Self)
    }

    /// The Rhai engine, to register functions on. They may take and return fields and datasets.
    pub fn engine(&mut self) -> &mut Engine {
        self.0.engine_mut()
    }

    /// Gives scripts a variable.
    pub fn set(&mut self, name: &str, value: impl rhai::Variant + Clone) {
        self.0.set(name, Dynamic::from(value));
    }

    /// Runs `code`, and gives its value.
    pub fn eval<T: rhai::Variant + Clone>(&mut self, code: &str) -> Result<T> {
        let typed = |value: Dynamic| {
            value
                .try_cast_result()
                .map_err(|value| error!("the script gave {}, not {}", value.type_name(), std::any::type_name::<T>()))
        };
        pool::on_deep_stack(|| self.0.run_next("script", code, typed))
    }
}
