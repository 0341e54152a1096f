//! What the plans ahead of this one will have done to the cluster by its turn.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::{ApiError, Discovery, Resource, View};
use crate::object::preview::preview;
use crate::object::{Fields, ObjectId};

/// A question that a layer answers notes that the asker relies on it. Clones share those notes.
#[derive(Clone, Default)]
pub(super) struct Overlay {
    layers: Vec<Arc<Layer>>,
    reliance: Arc<Mutex<BTreeMap<String, String>>>,
    awaited_groups: Arc<Mutex<BTreeSet<String>>>,
}

/// What one earlier plan does.
#[derive(Default)]
pub struct Layer {
    /// As `namespace/name`.
    pub release: String,
    pub fates: HashMap<ObjectId, Fate>,
    /// Each manifest that it applies, after the manifests that this replaces.
    pub manifests: BTreeMap<ObjectId, (Vec<Value>, Value)>,
    /// Those that it creates, or whose schemas it changes.
    pub crds: Vec<ComingCrd>,
    /// Groups whose kinds only its running pods bring: an operator's, or an aggregated API's.
    pub open_groups: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Created,
    Changed,
    Deleted,
}

pub struct ComingCrd {
    pub definition: Value,
    pub group: String,
    pub kind: String,
    pub served: Vec<Resource>,
}

impl View {
    /// With one more plan laid over it, and no reliance noted yet.
    pub fn with(&self, layer: Layer) -> Self {
        let layers = self.overlay.layers.iter().cloned().chain([layer.into()]).collect();
        Self { source: self.source.clone(), overlay: Overlay { layers, ..Overlay::default() } }
    }

    /// The cluster as it is now.
    pub fn present(&self) -> Self {
        Self { source: self.source.clone(), overlay: Overlay::default() }
    }

    /// The releases that were relied on, each with a reason.
    pub fn reliance(&self) -> BTreeMap<String, String> {
        self.overlay.reliance.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn ask<'a, T>(
        &'a self,
        why: impl FnOnce() -> String,
        answer: impl Fn(&'a Layer) -> Option<T>,
    ) -> Option<(T, &'a str)> {
        let (found, release) = self.overlay.layers.iter().rev().find_map(|it| Some((answer(it)?, &it.release)))?;
        self.overlay.reliance.lock().unwrap_or_else(PoisonError::into_inner).entry(release.clone()).or_insert_with(why);
        Some((found, release))
    }

    /// Counts the kinds that earlier plans bring as served.
    pub fn announce(&self, discovery: &mut Discovery) {
        for crd in self.overlay.layers.iter().flat_map(|layer| &layer.crds) {
            discovery.expect(&crd.group, &crd.kind, crd.served.clone());
        }
    }

    /// What an earlier plan does to an object, and that plan's release.
    pub fn earlier(&self, id: &ObjectId) -> Option<(Fate, &str)> {
        self.ask(|| format!("it changes {id}"), |layer| layer.fates.get(id).copied())
    }

    /// What becomes of a live object; `None` if it is deleted.
    pub(super) fn future_of(&self, live: Value) -> Option<Value> {
        if self.overlay.layers.is_empty() {
            return Some(live);
        }
        let id = ObjectId::of(&live);
        let Some((fate, _)) = self.earlier(&id) else { return Some(live) };
        let manifests = self.overlay.layers.iter().filter_map(|layer| layer.manifests.get(&id));
        let manifests = manifests.filter(|(_, manifest)| manifest.api_version() == live.api_version());
        (fate != Fate::Deleted)
            .then(|| manifests.fold(live.clone(), |live, (previous, manifest)| preview(&live, previous, manifest)))
    }

    /// The manifest of an object that is yet to be made.
    pub(super) fn created(&self, id: &ObjectId) -> Option<&Value> {
        let (_, manifest) = self.overlay.layers.iter().rev().find_map(|layer| layer.manifests.get(id))?;
        matches!(self.earlier(id), Some((Fate::Created, _))).then_some(manifest)
    }

    /// The manifests of the objects that are yet to be made, of those that are `wanted`.
    pub fn coming(&self, wanted: impl Fn(&Value) -> bool) -> Vec<&Value> {
        let manifests = self.overlay.layers.iter().flat_map(|layer| &layer.manifests);
        let ids: BTreeSet<_> = manifests.filter(|(_, (_, manifest))| wanted(manifest)).map(|(id, _)| id).collect();
        ids.into_iter().filter_map(|id| self.created(id)).collect()
    }

    /// The CRD of a kind, if an earlier plan creates it or changes its schemas.
    pub fn coming_crd(&self, resource: &Resource) -> Option<&Value> {
        let is_it = |crd: &&ComingCrd| crd.group == resource.group && crd.kind == resource.kind;
        let why = || format!("it brings the CRD of {}", resource.kind);
        Some(&self.ask(why, |layer| layer.crds.iter().find(is_it))?.0.definition)
    }

    /// The release whose pods may bring, or change, the kinds of a group.
    pub fn server_of(&self, group: &str) -> Option<&str> {
        let why = || format!("its pods bring the kinds of {group}");
        let (group, release) = self.ask(why, |layer| layer.open_groups.iter().find(|it| *it == group))?;
        self.overlay.awaited_groups.lock().unwrap_or_else(PoisonError::into_inner).insert(group.clone());
        Some(release)
    }

    /// The groups for which [`Self::server_of`] has named a release.
    pub fn awaited_groups(&self) -> Vec<String> {
        self.overlay.awaited_groups.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// The release that makes what a refusal misses, or changes the webhook that it comes from.
    pub fn fixer_of(&self, refusal: &ApiError) -> Option<&str> {
        let fixes = |layer: &Layer| {
            let mut made = layer.fates.iter().filter(|(_, fate)| **fate == Fate::Created);
            let mut webhooks = layer.manifests.values().flat_map(|(_, manifest)| manifest.items("/webhooks"));
            made.any(|(id, _)| refusal.missing().any(|name| name == id.name))
                || webhooks.any(|webhook| Some(webhook.text("/name")) == refusal.webhook())
        };
        Some(self.ask(|| "the server needs its objects to accept this one's".into(), |it| fixes(it).then_some(()))?.1)
    }
}
