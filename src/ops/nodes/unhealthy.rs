//! What is failing before a run, and how much of that an earlier upgrade has to answer for.

use super::fleet::ledger::FORGET;
use super::fleet::{Fleet, health};
use super::{Destination, Layout, Member};
use crate::base::text::some_of;
use crate::plan::{Code, Finding, Severity};

/// Nodes that an upgrade has lost. `is_redone` tells those whose command will run again.
pub fn lost_nodes(layout: &Layout, destination: &Destination, is_redone: impl Fn(&Member) -> bool) -> Vec<Finding> {
    let (target, is_gated) = (&destination.version, destination.health_gate.severity().is_some());
    let mut findings = Vec::new();
    for member in layout.members.iter().filter(|it| is_gated && it.is_lost(target) && !is_redone(it)) {
        let message = format!("{} is not ready at {}, so it is not done", member.id, member.version);
        let hint = "fix or delete it; or cordon it yourself to go on without it";
        findings.push(Finding::new(Code::Unhealthy, message, hint).at(Severity::Blocker).about([&member.id]));
    }
    for (node, attempt) in layout.gone() {
        let (pool, due) = (&attempt.pool.name, attempt.pool_size);
        let size = layout.members.iter().filter(|member| member.pool == attempt.pool).count();
        let message =
            format!("node {node} has gone in an unfinished upgrade; pool {pool} has {size} nodes, and had {due}");
        let (severity, hint) = match size < due {
            true if is_gated => {
                (Severity::Blocker, "add its replacement, or accept the smaller pool with --allow unhealthy")
            }
            true => (Severity::Warning, "add its replacement"),
            false => (Severity::Warning, "its command cannot be repeated; check that its replacement is complete"),
        };
        findings.push(Finding::new(Code::Unhealthy, message, hint).at(severity).about([format!("Node/{node}")]));
    }
    findings
}

/// What lacks pods, and the nodes that are down and not at the version. `if_worse` is the least severity of what has
/// got worse since an unfinished upgrade began.
pub fn shortfalls(fleet: &Fleet, layout: &Layout, destination: &Destination, if_worse: Severity) -> Vec<Finding> {
    let Some(severity) = destination.health_gate.severity() else { return Vec::new() };
    let mut lacking = fleet.shortfalls();
    for member in layout.members.iter().filter(|member| member.is_lost(&destination.version)) {
        lacking.remove(&member.id);
    }
    let finding = |(id, now)| {
        let is_worse = layout.ledger.as_ref().is_some_and(|it| !health::is_tolerated(&it.tolerated, &id, now));
        let (since, hint, severity) = match is_worse {
            true => (
                ", which is worse than before the unfinished upgrade",
                format!("no further node is taken until it is fixed; if it is unrelated: `{FORGET}`"),
                severity.min(if_worse),
            ),
            false => ("", "the gate between nodes notices only if it gets worse".into(), severity),
        };
        Finding::new(Code::Unhealthy, health::describe(&id, now) + since, hint).at(severity).about([id])
    };
    lacking.into_iter().map(finding).collect()
}

/// Nodes that an upgrade has begun, and not seen through.
pub fn unfinished(layout: &Layout) -> Vec<Finding> {
    let about = |is_meant: fn(&Member) -> bool, what: &str, severity| {
        let members: Vec<_> = layout.members.iter().filter(|member| is_meant(member)).collect();
        let message = format!("{what}: {}", some_of(members.iter().map(|member| member.name()), 5));
        let finding = Finding::new(Code::Unhealthy, message, "run `chartup cluster upgrade` again").at(severity);
        (!members.is_empty()).then(|| finding.about(members.iter().map(|member| &member.id)))
    };
    let cordoned = about(|it| it.is_left_over, "an unfinished upgrade has left nodes cordoned", Severity::Warning);
    let owed = about(|it| it.is_unconfirmed, "the node command has not succeeded on", Severity::Warning);
    cordoned.into_iter().chain(owed).collect()
}
