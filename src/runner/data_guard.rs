//! Notices data that goes during a run by other hands than its own, which mostly are a hook's.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::future::try_join_all;
use serde_json::Value;

use super::{Objects, Run};
use crate::base::text::some_of;
use crate::cluster::{Resource, Target, View};
use crate::graph::{self, Set};
use crate::object::claim::is_unbound_claim;
use crate::object::workload::claim_ordinal;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding, OnFailure, Plan, RecordAction, Severity, Step};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// An apply may still bring back what is absent.
    BeforeApplying,
    AtTheEnd,
}

/// Whether `live` holds what `before` did: it is the same object, or a claim for the same volume.
pub fn has_lasted(before: &Value, live: &Value) -> bool {
    let volume = before.text("/spec/volumeName");
    let is_rebound = !volume.is_empty() && live["spec"]["volumeName"] == volume && live["status"]["phase"] == "Bound";
    !live.is_terminating() && (live.uid() == before.uid() || is_rebound)
}

/// The claims that the releases' workloads have by now, beyond those that the plan guards, which may be days old.
pub async fn further_claims(view: &View, plan: &Plan, state: &Objects) -> Result<HashMap<Target, Value>> {
    if plan.settings.on_failure == OnFailure::GoOn || plan.releases.iter().all(|it| it.action != RecordAction::Add) {
        return Ok(HashMap::new());
    }
    let applies =
        plan.steps().filter_map(Step::manifest).filter_map(|apply| Some((apply, state.get(&apply.target.id())?)));
    let (mut sets, mut ids) = (Vec::new(), BTreeSet::new());
    for (apply, live) in applies {
        sets.extend(
            graph::makes_claims(live)
                .then(|| Set::new(live, &Vec::from_iter(apply.previous.iter().chain([&apply.object])))),
        );
        ids.extend(graph::pod_references(live).into_iter().filter(ObjectId::holds_data));
    }
    let found = async {
        ids.extend(graph::claims_of(view, &sets).await?.iter().map(ObjectId::of));
        let known: HashSet<_> =
            plan.guarded.iter().map(Target::id).chain(plan.steps().flat_map(Step::written)).collect();
        let targets =
            ids.iter().filter(|id| !known.contains(id)).map(|id| Resource::claims().target(&id.namespace, &id.name));
        view.get_many(&targets.collect::<Vec<_>>()).await
    };
    match found.await {
        // The plan has said that it cannot see them.
        Err(error) if error.is_denied() => Ok(HashMap::new()),
        found => Ok(found?.into_values().map(|claim| (Resource::claims().target_of(&claim), claim)).collect()),
    }
}

impl Run {
    /// Fails if one of the plan's guarded objects has gone, or has been recreated without its data.
    pub async fn check_guarded(&self, plan: &Plan, moment: Moment) -> Result<()> {
        let guarded = self.guarded(plan);
        let (crds, others): (Vec<_>, Vec<_>) = guarded.iter().map(|it| it.0).partition(|target| target.id().is_crd());
        let read_crds = try_join_all(crds.iter().map(|target| self.view.get_metadata(target)));
        let (crds, mut live) = futures::try_join!(read_crds, self.view.get_many(others))
            .map_err(|error| Error::from(error).context("cannot tell whether the release's data is still there"))?;
        live.extend(crds.into_iter().flatten().map(|crd| (ObjectId::crd(crd.name()), crd)));

        let mut lost = Vec::new();
        for (target, before) in guarded {
            let id = target.id();
            let is_missed = moment == Moment::AtTheEnd && id.is_crd() && !live.contains_key(&id);
            if !live.get(&id).is_some_and(|live| has_lasted(before, live)) && (is_missed || !self.was_empty(before)) {
                lost.push(id);
            }
        }
        let (waived, lost): (Vec<_>, Vec<_>) = lost.into_iter().partition(|id| self.may_lose(id));
        if !lost.is_empty() {
            let message = format!("the release would go on without its data: {} deleted during the run", were(&lost));
            return Err(Error::new(message).with_hint("if the chart means that, pass --allow data-deleted"));
        }
        for id in waived {
            let message = format!("{id} was deleted during the run");
            self.report(Finding::new(Code::DataDeleted, message, "").at(Severity::Warning).about([id]));
        }
        Ok(())
    }

    /// A waiver for a StatefulSet or a namespace covers the claims that go with it.
    pub(super) fn may_lose(&self, id: &ObjectId) -> bool {
        let permits = |id: &ObjectId| self.waivers.permits(Code::DataDeleted, id);
        let makes_it = |set: &Value| {
            self.before.get(id).is_some_and(|claim| {
                set.items("/spec/volumeClaimTemplates").iter().any(|it| claim_ordinal(set, it, claim).is_some())
            })
        };
        permits(id)
            || (!id.namespace.is_empty() && permits(&Resource::namespaces().target("", &id.namespace).id()))
            || self.before.iter().any(|(owner, set)| owner.namespace == id.namespace && makes_it(set) && permits(owner))
    }

    /// Each as it was at the start. A claim that the run has given a volume counts from then on.
    fn guarded<'a>(&'a self, plan: &'a Plan) -> Vec<(&'a Target, &'a Value)> {
        let kept = plan.guarded.iter().filter_map(|target| Some((target, self.before.get(&target.id())?)));
        let rebound = plan.positioned_steps().filter_map(|(at, step)| {
            let (target, claim) = &step.rebind().filter(|_| self.journal.progress().is_done(at))?.to;
            Some((target, claim))
        });
        kept.filter(|(_, before)| !before.is_terminating()).chain(rebound).collect()
    }

    fn was_empty(&self, before: &Value) -> bool {
        if !ObjectId::of(before).is_crd() {
            return is_unbound_claim(before);
        }
        self.backup.resources_of(before.name()).is_some_and(|entry| entry.count == 0)
    }
}

fn were(ids: &[ObjectId]) -> String {
    format!("{} {}", some_of(ids, 3), if ids.len() == 1 { "was" } else { "were" })
}
