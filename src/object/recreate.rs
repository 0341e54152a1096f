//! What a saved object must leave behind to be made again.

use serde_json::Value;

use super::{Fields, is_built_in, take, without_server_metadata};

/// Without what the server gave the old object, and would refuse on a new one.
pub fn as_new(saved: &Value) -> Value {
    let mut object = without_server_metadata(saved);
    if is_built_in(saved.group()) {
        take(&mut object, &["status"]);
    }
    if let Some(finalizers) = object.pointer_mut("/metadata/finalizers").and_then(Value::as_array_mut) {
        let of_a_deletion = ["orphan", "foregroundDeletion", "customresourcecleanup.apiextensions.k8s.io"];
        finalizers.retain(|name| !of_a_deletion.contains(&name.text("")));
    }
    match (saved.group(), saved.kind()) {
        ("batch", "Job") if !saved.flag("/spec/manualSelector") => {
            take(&mut object, &["spec", "selector"]);
            for label in ["controller-uid", "batch.kubernetes.io/controller-uid"] {
                take(&mut object, &["metadata", "labels", label]);
                take(&mut object, &["spec", "template", "metadata", "labels", label]);
            }
        }
        ("", "PersistentVolume") => {
            for key in ["uid", "resourceVersion"] {
                take(&mut object, &["spec", "claimRef", key]);
            }
        }
        ("", "PersistentVolumeClaim") => {
            for key in ["pv.kubernetes.io/bind-completed", "volume.kubernetes.io/selected-node"] {
                take(&mut object, &["metadata", "annotations", key]);
            }
        }
        ("", "Pod") => {
            for key in ["nodeName", "ephemeralContainers"] {
                take(&mut object, &["spec", key]);
            }
        }
        ("", "Secret") if saved["type"] == "kubernetes.io/service-account-token" => {
            take(&mut object, &["data"]);
            take(&mut object, &["metadata", "annotations", "kubernetes.io/service-account.uid"]);
        }
        _ => {}
    }
    object
}
