//! Finds what dead runs have left, and plans for those that left no journal here.

use std::path::Path;

use super::transition::{self, Goal, Standing};
use super::{ChangeOptions, rollback};
use crate::backup::Shelf;
use crate::cluster::Cluster;
use crate::plan::{Code, Finding, OnFailure, Operation, Phase, Plan, Severity, Stake, Step};
use crate::release::{Driver, Release, Status, manifest};
use crate::run::{PastRun, Recovery};
use crate::{Error, Result};

/// Something that a run has left unfinished.
pub(crate) enum Casualty {
    /// Its journal is at hand.
    Journaled(Box<(PastRun, Plan)>),
    /// Only its pending record is: the run was Helm's, or on another machine.
    Pending(Release),
}

/// What is unfinished in a namespace, or of one release there, newest first.
pub(crate) async fn casualties(
    cluster: &Cluster,
    namespace: &str,
    driver: Driver,
    only: Option<&Release>,
    backup_dir: &Path,
) -> Result<Vec<Casualty>> {
    let identity = cluster.identity().await?;
    let histories = match only {
        Some(release) => vec![release.history(cluster).await?],
        None => driver.histories(cluster, namespace).await?,
    };
    let is_wanted = |name: &String| {
        only.map_or_else(|| name.starts_with(&format!("{namespace}/")), |release| *name == release.to_string())
    };
    let (mut found, mut ids) = (Vec::new(), Vec::new());
    // A release that has moved away is no typing mistake.
    let mut is_known = histories.iter().any(|history| history.newest().is_some());
    for backup in Shelf(backup_dir.into()).backups()?.into_iter().rev() {
        let index = &backup.index;
        if !index.cluster.is_same(&identity)
            || !(index.releases.iter().any(is_wanted) || (only.is_none() && index.releases.is_empty()))
        {
            continue;
        }
        is_known = true;
        let is_newest = histories
            .iter()
            .filter_map(|history| history.newest())
            .any(|newest| newest.run.as_ref() == Some(&index.id));
        let past = match PastRun::open(backup) {
            Ok(Some(past)) if past.progress.ending.is_none() => past,
            // With its journal damaged, the record is still there to go by.
            _ => continue,
        };
        let Ok(plan) = past.plan() else { continue };
        let is_overtaken = plan.claims.iter().filter(|claim| claim.stake != Stake::Retires).any(|claim| {
            histories.iter().any(|history| {
                history.release == claim.release && !is_newest && history.newest() != claim.newest.as_ref()
            })
        });
        if !is_overtaken {
            ids.push(past.backup.index.id.clone());
            found.push(Casualty::Journaled((past, plan).into()));
        }
    }
    let is_orphaned = |newest: &crate::release::Revision| {
        newest.status.is_pending() && !newest.run.as_ref().is_some_and(|run| ids.contains(run))
    };
    let pending = histories.iter().filter(|history| history.newest().is_some_and(is_orphaned));
    found.extend(pending.map(|history| Casualty::Pending(history.release.clone())));
    match only {
        Some(release) if !is_known => Err(release.not_found(cluster, "").await),
        _ => Ok(found),
    }
}

/// Plans from the records alone. The caller has waited out any Lease.
pub(crate) async fn plan_recovery(
    cluster: &Cluster,
    release: &Release,
    recovery: Recovery,
    was_named: bool,
    backup_dir: &Path,
    options: &ChangeOptions,
) -> Result<Plan> {
    let standing = Standing::read(cluster, release).await?;
    let (Some(pending), Some(newest)) =
        (standing.present.last().filter(|record| record.status().is_pending()), standing.history.newest())
    else {
        return Err(
            Error::new(format!("release {release} is no longer pending")).with_hint("its run was alive, and has ended")
        );
    };
    let helm_may_live = newest.run.is_none().then(|| {
        let age = pending
            .updated()
            .parse::<jiff::Timestamp>()
            .map(|written| written.duration_until(jiff::Timestamp::now()).unsigned_abs());
        let message = format!(
            "Helm wrote revision {} at {}, and nothing tells whether it is still at work",
            newest.number,
            pending.updated()
        );
        // Whoever names the release knows of it. A sweep may meet a run that has only just begun.
        match was_named || age.is_ok_and(|age| age > options.timeout) {
            true => Finding::new(Code::ReleaseLocked, message, "make sure that it has ended").at(Severity::Warning),
            false => Finding::new(
                Code::ReleaseLocked,
                message,
                format!("if it has ended, run `chartup recover {}`", release.arguments()),
            ),
        }
    });
    let mut goal = match (recovery, standing.history.last_good(cluster, pending.revision()).await?) {
        (Recovery::Undo, Some(good)) if pending.status() != Status::PendingInstall => {
            rollback::goal(cluster, &standing, good, backup_dir).await?
        }
        (Recovery::Undo, _) => {
            return Ok(Plan {
                findings: Vec::from_iter(helm_may_live),
                ..mark_failed(&standing, pending.revision(), options)
            });
        }
        (Recovery::Resume, _) => {
            let operation = match pending.status() {
                Status::PendingInstall => Operation::Install,
                Status::PendingRollback => Operation::Rollback,
                _ => Operation::Upgrade,
            };
            let crds = pending
                .crd_files()
                .map(|(path, text)| manifest::parse(&text, path))
                .collect::<Result<Vec<_>>>()?
                .concat();
            let record =
                pending.clone().reissued(standing.history.next_number(), pending.status(), pending.description());
            let mut goal = Goal::new(operation, record, crds);
            let unknown: Vec<_> = pending
                .crd_names()
                .filter(|name| !goal.folder_crds.iter().any(|crd| crate::object::Fields::name(crd) == *name))
                .collect();
            if !unknown.is_empty() {
                let message =
                    format!("the record does not hold the subcharts' CRDs: {}", crate::text::some_of(unknown, 3));
                goal.findings.push(Finding::new(Code::NotRestored, message, "run `chartup execute` again afterwards"));
            }
            goal
        }
    };
    goal.abandon_pending = true;
    goal.findings.extend(helm_may_live);
    Ok(transition::plan(cluster, &standing, goal, options).await?.finish(options.show_secrets))
}

/// With no good revision there is nothing to go back to, but the release can be freed.
fn mark_failed(standing: &Standing, revision: u32, options: &ChangeOptions) -> Plan {
    let release = standing.release();
    let mut plan =
        Plan::new(Operation::Rollback, format!("Free {release}"), standing.identity.clone(), options.settings());
    plan.settings.on_failure = OnFailure::GoOn;
    let story = format!("Release \"{}\" failed: it was left unfinished", release.name);
    plan.stage(
        Phase::Work,
        format!("Record revision {revision} as failed"),
        [Step::set_status(release, revision, Status::Failed, Some(story))],
    );
    plan.preview.record_changes = true;
    plan.preview
        .remarks
        .push("the release has no good revision: its objects stay, and `chartup execute` can upgrade it".into());
    plan
}
