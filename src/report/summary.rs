//! The first screen of a plan: what goes, what restarts, and what the chart changes of its own accord.

use std::collections::BTreeMap;

use serde_json::Value;

use super::noise::is_only_noise;
use super::plan::{name, sign};
use super::text::{BOLD, CYAN, DIM, Text, YELLOW};
use crate::base::text::{count, shorten, some_of};
use crate::object::ObjectId;
use crate::object::diff::{FieldChange, diff};
use crate::plan::{Action, Change, ImageChange, OnFailure, Plan, Step};

const MOST_IMAGES: usize = 8;
const MOST_DEFAULTS: usize = 6;
const MOST_NOTES: usize = 5;
const NOTE_LINES: usize = 30;

pub(super) fn changes(plan: &Plan) -> Text {
    let (mut text, preview) = (Text::default(), &plan.preview);
    let row = |text: &mut Text, style, label: &str, wanted: &dyn Fn(&Change) -> bool, most: usize| {
        let (mut ids, mut kinds) = (Vec::new(), BTreeMap::<String, usize>::new());
        for change in preview.changes.iter().filter(|change| wanted(change)) {
            *kinds.entry(if change.id.is_crd() { "CRD".into() } else { change.id.kind.clone() }).or_default() += 1;
            if ids.len() <= most {
                ids.push(change.id.clone());
            }
        }
        let listed = match ids.len() {
            0 => return,
            many if many > most => some_of(kinds.iter().map(|(kind, number)| format!("{number} {kind}")), 30),
            _ => some_of(ids.iter().map(|id| name(id, plan.namespace())), most),
        };
        text.labelled(style, &format!("  {label:12}"), 14, &listed);
    };
    let of = |text: &mut Text, action, verb: &str, most| {
        let (style, mark) = sign(action);
        row(text, style, &format!("{mark} {verb}"), &|change| change.action == action && !is_only_noise(change), most);
    };
    of(&mut text, Action::Delete, "delete", 20);
    of(&mut text, Action::Recreate, "recreate", 20);
    row(&mut text, CYAN, "↻ restart", &|change| change.restarts, 12);
    rows(&mut text, (CYAN, "  ↻ image     "), images(&preview.images, plan.namespace()), MOST_IMAGES);
    of(&mut text, Action::Adopt, "adopt", 6);
    of(&mut text, Action::Create, "create", 6);
    of(&mut text, Action::Change, "change", 6);
    let quiet = preview.changes.iter().filter(|change| is_only_noise(change)).count();
    if quiet > 0 {
        text.labelled(
            DIM,
            "  ~ minor     ",
            14,
            &format!("{} with only version labels, checksums or dashboards", count(quiet, "object")),
        );
    }
    if !preview.values.is_empty() {
        text.labelled(YELLOW, "  ~ values    ", 14, &some_of(preview.values.iter().map(|value| &value.path), 6));
    }
    text
}

/// Lines under one label.
fn rows(text: &mut Text, (style, label): (anstyle::Style, &str), mut lines: Vec<String>, most: usize) {
    if lines.len() > most {
        let more = lines.split_off(most - 1).len();
        lines.push(format!("… and {more} more; -o json has them all"));
    }
    if !lines.is_empty() {
        text.labelled(style, label, label.chars().count(), &lines.join("\n"));
    }
}

/// One line for each step from one image to another.
fn images(changes: &[ImageChange], namespace: &str) -> Vec<String> {
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|it| (it.before.is_none() || it.after.is_none(), &it.before, &it.after));
    let short = |image: &str| match image.split_once("@sha256:") {
        Some((named, digest)) => format!("{named}@{}", shorten(digest, 8)),
        None => image.to_owned(),
    };
    let line = |alike: &[&ImageChange]| {
        let step = match [&alike[0].before, &alike[0].after].map(|image| image.as_deref().map(short)) {
            [Some(before), Some(after)] => {
                let repository =
                    before.rsplit_once(':').map(|(repository, _)| format!("{repository}:")).unwrap_or_default();
                format!("{before} → {}", after.strip_prefix(&repository).unwrap_or(&after))
            }
            [None, Some(after)] => format!("{after}, new"),
            [before, None] => format!("{}, no longer", before.unwrap_or_default()),
        };
        let mut objects = Vec::from_iter(alike.iter().map(|it| &it.object));
        objects.dedup();
        format!("{step} in {}", some_of(objects.iter().map(|id| name(id, namespace)), 1))
    };
    changes.chunk_by(|a, b| (&a.before, &a.after) == (&b.before, &b.after)).map(line).collect()
}

