//! Whether the stored custom resources can be read for the backup, and rewritten where the run moves them.

use futures::future::try_join_all;

use crate::Result;
use crate::cluster::{ApiError, ErrorKind};
use crate::crd::Crd;
use crate::crd::diff::{Effect, diff};
use crate::crd::storage::{RewriteCheck, bridge, make_interim};
use crate::object::ObjectId;
use crate::ops::release::build::{StorageMove, storage_move};
use crate::ops::release::survey::{Item, Survey};
use crate::ops::release::transition::Facts;
use crate::plan::impact::findings_of_rewrite;
use crate::plan::{Code, Finding, Severity};

pub async fn check(facts: Facts<'_>) -> Result<Vec<Finding>> {
    let survey = facts.survey;
    let mut findings =
        try_join_all(survey.crd_items().filter(|_| !facts.view.is_offline()).map(|item| check_rewrite(item, facts)))
            .await?
            .concat();
    for (name, why) in &survey.unlistable {
        let finding = Finding::backup_incomplete(name, why);
        findings.push(if is_retired(name, survey) { finding.at(Severity::Note).with_hint("") } else { finding });
        if changes(name, survey).any(|effect| effect == Effect::FieldRemoved) {
            let message = format!("{name} loses fields, and nothing can tell whether its objects use them");
            let hint = "make its objects readable first, by an upgrade that keeps the fields";
            findings.push(Finding::new(Code::CrFieldLost, message, hint).about([ObjectId::crd(name)]));
        }
    }
    Ok(findings)
}

/// Whether a CRD serves no version, and the run does nothing to it that its objects could suffer from.
pub fn is_retired(name: &str, survey: &Survey) -> bool {
    survey.live.get(&ObjectId::crd(name)).is_some_and(|live| Crd(live).served().count() == 0)
        && changes(name, survey).all(|effect| matches!(effect, Effect::Compatible | Effect::FieldAdded))
}

fn changes(name: &str, survey: &Survey) -> impl Iterator<Item = Effect> {
    let item = survey.crd_items().find(|item| item.apply.target.name == name);
    let changes = item.and_then(|item| Some(diff(Crd(item.live.as_ref()?), Crd(&item.planned))));
    changes.into_iter().flatten().map(|change| change.effect)
}

async fn check_rewrite(item: &Item, facts: Facts<'_>) -> Result<Vec<Finding>> {
    let (Facts { view, survey, state, .. }, new) = (facts, Crd(&item.apply.object));
    let (Some(when), Some(live)) =
        (storage_move(item, facts), item.live.as_ref().filter(|it| Crd(it).stores_other_versions(new)))
    else {
        return Ok(Vec::new());
    };
    let mut under = live.clone();
    match when {
        StorageMove::First => make_interim(&mut under, new),
        StorageMove::Bridged | StorageMove::Last => under = bridge(Crd(live), new),
    }
    let is_replaced = |id: &ObjectId| {
        survey.is_pruned(id) || survey.items.iter().any(|item| item.apply.target.name == id.name && item.id() == *id)
    };
    let judges = survey.webhooks.judging(&new.resource(new.storage()));
    let rolling_out = survey.rolling_out();
    let may_be_fixed = judges.iter().any(|it| it.depends_on(&rolling_out))
        || survey.pruned.iter().any(|pruned| pruned.target.id().is_webhook_configuration());
    // Before its operator is replaced, a dead webhook is set aside. Afterwards another one judges.
    let counts = |error: &ApiError| match when {
        StorageMove::First => !(may_be_fixed && error.kind == ErrorKind::WebhookDown),
        StorageMove::Bridged | StorageMove::Last => {
            !(may_be_fixed && (error.webhook().is_some() || error.is_webhook_down()))
        }
    };
    let is_judged = |id: &ObjectId| when == StorageMove::First || !is_replaced(id);
    let mut found =
        RewriteCheck::of(view, (Crd(live), Crd(&under)), &state.discovery.server_version, is_judged, counts).await?;
    if when != StorageMove::First && may_be_fixed {
        found.obstacle.take_if(|why| why.unanswered().is_some());
    }
    Ok(findings_of_rewrite(new, &found))
}
