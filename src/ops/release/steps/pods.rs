//! The steps that look at a workload's pods, and replace those that its controller will not.

use std::time::Duration;

use serde_json::Value;

use crate::cluster::{Listing, Propagation, Resource, Target};
use crate::object::Fields;
use crate::object::ready::{is_current_pod, troubles};
use crate::object::selector::{as_query, selects};
use crate::object::workload::keeps_old_pods;
use crate::runner::{Event, Run};
use crate::{Error, Result};

/// A pod that has settled may still have begun to crash while the hooks ran.
pub async fn still_running(run: &Run, target: &Target) -> Result<()> {
    let Some(workload) = run.view.get(target).await? else { return Ok(()) };
    let selector = as_query(workload.at("/spec/selector/matchLabels"));
    let listing = Listing::of(&Resource::pods()).within(&target.namespace).labelled(&selector);
    let is_its = |pod: &Value| {
        let is_owner = |owner: &Value| {
            owner["uid"] == workload.uid()
                || (owner.kind() == "ReplicaSet" && owner.text("/name").starts_with(&target.name))
        };
        selects(workload.at("/spec/selector"), pod)
            && pod.owners().iter().any(is_owner)
            && !pod.is_terminating()
            && run.has_made(pod)
    };
    // The wait has said so if pods cannot be read.
    let pods = run.view.list_where(&listing, |pod| is_its(pod) && !pod.holds("Ready")).await.unwrap_or_default();
    let crash =
        pods.iter().find_map(|pod| Some((pod, troubles(pod).find(|it| it.is_crash_loop() || it.restarts > 0)?)));
    crash.map_or(Ok(()), |(pod, trouble)| {
        Err(Error::new(format!("{target} has failed since it was ready: pod {}: {trouble}", pod.name())))
    })
}

pub async fn replace_stuck_pods(run: &Run, target: &Target) -> Result<()> {
    replace_pods_without_claims(run, target).await?;
    let observed = || async {
        let live = run.view.get(target).await?;
        Ok(live.filter(|live| live.int("/status/observedGeneration") >= live.int("/metadata/generation")))
    };
    let Some(set) = run.poll(Duration::from_secs(30), observed).await? else { return Ok(()) };
    if set.text("/spec/updateStrategy/type") == "OnDelete" {
        return Ok(());
    }
    let is_stuck = |pod: &Value| {
        let is_its = pod.owners().iter().any(|owner| owner["uid"] == set.uid());
        is_its && !pod.holds("Ready") && !is_current_pod(&set, pod, std::iter::empty())
    };
    let pods = Resource::pods();
    for pod in run.view.list_where(&Listing::of(&pods).within(&target.namespace), is_stuck).await? {
        run.writer().delete(&pods.target_of(&pod), pod.uid(), Propagation::Background).await?;
    }
    Ok(())
}

/// One at a time, as its controller would if it could.
async fn replace_pods_without_claims(run: &Run, target: &Target) -> Result<()> {
    let Some(set) = run.view.get(target).await?.filter(|set| !keeps_old_pods(set)) else { return Ok(()) };
    let templates = set.items("/spec/volumeClaimTemplates");
    let lacks_claim = |pod: &Value| {
        templates.iter().any(|template| {
            let claim = format!("{}-{}", template.name(), pod.name());
            pod.items("/spec/volumes").iter().all(|volume| volume.text("/persistentVolumeClaim/claimName") != claim)
        })
    };
    let start = set.int("/spec/ordinals/start");
    for ordinal in (start..start.saturating_add(set.int("/spec/replicas"))).filter(|_| !templates.is_empty()) {
        let pod = Resource::pods().target(&target.namespace, &format!("{}-{ordinal}", target.name));
        let Some(old) = run.view.get(&pod).await?.filter(lacks_claim) else { continue };
        run.writer().delete(&pod, old.uid(), Propagation::Background).await?;
        let is_back = || async {
            run.emit(Event::Waiting(vec![format!("{pod}: being replaced")]));
            Ok(run.view.get(&pod).await?.filter(|new| new.uid() != old.uid() && new.holds("Ready")))
        };
        if run.poll(run.settings.timeout, is_back).await?.is_none() {
            return Err(Error::new(format!("{pod} is not ready again")));
        }
    }
    Ok(())
}
