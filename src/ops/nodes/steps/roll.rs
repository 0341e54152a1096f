//! Moves guarded pods off cordoned nodes by having their owners replace them. No budget is touched.

use serde_json::{Value, json};

use super::deadline::Deadline;
use super::evict::refuse_loss;
use super::{holds, replace, shell};
use crate::cluster::{Listing, Patch, Resource, Target};
use crate::object::managed::CHARTUP;
use crate::object::ready::{Readiness, readiness, troubles};
use crate::object::{Fields, ObjectId};
use crate::ops::nodes::fleet::budget::covers;
use crate::ops::nodes::fleet::roll::{Roll, Way};
use crate::ops::nodes::fleet::{Fleet, Part, pod};
use crate::plan::node::DrainPolicy;
use crate::runner::{Event, Run};
use crate::{Error, Result};

/// No chart renders it, so no later plan finds it in its way. kubectl's `restartedAt` is in some.
const ROLLED_AT: &str = "chartup/rolled-at";
pub const HINT: &str = "find out why the new pods do not take over, or raise the timeout";

pub async fn roll(run: &Run, nodes: &[String], policy: &DrainPolicy) -> Result<()> {
    replace::finish(run).await?;
    let parts = [Part::Pods, Part::Budgets, Part::Workloads, Part::Volumes, Part::Jobs];
    let fleet = Deadline::new(run, HINT).ask(|| Fleet::read(&run.view, &parts)).await?.with(&parts[..3])?;
    let mut pods = fleet.pods_leaving(nodes);
    for job in fleet.fragile_jobs(&pods).iter().filter(|job| policy.waits_for(job)) {
        pods.retain(|pod| !job.pods.contains(pod));
    }
    let mut rolls = fleet.rolls(&fleet.guards(&pods));
    rolls.retain(|roll| policy.rolls(roll));
    rolls.iter().flat_map(|roll| &roll.pods).try_for_each(|pod| refuse_loss(pod, policy, false))?;
    for roll in &rolls {
        if let Some(why) = roll.pods.iter().find_map(|pod| holds::marked(pod, &roll.owner, policy)) {
            return Err(Error::new(why).with_hint("ask its owners for a good time"));
        }
    }
    // One at a time, since each needs room for its old pods and its new ones.
    for roll in &rolls {
        let rolled = match (&roll.way, &policy.roll_command) {
            (Way::Command, Some(command)) => by_command(run, roll, nodes, command).await,
            (Way::Replace, _) => by_replacing(run, roll, nodes).await,
            _ => by_restart(run, roll, nodes).await,
        };
        rolled.map_err(|error| error.context(&roll.owner))?;
    }
    Ok(())
}

async fn by_replacing(run: &Run, roll: &Roll<'_>, nodes: &[String]) -> Result<()> {
    for pod in &roll.pods {
        replace::replace(run, pod).await?;
    }
    await_rollout(run, roll, nodes, &Resource::apps("Deployment").target(&roll.owner.namespace, &roll.owner.name)).await
}

async fn by_restart(run: &Run, roll: &Roll<'_>, nodes: &[String]) -> Result<()> {
    let ObjectId { kind, namespace, name, .. } = &roll.owner;
    let target = Resource::apps(kind).target(namespace, name);
    let Some(before) = run.view.get(&target).await? else { return Ok(()) };
    stamp(run, &target, format!("{:.3} {}", jiff::Timestamp::now(), run.id).into()).await?;
    let rolled = await_rollout(run, roll, nodes, &target).await;
    // A Deployment goes back to its old pods. A StatefulSet would only restart its new ones.
    if rolled.is_err() && roll.way == Way::Surge {
        let earlier = before.at("/spec/template/metadata/annotations")[ROLLED_AT].clone();
        if let Err(error) = stamp(run, &target, earlier).await {
            run.emit(Event::Warning(format!("cannot call off the rollout of {target}: {error}")));
        }
    }
    rolled
}

/// For a run that was killed, and so could not do it itself.
pub async fn call_off(run: &Run) -> Result<()> {
    fn rolled_at(workload: &Value) -> Option<&str> {
        workload.at("/spec/template/metadata/annotations")[ROLLED_AT].as_str()
    }
    let (deployments, sets) = (Resource::apps("Deployment"), Resource::apps("ReplicaSet"));
    let is_ours = |it: &&Value| rolled_at(it).and_then(|it| it.split_once(' ')).is_some_and(|(_, id)| id == run.id);
    for deployment in run.view.list(&Listing::of(&deployments)).await?.iter().filter(is_ours) {
        let sets = run.view.list(&Listing::of(&sets).within(deployment.namespace())).await?;
        let own = sets.iter().filter(|set| pod::controller(set).is_some_and(|it| it["uid"] == deployment.uid()));
        let stamps = own.filter(|set| set.int("/spec/replicas") > 0).map(rolled_at);
        if let Some(earlier) = stamps.filter(|stamp| *stamp < rolled_at(deployment)).max() {
            stamp(run, &deployments.target_of(deployment), earlier.into()).await?;
        }
    }
    Ok(())
}

