//! Cordons nodes, and lifts only the cordons that are ours.

use serde_json::{Value, json};

use super::NodeProgress;
use super::deadline::Deadline;
use crate::Result;
use crate::cluster::{Absent, Patch};
use crate::object::{Fields, KubeVersion};
use crate::ops::nodes::fleet::topology::{DRAINER, UPGRADER, cordoned_by, is_cordoned};
use crate::runner::{Event, Run};

pub async fn cordon(
    run: &Run,
    progress: NodeProgress,
    manager: &str,
    unless_at: Option<&KubeVersion>,
) -> Result<NodeProgress> {
    let target = progress.target();
    let live = Deadline::new(run, "check that the API server is up").ask(|| run.view.get(&target)).await?;
    let Some(live) = live else {
        run.emit(Event::Warning(format!("node {} has left the cluster", progress.node)));
        return Ok(NodeProgress { passed_over: true, holds_cordon: Some(false), ..progress });
    };
    let passed_over = unless_at.is_some_and(|version| version.is_reached_by(&live));
    let cordons = !passed_over && !is_cordoned(&live);
    if cordons {
        write(run, &progress, manager, true.into()).await?;
    }
    Ok(NodeProgress { passed_over, holds_cordon: Some(cordons || is_ours(run, &progress, &live, manager)), ..progress })
}

pub async fn uncordon(run: &Run, progress: NodeProgress, manager: &str) -> Result<NodeProgress> {
    if let Some(live) = run.view.get(&progress.target()).await?.filter(is_cordoned) {
        let is_untaken = cordoned_by(&live).is_none_or(|holder| holder == manager);
        let is_successor = progress.successor.as_deref() == Some(live.uid());
        match progress
            .holds_cordon
            .map_or_else(|| is_ours(run, &progress, &live, manager), |ours| ours && (is_untaken || is_successor))
        {
            true => write(run, &progress, manager, Value::Null).await?,
            false => {
                run.emit(Event::Warning(format!("node {} stays cordoned: this run did not cordon it", progress.node)))
            }
        }
    }
    Ok(NodeProgress { holds_cordon: None, ..progress })
}

/// For a cordon that the journal does not know. An earlier upgrade's is to be lifted, but an earlier drain's is meant.
fn is_ours(run: &Run, progress: &NodeProgress, live: &Value, manager: &str) -> bool {
    cordoned_by(live) == Some(manager) && (manager == UPGRADER || !progress.before(run).is_some_and(is_cordoned))
}

async fn write(run: &Run, progress: &NodeProgress, manager: &str, unschedulable: Value) -> Result<()> {
    let writer = run.writer().as_manager(if manager == UPGRADER { UPGRADER } else { DRAINER });
    let patch = json!({"spec": {"unschedulable": unschedulable}});
    writer.patch(&progress.target(), "", Patch::Merge(&patch)).await.or_absent()?;
    Ok(())
}
