//! The stages of a move: the old pods stop, the data is carried over, and the new release is upgraded into place.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::bindings::Bindings;
use super::callers::Callers;
use super::inventory::{Inventory, Item, Relation};
use super::namespace::Namespace;
use super::{handover, volumes};
use crate::base::text::{count, some_of};
use crate::cluster::Target;
use crate::graph::generations;
use crate::helm::manifest::Placed;
use crate::helm::{History, Record, Release, Status};
use crate::object::workload::pod_template;
use crate::object::{Fields, ObjectId, is_built_in};
use crate::ops::release::{Survey, Transition};
use crate::plan::{
    Action, AdoptStep, Change, Expectation, Phase, Plan, PlannedRelease, Rebind, RecordAction, RestoreStep, Stage, Step,
};
use crate::steps::detach;
use crate::steps::stop::{self, Controllers};
use crate::{Error, Result};

pub struct Facts<'a> {
    pub from: &'a History,
    pub to: &'a Release,
    /// The old revisions, as the new release's.
    pub copies: Vec<Record>,
    pub pairs: &'a [(Placed, Placed)],
    pub rebinds: Vec<Rebind>,
    pub controllers: Controllers,
    pub inventory: Inventory,
    pub callers: Callers,
    pub bindings: Bindings,
    pub namespace: Namespace,
    /// The old namespace, as an owner.
    pub anchor: Option<Value>,
    /// The release's own pods convert a kind that is carried.
    pub converts: bool,
}

/// `moving` has all that the chart renders, before and after.
pub fn build(plan: &mut Plan, upgrade: &Transition, facts: &Facts, moving: &HashSet<ObjectId>) -> Result<()> {
    let (from, to, survey) = (&facts.from.release, facts.to, &upgrade.survey);
    let old = PlannedRelease::new(facts.from, RecordAction::Delete);
    let revisions: Vec<_> = facts.from.revisions.iter().map(|it| it.number).chain([old.revision]).collect();
    let placeholder = facts.copies.last().cloned().ok_or_else(|| Error::new("the release has no record"))?;
    let placeholder = placeholder.moved(from, |_| Ok(String::new()))?;
    plan.lock(from, placeholder.into_revision(old.revision, Status::PendingUpgrade, &format!("Moving to {to}")));
    plan.releases.push(old);

    plan.stage(Phase::Work, "Hold volumes", facts.rebinds.iter().map(Rebind::hold));
    facts.namespace.add_to(plan);
    facts.controllers.add_to(plan);
    let down = clear_the_way(plan, survey, facts);
    let [endpoints, later_owners, hook_owners] = carry(plan, facts, moving);
    let repoint =
        |(target, live, patch): &(Target, Value, Value)| stop::patch(plan, target, live, patch.clone(), Action::Change);
    let bindings: Vec<_> = facts.bindings.repointed.iter().map(repoint).collect();
    plan.stage(Phase::Work, "Give the new accounts their rights", bindings);
    let crds =
        survey.crd_items().filter_map(|item| Some((item, item.live.as_ref()?))).filter(|(_, live)| from.owns(live));
    plan.stage(
        Phase::Work,
        "Mark CRDs to be kept",
        crds.filter_map(|(item, live)| handover::keep(&item.apply.target, live)),
    );
    plan.preview.remarks.push(match down.is_empty() {
        true if facts.controllers.workloads.is_empty() => "no downtime: every workload stays".into(),
        true => "no downtime but for what is stopped: every workload stays".into(),
        false => format!("downtime: {} from when the old pods stop until the new ones are ready", some_of(down, 4)),
    });
    plan.preview
        .remarks
        .push(format!("{} copied, and the records of {from} deleted", count(facts.copies.len(), "revision")));

    let callers = facts.callers.repoint(plan, survey);
    let repointed = callers.steps.iter().filter_map(Step::target).collect();
    upgrade.add_to(plan, vec![endpoints, keep_replicas(survey, facts), callers, later_owners])?;
    plan.stage(hook_owners.phase, hook_owners.title, hook_owners.steps);
    let included = facts
        .inventory
        .items
        .iter()
        .filter(|it| it.is_copied && it.relation == Relation::Included && it.from.resource.group == "apps");
    plan.wait_for(included.map(|it| it.to.clone()).collect());
    facts.callers.put_back(plan, moving, repointed);
    // Until now a failure finds them where they were.
    let pruned: HashSet<_> = survey.pruned.iter().map(|pruned| pruned.target.id()).collect();
    let is_left = |it: &&Item| it.is_passive() && (it.is_deleted || (it.is_copied && pruned.contains(&it.from.id())));
    plan.stage(Phase::Work, "Delete what has been copied", facts.inventory.items.iter().filter(is_left).map(withdraw));

    let copy = |record: &Record| Step::CreateRecord { release: to.clone(), record: record.clone() };
    plan.stage(Phase::Lock, "Copy the history", facts.copies.iter().map(copy));
    plan.delete_records(from, &revisions);
    Ok(())
}

