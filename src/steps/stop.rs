//! Stops controllers, and takes down the webhooks that they serve.

use serde_json::{Value, json};

use crate::base::text::{count, some_of};
use crate::cluster::{Discovery, Listing, Resource, Target, View};
use crate::graph::{self, CallingWebhooks};
use crate::helm::owner;
use crate::object::pod::has_ended;
use crate::object::selector::as_query;
use crate::object::workload::scales_claims_away;
use crate::object::{Fields, ObjectId, ObjectRef, set};
use crate::plan::Change;
use crate::plan::{Action, Finding, Phase, Plan, Reversed, Revert, Step};
use crate::runner::{Event, Run};
use crate::{Error, Result};

#[derive(Default)]
pub struct Controllers {
    pub workloads: Vec<(Target, Value)>,
    pub webhooks: Vec<CallingWebhooks>,
}

impl Controllers {
    pub async fn find(
        view: &View,
        discovery: &Discovery,
        named: &[ObjectRef],
        selector: Option<&str>,
        namespace: &str,
    ) -> Result<Self> {
        let mut workloads = Vec::new();
        for meant in named {
            let target = discovery
                .meant(&meant.kind, "--stop")?
                .target(meant.namespace.as_deref().unwrap_or(namespace), &meant.name);
            if target.resource.group != "apps" || !matches!(&*target.resource.kind, "Deployment" | "StatefulSet") {
                return Err(Error::new(format!("--stop {meant}: it cannot be scaled to zero"))
                    .with_hint("name a Deployment or a StatefulSet"));
            }
            let live = view.get(&target).await?;
            let live = live.ok_or_else(|| {
                Error::new(format!("--stop: there is no {target}")).with_hint("name it as KIND/NAMESPACE/NAME")
            })?;
            workloads.push((target, live));
        }
        if let Some(selector) = selector {
            for resource in ["Deployment", "StatefulSet"].iter().filter_map(|kind| discovery.preferred("apps", kind)) {
                let matching = view.list(&Listing::of(resource).within(namespace).labelled(selector)).await?;
                workloads.extend(matching.into_iter().map(|live| (resource.target_of(&live), live)));
            }
            if workloads.len() == named.len() {
                return Err(Error::new(format!(
                    "--stop-selector {selector} matches no Deployment or StatefulSet in {namespace}"
                ))
                .with_hint("it is matched against their own labels"));
            }
        }
        Self::of(view, workloads).await
    }

    pub async fn of(view: &View, mut workloads: Vec<(Target, Value)>) -> Result<Self> {
        workloads.sort_by_key(|(target, _)| target.id());
        workloads.dedup_by_key(|(target, _)| target.id());
        let mut services = Vec::new();
        for (_, live) in &workloads {
            services.extend(graph::services_selecting(view, live).await?);
        }
        Ok(Self { workloads, webhooks: graph::webhooks_calling(view, &services).await? })
    }

    /// Stops them for the work that `work` adds to the plan. Afterwards all but those in `kept` are as they were.
    pub fn around(&self, kept: &Self, plan: &mut Plan, work: impl FnOnce(&mut Plan)) {
        self.add_to(plan);
        let is_kept = |target: &Target| kept.workloads.iter().any(|(other, _)| other == target);
        let resumed: Vec<_> =
            self.workloads.iter().filter(|(target, live)| !is_kept(target) && is_running(live)).collect();
        let start = |(target, live): &&(Target, Value)| {
            let (before, after) = (live.clone(), Some(stopped(live)));
            Step::from(Revert { target: target.clone(), before, after, reverses: Reversed::Patch })
        };
        let put_back = |CallingWebhooks { target, live, others }: &CallingWebhooks| {
            let staying = kept.webhooks.iter().find(|other| other.target == *target);
            let webhooks = staying.map_or(live.items("/webhooks"), |it| &it.others);
            let [before, after] = [webhooks, others].map(|webhooks| {
                let mut object = live.clone();
                set(&mut object, &["webhooks"], webhooks);
                object
            });
            (webhooks != others).then(|| match others.is_empty() {
                true => Step::Create { target: target.clone(), object: before },
                false => {
                    Step::from(Revert { target: target.clone(), before, after: Some(after), reverses: Reversed::Patch })
                }
            })
        };
        let is_for_good = |id: &ObjectId| {
            let targets = kept.workloads.iter().map(|it| &it.0).chain(kept.webhooks.iter().map(|it| &it.target));
            targets.map(Target::id).any(|other| other == *id)
        };
        plan.preview.changes.retain(|change| is_for_good(&change.id));
        let names = some_of(resumed.iter().map(|(target, _)| target), 5);
        if !names.is_empty() {
            plan.preview.remarks.push(format!("at the end, these start again: {names}"));
        }
        let idle = self.workloads.iter().filter(|(target, live)| !is_kept(target) && !is_running(live));
        plan.preview.remarks.extend(idle.map(|(target, _)| format!("{target} is at zero already, and stays so")));
        work(plan);
        plan.stage(Phase::Commit, "Start controllers", resumed.iter().map(start));
        plan.stage(Phase::Commit, "Put back webhooks", self.webhooks.iter().filter_map(put_back));
    }

