//! Plans the upgrade of every node: stop by stop, the control plane first, then pool by pool.

use std::collections::BTreeSet;
use std::time::Duration;

use super::drain::{add_evictions, add_moves, add_roll, owned, read_for};
use super::obstacles::{self, Occasion};
use super::{Destination, Layout, Member, check, rights, room, skew};
use crate::Result;
use crate::cluster::{Cluster, Resource};
use crate::fleet::topology::{Pool, Role, UPGRADER};
use crate::fleet::{Fleet, KubeVersion, health};
use crate::object::ObjectId;
use crate::plan::node::{DrainPolicy, NodeGoal, NodeStep};
use crate::plan::{Action, Change, Code, Finding, Operation, Phase, Plan, Settings, Severity, Step};
use crate::text::some_of;
use crate::upgrade::HealthGate;

pub struct NodeUpgradeRequest {
    pub destination: Destination,
    /// In order, each of an older minor version than the next and the destination.
    pub via: Vec<KubeVersion>,
    pub command: String,
    pub max_unavailable: usize,
    pub drain_control_plane: bool,
    pub force: bool,
    pub policy: DrainPolicy,
    pub step_timeout: Duration,
}

pub struct NodeUpgrade {
    pub plan: Plan,
    pub layout: Layout,
    pub batches: Vec<Batch>,
}

/// Nodes of one pool that are taken to a version side by side.
pub struct Batch {
    pub version: KubeVersion,
    pub pool: Pool,
    pub nodes: Vec<String>,
    pub drains: bool,
    /// Even those that are at the version.
    forces: bool,
    /// An earlier run may have drained what this one does not.
    uncordons: bool,
}

impl Batch {
    fn names(&self) -> Vec<&str> {
        self.nodes.iter().map(String::as_str).collect()
    }
}

pub async fn plan_node_upgrade(cluster: &Cluster, request: &NodeUpgradeRequest) -> Result<NodeUpgrade> {
    let (identity, target) = (cluster.identity().await?, &request.destination.version);
    let (fleet, layout, _, findings) = check::observe(cluster, &request.destination).await?;
    let (fleet, batches) = (read_for(&request.policy, fleet)?, batches(&layout, request));
    let settings = Settings { timeout: request.step_timeout, ..Settings::default() };
    let mut plan = Plan::new(Operation::UpgradeNodes, format!("Upgrade the nodes to {target}"), identity, settings);
    plan.findings = findings;
    plan.findings.extend(skew::for_upgrade(&layout, target, &request.via));

    let drains: BTreeSet<_> = batches.iter().filter(|batch| batch.drains).map(Batch::names).collect();
    let drained = Vec::from_iter(drains.iter().flatten().copied().collect::<BTreeSet<_>>());
    let left_over: Vec<_> = layout.members.iter().filter(|member| member.is_left_over).collect();
    let reopened: Vec<_> = left_over.iter().map(|member| member.name()).collect();
    let pods = fleet.pods_leaving(&drained);
    let obstacles = obstacles::survey(&fleet, &pods, &request.policy, Occasion::Drain);
    plan.findings.extend(obstacles.findings.iter().cloned());
    plan.findings.extend(room::check(&fleet, &Vec::from_iter(drains), &reopened));
    plan.findings.extend(rights::check(cluster, &drained, &pods, &obstacles).await);
    let gate = health_gate(&mut plan, &fleet, &layout, &batches, request.destination.health_gate);

    let is_due = |member: &Member| batches.iter().any(|batch| batch.nodes.contains(&member.id.name));
    for member in left_over.iter().filter(|member| !is_due(member)) {
        let goal = goal(request, target, &member.pool);
        add_return(&mut plan, &[member.name()], goal, true, gate.as_ref());
        plan.preview
            .remarks
            .push(format!("{} is done, but an earlier run has left it cordoned; it is uncordoned", member.name()));
    }
    for stop in batches.chunk_by(|a, b| a.version == b.version) {
        add_stop(&mut plan, stop, request, gate.as_ref());
    }

    let changed = layout.members.iter().filter(|member| is_due(member) || member.is_left_over);
    plan.preview.changes.extend(changed.map(|member| Change::new(member.id.clone(), Action::Change)));
    add_moves(&mut plan, &obstacles, &pods);
    // All of them, since it is by the backup that the runner tells a replacement.
    plan.backup_objects.extend(fleet.nodes.iter().map(|node| Resource::nodes().target_of(node)));
    let cordoned: Vec<_> =
        layout.members.iter().filter(|it| it.is_cordoned && !it.is_left_over && is_due(it)).collect();
    if !cordoned.is_empty() {
        let names = some_of(cordoned.iter().map(|member| member.name()), 5);
        plan.preview.remarks.push(format!("nodes that are cordoned already stay so: {names}"));
    }
    plan.preview
        .irreversible
        .push("an upgraded node is not rolled back, and pods that have moved do not return".into());
    Ok(NodeUpgrade { plan, layout, batches })
}

