//! Plans the way back from a run, out of its journal and its backup.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::Value;

use super::context::Run;
use super::prepare::State;
use crate::Result;
use crate::cluster::{Discovery, Resource, Target};
use crate::crd::Crd;
use crate::object::ready::{Readiness, is_workload, readiness};
use crate::object::{Fields, ObjectId, is_built_in, split_api_version};
use crate::plan::{Claim, Code, Finding, Operation, Phase, Plan, Revert, Step, hooks};
use crate::release::{History, Record, Release, Status};

pub(super) struct Reversal {
    pub plan: Plan,
    /// What leaves the records truthful, and unlocked, if the plan cannot be completed.
    pub on_failure: Vec<Step>,
}

/// An object that the run has, or may have, written.
struct Touched<'a> {
    /// The first step to do so.
    step: &'a Step,
    target: Target,
    before: Option<&'a Value>,
    /// As the last step left it, if that is known.
    after: Option<&'a Value>,
}

/// A release to which the run has added a revision.
struct Claimed<'a> {
    claim: &'a Claim,
    history: &'a History,
    good: Option<Record>,
}

pub(super) async fn plan(run: &Run, forward: &Plan, histories: &[History], reason: &str) -> Result<Reversal> {
    let mut claimed = Vec::new();
    for (claim, history) in forward.claims.iter().zip(histories) {
        if history.revisions.iter().any(|revision| revision.run.as_ref() == Some(&run.id)) {
            let good = match claim.good {
                Some(revision) => Some(claim.release.record(&run.cluster, revision).await?),
                None => None,
            };
            claimed.push(Claimed { claim, history, good });
        }
    }
    let discovery = run.discovery(|_| false).await?;
    let progress = run.journal.progress().clone();
    let begun: Vec<_> = progress.begun(forward).collect();
    reverse(forward, &begun, &run.before, &claimed, &discovery, &run.folder, reason)
}

fn reverse(
    forward: &Plan,
    begun: &[(&Step, Option<&Value>)],
    before: &State,
    claimed: &[Claimed],
    discovery: &Discovery,
    backup: &Path,
    reason: &str,
) -> Result<Reversal> {
    let mut plan = Plan::new(
        Operation::Undo,
        format!("Undo: {}", forward.title),
        forward.cluster.clone(),
        forward.settings.clone(),
    );
    plan.claims = forward.claims.clone();
    let repairs: Vec<Step> = claimed.iter().flat_map(|claimed| claimed.claim.repair.clone()).collect();
    let repaired: HashSet<_> = repairs.iter().filter_map(Step::target).map(|target| target.id()).collect();
    let mut way = Way::default();
    for touched in touched(begun, before).into_values().filter(|touched| !repaired.contains(&touched.target.id())) {
        way.back_from(&touched, forward.claims.iter().map(|claim| &claim.release), backup);
    }
    way.repair(repairs);

    let on_failure = lock_records(&mut plan, forward, claimed, reason);
    plan.stage(Phase::Work, "Clear away hooks", way.hooks);
    add_hooks(&mut plan, claimed, "pre-rollback", discovery);
    // These go while the new operator can still run their finalizers, and before a broken webhook can block the rest.
    plan.stage(Phase::Work, "Delete new webhooks", way.new_webhooks);
    plan.stage(Phase::Work, "Delete new custom resources", way.new_resources);
    plan.stage(Phase::Work, "Look for data that the old CRDs would hide", way.rescues);
    plan.stage(Phase::Work, "Move stored objects back", way.storage);
    plan.stage(Phase::Work, "Put back CRDs", way.crds);
    // Before the old operator returns, so that it never sees an object without its fields.
    plan.stage(Phase::Work, "Put back pruned fields", way.refills);
    plan.stages_by_kind("Put back", way.objects);
    plan.stage(Phase::Work, "Delete new objects", way.new_objects);
    plan.stage(
        Phase::Work,
        "Reconnect children",
        (!way.owners.is_empty()).then_some(Step::Reparent { owners: way.owners }),
    );
    let has_crds = before.keys().any(ObjectId::is_crd) && begun.iter().any(|(step, _)| step.target().is_some());
    plan.stage(
        Phase::Work,
        "Look for vanished custom resources",
        has_crds.then(|| Step::Revive { backup: backup.into() }),
    );
    plan.stage(Phase::Work, "Delete new CRDs", way.new_crds);
    plan.unstick(&way.waits);
    plan.wait_for(way.waits);
    add_hooks(&mut plan, claimed, "post-rollback", discovery);
    commit_records(&mut plan, claimed);
    plan.findings.extend(way.findings);
    Ok(Reversal { plan, on_failure })
}

