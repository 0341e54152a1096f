//! Reads a pod, or a pod template.

use serde_json::Value;

use super::Fields;

pub fn has_ended(pod: &Value) -> bool {
    matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
}

/// The init containers come last.
pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("/spec/containers").iter().chain(pod.items("/spec/initContainers"))
}

/// Those of the init containers come first.
pub fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"))
}

/// The scheduler's message, if it has found no node.
pub fn why_unschedulable(pod: &Value) -> Option<&str> {
    let condition = pod.condition("PodScheduled")?;
    (condition["status"] == "False").then(|| condition.text("/message"))
}
