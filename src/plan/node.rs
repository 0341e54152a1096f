//! The steps of a drain, and of an upgrade of nodes.
//!
//! A step names a node as the plan found it. If that has been replaced since, the runner's journal knows its successor.

use serde::{Deserialize, Serialize};

use super::{Step, Waivers};
use crate::base::text::some_of;
use crate::cluster::{Resource, Target};
use crate::object::{KubeVersion, ObjectId};

#[derive(Debug, Clone)]
pub enum NodeStep {
    /// Passes over a node that has reached `unless_at` meanwhile, and so do the steps that would empty it.
    Cordon {
        node: String,
        field_manager: String,
        unless_at: Option<KubeVersion>,
    },
    /// Has the owners move the pods that no eviction will.
    Roll {
        nodes: Vec<String>,
        policy: DrainPolicy,
    },
    Evict {
        node: String,
        policy: DrainPolicy,
    },
    VerifyEmpty {
        nodes: Vec<String>,
    },
    /// Passes over a node that has reached the version, unless `force` is set.
    Command {
        node: String,
        goal: NodeGoal,
        command: String,
        force: bool,
    },
    /// Waits until each node, or one that has replaced it, is ready at the version.
    AwaitNodes {
        nodes: Vec<String>,
        goal: NodeGoal,
    },
    /// Leaves alone a node that somebody else has cordoned.
    Uncordon {
        node: String,
        field_manager: String,
    },
    /// Waits until no API server is of an older minor version.
    AwaitServer {
        version: KubeVersion,
    },
    /// Waits until no API server's mirror pod is of an older minor version than its node's kubelet.
    AwaitOwnServers,
    /// Leaves word in the cluster, so that a later run holds itself to the same gate.
    OpenLedger {
        tolerated: Vec<(ObjectId, i64)>,
    },
    CloseLedger,
    /// Takes back the restarts of Deployments that the run has begun, and that have not finished.
    CallOffRolls,
    /// Waits until nothing lacks more ready pods than it did before the run.
    AwaitHealth {
        tolerated: Vec<(ObjectId, i64)>,
    },
    /// Fails if a node is behind, as one that has joined meanwhile may be.
    VerifyVersion {
        version: KubeVersion,
    },
}

#[derive(Debug, Clone)]
pub struct NodeGoal {
    pub version: KubeVersion,
    pub pool: Pool,
    pub pool_label: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeRole {
    ControlPlane,
    Worker,
}

/// Nodes that stand in for each other. The control plane is one pool, and sorts first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pool {
    pub role: NodeRole,
    pub name: String,
}

/// What a drain may do. Pods come and go, so the runner holds each that it meets against this.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(from = "super::format::StoredDrainPolicy", into = "super::format::StoredDrainPolicy")]
pub struct DrainPolicy {
    pub roll: bool,
    pub roll_command: Option<String>,
    pub delete_emptydir_data: bool,
    /// With `pdb-blocks-drain`, a Deployment is rolled even if it stops pods before it starts others.
    pub waivers: Waivers,
}

impl From<NodeStep> for Step {
    fn from(step: NodeStep) -> Self {
        Self::Node(step.into())
    }
}

impl std::fmt::Display for NodeStep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cordon { node, .. } => write!(f, "cordon {node}"),
            Self::Roll { nodes, .. } => write!(f, "roll the guarded pods off {}", some_of(nodes, 3)),
            Self::Evict { node, .. } => write!(f, "drain {node}"),
            Self::VerifyEmpty { nodes } => write!(f, "finish the drain of {}", some_of(nodes, 3)),
            Self::Command { node, goal, .. } => write!(f, "upgrade {node} to {}", goal.version),
            Self::AwaitNodes { nodes, goal } => write!(f, "get {} ready at {}", some_of(nodes, 3), goal.version),
            Self::Uncordon { node, .. } => write!(f, "uncordon {node}"),
            Self::AwaitServer { version } => write!(f, "take kubelets to {version} ahead of the API server"),
            Self::AwaitOwnServers => f.write_str("go on to the next control-plane node"),
            Self::OpenLedger { .. } => f.write_str("note the upgrade in kube-system"),
            Self::CloseLedger => f.write_str("note that the upgrade is finished"),
            Self::CallOffRolls => f.write_str("call off the unfinished rollouts"),
            Self::AwaitHealth { .. } => f.write_str("pass the health gate"),
            Self::VerifyVersion { version } => write!(f, "finish the upgrade to {version}"),
        }
    }
}

/// Where an unfinished upgrade leaves word for the next run.
pub fn ledger_target() -> Target {
    Resource::core("ConfigMap").target("kube-system", "chartup-cluster-upgrade")
}
