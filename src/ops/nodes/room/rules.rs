//! The rules by which a pod may or may not be on a node, whatever its size.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::object::Fields;
use crate::object::selector::{admits, has_labels, selects};
use crate::ops::nodes::fleet::Fleet;

const CORDON: &str = "node.kubernetes.io/unschedulable";
const NODE_AFFINITY: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";
const AFFINITY: &str = "/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution";
const ANTI_AFFINITY: &str = "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution";

/// Why the node does not suit the pod.
pub fn mismatch(fleet: &Fleet, pod: &Value, node: &Value) -> Option<&'static str> {
    Some(match () {
        () if fleet.pinned_to(pod).is_some_and(|named| named != node.name()) => "its template names another node",
        () if !has_labels(node, &pod["spec"]["nodeSelector"]) => "its node selector does not match",
        () if !admits(pod.at(NODE_AFFINITY), node) => "its node affinity does not match",
        () if !tolerates_taints(pod, node) => "a taint keeps it off",
        () if !fleet.volumes(pod).all(|it| admits(it.at("/spec/nodeAffinity/required"), node)) => {
            "its volume is out of reach"
        }
        () => return None,
    })
}

pub fn has_labels_for(pod: &Value, node: &Value) -> bool {
    has_labels(node, &pod["spec"]["nodeSelector"]) && admits(pod.at(NODE_AFFINITY), node)
}

pub fn tolerates_taints(pod: &Value, node: &Value) -> bool {
    // A cordon's taint may linger on a node that will be open by then.
    let bars = |taint: &&Value| taint["effect"] != "PreferNoSchedule" && taint["key"] != CORDON;
    let is_tolerated = |taint: &Value| pod.items("/spec/tolerations").iter().any(|it| tolerates(it, taint));
    node.items("/spec/taints").iter().filter(bars).all(is_tolerated)
}

pub fn tolerates_cordon(pod: &Value) -> bool {
    let cordon = json!({"key": CORDON, "effect": "NoSchedule"});
    pod.items("/spec/tolerations").iter().any(|it| tolerates(it, &cordon))
}

/// The weight that a pod's preferred node affinity gives the node.
pub fn preference(pod: &Value, node: &Value) -> i64 {
    let terms = pod.items("/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution").iter();
    let met = terms.filter(|term| admits(&json!({"nodeSelectorTerms": [term["preference"]]}), node));
    met.map(|term| term.int("/weight")).sum()
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let agrees = |field| ["", taint.text(field)].contains(&toleration.text(field));
    agrees("/key")
        && agrees("/effect")
        && (toleration["operator"] == "Exists" || toleration.text("/value") == taint.text("/value"))
}

/// A pod on a node.
#[derive(Clone, Copy)]
pub struct ScheduledPod<'a> {
    pub pod: &'a Value,
    pub node: &'a Value,
    pub node_name: &'a str,
    anti_affinity: &'a [Value],
}

impl<'a> ScheduledPod<'a> {
    pub fn has_anti_affinity(&self) -> bool {
        !self.anti_affinity.is_empty()
    }

    pub fn new(pod: &'a Value, node: &'a Value) -> Self {
        Self { pod, node, node_name: node.name(), anti_affinity: pod.items(ANTI_AFFINITY) }
    }
}

/// A label of nodes, and its value.
type Domain<'a> = (&'a str, &'a str);

/// Where other pods let a pod be.
pub struct PodAffinity<'a> {
    barred: HashSet<Domain<'a>>,
    /// It needs one of each.
    sought: Vec<HashSet<Domain<'a>>>,
}

impl<'a> PodAffinity<'a> {
    /// `with_anti_affinity` holds the pods that can keep others off their nodes.
    pub fn of(
        fleet: &Fleet,
        pod: &'a Value,
        scheduled_pods: impl Iterator<Item = ScheduledPod<'a>> + Clone,
        with_anti_affinity: impl Iterator<Item = ScheduledPod<'a>>,
    ) -> Self {
        let domain = |term: &'a Value, node: &'a Value| {
            let key = term.text("/topologyKey");
            Some((key, node["metadata"]["labels"][key].as_str()?))
        };
        // What is not known keeps no pod off a node. The plan says that it was not checked.
        let around = |term: &'a Value, in_doubt: bool| -> HashSet<_> {
            let meant = scheduled_pods.clone().filter(|it| means(fleet, term, pod, it.pod).unwrap_or(in_doubt));
            meant.filter_map(|it| domain(term, it.node)).collect()
        };
        let mut barred: HashSet<_> = pod.items(ANTI_AFFINITY).iter().flat_map(|term| around(term, false)).collect();
        for scheduled in with_anti_affinity {
            let terms =
                scheduled.anti_affinity.iter().filter(|term| means(fleet, term, scheduled.pod, pod) == Some(true));
            barred.extend(terms.filter_map(|term| domain(term, scheduled.node)));
        }
        // The first of a group that seeks only itself may go anywhere.
        let sought =
            pod.items(AFFINITY).iter().map(|term| (around(term, true), means(fleet, term, pod, pod) != Some(false)));
        Self {
            barred,
            sought: sought.filter(|(found, is_own)| !(found.is_empty() && *is_own)).map(|it| it.0).collect(),
        }
    }

    pub fn refusal(&self, node: &Value) -> Option<&'static str> {
        let is_in = |domains: &HashSet<Domain>| {
            !domains.is_empty()
                && node.entries("/metadata/labels").any(|(key, value)| domains.contains(&(key, value.text(""))))
        };
        match () {
            () if is_in(&self.barred) => Some("anti-affinity keeps it off"),
            () if !self.sought.iter().all(is_in) => Some("its pod affinity does not match"),
            () => None,
        }
    }
}

/// Whether a term of `author`'s means the other pod. `None` if that depends on a namespace that could not be read.
fn means(fleet: &Fleet, term: &Value, author: &Value, other: &Value) -> Option<bool> {
    let (listed, selector) = (term.items("/namespaces"), &term["namespaceSelector"]);
    let is_in_scope = match listed {
        [] if selector.is_null() => Some(other.namespace() == author.namespace()),
        _ if listed.iter().any(|namespace| namespace == other.namespace()) => Some(true),
        _ => fleet.selects_namespace(selector, other.namespace()),
    };
    if is_in_scope == Some(false) || !selects(&term["labelSelector"], other) { Some(false) } else { is_in_scope }
}
