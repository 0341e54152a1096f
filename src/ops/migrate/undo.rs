//! The way back from a migration: the old objects first, then their children, and the copies last.

use serde::Deserialize;
use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{Target, View};
use crate::graph::owners_first;
use crate::object::{Fields, ObjectId, take};
use crate::plan::migration::{Checksums, Extent, MigrationStep, OwnerChange};
use crate::plan::{Change, Code, Finding, Phase, Plan, Reversed, Revert, Step};
use crate::runner::{Run, Undo};
use crate::steps::stop::Controllers;
use crate::steps::undo::{Damage, Past, UndoSteps};

#[derive(Default)]
struct Back {
    olds: Vec<(Target, Value)>,
    children: Vec<Step>,
    spawned: Vec<Step>,
    copies: Vec<Step>,
    findings: Vec<Finding>,
}

fn migration(step: &Step) -> Option<&MigrationStep> {
    if let Step::Migrate(step) = step { Some(step) } else { None }
}

fn extent(plan: &Plan) -> Option<&Extent> {
    plan.steps()
        .find_map(|step| if let MigrationStep::Verify { extent, .. } = migration(step)? { Some(extent) } else { None })
}

fn checksums(journaled: Option<&Value>) -> Option<Checksums> {
    Checksums::deserialize(journaled?).ok()
}

pub fn after_failure(run: &Run, forward: &Plan, reason: &str) -> Undo {
    let journal = run.journal.progress().clone();
    Undo::new(reverse(&Past::failed(run, forward, &journal, reason)))
}

pub async fn after_success(view: &View, past: &Past<'_>) -> Result<Plan> {
    let mut plan = reverse(past);
    plan.findings.extend(changed_since(view, past).await?);
    let change = |step: &Step| match migration(step) {
        Some(MigrationStep::Repoint { target, owners, .. }) => vec![Change::of_owners(target.id(), owners)],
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
    let (stages, changes) = (std::mem::take(&mut plan.stages), std::mem::take(&mut plan.preview.changes));
    controllers.around(&Controllers::default(), &mut plan, |plan| {
        plan.stages.extend(stages);
        plan.preview.changes.extend(changes);
    });
    Ok(plan)
}

fn reverse(past: &Past) -> Plan {
    let mut plan = past.plan.way_back();
    // What the run stopped and then started again needs no undoing.
    let resumed = past.plan.stages.iter().filter(|stage| stage.phase == Phase::Commit && past.failure.is_none());
    let resumed: Vec<_> = resumed.flat_map(|stage| &stage.steps).filter_map(Step::target).collect();
    let is_other = |step: &Step| migration(step).is_none() && step.target().is_some_and(|it| !resumed.contains(&it));
    let begun = past.begun.iter().copied().filter(|(step, _)| is_other(step)).collect();
    let (others, back) =
        (UndoSteps::back_from(&Past { begun, ..*past }, &Damage::default(), Vec::new()), Back::from(past));

    plan.stage(Phase::Work, "Put back the old CRD", others.crds);
    plan.stage(Phase::Work, "Put back finalizers", back.olds.iter().filter_map(finalizers));
    for generation in owners_first(back.olds) {
        let create = |(target, object)| MigrationStep::Reinstate { target, object }.into();
        plan.stage(Phase::Work, "Put back the old objects", generation.into_iter().map(create));
    }
    plan.stage(Phase::Work, "Give children back", back.children);
    let owners: Vec<_> = back.spawned.iter().filter_map(Step::target).collect();
    let detach = (!owners.is_empty()).then_some(Step::Detach { owners, except: Vec::new() });
    plan.stage(Phase::Work, "Look for claims to keep", detach);
    plan.stage(Phase::Work, "Delete what the rules made", back.spawned);
    if let Some(extent) = extent(past.plan).filter(|_| !back.copies.is_empty()) {
        let give_back = MigrationStep::GiveBack { extent: extent.clone(), run: past.id.into() };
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
fn finalizers((target, old): &(Target, Value)) -> Option<Step> {
    let mut bare = old.clone();
    take(&mut bare, &["metadata", "finalizers"])?;
    Some(Step::from(Revert {
        target: target.clone(),
        before: old.clone(),
        after: Some(bare),
        reverses: Reversed::Patch,
    }))
}

impl From<&Past<'_>> for Back {
    fn from(past: &Past) -> Self {
        let (mut back, mut newer) = (Self::default(), HashMap::new());
        let discard = |target: &Target, source, left| {
            MigrationStep::Discard { target: target.clone(), run: past.id.into(), source, left: checksums(left) }.into()
        };
        for (step, left) in past.begun.iter().filter_map(|(step, left)| Some((migration(step)?, *left))) {
            match step {
                MigrationStep::Copy { pair, .. } => {
                    // `chartup undo` has checked for edits beforehand, and has a backup of its own.
                    let left = left.filter(|_| past.failure.is_some());
                    back.copies.push(discard(&pair.new, Some(pair.old.clone()), left));
                }
                MigrationStep::Spawn { target, .. } if target.id().holds_data() => {
                    back.findings.push(Finding::may_hold_data(target.id()));
                }
                MigrationStep::Spawn { target, .. } => back.spawned.push(discard(target, None, left)),
                MigrationStep::Repoint { target, owners, patch, .. } => {
                    let Some(before) = past.before.get(&target.id()).cloned() else { continue };
                    let owners = owners.iter().map(OwnerChange::reversed).collect();
                    let (target, patch) = (target.clone(), patch.clone());
                    back.children.push(MigrationStep::Repoint { target, owners, patch, before: Some(before) }.into());
                }
                MigrationStep::Verify { .. } => {
                    newer.extend(left.iter().flat_map(|list| list.items("/items")).map(|old| (ObjectId::of(old), old)));
                }
                MigrationStep::Retire(pair) => {
                    let old = newer.get(&pair.old.id()).copied().or(past.before.get(&pair.old.id()));
                    back.olds.extend(old.map(|old| (pair.old.clone(), old.clone())));
                }
                _ => {}
            }
        }
        back
    }
}

/// What would be lost with the copies, some time after they were made.
async fn changed_since(view: &View, past: &Past<'_>) -> Result<Vec<Finding>> {
    let (mut copied, mut retired) = (Vec::new(), HashSet::new());
    for (step, left) in &past.begun {
        match migration(step) {
            Some(MigrationStep::Copy { pair, .. }) => copied.push((pair, checksums(*left))),
            Some(MigrationStep::Retire(pair)) => drop(retired.insert(&pair.old)),
            _ => {}
        }
    }
    let live = view.get_many(copied.iter().flat_map(|(pair, _)| [&pair.old, &pair.new])).await?;
    let (mut edited, mut advanced, mut only) = (Vec::new(), Vec::new(), Vec::new());
    for (pair, left) in copied {
        match live.get(&pair.new.id()).map(Checksums::of).zip(left) {
            Some(_) if !live.contains_key(&pair.old.id()) && !retired.contains(&pair.old) => only.push(&pair.old),
            Some((now, left)) if now.is_edit_of(&left) => edited.push(&pair.new),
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
        let hint = "--allow data-deleted undoes it all the same, and leaves those edits in the backup";
        findings.push(Finding::new(Code::DataDeleted, message, hint).about(edited));
    }
    if !only.is_empty() {
        let message = format!("the old objects have been deleted since: {}", some_of(&only, 3));
        let hint = "undo the run that deleted them first; with --allow requirement-unmet their copies stay";
        findings.push(Finding::new(Code::RequirementUnmet, message, hint).about(only));
    }
    Ok(findings)
}
