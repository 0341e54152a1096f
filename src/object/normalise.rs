//! Turns a rendered object into the one that is sent.

use base64::prelude::*;
use helmchart::Dialect;
use serde_json::Value;

use super::{Fields, ObjectId, is_built_in, set, take};

/// Removes what a server-side apply would read otherwise than Helm's client-side patch does.
pub fn normalise(object: &mut Value) {
    if ObjectId::of(object).is_crd() {
        drop_nulls(object);
        take(object, &["status"]);
    } else if is_built_in(object.group()) {
        drop_absent(object);
        take(object, &["status"]);
    } else if let Some(metadata) = object.get_mut("metadata") {
        // Elsewhere in a custom resource a null may carry meaning.
        drop_nulls(metadata);
    }
    for key in ["creationTimestamp", "resourceVersion", "uid", "managedFields", "generation"] {
        take(object, &["metadata", key]);
    }
    let id = ObjectId::of(object);
    if id.is("", "Secret") {
        fold_string_data(object);
    } else if id.is_crd() {
        drop_placeholder_ca(object);
    } else if id.is("rbac.authorization.k8s.io", "ClusterRole")
        && !object["aggregationRule"].is_null()
        && object.items("/rules").is_empty()
    {
        // The controller fills these in; an empty list would take all rights away for a moment.
        take(object, &["rules"]);
    }
}

/// In these a null is not an absent key: the server stores it as an empty text.
fn holds_texts(key: &str) -> bool {
    matches!(
        key,
        "data" | "stringData" | "binaryData" | "labels" | "annotations" | "nodeSelector" | "matchLabels" | "parameters"
    )
}

fn drop_absent(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, child| !child.is_null());
            map.iter_mut().filter(|(key, _)| !holds_texts(key)).for_each(|(_, child)| drop_absent(child));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_absent),
        _ => {}
    }
}

/// Settles the keys without a value that [`normalise`] has left in a built-in kind. `previous` is the last manifest.
///
/// Such a key is made, and stays, with an empty text. Over a value it asks for the key to go, and Helm 3 adds none but data.
pub fn settle_empty_keys(object: &mut Value, live: Option<&Value>, previous: &Value, dialect: Dialect) {
    fn walk(value: &mut Value, live: Option<&Value>, previous: &Value, adds: bool) {
        match value {
            Value::Object(map) => map.retain(|key, child| {
                if !child.is_null() {
                    walk(child, live.map(|live| &live[key]), &previous[key], adds || key == "data");
                    return true;
                }
                *child = "".into();
                match live.map(|live| live.get(key)) {
                    None => true,
                    Some(Some(text)) => text == "",
                    Some(None) => adds && previous.get(key).is_none(),
                }
            }),
            Value::Array(items) => items
                .iter_mut()
                .enumerate()
                .for_each(|(at, item)| walk(item, live.map(|live| &live[at]), &previous[at], adds)),
            _ => {}
        }
    }
    if is_built_in(object.group()) && !ObjectId::of(object).is_crd() {
        walk(object, live, previous, dialect == Dialect::Helm4);
    }
}

pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, child| !child.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn fold_string_data(secret: &mut Value) {
    // Anything but text is left for the server to refuse.
    if !secret.entries("/stringData").all(|(_, value)| value.is_string() || value.is_null()) {
        return;
    }
    for (key, value) in take(secret, &["stringData"]).unwrap_or_default().entries("") {
        set(secret, &["data", key], BASE64_STANDARD.encode(value.text("")));
    }
}

/// The server refuses a placeholder over an injected certificate, and keeps that one if none is sent.
fn drop_placeholder_ca(crd: &mut Value) {
    let bundle = BASE64_STANDARD.decode(crd.text("/spec/conversion/webhook/clientConfig/caBundle").trim());
    if bundle.is_ok_and(|bytes| !String::from_utf8_lossy(&bytes).contains("-----BEGIN")) {
        take(crd, &["spec", "conversion", "webhook", "clientConfig", "caBundle"]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_without_a_value_is_empty_unless_it_asks_for_a_removal() {
        let pod = |selector: Value| json!({"apiVersion": "v1", "kind": "Pod", "spec": {"nodeSelector": selector}});
        let (none, null, empty) = (json!({}), json!({"a": null}), json!({"a": ""}));
        for (live, previous, dialect, expected) in [
            (None, &none, Dialect::Helm3, &empty),
            (Some(&empty), &null, Dialect::Helm3, &empty),
            (Some(&none), &none, Dialect::Helm4, &empty),
            (Some(&none), &none, Dialect::Helm3, &none),
            (Some(&none), &null, Dialect::Helm4, &none),
            (Some(&json!({"a": "set"})), &none, Dialect::Helm4, &none),
        ] {
            let mut object = pod(null.clone());
            normalise(&mut object);
            settle_empty_keys(&mut object, live.cloned().map(pod).as_ref(), &pod(previous.clone()), dialect);
            assert_eq!(object, pod(expected.clone()), "{live:?} after {previous}");
        }
    }
}
