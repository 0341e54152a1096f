//! Plans the way back to an earlier revision, with its CRDs and their data.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::transition::{self, Goal, Recall, Standing};
use super::{ChangeOptions, crd_names};
use crate::backup::{Backup, Role, Shelf};
use crate::cluster::{Cluster, Target};
use crate::crd::Crd;
use crate::crd::diff::diff;
use crate::object::{CRD_KIND, Fields, ObjectId, intent, take};
use crate::plan::{Code, Finding, Operation, Plan, Step};
use crate::release::{Record, Release, Status, manifest};
use crate::run::{Ending, PastRun};
use crate::text::some_of;
use crate::{Error, Result};

/// Works out a rollback to `revision`, or else to the last good one. Writes nothing but dry runs.
///
/// # Errors
/// If the cluster or the release cannot be read, or there is no such good revision.
pub async fn plan_rollback(
    cluster: &Cluster,
    release: &Release,
    revision: Option<u32>,
    backup_dir: &Path,
    options: &ChangeOptions,
) -> Result<Plan> {
    let standing = Standing::read(cluster, release).await?;
    let Some(newest) = standing.history.newest() else { return Err(release.not_found(cluster, "").await) };
    let history_hint = format!("`chartup history {}` shows the revisions", release.arguments());
    let target = match revision.filter(|revision| *revision != 0) {
        Some(revision) => release.record(cluster, revision).await?,
        None => standing.history.last_good(cluster, newest.number).await?.ok_or_else(|| {
            Error::new(format!("release {release} has no good revision before {}", newest.number))
                .with_hint(&history_hint)
        })?,
    };
    if !target.was_good() && target.status() != Status::Uninstalled {
        let message =
            format!("revision {} of {release} was never deployed in full: {}", target.revision(), target.description());
        return Err(Error::new(message).with_hint(history_hint));
    }
    let goal = goal(cluster, &standing, target, backup_dir).await?;
    Ok(transition::plan(cluster, &standing, goal, options).await?.finish(options.show_secrets))
}

