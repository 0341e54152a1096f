//! Turns the facts into stages. Nothing here reads the cluster.

mod crds;

use std::collections::{BTreeMap, BTreeSet, HashSet};

pub(super) use crds::{StorageMove, may_drop, storage_move};

use serde_json::{Value, json};

use super::checks::{holds_own_address, is_retired};
use super::survey::{Item, Pruned};
use super::transition::Facts;
use crate::Result;
use crate::cluster::{Resource, Target};
use crate::crd::Crd;

use crate::graph::{Graph, Reach, can_be_needed};
use crate::helm::{History, Record, Status, owner};
use crate::object::ready::{can_be_unready, is_workload, was_ready};
use crate::object::{Fields, ObjectId, is_built_in};
use crate::plan::{
    Action, Apply, Change, Code, Ensure, Expectation, HealthGate, OnFailure, Operation, Phase, Plan, PlannedRelease,
    RecordAction, ReleaseStep, RestoreStep, Rollout, Stage, Step, Waiver, hooks,
};

pub(super) fn add(plan: &mut Plan, facts: Facts, before_wait: Vec<Stage>) -> Result<()> {
    let Facts { state, goal, survey, options, .. } = facts;
    let (release, revision) = (state.release(), goal.record.revision());

    plan.backup_reach = Some(Reach::Near);
    let is_clean = state.present.len() == 1 && state.history.deployed().is_some();
    if goal.operation == Operation::Rollback && !is_clean {
        // There would be only the broken state to go back to.
        plan.settings.on_failure = OnFailure::Stop;
    }
    let planned = match state.is_moving() {
        // The history is the old name's. Under the new one there is nothing yet, and nothing to go back to.
        true => PlannedRelease::new(&History::new(release.clone(), Vec::new()), RecordAction::Add),
        false => PlannedRelease {
            good: state.good().map(Record::revision),
            repair: repair(facts),
            ..PlannedRelease::new(&state.history, RecordAction::Add)
        },
    };
    plan.releases.insert(0, PlannedRelease { revision, ..planned });
    plan.backup_crds = Vec::from_iter(&survey.crds | &plan.backup_crds.drain(..).collect());
    let retired = survey.unlistable.keys().filter(|name| is_retired(name, survey));
    plan.settings.waivers.extend(retired.map(|name| Waiver::of(Code::BackupIncomplete, &ObjectId::crd(name))));
    plan.expectations.extend(expectations(facts));
    plan.guarded.extend(guarded(facts));
    plan.gated =
        (options.health_gate == HealthGate::Strict).then(|| survey.workloads().map(|(it, _)| it.clone()).collect());

    let namespace = Resource::namespaces().target("", release.home());
    if goal.create_namespace && !survey.live.contains_key(&namespace.id()) && !survey.is_unreadable(&namespace) {
        let mut metadata = state.donor.as_ref().map(|donor| donor.namespace.clone()).unwrap_or_default();
        json_patch::merge(&mut metadata, &json!({"name": namespace.name, "labels": {"name": namespace.name}}));
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        plan.preview.changes.push(Change::new(namespace.id(), Action::Create));
        plan.stage(Phase::Prepare, "Create the namespace", [Step::Create { target: namespace, object }]);
    }
    plan.lock(release, goal.record.clone());
    let abandoned = state.history.with_status(|status| goal.abandon_pending && status.is_pending());
    let story = || Some(format!("Upgrade \"{}\" failed: it was left unfinished", release.name));
    plan.stage(
        Phase::Lock,
        "Record the dead run as failed",
        abandoned.map(|it| Step::set_status(release, it.number, Status::Failed, story())),
    );

    work(plan, facts, before_wait)?;

    let deployed = state.history.with_status(|status| status == Status::Deployed).map(|revision| revision.number);
    let story = if goal.operation == Operation::Install { "Install complete" } else { "Upgrade complete" };
    plan.commit(release, deployed, revision, goal.description.as_deref().unwrap_or(story));
    super::describe::describe(plan, facts);
    if let Some(namespace) = plan.created_namespace() {
        plan.preview.irreversible.push(format!("the creation of {namespace}"));
    }
    Ok(())
}

