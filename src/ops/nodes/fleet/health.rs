//! What is failing in a cluster.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Fleet, pod};
use crate::object::ready::is_node_down;
use crate::object::workload::replicas;
use crate::object::{Fields, ObjectId};

impl Fleet {
    /// How many ready pods each owner lacks. A node that is down counts as one.
    pub fn shortfalls(&self) -> BTreeMap<ObjectId, i64> {
        let mut lacking = BTreeMap::<_, i64>::new();
        // Pods tell of operators too, and sooner than a workload's status does.
        let is_service = |pod: &&Value| pod.text("/spec/restartPolicy") == "Always" && !pod.owners().is_empty();
        for pod in self.pods.iter().filter(is_service).filter(|pod| pod::is_alive(pod) && !pod.holds("Ready")) {
            *lacking.entry(self.owner(pod)).or_default() += 1;
        }
        for workload in self.workloads.values().filter(|workload| !workload.is_terminating()) {
            let missing = match workload.kind() {
                "ReplicaSet" => 0,
                "DaemonSet" => workload.int("/status/desiredNumberScheduled") - workload.int("/status/numberAvailable"),
                _ => replicas(workload) - workload.int("/status/availableReplicas"),
            };
            if missing > 0 {
                let known = lacking.entry(ObjectId::of(workload)).or_default();
                *known = missing.max(*known);
            }
        }
        lacking.extend(self.nodes.iter().filter(|node| is_node_down(node)).map(|node| (ObjectId::of(node), 1)));
        lacking
    }
}

pub fn is_tolerated(tolerated: &[(ObjectId, i64)], id: &ObjectId, shortfall: i64) -> bool {
    tolerated.iter().any(|(known, before)| known == id && shortfall <= *before)
}

pub fn describe(id: &ObjectId, shortfall: i64) -> String {
    match id.is("", "Node") || id.is("", "Pod") {
        true => format!("{id} is not ready"),
        false => format!("{id} lacks {}", crate::base::text::count(shortfall as usize, "ready pod")),
    }
}
