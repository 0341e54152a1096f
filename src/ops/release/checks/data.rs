//! New schemas against the custom resources that exist, and those that the chart renders.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::crds::dropped_stored_versions;
use crate::Result;
use crate::base::text::{count, some_of};
use crate::crd::Crd;
use crate::crd::diff::diff;
use crate::crd::impact::{Impact, Judge};
use crate::object::merge::{Winner, three_way};
use crate::object::{Fields, ObjectId};
use crate::ops::release::build::{StorageMove, storage_move};
use crate::ops::release::survey::Item;
use crate::ops::release::transition::Facts;
use crate::plan::impact::findings_of;
use crate::plan::{Code, Finding, Severity};

pub async fn check(facts: Facts<'_>) -> Result<Vec<Finding>> {
    let changing =
        facts.survey.crd_items().filter(|item| facts.survey.changing_crd(&Crd(&item.planned).resource("")).is_some());
    let checks: Vec<_> = changing.map(|item| one_crd(item, facts)).collect();
    let mut findings = stream::iter(checks).buffered(8).try_collect::<Vec<_>>().await?.concat();
    fold_idle(&mut findings, facts);
    findings.extend(under_coming_crds(facts));
    for item in facts.survey.crd_items().filter(|item| storage_move(item, facts) == Some(StorageMove::Last)) {
        let can_tell = |live: &&Value| !facts.survey.unlistable.contains_key(live.name());
        if let Some(live) = item.live.as_ref().filter(|live| Crd(live).stored().count() > 1).filter(can_tell) {
            findings.extend(findings_of(Crd(live), &Impact::of_rewrite(facts.view, live).await?, ""));
        }
    }
    Ok(findings)
}

async fn one_crd(item: &Item, facts: Facts<'_>) -> Result<Vec<Finding>> {
    let (live, new, survey) = (item.live.as_ref().map(Crd), Crd(&item.planned), facts.survey);
    let changes = live.map(|live| diff(live, new)).unwrap_or_default();
    let is_its = |item: &&Item| new.defines(&item.apply.target.resource.group, &item.apply.target.resource.kind);
    let rendered: Vec<_> = survey.items.iter().filter(is_its).collect();
    if changes.is_empty() && (live.is_some() || rendered.is_empty()) && rendered.iter().all(|item| !item.is_applied()) {
        return Ok(Vec::new());
    }
    let judge = Judge::new(live, new);

    // An object that the chart renders is judged as the new manifest leaves it, and one that it prunes not at all.
    let planned: HashMap<_, _> = rendered.iter().map(|item| (item.id(), &item.planned)).collect();
    let pruned: HashSet<_> = survey.pruned.iter().map(|pruned| pruned.target.id()).collect();
    let refills = facts.goal.refills.get(new.name());
    let adjust = |object: Value| {
        let id = ObjectId::of(&object);
        match planned.get(&id) {
            // An earlier plan is yet to make it, so it is judged as a manifest, below.
            _ if object.uid().is_empty() => None,
            Some(planned) if planned.api_version() == object.api_version() => Some((*planned).clone()),
            Some(_) => None,
            None if pruned.contains(&id) => None,
            None => Some(
                refills
                    .and_then(|all| all.get(object.uid()))
                    .into_iter()
                    .flatten()
                    .fold(object, |live, (base, whole)| three_way(base, whole, &live, Winner::Live)),
            ),
        }
    };
    let mut impact = match changes.is_empty() {
        true => Impact::default(),
        // The check of the backup says so.
        false if survey.unlistable.contains_key(new.name()) => return Ok(Vec::new()),
        false => match judge.survey(facts.view, adjust).await {
            Ok(impact) => impact,
            Err(error) => {
                // The backup will meet the same obstacle, so nothing is applied unchecked.
                return Ok(vec![
                    Finding::not_checked(format!("the objects of {}", new.name()), error).about([item.id()]),
                ]);
            }
        },
    };
    for object in facts.view.coming(|it| new.defines(it.group(), it.kind()) && !planned.contains_key(&ObjectId::of(it)))
    {
        judge.rendered(object, &mut impact);
    }
    let mut findings = Vec::new();
    let is_sent_whole = |item: &&&Item| {
        item.is_applied()
            && item
                .live
                .as_ref()
                .is_none_or(|live| live.api_version() != item.planned.api_version() || changes.is_empty())
    };
    for item in rendered.iter().filter(is_sent_whole) {
        let mut own = Impact::default();
        judge.rendered(&item.apply.object, &mut own);
        impact.unchecked.append(&mut own.unchecked);
        findings.extend(of_manifests(new, &own));
    }
    findings.extend(findings_of(new, &impact, ""));
    let harmless: Vec<_> = changes
        .iter()
        .filter(|it| it.is_breaking() && !impact.lost.touches(it) && !impact.invalid.touches(it))
        .collect();
    // Beside a blocker, "not affected" would read as a contradiction.
    let is_blocked = findings.iter().any(Finding::blocks)
        || (!dropped_stored_versions(item).is_empty() && storage_move(item, facts).is_none());
    if !harmless.is_empty() {
        let reach = match (impact.unchecked.is_empty(), impact.examined) {
            _ if is_blocked => "see the blocker too".to_owned(),
            (false, _) => "as far as could be checked, no object is affected".to_owned(),
            (true, 0) => without_objects(facts).into(),
            (true, 1) => "its one object is not affected".to_owned(),
            (true, examined) => format!("none of its {} is affected", count(examined, "object")),
        };
        let message =
            format!("{}: {}; {reach}: {}", new.name(), count(harmless.len(), "breaking change"), some_of(harmless, 2));
        findings.push(Finding::new(Code::CrdSchemaChange, message, "").about([item.id()]));
    }
    Ok(findings)
}

