//! The things that a run can do. Each is safe to repeat.

use serde_json::Value;

use super::migration::MigrationStep;
use super::node::NodeStep;
use crate::base::compressed::Compressed;
use crate::base::files::sha256;
use crate::cluster::Target;
use crate::crd::Crd;
use crate::helm::{Record, Release, Status};
use crate::object::diff::{FieldChange, diff};
use crate::object::preview::preview;
use crate::object::{Fields, ObjectId, intent};

/// The steps that operations share, and then those of each operation.
#[derive(Debug, Clone)]
pub enum Step {
    /// Fails if somebody else has taken the revision's number.
    CreateRecord {
        release: Release,
        record: Record,
    },
    SetStatus {
        release: Release,
        revision: u32,
        status: Status,
        description: Option<String>,
    },
    DeleteRecord {
        release: Release,
        revision: u32,
    },
    Apply(Box<Apply>),
    Ensure(Box<Ensure>),
    Hook(Box<Hook>),
    /// Leaves alone an object that another release than `owner` has taken, or that has another `uid`.
    Delete {
        target: Target,
        uid: Option<String>,
        owner: Option<Release>,
    },
    /// Deletes a hook's object. With `spare_failed`, a Job or Pod that failed stays, for its logs.
    DeleteHook {
        target: Target,
        spare_failed: bool,
    },
    /// Makes an object as a backup holds it, unless one of that name exists.
    Create {
        target: Target,
        object: Value,
    },
    Revert(Box<Revert>),
    /// Sends a merge patch to an object, if it is there. With `as_helm` the fields are Helm's to change later.
    Patch {
        target: Target,
        patch: Value,
        as_helm: bool,
    },

    /// Waits until a workload that was scaled to zero, or deleted, has no pod left.
    AwaitStopped {
        target: Target,
        selector: String,
    },
    /// Moves a CRD's objects to the storage version of `definition`, and off the versions that it lacks.
    MoveStorage {
        definition: Value,
    },
    /// Deletes a CRD if it holds no objects.
    DropCrd {
        name: String,
    },
    /// Saves the custom resources that have fields which `definition` is about to hide.
    Rescue {
        definition: Value,
    },

    /// Points the children of owners that were recreated at these. Each is given with the uid it had.
    Reparent {
        owners: Vec<(Target, String)>,
    },

    /// Takes the owners off the claims that would be collected with these objects, other than those in `except`. When
    /// undoing, also off all that is older than they are, and the copies in `except` are kept from the collector.
    Detach {
        owners: Vec<Target>,
        except: Vec<Target>,
    },

    Wait {
        targets: Vec<Target>,
    },
    Release(ReleaseStep),
    Adopt(AdoptStep),
    Restore(RestoreStep),
    Migrate(Box<MigrationStep>),
    Node(Box<NodeStep>),
}

#[derive(Debug, Clone)]
pub enum ReleaseStep {
    /// Deletes the pods that a StatefulSet's controller would wait on for ever: the broken ones of another revision, and
    /// those that lack one of its claims.
    ReplaceStuckPods { target: Target },
    /// Fails if `definition` would now prune data that the plan did not name, of other objects than `except`.
    Guard { definition: Value, except: Vec<ObjectId> },
    /// Waits until only the present pods of `workloads` are behind the webhooks' Services, and until the `uncertified`
    /// configurations have been given their certificates.
    AwaitWebhooks { workloads: Vec<Target>, services: Vec<ObjectId>, uncertified: Vec<Target> },
    /// Fails if a webhook behind these Services keeps a CRD's objects from being read or written.
    TryWebhooks { crd: String, services: Vec<ObjectId> },
    /// Fails if an admission webhook of this configuration, behind these Services, does not answer.
    TryAdmission { configuration: Target, services: Vec<ObjectId> },
    /// Fails if a new pod of a workload is crashing.
    StillRunning { target: Target },
    /// Fails while objects are stored in a version that only the present conversion webhook can turn into `definition`'s.
    KeepConverter { definition: Value },
}

