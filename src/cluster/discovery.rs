//! Which kinds the cluster serves.

use std::collections::{BTreeSet, HashSet};

use futures::future::join_all;
use serde_json::Value;

use super::{ApiResult, Cluster, Request, Resource, Target};
use crate::object::{Fields, ObjectRef, split_api_version};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

#[derive(Debug, Clone, Default)]
pub struct Discovery {
    /// As in `v1.34.3`.
    pub server_version: String,
    /// As the server spells it, which may be `34+`.
    pub server_minor: String,
    /// Within a group, the preferred version comes first.
    resources: Vec<Served>,
    /// `group/version` and `group/version/Kind`, as templates see them.
    capabilities: BTreeSet<String>,
    /// Group versions whose server did not answer.
    pub unavailable: BTreeSet<String>,
}

#[derive(Debug, Clone)]
struct Served {
    resource: Resource,
    short_names: Vec<Value>,
    listable: bool,
}

impl Cluster {
    pub(super) async fn discover(&self) -> ApiResult<Discovery> {
        let index = |path| self.json(Request::get(path).accept(AGGREGATED));
        let (version, core, groups) =
            futures::try_join!(self.json(Request::get("/version")), index("/api"), index("/apis"))?;
        let mut discovery = Discovery {
            server_version: version.text("/gitVersion").into(),
            server_minor: version.text("/minor").into(),
            ..Default::default()
        };
        for group in core.items("/items").iter().chain(groups.items("/items")) {
            for version in group.items("/versions") {
                discovery.add_aggregated(group.name(), version);
            }
        }
        // Servers before 1.27 name only their group versions, and each must be asked.
        let plain = groups.items("/groups").iter().flat_map(|group| group.items("/versions"));
        let plain: Vec<&str> =
            core.items("/versions").iter().chain(plain.map(|it| &it["groupVersion"])).map(|it| it.text("")).collect();
        let lists = plain.iter().map(|api_version| {
            let root = if api_version.contains('/') { "apis" } else { "api" };
            self.json(Request::get(format!("/{root}/{api_version}")).impatient())
        });
        for (api_version, list) in plain.iter().zip(join_all(lists.collect::<Vec<_>>()).await) {
            match list {
                Ok(list) => discovery.add_plain(api_version, &list),
                Err(_) => drop(discovery.unavailable.insert((*api_version).into())),
            }
        }
        Ok(discovery)
    }
}

impl Discovery {
    fn add_aggregated(&mut self, group: &str, version: &Value) {
        let api_version = Resource::new(group, version.text("/version"), "", "", false).api_version();
        if version["freshness"] == "Stale" {
            self.unavailable.insert(api_version);
            return;
        }
        self.capabilities.insert(api_version.clone());
        for entry in version.items("/resources") {
            let (kind, namespaced) = (entry.text("/responseKind/kind"), entry["scope"] == "Namespaced");
            self.add(Resource::new(group, version.text("/version"), kind, entry.text("/resource"), namespaced), entry);
            let kinds = entry.items("/subresources").iter().map(|subresource| subresource.text("/responseKind/kind"));
            self.capabilities.extend(kinds.filter(|kind| !kind.is_empty()).map(|kind| format!("{api_version}/{kind}")));
        }
    }

    fn add_plain(&mut self, api_version: &str, list: &Value) {
        let (group, version) = split_api_version(api_version);
        for entry in list.items("/resources") {
            self.capabilities.insert(format!("{api_version}/{}", entry.kind()));
            if !entry.text("/name").contains('/') {
                self.add(
                    Resource::new(group, version, entry.kind(), entry.text("/name"), entry.flag("/namespaced")),
                    entry,
                );
            }
        }
    }

    fn add(&mut self, resource: Resource, entry: &Value) {
        if !resource.kind.is_empty() {
            self.capabilities.extend([resource.api_version(), format!("{}/{}", resource.api_version(), resource.kind)]);
            let listable =
                ["list", "patch"].iter().all(|verb| entry.items("/verbs").iter().any(|served| served == verb));
            self.resources.push(Served { resource, short_names: entry.items("/shortNames").to_vec(), listable });
        }
    }

