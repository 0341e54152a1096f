//! PersistentVolumeClaims, and the volumes that are bound to them.

use serde_json::{Value, json};

use super::quantity::amount;
use super::{Fields, ObjectId, set};

pub const SIZE: &str = "/spec/resources/requests/storage";

pub fn is_unbound_claim(object: &Value) -> bool {
    object.kind() == "PersistentVolumeClaim" && object["status"]["phase"] == "Pending"
}

pub fn is_claim(object: &Value) -> bool {
    ObjectId::of(object).is("", "PersistentVolumeClaim")
}

pub fn is_larger(claim: &Value, other: &Value) -> bool {
    amount(claim.at(SIZE)).zip(amount(other.at(SIZE))).is_some_and(|(one, other)| one > other)
}

/// Gives `wanted` the size that the claim has grown to, and tells whether it had a smaller one.
pub fn keep_size(wanted: &mut Value, live: &Value) -> bool {
    let has_grown = is_larger(live, wanted);
    if has_grown {
        set(wanted, &["spec", "resources", "requests", "storage"], live.at(SIZE).clone());
    }
    has_grown
}

/// Gives `wanted` the volume and the class that it leaves open, of those that `dropped_from` names.
pub fn keep_binding(wanted: &mut Value, live: &Value, dropped_from: &Value) {
    for key in ["volumeName", "storageClassName"] {
        let is_open = wanted["spec"][key].is_null() || (key == "volumeName" && wanted["spec"][key] == "");
        if is_open && dropped_from["spec"][key].is_string() && live["spec"][key].is_string() {
            set(wanted, &["spec", key], live["spec"][key].clone());
        }
    }
}

/// Whether this owner reference makes a claim an ephemeral volume, which is named after its pod and meant to go with it.
pub fn is_ephemeral(name: &str, owner: &Value) -> bool {
    owner.kind() == "Pod" && owner["controller"] == true && name.starts_with(owner.text("/name"))
}

/// The `claimRef` that reserves a volume for a claim.
pub fn claim_ref(claim: &ObjectId) -> Value {
    json!({"apiVersion": "v1", "kind": claim.kind, "namespace": claim.namespace, "name": claim.name})
}

pub fn is_reserved_for(volume: &Value, claim: &ObjectId) -> bool {
    volume.text("/spec/claimRef/namespace") == claim.namespace && volume.text("/spec/claimRef/name") == claim.name
}
