//! Lays values over defaults.
//!
//! This works on the templates' own shared maps because the sharing shows: from its third level on, `global` is one
//! map for a chart and its subcharts, so what a subchart adds there, by a default or by `set`, reaches the others.

use gotemplate::{List, Map, Value};

use crate::Dialect;

/// What a null does to the default below it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nulls {
    /// Both go.
    Delete,
    /// The null stays, to act on a later layer.
    Keep,
    /// The null stays, and replaces what is below it as well.
    Spread,
}

/// Fills in a copy of one chart's defaults. Under a subchart's key nulls are kept, for that chart's own defaults.
pub(super) fn add_defaults(
    values: &Map,
    defaults: &Map,
    nulls: Nulls,
    dialect: Dialect,
    is_subchart: impl Fn(&[u8]) -> bool,
) {
    let drops_nulls = |nulls| nulls == Nulls::Delete && dialect.drops_null_defaults();
    for (key, default) in defaults.entries() {
        match (values.get(&key), &default) {
            (None, Value::Nil) if drops_nulls(nulls) => {}
            (None, _) => values.insert(key, copy(&default, drops_nulls(nulls))),
            (Some(Value::Nil), _) if nulls == Nulls::Delete => _ = values.remove(&key),
            (Some(Value::Map(given)), Value::Map(default)) => {
                let nulls = if is_subchart(&key) { Nulls::Keep } else { nulls };
                underlay(&given, &copy_map(default, drops_nulls(nulls)), nulls);
            }
            _ => {}
        }
    }
}

/// Gives `upper` what it lacks of `lower`, at every level. The two then share those parts.
pub(super) fn underlay(upper: &Map, lower: &Map, nulls: Nulls) {
    if nulls == Nulls::Spread {
        upper.entries().into_iter().filter(|(_, value)| value.is_nil()).for_each(|(key, nil)| lower.insert(key, nil));
    }
    for (key, below) in lower.entries() {
        match (upper.get(&key), below) {
            (None, below) => upper.insert(key, below),
            (Some(Value::Nil), _) if nulls == Nulls::Delete => _ = upper.remove(&key),
            (Some(Value::Map(above)), Value::Map(below)) => underlay(&above, &below, nulls),
            _ => {}
        }
    }
}

/// Hands a chart's `global` down. The parent wins, except that a map and a non-map never replace each other.
pub(super) fn inherit_globals(subchart: &Map, parent: &Map) {
    let globals = |values: &Map| values.get("global").map_or(Some(Map::new()), |global| global.as_map().cloned());
    let (Some(own), Some(inherited)) = (globals(subchart), globals(parent)) else { return };
    for (key, value) in inherited.entries() {
        match (value, own.get(&key)) {
            (Value::Map(above), below @ (None | Some(Value::Map(_)))) => {
                let merged: Map = above.entries().into_iter().collect();
                if let Some(Value::Map(below)) = below {
                    underlay(&merged, &below, Nulls::Keep);
                }
                own.insert(key, merged);
            }
            (Value::Map(_), _) | (_, Some(Value::Map(_))) => {}
            (value, _) => own.insert(key, value),
        }
    }
    subchart.insert("global", own);
}

/// A copy that shares no map with the original. Nulls inside lists always stay.
pub(super) fn copy_map(map: &Map, drop_nulls: bool) -> Map {
    let kept = map.entries().into_iter().filter(|(_, value)| !(drop_nulls && value.is_nil()));
    kept.map(|(key, value)| (key, copy(&value, drop_nulls))).collect()
}

fn copy(value: &Value, drop_nulls: bool) -> Value {
    match value {
        Value::Map(map) => copy_map(map, drop_nulls).into(),
        Value::List(items) => items.iter().map(|item| copy(item, false)).collect::<List>().into(),
        scalar => scalar.clone(),
    }
}