pub(super) async fn goal(cluster: &Cluster, standing: &Standing, target: Record, backup_dir: &Path) -> Result<Goal> {
    let mut findings = Vec::new();
    let (mut crds, mut recall, unrecalled) = recall(standing, target.revision(), backup_dir, &mut findings)?;
    for folder in &recall.failed {
        let backup = Backup::open(folder)?;
        let names = backup.index.entries(Role::CustomResources).map(|entry| Target::crd(&entry.resource.qualified()));
        for live in cluster.get_many(&names.collect::<Vec<_>>()).await?.values() {
            recall.vanished.extend(backup.vanished(cluster, Crd(live)).await?.0.iter().map(|(target, _)| target.id()));
        }
    }
    if !unrecalled.is_empty() {
        let from_records = crds_from_records(cluster, standing, &target).await?;
        for crd in from_records {
            crds.entry(crd.name().to_owned()).or_insert(crd);
        }
        let has_crds = |record: &Record| record.manifest().contains(CRD_KIND) || !crd_names(record).is_empty();
        let has_subcharts = |record: &Record| !record.metadata().items("/dependencies").is_empty();
        if standing.present.iter().chain([&target]).any(|record| has_crds(record) || has_subcharts(record)) {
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
    let target = without_given_away(cluster, standing, target, &mut findings).await?;
    let description = format!("Rollback to {}", target.revision());
    let remarks = vec![match &standing.present[..] {
        [only] if rollback_target(only.description()) == Some(target.revision()) => {
            format!(
                "revision {} is a copy of {} already: name an earlier one to go further back",
                only.revision(),
                target.revision()
            )
        }
        _ => format!("the release goes back to revision {}", target.revision()),
    }];
    let record = target.reissued(standing.history.next_number(), Status::PendingRollback, "Rollback underway");
    Ok(Goal {
        description: Some(description),
        recall,
        findings,
        remarks,
        ..Goal::new(Operation::Rollback, record, crds.into_values().collect())
    })
}

/// The CRDs as they were at `target`, what else the backups since then hold, and the revisions that have none.
fn recall(
    standing: &Standing,
    target: u32,
    backup_dir: &Path,
    findings: &mut Vec<Finding>,
) -> Result<(BTreeMap<String, Value>, Recall, Vec<u32>)> {
    let (release, history) = (standing.release(), &standing.history);
    let (mut crds, mut recall, mut prunings) = (BTreeMap::new(), Recall::default(), Vec::<(u32, _)>::new());
    let mut unrecalled: Vec<_> =
        history.revisions.iter().map(|revision| revision.number).filter(|number| *number > target).collect();
    let is_its = |backup: &Backup| {
        backup.index.cluster.is_same(&standing.identity) && backup.index.releases.contains(&release.to_string())
    };
    let installed = standing.present.first().and_then(|record| record.first_deployed().parse::<jiff::Timestamp>().ok());
    for backup in Shelf(backup_dir.into()).backups()?.into_iter().filter(is_its) {
        let id = backup.index.id.clone();
        let read = || {
            let Some(past) = PastRun::open(backup)? else { return Ok(None) };
            let plan = past.plan()?;
            // An earlier release of the same name had revisions of the same numbers.
            let is_this_release = |step: &Step| matches!(step, Step::CreateRecord { record, .. } if record.first_deployed().parse().ok() == installed);
            let claim = plan
                .claims
                .iter()
                .find(|claim| claim.release == *release && claim.revision > target)
                .map(|claim| claim.revision);
            match claim.filter(|_| past.progress.begun(&plan).any(|(step, _)| is_this_release(step))) {
                Some(revision) => {
                    past.backup.verify().and_then(|()| Ok(Some((revision, past.backup.state_before()?, past, plan))))
                }
                None => Ok::<_, crate::Error>(None),
            }
        };
        let (revision, before, past, plan) = match read() {
            Ok(Some(found)) => found,
            Ok(None) => continue,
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
        recall.failed.extend(is_still_failed.then(|| past.backup.folder.clone()));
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
                        prunings.push((revision, (past.backup.folder.clone(), crd.clone())));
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
    cluster: &Cluster,
    standing: &Standing,
    target: Record,
    findings: &mut Vec<Finding>,
) -> Result<Record> {
    let (release, discovery) = (standing.release(), &standing.discovery);
    let targets: Vec<_> =
        super::placed_objects(&target, release, discovery)?.into_iter().map(|placed| placed.target).collect();
    let live = match cluster.get_many(&targets).await {
        // The check of permissions will name it.
        Err(error) if error.is_denied() => return Ok(target),
        live => live?,
    };
    let trimmed = manifest::rewrite(target.manifest(), |_, object| {
        let id = manifest::place(object.clone(), &release.namespace, discovery).map(|placed| placed.target.id());
        let Some((rival, id)) = id.ok().and_then(|id| Some((release.rival(live.get(&id)?)?, id))) else {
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
pub(super) fn rollback_target(description: &str) -> Option<u32> {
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
async fn crds_from_records(cluster: &Cluster, standing: &Standing, target: &Record) -> Result<Vec<Value>> {
    let folder = |record: &Record| -> Vec<Value> {
        record.crd_files().flat_map(|(path, text)| manifest::parse(&text, path).unwrap_or_default()).collect()
    };
    let newer: Vec<_> =
        standing.present.iter().filter(|record| record.revision() > target.revision()).flat_map(folder).collect();
    let mut older = folder(target);
    older.retain(|old| ObjectId::of(old).is_crd() && newer.iter().any(|new| new.name() == old.name() && new != old));
    let live = cluster.get_many(&older.iter().map(|crd| Target::crd(crd.name())).collect::<Vec<_>>()).await?;
    let is_newer =
        |live: &Value| newer.iter().any(|new| new.name() == live.name() && diff(Crd(live), Crd(new)).is_empty());
    older.retain(|old| live.get(&ObjectId::of(old)).is_some_and(is_newer));
    Ok(older)
}
