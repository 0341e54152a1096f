//! The way back from a migration: the old objects first, then their children, and the copies last.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::Result;
use crate::base::compressed::Compressed;
use crate::base::text::some_of;
use crate::cluster::{Target, View};
use crate::graph::generations;
use crate::object::{Fields, ObjectId, take};
use crate::plan::migration::{Checksums, Extent, MigrationStep, OwnerChange};
use crate::plan::{Change, Code, Finding, Phase, Plan, Reversed, Revert, Step};
use crate::runner::{ById, Run, Undo};
use crate::steps::stop::Controllers;
use crate::steps::undo::{Past, SideEffects, UndoSteps};
use crate::store::Progress;

/// An old object that the run may have deleted.
struct Old {
    target: Target,
    object: Compressed,
    uid: String,
    owners: Vec<Value>,
}

#[derive(Default)]
struct Back {
    olds: Vec<Old>,
    children: Vec<Step>,
    created: Vec<Step>,
    copies: Vec<Step>,
    findings: Vec<Finding>,
}

fn migration(step: &Step) -> Option<&MigrationStep> {
    if let Step::Migrate(step) = step { Some(step) } else { None }
}

fn extent(plan: &Plan) -> Option<&Extent> {
    plan.steps().find_map(|step| {
        if let MigrationStep::Verify { extent, .. } = migration(step)? { Some(&**extent) } else { None }
    })
}

/// The migration's own steps that may have had an effect, each with the checksums of what it is known to have left.
fn begun<'a>(plan: &'a Plan, journal: &'a Progress) -> Vec<(&'a MigrationStep, Option<&'a Checksums>)> {
    let begun = plan.positioned_steps().filter(|(at, _)| journal.steps.contains_key(at));
    begun.filter_map(|(at, step)| Some((migration(step)?, journal.checksums.get(&at)))).collect()
}

pub fn after_failure(run: &Run, forward: &Plan, reason: &str) -> Undo {
    let journal = &*run.journal.progress();
    Undo::new(reverse(&Past::failed(run, forward, journal, reason), journal, &run.compressed))
}

/// `compressed` has the objects that `past.before` lacks.
pub async fn after_success(
    view: &View,
    past: &Past<'_>,
    journal: &Progress,
    compressed: &ById<Compressed>,
) -> Result<Plan> {
    let changed = changed_since(view, begun(past.plan, journal)).await?;
    let mut plan = reverse(past, journal, compressed);
    plan.findings.extend(changed);
    let change = |step: &Step| match migration(step) {
        Some(MigrationStep::Repoint { target, owners, .. }) => {
            vec![Change::of_owners(target.id(), &owners.unpack())]
        }
        _ => crate::steps::undo::changes(step),
    };
    plan.preview.changes = plan.steps().flat_map(change).collect();
    hold_controllers(view, past.plan, plan).await
}

/// Holds the controllers that a migration held, for as long as `way_back` takes it back.
async fn hold_controllers(view: &View, migration: &Plan, way_back: Plan) -> Result<Plan> {
    let resumed = migration.stages.iter().filter(|stage| stage.phase == Phase::Commit).flat_map(|stage| &stage.steps);
    let workloads: Vec<_> = resumed.filter_map(Step::target).filter(|target| target.resource.group == "apps").collect();
    if workloads.is_empty() || way_back.stages.is_empty() {
        return Ok(way_back);
    }
    let live = view.get_many(&workloads).await?;
    let workloads = workloads.into_iter().filter_map(|target| Some((live.get(&target.id())?.clone(), target)));
    let controllers = Controllers::of(view, workloads.map(|(live, target)| (target, live)).collect()).await?;
    let mut plan = way_back;
    let (stages, changes) = (std::mem::take(&mut plan.stages), plan.preview.changes.drain());
    controllers.around(&Controllers::default(), &mut plan, |plan| {
        plan.stages.extend(stages);
        plan.preview.changes.extend(changes);
    });
    Ok(plan)
}

fn reverse(past: &Past, journal: &Progress, compressed: &ById<Compressed>) -> Plan {
    let mut plan = past.plan.way_back();
    // What the run stopped and then started again needs no undoing.
    let resumed = past.plan.stages.iter().filter(|stage| stage.phase == Phase::Commit && past.failure.is_none());
    let resumed: Vec<_> = resumed.flat_map(|stage| &stage.steps).filter_map(Step::target).collect();
    let is_other = |step: &Step| migration(step).is_none() && step.target().is_some_and(|it| !resumed.contains(&it));
    let begun = past.begun.iter().copied().filter(|(step, _)| is_other(step)).collect();
    let others = UndoSteps::back_from(&Past { begun, ..*past }, &SideEffects::default(), Vec::new());
    let back = Back::new(past, journal, compressed);

    plan.stage(Phase::Work, "Put back the old CRD", others.crds);
    plan.stage(Phase::Work, "Put back finalizers", back.olds.iter().filter_map(finalizers));
    for generation in generations(back.olds, |old| (&old.uid, &old.owners)) {
        let create = |Old { target, object, .. }| MigrationStep::Reinstate { target, object }.into();
        plan.stage(Phase::Work, "Put back the old objects", generation.into_iter().map(create));
    }
    plan.stage(Phase::Work, "Give children back", back.children);
    let owners: Vec<_> = back.created.iter().filter_map(Step::target).collect();
    let detach = (!owners.is_empty()).then_some(Step::Detach { owners, except: Vec::new() });
    plan.stage(Phase::Work, "Look for claims to keep", detach);
    plan.stage(Phase::Work, "Delete what the rules made", back.created);
    if let Some(extent) = extent(past.plan).filter(|_| !back.copies.is_empty()) {
        let give_back = MigrationStep::GiveBack { extent: extent.clone().into(), run: past.id.into() };
        plan.stage(Phase::Work, "Look for other children", [give_back.into()]);
        plan.stage(Phase::Work, "Delete the copies", back.copies);
        let wait = MigrationStep::AwaitCollected { resource: extent.new.clone(), namespace: extent.namespace.clone() };
        plan.stage(Phase::Work, "Wait until they have gone", [wait.into()]);
    }
    plan.stages_by_kind("Put back", others.objects);
    plan.wait_for(others.waits);
    plan.findings.extend(back.findings);
    plan
}

