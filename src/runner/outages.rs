//! Sees a step past a webhook that does not answer: it waits, or sets the release's own aside for the stage.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Event, Run};
use crate::base::error::Unanswered;
use crate::cluster::{Backend, Target};
use crate::graph::{Graph, pod_references};
use crate::object::ready::is_workload;
use crate::object::webhook::{Exemption, Webhook};
use crate::object::{Fields, ObjectId, is_built_in};
use crate::plan::{Category, Code, Finding, Phase, Stage, Step, Verb};
use crate::{Error, Result};

/// How long a webhook may take to come up.
const PATIENCE: Duration = Duration::from_secs(90);
/// How long one whose pods are ready gets before it is set aside: its certificate may be on the way.
const GRACE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Outages(HashMap<Unanswered, Outage>);

struct Outage {
    since: Instant,
    looked: Option<Instant>,
    backend: Option<Backend>,
    /// The steps of the present stage have their exemption, or cannot get one.
    is_settled: bool,
    is_aside: bool,
}

/// The rest of a run, as one step sees it.
#[derive(Clone, Copy)]
pub struct Remaining<'a> {
    /// Its stage, and those after it.
    pub stages: &'a [Stage],
    /// What it writes was there before the run.
    pub goes_back: bool,
}

impl Run {
    /// Repeats `attempt` while a webhook is all that it fails for. It is told whether it has been tried before.
    pub(super) async fn past_webhooks<T, F: Future<Output = Result<T>>>(
        &self,
        remaining: Remaining<'_>,
        attempt: impl Fn(bool) -> F,
    ) -> Result<T> {
        let (started, mut missed) = (Instant::now(), None);
        loop {
            let error = match attempt(missed.is_some()).await {
                Err(error) if error.unanswered().is_some() => error,
                result => {
                    // It has answered, unless it was passed by.
                    self.outages.lock().await.0.retain(|webhook, it| it.is_aside || missed.as_ref() != Some(webhook));
                    return result;
                }
            };
            missed = error.unanswered().cloned();
            if !self.may_try_again(remaining, &error, started).await? {
                return Err(self.view.explain(error).await);
            }
            tokio::select! {
                () = sleep(PAUSE) => {}
                error = self.stopped() => return Err(error),
            }
        }
    }

    async fn may_try_again(&self, remaining: Remaining<'_>, error: &Error, started: Instant) -> Result<bool> {
        let Some(webhook) = error.unanswered() else { return Ok(false) };
        let (patience, mut outages) = (PATIENCE.min(self.settings.timeout), self.outages.lock().await);
        let new = || Outage { since: started, looked: None, backend: None, is_settled: false, is_aside: false };
        let outage = outages.0.entry(webhook.clone()).or_insert_with(new);
        if outage.looked.is_none_or(|looked| looked.elapsed() > PAUSE * 4) {
            (outage.backend, outage.looked) = (self.view.backend_of(webhook).await, Some(Instant::now()));
        }
        let state = outage.backend.as_ref().map_or("its pods are not known".into(), Backend::state);
        self.emit(Event::Waiting(vec![self.secrets.hide_text(&format!("a webhook does not answer: {state}"))]));

        let is_due =
            outage.backend.as_ref().is_some_and(Backend::is_down) || outage.since.elapsed() >= GRACE.min(patience / 2);
        if is_due && !outage.is_settled && webhook.name.is_some() {
            outage.is_settled = true;
            outage.is_aside = self.set_aside_for(remaining, webhook, outage.backend.as_ref()).await?;
            if outage.is_aside {
                outage.looked = Some(Instant::now());
                if remaining.stages.first().is_some_and(|stage| stage.phase == Phase::Commit) {
                    let message = format!(
                        "a webhook of the release still does not answer, and refuses what it intercepts: {state}"
                    );
                    self.report(Finding::new(Code::Unhealthy, message, "fix the operator"));
                }
                return Ok(true);
            }
        }
        // The server takes a moment to apply an exemption.
        Ok(outage.since.elapsed() < patience || (outage.is_aside && started.elapsed() < GRACE))
    }

    /// Tells whether any write has been exempted.
    async fn set_aside_for(
        &self,
        remaining: Remaining<'_>,
        webhook: &Unanswered,
        backend: Option<&Backend>,
    ) -> Result<bool> {
        let is_meant = |it: Webhook| it.is(webhook);
        let Ok(found) = self.view.webhook_configurations(is_meant).await else { return Ok(false) };
        let service = backend.and_then(|it| it.service.as_ref().or(self.before.get(&it.id)));
        let mut any = false;
        for (target, configuration) in found {
            if !self.is_own(&configuration) && !service.is_some_and(|service| self.is_own(service)) {
                continue;
            }
            let steps = WebhookServer { configuration: target.id(), backend, before: &self.before }.exempt(remaining);
            if steps.is_empty() {
                continue;
            }
            let Ok(user) = self.view.user().await else { return Ok(false) };
            let effects: Vec<_> = steps.iter().map(|step| step.effects()).collect();
            let written = effects.iter().flat_map(|it| &it.all).filter(|effect| effect.verb != Verb::Watch);
            let objects =
                effects.iter().all(|it| !it.is_open_ended).then(|| written.map(|it| it.target.id()).collect());
            any |= self.exempt(&target, is_meant, &Exemption::Writes { user, objects }).await?;
        }
        Ok(any)
    }

