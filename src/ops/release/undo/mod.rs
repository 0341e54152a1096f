//! Plans the way back from a run that has changed releases, out of its journal and its backup.

mod bystanders;
mod needed;
mod operators;
mod records;

use std::collections::HashSet;

use records::Revised;
use serde_json::Value;

use crate::cluster::{Discovery, View};
use crate::graph::Webhooks;
use crate::helm::{History, Status};
use crate::object::{Fields, ObjectId, is_built_in};
use crate::plan::{
    AdoptStep, Code, Finding, Phase, Plan, PlannedRelease, RecordAction, RestoreStep, Rollout, Severity, Step, hooks,
};
use crate::runner::{Run, Undo};
use crate::steps::undo::{Past, SideEffects, UndoSteps};
use crate::{Error, Result};

/// When the objects that the run has made are deleted: before or after the old ones are back.
#[derive(Clone, Copy, PartialEq)]
pub enum NewObjects {
    GoFirst,
    GoLast,
}

pub async fn after_failure(run: &Run, forward: &Plan, reason: &str, order: NewObjects) -> Result<Undo> {
    let histories = run.still_newest(forward).await?;
    let revised = Revised::read(&run.view, forward, &histories, &run.id).await?;
    let discovery = run.discovery(|_| false).await?;
    let journal = run.journal.progress().clone();
    let (mut side_effects, doubt) = match bystanders::observe(run, forward).await {
        Ok(side_effects) => (side_effects, None),
        Err(error) => (SideEffects::default(), Some(run.hide(error))),
    };
    let past = Past::failed(run, forward, &journal, reason);
    needed::observe(&run.view, &discovery, &past, &mut side_effects).await;
    let webhooks = operators::observe(&run.view, &past, &mut side_effects).await;
    let mut undo = reverse(&past, &revised, side_effects, (&discovery, &webhooks), order);
    if let Some(why) = doubt {
        undo.lasting.push(format!("cannot tell what else has become of the objects: {why}"));
        undo.ending = None;
    }
    Ok(undo)
}

/// For a stack that takes its finished upgrades back.
pub async fn after_upgrade(view: &View, past: &Past<'_>) -> Result<Plan> {
    let histories = past.plan.histories(view).await?;
    for (planned, history) in past.plan.releases.iter().zip(&histories) {
        if !history.newest().is_some_and(|newest| newest.is_by(past.id))
            && !is_back_at(view, history, planned.revision).await?
        {
            let error = Error::new(format!("release {} has changed since", planned.release));
            return Err(error.with_hint("`chartup rollback` goes back to any revision"));
        }
    }
    after_success(view, past, &histories, NewObjects::GoLast).await
}

/// The caller has made sure that the releases are as the run left them.
pub async fn after_success(view: &View, past: &Past<'_>, histories: &[History], order: NewObjects) -> Result<Plan> {
    let revised = Revised::read(view, past.plan, histories, past.id).await?;
    let discovery = view.discover().await?;
    let mut side_effects = SideEffects::default();
    needed::observe(view, &discovery, past, &mut side_effects).await;
    let webhooks = operators::observe(view, past, &mut side_effects).await;
    let mut plan = reverse(past, &revised, side_effects, (&discovery, &webhooks), order).plan;
    for (planned, history) in plan.releases.iter_mut().zip(histories) {
        // Either way the records come or go as a whole.
        let action = if planned.good.is_none() && planned.action != RecordAction::Watch {
            RecordAction::Delete
        } else {
            planned.action
        };
        *planned = PlannedRelease {
            revision: history.next_number().max(planned.revision),
            ..PlannedRelease::new(history, action)
        };
    }
    let mut named = HashSet::new();
    let changes = plan.steps().flat_map(crate::steps::undo::changes);
    plan.preview.changes = changes.filter(|it| !it.id.is_crd() || named.insert(it.id.clone())).collect();
    Ok(plan)
}

