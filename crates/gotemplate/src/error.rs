//! Errors, and the places in templates that they point to.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A named template text.
#[derive(Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: Box<[u8]>,
}

/// A stretch of a template's text.
#[derive(Clone)]
pub struct Location {
    pub(crate) source: Arc<Source>,
    pub(crate) span: Range<usize>,
    pub(crate) template: Option<String>,
}

impl Location {
    /// The name under which the text was parsed.
    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// The `define` that holds the place, if any.
    pub fn template(&self) -> Option<&str> {
        self.template.as_deref()
    }

    /// The file's whole text.
    pub fn text(&self) -> &[u8] {
        &self.source.text
    }

    /// Byte offsets into [`text`](Self::text).
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The line, from 1.
    pub fn line(&self) -> usize {
        self.lines_before().count()
    }

    /// The column in characters, from 1.
    pub fn column(&self) -> usize {
        String::from_utf8_lossy(self.lines_before().next_back().unwrap_or_default()).chars().count() + 1
    }

    fn lines_before(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.source.text[..self.span.start].split(|&byte| byte == b'\n')
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file(), self.line(), self.column())
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What sort of thing went wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The text is not a valid template.
    Syntax,
    /// A field of nil was read.
    NilField {
        /// The part of the expression that was nil, such as `.Values.image`.
        nil: String,
        /// The whole expression, such as `.Values.image.tag`.
        path: String,
    },
    /// The template stopped on purpose, as with `fail`; the message is its author's.
    Raised,
    /// One of the [`limits`](crate::limits) was passed.
    Limit,
    /// Any other failure while rendering.
    Execution,
}

/// A failure to parse or render a template.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    trace: Vec<Location>,
}

impl Error {
    /// A function's failure. The engine adds the function's name and the place.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Execution, message)
    }

    /// A failure in the template author's own words.
    pub fn raised(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Raised, message)
    }

    pub(crate) fn of_kind(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), trace: Vec::new() }))
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The cause, without a place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The place of the failure, then each `include`, `template` or `tpl` that led there, innermost first.
    pub fn trace(&self) -> &[Location] {
        &self.0.trace
    }

    pub(crate) fn at(mut self, location: Location) -> Self {
        self.0.trace.push(location);
        self
    }

    /// Names the function that failed, unless the failure lies in a template that it ran.
    pub(crate) fn in_function(mut self, name: &str) -> Self {
        if self.0.trace.is_empty() && self.0.kind != ErrorKind::Raised {
            self.0.message = format!("error calling {name}: {}", self.0.message);
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.trace().first() {
            Some(location) => write!(f, "{location}: {}", self.message()),
            None => f.write_str(self.message()),
        }
    }
}

impl std::error::Error for Error {}
