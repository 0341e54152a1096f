//! Plans the way back to an earlier revision, with its CRDs and their data.

use std::collections::BTreeMap;

use serde_json::Value;

use super::transition::{FromBackups, Refills};
use super::{ChangeOptions, Goal, ReleaseState, Transition};
use crate::base::text::some_of;
use crate::cluster::{Target, View};
use crate::crd::Crd;
use crate::crd::diff::diff;
use crate::helm::manifest::{self, crd_names, placed_objects};
use crate::helm::{Record, Release, Status};
use crate::object::{CRD_KIND, Fields, ObjectId, intent, take};
use crate::plan::{Code, Finding, Operation, Plan, Step};
use crate::store::{Backup, Ending, PastRun, Role, Store};
use crate::{Error, Result};

pub async fn plan_rollback(
    view: &View,
    release: &Release,
    revision: Option<u32>,
    store: &Store,
    options: &ChangeOptions,
) -> Result<Plan> {
    let state = ReleaseState::read(view, release).await?;
    let target = target(view, &state, revision).await?;
    plan_to(view, &state, target, store, options).await
}

pub async fn plan_to(
    view: &View,
    state: &ReleaseState,
    target: Record,
    store: &Store,
    options: &ChangeOptions,
) -> Result<Plan> {
    let mut goal = goal(view, state, target, store).await?;
    goal.record.set_server_side(options.server_side);
    Transition::plan(view, state, &goal, options).await
}

/// That revision, or else the last good one.
pub async fn target(view: &View, state: &ReleaseState, revision: Option<u32>) -> Result<Record> {
    let release = state.release();
    let Some(newest) = state.history.newest() else { return Err(release.not_found(view, "").await) };
    let history_hint = format!("`chartup history {}` shows the revisions", release.arguments());
    let revision = match revision.filter(|revision| *revision != 0) {
        None => unreached_target(view, state).await?,
        named => named,
    };
    let target = match revision {
        Some(revision) => release.record(view, revision).await?,
        None => state.history.last_good(view, newest.number).await?.ok_or_else(|| {
            Error::new(format!("release {release} has no good revision before {}", newest.number))
                .with_hint(&history_hint)
        })?,
    };
    if !target.was_good() && target.status() != Status::Uninstalled {
        let message =
            format!("revision {} of {release} was never deployed in full: {}", target.revision(), target.description());
        return Err(Error::new(message).with_hint(history_hint));
    }
    Ok(target)
}

/// Where the last run was going back to, if it was a rollback that failed. Repeating the command must aim there again.
async fn unreached_target(view: &View, state: &ReleaseState) -> Result<Option<u32>> {
    let revisions = &state.history.revisions;
    let last_run = revisions.last().and_then(|newest| newest.run.as_deref());
    let Some(first) = revisions.iter().find(|it| last_run.is_some_and(|run| it.is_by(run))) else { return Ok(None) };
    if first.status == Status::Deployed {
        return Ok(None);
    }
    let record = state.release().record(view, first.number).await?;
    Ok(record.rollback_target().filter(|_| !record.was_good()))
}

pub async fn goal(view: &View, state: &ReleaseState, target: Record, store: &Store) -> Result<Goal> {
    let mut findings = Vec::new();
    let (mut crds, mut recall, unrecalled) = recall(state, target.revision(), store, &mut findings)?;
    for name in &recall.failed {
        let backup = store.named(name)?;
        let names = backup.index.entries(Role::CustomResources).map(|entry| Target::crd(&entry.resource.qualified()));
        for live in view.get_many(&names.collect::<Vec<_>>()).await?.values() {
            match backup.vanished(view, Crd(live)).await {
                // The run looks again once the operator is back.
                Err(error) if error.unanswered().is_some() => {}
                found => recall.vanished.extend(found?.gone.iter().map(|(target, _)| target.id())),
            }
        }
    }
    if !unrecalled.is_empty() {
        let from_records = crds_from_records(view, state, &target).await?;
        for crd in from_records {
            crds.entry(crd.name().to_owned()).or_insert(crd);
        }
        let has_crds = |record: &Record| record.manifest().contains(CRD_KIND) || !crd_names(record).is_empty();
        if state.present.iter().chain([&target]).any(|record| has_crds(record) || record.has_subcharts()) {
            let message = format!(
                "there is no backup from before revision {}, so this goes by Helm's records: custom resources and fields that \
                 have gone since do not come back, nor do the CRDs in subcharts' crds/",
                some_of(unrecalled, 5)
            );
            findings.push(Finding::new(
                Code::NotRestored,
                message,
                "if the backups are elsewhere, name the folder with --backup-dir",
            ));
        }
    }
    let target = without_given_away(view, state, target, &mut findings).await?;
    let description = format!("Rollback to {}", target.revision());
    let remarks = vec![match &state.present[..] {
        [only] if rollback_target(only.description()) == Some(target.revision()) => {
            format!(
                "revision {} is a copy of {} already: name an earlier one to go further back",
                only.revision(),
                target.revision()
            )
        }
        _ => format!("the release goes back to revision {}", target.revision()),
    }];
    let back_to = target.revision();
    let mut record = target.into_revision(state.history.next_number(), Status::PendingRollback, "Rollback underway");
    record.set_rollback_target(back_to);
    Ok(Goal {
        description: Some(description),
        refills: refills(&recall, store)?,
        recall,
        findings,
        remarks,
        ..Goal::new(Operation::Rollback, record, crds.into_values().collect())
    })
}

