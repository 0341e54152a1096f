//! Kubernetes objects as JSON, and pure functions over them.

pub mod claim;
pub mod diff;
pub mod immutable;
pub mod leaves;
pub mod managed;
pub mod merge;
pub mod normalise;
pub mod pod;
pub mod preview;
pub mod quantity;
pub mod ready;
pub mod recreate;
pub mod removals;
pub mod secrets;
pub mod selector;
pub mod service;
mod version;
pub mod webhook;
pub mod workload;

use serde_json::Value;
pub use version::KubeVersion;

use crate::Result;

pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
pub const CRD_GROUP: &str = "apiextensions.k8s.io";
pub const CRD_KIND: &str = "CustomResourceDefinition";

/// What makes two objects the same one: the API version is no part of it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId {
    pub kind: String,
    pub group: String,
    /// Empty for an object of cluster scope.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), group: group.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &Value) -> Self {
        Self::new(object.group(), object.kind(), object.namespace(), object.name())
    }

    pub fn core(kind: &str, namespace: &str, name: &str) -> Self {
        Self::new("", kind, namespace, name)
    }

    pub fn crd(name: &str) -> Self {
        Self::new(CRD_GROUP, CRD_KIND, "", name)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_crd(&self) -> bool {
        self.is(CRD_GROUP, CRD_KIND)
    }

    pub fn is_webhook_configuration(&self) -> bool {
        self.group == ADMISSION_GROUP && self.kind.ends_with("WebhookConfiguration")
    }

    /// Whether deleting it destroys something that no backup holds.
    pub fn holds_data(&self) -> bool {
        self.group.is_empty() && matches!(&*self.kind, "PersistentVolumeClaim" | "PersistentVolume" | "Namespace")
    }

    /// Kubernetes gives these two to every namespace.
    pub fn is_in_every_namespace(&self) -> bool {
        matches!((&*self.kind, &*self.name), ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt"))
    }

    /// Whether creating it again would run it again.
    pub fn runs_once(&self) -> bool {
        self.is("batch", "Job") || self.is("", "Pod")
    }
}

impl std::fmt::Display for ObjectId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}/{}", self.kind, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.kind, self.name),
        }
    }
}

/// The group and the version in an `apiVersion`.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Whether the API server's own types serve the group, as opposed to a CRD.
pub fn is_built_in(group: &str) -> bool {
    const DOTTED: [&str; 16] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
        "storagemigration",
    ];
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|short| DOTTED.contains(&short))
}

/// Reads fields by JSON pointer. What is absent or of another type reads as empty.
pub trait Fields {
    fn at(&self, pointer: &str) -> &Value;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }
    fn int(&self, pointer: &str) -> i64 {
        self.at(pointer).as_i64().unwrap_or_default()
    }
    fn flag(&self, pointer: &str) -> bool {
        self.at(pointer).as_bool().unwrap_or_default()
    }
    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map(Vec::as_slice).unwrap_or_default()
    }
    fn entries(&self, pointer: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(pointer).as_object().into_iter().flatten()
    }
    fn kind(&self) -> &str {
        self.text("/kind")
    }
    fn api_version(&self) -> &str {
        self.text("/apiVersion")
    }
    fn group(&self) -> &str {
        split_api_version(self.api_version()).0
    }
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }
    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }
    fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }
    fn label(&self, key: &str) -> &str {
        self.at("/metadata/labels")[key].as_str().unwrap_or_default()
    }
    fn annotation(&self, key: &str) -> &str {
        self.at("/metadata/annotations")[key].as_str().unwrap_or_default()
    }
    fn owners(&self) -> &[Value] {
        self.items("/metadata/ownerReferences")
    }
    fn is_terminating(&self) -> bool {
        !self.at("/metadata/deletionTimestamp").is_null()
    }
    fn condition(&self, name: &str) -> Option<&Value> {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == name)
    }
    fn holds(&self, condition: &str) -> bool {
        self.condition(condition).is_some_and(|condition| condition["status"] == "True")
    }
}

