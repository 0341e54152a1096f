//! The steps that move custom resources to another CRD, and the mark by which a copy is known.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Step;
use crate::cluster::{Listing, Resource, Target};
use crate::files::sha256;
use crate::object::{Fields, set, take};
use crate::text::matches_glob;

const LINEAGE: &str = "chartup/migrated-from";
/// On an object that a run's rules made.
pub const MADE_BY: &str = "chartup/made-by";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "migrate", rename_all = "kebab-case")]
pub enum MigrationStep {
    /// Makes `object`, the copy of the old object as it was planned. If that has changed, it is converted again.
    Copy { pair: Pair, object: Value, status_apart: bool },
    /// Writes the status of a copy that has none of its own.
    Finish { target: Target, status: Value },
    /// Makes an object under a new owner, unless one of its name exists.
    Spawn { target: Target, object: Value, owner: Succession },
    /// Gives a child its new owners and `patch`, in one write. With `before` it goes back: it takes `patch` off
    /// again, and stays with an owner whose predecessor has gone.
    Repoint { target: Target, owners: Vec<Succession>, patch: Value, before: Option<Value> },
    /// Fails unless every old object is in its copy.
    Verify { extent: Extent, pairs: Vec<Pair> },
    /// Fails unless the old objects have no child left. Children that have turned up since the plan are re-parented,
    /// unless they are of a kind that the rules would have changed.
    Sweep { extent: Extent, pairs: Vec<Pair>, ruled: Vec<Resource>, needs_all_kinds: bool },
    /// Deletes an old object that is in its copy, without its finalizers or its children.
    Retire(Pair),
    /// Brings back an old object that was deleted.
    Reinstate { target: Target, object: Value },
    /// Points whatever still belongs to the copies that `run` made at the old objects.
    GiveBack { extent: Extent, run: String },
    /// Deletes what `run` made. A copy stays if `source` has gone, and anything stays that has been edited since it
    /// was `left`.
    Discard { target: Target, run: String, source: Option<Target>, left: Option<Checksums> },
    /// Waits until the garbage collector has let the deleted objects go.
    AwaitCollected { resource: Resource, namespace: String },
}

/// What the user asked to migrate, by which an interrupted run is known again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
#[derive(Debug, Clone, Serialize, Deserialize)]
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
#[derive(Debug, Clone, Serialize, Deserialize)]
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
    /// Whether nothing has been written to `old` since it was copied or, for an earlier copy, since the plan.
    pub fn is_carried(&self, old: &Value, copy: &Value) -> bool {
        let copied = if self.earlier { Some(self.checksums.clone()) } else { Lineage::of(copy).map(|it| it.source) };
        copied == Some(Checksums::of(old)) && !copy.is_terminating()
    }

    pub fn succession(&self) -> Succession {
        Succession { from: self.old.clone(), from_uid: Some(self.uid.clone()), to: self.new.clone() }
    }
}

/// One owner that takes another's place.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Succession {
    pub from: Target,
    /// `None` for whichever it has now.
    pub from_uid: Option<String>,
    pub to: Target,
}

impl Succession {
    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), from_uid: None, to: self.from.clone() }
    }
}

/// Replaces whole references: an old kind with a new uid would get the child collected at once.
pub fn repoint(child: &mut Value, from_uid: &str, to: &Target, to_uid: &str) {
    let mut references = child.owners().to_vec();
    let Some(place) = references.iter().position(|reference| reference["uid"] == from_uid) else { return };
    let mut replacement = references[place].clone();
    json_patch::merge(&mut replacement, &reference(to, to_uid));
    if let Some(present) =
        references.iter().find(|reference| reference["uid"] == to_uid && reference.flag("/controller"))
    {
        replacement = present.clone();
    }
    references.retain(|reference| reference["uid"] != from_uid && reference["uid"] != to_uid);
    references.insert(place.min(references.len()), replacement);
    set(child, &["metadata", "ownerReferences"], references);
}

