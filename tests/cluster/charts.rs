//! Small objects to make charts of.

use serde_json::{Value, json};

/// `base`, with a merge patch applied.
pub fn with(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// The lab's pods turn ready unless `tag` is `broken`, `missing` or `slow`.
pub fn deployment(tag: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"}, "spec": {
        "selector": {"matchLabels": {"app": "app"}},
        "template": {"metadata": {"labels": {"app": "app"}}, "spec": {"containers": [{"name": "app", "image": format!("example.invalid/{tag}")}]}},
    }})
}

pub fn stateful_set(tag: &str, storage: &str) -> Value {
    let claims = json!([{"metadata": {"name": "data"}, "spec": claim(storage)["spec"]}]);
    with(
        deployment(tag),
        json!({"kind": "StatefulSet", "spec": {"serviceName": "app", "volumeClaimTemplates": claims}}),
    )
}

pub fn job(tag: &str) -> Value {
    let spec = json!({"selector": null, "backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}});
    with(deployment(tag), json!({"apiVersion": "batch/v1", "kind": "Job", "spec": spec}))
}

pub fn claim(storage: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec})
}

/// The Widget CRD. Each version has the properties of its `spec`; the last is the storage version.
pub fn crd_in(versions: &[(&str, Value)]) -> Value {
    let version = |(name, properties): &(&str, Value)| {
        let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}, "status": status}});
        let storage = *name == versions[versions.len() - 1].0;
        json!({"name": name, "served": true, "storage": storage, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}})
    };
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.io"}, "spec": {
        "group": "example.io", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": versions.iter().map(version).collect::<Vec<_>>(),
    }})
}

pub fn crd(properties: Value) -> Value {
    crd_in(&[("v1", properties)])
}

/// Properties of these names, each a string.
pub fn strings(names: &[&str]) -> Value {
    Value::Object(names.iter().map(|name| ((*name).to_owned(), json!({"type": "string"}))).collect())
}

pub fn widget(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.io/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

pub fn owned_by(child: Value, owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]});
    with(child, json!({"metadata": {"ownerReferences": [reference]}}))
}

/// A conversion webhook behind a Service that has no endpoints, so that the server dials nothing.
pub fn converted_by(crd: Value, namespace: &str) -> Value {
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": namespace, "name": "converter"}}});
    with(crd, json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}))
}

pub fn converter() -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "converter"}, "spec": {"ports": [{"port": 443}]}})
}