pub(super) fn title(Facts { state, goal, .. }: Facts) -> String {
    let (new, release) = (&goal.record, state.release());
    let chart = |record: &Record| format!("{} {}", record.chart_name(), record.chart_version());
    let old = if goal.operation == Operation::Rollback { state.present.last() } else { state.base() };
    let charts = match old {
        Some(old) if old.chart_name() == new.chart_name() => format!("{} → {}", chart(old), new.chart_version()),
        Some(old) => format!("{} → {}", chart(old), chart(new)),
        None => chart(new),
    };
    let verb = match goal.operation {
        Operation::Install => "Install",
        Operation::Rollback => "Roll back",
        _ => "Upgrade",
    };
    format!("{verb} {release}: {charts}")
}

fn work(plan: &mut Plan, facts: Facts, before_wait: Vec<Stage>) -> Result<()> {
    // An adoption's steps come first. What they do to an object, such as stopping it, is no drift.
    let touched: HashSet<_> = plan.steps().filter_map(Step::target).map(|target| target.id()).collect();
    let Facts { state, goal, survey, .. } = facts;
    let deleted = plan.steps().filter(|step| step.deletes()).filter_map(Step::target).map(|target| target.id());
    let deleted: HashSet<_> = deleted.chain(state.donor.iter().flat_map(|donor| donor.carried.clone())).collect();
    let (release, [before, after]) = (state.release(), goal.events());
    let goes_back = goal.operation == Operation::Rollback;
    let add_hooks = |plan: &mut Plan, event| hooks::add(plan, &goal.record, release.home(), event, &survey.discovery);
    let a_hook_needs =
        |crd: Crd| survey.hooks.iter().any(|hook| crd.defines(&hook.target.resource.group, &hook.target.resource.kind));
    let is_early = |item: &&Item| item.id().is_crd() && (item.in_folder || a_hook_needs(Crd(&item.apply.object)));
    let (early, late): (Vec<_>, Vec<_>) = survey.items.iter().filter(|item| item.is_applied()).partition(is_early);
    let (late_crds, objects): (Vec<_>, Vec<_>) = late.into_iter().partition(|item| item.id().is_crd());
    let delete = |pruned: &Pruned| Step::Delete {
        target: pruned.target.clone(),
        uid: Some(pruned.live.uid().into()),
        owner: Some(state.origin().clone()),
    };

    let goes_ahead = |id: ObjectId| id.is_webhook_configuration() && crds::moves_unconverted(facts);
    let (ahead, objects): (Vec<_>, Vec<_>) = objects.into_iter().partition(|item| goes_ahead(item.id()));
    let (gone_ahead, pruned): (Vec<_>, Vec<_>) = survey.pruned.iter().partition(|it| goes_ahead(it.target.id()));
    let ahead = ahead.iter().map(|item| Step::from(item.apply.clone()));
    plan.stage(Phase::Work, "Apply webhooks", ahead.chain(gone_ahead.into_iter().map(delete)));
    crds::apply(plan, &early, facts);
    add_hooks(plan, before)?;
    crds::apply(plan, &late_crds, facts);
    // One backup after the other, since two may hold fields of one object.
    for prunings in goal.recall.prunings.chunk_by(|a, b| a.0 == b.0) {
        let refill =
            |(backup, crd): &(String, Value)| RestoreStep::Refill { backup: backup.clone(), pruned_by: crd.clone() };
        plan.stage(Phase::Work, "Put back pruned fields", prunings.iter().map(refill).map(Step::Restore));
    }
    let unchanged = survey
        .items
        .iter()
        .filter(|item| !item.is_applied() && !item.in_folder && !may_expire(item) && !touched.contains(&item.id()));
    let ensure = |item: &Item| Some(Step::Ensure(Ensure::new(&item.apply, survey.live.get(&item.id())?).into()));
    let applies = objects.iter().map(|item| Step::Apply(item.apply.clone().into()));
    let may_be_stuck = goes_back || state.present.len() > 1;
    let mut rollout = Rollout::new(&survey.webhooks, survey.rolling_out(), may_be_stuck);
    let (judged, others): (Vec<_>, Vec<_>) =
        applies.chain(unchanged.filter_map(ensure)).partition(|it| rollout.judges(it));
    plan.stages_by_kind("Apply", others);
    // What an operator has made for a custom resource goes with it and cannot be put back, so those go last. Unless
    // a workload goes too, which may be the operator that has to run their finalizers.
    let keeps_workloads = !survey.pruned.iter().any(|pruned| is_workload(&pruned.live));
    let may_linger = !goes_back && keeps_workloads;
    let (last, first): (Vec<_>, Vec<_>) = pruned
        .into_iter()
        .filter(|pruned| !deleted.contains(&pruned.target.id()))
        .partition(|pruned| may_linger && !is_built_in(pruned.live.group()));
    // Old pods read these until they are replaced, and a load balancer would not get its address back.
    let in_use = Graph::from_iter(survey.workloads().map(|(_, live)| live))
        .users_of(|id| can_be_needed(id) && survey.is_pruned(id));
    let lingers = |pruned: &&Pruned| {
        !goes_back && (in_use.contains_key(&pruned.target.id()) || holds_own_address(&pruned.live, survey))
    };
    let (late, first): (Vec<_>, Vec<_>) = first.into_iter().partition(lingers);
    // The plan has found no claim that would go with them, but one may have been made since.
    let owners: Vec<_> = survey.pruned.iter().map(|pruned| pruned.target.clone()).collect();
    let waivers = facts.waivers();
    let is_needed = !owners.is_empty() && !state.is_moving() && !waivers.permits_all(Code::DataDeleted);
    let except = waivers.named(Code::DataDeleted, &Resource::claims());
    plan.stage(Phase::Work, "Look for claims to keep", is_needed.then_some(Step::Detach { owners, except }));
    // Old workloads and configurations go ahead of the custom resources, which they must not judge any more.
    let (judged_first, first): (Vec<_>, Vec<_>) =
        first.into_iter().map(delete).partition(|it| keeps_workloads && rollout.judges(it));
    plan.stage(Phase::Work, "Prune", first);
    // An adoption's operator can start only after these.
    before_wait.into_iter().for_each(|stage| plan.stage(stage.phase, stage.title, stage.steps));
    rollout.add(plan, "Apply custom resources", judged);
    rollout.add(plan, "Prune custom resources", judged_first);
    if !goal.recall.failed.is_empty() {
        rollout.wait_for_all(plan);
    }
    for backup in &goal.recall.failed {
        plan.stage(
            Phase::Work,
            "Look for vanished custom resources",
            [Step::Restore(RestoreStep::RestoreMissing { backup: backup.clone() })],
        );
    }
    let added = survey.dropped_crds.iter().filter(|name| goes_back && may_drop(facts, name));
    plan.stage(Phase::Work, "Delete CRDs that hold nothing", added.map(|name| Step::DropCrd { name: name.clone() }));
    let awaited: Vec<_> =
        survey.items.iter().filter(|item| is_awaited(item)).map(|item| item.apply.target.clone()).collect();
    if may_be_stuck {
        plan.replace_stuck_pods(&awaited);
    } else {
        plan.replace_stuck_pods(&Vec::from_iter(
            survey.items.iter().filter(|item| gains_claims(item)).map(|item| item.apply.target.clone()),
        ));
    }
    plan.wait_for(
        awaited.into_iter().filter(|it| facts.options.wait_for_jobs || !it.id().is("batch", "Job")).collect(),
    );
    let waited = plan.steps().count();
    add_hooks(plan, after)?;
    crds::try_webhooks(plan, facts);
    if facts.options.test {
        add_hooks(plan, "test")?;
    }
    if plan.settings.wait
        && plan.steps().skip(waited).any(|step| matches!(step, Step::Hook(it) if it.target.id().runs_once()))
    {
        let rolled = survey
            .items
            .iter()
            .filter(|item| item.id().group == "apps" && is_workload(&item.planned) && item.changes_live());
        plan.stage(
            Phase::Work,
            "Look at the new pods again",
            rolled.map(|it| Step::Release(ReleaseStep::StillRunning { target: it.apply.target.clone() })),
        );
    }
    plan.stage(Phase::Work, "Prune what was in use", late.into_iter().map(delete));
    plan.stage(Phase::Work, "Prune custom resources", last.into_iter().map(delete));
    crds::finish_moves(plan, facts);
    Ok(())
}

