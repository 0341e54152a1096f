//! The steps that move custom resources to another CRD.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{Plan, Step};
use crate::base::compressed::Compressed;
use crate::base::shared::Shared;
use crate::base::text::matches_glob;
use crate::cluster::{Listing, Resource, Target};
use crate::object::Fields;

/// A plan has several for each object, so they are kept small.
#[derive(Debug, Clone)]
pub enum MigrationStep {
    /// Makes `object`, the copy of the old object as it was planned. If that has changed, it is converted again.
    Copy { pair: Shared<Pair>, object: Compressed, status_apart: bool },
    /// Writes the status of a copy that has none of its own.
    Finish { target: Target, status: Value },
    /// Makes an object under a new owner, unless one of its name exists.
    CreateChild { target: Target, object: Compressed, owner: Box<OwnerChange> },
    /// Gives a child its new owners and `patch`, in one write. With `before` it goes back: it takes `patch` off
    /// again, and stays with an owner whose predecessor has gone.
    Repoint { target: Target, owners: Compressed<Vec<OwnerChange>>, patch: Compressed, before: Option<Compressed> },
    /// Fails unless every old object is in its copy.
    Verify { extent: Box<Extent>, pairs: Vec<Shared<Pair>> },
    /// Fails unless the old objects have no child left. Children that have turned up since the plan are re-parented,
    /// unless they are of a kind that the rules would have changed.
    Sweep { extent: Box<Extent>, pairs: Vec<Shared<Pair>>, ruled: Vec<Resource>, needs_all_kinds: bool },
    /// Deletes an old object that is in its copy, without its finalizers or its children.
    Retire(Shared<Pair>),
    /// Brings back an old object that was deleted.
    Reinstate { target: Target, object: Compressed },
    /// Points whatever still belongs to the copies that `run` made at the old objects.
    GiveBack { extent: Box<Extent>, run: String },
    /// Deletes what `run` made. A copy stays if `source` has gone, and anything stays that has been edited since it
    /// was `left`.
    Discard { target: Target, run: String, source: Option<Box<Target>>, left: Option<Box<Checksums>> },
    /// Waits until the garbage collector has let the deleted objects go.
    AwaitCollected { resource: Resource, namespace: String },
}

/// A migration's rules as the user wrote them.
#[derive(Debug, Clone, Default)]
pub struct RulesFile {
    pub name: String,
    /// Base64, since the file may be in UTF-16.
    pub content: String,
}

/// What the user asked to migrate, by which an interrupted run is known again.
#[derive(Debug, Clone, PartialEq)]
pub struct Selection {
    pub from: String,
    pub to: String,
    pub from_version: Option<String>,
    pub to_version: Option<String>,
    pub namespace: String,
    pub labels: String,
    pub names: BTreeSet<String>,
    pub stop: BTreeSet<String>,
    pub keep_stopped: BTreeSet<String>,
}

/// Which objects move, and where to.
#[derive(Debug, Clone)]
pub struct Extent {
    pub old: Resource,
    pub new: Resource,
    /// Empty for all.
    pub namespace: String,
    pub labels: String,
    /// Globs; none for all.
    pub names: Vec<String>,
}

impl Extent {
    pub fn old_listing(&self) -> Listing {
        Listing::of(&self.old).within(&self.namespace).labelled(&self.labels)
    }

    pub fn new_listing(&self) -> Listing {
        Listing::of(&self.new).within(&self.namespace)
    }

    pub fn names(&self, object: &Value) -> bool {
        self.names.is_empty() || self.names.iter().any(|glob| matches_glob(glob, object.name()))
    }
}

/// An old object and its copy.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Pair {
    pub old: Target,
    pub uid: String,
    pub new: Target,
    /// Of the old object, when the plan was made.
    pub checksums: Checksums,
    /// The copy was there before the run.
    pub earlier: bool,
}

impl Pair {
    pub fn owner_change(&self) -> OwnerChange {
        OwnerChange { from: self.old.clone(), from_uid: Some(self.uid.clone()), to: self.new.clone() }
    }
}

/// One owner that takes another's place.
#[derive(Debug, Clone)]
pub struct OwnerChange {
    pub from: Target,
    /// `None` for whichever it has now.
    pub from_uid: Option<String>,
    pub to: Target,
}

impl OwnerChange {
    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), from_uid: None, to: self.from.clone() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Checksums {
    /// Of its labels and annotations.
    pub metadata: Sum,
    /// Of its `spec`, and whatever stands beside that.
    pub spec: Sum,
    pub status: Sum,
}

/// The first hexadecimal digits of a SHA-256.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Sum([u8; 12]);

impl Sum {
    pub fn of(value: &Value) -> Self {
        let digits = crate::base::files::sha256(value.to_string().as_bytes());
        Self(std::array::from_fn(|place| digits.as_bytes()[place]))
    }
}

impl From<Sum> for String {
    fn from(sum: Sum) -> Self {
        Self::from_utf8_lossy(&sum.0).into()
    }
}

impl TryFrom<String> for Sum {
    type Error = std::array::TryFromSliceError;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        digits.as_bytes().try_into().map(Self)
    }
}

impl Plan {
    /// A file spells a pair out in each step that has it.
    pub(super) fn share_pairs(&mut self) {
        let mut known = HashSet::<Shared<Pair>>::new();
        for step in self.stages.iter_mut().flat_map(|stage| &mut stage.steps) {
            let Step::Migrate(step) = step else { continue };
            let pairs = match &mut **step {
                MigrationStep::Copy { pair, .. } | MigrationStep::Retire(pair) => std::slice::from_mut(pair),
                MigrationStep::Verify { pairs, .. } | MigrationStep::Sweep { pairs, .. } => pairs,
                _ => continue,
            };
            for pair in pairs {
                match known.get(pair) {
                    Some(first) => *pair = first.clone(),
                    None => _ = known.insert(pair.clone()),
                }
            }
        }
    }
}

impl From<MigrationStep> for Step {
    fn from(step: MigrationStep) -> Self {
        Self::Migrate(step.into())
    }
}

impl std::fmt::Display for MigrationStep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Copy { pair, .. } => write!(f, "copy {} to {}", pair.old, pair.new.resource.group),
            Self::Finish { target, .. } => write!(f, "write the status of {target}"),
            Self::CreateChild { target, .. } | Self::Reinstate { target, .. } => write!(f, "create {target}"),
            Self::Repoint { target, .. } => write!(f, "re-parent {target}"),
            Self::Verify { .. } | Self::Sweep { .. } => f.write_str("complete the migration"),
            Self::Retire(pair) => write!(f, "delete {} of {}", pair.old, pair.old.resource.group),
            Self::GiveBack { .. } => f.write_str("give the other children back"),
            Self::Discard { target, .. } => write!(f, "delete {target} of {}", target.resource.api_version()),
            Self::AwaitCollected { resource, .. } => write!(f, "wait for the deleted {} to go", resource.qualified()),
        }
    }
}
