//! Follows each random result into the rendered objects, and renders again with what the cluster has in its place.

use std::collections::HashMap;

use helmchart::render::{Draw, DrawKind};

use super::objects::{Objects, is_pod_metadata};
use super::{Field, text};
use crate::Result;
use crate::cluster::View;
use crate::object::{Fields, ObjectId};
use crate::ops::release::ReleaseState;
use crate::ops::release::render::Rendering;

/// Where a draw has gone.
#[derive(Default, Clone)]
struct Trail {
    /// Each with the part of the draw that is there.
    fields: Vec<(Field, usize)>,
    /// It is in a pod template's annotations or labels, or in a Job's name.
    restarts: bool,
}

impl Trail {
    /// The chart has thrown it away, or changed it beyond recognition.
    fn is_hidden(&self) -> bool {
        self.fields.is_empty() && !self.restarts
    }
}

#[derive(Default)]
pub struct Replayed {
    /// The fields in which a draw has its live value now.
    pub kept: Vec<Field>,
    /// Those in which one is new.
    pub fresh: Vec<Field>,
    /// The draws that are neither kept nor meant to be new.
    pub loose: Vec<Draw>,
    /// A template that draws a kept value runs once more, as for a checksum.
    pub is_repeated: bool,
}

/// Puts the new render into `rendering`. The draws that reach the `renewed` objects stay new.
pub async fn replay_live(
    view: &View,
    state: &ReleaseState,
    objects: &mut Objects,
    renewed: &[usize],
    rendering: &mut Rendering,
) -> Result<Replayed> {
    let draws = rendering.rendered.draws.clone();
    let trails = trails(objects, &draws);
    objects.read_sources(view, state, trails.iter().flat_map(|trail| &trail.fields).map(|((at, _), _)| *at)).await?;
    let is_renewed = |trail: &Trail| trail.fields.iter().any(|((at, _), _)| renewed.contains(at));
    let live = draws
        .iter()
        .zip(&trails)
        .map(|(draw, trail)| recall(objects, &draws, draw, trail).filter(|_| !is_renewed(trail)));
    let live = replay(rendering, &draws, &trails, live.collect()).await?;
    let mut replayed = Replayed::default();
    for ((draw, trail), parts) in draws.iter().zip(&trails).zip(&live) {
        let is_kept = rendering.rendered.draws.iter().any(|now| Some(&now.parts) == parts.as_ref());
        let fields = if is_kept { &mut replayed.kept } else { &mut replayed.fresh };
        fields.extend(trail.fields.iter().map(|(field, _)| field.clone()));
        if draw.kind == DrawKind::Random && !is_kept && !is_renewed(trail) {
            replayed.loose.push(draw.clone());
        }
        replayed.is_repeated |= trail.is_hidden()
            && draws.iter().zip(&live).any(|(other, parts)| other.site == draw.site && parts.is_some());
    }
    Ok(replayed)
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

/// The `live` parts of each draw.
type Live = Vec<Option<Vec<String>>>;

fn offers(draws: &[Draw], trails: &[Trail], live: &Live) -> Vec<Draw> {
    let is_seen = |certificate: &String| {
        draws.iter().zip(trails).any(|(draw, trail)| draw.parts[0] == *certificate && !trail.fields.is_empty())
    };
    let mut kept_at = HashMap::<_, Vec<_>>::new();
    draws.iter().zip(live).for_each(|(draw, parts)| kept_at.entry(&draw.site).or_default().extend(parts));
    let mut repeats: HashMap<_, _> = kept_at.iter().map(|(site, kept)| (*site, kept.iter().copied().cycle())).collect();
    let offer = |((draw, trail), parts): ((&Draw, &Trail), &Option<Vec<String>>)| {
        // For a checksum a chart renders its Secret a second time. What is costly to draw gets the same result there.
        let repeated = repeats
            .get_mut(&draw.site)
            .filter(|_| trail.is_hidden() && draw.kind != DrawKind::Random)
            .and_then(Iterator::next);
        let signer = draw.signer.clone().filter(|signer| !trail.is_hidden() && is_seen(signer));
        Draw { parts: parts.as_ref().or(repeated).unwrap_or(&draw.parts).clone(), signer, ..draw.clone() }
    };
    draws.iter().zip(trails).zip(live).map(offer).collect()
}

/// Gives `live` without what had to be withdrawn.
async fn replay(rendering: &mut Rendering, draws: &[Draw], trails: &[Trail], mut live: Live) -> Result<Live> {
    while live.iter().any(Option::is_some) {
        let offers = offers(draws, trails, &live);
        let rendered = rendering.renderer.with(|it| it.draws = offers.clone()).await?;
        // Few charts store a CA's key. Without it the CA can sign nothing new, and has to go as well.
        let is_new = |draw: &Draw| offers.iter().all(|offer| offer.parts != draw.parts);

        let lacks_key = |(draw, parts): (&Draw, &Option<Vec<String>>)| {
            parts.as_ref().is_some_and(|parts| {
                parts.len() == 2
                    && parts[1] == draw.parts[1]
                    && rendered.draws.iter().any(|it| it.signer.as_ref() == Some(&parts[0]) && is_new(it))
            })
        };
        match draws.iter().zip(&live).position(lacks_key) {
            Some(at) => live[at] = None,
            None => {
                // Later renders must give just the same, whoever has signed what.
                rendering.renderer.draws =
                    rendered.draws.iter().map(|draw| Draw { signer: None, ..draw.clone() }).collect();
                rendering.rendered = rendered;
                break;
            }
        }
    }
    Ok(live)
}
