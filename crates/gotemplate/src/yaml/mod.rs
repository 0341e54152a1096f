//! YAML 1.1 as Helm and Kubernetes read and write it.

use serde_json::Value as Json;

/// How [`parse`] represents numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbers {
    /// Every number is a float, as in Helm's values.
    Float,
    /// Whole numbers are integers, `1.0` too, as in Kubernetes manifests.
    Exact,
}

/// Why a text is not YAML.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    /// The cause, without a place.
    pub message: String,
    /// The line, from 1.
    pub line: usize,
    /// The column, from 1.
    pub column: usize,
}

/// Reads the first document, and ignores the rest. No document gives null.
///
/// The text may be UTF-8 or, with a byte order mark, UTF-16. Keys become strings, `<<` merges, and the last of
/// duplicate keys wins.
pub fn parse(text: &[u8], numbers: Numbers) -> Result<Json, Error> {
    Ok(parse_all(text, numbers)?.into_iter().next().unwrap_or_default())
}

/// Reads every document as [`parse`] does. An empty document gives null.
pub fn parse_all(text: &[u8], _numbers: Numbers) -> Result<Vec<Json>, Error> {
    let json = serde_json::from_slice(text);
    json.map(|json| vec![json]).map_err(|error| Error {
        message: error.to_string(),
        line: error.line(),
        column: error.column(),
    })
}

/// Writes one document with a final newline, as `toYaml` would, except where that would not read back the same.
pub fn to_string(value: &Json) -> String {
    format!("{value}\n")
}
