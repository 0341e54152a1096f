//! Pods whose replacements a cordon does not keep off the node.

use serde_json::Value;

use super::rules;
use crate::object::{Fields, ObjectId};
use crate::ops::nodes::fleet::{Fleet, pod};
use crate::ops::nodes::obstacles::placed;
use crate::plan::{Code, Finding, Severity};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Return {
    Pinned,
    Preferred,
    /// The scheduler favours empty nodes, but is free to choose.
    Tolerated,
}

impl Return {
    /// `others` are the nodes that are open.
    pub fn of<'a>(fleet: &Fleet, pod: &Value, node: &Value, others: impl Iterator<Item = &'a Value>) -> Option<Self> {
        if let Some(named) = fleet.pinned_to(pod) {
            return (named == pod::node(pod)).then_some(Self::Pinned);
        }
        if !rules::tolerates_cordon(pod) || !node.holds("Ready") || rules::mismatch(fleet, pod, node).is_some() {
            return None;
        }
        let own = rules::preference(pod, node);
        let mut suitable = others.filter(|other| rules::mismatch(fleet, pod, other).is_none());
        Some(if suitable.any(|other| rules::preference(pod, other) >= own) { Self::Tolerated } else { Self::Preferred })
    }

    pub fn finding(self, owner: &ObjectId, pods: &[&Value]) -> Finding {
        let (severity, verb, why) = match self {
            Self::Pinned => (Severity::Blocker, "would", "its template names the node"),
            Self::Preferred => {
                (Severity::Blocker, "would", "it tolerates the cordon, and no other node suits it as well")
            }
            Self::Tolerated => (Severity::Warning, "may", "it tolerates the cordon"),
        };
        let message = format!("{}, of {owner}, {verb} come straight back: {why}", placed(pods));
        let hint = "change that in its owner; a drain fails if a pod keeps coming back";
        Finding::new(Code::NoRoom, message, hint)
            .at(severity)
            .about(pods.iter().map(|pod| ObjectId::of(pod)))
            .about([owner])
    }
}
