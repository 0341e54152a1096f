//! The steps of a migration to another CRD.

mod children;
mod copies;
mod removal;

use serde_json::Value;

use crate::Result;
use crate::cluster::{Target, Writer};
use crate::object::Fields;
use crate::object::managed::CHARTUP;
use crate::plan::Plan;
use crate::plan::migration::MigrationStep;
use crate::runner::Run;
use crate::steps::revert;

pub async fn perform(run: &Run, plan: &Plan, step: &MigrationStep) -> Result<Option<Value>> {
    match step {
        MigrationStep::Copy { pair, object, status_apart } => {
            return copies::copy(run, plan, pair, object.unpack(), *status_apart).await.map(Some);
        }
        MigrationStep::Verify { extent, pairs } => return copies::verify(run, extent, pairs).await.map(Some),
        MigrationStep::Sweep { extent, pairs, ruled, needs_all_kinds } => {
            children::sweep(run, extent, pairs, ruled, *needs_all_kinds).await
        }
        MigrationStep::Finish { target, status } => copies::write_status(run, target, None, status).await.map(drop),
        MigrationStep::CreateChild { target, object, owner } => {
            return children::create(run, target, &object.unpack(), owner).await.map(Some);
        }
        MigrationStep::Repoint { target, owners, patch, before } => {
            let before = before.as_ref().map(|before| before.unpack());
            children::repoint(run, target, &owners.unpack(), patch.unpack(), before.as_ref()).await
        }
        MigrationStep::Reinstate { target, object } => revert::create(run, target, &object.unpack()).await.map(drop),
        MigrationStep::GiveBack { extent, run: id } => children::give_back(run, extent, id).await,
        MigrationStep::Retire(pair) => removal::retire(run, pair).await,
        MigrationStep::Discard { target, run: id, source, left } => {
            removal::discard(run, target, id, source.as_deref(), left.as_deref()).await
        }
        MigrationStep::AwaitCollected { resource, namespace } => {
            removal::until_collected(run, resource, namespace).await
        }
    }
    .map(|()| None)
}

fn writer(run: &Run) -> Writer {
    run.writer().as_manager(CHARTUP)
}

/// The object, if it is there to stay.
async fn living(run: &Run, target: &Target) -> Result<Option<Value>> {
    Ok(run.view.get(target).await?.filter(|live| !live.is_terminating()))
}