fn without_objects(facts: Facts) -> &'static str {
    if facts.view.is_offline() { "none of its objects is given" } else { "it holds no objects" }
}

/// The notes on several CRDs without objects become one.
fn fold_idle(findings: &mut Vec<Finding>, facts: Facts) {
    let is_idle = |it: &Finding| it.code == Code::CrdSchemaChange && it.message.contains(without_objects(facts));
    if findings.iter().filter(|it| is_idle(it)).count() > 1 {
        let ids: Vec<_> = findings.extract_if(.., |it| is_idle(it)).flat_map(|it| it.objects).collect();
        let names = some_of(ids.iter().filter_map(|id| id.rsplit('/').next()), 3);
        let state = if facts.view.is_offline() { "of which no object is given" } else { "that hold no objects" };
        let message = format!("{} {state} have breaking changes: {names}", count(ids.len(), "CRD"));
        findings.push(Finding::new(Code::CrdSchemaChange, message, "").about(ids));
    }
}

/// What Helm 3 would drop from a manifest in silence was never data.
fn of_manifests(crd: Crd, impact: &Impact) -> impl Iterator<Item = Finding> + use<> {
    let findings = findings_of(crd, impact, "the chart's ").into_iter();
    findings.map(|it| if it.code == Code::CrFieldLost { it.at(Severity::Warning) } else { it })
}

/// The chart's objects, under the CRDs that an earlier release is about to apply.
fn under_coming_crds(Facts { view, survey, .. }: Facts) -> Vec<Finding> {
    let mut judged = BTreeMap::new();
    for item in
        survey.items.iter().filter(|it| it.is_applied() && survey.changing_crd(&it.apply.target.resource).is_none())
    {
        if let Some(crd) = view.coming_crd(&item.apply.target.resource).map(Crd) {
            let (_, judge, impact) =
                judged.entry(crd.name()).or_insert_with(|| (crd, Judge::new(None, crd), Impact::default()));
            judge.rendered(&item.apply.object, impact);
        }
    }
    judged.values().flat_map(|(crd, _, impact)| of_manifests(*crd, impact)).collect()
}
