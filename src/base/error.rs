//! The error that leaves the library: what went wrong, and what to do next.

use std::path::Path;

/// A result whose error is for a person to read.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that names its cause and place.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    hint: Option<String>,
    unanswered: Option<Box<Unanswered>>,
    is_out_of_reach: bool,
}

/// A webhook that did not answer the server, as far as its error tells which.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Unanswered {
    /// `None` for a conversion webhook.
    pub name: Option<String>,
    /// Its Service's namespace and name.
    pub service: Option<(String, String)>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, unanswered: None, is_out_of_reach: false }
    }

    pub(crate) fn file(action: &str, path: &Path, cause: impl std::fmt::Display) -> Self {
        Self::new(format!("cannot {action} {}: {cause}", path.display()))
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub(crate) fn with_message(self, message: String) -> Self {
        Self { message, ..self }
    }

    /// Says what was being done, ahead of the cause.
    pub(crate) fn context(mut self, doing: impl std::fmt::Display) -> Self {
        self.message = format!("{doing}: {}", self.message);
        self
    }

    pub(crate) fn map_text(self, change: impl Fn(&str) -> String) -> Self {
        Self { message: change(&self.message), hint: self.hint.as_deref().map(change), ..self }
    }

    pub(crate) fn with_unanswered(self, webhook: Option<Unanswered>) -> Self {
        Self { unanswered: webhook.map(Box::new), ..self }
    }

    /// The webhook that must answer before a retry can succeed.
    pub(crate) fn unanswered(&self) -> Option<&Unanswered> {
        self.unanswered.as_deref()
    }

    /// For what is stored and may well be sound: its bucket fails, or its key is not given.
    pub(crate) fn out_of_reach(self) -> Self {
        Self { is_out_of_reach: true, ..self }
    }

    pub(crate) fn is_out_of_reach(&self) -> bool {
        self.is_out_of_reach
    }

    /// What to do next, where that is known.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl From<helmchart::Error> for Error {
    fn from(error: helmchart::Error) -> Self {
        let message = error.to_string();
        let is_in_a_file = [".yaml", ".tpl", ".txt", ".json"].iter().any(|it| message.contains(it));
        let usual = if is_in_a_file {
            "fix the chart or the values at that place"
        } else {
            "check the chart's address, name and version, and the values"
        };
        Self::new(message).with_hint(error.hint().unwrap_or(usual))
    }
}

/// What a read gives. What could not be read is unknown, never absent.
#[derive(Debug, Clone)]
#[must_use]
pub enum Read<T> {
    Known(T),
    Absent,
    Unknown(Error),
}

impl<T, E: Into<Error>> From<Result<Option<T>, E>> for Read<T> {
    fn from(result: Result<Option<T>, E>) -> Self {
        match result {
            Ok(Some(found)) => Self::Known(found),
            Ok(None) => Self::Absent,
            Err(cause) => Self::Unknown(cause.into()),
        }
    }
}
