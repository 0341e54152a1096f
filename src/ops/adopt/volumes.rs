//! The claims of a release that moves, and the volumes that go with them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::inventory::Item;
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::{Listing, Resource, Target, View};
use crate::helm::Release;
use crate::helm::manifest::Placed;
use crate::object::workload::{claim_ordinal, deletes_claims_when_deleted};
use crate::object::{Fields, ObjectId, set, take};
use crate::ops::release::Survey;
use crate::plan::{Code, Finding, Rebind, Step};

/// A claim whose address changes.
pub struct Claim {
    pub from: Target,
    to: Target,
    live: Value,
    patch: Value,
}

impl Claim {
    pub fn of(item: &Item) -> Self {
        Self { from: item.from.clone(), to: item.to.clone(), live: item.live.clone(), patch: item.patch.clone() }
    }
}

/// Those that are rendered, or made by a rendered StatefulSet.
pub async fn own(view: &View, pairs: &[(Placed, Placed)], to: &Release) -> Result<Vec<Claim>> {
    let (claims, mut found) = (Resource::claims(), Vec::new());
    let mut add = |live: Value, to, patch| found.push(Claim { from: claims.target_of(&live), to, live, patch });
    for (old, new) in pairs.iter().filter(|(old, new)| old.target != new.target) {
        if old.target.resource == claims {
            view.get(&old.target).await?.into_iter().for_each(|live| add(live, new.target.clone(), to.marks()));
        }
        let is_kept = |template: &&Value| {
            new.object.items("/spec/volumeClaimTemplates").iter().any(|other| other.name() == template.name())
        };
        let templates = old.object.items("/spec/volumeClaimTemplates").iter();
        for template in templates.filter(|_| old.target.id().is("apps", "StatefulSet")).filter(is_kept) {
            for live in view.list(&Listing::of(&claims).within(&old.target.namespace)).await? {
                if let Some(ordinal) = claim_ordinal(&old.object, template, &live) {
                    let name = format!("{}-{}-{ordinal}", template.name(), new.target.name);
                    let labels = json!({"metadata": {"labels": new.object.at("/spec/selector/matchLabels")}});
                    add(live, claims.target(&new.target.namespace, &name), labels);
                }
            }
        }
    }
    Ok(found)
}

/// A rebinding for each that is bound. `users` tells what stays, and mounts one.
pub async fn rebind(
    view: &View,
    claims: Vec<Claim>,
    users: &BTreeMap<ObjectId, BTreeSet<ObjectId>>,
) -> Result<(Vec<Rebind>, Vec<Finding>)> {
    let (mut rebinds, mut findings) = (Vec::new(), Vec::new());
    for Claim { from, to, mut live, patch } in claims.into_iter().filter(|it| it.live["status"]["phase"] == "Bound") {
        let volume = Resource::volumes().target("", live.text("/spec/volumeName"));
        let Some(policy) = view.get(&volume).await?.map(|it| it.text("/spec/persistentVolumeReclaimPolicy").to_owned())
        else {
            continue;
        };
        if view.get(&to).await?.is_some() {
            let message = format!("{to} exists, and is needed for the volume of {from}");
            let hint = "delete it if its data is not needed, or choose another name";
            findings.push(Finding::new(Code::Rejected, message, hint).about([&to]));
        }
        if let Some(users) = users.get(&from.id()) {
            let message = format!("{from} moves, and is also mounted by {}", some_of(users, 3));
            let finding =
                Finding::new(Code::DataDetached, message, "take that along with --include, or delete it first");
            findings.push(finding.about([&from]));
        }
        // It gets its owners once they are there, and a clone's source need not be there any more.
        for path in [&["metadata", "ownerReferences"], &["spec", "dataSource"], &["spec", "dataSourceRef"]] {
            take(&mut live, path);
        }
        let mut claim = live.clone();
        json_patch::merge(&mut claim, &patch);
        set(&mut claim, &["metadata", "namespace"], to.namespace.as_str());
        set(&mut claim, &["metadata", "name"], to.name.as_str());
        rebinds.push(Rebind { volume, policy, from: (from, live), to: (to, claim) });
    }
    Ok((rebinds, findings))
}

/// Not a copy that an undo drops: it may hold data by then.
pub fn copy_unbound(Item { to, live, patch, .. }: &Item) -> Step {
    let mut object = live.clone();
    json_patch::merge(&mut object, patch);
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"namespace": to.namespace, "name": to.name, "ownerReferences": null}}),
    );
    Step::Create { target: to.clone(), object }
}

/// A StatefulSet that is recreated under its own name is deleted with its pods, by the move or by its undoing, and no
/// rebinding holds its volumes.
pub fn collected_in_place(survey: &Survey) -> Vec<Finding> {
    let owns_claims =
        |set: &Value| deletes_claims_when_deleted(set) && !set.items("/spec/volumeClaimTemplates").is_empty();
    let remade = survey.items.iter().filter(|item| item.apply.recreate);
    let endangered = remade.filter(|item| item.live.iter().chain([&item.planned]).any(owns_claims));
    let finding = |id: ObjectId| {
        let message = format!("{id} must be recreated, and under `whenDeleted: Delete` its claims would go with it");
        let hint = "upgrade to `whenDeleted: Retain` first, and keep that until the release has moved";
        Finding::new(Code::DataDeleted, message, hint).about([id])
    };
    endangered.map(|item| finding(item.id())).collect()
}