fn withdraw(item: &Item) -> Step {
    Step::Adopt(AdoptStep::Withdraw { target: item.from.clone(), uid: item.live.uid().into() })
}

fn lineage<'a>(item: &'a &Item) -> (&'a str, &'a [Value]) {
    (item.live.uid(), item.live.owners())
}

/// Deletes early what runs pods, or holds volumes, ports or host names, and gives the workloads among that.
fn clear_the_way(plan: &mut Plan, survey: &Survey, facts: &Facts) -> Vec<ObjectId> {
    let recreated = survey
        .items
        .iter()
        // The upgrade recreates a custom resource, and leaves it what it owns.
        .filter(|item| item.apply.recreate && is_built_in(&item.id().group))
        .filter_map(|item| Some((&item.apply.current, item.live.as_ref()?)));
    let leaving: Vec<_> = survey.pruned.iter().map(|pruned| (&pruned.target, &pruned.live)).chain(recreated).collect();
    let delete = |(target, live): &(&Target, &Value), owner: Option<&Release>| Step::Delete {
        target: (*target).clone(),
        uid: Some(live.uid().into()),
        owner: owner.cloned(),
    };
    let (from, items) = (Some(&facts.from.release), &facts.inventory.items);
    let (resources, others): (Vec<_>, Vec<_>) =
        items.iter().filter(|it| it.is_deleted && !it.is_passive()).partition(|it| it.is_custom());

    let is_at_risk = |it: &&Item| {
        !it.live.owners().is_empty()
            && !it.is_claim()
            && !it.is_shared
            && (it.is_copied || it.relation == Relation::Owned)
    };
    let detach = |it: &Item| {
        let anchor =
            facts.anchor.as_ref().filter(|_| it.is_deleted && it.from.namespace == facts.from.release.namespace);
        Step::Patch { target: it.from.clone(), patch: detach::anchored(&it.live, anchor), as_helm: false }
    };
    plan.stage(Phase::Work, "Keep children from the garbage collector", items.iter().filter(is_at_risk).map(detach));
    // These have no counterpart, and go while the operator that runs their finalizers is still there.
    let dropped = leaving.iter().filter(|(_, live)| !is_built_in(live.group()));
    plan.stage(Phase::Work, "Delete the old custom resources", dropped.map(|it| delete(it, from)));
    let withdraw_resources = |plan: &mut Plan| {
        // An operator may have made more since the plan was.
        let known = items
            .iter()
            .filter(|it| it.relation == Relation::Owned)
            .map(|it| &it.from)
            .chain(facts.inventory.remade.iter().map(|it| &it.0));
        let (owners, except) = (Vec::from_iter(resources.iter().map(|it| it.from.clone())), known.cloned().collect());
        plan.stage(
            Phase::Work,
            "Look for claims to keep",
            (!owners.is_empty()).then_some(Step::Detach { owners, except }),
        );
        for generation in generations(resources.clone(), lineage) {
            plan.stage(Phase::Work, "Withdraw the old custom resources", generation.into_iter().map(withdraw));
        }
    };
    // Objects may be stored in a version that needs the converter. Otherwise the operator goes first: some clean up after a deleted resource with no finalizer at all.
    if facts.converts {
        withdraw_resources(plan);
    }
    let is_in_the_way = |live: &Value| {
        pod_template(live).is_some() || (is_built_in(live.group()) && matches!(live.kind(), "Service" | "Ingress"))
    };
    let rendered = leaving.iter().filter(|(_, live)| is_in_the_way(live)).map(|it| delete(it, from));
    // Endpoints go with their Service, so the journal must have them first.
    let (endpoints, rest): (Vec<_>, Vec<_>) = others.iter().copied().partition(|it| it.live.kind() == "Endpoints");
    plan.stage(Phase::Work, "Withdraw endpoints", endpoints.into_iter().map(withdraw));
    plan.stage(Phase::Work, "Delete the old workloads and services", rendered.chain(rest.into_iter().map(withdraw)));
    let stopping: Vec<_> = leaving.into_iter().chain(others.iter().map(|it| (&it.from, &it.live))).collect();
    let wait = |plan: &mut Plan, all: &[(&Target, &Value)]| {
        plan.stage(
            Phase::Work,
            "Wait until their pods have gone",
            all.iter().filter_map(|(target, live)| stop::await_stopped(target, live)),
        );
    };
    wait(plan, &stopping);
    if !facts.converts {
        withdraw_resources(plan);
    }
    let remade: Vec<_> = facts.inventory.remade.iter().map(|(target, live)| (target, live)).collect();
    plan.stage(Phase::Work, "Delete what their operator has made", remade.iter().map(|it| delete(it, None)));
    wait(plan, &remade);
    plan.preview.changes.extend(remade.iter().map(|(target, _)| Change::new(target.id(), Action::Delete)));

    let down = stopping.iter().chain(&remade).filter(|(_, live)| is_in_the_way(live)).map(|(target, _)| target.id());
    let (workloads, rest): (Vec<_>, Vec<_>) = down.partition(|id| id.group == "apps");
    if workloads.is_empty() { rest } else { workloads }
}

