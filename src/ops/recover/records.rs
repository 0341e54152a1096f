//! Plans the recovery of a release whose dead run has left no journal here.

use crate::cluster::View;
use crate::helm::{Release, Status, manifest};
use crate::ops::release::{ChangeOptions, Goal, ReleaseState, Transition, rollback};
use crate::plan::{Code, Finding, OnFailure, Operation, Phase, Plan, Severity, Step};
use crate::runner::Recovery;
use crate::store::Store;
use crate::{Error, Result};

/// Plans from the records alone. The caller has waited out any Lease.
pub async fn plan_recovery(
    view: &View,
    release: &Release,
    recovery: Recovery,
    was_named: bool,
    store: &Store,
    options: &ChangeOptions,
) -> Result<Plan> {
    let state = ReleaseState::read(view, release).await?;
    let (Some(pending), Some(newest)) =
        (state.present.last().filter(|record| record.status().is_pending()), state.history.newest())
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
    let mut goal = match (recovery, state.history.last_good(view, pending.revision()).await?) {
        (Recovery::Undo, Some(good)) if pending.status() != Status::PendingInstall => {
            rollback::goal(view, &state, good, store).await?
        }
        (Recovery::Undo, _) => {
            return Ok(Plan {
                findings: Vec::from_iter(helm_may_live),
                ..mark_failed(&state, pending.revision(), options)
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
                pending.clone().into_revision(state.history.next_number(), pending.status(), pending.description());
            let mut goal = Goal::new(operation, record, crds);
            let unknown: Vec<_> = pending
                .crd_names()
                .filter(|name| !goal.folder_crds.iter().any(|crd| crate::object::Fields::name(crd) == *name))
                .collect();
            if !unknown.is_empty() {
                let message =
                    format!("the record does not hold the subcharts' CRDs: {}", crate::base::text::some_of(unknown, 3));
                goal.findings.push(Finding::new(Code::NotRestored, message, "run `chartup execute` again afterwards"));
            }
            goal
        }
    };
    goal.abandon_pending = true;
    goal.findings.extend(helm_may_live);
    Transition::plan(view, &state, &goal, options).await
}

/// With no good revision there is nothing to go back to, but the release can be freed.
fn mark_failed(state: &ReleaseState, revision: u32, options: &ChangeOptions) -> Plan {
    let release = state.release();
    let mut plan =
        Plan::new(Operation::Rollback, format!("Free {release}"), state.identity.clone(), options.settings());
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
