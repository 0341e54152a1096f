//! A node's role and pool, and who has cordoned it.

use serde_json::Value;

use crate::object::{Fields, managed};
use crate::plan::node::{NodeRole, Pool};

/// The field managers of our cordons. By the second, a later run knows the nodes that a failed one has left.
pub const DRAINER: &str = "chartup-drain";
pub const UPGRADER: &str = "chartup-upgrade";

const ROLE: &str = "node-role.kubernetes.io/";
const CONTROL_PLANE_ROLES: [&str; 4] = ["control-plane", "master", "controlplane", "etcd"];
const POOL_LABELS: [&str; 15] = [
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "k8s.scaleway.com/pool-name",
    "alibabacloud.com/nodepool-id",
    "nodepool",
    "node-pool",
    "pool",
];

impl NodeRole {
    pub fn name(self) -> &'static str {
        if self == Self::Worker { "worker" } else { "control-plane" }
    }
}

impl Pool {
    /// `label` takes the place of the usual ones.
    pub fn of(node: &Value, label: Option<&str>) -> Self {
        let roles = || node.entries("/metadata/labels").filter_map(|(key, _)| key.strip_prefix(ROLE));
        if roles().chain([node.label("kubernetes.io/role")]).any(|role| CONTROL_PLANE_ROLES.contains(&role)) {
            return Self { role: NodeRole::ControlPlane, name: NodeRole::ControlPlane.name().into() };
        }
        let name = match label {
            Some(label) => Some(node.label(label)).filter(|name| !name.is_empty()),
            None => (POOL_LABELS.iter().map(|label| node.label(label)).find(|name| !name.is_empty()))
                .or_else(|| roles().min_by_key(|role| *role == "worker")),
        };
        Self { role: NodeRole::Worker, name: name.unwrap_or("default").into() }
    }
}

pub fn is_cordoned(node: &Value) -> bool {
    node.flag("/spec/unschedulable")
}

/// The field manager that has cordoned the node, where the server knows one.
pub fn cordoned_by(node: &Value) -> Option<&str> {
    let entry = managed::entries(node).iter().find(|entry| entry.at("/fieldsV1/f:spec/f:unschedulable").is_object());
    entry.filter(|_| is_cordoned(node)).map(|entry| entry.text("/manager"))
}

/// Whether an upgrade has cordoned the node, and not seen it through.
pub fn is_left_over(node: &Value) -> bool {
    cordoned_by(node) == Some(UPGRADER)
}

/// As in `v1.34.3, not ready, cordoned`.
pub fn describe(node: &Value) -> String {
    let ready = if node.holds("Ready") { "ready" } else { "not ready" };
    let cordoned = if is_cordoned(node) { ", cordoned" } else { "" };
    format!("{}, {ready}{cordoned}", node.text("/status/nodeInfo/kubeletVersion"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pools_go_by_the_usual_labels_or_by_the_one_given() {
        for (labels, given, expected) in [
            (json!({"node-role.kubernetes.io/control-plane": "", "pool": "a"}), None, "control-plane"),
            (json!({"node-role.kubernetes.io/master": "true"}), Some("team"), "control-plane"),
            (json!({"eks.amazonaws.com/nodegroup": "gpu", "node-role.kubernetes.io/worker": ""}), None, "gpu"),
            (json!({"node-role.kubernetes.io/worker": "", "node-role.kubernetes.io/x": ""}), None, "x"),
            (json!({"agentpool": "a", "team": "b"}), Some("team"), "b"),
            (json!({"agentpool": "a"}), Some("team"), "default"),
            (json!(null), None, "default"),
        ] {
            let pool = Pool::of(&json!({"metadata": {"labels": labels}}), given);
            assert_eq!((&*pool.name, pool.role == NodeRole::ControlPlane), (expected, expected == "control-plane"));
        }
    }
}
