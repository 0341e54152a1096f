//! Format 1 of a saved plan, key by key. `tests/samples/` holds what released versions have written.
//!
//! Findings, field changes, statuses, drivers and CRD policies are stored as the JSON output and Helm spell them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::migration::{Checksums, Extent, MigrationStep, OwnerChange, Pair, RulesFile, Selection};
use super::node::{DrainPolicy, NodeGoal, NodeRole, NodeStep, Pool};
use super::{
    Action, AdoptStep, Apply, Change, Code, CrdChoice, Ensure, Expectation, Hook, ImageChange, Lock, OnFailure,
    Operation, Phase, Plan, PlannedRelease, Preview, Rebind, RecordAction, ReleaseStep, RestoreStep, Reversed, Revert,
    Settings, Stage, Step, UpgradeNote, Waivers,
};
use crate::base::keys::{Keys, Stored, keys};
use crate::cluster::{Identity, Resource, ResourceNames, Target};
use crate::crd::diff::{Effect, SchemaChange};
use crate::graph::Reach;
use crate::helm::{Record, Release, Revision};
use crate::object::{ObjectId, ObjectRef};

keys!(large struct Plan {
    operation: "operation", title: "title", cluster: "cluster", undoes: "undoes", releases: "claims", own_lock: "own_lock",
    expectations: "expectations", guarded: "guarded" or default, gated: "gated", backup_crds: "backup_crds",
    backup_objects: "backup_objects", stages: "stages", settings: "settings", rules: "rules", selection: "selection",
    findings: "findings", preview: "preview", reserved: "reserved" or default, backup_reach: "backup_reach",
    stack: "stack";; secrets backup_releases
});
keys!(words Operation {
    Install: "install", Upgrade: "upgrade", Rollback: "rollback", Backup: "backup", Restore: "restore",
    MigrateStorage: "migrate-storage", Migrate: "migrate", Adopt: "adopt", Undo: "undo", Drain: "drain",
    UpgradeNodes: "upgrade-nodes"
});
keys!(words Reach { Near: "near", Whole: "whole" });
keys!(large struct Stage { phase: "phase", title: "title", steps: "steps" });
keys!(words Phase { Prepare: "prepare", Lock: "lock", Work: "work", Commit: "commit" });
keys!(words OnFailure { Undo: "undo", UndoUntilCommit: "undo-until-commit", Uncordon: "uncordon", Stop: "stop", GoOn: "go-on" });
keys!(struct Lock { lease: "lease", subject: "subject", recovery: "recovery", has_record: "has_record", fences: "fences" });
keys!(enum Expectation by "is" {
    Absent "absent" { target: "target" }
    Unchanged "unchanged" { target: "target", uid: "uid", generation: "generation" }
    OwnedBy "owned-by" { target: "target", owner: "owner" }
    Overwrites "overwrites" { target: "target", fields: "fields" }
});

// Objects and releases.
keys!(struct Identity { server: "server", uid: "uid";; context });
keys!(struct ResourceNames { group: "group", version: "version", kind: "kind", plural: "plural", namespaced: "namespaced" });
keys!(struct Target { namespace: "namespace", name: "name"; resource });
keys!(struct ObjectId { kind: "kind", group: "group", namespace: "namespace", name: "name" });
keys!(struct ObjectRef { kind: "kind", namespace: "namespace", name: "name" });
keys!(struct Release { namespace: "namespace", name: "name", driver: "driver", home: "objects_namespace" });
keys!(struct Revision { number: "number", status: "status", uid: "uid", run: "run" });
keys!(struct Record { body: "body", labels: "labels" });
keys!(struct PlannedRelease {
    release: "release", newest: "newest", good: "good", revision: "revision", repair: "repair", action: "stake"
});
keys!(words RecordAction { Add: "revises", Trim: "trims", Delete: "retires", Watch: "watches" });

// The preview.
keys!(struct Change { id: "id", action: "action", restarts: "restarts", fields: "fields", schema: "schema" });
keys!(large struct Preview {
    changes: "changes", unchanged: "unchanged", record_changes: "record_changes", crd_policy: "crd_policy", values: "values",
    remarks: "remarks", irreversible: "irreversible", notes: "notes", defaults: "defaults" or default,
    images: "images" or default, upgrade_notes: "upgrade_notes" or default;; keys
});
keys!(struct ImageChange { object: "object", container: "container", before: "before", after: "after" });
keys!(struct UpgradeNote { file: "file", title: "title", text: "text" });
keys!(struct CrdChoice { policy: "policy", reason: "reason" });
keys!(words Action { Create: "create", Change: "change", Recreate: "recreate", Delete: "delete", Adopt: "adopt" });
keys!(struct SchemaChange { version: "version", path: "path", effect: "effect", detail: "detail" });
keys!(words Effect { FieldAdded: "field-added", FieldRemoved: "field-removed", Breaking: "breaking", Compatible: "compatible" });

