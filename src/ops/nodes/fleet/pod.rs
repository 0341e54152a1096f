//! What a drain means for one pod.

use serde_json::Value;

use crate::object::Fields;
pub use crate::object::pod::{containers, has_ended, why_unschedulable};
use crate::object::ready::troubles;

/// The annotations and labels by which autoscalers and deschedulers are told to leave a pod running.
const MARKS: [(&str, &str); 6] = [
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    (DO_NOT_DISRUPT, "true"),
    ("karpenter.sh/do-not-evict", "true"),
    ("descheduler.alpha.kubernetes.io/prefer-no-eviction", "true"),
    ("autoscaling.cast.ai/removal-disabled", "true"),
    ("spotinst.io/restrict-scale-down", "true"),
];
/// It may also hold a duration.
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

pub fn node(pod: &Value) -> &str {
    pod.text("/spec/nodeName")
}

pub fn controller(object: &Value) -> Option<&Value> {
    object.owners().iter().find(|owner| owner.flag("/controller"))
}

/// DaemonSet and mirror pods belong to their node, and stay.
pub fn leaves(pod: &Value) -> bool {
    !is_mirror(pod) && controller(pod).is_none_or(|owner| owner.kind() != "DaemonSet")
}

pub fn is_mirror(pod: &Value) -> bool {
    !pod.at("/metadata/annotations")["kubernetes.io/config.mirror"].is_null()
}

/// Whether it ends by itself, as a Job's does.
pub fn runs_once(pod: &Value) -> bool {
    matches!(pod.text("/spec/restartPolicy"), "Never" | "OnFailure")
}

/// What asks that a running pod not be disrupted, as `key: value`.
pub fn do_not_evict_mark(pod: &Value) -> Option<String> {
    if !is_alive(pod) || pod.text("/status/phase") == "Pending" {
        return None;
    }
    MARKS.into_iter().find_map(|(key, meant)| {
        let is_duration = |value: &str| key == DO_NOT_DISRUPT && crate::base::text::duration(value).is_ok();
        let value = [pod.annotation(key), pod.label(key)].into_iter().find(|it| *it == meant || is_duration(it))?;
        Some(format!("{key}: {value}"))
    })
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

/// What keeps it from becoming ready until somebody steps in.
pub fn why_stuck(pod: &Value) -> Option<String> {
    let trouble = troubles(pod).find(|it| it.is_crash_loop() || it.is_image_pull())?;
    Some(format!("pod {} is in {}", pod.name(), trouble.reason))
}
