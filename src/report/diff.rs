//! The fields that change, object by object.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::noise::Noise;
use super::plan::{name, sign};
use super::text::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, Text, YELLOW};
use crate::base::text::{count, shorten, some_of};
use crate::crd::diff::Effect;
use crate::object::Fields;
use crate::object::diff::FieldChange;
use crate::object::secrets::HIDDEN;
use crate::plan::{Action, Change, Changes, Plan};

const LINES_PER_FIELD: usize = 24;
const SCHEMA_LINES: usize = 6;
/// Beyond this many, a terminal is no place to read them.
const OBJECTS: usize = 300;
const INDENT: &str = "      ";

pub fn all(plan: &Plan) -> Text {
    let mut text = objects(&plan.preview.changes, plan.namespace());
    if !plan.preview.values.is_empty() {
        text.parts([(YELLOW, "  ~ "), (BOLD, "the release's values")]);
        plan.preview.values.iter().for_each(|value| field(&mut text, value));
    }
    text
}

fn objects(changes: &Changes, namespace: &str) -> Text {
    let key = |field: &FieldChange| serde_json::json!(field).to_string();
    let is_bookkeeping = |field: &FieldChange| field.path.starts_with("metadata.");
    let mut tally = HashMap::<_, usize>::new();
    let telling = |change: &Change| {
        let mut fields = change.fields.clone();
        fields.retain(|field| Noise::of(change, field).is_none());
        fields
    };
    let bookkeeping = || changes.iter().flat_map(|change| telling(&change)).filter(is_bookkeeping);
    bookkeeping().for_each(|field| *tally.entry(key(&field)).or_default() += 1);
    // What stands in the labels of all of a chart's objects is said once.
    let is_common = |field: &FieldChange| is_bookkeeping(field) && tally[&key(field)] >= 3;

    let (mut only_common, mut first, mut shown) = (Vec::new(), BTreeMap::new(), 0);
    for change in changes.iter() {
        let own: Vec<_> = telling(&change).into_iter().filter(|field| !is_common(field)).collect();
        if own.is_empty() && change.action == Action::Change && !change.id.is_crd() && !change.fields.is_empty() {
            only_common.push(change.id.clone());
            continue;
        }
        shown += 1;
        first.insert((!change.id.is_crd(), change.action, change.id.clone(), shown), (change, own));
        if first.len() > OBJECTS {
            first.pop_last();
        }
    }
    only_common.sort();
    let (mut text, mut said) = (Text::default(), Vec::new());
    for (change, own) in first.values() {
        let (style, mark) = sign(change.action);
        let remark = if change.restarts {
            "  (restarts)".into()
        } else {
            schema_summary(change).map(|it| format!("  ({it})")).unwrap_or_default()
        };
        text.parts([(style, &format!("  {mark} ")), (BOLD, &name(&change.id, namespace)), (CYAN, &remark)]);
        schema(&mut text, change);
        own.iter().for_each(|field| self::field(&mut text, field));
    }
    if shown > OBJECTS {
        text.styled(DIM, format!("  … and {}; -o json has them all", count(shown - OBJECTS, "more object")));
    }
    for common in bookkeeping().filter(|field| is_common(field)) {
        if !said.contains(&common) {
            text.parts([(YELLOW, "  ~ "), (BOLD, &format!("on {}", count(tally[&key(&common)], "object")))]);
            field(&mut text, &common);
            said.push(common);
        }
    }
    let mut noise = BTreeMap::<_, usize>::new();
    changes
        .iter()
        .flat_map(|change| Vec::from_iter(change.fields.iter().filter_map(|field| Noise::of(&change, field))))
        .for_each(|it| *noise.entry(it).or_default() += 1);
    if !noise.is_empty() {
        text.parts([
            (YELLOW, "  ~ "),
            (BOLD, &some_of(noise.iter().map(|(kind, number)| count(*number, kind.noun())), 3)),
        ]);
    }
    if !only_common.is_empty() {
        text.styled(
            DIM,
            format!("    nothing else changes in {}", some_of(only_common.iter().map(|id| name(id, namespace)), 3)),
        );
    }
    text
}

fn schema_summary(change: &Change) -> Option<String> {
    if !change.id.is_crd() || !matches!(change.action, Action::Change | Action::Adopt) {
        return None;
    }
    let with = |effect| change.schema.iter().filter(|it| it.effect == effect).count();
    let tallies = [
        (Effect::FieldAdded, "field", " added"),
        (Effect::FieldRemoved, "field", " removed"),
        (Effect::Breaking, "stricter rule", ""),
        (Effect::Compatible, "other change", ""),
    ];
    let parts: Vec<_> = tallies
        .iter()
        .filter(|it| with(it.0) > 0)
        .map(|(effect, noun, verb)| format!("{}{verb}", count(with(*effect), noun)))
        .collect();
    Some(if parts.is_empty() { "only descriptions and metadata".into() } else { parts.join(", ") })
}

