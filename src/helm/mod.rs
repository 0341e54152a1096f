//! Helm's release records: their encoding, where they are kept, and what a history means.

mod history;
pub mod lock;
pub mod manifest;
mod pairing;
mod record;
mod store;

pub use history::{History, Revision};
pub use pairing::pairs;
pub use record::{HookRun, Record, Status};
use serde_json::Value;
pub use store::{Driver, MAX_RECORD_BYTES, STACK_ANNOTATION, Stamp, USER_ANNOTATION};

use crate::object::{Fields, set};
use crate::{Error, Result};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const OWNER_NAME: &str = "meta.helm.sh/release-name";
const OWNER_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// Names a release.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Release {
    /// Its records'.
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) driver: Driver,
    pub(crate) home: Home,
}

/// The namespace of a release's objects, where that is not its records', as under Flux. It is learned from a record, and so
/// does not tell one release from another.
#[derive(Debug, Clone, Default, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Home(Option<String>);

impl PartialEq for Home {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Ord for Home {
    fn cmp(&self, _: &Self) -> std::cmp::Ordering {
        std::cmp::Ordering::Equal
    }
}

impl PartialOrd for Home {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl std::hash::Hash for Home {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

impl Release {
    /// # Errors
    /// If Helm would not accept the name, or Kubernetes the namespace.
    pub fn new(namespace: &str, name: &str, driver: Driver) -> Result<Self> {
        check_namespace(namespace)?;
        if helmchart::render::check_release_name(name).is_err() {
            return Err(Error::new(format!("{name:?} is not a release name")).with_hint(
                "a name has at most 53 lower-case letters, digits, '-' and '.'; it comes before the chart, as in Helm",
            ));
        }
        Ok(Self::at(namespace, name, driver))
    }

    /// For names that the cluster has accepted, or that are only shown.
    pub(crate) fn at(namespace: &str, name: &str, driver: Driver) -> Self {
        Self { namespace: namespace.into(), name: name.into(), driver, home: Home::default() }
    }

    /// The namespace of its objects.
    pub(crate) fn home(&self) -> &str {
        self.home.0.as_deref().unwrap_or(&self.namespace)
    }

    pub(crate) fn with_home(&self, home: &str) -> Self {
        Self { home: Home(Some(home.to_owned()).filter(|it| !it.is_empty() && *it != self.namespace)), ..self.clone() }
    }

    /// As one of its records has it.
    pub(crate) fn as_in(&self, record: &Record) -> Self {
        self.with_home(record.body.text("/namespace"))
    }

    /// Marks an object as this release's.
    pub(crate) fn stamp(&self, object: &mut Value) {
        set(object, &["metadata", "labels", MANAGED_BY], "Helm");
        set(object, &["metadata", "annotations", OWNER_NAME], self.name.as_str());
        set(object, &["metadata", "annotations", OWNER_NAMESPACE], self.home());
    }

    /// The merge patch that makes an object this release's.
    pub(crate) fn marks(&self) -> Value {
        let mut patch = Value::Null;
        self.stamp(&mut patch);
        patch
    }

    pub(crate) fn owns(&self, object: &Value) -> bool {
        object.annotation(OWNER_NAME) == self.name && object.annotation(OWNER_NAMESPACE) == self.home()
    }

    /// The other release that an object says it belongs to.
    pub(crate) fn rival(&self, object: &Value) -> Option<String> {
        owner(object).filter(|_| !self.owns(object))
    }

    /// How a command line names it.
    pub(crate) fn arguments(&self) -> String {
        format!("{} -n {}", self.name, self.namespace)
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The release that an object says it belongs to, as `namespace/name`.
pub fn owner(object: &Value) -> Option<String> {
    let name = object.annotation(OWNER_NAME);
    (!name.is_empty()).then(|| format!("{}/{name}", object.annotation(OWNER_NAMESPACE)))
}

pub fn is_kept(object: &Value) -> bool {
    object.annotation(RESOURCE_POLICY).trim().eq_ignore_ascii_case("keep")
}

pub fn check_namespace(namespace: &str) -> Result<()> {
    if namespace.len() > 63 || !is_dns_label(namespace) {
        return Err(Error::new(format!("{namespace:?} is not a namespace's name"))
            .with_hint("a namespace has at most 63 lower-case letters, digits and '-'"));
    }
    Ok(())
}

fn is_dns_label(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}
