//! Keeps the passwords, keys and certificates that a chart makes up at each render.
//!
//! Each random result is looked for in the rendered objects, and its counterpart at the same place in the live ones. The
//! chart is then rendered again with those, so that all that it derives from them follows. A result that the chart has
//! changed beyond recognition shows only as a field in which two renders differ, and is put back there.

mod dropped;
mod objects;
mod predecessors;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use helmchart::render::{Draw, DrawKind, Rendered};
use objects::{Objects, is_pod_metadata};
pub(super) use predecessors::generated_words;
use serde_json::Value;

use super::ReleaseState;
use super::render::{Renderer, Rendering};
use crate::Result;
use crate::base::text::some_of;
use crate::cluster::View;
use crate::graph::{pod_references, reads_key};
use crate::object::leaves::Path;
use crate::object::{Fields, ObjectId};
use crate::plan::{Code, Finding};

#[derive(Default)]
pub struct Kept {
    pub findings: Vec<Finding>,
    /// The Secrets that get new generated values in place of their live ones.
    pub redrawn: Vec<ObjectId>,
}

/// A field of a rendered object, by the object's position.
type Field = (usize, Path);

/// Where a draw has gone.
#[derive(Default, Clone)]
struct Trail {
    /// Each with the part of the draw that is there.
    fields: Vec<(Field, usize)>,
    /// It is in a pod template's annotations or labels, or in a Job's name.
    restarts: bool,
}

pub(super) async fn keep(view: &View, state: &ReleaseState, rendering: &mut Rendering) -> Result<Kept> {
    let draws = rendering.rendered.draws.clone();
    let is_random = draws.iter().any(|draw| draw.kind != DrawKind::Now)
        || !rendering.renderer.request.options.regenerate.is_empty();
    if !is_random && !dropped::may_be_any(state) {
        return Ok(Kept::default());
    }
    let mut first = Objects::new(&rendering.rendered, state, !is_random)?;
    let renewed = first.named(&rendering.renderer.request.options.regenerate, state)?;
    let trails = trails(&first, &draws);
    first.read_sources(view, state, trails.iter().flat_map(|trail| &trail.fields).map(|((at, _), _)| *at)).await?;

    let is_renewed = |trail: &Trail| trail.fields.iter().any(|((at, _), _)| renewed.contains(at));
    let live: Vec<_> = draws
        .iter()
        .zip(&trails)
        .map(|(draw, trail)| recall(&first, &draws, draw, trail).filter(|_| !is_renewed(trail)))
        .collect();
    let offers = replay(rendering, &draws, &trails, live).await?;
    let is_kept = |at: usize| {
        offers[at].parts != draws[at].parts && rendering.rendered.draws.iter().any(|it| it.parts == offers[at].parts)
    };
    let fields = |wanted: bool| {
        (0..draws.len())
            .filter(move |at| is_kept(*at) == wanted)
            .flat_map(|at| &trails[at].fields)
            .map(|(field, _)| field)
    };
    let (kept, mut fresh): (Vec<_>, Vec<_>) =
        (fields(true).map(|field| first.name(field)).collect(), fields(false).map(|field| first.name(field)).collect());

    // Those that are neither kept nor meant to be new are drawn once more, to see where they go.
    let is_loose = |at: usize| {
        draws[at].kind == DrawKind::Random && offers[at].parts == draws[at].parts && !is_renewed(&trails[at])
    };
    let loose: Vec<_> = (0..draws.len()).filter(|at| is_loose(*at)).map(|at| &draws[at]).collect();
    let mut objects = if offers == draws {
        first.clone()
    } else {
        Objects::new(&rendering.rendered, state, false)?.with_sources_of(&first)
    };
    let mut loose = match loose.is_empty() {
        true => Vec::new(),
        false => objects.differences(&Objects::new(&redraw(&rendering.renderer, &loose).await?, state, false)?),
    };
    objects.read_sources(view, state, loose.iter().map(|((at, _), _)| *at)).await?;
    let (annotations, own): (Vec<_>, Vec<_>) = loose.drain(..).partition(|((_, path), _)| is_pod_metadata(path));
    let (own, meant): (Vec<_>, Vec<_>) = own.into_iter().partition(|((at, _), _)| !renewed.contains(at));
    let (mended, unknown) = put_back(&mut objects, &own, &mut rendering.rendered.notes);
    fresh.extend(unknown.iter().chain(meant.iter().map(|(field, _)| field)).map(|field| objects.name(field)));
    let mut kept: Vec<_> = kept.into_iter().chain(mended.iter().map(|field| objects.name(field))).collect();
    fresh.retain(|field| !kept.contains(field));

    let dropped = dropped::judge(view, state, &rendering.renderer, &mut objects, (&unknown, &renewed)).await?;
    kept.extend(dropped.kept);
    let mut checksums = objects.differences(&first);
    checksums.extend(annotations.into_iter().filter(|_| !mended.is_empty()));
    keep_checksums(view, state, &mut objects, checksums.into_iter().map(|(field, _)| field).collect(), &kept).await?;
    objects.write(&mut rendering.rendered, state)?;

    let is_replaced = |id: &ObjectId| id.is("", "Secret") && objects.source(id).is_some();
    let redrawn = BTreeSet::from_iter(fresh.into_iter().map(|(id, _)| id).filter(is_replaced));
    Ok(Kept {
        findings: note(&kept, state).into_iter().chain(dropped.findings).collect(),
        redrawn: redrawn.into_iter().collect(),
    })
}

