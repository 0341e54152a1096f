//! The cluster that a comparison assumes: which kinds it serves, and what an installed release has by then.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::cluster::Discovery;
use crate::crd::Crd;
use crate::helm::{Release, manifest};
use crate::object::normalise::settle_empty_keys;
use crate::object::removals::{KNOWN_UP_TO, not_yet_removed, removal};
use crate::object::workload::replicas;
use crate::object::{Fields, KubeVersion, ObjectId, set};

/// What Kubernetes serves with no feature gate, from which minor version on. A `*` marks the kinds without a namespace.
const KINDS: [(u32, &str, &str); 20] = [
    (
        0,
        "v1",
        "ConfigMap Endpoints Event LimitRange *Namespace *Node PersistentVolumeClaim *PersistentVolume Pod PodTemplate",
    ),
    (0, "v1", "ReplicationController ResourceQuota Secret Service ServiceAccount"),
    (0, "apps/v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    (0, "batch/v1", "CronJob Job"),
    (23, "autoscaling/v2", "HorizontalPodAutoscaler"),
    (0, "autoscaling/v1", "HorizontalPodAutoscaler"),
    (0, "policy/v1", "PodDisruptionBudget"),
    (0, "rbac.authorization.k8s.io/v1", "*ClusterRole *ClusterRoleBinding Role RoleBinding"),
    (0, "networking.k8s.io/v1", "Ingress *IngressClass NetworkPolicy"),
    (0, "storage.k8s.io/v1", "*CSIDriver *CSINode CSIStorageCapacity *StorageClass *VolumeAttachment"),
    (0, "admissionregistration.k8s.io/v1", "*MutatingWebhookConfiguration *ValidatingWebhookConfiguration"),
    (30, "admissionregistration.k8s.io/v1", "*ValidatingAdmissionPolicy *ValidatingAdmissionPolicyBinding"),
    (0, "apiextensions.k8s.io/v1", "*CustomResourceDefinition"),
    (0, "apiregistration.k8s.io/v1", "*APIService"),
    (0, "coordination.k8s.io/v1", "Lease"),
    (0, "discovery.k8s.io/v1", "EndpointSlice"),
    (0, "scheduling.k8s.io/v1", "*PriorityClass"),
    (0, "node.k8s.io/v1", "*RuntimeClass"),
    (29, "flowcontrol.apiserver.k8s.io/v1", "*FlowSchema *PriorityLevelConfiguration"),
    (34, "resource.k8s.io/v1", "*DeviceClass ResourceClaim ResourceClaimTemplate *ResourceSlice"),
];

pub fn discovery(version: Option<&KubeVersion>, more: &[String]) -> Discovery {
    let (minor, patch) = version.map_or((KNOWN_UP_TO, None), |it| (it.minor, it.patch));
    let mut discovery = Discovery::of_version(format!("v1.{minor}.{}", patch.unwrap_or(0)), minor);
    for (_, api, kinds) in KINDS.iter().filter(|(since, ..)| *since <= minor) {
        kinds.split(' ').for_each(|kind| discovery.assume(api, kind.trim_start_matches('*'), !kind.starts_with('*')));
    }
    not_yet_removed(minor).for_each(|(api, kind)| discovery.assume(api, kind, true));
    more.iter().for_each(|api| discovery.assume_api(api));
    discovery
}

/// Counts the objects' kinds as served, unless Kubernetes has removed them. With `are_live`, their CRDs say which versions are.
pub fn serve(discovery: &mut Discovery, objects: &[Value], are_live: bool) {
    objects.iter().filter(|it| are_live && ObjectId::of(it).is_crd()).for_each(|crd| Crd(crd).announce(discovery));
    for object in objects.iter().filter(|it| removal(it.api_version(), it.kind()).is_none()) {
        discovery.assume(
            object.api_version(),
            object.kind(),
            !object.kind().starts_with("Cluster") || !object.namespace().is_empty(),
        );
    }
}

/// The release's objects with what a cluster gives them that a check looks at, and then the others.
pub fn populate(own: Vec<Value>, others: Vec<Value>, release: &Release, discovery: &Discovery) -> Vec<Value> {
    let place = |object| manifest::place(object, &release.namespace, discovery).ok().map(|placed| placed.object);
    let mut own: Vec<_> = own.into_iter().filter_map(place).collect();
    for object in &mut own {
        settle_empty_keys(object, None, &Value::Null, Default::default());
        release.stamp(object);
    }
    let claims: Vec<_> = own.iter().flat_map(claims_of).collect();
    let mut all: Vec<_> = others.into_iter().filter_map(place).chain(claims).chain(own).collect();
    let crds: Vec<_> = all.iter().filter(|it| ObjectId::of(it).is_crd()).cloned().collect();
    for (number, object) in all.iter_mut().enumerate() {
        if let Some(crd) = crds.iter().map(Crd).find(|crd| crd.defines(object.group(), object.kind())) {
            *object = crd.rewritten(object).0;
        }
        if ObjectId::of(object).is_crd() && object["spec"]["conversion"].is_null() {
            set(object, &["spec", "conversion", "strategy"], "None");
        }
        if object.uid().is_empty() {
            set(object, &["metadata", "uid"], number.to_string());
        }
        if let Some(status) = status_of(object).filter(|_| object.entries("/status").all(|(key, _)| key != "phase")) {
            object["status"] = status;
        }
    }
    all
}

fn claims_of(set: &Value) -> Vec<Value> {
    let start = set.int("/spec/ordinals/start");
    let ordinals = start..start.saturating_add(replicas(set).clamp(1, 100));
    let claim = |template: &Value, ordinal| {
        let metadata =
            json!({"name": format!("{}-{}-{ordinal}", template.name(), set.name()), "namespace": set.namespace()});
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template["spec"]})
    };
    let templates = set.items("/spec/volumeClaimTemplates").iter().filter(|_| set.group() == "apps");
    templates.flat_map(|template| ordinals.clone().map(move |ordinal| claim(template, ordinal))).collect()
}

fn status_of(object: &Value) -> Option<Value> {
    Some(match (object.group(), object.kind()) {
        ("", "PersistentVolumeClaim") => json!({"phase": "Bound"}),
        ("apps", "StatefulSet") => json!({"replicas": replicas(object)}),
        ("", "Service") if object.text("/spec/type") == "LoadBalancer" => {
            let asked = object
                .entries("/metadata/annotations")
                .map(|(_, value)| value)
                .chain([object.at("/spec/loadBalancerIP")]);
            let address = asked.filter_map(Value::as_str).find(|text| text.parse::<IpAddr>().is_ok());
            json!({"loadBalancer": {"ingress": [{"hostname": address.unwrap_or("its load balancer's address")}]}})
        }
        _ if ObjectId::of(object).is_crd() && object.items("/status/storedVersions").is_empty() => {
            json!({"storedVersions": [Crd(object).storage()], "conditions": [{"type": "Established", "status": "True"}]})
        }
        _ => return None,
    })
}
