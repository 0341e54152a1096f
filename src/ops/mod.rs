//! The operations, a folder each, and the matches that join them to the runner.
//!
//! `adopt` builds on `release`, and `recover` on those whose runs can be undone later. No other operation imports another.

pub mod adopt;
pub mod backup;
pub mod migrate;
pub mod nodes;
pub mod recover;
pub mod release;
pub mod restore;

use std::path::Path;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use crate::cluster::Cluster;
use crate::helm::Release;
use crate::ops::release::undo::NewObjects;
use crate::ops::release::{ChangeOptions, UpgradeRequest};
use crate::plan::{Operation, Plan, Step};
use crate::runner::{self, Operations, Outcome, Recovery, Run, RunOptions, Undo};
use crate::steps::{apply, delete, detach, hook, owners, record, rescue, revert, stop, storage, wait};
use crate::store::{PastRun, Store};
use crate::{Error, Result};

/// Works out what an upgrade would do. Writes nothing but dry runs.
///
/// # Errors
/// If the cluster, the release or the chart cannot be read, or the chart cannot be rendered.
pub async fn plan_upgrade(cluster: &Cluster, request: &UpgradeRequest) -> Result<Plan> {
    release::plan_upgrade(&cluster.view(), request).await
}

/// Works out a rollback to `revision`, or else to the last good one. Writes nothing but dry runs.
///
/// # Errors
/// If the cluster or the release cannot be read, or there is no such good revision.
pub async fn plan_rollback(
    cluster: &Cluster,
    release: &Release,
    revision: Option<u32>,
    backup_dir: &Path,
    options: &ChangeOptions,
) -> Result<Plan> {
    let store = Store::at(backup_dir, Default::default())?;
    release::rollback::plan_rollback(&cluster.view(), release, revision, &store, options).await
}

/// Checks the plan's CRDs against the custom resources as they are now, and adds a blocker for harm that the plan did
/// not name.
///
/// # Errors
/// If they cannot be read.
pub async fn recheck(cluster: &Cluster, plan: &mut Plan) -> Result<()> {
    release::recheck(&cluster.view(), plan).await
}

/// Backs up what the plan touches, then carries it out. Nothing is changed if the plan is blocked or out of date.
pub async fn execute(cluster: &Cluster, plan: &Plan, options: &RunOptions) -> Outcome {
    runner::execute(cluster, plan, options, &All).await
}

/// Goes on from an earlier run's journal. `plan` is that run's, perhaps with other settings.
pub async fn take_over(
    cluster: &Cluster,
    past: &PastRun,
    plan: &Plan,
    recovery: Recovery,
    options: &RunOptions,
) -> Outcome {
    runner::take_over(cluster, past, plan, recovery, options, &All).await
}

struct All;

impl Operations for All {
    fn perform<'a>(
        &self,
        run: &'a Run,
        plan: &'a Plan,
        step: &'a Step,
        repeated: bool,
    ) -> BoxFuture<'a, Result<Option<Value>>> {
        perform(run, plan, step, repeated).boxed()
    }

    fn plan_undo<'a>(&self, run: &'a Run, plan: &'a Plan, reason: &'a str) -> BoxFuture<'a, Result<Undo>> {
        use Operation::*;
        match plan.operation {
            Install | Upgrade | Rollback => release::undo::after_failure(run, plan, reason, NewObjects::GoLast).boxed(),
            Adopt => adopt::undo::after_failure(run, plan, reason).boxed(),
            Migrate => async move { Ok(migrate::undo::after_failure(run, plan, reason)) }.boxed(),
            Drain | UpgradeNodes => nodes::undo::after_failure(run, plan).map(Ok).boxed(),
            Backup | Restore | MigrateStorage | Undo => async { Err(Error::new("it only goes forward")) }.boxed(),
        }
    }

    fn describe<'a>(&self, run: &'a Run, plan: &'a Plan) -> BoxFuture<'a, Vec<String>> {
        match plan.operation {
            Operation::Drain | Operation::UpgradeNodes => nodes::undo::describe(run, plan).boxed(),
            _ => async { Vec::new() }.boxed(),
        }
    }
}

async fn perform(run: &Run, plan: &Plan, step: &Step, repeated: bool) -> Result<Option<Value>> {
    match step {
        // `recover` may have been told to leave these out.
        Step::Hook(_) if !run.settings.hooks => Ok(()),
        Step::Wait { .. } if !run.settings.wait => Ok(()),
        Step::Apply(step) => return apply::apply(run, step, repeated).await.map(Some),
        Step::Ensure(step) => return apply::apply(run, &step.apply, repeated).await.map(Some),
        Step::Hook(step) => return hook::run_hook(run, step, repeated).await.map(Some),
        Step::Revert(step) => return revert::revert(run, step).await.map(Some),
        Step::Patch { target, patch, as_helm } => return apply::merge_patch(run, target, patch, *as_helm).await,
        Step::Create { target, object } => {
            // A chart may render its own namespace, and must then know this one. A restore's would fill the journal.
            let (object, is_new) = revert::create(run, target, object).await?;
            return Ok((is_new && target.id().is("", "Namespace")).then_some(object));
        }
        Step::CreateRecord { release, record } => record::create(run, plan, release, record).await,
        Step::SetStatus { release, revision, status, description } => {
            record::set_status(run, release, *revision, *status, description.as_deref()).await
        }
        Step::DeleteRecord { release, revision } => {
            delete::delete(run, &release.record_target(*revision), None, None).await
        }
        Step::Delete { target, uid, owner } => delete::delete(run, target, uid.as_deref(), owner.as_ref()).await,
        Step::DeleteHook { target, spare_failed } => delete::delete_hook(run, target, *spare_failed).await,
        Step::DropCrd { name } => delete::drop_crd(run, name).await,
        Step::AwaitStopped { target, selector } => stop::until_stopped(run, target, selector).await,
        Step::MoveStorage { definition } => storage::move_storage(run, definition).await,
        Step::Rescue { definition } => rescue::rescue(run, definition).await,
        Step::Reparent { owners } => owners::reparent(run, owners).await,
        Step::Detach { owners, except } => detach::detach(run, owners, except, plan.operation == Operation::Undo).await,
        Step::Wait { targets } => wait::until_ready(run, targets).await,
        Step::Release(step) => return release::steps::perform(run, step).await,
        Step::Adopt(step) => return adopt::steps::perform(run, step, repeated).await,
        Step::Restore(step) => restore::steps::perform(run, step).await,
        Step::Migrate(step) => return migrate::steps::perform(run, plan, step).await,
        Step::Node(step) => return nodes::steps::perform(run, step, repeated).await,
    }
    .map(|()| None)
}
