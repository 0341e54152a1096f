//! Deletes objects, after a last look at each.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use serde_json::{Value, json};

use super::{detach, displaced};
use crate::base::text::{count, some_of};
use crate::cluster::{Absent, ApiResult, Propagation, Target, Writer};
use crate::crd::Crd;
use crate::helm::{Release, is_kept};
use crate::object::managed::CHARTUP;
use crate::object::ready::{Readiness, completion};
use crate::object::{Fields, ObjectId, is_built_in, take};
use crate::plan::{Code, Finding};
use crate::runner::{Event, Run};
use crate::{Error, Result};

/// Those that exist. The server's answer for a version that the run has taken out of a CRD is that for an absent object.
pub async fn find_all(run: &Run, targets: &[Target]) -> Result<HashMap<ObjectId, Value>> {
    let mut live = run.view.get_many(targets).await?;
    let missing = targets.iter().filter(|it| !is_built_in(&it.resource.group) && !live.contains_key(&it.id()));
    let missing = Vec::from_iter(missing);
    if !missing.is_empty() {
        let discovery = run.discovery(|_| false).await?;
        let mut others = Vec::new();
        for target in missing {
            let versions = discovery.versions_of(&target.resource).filter(|it| it.version != target.resource.version);
            others.extend(versions.map(|resource| resource.target(&target.namespace, &target.name)));
        }
        live.extend(run.view.get_many_as_stored(&Vec::from_iter(&others), &discovery).await?);
    }
    Ok(live)
}

pub async fn delete(run: &Run, target: &Target, uid: Option<&str>, owner: Option<&Release>) -> Result<()> {
    let Some(live) = find_all(run, std::slice::from_ref(target)).await?.into_values().next() else { return Ok(()) };
    let target = &target.in_version_of(&live);
    let why_kept = match owner {
        _ if uid.is_some_and(|uid| uid != live.uid()) => "somebody has recreated it",
        Some(owner) if !owner.owns(&live) => "it is no longer this release's",
        Some(_) if is_kept(&live) => "it is marked `helm.sh/resource-policy: keep`",
        _ => {
            displaced::keep(run, &live, None)?;
            return Ok(run.writer().delete(target, live.uid(), Propagation::Background).await?);
        }
    };
    run.report(Finding::new(Code::ObjectKept, format!("{target} stays: {why_kept}"), "").about([target]));
    Ok(())
}

pub async fn delete_hook(run: &Run, target: &Target, spare_failed: bool) -> Result<()> {
    let Some(target) = &super::hook::address(run, target).await? else { return Ok(()) };
    match run.view.get(target).await? {
        Some(live) if !(spare_failed && matches!(completion(&live), Readiness::Failed(_))) => {
            displaced::keep(run, &live, None)?;
            detach::claims_of(run, &live).await?;
            run.writer().delete(target, live.uid(), Propagation::Background).await?;
            until_gone(run, target, live.uid()).await
        }
        _ => Ok(()),
    }
}

/// A StatefulSet leaves its pods and their volumes for its successor, and a custom resource whatever it owns.
pub async fn for_recreation(run: &Run, target: &Target, uid: &str) -> Result<()> {
    if let Some(live) = run.view.get(target).await?.filter(|live| live.uid() == uid) {
        displaced::keep(run, &live, None)?;
    }
    let keeps_children = target.id().is("apps", "StatefulSet") || !is_built_in(&target.resource.group);
    let propagation = if keeps_children { Propagation::Orphan } else { Propagation::Background };
    run.writer().delete(target, uid, propagation).await?;
    until_gone(run, target, uid).await
}

/// Deletes just the state that `may_go` has seen, so that no write gets in between, and sets off no finalizer. Gives that state.
pub async fn bare(
    run: &Run,
    target: &Target,
    propagation: Propagation,
    may_go: impl Fn(&Value) -> bool,
) -> ApiResult<Option<Value>> {
    let (writer, may_go, finalizers) = (&run.writer().as_manager(CHARTUP), &may_go, &OnceLock::new());
    Writer::until_no_conflict(|_| async move {
        let live = run.view.get(target).await?.filter(|live| !live.is_terminating() && may_go(live));
        let Some(mut live) = live else { return Ok(None) };
        let mut bare = live.clone();
        let held = take(&mut bare, &["metadata", "finalizers"]);
        let Some(bare) = writer.rewrite(target, "", &live, &bare).await.or_absent()? else { return Ok(None) };
        // An attempt that met a conflict has taken them off already.
        if let Some(held) = finalizers.get_or_init(|| held) {
            live["metadata"]["finalizers"] = held.clone();
        }
        let unchanged = json!({"uid": bare.uid(), "resourceVersion": bare.resource_version()});
        writer.delete_if(target, unchanged, propagation).await.map(|()| Some(live))
    })
    .await
}

pub async fn until_gone(run: &Run, target: &Target, uid: &str) -> Result<()> {
    let is_gone = || async {
        let Some(live) = run.view.get(target).await?.filter(|live| live.uid() == uid) else { return Ok(Some(())) };
        let finalizers = some_of(live.items("/metadata/finalizers").iter().map(|name| name.text("")), 3);
        run.emit(Event::Waiting(vec![format!("{target}: being deleted; finalizers: {finalizers}")]));
        Ok(None)
    };
    let gone = run.poll(run.settings.timeout, is_gone).await?;
    gone.ok_or_else(|| Error::new(format!("{target} is still being deleted")).with_hint("remove its finalizers"))
}

pub async fn drop_crd(run: &Run, name: &str) -> Result<()> {
    let target = Target::crd(name);
    let Some(live) = run.view.get(&target).await?.filter(|live| run.taker(live).is_none()) else { return Ok(()) };
    // Those that were just deleted get a moment for their finalizers.
    let settled = || async {
        let objects = Crd(&live).list_metadata(&run.view).await?;
        Ok((objects.is_empty() || !objects.iter().all(Value::is_terminating)).then_some(objects))
    };
    let why_kept = match run.poll(Duration::from_secs(10), settled).await {
        Ok(Some(objects)) if objects.is_empty() => {
            run.writer().delete(&target, live.uid(), Propagation::Background).await?;
            return until_gone(run, &target, live.uid()).await;
        }
        Ok(Some(objects)) => {
            format!("it holds {}: {}", count(objects.len(), "object"), some_of(objects.iter().map(ObjectId::of), 3))
        }
        Ok(None) => "its objects are still being deleted".into(),
        Err(error) => format!("it may hold objects ({error})"),
    };
    let finding =
        Finding::new(Code::CrdKept, format!("CRD {name} stays: {why_kept}"), "delete it by hand once it is not needed");
    run.report(finding.about([target]));
    Ok(())
}
