//! The claims of a release that moves, and the volumes that go with them.

use serde_json::{Value, json};

use crate::Result;
use crate::cluster::{Listing, Resource, Target, View};
use crate::helm::Release;
use crate::helm::manifest::Placed;
use crate::object::workload::claim_ordinal;
use crate::object::{Fields, ObjectId, set, take};
use crate::ops::release::Survey;
use crate::plan::{Code, Finding, Rebind};

/// A rebinding for each bound claim, rendered or made by a StatefulSet, whose address changes.
pub async fn find(view: &View, pairs: &[(Placed, Placed)], to: &Release) -> Result<(Vec<Rebind>, Vec<Finding>)> {
    let (claims, mut moves) = (Resource::claims(), Vec::<(Value, Target, Value)>::new());
    for (old, new) in pairs.iter().filter(|(old, new)| old.target != new.target) {
        if old.target.resource == claims {
            let marks = to.marks();
            moves.extend(view.get(&old.target).await?.map(|live| (live, new.target.clone(), marks)));
        }
        let is_kept = |template: &&Value| {
            new.object.items("/spec/volumeClaimTemplates").iter().any(|other| other.name() == template.name())
        };
        for template in old
            .object
            .items("/spec/volumeClaimTemplates")
            .iter()
            .filter(|_| old.target.id().is("apps", "StatefulSet"))
            .filter(is_kept)
        {
            for live in view.list(&Listing::of(&claims).within(&old.target.namespace)).await? {
                if let Some(ordinal) = claim_ordinal(&old.object, template, &live) {
                    let target = claims
                        .target(&new.target.namespace, &format!("{}-{}-{ordinal}", template.name(), new.target.name));
                    moves.push((
                        live,
                        target,
                        json!({"metadata": {"labels": new.object.at("/spec/selector/matchLabels")}}),
                    ));
                }
            }
        }
    }
    let (mut rebinds, mut findings) = (Vec::new(), Vec::new());
    let volumes = Resource::volumes();
    for (mut live, target, patch) in moves.into_iter().filter(|(live, ..)| live["status"]["phase"] == "Bound") {
        let volume = volumes.target("", live.text("/spec/volumeName"));
        let Some(policy) = view.get(&volume).await?.map(|it| it.text("/spec/persistentVolumeReclaimPolicy").to_owned())
        else {
            continue;
        };
        if view.get(&target).await?.is_some() {
            let message = format!("{target} exists, and is needed for the volume of {}", ObjectId::of(&live));
            findings.push(
                Finding::new(Code::Rejected, message, "delete it if its data is not needed, or choose another name")
                    .about([&target]),
            );
        }
        // A StatefulSet sets these again by its retention policy, and a clone's source need not be there any more.
        for path in [&["metadata", "ownerReferences"], &["spec", "dataSource"], &["spec", "dataSourceRef"]] {
            take(&mut live, path);
        }
        let mut claim = live.clone();
        json_patch::merge(&mut claim, &patch);
        set(&mut claim, &["metadata", "namespace"], target.namespace.as_str());
        set(&mut claim, &["metadata", "name"], target.name.as_str());
        rebinds.push(Rebind { volume, policy, from: (claims.target_of(&live), live), to: (target, claim) });
    }
    Ok((rebinds, findings))
}

/// A StatefulSet that is recreated under its own name is deleted with its pods, by the move or by its undoing, and no
/// rebinding holds its volumes.
pub fn collected_in_place(survey: &Survey) -> Vec<Finding> {
    let owns_claims = |set: &Value| {
        set.text("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete"
            && !set.items("/spec/volumeClaimTemplates").is_empty()
    };
    let remade = survey.items.iter().filter(|item| item.apply.recreate);
    let endangered = remade.filter(|item| item.live.iter().chain([&item.planned]).any(owns_claims));
    let finding = |id: ObjectId| {
        let message = format!("{id} must be recreated, and under `whenDeleted: Delete` its claims would go with it");
        let hint = "upgrade to `whenDeleted: Retain` first, and keep that until the release has moved";
        Finding::new(Code::DataDeleted, message, hint).about([id])
    };
    endangered.map(|item| finding(item.id())).collect()
}
