//! The stages that keep custom resources back until the webhooks that judge them have been replaced.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Phase, Plan, ReleaseStep, Step};
use crate::cluster::{Resource, Target};
use crate::graph::{Served, Webhooks};
use crate::object::ObjectId;

/// A release's webhooks as a plan leaves them.
pub struct Rollout<'a> {
    webhooks: &'a Webhooks,
    /// The workloads, configurations and CRDs that change, and have not been waited for yet.
    pending: HashSet<ObjectId>,
    /// A StatefulSet may be stuck on a pod of the revision that is given up.
    may_be_stuck: bool,
}

impl<'a> Rollout<'a> {
    pub fn new(webhooks: &'a Webhooks, changing: HashSet<ObjectId>, may_be_stuck: bool) -> Self {
        Self { webhooks, pending: changing, may_be_stuck }
    }

    pub fn judges(&self, step: &Step) -> bool {
        step.target().is_some_and(|target| !self.webhooks.judging(&target.resource).is_empty())
    }

    /// Adds steps on custom resources, each after the wait for its webhooks. An operator that needs nothing from elsewhere
    /// comes first, since what it makes for its objects, such as a certificate, may be what another needs to start.
    pub fn add(&mut self, plan: &mut Plan, title: &str, steps: Vec<Step>) {
        let mut groups = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (target, step) in steps.into_iter().filter_map(|step| Some((step.target()?, step))) {
            let judges = self.webhooks.judging(&target.resource);
            let needs = judges.iter().map(|served| served.outside_needs).max();
            let workloads: BTreeSet<_> = judges.iter().flat_map(|served| &served.workloads).map(Target::id).collect();
            let group = groups.entry((needs, workloads)).or_default();
            group.0.extend(judges);
            group.1.push(step);
        }
        for (judges, steps) in groups.into_values() {
            self.wait_for(plan, judges);
            plan.stage(Phase::Work, title, steps);
        }
    }

    pub fn wait_for_all(&mut self, plan: &mut Plan) {
        self.wait_for(plan, self.webhooks.all.iter().collect());
    }

    fn wait_for(&mut self, plan: &mut Plan, webhooks: Vec<&Served>) {
        let (mut workloads, mut services, mut uncertified) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let changing: Vec<_> = webhooks.into_iter().filter(|served| served.depends_on(&self.pending)).collect();
        for served in &changing {
            workloads.extend(served.workloads.iter().filter(|it| self.pending.remove(&it.id())).cloned());
            services.extend(served.webhook().service());
            self.pending.remove(&served.holder);
            // One that fails closed makes a write wait by itself.
            let webhook = served.webhook();
            if !webhook.fails_closed() && !webhook.has_certificate() && webhook.service().is_some() {
                uncertified.insert(&served.holder);
            }
        }
        if changing.is_empty() || !plan.settings.wait {
            return;
        }
        if self.may_be_stuck {
            plan.replace_stuck_pods(&workloads);
        }
        let target = |id: &ObjectId| {
            Some(Resource::webhook_configurations().into_iter().find(|it| it.kind == id.kind)?.target("", &id.name))
        };
        let uncertified = uncertified.into_iter().filter_map(target).collect();
        let step = ReleaseStep::AwaitWebhooks { workloads, services: Vec::from_iter(services), uncertified };
        plan.stage(Phase::Work, "Wait for the webhooks", [Step::Release(step)]);
    }
}
