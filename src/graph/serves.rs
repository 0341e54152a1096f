//! From pods to the Services in front of them, and from those to the webhooks that they serve.

use std::collections::HashSet;

use serde_json::Value;

use super::{Graph, pod_references};
use crate::cluster::{ApiResult, Listing, Resource, Target, View};
use crate::object::selector::has_labels;
use crate::object::webhook::Webhook;
use crate::object::{Fields, ObjectId, is_built_in};

/// A webhook configuration that calls some Services.
#[derive(Clone)]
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

pub async fn webhooks_calling(view: &View, services: &[ObjectId]) -> ApiResult<Vec<CallingWebhooks>> {
    if services.is_empty() {
        return Ok(Vec::new());
    }
    let calls = |webhook: Webhook| webhook.service().is_some_and(|id| services.contains(&id));
    let split = |(target, live): (Target, Value)| {
        let others = Webhook::all_of(&live).filter(|it| !calls(*it)).map(|it| it.0.clone()).collect();
        CallingWebhooks { target, live, others }
    };
    Ok(view.webhook_configurations(calls).await?.into_iter().map(split).collect())
}

/// An admission or conversion webhook, with the workloads of a graph that serve it.
#[derive(Debug, Clone)]
pub struct Served {
    /// Its configuration, or its CRD.
    pub holder: ObjectId,
    spec: Value,
    pub workloads: Vec<Target>,
    /// How many Secrets and ConfigMaps their pods read that are made at run time, perhaps for a custom resource.
    pub outside_needs: usize,
}

impl Served {
    pub fn webhook(&self) -> Webhook<'_> {
        Webhook(&self.spec)
    }

    /// Whether it is in one of these objects, or served by one.
    pub fn depends_on(&self, objects: &HashSet<ObjectId>) -> bool {
        objects.contains(&self.holder) || self.workloads.iter().any(|workload| objects.contains(&workload.id()))
    }
}

/// The webhooks of a release, before a run or after it.
#[derive(Debug, Clone, Default)]
pub struct Webhooks {
    pub all: Vec<Served>,
    crds: Vec<String>,
}

impl Webhooks {
    /// The webhooks that a write of such a custom resource goes through. One for all groups counts only for the release's own
    /// kinds: the others, such as certificates, may be what its pods need to start.
    pub fn judging(&self, resource: &Resource) -> Vec<&Served> {
        let name = resource.qualified();
        let judges = |served: &&Served| match served.holder.is_crd() {
            true => served.holder.name == name,
            false => served.webhook().has_rule_for(&resource.group, &resource.plural, self.crds.contains(&name)),
        };
        self.all.iter().filter(|_| !is_built_in(&resource.group)).filter(judges).collect()
    }
}

impl Graph<'_> {
    pub fn webhooks(&self) -> Webhooks {
        let mut found = Webhooks::default();
        for (id, object) in self.objects() {
            if id.is_crd() {
                found.crds.push(id.name.clone());
                // With one version it is never called.
                let converting = Webhook::converting(object).filter(|_| object.items("/spec/versions").len() > 1);
                found.all.extend(converting.map(|webhook| self.served(id, webhook)));
            } else if id.is_webhook_configuration() {
                found.all.extend(Webhook::all_of(object).map(|webhook| self.served(id, webhook)));
            }
        }
        found
    }

    fn served(&self, holder: &ObjectId, webhook: Webhook) -> Served {
        let service = webhook.service().and_then(|id| self.get(&id));
        let mut ids = service.map(|service| self.selected_by(service)).unwrap_or_default();
        ids.retain(|id| id.group == "apps");
        let needs = ids.iter().filter_map(|id| self.get(id)).flat_map(pod_references);
        let is_outside = |id: &ObjectId| matches!(&*id.kind, "Secret" | "ConfigMap") && self.get(id).is_none();
        Served {
            holder: holder.clone(),
            spec: webhook.0.clone(),
            workloads: ids.iter().map(|id| Resource::apps(&id.kind).target(&id.namespace, &id.name)).collect(),
            outside_needs: needs.filter(is_outside).count(),
        }
    }
}
