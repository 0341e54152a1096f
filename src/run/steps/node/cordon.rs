//! Cordons nodes, and lifts only the cordons that are ours.

use serde_json::{Value, json};

use super::Seat;
use super::patience::Patience;
use crate::Result;
use crate::cluster::{Absent, Patch};
use crate::fleet::KubeVersion;
use crate::fleet::topology::{DRAINER, UPGRADER, cordoned_by, is_cordoned};
use crate::object::Fields;
use crate::run::Event;
use crate::run::context::Run;

pub async fn cordon(run: &Run, seat: Seat, manager: &str, unless_at: Option<&KubeVersion>) -> Result<Seat> {
    let target = seat.target();
    let live = Patience::new(run, "check that the API server is up").ask(|| run.cluster.get(&target)).await?;
    let Some(live) = live else {
        run.emit(Event::Warning(format!("node {} has left the cluster", seat.node)));
        return Ok(Seat { passed_over: true, holds_cordon: Some(false), ..seat });
    };
    let passed_over = unless_at.is_some_and(|version| version.is_reached_by(&live));
    let cordons = !passed_over && !is_cordoned(&live);
    if cordons {
        write(run, &seat, manager, true.into()).await?;
    }
    Ok(Seat { passed_over, holds_cordon: Some(cordons || is_ours(run, &seat, &live, manager)), ..seat })
}

pub async fn uncordon(run: &Run, seat: Seat, manager: &str) -> Result<Seat> {
    if let Some(live) = run.cluster.get(&seat.target()).await?.filter(is_cordoned) {
        let is_untaken = cordoned_by(&live).is_none_or(|holder| holder == manager);
        let is_successor = seat.successor.as_deref() == Some(live.uid());
        match seat
            .holds_cordon
            .map_or_else(|| is_ours(run, &seat, &live, manager), |ours| ours && (is_untaken || is_successor))
        {
            true => write(run, &seat, manager, Value::Null).await?,
            false => run.emit(Event::Warning(format!("node {} stays cordoned: this run did not cordon it", seat.node))),
        }
    }
    Ok(Seat { holds_cordon: None, ..seat })
}

/// For a cordon that the journal does not know. An earlier upgrade's is to be lifted, but an earlier drain's is meant.
fn is_ours(run: &Run, seat: &Seat, live: &Value, manager: &str) -> bool {
    cordoned_by(live) == Some(manager) && (manager == UPGRADER || !seat.before(run).is_some_and(is_cordoned))
}

async fn write(run: &Run, seat: &Seat, manager: &str, unschedulable: Value) -> Result<()> {
    let writer = run.writer().as_manager(if manager == UPGRADER { UPGRADER } else { DRAINER });
    let patch = json!({"spec": {"unschedulable": unschedulable}});
    writer.patch(&seat.target(), "", Patch::Merge(&patch)).await.or_absent()?;
    Ok(())
}