/// Whether all that came after `revision` has been rolled back.
async fn is_back_at(view: &View, history: &History, revision: u32) -> Result<bool> {
    let Some(newest) = history.newest().filter(|newest| newest.status == Status::Deployed) else { return Ok(false) };
    Ok(history.release.record(view, newest.number).await?.description() == format!("Rollback to {revision}"))
}

fn reverse(
    past: &Past,
    revised: &[Revised],
    side_effects: SideEffects,
    (discovery, webhooks): (&Discovery, &Webhooks),
    order: NewObjects,
) -> Undo {
    let mut plan = past.plan.way_back();
    plan.releases = past.plan.releases.clone();
    let repairs = revised.iter().flat_map(|it| it.planned.repair.clone()).collect();
    let mut back = UndoSteps::back_from(past, &side_effects, repairs);
    let on_failure = records::lock(&mut plan, past, revised);
    plan.stage(Phase::Work, "Keep children from the garbage collector", spare_first(past, &back));
    plan.stage(Phase::Work, "Clear away hooks", back.hooks);
    add_hooks(&mut plan, revised, "pre-rollback", discovery);
    plan.stage(Phase::Work, "Hold volumes", back.rebinds.iter().map(|rebind| rebind.hold()));
    let except = back.rebinds.iter().map(|rebind| &rebind.from.0).chain(&back.copies).cloned().collect();
    let (mut copied_resources, other_copies): (Vec<_>, Vec<_>) =
        back.copies.into_iter().partition(|target| !is_built_in(&target.resource.group));
    let drop_copies = |plan: &mut Plan, targets: Vec<_>| {
        let step = (!targets.is_empty()).then_some(Step::Adopt(AdoptStep::DropCopies { targets }));
        plan.stage(Phase::Work, "Delete the copies", step);
    };
    let made = back.new_resources.iter().chain(&back.new_objects).filter_map(Step::target);
    let arrived = copied_resources.iter().chain(&other_copies).chain(back.rebinds.iter().map(|rebind| &rebind.from.0));
    let owners: Vec<_> = made.chain(arrived.cloned()).collect();
    // A broken webhook would block the rest.
    plan.stage(Phase::Work, "Delete new webhooks", back.new_webhooks);
    // A webhook that is called for another version needs a conversion, and so would stop the objects from moving.
    let is_unconverted = side_effects.converted.iter().any(|it| it.is_down);
    let goes_ahead =
        |step: &mut Step| is_unconverted && step.target().is_some_and(|it| it.id().is_webhook_configuration());
    plan.stage(Phase::Work, "Put back webhooks", back.objects.extract_if(.., goes_ahead));
    plan.stage(Phase::Work, "Look for claims to keep", (!owners.is_empty()).then_some(Step::Detach { owners, except }));
    // These go while the new operator can still run their finalizers.
    plan.stage(Phase::Work, "Delete new custom resources", back.new_resources);
    // Otherwise the operator goes first: some clean up after a deleted resource with no finalizer at all.
    if side_effects.converted.iter().any(|it| !it.is_down) {
        drop_copies(&mut plan, std::mem::take(&mut copied_resources));
    }
    plan.stage(Phase::Work, "Look for data that the old CRDs would hide", back.rescues);
    let has_older_crds = !back.storage.is_empty();
    plan.stage(Phase::Work, "Move stored objects back", back.storage);
    plan.stage(Phase::Work, "Look for objects that need the new operator", back.converters);
    plan.stage(Phase::Work, "Put back CRDs", back.crds);
    // Before the old operator returns, so that it never sees an object without its fields.
    plan.stage(Phase::Work, "Put back pruned fields", back.refills);
    if order == NewObjects::GoFirst {
        plan.stage(Phase::Work, "Delete new objects", std::mem::take(&mut back.new_objects));
        plan.stage(Phase::Work, "Wait until their pods have gone", back.stopping);
    }
    drop_copies(&mut plan, copied_resources);
    drop_copies(&mut plan, other_copies);
    plan.stage(Phase::Work, "Bind volumes back", back.rebinds.into_iter().map(Step::from));
    let configurations = back.objects.iter().filter_map(Step::target).filter(|it| it.id().is_webhook_configuration());
    let changing = back.waits.iter().cloned().chain(configurations).map(|target| target.id()).collect();
    let mut rollout = Rollout::new(webhooks, changing, true);
    let (judged, others): (Vec<_>, Vec<_>) = back.objects.into_iter().partition(|step| rollout.judges(step));
    // The old webhook has refused the change in the plan, so it may refuse the way back too.
    let was_refused = |step: &Step| {
        let id = step.target().map(|target| target.id().to_string());
        let warnings =
            past.plan.findings.iter().filter(|it| it.code == Code::NotChecked && it.severity == Severity::Warning);
        warnings.flat_map(|it| &it.objects).any(|named| Some(named) == id.as_ref())
    };
    let (early, judged): (Vec<_>, Vec<_>) =
        judged.into_iter().partition(|step| was_refused(step) && !is_unconverted && !has_older_crds);
    plan.stage(Phase::Work, "Put back what the old operator has refused", early);
    plan.stages_by_kind("Put back", others);
    plan.stage(Phase::Work, "Delete new objects", back.new_objects);
    rollout.add(&mut plan, "Put back custom resources", judged);
    rollout.wait_for_all(&mut plan);
    plan.stage(Phase::Work, "Move stored objects back", back.last_storage);
    plan.stage(Phase::Work, "Take away injected conversions", back.last_crds);
    plan.stage(Phase::Work, "Give children their owners", back.adoptions);
    plan.stage(
        Phase::Work,
        "Reconnect children",
        (!back.owners.is_empty()).then_some(Step::Reparent { owners: back.owners }),
    );
    // After a success, what has gone was deleted on purpose.
    let may_have_lost = past.failure.is_some()
        && past.before.keys().any(ObjectId::is_crd)
        && past.begun.iter().any(|(step, _)| step.target().is_some());
    plan.stage(
        Phase::Work,
        "Look for vanished custom resources",
        may_have_lost.then(|| Step::Restore(RestoreStep::RestoreMissing { backup: past.backup.into() })),
    );
    plan.stage(Phase::Work, "Delete new CRDs", back.new_crds);
    plan.replace_stuck_pods(&back.waits);
    plan.wait_for(back.waits);
    add_hooks(&mut plan, revised, "post-rollback", discovery);
    records::commit(&mut plan, past, revised);
    plan.findings.extend(back.findings.into_iter().chain(side_effects.findings));
    let (lost, lasting) = side_effects.losses.into_iter().unzip();
    Undo { on_failure, lasting, lost, ..Undo::new(plan) }
}