async fn stamp(run: &Run, target: &Target, value: Value) -> Result<()> {
    let patch = json!({"spec": {"template": {"metadata": {"annotations": {ROLLED_AT: value}}}}});
    run.writer().as_manager(CHARTUP).patch(target, "", Patch::Merge(&patch)).await?;
    Ok(())
}

async fn await_rollout(run: &Run, roll: &Roll<'_>, nodes: &[String], target: &Target) -> Result<()> {
    let (mut deadline, listing) = (Deadline::new(run, HINT), neighbours(roll));
    loop {
        let Some(live) = deadline.ask(|| run.view.get(target)).await? else { return Ok(()) };
        let mut pods = deadline.ask(|| run.view.list(&listing)).await?;
        pods.retain(|pod| crate::object::selector::selects(&live["spec"]["selector"], pod) && !pod::has_ended(pod));
        let mut reasons = lingering(roll, &pods);
        match readiness(&live) {
            Readiness::Waiting(why) | Readiness::Failed(why) => {
                reasons.splice(0..0, pods.iter().filter_map(unhealthy).chain([format!("{target}: {why}")]));
            }
            Readiness::Ready if reasons.is_empty() => {
                pods.retain(|pod| pod::is_alive(pod) && roll.budgets.iter().any(|budget| covers(budget, pod)));
                return refuse_return(&pods, nodes);
            }
            Readiness::Ready => {}
        }
        deadline.wait(reasons).await?;
    }
}

async fn by_command(run: &Run, roll: &Roll<'_>, nodes: &[String], command: &str) -> Result<()> {
    let listing = neighbours(roll);
    let known = Deadline::new(run, HINT).ask(|| run.view.list(&listing)).await?;
    // The command for another owner may have moved these too.
    let Some(first) = roll.pods.iter().find(|old| known.iter().any(|pod| pod.uid() == old.uid())) else {
        return Ok(());
    };
    let pods = roll.pods.iter().map(|pod| pod.name()).collect::<Vec<_>>().join(" ");
    let variables = [
        ("CHARTUP_NODE", pod::node(first)),
        ("CHARTUP_NAMESPACE", &*roll.owner.namespace),
        ("CHARTUP_OWNER_KIND", &*roll.owner.kind),
        ("CHARTUP_OWNER_NAME", &*roll.owner.name),
        ("CHARTUP_POD", first.name()),
        ("CHARTUP_PODS", &*pods),
    ];
    shell::execute(run, command, &roll.owner.name, &variables).await?;

    let mut deadline = Deadline::new(run, HINT);
    loop {
        let pods = deadline.ask(|| run.view.list(&listing)).await?;
        let budgets = deadline.ask(|| Fleet::read(&run.view, &[Part::Budgets])).await?.budgets;
        let mut reasons = lingering(roll, &pods);
        let pods: Vec<_> = roll.successors(&known, &pods, &budgets).into_iter().cloned().collect();
        reasons.extend(pods.iter().filter_map(unhealthy));
        if pods.len() < roll.pods.len() {
            reasons.push(format!("{} of {} new pods have been made", pods.len(), roll.pods.len()));
        }
        if reasons.is_empty() {
            return refuse_return(&pods, nodes);
        }
        deadline.wait(reasons).await?;
    }
}

fn neighbours(roll: &Roll) -> Listing {
    Listing::of(&Resource::pods()).within(&roll.owner.namespace)
}

fn lingering(roll: &Roll, pods: &[Value]) -> Vec<String> {
    let old = roll.pods.iter().filter(|old| pods.iter().any(|pod| pod.uid() == old.uid() && !pod::has_ended(pod)));
    old.map(|pod| format!("{} is still on {}", ObjectId::of(pod), pod::node(pod))).collect()
}

pub fn unhealthy(pod: &Value) -> Option<String> {
    let why = pod::why_unschedulable(pod)
        .map(str::to_owned)
        .or_else(|| troubles(pod).next().map(|trouble| trouble.to_string()));
    let why = why.map(|why| format!(" ({why})")).unwrap_or_default();
    (pod::is_alive(pod) && !pod::is_healthy(pod)).then(|| format!("{} is not ready{why}", ObjectId::of(pod)))
}

fn refuse_return(new_pods: &[Value], nodes: &[String]) -> Result<()> {
    match new_pods.iter().find(|pod| nodes.iter().any(|node| node == pod::node(pod))) {
        Some(pod) => Err(Error::new(format!("its new pod {} is on {} again", pod.name(), pod::node(pod)))
            .with_hint("it names the node, or tolerates its cordon; change that in its owner")),
        None => Ok(()),
    }
}
