//! `managedFields`: who owns which field, and how Helm's ownership is put in order before an apply.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::Fields;

/// Helm's field manager. Under any other name, Helm 4 would conflict with us on its next upgrade.
pub const HELM: &str = "helm";

/// The members of a `fieldsV1` tree, each as its path.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct FieldSet(BTreeSet<Vec<String>>);

impl FieldSet {
    pub fn of<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Self {
        fn walk(node: &Value, path: &mut Vec<String>, members: &mut BTreeSet<Vec<String>>) {
            for (key, child) in node.entries("") {
                if key == "." {
                    members.insert(path.clone());
                    continue;
                }
                path.push(key.clone());
                if child.entries("").next().is_none() {
                    members.insert(path.clone());
                }
                walk(child, path, members);
                path.pop();
            }
        }
        let mut members = BTreeSet::new();
        for entry in entries {
            walk(&entry["fieldsV1"], &mut Vec::new(), &mut members);
        }
        Self(members)
    }

    pub fn tree(&self) -> Value {
        let mut root = json!({});
        // A path sorts ahead of those that extend it, so its successor tells whether it has children.
        let mut paths = self.0.iter().peekable();
        while let Some(path) = paths.next() {
            let node = path.iter().fold(&mut root, |node, key| &mut node[key]);
            *node = if paths.peek().is_some_and(|next| next.starts_with(path)) { json!({".": {}}) } else { json!({}) };
        }
        root
    }
}

pub fn entries(object: &Value) -> &[Value] {
    object.items("/metadata/managedFields")
}

pub fn is_subresource(entry: &Value) -> bool {
    !entry.text("/subresource").is_empty()
}

pub fn is_helms(entry: &Value) -> bool {
    entry["manager"] == HELM && !is_subresource(entry)
}

pub fn is_foreign(entry: &Value) -> bool {
    entry["manager"] != HELM && !is_subresource(entry)
}

/// Whether Helm's entries may lack a field of its manifest, because others took it or nothing was recorded.
pub fn may_be_incomplete(live: &Value) -> bool {
    let controllers_note = json!({"f:metadata": {"f:annotations": {"f:deployment.kubernetes.io/revision": {}}}});
    // Helm 4 owns a Secret's `stringData`, and nobody the `data` that the server makes of it.
    !entries(live).iter().any(|entry| is_helms(entry) && entry["fieldsV1"]["f:stringData"].is_null())
        || entries(live).iter().any(|entry| is_foreign(entry) && entry["fieldsV1"] != controllers_note)
}

/// The entries with all that Helm owns, and `rendered` besides, in one Apply entry; `None` if that is so already.
///
/// Helm 3's Update entry is another owner than Helm 4's Apply entry, and an apply removes only its own fields.
/// It also holds the server's defaults. Given the `manifests`, those become nobody's, and so stay as they are.
pub fn folded(live: &Value, rendered: &FieldSet, manifests: &[&Value]) -> Option<Vec<Value>> {
    let by = |operation| {
        FieldSet::of(entries(live).iter().filter(|entry| is_helms(entry) && entry["operation"] == operation))
    };
    let mut ours = by("Apply");
    let is_rendered =
        |path: &Vec<String>| manifests.is_empty() || manifests.iter().any(|manifest| has_member(manifest, path));
    ours.0.extend(by("Update").0.into_iter().filter(is_rendered));
    let owned_before = ours.0.len();
    ours.0.extend(rendered.0.iter().cloned());
    let mut changed = ours.0.len() != owned_before;
    let mut result = Vec::new();
    for entry in entries(live) {
        if is_helms(entry) {
            changed |= entry["operation"] != "Apply";
        } else if is_subresource(entry) {
            result.push(entry.clone());
        } else {
            let theirs = FieldSet::of([entry]);
            let left = FieldSet(&theirs.0 - &rendered.0);
            changed |= left != theirs;
            if !left.0.is_empty() {
                let mut entry = entry.as_object().cloned().unwrap_or_else(Map::new);
                entry.insert("fieldsV1".into(), left.tree());
                result.push(entry.into());
            }
        }
    }
    result.push(json!({
        "manager": HELM, "operation": "Apply", "apiVersion": live.api_version(),
        "fieldsType": "FieldsV1", "fieldsV1": ours.tree(),
    }));
    changed.then_some(result)
}

