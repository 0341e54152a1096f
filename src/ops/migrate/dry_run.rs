//! Asks the server whether it would take a migration's writes.

use futures::{StreamExt, stream};
use serde_json::Value;

use super::MigrateRequest;
use crate::base::text::{shorten, some_of};
use crate::cluster::{Absent, ApiError, CONCURRENCY, Patch, Target, View};
use crate::object::Fields;
use crate::plan::migration::MigrationStep;
use crate::plan::{Code, Finding, Plan, Step};
use crate::steps::rights;
use crate::steps::stop::Controllers;

/// How many requests are made ready at a time.
const BATCH: usize = 1024;

pub async fn check(view: &View, plan: &Plan, controllers: &Controllers, request: &MigrateRequest) -> Option<Finding> {
    const WHAT: &str = "what the server would refuse";
    if let Some(finding) = rights::check(view, &plan.needs(|_| true), request.for_review).await {
        return Some(finding);
    }
    if plan.is_blocked() {
        return None;
    }
    let mut refusals = Vec::new();
    for steps in Vec::from_iter(plan.steps()).chunks(BATCH) {
        let attempts: Vec<_> = steps.iter().map(|step| refusal(view, step, request)).collect();
        refusals.extend(
            stream::iter(attempts).buffered(CONCURRENCY).filter_map(std::future::ready).collect::<Vec<_>>().await,
        );
    }
    let is_taken_down = |error: &ApiError| {
        let mut going = controllers
            .webhooks
            .iter()
            .flat_map(|it| it.live.items("/webhooks").iter().filter(|webhook| !it.others.contains(webhook)));
        going.any(|webhook| error.webhook() == Some(webhook.text("/name")))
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
        false => "fix the rules, or what refuses it",
    };
    let message = format!("the server would refuse {names}: {}", shorten(&first.message, 600));
    Some(Finding::new(Code::Rejected, message, hint).about_many(refused.iter().map(|(target, _)| target)))
}

async fn refusal(view: &View, step: &Step, request: &MigrateRequest) -> Option<(Target, ApiError)> {
    let (Some(target), Step::Migrate(step)) = (&step.target(), step) else { return None };
    let writer = view.dry_run();
    let result = match &**step {
        MigrationStep::Copy { object, .. } if request.waivers.permits(Code::CrFieldLost, target) => {
            writer.create(target, &object.unpack()).await.map(drop)
        }
        MigrationStep::Copy { object, .. } | MigrationStep::CreateChild { object, .. } => {
            writer.strict().create(target, &object.unpack()).await.map(drop)
        }
        MigrationStep::Repoint { patch, .. } if patch.unpack() != Value::Object(Default::default()) => {
            writer.strict().patch(target, "", Patch::Merge(&patch.unpack())).await.or_absent().map(drop)
        }
        _ => Ok(()),
    };
    Some((target.clone(), result.err()?))
}
