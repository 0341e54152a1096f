//! What the plans ahead of this one will have done to the cluster by its turn.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use crate::cluster::{Discovery, Resource};
use crate::crd::Crd;
use crate::object::{Fields, ObjectId, split_api_version};
use crate::plan::{Action, Plan, Step};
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
        let applied =
            || plan.steps().filter_map(|step| if let Step::Apply(apply) = step { Some(&apply.object) } else { None });
        let aggregated = applied().filter(|it| it.kind() == "APIService").map(|it| it.text("/spec/group").to_owned());
        self.earlier.push(Arc::new(Effects {
            release: release.clone(),
            changes: changes.iter().map(|change| (change.id.clone(), change.action)).collect(),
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

    /// For a template's `lookup`, where an empty namespace or name stands for any.
    pub fn note_lookup(&self, api_version: &str, kind: &str, namespace: &str, name: &str) {
        let is_it = |id: &ObjectId| {
            id.is(split_api_version(api_version).0, kind)
                && (namespace.is_empty() || id.namespace.is_empty() || id.namespace == namespace)
                && (name.is_empty() || id.name == name)
        };
        let why = || format!("it changes a {kind} that the chart looks up");
        self.ask(why, |effects| effects.changes.keys().any(is_it).then_some(()));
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
