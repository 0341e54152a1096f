//! The fields in which two versions of an object differ.

pub use crschema::join;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::merge::{by_key, identifying_key};

/// One field that is added, changed or removed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_null")]
    pub before: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_null")]
    pub after: Option<Value>,
}

fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl FieldChange {
    /// Whether it only spells out an empty value, which the server leaves out again.
    pub fn adds_nothing(&self) -> bool {
        fn is_empty(value: &Value) -> bool {
            match value {
                Value::Array(items) => items.is_empty(),
                Value::Object(map) => map.is_empty(),
                _ => value.is_null() || *value == "" || *value == false || *value == 0,
            }
        }
        self.before.is_none() && self.after.as_ref().is_some_and(is_empty)
    }

    /// Whether one of the two paths lies within the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        let within = |inner: &str, outer: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        within(&self.path, &other.path) || within(&other.path, &self.path)
    }
}

pub fn diff(before: &Value, after: &Value) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    walk("", Some(before), Some(after), &mut changes);
    changes
}

fn walk(path: &str, before: Option<&Value>, after: Option<&Value>, changes: &mut Vec<FieldChange>) {
    if before == after {
        return;
    }
    // These are shown key by key even when the whole map comes or goes, so that a Secret's keys can be named.
    let by_key = matches!(path, "data" | "stringData" | "metadata.labels" | "metadata.annotations");
    let maps = [before, after].map(|side| side.and_then(Value::as_object));
    let comes_or_goes = maps.iter().flatten().any(|map| !map.is_empty()) && (before.is_none() || after.is_none());
    if maps.iter().all(Option::is_some) || (by_key && comes_or_goes) {
        let keys: std::collections::BTreeSet<_> = maps.iter().flatten().flat_map(|map| map.keys()).collect();
        for key in keys {
            let [before, after] = maps.map(|map| map.and_then(|map| map.get(key)));
            walk(&join(path, key), before, after, changes);
        }
        return;
    }
    let found = changes.len();
    if let (Some(Value::Array(before)), Some(Value::Array(after))) = (before, after) {
        walk_lists(path, before, after, changes);
    }
    if changes.len() == found {
        changes.push(FieldChange { path: path.to_owned(), before: before.cloned(), after: after.cloned() });
    }
}

fn walk_lists(path: &str, before: &[Value], after: &[Value], changes: &mut Vec<FieldChange>) {
    if let Some(key) = identifying_key(&[before, after]) {
        let keyed = [before, after].map(|list| by_key(list, key));
        let added = after.iter().filter(|item| !keyed[0].contains_key(&item[key]));
        for item in before.iter().chain(added) {
            let [before, after] = keyed.each_ref().map(|list| list.get(&item[key]).copied());
            walk(&format!("{path}[{}]", item[key].as_str().unwrap_or_default()), before, after, changes);
        }
    } else if before.len() == after.len() && before.iter().all(Value::is_object) {
        for (index, (before, after)) in before.iter().zip(after).enumerate() {
            walk(&format!("{path}[{index}]"), Some(before), Some(after), changes);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_name_list_items_and_quote_dotted_keys() {
        let before = json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}], "args": ["a", "b"]});
        let after = json!({"env": [{"name": "A", "value": "2"}], "args": ["b", "a"], "data": {"a.txt": "x"}});
        let paths: Vec<_> = diff(&before, &after).into_iter().map(|change| change.path).collect();
        assert_eq!(paths, ["args", "data[\"a.txt\"]", "env[A].value", "env[B]"]);
    }
}
