//! Reads a YAML map as Helm reads one into a struct: keys match in any case, null is the same as absent, and a
//! number or boolean will do for a string.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a Json);

impl<'a> Fields<'a> {
    /// `what` names the value in the error, if it is not a map.
    pub fn of(value: &'a Json, what: &str) -> Result<Self> {
        match value {
            Json::Object(_) | Json::Null => Ok(Self(value)),
            other => Err(mismatch(what, "a map", other)),
        }
    }

    pub fn get(self, key: &str) -> &'a Json {
        let entry = self.0.as_object().and_then(|map| map.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(key)));
        entry.map_or(&Json::Null, |(_, value)| value)
    }

    pub fn fields(self, key: &str) -> Result<Self> {
        Self::of(self.get(key), key)
    }

    pub fn text(self, key: &str) -> Result<String> {
        text(self.get(key), key)
    }

    pub fn flag(self, key: &str) -> Result<bool> {
        match self.get(key) {
            Json::Null => Ok(false),
            Json::Bool(flag) => Ok(*flag),
            other => Err(mismatch(key, "true or false", other)),
        }
    }

    pub fn list(self, key: &str) -> Result<&'a [Json]> {
        match self.get(key) {
            Json::Null => Ok(&[]),
            Json::Array(items) => Ok(items),
            other => Err(mismatch(key, "a list", other)),
        }
    }

    pub fn texts(self, key: &str) -> Result<Vec<String>> {
        self.list(key)?.iter().map(|item| text(item, key)).collect()
    }

    pub fn text_map(self, key: &str) -> Result<BTreeMap<String, String>> {
        let entries = self.fields(key)?.0.as_object().into_iter().flatten();
        entries.map(|(name, value)| Ok((name.clone(), text(value, name).map_err(|error| error.within(key))?))).collect()
    }
}

fn text(value: &Json, key: &str) -> Result<String> {
    match value {
        Json::Null => Ok(String::new()),
        Json::String(text) => Ok(text.clone()),
        Json::Bool(flag) => Ok(flag.to_string()),
        Json::Number(number) if number.is_f64() => Ok(short_float(number.as_f64().unwrap_or_default() as f32)),
        Json::Number(integer) => Ok(integer.to_string()),
        other => Err(mismatch(key, "a string", other)),
    }
}

/// An unquoted `1.10` becomes `1.1`, with single precision and Go's exponents.
fn short_float(number: f32) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}

/// What a value is, without its content, which may be secret.
pub(crate) fn describe(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "a boolean",
        Json::Number(_) => "a number",
        Json::String(_) => "a string",
        Json::Array(_) => "a list",
        Json::Object(_) => "a map",
    }
}

fn mismatch(what: &str, expected: &str, found: &Json) -> Error {
    Error::new(format!("{what} must be {expected}, not {}", describe(found)))
}
