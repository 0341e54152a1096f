//! A plan, for people and for programs.

use anstyle::Style;
use serde_json::{Value, json};

use super::findings::findings;
use super::text::{BOLD, CYAN, GREEN, RED, Text, YELLOW};
use super::{diff, summary};
use crate::base::text::count;
use crate::cluster::Identity;
use crate::object::ObjectId;
use crate::object::secrets::Secrets;
use crate::plan::{Action, Change, Operation, Plan, Severity, Step};

const SCREEN: usize = 30;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Detail {
    Short,
    Diff,
}

pub(super) fn sign(action: Action) -> (Style, char) {
    match action {
        Action::Create => (GREEN, '+'),
        Action::Change => (YELLOW, '~'),
        Action::Recreate => (RED, '±'),
        Action::Delete => (RED, '-'),
        Action::Adopt => (CYAN, '»'),
    }
}

/// As a flag names it: without the release's own namespace.
pub(super) fn name(id: &ObjectId, namespace: &str) -> String {
    match id {
        _ if id.is_crd() => format!("CRD/{}", id.name),
        _ if id.namespace == namespace => format!("{}/{}", id.kind, id.name),
        _ => id.to_string(),
    }
}

pub fn plan_text(plan: &Plan, detail: Detail) -> Text {
    text_with(plan, detail, cluster(&plan.cluster))
}

/// What matters most comes first.
pub(super) fn text_with(plan: &Plan, detail: Detail, cluster: Text) -> Text {
    let (mut text, verdict) = (Text::heading(&plan.title), if plan.is_blocked() { RED.bold() } else { BOLD });
    text.append(cluster);
    text.styled(verdict, tally(plan));
    let weighing =
        |severity| findings(&Vec::from_iter(plan.findings.iter().filter(|it| it.severity == severity).cloned()));
    let mut parts = vec![
        weighing(Severity::Blocker),
        summary::changes(plan),
        summary::chart(plan),
        weighing(Severity::Warning),
        summary::circumstances(plan),
        weighing(Severity::Note),
    ];
    if detail == Detail::Diff {
        parts.extend([summary::upgrade_notes(plan), diff::all(plan)]);
    }
    parts.into_iter().for_each(|part| text.section(part));
    // On a terminal, the start has scrolled away by now.
    if text.len() > SCREEN {
        text.gap();
        text.styled(verdict, tally(plan));
    }
    text
}

pub(super) fn cluster(identity: &Identity) -> Text {
    let server = Secrets::default().hide_text(&identity.server);
    match &identity.context {
        _ if server.is_empty() => Text::default(),
        Some(context) => Text::of(format!("Cluster {context} ({server})")),
        None => Text::of(format!("Cluster {server}")),
    }
}

pub(super) fn tally(plan: &Plan) -> String {
    let preview = &plan.preview;
    let with = |action| preview.changes.iter().filter(|change| change.action == action).count();
    let tallies = [
        (Action::Adopt, "adopt"),
        (Action::Create, "create"),
        (Action::Change, "change"),
        (Action::Recreate, "recreate"),
        (Action::Delete, "delete"),
    ];
    let mut parts: Vec<_> = tallies
        .iter()
        .filter(|(action, _)| with(*action) > 0)
        .map(|(action, verb)| format!("{} to {verb}", with(*action)))
        .collect();
    if parts.is_empty() {
        parts.push(if plan.has_changes() { "no object changes" } else { "no changes" }.into());
    }
    if preview.unchanged > 0 {
        parts.push(format!("{} unchanged", preview.unchanged));
    }
    match plan.findings.iter().filter(|finding| finding.blocks()).count() {
        0 if plan.operation == Operation::Backup => {
            format!("Plan: back up {}.", count(plan.backup_crds.len() + plan.backup_objects.len(), "object"))
        }
        0 => match plan.findings.iter().filter(|it| it.severity != Severity::Note).count() {
            0 => format!("Plan: {}.", parts.join(", ")),
            warnings => format!("Plan: {}. {} to read.", parts.join(", "), count(warnings, "warning")),
        },
        blockers if plan.cluster.server.is_empty() => {
            format!("Plan: {}. {} would stop the upgrade.", parts.join(", "), count(blockers, "blocker"))
        }
        blockers => {
            format!("Plan: {}. Stopped by {}; nothing was changed.", parts.join(", "), count(blockers, "blocker"))
        }
    }
}

pub(super) fn cluster_json(identity: &Identity) -> Value {
    let server = Secrets::default().hide_text(&identity.server);
    if server.is_empty() { Value::Null } else { json!({"context": identity.context, "server": server}) }
}

pub(super) fn change_json(change: &Change) -> Value {
    let schema = change
        .schema
        .iter()
        .map(|it| json!({"version": it.version, "path": it.field(), "effect": it.effect, "detail": it.detail}));
    json!({"object": change.id.to_string(), "group": change.id.group, "action": change.action, "restarts": change.restarts, "fields": change.fields, "schema": schema.collect::<Vec<_>>()})
}

pub(super) fn plan_json(plan: &Plan) -> Value {
    let mut json = json_without_changes(plan);
    json["changes"] = plan.preview.changes.iter().map(|change| change_json(&change)).collect();
    json
}

pub(super) fn json_without_changes(plan: &Plan) -> Value {
    let preview = &plan.preview;
    let hook = |step: &Step| {
        if let Step::Hook(hook) = step {
            Some(json!({"event": hook.event, "object": hook.target.to_string()}))
        } else {
            None
        }
    };
    let release = plan.releases.first().map(
        |planned| json!({"name": planned.release.name, "namespace": planned.release.namespace, "revision": planned.revision}),
    );
    let images = preview.images.iter().map(|it| json!({"object": it.object.to_string(), "container": it.container, "before": it.before, "after": it.after}));
    let defaults = preview.defaults.iter().map(|it| json!({"key": it.path, "before": it.before, "after": it.after}));
    json!({
        "cluster": cluster_json(&plan.cluster), "images": Value::from_iter(images), "defaults": Value::from_iter(defaults),
        "upgrade_notes": preview.upgrade_notes, "keys": preview.keys,
        "operation": plan.operation, "title": plan.title, "release": release, "has_changes": plan.has_changes(),
        "unchanged": preview.unchanged, "values": preview.values,
        "hooks": plan.steps().filter_map(hook).collect::<Vec<_>>(), "crd_policy": preview.crd_policy, "remarks": preview.remarks,
        "irreversible": preview.irreversible, "findings": plan.findings,
    })
}
