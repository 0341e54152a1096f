//! What stands in the way of a drain, and what it would lose.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::fleet::budget::{Guard, Hold, covers, is_stale};
use super::fleet::roll::{Roll, Way};
use super::fleet::{Fleet, pod};
use super::interruptions;
use crate::base::text::some_of;
use crate::object::{Fields, ObjectId};
use crate::plan::node::DrainPolicy;
use crate::plan::{Code, Finding, Severity};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The verdict is about this moment, so a budget that is used up counts.
    Check,
    Drain,
    /// Only what is rolled leaves; the rest is for somebody else to evict.
    Vacate,
}

#[derive(Default)]
pub struct Obstacles {
    pub findings: Vec<Finding>,
    /// The owners that will be rolled, each with its pods that leave by that.
    pub rolled: BTreeMap<ObjectId, Vec<ObjectId>>,
    /// How each of them is rolled.
    pub ways: BTreeMap<ObjectId, Way>,
    /// The pods of Jobs that are left to finish.
    pub awaited: BTreeSet<ObjectId>,
}

impl Obstacles {
    pub fn rolls_by(&self, owner: &ObjectId, way: &Way) -> bool {
        self.ways.get(owner) == Some(way)
    }
}

/// `pods` are those that must leave their nodes.
pub fn survey(fleet: &Fleet, pods: &[&Value], policy: &DrainPolicy, purpose: Purpose) -> Obstacles {
    let mut found = Obstacles::default();
    for job in fleet.fragile_jobs(pods) {
        found.findings.push(interruptions::running_job(&job, policy, purpose));
        if policy.waits_for(&job) {
            found.awaited.extend(ids(&job.pods));
        }
    }
    // Once a pod has ended, no budget holds it and it has nothing to lose.
    let pods: &[&Value] = &Vec::from_iter(pods.iter().copied().filter(|it| !found.awaited.contains(&ObjectId::of(it))));
    let guards = fleet.guards(pods);
    let stuck = fleet.stuck_workloads();
    for roll in fleet.rolls(&guards) {
        found.findings.extend(strict_budget(&roll, policy));
        if policy.rolls(&roll) {
            if let Some(why) = stuck.get(&roll.owner) {
                let message = format!("{} must be rolled, but its rollout would not finish: {why}", roll.owner);
                let hint = "fix it or roll it back first";
                found.findings.push(Finding::new(Code::PdbBlocksDrain, message, hint).about([&roll.owner]));
            }
            found.ways.insert(roll.owner.clone(), roll.way);
            found.rolled.insert(roll.owner, roll.pods.into_iter().map(ObjectId::of).collect());
        }
    }
    let passing = guards.iter().filter(|guard| guard.hold != Hold::Always);
    found.findings.extend(passing.map(|guard| exhausted_budget(fleet, guard, purpose)));
    let is_unknown = |budget: &&Value| {
        is_stale(budget)
            && pods.iter().any(|pod| covers(budget, pod))
            && !guards.iter().any(|it| it.budgets.contains(budget))
    };
    for id in fleet.budgets.iter().filter(is_unknown).map(ObjectId::of) {
        let why = "its controller has not seen its spec yet, and until then it allows no eviction";
        found.findings.push(Finding::not_checked(&id, why).about([id]));
    }
    let is_rolled = |pod: &Value| found.rolled.get(&fleet.owner(pod)).is_some_and(|it| it.contains(&ObjectId::of(pod)));
    let losses = losses(fleet, pods, policy, &is_rolled, purpose);
    let marked = interruptions::marked_pods(fleet, pods, &|pod| purpose != Purpose::Vacate || is_rolled(pod));
    found.findings.extend(losses.into_iter().chain(marked).chain(interruptions::other_work(pods)));
    found
}

pub fn placed(pods: &[&Value]) -> String {
    some_of(pods.iter().map(|pod| format!("{} on {}", ObjectId::of(pod), pod::node(pod))), 3)
}

fn ids<'a>(objects: &'a [&Value]) -> impl Iterator<Item = ObjectId> + 'a {
    objects.iter().map(|object| ObjectId::of(object))
}

