//! Whether an object is ready, judged from its status alone.

use Readiness::{Failed, Ready, Waiting};
use serde_json::Value;

use super::pod::{container_statuses, has_ended};
use super::workload::replicas;
use super::{Fields, is_built_in};

#[derive(Debug, Clone, PartialEq)]
pub enum Readiness {
    Ready,
    Waiting(String),
    /// It will not become ready by itself.
    Failed(String),
}

/// Whether an object of this shape can be anything but ready.
pub fn can_be_unready(object: &Value) -> bool {
    match (object.group(), object.kind()) {
        ("", "Service") => object.text("/spec/type") == "LoadBalancer" && object.items("/spec/externalIPs").is_empty(),
        ("", "PersistentVolumeClaim") => true,
        (group, _) => is_workload(object) || !is_built_in(group),
    }
}

pub fn is_workload(object: &Value) -> bool {
    matches!(
        (object.group(), object.kind()),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
            | ("batch", "Job")
            | ("", "Pod" | "ReplicationController")
    )
}

pub fn readiness(object: &Value) -> Readiness {
    if object.is_terminating() && object.kind() != "Job" {
        return Waiting("it is being deleted".into());
    }
    let must_observe = object.group() == "apps" || object.kind() == "ReplicationController";
    let observed = observed_generation(&object["status"]).or(must_observe.then_some(0));
    if observed.is_some_and(|observed| observed != object.int("/metadata/generation")) {
        return Waiting("its controller has not seen the change yet".into());
    }
    match (object.group(), object.kind()) {
        ("apps", "Deployment") => deployment(object),
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps", "DaemonSet") => daemon_set(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => {
            counts(object, replicas(object), &[("availableReplicas", "available")])
        }
        ("batch", "Job") => job(object),
        ("", "Pod") => pod(object),
        ("", "PersistentVolumeClaim") => match object.text("/status/phase") {
            "Bound" => Ready,
            "Lost" => Failed("its volume is lost".into()),
            _ => Waiting("not bound to a volume".into()),
        },
        ("", "Service") if can_be_unready(object) && object.items("/status/loadBalancer/ingress").is_empty() => {
            Waiting("its load balancer has no address".into())
        }
        (group, _) if !is_built_in(group) => custom(object, object.int("/metadata/generation")),
        _ => Ready,
    }
}

/// Of a status or a condition. Argo Rollouts writes it as a string, and once wrote a hash there.
fn observed_generation(holder: &Value) -> Option<i64> {
    let observed = &holder["observedGeneration"];
    observed.as_i64().or(observed.as_str().filter(|text| text.len() < 7).and_then(|text| text.parse().ok()))
}

/// As [`readiness`], but a status that was restored with its object counts, though its generation is the old object's.
pub fn was_ready(object: &Value) -> bool {
    let holders = object.items("/status/conditions").iter().chain([&object["status"]]);
    match holders.filter_map(observed_generation).max().filter(|newest| *newest > object.int("/metadata/generation")) {
        Some(generation) => custom(object, generation) == Ready,
        None => readiness(object) == Ready,
    }
}

/// As [`readiness`], for a hook: only Jobs and Pods are awaited, and to their end.
pub fn completion(hook: &Value) -> Readiness {
    match (hook.group(), hook.kind()) {
        ("batch", "Job") if !hook.holds("Complete") && job(hook) == Ready => Waiting("suspended".into()),
        ("batch", "Job") => job(hook),
        ("", "Pod") if !has_ended(hook) => Waiting("running".into()),
        ("", "Pod") => pod(hook),
        _ => Ready,
    }
}

fn counts(object: &Value, wanted: i64, fields: &[(&str, &str)]) -> Readiness {
    let have = |field: &str| object["status"][field].as_i64().unwrap_or(0);
    match fields.iter().find(|(field, _)| have(field) < wanted) {
        Some((field, state)) => Waiting(format!("{} of {wanted} pods {state}", have(field))),
        None => Ready,
    }
}

