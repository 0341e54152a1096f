//! What one object names: what it reads, is served by, or scales.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::object::leaves::{Segment, leaves_where};
use crate::object::workload::pod_template;
use crate::object::{Fields, ObjectId, is_built_in, split_api_version};

/// Whether others can need it so, that it is better left than pruned.
pub fn can_be_needed(id: &ObjectId) -> bool {
    id.group.is_empty() && matches!(&*id.kind, "Secret" | "ConfigMap" | "ServiceAccount" | "Service")
}

/// What an object reads, names, or is served by.
pub(super) fn needs(object: &Value) -> BTreeSet<ObjectId> {
    let local = |kind, name: &Value| ObjectId::core(kind, object.namespace(), name.text(""));
    let service = |reference: &Value| ObjectId::core("Service", reference.text("/namespace"), reference.text("/name"));
    let pulls = |holder: &Value| {
        Vec::from_iter(holder.items("/imagePullSecrets").iter().map(|it| local("Secret", &it["name"])))
    };
    let mut all = pod_references(object);
    match (object.kind(), pod_template(object)) {
        (_, Some(pod)) => {
            all.extend(["serviceAccountName", "serviceAccount"].map(|key| local("ServiceAccount", &pod["spec"][key])));
            all.extend(pulls(&pod["spec"]));
        }
        ("ServiceAccount", _) => all.extend(pulls(object)),
        ("Ingress", _) => {
            all.extend(object.items("/spec/tls").iter().map(|tls| local("Secret", &tls["secretName"])));
            let paths = object.items("/spec/rules").iter().flat_map(|rule| rule.items("/http/paths"));
            let backends = paths.map(|path| &path["backend"]).chain([object.at("/spec/defaultBackend")]);
            all.extend(backends.map(|backend| local("Service", backend.at("/service/name"))));
        }
        ("MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration", _) => {
            all.extend(object.items("/webhooks").iter().map(|webhook| service(webhook.at("/clientConfig/service"))));
        }
        ("APIService", _) => all.extend([service(object.at("/spec/service"))]),
        (crate::object::CRD_KIND, _) => {
            all.extend([service(object.at("/spec/conversion/webhook/clientConfig/service"))])
        }
        _ if !is_built_in(object.group()) => {
            all.extend(named_secrets(object).into_iter().map(|name| local("Secret", name)))
        }
        _ => {}
    }
    all.retain(|id| !id.name.is_empty());
    all
}

/// A guess, by the keys of a custom resource. A certificate's `secretName` is what it writes, and it would do so again.
fn named_secrets(resource: &Value) -> Vec<&Value> {
    let names_one = |path: &[Segment]| {
        let key = |segment: Option<&Segment>| {
            if let Some(Segment::Key(key)) = segment { key.to_lowercase() } else { String::new() }
        };
        let (last, parent) = (key(path.last()), key(path.iter().nth_back(1)));
        last.ends_with("secretname")
            || (last == "name" && ["secret", "secretref", "secretkeyref"].iter().any(|end| parent.ends_with(end)))
    };
    let texts = leaves_where(&resource["spec"], Value::is_string).into_iter();
    texts.filter(|(path, _)| resource.kind() != "Certificate" && names_one(&path.0)).map(|(_, name)| name).collect()
}

/// What an object gets its data from, optional or not, as a backup must hold it.
pub fn uses(object: &Value) -> BTreeSet<ObjectId> {
    if !is_built_in(object.group()) {
        return BTreeSet::new();
    }
    let mut all: BTreeSet<_> = references(object).into_iter().map(|(id, _)| id).chain(needs(object)).collect();
    if crate::object::claim::is_claim(object) {
        all.insert(ObjectId::core("PersistentVolume", "", object.text("/spec/volumeName")));
    }
    all.retain(|id| id.kind != "Service" && !id.name.is_empty());
    all
}