/// The changed defaults, and the start of each upgrade note.
pub(super) fn chart(plan: &Plan) -> Text {
    let (mut text, preview) = (Text::default(), &plan.preview);
    let side = |value: &Option<Value>| value.as_ref().map_or("unset".into(), |it| shorten(&it.to_string(), 50));
    let is_shown_as_image = |it: &&FieldChange| {
        let holds = |image: &Option<String>, value: &Option<Value>| {
            image.as_ref().zip(value.as_ref().and_then(Value::as_str)).is_some_and(|(image, part)| image.contains(part))
        };
        preview.images.iter().any(|image| holds(&image.before, &it.before) && holds(&image.after, &it.after))
    };
    let defaults = preview.defaults.iter().filter(|it| !is_shown_as_image(it));
    let line = |it: &FieldChange| {
        // Two long lists would look alike as far as they are shown.
        let inner =
            it.before.as_ref().zip(it.after.as_ref()).map(|(before, after)| diff(before, after)).unwrap_or_default();
        let first = inner.first().unwrap_or(it);
        let more = if inner.len() > 1 { format!(", and {} more", inner.len() - 1) } else { String::new() };
        format!(
            "{}{}: {} → {}{more}",
            it.path,
            inner.first().map_or("", |it| &it.path),
            side(&first.before),
            side(&first.after)
        )
    };
    rows(&mut text, (BOLD, "Defaults  "), defaults.map(line).collect(), MOST_DEFAULTS);
    let notes = preview.upgrade_notes.iter().map(|note| {
        let prose = note
            .text
            .lines()
            .map(|line| line.trim_start_matches(['>', '*', '-', '#', ' ']).trim())
            .filter(|it| !it.is_empty() && !it.starts_with(['[', '`']) && !it.contains("](#"));
        format!(
            "{}, {}: {}",
            note.file,
            note.title,
            shorten(&prose.take(4).collect::<Vec<_>>().join(" ").replace("**", ""), 160)
        )
    });
    rows(&mut text, (BOLD, "Read      "), notes.collect(), MOST_NOTES);
    text
}

pub(super) fn upgrade_notes(plan: &Plan) -> Text {
    let mut text = Text::default();
    for note in &plan.preview.upgrade_notes {
        text.gap();
        text.styled(BOLD, format!("The chart's {} on {}", note.file, note.title));
        let lines: Vec<_> = note.text.lines().filter(|line| !line.trim().is_empty()).collect();
        lines.iter().take(NOTE_LINES).for_each(|line| text.line(format!("  {line}")));
        if lines.len() > NOTE_LINES {
            text.styled(DIM, format!("  … and {}", count(lines.len() - NOTE_LINES, "more line")));
        }
    }
    text
}

/// All else that the run does, and whether it can be undone.
pub(super) fn circumstances(plan: &Plan) -> Text {
    let (mut text, preview) = (Text::default(), &plan.preview);
    if let Some(choice) = &preview.crd_policy {
        text.row("CRDs", &format!("policy {}: {}", choice.policy, choice.reason));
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
        text.row("Hooks", &format!("{event}: {}", some_of(ids.iter().map(|id| name(id, plan.namespace())), shown)));
    }
    preview.remarks.iter().for_each(|remark| text.row("Also", remark));
    if plan.cluster.server.is_empty() {
        let mut fates = BTreeMap::<_, usize>::new();
        preview.keys.iter().for_each(|it| *fates.entry(it.fate).or_default() += 1);
        if !fates.is_empty() {
            text.row("Keys", &some_of(fates.iter().map(|(fate, number)| format!("{number} {fate}")), 9));
        }
        return text;
    }
    if !plan.backup_crds.is_empty() {
        text.row(
            "Backup",
            &format!("{}, with all of their objects", count(plan.backup_crds.len(), "CRD"))
                .replace("1 CRD, with all of their", "1 CRD, with all of its"),
        );
    }
    let exceptions = preview.irreversible.join("; ");
    match plan.settings.on_failure {
        OnFailure::GoOn if exceptions.is_empty() => {}
        OnFailure::GoOn => text.row("Undo", &exceptions),
        OnFailure::Stop => text.row("Undo", "a failure is not rolled back by itself"),
        _ if exceptions.is_empty() => text.row("Undo", "a failure is rolled back in full"),
        _ => text.row("Undo", &format!("a failure is rolled back, except for {exceptions}")),
    }
    text
}
