//! The things that a run can do. Each is safe to repeat.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::migration::MigrationStep;
use crate::cluster::Target;
use crate::crd::Crd;
use crate::files::sha256;
use crate::object::diff::{FieldChange, diff};
use crate::object::preview::preview;
use crate::object::{Fields, ObjectId, intent};
use crate::release::{Record, Release, Status};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case")]
pub(crate) enum Step {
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
    Rebind(Box<Rebind>),
    Migrate(Box<MigrationStep>),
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
    /// Gives custom resources back, from a backup, the fields that `pruned_by` has cost them.
    Refill {
        backup: PathBuf,
        pruned_by: Value,
    },
    /// Brings back the custom resources of a backup that have gone.
    Revive {
        backup: PathBuf,
    },
    /// Points the children of owners that were made anew at these. Each is given with the uid it had.
    Reparent {
        owners: Vec<(Target, String)>,
    },
    /// Deletes a StatefulSet's broken pods of another revision, which its controller would wait on for ever.
    Unstick {
        target: Target,
    },
    /// Takes the owners off the claims that would be collected with these objects, other than those in `except`.
    Detach {
        owners: Vec<Target>,
        except: Vec<Target>,
    },
    /// Fails if `definition` would now prune data that the plan did not name, of other objects than `except`.
    Guard {
        definition: Value,
        except: Vec<ObjectId>,
    },
    Wait {
        targets: Vec<Target>,
    },
    Node(Box<super::node::NodeStep>),
}

/// Brings an object in line with its manifest.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Apply {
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
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Ensure {
    pub apply: Apply,
    /// The checksum of the object as the plan found it.
    found: String,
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
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Hook {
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
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Revert {
    pub target: Target,
    pub before: Value,
    /// What the run made of it. Where this is known, what others have changed since then stays.
    pub after: Option<Value>,
    pub reverses: Reversed,
}

/// What became of the object.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Reversed {
    /// The run applied it. It is made anew if it has gone, or cannot be changed back.
    Apply,
    /// The run made it anew, and so does going back.
    Recreation,
    /// The run patched it. It is left alone if it has gone, or been made anew.
    Patch,
    /// Whatever has happened since a backup. A custom resource's status goes back too.
    Time,
}

/// Takes a volume from one claim to another, and leaves its reclaim policy at `policy`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Rebind {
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

impl Step {
    /// What the objects of a CRD need when it goes back from `newer` to `older`: their newer fields saved and their
    /// storage moved beforehand, and afterwards their pruned fields put back from `backup`.
    pub fn around_older_crd(
        older: Crd,
        newer: Crd,
        backup: Option<&Path>,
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
            backup.map(|backup| Self::Refill { backup: backup.into(), pruned_by: newer.0.clone() }),
        )
    }

    pub fn set_status(release: &Release, revision: u32, status: Status, description: Option<String>) -> Self {
        Self::SetStatus { release: release.clone(), revision, status, description }
    }

    /// Whether it only vouches for the steps after it, so that a run which is taken up again must repeat it.
    pub fn goes_stale(&self) -> bool {
        matches!(self, Self::Migrate(step) if matches!(**step, MigrationStep::Sweep { .. }))
    }

    /// Whether data depends on it: if it fails, no later stage may run, even when undoing.
    pub fn guards_data(&self) -> bool {
        match self {
            Self::Rebind(_) | Self::Detach { .. } | Self::Migrate(_) => true,
            Self::Patch { target, .. } => target.id().holds_data(),
            _ => false,
        }
    }

    /// What it applies, surely or only if there is need.
    pub fn manifest(&self) -> Option<&Apply> {
        match self {
            Self::Apply(apply) => Some(apply),
            Self::Ensure(ensure) => Some(&ensure.apply),
            _ => None,
        }
    }

    /// The one object that it writes, if it is about one.
    pub fn target(&self) -> Option<Target> {
        match self {
            Self::Apply(apply) => Some(apply.target.clone()),
            Self::Ensure(ensure) => Some(ensure.apply.target.clone()),
            Self::Hook(hook) => Some(hook.target.clone()),
            Self::Revert(revert) => Some(revert.target.clone()),
            Self::Patch { target, .. } => Some(target.clone()),
            Self::Rebind(rebind) => Some(rebind.from.0.clone()),
            Self::Migrate(step) => step.target().cloned(),
            Self::Delete { target, .. } | Self::DeleteHook { target, .. } | Self::Create { target, .. } => {
                Some(target.clone())
            }
            Self::MoveStorage { definition } => Some(Target::crd(definition.name())),
            Self::DropCrd { name } => Some(Target::crd(name)),
            _ => None,
        }
    }

    /// Where that object can be read before the run.
    pub fn source(&self) -> Option<Target> {
        match self {
            Self::Apply(apply) => Some(apply.current.clone()),
            Self::Ensure(ensure) => Some(ensure.apply.current.clone()),
            // It never writes to an object that was there.
            Self::Create { .. } => None,
            Self::Migrate(step) if step.object().is_some() => None,
            _ => self.target(),
        }
    }

    /// The objects that it carries.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        let (main, others): (_, &[Value]) = match self {
            Self::Apply(apply) => (Some(&apply.object), &apply.previous),
            Self::Ensure(ensure) => (Some(&ensure.apply.object), &[]),
            Self::Hook(hook) => (Some(&hook.object), &[]),
            Self::Revert(revert) => (Some(&revert.before), revert.after.as_slice()),
            Self::Create { object, .. } => (Some(object), &[]),
            Self::Migrate(step) => (step.object(), &[]),
            _ => (None, &[]),
        };
        main.into_iter().chain(others)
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
            Self::Create { target, .. } => write!(f, "create {target}"),
            Self::Revert(revert) => write!(f, "put back {}", revert.target),
            Self::MoveStorage { definition } => {
                write!(f, "store {} as {}", definition.name(), Crd(definition).storage())
            }
            Self::DropCrd { name } => write!(f, "delete CRD {name}"),
            Self::Rescue { definition } => write!(f, "save the newer fields of {}", definition.name()),
            Self::Refill { pruned_by, .. } => write!(f, "put back the pruned fields of {}", pruned_by.name()),
            Self::Revive { .. } => f.write_str("bring back vanished custom resources"),
            Self::Reparent { .. } => f.write_str("point children at their restored owners"),
            Self::Unstick { target } => write!(f, "replace the broken pods of {target}"),
            Self::Patch { target, .. } => write!(f, "patch {target}"),
            Self::Migrate(step) => step.fmt(f),
            Self::Rebind(rebind) => write!(f, "bind {} to {}", rebind.volume, rebind.to.0),
            Self::AwaitStopped { target, .. } => write!(f, "wait for the pods of {target} to go"),
            Self::Detach { .. } => f.write_str("keep the claims of the objects that go"),
            Self::Guard { definition, .. } => write!(f, "go on with {}", definition.name()),
            Self::Wait { .. } => f.write_str("wait"),
            Self::Node(step) => step.fmt(f),
        }
    }
}
