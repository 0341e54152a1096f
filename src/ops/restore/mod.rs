//! What has been lost since a backup, and plans that bring back what one holds.

mod build;
mod dry_run;
mod fates;
mod item;
mod limits;
mod loss_report;
mod lost;
mod relocate;
mod selection;
pub mod steps;
mod survey;
#[cfg(test)]
mod tests;
mod volumes;

use std::time::Duration;

pub use selection::Selection;
use survey::Survey;

use crate::cluster::View;
use crate::helm::Driver;
use crate::plan::{Finding, OnFailure, Operation, Plan, Settings};
use crate::steps::rights;
use crate::store::Backup;
use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct RestoreRequest {
    pub selection: Selection,
    /// Objects that exist become as they were too.
    pub overwrite: bool,
    /// Only what [`lost_since`] names comes back.
    pub only_lost: bool,
    pub other_cluster: bool,
    pub timeout: Option<Duration>,
    /// For the releases of which the backup holds no record.
    pub driver: Driver,
    /// The plan is only for reading, perhaps by somebody who may not write.
    pub for_review: bool,
}

async fn survey(view: &View, backup: &Backup, request: &RestoreRequest) -> Result<Survey> {
    let identity = view.identity().await?;
    if !identity.is_same(&backup.index.cluster) && !request.other_cluster {
        let message = format!("backup {} is of another cluster, at {}", backup.index.id, backup.index.cluster.server);
        return Err(Error::new(message)
            .with_hint("choose that one with --kube-context, or go on with this one by --other-cluster"));
    }
    let (items, findings) = request.selection.read(backup)?;
    Survey { findings, ..Survey::new(&backup.index, identity, items) }.observe(view, request.driver).await
}

/// What the cluster has lost of a backup's objects. A blocker is a loss.
pub async fn lost_since(view: &View, backup: &Backup, request: &RestoreRequest) -> Result<Vec<Finding>> {
    let survey = survey(view, backup, request).await?;
    let mut findings = loss_report::findings(&survey);
    findings.sort_by_key(|finding| finding.severity);
    Ok(findings)
}

pub async fn plan_restore(view: &View, backup: &Backup, request: &RestoreRequest) -> Result<Plan> {
    let mut survey = survey(view, backup, request).await?;
    fates::decide(&mut survey, request)?;
    let bindings = volumes::bind(view, &mut survey, request.only_lost).await;
    limits::note(view, backup, &mut survey).await?;

    // Undoing would delete what has just come back, and set its finalizers off.
    let mut settings = Settings { on_failure: OnFailure::GoOn, settle: Duration::ZERO, ..Settings::default() };
    settings.timeout = request.timeout.unwrap_or(settings.timeout);
    let mut plan =
        Plan::new(Operation::Restore, format!("Restore {}", backup.index.id), survey.identity.clone(), settings);
    plan.findings = dry_run::check(view, &survey).await?;
    let context = build::Context::read(view, &survey).await;
    build::add(&mut plan, survey, bindings, &context);
    let lacks_rights = rights::check(view, &plan.needs(|_| false), request.for_review).await;
    plan.findings.extend(lacks_rights);
    Ok(plan)
}