/// The part of an object that others than Helm have written.
pub fn written_by_others(live: &Value) -> Value {
    fn part(value: &Value, tree: &Value) -> Value {
        let members = tree.entries("").filter(|(member, _)| *member != ".");
        match value {
            _ if tree.entries("").next().is_none() => value.clone(),
            Value::Array(items) => {
                let item = |(member, tree): (&String, &Value)| {
                    let keys: Value = serde_json::from_str(member.strip_prefix("k:")?).ok()?;
                    let mut found =
                        part(items.iter().find(|item| keys.entries("").all(|(key, value)| item[key] == *value))?, tree);
                    json_patch::merge(&mut found, &keys);
                    Some(found)
                };
                members.filter_map(item).collect()
            }
            _ => {
                let field = |(member, tree): (&String, &Value)| {
                    let key = member.strip_prefix("f:")?;
                    Some((key.to_owned(), part(value.get(key)?, tree)))
                };
                Value::Object(members.filter_map(field).collect())
            }
        }
    }
    let theirs = FieldSet::of(entries(live).iter().filter(|entry| is_foreign(entry)));
    if theirs.0.is_empty() { json!({}) } else { part(live, &theirs.tree()) }
}

fn has_member(manifest: &Value, path: &[String]) -> bool {
    let Some((member, rest)) = path.split_first() else { return !manifest.is_null() };
    let parse = |text| serde_json::from_str::<Value>(text).unwrap_or_default();
    match member.split_once(':') {
        Some(("f", key)) => has_member(&manifest[key], rest),
        Some(("v", value)) => manifest.items("").contains(&parse(value)),
        Some(("k", keys)) => {
            // A key that the manifest leaves out, such as a port's protocol, has its default.
            let (keys, items) = (parse(keys), manifest.items("").iter());
            items
                .filter(|item| keys.entries("").all(|(key, value)| item[key].is_null() || item[key] == *value))
                .any(|item| has_member(item, rest))
        }
        _ => true,
    }
}

/// The entries that an object should have once it is back as it was in `before`.
pub fn restored(before: &Value, live: &Value, writers: &[&str]) -> Vec<Value> {
    let known = |entry: &Value| entries(before).iter().any(|old| old["manager"] == entry["manager"]);
    let newcomers = entries(live)
        .iter()
        .filter(|entry| is_subresource(entry) || !(known(entry) || writers.contains(&entry.text("/manager"))));
    entries(before).iter().filter(|entry| !is_subresource(entry)).chain(newcomers).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(entries: Value) -> Value {
        json!({"apiVersion": "v1", "metadata": {"managedFields": entries}})
    }

    #[test]
    fn a_member_with_children_keeps_its_dot() {
        let entry = json!({"fieldsV1": {"f:data": {".": {}, "f:a": {}}, "f:spec": {"f:b": {}}}});
        assert_eq!(FieldSet::of([&entry]).tree(), entry["fieldsV1"]);
    }

    #[test]
    fn folding_takes_rendered_fields_from_others_but_not_from_subresources() {
        let live = object(json!([
            {"manager": "helm", "operation": "Update", "fieldsV1": {"f:a": {}}},
            {"manager": "kubectl", "operation": "Update", "fieldsV1": {"f:b": {}, "f:c": {}}},
            {"manager": "hpa", "operation": "Update", "subresource": "scale", "fieldsV1": {"f:b": {}}},
        ]));
        let rendered = FieldSet::of([&json!({"fieldsV1": {"f:b": {}}})]);
        let result = folded(&live, &rendered, &[]).unwrap();
        let sets: Vec<_> = result.iter().map(|entry| entry["fieldsV1"].clone()).collect();
        assert_eq!(sets, [json!({"f:c": {}}), json!({"f:b": {}}), json!({"f:a": {}, "f:b": {}})]);
        assert_eq!(folded(&object(result.into()), &rendered, &[]), None);
    }
}
