//! The index of a backup. It is written last, so a backup without one is incomplete.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::text::{count, some_of};
use crate::cluster::{Identity, Resource};
use crate::plan::{Operation, Plan, Step};

/// That of a run in a bucket, or an encrypted one. Any other is of format 1.
pub(super) const NEWEST_FORMAT: u32 = 2;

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
    /// The files of role `related`. They stand apart since a reader of format 1 need not know that role.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related: Vec<Entry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Unread>,
    /// The public keys that its files are encrypted to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recipients: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Purpose>,
}

/// What must be known of a run's plan without its key.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Purpose {
    pub operation: Operation,
    /// The other runs whose backups it reads.
    pub needs: Vec<String>,
}

impl Purpose {
    pub fn of(plan: &Plan) -> Self {
        let needs = plan.steps().filter_map(Step::backup).chain(plan.undoes.as_deref());
        Self { operation: plan.operation, needs: Vec::from_iter(BTreeSet::from_iter(needs.map(Into::into))) }
    }
}

/// Objects that belong in the backup, and could not be read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unread {
    pub what: String,
    pub reason: String,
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
    /// These two are of the file as it is stored.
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
    /// What the others mount, read, own or name, and their namespaces.
    Related,
}

impl Role {
    pub(super) const ALL: [Self; 6] =
        [Self::Crd, Self::CustomResources, Self::OlderVersion, Self::Objects, Self::Records, Self::Related];

    pub(super) fn folder(self) -> &'static str {
        match self {
            Self::Crd => "crds",
            Self::CustomResources => "resources",
            Self::OlderVersion => "older-versions",
            Self::Objects => "objects",
            Self::Records => "records",
            Self::Related => "related",
        }
    }
}

impl Index {
    pub(super) fn has_segments(&self) -> bool {
        self.format >= 2
    }

    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        self.files.iter().chain(&self.related)
    }

    /// Each thing that it lacks, with the reason.
    pub fn gaps(&self) -> impl Iterator<Item = (String, &str)> {
        let of_crds = self.lacking.iter().map(|lack| (format!("the objects of {}", lack.crd), &*lack.reason));
        of_crds.chain(self.unread.iter().map(|unread| (unread.what.clone(), &*unread.reason)))
    }

    pub fn entries(&self, role: Role) -> impl Iterator<Item = &Entry> {
        self.all().filter(move |entry| entry.role == role)
    }

    pub fn count(&self, role: Role) -> usize {
        self.entries(role).map(|entry| entry.count).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.all().map(|entry| entry.bytes).sum()
    }

    /// As in `2 CRDs, 40 custom resources, 3 objects`.
    pub fn contents(&self) -> String {
        let nouns = [
            (Role::Crd, "CRD"),
            (Role::CustomResources, "custom resource"),
            (Role::Objects, "object"),
            (Role::Records, "record"),
            (Role::Related, "related object"),
        ];
        let parts: Vec<_> = nouns
            .iter()
            .filter(|(role, _)| self.count(*role) > 0)
            .map(|(role, noun)| count(self.count(*role), noun))
            .collect();
        let held = if parts.is_empty() { "nothing".into() } else { parts.join(", ") };
        let lacking = some_of(self.gaps().map(|(what, _)| what), 3);
        let held = if self.recipients.is_empty() { held } else { held + ", encrypted" };
        if lacking.is_empty() { held } else { format!("{held}; lacks {lacking}") }
    }
}