pub fn reference(owner: &Target, uid: &str) -> Value {
    json!({"apiVersion": owner.resource.api_version(), "kind": owner.resource.kind, "name": owner.name, "uid": uid})
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checksums {
    /// Of its labels and annotations.
    pub metadata: String,
    /// Of its [`substance`].
    pub spec: String,
    pub status: String,
}

impl Checksums {
    pub fn of(object: &Value) -> Self {
        let sum = |value: &Value| sha256(value.to_string().as_bytes())[..12].to_owned();
        let marks = json!([object["metadata"]["labels"], object["metadata"]["annotations"]]);
        Self { metadata: sum(&marks), spec: sum(&substance(object)), status: sum(&object["status"]) }
    }

    /// A controller's writes to the status are no edit.
    pub fn is_edit_of(&self, earlier: &Self) -> bool {
        self.metadata != earlier.metadata || self.spec != earlier.spec
    }
}

/// An object's `spec`, and whatever stands beside it.
pub fn substance(object: &Value) -> Value {
    let mut object = object.clone();
    for key in ["apiVersion", "kind", "metadata", "status"] {
        take(&mut object, &[key]);
    }
    object
}

/// What a copy says about the object that it was made from. Later runs read it, so it only ever gains fields.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lineage {
    pub crd: String,
    pub name: String,
    pub uid: String,
    pub run: String,
    /// Of the old object, and of what the rules made of it.
    pub source: Checksums,
    pub converted: Checksums,
}

impl Lineage {
    pub fn of(copy: &Value) -> Option<Self> {
        serde_json::from_str(copy.annotation(LINEAGE)).ok()
    }

    pub fn stamp(copy: &mut Value, (source, old): (&Target, &Value), run: &str) {
        let (crd, name, uid) = (source.resource.qualified(), source.name.clone(), old.uid().into());
        let lineage =
            Self { crd, name, uid, run: run.into(), source: Checksums::of(old), converted: Checksums::of(copy) };
        set(copy, &["metadata", "annotations", LINEAGE], json!(lineage).to_string());
    }

    /// An old object that was restored from a backup has another uid, and the same content.
    pub fn is_from(&self, source: &Target, old: &Value) -> bool {
        self.crd == source.resource.qualified()
            && self.name == source.name
            && (self.uid == old.uid() || !Checksums::of(old).is_edit_of(&self.source))
    }
}

impl From<MigrationStep> for Step {
    fn from(step: MigrationStep) -> Self {
        Self::Migrate(step.into())
    }
}

impl MigrationStep {
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Copy { pair, .. } => Some(&pair.new),
            Self::Retire(pair) => Some(&pair.old),
            Self::Finish { target, .. }
            | Self::Spawn { target, .. }
            | Self::Reinstate { target, .. }
            | Self::Repoint { target, .. }
            | Self::Discard { target, .. } => Some(target),
            Self::Verify { .. } | Self::Sweep { .. } | Self::GiveBack { .. } | Self::AwaitCollected { .. } => None,
        }
    }

    /// The object that it makes.
    pub fn object(&self) -> Option<&Value> {
        match self {
            Self::Copy { object, .. } | Self::Spawn { object, .. } | Self::Reinstate { object, .. } => Some(object),
            _ => None,
        }
    }
}

impl std::fmt::Display for MigrationStep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Copy { pair, .. } => write!(f, "copy {} to {}", pair.old, pair.new.resource.group),
            Self::Finish { target, .. } => write!(f, "write the status of {target}"),
            Self::Spawn { target, .. } | Self::Reinstate { target, .. } => write!(f, "create {target}"),
            Self::Repoint { target, .. } => write!(f, "re-parent {target}"),
            Self::Verify { .. } | Self::Sweep { .. } => f.write_str("complete the migration"),
            Self::Retire(pair) => write!(f, "delete {} of {}", pair.old, pair.old.resource.group),
            Self::GiveBack { .. } => f.write_str("give the other children back"),
            Self::Discard { target, .. } => write!(f, "delete {target} of {}", target.resource.api_version()),
            Self::AwaitCollected { resource, .. } => write!(f, "wait for the deleted {} to go", resource.qualified()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_replaced_in_its_place_and_never_doubled() {
        let to = Resource::new("new.io", "v2", "B", "bs", true).target("n", "b");
        let repointed = |references: Value| {
            let mut child = json!({"metadata": {"ownerReferences": references}});
            repoint(&mut child, "old", &to, "new");
            child["metadata"]["ownerReferences"].take()
        };
        let new = json!({"apiVersion": "new.io/v2", "kind": "B", "name": "b", "uid": "new", "controller": true});
        let (old, other) = (json!({"apiVersion": "old.io/v1", "uid": "old", "controller": true}), json!({"uid": "x"}));
        assert_eq!(repointed(json!([old, other])), json!([new, other]));
        assert_eq!(repointed(json!([reference(&to, "new"), old])), json!([new]));
        assert_eq!(repointed(json!([{"uid": "old"}, new])), json!([new]));
        assert_eq!(repointed(json!([other])), json!([other]));
    }
}