fn explain(condition: &Value) -> String {
    let parts = [condition.text("/reason"), condition.text("/message")];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn deployment(object: &Value) -> Readiness {
    if object.flag("/spec/paused") {
        return Ready;
    }
    let old_pods = object.int("/status/replicas") - object.int("/status/updatedReplicas");
    // While old pods live, the counts of available ones do not tell old from new.
    let state =
        match counts(object, replicas(object), &[("updatedReplicas", "updated"), ("availableReplicas", "available")]) {
            Ready if old_pods > 0 => Waiting(format!("{old_pods} of its old pods not replaced yet")),
            state => state,
        };
    match (state, object.condition("ReplicaFailure")) {
        (Waiting(_), Some(failure)) if failure["status"] == "True" => Waiting(explain(failure)),
        (state, _) => state,
    }
}

fn stateful_set(object: &Value) -> Readiness {
    if object.text("/spec/updateStrategy/type") == "OnDelete" {
        return Ready;
    }
    let to_update = replicas(object) - object.int("/spec/updateStrategy/rollingUpdate/partition");
    match counts(object, to_update, &[("updatedReplicas", "updated")]) {
        Ready if object.int("/status/replicas") > replicas(object) => Waiting("scaling down".into()),
        Ready => counts(object, replicas(object), &[("readyReplicas", "ready"), ("availableReplicas", "available")]),
        waiting => waiting,
    }
}

fn daemon_set(object: &Value) -> Readiness {
    if object.text("/spec/updateStrategy/type") == "OnDelete" {
        return Ready;
    }
    let fields = [("updatedNumberScheduled", "updated"), ("numberAvailable", "available")];
    counts(object, object.int("/status/desiredNumberScheduled"), &fields)
}

fn job(object: &Value) -> Readiness {
    match ["Failed", "FailureTarget"]
        .into_iter()
        .find(|name| object.holds(name))
        .and_then(|name| object.condition(name))
    {
        Some(failure) => Failed(explain(failure)),
        None if object.holds("Complete") || object.flag("/spec/suspend") => Ready,
        None => Waiting("not complete".into()),
    }
}

fn pod(object: &Value) -> Readiness {
    match object.text("/status/phase") {
        "Succeeded" => Ready,
        "Failed" => Failed("the pod failed".into()),
        _ if object.holds("Ready") => Ready,
        _ => Waiting("not ready".into()),
    }
}

fn custom(object: &Value, generation: i64) -> Readiness {
    // Where a Go struct leaves the field unset, it is 0.
    let is_stale = |condition: &&Value| observed_generation(condition).is_some_and(|it| it != 0 && it != generation);
    if object.condition("Ready").filter(is_stale).is_some() {
        return Waiting("its condition Ready is of another generation".into());
    }
    let state = |name: &str, status: &str| object.condition(name).filter(|it| it["status"] == status && !is_stale(it));
    if let Some(stalled) = state("Stalled", "True") {
        return Failed(explain(stalled));
    }
    match state("Reconciling", "True").or(state("Ready", "False")).or(state("Ready", "Unknown")) {
        Some(condition) => Waiting(format!("not ready: {}", explain(condition))),
        None => Ready,
    }
}

/// Whether a pod was made from the workload's present template.
pub fn is_current_pod<'a>(workload: &Value, pod: &Value, mut replica_sets: impl Iterator<Item = &'a Value>) -> bool {
    const REVISION: &str = "deployment.kubernetes.io/revision";
    let owns = |owner: &Value, child: &Value| child.owners().iter().any(|reference| reference["uid"] == owner.uid());
    let observed = workload.int("/status/observedGeneration") >= workload.int("/metadata/generation");
    match workload.kind() {
        "Pod" => workload.uid() == pod.uid(),
        "Deployment" => {
            let is_newest =
                |set: &Value| owns(workload, set) && set.annotation(REVISION) == workload.annotation(REVISION);
            // Under `Recreate`, the revision stays the old one until the old pods have gone.
            let has_begun = observed && workload.int("/status/updatedReplicas") > 0;
            has_begun && replica_sets.any(|set| is_newest(set) && owns(set, pod))
        }
        "StatefulSet" => {
            observed
                && owns(workload, pod)
                && pod.label("controller-revision-hash") == workload.text("/status/updateRevision")
        }
        "DaemonSet" => {
            let generation = workload.annotation("deprecated.daemonset.template.generation");
            owns(workload, pod) && pod.label("pod-template-generation") == generation
        }
        _ => owns(workload, pod),
    }
}

/// Why a container of a pod does not run.
#[derive(Debug, PartialEq)]
pub struct Trouble {
    pub container: String,
    pub reason: String,
    pub message: String,
    pub restarts: i64,
}

impl Trouble {
    pub fn is_crash_loop(&self) -> bool {
        self.reason == "CrashLoopBackOff"
    }

    pub fn is_image_pull(&self) -> bool {
        matches!(&*self.reason, "ImagePullBackOff" | "ErrImagePull" | "InvalidImageName" | "ErrImageNeverPull")
    }
}