#[derive(Debug, Clone)]
pub enum AdoptStep {
    Rebind(Box<Rebind>),
    /// Deletes an object that lives on in a copy, and gives its last state. No finalizer is set off.
    Withdraw {
        target: Target,
        uid: String,
    },
    /// Copies an object as it is by then, or as it was withdrawn, with `patch` over it.
    Carry {
        from: Target,
        to: Target,
        patch: Value,
    },
    /// Deletes copies with all that they have come to own, and sets off no finalizer of theirs or of a custom resource.
    DropCopies {
        targets: Vec<Target>,
    },
}

/// `backup` is a run's ID, or the path of its folder where that lies outside the store.
#[derive(Debug, Clone)]
pub enum RestoreStep {
    /// Gives custom resources back the fields that `pruned_by` has cost them.
    Refill { backup: String, pruned_by: Value },
    /// Brings back the custom resources that have gone.
    RestoreMissing { backup: String },
    /// Makes an object as a backup holds it, in place of one that has been made since the plan was. With `holds_data`,
    /// what comes later would start empty without it.
    BringBack { target: Target, object: Compressed, holds_data: bool },
    /// Gives an object these owners, as they are now.
    GiveOwners { target: Target, owners: Vec<Value> },
    /// Keeps a volume for a claim that is about to be made, unless another than the one with the uid `released_by` has had it.
    ReserveVolume { volume: Target, claim: Target, released_by: String },
}

/// Brings an object in line with its manifest.
#[derive(Debug, Clone)]
pub struct Apply {
    pub target: Target,
    /// Where it can be read before the run, which differs if its version is new.
    pub current: Target,
    pub object: Value,
    /// Its earlier manifests, whose other fields go.
    pub previous: Vec<Value>,
    /// Delete it first.
    pub recreate: bool,
}

impl Apply {
    /// For an object that can be read where it is written.
    pub fn new(target: Target, object: Value, previous: Vec<Value>) -> Self {
        Self { current: target.clone(), target, object, previous, recreate: false }
    }

    /// What it would do to `live`.
    pub fn changes(&self, live: &Value) -> Vec<FieldChange> {
        diff(&intent(live), &intent(&preview(live, &self.previous, &self.object)))
    }

    /// A checksum for each value of `live` that it replaces or removes.
    pub fn overwrites(&self, live: &Value) -> Vec<String> {
        let mut changes = self.changes(live);
        changes.retain(|change| change.before.is_some());
        // An autoscaler never stops changing these, so only that they differ counts.
        let value = |change: &FieldChange| if change.path == "spec.replicas" { None } else { change.before.clone() };
        changes
            .iter()
            .map(|change| {
                sha256(serde_json::json!([change.path, value(change)]).to_string().as_bytes())[..16].to_owned()
            })
            .collect()
    }
}

/// Applies an object that needed no change when the plan was made, should it need one by its turn: a hook may have
/// deleted it.
#[derive(Debug, Clone)]
pub struct Ensure {
    pub apply: Apply,
    /// The checksum of the object as the plan found it.
    pub(super) found: String,
}

impl Ensure {
    pub fn new(apply: &Apply, live: &Value) -> Self {
        Self { apply: apply.clone(), found: Self::checksum(live) }
    }

    fn checksum(live: &Value) -> String {
        sha256(intent(live).to_string().as_bytes())
    }

    pub fn is_met_by(&self, live: &Value) -> bool {
        // A claim that somebody has expanded cannot go back.
        let may_differ = self.apply.target.id().holds_data();
        !live.is_terminating()
            && (may_differ || Self::checksum(live) == self.found || self.apply.changes(live).is_empty())
    }
}

/// Creates a hook's object, and waits for its end.
#[derive(Debug, Clone)]
pub struct Hook {
    pub target: Target,
    pub object: Value,
    pub event: String,
    /// The hook's path and name in the record.
    pub path: String,
    pub name: String,
    /// Delete an object of that name first.
    pub replace: bool,
    pub delete_on_failure: Vec<Target>,
}