impl Fields for Value {
    fn at<'a>(&'a self, pointer: &str) -> &'a Value {
        // `Value::pointer` allocates for each step, to undo escapes that our own pointers never have.
        let step = |value: &'a Value, key: &str| match value {
            Value::Object(map) => map.get(key),
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        };
        pointer.split(['/']).skip(1).try_fold(self, step).unwrap_or(&Value::Null)
    }
}

/// Sets a field, making maps of whatever lies on the way.
pub fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    let mut place = object;
    for key in path {
        if !place.is_object() {
            *place = Value::Object(Default::default());
        }
        place = &mut place[*key];
    }
    *place = value.into();
}

/// Removes a field, and returns it if it was there.
pub fn take(object: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    parents.iter().try_fold(object, |value, key| value.get_mut(*key))?.as_object_mut()?.remove(*last)
}

/// With no owners, the field goes too.
pub fn set_owners(object: &mut Value, owners: Vec<Value>) {
    if owners.is_empty() {
        take(object, &["metadata", "ownerReferences"]);
    } else {
        set(object, &["metadata", "ownerReferences"], owners);
    }
}

/// The narrowest scope of a list that covers these namespaces: the only one, or else all, which is the empty name.
pub fn common_namespace<'a>(namespaces: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    namespaces.into_iter().reduce(|common, next| if common == next { common } else { "" })
}

fn is_set_by_server(metadata_key: &str) -> bool {
    matches!(
        metadata_key,
        "uid"
            | "resourceVersion"
            | "generation"
            | "creationTimestamp"
            | "managedFields"
            | "selfLink"
            | "deletionTimestamp"
            | "deletionGracePeriodSeconds"
    )
}

fn own_metadata(metadata: &Value) -> impl Iterator<Item = (&String, &Value)> {
    metadata.entries("").filter(|(key, _)| !is_set_by_server(key))
}

/// The object without the metadata that the server sets.
pub fn without_server_metadata(object: &Value) -> Value {
    let Value::Object(fields) = object else { return object.clone() };
    // `managedFields` is most of many objects, so it is not copied first.
    let copy = |(key, value): (&String, &Value)| match key == "metadata" && value.is_object() {
        true => (key.clone(), own_metadata(value).map(|(key, value)| (key.clone(), value.clone())).collect()),
        false => (key.clone(), value.clone()),
    };
    fields.iter().map(copy).collect()
}

/// What an object's author decides: no status, and no metadata that the server sets.
pub fn intent(object: &Value) -> Value {
    let mut object = without_server_metadata(object);
    take(&mut object, &["status"]);
    object
}

/// Whether two objects have one [`intent`].
pub fn has_same_intent(one: &Value, other: &Value) -> bool {
    let content = |object| Value::entries(object, "").filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"));
    content(one).eq(content(other)) && own_metadata(&one["metadata"]).eq(own_metadata(&other["metadata"]))
}

/// The `KIND/NAME` or `KIND/NAMESPACE/NAME` of a flag.
#[derive(Debug, Clone, PartialEq)]
pub struct ObjectRef {
    pub(crate) kind: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl std::str::FromStr for ObjectRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [kind, name] if !kind.is_empty() && !name.is_empty() => {
                Ok(Self { kind: kind.into(), namespace: None, name: name.into() })
            }
            [kind, namespace, name] if !kind.is_empty() && !name.is_empty() => {
                Ok(Self { kind: kind.into(), namespace: Some(namespace.into()), name: name.into() })
            }
            _ => Err("an object is named as KIND/NAME or KIND/NAMESPACE/NAME".into()),
        }
    }
}

impl std::fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [Some(&self.kind), self.namespace.as_ref(), Some(&self.name)];
        f.write_str(&parts.into_iter().flatten().cloned().collect::<Vec<_>>().join("/"))
    }
}