    /// Counts a kind as served in just these versions, as it will be once an earlier step has run.
    pub fn expect(&mut self, group: &str, kind: &str, versions: Vec<Resource>) {
        self.resources
            .retain(|it| it.resource.group != group || it.resource.kind != kind || versions.contains(&it.resource));
        for resource in versions {
            if self.find(&resource.api_version(), kind).is_none() {
                self.add(resource, &Value::Null);
            }
        }
    }

    /// For where there is no server to ask: counts this as served, in templates' eyes too. It may end in a kind.
    pub fn assume_api(&mut self, api: &str) {
        self.capabilities.insert(api.into());
    }

    /// The same for a kind, which has the scope of its other versions.
    pub fn assume(&mut self, api_version: &str, kind: &str, namespaced: bool) {
        let (group, version) = split_api_version(api_version);
        if self.find(api_version, kind).is_none() {
            let namespaced = self.preferred(group, kind).map_or(namespaced, |known| known.namespaced);
            self.add(
                Resource::new(group, version, kind, &format!("{}s", kind.to_lowercase()), namespaced),
                &Value::Null,
            );
        }
    }

    pub fn of_version(version: String, minor: u32) -> Self {
        Self { server_version: version, server_minor: minor.to_string(), ..Self::default() }
    }

    pub fn serves(&self, api_version: &str) -> bool {
        self.capabilities.contains(api_version)
    }

    fn all(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().map(|served| &served.resource)
    }

    pub fn find(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        let (group, version) = split_api_version(api_version);
        self.all().find(|resource| resource.kind == kind && resource.group == group && resource.version == version)
    }

    pub fn preferred(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.all().find(|resource| resource.kind == kind && resource.group == group)
    }

    /// A kind in each version that is served.
    pub fn versions_of<'a>(&'a self, kind: &'a Resource) -> impl Iterator<Item = &'a Resource> {
        self.all().filter(|resource| resource.kind == kind.kind && resource.group == kind.group)
    }

    /// That version of the kind if it is served, or else any.
    pub fn nearest(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.find(api_version, kind).or_else(|| self.preferred(split_api_version(api_version).0, kind))
    }

    /// Whether a user means this kind by `word`, which may be its name, plural or short name, in any case.
    pub fn is_called(&self, resource: &Resource, word: &str) -> bool {
        let word = word.to_lowercase();
        let name = word.strip_suffix(&format!(".{}", resource.group)).unwrap_or(&word);
        let is_short =
            |served: &Served| served.resource == *resource && served.short_names.iter().any(|short| short == name);
        resource.kind.eq_ignore_ascii_case(name) || resource.plural == name || self.resources.iter().any(is_short)
    }

    /// Whether a flag's `reference` means this object. Without a namespace it is one in `namespace`.
    pub fn is_meant(&self, target: &Target, reference: &ObjectRef, namespace: &str) -> bool {
        let is_there =
            !target.resource.namespaced || target.namespace == reference.namespace.as_deref().unwrap_or(namespace);
        target.name == reference.name && is_there && self.is_called(&target.resource, &reference.kind)
    }

    /// As [`Self::named`], for a word at `place` that must name a kind.
    pub fn meant(&self, word: &str, place: &str) -> crate::Result<&Resource> {
        self.named(word).ok_or_else(|| {
            let hint = match crate::base::text::nearest(word, self.all().map(|resource| resource.kind.as_str())) {
                Some(kind) => format!("did you mean {kind}?"),
                None => "`kubectl api-resources` shows them".into(),
            };
            crate::Error::new(format!("{place}: the cluster has no kind {word:?}")).with_hint(hint)
        })
    }

    /// The kind that a user means by `word`. Built-in kinds come first.
    pub fn named(&self, word: &str) -> Option<&Resource> {
        self.all().find(|resource| self.is_called(resource, word))
    }

    /// One version of each kind that can be listed and changed.
    pub fn listable(&self) -> Vec<&Resource> {
        let mut seen = HashSet::new();
        let listable = self.resources.iter().filter(|served| served.listable).map(|served| &served.resource);
        listable.filter(|resource| seen.insert((&resource.group, &resource.kind))).collect()
    }

    pub fn api_versions(&self) -> Vec<String> {
        self.capabilities.iter().cloned().collect()
    }
}

#[cfg(test)]
impl Discovery {
    pub fn of(resources: &[Resource]) -> Self {
        let mut discovery = Self::default();
        resources.iter().for_each(|resource| discovery.add(resource.clone(), &Value::Null));
        discovery
    }
}
