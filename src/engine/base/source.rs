//! Text that users wrote, and places in it.

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A config, script or expression, with the name that errors show.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Source {
    name: String,
    text: String,
    /// Where its own part starts, after lines that have run before.
    start: usize,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into(), start: 0 })
    }

    /// `code` that follows the lines of `earlier`.
    pub fn continuing(name: &str, earlier: &str, code: &str) -> Arc<Self> {
        Arc::new(Self { name: name.to_owned(), text: format!("{earlier}{code}"), start: earlier.len() })
    }

    /// Its own part, with every line at its number.
    pub fn code(&self) -> String {
        "\n".repeat(self.text[..self.start].lines().count()) + &self.text[self.start..]
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The word at a line and a character column, both counted from 1.
    pub fn at(self: &Arc<Self>, line: usize, column: usize) -> Span {
        Span { source: self.clone(), line: line.max(1), column: column.max(1) }
    }
}

/// A place in a [`Source`]. Cheap to make, since every lazy step keeps one.
#[derive(Clone, Debug)]
pub struct Span {
    source: Arc<Source>,
    line: usize,
    column: usize,
}

thread_local! {
    static RUNNING: RefCell<Option<Span>> = const { RefCell::new(None) };
}

impl Span {
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub fn line(&self) -> usize {
        self.line
    }

    pub(super) fn on_same_line(&self, other: &Span) -> bool {
        self.line == other.line && self.source.name == other.source.name
    }

    /// The bytes of the word that starts here, or of one character.
    pub fn range(&self) -> Range<usize> {
        let text = self.source.text.trim_end();
        let line: usize = text.split_inclusive('\n').take(self.line - 1).map(str::len).sum();
        let column: usize = text[line..].chars().take(self.column - 1).map(char::len_utf8).sum();
        let start = line + column;
        let rest = &text[start..];
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        start..start + word.max(rest.chars().next().map_or(0, char::len_utf8))
    }

    /// The script call that this thread is serving. Lazy steps keep it, for a late failure.
    pub fn running() -> Option<Span> {
        RUNNING.with_borrow(Clone::clone)
    }

    /// Does `work` on behalf of the script call at `span`.
    pub fn run<T>(span: Option<Span>, work: impl FnOnce() -> T) -> T {
        let outer = RUNNING.replace(span);
        let result = work();
        RUNNING.set(outer);
        result
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.source.name, self.line, self.column)
    }
}
