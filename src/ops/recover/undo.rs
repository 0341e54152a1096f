//! Plans the undoing of a run that succeeded, as a run of its own with a backup of its own.

use crate::cluster::View;
use crate::ops::{adopt, migrate, release};
use crate::plan::{OnFailure, Operation, Plan};
use crate::steps::undo::Past;
use crate::store::{Ending, PastRun, Store};
use crate::{Error, Result};

/// `operations` are those that may be undone this way.
pub async fn plan_undo(view: &View, store: &Store, id: &str, operations: &[Operation]) -> Result<Plan> {
    let backup = store.find(id)?;
    let id = backup.index.id.clone();
    let run = PastRun::open(backup)?
        .ok_or_else(|| Error::new(format!("backup {id} has no journal, so there is nothing to undo")))?;
    let forward = run.plan()?;
    let mut plan = way_back(view, store, &run, &forward, operations)
        .await
        .map_err(|it| it.context(format!("cannot undo {id}")))?;
    plan.settings.on_failure = OnFailure::GoOn;
    Ok(plan)
}

async fn way_back(view: &View, store: &Store, run: &PastRun, forward: &Plan, operations: &[Operation]) -> Result<Plan> {
    let refuse = |why: &str, hint: &str| Err(Error::new(why).with_hint(hint));
    if !view.identity().await?.is_same(&forward.cluster) {
        return refuse("it ran on another cluster", "choose that one with --kube-context");
    } else if !operations.contains(&forward.operation) {
        return refuse(
            "it was neither an adoption nor a migration to another CRD",
            "`chartup rollback` reverses an upgrade",
        );
    } else if run.progress.ending.is_none() {
        return refuse("it did not finish", "`chartup recover` undoes it");
    } else if is_undone(store, run)? {
        let mut plan = forward.way_back();
        plan.preview.remarks.push("it has been undone already".into());
        return Ok(plan);
    }
    run.backup.verify()?;
    let (before, compressed) = &crate::runner::state_before(&run.backup, forward)?;
    let backup = &store.name_of(&run.backup);
    let past = Past {
        id: run.id(),
        plan: forward,
        begun: run.progress.begun(forward).collect(),
        before,
        backup,
        failure: None,
    };
    let mut plan = match forward.operation {
        Operation::Adopt => adopt::undo::after_success(view, &past).await?,
        Operation::Migrate => migrate::undo::after_success(view, &past, &run.progress, compressed).await?,
        _ => release::undo::after_upgrade(view, &past).await?,
    };
    plan.undoes = Some(run.id().into());
    plan.backup_crds = forward.backup_crds.clone();
    plan.own_lock = forward.own_lock.clone();
    plan.preview.record_changes = true;
    Ok(plan)
}

fn is_undone(store: &Store, run: &PastRun) -> Result<bool> {
    let index = &run.backup.index;
    for backup in store.readable(&index.cluster)?.into_iter().filter(|it| it.index.created > index.created) {
        // Undoing concerns the same releases, so a damaged run of others does not matter.
        let is_about_it = backup.index.purpose.as_ref().is_none_or(|it| it.needs.contains(&index.id));
        if !is_about_it || !backup.index.releases.iter().all(|release| index.releases.contains(release)) {
            continue;
        }
        if let Some(later) = PastRun::open(backup)?.filter(|later| later.progress.ending == Some(Ending::Done))
            && later.plan()?.undoes.as_deref() == Some(run.id())
        {
            return Ok(true);
        }
    }
    Ok(run.progress.ending == Some(Ending::Undone))
}