    pub fn is_at_rest(&self) -> bool {
        self.webhooks.is_empty() && !self.workloads.iter().any(|(_, live)| is_running(live))
    }

    /// Webhooks first: without their pods they would refuse every write that they guard.
    pub fn add_to(&self, plan: &mut Plan) {
        take_down(plan, &self.webhooks);
        let running: Vec<_> = self.workloads.iter().filter(|(_, live)| is_running(live)).collect();
        let loses_claims = |live: &Value| scales_claims_away(live, &stopped(live));
        plan.findings.extend(
            running.iter().filter(|(_, live)| loses_claims(live)).map(|(target, _)| Finding::scaled_away(&target.id())),
        );
        let names = some_of(self.webhooks.iter().map(|it| &it.target.name), 3);
        if !names.is_empty() {
            plan.preview.remarks.push(format!("webhooks are taken down first: {names}"));
        }
        plan.preview.remarks.extend(running.iter().map(|(target, _)| format!("{target} is scaled to zero")));
        let scale = |(target, live): &&(Target, Value)| {
            patch(plan, target, live, json!({"spec": {"replicas": 0}}), Action::Change)
        };
        let steps: Vec<_> = running.iter().map(scale).collect();
        plan.stage(Phase::Work, "Stop controllers", steps);
        plan.stage(
            Phase::Work,
            "Wait until they have stopped",
            running.iter().filter_map(|(target, live)| await_stopped(target, live)),
        );
    }
}

fn is_running(workload: &Value) -> bool {
    workload["spec"]["replicas"] != 0
}

fn stopped(workload: &Value) -> Value {
    let mut stopped = workload.clone();
    set(&mut stopped, &["spec", "replicas"], 0);
    stopped
}

fn take_down(plan: &mut Plan, webhooks: &[CallingWebhooks]) {
    let step = |CallingWebhooks { target, live, others }: &CallingWebhooks| match others.is_empty() {
        false => patch(plan, target, live, json!({"webhooks": others}), Action::Change),
        true => {
            plan.preview.changes.push(Change::new(target.id(), Action::Delete));
            Step::Delete { target: target.clone(), uid: Some(live.uid().into()), owner: None }
        }
    };
    let steps: Vec<_> = webhooks.iter().map(step).collect();
    plan.stage(Phase::Work, "Take down webhooks", steps);
}

/// The step for a patch, which it also notes in the plan's preview. A release's object stays Helm's to change.
pub fn patch(plan: &mut Plan, target: &Target, live: &Value, patch: Value, action: Action) -> Step {
    let mut patched = live.clone();
    json_patch::merge(&mut patched, &patch);
    plan.preview.changes.push(Change { action, ..Change::between(target.id(), live, &patched) });
    Step::Patch { target: target.clone(), patch, as_helm: owner(&patched).is_some() }
}

pub fn await_stopped(target: &Target, workload: &Value) -> Option<Step> {
    let selector = as_query(workload.at("/spec/selector/matchLabels"));
    (target.resource.group == "apps" || target.id().runs_once())
        .then(|| Step::AwaitStopped { target: target.clone(), selector })
}

pub async fn until_stopped(run: &Run, target: &Target, selector: &str) -> Result<()> {
    // A Deployment's pods belong to its ReplicaSets, which are named after it.
    let is_its = |owner: &Value| match owner.kind() {
        "ReplicaSet" => owner.text("/name").rsplit_once('-').is_some_and(|(name, _)| name == target.name),
        kind => kind == target.resource.kind && owner["name"] == *target.name,
    };
    let is_running =
        |pod: &Value| (pod.owners().iter().any(is_its) || ObjectId::of(pod) == target.id()) && !has_ended(pod);
    let listing = Listing::of(&Resource::pods()).within(&target.namespace).labelled(selector);
    let none_left = || async {
        let pods = run.view.list_where(&listing, is_running).await?;
        run.emit(Event::Waiting(vec![format!("{target}: {} left", count(pods.len(), "pod"))]));
        Ok(pods.is_empty().then_some(()))
    };
    run.poll(run.settings.timeout, none_left)
        .await?
        .ok_or_else(|| Error::new("they are still there").with_hint("raise --timeout"))
}