/// Changes to the versions first, then those that may break something.
fn schema(text: &mut Text, change: &Change) {
    let mut lines: Vec<_> = change.schema.iter().collect();
    lines.sort_by_key(|it| (!it.path.is_empty(), !it.is_breaking(), it.path.len()));
    for line in lines.iter().take(SCHEMA_LINES) {
        let (style, mark) = match line.effect {
            Effect::FieldAdded => (GREEN, '+'),
            Effect::FieldRemoved => (RED, '-'),
            Effect::Breaking => (RED, '!'),
            Effect::Compatible => (YELLOW, '~'),
        };
        text.parts([(style, &format!("{INDENT}{mark} ")), (PLAIN, &shorten(&line.to_string(), 160))]);
    }
    if lines.len() > SCHEMA_LINES {
        text.styled(DIM, format!("{INDENT}… and {} more", lines.len() - SCHEMA_LINES));
    }
}

fn field(text: &mut Text, field: &FieldChange) {
    let (style, mark) = match (&field.before, &field.after) {
        (None, _) => (GREEN, '+'),
        (_, None) => (RED, '-'),
        _ => (YELLOW, '~'),
    };
    // A list goes item by item whatever its length, and both sides of a change are in one form.
    let is_long = |it: &Value| !it.items("").is_empty() || (it.is_object() && it.to_string().len() > 60);
    let as_block = [&field.before, &field.after].into_iter().flatten().any(is_long);
    let lead = format!("{INDENT}{mark} ");
    let sides = [&field.before, &field.after].map(|side| side.as_ref().map(|it| spell(it, as_block)));
    let fits = sides.iter().flatten().all(|side| !side.contains('\n'))
        && sides.iter().flatten().map(String::len).sum::<usize>() <= 200;
    match &sides {
        [Some(before), Some(after)] if before == after && before.contains(HIDDEN) => {
            text.parts([(style, &lead), (PLAIN, &field.path), (DIM, ": changed (hidden)")])
        }
        [Some(before), Some(after)] if fits => text.parts([
            (style, &lead),
            (PLAIN, &format!("{}: ", field.path)),
            (RED, before),
            (PLAIN, " → "),
            (GREEN, after),
        ]),
        [Some(only), None] | [None, Some(only)] if fits => {
            text.parts([(style, &lead), (PLAIN, &format!("{}: ", field.path)), (style, only)])
        }
        [before, after] => {
            text.parts([(style, &lead), (PLAIN, &format!("{}:", field.path))]);
            lines(text, before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default());
        }
    }
}

fn spell(value: &Value, as_block: bool) -> String {
    match value {
        _ if as_block => helmchart::yaml::to_string(value),
        // YAML would fold a long line.
        Value::String(text) if text.contains('\n') || text.len() > 60 || text == HIDDEN => text.clone(),
        Value::Object(_) => value.to_string(),
        _ => helmchart::yaml::to_string(value).trim_end_matches('\n').into(),
    }
}

fn lines(text: &mut Text, before: &str, after: &str) {
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(200)).diff_lines(before, after);
    let groups = diff.grouped_ops(1);
    let all: Vec<_> = groups.iter().flatten().flat_map(|operation| diff.iter_changes(operation)).collect();
    // A long line is shown from a little before the first character in which the two sides differ.
    let first = |tag| all.iter().find(|line| line.tag() == tag).map_or("", |line| line.value());
    let alike =
        first(ChangeTag::Delete).chars().zip(first(ChangeTag::Insert).chars()).take_while(|(a, b)| a == b).count();
    let skipped = if alike > 120 { alike - 40 } else { 0 };
    let ends_differ = !before.is_empty() && !after.is_empty() && before.ends_with('\n') != after.ends_with('\n');
    for line in all.iter().take(LINES_PER_FIELD) {
        let (style, mark) = match line.tag() {
            ChangeTag::Delete => (RED, '-'),
            ChangeTag::Insert => (GREEN, '+'),
            ChangeTag::Equal => (DIM, ' '),
        };
        let content = line.value().trim_end_matches('\n');
        let content = match content.char_indices().nth(skipped).filter(|_| skipped > 0) {
            Some((start, _)) => format!("…{}", &content[start..]),
            None => content.to_owned(),
        };
        let end = if ends_differ && line.missing_newline() { "  (no final newline)" } else { "" };
        text.styled(style, format!("{INDENT}    {mark} {}{end}", shorten(&content, 160)));
    }
    if all.len() > LINES_PER_FIELD {
        text.styled(DIM, format!("{INDENT}    … and {}", count(all.len() - LINES_PER_FIELD, "more line")));
    }
}
