//! Plans the drain of nodes.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use serde_json::Value;

use super::fleet::roll::Way;
use super::fleet::topology::{DRAINER, is_cordoned};
use super::fleet::{Fleet, Part, pod};
use super::obstacles::{self, Obstacles, Purpose};
use super::{downtime, room};
use crate::base::text::some_of;
use crate::cluster::{Listing, Resource, View};
use crate::graph::pod_references;
use crate::object::diff::FieldChange;
use crate::object::{Fields, ObjectId};
use crate::plan::node::{DrainPolicy, NodeStep};
use crate::plan::{Action, Change, Code, Finding, OnFailure, Operation, Phase, Plan, Settings, Step};
use crate::steps::rights;
use crate::{Error, Result};

pub enum Choice {
    Named(Vec<String>),
    /// A label selector.
    Labelled(String),
}

pub struct DrainRequest {
    pub nodes: Choice,
    pub policy: DrainPolicy,
    pub vacate_only: bool,
    pub timeout: Duration,
    /// What runs that have not ended were to write. To drain such a node again is work, even if it is empty by now.
    pub unfinished: HashSet<ObjectId>,
}

pub async fn plan_drain(view: &View, request: &DrainRequest) -> Result<Plan> {
    let identity = view.identity().await?;
    let fleet = read_for(&request.policy, Fleet::read(view, &Part::ALL).await?)?;
    let nodes = choose(view, &fleet, &request.nodes).await?;
    let names: Vec<_> = nodes.iter().map(|node| node.name()).collect();
    let (verb, purpose) = if request.vacate_only { ("Vacate", Purpose::Vacate) } else { ("Drain", Purpose::Drain) };
    let settings = Settings { on_failure: OnFailure::Uncordon, timeout: request.timeout, ..Settings::default() };
    let mut plan = Plan::new(Operation::Drain, format!("{verb} {}", some_of(&names, 5)), identity, settings);

    let pods = fleet.pods_leaving(&names);
    let obstacles = obstacles::survey(&fleet, &pods, &request.policy, purpose);
    let evicted = if request.vacate_only { &[][..] } else { &pods };
    plan.findings.extend(obstacles.findings.iter().cloned().chain(super::unread(&fleet)));
    let batch = std::slice::from_ref(&names);
    plan.findings.extend(room::check(&fleet, batch, &[], &obstacles));
    if !request.vacate_only {
        plan.findings.extend(downtime::check(&fleet, batch, &obstacles, &request.policy));
    }

    for node in
        nodes.iter().filter(|node| !node.holds("Ready") && evicted.iter().any(|pod| pod::node(pod) == node.name()))
    {
        let hint = "without its kubelet no pod stops, so the drain may not end; fix or delete the node";
        let message = format!("node {} is not ready", node.name());
        plan.findings.push(Finding::new(Code::Unhealthy, message, hint).about([ObjectId::of(node)]));
    }

    plan.preview.changes.extend(nodes.iter().filter(|node| !is_cordoned(node)).map(|node| cordoning(node)));
    add_moves(&mut plan, &obstacles, evicted);
    save_bare_pods(view, &mut plan, evicted).await;
    plan.preview.record_changes = nodes.iter().any(|node| request.unfinished.contains(&ObjectId::of(node)));
    if !plan.has_changes() {
        plan.preview.remarks.push("there is nothing to do: no pod has to go, and the cordon is in place".into());
        return Ok(plan);
    }
    plan.backup_objects.extend(nodes.iter().map(|node| Resource::nodes().target_of(node)));
    let cordon =
        |node: &&str| NodeStep::Cordon { node: (*node).into(), field_manager: DRAINER.into(), unless_at: None };
    plan.stage(Phase::Work, format!("Cordon {}", some_of(&names, 3)), names.iter().map(cordon).map(Step::from));
    add_roll(&mut plan, &names, &request.policy);
    if request.vacate_only {
        plan.preview.remarks.push("no pod is evicted; the nodes stay cordoned for the drain that follows".into());
    } else {
        add_evictions(&mut plan, &names, &request.policy);
        let verify = NodeStep::VerifyEmpty { nodes: owned(&names) };
        plan.stage(Phase::Work, "Verify that only DaemonSet and mirror pods are left", [verify.into()]);
    }
    plan.preview.irreversible.push("the pods that have moved by then".into());
    plan.findings.extend(check_rights(view, &plan, evicted, &obstacles).await);
    Ok(plan)
}

/// The steps find their pods, and those pods' owners, only at their turn. These are the ones that the plan has seen.
pub(super) async fn check_rights(
    view: &View,
    plan: &Plan,
    evicted: &[&Value],
    obstacles: &Obstacles,
) -> Option<Finding> {
    let mut needs = plan.needs(|_| false);
    evicted.iter().for_each(|pod| needs.add(&["create eviction"], &Resource::pods().target(pod.namespace(), "")));
    for id in obstacles.rolled.keys().filter(|id| id.is("apps", "Deployment") || id.is("apps", "StatefulSet")) {
        match obstacles.rolls_by(id, &Way::Replace) {
            true => needs.add(&["patch", "create eviction"], &Resource::pods().target(&id.namespace, "")),
            false => needs.add(&["patch"], &Resource::apps(&id.kind).target(&id.namespace, &id.name)),
        }
    }
    rights::check(view, &needs, false).await
}

