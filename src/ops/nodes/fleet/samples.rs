//! Small objects for unit tests. Each takes a merge patch.

use serde_json::{Value, json};

use super::Fleet;
use crate::plan::{Finding, Severity};

pub fn patched(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn fleet(objects: impl IntoIterator<Item = Value>) -> Fleet {
    let mut fleet = Fleet::default();
    objects.into_iter().for_each(|object| fleet.add(object));
    fleet
}

pub fn unready() -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
}

pub fn node(name: &str, version: &str, patch: Value) -> Value {
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"host": name}},
        "status": {
            "nodeInfo": {"kubeletVersion": version}, "allocatable": {"cpu": "2", "pods": "3"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    });
    patched(node, patch)
}

/// A ready pod of [`workload`].
pub fn pod(name: &str, node: &str, patch: Value) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web", "uid": "web", "controller": true});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": name, "namespace": "ns", "uid": name, "labels": {"app": "web"}, "ownerReferences": [owner],
        },
        "spec": {"nodeName": node, "restartPolicy": "Always"},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    patched(pod, patch)
}

pub fn workload(kind: &str, replicas: i64, patch: Value) -> Value {
    let workload = json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "web", "namespace": "ns", "uid": "web"},
        "spec": {"replicas": replicas, "template": {"metadata": {"labels": {"app": "web"}}}},
        "status": {"availableReplicas": replicas},
    });
    patched(workload, patch)
}

/// A budget that its controller has not seen yet.
pub fn budget(name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "ns", "generation": 1},
        "spec": patched(json!({"selector": {"matchLabels": {"app": "web"}}}), spec),
    })
}

/// A volume for the claim `data`, and the patch that gives a pod that claim.
pub fn volume(spec: Value) -> (Value, Value) {
    let spec = patched(json!({"claimRef": {"namespace": "ns", "name": "data"}}), spec);
    (
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": spec}),
        json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}}),
    )
}

/// A Job with no retries.
pub fn job(patch: Value) -> Value {
    let metadata = json!({"name": "nightly", "namespace": "ns", "uid": "nightly"});
    patched(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"backoffLimit": 0}}), patch)
}

/// A running pod of [`job`].
pub fn job_pod(name: &str, node: &str, patch: Value) -> Value {
    let owner =
        json!({"apiVersion": "batch/v1", "kind": "Job", "name": "nightly", "uid": "nightly", "controller": true});
    patched(
        pod(name, node, json!({"metadata": {"ownerReferences": [owner]}, "spec": {"restartPolicy": "Never"}})),
        patch,
    )
}

pub fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// The codes, with `!` for a blocker and `?` for a note.
pub fn summary(findings: &[Finding]) -> String {
    let word = |finding: &Finding| match finding.severity {
        Severity::Blocker => format!("{}!", finding.code),
        Severity::Warning => finding.code.to_string(),
        Severity::Note => format!("{}?", finding.code),
    };
    findings.iter().map(word).collect::<Vec<_>>().join(" ")
}
