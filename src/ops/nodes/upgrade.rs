//! Plans the upgrade of every node: stop by stop, the control plane first, then pool by pool.

use std::collections::BTreeSet;
use std::time::Duration;

use super::drain::{add_evictions, add_moves, add_roll, check_rights, owned, read_for, save_bare_pods};
use super::fleet::Fleet;
use super::fleet::topology::UPGRADER;
use super::obstacles::{self, Purpose};
use super::{Destination, Layout, Member, check, downtime, room, skew, unhealthy};
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{Resource, View};
use crate::object::{KubeVersion, ObjectId};
use crate::plan::node::{DrainPolicy, NodeGoal, NodeRole, NodeStep, Pool};
use crate::plan::{Action, Change, Code, Finding, Lock, OnFailure, Operation, Phase, Plan, Settings, Severity, Step};

pub struct NodeUpgradeRequest {
    pub destination: Destination,
    pub command: String,
    pub max_unavailable: BatchSize,
    pub drain_control_plane: bool,
    pub force: bool,
    pub policy: DrainPolicy,
    pub step_timeout: Duration,
}

#[derive(Clone, Copy)]
pub enum BatchSize {
    Nodes(usize),
    /// Of the pool, rounded down.
    Percent(usize),
}

impl BatchSize {
    fn of(self, pool: usize) -> usize {
        match self {
            Self::Nodes(nodes) => nodes.max(1),
            Self::Percent(percent) => (pool * percent / 100).max(1),
        }
    }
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
    /// Those that are at the version already.
    redone: Vec<String>,
    /// An earlier run has begun all of them.
    is_retry: bool,
    /// An earlier run may have drained what this one does not.
    uncordons: bool,
}

impl Batch {
    fn names(&self) -> Vec<&str> {
        self.nodes.iter().map(String::as_str).collect()
    }
}

