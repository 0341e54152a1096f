//! What undoing does to each object that a run has written.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::Past;
use crate::cluster::{Resource, Target};
use crate::crd::Crd;
use crate::object::ready::{Readiness, is_workload, readiness};
use crate::object::{Fields, is_built_in, split_api_version};
use crate::plan::{Finding, Operation, Rebind, Reversed, Revert, Step};

/// An object that the run has, or may have, written.
struct Touched<'a> {
    target: Target,
    /// In order.
    steps: Vec<&'a Step>,
    /// As the last of them left it, if that is known.
    after: Option<&'a Value>,
}

impl Touched<'_> {
    fn any(&self, is: impl Fn(&Step) -> bool) -> bool {
        self.steps.iter().any(|step| is(step))
    }

    /// What the run has made of it. Patches alone tell that even if their replies were lost.
    fn result(&self, before: &Value) -> Option<Value> {
        let patched = self.steps.iter().try_fold(before.clone(), |mut object, step| {
            let Step::Patch { patch, .. } = step else { return None };
            json_patch::merge(&mut object, patch);
            Some(object)
        });
        patched.or_else(|| self.after.filter(|after| after.api_version() == before.api_version()).cloned())
    }
}

/// The steps back, sorted by when they must run.
#[derive(Default)]
pub(super) struct Way {
    pub hooks: Vec<Step>,
    pub new_webhooks: Vec<Step>,
    pub new_resources: Vec<Step>,
    pub rescues: Vec<Step>,
    pub storage: Vec<Step>,
    pub crds: Vec<Step>,
    pub refills: Vec<Step>,
    pub rebinds: Vec<Rebind>,
    pub objects: Vec<Step>,
    pub new_objects: Vec<Step>,
    pub new_crds: Vec<Step>,
    pub owners: Vec<(Target, String)>,
    pub waits: Vec<Target>,
    pub findings: Vec<Finding>,
}

impl Way {
    pub fn back_from(past: &Past) -> Self {
        let mut all = BTreeMap::<_, Touched>::new();
        for (step, after) in past.begun.iter().copied() {
            let Some(target) = step.target() else { continue };
            let touched = all.entry(target.id()).or_insert(Touched { target, steps: Vec::new(), after });
            touched.steps.push(step);
            touched.after = after;
        }
        let mut way = Self::default();
        // Once a volume is held its claim may go with its workload, before the volume's own step has begun.
        let rebinds =
            past.plan.steps().filter_map(|step| if let Step::Rebind(rebind) = step { Some(rebind) } else { None });
        way.rebinds
            .extend(rebinds.filter(|rebind| all.contains_key(&rebind.volume.id())).map(|rebind| rebind.reversed()));
        let rebound: HashSet<_> = way.rebinds.iter().map(|rebind| rebind.volume.id()).collect();
        way.rebinds.extend(past.harm.rebinds.iter().filter(|it| !rebound.contains(&it.volume.id())).cloned());
        let repairs: Vec<Step> = past.claimed.iter().flat_map(|claimed| claimed.claim.repair.clone()).collect();
        let rebound =
            way.rebinds.iter().flat_map(|rebind| [&rebind.volume, &rebind.from.0, &rebind.to.0].map(Target::id));
        let seen_to: HashSet<_> = repairs
            .iter()
            .filter_map(Step::target)
            .map(|target| target.id())
            .chain(rebound)
            .chain(past.harm.losses.keys().cloned())
            .collect();
        for (id, touched) in all.iter().filter(|(id, _)| !seen_to.contains(id)) {
            match past.before.get(id) {
                Some(before) => way.put_back(touched, before, past),
                None => way.take_away(touched, past),
            }
        }
        for step in &past.harm.remedies {
            let Some(target) = step.target().filter(|target| !seen_to.contains(&target.id())) else { continue };
            way.remedy(step.clone(), &past.before[&target.id()], target);
        }
        repairs.into_iter().for_each(|step| way.repair(step));
        way
    }