// The steps that operations share.
keys!(enum Step by "do" {
    CreateRecord "create-record" { release: "release", record: "record" }
    SetStatus "set-status" { release: "release", revision: "revision", status: "status", description: "description" }
    DeleteRecord "delete-record" { release: "release", revision: "revision" }
    Delete "delete" { target: "target", uid: "uid", owner: "owner" }
    DeleteHook "delete-hook" { target: "target", spare_failed: "spare_failed" }
    Create "create" { target: "target", object: "object" }
    Patch "patch" { target: "target", patch: "patch", as_helm: "as_helm" }
    AwaitStopped "await-stopped" { target: "target", selector: "selector" }
    MoveStorage "move-storage" { definition: "definition" }
    DropCrd "drop-crd" { name: "name" }
    Rescue "rescue" { definition: "definition" }
    Reparent "reparent" { owners: "owners" }
    Detach "detach" { owners: "owners", except: "except" }
    Wait "wait" { targets: "targets" };
    Apply "apply", Ensure "ensure", Hook "hook", Revert "revert", Migrate "migrate", Node "node", Release, Adopt, Restore
});
keys!(struct Apply { target: "target", current: "current", object: "object", previous: "previous", recreate: "recreate" });
keys!(struct Ensure { apply: "apply", found: "found" });
keys!(struct Hook {
    target: "target", object: "object", event: "event", path: "path", name: "name", replace: "replace",
    delete_on_failure: "delete_on_failure"
});
keys!(struct Revert { target: "target", before: "before", after: "after", reverses: "reverses" });
keys!(words Reversed { Apply: "apply", Recreation: "recreation", Patch: "patch", Time: "time" });

// Upgrades, adoptions and restores.
keys!(enum ReleaseStep by "do" {
    ReplaceStuckPods "unstick" { target: "target" }
    Guard "guard" { definition: "definition", except: "except" }
    AwaitWebhooks "await-webhooks" { workloads: "workloads", services: "services", uncertified: "uncertified" }
    TryWebhooks "try-webhooks" { crd: "crd", services: "services" }
    TryAdmission "try-admission" { configuration: "configuration", services: "services" }
    StillRunning "still-running" { target: "target" }
    KeepConverter "keep-converter" { definition: "definition" }
});
keys!(enum AdoptStep by "do" {
    Withdraw "withdraw" { target: "target", uid: "uid" }
    Carry "carry" { from: "from", to: "to", patch: "patch" }
    DropCopies "drop-copies" { targets: "targets" };
    Rebind "rebind"
});
keys!(struct Rebind { volume: "volume", policy: "policy", from: "from", to: "to" });
keys!(enum RestoreStep by "do" {
    Refill "refill" { backup: "backup", pruned_by: "pruned_by" }
    RestoreMissing "revive" { backup: "backup" }
    BringBack "bring-back" { target: "target", object: "object", holds_data: "holds_data" }
    GiveOwners "give-owners" { target: "target", owners: "owners" }
    ReserveVolume "reserve-volume" { volume: "volume", claim: "claim", released_by: "released_by" }
});

// Migrations.
keys!(enum MigrationStep by "migrate" {
    Copy "copy" { pair: "pair", object: "object", status_apart: "status_apart" }
    Finish "finish" { target: "target", status: "status" }
    CreateChild "spawn" { target: "target", object: "object", owner: "owner" }
    Repoint "repoint" { target: "target", owners: "owners", patch: "patch", before: "before" }
    Verify "verify" { extent: "extent", pairs: "pairs" }
    Sweep "sweep" { extent: "extent", pairs: "pairs", ruled: "ruled", needs_all_kinds: "needs_all_kinds" }
    Reinstate "reinstate" { target: "target", object: "object" }
    GiveBack "give-back" { extent: "extent", run: "run" }
    Discard "discard" { target: "target", run: "run", source: "source", left: "left" }
    AwaitCollected "await-collected" { resource: "resource", namespace: "namespace" };
    Retire "retire"
});
keys!(struct RulesFile { name: "file", content: "content" });
keys!(struct Selection {
    from: "from", to: "to", from_version: "from_version", to_version: "to_version", namespace: "namespace",
    labels: "labels", names: "names", stop: "stop", keep_stopped: "keep_stopped"
});
keys!(struct Extent { old: "old", new: "new", namespace: "namespace", labels: "labels", names: "names" });
keys!(struct Pair { old: "old", uid: "uid", new: "new", checksums: "checksums", earlier: "earlier" });
keys!(struct OwnerChange { from: "from", from_uid: "from_uid", to: "to" });
keys!(struct Checksums { metadata: "metadata", spec: "spec", status: "status" });