fn trails(objects: &Objects, draws: &[Draw]) -> Vec<Trail> {
    let mut trails = vec![Trail::default(); draws.len()];
    for ((at, path), text) in objects.texts() {
        let layers = text::layers(text);
        for (draw, trail) in draws.iter().zip(&mut trails).filter(|(draw, _)| draw.kind != DrawKind::Now) {
            for part in (0..draw.parts.len()).filter(|part| text::holds(&layers, &draw.parts[*part])) {
                match is_pod_metadata(&path) {
                    true => trail.restarts = true,
                    false => trail.fields.push(((at, path.clone()), part)),
                }
            }
        }
    }
    // A Job with a random name is meant to run again, and whatever names it must follow.
    let names: Vec<_> =
        objects.all.iter().filter(|it| ObjectId::of(it).runs_once()).map(|it| it.name().to_owned()).collect();
    for (_, trail) in
        draws.iter().zip(&mut trails).filter(|(draw, _)| draw.parts.iter().any(|part| text::holds(&names, part)))
    {
        *trail = Trail { fields: Vec::new(), restarts: true };
    }
    // A Secret's word counts for more than that of a copy.
    trails.iter_mut().for_each(|trail| trail.fields.sort_by_key(|((at, _), _)| objects.all[*at].kind() != "Secret"));
    trails
}

/// The draw as the cluster has it, if each part of it that the chart uses is there.
fn recall(objects: &Objects, all: &[Draw], draw: &Draw, trail: &Trail) -> Option<Vec<String>> {
    let others: Vec<_> =
        all.iter().filter(|it| it.kind != DrawKind::Now).flat_map(|it| &it.parts).map(String::as_str).collect();
    let part = |(number, fresh): (usize, &String)| {
        let mut fields = trail.fields.iter().filter(|(_, part)| *part == number).map(|(field, _)| field).peekable();
        if fields.peek().is_none() {
            return Some(fresh.clone());
        }
        fields
            .filter_map(|field| text::counterpart(objects.text(field)?, fresh, &others, objects.live_text(field)?))
            .find(|live| live != fresh)
    };
    draw.parts.iter().enumerate().map(part).collect::<Option<Vec<_>>>().filter(|parts| *parts != draw.parts)
}

