//! Reads a CRD, and the custom resources that it holds.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::prune;
use crate::base::error::Unanswered;
use crate::cluster::{ApiError, Discovery, ErrorKind, Listing, Resource, View};
use crate::object::webhook::Webhook;
use crate::object::{Fields, ObjectId};
use crate::{Error, Result};

/// A view of a CustomResourceDefinition.
#[derive(Debug, Clone, Copy)]
pub struct Crd<'a>(pub &'a Value);

/// What can go wrong while visiting custom resources.
enum Visit {
    Api(ApiError),
    Visitor(Error),
}

impl From<ApiError> for Visit {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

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

    /// Whether its conversion webhook fails on an object. A ready pod proves nothing: it may be the old operator's.
    pub async fn fails_to_convert(self, view: &View) -> bool {
        let (mut sample, mut has_failed) = (None, false);
        for version in self.served().filter(|_| self.converts_by_webhook()) {
            match view.first(&self.resource(version)).await {
                Ok(found) => sample = sample.or(found),
                Err(error) => has_failed |= error.kind == ErrorKind::ConversionDown,
            }
        }
        // A list may come from the server's cache.
        for (version, sample) in self.served().filter_map(|version| Some((version, sample.as_ref()?))) {
            let target = self.resource(version).target_of(sample);
            has_failed = has_failed
                || view.get_impatiently(&target).await.is_err_and(|error| error.kind == ErrorKind::ConversionDown);
        }
        has_failed
    }

    /// Folds over all of its objects. With the conversion webhook down, only the version that they are really stored
    /// in can be listed, so each is tried after `preferred`; `start` is told which, and is called again for each fresh attempt.
    pub async fn fold<T>(
        self,
        view: &View,
        preferred: &str,
        shape: impl Fn(Listing) -> Listing,
        start: impl FnMut(&Resource) -> Result<T>,
        visit: impl FnMut(&mut T, Value) -> Result<()>,
    ) -> Result<T> {
        let folded = self.try_fold(view, preferred, shape, start, visit).await?;
        folded.map_err(|why| why.context(format!("cannot list {}", self.name())))
    }

    /// As [`Self::fold`]. The inner error says why a server that is in reach does not list them.
    pub async fn try_fold<T>(
        self,
        view: &View,
        preferred: &str,
        shape: impl Fn(Listing) -> Listing,
        mut start: impl FnMut(&Resource) -> Result<T>,
        mut visit: impl FnMut(&mut T, Value) -> Result<()>,
    ) -> Result<Result<T>> {
        let mut candidates: Vec<&str> = Vec::new();
        for version in [preferred, self.storage()].into_iter().chain(self.stored()).chain(self.versions()) {
            if self.serves(version) && !candidates.contains(&version) {
                candidates.push(version);
            }
        }
        let mut failure = Error::new("it serves no version").with_hint("set `served: true` on its storage version");
        for version in candidates {
            let resource = self.resource(version);
            let listing = shape(Listing::of(&resource));
            let begin = || start(&resource).map_err(Visit::Visitor);
            match view.fold(&listing, begin, |state, object| visit(state, object).map_err(Visit::Visitor)).await {
                Ok(state) => return Ok(Ok(state)),
                Err(Visit::Visitor(error)) => return Err(error),
                // A CRD whose names were never accepted has no endpoint, and no objects.
                Err(Visit::Api(error)) if error.is_not_found() && !self.0.holds("Established") => {
                    return start(&resource).map(Ok);
                }
                Err(Visit::Api(error)) if error.is_cut_off() => return Err(error.into()),
                Err(Visit::Api(error)) if error.may_lack_conversion() => failure = self.unconverted(error),
                Err(Visit::Api(error)) => return Ok(Err(error.into())),
            }
        }
        Ok(Err(view.explain(failure).await))
    }

    /// The Service of its conversion webhook.
    pub fn converter(self) -> Option<ObjectId> {
        Webhook::converting(self.0)?.service()
    }

    /// Ties an error to its conversion webhook, which the server does not always name.
    pub fn unconverted(self, error: ApiError) -> Error {
        let service = self.converter().map(|id| (id.namespace, id.name));
        Error::from(error).for_want_of(self.converts_by_webhook().then_some(Unanswered { name: None, service }))
    }

    pub async fn count_objects(self, view: &View) -> Result<usize> {
        let add = |count: &mut usize, _| {
            *count += 1;
            Ok(())
        };
        self.fold(view, self.storage(), Listing::metadata_only, |_| Ok(0), add).await
    }

    /// The metadata of all of its objects.
    pub async fn list_metadata(self, view: &View) -> Result<Vec<Value>> {
        let push = |objects: &mut Vec<Value>, object| {
            objects.push(object);
            Ok(())
        };
        self.fold(view, self.storage(), Listing::metadata_only, |_| Ok(Vec::new()), push).await
    }
}

/// The names of the live CRDs of these groups, or of all.
pub async fn names_in_groups(view: &View, groups: Option<&[String]>) -> Result<Vec<String>> {
    if groups.is_some_and(<[_]>::is_empty) {
        return Ok(Vec::new());
    }
    let is_wanted = |crd: &Value| {
        let group = crd.name().split_once('.').map(|(_, group)| group.to_owned()).unwrap_or_default();
        groups.is_none_or(|groups| groups.contains(&group))
    };
    let crds = view.list_where(&Listing::of(&Resource::crds()).metadata_only(), is_wanted).await;
    Ok(crds
        .map_err(|cause| Error::from(cause).context("cannot list CRDs"))?
        .iter()
        .map(|crd| crd.name().to_owned())
        .collect())
}

/// A live CRD, or an error that says what it may be called.
pub async fn existing(view: &View, name: &str) -> Result<Value> {
    let is_name = !name.is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        && name.contains(char::is_alphanumeric);
    if is_name && let Some(live) = view.get(&crate::cluster::Target::crd(name)).await? {
        return Ok(live);
    }
    let names = names_in_groups(view, None).await.unwrap_or_default();
    let word = name.to_lowercase();
    let nearest =
        names.iter().filter(|other| other.starts_with(&word) || strsim::damerau_levenshtein(other, &word) <= 3).min();
    let hint = nearest.map_or("a CRD is named as PLURAL.GROUP; `kubectl get crd` shows them".into(), |other| {
        format!("did you mean {other}?")
    });
    Err(Error::new(format!("there is no CRD {name:?}")).with_hint(hint))
}
