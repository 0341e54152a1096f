//! YAML 1.1 as Helm and Kubernetes read and write it.

mod events;
mod node;
mod outline;
mod read;
mod scalar;
mod write;

use std::borrow::Cow;

use serde_json::Value as Json;

pub use self::outline::{Outline, outline};
pub(crate) use self::read::first_document;
use self::write::Flavor;
use crate::Value;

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

/// The text of a file in UTF-8 or, with a byte order mark, UTF-16. The mark is left out.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    events::decode(bytes).map_err(|failure| failure.error)
}

/// Reads the first document, and ignores the rest. No document gives null.
///
/// The bytes go through [`decode`]. Keys become strings, `<<` merges, and the last of duplicate keys wins.
pub fn parse(text: &[u8], numbers: Numbers) -> Result<Json, Error> {
    first_document(text, numbers).map_err(|failure| failure.error)
}

/// The first part of a text that [`parse`] would drop in silence: a repeated key, a tag, or a further document.
pub fn first_loss(text: &[u8]) -> Result<Option<Error>, Error> {
    read::first_loss(text).map(|loss| loss.map(|it| it.error)).map_err(|failure| failure.error)
}

/// Reads every document as [`parse`] does. An empty document gives null.
pub fn parse_all(text: &[u8], numbers: Numbers) -> Result<Vec<Json>, Error> {
    read::documents(text, numbers, usize::MAX).map_err(|failure| failure.error)
}

/// Writes one document with a final newline, as `toYaml` would, except where that would not read back the same.
pub fn to_string(value: &Json) -> String {
    write::document(&node::from_json(value), Flavor::Lossless, usize::MAX).unwrap_or_default()
}

/// The text of `toYaml`, with its final newline.
pub(crate) fn marshal(value: &Value) -> Result<String, crate::Error> {
    let mut json = value.to_json()?;
    node::pass_through_parser(&mut json)?;
    write_within_limit(&node::from_json(&json), Flavor::Helm)
}

/// The text of `toYamlPretty`, with its final newline.
pub(crate) fn marshal_pretty(value: &Value) -> Result<String, crate::Error> {
    write_within_limit(&node::from_value(value, &mut crate::limits::Walk::default())?, Flavor::Pretty)
}

fn write_within_limit(node: &node::Node<'_>, flavor: Flavor) -> Result<String, crate::Error> {
    let text = write::document(node, flavor, crate::limits::STRING_BYTES);
    crate::limits::check_bytes(text.as_ref().map_or(usize::MAX, String::len))?;
    Ok(text.unwrap_or_default())
}
