//! Steps that empty nodes, and take them to another version.

mod cordon;
mod deadline;
mod evict;
mod gate;
mod holds;
mod ledger;
mod replace;
mod roll;
mod shell;
mod upgrade;

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;
use crate::base::keys::keys;
use crate::cluster::{Resource, Target};
use crate::plan::node::NodeStep;
use crate::runner::Run;

pub async fn perform(run: &Run, step: &NodeStep, repeated: bool) -> Result<Option<Value>> {
    let journaled = |all: Vec<NodeProgress>| Some(json!(all));
    // By this undoing tells a step that has finished from one that was only begun.
    let finished = |()| Some(Value::Bool(true));
    match step {
        NodeStep::Cordon { node, field_manager, unless_at } => {
            return Ok(journaled(vec![
                cordon::cordon(run, NodeProgress::of(run, node), field_manager, unless_at.as_ref()).await?,
            ]));
        }
        NodeStep::Uncordon { node, field_manager } => {
            return Ok(journaled(vec![cordon::uncordon(run, NodeProgress::of(run, node), field_manager).await?]));
        }
        NodeStep::Command { node, goal, command, force } => {
            return Ok(journaled(vec![
                upgrade::command(run, NodeProgress::of(run, node), goal, command, *force, repeated).await?,
            ]));
        }
        NodeStep::AwaitNodes { nodes, goal } => return upgrade::await_nodes(run, nodes, goal).await.map(journaled),
        NodeStep::Roll { nodes, policy } => return roll::roll(run, &to_empty(run, nodes), policy).await.map(finished),
        NodeStep::CallOffRolls => replace::put_back(run).await.and(roll::call_off(run).await),
        NodeStep::OpenLedger { tolerated } => return ledger::open(run, tolerated).await.map(finished),
        NodeStep::CloseLedger => ledger::close(run).await,
        NodeStep::AwaitOwnServers => gate::own_servers(run).await,
        NodeStep::Evict { node, policy } => match to_empty(run, std::slice::from_ref(node)).first() {
            Some(node) => evict::evict(run, node, &being_emptied(run, node), policy).await,
            None => Ok(()),
        },
        NodeStep::VerifyEmpty { nodes } => evict::verify(run, &to_empty(run, nodes)).await,
        NodeStep::AwaitServer { version } => gate::server(run, version).await,
        NodeStep::AwaitHealth { tolerated } => gate::health(run, tolerated).await,
        NodeStep::VerifyVersion { version } => gate::all_nodes(run, version).await,
    }
    .map(|()| None)
}

/// A node of the plan, and whichever has taken its place. Steps hand it on through the journal.
#[derive(Debug, Clone, Default)]
pub struct NodeProgress {
    pub planned: String,
    /// The name of the node that is there now.
    pub node: String,
    /// Whether the cordon is ours to lift, if a step has settled that.
    holds_cordon: Option<bool>,
    /// It needs no drain.
    passed_over: bool,
    /// It left the cluster by itself, so no replacement is due.
    vanished: bool,
    /// The command has run, and its result is not confirmed yet.
    commanded: bool,
    /// The uids of nodes that joined during the run but before the command, and so replace nothing.
    bystanders: Vec<String>,
    /// The uid of the replacement.
    successor: Option<String>,
}

keys!(struct NodeProgress {
    planned: "planned", node: "node", holds_cordon: "holds_cordon", passed_over: "passed_over", vanished: "vanished",
    commanded: "commanded", bystanders: "bystanders", successor: "successor"
});

impl NodeProgress {
    pub fn of(run: &Run, planned: &str) -> Self {
        let journaled = Self::journaled(run, |progress| progress["planned"] == planned).pop();
        journaled.unwrap_or_else(|| Self { planned: planned.into(), node: planned.into(), ..Self::default() })
    }

    /// Oldest first.
    fn journaled(run: &Run, wanted: impl Fn(&&Value) -> bool) -> Vec<Self> {
        let progress = run.journal.progress();
        let all = progress.objects().filter_map(Value::as_array).flatten().filter(wanted);
        all.filter_map(|progress| Self::deserialize(progress).ok()).collect()
    }

    fn target(&self) -> Target {
        Resource::nodes().target("", &self.node)
    }

    /// The node as the run found it.
    pub fn before<'a>(&self, run: &'a Run) -> Option<&'a Value> {
        run.before.get(&Resource::nodes().target("", &self.planned).id())
    }
}

/// The present names of those nodes that need a drain.
fn to_empty(run: &Run, planned: &[String]) -> Vec<String> {
    planned
        .iter()
        .map(|node| NodeProgress::of(run, node))
        .filter(|progress| !progress.passed_over)
        .map(|progress| progress.node)
        .collect()
}

/// This node, and those that the run drains beside it.
fn being_emptied(run: &Run, node: &str) -> Vec<String> {
    let latest: HashMap<_, _> =
        NodeProgress::journaled(run, |_| true).into_iter().map(|it| (it.planned.clone(), it)).collect();
    let cordoned = latest.into_values().filter(|it| it.holds_cordon.is_some() && !it.passed_over);
    cordoned.map(|it| it.node).chain([node.into()]).collect()
}
