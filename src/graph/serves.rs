//! From pods to the Services in front of them, and from those to the webhooks that they serve.

use serde_json::Value;

use crate::cluster::{ApiResult, Discovery, Listing, Resource, Target, View};
use crate::object::selector::has_labels;
use crate::object::{Fields, ObjectId};

/// A webhook configuration that calls some Services.
pub struct CallingWebhooks {
    pub target: Target,
    pub live: Value,
    /// Those of its webhooks that call none of them.
    pub others: Vec<Value>,
}

/// The Services that select a workload's pods.
pub async fn services_selecting(view: &View, workload: &Value) -> ApiResult<Vec<ObjectId>> {
    let selects = |service: &Value| {
        let selector = service.at("/spec/selector");
        selector.is_object() && has_labels(workload.at("/spec/template"), selector)
    };
    let listing = Listing::of(&Resource::core("Service")).within(workload.namespace());
    Ok(view.list_where(&listing, selects).await?.iter().map(ObjectId::of).collect())
}

pub async fn webhooks_calling(
    view: &View,
    discovery: &Discovery,
    services: &[ObjectId],
) -> ApiResult<Vec<CallingWebhooks>> {
    let calls = |webhook: &Value| {
        let service = webhook.at("/clientConfig/service");
        services.iter().any(|id| service["namespace"] == *id.namespace && service["name"] == *id.name)
    };
    let mut found = Vec::new();
    let kinds =
        ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"].into_iter().filter(|_| !services.is_empty());
    for resource in kinds.filter_map(|kind| discovery.preferred("admissionregistration.k8s.io", kind)) {
        for live in view.list_where(&Listing::of(resource), |live| live.items("/webhooks").iter().any(calls)).await? {
            let others = live.items("/webhooks").iter().filter(|webhook| !calls(webhook)).cloned().collect();
            found.push(CallingWebhooks { target: resource.target_of(&live), live, others });
        }
    }
    Ok(found)
}
