//! For Rust programs: pipelines, and the script engine, to which they can add functions of their own.

use std::any::type_name;
use std::ops::DerefMut;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rhai::{Dynamic, Engine, Variant};

use crate::base::budget::Limits;
use crate::base::grants::Grants;
use crate::base::{Result, error, pool};
use crate::events::Pipeline;
use crate::io::outputs::Outputs;
use crate::script::{Host, Printer, Session, Setup};
use crate::topics::TOPICS;

impl Pipeline {
    /// Reads and checks a config, and the scripts beside it that it names. No data is read.
    ///
    /// [The crate's tour](crate#events) runs one on events in memory.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, or has a mistake. The error shows the line.
    ///
    /// # Examples
    ///
    /// ```
    /// use rhain::Pipeline;
    ///
    /// Pipeline::load("examples/storms/pipeline.yaml")?;
    ///
    /// let failure = Pipeline::load("absent.yaml").err().expect("there is no such file");
    /// assert!(failure.to_string().contains("absent.yaml"));
    /// # Ok::<(), rhain::Error>(())
    /// ```
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), Setup { topics: &TOPICS, ..Setup::default() })
    }
}

/// A sandboxed engine with rhain's library. Variables, functions and imports last from one run to the next.
///
/// Memory is limited only in a program whose global allocator is [`MeteredAllocator`](crate::MeteredAllocator).
///
/// # Examples
///
/// ```
/// use std::time::Duration;
///
/// use rhain::{ErrorKind, Field, Grants, Runtime};
///
/// let mut runtime = Runtime::new(Grants::default(), Some(Duration::from_secs(1)))?;
/// runtime.engine().register_fn("rank", |field: Field| field.dims().len() as i64);
/// runtime.set("freezing", 273.15);
///
/// runtime.eval::<()>("let frost = sample().t2m < freezing;")?;
/// assert_eq!(runtime.eval::<i64>("frost.rank()")?, 3);
///
/// let endless = runtime.eval::<()>("loop {}").unwrap_err();
/// assert_eq!(endless.kind(), ErrorKind::Stopped);
/// # Ok::<(), rhain::Error>(())
/// ```
pub struct Runtime(Session);

impl Runtime {
    /// Scripts reach only `grants`, and each run is stopped after `timeout`.
    pub fn new(grants: Grants, timeout: Option<Duration>) -> Result<Self> {
        let setup =
            Setup { roots: vec![PathBuf::from(".")], grants: grants.clone(), topics: &TOPICS, ..Setup::default() };
        let host = Host { printer: Printer::Stdout, ..Host::confined(grants.clone()) };
        let host = host.with_outputs(Outputs::new(grants, None));
        Session::new(setup, host, Limits::run(timeout)).map(Self)
    }

    /// The Rhai engine, to register functions on. They may take and return fields and datasets.
    pub fn engine(&mut self) -> impl DerefMut<Target = Engine> {
        self.0.engine_mut()
    }

    /// Gives scripts a variable.
    pub fn set(&mut self, name: &str, value: impl Variant + Clone) {
        self.0.set(name, Dynamic::from(value));
    }

    /// Runs `code`, and gives its value.
    pub fn eval<T: Variant + Clone>(&mut self, code: &str) -> Result<T> {
        pool::on_deep_stack(|| self.0.run_next("script", code, typed))
    }
}

fn typed<T: Variant + Clone>(value: Dynamic) -> Result<T> {
    value.try_cast_result().map_err(|value| error!("the script gave {}, not {}", value.type_name(), type_name::<T>()))
}