fn touched<'a>(begun: &[(&'a Step, Option<&'a Value>)], before: &'a State) -> BTreeMap<ObjectId, Touched<'a>> {
    let mut all = BTreeMap::<_, Touched>::new();
    for (step, after) in begun.iter().copied() {
        let Some(target) = step.target() else { continue };
        let id = target.id();
        let touched = all.entry(id.clone()).or_insert(Touched { step, target, before: before.get(&id), after });
        touched.after = after;
        if matches!(touched.step, Step::MoveStorage { .. }) {
            touched.step = step;
        }
    }
    all
}

/// The steps back, sorted by when they must run.
#[derive(Default)]
struct Way {
    hooks: Vec<Step>,
    new_webhooks: Vec<Step>,
    new_resources: Vec<Step>,
    rescues: Vec<Step>,
    storage: Vec<Step>,
    crds: Vec<Step>,
    refills: Vec<Step>,
    objects: Vec<Step>,
    new_objects: Vec<Step>,
    new_crds: Vec<Step>,
    owners: Vec<(Target, String)>,
    waits: Vec<Target>,
    findings: Vec<Finding>,
}

impl Way {
    fn back_from<'a>(&mut self, touched: &Touched, mut releases: impl Iterator<Item = &'a Release>, backup: &Path) {
        let (id, target) = (touched.target.id(), touched.target.clone());
        let is_hook = matches!(touched.step, Step::Hook(_));
        let Some(before) = touched.before else {
            let owner = releases.find(|release| touched.step.objects().any(|object| release.owns(object))).cloned();
            let uid = touched.after.map(|after| after.uid().to_owned());
            match touched.step {
                Step::Delete { .. } | Step::DeleteHook { .. } | Step::DropCrd { .. } => {}
                _ if id.holds_data() => self.findings.push(kept_data(&id)),
                _ if id.is_crd() => self.new_crds.push(Step::DropCrd { name: id.name }),
                _ if is_hook => self.hooks.push(Step::DeleteHook { target, spare_failed: true }),
                _ if owner.is_none() && uid.is_none() => {}
                _ => self.delete(Step::Delete { target, uid, owner }),
            }
            return;
        };
        if is_hook && id.runs_once() {
            return;
        }
        let version = split_api_version(before.api_version()).1.to_owned();
        let target = Target { resource: Resource { version, ..target.resource }, ..target };
        let recreate = matches!(touched.step, Step::Apply(apply) if apply.recreate);
        let after = touched.after.filter(|after| !is_hook && after.api_version() == before.api_version()).cloned();
        if is_workload(before) && !is_hook && readiness(before) == Readiness::Ready {
            self.waits.push(target.clone());
        }
        let revert = match touched.step {
            // If somebody has made it anew since, theirs stays.
            Step::Delete { .. } | Step::DropCrd { .. } => {
                Step::Create { target: target.clone(), object: before.clone() }
            }
            _ => Step::Revert(
                Revert { target: target.clone(), before: before.clone(), after, recreate, with_status: false }.into(),
            ),
        };
        if id.is_crd() {
            self.crd(touched.step, before, backup);
            self.crds.push(revert);
        } else if is_hook {
            self.hooks.push(revert);
        } else {
            if recreate || matches!(revert, Step::Create { .. }) {
                self.owners.push((target, before.uid().to_owned()));
            }
            self.objects.push(revert);
        }
    }

    fn crd(&mut self, step: &Step, before: &Value, backup: &Path) {
        let newer = if let Step::MoveStorage { definition } = step { Some(definition) } else { step.objects().next() };
        let Some(newer) = newer else { return };
        let (rescue, storage, refill) = Step::around_older_crd(Crd(before), Crd(newer), Some(backup));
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

    fn repair(&mut self, steps: Vec<Step>) {
        for step in steps {
            match &step {
                Step::Apply(apply) => {
                    self.waits.extend(is_workload(&apply.object).then(|| apply.target.clone()));
                    self.objects.push(step);
                }
                _ => self.delete(step),
            }
        }
    }
}

