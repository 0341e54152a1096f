//! Merges of JSON values.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

/// The JSON merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let removed = from.keys().filter(|key| !to.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = to.iter().filter(|(key, value)| from.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), merge_patch(from.get(key).unwrap_or(&Value::Null), value)));
    removed.chain(changed).collect::<Map<_, _>>().into()
}

/// Whose value stays where both sides have changed it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Winner {
    Wanted,
    Live,
}

/// `live`, with the changes made that lead from `base` to `wanted`.
pub fn three_way(base: &Value, wanted: &Value, live: &Value, winner: Winner) -> Value {
    merge(Some(base), Some(wanted), Some(live), winner).unwrap_or_default()
}

fn merge(base: Option<&Value>, wanted: Option<&Value>, live: Option<&Value>, winner: Winner) -> Option<Value> {
    if base == wanted || wanted == live {
        return live.cloned();
    }
    if base == live {
        return wanted.cloned();
    }
    let is_map = |value: Option<&Value>| value.is_none_or(Value::is_object);
    match (base, wanted, live) {
        (_, _, Some(Value::Object(live))) if is_map(base) && is_map(wanted) => {
            let keys = live.keys().chain(wanted.and_then(Value::as_object).into_iter().flat_map(Map::keys));
            let merged = keys.filter_map(|key| {
                let (base, wanted) = (base.and_then(|base| base.get(key)), wanted.and_then(|wanted| wanted.get(key)));
                Some((key.clone(), merge(base, wanted, live.get(key), winner)?))
            });
            let merged: Map<_, _> = merged.collect();
            (wanted.is_some() || !merged.is_empty()).then(|| merged.into())
        }
        (Some(Value::Array(base)), Some(Value::Array(wanted)), Some(Value::Array(live))) => {
            Some(merge_lists(base, wanted, live, winner).into())
        }
        _ if winner == Winner::Wanted => wanted.cloned(),
        _ => live.cloned(),
    }
}

fn merge_lists(base: &[Value], wanted: &[Value], live: &[Value], winner: Winner) -> Vec<Value> {
    if let Some(key) = identifying_key(&[base, wanted, live]) {
        let keyed = [base, wanted, live].map(|list| by_key(list, key));
        let merged = |item: &Value| {
            let [base, wanted, live] = keyed.each_ref().map(|list| list.get(&item[key]).copied());
            merge(base, wanted, live, winner)
        };
        let (first, second) = if winner == Winner::Wanted { (wanted, live) } else { (live, wanted) };
        let mut seen = HashSet::new();
        return first.iter().chain(second).filter(|item| seen.insert(&item[key])).filter_map(merged).collect();
    }
    if winner == Winner::Wanted {
        return wanted.to_vec();
    }
    if base.len() != wanted.len() {
        return live.to_vec();
    }
    // Without names, an item is known only by being unchanged, wherever it has moved to.
    let mut counterparts = HashMap::<_, Vec<_>>::new();
    for (base, wanted) in base.iter().zip(wanted).rev() {
        counterparts.entry(base).or_default().push(wanted);
    }
    live.iter().map(|item| counterparts.get_mut(item).and_then(Vec::pop).unwrap_or(item).clone()).collect()
}

/// A list's items by their [`identifying_key`].
pub fn by_key<'a>(list: &'a [Value], key: &str) -> HashMap<&'a Value, &'a Value> {
    list.iter().map(|item| (&item[key], item)).collect()
}

/// A field that every item has, and that no two items of one list share.
pub fn identifying_key(lists: &[&[Value]]) -> Option<&'static str> {
    ["name", "mountPath", "type", "key", "id"].into_iter().find(|key| {
        lists.iter().all(|list| {
            let mut seen = HashSet::new();
            list.iter().all(|item| item[*key].as_str().is_some_and(|value| seen.insert(value)))
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_merge_patch_leads_from_one_to_the_other() {
        let (mut from, to) =
            (json!({"a": {"b": 1, "c": 2}, "d": [1], "e": 1}), json!({"a": {"b": 1}, "d": [2], "f": {}}));
        let patch = merge_patch(&from, &to);
        assert_eq!(patch, json!({"a": {"c": null}, "d": [2], "e": null, "f": {}}));
        json_patch::merge(&mut from, &patch);
        assert_eq!(from, to);
    }

    #[test]
    fn undoing_keeps_what_others_added() {
        let before = json!({"containers": [{"name": "app", "image": "1"}]});
        let after = json!({"containers": [{"name": "app", "image": "2"}], "labels": {"ours": "x"}});
        let live = json!({"containers": [{"name": "app", "image": "2"}, {"name": "proxy"}], "labels": {"ours": "x", "theirs": "y"}});
        assert_eq!(
            three_way(&after, &before, &live, Winner::Wanted),
            json!({"containers": [{"name": "app", "image": "1"}, {"name": "proxy"}], "labels": {"theirs": "y"}})
        );
    }

    #[test]
    fn pruned_fields_find_their_items_again_and_later_edits_stay() {
        let whole = json!({"size": 1, "old": true, "rules": [{"port": 1, "note": "a"}, {"port": 2, "note": "b"}]});
        let pruned = json!({"size": 1, "rules": [{"port": 1}, {"port": 2}]});
        let live = json!({"size": 5, "rules": [{"port": 3}, {"port": 2}]});
        assert_eq!(
            three_way(&pruned, &whole, &live, Winner::Live),
            json!({"size": 5, "old": true, "rules": [{"port": 3}, {"port": 2, "note": "b"}]})
        );
    }
}
