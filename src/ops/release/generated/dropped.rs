//! Generated values that the new revision would no longer have anywhere. The old render's draws are not known, so a value counts
//! as generated if it looks random and comes from neither the old values nor the old templates.

use base64::prelude::*;
use serde_json::Value;

use super::objects::{Objects, flag_name};
use super::{Field, text};
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::View;
use crate::graph::reads_key;
use crate::helm::{Record, is_kept};
use crate::object::leaves::{Path, Segment};
use crate::object::{Fields, ObjectId};
use crate::ops::release::ReleaseState;
use crate::ops::release::render::Renderer;
use crate::plan::{Code, Finding};

#[derive(Default)]
pub struct Dropped {
    /// The fields that were put back.
    pub kept: Vec<(ObjectId, String)>,
    pub findings: Vec<Finding>,
}

pub fn may_be_any(state: &ReleaseState) -> bool {
    state.base().is_some_and(|base| base.manifest().contains("kind: Secret") || base.manifest().contains("\"Secret\""))
}

/// The keys of an old Secret whose generated value is in none of the new objects.
fn lost_keys<'a>(old: &'a Value, base: &Record, objects: &Objects) -> Vec<&'a String> {
    let is_certificate =
        |value: &Value| text::layers(value.text("")).iter().any(|it| it.contains("-----BEGIN CERTIFICATE"));
    let has_certificate = old.entries("/data").any(|(_, value)| is_certificate(value));
    let successor = objects.all.iter().find(|new| objects.previous(&ObjectId::of(new)) == Some(old));
    let is_lost = |(key, value): &(&String, &Value)| {
        let is_its_key = has_certificate && text::layers(value.text("")).iter().any(|it| it.contains("PRIVATE KEY"));
        if is_its_key || successor.is_some_and(|new| new["data"][key] == **value) {
            return false;
        }
        let templates = base.chart().items("/templates").iter().chain(base.chart().items("/files"));
        let templates =
            templates.filter_map(|it| String::from_utf8(BASE64_STANDARD.decode(it.text("/data")).ok()?).ok());
        let given: Vec<_> =
            templates.chain([&base.body["config"], &base.chart()["values"]].map(Value::to_string)).collect();
        let mut words = text::random_words(value.text(""));
        words.retain(|word| !text::holds(&given, word) && !given.iter().any(|it| it.contains(value.text(""))));
        words.iter().any(|word| !objects.texts().any(|(_, new)| text::holds(&text::layers(new), word)))
    };
    old.entries("/data").filter(is_lost).map(|(key, _)| key).collect()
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
    let secrets: Vec<_> = (0..objects.all.len())
        .filter(|at| ObjectId::of(&objects.all[*at]).is("", "Secret") && !renewed.contains(at))
        .collect();
    for at in secrets {
        let id = ObjectId::of(&objects.all[at]);
        let new_keys: Vec<_> = fresh.iter().filter(|field| field.0 == at).map(|(_, path)| path.to_string()).collect();
        let leaving = objects
            .leaving_secrets()
            .map(|(old, _)| old)
            .filter(|old| !new_keys.is_empty() && !is_kept(old) && had_same_reader(old, &id, objects));
        let lost = objects.previous(&id).into_iter().chain(leaving);
        let lost: Vec<_> = lost
            .flat_map(|old| lost_keys(old, base, objects).into_iter().map(|key| (ObjectId::of(old), key.clone())))
            .collect();
        let blocker = |message: String, remedy: &str| {
            let hint = format!("{remedy}; --regenerate {} gives it up", flag_name(&id, state));
            Finding::new(Code::SecretRegenerated, message, hint).about([&id])
        };
        if !new_keys.is_empty() && !lost.is_empty() {
            let old = some_of(
                lost.iter().map(|(holder, key)| if *holder == id { key.clone() } else { format!("{key} of {holder}") }),
                3,
            );
            let message =
                format!("{id} would get a newly generated {}, while the generated {old} is lost", some_of(new_keys, 3));
            dropped.findings.push(blocker(
                message,
                "give the old value in the chart's values, or copy it to its new place in the cluster first",
            ));
            continue;
        }
        // Any other value that takes its place is one that the user has given.
        for (_, key) in
            lost.into_iter().filter(|(_, key)| objects.all[at]["data"][key].text("").is_empty()).collect::<Vec<_>>()
        {
            let field = (at, Path(vec![Segment::Key("data".into()), Segment::Key(key.clone())]));
            let readers: Vec<_> =
                objects.all.iter().filter_map(|it| Some((ObjectId::of(it), reads_key(it, &id, &key)?))).collect();
            objects.read_sources(view, state, std::iter::once(at)).await?;
            let Some(live) = objects.live_text(&field).map(Value::from) else { continue };
            if readers.iter().any(|(_, by_name)| *by_name) || is_made_at_install(renderer, state, &id, &key).await {
                objects.put(&field, live);
                dropped.kept.push(objects.name(&field));
            } else if !readers.is_empty() {
                let message = format!(
                    "{id} would lose the generated {key}, which {} reads",
                    some_of(readers.iter().map(|(id, _)| id), 3)
                );
                dropped.findings.push(blocker(message, "give the old value in the chart's values"));
            }
        }
    }
    Ok(dropped)
}

/// Whether a workload that read the old Secret, under whatever name it has now, may be one that reads the new.
fn had_same_reader(old: &Value, new: &ObjectId, objects: &Objects) -> bool {
    let reads = |workload: &Value, secret: &ObjectId| crate::graph::pod_references(workload).contains(secret);
    let (before, after): (crate::graph::Graph, crate::graph::Graph) =
        (objects.old.iter().map(|(it, _)| it).collect(), objects.all.iter().collect());
    let readers = before.workloads().filter(|(_, workload)| reads(workload, &ObjectId::of(old)));
    readers
        .filter_map(|(id, workload)| after.get(id).or_else(|| before.successor(workload, &after)))
        .any(|now| reads(now, new))
}

/// Some charts render a password only under `.Release.IsInstall`, and count on it to stay.
async fn is_made_at_install(renderer: &Renderer, state: &ReleaseState, id: &ObjectId, key: &str) -> bool {
    let rendered = renderer.with(|it| (it.is_upgrade, it.revision) = (false, 1)).await;
    let objects = rendered.and_then(|rendered| Objects::new(&rendered, state, true)).unwrap_or_default();
    objects.all.iter().any(|object| ObjectId::of(object) == *id && !object["data"][key].text("").is_empty())
}