/// A recreated StatefulSet's pods stay, and cannot be given the claims of a new template.
fn gains_claims(item: &Item) -> bool {
    let names = |set: &Value| {
        BTreeSet::from_iter(set.items("/spec/volumeClaimTemplates").iter().map(|it| it.name().to_owned()))
    };
    item.apply.recreate && item.live.as_ref().is_some_and(|live| !names(&item.planned).is_subset(&names(live)))
}

/// A Job that is meant to go once it has run must not run again for that.
fn may_expire(item: &Item) -> bool {
    item.id().runs_once() && !item.apply.object.at("/spec/ttlSecondsAfterFinished").is_null()
}

fn is_awaited(item: &Item) -> bool {
    let is_custom = !is_built_in(&item.apply.target.resource.group);
    // An operator's verdict on an object that was failing already, or that stays as it is, is not this run's.
    let was_fine = item.live.as_ref().is_none_or(was_ready);
    can_be_unready(&item.apply.object) && (!is_custom || (was_fine && item.changes_live()))
}

/// The way from what failed revisions have left to the last good one, which the state before this run is not.
fn repair(Facts { state, survey, .. }: Facts) -> Vec<Step> {
    let (Some(_), [good, failed @ ..]) = (state.good(), &survey.earlier[..]) else { return Vec::new() };
    let mut later = BTreeMap::<_, (&Target, Vec<_>)>::new();
    for placed in failed.iter().flatten() {
        later.entry(placed.target.id()).or_insert((&placed.target, Vec::new())).1.push(placed.object.clone());
    }
    let is_free = |id: &ObjectId| !id.is_crd() && survey.live.get(id).is_none_or(|live| state.release().owns(live));
    let wanted: BTreeMap<_, _> = survey.items.iter().map(|item| (item.id(), &item.apply.object)).collect();
    let mut steps = Vec::new();
    for placed in good
        .iter()
        .filter(|placed| !failed.is_empty() && placed.object.api_version() == placed.target.resource.api_version())
    {
        let (id, mut previous) =
            (placed.target.id(), later.remove(&placed.target.id()).map(|(_, all)| all).unwrap_or_default());
        if is_free(&id) && (!survey.live.contains_key(&id) || previous.iter().any(|later| *later != placed.object)) {
            previous.extend(wanted.get(&id).copied().cloned());
            let (target, object) = (placed.target.clone(), placed.object.clone());
            steps.push(Step::Apply(Apply::new(target, object, previous).into()));
        }
    }
    let were_good: BTreeSet<_> = good.iter().map(|placed| placed.target.id()).collect();
    let is_stray = |id: &ObjectId| is_free(id) && !id.holds_data() && !were_good.contains(id);
    let strays = later.into_iter().filter(|(id, _)| is_stray(id));
    steps.extend(strays.map(|(_, (target, _))| Step::Delete {
        target: target.clone(),
        uid: None,
        owner: Some(state.release().clone()),
    }));
    steps
}

