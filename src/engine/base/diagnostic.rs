//! The one error type: a cause, the chain of places it passed through, and the way out.

use std::fmt::{self, Display};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::Span;

/// The result of anything in rhain that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The work could not be done.
    Failed,
    /// A file or object does not exist.
    Absent,
    /// A server refuses an object. Some say this of one that does not exist.
    Forbidden,
    /// The command line was wrong.
    Usage,
    /// A script reached for something that it was not granted.
    Denied,
    /// A budget ran out or the user interrupted. Scripts cannot catch this.
    Stopped,
    /// Another writer holds the store.
    Busy,
    /// The request was sound, and there is no data for it.
    NoData,
    /// A stored chunk is lost, or is not what was written.
    Damaged,
}

/// A failure. `Display` gives one line; [`Error::render`] adds source lines and help.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Diagnostic>);

#[derive(Clone, Debug)]
struct Diagnostic {
    kind: ErrorKind,
    message: String,
    /// Innermost first.
    context: Vec<String>,
    /// Where it happened, then what led there.
    spans: Vec<Span>,
    help: Vec<String>,
    others: Vec<Error>,
}

/// More call sites than this only repeat a recursion.
const MOST_SPANS: usize = 4;

impl Error {
    /// A failure with this message.
    pub fn new(message: impl Display) -> Self {
        Self(Box::new(Diagnostic {
            kind: ErrorKind::Failed,
            message: message.to_string(),
            context: Vec::new(),
            spans: Vec::new(),
            help: Vec::new(),
            others: Vec::new(),
        }))
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Adds the way out.
    pub fn help(mut self, help: impl Display) -> Self {
        self.0.help.push(help.to_string());
        self
    }

    /// Names the thing that was being worked on, such as an event, a file or a variable.
    pub fn within(mut self, place: impl Display) -> Self {
        let place = place.to_string();
        if !self.0.context.contains(&place) {
            self.0.context.push(place);
        }
        self
    }

    /// Points at source text. The first span is the fault, and later ones led to it.
    pub fn at(mut self, span: impl Into<Option<Span>>) -> Self {
        if let Some(span) = span.into()
            && self.0.spans.len() < MOST_SPANS
            && !self.0.spans.iter().any(|seen| seen.on_same_line(&span))
        {
            self.0.spans.push(span);
        }
        self
    }

    pub fn span(&self) -> Option<&Span> {
        self.0.spans.first()
    }

    /// For a source whose lines may hold secrets.
    pub fn without_spans(mut self) -> Self {
        self.0.spans.clear();
        self
    }

    pub fn ways_out(&self) -> &[String] {
        &self.0.help
    }

    /// Reports several mistakes at once, so that a user can mend them in one go.
    pub fn all(errors: Vec<Error>) -> Result<()> {
        let mut errors = errors.into_iter();
        let Some(mut first) = errors.next() else { return Ok(()) };
        first.0.others.extend(errors);
        Err(first)
    }

    /// The whole report, with source lines and help, coloured for a terminal if `styled`.
    pub fn render(&self, styled: bool) -> String {
        self.render_as(Level::ERROR, styled)
    }

    pub(super) fn render_as(&self, level: Level<'_>, styled: bool) -> String {
        let mut group = Group::with_title(level.clone().primary_title(self.to_string()));
        for (depth, span) in self.0.spans.iter().enumerate() {
            let mark = match depth {
                0 => AnnotationKind::Primary.span(span.range()),
                _ => AnnotationKind::Context.span(span.range()).label("reached from here"),
            };
            let source = span.source();
            group = group.element(Snippet::source(source.text()).path(source.name()).annotation(mark));
        }
        group = group.elements(self.0.help.iter().map(|help| Level::HELP.message(help)));
        let renderer = if styled { Renderer::styled() } else { Renderer::plain() };
        let others = self.0.others.iter().map(|other| other.render_as(level.clone(), styled));
        std::iter::once(renderer.render(&[group])).chain(others).collect::<Vec<_>>().join("\n\n")
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context.iter().rev().try_for_each(|place| write!(f, "{place}: "))?;
        f.write_str(&self.message)
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::new(cause)
    }
}

/// Names the place of a failure as it passes by.
pub trait Within<T> {
    fn within<P: Display>(self, place: impl FnOnce() -> P) -> Result<T>;
}

impl<T, E: Into<Error>> Within<T> for Result<T, E> {
    fn within<P: Display>(self, place: impl FnOnce() -> P) -> Result<T> {
        self.map_err(|cause| cause.into().within(place()))
    }
}

/// An [`Error`] with a formatted message.
#[macro_export]
macro_rules! error {
    ($($message:tt)*) => { $crate::base::Error::new(format_args!($($message)*)) };
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::base::error!($($message)*)) };
}
