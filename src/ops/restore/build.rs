//! Turns what a backup holds, and what the cluster has, into stages.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::{Facts, RestoreRequest};
use crate::base::text::count;
use crate::cluster::{Identity, Resource, Target};
use crate::crd::Crd;
use crate::crd::impact::{Impact, Judge};
use crate::graph::owners_first;
use crate::object::diff::FieldChange;
use crate::object::{Fields, ObjectId, is_built_in};
use crate::plan::impact::findings_of;
use crate::plan::{Action, Change, Code, Finding, OnFailure, Operation, Phase, Plan, Reversed, Revert, Settings, Step};

pub(super) fn plan(mut facts: Facts, cluster: Identity, backup: &str, request: &RestoreRequest) -> Plan {
    // Undoing would delete what has just come back, and set its finalizers off.
    let settings = Settings { on_failure: OnFailure::GoOn, ..Settings::default() };
    let mut plan = Plan::new(Operation::Restore, format!("Restore {backup}"), cluster, settings);
    plan.findings = std::mem::take(&mut facts.findings);
    let mut builder = Builder { plan, live: &facts.live, overwrite: request.overwrite, differing: 0 };

    let (mut moves, mut crds) = (Vec::new(), Vec::new());
    for saved in &facts.crds {
        let target = Target::crd(saved.name());
        match facts.live.get(&target.id()) {
            Some(live) if live.is_terminating() => {
                let finding = Finding::new(
                    Code::CrdUnusable,
                    format!("CRD {} is being deleted", target.name),
                    "wait until it has gone",
                );
                builder.plan.findings.push(finding.about([&target]));
            }
            Some(live) if request.overwrite => moves.extend(Step::around_older_crd(Crd(saved), Crd(live), None).1),
            Some(live) => builder.fit_to(Crd(live), Crd(saved), &mut facts.objects),
            None => {}
        }
        crds.extend(builder.step(target, saved.clone()));
    }
    builder.plan.stage(Phase::Work, "Move stored objects", moves);
    builder.plan.stage(Phase::Work, "Restore CRDs", crds);

    let saved: BTreeSet<_> = facts.objects.iter().map(|(target, _)| target.id()).filter(ObjectId::holds_data).collect();
    let namespaces: BTreeSet<_> =
        facts.objects.iter().chain(&facts.records).map(|(target, _)| target.namespace.clone()).collect();
    let namespaces =
        namespaces.iter().filter(|name| !name.is_empty()).map(|name| Resource::namespaces().target("", name));
    for target in namespaces
        .filter(|target| !facts.live.contains_key(&target.id()) && !saved.contains(&target.id()))
        .collect::<Vec<_>>()
    {
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": target.name}});
        facts.objects.push((target, object));
    }

    let owners = renewed(&facts, request);
    for generation in owners_first(facts.objects) {
        let steps: Vec<_> = generation.into_iter().filter_map(|(target, saved)| builder.step(target, saved)).collect();
        builder.plan.stages_by_kind("Restore", steps);
    }
    builder.plan.preview.changes.extend(facts.orphans.iter().map(|id| Change::new(id.clone(), Action::Change)));
    let is_needed = !owners.is_empty() && (!builder.plan.stages.is_empty() || !facts.orphans.is_empty());
    builder.plan.stage(Phase::Work, "Reconnect surviving children", is_needed.then_some(Step::Reparent { owners }));
    let records: Vec<_> = facts.records.into_iter().filter_map(|(target, saved)| builder.step(target, saved)).collect();
    builder.plan.stage(Phase::Work, "Restore release records", records);

    let Builder { mut plan, differing, .. } = builder;
    if differing > 0 {
        plan.preview.remarks.push(format!(
            "{} left alone; --overwrite puts back those that differ",
            count(differing, "existing object")
        ));
    }
    plan.preview
        .irreversible
        .push("a restore that fails keeps what it has brought back; running it again finishes it".into());
    plan
}

