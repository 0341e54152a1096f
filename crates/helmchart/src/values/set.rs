//! The syntax of `--set` and its kin: `a.b[0].c=value,list={x,y}`.

use serde_json::Value as Json;

use crate::error::Context;
use crate::fields::describe;
use crate::{Error, Result, Values};

/// Helm's own limits.
const MAX_INDEX: usize = 65_536;
const MAX_DOTS: usize = 30;
/// Keys and indexes in one path.
const MAX_STEPS: usize = 100;

/// How the text after `=` is read.
#[derive(Clone, Copy)]
pub(super) enum Syntax {
    /// Up to a comma, or a list in braces. The function makes a value of each piece.
    Text(fn(String) -> Result<Json>),
    Json,
    /// All the rest, as it is. Keys have no escapes either.
    Literal,
}

enum Step {
    Key(String),
    Index(usize),
}

/// Applies every assignment in `text`.
pub(super) fn apply(values: &mut Values, text: &str, syntax: Syntax) -> Result<()> {
    let mut input = Input { rest: text, syntax };
    let mut root = Json::Object(std::mem::take(values));
    while !input.rest.is_empty() {
        let before = input.rest;
        let path = input.path().map_err(|error| {
            // What follows a comma may be the rest of a password, so it is not quoted.
            let place = match text.len() - before.len() {
                0 if !text.contains('=') => format!("in {text:?}"),
                0 => "in the first key".to_owned(),
                offset => format!("at character {}", text[..offset].chars().count() + 1),
            };
            error
                .within(place)
                .with_hint(r"write KEY=VALUE, with `\,` for a comma in a value and `\.` for a dot in a key")
        })?;
        let key = &before[..before.len() - input.rest.len() - 1];
        let extends_lists = !input.rest.is_empty() || !matches!(syntax, Syntax::Text(_));
        let value = input.value().context(key)?;
        assign(&mut root, &path, value, extends_lists).context(key)?;
    }
    if let Json::Object(root) = root {
        *values = root;
    }
    Ok(())
}

/// What plain `--set` makes of a value. A fraction, or a number with a leading zero, stays a string.
pub(super) fn typed(text: String) -> Result<Json> {
    let words = [("true", Json::Bool(true)), ("false", Json::Bool(false)), ("null", Json::Null), ("0", 0.into())];
    let word = words.into_iter().find(|(word, _)| text.eq_ignore_ascii_case(word)).map(|(_, value)| value);
    let integer = text.parse::<i64>().ok().filter(|_| !text.starts_with('0')).map(Json::from);
    Ok(word.or(integer).unwrap_or(Json::String(text)))
}

struct Input<'a> {
    rest: &'a str,
    syntax: Syntax,
}

impl Input<'_> {
    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    fn skip(&mut self, character: char) -> bool {
        self.rest.strip_prefix(character).map(|rest| self.rest = rest).is_some()
    }

    /// The text up to the first of `stops` that is not escaped, and that stop, unless the input ended.
    fn until(&mut self, stops: &str) -> (String, Option<char>) {
        let mut text = String::new();
        loop {
            match self.next() {
                Some('\\') if !matches!(self.syntax, Syntax::Literal) => text.extend(self.next()),
                Some(character) if !stops.contains(character) => text.push(character),
                stop => return (text, stop),
            }
        }
    }

    /// Reads up to and including the `=`.
    fn path(&mut self) -> Result<Vec<Step>> {
        let stops = if matches!(self.syntax, Syntax::Literal) { "=[." } else { "=[.," };
        let (mut steps, mut dots) = (Vec::new(), 0);
        loop {
            let (key, mut stop) = self.until(stops);
            if key.is_empty() {
                return Err(Error::new("a key is empty"));
            }
            steps.push(Step::Key(key));
            dots += usize::from(stop == Some('.'));
            while stop == Some('[') {
                steps.push(Step::Index(self.index()?));
                stop = self.next();
            }
            if dots > MAX_DOTS || steps.len() > MAX_STEPS {
                return Err(Error::new(format!("the key is nested more than {MAX_DOTS} levels deep")));
            }
            match stop {
                Some('=') => return Ok(steps),
                Some('.') => {}
                None | Some(',') => return Err(Error::new("a key has no value")),
                Some(_) => return Err(Error::new("only `=`, `.` or `[` may follow a list index")),
            }
        }
    }

    fn index(&mut self) -> Result<usize> {
        let (digits, stop) = self.until("]");
        let index = digits.parse().ok().filter(|&index| stop.is_some() && index <= MAX_INDEX);
        index.ok_or_else(|| Error::new(format!("a list index must be a number from 0 to {MAX_INDEX}, in brackets")))
    }

    /// Reads a value, and the comma after it.
    fn value(&mut self) -> Result<Json> {
        match self.syntax {
            Syntax::Literal => Ok(std::mem::take(&mut self.rest).into()),
            Syntax::Json => self.json(),
            Syntax::Text(_) if self.rest.is_empty() => Ok("".into()),
            Syntax::Text(convert) if self.rest.starts_with('{') => self.list(convert),
            Syntax::Text(convert) => convert(self.until(",").0),
        }
    }

    fn list(&mut self, convert: fn(String) -> Result<Json>) -> Result<Json> {
        self.skip('{');
        let mut items = Vec::new();
        loop {
            let (item, stop) = self.until(",}");
            let stop = stop.ok_or_else(|| Error::new("the list has no closing `}`"))?;
            items.push(convert(item)?);
            if stop == '}' {
                self.skip(',');
                return Ok(items.into());
            }
        }
    }

    fn json(&mut self) -> Result<Json> {
        self.rest = self.rest.trim_start();
        if self.skip(',') {
            return Ok(Json::Null);
        }
        let mut stream = serde_json::Deserializer::from_str(self.rest).into_iter::<Json>();
        let value = stream.next().transpose().context("the value is not JSON")?.unwrap_or_default();
        self.rest = self.rest[stream.byte_offset()..].trim_start();
        self.skip(',');
        Ok(super::with_floats(&value))
    }
}

/// `extends_lists` is off for an empty value at the very end: with `a[1].b=`, Helm adds no item to the list.
fn assign(slot: &mut Json, path: &[Step], value: Json, extends_lists: bool) -> Result<()> {
    let Some((step, rest)) = path.split_first() else {
        *slot = value;
        return Ok(());
    };
    let container = || if let Some(Step::Index(_)) = rest.first() { Json::Array(vec![]) } else { Values::new().into() };
    let inner = match (step, slot) {
        (Step::Key(key), Json::Object(map)) => map.entry(key).or_insert_with(container),
        (&Step::Index(index), Json::Array(items)) => {
            let is_vacant = items.get(index).is_none_or(|item| item.is_null() && container().is_array());
            if is_vacant && !extends_lists && matches!(rest.last(), Some(Step::Key(_))) {
                return Ok(());
            }
            items.resize(items.len().max(index + 1), Json::Null);
            // An item makes way for a map, but not for a list.
            if is_vacant || (container().is_object() && !items[index].is_object()) {
                items[index] = container();
            }
            &mut items[index]
        }
        (Step::Key(_), other) => return Err(conflict("a map", other)),
        (Step::Index(_), other) => return Err(conflict("a list", other)),
    };
    assign(inner, rest, value, extends_lists)
}

fn conflict(wanted: &str, found: &Json) -> Error {
    Error::new(format!("the key needs {wanted} where an earlier file or flag has set {}", describe(found)))
}
