//! Runs the user's command for a node, and waits for the node or its replacement.

use std::time::Duration;

use serde_json::Value;

use super::patience::Patience;
use super::{Seat, ledger, shell};
use crate::cluster::{Listing, Resource};
use crate::fleet::KubeVersion;
use crate::fleet::ledger::{Attempt, Ledger};
use crate::fleet::topology::{Pool, describe};
use crate::object::{Fields, ObjectId};
use crate::plan::node::NodeGoal;
use crate::run::Event;
use crate::run::context::Run;
use crate::{Error, Result};

const HINT: &str = "look at the node, and at what the command did; --step-timeout gives it longer";
/// For a kubelet that a failed command has restarted to report its version.
const KUBELET_REPORT: Duration = Duration::from_secs(3);

pub async fn command(
    run: &Run,
    seat: Seat,
    goal: &NodeGoal,
    command: &str,
    force: bool,
    repeated: bool,
) -> Result<Seat> {
    let listing = Listing::of(&Resource::nodes());
    let nodes = Patience::new(run, HINT).ask(|| run.cluster.list(&listing)).await?;
    let seat = Seat { vanished: false, commanded: false, bystanders: Vec::new(), ..seat };
    let Some(live) = nodes.iter().find(|node| node.name() == seat.node) else {
        // If an earlier attempt has removed it, its replacement is due.
        if !repeated && !seat.passed_over {
            run.emit(Event::Warning(format!("node {} has left the cluster", seat.node)));
        }
        return Ok(Seat { vanished: !repeated, ..seat });
    };
    let is_owed = repeated && {
        let ledger = Patience::new(run, HINT).ask(|| Ledger::read(&run.cluster)).await?;
        ledger.is_some_and(|ledger| ledger.attempts.get(&seat.node).is_some_and(|attempt| attempt.is_owed))
    };
    if !force && !is_owed && goal.version.is_reached_by(live) {
        return Ok(seat);
    }
    let bystanders = newcomers(run, &nodes).map(|node| node.uid().into()).collect();
    let version = goal.version.to_string();
    let variables = [
        ("CHARTUP_NODE", &*seat.node),
        ("CHARTUP_POOL", &*goal.pool.name),
        ("CHARTUP_ROLE", goal.pool.role.name()),
        ("CHARTUP_VERSION", &*version),
    ];
    let pool_size = nodes.iter().filter(|node| Pool::of(node, goal.pool_label.as_deref()) == goal.pool).count();
    let attempt =
        Attempt { pool: goal.pool.clone(), pool_size, cordoned: seat.holds_cordon == Some(true), is_owed: true };
    ledger::note(run, &seat.node, Some(&attempt)).await?;
    let ran = shell::execute(run, command, &seat.node, &variables).await;
    // A node that is left behind is due anyway, and if it reaches the version later, somebody has finished it.
    if ran.is_ok() || stays_behind(run, &seat, &goal.version).await {
        let noted = ledger::note(run, &seat.node, Some(&Attempt { is_owed: false, ..attempt })).await;
        return ran.and(noted).map(|()| Seat { commanded: true, bystanders, ..seat });
    }
    ran.map(|()| seat)
}

async fn stays_behind(run: &Run, seat: &Seat, version: &KubeVersion) -> bool {
    let target = seat.target();
    let has_moved = || async {
        let live = run.cluster.get(&target).await?;
        Ok(live.is_none_or(|node| !node.holds("Ready") || version.is_reached_by(&node)).then_some(()))
    };
    matches!(run.poll(KUBELET_REPORT, has_moved).await, Ok(None))
}

/// The nodes that have joined during the run, and have replaced none so far.
fn newcomers<'a>(run: &'a Run, nodes: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    let seats = Seat::journaled(run, |seat| seat["successor"].is_string());
    let taken: std::collections::HashSet<_> = seats.into_iter().filter_map(|seat| seat.successor).collect();
    nodes.iter().filter(move |node| !run.before.contains_key(&ObjectId::of(node)) && !taken.contains(node.uid()))
}

pub async fn await_nodes(run: &Run, planned: &[String], goal: &NodeGoal) -> Result<Vec<Seat>> {
    let seats: Vec<_> = planned.iter().map(|node| Seat::of(run, node)).filter(|seat| !seat.vanished).collect();
    let (mut patience, listing) = (Patience::new(run, HINT), Listing::of(&Resource::nodes()));
    // The commands ran side by side, so one of them may have seen another's replacement.
    let is_bystander = |node: &Value| {
        let mut commanded = seats.iter().filter(|seat| seat.commanded).peekable();
        commanded.peek().is_some() && commanded.all(|seat| seat.bystanders.iter().any(|uid| uid == node.uid()))
    };
    loop {
        let nodes = patience.ask(|| run.cluster.list(&listing)).await?;
        let mut spares: Vec<_> = newcomers(run, &nodes)
            .filter(|node| !is_bystander(node) && Pool::of(node, goal.pool_label.as_deref()) == goal.pool)
            .filter(|node| seats.iter().all(|seat| seat.node != node.name()))
            .collect();
        spares.sort_by_key(|node| is_up(node, &goal.version));
        let (mut reasons, mut settled) = (Vec::new(), Vec::new());
        for seat in &seats {
            // While the node is there, a new one may only be the autoscaler's.
            let Some(node) = nodes.iter().find(|node| node.name() == seat.node).or_else(|| spares.pop()) else {
                reasons.push(format!("{} has gone, and no new node has joined pool {}", seat.node, goal.pool.name));
                continue;
            };
            if let Some(kubelet) =
                KubeVersion::of_kubelet(node).filter(|it| seat.commanded && it.minor > goal.version.minor)
            {
                return Err(Error::new(format!("{} came back at {kubelet}", node.name()))
                    .with_hint("the command must install the version in CHARTUP_VERSION"));
            }
            if !is_up(node, &goal.version) {
                reasons.push(format!("{} is at {}", node.name(), describe(node)));
            }
            let is_new = seat.before(run).is_none_or(|before| before.uid() != node.uid());
            let successor = is_new.then(|| node.uid().into());
            settled.push(Seat {
                node: node.name().into(),
                successor,
                commanded: false,
                bystanders: Vec::new(),
                ..seat.clone()
            });
        }
        if reasons.is_empty() {
            for seat in &seats {
                ledger::note(run, &seat.node, None).await?;
            }
            return Ok(settled);
        }
        if let Some(spare) = spares.last().filter(|spare| is_up(spare, &goal.version)) {
            reasons.push(format!("{} counts as a replacement once the old Node is deleted", spare.name()));
        }
        patience.wait(reasons).await?;
    }
}

fn is_up(node: &Value, version: &KubeVersion) -> bool {
    node.holds("Ready") && !node.is_terminating() && version.is_reached_by(node)
}