/// Hooks and webhook configurations go ahead of the rest, and a move may have given them children.
fn spare_first(past: &Past, back: &UndoSteps) -> Option<Step> {
    let first: Vec<_> = back.hooks.iter().chain(&back.new_webhooks).filter_map(Step::target).collect();
    let is_first = |owner: &Value| first.iter().any(|it| it.resource.kind == owner.kind() && owner["name"] == it.name);
    let child = |(step, _): &(&Step, _)| match step {
        Step::Restore(RestoreStep::GiveOwners { target, owners }) if owners.iter().any(is_first) => {
            Some(target.clone())
        }
        _ => None,
    };
    let (copies, originals): (Vec<_>, Vec<_>) =
        past.begun.iter().filter_map(child).partition(|it| back.copies.contains(it));
    // An original is older than its new owner, which is what spares it.
    let owners = if originals.is_empty() { Vec::new() } else { first };
    (!copies.is_empty() || !owners.is_empty()).then_some(Step::Detach { owners, except: copies })
}

/// A hook that cannot be planned must not keep the objects from going back.
fn add_hooks(plan: &mut Plan, revised: &[Revised], event: &str, discovery: &Discovery) {
    for Revised { planned, good, .. } in revised.iter().filter(|it| it.planned.action == RecordAction::Add) {
        if let Some(Err(error)) =
            good.as_ref().map(|good| hooks::add(plan, good, planned.release.home(), event, discovery))
        {
            plan.findings.push(Finding::new(Code::NotRestored, format!("not all {event} hooks were run: {error}"), ""));
        }
    }
}
