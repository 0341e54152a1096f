//! Where kinds and objects live in the API.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde_json::Value;

use crate::base::shared::Shared;
use crate::object::{ADMISSION_GROUP, CRD_GROUP, CRD_KIND, Fields, ObjectId, split_api_version};

/// One served version of a kind. Equal ones share their names, since every address holds one.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Resource(Shared<ResourceNames>);

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceNames {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl From<ResourceNames> for Resource {
    fn from(names: ResourceNames) -> Self {
        static KNOWN: Mutex<BTreeSet<Resource>> = Mutex::new(BTreeSet::new());
        let (new, mut known) = (Self(names.into()), KNOWN.lock().unwrap_or_else(PoisonError::into_inner));
        known.get(&new).cloned().unwrap_or_else(|| {
            known.insert(new.clone());
            new
        })
    }
}

impl std::ops::Deref for Resource {
    type Target = ResourceNames;

    fn deref(&self) -> &ResourceNames {
        &self.0
    }
}

impl Resource {
    pub fn new(group: &str, version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let [group, version, kind, plural] = [group, version, kind, plural].map(String::from);
        ResourceNames { group, version, kind, plural, namespaced }.into()
    }

    fn regular(group: &str, kind: &str, namespaced: bool) -> Self {
        Self::new(group, "v1", kind, &format!("{}s", kind.to_lowercase()), namespaced)
    }

    /// A kind of the core group whose plural is regular.
    pub fn core(kind: &str) -> Self {
        Self::regular("", kind, !matches!(kind, "Namespace" | "PersistentVolume" | "Node"))
    }

    pub fn crds() -> Self {
        Self::new(CRD_GROUP, "v1", CRD_KIND, "customresourcedefinitions", false)
    }

    pub fn namespaces() -> Self {
        Self::core("Namespace")
    }

    pub fn claims() -> Self {
        Self::core("PersistentVolumeClaim")
    }

    pub fn volumes() -> Self {
        Self::core("PersistentVolume")
    }

    pub fn pods() -> Self {
        Self::core("Pod")
    }

    /// A kind of the group `apps`.
    pub fn apps(kind: &str) -> Self {
        Self::regular("apps", kind, true)
    }

    pub fn nodes() -> Self {
        Self::core("Node")
    }

    pub fn leases() -> Self {
        Self::new("coordination.k8s.io", "v1", "Lease", "leases", true)
    }

    /// The two kinds that configure admission webhooks.
    pub fn webhook_configurations() -> [Self; 2] {
        ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]
            .map(|kind| Self::regular(ADMISSION_GROUP, kind, false))
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// `deployments.apps`: how RBAC and CRDs name it.
    pub fn qualified(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    pub fn version_path(&self) -> String {
        match self.group.as_str() {
            "" => format!("/api/{}", escape(&self.version)),
            group => format!("/apis/{}/{}", escape(group), escape(&self.version)),
        }
    }

    /// The collection in one namespace, or in all if that is empty.
    pub fn path(&self, namespace: &str) -> String {
        match self.namespaced && !namespace.is_empty() {
            true => format!("{}/namespaces/{}/{}", self.version_path(), escape(namespace), escape(&self.plural)),
            false => format!("{}/{}", self.version_path(), escape(&self.plural)),
        }
    }

    pub fn target(&self, namespace: &str, name: &str) -> Target {
        let namespace = if self.namespaced { namespace } else { "" };
        Target { resource: self.clone(), namespace: namespace.into(), name: name.into() }
    }

    pub fn target_of(&self, object: &Value) -> Target {
        self.target(object.namespace(), object.name())
    }
}

/// The address of one object.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Target {
    pub resource: Resource,
    pub namespace: String,
    pub name: String,
}

impl Target {
    pub fn crd(name: &str) -> Self {
        Resource::crds().target("", name)
    }

    /// Where the object was read.
    pub fn in_version_of(&self, object: &Value) -> Self {
        let version = split_api_version(object.api_version()).1.into();
        Self { resource: ResourceNames { version, ..ResourceNames::clone(&self.resource) }.into(), ..self.clone() }
    }

    pub fn id(&self) -> ObjectId {
        let (kind, group) = (self.resource.kind.clone(), self.resource.group.clone());
        ObjectId { kind, group, namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn path(&self) -> String {
        format!("{}/{}", self.resource.path(&self.namespace), escape(&self.name))
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id().fmt(f)
    }
}

/// Percent-encodes a path segment or a query value.
pub(super) fn escape(text: &str) -> impl std::fmt::Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':');
    percent_encoding::utf8_percent_encode(text, ESCAPED)
}
