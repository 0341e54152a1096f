//! The topology spread constraints that the scheduler does not break.

use std::collections::HashMap;

use serde_json::Value;

use super::rules::{self, ScheduledPod};
use crate::object::Fields;
use crate::object::selector::selects;
use crate::ops::nodes::fleet::topology::is_cordoned;

/// One constraint of a pod, with the pods that it counts in each domain.
pub struct Spread<'a> {
    key: &'a str,
    counts: HashMap<&'a str, i64>,
    /// The most that a domain may have, and still take the pod.
    limit: i64,
}

pub fn constraints(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("/spec/topologySpreadConstraints").iter().filter(|it| it["whenUnsatisfiable"] == "DoNotSchedule")
}

/// Whether it counts only the pods of one revision, so that a restart begins with none.
pub fn is_by_revision(constraint: &Value) -> bool {
    constraint.items("/matchLabelKeys").iter().any(|key| key == "pod-template-hash")
}

impl<'a> Spread<'a> {
    /// `neighbours` are the pods of its namespace. The nodes in `emptied` are cordoned by then.
    pub fn of(
        constraint: &'a Value,
        pod: &Value,
        nodes: &'a [Value],
        emptied: &[&str],
        neighbours: impl Iterator<Item = ScheduledPod<'a>>,
    ) -> Self {
        let key = constraint.text("/topologyKey");
        // Unless taints are honoured, a node that is drained stays a domain, and the emptiest.
        let is_eligible = |node: &Value| {
            let is_open =
                || rules::tolerates_taints(pod, node) && !is_cordoned(node) && !emptied.contains(&node.name());
            (constraint["nodeAffinityPolicy"] == "Ignore" || rules::has_labels_for(pod, node))
                && (constraint["nodeTaintsPolicy"] != "Honor" || is_open())
                && constraints(pod).all(|it| domain(node, it.text("/topologyKey")).is_some())
        };
        let is_counted = |other: &Value| {
            let mut keys = constraint.items("/matchLabelKeys").iter().map(|key| key.text(""));
            selects(&constraint["labelSelector"], other)
                && keys.all(|key| pod.label(key).is_empty() || pod.label(key) == other.label(key))
        };
        let domains = nodes.iter().filter(|node| is_eligible(node)).filter_map(|node| domain(node, key));
        let mut counts: HashMap<_, _> = domains.map(|domain| (domain, 0)).collect();
        let counted = neighbours.filter(|it| is_counted(it.pod) && is_eligible(it.node));
        for domain in counted.filter_map(|it| domain(it.node, key)) {
            *counts.entry(domain).or_default() += 1;
        }
        let has_enough = counts.len() as i64 >= constraint.int("/minDomains");
        let least = counts.values().copied().min().filter(|_| has_enough).unwrap_or(0);
        Self { key, counts, limit: least + constraint.int("/maxSkew") - i64::from(is_counted(pod)) }
    }

    pub fn admits(&self, node: &Value) -> bool {
        domain(node, self.key).is_some_and(|domain| self.counts.get(domain).copied().unwrap_or(0) <= self.limit)
    }
}

fn domain<'a>(node: &'a Value, key: &str) -> Option<&'a str> {
    node["metadata"]["labels"][key].as_str()
}
