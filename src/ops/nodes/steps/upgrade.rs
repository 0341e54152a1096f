//! Runs the user's command for a node, and waits for the node or its replacement.

use std::time::Duration;

use serde_json::Value;

use super::deadline::Deadline;
use super::{NodeProgress, ledger, shell};
use crate::cluster::{Listing, Resource};
use crate::object::{Fields, KubeVersion, ObjectId};
use crate::ops::nodes::fleet::ledger::{Attempt, Ledger};
use crate::ops::nodes::fleet::topology::describe;
use crate::plan::node::{NodeGoal, Pool};
use crate::runner::{Event, Run};
use crate::{Error, Result};

const HINT: &str = "look at the node, and at what the command did; --step-timeout gives it longer";
/// For a kubelet that a failed command has restarted to report its version.
const KUBELET_REPORT: Duration = Duration::from_secs(3);

pub async fn command(
    run: &Run,
    progress: NodeProgress,
    goal: &NodeGoal,
    command: &str,
    force: bool,
    repeated: bool,
) -> Result<NodeProgress> {
    let listing = Listing::of(&Resource::nodes());
    let nodes = Deadline::new(run, HINT).ask(|| run.view.list(&listing)).await?;
    let progress = NodeProgress { vanished: false, commanded: false, bystanders: Vec::new(), ..progress };
    let Some(live) = nodes.iter().find(|node| node.name() == progress.node) else {
        // If an earlier attempt has removed it, its replacement is due.
        if !repeated && !progress.passed_over {
            run.emit(Event::Warning(format!("node {} has left the cluster", progress.node)));
        }
        return Ok(NodeProgress { vanished: !repeated, ..progress });
    };
    let is_owed = repeated && {
        let ledger = Deadline::new(run, HINT).ask(|| Ledger::read(&run.view)).await?;
        ledger.is_some_and(|ledger| ledger.attempts.get(&progress.node).is_some_and(|attempt| attempt.is_owed))
    };
    if !force && !is_owed && goal.version.is_reached_by(live) {
        return Ok(progress);
    }
    let bystanders = newcomers(run, &nodes).map(|node| node.uid().into()).collect();
    let version = goal.version.to_string();
    let variables = [
        ("CHARTUP_NODE", &*progress.node),
        ("CHARTUP_POOL", &*goal.pool.name),
        ("CHARTUP_ROLE", goal.pool.role.name()),
        ("CHARTUP_VERSION", &*version),
    ];
    let pool_size = nodes.iter().filter(|node| Pool::of(node, goal.pool_label.as_deref()) == goal.pool).count();
    let attempt =
        Attempt { pool: goal.pool.clone(), pool_size, cordoned: progress.holds_cordon == Some(true), is_owed: true };
    ledger::note(run, &progress.node, Some(&attempt)).await?;
    let ran = shell::execute(run, command, &progress.node, &variables).await;
    // A node that is left behind is due anyway, and if it reaches the version later, somebody has finished it.
    if ran.is_ok() || stays_behind(run, &progress, &goal.version).await {
        let noted = ledger::note(run, &progress.node, Some(&Attempt { is_owed: false, ..attempt })).await;
        return ran.and(noted).map(|()| NodeProgress { commanded: true, bystanders, ..progress });
    }
    ran.map(|()| progress)
}

async fn stays_behind(run: &Run, progress: &NodeProgress, version: &KubeVersion) -> bool {
    let target = progress.target();
    let has_moved = || async {
        let live = run.view.get(&target).await?;
        Ok(live.is_none_or(|node| !node.holds("Ready") || version.is_reached_by(&node)).then_some(()))
    };
    matches!(run.poll(KUBELET_REPORT, has_moved).await, Ok(None))
}

/// The nodes that have joined during the run, and have replaced none so far.
fn newcomers<'a>(run: &'a Run, nodes: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    let all = NodeProgress::journaled(run, |progress| progress["successor"].is_string());
    let taken: std::collections::HashSet<_> = all.into_iter().filter_map(|progress| progress.successor).collect();
    nodes.iter().filter(move |node| !run.before.contains_key(&ObjectId::of(node)) && !taken.contains(node.uid()))
}

pub async fn await_nodes(run: &Run, planned: &[String], goal: &NodeGoal) -> Result<Vec<NodeProgress>> {
    let all: Vec<_> =
        planned.iter().map(|node| NodeProgress::of(run, node)).filter(|progress| !progress.vanished).collect();
    let (mut deadline, listing) = (Deadline::new(run, HINT), Listing::of(&Resource::nodes()));
    // The commands ran side by side, so one of them may have seen another's replacement.
    let is_bystander = |node: &Value| {
        let mut commanded = all.iter().filter(|progress| progress.commanded).peekable();
        commanded.peek().is_some() && commanded.all(|progress| progress.bystanders.iter().any(|uid| uid == node.uid()))
    };
    loop {
        let nodes = deadline.ask(|| run.view.list(&listing)).await?;
        let mut spares: Vec<_> = newcomers(run, &nodes)
            .filter(|node| !is_bystander(node) && Pool::of(node, goal.pool_label.as_deref()) == goal.pool)
            .filter(|node| all.iter().all(|progress| progress.node != node.name()))
            .collect();
        spares.sort_by_key(|node| is_up(node, &goal.version));
        let (mut reasons, mut settled) = (Vec::new(), Vec::new());
        for progress in &all {
            // While the node is there, a new one may only be the autoscaler's.
            let Some(node) = nodes.iter().find(|node| node.name() == progress.node).or_else(|| spares.pop()) else {
                reasons.push(format!("{} has gone, and no new node has joined pool {}", progress.node, goal.pool.name));
                continue;
            };
            if let Some(kubelet) =
                KubeVersion::of_kubelet(node).filter(|it| progress.commanded && it.minor > goal.version.minor)
            {
                return Err(Error::new(format!("{} came back at {kubelet}", node.name()))
                    .with_hint("the command must install the version in CHARTUP_VERSION"));
            }
            if !is_up(node, &goal.version) {
                reasons.push(format!("{} is at {}", node.name(), describe(node)));
            }
            let is_new = progress.before(run).is_none_or(|before| before.uid() != node.uid());
            let successor = is_new.then(|| node.uid().into());
            settled.push(NodeProgress {
                node: node.name().into(),
                successor,
                commanded: false,
                bystanders: Vec::new(),
                ..progress.clone()
            });
        }
        if reasons.is_empty() {
            for progress in &all {
                ledger::note(run, &progress.node, None).await?;
            }
            return Ok(settled);
        }
        if let Some(spare) = spares.last().filter(|spare| is_up(spare, &goal.version)) {
            reasons.push(format!("{} counts as a replacement once the old Node is deleted", spare.name()));
        }
        deadline.wait(reasons).await?;
    }
}

fn is_up(node: &Value, version: &KubeVersion) -> bool {
    node.holds("Ready") && !node.is_terminating() && version.is_reached_by(node)
}