fn guarded(Facts { survey, .. }: Facts) -> Vec<Target> {
    let staying = survey.items.iter().filter(|item| item.live.is_some() && !item.apply.recreate);
    let rendered = staying.filter(|item| item.id().holds_data() || item.id().is_crd()).map(|item| &item.apply.current);
    rendered.cloned().chain(survey.set_claims.iter().map(claim_target)).collect()
}

fn claim_target(claim: &Value) -> Target {
    Resource::claims().target_of(claim)
}

fn expectations(Facts { survey, .. }: Facts) -> Vec<Expectation> {
    let mut expectations: Vec<_> =
        survey.set_claims.iter().map(|claim| Expectation::unchanged(claim_target(claim), claim)).collect();
    for item in survey.items.iter().filter(|item| !survey.is_unreadable(&item.apply.current)) {
        let target = item.apply.current.clone();
        if let Some(live) = item.live.as_ref().filter(|_| !item.id().is_crd() && (item.is_applied() || !item.in_folder))
        {
            let fields = if item.confirmed || item.changes_live() { item.apply.overwrites(live) } else { Vec::new() };
            expectations.push(Expectation::Overwrites { target: target.clone(), fields });
        }
        if let Some(live) = item.live.as_ref().filter(|_| item.id().holds_data()) {
            expectations.push(Expectation::unchanged(target.clone(), live));
        }
        expectations.push(match &item.live {
            None => Expectation::Absent { target },
            Some(live) if item.id().is_crd() => Expectation::unchanged(target, live),
            Some(live) => Expectation::OwnedBy { target, owner: owner(live) },
        });
    }
    expectations
}
