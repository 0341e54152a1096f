//! The live objects that need some others.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use super::references::needs;
use crate::cluster::{ApiResult, Discovery, Listing, Resource, View};
use crate::object::{CRD_GROUP, CRD_KIND, Fields, ObjectId, pod};

/// Each kind that can need an object, with the kinds that it can need.
const USERS: [(&str, &str, &[&str]); 13] = [
    ("apps", "Deployment", BY_PODS),
    ("apps", "StatefulSet", BY_PODS),
    ("apps", "DaemonSet", BY_PODS),
    ("apps", "ReplicaSet", BY_PODS),
    ("batch", "CronJob", BY_PODS),
    ("batch", "Job", BY_PODS),
    ("", "Pod", BY_PODS),
    ("", "ServiceAccount", &["Secret"]),
    ("networking.k8s.io", "Ingress", &["Secret", "Service"]),
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration", &["Service"]),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", &["Service"]),
    ("apiregistration.k8s.io", "APIService", &["Service"]),
    (CRD_GROUP, CRD_KIND, &["Service"]),
];
const BY_PODS: &[&str] = &["Secret", "ConfigMap", "ServiceAccount", "PersistentVolumeClaim"];

#[derive(Default)]
pub struct Dependents {
    pub found: Vec<Value>,
    /// The kinds that could not be listed, and so may have more.
    pub unlisted: BTreeSet<String>,
}

/// Lists only the kinds, and the namespaces, from which one of these can be needed.
pub async fn dependents(view: &View, discovery: &Discovery, needed: &BTreeSet<ObjectId>) -> ApiResult<Dependents> {
    let mut places = BTreeSet::new();
    for (id, (group, kind, _)) in
        needed.iter().flat_map(|id| USERS.iter().filter(|user| user.2.contains(&&*id.kind)).map(move |user| (id, user)))
    {
        places.extend(discovery.preferred(group, kind).map(|it| (it, if it.namespaced { &*id.namespace } else { "" })));
    }
    let is_dependent = |object: &Value| is_standalone(object) && !needs(object).is_disjoint(needed);
    let lists = places.iter().map(|(resource, namespace)| list(view, resource, namespace, &is_dependent));
    let mut dependents = Dependents::default();
    for ((resource, _), listed) in places.iter().zip(join_all(lists.collect::<Vec<_>>()).await) {
        match listed {
            Ok(found) => dependents.found.extend(found),
            Err(error) if error.is_denied() => drop(dependents.unlisted.insert(resource.qualified())),
            Err(error) => return Err(error),
        }
    }
    Ok(dependents)
}

async fn list(
    view: &View,
    resource: &Resource,
    namespace: &str,
    is_wanted: &(dyn Fn(&Value) -> bool + Sync),
) -> ApiResult<Vec<Value>> {
    let listing = Listing::of(resource).within(namespace);
    if resource.kind != CRD_KIND {
        return view.list_where(&listing, is_wanted).await;
    }
    // CRDs are large, and their field managers tell which few have a webhook.
    let has_webhook = |crd: &Value| {
        crd.items("/metadata/managedFields")
            .iter()
            .any(|it| !it.at("/fieldsV1/f:spec/f:conversion/f:webhook").is_null())
    };
    let converted = view.list_where(&listing.metadata_only(), has_webhook).await?;
    let targets: Vec<_> = converted.iter().map(|crd| resource.target_of(crd)).collect();
    Ok(view.get_many(&targets).await?.into_values().filter(is_wanted).collect())
}

/// Not what has ended, nor what a workload makes from its template.
fn is_standalone(object: &Value) -> bool {
    let is_made =
        object.owners().iter().any(|owner| matches!(owner.group(), "apps" | "batch") && owner["controller"] == true);
    let has_ended = match object.kind() {
        "Pod" => pod::has_ended(object),
        "Job" => object.holds("Complete") || object.holds("Failed"),
        "ReplicaSet" => object["spec"]["replicas"] == 0,
        _ => false,
    };
    !(object.is_terminating() || has_ended || (is_made && matches!(object.kind(), "Pod" | "ReplicaSet" | "Job")))
}
