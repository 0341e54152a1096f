//! What undoing leaves as it is, because others have come to need it since the run began.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::base::text::some_of;
use crate::cluster::{Discovery, Target, View};
use crate::crd::Crd;
use crate::crd::diff::diff;
use crate::graph::{self, Doomed, Graph, Interest, can_be_needed};
use crate::object::{Fields, ObjectId, split_api_version};
use crate::plan::{AdoptStep, Code, Finding, Step};
use crate::steps::undo::{Past, SideEffects};

/// Adds them to `side_effects`.
pub async fn observe(view: &View, discovery: &Discovery, past: &Past<'_>, side_effects: &mut SideEffects) {
    let (crds, objects, owners) =
        futures::join!(crds(view, past), objects(view, discovery, past), owners(view, discovery, past));
    for (id, finding) in [crds, objects, owners].concat() {
        side_effects.spared.extend(id);
        side_effects.findings.push(finding);
    }
}

type Spared = Vec<(Option<ObjectId>, Finding)>;

fn stay(ids: impl IntoIterator<Item = ObjectId>, why: &str) -> Spared {
    let finding = |id: &ObjectId| {
        Finding::new(Code::ObjectKept, format!("{id} stays: {why}"), "delete it by hand if it is not needed")
            .about([id])
    };
    ids.into_iter().map(|id| (Some(id.clone()), finding(&id))).collect()
}

/// What the run has made that is known to own claims, if those cannot be found and detached.
async fn owners(view: &View, discovery: &Discovery, past: &Past<'_>) -> Spared {
    let made = past.begun.iter().filter_map(|(step, _)| step.manifest());
    let made =
        made.filter(|apply| !past.before.contains_key(&apply.target.id()) && graph::may_own_claims(&apply.object));
    // An error other than a denial stops the step that looks for claims, before anything is deleted.
    let Ok(live) = view.get_many(made.map(|apply| &apply.target)).await else { return Vec::new() };
    let doomed: Doomed = live.iter().map(|(id, owner)| (owner.uid(), id.clone())).collect();
    let why = match graph::doomed_claims(view, discovery, &doomed).await {
        Ok(claims) => claims.unknown.first().map(|(claim, _)| format!("{claim} may go with it")),
        Err(error) => error.is_denied().then(|| "it may own claims, and the user may not list them".into()),
    };
    why.map(|why| stay(BTreeSet::from_iter(live.keys().cloned()), &why)).unwrap_or_default()
}

async fn objects(view: &View, discovery: &Discovery, past: &Past<'_>) -> Spared {
    let applied = past.begun.iter().filter_map(|(step, _)| step.manifest()).map(|apply| apply.target.id());
    // A copy that has an owner goes with that.
    let has_no_owner = |from: &Target| past.before.get(&from.id()).is_some_and(|it| it.owners().is_empty());
    let copied = past.begun.iter().filter_map(|(step, _)| match step {
        Step::Adopt(AdoptStep::Carry { from, to, .. }) if has_no_owner(from) => Some(to.id()),
        _ => None,
    });
    let made: BTreeSet<_> =
        applied.chain(copied).filter(|id| can_be_needed(id) && !past.before.contains_key(id)).collect();
    let unknown =
        |why: String| (None, Finding::not_checked("whether others need the objects that the run has made", why));
    let mut dependents = match graph::dependents(view, discovery, &made).await {
        Ok(dependents) => dependents,
        Err(error) => return stay(made, &format!("it is unknown whether others need it by now: {error}")),
    };
    // What the run has written goes back, and with it what operators have made of that.
    let touched: HashSet<_> =
        past.begun.iter().filter_map(|(step, _)| step.target()).map(|it| (it.resource.kind.clone(), it.name)).collect();
    let is_touched = |kind: &str, name: &str| touched.contains(&(kind.into(), name.into()));
    dependents.found.retain(|live| {
        !is_touched(live.kind(), live.name())
            && !live.owners().iter().any(|owner| is_touched(owner.kind(), owner.text("/name")))
            && !past.plan.releases.iter().any(|planned| planned.release.owns(live))
    });
    let users = Graph::from_iter(&dependents.found).users_of(|id| made.contains(id));
    let kept = users
        .into_iter()
        .map(|(id, users)| (Some(id.clone()), Finding::still_in_use(&id, &users, "is not deleted again")));
    kept.chain(
        (!dependents.unlisted.is_empty())
            .then(|| unknown(format!("no right to list {}", some_of(&dependents.unlisted, 4)))),
    )
    .collect()
}

async fn crds(view: &View, past: &Past<'_>) -> Spared {
    let applied = past
        .begun
        .iter()
        .filter_map(|(step, _)| if let Step::Apply(apply) = step { Some(&apply.object) } else { None });
    let crds: Vec<_> = applied.filter(|object| ObjectId::of(object).is_crd()).map(Crd).collect();
    let Some(planned) = past.plan.releases.first().filter(|_| !crds.is_empty()) else { return Vec::new() };
    let own: Vec<_> = past.plan.releases.iter().map(|planned| planned.release.to_string()).collect();
    let record = planned.release.record_target(planned.revision);
    let (interests, record) =
        futures::join!(graph::interests(view, planned.release.driver, &crds, &own), view.get_metadata(&record));
    let began = record.ok().flatten().unwrap_or_default();
    let stays = |crd: &Crd, why: String| {
        let (id, hint) = (ObjectId::crd(crd.name()), "its objects keep the newer fields");
        let (code, fate) = if past.before.contains_key(&id) {
            (Code::NotRestored, "is not put back")
        } else {
            (Code::CrdKept, "stays")
        };
        let finding = Finding::new(
            code,
            format!("CRD {} {fate}: {why}", crd.name()),
            if code == Code::CrdKept { "" } else { hint },
        );
        (Some(id.clone()), finding.about([id]))
    };
    let judge = |crd: &Crd| {
        let old = past.before.get(&ObjectId::crd(crd.name())).map(Crd);
        let needs = |it: &&Interest| it.crd == crd.name() && old.is_none_or(|old| needs_newer(it, old, *crd, &began));
        match interests.found.iter().find(needs) {
            Some(it) => Some(stays(crd, format!("release {} needs it by now", it.release))),
            None if old.is_none() && interests.unknown_since(&began).is_some() => {
                Some(stays(crd, "other releases, which cannot be read, may need it".into()))
            }
            None => None,
        }
    };
    let unknown = interests
        .unknown_since(&began)
        .map(|why| (None, Finding::not_checked("whether other releases need the newer CRDs", why)));
    crds.iter().filter_map(judge).chain(unknown).collect()
}

/// Whether a release has, since the run `began`, been given the newer CRD or objects that only fit that.
fn needs_newer(interest: &Interest, old: Crd, new: Crd, began: &Value) -> bool {
    let is_misfit =
        |object: &Value| !old.serves(split_api_version(object.api_version()).1) || !old.loses(new, object).is_empty();
    let ships_newer =
        interest.ships && interest.definition.as_ref().is_none_or(|shipped| !diff(old, Crd(shipped)).is_empty());
    *interest.since >= *began.text("/metadata/creationTimestamp")
        && !diff(old, new).is_empty()
        && (ships_newer || interest.objects.iter().any(is_misfit))
}