/// The objects that have, or will have, another uid than in the backup, each with the old one.
pub(super) fn renewed(facts: &Facts, request: &RestoreRequest) -> Vec<(Target, String)> {
    let stays_put = |target: &Target| !request.selection.namespace_map.values().any(|new| *new == target.namespace);
    let is_renewed = |(target, saved): &&(Target, Value)| {
        stays_put(target) && facts.live.get(&target.id()).is_none_or(|live| live.uid() != saved.uid())
    };
    let renewed = facts.objects.iter().filter(is_renewed).filter(|(_, saved)| !saved.uid().is_empty());
    renewed.map(|(target, saved)| (target.clone(), saved.uid().to_owned())).collect()
}

struct Builder<'a> {
    plan: Plan,
    live: &'a HashMap<ObjectId, Value>,
    overwrite: bool,
    /// Objects that exist, and may differ.
    differing: usize,
}

impl Builder<'_> {
    fn step(&mut self, target: Target, saved: Value) -> Option<Step> {
        let (id, preview) = (target.id(), &mut self.plan.preview);
        let Some(live) = self.live.get(&id).filter(|live| !live.is_terminating()) else {
            preview.changes.push(Change::new(id, Action::Create));
            return Some(Step::Create { target, object: saved });
        };
        if !self.overwrite {
            // A restore that was cut short may have made the object, but not yet given it its status.
            if crate::steps::revert::is_half_restored(live, &saved) {
                preview.changes.push(Change::new(id, Action::Change));
                return Some(Step::Create { target, object: saved });
            }
            self.differing += 1;
            preview.unchanged += 1;
            return None;
        }
        let mut change = Change::between(id.clone(), live, &saved);
        // Owners that have been restored have new uids.
        change
            .fields
            .retain(|field| !(field.path.starts_with("metadata.ownerReferences") && field.path.ends_with(".uid")));
        if !is_built_in(&id.group) && !saved["status"].is_null() && live["status"] != saved["status"] {
            change.fields.push(FieldChange {
                path: "status".into(),
                before: live.get("status").cloned(),
                after: saved.get("status").cloned(),
            });
        }
        let same_schemas = !id.is_crd() || live["spec"]["versions"] == saved["spec"]["versions"];
        if change.fields.is_empty() && same_schemas {
            preview.unchanged += 1;
            return None;
        }
        preview.changes.push(change);
        self.plan.secrets.learn_object(live);
        Some(Step::from(Revert { target, before: saved, after: None, reverses: Reversed::Time }))
    }

    /// Checks the objects that are to be created against a live CRD that stays as it is.
    fn fit_to(&mut self, live: Crd, saved: Crd, objects: &mut [(Target, Value)]) {
        let (judge, mut impact) = (Judge::new(None, live), Impact::default());
        let is_its = |target: &Target| {
            live.defines(&target.resource.group, &target.resource.kind) && !self.live.contains_key(&target.id())
        };
        for (target, object) in objects.iter_mut().filter(|(target, _)| is_its(target)) {
            if !live.serves(&target.resource.version) {
                if live.converts_by_webhook() || saved.converts_by_webhook() || !live.serves(live.storage()) {
                    let message = format!(
                        "the live CRD {} no longer serves {}, which the backup holds",
                        live.name(),
                        target.resource.version
                    );
                    self.plan.findings.push(Finding::new(
                        Code::RemovedApi,
                        message,
                        "--overwrite puts the backup's CRD back first",
                    ));
                    return;
                }
                target.resource = live.resource(live.storage());
                object["apiVersion"] = target.resource.api_version().into();
            }
            judge.rendered(object, &mut impact);
        }
        let mut findings = findings_of(live, &impact, "the backup's ");
        for finding in findings.iter_mut().filter(|finding| finding.blocks()) {
            finding.hint = "the CRD has changed since; --overwrite puts the backup's back first".into();
        }
        self.plan.findings.extend(findings);
    }
}
