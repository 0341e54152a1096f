//! What differs between two renders, in terms that carry over from one version of a chart to another.

use std::collections::BTreeSet;

use helmchart::render::Output;
use serde_json::Value;

use crate::base::text::{from_base64, is_digest};
use crate::object::{Fields, is_built_in};

/// A single value in a rendered object, or one line of it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub kind: String,
    pub name: String,
    /// With the names of list items, and without their positions.
    pub path: String,
    pub text: String,
    /// Kubernetes itself says what it means, not a program that reads it.
    pub is_typed: bool,
}

pub type Lines = BTreeSet<Line>;

impl Line {
    pub fn field(&self) -> [&str; 3] {
        [&self.kind, &self.name, &self.path]
    }

    /// Its field, wherever the object and the container are called something else.
    pub fn kind_of_field(&self) -> (&str, String) {
        let path =
            match self.path.split_once("ontainers[").and_then(|(before, rest)| Some((before, rest.split_once(']')?.1)))
            {
                Some((before, after)) => [before, after].concat(),
                None => self.path.clone(),
            };
        (&self.kind, path)
    }
}

/// The lines of the objects in a text. One that is no YAML counts as it stands.
pub fn lines_of(file: &str, text: &str) -> Lines {
    let mut lines = Lines::new();
    let place = |kind: &str, name: &str, is_typed| Line {
        kind: kind.into(),
        name: name.into(),
        path: String::new(),
        text: String::new(),
        is_typed,
    };
    match helmchart::manifest::objects(text) {
        Ok(documents) if !text.is_empty() => {
            for object in documents.iter().map(|document| &document.object) {
                let is_typed = is_built_in(object.group()) && !matches!(object.kind(), "ConfigMap" | "Secret");
                flatten(object, &mut place(object.kind(), object.name(), is_typed), &mut lines);
            }
        }
        _ => flatten(&text.into(), &mut place("", file, false), &mut lines),
    }
    lines
}

fn flatten(value: &Value, at: &mut Line, lines: &mut Lines) {
    let length = at.path.len();
    let mut descend = |step: &str, inner| {
        at.path.push_str(step);
        flatten(inner, at, lines);
        at.path.truncate(length);
    };
    match value {
        // A schema is large, and no value reaches into it.
        Value::Object(map) => map
            .iter()
            .filter(|(key, _)| *key != "openAPIV3Schema")
            .for_each(|(key, inner)| descend(&format!(".{key}"), inner)),
        Value::Array(items) => items.iter().for_each(|item| descend(&format!("[{}]", item.text("/name")), item)),
        Value::String(text) => {
            let is_encoded = at.kind == "Secret" && at.path.starts_with(".data.");
            let decoded = is_encoded.then(|| from_base64(text)).flatten();
            let text = decoded.as_ref().unwrap_or(text);
            let is_checksum = at.path.contains(".annotations.") && is_digest(text);
            let parts = text.trim_end().split('\n').filter(|_| !is_checksum);
            lines.extend(parts.map(|part| Line { text: part.trim().into(), ..at.clone() }));
        }
        Value::Null => {}
        other => _ = lines.insert(Line { text: other.to_string(), ..at.clone() }),
    }
}

/// The lines that go, and those that come.
#[derive(Debug, Clone, Default)]
pub struct Effect {
    pub removed: Lines,
    pub added: Lines,
}

impl Effect {
    pub fn between(before: &Output, after: &Output) -> Self {
        let own = |ours: &Output, theirs: &Output| -> Lines {
            ours.iter()
                .filter(|(file, text)| theirs.get(*file) != Some(text))
                .flat_map(|(file, text)| lines_of(file, text))
                .collect()
        };
        let (before, after) = (own(before, after), own(after, before));
        Self { removed: &before - &after, added: &after - &before }
    }

    pub fn len(&self) -> usize {
        self.removed.len() + self.added.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.removed.iter().chain(&self.added)
    }

    pub fn fields(&self) -> BTreeSet<[&str; 3]> {
        self.lines().map(Line::field).collect()
    }

    pub fn shared_with(&self, other: &Self) -> Self {
        Self { removed: &self.removed & &other.removed, added: &self.added & &other.added }
    }

    /// Whether it brings or takes fields, and does not just show the value.
    pub fn is_structural(&self) -> bool {
        self.removed.is_empty() != self.added.is_empty()
    }
}