/// The CRDs as they were at `target`, what else the backups since then hold, and the revisions that have none.
fn recall(
    state: &ReleaseState,
    target: u32,
    store: &Store,
    findings: &mut Vec<Finding>,
) -> Result<(BTreeMap<String, Value>, FromBackups, Vec<u32>)> {
    let (release, history) = (state.release(), &state.history);
    let (mut crds, mut recall, mut prunings) = (BTreeMap::new(), FromBackups::default(), Vec::<(u32, _)>::new());
    let mut unrecalled: Vec<_> =
        history.revisions.iter().map(|revision| revision.number).filter(|number| *number > target).collect();
    let is_its = |backup: &Backup| backup.index.releases.contains(&release.to_string());
    let installed = state.present.first().and_then(|record| record.first_deployed().parse::<jiff::Timestamp>().ok());
    for backup in store.readable(&state.identity)?.into_iter().filter(is_its) {
        let id = backup.index.id.clone();
        // Only a run whose revision has been trimmed from the history can matter without being named there.
        let is_known = |wanted: fn(u32, u32) -> bool| {
            history.revisions.iter().any(|it| it.is_by(&id) && wanted(it.number, target))
        };
        let is_needed = is_known(|number, target| number > target);
        if (!is_needed && is_known(|number, target| number <= target))
            || backup.index.purpose.as_ref().is_some_and(|it| it.operation == Operation::Backup)
        {
            continue;
        }
        let read = || {
            let Some(mut past) = PastRun::open(backup)? else { return Ok(None) };
            let plan = past.plan()?;
            // A journal without an end may be an early copy, so any step may have been taken.
            if past.progress.ending.is_none() && history.revisions.iter().any(|it| it.is_by(&id)) {
                plan.positioned_steps().for_each(|(at, _)| _ = past.progress.steps.entry(at).or_default());
            }
            // An earlier release of the same name had revisions of the same numbers.
            let is_this_release = |step: &Step| matches!(step, Step::CreateRecord { record, .. } if record.first_deployed().parse().ok() == installed);
            let planned = plan
                .releases
                .iter()
                .find(|planned| planned.release == *release && planned.revision > target)
                .map(|planned| planned.revision);
            match planned.filter(|_| past.progress.begun(&plan).any(|(step, _)| is_this_release(step))) {
                Some(revision) => past
                    .backup
                    .verify_run()
                    .and_then(|()| Ok(Some((revision, past.backup.state_before()?, past, plan)))),
                None => Ok::<_, crate::Error>(None),
            }
        };
        let (revision, before, past, plan) = match read() {
            Ok(Some(found)) => found,
            Ok(None) => continue,
            Err(error) if error.is_out_of_reach() && is_needed => {
                let hint =
                    format!("{}; --allow not-restored goes by Helm's records alone", error.hint().unwrap_or_default());
                let message = format!("the CRDs and fields in backup {id} would not come back: {error}");
                findings.push(Finding::new(Code::NotRestored, message, hint).at(crate::plan::Severity::Blocker));
                continue;
            }
            Err(error) => {
                findings.push(Finding::new(Code::NotRestored, format!("backup {id} is not used: {error}"), ""));
                continue;
            }
        };
        let was_undone = past.progress.ending == Some(Ending::Undone);
        unrecalled
            .retain(|number| *number != revision && !(past.progress.undoing.is_some() && *number == revision + 1));
        if was_undone {
            continue;
        }
        let is_still_failed =
            past.progress.ending != Some(Ending::Done) && history.present().iter().any(|it| it.number == revision);
        recall.failed.extend(is_still_failed.then(|| store.name_of(&past.backup)));
        // An earlier rollback has given back what the runs that it reversed had pruned.
        let went_back_to = plan.steps().find_map(|step| match step {
            Step::SetStatus { description: Some(story), .. } => rollback_target(story),
            _ => None,
        });
        prunings.retain(|(since, _)| {
            past.progress.ending != Some(Ending::Done) || went_back_to.is_none_or(|back| *since <= back)
        });
        let applied = past
            .progress
            .begun(&plan)
            .filter_map(|(step, _)| if let Step::Apply(apply) = step { Some(&apply.object) } else { None });
        for crd in applied.filter(|object| ObjectId::of(object).is_crd()) {
            let name = crd.name().to_owned();
            match before.get(&ObjectId::crd(&name)) {
                None if !crds.contains_key(&name) => recall.added_crds.push(name),
                Some(old) if !recall.added_crds.contains(&name) => {
                    if old["spec"]["versions"] != crd["spec"]["versions"] {
                        prunings.push((revision, (store.name_of(&past.backup), crd.clone())));
                    }
                    crds.entry(name).or_insert_with(|| as_manifest(old));
                }
                _ => {}
            }
        }
    }
    recall.prunings = prunings.into_iter().rev().map(|(_, pruning)| pruning).collect();
    Ok((crds, recall, unrecalled))
}

