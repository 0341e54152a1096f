//! The steps that only moves take.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::cluster::{CONCURRENCY, Propagation, Target};
use crate::graph;
use crate::object::claim::{claim_ref, is_reserved_for};
use crate::object::managed::CHARTUP;
use crate::object::{Fields, common_namespace, is_built_in, set, take};
use crate::plan::{AdoptStep, Finding, Rebind};
use crate::runner::Run;
use crate::steps::{delete, detach, displaced, edit, revert};
use crate::{Error, Result};

pub async fn perform(run: &Run, step: &AdoptStep, repeated: bool) -> Result<Option<Value>> {
    match step {
        AdoptStep::Rebind(step) => rebind(run, step).await.map(|()| None),
        AdoptStep::Withdraw { target, uid } => withdraw(run, target, uid, repeated).await,
        AdoptStep::Carry { from, to, patch } => carry(run, from, to, patch, repeated).await.map(Some),
        AdoptStep::DropCopies { targets } => drop_copies(run, targets).await.map(|()| None),
    }
}

fn is_custom(target: &Target) -> bool {
    !is_built_in(&target.resource.group)
}

async fn withdraw(run: &Run, target: &Target, uid: &str, repeated: bool) -> Result<Option<Value>> {
    let live = run.view.get(target).await?;
    match &live {
        Some(live) if live.uid() != uid => return Err(Error::new("somebody has recreated it")),
        Some(live) if live.is_terminating() && !repeated && is_custom(target) => {
            return Err(Error::new("somebody has deleted it meanwhile"));
        }
        // Until the journal has it, its last state is nowhere else. That of any other kind is in its copy.
        Some(live) if is_custom(target) => displaced::keep(run, live, None)?,
        _ => {}
    }
    // Not `Orphan`: that is a finalizer too, and an operator would see the object being deleted.
    let mut last = delete::bare(run, target, Propagation::Background, |live| live.uid() == uid).await?;
    // A run that died may have taken the finalizers off.
    if let Some((last, before)) = last.as_mut().zip(run.before.get(&target.id())).filter(|_| repeated) {
        json_patch::merge(last, &json!({"metadata": {"finalizers": before["metadata"]["finalizers"]}}));
    }
    Ok(last)
}

async fn carry(run: &Run, from: &Target, to: &Target, patch: &Value, repeated: bool) -> Result<Value> {
    let before = run.before.get(&from.id()).ok_or_else(|| Error::new("it has gone since the plan was made"))?;
    // A custom resource has been withdrawn, so what is in its place is another.
    let live = if is_custom(from) { None } else { run.view.get(from).await?.filter(|live| !live.is_terminating()) };
    let withdrawn = || run.journal.progress().objects().filter(|it| it.uid() == before.uid()).last().cloned();
    let mut copy = live.or_else(withdrawn).unwrap_or_else(|| before.clone());
    json_patch::merge(&mut copy, patch);
    take(&mut copy, &["metadata", "ownerReferences"]);
    // These are tokens that were made for the old account.
    if from.id().is("", "ServiceAccount") {
        take(&mut copy, &["secrets"]);
    }
    set(&mut copy, &["metadata", "name"], to.name.as_str());
    if to.resource.namespaced {
        set(&mut copy, &["metadata", "namespace"], to.namespace.as_str());
    }
    match revert::create(run, to, &copy).await? {
        (_, false) if !repeated => Err(Error::new("somebody else has created it during the run")),
        (made, _) => Ok(made),
    }
}

