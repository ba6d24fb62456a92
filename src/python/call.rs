//! One call from Python. Its work has a thread of its own, while the caller's shows its output and listens for Ctrl-C.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use rhain_engine::base::context::{Audience, Context, Message, STACK_BYTES};
use rhain_engine::base::{self, Result, pool};

use crate::lazy;

pyo3::create_exception!(rhain, Error, PyException, "A failure, with the line of the script or config that led to it.");

const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(20);
/// A script that prints faster than Python shows it waits.
const MOST_WAITING_MESSAGES: usize = 256;

static CALLS: AtomicU64 = AtomicU64::new(0);

/// The number of the call that has started last.
pub fn latest() -> u64 {
    CALLS.load(Ordering::Relaxed)
}

/// The first exception that Python has raised while it was reading for a call.
#[derive(Default)]
struct Cause(Mutex<Option<PyErr>>);

pub fn caused_by(cause: PyErr) -> base::Error {
    let error = base::Error::new(&cause);
    Context::with(Context::of_call::<Cause>).0.lock().get_or_insert(cause);
    error
}

pub fn raised(failure: base::Error) -> PyErr {
    let error = Error::new_err(failure.render(false).trim_start_matches("error: ").to_owned());
    let kind = format!("{:?}", failure.kind());
    Python::attach(|py| error.value(py).setattr("kind", kind)).err().unwrap_or(error)
}

enum News<T> {
    Said(Message),
    Done(Result<T>),
}

/// Does `work` without the GIL, on the resources of `shared`. `listener` gets what it would show.
pub fn call<T: Send + 'static>(
    shared: &Context,
    listener: &Bound<PyAny>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    CALLS.fetch_add(1, Ordering::Relaxed);
    let (sender, mut news) = mpsc::sync_channel(MOST_WAITING_MESSAGES);
    let relay = sender.clone();
    let hear = Box::new(move |message| drop(relay.send(News::Said(message))));
    let context = shared.call(Audience { hear, sees_pictures: listener.call_method0("sees_pictures")?.extract()? });
    let own = context.clone();
    let run = move || {
        // The workers may all be waiting for this very call.
        let outcome = if lazy::is_awaited() { pool::on_this_thread(work) } else { pool::guarded(work) };
        rhain_io::cf::report_hidden();
        drop(sender.send(News::Done(outcome)));
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || own.enter(run))?;

    let py = listener.py();
    let mut stopped_by = None;
    loop {
        let waiting = &mut news;
        let shown = match py.detach(move || waiting.recv_timeout(BETWEEN_SIGNAL_CHECKS)) {
            Ok(News::Done(outcome)) => return stopped_by.map_or_else(|| ended(py, outcome, &context), Err),
            Ok(News::Said(message)) if stopped_by.is_none() => show(message, listener),
            Ok(News::Said(_)) | Err(RecvTimeoutError::Timeout) => Ok(()),
            Err(RecvTimeoutError::Disconnected) => unreachable!("the context holds a sender"),
        };
        if let Err(exception) = shown.and_then(|()| py.check_signals()) {
            // The first Ctrl-C lets the work clean up after itself. A second does not wait for that.
            if context.interrupt(true) {
                return Err(exception);
            }
            stopped_by = Some(exception);
        }
    }
}

fn ended<T>(py: Python, outcome: Result<T>, context: &Context) -> PyResult<T> {
    let cause = context.of_call::<Cause>().0.lock().take();
    outcome.map_err(raised).inspect_err(|error| error.set_cause(py, cause))
}

fn show(message: Message, listener: &Bound<PyAny>) -> PyResult<()> {
    match message {
        Message::Printed(line) => listener.call_method1("printed", (line,)),
        Message::Logged(line) => listener.call_method1("logged", (line,)),
        Message::Warning(text) => listener.call_method1("warned", (text.trim_start_matches("warning: "),)),
        Message::Png(bytes) => listener.call_method1("drawn", (bytes,)),
    }
    .map(drop)
}