pub async fn plan_node_upgrade(view: &View, request: &NodeUpgradeRequest) -> Result<NodeUpgrade> {
    let identity = view.identity().await?;
    let target = &request.destination.version;
    let (fleet, layout, _, findings) = check::observe(view, &request.destination).await?;
    let (fleet, batches) = (read_for(&request.policy, fleet)?, batches(&layout, request));
    let settings = Settings { on_failure: OnFailure::Uncordon, timeout: request.step_timeout, ..Settings::default() };
    let mut plan = Plan::new(Operation::UpgradeNodes, format!("Upgrade the nodes to {target}"), identity, settings);
    (plan.findings, plan.own_lock) = (findings, Some(Lock::of_nodes()));
    plan.findings.extend(skew::for_upgrade(&layout, target, &request.destination.via));

    let drains: BTreeSet<_> = batches.iter().filter(|batch| batch.drains).map(Batch::names).collect();
    let drained = Vec::from_iter(drains.iter().flatten().copied().collect::<BTreeSet<_>>());
    let left_over: Vec<_> = layout.members.iter().filter(|member| member.is_left_over).collect();
    let reopened: Vec<_> = left_over.iter().map(|member| member.name()).collect();
    let pods = fleet.pods_leaving(&drained);
    let obstacles = obstacles::survey(&fleet, &pods, &request.policy, Purpose::Drain);
    plan.findings.extend(obstacles.findings.iter().cloned());
    let drains = Vec::from_iter(drains);
    plan.findings.extend(room::check(&fleet, &drains, &reopened, &obstacles));
    plan.findings.extend(downtime::check(&fleet, &drains, &obstacles, &request.policy));
    let keeps_ledger = !batches.is_empty() || layout.ledger.is_some();

    let due: BTreeSet<_> = batches.iter().flat_map(Batch::names).collect();
    let is_due = |member: &Member| due.contains(member.name());
    plan.findings.extend(unhealthy::lost_nodes(&layout, &request.destination, is_due));
    plan.findings.extend(unhealthy::shortfalls(&fleet, &layout, &request.destination, Severity::Warning));
    let tolerated = baseline(&fleet, &layout);
    let gate =
        request.destination.health_gate.severity().map(|_| NodeStep::AwaitHealth { tolerated: tolerated.clone() });
    plan.findings.extend(quorum(&layout, &batches).filter(|_| gate.is_some()));
    plan.findings.extend(blind_redo(&batches));
    let unconfirmed: Vec<_> = layout.members.iter().filter(|it| it.is_unconfirmed && is_due(it)).collect();
    if !unconfirmed.is_empty() {
        let names = some_of(unconfirmed.iter().map(|member| member.name()), 5);
        plan.preview.remarks.push(format!("the command has not succeeded on {names}, and is repeated"));
    }

    for member in left_over.iter().filter(|member| !is_due(member)) {
        let goal = goal(request, target, &member.pool);
        add_return(&mut plan, &[member.name()], goal, true, gate.as_ref());
        plan.preview
            .remarks
            .push(format!("{} is done, but an earlier run has left it cordoned; it is uncordoned", member.name()));
    }
    // What an earlier run has left half done may be the very cause, so its gate follows its repair.
    if layout.ledger.is_some() && plan.stages.is_empty() && !batches.first().is_some_and(|first| first.is_retry) {
        plan.stage(Phase::Work, "Pass the health gate of the unfinished upgrade", gate.clone().map(Step::from));
    }
    let mut opening = Some(NodeStep::OpenLedger { tolerated });
    for stop in batches.chunk_by(|a, b| a.version == b.version) {
        add_stop(&mut plan, stop, request, gate.as_ref(), &mut opening);
    }
    plan.stage(Phase::Work, "Note that the upgrade is finished", keeps_ledger.then(|| NodeStep::CloseLedger.into()));

    let changed = layout.members.iter().filter(|member| is_due(member) || member.is_left_over);
    plan.preview.changes.extend(changed.map(|member| Change::new(member.id.clone(), Action::Change)));
    add_moves(&mut plan, &obstacles, &pods);
    save_bare_pods(view, &mut plan, &pods).await;
    plan.findings.extend(check_rights(view, &plan, &pods, &obstacles).await);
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
    let urgency = |member: &Member| (!member.is_unfinished(), member.is_ready);
    let mut pools: Vec<_> = layout.pools().collect();
    pools.sort_by_key(|pool| (pool[0].pool.role, !pool.iter().any(Member::is_unfinished)));
    for version in request.destination.via.iter().chain([target]) {
        let forces = request.force && version == target;
        // Not even by force is a node taken back to an older version.
        let is_at = |member: &Member| member.kubelet.as_ref().is_some_and(|kubelet| kubelet.against(version).is_eq());
        for members in &pools {
            let mut due: Vec<_> = members
                .iter()
                .filter(|it| !it.has_reached(version) || ((forces || it.is_unconfirmed) && is_at(it)))
                .collect();
            due.sort_by_key(|member| urgency(member));
            let (pool, is_worker) = (&members[0].pool, members[0].pool.role == NodeRole::Worker);
            let size = if is_worker { request.max_unavailable.of(members.len()) } else { 1 };
            let groups = due.chunk_by(|a, b| a.is_unfinished() == b.is_unfinished());
            batches.extend(groups.flat_map(|group| group.chunks(size)).map(|nodes| Batch {
                version: version.clone(),
                pool: pool.clone(),
                nodes: nodes.iter().map(|member| member.name().into()).collect(),
                drains: is_worker || request.drain_control_plane,
                redone: nodes.iter().filter(|it| is_at(it)).map(|member| member.name().into()).collect(),
                is_retry: nodes[0].is_unfinished(),
                uncordons: is_worker || request.drain_control_plane || nodes[0].is_left_over,
            }));
        }
    }
    batches
}

/// What the gate lets fail: what did so before the first run.
fn baseline(fleet: &Fleet, layout: &Layout) -> Vec<(ObjectId, i64)> {
    layout.ledger.as_ref().map_or_else(|| fleet.shortfalls().into_iter().collect(), |ledger| ledger.tolerated.clone())
}

