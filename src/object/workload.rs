//! Workloads: their pods, what those refer to, and their claims.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Fields, ObjectId};

/// Whether a StatefulSet that goes from one state to the other deletes the claims of the replicas that it loses.
pub fn scales_claims_away(from: &Value, to: &Value) -> bool {
    let ordinals = |set: &Value| {
        let start = set.int("/spec/ordinals/start");
        start..start.saturating_add(set.at("/spec/replicas").as_i64().unwrap_or(1))
    };
    let (had, keeps) = (ordinals(from), ordinals(to));
    let deletes = to.text("/spec/persistentVolumeClaimRetentionPolicy/whenScaled") == "Delete";
    deletes
        && !to.items("/spec/volumeClaimTemplates").is_empty()
        && !had.is_empty()
        && (keeps.start > had.start || keeps.end < had.end)
}

/// The replica that a claim is for, if a StatefulSet makes it from this template.
pub fn claim_ordinal(set: &Value, template: &Value, claim: &Value) -> Option<u32> {
    claim.name().strip_prefix(&format!("{}-{}-", template.name(), set.name()))?.parse().ok()
}

/// Where a kind keeps the template of its pods.
pub fn pod_template_path(object: &Value) -> Option<&'static str> {
    match (object.group(), object.kind()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Some("/spec/template"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
        _ => None,
    }
}

/// The Secrets, ConfigMaps and claims that a workload's pods cannot start without.
pub fn pod_references(workload: &Value) -> BTreeSet<ObjectId> {
    fn visit(value: &Value, found: &mut Vec<(&'static str, String)>) {
        const REFERENCES: [(&str, &str, &str); 8] = [
            ("secret", "secretName", "Secret"),
            ("secret", "name", "Secret"),
            ("secretRef", "name", "Secret"),
            ("secretKeyRef", "name", "Secret"),
            ("configMap", "name", "ConfigMap"),
            ("configMapRef", "name", "ConfigMap"),
            ("configMapKeyRef", "name", "ConfigMap"),
            ("persistentVolumeClaim", "claimName", "PersistentVolumeClaim"),
        ];
        let required = REFERENCES.iter().filter(|(key, ..)| value[key]["optional"] != true);
        found.extend(required.filter_map(|(key, field, kind)| Some((*kind, value[key][field].as_str()?.to_owned()))));
        value.entries("").map(|(_, child)| child).chain(value.items("")).for_each(|child| visit(child, found));
    }
    let mut found = Vec::new();
    visit(pod_template_path(workload).map_or(&Value::Null, |path| workload.at(path)), &mut found);
    let id = |(kind, name): (&str, String)| ObjectId {
        kind: kind.into(),
        group: String::new(),
        namespace: workload.namespace().into(),
        name,
    };
    found.into_iter().map(id).collect()
}
