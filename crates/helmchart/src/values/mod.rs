//! A release's values: what the user gives, and how it combines with a chart's defaults.

mod edit;
mod layers;
mod overrides;
pub(crate) mod schema;
mod set;
mod sops;
pub(crate) mod tree;

use gotemplate::{Map, Value};
use serde_json::Value as Json;

pub use self::edit::move_key;
use self::layers::Nulls;
pub use self::overrides::{Given, Layer, Overrides, Source};
use self::tree::Node;
use crate::fields::describe;
use crate::yaml::{self, Numbers};
use crate::{Chart, Dialect, Error, Result, Values, documents, limits, threads};

/// The keys that lead to a value.
pub type Key = Vec<String>;

/// Every value that holds no key. A list is one value: it replaces its default whole.
pub fn leaves(values: &Values) -> Vec<(Key, &Json)> {
    fn visit<'a>(values: &'a Values, key: &mut Key, found: &mut Vec<(Key, &'a Json)>) {
        for (name, value) in values {
            key.push(name.clone());
            match value.as_object().filter(|inner| !inner.is_empty()) {
                Some(inner) => visit(inner, key, found),
                None => found.push((key.clone(), value)),
            }
            key.pop();
        }
    }
    let mut found = Vec::new();
    visit(values, &mut Key::new(), &mut found);
    found
}

/// The value at a key.
pub fn get<'a>(values: &'a Values, key: &[String]) -> Option<&'a Json> {
    let (first, rest) = key.split_first()?;
    rest.iter().try_fold(values.get(first)?, |value, name| value.get(name))
}

/// Sets a value. What is in the way, and is no map, becomes one.
pub fn put(values: &mut Values, key: &[String], value: Json) {
    match key {
        [] => {}
        [last] => _ = values.insert(last.clone(), value),
        [first, rest @ ..] => {
            let inner = values.entry(first).or_insert(Json::Null);
            if !inner.is_object() {
                *inner = Values::new().into();
            }
            inner.as_object_mut().into_iter().zip([value]).for_each(|(inner, value)| put(inner, rest, value));
        }
    }
}

/// Removes a value, and the maps that it leaves empty.
pub fn remove(values: &mut Values, key: &[String]) -> Option<Json> {
    let (first, rest) = key.split_first()?;
    if rest.is_empty() {
        return values.remove(first);
    }
    let inner = values.get_mut(first)?.as_object_mut()?;
    let removed = remove(inner, rest)?;
    if inner.is_empty() {
        values.remove(first);
    }
    Some(removed)
}

/// What `.Values` would be: `user` over the defaults of the chart and of the subcharts that it enables.
pub fn effective(chart: &Chart, user: &Values, dialect: Dialect) -> Result<Values> {
    threads::on_deep_stack(|| to_json(&Node::resolve(chart, user, dialect)?.coalesce(user.into(), dialect)?), || ())
}

/// `user` over a record's `chart.values`, as `helm get values --all` shows them.
pub fn coalesce(defaults: &Values, user: &Values, dialect: Dialect) -> Values {
    let values = Map::from(user);
    layers::add_defaults(&values, &defaults.into(), Nulls::Delete, dialect, |_| false);
    // Only nesting beyond what any parser here accepts can fail.
    to_json(&values).unwrap_or_else(|_| user.clone())
}

/// Reads the content of a values file. Every number becomes a float.
pub fn parse(text: &[u8], dialect: Dialect) -> Result<Values> {
    let as_values = |document| match document {
        Json::Object(values) => Ok(values),
        Json::Null => Ok(Values::new()),
        other => Err(Error::new(format!("values must be a map of keys, not {}", describe(&other)))),
    };
    if !dialect.merges_values_documents() {
        return as_values(yaml::parse(text, Numbers::Float).map_err(Error::new)?);
    }
    let (mut values, mut tally) = (Values::new(), limits::Tally::default());
    for part in documents::split(yaml::decode(text).map_err(Error::new)?.as_bytes())? {
        merge(&mut values, as_values(part.parse(Numbers::Float, &mut tally)?)?);
    }
    Ok(values)
}

/// The first part of a values file that [`parse`] drops.
fn first_loss(text: &str, dialect: Dialect) -> Result<Option<Error>> {
    if !dialect.merges_values_documents() {
        return Ok(yaml::first_loss(text.as_bytes()).map_err(Error::new)?.map(Error::new));
    }
    documents::split(text.as_bytes())?.iter().find_map(|part| part.first_loss().transpose()).transpose()
}

/// Lays `over` on `base`, as a later values file over an earlier one: maps merge, and anything else replaces.
pub fn merge(base: &mut Values, over: Values) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Json::Object(below)), Json::Object(above)) => merge(below, above),
            (_, value) => _ = base.insert(key, value),
        }
    }
}

pub(crate) fn to_json(values: &Map) -> Result<Values> {
    match Value::Map(values.clone()).to_json().map_err(Error::new)? {
        Json::Object(values) => Ok(values),
        _ => Ok(Values::new()),
    }
}

/// The value as Go reads it from JSON.
pub fn with_floats(value: &Json) -> Json {
    map_numbers(value, &|number| number.as_f64().into())
}

/// The value as Go writes it to JSON, where a whole float has no fraction.
pub fn with_integers(value: &Json) -> Json {
    map_numbers(value, &|number| match number.as_f64() {
        Some(float) if number.is_f64() && float.fract() == 0.0 && float.abs() < 2f64.powi(53) => (float as i64).into(),
        _ => number.clone().into(),
    })
}

fn map_numbers(value: &Json, convert: &dyn Fn(&serde_json::Number) -> Json) -> Json {
    match value {
        Json::Number(number) => convert(number),
        Json::Array(items) => items.iter().map(|item| map_numbers(item, convert)).collect(),
        Json::Object(entries) => entries.iter().map(|(key, item)| (key.clone(), map_numbers(item, convert))).collect(),
        other => other.clone(),
    }
}