fn kept_data(id: &ObjectId) -> Finding {
    let message = format!("{id} stays if the run made it: it may hold data by now");
    Finding::new(Code::ObjectKept, message, "delete it by hand if it is not needed").about([id])
}

pub(super) fn mark_failed(plan: &Plan, claim: &Claim, reason: &str) -> Step {
    let verb = match plan.operation {
        Operation::Install => "Release",
        Operation::Rollback => "Rollback",
        _ => "Upgrade",
    };
    let reason = crate::text::shorten(reason.lines().next().unwrap_or_default(), 300);
    let description = format!("{verb} \"{}\" failed: {reason}", claim.release.name);
    Step::set_status(&claim.release, claim.revision, Status::Failed, Some(description))
}

/// Adds the rollback's revision before it marks the failed one, so that the newest is pending throughout.
fn lock_records(plan: &mut Plan, forward: &Plan, claimed: &[Claimed], reason: &str) -> Vec<Step> {
    let mut on_failure = Vec::new();
    for Claimed { claim, good, .. } in claimed {
        let (release, failed) = (&claim.release, mark_failed(forward, claim, reason));
        let Some(good) = good else {
            on_failure.push(failed);
            continue;
        };
        let record = good.clone().reissued(claim.revision + 1, Status::PendingRollback, "Rollback underway");
        plan.stage(
            Phase::Lock,
            format!("Record revision {} as pending", record.revision()),
            [Step::CreateRecord { release: release.clone(), record }],
        );
        plan.stage(Phase::Lock, format!("Record revision {} as failed", claim.revision), [failed.clone()]);
        let unfinished = format!("Rollback \"{}\" failed: `chartup recover` goes on with it", release.name);
        on_failure.extend([
            failed,
            Step::set_status(release, good.revision(), Status::Deployed, None),
            Step::set_status(release, claim.revision + 1, Status::Failed, Some(unfinished)),
        ]);
    }
    on_failure
}

fn commit_records(plan: &mut Plan, claimed: &[Claimed]) {
    for Claimed { claim, history, good } in claimed {
        let Some(good) = good else {
            let delete = Step::DeleteRecord { release: claim.release.clone(), revision: claim.revision };
            plan.stage(Phase::Commit, format!("Delete revision {}", claim.revision), [delete]);
            continue;
        };
        let deployed = history.with_status(|status| status == Status::Deployed).map(|revision| revision.number);
        let superseded = deployed.filter(|number| *number < claim.revision);
        plan.commit(&claim.release, superseded, claim.revision + 1, &format!("Rollback to {}", good.revision()));
    }
}

/// A hook that cannot be planned must not keep the objects from going back.
fn add_hooks(plan: &mut Plan, claimed: &[Claimed], event: &str, discovery: &Discovery) {
    for Claimed { claim, good, .. } in claimed {
        if let Some(Err(error)) =
            good.as_ref().map(|good| hooks::add(plan, good, &claim.release.namespace, event, discovery))
        {
            plan.findings.push(Finding::new(Code::NotRestored, format!("not all {event} hooks were run: {error}"), ""));
        }
    }
}