/// Puts an object back as it was `before`.
#[derive(Debug, Clone)]
pub struct Revert {
    pub target: Target,
    pub before: Value,
    /// What the run made of it. Where this is known, what others have changed since then stays.
    pub after: Option<Value>,
    pub reverses: Reversed,
}

/// What became of the object.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reversed {
    /// The run applied it. It is recreated if it has gone, or cannot be changed back.
    Apply,
    /// The run recreated it, and so does going back.
    Recreation,
    /// The run patched it. It is left alone if it has gone, or been recreated.
    Patch,
    /// Whatever has happened since a backup. A custom resource's status goes back too.
    Time,
}

/// Takes a volume from one claim to another, and leaves its reclaim policy at `policy`.
#[derive(Debug, Clone)]
pub struct Rebind {
    pub volume: Target,
    pub policy: String,
    /// Each claim with its address.
    pub from: (Target, Value),
    pub to: (Target, Value),
}

impl Rebind {
    /// What keeps the volume's data while it has no claim. It must come before anything that may delete one.
    pub fn hold(&self) -> Step {
        let patch = serde_json::json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
        Step::Patch { target: self.volume.clone(), patch, as_helm: false }
    }

    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone(), ..self.clone() }
    }
}

impl From<Rebind> for Step {
    fn from(rebind: Rebind) -> Self {
        Self::Adopt(AdoptStep::Rebind(rebind.into()))
    }
}

impl From<Revert> for Step {
    fn from(revert: Revert) -> Self {
        Self::Revert(revert.into())
    }
}

impl From<Apply> for Step {
    fn from(apply: Apply) -> Self {
        Self::Apply(apply.into())
    }
}

impl Step {
    /// What the objects of a CRD need when it goes back from `newer` to `older`: their newer fields saved and their
    /// storage moved beforehand, and afterwards their pruned fields put back from `backup`.
    pub fn around_older_crd(
        older: Crd,
        newer: Crd,
        backup: Option<&str>,
    ) -> (Option<Self>, Option<Self>, Option<Self>) {
        if older.0["spec"]["versions"] == newer.0["spec"]["versions"] {
            return (None, None, None);
        }
        let moves =
            older.storage() != newer.storage() || newer.versions().any(|version| older.version(version).is_none());
        let may_hide = moves || crate::crd::diff::diff(newer, older).iter().any(|change| change.is_breaking());
        (
            may_hide.then(|| Self::Rescue { definition: older.0.clone() }),
            moves.then(|| Self::MoveStorage { definition: older.0.clone() }),
            backup
                .map(|backup| Self::Restore(RestoreStep::Refill { backup: backup.into(), pruned_by: newer.0.clone() })),
        )
    }

    pub fn set_status(release: &Release, revision: u32, status: Status, description: Option<String>) -> Self {
        Self::SetStatus { release: release.clone(), revision, status, description }
    }

    pub fn rebind(&self) -> Option<&Rebind> {
        if let Self::Adopt(AdoptStep::Rebind(rebind)) = self { Some(rebind) } else { None }
    }

    /// Whether all that it does is to delete its subject.
    pub fn deletes(&self) -> bool {
        matches!(self, Self::Delete { .. } | Self::DropCrd { .. } | Self::Adopt(AdoptStep::Withdraw { .. }))
    }

    /// The earlier backup that it reads.
    pub fn backup(&self) -> Option<&str> {
        let Self::Restore(RestoreStep::Refill { backup, .. } | RestoreStep::RestoreMissing { backup }) = self else {
            return None;
        };
        Some(backup)
    }

    /// Whether it brings back what an operator itself may be made of, which so cannot wait for the operator's webhook.
    pub fn may_bring_operator_back(&self) -> bool {
        let (Self::Create { target, .. } | Self::Restore(RestoreStep::BringBack { target, .. })) = self else {
            return false;
        };
        crate::object::is_built_in(&target.resource.group)
    }

