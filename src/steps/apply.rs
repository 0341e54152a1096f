//! Applies an object so that Helm 3 and Helm 4 can both go on managing it. `docs/architecture.md` gives the reasons.

use serde_json::Value;

use super::{crd, delete, displaced, edit};
use crate::cluster::{Absent, ApiResult, ErrorKind, Patch, Target};
use crate::crd::Crd;
use crate::crd::diff::diff;
use crate::object::managed::{self, CHARTUP, FieldSet};
use crate::object::normalise::drop_nulls;
use crate::object::preview::{outlives_apply, preview};
use crate::object::{Fields, set};
use crate::plan::Apply;
use crate::runner::Run;
use crate::{Error, Result};

const SCRATCH_MANAGER: &str = "chartup-probe";

pub async fn apply(run: &Run, step: &Apply, repeated: bool) -> Result<Value> {
    let (id, before) = (step.target.id(), run.before.get(&step.target.id()));
    if let Some(before) = before.filter(|_| step.recreate) {
        delete::for_recreation(run, &step.target, before.uid()).await?;
    }
    let seen =
        run.notes().seen.remove(&id).filter(|seen| !step.recreate && seen.api_version() == step.object.api_version());
    let live = match if seen.is_some() { seen } else { run.view.get(&step.target).await? } {
        Some(live) => Some(still_ours(run, step, live, repeated)?),
        None => None,
    };
    if let Some(live) = live.as_ref().filter(|live| before != Some(live)) {
        displaced::keep(run, live, Some(&preview(live, &step.previous, &step.object)))?;
    }
    let result = converge(run, step, live).await?;
    if result.is_terminating() {
        return Err(Error::new("it is being deleted").with_hint("wait until it has gone, or check its finalizers"));
    }
    crd::settle(run, before, &result).await?;
    Ok(result)
}

/// Refuses an object that somebody else has made, or taken, since the backup.
fn still_ours(run: &Run, step: &Apply, live: Value, repeated: bool) -> Result<Value> {
    let is_known = run.before.contains_key(&step.target.id())
        || run.releases.iter().any(|release| release.owns(&live))
        || run.journal.progress().objects().any(|object| object.uid() == live.uid());
    // A CRD from `crds/` bears no mark, so only being the same tells that it is harmless.
    let is_same_crd = || step.target.id().is_crd() && (repeated || diff(Crd(&live), Crd(&step.object)).is_empty());
    match run.taker(&live) {
        Some(release) => Err(Error::new(format!("release {release} has taken it during the run"))),
        None if is_known || is_same_crd() => Ok(live),
        None => Err(Error::new("somebody else has created it during the run")),
    }
}

async fn converge(run: &Run, step: &Apply, live: Option<Value>) -> ApiResult<Value> {
    let Apply { target, object, previous, .. } = step;
    if let Some(mut live) = live {
        if outlives_apply(&live, previous, object) {
            live = patch(run, step, Some(&live)).await?.unwrap_or(live);
        }
        match claim_fields(run, target, &live, previous, Some(object)).await {
            // A policy may refuse any write to the object as it is, and take it as it will be.
            Err(error) if error.kind == ErrorKind::PolicyRefusal || error.is_invalid() => {
                if let Some(patched) = patch(run, step, None).await? {
                    claim_fields(run, target, &patched, previous, Some(object)).await?;
                }
            }
            claimed => drop(claimed?),
        }
    }
    apply_or_patch(run, step).await
}

/// Applies, and falls back on what Helm 3 does for the objects that only a server-side apply refuses.
pub async fn apply_or_patch(run: &Run, step: &Apply) -> ApiResult<Value> {
    let (writer, Apply { target, object, .. }) = (run.writer(), step);
    let refusal = match writer.patch(target, "", Patch::Apply(object)).await {
        Err(error) if error.is_invalid() => error,
        other => return other,
    };
    let mut without_nulls = object.clone();
    drop_nulls(&mut without_nulls);
    if without_nulls != *object {
        match writer.patch(target, "", Patch::Apply(&without_nulls)).await {
            Err(error) if error.is_invalid() => {}
            other => return other,
        }
    }
    let written = match patch(run, step, None).await? {
        Some(patched) => patched,
        None => match writer.create(target, &without_nulls).await {
            Err(error) if error.already_exists() && error.repeated => run.view.get(target).await?.ok_or(refusal)?,
            other => other?,
        },
    };
    Ok(claim_fields(run, target, &written, &[], Some(object)).await?.unwrap_or(written))
}

async fn patch(run: &Run, step: &Apply, known: Option<&Value>) -> ApiResult<Option<Value>> {
    edit(run, &run.writer(), (&step.target, ""), known, |live| *live = preview(live, &step.previous, &step.object))
        .await
}

/// Makes Helm's Apply entry the sole owner of all that the previous manifest set, so that an apply can remove it.
pub async fn claim_fields(
    run: &Run,
    target: &Target,
    live: &Value,
    previous: &[Value],
    new: Option<&Value>,
) -> ApiResult<Option<Value>> {
    let manifests: Vec<_> = previous.iter().chain(new).collect();
    let mut rendered = FieldSet::default();
    if let Some(previous) = previous.last().filter(|previous| previous.api_version() == live.api_version())
        && managed::may_be_incomplete(live)
    {
        // Only the server knows which fields a manifest stands for.
        match run.view.dry_run().as_manager(SCRATCH_MANAGER).patch(target, "", Patch::Apply(previous)).await {
            Ok(probed) => {
                rendered =
                    FieldSet::of(managed::entries(&probed).iter().filter(|entry| entry["manager"] == SCRATCH_MANAGER))
            }
            Err(error) if error.is_cut_off() => return Err(error),
            Err(_) => {}
        }
    }
    let fold = |live: &mut Value| {
        if let Some(entries) = managed::folded(live, &rendered, &manifests) {
            set(live, &["metadata", "managedFields"], entries);
        }
    };
    edit(run, &run.writer(), (target, ""), Some(live), fold).await
}

pub async fn merge_patch(run: &Run, target: &Target, patch: &Value, as_helm: bool) -> Result<Option<Value>> {
    let writer = if as_helm { run.writer() } else { run.writer().as_manager(CHARTUP) };
    match writer.patch(target, "", Patch::Merge(patch)).await.or_absent()? {
        Some(written) if as_helm => Ok(claim_fields(run, target, &written, &[], None).await?),
        written => Ok(written),
    }
}