fn quorum<'a>(layout: &'a Layout, batches: &'a [Batch]) -> impl Iterator<Item = Finding> + 'a {
    let takes_control_plane = batches.iter().any(|batch| batch.pool.role == NodeRole::ControlPlane);
    let goes_first = |member: &Member| batches.first().is_some_and(|first| first.nodes.contains(&member.id.name));
    let down = layout
        .members
        .iter()
        .filter(move |it| takes_control_plane && it.is_control_plane() && !it.is_ready && !goes_first(it));
    down.map(|Member { id, .. }| {
        let message = format!("{id} is not ready, and a second control-plane node down may cost etcd its quorum");
        Finding::new(Code::Unhealthy, message, "fix it first").at(Severity::Blocker).about([id])
    })
}

fn blind_redo(batches: &[Batch]) -> Option<Finding> {
    let redone: Vec<_> = batches.iter().flat_map(|batch| &batch.redone).collect();
    let message = format!(
        "nodes are at the version already, so only the command's exit tells that it is finished: {}",
        some_of(&redone, 5)
    );
    let hint = "the command must block until its node is back, or the next node is taken down too";
    (!redone.is_empty()).then(|| Finding::new(Code::NotChecked, message, hint).at(Severity::Warning))
}

fn goal(request: &NodeUpgradeRequest, version: &KubeVersion, pool: &Pool) -> NodeGoal {
    NodeGoal { version: version.clone(), pool: pool.clone(), pool_label: request.destination.pool_label.clone() }
}

fn add_stop(
    plan: &mut Plan,
    batches: &[Batch],
    request: &NodeUpgradeRequest,
    gate: Option<&NodeStep>,
    opening: &mut Option<NodeStep>,
) {
    let Some(Batch { version, .. }) = batches.first() else { return };
    let (control_plane, workers) =
        batches.split_at(batches.partition_point(|batch| batch.pool.role == NodeRole::ControlPlane));
    for batch in control_plane {
        // A node that is redone may be the one whose server lags.
        let lag = batch.redone.is_empty().then(|| NodeStep::AwaitOwnServers.into());
        plan.stage(Phase::Work, "Verify that no API server lags behind its kubelet", lag);
        add_batch(plan, batch, request, gate, opening);
    }
    let server = NodeStep::AwaitServer { version: version.clone() };
    plan.stage(Phase::Work, format!("Verify that the API server has reached 1.{}", version.minor), [server.into()]);
    workers.iter().for_each(|batch| add_batch(plan, batch, request, gate, opening));
    let all = NodeStep::VerifyVersion { version: version.clone() };
    plan.stage(Phase::Work, format!("Verify that every node has reached {version}"), [all.into()]);
}

/// `opening` goes ahead of the first command.
fn add_batch(
    plan: &mut Plan,
    batch: &Batch,
    request: &NodeUpgradeRequest,
    gate: Option<&NodeStep>,
    opening: &mut Option<NodeStep>,
) {
    let (nodes, goal) = (batch.names(), goal(request, &batch.version, &batch.pool));
    if batch.drains {
        let cordon = |node| {
            let unless_at = (!batch.redone.contains(&node)).then(|| batch.version.clone());
            NodeStep::Cordon { node, field_manager: UPGRADER.into(), unless_at }.into()
        };
        plan.stage(Phase::Work, format!("Cordon {}", some_of(&nodes, 3)), owned(&nodes).into_iter().map(cordon));
        add_roll(plan, &nodes, &request.policy);
        add_evictions(plan, &nodes, &request.policy);
    }
    plan.stage(Phase::Work, "Note the upgrade in kube-system", opening.take().map(Step::from));
    let command = |node| NodeStep::Command {
        force: batch.redone.contains(&node),
        node,
        goal: goal.clone(),
        command: request.command.clone(),
    };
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
    use crate::ops::nodes::fleet::samples::node;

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
            destination: Destination {
                version,
                via: vec!["1.33.4".parse().unwrap()],
                pool_label: None,
                health_gate,
                driver,
                findings: Vec::new(),
            },
            command: String::new(),
            max_unavailable: BatchSize::Percent(70),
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
