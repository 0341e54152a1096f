//! Performs single steps.

mod apply;
mod crd;
mod data;
mod delete;
mod diagnose;
mod handover;
mod hook;
mod migrate;
pub(super) mod node;
mod owners;
mod record;
mod restore;
mod storage;
mod wait;

pub use restore::is_half_restored;
use serde_json::Value;

use super::context::Run;
use crate::Result;
use crate::cluster::{ApiResult, Patch, Target, Writer};
use crate::object::merge::merge_patch;
use crate::object::{Fields, set};
use crate::plan::Step;

/// Returns the object as the step left it, where undoing has a use for that. `repeated` says that a run which then
/// died had begun the step.
pub(super) async fn perform(run: &Run, step: &Step, repeated: bool) -> Result<Option<Value>> {
    match step {
        // `recover` may have been told to leave these out.
        Step::Hook(_) if !run.settings.hooks => Ok(()),
        Step::Wait { .. } if !run.settings.wait => Ok(()),
        Step::Apply(apply) => return apply::apply(run, apply, repeated).await.map(Some),
        Step::Ensure(ensure) => return apply::again(run, &ensure.apply, repeated).await.map(Some),
        Step::Hook(hook) => return hook::run_hook(run, hook, repeated).await.map(Some),
        Step::Revert(revert) => return restore::revert(run, revert).await.map(Some),
        Step::Patch { target, patch, as_helm } => return handover::patch(run, target, patch, *as_helm).await,
        Step::Migrate(step) => return migrate::perform(run, step).await,
        Step::Node(step) => return node::perform(run, step, repeated).await,
        Step::Rebind(rebind) => handover::rebind(run, rebind).await,
        Step::AwaitStopped { target, selector } => handover::until_stopped(run, target, selector).await,
        Step::Create { target, object } => {
            // A chart may render its own namespace, and must then know this one. A restore's would fill the journal.
            let (object, is_new) = restore::create(run, target, object).await?;
            return Ok((is_new && target.id().is("", "Namespace")).then_some(object));
        }
        Step::CreateRecord { release, record } => record::create(run, release, record).await,
        Step::SetStatus { release, revision, status, description } => {
            record::set_status(run, release, *revision, *status, description.as_deref()).await
        }
        Step::DeleteRecord { release, revision } => {
            delete::delete(run, &release.record_target(*revision), None, None).await
        }
        Step::Delete { target, uid, owner } => delete::delete(run, target, uid.as_deref(), owner.as_ref()).await,
        Step::DeleteHook { target, spare_failed } => delete::delete_hook(run, target, *spare_failed).await,
        Step::DropCrd { name } => delete::drop_crd(run, name).await,
        Step::Unstick { target } => delete::unstick(run, target).await,
        Step::MoveStorage { definition } => storage::move_storage(run, definition).await,
        Step::Rescue { definition } => data::rescue(run, definition).await,
        Step::Refill { backup, pruned_by } => data::refill(run, backup, pruned_by).await,
        Step::Revive { backup } => data::revive(run, backup).await,
        Step::Reparent { owners } => owners::reparent(run, owners).await,
        Step::Detach { owners, except } => owners::detach_claims(run, owners, except).await,
        Step::Guard { definition, except } => data::guard(run, definition, except).await,
        Step::Wait { targets } => wait::until_ready(run, targets).await,
    }
    .map(|()| None)
}

/// Turns `live` into `wanted`, unless somebody has written to it since it was read.
async fn rewrite(
    writer: &Writer,
    target: &Target,
    subresource: &str,
    live: &Value,
    wanted: &Value,
) -> ApiResult<Value> {
    if live == wanted {
        return Ok(live.clone());
    }
    let mut patch = merge_patch(live, wanted);
    let mut patched = live.clone();
    json_patch::merge(&mut patched, &patch);
    if patched != *wanted {
        // A merge patch cannot say null.
        return writer.replace(target, subresource, wanted).await;
    }
    set(&mut patch, &["metadata", "resourceVersion"], live.resource_version());
    writer.patch(target, subresource, Patch::Merge(&patch)).await
}

/// Reads an object, lets `change` say what it should be, and writes that, until nobody gets in between. `known` saves
/// the first read. Gives `None` if the object is not there.
async fn edit(
    run: &Run,
    writer: &Writer,
    (target, subresource): (&Target, &str),
    known: Option<&Value>,
    change: impl Fn(&mut Value),
) -> ApiResult<Option<Value>> {
    use crate::cluster::Absent;
    let change = &change;
    Writer::until_no_conflict(|conflicts| async move {
        let live = match known.filter(|known| conflicts == 0 && !known.resource_version().is_empty()) {
            Some(known) => known.clone(),
            None => match run.cluster.get(target).await? {
                Some(live) => live,
                None => return Ok(None),
            },
        };
        let mut wanted = live.clone();
        change(&mut wanted);
        rewrite(writer, target, subresource, &live, &wanted).await.or_absent()
    })
    .await
}