fn batches(layout: &Layout, request: &NodeUpgradeRequest) -> Vec<Batch> {
    let (target, mut batches) = (&request.destination.version, Vec::new());
    // What a failed run has left goes first: it is out of service already.
    let urgency = |member: &Member| (member.is_ready, !member.is_left_over);
    let mut pools: Vec<_> = layout.pools().collect();
    pools.sort_by_key(|pool| (pool[0].pool.role, !pool.iter().any(|member| member.is_left_over)));
    for version in request.via.iter().chain([target]) {
        let forces = request.force && version == target;
        // Not even by force is a node taken back to an older version.
        let is_at = |member: &Member| member.kubelet.as_ref().is_some_and(|kubelet| kubelet.against(version).is_eq());
        for members in &pools {
            let mut due: Vec<_> =
                members.iter().filter(|it| !it.has_reached(version) || (forces && is_at(it))).collect();
            due.sort_by_key(|member| urgency(member));
            let (pool, is_worker) = (&members[0].pool, members[0].pool.role == Role::Worker);
            batches.extend(due.chunks(if is_worker { request.max_unavailable.max(1) } else { 1 }).map(|nodes| Batch {
                version: version.clone(),
                pool: pool.clone(),
                nodes: nodes.iter().map(|member| member.name().into()).collect(),
                drains: is_worker || request.drain_control_plane,
                forces,
                uncordons: is_worker || request.drain_control_plane || nodes[0].is_left_over,
            }));
        }
    }
    batches
}

/// Notes what is failing already, and gives the step that lets no more than that fail.
fn health_gate(
    plan: &mut Plan,
    fleet: &Fleet,
    layout: &Layout,
    batches: &[Batch],
    gate: HealthGate,
) -> Option<NodeStep> {
    let (severity, shortfalls) = (gate.severity()?, fleet.shortfalls());
    let takes_control_plane = batches.iter().any(|batch| batch.pool.role == Role::ControlPlane);
    let goes_first = |member: &Member| batches.first().is_some_and(|first| first.nodes.contains(&member.id.name));
    let is_other = |member: &&Member| member.is_control_plane() && !goes_first(member);
    let down: Vec<ObjectId> = layout
        .members
        .iter()
        .filter(is_other)
        .filter(|it| takes_control_plane && !it.is_ready)
        .map(|it| it.id.clone())
        .collect();
    for id in &down {
        let message = format!("{id} is not ready, and a second control-plane node down may cost etcd its quorum");
        plan.findings.push(Finding::new(Code::Unhealthy, message, "mend it first").at(Severity::Blocker).about([id]));
    }
    for (id, shortfall) in shortfalls.iter().filter(|(id, _)| !down.contains(id)) {
        let (message, hint) = (
            health::describe(id, *shortfall),
            "it was so before the run, so the gate between nodes notices only if it gets worse",
        );
        plan.findings.push(Finding::new(Code::Unhealthy, message, hint).at(severity).about([id]));
    }
    Some(NodeStep::AwaitHealth { tolerated: shortfalls.into_iter().collect() })
}

fn goal(request: &NodeUpgradeRequest, version: &KubeVersion, pool: &Pool) -> NodeGoal {
    NodeGoal { version: version.clone(), pool: pool.clone(), pool_label: request.destination.pool_label.clone() }
}