fn strict_budget(roll: &Roll, policy: &DrainPolicy) -> Option<Finding> {
    let (owner, has_owner) = (&roll.owner, !roll.owner.is("", "Pod"));
    let of = if has_owner { format!(", of {owner}") } else { String::new() };
    let held =
        format!("{} allows no eviction of {}{of}: {}", some_of(ids(&roll.budgets), 3), placed(&roll.pods), roll.why);
    let blocker = |hint: String| Finding::new(Code::PdbBlocksDrain, &held, hint);
    let finding = match (&roll.way, policy.rolls(roll)) {
        (Way::Surge | Way::Replace | Way::OneByOne | Way::Command, true) => return None,
        (Way::Surge | Way::Replace, false) => {
            blocker("--roll starts new pods elsewhere first, and leaves the budget as it is".into())
        }
        (Way::OneByOne, false) => blocker("--roll restarts its pods elsewhere, within the budgets".into()),
        (Way::Command, false) => blocker("--roll --roll-command CMD has a command of yours replace the pods".into()),
        (Way::WithGap(why), allowed) => {
            let hint =
                format!("change that or the budget, or accept the gap with --roll --allow pdb-blocks-drain={owner}");
            let message = format!("{held}. A roll would break the budget, since {why}");
            Finding { allowed, ..Finding::new(Code::PdbBlocksDrain, message, hint) }
        }
        (Way::Impossible(why), _) => {
            blocker(format!("it cannot be rolled, since {why}; change that, or move it by hand"))
        }
    };
    Some(finding.about(ids(&roll.budgets).chain(ids(&roll.pods)).chain(has_owner.then(|| owner.clone()))))
}

fn exhausted_budget(fleet: &Fleet, guard: &Guard, purpose: Purpose) -> Finding {
    let owners: BTreeSet<_> = guard.pods.iter().map(|pod| fleet.owner(pod)).filter(|id| !id.is("", "Pod")).collect();
    let of = if owners.is_empty() { String::new() } else { format!(", of {}", some_of(&owners, 3)) };
    let (budget, pods) = (some_of(ids(&guard.budgets), 1), placed(&guard.pods));
    let (severity, hint) = match (guard.hold, purpose) {
        (Hold::Stuck, _) => (Severity::Blocker, "fix the failing pod first"),
        (_, Purpose::Check) => (Severity::Blocker, "check again once its pods are ready"),
        _ => (Severity::Warning, "the drain waits for its pods to be ready"),
    };
    Finding::new(
        Code::PdbBlocksDrain,
        format!("for now {budget} allows no eviction of {pods}{of}: {}", guard.why),
        hint,
    )
    .at(severity)
    .about(ids(&guard.budgets).chain(ids(&guard.pods)).chain(owners))
}

fn losses(
    fleet: &Fleet,
    pods: &[&Value],
    policy: &DrainPolicy,
    is_rolled: &dyn Fn(&Value) -> bool,
    purpose: Purpose,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut note = |is_lost: &dyn Fn(&Value) -> bool, needs_consent: bool, what: &str, hint: &str| {
        let lost: Vec<_> = pods.iter().copied().filter(|pod| is_lost(pod)).collect();
        let is_our_doing = purpose != Purpose::Vacate || lost.iter().any(|pod| is_rolled(pod));
        let severity = if needs_consent && is_our_doing { Severity::Blocker } else { Severity::Warning };
        let finding = Finding::new(Code::DataDeleted, format!("{what}: {}", placed(&lost)), hint);
        if !lost.is_empty() {
            findings.push(finding.at(severity).about(ids(&lost)));
        }
    };
    note(
        &|pod| pod::is_bare(pod) && !is_rolled(pod),
        true,
        "a drain deletes pods that no controller would recreate",
        "move them by hand; with --allow data-deleted they are left only in the backup, for `restore --kind Pod`",
    );
    // With the wider waiver it stays a blocker, so that the run records it as waived.
    let is_accepted = policy.delete_emptydir_data && !policy.waivers.permits_all(Code::DataDeleted);
    note(
        &pod::has_scratch_data,
        !is_accepted,
        "a drain loses the local data in emptyDir volumes",
        if is_accepted { "" } else { "if it is only scratch data, add --delete-emptydir-data" },
    );
    note(
        &|pod| pod::is_alive(pod) && (writes_to_host(pod) || fleet.volumes(pod).any(is_local)),
        false,
        "local data in hostPath or local volumes does not move with its pod, and goes if the node is replaced",
        "copy it first, or upgrade these nodes in place",
    );
    findings
}

