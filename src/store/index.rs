//! The index of a backup. It is written last, so a backup without one is incomplete.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::text::{count, some_of};
use crate::cluster::{Identity, Resource};

pub(super) const FORMAT: u32 = 1;
pub(super) const FILE: &str = "index.json";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Index {
    pub format: u32,
    pub id: String,
    pub created: Timestamp,
    pub description: String,
    pub cluster: Identity,
    /// As `namespace/name`.
    pub releases: Vec<String>,
    pub files: Vec<Entry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacking: Vec<Lack>,
}

/// A CRD whose objects could not be read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lack {
    pub crd: String,
    pub reason: String,
}

/// One file, of objects of one kind.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    pub role: Role,
    pub resource: Resource,
    /// With no objects there is no file.
    pub count: usize,
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Crd,
    /// All the objects of one CRD.
    CustomResources,
    /// The same objects in an older stored version, which shows fields that the storage version hides.
    OlderVersion,
    /// Objects that a run touches, or that a release renders.
    Objects,
    Records,
}

impl Role {
    pub(super) const ALL: [Self; 5] =
        [Self::Crd, Self::CustomResources, Self::OlderVersion, Self::Objects, Self::Records];

    pub(super) fn folder(self) -> &'static str {
        match self {
            Self::Crd => "crds",
            Self::CustomResources => "resources",
            Self::OlderVersion => "older-versions",
            Self::Objects => "objects",
            Self::Records => "records",
        }
    }
}

impl Index {
    pub fn entries(&self, role: Role) -> impl Iterator<Item = &Entry> {
        self.files.iter().filter(move |entry| entry.role == role)
    }

    pub fn count(&self, role: Role) -> usize {
        self.entries(role).map(|entry| entry.count).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|entry| entry.bytes).sum()
    }

    /// As in `2 CRDs, 40 custom resources, 3 objects`.
    pub fn contents(&self) -> String {
        let nouns = [
            (Role::Crd, "CRD"),
            (Role::CustomResources, "custom resource"),
            (Role::Objects, "object"),
            (Role::Records, "record"),
        ];
        let parts: Vec<_> = nouns
            .iter()
            .filter(|(role, _)| self.count(*role) > 0)
            .map(|(role, noun)| count(self.count(*role), noun))
            .collect();
        let held = if parts.is_empty() { "nothing".into() } else { parts.join(", ") };
        let lacking = some_of(self.lacking.iter().map(|lack| &lack.crd), 3);
        if lacking.is_empty() { held } else { format!("{held}; lacks the objects of {lacking}") }
    }
}