/// The Secrets, ConfigMaps and claims that a custom resource may mean, by its keys. This guesses widely, for a backup.
pub fn names(resource: &Value) -> Vec<ObjectId> {
    let has =
        |key: &str, word: &str| key.as_bytes().windows(word.len()).any(|it| it.eq_ignore_ascii_case(word.as_bytes()));
    let (mut open, mut found) = (vec![&resource["spec"]], Vec::new());
    while let Some(holder) = open.pop() {
        open.extend(holder.as_array().into_iter().flatten());
        for (key, value) in holder.as_object().into_iter().flatten() {
            open.push(value);
            let kind = match value {
                _ if has(key, "configmap") => "ConfigMap",
                _ if has(key, "claim") => "PersistentVolumeClaim",
                _ if has(key, "secret") || has(key, "credential") || key == "certificateRefs" => "Secret",
                Value::Object(map) if map.contains_key("name") && map.contains_key("key") => "Secret",
                _ => continue,
            };
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let namespace = [item, holder].into_iter().find_map(|it| it["namespace"].as_str());
                let name = item.as_str().or(item["name"].as_str()).filter(|name| (1..=253).contains(&name.len()));
                found.extend(name.map(|name| {
                    ObjectId::core(kind, namespace.filter(|it| is_namespace(it)).unwrap_or(resource.namespace()), name)
                }));
            }
        }
    }
    found
}

fn is_namespace(text: &str) -> bool {
    crate::helm::check_namespace(text).is_ok()
}

/// Each reference in a workload's pods to a Secret, a ConfigMap or a claim, with what it refers to.
fn references(workload: &Value) -> Vec<(ObjectId, &Value)> {
    const REFERENCES: [(&str, &str, &str); 9] = [
        ("secret", "secretName", "Secret"),
        ("secret", "name", "Secret"),
        ("secretRef", "name", "Secret"),
        ("secretKeyRef", "name", "Secret"),
        ("nodePublishSecretRef", "name", "Secret"),
        ("configMap", "name", "ConfigMap"),
        ("configMapRef", "name", "ConfigMap"),
        ("configMapKeyRef", "name", "ConfigMap"),
        ("persistentVolumeClaim", "claimName", "PersistentVolumeClaim"),
    ];
    let (mut open, mut found) = (Vec::from_iter(pod_template(workload).map(|pod| &pod["spec"])), Vec::new());
    while let Some(value) = open.pop() {
        for (key, field, kind) in REFERENCES {
            found.extend(
                value[key][field].as_str().map(|name| (ObjectId::core(kind, workload.namespace(), name), &value[key])),
            );
        }
        open.extend(value.entries("").map(|(_, child)| child).chain(value.items("")));
    }
    found
}

/// The Secrets, ConfigMaps and claims that a workload's pods cannot start without.
pub fn pod_references(workload: &Value) -> BTreeSet<ObjectId> {
    references(workload).into_iter().filter(|(_, reference)| reference["optional"] != true).map(|(id, _)| id).collect()
}

/// Whether a workload's pods get a key of a Secret or ConfigMap: `true` by its name, and `false` with all the others.
pub fn reads_key(workload: &Value, holder: &ObjectId, key: &str) -> Option<bool> {
    let reading = references(workload).into_iter().filter(|(id, _)| id == holder).filter_map(|(_, reference)| {
        let mut named =
            reference.items("/items").iter().chain([reference]).filter_map(|it| it["key"].as_str()).peekable();
        if named.peek().is_none() { Some(false) } else { named.any(|named| named == key).then_some(true) }
    });
    reading.max()
}

/// What an autoscaler scales: a HorizontalPodAutoscaler, or KEDA's ScaledObject, which makes one.
pub fn scale_target(object: &Value) -> Option<ObjectId> {
    let reference = object["spec"].get("scaleTargetRef")?;
    let group = reference["apiVersion"].as_str().map_or("apps", |version| split_api_version(version).0);
    let kind = reference["kind"].as_str().unwrap_or("Deployment");
    Some(ObjectId::new(group, kind, object.namespace(), reference.text("/name")))
}