/// Gives the stages that need what only the upgrade makes: Services for Endpoints, owners, and owners that are hooks.
fn carry(plan: &mut Plan, facts: &Facts, moving: &HashSet<ObjectId>) -> [Stage; 3] {
    for Rebind { volume, from: (old, live), to: (new, _), .. } in &facts.rebinds {
        plan.expectations
            .extend([Expectation::Absent { target: new.clone() }, Expectation::unchanged(old.clone(), live)]);
        plan.preview.changes.extend([Change::new(old.id(), Action::Delete), Change::new(new.id(), Action::Create)]);
        plan.preview.remarks.push(format!("volume {} goes from {old} to {new}", volume.name));
    }
    plan.stage(Phase::Work, "Bind volumes", facts.rebinds.iter().cloned().map(Step::from));

    let rebound: HashSet<_> = facts.rebinds.iter().map(|it| &it.to.0).collect();
    let is_unbound = |it: &&Item| it.is_claim() && it.is_copied && !rebound.contains(&it.to);
    let unbound: Vec<_> = facts.inventory.items.iter().filter(is_unbound).collect();
    for Item { from, to, live, .. } in &unbound {
        plan.expectations.push(Expectation::unchanged(from.clone(), live));
        plan.preview.changes.push(Change::new(to.id(), Action::Create));
        plan.preview.remarks.push(format!("{from} has no volume yet, so it is copied"));
    }
    plan.stage(Phase::Work, "Copy unbound claims", unbound.into_iter().map(volumes::copy_unbound));

    let items = || facts.inventory.items.iter().filter(|it| !it.is_claim());
    for item in items().filter(|it| it.is_copied || it.is_deleted || it.from == it.to) {
        plan.secrets.learn_object(&item.live);
        plan.backup_objects.push(item.from.clone());
        if item.is_copied {
            plan.expectations.push(Expectation::Absent { target: item.to.clone() });
            plan.preview.changes.push(Change::new(item.to.id(), Action::Create));
        }
        if item.is_deleted {
            plan.preview.changes.push(Change::new(item.from.id(), Action::Delete));
        }
    }
    let mut remark = |what: &str, is_deleted: bool| {
        let ids = items()
            .filter(|it| it.is_copied && it.is_deleted == is_deleted && it.relation != Relation::Rendered)
            .map(|it| &it.from);
        plan.preview
            .remarks
            .extend(Some(some_of(ids, 5)).filter(|all| !all.is_empty()).map(|all| format!("{what}: {all}")));
    };
    remark("taken along", true);
    remark("copied", false);
    let copy =
        |it: &Item| Step::Adopt(AdoptStep::Carry { from: it.from.clone(), to: it.to.clone(), patch: it.patch.clone() });
    let (resources, others): (Vec<_>, Vec<_>) = items().filter(|it| it.is_copied).partition(|it| it.is_custom());
    // The cluster deletes Endpoints that it finds without their Service.
    let (endpoints, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| it.live.kind() == "Endpoints");
    plan.stages_by_kind("Copy", others.into_iter().map(copy));
    // An operator that met a resource without its children would make new ones.
    for generation in generations(resources, lineage).into_iter().rev() {
        plan.stage(Phase::Work, "Copy custom resources", generation.into_iter().map(copy));
    }
    let is_run = |it: &Item| matches!(it.relation, Relation::Hook(_)) && moving.contains(&it.to.id());
    let (mut now, mut later, mut last) = (Vec::new(), Vec::new(), Vec::new());
    for (item, owners) in facts.inventory.owners() {
        let stage = match () {
            // Running a hook replaces its object, and the children would go with that.
            () if owners.iter().any(|(owner, _)| is_run(owner)) => &mut last,
            () if owners.iter().all(|(owner, _)| owner.is_copied) => &mut now,
            () => &mut later,
        };
        let owners = owners.into_iter().map(|(_, reference)| reference).collect();
        stage.push(Step::Restore(RestoreStep::GiveOwners { target: item.to.clone(), owners }));
    }
    let title = "Give children their owners";
    plan.stage(Phase::Work, title, now);
    [("Copy endpoints", endpoints.into_iter().map(copy).collect()), (title, later), (title, last)]
        .map(|(title, steps)| Stage { phase: Phase::Work, title: title.into(), steps })
}

/// A workload whose chart leaves its replicas to others arrives with as many as it had.
fn keep_replicas(survey: &Survey, facts: &Facts) -> Stage {
    let scale = |(old, new): &(Placed, Placed)| {
        let replicas =
            survey.live.get(&old.target.id())?.at("/spec/replicas").as_i64().filter(|replicas| *replicas != 1)?;
        let patch = json!({"spec": {"replicas": replicas}});
        let is_left_open = new.target.resource.group == "apps" && new.object["spec"]["replicas"].is_null();
        is_left_open.then(|| Step::Patch { target: new.target.clone(), patch, as_helm: false })
    };
    Stage { phase: Phase::Work, title: "Scale as before".into(), steps: facts.pairs.iter().filter_map(scale).collect() }
}
