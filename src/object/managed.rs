//! `managedFields`: who owns which field, and how Helm's ownership is put in order before an apply.

use super::leaves::{Path, Segment, leaves_where};
use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::Fields;

/// Writes what the release does not render, so that Helm never takes those fields for its own.
pub const CHARTUP: &str = "chartup";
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

/// A program that has Helm's SDK built in writes under its own name, as Flux and Terraform do. Where the name does not tell,
/// the mark of the release does.
pub fn is_helms(entry: &Value) -> bool {
    let manager = entry.text("/manager");
    let has_marked = !entry["fieldsV1"]["f:metadata"]["f:annotations"]["f:meta.helm.sh/release-name"].is_null();
    let is_by_hand = manager.starts_with("kube") || manager.starts_with(CHARTUP);
    !is_subresource(entry) && (manager.contains(HELM) || (has_marked && !is_by_hand))
}

pub fn is_foreign(entry: &Value) -> bool {
    !is_helms(entry) && !is_subresource(entry)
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
    let updated = by("Update");
    let (tree, mut in_manifests) = (updated.tree(), BTreeSet::new());
    for manifest in manifests {
        collect_members(manifest, &tree, &mut Vec::new(), &mut in_manifests);
    }
    ours.0.extend(updated.0.into_iter().filter(|path| manifests.is_empty() || in_manifests.contains(path)));
    let owned_before = ours.0.len();
    ours.0.extend(rendered.0.iter().cloned());
    let mut changed = ours.0.len() != owned_before;
    // Replicas that the manifests leave open are an autoscaler's. As Helm's, the apply would reset them to one.
    if !manifests.is_empty() && manifests.iter().all(|manifest| manifest["spec"]["replicas"].is_null()) {
        changed |= ours.0.remove(&["f:spec".to_owned(), "f:replicas".to_owned()][..]);
    }
    let mut result = Vec::new();
    for entry in entries(live) {
        if is_helms(entry) {
            changed |= entry["operation"] != "Apply" || entry["manager"] != HELM;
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
    written_by(live, is_foreign)
}

/// The part of an object that some of its managers own.
pub fn written_by(live: &Value, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let fields = FieldSet::of(entries(live).iter().filter(|entry| is_wanted(entry)));
    if fields.0.is_empty() { json!({}) } else { part(live, &fields.tree()) }
}

fn part(value: &Value, tree: &Value) -> Value {
    match value {
        _ if tree.entries("").next().is_none() => value.clone(),
        Value::Array(items) => {
            let mut index = ListIndex::new(items);
            let item = |(member, tree): (&String, &Value)| {
                let keys: Value = serde_json::from_str(member.strip_prefix("k:")?).ok()?;
                let mut found = part(index.with_keys(&keys).first()?, tree);
                json_patch::merge(&mut found, &keys);
                Some(found)
            };
            tree.entries("").filter_map(item).collect()
        }
        _ => {
            let field = |(member, tree): (&String, &Value)| {
                let key = member.strip_prefix("f:")?;
                Some((key.to_owned(), part(value.get(key)?, tree)))
            };
            Value::Object(tree.entries("").filter_map(field).collect())
        }
    }
}

/// Adds the paths of a tree of fields that a manifest has.
fn collect_members(manifest: &Value, tree: &Value, path: &mut Vec<String>, found: &mut BTreeSet<Vec<String>>) {
    let mut index = ListIndex::new(manifest.items(""));
    let set: HashSet<_> = manifest.items("").iter().filter(|item| !item.is_object()).collect();
    for (member, subtree) in tree.entries("") {
        let parse = |text| serde_json::from_str::<Value>(text).unwrap_or_default();
        let children = match member.split_once(':') {
            Some(("f", key)) => vec![&manifest[key]],
            Some(("v", value)) => set.get(&parse(value)).copied().into_iter().collect(),
            Some(("k", keys)) => index.with_keys(&parse(keys)),
            _ => Vec::new(),
        };
        path.push(member.clone());
        for child in children.into_iter().filter(|child| !child.is_null()) {
            found.insert(path.clone());
            collect_members(child, subtree, path, found);
        }
        path.pop();
    }
}

/// Finds a list's items by their keys, without a search for each.
struct ListIndex<'a> {
    items: &'a [Value],
    by_field: HashMap<String, HashMap<&'a Value, Vec<&'a Value>>>,
}

impl<'a> ListIndex<'a> {
    fn new(items: &'a [Value]) -> Self {
        Self { items, by_field: HashMap::new() }
    }

    /// A key that an item leaves out, such as a port's protocol, has its default.
    fn with_keys(&mut self, keys: &Value) -> Vec<&'a Value> {
        let Some((field, wanted)) = keys.entries("").next() else { return Vec::new() };
        let by_value = self.by_field.entry(field.clone()).or_insert_with(|| {
            let mut by_value = HashMap::<_, Vec<_>>::new();
            self.items.iter().for_each(|item| by_value.entry(&item[field]).or_default().push(item));
            by_value
        });
        let candidates = [wanted, &Value::Null].into_iter().filter_map(|value| by_value.get(value)).flatten();
        candidates
            .copied()
            .filter(|item| keys.entries("").all(|(key, value)| item[key].is_null() || item[key] == *value))
            .collect()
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

/// Whether some managers have written to an object between two of its states. That others took fields from them does not count.
pub fn was_written_by(before: &Value, live: &Value, is_wanted: impl Fn(&Value) -> bool + Copy) -> bool {
    let theirs = |object| entries(object).iter().filter(move |entry| is_wanted(entry));
    let [then, now] = [before, live].map(|object| theirs(object).map(|entry| entry.text("/time")).max());
    let [had, has] = [before, live].map(|object| FieldSet::of(theirs(object)));
    let operations = |object| BTreeSet::from_iter(theirs(object).map(|entry| entry.text("/operation")));
    // The times count whole seconds.
    now > then
        || !has.0.is_subset(&had.0)
        || !operations(live).is_subset(&operations(before))
        || (!has.0.is_empty() && part(before, &has.tree()) != part(live, &has.tree()))
}

/// The paths of the values that somebody else has written to `live`, and that none of the `copies` holds.
pub fn found_only_in(live: &Value, copies: &[&Value]) -> Vec<Path> {
    let is_somebodys =
        |entry: &Value| is_foreign(entry) && ![CHARTUP, "kube-controller-manager"].contains(&entry.text("/manager"));
    let theirs = written_by(live, is_somebodys);
    let is_bookkeeping = |path: &Path| {
        ["/status", "/metadata/finalizers", "/metadata/ownerReferences"].iter().any(|it| path.is_under(it))
    };
    let is_single = |value: &Value| !value.is_object() && !value.is_array();
    let is_lost =
        |path: &Path| path.get(live).is_some_and(|value| copies.iter().all(|copy| path.get(copy) != Some(value)));
    let mut paths: Vec<_> = leaves_where(&theirs, is_single).into_iter().map(|(path, _)| path).collect();
    // Their part has only some items of a list, so one without names counts as a whole.
    paths
        .iter_mut()
        .for_each(|path| path.0.truncate(path.0.iter().take_while(|it| !matches!(it, Segment::Item(_, None))).count()));
    paths.dedup();
    paths.retain(|path| !is_bookkeeping(path) && is_lost(path));
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(entries: Value) -> Value {
        json!({"apiVersion": "v1", "metadata": {"managedFields": entries}})
    }

    #[test]
    fn a_write_within_the_same_second_leaves_a_trace_and_anothers_does_not() {
        let state = |operation: &str, fields: Value, a: u8| {
            let entry =
                json!({"manager": HELM, "operation": operation, "time": "2026-01-01T00:00:00Z", "fieldsV1": fields});
            json!({"a": a, "b": 1, "metadata": {"managedFields": [entry]}})
        };
        let (a, b, both) = (json!({"f:a": {}}), json!({"f:b": {}}), json!({"f:a": {}, "f:b": {}}));
        for (live, expected) in [
            (state("Update", both.clone(), 1), false),
            (state("Update", b, 2), false),
            (state("Update", a.clone(), 2), true),
            (state("Apply", a, 1), true),
        ] {
            assert_eq!(was_written_by(&state("Update", both.clone(), 1), &live, is_helms), expected, "{live}");
        }
    }

    #[test]
    fn helms_sdk_is_known_under_any_name() {
        let marks = json!({"f:metadata": {"f:annotations": {"f:meta.helm.sh/release-name": {}}}});
        for (manager, fields, expected) in [
            ("helm-controller", &json!({}), true),
            ("terraform-provider-helm_v2.17.0_x5", &json!({}), true),
            ("fleetagent", &marks, true),
            ("fleetagent", &json!({}), false),
            ("kubectl-annotate", &marks, false),
        ] {
            assert_eq!(is_helms(&json!({"manager": manager, "fieldsV1": fields})), expected, "{manager}");
        }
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
