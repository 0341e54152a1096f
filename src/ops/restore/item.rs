//! One object of a backup, and what the cluster has of it.

use serde_json::Value;

use crate::Error;
use crate::base::compressed::Compressed;
use crate::cluster::Target;
use crate::helm::{is_kept, owner};
use crate::object::diff::{FieldChange, diff};
use crate::object::recreate::as_new;
use crate::object::service::keep_addresses;
use crate::object::{Fields, ObjectId, intent, is_built_in, take};
use crate::steps::revert::is_half_restored;
use crate::store::Role;

pub struct Item {
    /// Where it is to be, which differs from `origin` if its namespace is mapped.
    pub target: Target,
    /// Its namespace in the backup, if that is another.
    pub origin: Option<String>,
    pub role: Role,
    pub uid: String,
    pub owners: Vec<Value>,
    /// The release that renders it, or whose record it is, as `namespace/name`.
    pub release: Option<String>,
    pub was_terminating: bool,
    /// An operator or a pod that finds none would start with a new, empty one.
    pub holds_data: bool,
    body: Compressed,
    pub choice: Choice,
    pub now: Now,
    pub fate: Fate,
}

/// How plainly it has been asked for.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Choice {
    No,
    /// No filter leaves it out.
    Yes,
    ByKind,
    ByName,
}

pub enum Now {
    Absent,
    /// Without the object where that is a custom resource just like the saved one, to spare memory.
    Present {
        uid: String,
        object: Option<Compressed>,
    },
    Terminating,
    Unknown(Error),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Leave,
    Create,
    /// A restore that was cut short has made it, and not completed it.
    Finish,
    Overwrite,
    /// It gets back the fields that it has lost, and keeps all else.
    Refill,
}

impl Item {
    pub fn new(target: Target, role: Role, saved: &Value, choice: Choice) -> Self {
        let release = match role {
            Role::Records => Some(format!("{}/{}", saved.namespace(), saved.label("name"))),
            // Operators hand their resources' annotations down, and Helm never prunes what is marked to be kept.
            _ => owner(saved).filter(|_| {
                saved.owners().is_empty() && !is_kept(saved) && saved.annotation("helm.sh/hook").is_empty()
            }),
        };
        let (uid, owners, was_terminating) = (saved.uid().into(), saved.owners().into(), saved.is_terminating());
        let is_owned_data = matches!(saved.kind(), "Secret" | "ConfigMap") && !saved.owners().is_empty();
        let holds_data = saved.group().is_empty() && (is_owned_data || saved.kind() == "PersistentVolumeClaim");
        let (body, now, fate) = (Compressed::new(saved), Now::Absent, Fate::Leave);
        Self { target, origin: None, role, uid, owners, release, was_terminating, holds_data, body, choice, now, fate }
    }

    pub fn id(&self) -> ObjectId {
        self.target.id()
    }

    pub fn is(&self, kind: &str) -> bool {
        self.target.resource.kind == kind && !self.is_custom()
    }

    pub fn is_custom(&self) -> bool {
        !is_built_in(&self.target.resource.group)
    }

    pub fn saved(&self) -> Value {
        self.body.unpack()
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut Value)) {
        let mut saved = self.saved();
        change(&mut saved);
        self.body = Compressed::new(&saved);
    }

    pub fn into_parts(self) -> (Target, Compressed) {
        (self.target, self.body)
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.now, Now::Absent | Now::Terminating)
    }

    /// Whether it is there once the restore has run.
    pub fn will_exist(&self) -> bool {
        self.fate == Fate::Create || !self.is_gone()
    }

    /// The live object, unless it is known to be like the saved one.
    pub fn live(&self) -> Option<Value> {
        if let Now::Present { object, .. } = &self.now { object.as_ref().map(Compressed::unpack) } else { None }
    }

    pub fn is_renewed(&self) -> bool {
        matches!(&self.now, Now::Present { uid, .. } if *uid != self.uid)
    }

    pub fn meet(&mut self, live: &Value) {
        let is_like = |saved: Value| {
            live.api_version() == saved.api_version()
                && differences(&saved, live).is_empty()
                && saved["status"] == live["status"]
                && lacking_owners(&saved, live).is_empty()
                && !is_half_restored(live, &saved)
        };
        let object = (!self.is_custom() || !is_like(self.saved())).then(|| Compressed::new(live));
        self.now =
            if live.is_terminating() { Now::Terminating } else { Now::Present { uid: live.uid().into(), object } };
    }
}

/// From the live object to the saved one, without what the cluster's own controllers decide.
pub fn differences(saved: &Value, live: &Value) -> Vec<FieldChange> {
    let mut saved = saved.clone();
    keep_addresses(&mut saved, live);
    diff(&comparable(live), &comparable(&saved))
}

fn comparable(object: &Value) -> Value {
    const CONTROLLERS: [&str; 5] = [
        "deployment.kubernetes.io/",
        "deprecated.daemonset.",
        "pv.kubernetes.io/",
        "volume.kubernetes.io/",
        "volume.beta.kubernetes.io/",
    ];
    let mut comparable = intent(&as_new(object));
    for key in ["ownerReferences", "finalizers"] {
        take(&mut comparable, &["metadata", key]);
    }
    let mut annotations = take(&mut comparable, &["metadata", "annotations"]).unwrap_or_default();
    if let Some(all) = annotations.as_object_mut() {
        all.retain(|key, _| !CONTROLLERS.iter().any(|start| key.starts_with(start)));
        if !all.is_empty() {
            comparable["metadata"]["annotations"] = annotations;
        }
    }
    if object.kind() == "ClusterRole" && object["aggregationRule"].is_object() {
        take(&mut comparable, &["rules"]);
    }
    comparable
}

/// The saved object's owners that the live one does not name.
pub fn lacking_owners(saved: &Value, live: &Value) -> Vec<Value> {
    let has = |owner: &Value| live.owners().iter().any(|it| it["kind"] == owner["kind"] && it["name"] == owner["name"]);
    saved.owners().iter().filter(|owner| !has(owner)).cloned().collect()
}
