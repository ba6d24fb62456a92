//! Everything that goes to stderr: warnings, errors and progress bars, kept off each other's lines.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use annotate_snippets::Level;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

use super::Error;
use super::context::{Context, Message};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(Default)]
struct Warned(Mutex<HashSet<String>>);

/// Past this many different warnings, more would only bury the first.
const MOST_WARNINGS: usize = 200;

fn has_audience() -> bool {
    Context::with(|context| context.audience().is_some())
}

/// Gives a message to the call's audience, or does `otherwise` if there is none.
pub fn tell(message: impl FnOnce() -> Message, otherwise: impl FnOnce()) {
    Context::current().audience().map_or_else(otherwise, |audience| (audience.hear)(message()));
}

fn styled() -> bool {
    is_for_a_person() && std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

/// The target of rhain's own events. Those of other crates may hold secrets.
pub const TARGET: &str = "rhain";

/// Once the program has set up a subscriber: whether that writes records for a machine.
static IS_STRUCTURED: OnceLock<bool> = OnceLock::new();

/// From now on, lines are events of the crate `tracing`.
pub fn use_tracing(is_structured: bool) {
    IS_STRUCTURED.get_or_init(|| is_structured);
}

pub fn is_for_a_person() -> bool {
    !has_audience() && IS_STRUCTURED.get() != Some(&true)
}

/// Writes to stderr, clear of any progress bar. With stderr closed there is nobody left to tell.
pub fn write(text: impl Display) {
    BARS.suspend(|| drop(writeln!(std::io::stderr(), "{text}")));
}

fn emit(level: tracing::Level, text: impl Display) {
    match level {
        _ if IS_STRUCTURED.get().is_none() => write(text),
        tracing::Level::ERROR => tracing::error!(target: TARGET, "{text}"),
        tracing::Level::WARN => tracing::warn!(target: TARGET, "{text}"),
        _ => tracing::info!(target: TARGET, "{text}"),
    }
}

/// Tells the user something.
pub fn line(text: impl Display) {
    tell(|| Message::Logged(text.to_string()), || emit(tracing::Level::INFO, &text));
}

/// Tells what only someone who looks for a fault wants to know.
pub fn detail(text: impl Display) {
    tracing::debug!(target: TARGET, "{text}");
}

/// Shows an error.
pub fn report(error: &Error) {
    report_in_words(error.render(styled()));
}

pub fn report_in_words(text: String) {
    tell(|| Message::Logged(text.clone()), || emit(tracing::Level::ERROR, &text));
}

/// Shows a warning, once.
pub fn warn(warning: Error) {
    warn_in_words(warning.render_as(Level::WARNING, styled()));
}

/// The same, for one that another process has rendered.
pub fn warn_in_words(text: String) {
    let warned = Context::with(Context::of_call::<Warned>);
    let mut warned = warned.0.lock();
    if warned.len() < MOST_WARNINGS && warned.insert(text.clone()) {
        tell(|| Message::Warning(text.clone()), || emit(tracing::Level::WARN, &text));
        if warned.len() == MOST_WARNINGS {
            line("warning: further warnings are not shown");
        }
    }
}

static NOTES: Mutex<Vec<String>> = Mutex::new(Vec::new());
const MOST_NOTES: usize = 100;

/// Tells something about a result that belongs beside it, and not in it.
pub fn note(text: String) {
    line(&text);
    let mut notes = NOTES.lock();
    if notes.len() < MOST_NOTES {
        notes.push(text);
    }
}

/// Those of this process so far.
pub fn notes() -> Vec<String> {
    NOTES.lock().clone()
}

type Watcher = fn(done: usize, total: usize, message: &str);
static WATCHER: OnceLock<Watcher> = OnceLock::new();

/// Has `watcher` hear of each [`advance`] in this process.
pub fn watch(watcher: Watcher) {
    WATCHER.get_or_init(|| watcher);
}

/// Tells how far the whole job has come.
pub fn advance(done: usize, total: usize, message: &str) {
    WATCHER.get().iter().for_each(|watcher| watcher(done, total, message));
}

/// A bar that counts `total` `things`. It draws only on a terminal, and clears itself when dropped.
pub fn progress(total: usize, things: &'static str) -> ProgressBar {
    if !is_for_a_person() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}, {eta} left");
    let bar = ProgressBar::new(total as u64).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let bar = BARS.add(bar.with_message(things).with_finish(ProgressFinish::AndClear));
    bar.tick();
    bar
}

/// Work that is done sooner than this shows no bar.
const PATIENCE: Duration = Duration::from_secs(1);

thread_local! {
    static IS_AWAITED: Cell<bool> = const { Cell::new(false) };
}

/// Does `work`, for which a user waits. Long computations that it starts on this thread show their progress.
pub fn showing_progress<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_AWAITED.replace(true);
    let result = work();
    IS_AWAITED.set(before);
    result
}

/// A bar that appears only once the work has taken a while.
pub struct Patience {
    started: Option<Instant>,
    bar: Option<ProgressBar>,
}

impl Patience {
    pub fn start() -> Self {
        Self { started: IS_AWAITED.replace(false).then(Instant::now), bar: None }
    }

    /// The work is in `stages`, and the one at hand has done some of its `blocks`. Each is a count and a total.
    pub fn advance(&mut self, [stage, stages]: [usize; 2], [done, blocks]: [usize; 2]) {
        if self.started.is_some_and(|started| started.elapsed() > PATIENCE) {
            let bar = self.bar.get_or_insert_with(|| progress(blocks, "blocks"));
            if (bar.position() as usize) > done {
                bar.reset();
            }
            bar.set_message(format!("blocks of stage {stage} of {stages}"));
            bar.set_length(blocks as u64);
            bar.set_position(done as u64);
        }
    }
}

impl Drop for Patience {
    fn drop(&mut self) {
        IS_AWAITED.set(self.started.is_some());
    }
}
