//! What a running script can see of the world. Native functions find it on their thread.

use std::cell::RefCell;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use parking_lot::Mutex;
use rhai::{Dynamic, Map};

use crate::base::context::{Context, Message};
use crate::base::grants::Grants;
use crate::base::{Result, budget, error, log};
use crate::io::outputs::Outputs;
use crate::io::storage::Readings;
use crate::io::{Reach, Uri};

/// Where `print` goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Printer {
    Stdout,
    Stderr,
    /// To stderr, up to a limit: a hook may run a million times.
    Capped,
}

const MOST_HOOK_OUTPUT: usize = 1 << 20;

thread_local! {
    static LABEL: RefCell<Option<String>> = const { RefCell::new(None) };
}

impl Printer {
    /// Escape sequences would let a script or a file rewrite the user's terminal.
    pub fn harmless(text: &str) -> String {
        text.replace(|c: char| c.is_control() && !c.is_whitespace(), "\u{fffd}")
    }

    pub fn print(self, text: &str) {
        let labelled = |label: &String| text.split('\n').map(|line| format!("[{label}] {line}")).collect::<Vec<_>>();
        let lines = LABEL.with_borrow(|label| label.as_ref().map(labelled));
        self.print_trusted(&Self::harmless(lines.map(|lines| lines.join("\n")).as_deref().unwrap_or(text)));
    }

    /// Does `work`, and puts `label` before each line that scripts print on this thread meanwhile.
    pub fn labelling<T>(label: impl ToString, work: impl FnOnce() -> T) -> T {
        let outer = LABEL.replace(Some(label.to_string()));
        let result = work();
        LABEL.set(outer);
        result
    }

    pub fn is_terminal(self) -> bool {
        use std::io::IsTerminal;
        let is_direct = self == Self::Stdout && Context::with(|context| context.audience().is_none());
        is_direct && std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none()
    }

    pub fn print_trusted(self, text: &str) {
        #[derive(Default)]
        struct PrintedByHooks(AtomicUsize);
        let printed_before =
            || Context::with(Context::of_call::<PrintedByHooks>).0.fetch_add(text.len() + 1, Ordering::Relaxed);
        match self {
            Self::Stdout => log::tell(|| Message::Printed(text.to_owned()), || write_to_stdout(text)),
            Self::Stderr => log::line(text),
            Self::Capped => match MOST_HOOK_OUTPUT.checked_sub(printed_before()) {
                Some(room) if text.len() < room => log::line(text),
                Some(_) => log::line("warning: hooks have printed 1 MB, and further output is not shown"),
                None => {}
            },
        }
    }
}

fn write_to_stdout(text: &str) {
    match writeln!(std::io::stdout(), "{text}") {
        // A reader that has gone, such as `head`, is no reason to stop the work.
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            budget::stop(error!("cannot write the output: {cause}"))
        }
        _ => {}
    }
}

#[derive(Clone)]
pub struct Host {
    pub reach: Reach,
    /// Where relative paths start.
    pub folder: Uri,
    /// Texts from the command line. A path that is built on one starts from the working directory.
    pub typed: Vec<String>,
    /// Names that every function can read, such as `args`.
    pub globals: Map,
    pub printer: Printer,
    /// Whether the script may know the time of day.
    pub clock: bool,
    /// A folder that lasts from run to run.
    pub cache_dir: Option<String>,
    /// What `cached` has made. Without one, nothing is kept, so that no call of a hook can affect another.
    pub cache: Option<Arc<Cache>>,
    /// What keeps a user's script off files that are there. A hook writes only in folders of its own.
    pub outputs: Option<Arc<Outputs>>,
}

/// Each value, and what was read to make it. A slot is locked while its value is being made.
pub type Cache = Mutex<IndexMap<String, Arc<Mutex<Option<(Dynamic, Readings)>>>>>;
const MOST_CACHED: usize = 256;

thread_local! {
    static CURRENT: RefCell<Option<Arc<Host>>> = const { RefCell::new(None) };
}

impl Host {
    /// A host for hooks, which reach only `grants`.
    pub fn confined(grants: Grants) -> Self {
        Self {
            reach: Reach::new(grants),
            folder: Path::new(".").into(),
            typed: Vec::new(),
            globals: Map::new(),
            printer: Printer::Capped,
            clock: false,
            cache_dir: None,
            cache: None,
            outputs: None,
        }
    }

    pub fn with_outputs(self, outputs: Outputs) -> Self {
        Self { reach: self.reach.noting_in(&outputs.readings), outputs: Some(outputs.into()), ..self }
    }

    pub fn noting_in(&self, readings: &Arc<Readings>) -> Arc<Self> {
        Arc::new(Self { reach: self.reach.noting_in(readings), ..self.clone() })
    }

    /// No file, network, environment or clock.
    pub fn nothing() -> &'static Arc<Self> {
        static NOTHING: LazyLock<Arc<Host>> = LazyLock::new(|| Arc::new(Host::confined(Grants::default())));
        &NOTHING
    }

    pub fn current() -> Arc<Self> {
        CURRENT.with_borrow(|host| host.as_ref().unwrap_or(Self::nothing()).clone())
    }

    pub(super) fn serve<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arc<Host>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// The value kept under `key`, which `make` gives if there is none.
    pub fn cached(&self, key: &str, make: impl FnOnce() -> Result<Dynamic>) -> Result<Dynamic> {
        let Some(cache) = &self.cache else { return make() };
        let slot = {
            let mut slots = cache.lock();
            if slots.len() == MOST_CACHED && !slots.contains_key(key) {
                slots.shift_remove_index(0);
            }
            slots.entry(key.to_owned()).or_default().clone()
        };
        // A script that asks for a key while making it waits for itself, until its time is up.
        let mut held = loop {
            match slot.try_lock_for(std::time::Duration::from_millis(50)) {
                Some(held) => break held,
                None => budget::checkpoint()?,
            }
        };
        let readings = self.reach.readings.clone().unwrap_or_default();
        if let Some((value, read)) = &*held {
            readings.add(read);
            return Ok(value.clone());
        }
        let (made, read) = readings.during(make);
        Ok(held.insert((made?.flatten(), read)).0.clone())
    }

    /// The place that a script means by `text`.
    pub fn locate(&self, text: &str) -> Result<Uri> {
        let builds_on = |typed: &String| {
            let joined = |rest: &str| rest.starts_with(char::is_alphanumeric) && typed.ends_with(char::is_alphanumeric);
            !typed.is_empty() && text.strip_prefix(typed.as_str()).is_some_and(|rest| !joined(rest))
        };
        if self.typed.iter().any(builds_on) { Uri::parse(text) } else { Uri::resolve(text, &self.folder) }
    }
}
