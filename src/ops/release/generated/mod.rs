//! Keeps the passwords, keys and certificates that a chart makes up at each render.
//!
//! Each random result is looked for in the rendered objects, and its counterpart at the same place in the live ones. The
//! chart is then rendered again with those, so that all that it derives from them follows. A result that the chart has
//! changed beyond recognition shows only as a field in which two renders differ, and is put back there.

mod draws;
mod dropped;
mod objects;
mod predecessors;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use helmchart::render::{Draw, DrawKind};
use objects::{Objects, is_pod_metadata};
use predecessors::generated_words;
use serde_json::Value;
pub(super) use text::is_certificate;

use super::ReleaseState;
use super::render::{Renderer, Rendering};
use crate::Result;
use crate::base::text::{is_digest, some_of};
use crate::cluster::View;
use crate::graph::{pod_references, reads_key};
use crate::helm::manifest;
use crate::object::leaves::Path;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding};

#[derive(Default)]
pub struct Kept {
    pub findings: Vec<Finding>,
    /// The Secrets that get new generated values in place of their live ones.
    pub regenerated: BTreeSet<ObjectId>,
    /// Under a controller, which keeps nothing: the keys of each Secret that would have been kept.
    pub regenerated_keys: BTreeMap<ObjectId, Vec<String>>,
}

/// A field of a rendered object, by the object's position.
type Field = (usize, Path);

pub(super) async fn keep(view: &View, state: &ReleaseState, rendering: &mut Rendering) -> Result<Kept> {
    let regenerate = rendering.renderer.request.options.regenerate.clone();
    let is_random = rendering.rendered.draws.iter().any(|draw| draw.kind != DrawKind::Now) || !regenerate.is_empty();
    if !is_random && !dropped::may_be_any(state) {
        return Ok(Kept::default());
    }
    let mut first = Objects::new(&rendering.rendered, state, !is_random)?;
    let renewed = first.named(&regenerate, state)?;
    let replayed = draws::replay_live(view, state, &mut first, &renewed, rendering).await?;
    let holders = |objects: &Objects, fields: &[Field]| {
        BTreeSet::from_iter(fields.iter().map(|(at, _)| ObjectId::of(&objects.all[*at])))
    };
    let mut objects = match replayed.kept.is_empty() && replayed.fresh.is_empty() {
        true => first.clone(),
        false => Objects::new(&rendering.rendered, state, false)?.with_sources_of(&first),
    };

    let loose = reach_of(&replayed.loose, &rendering.renderer, &objects, state).await?;
    let (annotations, loose): (Vec<_>, Vec<_>) = loose.into_iter().partition(|((_, path), _)| is_pod_metadata(path));
    objects.read_sources(view, state, loose.iter().map(|((at, _), _)| *at)).await?;
    let (meant, loose): (Vec<_>, Vec<_>) = loose.into_iter().partition(|((at, _), _)| renewed.contains(at));
    let (restored, unknown) = put_back(&mut objects, &loose, &mut rendering.rendered.notes);
    let dropped = dropped::judge(view, state, &rendering.renderer, &mut objects, (&unknown, &renewed)).await?;
    let kept = &(&holders(&first, &replayed.kept) | &holders(&objects, &restored)) | &dropped.kept;

    let may_be_checksum = |((_, path), _): &(Field, String)| {
        (replayed.is_repeated || !restored.is_empty())
            && ["sum", "hash", "sha"].iter().any(|word| path.to_string().to_lowercase().contains(word))
    };
    let checksums = objects.differences(&first).into_iter().chain(annotations.into_iter().filter(may_be_checksum));
    keep_checksums(view, state, &mut objects, checksums.map(|(field, _)| field).collect(), &kept).await?;
    objects.write(&mut rendering.rendered, state)?;

    let fresh = replayed.fresh.into_iter().filter(|field| !restored.contains(field)).chain(unknown);
    let mut regenerated = holders(&objects, &Vec::from_iter(fresh.chain(meant.into_iter().map(|(field, _)| field))));
    regenerated.retain(|id| id.is("", "Secret") && objects.source(id).is_some());
    Ok(Kept {
        findings: note(&kept, state).into_iter().chain(dropped.findings).collect(),
        regenerated,
        ..Kept::default()
    })
}

/// What [`keep`] would save, for a controller that does not.
pub(super) async fn regenerated_keys(view: &View, state: &ReleaseState, rendering: &Rendering) -> Result<Kept> {
    let mut saved = rendering.clone();
    let mut findings = keep(view, state, &mut saved).await?.findings;
    findings.retain(|finding| finding.code != Code::FieldKept);
    let secrets = |rendering: &Rendering| -> Result<BTreeMap<_, _>> {
        let objects = manifest::parse(
            &manifest::with_hooks(&rendering.rendered.manifest, &rendering.rendered.hooks),
            "the rendered chart",
        )?;
        let placed =
            objects.into_iter().filter_map(|it| manifest::place(it, state.release().home(), &state.discovery).ok());
        Ok(placed.filter(|it| it.target.id().is("", "Secret")).map(|it| (it.target.id(), it.object)).collect())
    };
    let saved = secrets(&saved)?;
    let differing = |(id, new): (ObjectId, Value)| {
        let keys = saved
            .get(&id)?
            .entries("/data")
            .filter(|(key, value)| new["data"][key] != **value)
            .map(|(key, _)| key.clone());
        Some((id, keys.collect()))
    };
    Ok(Kept {
        findings,
        regenerated_keys: secrets(rendering)?.into_iter().filter_map(differing).collect(),
        ..Kept::default()
    })
}

