//! How pods that may not be evicted can be moved by their owner.

use std::collections::BTreeMap;

use serde_json::Value;

use super::budget::{Guard, Hold};
use super::{Fleet, replicas, share};
use crate::object::{Fields, ObjectId};

#[derive(Debug, Clone, PartialEq)]
pub enum Way {
    /// A Deployment starts new pods first, though it lets this many old ones go at once.
    Surge {
        down: i64,
    },
    /// A StatefulSet stops each pod before it starts the next.
    OneByOne,
    /// A Deployment would break the budget as it rolls, for this reason.
    WithGap(String),
    Impossible(String),
    /// Only the user knows how.
    Command,
}

/// An owner whose pods no eviction will ever move.
pub struct Roll<'a> {
    pub owner: ObjectId,
    pub way: Way,
    pub pods: Vec<&'a Value>,
    pub budgets: Vec<&'a Value>,
    pub why: String,
}

impl Fleet {
    pub fn rolls<'a>(&self, guards: &[Guard<'a>]) -> Vec<Roll<'a>> {
        let mut rolls = BTreeMap::new();
        for guard in guards.iter().filter(|guard| guard.hold == Hold::Always) {
            for pod in &guard.pods {
                let roll = rolls.entry(self.owner(pod)).or_insert_with_key(|owner| Roll {
                    owner: owner.clone(),
                    way: self.way(pod),
                    pods: Vec::new(),
                    budgets: Vec::new(),
                    why: guard.why.clone(),
                });
                roll.pods.push(*pod);
                let new: Vec<_> = guard.budgets.iter().filter(|budget| !roll.budgets.contains(budget)).collect();
                roll.budgets.extend(new);
            }
        }
        rolls.into_values().collect()
    }

    fn way(&self, pod: &Value) -> Way {
        let Some(workload) = self.workload(pod) else { return Way::Command };
        let impossible = |why: &str| Way::Impossible(why.into());
        if workload.kind() == "StatefulSet" {
            let strategy = &workload["spec"]["updateStrategy"];
            return match () {
                () if strategy["type"] == "OnDelete" => impossible("its update strategy is OnDelete"),
                () if strategy.int("/rollingUpdate/partition") > 0 => impossible("a partition holds its rollout back"),
                () => Way::OneByOne,
            };
        }
        let (strategy, replicas) = (&workload["spec"]["strategy"], replicas(workload));
        let surge = share(strategy.at("/rollingUpdate/maxSurge"), replicas, f64::ceil).unwrap_or(1);
        let down = share(strategy.at("/rollingUpdate/maxUnavailable"), replicas, f64::floor).unwrap_or(0);
        // A volume that no driver attaches is not held by a node.
        let is_exclusive = |volume: &Value| {
            volume.items("/spec/accessModes").iter().all(|mode| mode.text("").starts_with("ReadWriteOnce"))
                && ["hostPath", "nfs"].iter().all(|source| volume["spec"][source].is_null())
        };
        match () {
            () if workload.flag("/spec/paused") => impossible("it is paused"),
            () if strategy["type"] == "Recreate" => Way::WithGap("its strategy is Recreate".into()),
            () if surge == 0 => Way::WithGap("its maxSurge is 0".into()),
            () if down >= replicas => Way::WithGap("its maxUnavailable lets every pod go at once".into()),
            () if self.volumes(pod).any(is_exclusive) => impossible("its volume can be on only one node at a time"),
            () => Way::Surge { down },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fleet::samples::{fleet, pod, volume, workload};

    #[test]
    fn only_a_deployment_that_starts_a_pod_first_surges() {
        let rolling = |surge: Value, down: Value| {
            let limits = json!({"maxSurge": surge, "maxUnavailable": down});
            json!({"strategy": {"rollingUpdate": limits}})
        };
        for (kind, replicas, spec, mode, expected) in [
            ("Deployment", 1, rolling(json!("25%"), json!("25%")), "ReadWriteMany", "Surge { down: 0 }"),
            ("Deployment", 4, rolling(json!("25%"), json!("25%")), "ReadWriteMany", "Surge { down: 1 }"),
            ("Deployment", 1, rolling(json!(1), json!(1)), "ReadWriteMany", "WithGap"),
            ("Deployment", 3, rolling(json!("0%"), json!(1)), "ReadWriteMany", "WithGap"),
            ("Deployment", 1, json!({"strategy": {"type": "Recreate"}}), "ReadWriteOnce", "WithGap"),
            ("Deployment", 1, json!({}), "ReadWriteOnce", "Impossible"),
            ("Deployment", 1, json!({"paused": true}), "ReadWriteMany", "Impossible"),
            ("StatefulSet", 1, json!({}), "ReadWriteOnce", "OneByOne"),
            ("StatefulSet", 1, json!({"updateStrategy": {"type": "OnDelete"}}), "ReadWriteOnce", "Impossible"),
            ("ReplicaSet", 1, json!({}), "ReadWriteOnce", "Command"),
        ] {
            let (volume, claim) = volume(json!({"accessModes": [mode]}));
            let fleet = fleet([workload(kind, replicas, json!({"spec": spec})), pod("p", "a", claim), volume]);
            let way = format!("{:?}", fleet.way(&fleet.pods[0]));
            assert!(way.starts_with(expected), "{kind} {spec}: {way}");
        }
    }
}