/// For an old object that lost its finalizers, and then was not deleted.
fn finalizers(Old { target, object, .. }: &Old) -> Option<Step> {
    let old = object.unpack();
    let mut bare = old.clone();
    take(&mut bare, &["metadata", "finalizers"])?;
    Some(Step::from(Revert { target: target.clone(), before: old, after: Some(bare), reverses: Reversed::Patch }))
}

impl Back {
    fn new(past: &Past, journal: &Progress, compressed: &ById<Compressed>) -> Self {
        let mut back = Self::default();
        let before = |id: &ObjectId| compressed.get(id).cloned().or_else(|| past.before.get(id).map(Compressed::new));
        let verified =
            past.begun.iter().filter(|(step, _)| matches!(migration(step), Some(MigrationStep::Verify { .. })));
        let newer = verified.filter_map(|(_, list)| *list).flat_map(|list| list.items("/items"));
        let newer: HashMap<_, _> = newer.map(|old| (ObjectId::of(old), old)).collect();
        let discard = |target: &Target, source, left: Option<&Checksums>| {
            let left = left.cloned().map(Box::new);
            MigrationStep::Discard { target: target.clone(), run: past.id.into(), source, left }.into()
        };
        for (step, left) in begun(past.plan, journal) {
            match step {
                MigrationStep::Copy { pair, .. } => {
                    // `chartup undo` has checked for edits beforehand, and has a backup of its own.
                    let left = left.filter(|_| past.failure.is_some());
                    back.copies.push(discard(&pair.new, Some(pair.old.clone().into()), left));
                }
                MigrationStep::CreateChild { target, .. } if target.id().holds_data() => {
                    back.findings.push(Finding::may_hold_data(target.id()));
                }
                MigrationStep::CreateChild { target, .. } => back.created.push(discard(target, None, left)),
                MigrationStep::Repoint { target, owners, patch, .. } => {
                    let Some(before) = before(&target.id()) else { continue };
                    let owners = Compressed::new(&owners.unpack().iter().map(OwnerChange::reversed).collect());
                    let (target, patch) = (target.clone(), patch.clone());
                    back.children.push(MigrationStep::Repoint { target, owners, patch, before: Some(before) }.into());
                }
                MigrationStep::Retire(pair) => {
                    let id = pair.old.id();
                    let Some(object) = newer.get(&id).copied().map(Compressed::new).or_else(|| before(&id)) else {
                        continue;
                    };
                    let old = object.unpack();
                    back.olds.push(Old {
                        target: pair.old.clone(),
                        object,
                        uid: old.uid().into(),
                        owners: old.owners().into(),
                    });
                }
                _ => {}
            }
        }
        back
    }
}

/// What would be lost with the copies, some time after they were made.
async fn changed_since(view: &View, begun: Vec<(&MigrationStep, Option<&Checksums>)>) -> Result<Vec<Finding>> {
    let (mut copied, mut retired) = (Vec::new(), HashSet::new());
    for (step, left) in begun {
        match step {
            MigrationStep::Copy { pair, .. } => copied.push((pair, left)),
            MigrationStep::Retire(pair) => drop(retired.insert(&pair.old)),
            _ => {}
        }
    }
    let targets = copied.iter().flat_map(|(pair, _)| [&pair.old, &pair.new]).collect();
    let live = ById::read(view, targets, Checksums::of).await?;
    let (mut edited, mut advanced, mut only) = (Vec::new(), Vec::new(), Vec::new());
    for (pair, left) in copied {
        match live.get(&pair.new.id()).zip(left) {
            Some(_) if live.get(&pair.old.id()).is_none() && !retired.contains(&pair.old) => only.push(&pair.old),
            Some((now, left)) if now.is_edit_of(left) => edited.push(&pair.new),
            Some((now, left)) if now != left => advanced.push(&pair.new),
            _ => {}
        }
    }
    let mut findings = Vec::new();
    if !advanced.is_empty() {
        let message = format!("the old objects do not get the later status of {}", some_of(&advanced, 3));
        findings.push(Finding::new(Code::NotRestored, message, "this run's backup holds it").about(advanced));
    }
    if !edited.is_empty() {
        let message = format!("edited since the migration, and the old objects lack that: {}", some_of(&edited, 3));
        let hint = "--allow data-deleted undoes it anyway, and leaves those edits in the backup";
        findings.push(Finding::new(Code::DataDeleted, message, hint).about(edited));
    }
    if !only.is_empty() {
        let message = format!("the old objects have been deleted since: {}", some_of(&only, 3));
        let hint = "undo the run that deleted them first; with --allow requirement-unmet their copies stay";
        findings.push(Finding::new(Code::RequirementUnmet, message, hint).about(only));
    }
    Ok(findings)
}
