//! What pods ask of a node.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::object::Fields;
use crate::object::quantity::amount;
use crate::ops::nodes::fleet::pod;

#[derive(Clone, Default)]
pub struct Demand {
    /// In thousandths, by resource.
    amounts: BTreeMap<String, i128>,
    /// Host ports, with their protocols.
    ports: BTreeSet<(i64, String)>,
}

fn thousandths(quantity: &Value) -> i128 {
    (amount(quantity).unwrap_or(0.0) * 1000.0).round() as i128
}

impl Demand {
    pub fn of(pod: &Value) -> Self {
        let listed = |object: &Value, pointer| Self {
            amounts: object.entries(pointer).map(|(name, quantity)| (name.clone(), thousandths(quantity))).collect(),
            ports: BTreeSet::new(),
        };
        // An init container runs beside the sidecars that come before it, and the others beside all sidecars.
        let (mut total, mut peaks) = (Self::default(), Vec::new());
        for container in pod.items("/spec/initContainers") {
            let mut demand = listed(container, "/resources/requests");
            demand.add(&total);
            if container["restartPolicy"] == "Always" { total = demand } else { peaks.extend(demand.amounts) }
        }
        pod.items("/spec/containers").iter().for_each(|container| total.add(&listed(container, "/resources/requests")));
        for (name, peak) in peaks.into_iter().chain(listed(pod, "/spec/resources/requests").amounts) {
            let amount = total.amounts.entry(name).or_default();
            *amount = peak.max(*amount);
        }
        total.add(&listed(pod, "/spec/overhead"));
        total.amounts.insert("pods".into(), 1000);
        let ports = pod::containers(pod).flat_map(|it| it.items("/ports")).filter(|port| port.int("/hostPort") > 0);
        total.ports = ports.map(|port| (port.int("/hostPort"), port.text("/protocol").into())).collect();
        total
    }

    pub fn add(&mut self, other: &Self) {
        for (name, more) in &other.amounts {
            let amount = self.amounts.entry(name.clone()).or_default();
            *amount = amount.saturating_add(*more);
        }
        self.ports.extend(other.ports.iter().cloned());
    }

    pub fn size(&self) -> [i128; 2] {
        ["cpu", "memory"].map(|name| self.amount(name))
    }

    fn amount(&self, name: &str) -> i128 {
        self.amounts.get(name).copied().unwrap_or(0)
    }

    /// Why it does not fit on a node whose pods ask for `used`.
    pub fn shortage(&self, used: &Self, node: &Value) -> Option<String> {
        let is_short = |(name, wanted): &(&String, &i128)| {
            **wanted > 0
                && used.amount(name).saturating_add(**wanted) > thousandths(&node["status"]["allocatable"][name])
        };
        match self.amounts.iter().find(is_short) {
            Some((name, _)) if name == "pods" => Some("too little room for pods".into()),
            Some((name, _)) => Some(format!("too little {name}")),
            None => self.ports.intersection(&used.ports).next().map(|(port, _)| format!("host port {port} is taken")),
        }
    }
}
