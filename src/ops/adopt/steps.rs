//! The step that only moves take: it gives a volume to another claim.

use serde_json::{Value, json};

use crate::cluster::{Propagation, Target};
use crate::object::managed::CHARTUP;
use crate::object::{Fields, set};
use crate::plan::{AdoptStep, Rebind};
use crate::runner::Run;
use crate::steps::{delete, edit, revert};
use crate::{Error, Result};

pub async fn perform(run: &Run, step: &AdoptStep) -> Result<()> {
    match step {
        AdoptStep::Rebind(step) => rebind(run, step).await,
    }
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
    let names = |live: &Value, claim: &Target| {
        live.text("/spec/claimRef/namespace") == claim.namespace && live.text("/spec/claimRef/name") == claim.name
    };
    let live = set_policy("Retain").await?.ok_or_else(|| Error::new("the volume has gone"))?;
    if !names(&live, from) && !names(&live, to) {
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
        if !present.as_ref().is_some_and(|claim| names(live, to) && live["spec"]["claimRef"]["uid"] == claim.uid()) {
            live["spec"]["claimRef"] =
                json!({"apiVersion": "v1", "kind": to.resource.kind, "namespace": to.namespace, "name": to.name});
        }
    };
    edit(run, &writer, (volume, ""), None, reserve).await?;
    let (claim, _) = revert::create(run, to, claim).await?;
    // Under `Delete`, a volume that still counts as released would be wiped.
    let is_bound = || async {
        let (live, held) =
            (run.view.get(volume).await?.unwrap_or_default(), run.view.get(to).await?.unwrap_or_default());
        let both = live["status"]["phase"] == "Bound" && held["status"]["phase"] == "Bound";
        Ok((both && live["spec"]["claimRef"]["uid"] == claim.uid()).then_some(()))
    };
    run.poll(run.settings.timeout, is_bound).await?.ok_or_else(|| Error::new("the claim has not been bound"))?;
    set_policy(policy).await?;
    Ok(())
}
