//! The way back from an adoption.

use crate::cluster::View;
use crate::object::ObjectId;
use crate::ops::release;
use crate::ops::release::undo::NewObjects;
use crate::plan::{Code, Finding, Plan, RecordAction, Step};
use crate::runner::{Run, Undo};
use crate::steps::undo::Past;
use crate::{Error, Result};

/// Two controllers must not run together, and a volume can go back only once no pod has it.
const ORDER: NewObjects = NewObjects::GoFirst;

pub async fn after_failure(run: &Run, forward: &Plan, reason: &str) -> Result<Undo> {
    release::undo::after_failure(run, forward, reason, ORDER).await
}

pub async fn after_success(view: &View, past: &Past<'_>) -> Result<Plan> {
    let histories = past.plan.histories(view).await?;
    for (planned, history) in past.plan.releases.iter().zip(&histories) {
        let is_as_left = match planned.action {
            RecordAction::Delete => history.newest().is_none(),
            RecordAction::Watch => history.newest() == planned.newest.as_ref(),
            RecordAction::Add | RecordAction::Trim => history.newest().is_some_and(|newest| newest.is_by(past.id)),
        };
        if !is_as_left {
            let error = Error::new(format!("release {} has changed since", planned.release));
            return Err(error.with_hint("hand the objects back with `chartup adopt` instead"));
        }
    }
    let mut plan = release::undo::after_success(view, past, &histories, ORDER).await?;
    if past.plan.releases.iter().any(|planned| planned.action == RecordAction::Delete) {
        let findings = changed_since(view, &plan, past).await?;
        plan.findings.extend(findings);
    }
    Ok(plan)
}

/// A moved release goes back to the backup's Secrets and claims, so what it has gained since would be lost.
async fn changed_since(view: &View, plan: &Plan, past: &Past<'_>) -> Result<Vec<Finding>> {
    let deleted: Vec<_> =
        plan.steps().filter(|step| matches!(step, Step::Delete { .. })).filter_map(Step::target).collect();
    let mut findings = Vec::new();
    for (id, live) in view.get_many(&deleted).await? {
        let Some(left) =
            past.begun.iter().rev().filter_map(|(_, after)| *after).find(|after| ObjectId::of(after) == id)
        else {
            continue;
        };
        let has_grown =
            id.kind == "StatefulSet" && live["spec"]["replicas"].as_i64() > left["spec"]["replicas"].as_i64();
        let is_edited =
            live["data"] != left["data"] || (!crate::object::is_built_in(&id.group) && live["spec"] != left["spec"]);
        if has_grown || is_edited {
            let message = format!(
                "{id} has {} since the move, and undoing would not take that back with it",
                if has_grown { "gained volumes" } else { "changed" }
            );
            findings.push(
                Finding::new(Code::DataDeleted, message, "move the release back with `chartup adopt --all` instead")
                    .about([id]),
            );
        }
    }
    Ok(findings)
}
