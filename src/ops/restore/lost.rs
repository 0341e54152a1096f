//! Tells what a cluster has lost since a backup from what has been changed or removed on purpose.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::item::Item;
use super::survey::Survey;
use crate::crd::Crd;
use crate::object::diff::diff;
use crate::object::merge::{by_key, identifying_key};
use crate::object::{Fields, managed};
use crate::store::Role;

#[derive(Debug, Clone, PartialEq)]
pub enum Loss {
    Gone,
    /// A claim of that name is there, without its volume.
    Volume,
    Fields {
        paths: Vec<String>,
        cause: Cause,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The live CRD has no place for them.
    Pruned,
    /// The object has been recreated without them.
    Recreated,
    /// The CRD has changed twice, so it may have lacked them for a while. Or somebody has removed them.
    Unclear,
}

/// By the items' places.
pub fn losses(survey: &Survey) -> BTreeMap<usize, Loss> {
    let may_count =
        |item: &Item| !item.was_terminating && item.role != Role::Records && !item.id().runs_once() && !item.is("Node");
    let items = || survey.items.iter().enumerate().filter(|(_, item)| may_count(item));
    let mut gone: BTreeSet<_> =
        items().filter(|(_, item)| item.is_gone() && is_loss_in_itself(survey, item)).map(|(at, _)| at).collect();
    // The owner of a lost claim is lost even if it was pruned, and what a lost object owned is lost with it.
    let owners: Vec<_> = gone
        .iter()
        .flat_map(|at| survey.owners_of(&survey.items[*at]))
        .filter(|at| survey.items[*at].is_gone())
        .collect();
    gone.extend(owners);
    loop {
        let has_lost_owner = |(at, item): &(usize, &Item)| {
            item.is_gone() && !gone.contains(at) && survey.owners_of(item).any(|owner| gone.contains(&owner))
        };
        let children: Vec<_> = items().filter(has_lost_owner).map(|(at, _)| at).collect();
        if children.is_empty() {
            break;
        }
        gone.extend(children);
    }
    let mut all: BTreeMap<_, _> = gone.into_iter().map(|at| (at, Loss::Gone)).collect();
    let crds = survey.items.iter().filter(|item| item.role == Role::Crd);
    let crds: HashMap<_, _> = crds.filter_map(|item| Some((&item.target.name, (item.saved(), item.live()?)))).collect();
    for (at, item, live) in items().filter_map(|(at, item)| Some((at, item, item.live()?))) {
        if item.is("PersistentVolumeClaim") && (is_on_another_volume(&item.saved(), &live) || is_stranded(item)) {
            all.insert(at, Loss::Volume);
        } else if item.is("Secret") || item.is("ConfigMap") {
            all.extend(lost_keys(item, &live).map(|loss| (at, loss)));
        } else if item.is_custom() {
            all.extend(lost_fields(item, &live, crds.get(&item.target.resource.qualified())).map(|loss| (at, loss)));
        }
    }
    all
}

fn is_loss_in_itself(survey: &Survey, item: &Item) -> bool {
    if item.is("PersistentVolumeClaim") {
        // An ephemeral one is meant to go with its pod.
        return !item.owners.iter().any(|owner| owner.kind() == "Pod");
    }
    if survey.is_pruned(item) {
        return survey.in_use.contains(&item.id());
    }
    // A living owner makes and drops its children as it sees fit, and a hook comes and goes.
    let is_hook = || !item.is("Secret") && !item.is_custom() && !item.saved().annotation("helm.sh/hook").is_empty();
    item.owners.is_empty() && !item.uid.is_empty() && !is_hook()
}

pub fn is_on_another_volume(saved: &Value, live: &Value) -> bool {
    let volume = saved.text("/spec/volumeName");
    !volume.is_empty() && live.text("/spec/volumeName") != volume
}

/// Whether a claim still names its volume, and is no longer bound to it.
pub fn is_stranded(claim: &Item) -> bool {
    let is_bound = |it: &Value| it["status"]["phase"] == "Bound";
    claim.is("PersistentVolumeClaim")
        && claim.live().is_some_and(|live| {
            !is_bound(&live) && is_bound(&claim.saved()) && !is_on_another_volume(&claim.saved(), &live)
        })
}

/// An owner or a hook recreates its object as it sees fit, and so may a chart its own ConfigMap's keys.
fn lost_keys(item: &Item, live: &Value) -> Option<Loss> {
    let saved = Some(item.saved())
        .filter(|it| item.is_renewed() && item.owners.is_empty() && it.annotation("helm.sh/hook").is_empty())?;
    let own = if item.is("ConfigMap") && item.release.is_some() { managed::written_by_others(&saved) } else { saved };
    let keys =
        ["data", "binaryData"].into_iter().flat_map(|part| own[part].entries("").map(move |(key, _)| (part, key)));
    let paths: Vec<_> =
        keys.filter(|(part, key)| live[part].get(key).is_none()).map(|(part, key)| format!("{part}.{key}")).collect();
    (!paths.is_empty()).then_some(Loss::Fields { paths, cause: Cause::Recreated })
}

/// `crd` is as it was saved, and as it is.
fn lost_fields(item: &Item, live: &Value, crd: Option<&(Value, Value)>) -> Option<Loss> {
    let saved = item.saved();
    let filled = refilled(&saved, live);
    // Operators drop parts of a status all the time.
    let absent = diff(live, &filled).into_iter().map(|change| change.path).filter(|path| !path.starts_with("status"));
    let (paths, pruned): (Vec<_>, _) =
        (absent.collect(), crd.map(|(was, is)| Crd(is).loses(Crd(was), &saved)).unwrap_or_default());
    let generation = |crd: &Value| crd.int("/metadata/generation");
    match crd {
        _ if !pruned.is_empty() => Some(Loss::Fields { paths: pruned, cause: Cause::Pruned }),
        _ if paths.is_empty() => None,
        _ if item.is_renewed() => item.owners.is_empty().then_some(Loss::Fields { paths, cause: Cause::Recreated }),
        Some((was, is)) if generation(is) > generation(was) + 1 => Some(Loss::Fields { paths, cause: Cause::Unclear }),
        _ => None,
    }
}

/// The live object with the saved fields that it lacks. No value changes, and no list gets an item back.
pub fn refilled(saved: &Value, live: &Value) -> Value {
    fn fill(saved: &Value, live: &mut Value) {
        match (saved, live) {
            (Value::Object(saved), Value::Object(live)) => {
                saved.iter().for_each(|(key, value)| fill(value, live.entry(key).or_insert_with(|| value.clone())));
            }
            (Value::Array(saved), Value::Array(live)) => match identifying_key(&[saved, live]) {
                Some(key) => {
                    let saved = by_key(saved, key);
                    live.iter_mut().for_each(|item| {
                        saved.get(&item[key]).copied().into_iter().for_each(|saved| fill(saved, item))
                    });
                }
                // Without names, an item is known only by having nothing that the saved one in its place lacks.
                None if saved.len() == live.len() => {
                    let pairs = saved
                        .iter()
                        .zip(live)
                        .filter(|(saved, live)| diff(live, saved).iter().all(|it| it.before.is_none()));
                    pairs.for_each(|(saved, live)| fill(saved, live));
                }
                None => {}
            },
            _ => {}
        }
    }
    let mut filled = live.clone();
    let content =
        saved.entries("").filter(|(key, _)| *key != "metadata" && !(*key == "status" && live["status"].is_null()));
    fill(&Value::Object(content.map(|(key, value)| (key.clone(), value.clone())).collect()), &mut filled);
    filled
}

pub fn make_room(backup: &str, crd: &str) -> String {
    format!(
        "give the CRD those fields again first; `chartup restore {backup} --kind crd --name {crd} --overwrite` puts the saved one back, for the whole cluster"
    )
}
