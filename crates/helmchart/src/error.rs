use std::fmt::{self, Write};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a chart could not be fetched, loaded or rendered. It displays the cause and the place.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    hint: Option<String>,
    keys: Vec<Vec<String>>,
    is_raised: bool,
}

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { message: printable(message), hint: None, keys: Vec::new(), is_raised: false }
    }

    pub(crate) fn with_hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(printable(hint)), ..self }
    }

    /// Puts a place, or what was being done, before the cause.
    pub(crate) fn within(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{}: {}", printable(context), self.message), ..self }
    }

    pub(crate) fn about(self, keys: Vec<Vec<String>>) -> Self {
        Self { keys, ..self }
    }

    pub(crate) fn raised(self) -> Self {
        Self { is_raised: true, ..self }
    }

    /// Whether a template has stopped on purpose, as with `fail`.
    pub fn is_raised(&self) -> bool {
        self.is_raised
    }

    /// The values that a schema refuses.
    pub fn keys(&self) -> &[Vec<String>] {
        &self.keys
    }

    /// What to do about it, where that is known.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) trait Context<T> {
    /// Turns any failure into an [`Error`] that starts with `context`.
    fn context(self, context: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error + 'static> Context<T> for Result<T, E> {
    fn context(self, context: impl fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let own = (&error as &dyn std::error::Error).downcast_ref::<Error>().cloned();
            own.unwrap_or_else(|| Error::new(error)).within(context)
        })
    }
}

/// Messages quote charts and servers, whose text must not steer the terminal.
fn printable(text: impl fmt::Display) -> String {
    let mut safe = String::new();
    for character in text.to_string().chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            let _ = write!(safe, "{}", character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}
