//! What a live object becomes when a new manifest replaces an old one.
//!
//! A server's dry run of an apply cannot tell: until Helm's field ownership has been put in order, which is a write,
//! it removes nothing.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::managed::{self, FieldSet};
use super::normalise::drop_nulls;
use super::quantity::same_amount;
use super::workload::pod_template_path;
use super::{Fields, ObjectId, is_built_in, set, take};

/// The live object with the fields of `new` set, and those that only the `previous` manifests have removed.
pub fn preview(live: &Value, previous: &[Value], new: &Value) -> Value {
    let entries = managed::entries(live);
    let trees = [
        FieldSet::of(entries).tree(),
        FieldSet::of(entries.iter().filter(|entry| managed::is_foreign(entry))).tree(),
        FieldSet::of(entries.iter().filter(|entry| managed::is_subresource(entry))).tree(),
    ];
    let place = Place {
        owned: &trees[0],
        foreign: &trees[1],
        scaled: &trees[2],
        built_in: is_built_in(new.group()),
        quantities: false,
    };
    let mut result = overlay(live, &previous.iter().collect::<Vec<_>>(), new, place);
    clear_stale_defaults(&mut result, previous, new);
    result
}

/// Whether an apply alone would leave in place something that [`preview`] removes.
pub fn outlives_apply(live: &Value, previous: &[Value], new: &Value) -> bool {
    drops_service_account(previous, new) || !stale_crd_fields(live, new).is_empty()
}

/// One spot in an object, with what `managedFields` says about it.
#[derive(Clone, Copy)]
struct Place<'a> {
    owned: &'a Value,
    foreign: &'a Value,
    scaled: &'a Value,
    built_in: bool,
    quantities: bool,
}

impl<'a> Place<'a> {
    fn step(self, member: &str) -> Self {
        Self { owned: &self.owned[member], foreign: &self.foreign[member], scaled: &self.scaled[member], ..self }
    }

    fn field(self, key: &str) -> Self {
        const HOLD_QUANTITIES: [&str; 10] = [
            "limits",
            "requests",
            "hard",
            "capacity",
            "sizeLimit",
            "divisor",
            "overhead",
            "averageValue",
            "max",
            "min",
        ];
        let quantities = self.quantities || (self.built_in && HOLD_QUANTITIES.contains(&key));
        Self { quantities, ..self.step(&format!("f:{key}")) }
    }

    /// The fields that identify the items of this list, if the server merges it item by item.
    fn list_keys(self) -> Option<Vec<String>> {
        let member = self.owned.entries("").find_map(|(member, _)| member.strip_prefix("k:"))?;
        Some(serde_json::from_str::<Map<String, Value>>(member).ok()?.keys().cloned().collect())
    }

    fn is_set(self) -> bool {
        self.owned.entries("").any(|(member, _)| member.starts_with("v:"))
    }

    fn same(self, live: &Value, wanted: &Value) -> bool {
        live == wanted
            || (live.is_number() && wanted.is_number() && live.as_f64() == wanted.as_f64())
            || (self.quantities && same_amount(live, wanted))
    }
}

fn overlay(live: &Value, old: &[&Value], new: &Value, place: Place) -> Value {
    match (live, new) {
        (Value::Object(live), Value::Object(new)) => overlay_map(live, old, new, place).into(),
        (Value::Array(live), Value::Array(new)) => overlay_list(live, old, new, place).into(),
        _ if place.same(live, new) => live.clone(),
        _ => without_nulls(new),
    }
}

fn without_nulls(value: &Value) -> Value {
    let mut value = value.clone();
    drop_nulls(&mut value);
    value
}

fn overlay_map(
    live: &Map<String, Value>,
    old: &[&Value],
    new: &Map<String, Value>,
    place: Place,
) -> Map<String, Value> {
    let mut result = Map::new();
    for (key, value) in live {
        let old: Vec<&Value> = old.iter().filter_map(|old| old.get(key)).filter(|old| !old.is_null()).collect();
        let place = place.field(key);
        let kept = match new.get(key).filter(|new| !new.is_null()) {
            Some(new) => Some(overlay(value, &old, new, place)),
            None if old.is_empty() || !place.scaled.is_null() => Some(value.clone()),
            None => what_others_added(key, value, &old, place),
        };
        result.extend(kept.map(|kept| (key.clone(), kept)));
    }
    for (key, value) in new.iter().filter(|(key, value)| !live.contains_key(*key) && !value.is_null()) {
        result.insert(key.clone(), without_nulls(value));
    }
    result
}