fn writes_to_host(pod: &Value) -> bool {
    let mounts = || pod::containers(pod).flat_map(|container| container.items("/volumeMounts"));
    let is_host = |volume: &&Value| volume["hostPath"].is_object() && volume.text("/hostPath/type") != "Socket";
    let is_only_read = |volume: &Value| {
        let mut own = mounts().filter(|mount| mount["name"] == volume["name"]).peekable();
        own.peek().is_some() && own.all(|mount| mount.flag("/readOnly"))
    };
    !pod.items("/spec/volumes").iter().filter(is_host).all(is_only_read)
}

fn is_local(volume: &Value) -> bool {
    let terms = volume.items("/spec/nodeAffinity/required/nodeSelectorTerms");
    let names_a_node = |it: &Value| it.text("/key").ends_with("/hostname") || it.text("/key").ends_with("/node");
    ["local", "hostPath"].iter().any(|source| volume["spec"][source].is_object())
        || terms.iter().flat_map(|term| term.items("/matchExpressions")).any(names_a_node)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ops::nodes::fleet::samples::{budget, fleet, patched, pod, unready, volume, workload};

    #[test]
    fn only_what_is_gone_for_good_blocks() {
        let with = |volume: Value| json!({"spec": {"volumes": [volume]}});
        let read_only = json!({"spec": {
            "volumes": [{"name": "v", "hostPath": {}}],
            "containers": [{"volumeMounts": [{"name": "v", "readOnly": true}]}],
        }});
        let (disk, claim) = volume(json!({"local": {"path": "/disk"}}));
        for (patch, expected) in [
            (json!({}), None),
            (json!({"metadata": {"ownerReferences": null}}), Some(Severity::Blocker)),
            (json!({"metadata": {"ownerReferences": null}, "status": {"phase": "Succeeded"}}), None),
            (json!({"metadata": {"ownerReferences": null, "annotations": {"kubernetes.io/config.mirror": ""}}}), None),
            (with(json!({"emptyDir": {}})), Some(Severity::Blocker)),
            (with(json!({"emptyDir": {"medium": "Memory"}})), None),
            (with(json!({"hostPath": {}})), Some(Severity::Warning)),
            (read_only, None),
            (claim, Some(Severity::Warning)),
        ] {
            let fleet = fleet([pod("p", "a", patch.clone()), disk.clone()]);
            let found = survey(&fleet, &fleet.pods_leaving(&["a"]), &DrainPolicy::default(), Purpose::Drain).findings;
            assert_eq!(found.first().map(|finding| finding.severity), expected, "{patch}");
        }
    }

    #[test]
    fn a_roll_is_blocked_if_it_is_stuck_already() {
        let crash = json!({"status": {"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}});
        let quarter = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": "25%"}}}});
        for (replicas, peer, expected) in
            [(2, json!({}), None), (2, patched(unready(), crash), Some(Severity::Blocker)), (4, json!({}), None)]
        {
            let (web, strict) = (workload("Deployment", replicas, quarter.clone()), json!({"maxUnavailable": 0}));
            let fleet = fleet([web, budget("b", strict), pod("p", "a", json!({})), pod("q", "b", peer)]);
            let policy = DrainPolicy { roll: true, ..DrainPolicy::default() };
            let found = survey(&fleet, &fleet.pods_leaving(&["a"]), &policy, Purpose::Check).findings;
            assert_eq!(found.first().map(|finding| finding.severity), expected, "{found:?}");
        }
    }
}
