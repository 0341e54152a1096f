//! How a run over nodes stops. It cannot be undone, only stopped and uncordoned.

use std::time::Duration;

use serde_json::Value;

use super::fleet::ledger::Ledger;
use super::fleet::topology::{self, is_left_over};
use super::steps::NodeProgress;
use crate::Error;
use crate::base::error::Read;
use crate::cluster::{ApiResult, Listing, Resource};
use crate::object::Fields;
use crate::plan::node::{NodeStep, ledger_target};
use crate::plan::{Phase, Plan, Step};
use crate::runner::{Event, Run, Undo};
use crate::store::{Ending, Progress};

/// How far the run has got with a node, on the way to the last version that it began.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reached {
    Command,
    Drain,
    Version,
    Nothing,
}

struct NodeState<'a> {
    node: &'a str,
    reached: Reached,
    /// The step that lifts a cordon which the run may have set.
    uncordon: Option<NodeStep>,
}

/// Lifts the run's cordons, except from a node that its command may have left half upgraded.
pub async fn after_failure(run: &Run, forward: &Plan) -> Undo {
    let mut undo = Undo::new(forward.way_back());
    let ledger = if upgrades(forward) { within_limit(Ledger::read(&run.view)).await } else { Read::Absent };
    if matches!(ledger, Read::Absent) && is_overtaken(run, forward).await {
        run.emit(Event::Warning("a later run has finished this upgrade".into()));
        return Undo { ending: Some(Ending::Overtaken), ..undo };
    }
    let journal = run.journal.progress().clone();
    let mut states = states(forward, &journal);
    // A journal that is an early copy lacks the commands, which the ledger has.
    if let Read::Known(ledger) = ledger {
        let earlier = run.before.get(&ledger_target().id()).map(Ledger::of).unwrap_or_default();
        let is_begun = |node: &str| ledger.attempts.contains_key(node) && !earlier.attempts.contains_key(node);
        states
            .iter_mut()
            .filter(|it| it.reached == Reached::Drain && is_begun(it.node))
            .for_each(|it| it.reached = Reached::Command);
    }
    let is_doubtful = |state: &NodeState| match state.reached {
        Reached::Drain if upgrades(forward) => {
            let progress = NodeProgress::of(run, state.node);
            progress.node == progress.planned && progress.before(run).is_some_and(is_left_over)
        }
        reached => reached == Reached::Command,
    };
    let begun = || journal.begun(forward).filter_map(|(step, result)| Some((node_step(step)?, result)));
    let was_rolling = begun().any(|(step, result)| matches!(step, NodeStep::Roll { .. }) && result.is_none());
    undo.plan.stage(Phase::Work, "Call off rollouts", was_rolling.then(|| NodeStep::CallOffRolls.into()));
    let uncordons = states.iter().filter(|it| !is_doubtful(it)).filter_map(|it| it.uncordon.clone());
    undo.plan.stage(Phase::Work, "Uncordon", uncordons.map(Step::from));
    let has_awaited =
        begun().any(|(step, _)| matches!(step, NodeStep::AwaitNodes { .. } | NodeStep::AwaitHealth { .. }));
    if has_awaited || states.iter().any(is_doubtful) {
        undo.lasting.push("an upgraded node is not rolled back; a second run skips the nodes that are done".into());
        undo.ending = Some(Ending::Failed);
    }
    undo
}

/// The API server may be what has failed.
async fn within_limit<T>(read: impl Future<Output = ApiResult<Option<T>>>) -> Read<T> {
    let answer = tokio::time::timeout(Duration::from_secs(10), read).await;
    answer.map_or_else(|_| Read::Unknown(Error::new("the API server does not answer")), Read::from)
}

async fn nodes(run: &Run) -> Read<Vec<Value>> {
    within_limit(async { run.view.list(&Listing::of(&Resource::nodes())).await.map(Some) }).await
}

/// For a ledger that has been closed: whether this run had opened it, and every node is at the version.
async fn is_overtaken(run: &Run, plan: &Plan) -> bool {
    let has_opened = (run.journal.progress().begun(plan))
        .any(|(step, result)| matches!(node_step(step), Some(NodeStep::OpenLedger { .. })) && result.is_some());
    let stops = plan.steps().filter_map(|step| match node_step(step)? {
        NodeStep::VerifyVersion { version } => Some(version),
        _ => None,
    });
    let Some(version) = stops.last().filter(|_| has_opened) else { return false };
    matches!(nodes(run).await, Read::Known(nodes) if nodes.iter().all(|node| version.is_reached_by(node) && !is_left_over(node)))
}

fn states<'a>(plan: &'a Plan, journal: &Progress) -> Vec<NodeState<'a>> {
    let mut states = Vec::<NodeState>::new();
    for step in plan.steps().filter_map(node_step) {
        if let NodeStep::Cordon { node, .. } | NodeStep::Command { node, .. } | NodeStep::Uncordon { node, .. } = step
            && states.iter().all(|state| state.node != node)
        {
            states.push(NodeState { node, reached: Reached::Nothing, uncordon: None });
        }
    }
    for (step, result) in journal.begun(plan) {
        let Some(step) = node_step(step) else { continue };
        for state in &mut states {
            match step {
                NodeStep::Cordon { node, field_manager, .. } if node == state.node => {
                    state.reached = Reached::Drain;
                    state.uncordon =
                        Some(NodeStep::Uncordon { node: node.clone(), field_manager: field_manager.clone() });
                }
                NodeStep::Command { node, .. } if node == state.node => state.reached = Reached::Command,
                NodeStep::AwaitNodes { nodes, .. } if nodes.iter().any(|node| node == state.node) => {
                    state.reached = if result.is_some() { Reached::Version } else { Reached::Command };
                }
                NodeStep::Uncordon { node, .. } if node == state.node => {
                    state.uncordon = result.is_none().then(|| step.clone());
                }
                _ => {}
            }
        }
    }
    states
}

/// A line for each node, those in need of care first.
pub async fn describe(run: &Run, plan: &Plan) -> Vec<String> {
    let nodes = nodes(run).await;
    let mut states = states(plan, &run.journal.progress());
    states.sort_by_key(|state| state.reached);
    let line = |state: &NodeState| {
        let progress = NodeProgress::of(run, state.node);
        let now = match &nodes {
            Read::Known(nodes) => nodes
                .iter()
                .find(|node| node.name() == progress.node)
                .map_or("gone from the cluster".into(), topology::describe),
            Read::Absent | Read::Unknown(_) => "cannot be read now".into(),
        };
        let story = match state.reached {
            Reached::Command => "its upgrade was begun, and is not confirmed",
            Reached::Drain if !upgrades(plan) => "not drained in full",
            Reached::Drain => "stopped before its command",
            Reached::Version => "upgraded",
            Reached::Nothing => "not begun by this run",
        };
        let replaces =
            if progress.node == progress.planned { String::new() } else { format!(" (replaces {})", progress.planned) };
        format!("{}{replaces}: {story}; {now}", progress.node)
    };
    states.iter().map(line).collect()
}

/// Otherwise it only drains.
fn upgrades(plan: &Plan) -> bool {
    plan.steps().filter_map(node_step).any(|step| matches!(step, NodeStep::AwaitNodes { .. }))
}

fn node_step(step: &Step) -> Option<&NodeStep> {
    if let Step::Node(step) = step { Some(step) } else { None }
}
