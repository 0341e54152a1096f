//! Admission webhooks for pods, whose own pods would all leave together.

use serde_json::{Value, json};

use super::{Fleet, leave_together, pod};
use crate::object::selector::{has_labels, selects};
use crate::object::webhook::Webhook;
use crate::object::{Fields, ObjectId};

/// One that refuses to let pods be made, or evicted, while it does not answer.
pub struct PodWebhook<'a> {
    pub configuration: ObjectId,
    pub webhook: Webhook<'a>,
    /// The ready pods behind its Service.
    pub pods: Vec<&'a Value>,
}

impl PodWebhook<'_> {
    pub fn judges_new_pods(&self) -> bool {
        ["", "binding"].iter().any(|part| judges(self.webhook, part))
    }

    /// Whether its selectors pick the pod. `None` if that is not known, or its match conditions decide.
    pub fn selects(&self, fleet: &Fleet, pod: &Value) -> Option<bool> {
        let Webhook(spec) = self.webhook;
        let (objects, namespaces) = (&spec["objectSelector"], &spec["namespaceSelector"]);
        if objects.is_object() && !selects(objects, pod) {
            return Some(false);
        }
        if namespaces.is_object() && !fleet.selects_namespace(namespaces, pod.namespace())? {
            return Some(false);
        }
        spec.items("/matchConditions").is_empty().then_some(true)
    }

    /// Whether it may judge a pod that is there, or every pod of some namespace.
    pub fn is_in_use(&self, fleet: &Fleet) -> bool {
        let unlabelled = |namespace| json!({"metadata": {"namespace": namespace}});
        let new_pods: Vec<_> = fleet.namespaces.keys().map(unlabelled).collect();
        fleet.pods.iter().chain(&new_pods).any(|pod| self.selects(fleet, pod) != Some(false))
    }
}

impl Fleet {
    pub fn webhooks_leaving<'a>(&'a self, batches: &[Vec<&str>]) -> Vec<PodWebhook<'a>> {
        let mut found = Vec::new();
        for configuration in &self.webhook_configurations {
            let is_for_pods =
                |it: &Webhook| it.fails_closed() && ["", "binding", "eviction"].iter().any(|part| judges(*it, part));
            for webhook in Webhook::all_of(configuration).filter(is_for_pods) {
                let pods = webhook.service().map(|service| self.ready_pods_behind(&service)).unwrap_or_default();
                if leave_together(&pods, batches) {
                    found.push(PodWebhook { configuration: ObjectId::of(configuration), webhook, pods });
                }
            }
        }
        found
    }

    fn ready_pods_behind(&self, service: &ObjectId) -> Vec<&Value> {
        let selector = self.services.get(service).map(|it| it.at("/spec/selector")).filter(|it| it.is_object());
        let is_behind = |pod: &&Value| {
            pod.namespace() == service.namespace
                && selector.is_some_and(|it| has_labels(pod, it))
                && pod::is_healthy(pod)
        };
        self.pods.iter().filter(is_behind).collect()
    }
}

/// Whether it has a rule for creating pods, or this subresource of theirs.
fn judges(webhook: Webhook, subresource: &str) -> bool {
    let is_meant = |resource: &Value| {
        let (plural, part) = resource.text("").split_once('/').unwrap_or((resource.text(""), ""));
        ["pods", "*"].contains(&plural) && [subresource, "*"].contains(&part)
    };
    webhook.0.items("/rules").iter().any(|rule| {
        let has = |list, word: &str| rule.items(list).iter().any(|it| it == word || it == "*");
        has("/operations", "CREATE")
            && has("/apiGroups", "")
            && rule["scope"] != "Cluster"
            && rule.items("/resources").iter().any(is_meant)
    })
}
