//! A plan, for people and for programs.

use std::collections::{BTreeMap, HashMap};

use anstyle::Style;
use serde_json::{Value, json};

use super::diff;
use super::text::{BOLD, CYAN, DIM, GREEN, RED, Text, YELLOW};
use crate::base::text::{count, some_of};
use crate::object::ObjectId;
use crate::plan::{Action, Change, Code, Finding, OnFailure, Operation, Plan, Severity, Step};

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
    let mut text = Text::heading(&plan.title);
    for part in [changes(plan, detail), circumstances(plan), findings(&plan.findings)] {
        if !part.is_empty() {
            text.gap();
            text.append(part);
        }
    }
    text.gap();
    text.styled(if plan.is_blocked() { RED.bold() } else { BOLD }, tally(plan));
    text
}

pub(super) fn changes(plan: &Plan, detail: Detail) -> Text {
    let mut text = match detail {
        Detail::Diff => diff::objects(&plan.preview.changes, plan.namespace()),
        Detail::Short => overview(&plan.preview.changes, plan.namespace()),
    };
    if !plan.preview.values.is_empty() && detail == Detail::Diff {
        text.parts([(YELLOW, "  ~ "), (BOLD, "the release's values")]);
        plan.preview.values.iter().for_each(|value| diff::field(&mut text, value));
    } else if !plan.preview.values.is_empty() {
        text.labelled(YELLOW, "  ~ values    ", 14, &some_of(plan.preview.values.iter().map(|value| &value.path), 6));
    }
    text
}

fn overview(changes: &[Change], namespace: &str) -> Text {
    let mut text = Text::default();
    let mut row = |style, label: &str, wanted: &dyn Fn(&Change) -> bool, most: usize| {
        let ids: Vec<_> = changes.iter().filter(|change| wanted(change)).map(|change| &change.id).collect();
        let mut kinds = BTreeMap::<_, usize>::new();
        ids.iter().for_each(|id| *kinds.entry(if id.is_crd() { "CRD" } else { &id.kind }).or_default() += 1);
        let listed = match ids.len() {
            0 => return,
            many if many > most => some_of(kinds.iter().map(|(kind, number)| format!("{number} {kind}")), 30),
            _ => some_of(ids.iter().map(|id| name(id, namespace)), most),
        };
        text.labelled(style, &format!("  {label:12}"), 14, &listed);
    };
    for (action, verb, most) in [
        (Action::Adopt, "adopt", 6),
        (Action::Create, "create", 6),
        (Action::Change, "change", 6),
        (Action::Recreate, "recreate", 20),
        (Action::Delete, "delete", 20),
    ] {
        let (style, mark) = sign(action);
        row(style, &format!("{mark} {verb}"), &|change| change.action == action, most);
    }
    row(CYAN, "↻ restart", &|change| change.restarts, 12);
    text
}

/// All else that the run does, and whether it can be undone.
pub(super) fn circumstances(plan: &Plan) -> Text {
    let (mut text, preview) = (Text::default(), &plan.preview);
    let mut row = |label: &str, content: &str| text.labelled(BOLD, &format!("{label:8}"), 8, content);
    if let Some(choice) = &preview.crd_policy {
        row("CRDs", &format!("policy {}: {}", choice.policy, choice.reason));
    }
    let mut events = Vec::<(&str, Vec<ObjectId>)>::new();
    for hook in plan.steps().filter_map(|step| if let Step::Hook(hook) = step { Some(hook) } else { None }) {
        match events.last_mut().filter(|(event, _)| *event == hook.event) {
            Some((_, ids)) => ids.push(hook.target.id()),
            None => events.push((&hook.event, vec![hook.target.id()])),
        }
    }
    for (event, mut ids) in events {
        ids.sort_by_key(|id| !id.runs_once());
        let shown = ids.iter().filter(|id| id.runs_once()).count().clamp(1, 4);
        row("Hooks", &format!("{event}: {}", some_of(ids.iter().map(|id| name(id, plan.namespace())), shown)));
    }
    preview.remarks.iter().for_each(|remark| row("Also", remark));
    if !plan.backup_crds.is_empty() {
        row(
            "Backup",
            &format!("{}, with all of their objects", count(plan.backup_crds.len(), "CRD"))
                .replace("1 CRD, with all of their", "1 CRD, with all of its"),
        );
    }
    let exceptions = preview.irreversible.join("; ");
    match plan.settings.on_failure {
        OnFailure::GoOn if exceptions.is_empty() => {}
        OnFailure::GoOn => row("Undo", &exceptions),
        OnFailure::Stop => row("Undo", "a failure is not rolled back by itself"),
        _ if exceptions.is_empty() => row("Undo", "a failure is rolled back in full"),
        _ => row("Undo", &format!("a failure is rolled back, except for {exceptions}")),
    }
    text
}

