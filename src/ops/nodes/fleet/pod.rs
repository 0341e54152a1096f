//! What a drain means for one pod.

use serde_json::Value;

use crate::object::Fields;

pub fn node(pod: &Value) -> &str {
    pod.text("/spec/nodeName")
}

pub fn controller(object: &Value) -> Option<&Value> {
    object.owners().iter().find(|owner| owner.flag("/controller"))
}

/// DaemonSet and mirror pods belong to their node, and stay.
pub fn leaves(pod: &Value) -> bool {
    pod.at("/metadata/annotations")["kubernetes.io/config.mirror"].is_null()
        && controller(pod).is_none_or(|owner| owner.kind() != "DaemonSet")
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
}

pub fn is_alive(pod: &Value) -> bool {
    !has_ended(pod) && !pod.is_terminating()
}

pub fn is_healthy(pod: &Value) -> bool {
    is_alive(pod) && pod.holds("Ready")
}

/// Whether nothing would make it again.
pub fn is_bare(pod: &Value) -> bool {
    is_alive(pod) && controller(pod).is_none()
}

/// Whether it has an `emptyDir` on disk. One in memory would not outlast a restart of the node either.
pub fn has_scratch_data(pod: &Value) -> bool {
    let is_on_disk = |volume: &Value| volume["emptyDir"].is_object() && volume.text("/emptyDir/medium").is_empty();
    is_alive(pod) && pod.items("/spec/volumes").iter().any(is_on_disk)
}

pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"))
}
