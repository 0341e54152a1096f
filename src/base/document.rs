//! A YAML file that a person wrote. Every complaint about it names its line.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use helmchart::yaml::{self, Numbers, Outline};
use serde_json::{Map, Value};

use super::text::{nearest, some_of};
use crate::{Error, Result};

const MOST_BYTES: u64 = 8 << 20;

pub struct Document {
    name: String,
    value: Value,
    outline: Outline,
}

/// A part of a document, which may be absent. An explicit null counts as absent.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    file: &'a str,
    key: &'a str,
    line: usize,
    /// `None` where an alias or a merge brought it in.
    outline: Option<&'a Outline>,
    pub value: &'a Value,
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    match read.map_err(|cause| Error::file("read", path, cause))? as u64 {
        0..=MOST_BYTES => Ok(bytes),
        _ => Err(Error::file("read", path, format!("it is larger than {} MiB", MOST_BYTES >> 20))),
    }
}

impl Document {
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let broken = |cause: yaml::Error| {
            let braces = if cause.message.contains("tab") { "" } else { "; text that starts with {{ needs quotes" };
            Error::new(format!("{name}:{}: {}", cause.line, cause.message))
                .with_hint(format!("fix the YAML at column {}{braces}", cause.column))
        };
        if let Some(loss) = yaml::first_loss(bytes).map_err(broken)? {
            return Err(
                Error::new(format!("{name}:{}: {}", loss.line, loss.message)).with_hint("fix the file at that line")
            );
        }
        let value = yaml::parse(bytes, Numbers::Exact).map_err(broken)?;
        Ok(Self { name: name.into(), value, outline: yaml::outline(bytes).map_err(broken)? })
    }

    pub fn root(&self) -> Node<'_> {
        let Self { name, value, outline } = self;
        Node { file: name, key: "", line: outline.line, outline: Some(outline), value }
    }
}

impl<'a> Node<'a> {
    /// As in `chartup.yaml:12`.
    pub fn place(self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    pub fn error(self, message: impl Display, hint: impl Into<String>) -> Error {
        Error::new(format!("{}: {message}", self.place())).with_hint(hint)
    }

    fn part(self, outline: Option<&'a Outline>, key: &'a str, value: &'a Value) -> Self {
        Self { key, line: outline.map_or(self.line, |outline| outline.line), outline, value, ..self }
    }

    fn parts(self) -> &'a [(String, Outline)] {
        self.outline.map_or(&[], |outline| &outline.parts)
    }

    pub fn get(self, key: &'a str) -> Self {
        self.part(self.parts().iter().find(|(name, _)| name == key).map(|(_, part)| part), key, &self.value[key])
    }

    /// Its bytes in the decoded text, if it is written out there.
    pub fn span(self) -> Option<Range<usize>> {
        self.outline.map(|outline| outline.span.clone())
    }

    pub fn present(self) -> Option<Self> {
        (!self.value.is_null()).then_some(self)
    }

    pub fn required(self, key: &'a str) -> Result<Self> {
        self.get(key).present().ok_or_else(|| self.error(format!("`{key}` is missing"), "add it to this entry"))
    }

    fn is_not(self, what: &str, hint: &str) -> Error {
        let subject = if self.key.is_empty() { "this".into() } else { format!("`{}`", self.key) };
        self.error(format!("{subject} must be {what}"), hint)
    }

    pub fn map(self) -> Result<&'a Map<String, Value>> {
        self.value.as_object().ok_or_else(|| self.is_not("a map", "write it as `key: value` lines, or as {key: value}"))
    }

    pub fn entries(self) -> Result<Vec<(&'a str, Self)>> {
        let outlines: HashMap<_, _> = self.parts().iter().map(|(name, part)| (name, part)).collect();
        let entries = self.optional(Self::map)?.into_iter().flatten();
        Ok(entries.map(|(key, value)| (&**key, self.part(outlines.get(key).copied(), key, value))).collect())
    }

    /// Refuses all but a map with no other keys than these.
    pub fn with_keys(self, known: &[&str]) -> Result<Self> {
        match self.entries()?.into_iter().find(|(key, _)| !known.contains(key)) {
            Some((key, node)) => Err(node.unknown("key", key, known)),
            None => Ok(self),
        }
    }

    pub fn unknown(self, what: &str, word: &str, known: &[impl AsRef<str>]) -> Error {
        let known = || known.iter().map(AsRef::as_ref);
        let hint = match nearest(word, known()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("choose from: {}", some_of(known(), 30)),
        };
        self.error(format!("unknown {what} {word:?}"), hint)
    }

    pub fn items(self) -> Result<Vec<Self>> {
        let item = |(index, value): (usize, &'a Value)| self.part(self.parts().get(index).map(|(_, it)| it), "", value);
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            _ => Err(self.is_not("a list", "start each item with `- `, or write [a, b]")),
        }
    }

    pub fn flag(self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.is_not("true or false", "write one of the two, without quotes"))
    }

    /// Reads it if it is there.
    pub fn optional<T>(self, read: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        self.present().map(read).transpose()
    }

    pub fn each<T>(self, read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        self.items()?.into_iter().map(read).collect()
    }

    /// One of an enumeration's values, spelled as on the command line.
    pub fn choice<T: clap::ValueEnum>(self, what: &str) -> Result<T> {
        let known = T::value_variants().iter().filter_map(T::to_possible_value).map(|it| it.get_name().to_owned());
        let word = self.text()?;
        T::from_str(word, false).map_err(|_| self.unknown(what, word, &known.collect::<Vec<_>>()))
    }

    pub fn text(self) -> Result<&'a str> {
        match self.value.as_str() {
            Some("") => Err(self.is_not("more than empty text", "fill it in, or leave it out")),
            Some(text) => Ok(text),
            None if self.value.is_null() => Err(self.is_not("text", "fill it in, or leave it out")),
            None => Err(self.is_not("text", "put it in quotes")),
        }
    }
}
