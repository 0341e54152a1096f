//! Workloads: their pods and their claims.

use serde_json::Value;

use super::Fields;

pub fn replicas(workload: &Value) -> i64 {
    workload.at("/spec/replicas").as_i64().unwrap_or(1)
}

pub fn deletes_claims_when_deleted(set: &Value) -> bool {
    set.text("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete"
}

pub fn deletes_claims_when_scaled(set: &Value) -> bool {
    set.text("/spec/persistentVolumeClaimRetentionPolicy/whenScaled") == "Delete"
}

/// Whether a StatefulSet that goes from one state to the other deletes the claims of the replicas that it loses.
pub fn scales_claims_away(from: &Value, to: &Value) -> bool {
    let ordinals = |set: &Value| {
        let start = set.int("/spec/ordinals/start");
        start..start.saturating_add(replicas(set))
    };
    let (had, keeps) = (ordinals(from), ordinals(to));
    deletes_claims_when_scaled(to)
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

/// The template of a workload's pods. A bare pod is its own.
pub fn pod_template(object: &Value) -> Option<&Value> {
    let is_pod = object.kind() == "Pod" && object.group().is_empty();
    pod_template_path(object).map(|path| object.at(path)).or(is_pod.then_some(object))
}

/// Whether it is meant to have pods, now or on its schedule.
pub fn wants_pods(workload: &Value) -> bool {
    workload["spec"]["replicas"] != 0 && !workload.flag("/spec/suspend")
}

/// Whether some of its pods stay as they are when its template changes.
pub fn keeps_old_pods(workload: &Value) -> bool {
    workload.text("/spec/updateStrategy/type") == "OnDelete"
        || workload.flag("/spec/paused")
        || workload.int("/spec/updateStrategy/rollingUpdate/partition") > 0
}

/// Why a change of its template starts no pod, if it is meant to have some at all times.
pub fn starts_no_pod(workload: &Value) -> Option<&'static str> {
    let replicas = replicas(workload);
    if workload.group() != "apps" {
        None
    } else if replicas == 0 {
        Some("it is scaled to zero")
    } else if workload.flag("/spec/paused") {
        Some("it is paused")
    } else if workload.text("/spec/updateStrategy/type") == "OnDelete" {
        Some("it replaces its pods only when they are deleted")
    } else {
        (workload.int("/spec/updateStrategy/rollingUpdate/partition") >= replicas)
            .then_some("its partition holds back every pod")
    }
}

/// An image's name without its registry and folders, and its tag.
pub fn split_image(image: &str) -> (&str, &str) {
    let last = image.split('@').next().and_then(|named| named.rsplit('/').next()).unwrap_or_default();
    last.split_once(':').unwrap_or((last, ""))
}
