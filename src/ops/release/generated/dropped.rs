//! Generated values that the new revision would no longer have anywhere.

use std::collections::BTreeSet;

use serde_json::Value;

use super::objects::{Objects, flag_name};
use super::predecessors::{OldKey, changed_keys, generated_words};
use super::{Field, text};
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::View;
use crate::graph::reads_key;
use crate::helm::Record;
use crate::object::leaves::{Path, Segment};
use crate::object::{Fields, ObjectId};
use crate::ops::release::render::Renderer;
use crate::ops::release::{ReleaseState, comparable};
use crate::plan::{Code, Finding, Severity};

#[derive(Default)]
pub struct Dropped {
    /// The objects in which a value was put back.
    pub kept: BTreeSet<ObjectId>,
    pub findings: Vec<Finding>,
}

pub fn may_be_any(state: &ReleaseState) -> bool {
    state.base().is_some_and(|base| base.manifest().contains("Secret"))
}

/// Whether a value has a generated word that is in none of the new objects.
fn is_lost(value: &str, template: Option<&str>, base: &Record, objects: &Objects) -> bool {
    let is_there = |word: &String| objects.texts().any(|(_, new)| text::holds(&text::layers(new), word));
    !generated_words(value, template, base).iter().all(is_there)
}

/// A certificate can be replaced, and so can the key that belongs to it.
fn is_of_certificate(old: &OldKey) -> bool {
    text::is_certificate(old.value()).is_some()
        && old.secret.entries("/data").any(|(_, value)| text::is_certificate(value.text("")) == Some(true))
}

fn blocker(id: &ObjectId, message: String, state: &ReleaseState) -> Finding {
    let hint = format!(
        "give the old value in the chart's values, or copy it to its new place in the cluster first; --regenerate {} regenerates all of its values",
        flag_name(id, state)
    );
    Finding::new(Code::SecretRegenerated, message, hint)
        .about([id])
        .or_waive("gives up only this", state.release().home())
}

/// `fresh` are the fields that get a generated value for which no live one was found.
pub async fn judge(
    view: &View,
    state: &ReleaseState,
    renderer: &Renderer,
    objects: &mut Objects,
    (fresh, renewed): (&[Field], &[usize]),
) -> Result<Dropped> {
    let (Some(base), mut dropped) = (state.base(), Dropped::default()) else { return Ok(Dropped::default()) };
    let mut lost = changed_keys(objects);
    lost.retain(|old| !is_of_certificate(old) && is_lost(old.value(), old.template, base, objects));
    let mut unreplaced = Vec::new();
    for (at, new) in objects.all.iter().enumerate().filter(|(at, _)| !renewed.contains(at)) {
        let (id, fields) = (ObjectId::of(new), Vec::from_iter(fresh.iter().filter(|field| field.0 == at)));
        let is_own = |old: &&OldKey| objects.previous(&id) == Some(old.secret);
        if fields.is_empty() {
            let own = lost.iter().filter(|_| id.is("", "Secret")).filter(is_own);
            unreplaced.extend(
                own.map(|old| (at, old.key.to_owned(), old.template.is_some_and(|path| path.contains("/charts/")))),
            );
            continue;
        }
        let replaced =
            lost.iter().filter(|old| is_own(old) || (old.leaves(objects) && old.has_same_reader_as(&id, objects)));
        let mut names: Vec<_> = replaced.map(|old| format!("{} of {}", old.key, ObjectId::of(old.secret))).collect();
        let loses_own = |field: &&&Field| {
            !id.is("", "Secret") && objects.live_text(field).is_some_and(|live| is_lost(live, None, base, objects))
        };
        names.extend(fields.iter().find(loses_own).map(|_| "value that it has there".into()));
        if !names.is_empty() {
            let paths = some_of(fields.iter().map(|(_, path)| path), 3);
            dropped.findings.push(blocker(
                &id,
                format!("{id} would get a newly generated {paths} in place of the generated {}", some_of(names, 3)),
                state,
            ));
        }
    }
    objects.read_sources(view, state, unreplaced.iter().map(|(at, ..)| *at)).await?;
    for (at, key, is_guess) in unreplaced {
        let id = ObjectId::of(&objects.all[at]);
        let field = (at, Path(vec![Segment::Key("data".into()), Segment::Key(key.clone())]));
        let readers: Vec<_> =
            objects.all.iter().filter_map(|it| Some((ObjectId::of(it), reads_key(it, &id, &key)?))).collect();
        let new = objects.text(&field).unwrap_or_default();
        let Some(live) = objects.live_text(&field).filter(|live| *live != new).map(Value::from) else { continue };
        let is_credential =
            ["pass", "key", "secret", "token", "cookie", "salt"].iter().any(|word| key.to_lowercase().contains(word));
        let fate = match new.is_empty() {
            true if readers.iter().any(|(_, by_name)| *by_name)
                || is_made_at_install(renderer, state, &id, &key).await =>
            {
                objects.put(&field, live);
                dropped.kept.insert(id);
                continue;
            }
            true => "lose",
            // With other values, the new one is taken for the user's choice.
            false if is_credential && comparable(base.config()) == comparable(renderer.config.clone()) => {
                "have a fixed value in place of"
            }
            false => continue,
        };
        let finding = blocker(
            &id,
            format!(
                "{id} would {fate} the generated {key}, which {} reads",
                some_of(readers.iter().map(|(id, _)| id), 3)
            ),
            state,
        );
        // The record has no subchart's templates, so their fixed values cannot be told from generated ones.
        let finding = if is_guess && !is_credential { finding.at(Severity::Warning).with_hint("") } else { finding };
        if !readers.is_empty() {
            dropped.findings.push(finding);
        }
    }
    Ok(dropped)
}

/// Some charts render a password only under `.Release.IsInstall`, and count on it to stay.
async fn is_made_at_install(renderer: &Renderer, state: &ReleaseState, id: &ObjectId, key: &str) -> bool {
    let rendered = renderer.with(|it| (it.is_upgrade, it.revision) = (false, 1)).await;
    let objects = rendered.and_then(|rendered| Objects::new(&rendered, state, true)).unwrap_or_default();
    objects.all.iter().any(|object| ObjectId::of(object) == *id && !object["data"][key].text("").is_empty())
}
