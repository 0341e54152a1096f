//! What the plans ahead of this one will have done to the cluster by its turn.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use crate::cluster::{Discovery, Resource};
use crate::crd::Crd;
use crate::object::preview::preview;
use crate::object::{Fields, ObjectId};
use crate::plan::{Action, Apply, Plan, Step};
use crate::release::Release;

/// A question that an earlier plan answers notes that this plan relies on it. Clones share those notes.
#[derive(Clone, Default)]
pub(crate) struct Foresight {
    earlier: Vec<Arc<Effects>>,
    reliance: Arc<Mutex<BTreeMap<Release, String>>>,
}

struct Effects {
    release: Release,
    changes: HashMap<ObjectId, Action>,
    applies: BTreeMap<ObjectId, Apply>,
    /// Those that it creates, or whose schemas it changes.
    crds: Vec<Value>,
    /// Groups whose kinds only its running pods bring: an operator's, or an aggregated API's.
    open_groups: Vec<String>,
    webhooks: Vec<String>,
}

impl Foresight {
    /// Adds a plan, and starts afresh for the next. `operator_groups` are those whose CRDs its operator updates.
    pub fn add(&mut self, release: &Release, plan: &Plan, operator_groups: Vec<String>) {
        let changes = &plan.preview.changes;
        let reshapes = |id: ObjectId| {
            changes.iter().any(|it| it.id == id && (it.action == Action::Create || !it.schema.is_empty()))
        };
        let applies =
            || plan.steps().filter_map(|step| if let Step::Apply(apply) = step { Some(&**apply) } else { None });
        let applied = || applies().map(|apply| &apply.object);
        let aggregated = applied().filter(|it| it.kind() == "APIService").map(|it| it.text("/spec/group").to_owned());
        self.earlier.push(Arc::new(Effects {
            release: release.clone(),
            changes: changes.iter().map(|change| (change.id.clone(), change.action)).collect(),
            applies: applies().map(|apply| (apply.target.id(), apply.clone())).collect(),
            crds: applied().filter(|it| ObjectId::of(it).is_crd() && reshapes(ObjectId::of(it))).cloned().collect(),
            open_groups: aggregated.chain(operator_groups.into_iter().filter(|_| !changes.is_empty())).collect(),
            webhooks: applied().flat_map(|it| it.items("/webhooks")).map(|it| it["name"].to_string()).collect(),
        }));
        self.reliance = Arc::default();
    }

    /// The releases that were relied on, each with a reason.
    pub fn reliance(&self) -> BTreeMap<Release, String> {
        self.reliance.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn ask<'a, T>(
        &'a self,
        why: impl FnOnce() -> String,
        answer: impl Fn(&'a Effects) -> Option<T>,
    ) -> Option<(T, &'a Release)> {
        let (found, release) = self.earlier.iter().rev().find_map(|it| Some((answer(it)?, &it.release)))?;
        self.reliance.lock().unwrap_or_else(PoisonError::into_inner).entry(release.clone()).or_insert_with(why);
        Some((found, release))
    }

    pub fn announce(&self, discovery: &mut Discovery) {
        self.earlier.iter().flat_map(|effects| &effects.crds).for_each(|crd| Crd(crd).announce(discovery));
    }

    /// What happens to an object first, and in which release.
    pub fn change_of(&self, id: &ObjectId) -> Option<(Action, &Release)> {
        self.ask(|| format!("it changes {id}"), |effects| effects.changes.get(id).copied())
    }

    /// What becomes of a live object; `None` if it is deleted.
    pub fn future_of(&self, live: Value) -> Option<Value> {
        let id = ObjectId::of(&live);
        let Some((action, _)) = self.change_of(&id) else { return Some(live) };
        let applies = self.earlier.iter().filter_map(|effects| effects.applies.get(&id));
        let applies = applies.filter(|apply| apply.object.api_version() == live.api_version());
        (action != Action::Delete)
            .then(|| applies.fold(live.clone(), |live, apply| preview(&live, &apply.previous, &apply.object)))
    }

    /// The manifests of the objects that are yet to be made, of those that are `wanted`.
    pub fn coming(&self, wanted: impl Fn(&ObjectId) -> bool) -> Vec<&Value> {
        let applies: BTreeMap<_, _> = self.earlier.iter().flat_map(|effects| &effects.applies).collect();
        let is_made = |id: &ObjectId| wanted(id) && matches!(self.change_of(id), Some((Action::Create, _)));
        applies.into_iter().filter(|(id, _)| is_made(id)).map(|(_, apply)| &apply.object).collect()
    }

    pub fn crd_of(&self, resource: &Resource) -> Option<Crd<'_>> {
        let is_it = |crd: &Crd| crd.defines(&resource.group, &resource.kind);
        let why = || format!("it brings the CRD of {}", resource.kind);
        Some(self.ask(why, |effects| effects.crds.iter().map(Crd).find(is_it))?.0)
    }

    /// The release whose pods may bring, or change, the kinds of a group.
    pub fn server_of(&self, group: &str) -> Option<&Release> {
        let why = || format!("its pods bring the kinds of {group}");
        Some(self.ask(why, |effects| effects.open_groups.iter().any(|it| it == group).then_some(()))?.1)
    }

    /// The release that makes what a refusal misses, or changes the webhook that it comes from.
    pub fn mender_of(&self, refusal: &str) -> Option<&Release> {
        let mends = |effects: &Effects| {
            let mut made = effects.changes.iter().filter(|(_, action)| **action == Action::Create);
            made.any(|(id, _)| misses(refusal, id)) || effects.webhooks.iter().any(|name| refusal.contains(name))
        };
        Some(self.ask(|| "the server needs its objects to accept this one's".into(), |it| mends(it).then_some(()))?.1)
    }
}

/// Whether the server refuses for want of this object.
pub(super) fn misses(refusal: &str, id: &ObjectId) -> bool {
    (refusal.contains("not found") || refusal.contains("was found"))
        && [format!("\"{}\"", id.name), format!("name {} ", id.name)].iter().any(|name| refusal.contains(name))
}
