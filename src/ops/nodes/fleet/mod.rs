//! Nodes, and what runs on them. Planners and the runner judge these alike, since pods move while a run goes on.

pub mod budget;
pub mod colocated;
pub mod component;
pub mod health;
pub mod job;
pub mod ledger;
pub mod pod;
pub mod roll;
#[cfg(test)]
pub mod samples;
pub mod topology;
pub mod webhook;

use std::collections::HashMap;

use serde_json::Value;

use crate::cluster::{ApiError, ApiResult, Listing, Resource, View};
use crate::object::selector::selects;
use crate::object::{Fields, ObjectId, take};

/// What can be read, or be denied, on its own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Part {
    Nodes,
    Pods,
    Budgets,
    Workloads,
    Volumes,
    Jobs,
    Namespaces,
    /// With the Services that lead to their pods.
    Webhooks,
}

impl Part {
    pub const ALL: [Self; 8] = [
        Self::Nodes,
        Self::Pods,
        Self::Budgets,
        Self::Workloads,
        Self::Volumes,
        Self::Jobs,
        Self::Namespaces,
        Self::Webhooks,
    ];

    fn listings(self) -> Vec<Listing> {
        let apps = |kind| Listing::of(&Resource::apps(kind));
        match self {
            Self::Nodes => vec![Listing::of(&Resource::nodes())],
            Self::Pods => vec![Listing::of(&Resource::pods())],
            Self::Budgets => {
                vec![Listing::of(&Resource::new("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets", true))]
            }
            Self::Workloads => {
                vec![apps("Deployment"), apps("StatefulSet"), apps("DaemonSet"), apps("ReplicaSet").metadata_only()]
            }
            Self::Volumes => vec![Listing::of(&Resource::volumes())],
            Self::Jobs => vec![Listing::of(&Resource::new("batch", "v1", "Job", "jobs", true))],
            Self::Namespaces => vec![Listing::of(&Resource::namespaces()).metadata_only()],
            Self::Webhooks => {
                Resource::webhook_configurations().iter().chain([&Resource::core("Service")]).map(Listing::of).collect()
            }
        }
    }
}

#[derive(Default)]
pub struct Fleet {
    pub nodes: Vec<Value>,
    pub pods: Vec<Value>,
    pub budgets: Vec<Value>,
    /// By uid.
    workloads: HashMap<String, Value>,
    /// By the namespace and name of their claims.
    volumes: HashMap<(String, String), Value>,
    /// By uid.
    jobs: HashMap<String, Value>,
    /// By name.
    namespaces: HashMap<String, Value>,
    services: HashMap<ObjectId, Value>,
    webhook_configurations: Vec<Value>,
    /// What the user may not list.
    pub denied: Vec<(Part, ApiError)>,
}

impl Fleet {
    pub async fn read(view: &View, parts: &[Part]) -> ApiResult<Self> {
        Self::read_within(view, parts, "").await
    }

    /// An empty `namespace` stands for all.
    pub async fn read_within(view: &View, parts: &[Part], namespace: &str) -> ApiResult<Self> {
        let keep = |objects: &mut Vec<Value>, mut object: Value| {
            // Half of a pod's size. A node's tell who has cordoned it.
            if object.kind() != "Node" {
                take(&mut object, &["metadata", "managedFields"]);
            }
            objects.push(object);
            ApiResult::Ok(())
        };
        let listings: Vec<_> = parts
            .iter()
            .flat_map(|part| part.listings().into_iter().map(|listing| (*part, listing.within(namespace))))
            .collect();
        let lists: Vec<_> = listings.iter().map(|(_, listing)| view.fold(listing, || Ok(Vec::new()), keep)).collect();
        let mut fleet = Self::default();
        for (list, (part, _)) in futures::future::join_all(lists).await.into_iter().zip(&listings) {
            match list {
                Ok(objects) => objects.into_iter().for_each(|object| fleet.add(object)),
                Err(error) if error.is_denied() => fleet.denied.extend(fleet.has(*part).then_some((*part, error))),
                Err(error) => return Err(error),
            }
        }
        Ok(fleet)
    }