/// Fails without what the runner must read. The eviction API enforces the budgets even if we cannot see them.
pub(super) fn read_for(policy: &DrainPolicy, fleet: Fleet) -> Result<Fleet> {
    let for_rolling: &[Part] = if policy.roll { &[Part::Budgets, Part::Workloads] } else { &[] };
    Ok(fleet.with(&[Part::Nodes, Part::Pods])?.with(for_rolling)?)
}

async fn choose<'a>(view: &View, fleet: &'a Fleet, choice: &Choice) -> Result<Vec<&'a Value>> {
    let names = match choice {
        Choice::Named(names) => names.clone(),
        Choice::Labelled(selector) => {
            let found = view.list(&Listing::of(&Resource::nodes()).labelled(selector).metadata_only()).await;
            let found =
                found.map_err(|cause| Error::from(cause).context(format!("cannot select nodes by {selector:?}")))?;
            if found.is_empty() {
                return Err(Error::new(format!("no node has the labels {selector:?}"))
                    .with_hint("`kubectl get nodes --show-labels` shows those that they have"));
            }
            found.iter().map(|node| node.name().to_owned()).collect()
        }
    };
    if let Some(unknown) = names.iter().find(|name| fleet.nodes.iter().all(|node| node.name() != *name)) {
        let mut known: Vec<_> = fleet.nodes.iter().map(Value::name).collect();
        known.sort_by_key(|name| strsim::damerau_levenshtein(name, unknown));
        let hint = if known.is_empty() {
            "the cluster has none".into()
        } else {
            format!("the cluster has {}", some_of(known, 5))
        };
        return Err(Error::new(format!("there is no node {unknown:?}")).with_hint(hint));
    }
    Ok(fleet.nodes.iter().filter(|node| names.iter().any(|name| name == node.name())).collect())
}

fn cordoning(node: &Value) -> Change {
    let field = FieldChange { path: "spec.unschedulable".into(), before: None, after: Some(true.into()) };
    Change { fields: vec![field], ..Change::new(ObjectId::of(node), Action::Change) }
}

/// Shows what is rolled and evicted, and has the owners backed up that restart.
pub(super) fn add_moves(plan: &mut Plan, obstacles: &Obstacles, evicted: &[&Value]) {
    for (owner, pods) in &obstacles.rolled {
        if obstacles.rolls_by(owner, &Way::Replace) {
            plan.preview.changes.extend(pods.iter().map(|id| Change::new(id.clone(), Action::Delete)));
            plan.preview.remarks.push(format!("each pod of {owner} is evicted once its replacement is ready"));
            continue;
        }
        plan.preview.changes.push(Change { restarts: true, ..Change::new(owner.clone(), Action::Change) });
        if owner.is("apps", "Deployment") || owner.is("apps", "StatefulSet") {
            plan.backup_objects.push(Resource::apps(&owner.kind).target(&owner.namespace, &owner.name));
        }
    }
    let rolled: HashSet<_> = obstacles.rolled.values().flatten().collect();
    let ids = evicted.iter().map(|pod| ObjectId::of(pod)).filter(|id| !rolled.contains(id));
    plan.preview.changes.extend(ids.map(|id| Change::new(id, Action::Delete)));
}

/// Has the pods backed up that nothing else could bring back, with the Secrets and ConfigMaps that go with them.
pub(super) async fn save_bare_pods(view: &View, plan: &mut Plan, evicted: &[&Value]) {
    let bare: Vec<_> = evicted.iter().filter(|pod| pod::is_bare(pod)).collect();
    plan.backup_objects.extend(bare.iter().map(|pod| Resource::pods().target_of(pod)));
    let read: BTreeSet<_> = bare.iter().flat_map(|pod| pod_references(pod)).collect();
    let read = read.iter().filter(|id| id.is("", "Secret") || id.is("", "ConfigMap"));
    let targets: Vec<_> = read.map(|id| Resource::core(&id.kind).target(&id.namespace, &id.name)).collect();
    match view.get_many(&targets).await {
        Ok(live) => {
            let is_owned =
                |it: &Value| it.owners().iter().any(|owner| bare.iter().any(|pod| owner["uid"] == pod.uid()));
            plan.backup_objects.extend(targets.into_iter().filter(|it| live.get(&it.id()).is_some_and(is_owned)));
        }
        Err(error) => plan.findings.push(Finding::not_checked("the Secrets and ConfigMaps that bare pods own", error)),
    }
}

pub(super) fn add_roll(plan: &mut Plan, nodes: &[&str], policy: &DrainPolicy) {
    let step = policy.roll.then(|| NodeStep::Roll { nodes: owned(nodes), policy: policy.clone() }.into());
    plan.stage(Phase::Work, format!("Roll guarded pods off {}", some_of(nodes, 3)), step);
}

pub(super) fn add_evictions(plan: &mut Plan, nodes: &[&str], policy: &DrainPolicy) {
    let evict = |node: &&str| NodeStep::Evict { node: (*node).into(), policy: policy.clone() }.into();
    plan.stage(Phase::Work, format!("Evict the pods of {}", some_of(nodes, 3)), nodes.iter().map(evict));
}

pub(super) fn owned(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}
