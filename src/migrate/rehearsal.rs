//! Asks the server whether it would take a migration's writes.

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{MigrateRequest, Survey};
use crate::cluster::{Absent, ApiError, CONCURRENCY, Cluster, Needs, Patch, Target};
use crate::object::Fields;
use crate::plan::migration::MigrationStep;
use crate::plan::{Code, Finding, Plan, Step};
use crate::text::{shorten, some_of};

pub async fn rehearse(cluster: &Cluster, plan: &Plan, survey: &Survey, request: &MigrateRequest) -> Option<Finding> {
    const WHAT: &str = "what the server would refuse";
    let needs = needs(plan);
    match cluster.unmet(&needs).await {
        Ok(unmet) if unmet.is_empty() => {}
        Ok(unmet) if request.for_review && unmet.len() == needs.all().count() => {
            return Some(Finding::not_checked(WHAT, "these credentials are read-only"));
        }
        Ok(unmet) => return Some(Finding::lacks_rights(&needs, &unmet)),
        Err(error) => return Some(Finding::not_checked("the user's permissions", error)),
    }
    if plan.is_blocked() {
        return None;
    }
    let attempts: Vec<_> = plan.steps().map(|step| refusal(cluster, step, request)).collect();
    let refusals =
        stream::iter(attempts).buffered(CONCURRENCY).filter_map(std::future::ready).collect::<Vec<_>>().await;
    let is_taken_down = |error: &ApiError| {
        let mut going = survey.stoppage.webhooks.iter().flat_map(|(_, live, others)| {
            live.items("/webhooks").iter().filter(move |webhook| !others.contains(webhook))
        });
        going.any(|webhook| error.message.contains(&format!("webhook {}", webhook["name"])))
    };
    let (unknown, refused): (Vec<_>, Vec<_>) = refusals.into_iter().partition(|(_, error)| is_taken_down(error));
    let Some((_, first)) = refused.first() else {
        return (!unknown.is_empty())
            .then(|| Finding::not_checked(WHAT, "a webhook that the run takes down answers first"));
    };
    let names = some_of(refused.iter().map(|(target, _)| target), 3);
    let hint = match first.is_webhook_down() {
        true => "bring that webhook up, or name its controller with --stop, which takes it down",
        false if first.already_exists() => "somebody has just made it; run it again",
        false => "mend the rules, or what refuses it",
    };
    let message = format!("the server would refuse {names}: {}", shorten(&first.message, 600));
    Some(Finding::new(Code::Rejected, message, hint).about(refused.iter().take(200).map(|(target, _)| target)))
}

async fn refusal(cluster: &Cluster, step: &Step, request: &MigrateRequest) -> Option<(Target, ApiError)> {
    let Step::Migrate(step) = step else { return None };
    let (target, writer) = (step.target()?, cluster.dry_run());
    let result = match &**step {
        MigrationStep::Copy { object, .. } if request.allow.contains(&Code::CrFieldLost) => {
            writer.create(target, object).await.map(drop)
        }
        MigrationStep::Copy { object, .. } | MigrationStep::Spawn { object, .. } => {
            writer.strict().create(target, object).await.map(drop)
        }
        MigrationStep::Repoint { patch, .. } if *patch != Value::Object(Default::default()) => {
            writer.strict().patch(target, "", Patch::Merge(patch)).await.or_absent().map(drop)
        }
        _ => Ok(()),
    };
    Some((target.clone(), result.err()?))
}

/// Those of undoing included.
fn needs(plan: &Plan) -> Needs {
    let mut needs = Needs::default();
    for (step, target) in plan.steps().filter_map(|step| Some((step, step.target()?))) {
        let verbs: &[_] = match step {
            Step::Migrate(step) => match &**step {
                MigrationStep::Copy { status_apart: true, .. } => &["create", "patch", "patch status", "delete"],
                MigrationStep::Finish { .. } => &["patch status"],
                MigrationStep::Repoint { .. } => &["patch"],
                MigrationStep::Spawn { .. } => &["create", "delete"],
                _ => &["create", "patch", "delete"],
            },
            Step::Patch { .. } | Step::Revert(_) => &["patch"],
            _ => &["create", "delete"],
        };
        needs.add(verbs, &target);
    }
    needs
}
