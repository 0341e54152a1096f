//! Steps that hand things over: patches, stopped workloads, and volumes.

use serde_json::{Value, json};

use super::restore::{self, RESTORER};
use super::{apply, delete, edit};
use crate::cluster::{Absent, Listing, Patch, Propagation, Resource, Target};
use crate::object::{Fields, set};
use crate::plan::Rebind;
use crate::run::Event;
use crate::run::context::Run;
use crate::text::count;
use crate::{Error, Result};

pub async fn patch(run: &Run, target: &Target, patch: &Value, as_helm: bool) -> Result<Option<Value>> {
    let writer = if as_helm { run.writer() } else { run.writer().as_manager(RESTORER) };
    match writer.patch(target, "", Patch::Merge(patch)).await.or_absent()? {
        Some(written) if as_helm => Ok(apply::claim_fields(run, target, &written, &[], None).await?),
        written => Ok(written),
    }
}

pub async fn until_stopped(run: &Run, target: &Target, selector: &str) -> Result<()> {
    // A Deployment's pods belong to its ReplicaSets, which are named after it.
    let is_its = |owner: &Value| match owner.kind() {
        "ReplicaSet" => owner.text("/name").rsplit_once('-').is_some_and(|(name, _)| name == target.name),
        kind => kind == target.resource.kind && owner["name"] == *target.name,
    };
    let is_running =
        |pod: &Value| pod.owners().iter().any(is_its) && !matches!(pod.text("/status/phase"), "Succeeded" | "Failed");
    let listing = Listing::of(&Resource::core("Pod")).within(&target.namespace).labelled(selector);
    let none_left = || async {
        let pods = run.cluster.list_where(&listing, is_running).await?;
        run.emit(Event::Waiting(vec![format!("{target}: {} left", count(pods.len(), "pod"))]));
        Ok(pods.is_empty().then_some(()))
    };
    run.poll(run.settings.timeout, none_left)
        .await?
        .ok_or_else(|| Error::new("they are still there").with_hint("raise --timeout"))
}

/// Can start from any point of itself or of its reverse.
pub async fn rebind(run: &Run, Rebind { volume, policy, from: (from, _), to: (to, claim) }: &Rebind) -> Result<()> {
    let writer = run.writer().as_manager(RESTORER);
    let set_policy = |policy: &str| {
        let policy = policy.to_owned();
        edit(run, &writer, (volume, ""), None, move |live| {
            set(live, &["spec", "persistentVolumeReclaimPolicy"], policy.as_str())
        })
    };
    let names = |live: &Value, claim: &Target| {
        live.text("/spec/claimRef/namespace") == claim.namespace && live.text("/spec/claimRef/name") == claim.name
    };
    let live = set_policy("Retain").await?.ok_or_else(|| Error::new("the volume has gone"))?;
    if !names(&live, from) && !names(&live, to) {
        return Err(Error::new(format!("it is bound to another claim now, {}", live.text("/spec/claimRef/name"))));
    }
    if let Some(old) = run.cluster.get(from).await?.filter(|old| old.text("/spec/volumeName") == volume.name) {
        writer.delete(from, old.uid(), Propagation::Background).await?;
        delete::until_gone(run, from, old.uid()).await?;
    }
    let mut present = run.cluster.get(to).await?;
    if let Some(leaving) = present.take_if(|claim| claim.is_terminating()) {
        delete::until_gone(run, to, leaving.uid()).await?;
    }
    if present.as_ref().is_some_and(|claim| claim.text("/spec/volumeName") != volume.name) {
        return Err(Error::new("a claim of that name is there, for another volume")
            .with_hint("the data is safe: the volume stays at `Retain`"));
    }
    let reserve = |live: &mut Value| {
        if !present.as_ref().is_some_and(|claim| names(live, to) && live["spec"]["claimRef"]["uid"] == claim.uid()) {
            live["spec"]["claimRef"] =
                json!({"apiVersion": "v1", "kind": to.resource.kind, "namespace": to.namespace, "name": to.name});
        }
    };
    edit(run, &writer, (volume, ""), None, reserve).await?;
    let (claim, _) = restore::create(run, to, claim).await?;
    // Under `Delete`, a volume that still counts as released would be wiped.
    let is_bound = || async {
        let (live, held) =
            (run.cluster.get(volume).await?.unwrap_or_default(), run.cluster.get(to).await?.unwrap_or_default());
        let both = live["status"]["phase"] == "Bound" && held["status"]["phase"] == "Bound";
        Ok((both && live["spec"]["claimRef"]["uid"] == claim.uid()).then_some(()))
    };
    run.poll(run.settings.timeout, is_bound).await?.ok_or_else(|| Error::new("the claim has not been bound"))?;
    set_policy(policy).await?;
    Ok(())
}
