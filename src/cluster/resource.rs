//! Where kinds and objects live in the API.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde_json::Value;

use crate::object::{ADMISSION_GROUP, CRD_GROUP, CRD_KIND, Fields, ObjectId, split_api_version};

/// One served version of a kind.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    pub fn new(group: &str, version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        Self { group: group.into(), version: version.into(), kind: kind.into(), plural: plural.into(), namespaced }
    }

    /// A namespaced kind of the core group whose plural is regular.
    pub fn core(kind: &str) -> Self {
        Self::new("", "v1", kind, &format!("{}s", kind.to_lowercase()), true)
    }

    pub fn crds() -> Self {
        Self::new(CRD_GROUP, "v1", CRD_KIND, "customresourcedefinitions", false)
    }

    pub fn namespaces() -> Self {
        Self { namespaced: false, ..Self::core("Namespace") }
    }

    pub fn claims() -> Self {
        Self::core("PersistentVolumeClaim")
    }

    pub fn volumes() -> Self {
        Self { namespaced: false, ..Self::core("PersistentVolume") }
    }

    pub fn pods() -> Self {
        Self::core("Pod")
    }

    /// A kind of the group `apps`.
    pub fn apps(kind: &str) -> Self {
        Self { group: "apps".into(), ..Self::core(kind) }
    }

    pub fn nodes() -> Self {
        Self { namespaced: false, ..Self::core("Node") }
    }

    pub fn leases() -> Self {
        Self::new("coordination.k8s.io", "v1", "Lease", "leases", true)
    }

    /// The two kinds that configure admission webhooks.
    pub fn webhook_configurations() -> [Self; 2] {
        ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"].map(|kind| Self {
            group: ADMISSION_GROUP.into(),
            namespaced: false,
            ..Self::core(kind)
        })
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
        Self { resource: Resource { version, ..self.resource.clone() }, ..self.clone() }
    }

    pub fn id(&self) -> ObjectId {
        let Resource { kind, group, .. } = self.resource.clone();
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
