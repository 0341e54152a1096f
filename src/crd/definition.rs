//! A CRD's versions and schemas, and what they make of an object.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::prune;
use crate::cluster::{Discovery, Resource};
use crate::object::webhook::Webhook;
use crate::object::{Fields, ObjectId};

/// A view of a CustomResourceDefinition.
#[derive(Debug, Clone, Copy)]
pub struct Crd<'a>(pub &'a Value);

impl<'a> Crd<'a> {
    pub fn name(self) -> &'a str {
        self.0.name()
    }

    pub fn group(self) -> &'a str {
        self.0.text("/spec/group")
    }

    pub fn kind(self) -> &'a str {
        self.0.text("/spec/names/kind")
    }

    pub fn defines(self, group: &str, kind: &str) -> bool {
        self.group() == group && self.kind() == kind
    }

    pub fn versions(self) -> impl Iterator<Item = &'a str> {
        self.0.items("/spec/versions").iter().map(|version| version.text("/name"))
    }

    pub fn version(self, name: &str) -> Option<&'a Value> {
        self.0.items("/spec/versions").iter().find(|version| version["name"] == name)
    }

    pub fn serves(self, name: &str) -> bool {
        self.version(name).is_some_and(|version| version.flag("/served"))
    }

    pub fn served(self) -> impl Iterator<Item = &'a str> {
        self.versions().filter(move |version| self.serves(version))
    }

    pub fn storage(self) -> &'a str {
        let storage = self.0.items("/spec/versions").iter().find(|version| version.flag("/storage"));
        storage.map_or("", |version| version.text("/name"))
    }

    /// The versions that objects may be stored in.
    pub fn stored(self) -> impl Iterator<Item = &'a str> {
        self.0.items("/status/storedVersions").iter().filter_map(Value::as_str)
    }

    pub fn schema(self, version: &str) -> Option<&'a Value> {
        self.version(version).map(|version| version.at("/schema/openAPIV3Schema")).filter(|schema| schema.is_object())
    }

    pub fn has_status(self, version: &str) -> bool {
        self.version(version).is_some_and(|version| version.at("/subresources/status").is_object())
    }

    pub fn converts_by_webhook(self) -> bool {
        self.0.text("/spec/conversion/strategy") == "Webhook"
    }

    pub fn resource(self, version: &str) -> Resource {
        let plural = self.0.text("/spec/names/plural");
        Resource::new(self.group(), version, self.kind(), plural, self.0.text("/spec/scope") == "Namespaced")
    }

    /// Counts its kind as served.
    pub fn announce(self, discovery: &mut Discovery) {
        discovery.expect(self.group(), self.kind(), self.served().map(|version| self.resource(version)).collect());
    }

    /// The versions whose schemas an object of `version` passes through on its next write. Where a webhook converts,
    /// only its own version's can be known to apply to these fields.
    pub fn versions_on_write(self, version: &str) -> Vec<&'a str> {
        let own = self.versions().find(|name| *name == version);
        let storage = Some(self.storage()).filter(|storage| !self.converts_by_webhook() && Some(*storage) != own);
        own.into_iter().chain(storage).collect()
    }

    /// What the next write would make of an object under this CRD, and the paths that it would lose.
    pub fn rewritten(self, object: &Value) -> (Value, Vec<String>) {
        let (mut result, mut lost) = (object.clone(), Vec::new());
        let version = crate::object::split_api_version(object.api_version()).1;
        for schema in self.versions_on_write(version).into_iter().filter_map(|version| self.schema(version)) {
            if !self.0.flag("/spec/preserveUnknownFields") {
                lost.extend(prune::prune(&mut result, schema));
            }
            prune::apply_defaults(&mut result, schema);
        }
        (result, lost)
    }

    /// The paths of an object's data that this CRD would cost it. What `live` only fills in as a default is no data.
    pub fn loses(self, live: Crd, object: &Value) -> Vec<String> {
        let (pruned, lost) = self.rewritten(object);
        if lost.is_empty() {
            return lost;
        }
        let mut refilled = pruned;
        if let Some(schema) = live.schema(crate::object::split_api_version(object.api_version()).1) {
            prune::apply_defaults(&mut refilled, schema);
        }
        let defaults: HashSet<_> = self.rewritten(&refilled).1.into_iter().collect();
        let differences = crate::object::diff::diff(&refilled, object);
        let mut is_set = HashMap::new();
        let mut is_default = |path: &String| {
            let leaf = path.rsplit(['.', ']']).next().unwrap_or_default().to_owned();
            let differs = |leaf: &String| differences.iter().any(|change| change.path.contains(leaf));
            defaults.contains(path) && !*is_set.entry(leaf).or_insert_with_key(differs)
        };
        lost.into_iter().filter(|path| !is_default(path)).collect()
    }

    /// Whether its storage version may lack fields that objects have in `version` of `other`.
    pub fn lacks_fields_of(self, other: Crd, version: &str) -> bool {
        match (other.schema(version), self.schema(self.storage())) {
            (Some(old), Some(storage)) => super::diff::may_prune(old, storage),
            _ => false,
        }
    }

    /// The versions that its objects must leave before it can become `wanted`, and be stored as that says.
    pub fn leaves(self, wanted: Crd) -> Vec<&'a str> {
        let is_stored = |version: &&str| self.stored().any(|stored| stored == *version);
        let leaves =
            |version: &&str| wanted.version(version).is_none() || (is_stored(version) && *version != wanted.storage());
        self.versions().filter(leaves).collect()
    }

    /// The Service of its conversion webhook.
    pub fn converter(self) -> Option<ObjectId> {
        Webhook::converting(self.0)?.service()
    }
}