/// What stays of a map or list that the manifest has dropped.
fn what_others_added(key: &str, live: &Value, old: &[&Value], place: Place) -> Option<Value> {
    let shared = place.foreign.entries("").next().is_some() || matches!(key, "labels" | "annotations");
    match live {
        Value::Object(live) if shared => {
            Some(overlay_map(live, old, &Map::new(), place)).filter(|left| !left.is_empty()).map(Value::from)
        }
        Value::Array(live) if shared => {
            Some(overlay_list(live, old, &[], place)).filter(|left| !left.is_empty()).map(Value::from)
        }
        _ => None,
    }
}

fn overlay_list(live: &[Value], old: &[&Value], new: &[Value], place: Place) -> Vec<Value> {
    let old_items = || old.iter().flat_map(|old| old.items(""));
    if place.is_set() {
        let (present, wanted): (HashSet<_>, HashSet<_>) = (live.iter().collect(), new.iter().collect());
        let dropped: HashSet<_> = old_items().filter(|item| !wanted.contains(item)).collect();
        let staying = live.iter().filter(|item| !dropped.contains(item));
        return staying.chain(new.iter().filter(|item| !present.contains(item))).cloned().collect();
    }
    if let Some(keys) = place.list_keys() {
        let identity = |item: &Value| item_member(item, &keys);
        let (live_ids, new_ids): (Vec<_>, Vec<_>) =
            (live.iter().map(identity).collect(), new.iter().map(identity).collect());
        let present: HashMap<_, _> = live_ids.iter().zip(live).collect();
        let wanted: HashSet<_> = new_ids.iter().collect();
        if present.len() == live.len() && wanted.len() == new.len() {
            let mut earlier = HashMap::<_, Vec<_>>::new();
            for item in old_items() {
                earlier.entry(identity(item)).or_default().push(item);
            }
            let mut result: Vec<Value> = (new.iter().zip(&new_ids))
                .map(|(item, id)| match present.get(id) {
                    Some(live) => overlay(live, earlier.get(id).map_or(&[], Vec::as_slice), item, place.step(id)),
                    None => without_nulls(item),
                })
                .collect();
            for (index, id) in live_ids.iter().enumerate() {
                if !wanted.contains(id) && !earlier.contains_key(id) {
                    result.insert(index.min(result.len()), live[index].clone());
                }
            }
            return result;
        }
    }
    // The server replaces this list whole. If nobody has touched it, all that it has beyond the manifest is defaults.
    let as_before = !old.is_empty() && old.iter().all(|old| old.items("") == new);
    let untouched = as_before && place.foreign.is_null() && live.len() == new.len();
    if untouched && live.iter().zip(new).all(|(live, new)| overlay(live, &[new], new, place) == *live) {
        return live.to_vec();
    }
    new.iter().map(without_nulls).collect()
}

fn item_member(item: &Value, keys: &[String]) -> String {
    let value = |key: &String| match &item[key] {
        Value::Null if key == "protocol" => "TCP".into(),
        value => value.clone(),
    };
    format!("k:{}", Value::Object(keys.iter().map(|key| (key.clone(), value(key))).collect()))
}

/// Removes what the server once added, and would now refuse or read back.
fn clear_stale_defaults(result: &mut Value, previous: &[Value], new: &Value) {
    for strategy in ["strategy", "updateStrategy"] {
        let wanted = &new["spec"][strategy];
        if new.group() == "apps"
            && matches!(wanted.text("/type"), "Recreate" | "OnDelete")
            && wanted["rollingUpdate"].is_null()
        {
            take(result, &["spec", strategy, "rollingUpdate"]);
        }
    }
    for field in stale_crd_fields(result, new) {
        take(result, field);
    }
    if ObjectId::of(new).is_crd() {
        // A schema has no defaults: whatever the live one has besides is stale.
        set(result, &["spec", "versions"], new["spec"]["versions"].clone());
        if result["spec"]["conversion"].is_null() {
            set(result, &["spec", "conversion", "strategy"], "None");
        }
    }
    let Some(template) = pod_template_path(new) else { return };
    let wanted = &new.at(template)["spec"];
    let Some(pod) = result.pointer_mut(template).and_then(|template| template.get_mut("spec")) else { return };
    if drops_service_account(previous, new) {
        take(pod, &["serviceAccount"]);
    }
    for (volume, rendered) in named_pairs(pod, wanted, "volumes") {
        let sources: Vec<_> = volume.entries("").chain(rendered.entries("")).map(|(key, _)| key.clone()).collect();
        keep_only_rendered(
            volume,
            rendered,
            &Vec::from_iter(sources.iter().map(String::as_str).filter(|it| *it != "name")),
        );
    }
    for list in ["containers", "initContainers"] {
        for (container, rendered) in named_pairs(pod, wanted, list) {
            for (variable, rendered) in named_pairs(container, rendered, "env") {
                keep_only_rendered(variable, rendered, &["value", "valueFrom"]);
            }
            for name in ["livenessProbe", "readinessProbe", "startupProbe"] {
                if let Some(probe) = container.get_mut(name) {
                    keep_only_rendered(probe, &rendered[name], &["exec", "httpGet", "tcpSocket", "grpc"]);
                }
            }
        }
    }
}