/// The fields that some draws reach, each with its text under other results.
async fn reach_of(
    draws: &[Draw],
    renderer: &Renderer,
    objects: &Objects,
    state: &ReleaseState,
) -> Result<Vec<(Field, String)>> {
    if draws.is_empty() {
        return Ok(Vec::new());
    }
    // An offer of another kind holds its place, and is turned down.
    let withdraw = |it: &mut Renderer| {
        it.draws.iter_mut().filter(|draw| draws.contains(draw)).for_each(|draw| draw.kind = DrawKind::Now)
    };
    Ok(objects.differences(&Objects::new(&renderer.with(withdraw).await?, state, false)?))
}

/// Gives each field the live text in place of those parts that differ from its other render. Returns the fields for which that
/// was done, and those for which nothing was found.
fn put_back(objects: &mut Objects, loose: &[(Field, String)], notes: &mut String) -> (Vec<Field>, Vec<Field>) {
    let mut known = BTreeMap::new();
    // An object with a random name is a new one, and what refers to it must follow.
    let names: Vec<_> = objects.all.iter().map(|object| object.name().to_owned()).collect();
    let mut by_worth: Vec<_> = loose.iter().collect();
    by_worth.sort_by_key(|((at, _), _)| objects.all[*at].kind() != "Secret");
    let mut own = Vec::new();
    for (field, other) in by_worth {
        let found =
            objects.text(field).zip(objects.live_text(field)).map(|(new, live)| text::counterparts(new, other, live));
        let mut found = found.unwrap_or_default();
        found
            .iter_mut()
            .filter(|(fresh, _)| text::holds(&names, fresh))
            .for_each(|(fresh, live)| live.clone_from(fresh));
        found.iter().for_each(|(fresh, live)| _ = known.entry(fresh.clone()).or_insert(live.clone()));
        own.push((field, other, found));
    }
    let (mut restored, mut unknown) = (Vec::new(), Vec::new());
    for (field, other, found) in own {
        let Some(new) = objects.text(field) else { continue };
        let (text, is_whole) = text::with_live_parts(new, other, |fresh| found.get(fresh).or(known.get(fresh)));
        let is_changed = text != new;
        if is_changed {
            objects.put(field, text.into());
        }
        if !is_whole {
            unknown.push(field.clone())
        } else if is_changed {
            restored.push(field.clone())
        }
    }
    known.iter().for_each(|(fresh, live)| *notes = notes.replace(fresh, live));
    (restored, unknown)
}

/// Helm's checksum was of a draw that nobody has stored, so no render gives it again. It stays while nothing changes that it may
/// be of: what the pods read, and what holds a kept value.
async fn keep_checksums(
    view: &View,
    state: &ReleaseState,
    objects: &mut Objects,
    mut fields: Vec<Field>,
    kept: &BTreeSet<ObjectId>,
) -> Result<()> {
    fields.retain(|field| is_pod_metadata(&field.1) && objects.text(field).is_some_and(is_digest));
    objects.read_sources(view, state, fields.iter().map(|(at, _)| *at)).await?;
    for field in fields {
        let workload = &objects.all[field.0];
        let needed = pod_references(workload);
        let may_be_summed =
            |id: &ObjectId| needed.contains(id) || reads_key(workload, id, "").is_some() || kept.contains(id);
        let has_changed = |object: &Value| {
            let id = ObjectId::of(object);
            matches!(&*id.kind, "Secret" | "ConfigMap")
                && may_be_summed(&id)
                && objects.previous(&id).is_none_or(|old| old["data"] != object["data"])
        };
        if let Some(live) = objects.live_text(&field).filter(|_| !objects.all.iter().any(has_changed)) {
            objects.put(&field, live.into());
        }
    }
    Ok(())
}

fn note(kept: &BTreeSet<ObjectId>, state: &ReleaseState) -> Option<Finding> {
    let mut ids = Vec::from_iter(kept);
    ids.sort_by_key(|id| id.kind != "Secret");
    let hint = format!("--regenerate {} has the chart generate new values", objects::flag_name(ids.first()?, state));
    let message = format!("what the chart generates keeps its live value in {}", some_of(&ids, 3));
    Some(Finding::new(Code::FieldKept, message, hint).about(ids))
}

/// Whether a Secret's value in a revision has a generated word that `other` lacks.
pub fn has_generated_word_beyond(value: &str, other: &str, record: &crate::helm::Record) -> bool {
    generated_words(value, None, record).iter().any(|word| !text::holds(&text::layers(other), word))
}
