//! Plans the rewrite of a CRD's objects in its storage version.

use crate::Result;
use crate::base::text::{count, some_of};
use crate::cluster::View;
use crate::crd::impact::Impact;
use crate::crd::storage::RewriteCheck;
use crate::crd::{self, Crd};
use crate::object::{Fields, ObjectId};
use crate::plan::impact::{findings_of, findings_of_rewrite};
use crate::plan::{Code, Finding, OnFailure, Operation, Phase, Plan, Settings, Step};
use crate::steps::rights;

pub async fn plan_storage_migration(view: &View, name: &str, for_review: bool) -> Result<Plan> {
    let (identity, live) = futures::try_join!(view.identity(), crd::existing(view, name))?;
    let (crd, id) = (Crd(&live), ObjectId::crd(name));
    // A rewritten object is the same object, so there is nothing to undo, and a second run finishes the first.
    let settings = Settings { on_failure: OnFailure::GoOn, ..Settings::default() };
    let mut plan =
        Plan::new(Operation::MigrateStorage, format!("Store {name} as {}", crd.storage()), identity, settings);
    let departing = crd.leaves(crd);
    if departing.is_empty() {
        plan.preview.remarks.push(format!("its objects are all stored as {} already", crd.storage()));
        return Ok(plan);
    }
    if live.is_terminating() {
        plan.findings.push(Finding::new(Code::CrdUnusable, format!("CRD {name} is being deleted"), "").about([id]));
    }
    let rewrite = RewriteCheck::of(view, (crd, crd), &view.server_version().await?, |_| true, |_| true).await?;
    plan.findings.extend(findings_of_rewrite(crd, &rewrite));
    if rewrite.obstacle.is_some() {
        return Ok(plan);
    }
    let impact = Impact::of_rewrite(view, &live).await?;
    plan.findings.extend(findings_of(crd, &impact, ""));
    plan.expect_unchanged(&crate::cluster::Target::crd(name), &live);
    plan.stage(Phase::Work, "Move stored objects", [Step::MoveStorage { definition: live.clone() }]);
    plan.findings.extend(rights::check(view, &plan.needs(|_| true), for_review).await);
    plan.preview.record_changes = true;
    plan.preview.remarks.push(format!(
        "{} rewritten, after which the CRD can drop {}",
        count(impact.examined, "object"),
        some_of(departing, 5)
    ));
    Ok(plan)
}
