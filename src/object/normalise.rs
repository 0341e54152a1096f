//! Turns a rendered object into the one that is sent.

use base64::prelude::*;
use serde_json::Value;

use super::{Fields, ObjectId, is_built_in, set, take};

/// Removes what a server-side apply would read otherwise than Helm's client-side patch does.
pub fn normalise(object: &mut Value) {
    if is_built_in(object.group()) {
        drop_nulls(object);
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
    if !secret.entries("/stringData").all(|(_, value)| value.is_string()) {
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
