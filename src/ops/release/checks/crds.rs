//! Whether the release's CRDs can be applied, and used afterwards.

use crate::helm::is_kept;
use serde_json::Value;

use crate::base::error::Read;
use crate::base::text::{count, some_of};
use crate::cluster::Resource;
use crate::crd::Crd;
use crate::object::{Fields, ObjectId};
use crate::ops::release::build::{may_drop, storage_move};
use crate::ops::release::survey::Item;
use crate::ops::release::transition::Facts;
use crate::plan::{Code, Finding};

pub async fn check(facts: Facts<'_>) -> Vec<Finding> {
    let (survey, mut findings) = (facts.survey, Vec::new());
    for name in survey.crds.iter().filter(|name| !survey.dropped_crds.contains(name)) {
        let id = ObjectId::crd(name);
        if survey.live.get(&id).is_some_and(Value::is_terminating) {
            let hint = format!(
                "save what is left with `chartup backup create --group {}`, and wait until it has gone",
                Crd(&survey.live[&id]).group()
            );
            findings.push(
                Finding::new(Code::CrdUnusable, format!("CRD {name} is being deleted, and its objects with it"), hint)
                    .about([id]),
            );
        }
    }
    for item in survey.crd_items() {
        let dropped = dropped_stored_versions(item);
        if !dropped.is_empty() && storage_move(item, facts).is_none() {
            let message =
                format!("CRD {} drops {}, which objects may be stored in", item.id().name, some_of(dropped, 3));
            let hint = format!("--migrate-storage rewrites them as {} first", Crd(&item.apply.object).storage());
            findings.push(Finding::new(Code::CrdStoredVersion, message, hint).about([item.id()]));
        }
        if item.live.as_ref().is_some_and(|live| Crd(live).served().count() > 0)
            && Crd(&item.planned).served().count() == 0
        {
            let message = format!(
                "CRD {} would serve no version, so its objects could be neither read nor backed up",
                item.id().name
            );
            findings
                .push(Finding::new(Code::CrdUnusable, message, "move or delete its objects first").about([item.id()]));
        }
        findings.extend(webhook_service(item, facts).await);
    }
    let shared = |(name, why): (&String, &String)| {
        Finding::new(Code::CrdKept, format!("CRD {name} stays: {why}"), "").about([ObjectId::crd(name)])
    };
    findings.extend(survey.shared_crds.iter().map(shared));
    let kept: Vec<_> = survey
        .dropped_crds
        .iter()
        .filter(|name| {
            !survey.is_pruned(&ObjectId::crd(name)) && !may_drop(facts, name) && !survey.shared_crds.contains_key(*name)
        })
        .collect();
    if !kept.is_empty() {
        let message = format!(
            "the chart no longer has {}, which stay with their objects: {}",
            count(kept.len(), "CRD"),
            some_of(&kept, 3)
        );
        let message = if let [name] = kept[..] {
            format!("the chart no longer has CRD {name}, which stays with its objects")
        } else {
            message
        };
        let finding = Finding::new(
            Code::CrdKept,
            message,
            "leave that be unless nothing uses it: deleting a CRD deletes its objects in every namespace",
        );
        findings.push(finding.about(kept.iter().map(|name| ObjectId::crd(name))));
    }
    findings
}

pub fn dropped_stored_versions(item: &Item) -> Vec<&str> {
    let stored = item.live.iter().filter(|_| item.id().is_crd()).flat_map(|live| Crd(live).stored());
    stored.filter(|version| Crd(&item.apply.object).version(version).is_none()).collect()
}

async fn webhook_service(item: &Item, Facts { view, survey, .. }: Facts<'_>) -> Option<Finding> {
    const SERVICE: &str = "/spec/conversion/webhook/clientConfig/service";
    let (crd, service) = (Crd(&item.planned), item.planned.at(SERVICE));
    let target = Resource::core("Service").target(service.text("/namespace"), service.text("/name"));
    let is_as_before = item.live.as_ref().is_some_and(|live| live.at(SERVICE)["name"] == service["name"]);
    // With one version the webhook is never called.
    let is_idle = is_as_before && crd.versions().count() == 1;
    if !crd.converts_by_webhook()
        || target.name.is_empty()
        || is_idle
        || survey.items.iter().any(|item| item.apply.target == target)
    {
        return None;
    }
    // One that stays only for this webhook is of no use without pods.
    let is_stranded = |left: &Value| {
        ObjectId::of(left) == target.id() && !is_kept(left) && survey.after().selected_by(left).is_empty()
    };
    let is_pruned = survey.is_pruned(&target.id()) || survey.left.iter().any(is_stranded);
    match view.read(&target).await {
        Read::Known(_) if !is_pruned => None,
        Read::Known(_) | Read::Absent => {
            let message = format!(
                "CRD {} converts through {target}, which {}",
                crd.name(),
                if is_pruned { "is pruned" } else { "is neither live nor rendered" }
            );
            let hint =
                "without it the CRD's objects cannot be read; check the release's name, namespace and webhook values";
            Some(Finding::new(Code::CrdUnusable, message, hint).about([item.id()]))
        }
        Read::Unknown(error) => Some(Finding::not_checked(format!("the conversion webhook of {}", crd.name()), error)),
    }
}
