//! Gets releases and nodes through a Kubernetes version upgrade: the check, and the plans to drain and to upgrade.

mod check;
mod downtime;
mod drain;
mod fleet;
mod interruptions;
mod layout;
mod obstacles;
mod releases;
mod room;
mod skew;
pub mod steps;
pub mod undo;
mod unhealthy;
mod upgrade;

pub use check::{Check, CheckVerdict, check};
pub use drain::{Choice, DrainRequest, plan_drain};
pub use layout::{Layout, Member};
pub use upgrade::{BatchSize, NodeUpgrade, NodeUpgradeRequest, plan_node_upgrade};

use crate::helm::Driver;
use crate::object::KubeVersion;
use crate::ops::nodes::fleet::{Fleet, Part};
use crate::plan::{Finding, HealthGate};

/// Where a cluster is to go.
pub struct Destination {
    pub version: KubeVersion,
    /// In order, each of an older minor version than the next and `version`.
    pub via: Vec<KubeVersion>,
    pub pool_label: Option<String>,
    pub health_gate: HealthGate,
    pub driver: Driver,
    /// What the caller has found by itself. It counts towards the verdict like the rest.
    pub findings: Vec<Finding>,
}

/// A note for each part that the user may not list.
fn unread(fleet: &Fleet) -> impl Iterator<Item = Finding> {
    fleet.denied.iter().map(|(part, error)| {
        let what = match part {
            Part::Nodes => "the nodes' versions and health, and what a drain would meet",
            Part::Pods => "what a drain would meet",
            Part::Budgets => "the disruption budgets",
            Part::Workloads => "the pods' owners",
            Part::Volumes => "the volumes that tie pods to nodes",
            Part::Jobs => "which Jobs an eviction would fail",
            Part::Namespaces => "the namespaces that affinities and webhooks select",
            Part::Webhooks => "the pods behind admission webhooks",
        };
        Finding::not_checked(what, error)
    })
}
