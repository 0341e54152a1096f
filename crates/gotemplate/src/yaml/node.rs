//! The tree that gets written: numbers spelt out, and keys in go-yaml's order.

use std::borrow::Cow;

use base64::Engine as _;
use serde_json::Value as Json;

use super::{events, scalar};
use crate::go::time::Time;
use crate::go::{json, text};
use crate::limits::{self, Walk};
use crate::{Error, Value};

pub(super) enum Node<'a> {
    /// Null, a boolean, a number or a time.
    Word(Cow<'a, str>),
    Text(Cow<'a, str>),
    /// Base64 lines.
    Binary(String),
    List(Vec<Node<'a>>),
    Map(Vec<(Cow<'a, str>, Node<'a>)>),
}

pub(super) fn from_json(json: &Json) -> Node<'_> {
    match json {
        Json::Null => Node::Word("null".into()),
        Json::Bool(flag) => Node::Word(if *flag { "true" } else { "false" }.into()),
        Json::Number(number) => Node::Word(match number.as_f64().filter(|_| number.is_f64()) {
            // Helm writes JSON and reads it back as YAML, so a whole float becomes an integer if it fits one.
            Some(float) => match scalar::resolve(&json::float(float)) {
                scalar::Meaning::Integer(integer) => integer.to_string().into(),
                _ => scalar::float_text(float).into(),
            },
            None => number.to_string().into(),
        }),
        Json::String(text) => Node::Text(text.into()),
        Json::Array(items) => limits::recurse(|| Node::List(items.iter().map(from_json).collect())),
        Json::Object(entries) => {
            limits::recurse(|| sorted(entries.iter().map(|(key, item)| (key.into(), from_json(item))), false))
        }
    }
}

/// Does to strings what Helm's trip through JSON text and a YAML parser does.
pub(super) fn pass_through_parser(json: &mut Json) -> Result<(), Error> {
    const LONGEST_KEY: usize = 1022;
    let check = |text: &str| match text.chars().all(|character| character < ' ' || events::is_allowed(character)) {
        true => Ok(()),
        false => Err(Error::new("yaml: control characters are not allowed")),
    };
    limits::recurse(|| match json {
        Json::String(text) if text.bytes().any(|byte| byte >= 0x7f) => {
            check(text).map(|()| *text = fold_next_lines(text))
        }
        Json::Array(items) => items.iter_mut().try_for_each(pass_through_parser),
        Json::Object(entries) => entries.iter_mut().try_for_each(|(key, item)| {
            if key.contains(NEXT_LINE) || (key.len() > LONGEST_KEY && key.chars().count() > LONGEST_KEY) {
                return Err(Error::new("yaml: a key is too long, or holds a line break"));
            }
            check(key).and_then(|()| pass_through_parser(item))
        }),
        _ => Ok(()),
    })
}

/// JSON leaves this unescaped, and YAML takes it for a line break.
const NEXT_LINE: char = '\u{85}';

fn fold_next_lines(mut text: &str) -> String {
    let mut folded = String::new();
    while let Some((line, after)) = text.split_once(NEXT_LINE) {
        text = after.trim_start_matches([' ', NEXT_LINE]);
        let blank_lines = after[..after.len() - text.len()].matches(NEXT_LINE).count();
        folded += line.trim_end_matches(' ');
        folded += &if blank_lines == 0 { " ".into() } else { "\n".repeat(blank_lines) };
    }
    folded + text
}

/// For `toYamlPretty`, which does not go through JSON.
pub(super) fn from_value(value: &Value, walk: &mut Walk) -> Result<Node<'static>, Error> {
    walk.copy(value.bytes())?;
    if let Some(items) = value.items() {
        let nodes = |walk: &mut Walk| items.iter().map(|item| from_value(item, walk)).collect();
        return walk.descend(items.len(), nodes).map(Node::List);
    }
    Ok(match value {
        Value::Float(float) => Node::Word(scalar::float_text(*float).into()),
        Value::Str(bytes) => {
            str::from_utf8(bytes).map_or_else(|_| binary(bytes), |text| Node::Text(text.to_owned().into()))
        }
        Value::Map(map) => {
            let entries = map.entries().into_iter().map(|(key, item)| (key.to_string(), item));
            sorted(entry_nodes(entries.collect(), walk)?.into_iter(), true)
        }
        Value::Object(object) => match (value.downcast::<Time>(), object.marshal()) {
            (Some(time), _) => Node::Word(time.to_rfc3339().into()),
            (_, Some(_)) if object.type_name() == "time.Duration" => {
                Node::Text(object.to_text().unwrap_or_default().into())
            }
            (_, Some(marshalled)) => from_value(&marshalled, walk)?,
            _ => {
                let fields = object.fields().into_iter().map(|(name, field)| (name.to_lowercase(), field));
                Node::Map(entry_nodes(fields.collect(), walk)?)
            }
        },
        _ => Node::Word(value.to_json()?.to_string().into()),
    })
}

fn entry_nodes<'a>(entries: Vec<(String, Value)>, walk: &mut Walk) -> Result<Vec<(Cow<'a, str>, Node<'a>)>, Error> {
    walk.descend(entries.len(), |walk| {
        entries.into_iter().map(|(key, item)| Ok((key.into(), from_value(&item, walk)?))).collect()
    })
}

fn binary(bytes: &[u8]) -> Node<'static> {
    const LINE: usize = 70;
    let encoded = base64::prelude::BASE64_STANDARD.encode(bytes);
    if encoded.len() < LINE {
        return Node::Binary(encoded);
    }
    Node::Binary(encoded.as_bytes().chunks(LINE).map(|line| String::from_utf8_lossy(line) + "\n").collect())
}

/// Sorts by insertion, as go-yaml's order is not quite transitive and the standard sorts may panic on that.
fn sorted<'a>(entries: impl Iterator<Item = (Cow<'a, str>, Node<'a>)>, is_pretty: bool) -> Node<'a> {
    let mut sorted: Vec<(Cow<'a, str>, Node<'a>)> = Vec::with_capacity(entries.size_hint().0);
    for entry in entries {
        let comes_first = |other: &(Cow<'a, str>, Node<'a>)| precedes(&other.0, &entry.0, is_pretty);
        let at = if sorted.last().is_none_or(comes_first) { sorted.len() } else { sorted.partition_point(comes_first) };
        sorted.insert(at, entry);
    }
    Node::Map(sorted)
}

/// Natural order: numbers by value, and letters after everything else.
fn precedes(left: &str, right: &str, is_pretty: bool) -> bool {
    let Some(((at, a), b)) = left.char_indices().zip(right.chars()).find(|((_, a), b)| a != b) else {
        return left.len() < right.len();
    };
    let shared = &left[..at];
    match (text::is_letter(a), text::is_letter(b)) {
        (true, true) => a < b,
        (false, false) => {
            let mut shared_digits = shared.chars().rev().take_while(|&character| text::is_digit(character));
            // After another digit, a zero is not a leading one.
            let start = i64::from((a == '0' || b == '0') && shared_digits.any(|digit| digit != '0'));
            let number = |key: &str| {
                key[at..]
                    .chars()
                    .take_while(|&character| text::is_digit(character))
                    .fold((start, 0), |(sum, length), digit| {
                        (sum.wrapping_mul(10).wrapping_add(digit as i64 - '0' as i64), length + 1)
                    })
            };
            (number(left), a) < (number(right), b)
        }
        (a_is_letter, _) => a_is_letter == (is_pretty && shared.ends_with(text::is_digit)),
    }
}
