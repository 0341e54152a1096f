//! What a move would lose of the objects that the chart renders.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::build::Facts;
use super::inventory::is_data;
use super::relocation::Relocation;
use super::{certificates, volumes};
use crate::base::text::some_of;
use crate::cluster::{Discovery, Target, View};
use crate::graph;
use crate::object::diff::diff;
use crate::object::normalise::normalise;
use crate::object::workload::{pod_template, wants_pods};
use crate::object::{Fields, ObjectId, common_namespace, is_built_in, managed};
use crate::ops::release::Survey;
use crate::plan::{Code, Finding};

pub fn all(survey: &Survey, facts: &Facts, relocation: &Relocation) -> Vec<Finding> {
    let replacements: HashMap<_, _> = facts.pairs.iter().map(|(old, new)| (old.target.id(), new)).collect();
    let mut findings = volumes::collected_in_place(survey);
    findings.extend(
        survey
            .pruned
            .iter()
            .filter(|it| !replacements.contains_key(&it.target.id()))
            .filter_map(|it| no_counterpart(&it.live)),
    );
    for (old, new) in
        facts.pairs.iter().filter(|(old, new)| old.target.id() != new.target.id() && !old.target.id().holds_data())
    {
        let (Some(live), mut manifest) = (survey.live.get(&old.target.id()), new.object.clone()) else { continue };
        normalise(&mut manifest);
        findings.extend(lost_edits(live, &old.object, &manifest));
        if live.kind() == "Secret" {
            let mut result = live.clone();
            json_patch::merge(&mut result, &manifest);
            let stale = certificates::stale_names(&result, relocation);
            findings.extend(stale.map(|names| certificates::finding(&old.target.id(), &names, true)));
        }
    }
    let is_stopped = |id: &ObjectId| facts.controllers.workloads.iter().any(|(target, _)| target.id() == *id);
    for live in survey.left.iter().filter(|it| pod_template(it).is_some() && wants_pods(it) && it.kind() != "Job") {
        let id = ObjectId::of(live);
        if let Some(replacement) = replacements.get(&id).filter(|_| !is_stopped(&id)) {
            let message = format!("{id} stays, and would run beside {}", replacement.target);
            let finding = Finding::new(Code::RequirementUnmet, message, "delete it first").about([id]);
            findings.push(finding.or_waive("lets both run", ""));
        }
    }
    findings
}

/// What belongs to a StatefulSet's claim, or to an object that is recreated under its own name, has no place to move to.
pub async fn collected(
    view: &View,
    discovery: &Discovery,
    survey: &Survey,
    facts: &Facts<'_>,
    moving: &HashSet<ObjectId>,
) -> Vec<Finding> {
    let recreated = survey.items.iter().filter(|it| it.apply.recreate).filter_map(|it| it.live.as_ref());
    let deleted = recreated.filter(|it| is_built_in(it.group())).chain(facts.rebinds.iter().map(|it| &it.from.1));
    let doomed: HashMap<_, _> = deleted.map(|it| (it.uid(), ObjectId::of(it))).collect();
    let Some(namespace) = common_namespace(doomed.values().map(|id| &*id.namespace)) else { return Vec::new() };
    let is_lost = |child: &Value| {
        let is_remade = child.owners().iter().any(|owner| owner["controller"] == true);
        let may_hold_data = child.kind() == "ConfigMap" || !is_built_in(child.group());
        (matches!(child.kind(), "Secret" | "VolumeSnapshot") || (may_hold_data && !is_remade))
            && !child.owners().is_empty()
            && child.owners().iter().all(|owner| doomed.contains_key(owner.text("/uid")))
            && !moving.contains(&ObjectId::of(child))
    };
    let children = graph::children(view, discovery, namespace, is_lost).await;
    let finding = |(target, child): &(Target, Value)| {
        let owner = &doomed[child.owners()[0].text("/uid")];
        let message = format!("{owner} is recreated, and the garbage collector would delete {target} with it");
        Finding::new(Code::DataDeleted, message, format!("remove the ownerReferences of {target}"))
            .about([target])
            .or_waive("deletes it", "")
    };
    let unknown = children.unlisted_kinds().map(|why| Finding::not_checked("what the recreated objects own", why));
    children.found.iter().map(finding).chain(unknown).collect()
}

fn no_counterpart(live: &Value) -> Option<Finding> {
    let id = ObjectId::of(live);
    let holds_data =
        id.is("", "Secret") || !is_built_in(&id.group) || !live.items("/spec/volumeClaimTemplates").is_empty();
    let message = format!("the new chart has no counterpart of {id}, so its data would not move");
    let hint = "move with the chart and values that it has, and upgrade afterwards";
    holds_data.then(|| Finding::new(Code::DataDeleted, message, hint).about([id]))
}

fn lost_edits(live: &Value, old: &Value, manifest: &Value) -> Option<Finding> {
    let (mut theirs, replicas) = (managed::written_by_others(live), live.at("/spec/replicas"));
    // Scaling to zero leaves the field with no manager.
    if replicas != old.at("/spec/replicas") && old.at("/spec/replicas").is_number() {
        theirs["spec"]["replicas"] = replicas.clone();
    }
    let (id, mut edits) = (ObjectId::of(live), diff(&theirs, manifest));
    let is_copied = is_data(live) || !is_built_in(&id.group);
    let is_lost = |path: &str| path.starts_with("data") || (path.starts_with("spec") && !path.contains("restartedAt"));
    edits.retain(|edit| edit.before.is_some() && is_lost(&edit.path) && (edit.after.is_some() || !is_copied));
    edits.retain(|edit| !(edit.path == "spec.replicas" && edit.after.is_none()));
    let message =
        format!("an edit of {id} in the cluster does not move: {}", some_of(edits.iter().map(|edit| &edit.path), 3));
    (!edits.is_empty())
        .then(|| Finding::new(Code::Drift, message, "to keep it, put it into the release's values").about([id]))
}