    /// What it applies, surely or only if there is need.
    pub fn manifest(&self) -> Option<&Apply> {
        match self {
            Self::Apply(apply) => Some(apply),
            Self::Ensure(ensure) => Some(&ensure.apply),
            _ => None,
        }
    }
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::CreateRecord { release, record } => write!(f, "record revision {} of {release}", record.revision()),
            Self::SetStatus { release, revision, status, .. } => {
                write!(f, "mark revision {revision} of {release} as {status}")
            }
            Self::DeleteRecord { release, revision } => write!(f, "delete revision {revision} of {release}"),
            Self::Apply(apply) => write!(f, "{} {}", if apply.recreate { "recreate" } else { "apply" }, apply.target),
            Self::Ensure(ensure) => write!(f, "apply {}", ensure.apply.target),
            Self::Hook(hook) => write!(f, "{} hook {}", hook.event, hook.target),
            Self::Delete { target, .. } | Self::DeleteHook { target, .. } => write!(f, "delete {target}"),
            Self::Create { target, .. } | Self::Restore(RestoreStep::BringBack { target, .. }) => {
                write!(f, "create {target}")
            }
            Self::Revert(revert) => write!(f, "put back {}", revert.target),
            Self::MoveStorage { definition } => {
                write!(f, "store {} as {}", definition.name(), Crd(definition).storage())
            }
            Self::DropCrd { name } => write!(f, "delete CRD {name}"),
            Self::Rescue { definition } => write!(f, "save the newer fields of {}", definition.name()),
            Self::Restore(RestoreStep::Refill { pruned_by, .. }) => {
                write!(f, "put back the pruned fields of {}", pruned_by.name())
            }
            Self::Restore(RestoreStep::RestoreMissing { .. }) => f.write_str("bring back vanished custom resources"),
            Self::Restore(RestoreStep::GiveOwners { target, .. }) => write!(f, "give {target} its owners"),
            Self::Restore(RestoreStep::ReserveVolume { volume, claim, .. }) => write!(f, "keep {volume} for {claim}"),
            Self::Reparent { .. } => f.write_str("point children at their restored owners"),
            Self::Release(ReleaseStep::ReplaceStuckPods { target }) => write!(f, "replace the broken pods of {target}"),
            Self::Patch { target, .. } => write!(f, "patch {target}"),
            Self::Migrate(step) => step.fmt(f),
            Self::Adopt(AdoptStep::Rebind(rebind)) => write!(f, "bind {} to {}", rebind.volume, rebind.to.0),
            Self::Adopt(AdoptStep::Withdraw { target, .. }) => write!(f, "withdraw {target}"),
            Self::Adopt(AdoptStep::Carry { from, to, .. }) => write!(f, "copy {from} to {to}"),
            Self::Adopt(AdoptStep::DropCopies { .. }) => f.write_str("delete the copies"),
            Self::AwaitStopped { target, .. } => write!(f, "wait for the pods of {target} to go"),
            Self::Detach { .. } => f.write_str("keep the claims of the objects that go"),
            Self::Release(ReleaseStep::Guard { definition, .. }) => write!(f, "go on with {}", definition.name()),
            Self::Release(ReleaseStep::AwaitWebhooks { .. }) => f.write_str("wait for the webhooks"),
            Self::Release(ReleaseStep::TryWebhooks { crd, .. }) => write!(f, "try the webhooks of {crd}"),
            Self::Release(ReleaseStep::TryAdmission { configuration, .. }) => {
                write!(f, "try the webhooks of {configuration}")
            }
            Self::Release(ReleaseStep::StillRunning { target }) => write!(f, "look at the pods of {target}"),
            Self::Release(ReleaseStep::KeepConverter { definition }) => {
                write!(f, "do without the conversion webhook of {}", definition.name())
            }
            Self::Wait { .. } => f.write_str("wait"),
            Self::Node(step) => step.fmt(f),
        }
    }
}
