//! The pods that a drain does not evict yet, though the server would let it.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::cluster::{ApiResult, View};
use crate::object::{Fields, ObjectId};
use crate::ops::nodes::fleet::job::job_uid;
use crate::ops::nodes::fleet::{Fleet, Part, pod};
use crate::plan::Code;
use crate::plan::node::DrainPolicy;

pub struct Hold {
    pub why: String,
    /// It is left to end by itself, and so loses nothing.
    pub finishes: bool,
}

/// By uid. `pods` are those of one of the `nodes`, which are emptied together.
pub async fn read(
    view: &View,
    pods: &[Value],
    nodes: &[String],
    policy: &DrainPolicy,
) -> ApiResult<HashMap<String, Hold>> {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for pod in pods.iter().filter(|pod| pod::is_alive(pod)) {
        by_namespace.entry(pod.namespace()).or_default().push(pod);
    }
    let mut holds = HashMap::new();
    for (namespace, pods) in by_namespace {
        let fleet = Fleet::read_within(view, &parts(&pods), namespace).await?.with(&[Part::Pods])?;
        holds.extend(judge(&fleet, nodes, policy));
    }
    Ok(holds)
}

/// No more than it takes to judge these, since each look reads it again.
fn parts(pods: &[&Value]) -> Vec<Part> {
    let mut parts = vec![Part::Pods];
    if pods.iter().any(|pod| job_uid(pod).is_some()) {
        parts.push(Part::Jobs);
    }
    if pods.iter().any(|pod| !pod::runs_once(pod) && !pod::is_bare(pod)) {
        parts.push(Part::Workloads);
    }
    let may_share_claim = |pod: &&Value| {
        pod::controller(pod).is_some_and(|owner| owner.kind() == "ReplicaSet")
            && pod.items("/spec/volumes").iter().any(|it| it["persistentVolumeClaim"].is_object())
    };
    if pods.iter().any(may_share_claim) {
        parts.push(Part::Volumes);
    }
    parts
}

fn judge(fleet: &Fleet, nodes: &[String], policy: &DrainPolicy) -> HashMap<String, Hold> {
    let (leaving, mut holds) = (fleet.pods_leaving(nodes), HashMap::new());
    let batch = Vec::from_iter(nodes.iter().map(String::as_str));
    for found in fleet.colocated(&[batch], policy).into_iter().filter(|it| it.keeps_one) {
        let (last, owner) = (found.pods[0], found.owner);
        let why =
            format!("{} stays until another pod of {owner} is ready (--allow downtime evicts it)", ObjectId::of(last));
        holds.insert(last.uid().into(), Hold { why, finishes: false });
    }
    for pod in &leaving {
        if let Some(why) = marked(pod, &fleet.owner(pod), policy) {
            holds.insert(pod.uid().into(), Hold { why, finishes: false });
        }
    }
    for job in fleet.fragile_jobs(&leaving).into_iter().filter(|job| policy.waits_for(job)) {
        let why = format!("{} has not finished, and {} (--allow job-running evicts it)", job.id, job.why);
        holds.extend(job.pods.iter().map(|pod| (pod.uid().into(), Hold { why: why.clone(), finishes: true })));
    }
    holds
}

/// The plan has named the marks that it saw, but one may have been set since.
pub fn marked(pod: &Value, owner: &ObjectId, policy: &DrainPolicy) -> Option<String> {
    let mark = pod::do_not_evict_mark(pod).filter(|_| !policy.waivers.permits(Code::DoNotEvict, owner))?;
    Some(format!("{} is marked {mark} (--allow do-not-evict moves it)", ObjectId::of(pod)))
}