/// Helm deletes whatever a manifest lists, so the new revision must not list what another release has now.
async fn without_given_away(
    view: &View,
    state: &ReleaseState,
    target: Record,
    findings: &mut Vec<Finding>,
) -> Result<Record> {
    let (release, discovery) = (state.release(), &state.discovery);
    let targets: Vec<_> =
        placed_objects(&target, release, discovery)?.into_iter().map(|placed| placed.target).collect();
    let live = match view.get_many_as_stored(&Vec::from_iter(&targets), discovery).await {
        // The check of permissions will name it.
        Err(error) if error.is_denied() => return Ok(target),
        live => live?,
    };
    let trimmed = manifest::rewrite(target.manifest(), |_, object| {
        let id = manifest::place(object.clone(), release.home(), discovery).map(|placed| placed.target.id());
        let Some((rival, id)) = id.ok().and_then(|id| Some((state.rival(live.get(&id)?)?, id))) else {
            return Some(object);
        };
        findings.push(
            Finding::new(Code::NotRestored, format!("{id} is left out: it belongs to release {rival} now"), "")
                .about([id]),
        );
        None
    })?;
    Ok(target.with_manifest(trimmed))
}

/// The revision that a record of this description is a copy of.
pub fn rollback_target(description: &str) -> Option<u32> {
    description.strip_prefix("Rollback to ")?.parse().ok()
}

fn as_manifest(saved: &Value) -> Value {
    let mut crd = intent(saved);
    // The live certificate may have been renewed since.
    take(&mut crd, &["spec", "conversion", "webhook", "clientConfig", "caBundle"]);
    take(&mut crd, &["metadata", "finalizers"]);
    take(&mut crd, &["metadata", "ownerReferences"]);
    crd
}

/// The target's own `crds/`, for each CRD that the cluster has just as the newer chart does.
async fn crds_from_records(view: &View, state: &ReleaseState, target: &Record) -> Result<Vec<Value>> {
    let folder = |record: &Record| -> Vec<Value> {
        record.crd_files().flat_map(|(path, text)| manifest::parse(&text, path).unwrap_or_default()).collect()
    };
    let newer: Vec<_> =
        state.present.iter().filter(|record| record.revision() > target.revision()).flat_map(folder).collect();
    let mut older = folder(target);
    older.retain(|old| ObjectId::of(old).is_crd() && newer.iter().any(|new| new.name() == old.name() && new != old));
    let live = view.get_many(&older.iter().map(|crd| Target::crd(crd.name())).collect::<Vec<_>>()).await?;
    let is_newer =
        |live: &Value| newer.iter().any(|new| new.name() == live.name() && diff(Crd(live), Crd(new)).is_empty());
    older.retain(|old| live.get(&ObjectId::of(old)).is_some_and(is_newer));
    Ok(older)
}

fn refills(recall: &FromBackups, store: &Store) -> Result<Refills> {
    let mut refills = Refills::new();
    for (name, pruned_by) in &recall.prunings {
        let backup = store.named(name)?;
        let Some(entry) = backup.resources_of(pruned_by.name()) else { continue };
        let of_crd = refills.entry(pruned_by.name().into()).or_default();
        for whole in backup.objects(entry)? {
            let whole = whole?;
            let (pruned, lost) = Crd(pruned_by).rewritten(&whole);
            if !lost.is_empty() {
                of_crd.entry(whole.uid().into()).or_default().push((pruned, whole));
            }
        }
    }
    Ok(refills)
}
