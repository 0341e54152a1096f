//! Stops controllers, and takes down the webhooks that they serve.

use serde_json::{Value, json};

use super::{Action, Change, Finding, Phase, Plan, Reversed, Revert, Step};
use crate::cluster::{Cluster, Discovery, Listing, Resource, Target};
use crate::object::{Fields, ObjectId, ObjectRef, scales_claims_away, set};

use crate::release::owner;
use crate::text::some_of;
use crate::{Error, Result};

#[derive(Default)]
pub struct Stoppage {
    pub workloads: Vec<(Target, Value)>,
    /// Each webhook configuration that calls them, with those of its webhooks that do not.
    pub webhooks: Vec<(Target, Value, Vec<Value>)>,
}

impl Stoppage {
    pub async fn find(
        cluster: &Cluster,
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
            let live = cluster.get(&target).await?;
            let live = live.ok_or_else(|| {
                Error::new(format!("--stop: there is no {target}")).with_hint("name it as KIND/NAMESPACE/NAME")
            })?;
            workloads.push((target, live));
        }
        if let Some(selector) = selector {
            for resource in ["Deployment", "StatefulSet"].iter().filter_map(|kind| discovery.preferred("apps", kind)) {
                let matching = cluster.list(&Listing::of(resource).within(namespace).labelled(selector)).await?;
                workloads.extend(matching.into_iter().map(|live| (resource.target_of(&live), live)));
            }
            if workloads.len() == named.len() {
                return Err(Error::new(format!(
                    "--stop-selector {selector} matches no Deployment or StatefulSet in {namespace}"
                ))
                .with_hint("it is matched against their own labels"));
            }
        }
        Self::of(cluster, discovery, workloads).await
    }

    pub async fn of(cluster: &Cluster, discovery: &Discovery, mut workloads: Vec<(Target, Value)>) -> Result<Self> {
        workloads.sort_by_key(|(target, _)| target.id());
        workloads.dedup_by_key(|(target, _)| target.id());
        let mut services = Vec::new();
        for (target, live) in &workloads {
            let labels = live.at("/spec/template/metadata/labels");
            let selects = |service: &Value| {
                service["spec"]["selector"].is_object()
                    && service.entries("/spec/selector").all(|(key, value)| labels[key] == *value)
            };
            let listing = Listing::of(&Resource::core("Service")).within(&target.namespace);
            services.extend(cluster.list_where(&listing, selects).await?.iter().map(ObjectId::of));
        }
        Ok(Self { workloads, webhooks: calling(cluster, discovery, &services).await? })
    }

    /// Stops them for the work that `work` adds to the plan. Afterwards all but those in `kept` are as they were.
    pub fn around(&self, kept: &Self, plan: &mut Plan, work: impl FnOnce(&mut Plan)) {
        self.add_to(plan);
        let is_kept = |target: &Target| kept.workloads.iter().any(|(other, _)| other == target);
        let resumed: Vec<_> =
            self.workloads.iter().filter(|(target, live)| !is_kept(target) && is_running(live)).collect();
        let start = |(target, live): &&(Target, Value)| {
            let (before, after) = (live.clone(), Some(stopped(live)));
            Step::Revert(Revert { target: target.clone(), before, after, reverses: Reversed::Patch }.into())
        };
        let put_back = |(target, live, others): &(Target, Value, Vec<Value>)| {
            let staying = kept.webhooks.iter().find(|(other, ..)| other == target);
            let webhooks = staying.map_or(live.items("/webhooks"), |(.., others)| others);
            let [before, after] = [webhooks, others].map(|webhooks| {
                let mut object = live.clone();
                set(&mut object, &["webhooks"], webhooks);
                object
            });
            (webhooks != others).then(|| match others.is_empty() {
                true => Step::Create { target: target.clone(), object: before },
                false => Step::Revert(
                    Revert { target: target.clone(), before, after: Some(after), reverses: Reversed::Patch }.into(),
                ),
            })
        };
        let is_for_good = |id: &ObjectId| {
            let targets = kept.workloads.iter().map(|it| &it.0).chain(kept.webhooks.iter().map(|it| &it.0));
            targets.map(Target::id).any(|other| other == *id)
        };
        plan.preview.changes.retain(|change| is_for_good(&change.id));
        let names = some_of(resumed.iter().map(|(target, _)| target), 5);
        plan.preview.remarks.extend((!names.is_empty()).then(|| format!("at the end, these start again: {names}")));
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
        let names = some_of(self.webhooks.iter().map(|(target, ..)| &target.name), 3);
        plan.preview.remarks.extend((!names.is_empty()).then(|| format!("webhooks are taken down first: {names}")));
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

/// The webhook configurations that call these Services.
pub async fn calling(
    cluster: &Cluster,
    discovery: &Discovery,
    services: &[ObjectId],
) -> Result<Vec<(Target, Value, Vec<Value>)>> {
    let calls = |webhook: &Value| {
        let service = webhook.at("/clientConfig/service");
        services.iter().any(|id| service["namespace"] == *id.namespace && service["name"] == *id.name)
    };
    let mut found = Vec::new();
    let kinds =
        ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"].into_iter().filter(|_| !services.is_empty());
    for resource in kinds.filter_map(|kind| discovery.preferred("admissionregistration.k8s.io", kind)) {
        for live in cluster.list_where(&Listing::of(resource), |live| live.items("/webhooks").iter().any(calls)).await?
        {
            let others = live.items("/webhooks").iter().filter(|webhook| !calls(webhook)).cloned().collect();
            found.push((resource.target_of(&live), live, others));
        }
    }
    Ok(found)
}

pub fn take_down(plan: &mut Plan, webhooks: &[(Target, Value, Vec<Value>)]) {
    let step = |(target, live, others): &(Target, Value, Vec<Value>)| match others.is_empty() {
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
    let labels = workload.entries("/spec/selector/matchLabels").map(|(key, value)| format!("{key}={}", value.text("")));
    (target.resource.group == "apps")
        .then(|| Step::AwaitStopped { target: target.clone(), selector: labels.collect::<Vec<_>>().join(",") })
}