// Nodes.
keys!(enum NodeStep by "action" {
    Cordon "cordon" { node: "node", field_manager: "field_manager", unless_at: "unless_at" }
    Roll "roll" { nodes: "nodes", policy: "policy" }
    Evict "evict" { node: "node", policy: "policy" }
    VerifyEmpty "verify-empty" { nodes: "nodes" }
    Command "command" { node: "node", goal: "goal", command: "command", force: "force" }
    AwaitNodes "await-nodes" { nodes: "nodes", goal: "goal" }
    Uncordon "uncordon" { node: "node", field_manager: "field_manager" }
    AwaitServer "await-server" { version: "version" }
    AwaitOwnServers "await-own-servers" {}
    OpenLedger "open-ledger" { tolerated: "tolerated" }
    CloseLedger "close-ledger" {}
    CallOffRolls "call-off-rolls" {}
    AwaitHealth "await-health" { tolerated: "tolerated" }
    VerifyVersion "verify-version" { version: "version" }
});
keys!(struct NodeGoal { version: "version", pool: "pool", pool_label: "pool_label" });
keys!(struct Pool { role: "role", name: "name" });
keys!(words NodeRole { ControlPlane: "control-plane", Worker: "worker" });

impl Keys for Resource {
    fn write<M: serde::ser::SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        ResourceNames::write(self, map)
    }

    fn read(stored: &Stored) -> serde_json::Result<Option<Self>> {
        Ok(ResourceNames::read(stored)?.map(Self::from))
    }
}
keys!(@serde Resource);

/// The format has a flag for the waiver of `data-deleted`, and may have the list of all.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredSettings {
    on_failure: OnFailure,
    hooks: bool,
    wait: bool,
    timeout: Duration,
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    settle: Duration,
    max_restarts: u32,
    history_max: usize,
    #[serde(default)]
    may_delete_data: bool,
    #[serde(default)]
    waivers: Waivers,
}

impl From<Settings> for StoredSettings {
    fn from(
        Settings { on_failure, hooks, wait, timeout, settle, max_restarts, history_max, waivers }: Settings,
    ) -> Self {
        let may_delete_data = waivers.permits_all(Code::DataDeleted);
        Self { on_failure, hooks, wait, timeout, settle, max_restarts, history_max, may_delete_data, waivers }
    }
}

impl From<StoredSettings> for Settings {
    fn from(mut stored: StoredSettings) -> Self {
        stored.waivers.extend(stored.may_delete_data.then_some(Code::DataDeleted));
        let StoredSettings { on_failure, hooks, wait, timeout, settle, max_restarts, history_max, waivers, .. } =
            stored;
        Self { on_failure, hooks, wait, timeout, settle, max_restarts, history_max, waivers }
    }
}

impl Plan {
    /// Without the list, only the findings tell that the loss of fields was accepted.
    pub(crate) fn waivers(&self) -> Waivers {
        let mut waivers = self.settings.waivers.clone();
        let is_listed = waivers.iter().any(|waiver| waiver.code == Code::CrFieldLost);
        if !is_listed && self.findings.iter().any(|finding| finding.code == Code::CrFieldLost && finding.allowed) {
            waivers.extend([Code::CrFieldLost]);
        }
        waivers
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredDrainPolicy {
    roll: bool,
    roll_command: Option<String>,
    may_leave_gap: bool,
    may_lose_pods: bool,
    may_lose_scratch_data: bool,
    #[serde(default)]
    waivers: Waivers,
}

impl From<DrainPolicy> for StoredDrainPolicy {
    fn from(DrainPolicy { roll, roll_command, delete_emptydir_data, waivers }: DrainPolicy) -> Self {
        let may_leave_gap = waivers.permits_all(Code::PdbBlocksDrain);
        let may_lose_pods = waivers.permits_all(Code::DataDeleted);
        let may_lose_scratch_data = may_lose_pods || delete_emptydir_data;
        Self { roll, roll_command, may_leave_gap, may_lose_pods, may_lose_scratch_data, waivers }
    }
}

impl From<StoredDrainPolicy> for DrainPolicy {
    fn from(stored: StoredDrainPolicy) -> Self {
        let StoredDrainPolicy { roll, roll_command, mut waivers, .. } = stored;
        waivers.extend(stored.may_leave_gap.then_some(Code::PdbBlocksDrain));
        waivers.extend(stored.may_lose_pods.then_some(Code::DataDeleted));
        Self { roll, roll_command, delete_emptydir_data: stored.may_lose_scratch_data, waivers }
    }
}