/// Each item of a list with its namesake in the manifest, unless that has a name twice.
fn named_pairs<'a, 'b>(result: &'a mut Value, manifest: &'b Value, list: &str) -> Vec<(&'a mut Value, &'b Value)> {
    let rendered: HashMap<_, _> = manifest[list].items("").iter().map(|it| (it.text("/name"), it)).collect();
    let has_twins = rendered.len() < manifest[list].items("").len();
    let items = result.get_mut(list).and_then(Value::as_array_mut).filter(|_| !has_twins).into_iter().flatten();
    items.filter_map(|item| rendered.get(item.text("/name")).map(|rendered| (item, *rendered))).collect()
}

/// Of fields that exclude each other, the manifest's takes the place of a default, or of one that was set by hand.
fn keep_only_rendered(result: &mut Value, rendered: &Value, alternatives: &[&str]) {
    if alternatives.iter().any(|key| !rendered[key].is_null()) {
        alternatives.iter().filter(|key| rendered[key].is_null()).for_each(|key| drop(take(result, &[key])));
    }
}

/// The server copies `serviceAccountName` to its old alias, and back again once it is dropped.
fn drops_service_account(previous: &[Value], new: &Value) -> bool {
    let names_one = |object: &Value| {
        let pod = pod_template_path(object).map(|template| &object.at(template)["spec"]);
        pod.is_some_and(|pod| !pod.text("/serviceAccountName").is_empty() || !pod.text("/serviceAccount").is_empty())
    };
    previous.iter().any(names_one) && !names_one(new)
}

/// A CRD from `crds/` has no previous manifest to tell what it has dropped, so the live spec stands in for one.
fn stale_crd_fields(live: &Value, new: &Value) -> Vec<&'static [&'static str]> {
    if !ObjectId::of(new).is_crd() {
        return Vec::new();
    }
    let mut stale: Vec<&[&str]> = Vec::new();
    for field in [&["spec", "names", "shortNames"], &["spec", "names", "categories"]] {
        if !live["spec"]["names"][field[2]].is_null() && new["spec"]["names"][field[2]].is_null() {
            stale.push(field);
        }
    }
    let set_by_operator = managed::entries(live).iter().any(|entry| {
        managed::is_foreign(entry)
            && !entry.text("/manager").starts_with("kubectl")
            && !entry.at("/fieldsV1/f:spec/f:conversion/f:webhook/f:clientConfig/f:service").is_null()
    });
    // Some operators add their webhook at run time. With several versions, their objects still depend on it.
    let still_needed = set_by_operator && new["spec"]["conversion"].is_null() && new.items("/spec/versions").len() > 1;
    let has_webhook = !live.at("/spec/conversion/webhook").is_null();
    if has_webhook && new.text("/spec/conversion/strategy") != "Webhook" && !still_needed {
        stale.push(&["spec", "conversion"]);
    }
    stale
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deployment(pod: Value) -> Value {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": {"spec": pod}}})
    }

    fn live(pod: Value) -> Value {
        let containers = json!({"f:containers": {"k:{\"name\":\"app\"}": {}}});
        let fields = json!({"f:spec": {"f:template": {"f:spec": containers}}});
        let mut live = deployment(pod);
        live["metadata"] = json!({"managedFields": [{"manager": "helm", "fieldsV1": fields}]});
        live
    }

    #[test]
    fn defaults_sidecars_and_respelt_quantities_are_no_change() {
        let manifest = deployment(json!({"containers": [{"name": "app", "resources": {"limits": {"cpu": 0.5}}}]}));
        let live = live(json!({"dnsPolicy": "ClusterFirst", "containers": [
            {"name": "proxy"}, {"name": "app", "resources": {"limits": {"cpu": "500m"}}},
        ]}));
        assert_eq!(preview(&live, std::slice::from_ref(&manifest), &manifest), live);
    }

    #[test]
    fn what_the_manifest_drops_goes() {
        let old =
            deployment(json!({"serviceAccountName": "a", "containers": [{"name": "app", "tty": true}, {"name": "b"}]}));
        let new = deployment(json!({"containers": [{"name": "app"}]}));
        let mut live = live(old["spec"]["template"]["spec"].clone());
        live["spec"]["template"]["spec"]["serviceAccount"] = "a".into();
        assert_eq!(preview(&live, &[old], &new)["spec"], new["spec"]);
    }
}