    pub(super) fn is_own(&self, object: &Value) -> bool {
        self.releases.iter().any(|release| release.owns(object))
    }

    /// Exemptions last for one stage. After a wait, a webhook that is still down gets its full time again.
    pub(super) async fn end_stage(&self, stage: &Stage) -> Result<()> {
        let mut outages = self.outages.lock().await;
        outages.0.retain(|_, _| stage.steps.iter().all(|step| step.effects().category != Category::Wait));
        outages.0.values_mut().for_each(|outage| (outage.is_settled, outage.is_aside) = (false, false));
        self.put_webhooks_back().await
    }
}

/// What a webhook needs in order to answer.
struct WebhookServer<'a> {
    configuration: ObjectId,
    backend: Option<&'a Backend>,
    before: &'a super::Objects,
}

impl WebhookServer<'_> {
    /// The steps of a stage that may pass the webhook by. On the way forward they are those that cannot wait for it,
    /// because the step that may fix it is still to come.
    fn exempt<'s>(&self, Remaining { stages, goes_back }: Remaining<'s>) -> Vec<&'s Step> {
        let own = stages.iter().take(1).flat_map(|stage| &stage.steps);
        let own = own.filter(|step| !step.effects().all.is_empty() || step.effects().is_open_ended);
        let own: Vec<_> = own.filter(|step| step.effects().category != Category::Wait).collect();
        if goes_back {
            return own;
        }
        if !stages.iter().flat_map(|stage| &stage.steps).any(|step| self.may_be_fixed_by(step)) {
            return Vec::new();
        }
        let starts_its_pods = own.iter().filter_map(|step| step.manifest()).any(|apply| self.is_run_by(&apply.object));
        let can_wait = |step: &&Step| match step {
            Step::Hook(hook) => !is_built_in(hook.object.group()),
            step => step.manifest().is_some_and(|apply| {
                let is_bystander = starts_its_pods && is_workload(&apply.object) && !self.is_run_by(&apply.object);
                is_bystander || !is_built_in(apply.object.group())
            }),
        };
        own.into_iter().filter(|step| !can_wait(step)).collect()
    }

    fn may_be_fixed_by(&self, step: &Step) -> bool {
        let (target, object): (&Target, _) = match step {
            Step::Apply(apply) => (&apply.target, Some(&apply.object)),
            Step::Delete { target, .. } => (target, self.before.get(&target.id())),
            _ => return false,
        };
        let id = target.id();
        let reads_it = |backend: &Backend| backend.pods.iter().any(|pod| pod_references(pod).contains(&id));
        id == self.configuration
            || self.backend.is_some_and(|backend| backend.id == id || reads_it(backend))
            || object.is_some_and(|object| self.is_run_by(object))
    }

    fn is_run_by(&self, workload: &Value) -> bool {
        let service = self.backend.and_then(|backend| backend.service.as_ref());
        service.is_some_and(|service| !Graph::from_iter([workload]).selected_by(service).is_empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::Operation;
    use crate::plan::samples::*;

    #[test]
    fn only_what_cannot_wait_for_the_fix_passes_a_dead_webhook_by() {
        let service = object("v1", "Service", "hook", json!({"spec": {"selector": {"app": "operator"}}}));
        let backend = Backend { id: ObjectId::of(&service), service: Some(service), pods: Vec::new() };
        let mut operator = deployment("operator", "2");
        operator["spec"]["template"]["metadata"] = json!({"labels": {"app": "operator"}});
        let (map, other, cart) = (config_map("a", "1"), deployment("other", "1"), widget("cart", json!({})));
        for (name, stages, goes_back, expected) in [
            ("before the fix", vec![vec![&map], vec![&operator]], false, &["a"][..]),
            ("with no fix", vec![vec![&map], vec![&other]], false, &[]),
            ("beside it", vec![vec![&other, &operator]], false, &["operator"]),
            ("a custom resource", vec![vec![&cart], vec![&operator]], false, &[]),
            ("on the way back", vec![vec![&cart, &other], vec![&map]], true, &["cart", "other"]),
        ] {
            let mut plan = plan(Operation::Upgrade, []);
            stages.into_iter().for_each(|objects| plan.stage(Phase::Work, "", objects.into_iter().map(apply)));
            let operator =
                WebhookServer { configuration: ObjectId::crd(""), backend: Some(&backend), before: &by_id(&[]) };
            let exempt = operator.exempt(Remaining { stages: &plan.stages, goes_back });
            let names: Vec<_> = exempt.iter().filter_map(|step| Some(step.target()?.name)).collect();
            assert_eq!(names, expected, "{name}");
        }
    }
}