    fn take_away(&mut self, touched: &Touched, past: &Past) {
        let (id, target) = (touched.target.id(), touched.target.clone());
        let written: Vec<_> = touched.steps.iter().flat_map(|step| step.objects()).collect();
        let mut releases = past.plan.claims.iter().map(|claim| &claim.release);
        let owner = releases.find(|release| written.first().is_some_and(|object| release.owns(object))).cloned();
        // Undoing a later upgrade may have made the release's object anew.
        let may_be_anew = owner.is_some() && past.failure.is_none() && past.plan.operation == Operation::Upgrade;
        let uid = touched.after.filter(|_| !may_be_anew).map(|after| after.uid().to_owned());
        match () {
            () if written.is_empty() => {}
            () if id.holds_data() => self.findings.push(Finding::may_hold_data(id)),
            () if id.is_crd() => self.new_crds.push(Step::DropCrd { name: id.name }),
            () if matches!(touched.steps[0], Step::Hook(_)) => {
                self.hooks.push(Step::DeleteHook { target, spare_failed: true })
            }
            () if owner.is_some() || uid.is_some() => self.delete(Step::Delete { target, uid, owner }),
            () => {}
        }
    }

    fn put_back(&mut self, touched: &Touched, before: &Value, past: &Past) {
        let (id, is_hook) = (touched.target.id(), matches!(touched.steps[0], Step::Hook(_)));
        if is_hook && id.runs_once() {
            return;
        }
        let version = split_api_version(before.api_version()).1.to_owned();
        let target =
            Target { resource: Resource { version, ..touched.target.resource.clone() }, ..touched.target.clone() };
        let was_deleted = touched.any(|step| matches!(step, Step::Delete { .. } | Step::DropCrd { .. }));
        let recreate = touched.any(|step| matches!(step, Step::Apply(apply) if apply.recreate));
        if was_deleted && matches!(touched.steps.last(), Some(Step::Apply(_))) {
            self.take_away(touched, past);
        }
        let revert = match was_deleted {
            // If somebody has made it anew since, theirs stays.
            true => Step::Create { target: target.clone(), object: before.clone() },
            false => {
                let reverses = match touched.any(|step| !matches!(step, Step::Patch { .. })) {
                    true if recreate => Reversed::Recreation,
                    true => Reversed::Apply,
                    false => Reversed::Patch,
                };
                let after = touched.result(before).filter(|_| !is_hook);
                Step::Revert(Revert { target: target.clone(), before: before.clone(), after, reverses }.into())
            }
        };
        if id.is_crd() {
            self.crd(touched, before, past);
            self.crds.push(revert);
        } else if is_hook {
            self.hooks.push(revert);
        } else {
            self.waits.extend((is_workload(before) && readiness(before) == Readiness::Ready).then(|| target.clone()));
            self.owners.extend((recreate || was_deleted).then(|| (target, before.uid().to_owned())));
            self.objects.push(revert);
        }
    }

    fn remedy(&mut self, step: Step, before: &Value, target: Target) {
        self.waits.extend((is_workload(before) && readiness(before) == Readiness::Ready).then(|| target.clone()));
        self.owners.extend(matches!(step, Step::Create { .. }).then(|| (target.clone(), before.uid().to_owned())));
        if target.id().is_crd() { self.crds.push(step) } else { self.objects.push(step) }
    }

    fn crd(&mut self, touched: &Touched, before: &Value, past: &Past) {
        let mut definitions = touched.steps.iter().filter_map(|step| match step {
            Step::MoveStorage { definition } => Some(definition),
            step => step.objects().next(),
        });
        let Some(newer) = definitions.next_back() else { return };
        let (rescue, storage, refill) = Step::around_older_crd(Crd(before), Crd(newer), Some(past.backup));
        self.rescues.extend(rescue);
        self.storage.extend(storage);
        self.refills.extend(refill);
    }

    fn delete(&mut self, step: Step) {
        match step.target().map(|target| target.resource.group).as_deref() {
            Some("admissionregistration.k8s.io") => self.new_webhooks.push(step),
            Some(group) if !is_built_in(group) => self.new_resources.push(step),
            _ => self.new_objects.push(step),
        }
    }

    fn repair(&mut self, step: Step) {
        match &step {
            Step::Apply(apply) => {
                self.waits.extend(is_workload(&apply.object).then(|| apply.target.clone()));
                self.objects.push(step);
            }
            _ => self.delete(step),
        }
    }
}