    fn add(&mut self, object: Value) {
        match object.kind() {
            "Node" => self.nodes.push(object),
            "Pod" => self.pods.push(object),
            "PodDisruptionBudget" => self.budgets.push(object),
            "Job" => drop(self.jobs.insert(object.uid().into(), object)),
            "Namespace" => drop(self.namespaces.insert(object.name().into(), object)),
            "Service" => drop(self.services.insert(ObjectId::of(&object), object)),
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
                self.webhook_configurations.push(object)
            }
            "PersistentVolume" => {
                let claim = (object.text("/spec/claimRef/namespace").into(), object.text("/spec/claimRef/name").into());
                if object.text("/status/phase") != "Released" {
                    self.volumes.insert(claim, object);
                }
            }
            _ => drop(self.workloads.insert(object.uid().into(), object)),
        }
    }

    pub fn has(&self, part: Part) -> bool {
        self.denied.iter().all(|(denied, _)| *denied != part)
    }

    /// Fails if one of the parts was denied.
    pub fn with(self, parts: &[Part]) -> ApiResult<Self> {
        match self.denied.iter().find(|(part, _)| parts.contains(part)) {
            Some((_, error)) => Err(error.clone()),
            None => Ok(self),
        }
    }

    /// The pods that a drain of these nodes removes.
    pub fn pods_leaving(&self, nodes: &[impl AsRef<str>]) -> Vec<&Value> {
        let nodes: std::collections::HashSet<_> = nodes.iter().map(AsRef::as_ref).collect();
        self.pods.iter().filter(|pod| nodes.contains(pod::node(pod)) && pod::leaves(pod)).collect()
    }

    /// The reference to a pod's owner; for a Deployment's pod, to the Deployment.
    fn owner_reference<'a>(&'a self, pod: &'a Value) -> Option<&'a Value> {
        let direct = pod::controller(pod).or(pod.owners().first())?;
        let set = self.workloads.get(direct.text("/uid")).filter(|owner| owner.kind() == "ReplicaSet");
        set.and_then(pod::controller).or(Some(direct))
    }

    /// A pod that nothing owns stands for itself, and so does a mirror pod.
    pub fn owner(&self, pod: &Value) -> ObjectId {
        match self.owner_reference(pod).filter(|owner| owner.kind() != "Node") {
            Some(owner) => ObjectId::new(owner.group(), owner.kind(), pod.namespace(), owner.text("/name")),
            None => ObjectId::of(pod),
        }
    }

    /// The Deployment, StatefulSet or DaemonSet of a pod.
    pub fn workload(&self, pod: &Value) -> Option<&Value> {
        self.workloads.get(self.owner_reference(pod)?.text("/uid")).filter(|owner| owner.kind() != "ReplicaSet")
    }

    /// The node that the template of a pod's owner names, if it names one.
    pub fn pinned_to(&self, pod: &Value) -> Option<&str> {
        let name = self.workload(pod).or_else(|| self.job(pod))?.text("/spec/template/spec/nodeName");
        Some(name).filter(|name| !name.is_empty())
    }

    /// Whether a selector picks the namespace. `None` if its labels are not known.
    pub fn selects_namespace(&self, selector: &Value, name: &str) -> Option<bool> {
        if selector.entries("/matchLabels").next().is_none() && selector.items("/matchExpressions").is_empty() {
            return Some(selector.is_object());
        }
        self.namespaces.get(name).map(|namespace| selects(selector, namespace))
    }

    /// Whether a pod has a volume that can be on only one node at a time.
    fn has_exclusive_volume(&self, pod: &Value) -> bool {
        // A volume that no driver attaches is not held by a node.
        self.volumes(pod).any(|volume| {
            volume.items("/spec/accessModes").iter().all(|mode| mode.text("").starts_with("ReadWriteOnce"))
                && ["hostPath", "nfs"].iter().all(|source| volume["spec"][source].is_null())
        })
    }

    /// The volumes that a pod claims, other than those that go with it.
    pub fn volumes<'a>(&'a self, pod: &'a Value) -> impl Iterator<Item = &'a Value> {
        let claims =
            pod.items("/spec/volumes").iter().filter_map(|it| it.at("/persistentVolumeClaim/claimName").as_str());
        claims.filter_map(|claim| self.volumes.get(&(pod.namespace().to_owned(), claim.to_owned())))
    }
}

/// Whether one of the batches of nodes has all of these pods.
fn leave_together(pods: &[&Value], batches: &[Vec<&str>]) -> bool {
    let nodes: Vec<_> = pods.iter().map(|pod| pod::node(pod)).collect();
    !pods.is_empty()
        && pods.iter().all(|pod| pod::leaves(pod))
        && batches.iter().any(|batch| nodes.iter().all(|node| batch.contains(node)))
}

/// A number, or a percentage of `total`.
fn share(amount: &Value, total: i64, round: fn(f64) -> f64) -> Option<i64> {
    let percent = || amount.as_str()?.strip_suffix('%')?.parse::<f64>().ok();
    amount.as_i64().or_else(|| Some(round(percent()? * total as f64 / 100.0) as i64))
}