impl std::fmt::Display for Trouble {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "container {}: {}", self.container, self.reason)?;
        if self.restarts > 0 {
            write!(f, " after {}", crate::base::text::count(self.restarts as usize, "restart"))?;
        }
        if self.message.is_empty() { Ok(()) } else { write!(f, " ({})", self.message) }
    }
}

pub fn troubles(pod: &Value) -> impl Iterator<Item = Trouble> {
    container_statuses(pod).filter_map(|container| {
        let (state, exit_code) = (&container["state"], container.int("/state/terminated/exitCode"));
        let (reason, message) = match state.text("/waiting/reason") {
            "" if exit_code != 0 => (state.text("/terminated/reason"), format!("exit code {exit_code}")),
            "" | "ContainerCreating" | "PodInitializing" => return None,
            reason => (reason, state.text("/waiting/message").to_owned()),
        };
        let (name, restarts) = (container.text("/name").to_owned(), container.int("/restartCount"));
        Some(Trouble { container: name, reason: reason.to_owned(), message, restarts })
    })
}

/// A node that is meant to take pods, and cannot.
pub fn is_node_down(node: &Value) -> bool {
    !node.holds("Ready") && !node.flag("/spec/unschedulable")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_is_ready_only_once_every_pod_is_new_and_available() {
        let with = |status: Value| {
            readiness(
                &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"generation": 2}, "status": status}),
            )
        };
        let status = |seen, all, available| json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": 1, "availableReplicas": available});
        assert_eq!(with(status(2, 1, 1)), Ready);
        for unready in [status(1, 1, 1), status(2, 2, 1), status(2, 1, 0), json!({})] {
            assert!(matches!(with(unready), Waiting(_)));
        }
    }

    #[test]
    fn a_custom_resource_is_judged_by_its_conditions() {
        let with = |name: &str, status: &str| {
            let conditions = json!([{"type": name, "status": status, "reason": "Why"}]);
            readiness(&json!({"apiVersion": "a.example/v1", "kind": "A", "status": {"conditions": conditions}}))
        };
        assert_eq!(with("Synced", "False"), Ready);
        assert_eq!(with("Ready", "False"), Waiting("not ready: Why".into()));
        assert_eq!(with("Stalled", "True"), Failed("Why".into()));
    }

    #[test]
    fn only_a_verdict_on_this_generation_counts() {
        let condition =
            |name, seen| json!({"conditions": [{"type": name, "status": "True", "observedGeneration": seen}]});
        for (status, is_ready, was) in [
            (json!({"observedGeneration": 2}), true, true),
            (json!({"observedGeneration": "2"}), true, true),
            (json!({"observedGeneration": "1"}), false, false),
            (json!({"observedGeneration": "79c6fd9b55"}), true, true),
            (json!({"observedGeneration": 7}), false, true),
            (condition("Ready", 2), true, true),
            (condition("Ready", 1), false, false),
            (condition("Ready", 7), false, true),
            (condition("Ready", 0), true, true),
            (condition("Stalled", 1), true, true),
        ] {
            let object =
                json!({"apiVersion": "a.example/v1", "kind": "A", "metadata": {"generation": 2}, "status": status});
            assert_eq!((readiness(&object) == Ready, was_ready(&object)), (is_ready, was), "{status}");
        }
    }

    #[test]
    fn a_load_balancer_with_addresses_of_its_own_needs_no_other() {
        let with = |ips: Value| json!({"apiVersion": "v1", "kind": "Service", "spec": {"type": "LoadBalancer", "externalIPs": ips}});
        assert_eq!(readiness(&with(json!(["192.0.2.1"]))), Ready);
        assert_ne!(readiness(&with(json!([]))), Ready);
    }

    #[test]
    fn an_old_pod_is_not_current_while_a_deployment_waits_to_recreate_it() {
        let annotations = json!({"deployment.kubernetes.io/revision": "1"});
        let set = json!({"metadata": {"uid": "set", "annotations": annotations, "ownerReferences": [{"uid": "app"}]}});
        let pod = json!({"metadata": {"ownerReferences": [{"uid": "set"}]}});
        for (updated, expected) in [(0, false), (1, true)] {
            let metadata = json!({"uid": "app", "generation": 2, "annotations": annotations});
            let status = json!({"observedGeneration": 2, "updatedReplicas": updated});
            let app = json!({"kind": "Deployment", "metadata": metadata, "status": status});
            assert_eq!(is_current_pod(&app, &pod, [&set].into_iter()), expected);
        }
    }
}