fn add_stop(plan: &mut Plan, batches: &[Batch], request: &NodeUpgradeRequest, gate: Option<&NodeStep>) {
    let Some(Batch { version, .. }) = batches.first() else { return };
    let (control_plane, workers) =
        batches.split_at(batches.partition_point(|batch| batch.pool.role == Role::ControlPlane));
    control_plane.iter().for_each(|batch| add_batch(plan, batch, request, gate));
    let server = NodeStep::AwaitServer { version: version.clone() };
    plan.stage(Phase::Work, format!("Verify that the API server has reached 1.{}", version.minor), [server.into()]);
    workers.iter().for_each(|batch| add_batch(plan, batch, request, gate));
    let all = NodeStep::VerifyVersion { version: version.clone() };
    plan.stage(Phase::Work, format!("Verify that every node has reached {version}"), [all.into()]);
}

fn add_batch(plan: &mut Plan, batch: &Batch, request: &NodeUpgradeRequest, gate: Option<&NodeStep>) {
    let (nodes, goal) = (batch.names(), goal(request, &batch.version, &batch.pool));
    if batch.drains {
        let unless_at = (!batch.forces).then(|| batch.version.clone());
        let cordon =
            |node| NodeStep::Cordon { node, field_manager: UPGRADER.into(), unless_at: unless_at.clone() }.into();
        plan.stage(Phase::Work, format!("Cordon {}", some_of(&nodes, 3)), owned(&nodes).into_iter().map(cordon));
        add_roll(plan, &nodes, &request.policy);
        add_evictions(plan, &nodes, &request.policy);
    }
    let command =
        |node| NodeStep::Command { node, goal: goal.clone(), command: request.command.clone(), force: batch.forces };
    let title = format!("Upgrade {} to {}", some_of(&nodes, 3), batch.version);
    plan.stage(Phase::Work, title, owned(&nodes).into_iter().map(command).map(Step::from));
    add_return(plan, &nodes, goal, batch.uncordons, gate);
}

/// Adds the stages that bring nodes back into service.
fn add_return(plan: &mut Plan, nodes: &[&str], goal: NodeGoal, uncordons: bool, gate: Option<&NodeStep>) {
    let (names, version) = (some_of(nodes, 3), goal.version.clone());
    let wait = NodeStep::AwaitNodes { nodes: owned(nodes), goal };
    plan.stage(Phase::Work, format!("Wait for {names} to be ready at {version}"), [wait.into()]);
    let uncordon = |node| NodeStep::Uncordon { node, field_manager: UPGRADER.into() }.into();
    plan.stage(Phase::Work, format!("Uncordon {names}"), owned(nodes).into_iter().filter(|_| uncordons).map(uncordon));
    plan.stage(Phase::Work, "Pass the health gate", gate.cloned().map(Step::from));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fleet::samples::node;

    fn strategy(force: bool) -> Vec<String> {
        let labelled =
            |name, version, key: &str, value: &str| node(name, version, json!({"metadata": {"labels": {key: value}}}));
        let nodes = [
            labelled("a1", "v1.32.0", "pool", "a"),
            labelled("a2", "v1.33.4", "pool", "a"),
            labelled("a3", "v1.33.0", "pool", "a"),
            labelled("b1", "v1.34.1", "pool", "b"),
            labelled("b2", "v1.34.2", "pool", "b"),
            labelled("m1", "v1.33.4", "node-role.kubernetes.io/control-plane", ""),
            labelled("m2", "v1.33.4", "node-role.kubernetes.io/control-plane", ""),
        ];
        let (version, driver, health_gate) = ("1.34.1".parse().unwrap(), Default::default(), Default::default());
        let request = NodeUpgradeRequest {
            destination: Destination { version, pool_label: None, health_gate, driver, findings: Vec::new() },
            via: vec!["1.33.4".parse().unwrap()],
            command: String::new(),
            max_unavailable: 2,
            drain_control_plane: false,
            force,
            policy: DrainPolicy::default(),
            step_timeout: Duration::ZERO,
        };
        let describe =
            |it: Batch| format!("{} {}{}", it.version, it.nodes.join("+"), if it.drains { "" } else { " undrained" });
        batches(&Layout::new("v1.33.4".into(), &nodes, None), &request).into_iter().map(describe).collect()
    }

    #[test]
    fn each_stop_takes_the_control_plane_singly_then_the_pools_and_force_never_downgrades() {
        let expected =
            ["1.33.4 a1+a3", "1.34.1 m1 undrained", "1.34.1 m2 undrained", "1.34.1 a1+a2", "1.34.1 a3", "1.34.1 b1"];
        assert_eq!(strategy(false), expected[..5]);
        assert_eq!(strategy(true), expected);
    }
}
