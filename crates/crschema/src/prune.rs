//! What the server does to a custom resource before it validates it: pruning and defaulting.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::join;

/// The metadata of an embedded resource keeps these fields, whatever its schema says.
static OBJECT_META: LazyLock<Value> = LazyLock::new(|| {
    let names = "name generateName namespace selfLink uid resourceVersion generation creationTimestamp \
        deletionTimestamp deletionGracePeriodSeconds labels annotations ownerReferences finalizers managedFields";
    let fields = names.split(' ').map(|name| (name, json!({"x-kubernetes-preserve-unknown-fields": true})));
    json!({"properties": Value::from_iter(fields)})
});

/// Removes what the schema does not declare, and nulls that it does not allow. Returns the paths of the former.
pub fn prune(object: &mut Value, schema: &Value) -> Vec<String> {
    let mut lost = Vec::new();
    prune_at(object, schema, &mut Vec::new(), Rules { is_resource: true, keeps_unknown: false }, &mut lost);
    lost
}

#[derive(Clone, Copy, Default)]
struct Rules {
    is_resource: bool,
    /// Inherited by the items of a list.
    keeps_unknown: bool,
}

enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

fn prune_at(value: &mut Value, schema: &Value, path: &mut Vec<String>, rules: Rules, lost: &mut Vec<String>) {
    let keeps_unknown = rules.keeps_unknown || schema["x-kubernetes-preserve-unknown-fields"] == true;
    let is_resource = rules.is_resource || schema["x-kubernetes-embedded-resource"] == true;
    let mut descend = |segment: Segment, child: &mut Value, schema: &Value, rules, lost: &mut Vec<String>| {
        if child.is_object() || child.is_array() {
            path.push(spell(path, segment));
            prune_at(child, schema, path, rules, lost);
            path.pop();
        }
    };
    let mut removed = Vec::new();
    match value {
        Value::Object(map) => map.retain(|key, child| {
            if is_resource && matches!(key.as_str(), "apiVersion" | "kind" | "metadata") {
                if key == "metadata" && !rules.is_resource {
                    descend(Segment::Key(key), child, &OBJECT_META, Rules::default(), lost);
                }
                return true;
            }
            let Some(declared) = property(schema, key) else {
                if !keeps_unknown {
                    removed.push(key.clone());
                }
                return keeps_unknown;
            };
            descend(Segment::Key(key), child, declared, Rules::default(), lost);
            !child.is_null() || !declared.is_object() || declared["nullable"] == true || !declared["default"].is_null()
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                descend(
                    Segment::Index(index),
                    item,
                    &schema["items"],
                    Rules { is_resource: false, keeps_unknown },
                    lost,
                );
            }
        }
        _ => {}
    }
    lost.extend(removed.iter().map(|key| spell(path, Segment::Key(key))));
}

fn spell(parents: &[String], segment: Segment) -> String {
    let parent = parents.last().map_or("", String::as_str);
    match segment {
        Segment::Key(key) => join(parent, key),
        Segment::Index(index) => format!("{parent}[{index}]"),
    }
}

/// The schema of a map's entry, if the map may have it.
pub fn property<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or_else(|| schema.get("additionalProperties").filter(|schema| !schema.is_null()))
}

/// Fills in the defaults of fields that are absent, or null without being nullable.
pub fn apply_defaults(value: &mut Value, schema: &Value) {
    if value.is_null() && schema["nullable"] != true {
        *value = schema["default"].clone();
    }
    match value {
        Value::Object(map) => {
            for (key, declared) in schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, declared)| !declared["default"].is_null())
            {
                map.entry(key).or_insert_with(|| declared["default"].clone());
            }
            for (key, child) in map {
                if let Some(declared) = property(schema, key) {
                    apply_defaults(child, declared);
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| apply_defaults(item, &schema["items"])),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_fields_go_except_where_the_schema_keeps_them() {
        let schema = json!({"properties": {"spec": {"properties": {
            "free": {"x-kubernetes-preserve-unknown-fields": true, "properties": {"typed": {"properties": {}}}},
            "list": {"items": {"properties": {"a": {"default": 1}}}},
        }}}});
        let mut object =
            json!({"kind": "A", "spec": {"old": 1, "free": {"x": 1, "typed": {"y": 1}}, "list": [{"b": 2}]}});
        assert_eq!(prune(&mut object, &schema), ["spec.free.typed.y", "spec.list[0].b", "spec.old"]);
        apply_defaults(&mut object, &schema);
        assert_eq!(object, json!({"kind": "A", "spec": {"free": {"x": 1, "typed": {}}, "list": [{"a": 1}]}}));
    }
}