/// Renders again with the `live` parts of each draw, and gives what was offered for each.
async fn replay(
    rendering: &mut Rendering,
    draws: &[Draw],
    trails: &[Trail],
    mut live: Vec<Option<Vec<String>>>,
) -> Result<Vec<Draw>> {
    let is_seen = |parts: &[String]| {
        draws.iter().zip(trails).any(|(draw, trail)| draw.parts[..1] == *parts && !trail.fields.is_empty())
    };
    loop {
        let mut offers = draws.to_vec();
        let mut kept_at = HashMap::<_, Vec<_>>::new();
        draws.iter().zip(&live).for_each(|(draw, parts)| kept_at.entry(&draw.site).or_default().extend(parts));
        let mut repeats = HashMap::<_, usize>::new();
        for ((offer, trail), (draw, parts)) in offers.iter_mut().zip(trails).zip(draws.iter().zip(&live)) {
            let is_hidden = trail.fields.is_empty() && !trail.restarts;
            // For a checksum a chart renders its Secret a second time, and so draws a second time.
            let original = kept_at.get(&draw.site).filter(|kept| is_hidden && !kept.is_empty()).map(|kept| {
                let repeat = repeats.entry(&draw.site).or_default();
                *repeat += 1;
                kept[(*repeat - 1) % kept.len()]
            });
            offer.parts = parts.as_ref().or(original).unwrap_or(&draw.parts).clone();
            offer.signer.take_if(|signer| is_hidden || !is_seen(std::slice::from_ref(signer)));
        }
        if offers.iter().zip(draws).all(|(offer, draw)| offer.parts == draw.parts) && rendering.rendered.draws == draws
        {
            return Ok(draws.to_vec());
        }
        let rendered = rendering.renderer.with(|it| it.draws = offers.clone()).await?;
        // Few charts store a CA's key. Without it the CA can sign nothing new, and has to go as well.
        let signs_anew = |certificate: &String| {
            rendered.draws.iter().any(|it| {
                it.signer.as_ref() == Some(certificate)
                    && offers
                        .iter()
                        .all(|offer| offer.parts != it.parts || draws.contains(offer) && offer.signer.is_some())
            })
        };
        let lacks_key = |at: &usize| {
            live[*at]
                .as_ref()
                .is_some_and(|parts| parts.len() == 2 && parts[1] == draws[*at].parts[1] && signs_anew(&parts[0]))
        };
        match (0..draws.len()).find(lacks_key) {
            Some(at) => live[at] = None,
            None => {
                rendering.renderer.draws.clone_from(&rendered.draws);
                rendering.rendered = rendered;
                return Ok(offers);
            }
        }
    }
}

/// Renders again, with other results for just these draws.
async fn redraw(renderer: &Renderer, loose: &[&Draw]) -> Result<Rendered> {
    // An offer of another kind holds its place, and is turned down.
    let withdraw = |it: &mut Renderer| {
        it.draws.iter_mut().filter(|draw| loose.contains(&&**draw)).for_each(|draw| draw.kind = DrawKind::Now)
    };
    renderer.with(withdraw).await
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
    let (mut mended, mut unknown) = (Vec::new(), Vec::new());
    for (field, other, found) in own {
        let Some(new) = objects.text(field) else { continue };
        let (text, is_whole) = text::mended(new, other, |fresh| found.get(fresh).or(known.get(fresh)));
        let is_changed = text != new;
        if is_changed {
            objects.put(field, text.into());
        }
        if !is_whole {
            unknown.push(field.clone())
        } else if is_changed {
            mended.push(field.clone())
        }
    }
    known.iter().for_each(|(fresh, live)| *notes = notes.replace(fresh, live));
    (mended, unknown)
}

/// Helm's checksum was of a draw that nobody has stored, so no render gives it again. It stays while nothing changes that it may
/// be of: what the pods read, and what holds a kept value.
async fn keep_checksums(
    view: &View,
    state: &ReleaseState,
    objects: &mut Objects,
    mut fields: Vec<Field>,
    kept: &[(ObjectId, String)],
) -> Result<()> {
    let is_digest = |text: &str| text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    fields.retain(|field| is_pod_metadata(&field.1) && objects.text(field).is_some_and(is_digest));
    objects.read_sources(view, state, fields.iter().map(|(at, _)| *at)).await?;
    for field in fields {
        let workload = &objects.all[field.0];
        let needed = pod_references(workload);
        let may_be_summed = |id: &ObjectId| {
            needed.contains(id) || reads_key(workload, id, "").is_some() || kept.iter().any(|(holder, _)| holder == id)
        };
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

fn note(kept: &[(ObjectId, String)], state: &ReleaseState) -> Option<Finding> {
    let mut ids = Vec::from_iter(BTreeSet::from_iter(kept.iter().map(|(id, _)| id)));
    ids.sort_by_key(|id| id.kind != "Secret");
    let hint = format!("--regenerate {} has the chart draw its values anew", objects::flag_name(ids.first()?, state));
    let message = format!("what the chart generates keeps its live value in {}", some_of(&ids, 3));
    Some(Finding::new(Code::FieldKept, message, hint).about(ids))
}