async fn drop_copies(run: &Run, targets: &[Target]) -> Result<()> {
    let mut live = delete::find_all(run, targets).await?;
    let found = targets.iter().filter_map(|it| live.remove(&it.id()).map(|live| (it.in_version_of(&live), live)));
    let mut all = Vec::from_iter(found);
    for (_, live) in &all {
        displaced::keep(run, live, None)?;
    }
    if all.iter().any(|(target, _)| is_custom(target)) {
        let namespace = common_namespace(all.iter().map(|(target, _)| &*target.namespace)).unwrap_or_default();
        let is_resource = |it: &Value| !is_built_in(it.group()) && has_custom_owner(it);
        let mut owned = graph::children(&run.view, &*run.discovery(|_| false).await?, namespace, is_resource).await;
        if let Some(why) = owned.unlisted_kinds() {
            run.report(Finding::not_checked("what else the deleted copies own", why));
        }
        all.extend(graph::collected(
            Vec::from_iter(all.iter().map(|(_, it)| it.uid().to_owned())),
            &mut owned.found,
            |_, _| false,
        ));
    }
    // Owners go first, or their operators would make the children again.
    let children = all.iter().filter(|(target, live)| is_custom(target) && !live.owners().is_empty());
    detach::anchor_all(run, children.map(|(target, _)| target)).await?;
    for generation in graph::owners_first(all) {
        let remove = |(target, live): (Target, Value)| async move {
            delete::bare(run, &target, Propagation::Background, |it| it.uid() == live.uid()).await.map(drop)
        };
        stream::iter(generation).map(remove).buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
    }
    Ok(())
}

pub(super) fn has_custom_owner(child: &Value) -> bool {
    child.owners().iter().any(|owner| !is_built_in(owner.group()))
}

/// Can start from any point of itself or of its reverse.
async fn rebind(run: &Run, Rebind { volume, policy, from: (from, _), to: (to, claim) }: &Rebind) -> Result<()> {
    let writer = run.writer().as_manager(CHARTUP);
    let set_policy = |policy: &str| {
        let policy = policy.to_owned();
        edit(run, &writer, (volume, ""), None, move |live| {
            set(live, &["spec", "persistentVolumeReclaimPolicy"], policy.as_str())
        })
    };
    let live = set_policy("Retain").await?.ok_or_else(|| Error::new("the volume has gone"))?;
    if !is_reserved_for(&live, &from.id()) && !is_reserved_for(&live, &to.id()) {
        return Err(Error::new(format!("it is bound to another claim now, {}", live.text("/spec/claimRef/name"))));
    }
    if let Some(old) = run.view.get(from).await?.filter(|old| old.text("/spec/volumeName") == volume.name) {
        writer.delete(from, old.uid(), Propagation::Background).await?;
        delete::until_gone(run, from, old.uid()).await?;
    }
    let mut present = run.view.get(to).await?;
    if let Some(leaving) = present.take_if(|claim| claim.is_terminating()) {
        delete::until_gone(run, to, leaving.uid()).await?;
    }
    if present.as_ref().is_some_and(|claim| claim.text("/spec/volumeName") != volume.name) {
        return Err(Error::new("a claim of that name is there, for another volume")
            .with_hint("the data is safe: the volume stays at `Retain`"));
    }
    let reserve = |live: &mut Value| {
        if !present
            .as_ref()
            .is_some_and(|claim| is_reserved_for(live, &to.id()) && live["spec"]["claimRef"]["uid"] == claim.uid())
        {
            live["spec"]["claimRef"] = claim_ref(&to.id());
        }
    };
    edit(run, &writer, (volume, ""), None, reserve).await?;
    let (claim, _) = revert::create(run, to, claim).await?;
    // Under `Delete`, a volume that still counts as released would be wiped.
    let is_bound = || async {
        let live = run.view.get(volume).await?.unwrap_or_default();
        let held = run.view.get(to).await?.unwrap_or_default();
        let both = live["status"]["phase"] == "Bound" && held["status"]["phase"] == "Bound" && !held.is_terminating();
        Ok((both && live["spec"]["claimRef"]["uid"] == claim.uid()).then_some(()))
    };
    run.poll(run.settings.timeout, is_bound).await?.ok_or_else(|| Error::new("the claim has not been bound"))?;
    set_policy(policy).await?;
    Ok(())
}
