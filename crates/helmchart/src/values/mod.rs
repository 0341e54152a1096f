//! A release's values: what the user gives, and how it combines with a chart's defaults.

mod layers;
mod overrides;
pub(crate) mod schema;
mod set;
pub(crate) mod tree;

use gotemplate::{Map, Value};
use serde_json::Value as Json;

use self::layers::Nulls;
pub use self::overrides::{Layer, Overrides};
use self::tree::Node;
use crate::fields::describe;
use crate::yaml::{self, Numbers};
use crate::{Chart, Dialect, Error, Result, Values, documents, limits};

/// The values to store after an upgrade, as with Helm's `--reset-then-reuse-values`: `given` over the record's.
///
/// A null over a stored value drops it, which brings the chart's default back. Stored numbers become floats.
pub fn carry(stored_config: &Values, given: &Values) -> Values {
    let mut carried = given.clone();
    for (key, stored) in stored_config {
        match (given.get(key), stored) {
            (None, _) => _ = carried.insert(key.clone(), with_floats(stored)),
            (Some(Json::Object(given)), Json::Object(stored)) => carried[key] = carry(stored, given).into(),
            (Some(Json::Null), stored) if !stored.is_null() => _ = carried.remove(key),
            _ => {}
        }
    }
    carried
}

/// What `.Values` would be: `user` over the defaults of the chart and of the subcharts that it enables.
pub fn effective(chart: &Chart, user: &Values, dialect: Dialect) -> Result<Values> {
    limits::on_deep_stack(|| to_json(&Node::resolve(chart, user, dialect)?.coalesce(user.into(), dialect)?), || ())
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
fn with_floats(value: &Json) -> Json {
    map_numbers(value, &|number| number.as_f64().into())
}

/// The value as Go writes it to JSON, where a whole float has no fraction.
pub(crate) fn with_integers(value: &Json) -> Json {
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