pub(super) fn findings(findings: &[Finding]) -> Text {
    const MOST_OF_A_KIND: usize = 4;
    let mut text = Text::default();
    let (mut seen, mut totals) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    let kind = |finding: &Finding| (finding.code, finding.severity as u8, finding.allowed);
    findings.iter().for_each(|finding| *totals.entry(kind(finding)).or_default() += 1);
    for finding in findings {
        let (style, word) = match finding.severity {
            Severity::Blocker if finding.allowed => (YELLOW.bold(), "allowed"),
            Severity::Blocker => (RED.bold(), "blocker"),
            Severity::Warning => (YELLOW.bold(), "warning"),
            Severity::Note => (CYAN, "note"),
        };
        let (number, all) = (seen.entry(kind(finding)).or_default(), totals[&kind(finding)]);
        *number += 1;
        // Every blocker and every unchecked thing is shown; a long run of other notes is not.
        let most =
            if finding.severity == Severity::Note && finding.code != Code::NotChecked { MOST_OF_A_KIND } else { 50 };
        if *number > most {
            if *number == all {
                text.styled(DIM, format!("  … and {} more like these; -o json has them all", all - most));
            }
            continue;
        }
        text.labelled(style, &format!("{word}[{}] ", finding.code), 2, &finding.message);
        if !finding.hint.is_empty() && !finding.allowed {
            text.labelled(DIM, "  hint: ", 8, &finding.hint);
        }
    }
    text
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
    parts.extend((preview.unchanged > 0).then(|| format!("{} unchanged", preview.unchanged)));
    match plan.findings.iter().filter(|finding| finding.blocks()).count() {
        0 if plan.operation == Operation::Backup => {
            format!("Plan: back up {}.", count(plan.backup_crds.len() + plan.backup_objects.len(), "object"))
        }
        0 => format!("Plan: {}.", parts.join(", ")),
        blockers => {
            format!("Plan: {}. Stopped by {}; nothing was changed.", parts.join(", "), count(blockers, "blocker"))
        }
    }
}

pub(super) fn plan_json(plan: &Plan) -> Value {
    let preview = &plan.preview;
    let change = |change: &Change| {
        let schema = change
            .schema
            .iter()
            .map(|it| json!({"version": it.version, "path": it.field(), "effect": it.effect, "detail": it.detail}));
        json!({"object": change.id.to_string(), "group": change.id.group, "action": change.action, "restarts": change.restarts, "fields": change.fields, "schema": schema.collect::<Vec<_>>()})
    };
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
    json!({
        "operation": plan.operation, "title": plan.title, "release": release, "has_changes": plan.has_changes(),
        "changes": preview.changes.iter().map(change).collect::<Vec<_>>(), "unchanged": preview.unchanged, "values": preview.values,
        "hooks": plan.steps().filter_map(hook).collect::<Vec<_>>(), "crd_policy": preview.crd_policy, "remarks": preview.remarks,
        "irreversible": preview.irreversible, "findings": plan.findings,
    })
}
